#pragma once

#include <span>
#include <vector>

#include "taper/core/symbolic/evaluator.h"
#include "taper/core/tensor/tensor_type.h"

namespace taper::detail {

/// A symbolic type, made ready to be evaluated in each call.
class TypeFormula {
 public:
  TypeFormula() = default;
  explicit TypeFormula(TensorType type) : type_(std::move(type)) {}

  /// Has `evaluator` compute the integers that are not constant. Call it once.
  void link(Evaluator& evaluator);

  /// `slots` are the evaluator's. `ragged` takes the place of the type's ragged size.
  TensorType evaluate(std::span<const Word> slots, const SymInt& ragged = 0) const;

 private:
  struct Field {
    size_t position = 0;
    size_t slot = 0;
  };

  TensorType type_;
  std::vector<Field> computed_;
  /// The multiples of the ragged size that are added to fields.
  std::vector<Field> ragged_factors_;
};

}  // namespace taper::detail
