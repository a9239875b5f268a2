// The one device's primary context, which owns all that a program has made.
#pragma once

#include <unordered_map>

#include "tests/backends/cuda/simulator/driver/module.h"
#include "tests/backends/cuda/simulator/driver/stream.h"

namespace simulator {

/// The live objects of one kind. A handle is an object's address.
template <typename T>
class Handles {
 public:
  explicit Handles(const char* kind) : kind_(kind) {}

  T* add(std::shared_ptr<T> object) {
    T* handle = object.get();
    objects_[handle] = std::move(object);
    return handle;
  }
  T& at(T* handle) const {
    if (!objects_.contains(handle)) fail(Result::InvalidHandle, "there is no such ", kind_);
    return *handle;
  }
  void remove(T* handle) { objects_.erase(&at(handle)); }
  auto begin() const { return objects_.begin(); }
  auto end() const { return objects_.end(); }

 private:
  const char* kind_;
  std::unordered_map<T*, std::shared_ptr<T>> objects_;
};

struct ExecutableGraph {
  /// An update replaces it, so the launches that still wait keep what they were given.
  std::shared_ptr<Graph> graph;
  std::weak_ptr<const Graph> original;  ///< Whose nodes name its own.
  Mark last_launch;
};

class Context {
 public:
  explicit Context(Control& control) : control(control), executor_(memory, control) {}

  Control& control;
  Memory memory;
  Handles<Module> modules{"module"};
  Handles<Function> functions{"function"};
  Handles<Stream> streams{"stream"};
  Handles<Event> events{"event"};
  Handles<Graph> graphs{"graph"};
  Handles<ExecutableGraph> executables{"executable graph"};

  /// The first fault of the device. Every later call fails with it.
  std::optional<Failure> fault;

  /// Null and `CU_STREAM_LEGACY` stand for the default stream.
  Stream& stream(Stream* handle);

  /// Queues the work, or adds it to the stream's capture. Returns whether it is queued.
  bool submit(Stream& stream, Work work, std::vector<Mark> after = {});
  /// The place after all that the stream's next work would wait for.
  Mark catch_up(Stream& stream);
  void run_until(const Mark& mark);
  /// These count as synchronizations.
  void wait_for(const Mark& mark);
  void wait_for_all();
  /// The first query finds waiting work unfinished. Another runs it, so that a polling loop ends.
  bool poll(const Mark& mark);

  /// Refuses a call that a capture could not repeat, as the modes of the captures and of this
  /// thread say.
  void check_safe_beside_captures(const char* call);
  static CaptureMode& thread_capture_mode();

 private:
  std::vector<Mark> implicit_dependencies(Stream& stream);

  Executor executor_;
  std::shared_ptr<Stream> default_stream_ = std::make_shared<Stream>();
  std::vector<std::shared_ptr<Stream>> busy_streams_;  ///< Destroyed ones too.
};

}  // namespace simulator
