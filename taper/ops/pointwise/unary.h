#pragma once

// Functions of each element of one tensor. A name that ends in `_` overwrites its argument.

#include <optional>

#include "taper/core/base/export.h"
#include "taper/core/tensor/tensor.h"

TAPER_API_BEGIN

namespace taper {

// These keep the dtype. `round` takes ties to the even neighbour, and `frac` keeps the sign.
Tensor abs(const Tensor& x);
Tensor neg(const Tensor& x);
Tensor sign(const Tensor& x);
Tensor floor(const Tensor& x);
Tensor ceil(const Tensor& x);
Tensor trunc(const Tensor& x);
Tensor round(const Tensor& x);
Tensor frac(const Tensor& x);
Tensor square(const Tensor& x);

// These turn integers and bools into float32.
Tensor reciprocal(const Tensor& x);
Tensor sqrt(const Tensor& x);
Tensor rsqrt(const Tensor& x);
Tensor exp(const Tensor& x);
Tensor expm1(const Tensor& x);
Tensor log(const Tensor& x);
Tensor log1p(const Tensor& x);
Tensor log2(const Tensor& x);
Tensor log10(const Tensor& x);
Tensor sin(const Tensor& x);
Tensor cos(const Tensor& x);
Tensor tan(const Tensor& x);
Tensor asin(const Tensor& x);
Tensor acos(const Tensor& x);
Tensor atan(const Tensor& x);
Tensor sinh(const Tensor& x);
Tensor cosh(const Tensor& x);
Tensor tanh(const Tensor& x);
Tensor asinh(const Tensor& x);
Tensor acosh(const Tensor& x);
Tensor atanh(const Tensor& x);
Tensor erf(const Tensor& x);
Tensor erfc(const Tensor& x);

// These give bools.
Tensor isnan(const Tensor& x);
Tensor isinf(const Tensor& x);
Tensor isfinite(const Tensor& x);

/// Replaces NaN and the infinities, by default with zero and the dtype's extreme finite values.
Tensor nan_to_num(const Tensor& x, std::optional<double> nan = {},
                  std::optional<double> posinf = {}, std::optional<double> neginf = {});

const Tensor& abs_(const Tensor& x);
const Tensor& neg_(const Tensor& x);
const Tensor& sign_(const Tensor& x);
const Tensor& floor_(const Tensor& x);
const Tensor& ceil_(const Tensor& x);
const Tensor& trunc_(const Tensor& x);
const Tensor& round_(const Tensor& x);
const Tensor& frac_(const Tensor& x);
const Tensor& square_(const Tensor& x);
const Tensor& reciprocal_(const Tensor& x);
const Tensor& sqrt_(const Tensor& x);
const Tensor& rsqrt_(const Tensor& x);
const Tensor& exp_(const Tensor& x);
const Tensor& expm1_(const Tensor& x);
const Tensor& log_(const Tensor& x);
const Tensor& log1p_(const Tensor& x);
const Tensor& log2_(const Tensor& x);
const Tensor& log10_(const Tensor& x);
const Tensor& sin_(const Tensor& x);
const Tensor& cos_(const Tensor& x);
const Tensor& tan_(const Tensor& x);
const Tensor& asin_(const Tensor& x);
const Tensor& acos_(const Tensor& x);
const Tensor& atan_(const Tensor& x);
const Tensor& sinh_(const Tensor& x);
const Tensor& cosh_(const Tensor& x);
const Tensor& tanh_(const Tensor& x);
const Tensor& asinh_(const Tensor& x);
const Tensor& acosh_(const Tensor& x);
const Tensor& atanh_(const Tensor& x);
const Tensor& erf_(const Tensor& x);
const Tensor& erfc_(const Tensor& x);
const Tensor& nan_to_num_(const Tensor& x, std::optional<double> nan = {},
                          std::optional<double> posinf = {}, std::optional<double> neginf = {});

}  // namespace taper

TAPER_API_END
