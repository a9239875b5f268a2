#include "taper/ops/pointwise/ternary.h"

#include "taper/ops/catalog.h"
#include "taper/ops/pointwise/pointwise.h"

namespace taper {
using namespace detail;
namespace {

void check_bool(const Tensor& x, std::string_view role) {
  if (x.dtype() == DType::Bool) return;
  fail<DTypeError>("{} is {}, but must be bool. Compare it with zero.", role, x.dtype());
}

Tensor only_where(const Tensor& grad, const Tensor& mask) { return where(mask, grad, 0); }
Tensor except_where(const Tensor& grad, const Tensor& mask) { return where(mask, 0, grad); }

struct Where {
  static constexpr std::string_view schema =
      "aten::where.self(Tensor condition, Tensor self, Tensor other) -> Tensor";
  static constexpr OperatorTraits traits = {.selector = "condition"};
  static constexpr Form form = Form::Map;

  static TensorType infer(const Tensor& condition, const Operand& a, const Operand& b) {
    check_bool(condition, "the condition");
    return Operands(condition, a, b).result_type(Domain::Any);
  }

  static void vjp(Tape& tape, const Tensor& condition, const Operand& a, const Operand& b) {
    tape.gradient(a, only_where, condition);
    tape.gradient(b, except_where, condition);
  }

  static Expr lower(Lowering& loop, const Index& at, const Tensor& condition, const Operand& a,
                    const Operand& b) {
    const DType dtype = loop.result_type().dtype;
    const Expr holds = load_broadcast(loop, condition, at, DType::Bool);
    const Expr first = load_broadcast(loop, a, at, dtype);
    return select(holds, first, load_broadcast(loop, b, at, dtype));
  }
};

struct MaskedFill {
  static constexpr std::string_view schema =
      "aten::masked_fill.Tensor(Tensor self, Tensor mask, Tensor value) -> Tensor";
  static constexpr Form form = Form::Map;

  static TensorType infer(const Tensor& x, const Tensor& mask, const Operand& value) {
    check_bool(mask, "the mask");
    if (!value.is_tensor()) {
      check_fits(value.scalar(), x.dtype());
    } else if (value.tensor().dim() != 0) {
      fail<ShapeError>("the value {} must have no dimensions. Use where() to choose by element.",
                       value.tensor().sizes());
    }
    return contiguous_type(x.dtype(), broadcast_shapes(x.sizes(), mask.sizes()));
  }

  static void vjp(Tape& tape, const Tensor& x, const Tensor& mask, const Operand& value) {
    Where::vjp(tape, mask, value, x);
  }

  static Expr lower(Lowering& loop, const Index& at, const Tensor& x, const Tensor& mask,
                    const Operand& value) {
    return Where::lower(loop, at, mask, value, x);
  }
};

struct Clamp {
  using Bound = std::optional<Operand>;

  static constexpr std::string_view schema =
      "aten::clamp.Tensor(Tensor self, Tensor? min=None, Tensor? max=None) -> Tensor";
  static constexpr Form form = Form::Map;

  static TensorType infer(const Tensor& x, const Bound& min, const Bound& max) {
    if (!min && !max) fail<ValueError>("needs at least one of min and max.");
    TensorType type = Operands(x, min, max).result_type(Domain::Any);
    if (min && !min->is_tensor()) check_fits(min->scalar(), type.dtype);
    if (max && !max->is_tensor()) check_fits(max->scalar(), type.dtype);
    return type;
  }

  // As in PyTorch, an element that equals a bound shares the gradient with it if that is a tensor,
  // and gets none if it is a number. The negated comparisons let a gradient through at NaN.

  static Tensor input_gradient(const Tensor& grad, const Tensor& x, const Bound& min,
                               const Bound& max) {
    Tensor result = grad;
    if (min) result = only_where(result, min->is_tensor() ? ~lt(x, *min) : gt(x, *min));
    if (max) result = only_where(result, max->is_tensor() ? ~gt(x, *max) : lt(x, *max));
    if (min && min->is_tensor()) result = where(ties(x, *min, min, max), result / 2, result);
    if (max && max->is_tensor()) result = where(ties(x, *max, min, max), result / 2, result);
    return result;
  }

  static Tensor min_gradient(const Tensor& grad, const Tensor& x, const Operand& min,
                             const Bound& max) {
    const Tensor wins = max ? lt(x, min) & le(min, *max) : ~ge(x, min);
    return where(ties(x, min, min, max), grad / 2, only_where(grad, wins));
  }

  static Tensor max_gradient(const Tensor& grad, const Tensor& x, const Bound& min,
                             const Operand& max) {
    const Tensor wins = min ? (gt(x, max) & le(*min, max)) | lt(max, *min) : ~le(x, max);
    return where(ties(x, max, min, max), grad / 2, only_where(grad, wins));
  }

  static Tensor ties(const Tensor& x, const Operand& bound, const Bound& min, const Bound& max) {
    return min && max ? eq(x, bound) & lt(*min, *max) : eq(x, bound);
  }

  static void vjp(Tape& tape, const Tensor& x, const Bound& min, const Bound& max) {
    tape.gradient(x, input_gradient, x, min, max);
    if (min) tape.gradient(*min, min_gradient, x, *min, max);
    if (max) tape.gradient(*max, max_gradient, x, min, *max);
  }

  static Expr lower(Lowering& loop, const Index& at, const Tensor& x, const Bound& min,
                    const Bound& max) {
    const ElementLoader load{.loop = loop, .at = at, .dtype = loop.result_type().dtype};
    Expr value = load(x);
    if (min) value = apply(Op::Max, value, load(*min));
    if (max) value = apply(Op::Min, value, load(*max));
    return cast(value, load.dtype);
  }
};

struct Lerp : Pointwise<Lerp, Domain::Floats, Tensor, Tensor, Operand> {
  static constexpr std::string_view schema =
      "aten::lerp.Tensor(Tensor self, Tensor end, Tensor weight) -> Tensor";
  static constexpr bool keeps_precision = true;

  // Stepping from the nearer end is what makes both ends exact.
  static Expr element(const Expr& start, const Expr& end, const Expr& weight) {
    const Expr near_start = apply(Op::Abs, weight) < like(weight, 0.5);
    const Expr step = select(near_start, weight, weight - like(weight, 1));
    return select(near_start, start, end) + step * (end - start);
  }

  static Tensor start_gradient(const Tensor& grad, const Operand& weight) {
    return weight.is_tensor() ? grad * (1 - weight.tensor())
                              : grad * (1.0 - weight.scalar().to_float());
  }

  static Tensor weight_gradient(const Tensor& grad, const Tensor& start, const Tensor& end) {
    return grad * (end - start);
  }

  static void vjp(Tape& tape, const Tensor& start, const Tensor& end, const Operand& weight) {
    tape.gradient(start, start_gradient, weight);
    tape.gradient(end, mul, weight);
    tape.gradient(weight, weight_gradient, start, end);
  }
};

struct Addcmul : Pointwise<Addcmul, Domain::Numbers, Tensor, Tensor, Tensor, Scalar> {
  static constexpr std::string_view schema =
      "aten::addcmul(Tensor self, Tensor tensor1, Tensor tensor2, *, Scalar value=1) -> Tensor";

  static Expr element(const Expr& x, const Expr& a, const Expr& b, const Expr& value) {
    return x + value * a * b;
  }

  static Tensor factor_gradient(const Tensor& grad, const Tensor& other, const Scalar& value) {
    return grad * (other * value);
  }

  static void vjp(Tape& tape, const Tensor& x, const Tensor& a, const Tensor& b,
                  const Scalar& value) {
    tape.gradient(x, same_gradient);
    tape.gradient(a, factor_gradient, b, value);
    tape.gradient(b, factor_gradient, a, value);
  }
};

struct Addcdiv : Pointwise<Addcdiv, Domain::Floats, Tensor, Tensor, Tensor, Scalar> {
  static constexpr std::string_view schema =
      "aten::addcdiv(Tensor self, Tensor tensor1, Tensor tensor2, *, Scalar value=1) -> Tensor";

  static Expr element(const Expr& x, const Expr& a, const Expr& b, const Expr& value) {
    return x + value * a / b;
  }

  static Tensor dividend_gradient(const Tensor& grad, const Tensor& b, const Scalar& value) {
    return grad * value / b;
  }

  static Tensor divisor_gradient(const Tensor& grad, const Tensor& a, const Tensor& b,
                                 const Scalar& value) {
    return -dividend_gradient(grad, b, value) * (a / b);
  }

  static void vjp(Tape& tape, const Tensor& x, const Tensor& a, const Tensor& b,
                  const Scalar& value) {
    tape.gradient(x, same_gradient);
    tape.gradient(a, dividend_gradient, b, value);
    tape.gradient(b, divisor_gradient, a, b, value);
  }
};

}  // namespace

Tensor where(const Tensor& condition, const Operand& a, const Operand& b) {
  return call<Where>(condition, a, b);
}
Tensor masked_fill(const Tensor& x, const Tensor& mask, const Operand& value) {
  return call<MaskedFill>(x, mask, value);
}
Tensor clamp(const Tensor& x, const std::optional<Operand>& min,
             const std::optional<Operand>& max) {
  return call<Clamp>(x, min, max);
}
Tensor lerp(const Tensor& start, const Tensor& end, const Operand& weight) {
  return call<Lerp>(start, end, weight);
}
Tensor addcmul(const Tensor& x, const Tensor& a, const Tensor& b, const Scalar& value) {
  return call<Addcmul>(x, a, b, value);
}
Tensor addcdiv(const Tensor& x, const Tensor& a, const Tensor& b, const Scalar& value) {
  return call<Addcdiv>(x, a, b, value);
}

const Tensor& masked_fill_(const Tensor& x, const Tensor& mask, const Operand& value) {
  return call_in_place<MaskedFill>(x, mask, value);
}
const Tensor& clamp_(const Tensor& x, const std::optional<Operand>& min,
                     const std::optional<Operand>& max) {
  return call_in_place<Clamp>(x, min, max);
}
const Tensor& lerp_(const Tensor& x, const Tensor& end, const Operand& weight) {
  return call_in_place<Lerp>(x, end, weight);
}
const Tensor& addcmul_(const Tensor& x, const Tensor& a, const Tensor& b, const Scalar& value) {
  return call_in_place<Addcmul>(x, a, b, value);
}
const Tensor& addcdiv_(const Tensor& x, const Tensor& a, const Tensor& b, const Scalar& value) {
  return call_in_place<Addcdiv>(x, a, b, value);
}

void detail::register_ternary(Registry& registry) {
  registry.add<Where>();
  registry.add_with_in_place<MaskedFill, Clamp, Lerp, Addcmul, Addcdiv>();

  Catalog catalog(registry);
  constexpr InPlace too = InPlace::Too;
  catalog.add(
      "aten::clamp_min.Tensor(Tensor self, Tensor min) -> Tensor",
      [](const Tensor& x, const Operand& low) { return clamp(x, low); }, too);
  catalog.add(
      "aten::clamp_max.Tensor(Tensor self, Tensor max) -> Tensor",
      [](const Tensor& x, const Operand& high) { return clamp(x, std::nullopt, high); }, too);
}

}  // namespace taper
