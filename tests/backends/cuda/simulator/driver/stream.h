// Streams, events and captures. Work runs as late as the program allows, and only the work that a
// synchronization waits for, so a missing one shows as a wrong value.
#pragma once

#include <deque>
#include <thread>

#include "tests/backends/cuda/simulator/driver/work.h"

namespace simulator {

struct Stream;

/// A place in a stream, after some of its work.
struct Mark {
  std::shared_ptr<Stream> stream;
  uint64_t position = 0;

  bool is_reached() const;
};

enum class CaptureMode { Global, ThreadLocal, Relaxed };

struct Capture {
  Stream* origin;
  CaptureMode mode;
  std::thread::id thread;
  std::shared_ptr<Graph> graph = std::make_shared<Graph>();
  bool is_invalid = false;
  bool has_ended = false;

  /// Throws, and makes the whole capture fail.
  [[noreturn]] void invalidate(Result result, std::string_view why);
};

struct Stream : std::enable_shared_from_this<Stream> {
  struct Item {
    Work work;
    std::vector<Mark> after;
  };

  bool is_blocking = true;  ///< Whether it is ordered with the default stream.
  std::deque<Item> queue;
  uint64_t completed = 0;
  uint64_t polled = 0;  ///< The position that a query has last found unreached.

  std::shared_ptr<Capture> capture;
  std::vector<int> frontier;  ///< The captured nodes that the next one will follow.
  std::vector<Graph::Node*> frontier_handles;  ///< As `cuStreamGetCaptureInfo` last gave them.

  Mark end() { return {shared_from_this(), completed + queue.size()}; }
};

inline bool Mark::is_reached() const { return !stream || stream->completed >= position; }

struct Event {
  bool has_timing;
  Mark mark;
  Timestamp stamp;
  /// If it was last recorded in a capture.
  std::shared_ptr<Capture> capture;
  std::vector<int> frontier;
};

}  // namespace simulator
