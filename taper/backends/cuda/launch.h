#pragma once

// How kernels and library routines put work on the GPU's one stream.
//
// A routine may be run only to record its work in a CUDA graph, or to see how that work has
// changed. So the work must depend on nothing but the routine's arguments, and all of it must go
// through these functions: a routine allocates only by Scratch, never waits or copies from or to
// the host, and leaves `packed_forms` alone. It may compile, load and plan on the host.

#include <array>
#include <functional>
#include <span>
#include <string>

#include "taper/backends/cuda/driver.h"
#include "taper/core/tensor/allocator.h"

namespace taper::detail::cuda {

/// Loads each distinct text once, and keeps it. This hashes the text, so keep the result.
/// `shared_bytes` is the most dynamic shared memory that a launch will ask for.
FunctionHandle load_kernel(const std::string& ptx, const char* entry, uint32_t shared_bytes = 0);

struct LaunchShape {
  std::array<uint32_t, 3> blocks = {1, 1, 1};  // None is zero.
  uint32_t threads = 1;
  uint32_t shared_bytes = 0;

  bool operator==(const LaunchShape&) const = default;
};

/// The kernel takes one parameter by value, whose bytes are `parameter`. A graph's node for this is
/// updated in place when sizes or addresses change.
void launch(FunctionHandle kernel, const LaunchShape& shape, std::span<const std::byte> parameter);

/// For any other work, such as a memset or a call of NVIDIA's libraries. Calls `enqueue` with the
/// context current, one thread at a time, and always with the same stream. A graph is recorded anew
/// when a size or address of such a routine changes.
void with_stream(const std::function<void(StreamHandle)>& enqueue);

/// While one exists, only this thread gives the GPU work, and the context is current. They nest.
class StreamLock {
 public:
  StreamLock();
  StreamLock(const StreamLock&) = delete;
  StreamLock& operator=(const StreamLock&) = delete;
  ~StreamLock();

 private:
  ContextScope context_;
};

/// Uninitialized device memory, aligned to 256 bytes, for the work that is given within the scope.
/// It is null for no bytes. They nest.
class Scratch {
 public:
  explicit Scratch(size_t bytes);
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch();

  std::byte* data() const { return data_; }

 private:
  StreamLock lock_;
  Allocation guarded_;
  std::byte* data_ = nullptr;
};

}  // namespace taper::detail::cuda
