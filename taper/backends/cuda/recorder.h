#pragma once

// What CUDA graphs need of launch.h. Call all of this with a StreamLock.

#include "taper/backends/cuda/launch.h"

namespace taper::detail::cuda {

/// Takes the work that would go to the stream.
class Recorder {
 public:
  Recorder() = default;
  Recorder(const Recorder&) = delete;
  Recorder& operator=(const Recorder&) = delete;
  virtual ~Recorder() = default;

  virtual void add_launch(FunctionHandle kernel, const LaunchShape& shape,
                          std::span<const std::byte> parameter) = 0;
  virtual void add_opaque(const std::function<void(StreamHandle)>& enqueue) = 0;
};

/// Null while work just runs.
Recorder*& current_recorder();

/// `launch`, past any recorder.
void launch_on(StreamHandle stream, FunctionHandle kernel, const LaunchShape& shape,
               const std::byte* parameter);

/// Changes whenever the memory behind Scratch moves, which outdates all recorded work.
uint64_t scratch_version();
/// Gives that memory back to the allocator.
void release_scratch();

}  // namespace taper::detail::cuda
