#pragma once

// Random operators. `manual_seed` makes them repeat; their values are not those of PyTorch.

#include <optional>

#include "taper/core/base/export.h"
#include "taper/core/tensor/generator.h"
#include "taper/core/tensor/tensor.h"

TAPER_API_BEGIN

namespace taper {

/// Uniform on [0, 1).
Tensor rand(const Shape& sizes, DType dtype = DType::Float32);
Tensor rand_like(const Tensor& x, std::optional<DType> dtype = {});
/// Standard normal.
Tensor randn(const Shape& sizes, DType dtype = DType::Float32);
Tensor randn_like(const Tensor& x, std::optional<DType> dtype = {});
/// Uniform on the integers in [low, high).
Tensor randint(const SymInt& low, const SymInt& high, const Shape& sizes,
               DType dtype = DType::Int64);
Tensor randint(const SymInt& high, const Shape& sizes, DType dtype = DType::Int64);
Tensor randint_like(const Tensor& x, const SymInt& low, const SymInt& high,
                    std::optional<DType> dtype = {});

/// One with the probability in each element, otherwise zero.
Tensor bernoulli(const Tensor& probabilities);

/// Draws `num_samples` indices from a vector of weights, or from each row of a matrix. Weights are
/// finite and not negative, and need not sum to one. Each sample costs a pass over them.
Tensor multinomial(const Tensor& weights, int64_t num_samples = 1, bool replacement = false);

/// Overwrites `x` with values uniform on [from, to).
const Tensor& uniform_(const Tensor& x, double from = 0, double to = 1);
const Tensor& normal_(const Tensor& x, double mean = 0, double std = 1);
/// Overwrites `x` with ones and zeros. `p`, the probability of a one, broadcasts to `x`.
const Tensor& bernoulli_(const Tensor& x, const Operand& p = 0.5);

/// While training, zeroes each element with probability `p` and scales the rest by 1 / (1 - p).
Tensor dropout(const Tensor& x, double p = 0.5, bool training = true);
const Tensor& dropout_(const Tensor& x, double p = 0.5, bool training = true);

}  // namespace taper

TAPER_API_END
