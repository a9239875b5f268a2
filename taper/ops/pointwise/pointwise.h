#pragma once

// The shape rule and the lowering that all elementwise primitives share.

#include "taper/ops/support.h"

namespace taper::detail {

/// Which dtypes an elementwise operator takes, and which it gives.
enum class Domain : uint8_t {
  Any,         // The result has the operands' common dtype.
  Numbers,     // The same, but not bool.
  Floats,      // The same, but only floating.
  Bits,        // The same, but not floating.
  Integers,    // The same, but neither bool nor floating.
  ToFloats,    // Integers and bools become float32.
  Comparison,  // Works in the common dtype, and gives bool.
  Logic,       // Converts each operand to bool.
};

/// The tensors and numbers that an elementwise operator combines. It refers to their types, so it
/// must not outlive them.
class Operands {
 public:
  /// Only Tensor and Operand parameters count. The others are settings, such as `alpha`.
  template <class... Parameters>
  explicit Operands(const Parameters&... parameters) {
    (add(parameters), ...);
  }

  /// The dtype to which all operands are converted, by PyTorch's rules. Throws DTypeError if it is
  /// outside the domain.
  DType common_dtype(Domain domain = Domain::Any) const;
  TensorType result_type(Domain domain) const;

 private:
  void add(const Tensor& tensor);
  void add(const Operand& operand);
  void add(const std::optional<Operand>& operand);
  template <class Setting>
  void add(const Setting& /*setting*/) {}

  SmallVector<const TensorType*, 3> tensors_;
  // Each counts only if it is of a higher category than those before it.
  std::optional<DType> with_dims_;
  std::optional<DType> without_dims_;
  std::optional<DType> numbers_;
};

/// Loads one element of each parameter, in the type that arithmetic on `dtype` uses.
struct ElementLoader {
  Lowering& loop;
  const Index& at;
  DType dtype;
  /// Whether a lone number skips the rounding to a 16-bit `dtype`.
  bool keeps_precision = false;

  Expr operator()(const Tensor& tensor) const;
  Expr operator()(const Operand& operand) const;
  Expr operator()(const Scalar& setting) const;
  template <class Setting>
  const Setting& operator()(const Setting& setting) const {
    return setting;
  }
};

/// A base for primitives. `Definition::element` takes the loaded parameters and gives the result
/// before it is rounded. An optional `check(dtype, parameters)` may refuse arguments.
template <class Definition, Domain domain, class... Parameters>
struct Pointwise {
  static constexpr Form form = Form::Map;
  /// See ElementLoader. PyTorch does this for products and quotients.
  static constexpr bool keeps_precision = false;

  static TensorType infer(const Parameters&... parameters) {
    TensorType type = Operands(parameters...).result_type(domain);
    if constexpr (requires { &Definition::check; }) Definition::check(type.dtype, parameters...);
    return type;
  }

  static Expr lower(Lowering& loop, const Index& at, const Parameters&... parameters) {
    const ElementLoader load{.loop = loop,
                             .at = at,
                             .dtype = Operands(parameters...).common_dtype(domain),
                             .keeps_precision = Definition::keeps_precision};
    return cast(Definition::element(load(parameters)...), loop.result_type().dtype);
  }
};

/// For a primitive that is one instruction of the loop IR.
template <Op op>
struct Applies {
  template <class... Elements>
  static Expr element(const Elements&... elements) {
    return loop::apply(op, elements...);
  }
};

/// What the gradient of a function of one tensor is computed from.
enum class Saves : uint8_t { Nothing, Input, Result };

/// A base for functions of one tensor, whose gradient is `Definition::backward(grad, saved)`.
template <class Definition, Domain domain, Saves saves>
struct Unary : Pointwise<Definition, domain, Tensor> {
  static void vjp(Tape& tape, const Tensor& x) {
    if constexpr (saves == Saves::Nothing) {
      tape.gradient(x, Definition::backward);
    } else {
      tape.gradient(x, Definition::backward, saves == Saves::Input ? x : tape.result());
    }
  }
};

template <class Definition, Saves saves>
using Smooth = Unary<Definition, Domain::ToFloats, saves>;

/// A base for primitives that give bools or integers, and so have no gradient.
template <class Definition, Domain domain, class... Parameters>
struct Discrete : Pointwise<Definition, domain, Parameters...> {
  static constexpr bool differentiable = false;
};

}  // namespace taper::detail
