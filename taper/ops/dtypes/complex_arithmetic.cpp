#include "taper/ops/dtypes/complex_arithmetic.h"

#include "taper/ops/composite.h"
#include "taper/ops/handles.h"

namespace taper::detail {

Parts parts_in(DType dtype, const Operand& x) {
  const auto converted_part = [part = real_dtype(dtype)](const Operand& value) {
    return widen_to(value, part);
  };
  if (!is_complex(x.dtype())) return {converted_part(x), {}};
  if (!x.is_tensor()) return {converted_part(x.scalar().real()), converted_part(x.scalar().imag())};
  const auto [real, imag] = parts_of(x.tensor());
  return {converted_part(real), converted_part(imag)};
}

Parts bilinear_product(const Parts& a, const Parts& b,
                       const std::function<Tensor(const Tensor&, const Tensor&)>& product) {
  const Tensor real = product(a.real, b.real);
  if (!a.imag.defined()) return {real, b.imag.defined() ? product(a.real, b.imag) : Tensor()};
  const Tensor imag = product(a.imag, b.real);
  if (!b.imag.defined()) return {real, imag};
  return {real - product(a.imag, b.imag), imag + product(a.real, b.imag)};
}

Parts product_of_parts(const Parts& a, const Parts& b) {
  return bilinear_product(a, b, [](const Tensor& x, const Tensor& y) { return x * y; });
}

// Smith's method, which squares nothing and so does not overflow in between.
Parts quotient_of_parts(const Parts& a, const Parts& b) {
  if (!b.imag.defined()) return {a.real / b.real, a.imag.defined() ? a.imag / b.real : Tensor()};
  const Operand a_imag = a.imag.defined() ? Operand(a.imag) : Operand(0);
  const Tensor is_steep = abs(detach(b.imag)) > abs(detach(b.real));
  const Tensor larger = where(is_steep, b.imag, b.real);
  const Tensor smaller = where(is_steep, b.real, b.imag);
  const Tensor ratio = smaller / where(larger == 0, 1, larger);
  const Tensor scale = larger + (smaller * ratio);
  const Tensor first = where(is_steep, a_imag, a.real);
  const Tensor second = where(is_steep, a.real, a_imag);
  return {(first + (second * ratio)) / scale,
          (second - (first * ratio)) / where(is_steep, -scale, scale)};
}

Tensor length_of(const Parts& z) {
  return dispatch(hypot_operator(), ArgumentList{z.real, z.imag}).front();
}

}  // namespace taper::detail
