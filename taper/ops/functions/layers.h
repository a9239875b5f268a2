#pragma once

// The functions behind more layers: dropout, normalization and embedding.

#include <cstdint>
#include <optional>

#include "taper/core/base/export.h"
#include "taper/ops/functions/by_name.h"

TAPER_API_BEGIN

namespace taper {

// `dropout` of whole channels of [batch, channels, ...], with so many spatial dimensions. The batch
// may be left out, except that `dropout2d` takes three dimensions as [batch, channels, length].
Tensor dropout1d(const Tensor& x, double p = 0.5, bool training = true);
inline Tensor dropout2d(const Tensor& x, double p = 0.5, bool training = true) {
  return detail::call_named("feature_dropout", {x, p, training});
}
Tensor dropout3d(const Tensor& x, double p = 0.5, bool training = true);
/// Dropout for `selu`, which keeps a mean of 0 and a variance of 1.
inline Tensor alpha_dropout(const Tensor& x, double p = 0.5, bool training = false) {
  return detail::call_named("alpha_dropout", {x, p, training});
}
/// The same of whole channels.
inline Tensor feature_alpha_dropout(const Tensor& x, double p = 0.5, bool training = false) {
  return detail::call_named("feature_alpha_dropout", {x, p, training});
}

/// Divides by the `p`-norm along `dims`, or by `eps` if that is larger.
Tensor normalize(const Tensor& x, double p = 2, const Dims& dims = 1, double eps = 1e-12);
/// Divides [batch, channels, ...] by `pow(k + alpha * m, beta)`, where `m` is the mean square over
/// `size` neighbouring channels.
Tensor local_response_norm(const Tensor& x, int64_t size, double alpha = 1e-4, double beta = 0.75,
                           double k = 1);

struct InstanceNormOptions {
  /// Uses each sample's statistics, and moves the running ones toward their mean.
  bool use_input_stats = true;
  double momentum = 0.1;
  double eps = 1e-5;
};

/// `batch_norm` with the statistics of each sample.
inline Tensor instance_norm(const Tensor& x, const Tensor& running_mean = {},
                            const Tensor& running_var = {}, const Tensor& weight = {},
                            const Tensor& bias = {}, const InstanceNormOptions& options = {}) {
  return detail::call_named("instance_norm",
                            {x, weight, bias, running_mean, running_var, options.use_input_stats,
                             options.momentum, options.eps, true});
}

/// `a @ weight[i] @ b + bias[i]` for each output feature `i`.
inline Tensor bilinear(const Tensor& a, const Tensor& b, const Tensor& weight,
                       const Tensor& bias = {}) {
  return detail::call_named("bilinear", {a, b, weight, bias});
}

enum class EmbeddingBagMode : uint8_t { Sum, Mean, Max };

struct EmbeddingBagOptions {
  EmbeddingBagMode mode = EmbeddingBagMode::Mean;
  /// A factor for each index. Only for sums.
  Tensor per_sample_weights;
  /// Whether the offsets end with the number of indices.
  bool include_last_offset = false;
  /// A row that belongs to no bag.
  std::optional<int64_t> padding_idx;
};

/// Combines the rows of `weight` in each bag. A bag is a row of the matrix `indices`, or a piece of
/// the vector `indices` that starts at one of `offsets`.
Tensor embedding_bag(const Tensor& weight, const Tensor& indices, const Tensor& offsets = {},
                     const EmbeddingBagOptions& options = {});

}  // namespace taper

TAPER_API_END
