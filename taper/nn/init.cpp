#include "taper/nn/init.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>

#include "taper/core/base/fail.h"
#include "taper/core/tensor/grad_mode.h"
#include "taper/ops/functions/functions.h"
#include "taper/ops/linalg/linalg.h"

namespace taper::nn::init {
namespace {

using detail::fail;

void expect_weight_rank(std::string_view function, const Tensor& x, int64_t least, int64_t most) {
  if (x.dim() >= least && x.dim() <= most) return;
  fail<ShapeError>("{}: the tensor {} must have at {} {} dimensions.", function, x.sizes(),
                   x.dim() < least ? "least" : "most", x.dim() < least ? least : most);
}

constexpr int64_t any_rank = std::numeric_limits<int64_t>::max();

/// At least 1, so that a tensor without elements still has a finite spread.
double fan(std::string_view function, const Tensor& x, FanMode mode) {
  expect_weight_rank(function, x, 2, any_rank);
  const SymInt kernel = numel({x.sizes().begin() + 2, x.sizes().end()});
  return std::max<double>((x.size(mode == FanMode::FanIn ? 1 : 0) * kernel).value(), 1);
}

double xavier_spread(std::string_view function, const Tensor& x, double gain) {
  return gain *
         std::sqrt(2 / (fan(function, x, FanMode::FanIn) + fan(function, x, FanMode::FanOut)));
}

double kaiming_spread(std::string_view function, const Tensor& x, const KaimingOptions& options) {
  return calculate_gain(options.nonlinearity, options.a) /
         std::sqrt(fan(function, x, options.mode));
}

const Tensor& uniform_with_spread(const Tensor& x, double spread) {
  return init::uniform_(x, -std::numbers::sqrt3 * spread, std::numbers::sqrt3 * spread);
}

/// Overwrites `x` with what `make` gives on its device.
template <class Make>
const Tensor& overwrite_with(const Tensor& x, const Make& make) {
  const NoGrad no_grad;
  const DefaultDevice device(x.device());
  return x.copy_(make());
}

/// Gram and Schmidt's basis for the columns of a matrix. LAPACK's own signs would bias it.
Tensor orthonormal_columns(const Tensor& columns) {
  const auto [q, r] = linalg::qr(columns);
  return where(r.diagonal() < 0, -q, q);
}

}  // namespace

double calculate_gain(Nonlinearity nonlinearity, double negative_slope) {
  switch (nonlinearity) {
    case Nonlinearity::Tanh: return 5.0 / 3;
    case Nonlinearity::ReLU: return std::numbers::sqrt2;
    case Nonlinearity::LeakyReLU: return std::sqrt(2 / (1 + (negative_slope * negative_slope)));
    case Nonlinearity::SELU: return 0.75;
    default: return 1;
  }
}

const Tensor& constant_(const Tensor& x, const Scalar& value) {
  const NoGrad no_grad;
  return x.fill_(value);
}

const Tensor& zeros_(const Tensor& x) { return constant_(x, 0); }
const Tensor& ones_(const Tensor& x) { return constant_(x, 1); }

const Tensor& eye_(const Tensor& x) {
  expect_weight_rank("eye_", x, 2, 2);
  return overwrite_with(x, [&] { return eye(x.size(0), x.size(1), x.dtype()); });
}

const Tensor& dirac_(const Tensor& x, int64_t groups) {
  expect_weight_rank("dirac_", x, 3, 5);
  if (groups < 1 || x.size(0) % groups != 0) {
    fail<ValueError>("dirac_: {} output channels do not split into {} equal groups.", x.size(0),
                     groups);
  }
  return overwrite_with(x, [&] {
    Tensor weight = zeros(x.sizes(), x.dtype());
    Tensor centers = weight;
    while (centers.dim() > 2) centers = centers.select(2, centers.size(2) / 2);
    centers.copy_(eye(x.size(0) / groups, x.size(1), x.dtype()).repeat({groups, 1}));
    return weight;
  });
}

const Tensor& uniform_(const Tensor& x, double low, double high) {
  const NoGrad no_grad;
  return x.uniform_(low, high);
}

const Tensor& normal_(const Tensor& x, double mean, double std) {
  const NoGrad no_grad;
  return x.normal_(mean, std);
}

const Tensor& trunc_normal_(const Tensor& x, double mean, double std, double low, double high) {
  // The distribution function keeps its precision only in the lower tail, so the upper is mirrored.
  const double scale = low > mean ? -std : std;
  const auto below = [&](double value) {
    return std::erfc((mean - value) / scale / std::numbers::sqrt2) / 2;
  };
  const double from = std::min(below(low), below(high));
  const double to = std::max(below(low), below(high));
  if (!(std > 0 && low < high && from < to)) {
    fail<ValueError>(
        "trunc_normal_: a normal distribution with mean {} and std {} has no mass in [{}, {}].",
        mean, std, low, high);
  }
  return overwrite_with(x, [&] {
    const Tensor levels = empty(x.sizes(), DType::Float64).uniform_(from, to);
    return clamp((special::ndtri(levels) * scale) + mean, low, high);
  });
}

const Tensor& xavier_uniform_(const Tensor& x, double gain) {
  return uniform_with_spread(x, xavier_spread("xavier_uniform_", x, gain));
}

const Tensor& xavier_normal_(const Tensor& x, double gain) {
  return init::normal_(x, 0, xavier_spread("xavier_normal_", x, gain));
}

const Tensor& kaiming_uniform_(const Tensor& x, const KaimingOptions& options) {
  return uniform_with_spread(x, kaiming_spread("kaiming_uniform_", x, options));
}

const Tensor& kaiming_normal_(const Tensor& x, const KaimingOptions& options) {
  return init::normal_(x, 0, kaiming_spread("kaiming_normal_", x, options));
}

const Tensor& orthogonal_(const Tensor& x, double gain) {
  expect_weight_rank("orthogonal_", x, 2, any_rank);
  if (x.numel() == 0) return x;
  return overwrite_with(x, [&] {
    const Tensor draws = randn(x.sizes(), DType::Float64).flatten(1);
    const Tensor basis = draws.size(0) < draws.size(1) ? orthonormal_columns(draws.t()).t()
                                                       : orthonormal_columns(draws);
    return (basis * gain).reshape(x.sizes());
  });
}

const Tensor& sparse_(const Tensor& x, double sparsity, double std) {
  expect_weight_rank("sparse_", x, 2, 2);
  if (!(sparsity >= 0 && sparsity <= 1)) {
    fail<ValueError>("sparse_: sparsity is {}, but must be in [0, 1].", sparsity);
  }
  return overwrite_with(x, [&] {
    const double zeros_in_column = std::ceil(sparsity * static_cast<double>(x.size(0).value()));
    const Tensor ranks = argsort(rand(x.sizes(), DType::Float64), 0);
    return where(ranks < zeros_in_column, 0, empty(x.sizes(), x.dtype()).normal_(0, std));
  });
}

}  // namespace taper::nn::init
