#pragma once

#include <functional>
#include <optional>
#include <string_view>

#include "taper/core/loop/builder.h"
#include "taper/core/symbolic/expect.h"
#include "taper/core/tensor/tensor_type.h"

namespace taper::detail {

/// One coordinate per dimension.
using Index = Shape;

/// The error for a failed run-time check.
struct CheckError {
  Fault fault = Fault::Value;
  /// Each `{}` stands for one of the two values that the kernel reports.
  std::string message;

  [[noreturn]] void raise(int64_t first = 0, int64_t second = 0) const;
};

/// The interface through which a primitive describes its loops. The scheduler implements it.
///
/// A lowering sees values, never strides. It may run several times, after the shape rule has
/// passed. Any size or run-time argument may then be symbolic, with no relation between them known,
/// so it must not read a symbolic value. Sizes of 1 are always constants: test with `always(size ==
/// 1)`.
class Lowering {
 public:
  /// One element that a Write primitive stores.
  struct Store {
    Index at;
    loop::Expr value;
  };

  struct Nest {
    Shape extents;
    /// Dimensions along which iterations may hit one element, or scan. They run in order.
    Dims serial;
    /// Combines with the element that is there, instead of replacing it.
    std::optional<loop::Reduction> combine;
  };

  virtual ~Lowering() = default;

  virtual loop::Builder& builder() = 0;
  virtual const TensorType& result_type() const = 0;

  /// An element of one of the operator's tensor arguments, in that tensor's dtype.
  virtual loop::Expr load(const Tensor& tensor, const Index& at) = 0;

  /// Makes the call throw unless `condition` holds. Only for operators with `is_check`.
  virtual void check(const loop::Expr& condition, const CheckError& error, const loop::Expr& first,
                     const loop::Expr& second) = 0;

  // For Reduce primitives, which return `reduce(...)`, cast to the result's dtype if need be.

  virtual SymInt reduction_axis(const SymInt& extent) = 0;
  /// Combines `value` over all reduction axes. Over no elements it gives the identity.
  virtual loop::Expr reduce(loop::Reduction reduction, const loop::Expr& value) = 0;

  // For Write primitives.

  /// The result starts as `base`, which has its sizes and dtype. Without this call, the writes
  /// must store every element once.
  virtual void start_from(const Tensor& base) = 0;
  /// Stores an element for each point of the nest. Writes take effect in the order of the calls.
  /// `element` may be kept and called later, so it captures by value.
  virtual void write(const Nest& nest,
                     std::function<Store(Lowering& loop, const Index& at)> element) = 0;
  /// Inside `element`: combines `value` over the serial iterations so far, this one included.
  virtual loop::Expr scan(loop::Reduction reduction, const loop::Expr& value) = 0;

 protected:
  Lowering() = default;
  Lowering(const Lowering&) = default;
  Lowering& operator=(const Lowering&) = default;
};

/// Loads a tensor that broadcasts against the result, or a number, as `dtype`.
loop::Expr load_broadcast(Lowering& loop, const Operand& operand, const Index& at, DType dtype);

/// The row-major position of `at` within `sizes`, and the reverse.
SymInt flatten_index(const Index& at, const Shape& sizes);
Index unflatten_index(const SymInt& position, const Shape& sizes);

}  // namespace taper::detail
