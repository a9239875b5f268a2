#pragma once

#include <span>
#include <vector>

#include "taper/compiler/trace/inputs.h"

namespace taper::detail {

/// A `grad()` inside a trace stops at the inputs. That is right only while the history that one of
/// them has outside does not lead to another, whose gradient was asked for.
class OutsideHistory {
 public:
  OutsideHistory() = default;
  /// Notes where the function's backward passes have ended so far.
  explicit OutsideHistory(const Inputs& inputs);

  bool has_targets() const { return !targets_.empty(); }

  /// Throws TraceError if it does, given the real tensor of each input. Call outside a trace.
  void check(std::span<const Tensor> reals) const;

 private:
  std::vector<size_t> cut_;
  std::vector<size_t> targets_;
};

}  // namespace taper::detail
