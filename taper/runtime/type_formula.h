#pragma once

#include <span>
#include <vector>

#include "taper/core/symbolic/evaluator.h"
#include "taper/core/tensor/tensor_type.h"

namespace taper::detail::runtime {

/// A symbolic type, made ready to be evaluated in each call.
struct TypeFormula {
  struct Field {
    /// Among the sizes, then the strides, then the offset.
    size_t position = 0;
    size_t slot = 0;
  };

  /// Has `evaluator` compute the integers that are not constant.
  static TypeFormula of(TensorType type, Evaluator& evaluator);

  /// `slots` are the evaluator's. `ragged` takes the place of the type's ragged size.
  TensorType evaluate(std::span<const Word> slots, const SymInt& ragged = 0) const;

  /// With zeros for what is computed.
  TensorType constants;
  std::vector<Field> computed;
  /// The multiples of the ragged size that are added to fields.
  std::vector<Field> ragged_factors;
};

}  // namespace taper::detail::runtime
