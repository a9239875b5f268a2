#pragma once

#include <functional>
#include <string_view>

#include "taper/core/base/export.h"
#include "taper/core/tensor/argument.h"
#include "taper/core/tensor/schema.h"

TAPER_API_BEGIN

namespace taper {

namespace detail {
struct Operator;
}

/// How a wrapper appears from outside.
struct OuterType {
  DType dtype = DType::Float32;
  Shape sizes;
  /// In elements. Row-major if left empty.
  Shape strides;
};

/// One call of an operator, as a subclass or a mode receives it. See docs/subclasses.md.
class OperatorCall {
 public:
  /// Internal.
  OperatorCall(const detail::Operator& op, detail::ArgumentList arguments)
      : op_(&op), arguments_(std::move(arguments)) {}

  const Schema& schema() const;
  /// Without namespace and overload, as in "add".
  std::string_view name() const { return schema().name; }

  /// Whether it is a primitive that computes each element from those at the same place in its
  /// broadcast operands.
  bool is_pointwise() const;
  /// Whether it is a primitive whose result shares the elements of its first argument.
  bool is_view() const;

  /// The defined tensors among the arguments, in order, those in lists too.
  Tensors tensors() const;

  /// The argument that the schema calls `parameter`. `T` is Tensor, Tensors, Operand, Scalar,
  /// SymInt, Shape, Dims, int64_t, double, bool, DType, MemoryFormat, std::string_view, or an
  /// optional of one. Throws ValueError for an unknown name or an argument of another kind.
  template <class T>
  T get(std::string_view parameter) const {
    return detail::unbox<T>(arguments_[position_of(parameter)]);
  }

  /// The same call with another value for one parameter.
  template <class T>
  OperatorCall with(std::string_view parameter, const T& value) const {
    OperatorCall changed = *this;
    changed.arguments_[position_of(parameter)] = detail::Argument(value);
    return changed;
  }

  /// The same call with each of its `tensors()` replaced.
  OperatorCall map(const std::function<Tensor(const Tensor&)>& replace) const;

  /// What a primitive's shape rule says of a result. Throws ValueError for other operators.
  OuterType result_type(size_t position = 0) const;

  /// Makes the call. It passes whatever lies below the handler that is running.
  Tensors run() const;

  // Internal.
  const detail::Operator& op() const { return *op_; }
  detail::Arguments arguments() const { return arguments_; }

 private:
  size_t position_of(std::string_view parameter) const;

  const detail::Operator* op_;
  detail::ArgumentList arguments_;
};

}  // namespace taper

TAPER_API_END
