#pragma once

#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "taper/backends/cuda/codegen/kernel_image.h"
#include "taper/backends/cuda/driver.h"
#include "taper/core/tensor/lowering.h"

namespace taper::detail::cuda {

/// Turns the record that a kernel leaves when a check fails into the error that the CPU would
/// throw.
///
/// From a failure until the next wait, results are unspecified and writes are dropped. So the error
/// goes to the thread that waits, and to every other that gave the GPU work meanwhile.
class FailureLog {
 public:
  explicit FailureLog(StreamHandle stream);

  /// The FailureRecord in device memory.
  std::byte* record() const { return record_; }

  /// Names a kernel's checks, which are kept, as a failure may be found after the kernel is gone.
  int64_t tag_for(const std::vector<CheckError>& checks);

  /// Call this whenever a thread gives the GPU work.
  void note_work(bool has_checks);

  /// Before a wait: starts to copy the record, if a check has run since the last wait.
  void fetch();
  /// After it. Only the error of the kernel with `running_tag` belongs to the running operator.
  void report(int64_t running_tag);

 private:
  /// Of the work between the first check since a wait, and the next wait.
  using Outcome = std::optional<FailureRecord>;
  struct ThreadState {
    std::shared_ptr<const Outcome> unreported;
  };

  StreamHandle stream_;
  std::byte* record_ = nullptr;
  std::byte* pinned_copy_ = nullptr;
  std::shared_ptr<Outcome> open_;
  std::map<std::string, int64_t> tags_;
  std::vector<std::vector<CheckError>> checks_by_tag_ = {{}};  // No tag is zero.
};

}  // namespace taper::detail::cuda
