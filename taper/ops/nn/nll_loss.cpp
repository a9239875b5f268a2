// The negative log likelihood of classes, and cross entropy.

#include "taper/ops/catalog.h"
#include "taper/ops/indexing/selection.h"
#include "taper/ops/nn/loss_reduction.h"
#include "taper/ops/preconditions.h"

namespace taper {
using namespace detail;
namespace {

int64_t class_dim(const Tensor& x) { return x.dim() == 1 ? 0 : 1; }

/// The sizes of `x` without its classes.
Shape batch_sizes(const Tensor& x) {
  Shape sizes = x.sizes();
  sizes.erase(sizes.begin() + class_dim(x));
  return sizes;
}

/// The element of `x` at each checked class. Its gradient compares instead of scattering, and so
/// fuses with that of log_softmax.
struct PickClass {
  static constexpr std::string_view schema =
      "prims::pick_class(Tensor self, Tensor classes) -> Tensor";

  static Tensor body(const Tensor& x, const Tensor& classes) {
    need(x.dim() == classes.dim() + 1, "a class for each row");
    Dims axes = dim_range(0, classes.dim());
    axes.insert(axes.begin() + class_dim(x), Selection::looked_up);
    return take(x, {.sizes = classes.sizes(), .axes = axes, .positions = {classes}});
  }

  static void vjp(Tape& tape, const Tensor& x, const Tensor& classes) {
    const auto backward = [sizes = x.sizes(), dim = class_dim(x)](const Tensor& grad,
                                                                  const Tensor& picked) {
      const Tensor spread = expand(unsqueeze(grad, dim), sizes);
      return where(positions_along(spread, dim) == unsqueeze(picked, dim), spread, 0);
    };
    tape.gradient(x, backward, classes);
  }
};

void check_scores(const Tensor& x, const Tensor& weight) {
  check_floating(x);
  if (x.dim() == 0)
    fail<ShapeError>("the input must be [classes] or [batch, classes, ...], not [].");
  if (!weight.defined()) return;
  check_same_dtype(x, "the input", weight, "the weight");
  if (weight.dim() != 1 || !expect(weight.size(0) == x.size(class_dim(x)))) {
    fail<ShapeError>("the weight {} must hold one factor for each of the {} classes.",
                     weight.sizes(), x.size(class_dim(x)));
  }
}

void check_classes(const Tensor& x, const Tensor& target) {
  if (target.dtype() != DType::Int64 && target.dtype() != DType::UInt8) {
    fail<DTypeError>("the target is {}, but classes must be int64. Convert it with to().",
                     target.dtype());
  }
  if (!expect_equal(target.sizes(), batch_sizes(x))) {
    fail<ShapeError>(
        "input {} takes a target of {}, not {}. The classes are dimension 1; if yours are last, "
        "flatten the others.",
        x.sizes(), batch_sizes(x), target.sizes());
  }
}

/// The sum over the classes of `values` times their weights.
Tensor weighted_class_sum(const Tensor& values, const Tensor& weight) {
  const int64_t dim = class_dim(values);
  if (!weight.defined()) return sum(values, dim);
  Shape sizes(values.dim() - dim, 1);
  sizes.front() = weight.size(0);
  return sum(values * view(weight, sizes), dim);
}

/// The loss against class indices, before its rounding.
Tensor class_loss(const Tensor& log_probabilities, const Tensor& given, const Tensor& weight,
                  LossReduction reduction, const SymInt& ignore_index, double smoothing) {
  const SymInt count = log_probabilities.size(class_dim(log_probabilities));
  const Tensor target = to(given, DType::Int64);
  const Tensor counts = target != ignore_index;
  const Tensor classes = checked_index(where(counts, target, 0), count, IndexKind::Class);

  Tensor losses = -widen(call<PickClass>(log_probabilities, classes));
  Tensor shares = counts;
  if (weight.defined()) {
    const Selection of_targets = {classes.sizes(), Selection::looked_up, {classes}};
    shares = where(counts, take(weight, of_targets), 0);
    losses = losses * shares;
  }
  if (smoothing > 0) {
    const Tensor spread = weighted_class_sum(widen(log_probabilities), weight);
    losses = losses * (1 - smoothing) - spread * (smoothing / SymFloat(count));
  }
  losses = where(counts, losses, 0);
  if (reduction != LossReduction::Mean) return reduce_losses(losses, reduction);
  const Tensor total = sum(losses);
  return total / sum(shares, {}, KeepDim::No, total.dtype());
}

struct NllLoss {
  static constexpr std::string_view schema =
      "aten::nll_loss_nd(Tensor self, Tensor target, Tensor? weight=None, int reduction=1, "
      "SymInt ignore_index=-100) -> Tensor";
  static constexpr OperatorTraits traits = {.autocast = CastPolicy::Widen};

  static Tensor body(const Tensor& x, const Tensor& target, const Tensor& weight,
                     LossReduction reduction, const SymInt& ignore_index) {
    check_scores(x, weight);
    check_classes(x, target);
    return to(class_loss(x, target, weight, reduction, ignore_index, 0), x.dtype());
  }
};

struct CrossEntropy {
  static constexpr std::string_view schema =
      "aten::cross_entropy_loss(Tensor self, Tensor target, Tensor? weight=None, int reduction=1, "
      "SymInt ignore_index=-100, float label_smoothing=0.) -> Tensor";
  static constexpr OperatorTraits traits = {.autocast = CastPolicy::Widen};

  static Tensor against_probabilities(const Tensor& x, const Tensor& target, const Tensor& weight,
                                      LossReduction reduction, double smoothing) {
    const int64_t dim = class_dim(x);
    Tensor wanted = widen(target);
    if (smoothing > 0) wanted = wanted * (1 - smoothing) + smoothing / SymFloat(x.size(dim));
    const Tensor losses = -weighted_class_sum(log_softmax(x, dim) * wanted, weight);
    return to(reduce_losses(losses, reduction), promote_types(x.dtype(), target.dtype()));
  }

  static Tensor body(const Tensor& x, const Tensor& target, const Tensor& weight,
                     LossReduction reduction, const SymInt& ignore_index, double smoothing) {
    check_scores(x, weight);
    if (!(smoothing >= 0 && smoothing <= 1)) {
      fail<ValueError>("label_smoothing {} is outside [0, 1].", smoothing);
    }
    if (is_floating(target.dtype()) && expect_equal(target.sizes(), x.sizes())) {
      if (ignore_index >= 0) fail<ValueError>("ignore_index needs classes, not probabilities.");
      return against_probabilities(x, target, weight, reduction, smoothing);
    }
    check_classes(x, target);
    const Tensor log_probabilities = log_softmax(x, class_dim(x));
    return to(class_loss(log_probabilities, target, weight, reduction, ignore_index, smoothing),
              x.dtype());
  }
};

}  // namespace

Tensor nll_loss(const Tensor& log_probabilities, const Tensor& target,
                const NllLossOptions& options) {
  return call<NllLoss>(log_probabilities, target, options.weight, options.reduction,
                       options.ignore_index);
}

Tensor cross_entropy(const Tensor& logits, const Tensor& target,
                     const CrossEntropyOptions& options) {
  return call<CrossEntropy>(logits, target, options.weight, options.reduction, options.ignore_index,
                            options.label_smoothing);
}

void detail::register_nll_loss(Registry& registry) {
  registry.add<PickClass, NllLoss, CrossEntropy>();
}

}  // namespace taper
