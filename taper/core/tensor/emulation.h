#pragma once

// Loops know only the native dtypes, and no conjugate views. Dispatch hands a call that has
// anything else to `emulate`, which makes it of other calls. `ops/dtypes` implements this.

#include <optional>

#include "taper/core/tensor/argument.h"
#include "taper/core/tensor/slot.h"

namespace taper::detail {

struct Operator;

/// The results, or nothing if the call goes on to `slot` as it is. Throws DTypeError for an
/// operator that has no rule for the dtypes.
std::optional<Results> emulate(Slot slot, const Operator& op, Arguments arguments);

/// Whether `op` has a rule for `dtype`, or needs none.
bool has_rule_for(const Operator& op, DType dtype);

/// That of a number or a dtype. Bool for any other argument.
inline DType dtype_named_by(const Argument& argument) {
  if (const auto* number = argument.get_if<Scalar>()) return number->dtype();
  const auto* dtype = argument.get_if<DType>();
  return dtype != nullptr ? *dtype : DType::Bool;
}

}  // namespace taper::detail
