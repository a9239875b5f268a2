#pragma once

// More losses, with PyTorch's formulas and defaults.

#include <cstdint>
#include <functional>

#include "taper/core/base/export.h"
#include "taper/ops/functions/by_name.h"
#include "taper/ops/nn/loss.h"

TAPER_API_BEGIN

namespace taper {

// As in `mse_loss`, the target of these three has the sizes of `x`, or no dimensions.

/// The absolute differences.
Tensor l1_loss(const Tensor& x, const Tensor& target,
               LossReduction reduction = LossReduction::Mean);
/// Quadratic for differences below `beta`, and with a slope of 1 beyond.
Tensor smooth_l1_loss(const Tensor& x, const Tensor& target,
                      LossReduction reduction = LossReduction::Mean, double beta = 1);
/// Half the square of differences below `delta`, and linear beyond.
Tensor huber_loss(const Tensor& x, const Tensor& target,
                  LossReduction reduction = LossReduction::Mean, double delta = 1);

struct WeightedLossOptions {
  /// Multiplies the losses, to which it broadcasts.
  Tensor weight;
  LossReduction reduction = LossReduction::Mean;
};

/// Of probabilities.
inline Tensor binary_cross_entropy(const Tensor& x, const Tensor& target,
                                   const WeightedLossOptions& options = {}) {
  return detail::call_named("binary_cross_entropy", {x, target, options.weight, options.reduction});
}
/// The mean over the last dimension of `binary_cross_entropy_with_logits`.
Tensor multilabel_soft_margin_loss(const Tensor& logits, const Tensor& target,
                                   const WeightedLossOptions& options = {});

struct BCEWithLogitsOptions {
  Tensor weight;
  LossReduction reduction = LossReduction::Mean;
  /// Multiplies only the part of the loss that positive targets make.
  Tensor pos_weight;
};

/// `binary_cross_entropy` of `sigmoid(logits)`, without its loss of precision.
inline Tensor binary_cross_entropy_with_logits(const Tensor& logits, const Tensor& target,
                                               const BCEWithLogitsOptions& options = {}) {
  return detail::call_named(
      "binary_cross_entropy_with_logits",
      {logits, target, options.weight, options.pos_weight, options.reduction});
}

/// `BatchMean` divides the sum by the first size, which gives the mean divergence of the rows.
enum class KlDivReduction : uint8_t { None, Mean, Sum, BatchMean };

/// `target * (log(target) - log_probabilities)`. With `log_target`, the target holds logarithms
/// too.
Tensor kl_div(const Tensor& log_probabilities, const Tensor& target,
              KlDivReduction reduction = KlDivReduction::Mean, bool log_target = false);

struct PoissonNllOptions {
  /// Whether the input is the rate's logarithm.
  bool log_input = true;
  /// Adds Stirling's approximation of `log(target!)`.
  bool full = false;
  double eps = 1e-8;
  LossReduction reduction = LossReduction::Mean;
};

inline Tensor poisson_nll_loss(const Tensor& x, const Tensor& target,
                               const PoissonNllOptions& options = {}) {
  return detail::call_named("poisson_nll_loss", {x, target, options.log_input, options.full,
                                                 options.eps, options.reduction});
}

struct GaussianNllOptions {
  /// Adds the constant `log(2 * pi) / 2`.
  bool full = false;
  /// The least variance that is used.
  double eps = 1e-6;
  LossReduction reduction = LossReduction::Mean;
};

/// `variance` broadcasts to `x` with as many dimensions, or lacks just its last one.
Tensor gaussian_nll_loss(const Tensor& x, const Tensor& target, const Tensor& variance,
                         const GaussianNllOptions& options = {});

// The targets of these four are 1 or -1.

/// `log(1 + exp(-target * x))`.
inline Tensor soft_margin_loss(const Tensor& x, const Tensor& target,
                               LossReduction reduction = LossReduction::Mean) {
  return detail::call_named("soft_margin_loss", {x, target, reduction});
}
/// The distance `x` for 1, and how far it falls short of `margin` for -1.
inline Tensor hinge_embedding_loss(const Tensor& x, const Tensor& target, double margin = 1,
                                   LossReduction reduction = LossReduction::Mean) {
  return detail::call_named("hinge_embedding_loss", {x, target, margin, reduction});
}
/// How far `target * (a - b)` falls short of `margin`.
inline Tensor margin_ranking_loss(const Tensor& a, const Tensor& b, const Tensor& target,
                                  double margin = 0,
                                  LossReduction reduction = LossReduction::Mean) {
  return detail::call_named("margin_ranking_loss", {a, b, target, margin, reduction});
}
/// One less the rows' cosine for 1, and how far it exceeds `margin` for -1.
inline Tensor cosine_embedding_loss(const Tensor& a, const Tensor& b, const Tensor& target,
                                    double margin = 0,
                                    LossReduction reduction = LossReduction::Mean) {
  return detail::call_named("cosine_embedding_loss", {a, b, target, margin, reduction});
}

struct MultiMarginOptions {
  /// The power of each shortfall, 1 or 2.
  int64_t p = 1;
  double margin = 1;
  /// One factor per class.
  Tensor weight;
  LossReduction reduction = LossReduction::Mean;
};

/// The mean of how far the target class's score fails to lead each other one by the margin.
inline Tensor multi_margin_loss(const Tensor& scores, const Tensor& target,
                                const MultiMarginOptions& options = {}) {
  return detail::call_named("multi_margin_loss", {scores, target, options.p, options.margin,
                                                  options.weight, options.reduction});
}

struct TripletMarginOptions {
  double margin = 1;
  /// Those of `pairwise_distance`.
  double p = 2;
  double eps = 1e-6;
  /// Measures the negative from the positive instead, where that is nearer.
  bool swap = false;
  LossReduction reduction = LossReduction::Mean;
};

/// How far the negative fails to be further from the anchor than the positive, by the margin.
inline Tensor triplet_margin_loss(const Tensor& anchor, const Tensor& positive,
                                  const Tensor& negative,
                                  const TripletMarginOptions& options = {}) {
  return detail::call_named("triplet_margin_loss",
                            {anchor, positive, negative, options.margin, options.p, options.eps,
                             options.swap, options.reduction});
}

struct TripletDistanceOptions {
  /// `pairwise_distance` if left out.
  std::function<Tensor(const Tensor&, const Tensor&)> distance_function;
  double margin = 1;
  bool swap = false;
  LossReduction reduction = LossReduction::Mean;
};

/// The same with any distance.
Tensor triplet_margin_with_distance_loss(const Tensor& anchor, const Tensor& positive,
                                         const Tensor& negative,
                                         const TripletDistanceOptions& options = {});

}  // namespace taper

TAPER_API_END
