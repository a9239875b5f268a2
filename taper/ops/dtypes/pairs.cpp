#include "taper/ops/dtypes/pairs.h"

#include "taper/core/symbolic/shape_env.h"
#include "taper/ops/composite.h"
#include "taper/ops/dtypes/complex.h"
#include "taper/ops/pointwise/pointwise.h"
#include "taper/ops/preconditions.h"

namespace taper {
namespace detail {
namespace {

DType complex_dtype_of(const Tensor& part) {
  if (part.dtype() != DType::Float32 && part.dtype() != DType::Float64) {
    fail<DTypeError>("complex numbers are made of float32 or float64, not {}. Convert with to().",
                     part.dtype());
  }
  return promote_types(part.dtype(), DType::Complex64);
}

Tensor zeros_for(const Tensor& model) {
  return expand(scalar_tensor(0, model.dtype()), model.sizes());
}

/// Pairs in a new last dimension. The strides count whole pairs.
struct Interleave {
  static constexpr std::string_view schema =
      "prims::interleave(Tensor real, Tensor imag, SymInt[] stride) -> Tensor";
  static constexpr OperatorTraits traits = {.linearity = Linearity::Linear};
  static constexpr Form form = Form::Write;

  static TensorType infer(const Tensor& real, const Tensor& imag, const Shape& strides) {
    need(real.dtype() == imag.dtype(), "parts of one dtype");
    need_sizes(imag, real.sizes());
    const ArgumentList whole = {real, complex_dtype_of(real), strides};
    const TensorType type = native_type(convert_operator().infer(whole).front());
    check_sizes(type.sizes);
    return type;
  }

  static void vjp(Tape& tape, const Tensor& real, const Tensor& imag, const Shape& /*strides*/);

  static void lower(Lowering& loop, const Tensor& real, const Tensor& imag,
                    const Shape& /*strides*/) {
    for (const int64_t position : {0, 1}) {
      const Tensor& part = position == 0 ? real : imag;
      loop.write({.extents = real.sizes()}, [=](Lowering& inner, const Index& at) {
        return Lowering::Store{joined(at, {position}), inner.load(part, at)};
      });
    }
  }
};

/// Of parts with equal sizes. One may be undefined for zeros.
Tensor interleave(const Tensor& real, const Tensor& imag) {
  const Tensor& known = real.defined() ? real : imag;
  const Tensor zero = real.defined() && imag.defined() ? Tensor() : zeros_for(known);
  return call<Interleave>(real.defined() ? real : zero, imag.defined() ? imag : zero,
                          type_like(type_of(known), known.dtype()).strides);
}

/// `select` along the last dimension, under a name by which a trace can cancel it.
struct SelectPart {
  static constexpr std::string_view schema = "prims::part(Tensor(a) self, int part) -> Tensor(a)";
  static constexpr OperatorTraits traits = {.linearity = Linearity::Linear};
  static constexpr Form form = Form::View;

  static TensorType infer(const Tensor& pairs, Part part) {
    need(pairs.dim() > 0, "pairs");
    need(pairs.size(-1) == 2, "pairs");
    need_choice(part, Part::Imaginary);
    TensorType type = type_of(pairs);
    if (part == Part::Imaginary) type.offset += type.strides.back();
    type.sizes.pop_back();
    type.strides.pop_back();
    return type;
  }

  static void vjp(Tape& tape, const Tensor& pairs, Part part) {
    tape.gradient(pairs, [part](const Tensor& grad) {
      return part == Part::Real ? interleave(grad, {}) : interleave({}, grad);
    });
  }

  static Expr lower(Lowering& loop, const Index& at, const Tensor& pairs, Part part) {
    return loop.load(pairs, joined(at, {static_cast<int64_t>(part)}));
  }

  static Tensor scatter(const Tensor& source, const Tensor& pairs, Part part) {
    return part == Part::Real ? interleave(source, part_of(pairs, Part::Imaginary))
                              : interleave(part_of(pairs, Part::Real), source);
  }
};

struct Deinterleave {
  static constexpr std::string_view schema =
      "prims::deinterleave(Tensor(a) self) -> (Tensor(a), Tensor(a))";

  static std::array<Tensor, 2> body(const Tensor& pairs) {
    return {part_of(pairs, Part::Real), part_of(pairs, Part::Imaginary)};
  }

  // Through the body, each part's gradient would be padded with zeros.
  static void vjp(Tape& tape, const Tensor& pairs) {
    const auto join = [](const Results& grads, std::span<const bool>, Arguments) {
      const bool has_any = grads[0].defined() || grads[1].defined();
      return Results{has_any ? interleave(grads[0], grads[1]) : Tensor()};
    };
    tape.gradients({pairs}, join, {});
  }
};

void Interleave::vjp(Tape& tape, const Tensor& real, const Tensor& imag, const Shape& /*strides*/) {
  const auto split = [](const Results& grads, std::span<const bool>, Arguments) {
    if (!grads[0].defined()) return Results(2);
    const auto [first, second] = call<Deinterleave>(grads[0]);
    return Results{first, second};
  };
  tape.gradients({real, imag}, split, {});
}

/// Whether each pair lies where a complex number could.
SymBool are_aligned(const Tensor& pairs) {
  SymBool holds = (pairs.stride(-1) == 1) & (pairs.storage_offset() % 2 == 0);
  for (int64_t d = 0; d + 1 < pairs.dim(); ++d)
    holds = holds & ((pairs.stride(d) % 2 == 0) | (pairs.size(d) == 1));
  return holds | (pairs.numel() == 0);
}

Tensor complex_values_of(const Tensor& pairs) {
  if (!is_neg(pairs) && is_implied(are_aligned(pairs))) return view_as_complex(pairs);
  const auto [real, imag] = call<Deinterleave>(pairs);
  return view_as_complex(interleave(real, imag));
}

Tensor pair_values_of(const Tensor& z) { return view_as_real(resolve_conj(z)); }

/// The scheduler never sees these views; see compiler/graph/emulated_values.h.
struct ViewWithoutLoops {
  static constexpr Form form = Form::View;

  static Expr lower(Lowering& /*loop*/, const Index& /*at*/, const Tensor& /*x*/) {
    fail<DTypeError>("complex tensors are unsupported here. Use pairs of real numbers.");
  }
};

struct ViewAsReal : ViewWithoutLoops {
  static constexpr std::string_view schema = "aten::view_as_real(Tensor(a) self) -> Tensor(a)";

  static TensorType infer(const Tensor& z) {
    if (!is_complex(z.dtype()))
      fail<DTypeError>("the input is {}, but must be complex.", z.dtype());
    TensorType type = native_type(type_of(z));
    check_sizes(type.sizes);
    return type;
  }

  static void vjp(Tape& tape, const Tensor& z) { tape.gradient(z, complex_values_of); }

  static Tensor scatter(const Tensor& source, const Tensor& /*z*/) {
    return complex_values_of(source);
  }
};

struct ViewAsComplex : ViewWithoutLoops {
  static constexpr std::string_view schema = "aten::view_as_complex(Tensor(a) self) -> Tensor(a)";
  static constexpr OperatorTraits traits = {.autocast = CastPolicy::Widen, .needs_strides = true};

  static TensorType infer(const Tensor& pairs) {
    const DType dtype = complex_dtype_of(pairs);
    if (pairs.dim() == 0 || !expect(pairs.size(-1) == 2))
      fail<ShapeError>("the input {} must have a last dimension of size 2.", pairs.sizes());
    if (!expect(are_aligned(pairs))) {
      fail<ShapeError>(
          "cannot view {} as complex: that needs a last stride of 1, and other strides and an "
          "offset that are even. clone() it in row-major order first.",
          to_string(type_of(pairs)));
    }
    TensorType type = SelectPart::infer(pairs, Part::Real);
    type.dtype = dtype;
    for (SymInt& stride : type.strides) stride = stride / 2;
    type.offset = type.offset / 2;
    return type;
  }

  static void vjp(Tape& tape, const Tensor& pairs) { tape.gradient(pairs, pair_values_of); }
  static Tensor scatter(const Tensor& source, const Tensor& /*pairs*/) {
    return pair_values_of(source);
  }
  static Tensor view_or_copy(const Tensor& pairs) { return complex_values_of(pairs); }
};

struct ToggleConjugate : ViewWithoutLoops {
  static constexpr std::string_view schema = "prims::toggle_conjugate(Tensor(a) self) -> Tensor(a)";

  static TensorType infer(const Tensor& x) {
    TensorType type = type_of(x);
    need(is_complex(type.dtype) || (is_floating(type.dtype) && is_native(type.dtype)),
         "floats or complex numbers");
    type.is_conjugate = !type.is_conjugate;
    return type;
  }

  static void vjp(Tape& tape, const Tensor& x) { tape.gradient(x, negate_imaginary); }
  static Tensor scatter(const Tensor& source, const Tensor& /*x*/) {
    return negate_imaginary(source);
  }
  static Tensor view_or_copy(const Tensor& x) { return negate_imaginary(x); }
};

Tensor without_base(const Tensor& z) {
  z.impl().forget_base();
  return z;
}

}  // namespace

Parts parts_of(const Tensor& z) {
  if (!is_complex(z.dtype())) return {z, {}};
  const auto [real, imag] = call<Deinterleave>(view_as_real(is_conj(z) ? toggle_conjugate(z) : z));
  return {real, is_conj(z) ? -imag : imag};
}

Tensor from_parts(const Parts& parts) {
  const Operands both =
      parts.imag.defined() ? Operands(parts.real, parts.imag) : Operands(parts.real);
  return from_parts(parts, both.result_type(Domain::Any).strides);
}

Tensor from_parts(const Parts& parts, const Shape& strides) {
  const DType dtype = real_dtype(promote_types(parts.real.dtype(), DType::Complex64));
  const Tensor real = to(parts.real, dtype);
  const Tensors both =
      broadcast_tensors({real, parts.imag.defined() ? to(parts.imag, dtype) : zeros_for(real)});
  return without_base(view_as_complex(call<Interleave>(both[0], both[1], strides)));
}

Tensor from_pairs(const Tensor& pairs) { return without_base(complex_values_of(pairs)); }

Tensor as_native(const Tensor& x) {
  if (is_native(x.dtype())) return x;
  return is_complex(x.dtype()) ? view_as_real(x) : view(x, native_type(type_of(x)).dtype);
}

Tensor part_of(const Tensor& pairs, Part part) { return call<SelectPart>(pairs, part); }
Tensor toggle_conjugate(const Tensor& x) { return call<ToggleConjugate>(x); }

Tensor negate_imaginary(const Tensor& x) {
  if (!is_complex(x.dtype())) return -x;
  const auto [real, imag] = parts_of(x);
  return from_parts({real, -imag});
}

const Operator& interleave_operator() { return operator_of<Interleave>(); }
const Operator& part_operator() { return operator_of<SelectPart>(); }
const Operator& toggle_conjugate_operator() { return operator_of<ToggleConjugate>(); }
const Operator& view_as_complex_operator() { return operator_of<ViewAsComplex>(); }
const Operator& view_as_real_operator() { return operator_of<ViewAsReal>(); }

void register_pairs(Registry& registry) {
  registry.add<Interleave, SelectPart, Deinterleave, ViewAsReal, ViewAsComplex, ToggleConjugate>();
}

}  // namespace detail

Tensor view_as_real(const Tensor& z) { return detail::call<detail::ViewAsReal>(z); }
Tensor view_as_complex(const Tensor& pairs) { return detail::call<detail::ViewAsComplex>(pairs); }

}  // namespace taper
