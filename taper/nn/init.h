#pragma once

// PyTorch's torch.nn.init. Each function overwrites its tensor without recording a history, so it
// takes parameters too. A weight is [outputs, inputs, kernel...].

#include <cstdint>

#include "taper/core/base/export.h"
#include "taper/core/tensor/tensor.h"

TAPER_API_BEGIN

namespace taper::nn::init {

/// What follows a layer. `Linear` also stands for convolutions.
enum class Nonlinearity : uint8_t { Linear, Sigmoid, Tanh, ReLU, LeakyReLU, SELU };

/// The factor on a weight's spread that makes up for the nonlinearity.
double calculate_gain(Nonlinearity nonlinearity, double negative_slope = 0.01);

const Tensor& constant_(const Tensor& x, const Scalar& value);
const Tensor& zeros_(const Tensor& x);
const Tensor& ones_(const Tensor& x);
/// The identity matrix.
const Tensor& eye_(const Tensor& x);
/// The weight of a convolution that passes on as many channels of each group as it can.
const Tensor& dirac_(const Tensor& x, int64_t groups = 1);

const Tensor& uniform_(const Tensor& x, double low = 0, double high = 1);
const Tensor& normal_(const Tensor& x, double mean = 0, double std = 1);
/// The normal distribution, limited to [low, high].
const Tensor& trunc_normal_(const Tensor& x, double mean = 0, double std = 1, double low = -2,
                            double high = 2);

// With a standard deviation of `gain * sqrt(2 / (fan in + fan out))`.
const Tensor& xavier_uniform_(const Tensor& x, double gain = 1);
const Tensor& xavier_normal_(const Tensor& x, double gain = 1);

enum class FanMode : bool { FanIn, FanOut };

struct KaimingOptions {
  /// The negative slope of `LeakyReLU`.
  double a = 0;
  FanMode mode = FanMode::FanIn;
  Nonlinearity nonlinearity = Nonlinearity::LeakyReLU;
};

// With a standard deviation of `calculate_gain / sqrt(fan)`.
const Tensor& kaiming_uniform_(const Tensor& x, const KaimingOptions& options = {});
const Tensor& kaiming_normal_(const Tensor& x, const KaimingOptions& options = {});

/// `gain` times a random matrix with orthonormal rows or columns, whichever are fewer. Further
/// dimensions count as columns.
const Tensor& orthogonal_(const Tensor& x, double gain = 1);
/// A normal matrix, with the share `sparsity` of each column set to zero.
const Tensor& sparse_(const Tensor& x, double sparsity, double std = 0.01);

}  // namespace taper::nn::init

TAPER_API_END
