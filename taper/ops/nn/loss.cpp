// Losses that compare an input with a target. Those that PyTorch builds from other operators round
// 16-bit floats at each step.

#include "taper/ops/nn/loss.h"

#include <numbers>
#include "taper/ops/catalog.h"
#include "taper/ops/nn/loss_reduction.h"
#include "taper/ops/pointwise/pointwise.h"
#include "taper/ops/requirement.h"

namespace taper {
using namespace detail;
namespace {

struct MseLoss {
  static constexpr std::string_view schema =
      "aten::mse_loss(Tensor self, Tensor target, int reduction=1) -> Tensor";
  static constexpr OperatorTraits traits = {.autocast = CastPolicy::Widen};

  static Tensor body(const Tensor& x, const Tensor& target, LossReduction reduction) {
    const DType dtype = promote_types(x.dtype(), target.dtype());
    if (!is_floating(dtype)) check_floating(x);
    const Tensor wide = to(x, compute_dtype(dtype));
    return to(reduce_losses(square(wide - target), reduction), dtype);
  }
};

DType loss_dtype(const Tensor& a, const Tensor& b) {
  return Operands(a, b).common_dtype(Domain::ToFloats);
}

Tensor finish(const Tensor& losses, LossReduction reduction, DType dtype) {
  return to(reduce_losses(losses, reduction), real_dtype(dtype));
}

/// `loss(x, target)` in their common dtype, combined.
template <class Loss>
Tensor stepwise_loss_of(const Tensor& x, const Tensor& target, LossReduction reduction,
                        const Loss& loss) {
  const DType dtype = loss_dtype(x, target);
  const Tensor input = to(x, dtype);
  return finish(loss(input, to(target, dtype)), reduction, dtype);
}

/// The same of the widened tensors, rounded once.
template <class Loss>
Tensor loss_of(const Tensor& x, const Tensor& target, LossReduction reduction, const Loss& loss) {
  const DType dtype = loss_dtype(x, target);
  const Tensor input = widen_to(x, dtype);
  return finish(loss(input, widen_to(target, dtype)), reduction, dtype);
}

Tensor weighted(const Tensor& losses, const Tensor& weight) {
  if (!weight.defined()) return losses;
  check_broadcasts_to(weight, "the weight", losses.sizes());
  return losses * weight;
}

void check_target_sizes(const Tensor& x, const Tensor& target) {
  if (expect_equal(x.sizes(), target.sizes())) return;
  fail<ShapeError>("the target {} must have the sizes of the input {}.", target.sizes(), x.sizes());
}

Tensor l1_loss(const Tensor& x, const Tensor& target, LossReduction reduction) {
  return stepwise_loss_of(x, target, reduction,
                          [](const Tensor& a, const Tensor& b) { return abs(a - b); });
}

Tensor smoothed_distance(const Tensor& difference, double width) {
  const Tensor size = abs(difference);
  return where(size < width, square(difference) * (0.5 / width), size - (0.5 * width));
}

Tensor smooth_l1_loss(const Tensor& x, const Tensor& target, LossReduction reduction, double beta) {
  if (!(beta >= 0)) fail<ValueError>("beta is {}, but must not be negative.", beta);
  if (beta == 0) return l1_loss(x, target, reduction);
  return loss_of(x, target, reduction,
                 [&](const Tensor& a, const Tensor& b) { return smoothed_distance(a - b, beta); });
}

Tensor huber_loss(const Tensor& x, const Tensor& target, LossReduction reduction, double delta) {
  if (!(delta > 0)) fail<ValueError>("delta is {}, but must be positive.", delta);
  return loss_of(x, target, reduction, [&](const Tensor& a, const Tensor& b) {
    return smoothed_distance(a - b, delta) * delta;
  });
}

/// The loss and its gradient stay finite at the probabilities 0 and 1.
struct BernoulliLoss {
  static constexpr std::string_view schema =
      "prims::bernoulli_loss(Tensor self, Tensor target) -> Tensor";
  static Tensor body(const Tensor& p, const Tensor& target) {
    return ((target - 1) * clamp(log1p(-p), -100)) - (target * clamp(log(p), -100));
  }
  static Tensor input_gradient(const Tensor& grad, const Tensor& p, const Tensor& target) {
    return grad * (p - target) / clamp(p * (1 - p), 1e-12);
  }
  static Tensor target_gradient(const Tensor& grad, const Tensor& p) {
    return grad * log((1 - p) / p);
  }
  static void vjp(Tape& tape, const Tensor& p, const Tensor& target) {
    tape.gradient(p, input_gradient, p, target);
    tape.gradient(target, target_gradient, p);
  }
};

Tensor binary_cross_entropy(const Tensor& x, const Tensor& target, const Tensor& weight,
                            LossReduction reduction) {
  check_target_sizes(x, target);
  require((x >= 0) & (x <= 1) & (target >= 0) & (target <= 1), Requirement::UnitInterval);
  return loss_of(x, target, reduction, [&](const Tensor& p, const Tensor& wanted) {
    return weighted(call<BernoulliLoss>(p, wanted), weight);
  });
}

Tensor binary_cross_entropy_with_logits(const Tensor& x, const Tensor& target, const Tensor& weight,
                                        const Tensor& positive_weight, LossReduction reduction) {
  check_target_sizes(x, target);
  return loss_of(x, target, reduction, [&](const Tensor& logits, const Tensor& wanted) {
    const Tensor of_ones = weighted(wanted * log_sigmoid(logits), positive_weight);
    return weighted(((wanted - 1) * log_sigmoid(-logits)) - of_ones, weight);
  });
}

Tensor kl_div(const Tensor& x, const Tensor& target, LossReduction reduction, bool log_target) {
  return stepwise_loss_of(x, target, reduction, [&](const Tensor& logs, const Tensor& wanted) {
    return log_target ? exp(wanted) * (wanted - logs) : xlogy(wanted, wanted) - (wanted * logs);
  });
}

Tensor poisson_nll_loss(const Tensor& x, const Tensor& target, bool log_input, bool full,
                        double eps, LossReduction reduction) {
  return stepwise_loss_of(x, target, reduction, [&](const Tensor& rate, const Tensor& count) {
    Tensor losses = log_input ? exp(rate) - (count * rate) : rate - (count * log(rate + eps));
    if (!full) return losses;
    const Tensor stirling = (count * log(count)) - count + (log(2 * std::numbers::pi * count) / 2);
    return losses + where(count <= 1, 0, stirling);
  });
}

Tensor soft_margin_loss(const Tensor& x, const Tensor& target, LossReduction reduction) {
  return loss_of(x, target, reduction,
                 [](const Tensor& a, const Tensor& b) { return -log_sigmoid(a * b); });
}

Tensor hinge_embedding_loss(const Tensor& x, const Tensor& target, double margin,
                            LossReduction reduction) {
  const Tensor input = to(x, floating_dtype(x));
  return finish(where(target != 1, clamp(margin - input, 0), 0) + where(target != -1, input, 0),
                reduction, floating_dtype(x));
}

Tensor margin_ranking_loss(const Tensor& first, const Tensor& second, const Tensor& target,
                           double margin, LossReduction reduction) {
  return stepwise_loss_of(first, second, reduction, [&](const Tensor& a, const Tensor& b) {
    return clamp(margin - (target * (a - b)), 0);
  });
}

Tensor cosine_embedding_loss(const Tensor& first, const Tensor& second, const Tensor& target,
                             double margin, LossReduction reduction) {
  check_rank(target, "the target", 0, 1);
  check_rank(first, "input1", target.dim() + 1, target.dim() + 1);
  check_rank(second, "input2", target.dim() + 1, target.dim() + 1);
  return stepwise_loss_of(first, second, reduction, [&](const Tensor& a, const Tensor& b) {
    const Tensor cosine =
        sum(a * b, -1) / sqrt((sum(a * a, -1) + 1e-12) * (sum(b * b, -1) + 1e-12));
    return where(target == 1, 1 - cosine, 0) + where(target == -1, clamp(cosine - margin, 0), 0);
  });
}

Tensor triplet_margin_loss(const Tensor& anchor, const Tensor& positive, const Tensor& negative,
                           double margin, double order, double eps, bool swap,
                           LossReduction reduction) {
  const auto distance = [&](const Tensor& a, const Tensor& b) {
    return vector_norm(a - b + eps, order, -1);
  };
  return stepwise_loss_of(anchor, positive, reduction,
                          [&](const Tensor& center, const Tensor& near) {
                            Tensor far = distance(center, negative);
                            if (swap) far = minimum(far, distance(near, negative));
                            return clamp(margin + distance(center, near) - far, 0);
                          });
}

Tensor multi_margin_loss(const Tensor& x, const Tensor& target, double power, const Scalar& margin,
                         const Tensor& weight, LossReduction reduction) {
  check_floating(x);
  check_rank(x, "the input", 0, 2);
  if (power != 1 && power != 2) fail<ValueError>("p is {}, but must be 1 or 2.", power);
  const Tensor scores = with_rank(widen(x), 2);
  const Tensor classes = reshape(target, {scores.size(0), 1});
  const Tensor shortfalls = pow(relu(margin - gather(scores, 1, classes) + scores), power);
  Tensor losses = mean(where(positions_along(scores, 1) == classes, 0, shortfalls), 1);
  if (weight.defined()) losses = losses * index_select(weight, 0, flatten(classes));
  return finish(reshape(losses, target.sizes()), reduction, x.dtype());
}

}  // namespace

void detail::check_target_matches(std::string_view loss, const Tensor& x, const Tensor& target) {
  if (target.dim() == 0 || expect_equal(x.sizes(), target.sizes())) return;
  fail<ShapeError>(
      "{}: the target {} must have the sizes of the input {}. Reshape one of them, or "
      "expand it if it is meant to repeat.",
      loss, target.sizes(), x.sizes());
}

Tensor mse_loss(const Tensor& x, const Tensor& target, LossReduction reduction) {
  check_target_matches("mse_loss", x, target);
  return call<MseLoss>(x, target, reduction);
}

void detail::register_loss(Registry& registry) {
  registry.add<MseLoss>();
  registry.add<BernoulliLoss>();

  Catalog catalog(registry);
  catalog.add("aten::l1_loss(Tensor self, Tensor target, int reduction=1) -> Tensor", l1_loss,
              {.autocast = CastPolicy::Widen});
  catalog.add(
      "aten::smooth_l1_loss(Tensor self, Tensor target, int reduction=1, float beta=1.) -> Tensor",
      smooth_l1_loss, {.autocast = CastPolicy::Widen});
  catalog.add(
      "aten::huber_loss(Tensor self, Tensor target, int reduction=1, float delta=1.) -> Tensor",
      huber_loss, {.autocast = CastPolicy::Widen});
  catalog.add(
      "aten::binary_cross_entropy(Tensor self, Tensor target, Tensor? weight=None, "
      "int reduction=1) -> Tensor",
      binary_cross_entropy, {.autocast = CastPolicy::Widen});
  catalog.add(
      "aten::binary_cross_entropy_with_logits(Tensor self, Tensor target, Tensor? weight=None, "
      "Tensor? pos_weight=None, int reduction=1) -> Tensor",
      binary_cross_entropy_with_logits, {.autocast = CastPolicy::Widen});
  catalog.add(
      "aten::kl_div(Tensor self, Tensor target, int reduction=1, *, bool log_target=False) "
      "-> Tensor",
      kl_div, {.autocast = CastPolicy::Widen});
  catalog.add(
      "aten::poisson_nll_loss(Tensor input, Tensor target, bool log_input, bool full, float eps, "
      "int reduction) -> Tensor",
      poisson_nll_loss, {.autocast = CastPolicy::Widen});
  catalog.add("aten::soft_margin_loss(Tensor self, Tensor target, int reduction=1) -> Tensor",
              soft_margin_loss, {.autocast = CastPolicy::Widen});
  catalog.add(
      "aten::hinge_embedding_loss(Tensor self, Tensor target, float margin=1., int reduction=1) "
      "-> Tensor",
      hinge_embedding_loss, {.autocast = CastPolicy::Widen});
  catalog.add(
      "aten::margin_ranking_loss(Tensor input1, Tensor input2, Tensor target, float margin=0., "
      "int reduction=1) -> Tensor",
      margin_ranking_loss, {.autocast = CastPolicy::Widen});
  catalog.add(
      "aten::cosine_embedding_loss(Tensor input1, Tensor input2, Tensor target, float margin=0., "
      "int reduction=1) -> Tensor",
      cosine_embedding_loss, {.autocast = CastPolicy::Widen});
  catalog.add(
      "aten::triplet_margin_loss(Tensor anchor, Tensor positive, Tensor negative, float margin=1., "
      "float p=2., float eps=1e-06, bool swap=False, int reduction=1) -> Tensor",
      triplet_margin_loss, {.autocast = CastPolicy::Widen});
  catalog.add(
      "aten::multi_margin_loss(Tensor self, Tensor target, Scalar p=1, Scalar margin=1, "
      "Tensor? weight=None, int reduction=1) -> Tensor",
      multi_margin_loss, {.autocast = CastPolicy::Widen});
}

}  // namespace taper
