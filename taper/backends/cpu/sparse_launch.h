#pragma once

#include <array>
#include <memory>
#include <span>

#include "taper/backends/cpu/loader/machine_code.h"
#include "taper/runtime/backend.h"

namespace taper::detail::cpu {

/// The terms in which a frozen factor is not zero, as the buffers of a schedule::SparseForm.
struct SparseTerms {
  /// Null if skipping the other terms does not pay.
  std::shared_ptr<const Allocation> memory;
  std::array<void*, 3> buffers = {};
};

/// The way to run a launch that skips the zeros of its frozen factor.
class SparseLaunch {
 public:
  /// `code` has its check and its kernel.
  SparseLaunch(runtime::Launch::Sparse sparse, std::span<const std::string> code);

  /// They are found once for as long as the factor stays as it is.
  SparseTerms find_terms(const runtime::Frame& frame) const;

  /// Runs one block and returns true, unless a zero would meet a number that is not finite.
  /// `buffers` are the launch's own, and then those of the terms.
  bool try_run(std::span<void* const> buffers, std::span<const Word> parameters,
               int64_t block) const;

 private:
  runtime::Launch::Sparse sparse_;
  std::shared_ptr<const MachineCode> check_;
  std::shared_ptr<const MachineCode> kernel_;
};

}  // namespace taper::detail::cpu
