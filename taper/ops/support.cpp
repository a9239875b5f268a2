#include "taper/ops/support.h"

#include <cmath>
#include <limits>

#include "taper/core/symbolic/shape_env.h"
#include "taper/ops/creation/creation.h"
#include "taper/ops/nn/spatial.h"
#include "taper/ops/pointwise/ternary.h"

namespace taper::detail {
namespace {

bool fits_integer(const Scalar& number, DType dtype) {
  if (dtype == DType::Int64 && !is_floating(number.dtype())) return true;
  const double value = number.to_float().value();
  const double half_range = std::ldexp(1.0, static_cast<int>((8 * itemsize(dtype)) - 1));
  // PyTorch lets a small negative integer wrap into uint8.
  if (!dtype_traits(dtype).is_signed)
    return value > (is_floating(number.dtype()) ? -1 : -2 * half_range) && value < 2 * half_range;
  return value >= -half_range && value < half_range;
}

bool fits(const Scalar& number, DType dtype) {
  if (is_complex(number.dtype())) {
    return fits(number.real(), dtype) &&
           (is_complex(dtype) ? fits(number.imag(), dtype) : number.imag() == 0);
  }
  if (is_integer(dtype)) return fits_integer(number, dtype);
  if (dtype == DType::Bool) return true;
  const double value = number.to_float().value();
  return !std::isfinite(value) || std::abs(value) <= largest_finite(dtype);
}

}  // namespace

Tensor widen(const Tensor& x) { return to(x, compute_dtype(x.dtype())); }

DType default_dtype(const Scalar& number) {
  if (is_complex(number.dtype())) return DType::Complex64;
  return is_floating(number.dtype()) ? DType::Float32 : number.dtype();
}

DType total_dtype(const Tensor& x, std::optional<DType> requested) {
  return requested.value_or(is_differentiable(x.dtype()) ? x.dtype() : DType::Int64);
}

double largest_finite(DType dtype) {
  return dtype_traits(is_differentiable(dtype) ? dtype : DType::Float64).largest;
}

bool is_constant(const Scalar& number, double value) {
  return number.is_constant() && number.imag() == 0 && number.real().to_float().value() == value;
}

void check_floating(const Tensor& x, std::string_view role) {
  if (is_floating(x.dtype())) return;
  fail<DTypeError>("{} is {}, but must be floating. Convert it with to(DType::Float32).", role,
                   x.dtype());
}

void check_same_dtype(const Tensor& a, std::string_view role_a, const Tensor& b,
                      std::string_view role_b) {
  if (a.dtype() == b.dtype()) return;
  fail<DTypeError>("{} is {}, but {} is {}. Convert one of them with to().", role_a, a.dtype(),
                   role_b, b.dtype());
}

void check_broadcasts_to(const Tensor& x, std::string_view role, const Shape& sizes) {
  const int64_t added = static_cast<int64_t>(sizes.size()) - x.dim();
  bool fits = added >= 0;
  for (int64_t d = 0; fits && d < x.dim(); ++d) {
    const SymBool is_equal = x.size(d) == sizes[added + d];
    fits = always(x.size(d) == 1) || surely(is_equal) || broadcasts(x.size(d)) || expect(is_equal);
  }
  if (!fits) fail<ShapeError>("{} {} does not broadcast to {}.", role, x.sizes(), sizes);
}

void check_fits(const Scalar& number, DType dtype) {
  if (!number.is_constant() || fits(number, dtype)) return;
  fail<ValueError>("{} cannot be converted to {} without overflow.", number, dtype);
}

void check_factor(const Scalar& factor, std::string_view role, DType dtype) {
  if (is_complex(factor.dtype()) && !is_complex(dtype))
    fail<DTypeError>("{} is the complex number {}, but the tensors are {}.", role, factor, dtype);
  if (is_differentiable(dtype) || !is_floating(factor.dtype())) return;
  fail<DTypeError>("{} is the float {}, but the tensors are {}. Pass an integer.", role, factor,
                   dtype);
}

SymInt extent_of(const Tensor& x, int64_t dim) { return x.dim() == 0 ? 1 : x.size(dim); }

Dims dim_range(int64_t first, int64_t last) {
  Dims dims;
  for (int64_t d = first; d < last; ++d) dims.push_back(d);
  return dims;
}

Shape joined(Shape first, const Shape& second) {
  for (const SymInt& size : second) first.push_back(size);
  return first;
}

Shape sizes_between(const Tensor& x, int64_t first, int64_t last) {
  return {x.sizes().begin() + first, x.sizes().begin() + last};
}

Tensor matrix_transpose(const Tensor& x) { return transpose(x, -2, -1); }

Tensor positions_along(const Tensor& x, int64_t dim) {
  Shape sizes(x.dim() - dim, 1);
  if (x.dim() > 0) sizes.front() = x.size(dim);
  return view(arange(extent_of(x, dim)), sizes);
}

Tensor laid_out_like(const Tensor& values, const Tensor& model) {
  const TensorType type = type_like(type_of(model), values.dtype());
  if (identical(type.strides, values.strides())) return values;
  return convert(values, type.dtype, type.strides);
}

Tensor converted(const Tensor& x, DType dtype, bool copy, std::optional<MemoryFormat> format) {
  const MemoryFormat wanted = format.value_or(MemoryFormat::Preserve);
  const bool has_format = wanted == MemoryFormat::Preserve || wanted == nearest_format(x);
  if (x.dtype() == dtype && has_format && !copy) return x;
  return convert(x, dtype, type_like(type_of(x), dtype, wanted).strides);
}

Tensor flat_in(const Tensor& x, const Operand& values) {
  return where(scalar_tensor(false), x, values);
}

Tensor same_gradient(const Tensor& grad) { return grad; }

Tensor zero_gradient(const Tensor& grad) { return zeros_like(grad); }

}  // namespace taper::detail
