#pragma once

// StableHLO's text, in MLIR's generic syntax, which changes least between versions.

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "taper/core/loop/kernel.h"
#include "taper/core/symbolic/evaluator.h"
#include "taper/core/symbolic/shape.h"

namespace taper::detail::stablehlo {

struct Value {
  DType dtype = DType::Float32;
  Dims sizes;
  /// Empty where only the type matters.
  std::string name;

  int64_t rank() const { return std::ssize(sizes); }
};

using Values = std::vector<Value>;

/// The sizes must be constants.
Dims static_sizes(const Shape& sizes);
int64_t element_count(const Dims& sizes);

/// As in "tensor<2x3xf32>".
std::string type_text(const Value& value);
std::string types_text(const Values& values);
/// As in "[0, 1]", and "array<i64: 0, 1>".
std::string list_text(const Dims& list);
std::string array_text(const Dims& list);
/// The `padding` attribute of a convolution or a window.
std::string padding_text(const Dims& before, const Dims& after);

/// Appends operations to the body of a function.
class Writer {
 public:
  using Regions = std::vector<std::string>;

  /// `op` is in the `stablehlo` dialect, unless it names another.
  Values emit(std::string_view op, const Values& operands, Values results,
              std::string_view attributes = {}, const Regions& regions = {});
  Value emit_one(std::string_view op, const Values& operands, DType dtype, const Dims& sizes,
                 std::string_view attributes = {}, const Regions& regions = {});
  /// The text of a region, whose operations `body` emits. They may use earlier values.
  std::string region(Values parameters, const std::function<Values(const Values&)>& body);

  /// An elementwise operation whose result has the type of its last operand.
  Value map(std::string_view op, const Values& operands);
  /// `direction` is "EQ", "NE", "LT" or "LE".
  Value compare(std::string_view direction, const Value& a, const Value& b);
  /// As the loop IR's Cast.
  Value cast(const Value& x, DType dtype);

  /// `number` is a constant, which is cast.
  Value constant(const Scalar& number, DType dtype, const Dims& sizes = {});
  Value iota(const Dims& sizes, int64_t dim);

  // These return `x` itself where they would change nothing.
  Value reshape(const Value& x, const Dims& sizes);
  /// Dimension `d` of `x` becomes dimension `dims[d]`.
  Value broadcast(const Value& x, const Dims& sizes, const Dims& dims);
  Value slice(const Value& x, const Dims& starts, const Dims& counts, const Dims& steps);
  Value reverse(const Value& x, const Dims& dims);

  /// A region that combines two numbers.
  std::string combiner(loop::Reduction reduction, DType dtype);

  const std::string& text() const { return text_; }

 private:
  std::string next_name();

  std::string text_;
  std::string indent_ = "    ";
  int64_t names_ = 0;
};

}  // namespace taper::detail::stablehlo
