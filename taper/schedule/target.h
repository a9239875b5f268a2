#pragma once

#include "taper/tensor/backend.h"
#include "taper/tensor/tensor_type.h"

namespace taper::detail::schedule {

/// A back end that runs plans. Its `keeps` is also asked about primitives: one that it keeps
/// becomes a call instead of loops.
class Target : public Backend {
 public:
  /// Whether the library for a kept operator can read an operand that is laid out like this, for
  /// all values of the symbols. If not, it is given a row-major copy.
  virtual bool can_read(const Operator& op, const TensorType& layout) const = 0;
};

}  // namespace taper::detail::schedule
