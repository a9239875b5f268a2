#include "taper/ops/dtypes/partwise.h"

#include "taper/ops/composite.h"
#include "taper/ops/dtypes/complex_arithmetic.h"

namespace taper::detail {
namespace {

bool holds_data(const Argument& number, const Schema::Parameter& parameter) {
  return number.get_if<Scalar>() != nullptr &&
         (parameter.type.is(Schema::Kind::Tensor) || parameter.type.is(Schema::Kind::Scalar));
}

DType partwise_dtype(Arguments arguments) {
  for (const Argument& argument : arguments) {
    if (const auto* dtype = argument.get_if<DType>()) return *dtype;
  }
  const auto* list = arguments[0].get_if<Tensors>();
  const auto* first = list != nullptr ? &list->front() : arguments[0].get_if<Tensor>();
  return first != nullptr ? first->dtype() : DType::Complex64;
}

/// The arguments for a result that is not complex.
ArgumentList made_real(Arguments arguments, DType dtype) {
  ArgumentList real = map_tensors(
      arguments, [&](const Tensor& x) { return is_complex(x.dtype()) ? to(x, dtype) : x; });
  for (Argument& argument : real) {
    const auto* number = argument.get_if<Scalar>();
    if (number == nullptr || !is_complex(number->dtype())) continue;
    check_fits(*number, dtype);
    argument = dtype == DType::Bool ? Scalar(number->to_bool()) : number->real();
  }
  return real;
}

/// The arguments of the two real calls.
struct PartwiseCalls {
  ArgumentList real;
  ArgumentList imag;
  bool has_complex_data = false;

  PartwiseCalls(const Operator& op, Arguments arguments) {
    Tensors imaginary_parts;
    real = map_tensors(arguments, [&](const Tensor& x) {
      const Parts parts = parts_of(x);
      has_complex_data |= parts.imag.defined();
      imaginary_parts.push_back(parts.imag);
      return parts.real;
    });
    for (size_t i = 0; i < real.size(); ++i) {
      if (const auto* dtype = real[i].get_if<DType>()) real[i] = real_dtype(*dtype);
      if (!holds_data(real[i], op.schema.parameters[i])) continue;
      has_complex_data |= is_complex(real[i].scalar().dtype());
      real[i] = real[i].scalar().real();
    }
    if (!has_complex_data) return;
    auto next = imaginary_parts.begin();
    imag = map_tensors(real, [&](const Tensor& x) {
      const Tensor& part = *next++;
      if (part.defined()) return part;
      // Integers are positions and bools are masks.
      return is_floating(x.dtype()) ? expand(scalar_tensor(0, x.dtype()), x.sizes()) : x;
    });
    for (size_t i = 0; i < imag.size(); ++i) {
      if (holds_data(arguments[i], op.schema.parameters[i])) imag[i] = arguments[i].scalar().imag();
    }
  }
};

}  // namespace

Results apply_to_each_part(const Operator& op, Arguments arguments) {
  const DType dtype = partwise_dtype(arguments);
  if (!is_complex(dtype)) return dispatch(op, made_real(arguments, dtype));
  const PartwiseCalls calls(op, arguments);
  const Tensor real = dispatch(op, calls.real).front();
  const Tensor imag = calls.has_complex_data ? dispatch(op, calls.imag).front() : Tensor();
  return {from_parts({real, imag})};
}

Results apply_to_each_pair_of_parts(const Operator& op, Arguments arguments) {
  ArgumentList real(arguments.begin(), arguments.end());
  const auto product = [&](const Tensor& a, const Tensor& b) {
    real[0] = a;
    real[1] = b;
    return dispatch(op, real).front();
  };
  return {from_parts(
      bilinear_product(parts_of(arguments[0].tensor()), parts_of(arguments[1].tensor()), product))};
}

}  // namespace taper::detail
