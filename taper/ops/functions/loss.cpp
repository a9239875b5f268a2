#include "taper/ops/functions/loss.h"

#include <cmath>
#include <numbers>

#include "taper/ops/functions/activation.h"
#include "taper/ops/functions/products.h"
#include "taper/ops/nn/loss_reduction.h"
#include "taper/ops/ops.h"
#include "taper/ops/support.h"

namespace taper {

using detail::call_named;
using detail::check_target_matches;
using detail::fail;
using detail::reduce_losses;

Tensor l1_loss(const Tensor& x, const Tensor& target, LossReduction reduction) {
  check_target_matches("l1_loss", x, target);
  return call_named("l1_loss", {x, target, reduction});
}

Tensor smooth_l1_loss(const Tensor& x, const Tensor& target, LossReduction reduction, double beta) {
  check_target_matches("smooth_l1_loss", x, target);
  return call_named("smooth_l1_loss", {x, target, reduction, beta});
}

Tensor huber_loss(const Tensor& x, const Tensor& target, LossReduction reduction, double delta) {
  check_target_matches("huber_loss", x, target);
  return call_named("huber_loss", {x, target, reduction, delta});
}

Tensor multilabel_soft_margin_loss(const Tensor& logits, const Tensor& target,
                                   const WeightedLossOptions& options) {
  check_target_matches("multilabel_soft_margin_loss", logits, target);
  const Tensor losses = ((target - 1) * logsigmoid(-logits)) - (target * logsigmoid(logits));
  return reduce_losses(mean(options.weight.defined() ? losses * options.weight : losses, -1),
                       options.reduction);
}

Tensor kl_div(const Tensor& log_probabilities, const Tensor& target, KlDivReduction reduction,
              bool log_target) {
  const bool by_batch = reduction == KlDivReduction::BatchMean;
  const Tensor loss = call_named(
      "kl_div",
      {log_probabilities, target, by_batch ? KlDivReduction::Sum : reduction, log_target});
  return by_batch && log_probabilities.dim() > 0 ? loss / log_probabilities.size(0) : loss;
}

Tensor gaussian_nll_loss(const Tensor& x, const Tensor& target, const Tensor& variance,
                         const GaussianNllOptions& options) {
  check_target_matches("gaussian_nll_loss", x, target);
  const Tensor given = variance.dim() == x.dim() - 1 ? unsqueeze(variance, -1) : variance;
  if (given.dim() != x.dim() && given.dim() != 0) {
    fail<ShapeError>("gaussian_nll_loss: the variance {} does not fit the input {}.",
                     variance.sizes(), x.sizes());
  }
  detail::check_broadcasts_to(given, "the variance", x.sizes());
  check(item(sum(given < 0)).to_int() == 0, "gaussian_nll_loss: a variance is negative.");
  // A variance below eps still gets a gradient, so that it can grow again.
  const Tensor used = clamp(detach(given), options.eps) + (given - detach(given));
  const Tensor losses = (log(used) + (square(x - target) / used)) / 2;
  return reduce_losses(options.full ? losses + (std::log(2 * std::numbers::pi) / 2) : losses,
                       options.reduction);
}

Tensor triplet_margin_with_distance_loss(const Tensor& anchor, const Tensor& positive,
                                         const Tensor& negative,
                                         const TripletDistanceOptions& options) {
  if (!(options.margin > 0)) {
    fail<ValueError>("triplet_margin_with_distance_loss: margin is {}, but must be positive.",
                     options.margin);
  }
  if (positive.dim() != anchor.dim() || negative.dim() != anchor.dim()) {
    fail<ShapeError>(
        "triplet_margin_with_distance_loss: {}, {} and {} must have equally many dimensions.",
        anchor.sizes(), positive.sizes(), negative.sizes());
  }
  const auto distance = [&](const Tensor& a, const Tensor& b) {
    return options.distance_function ? options.distance_function(a, b) : pairwise_distance(a, b);
  };
  const Tensor near = distance(anchor, positive);
  Tensor far = distance(anchor, negative);
  if (options.swap) far = minimum(far, distance(positive, negative));
  return reduce_losses(clamp(options.margin + near - far, 0), options.reduction);
}

}  // namespace taper
