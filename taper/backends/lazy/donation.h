#pragma once

#include <deque>

#include "taper/compiler/graph/graph.h"

namespace taper::detail::lazy {

/// Decides which inputs a step may overwrite, given that a failed run-time check must leave them
/// all unchanged.
///
/// A program keeps updates and checks in order, but it updates an input as soon as it has the new
/// value, or a part of it.
class DonationRule {
 public:
  explicit DonationRule(const std::deque<Node>& nodes);

  bool allows(const Tensor& input, const Tensor& new_value) const;

 private:
  bool has_checks_ = false;
  /// The values that are computed after the last check, other than copies of earlier ones.
  ValueSet late_;
  /// What a Write primitive starts from before the last check.
  ValueSet patched_;
};

}  // namespace taper::detail::lazy
