#include "taper/ops/nn/ctc_loss.h"

#include <algorithm>
#include <cmath>
#include <span>

#include "taper/ops/catalog.h"
#include "taper/ops/nn/loss_reduction.h"

namespace taper {
using namespace detail;
namespace {

double log_of_sum(double a, double b) {
  if (a == -infinity) return b;
  return std::max(a, b) + std::log1p(std::exp(-std::abs(a - b)));
}

/// The alignments of one target with its input. Even states are blanks, and odd ones its labels.
class CtcLattice {
 public:
  /// The log probabilities of step `t` start at `t * stride`.
  CtcLattice(std::span<const double> scores, int64_t stride, int64_t steps,
             std::span<const int64_t> labels, int64_t blank)
      : scores_(scores), stride_(stride), steps_(steps), classes_((2 * labels.size()) + 1, blank) {
    for (size_t i = 0; i < labels.size(); ++i) classes_[(2 * i) + 1] = labels[i];
    // Before the first step, a path is as good as at the first blank.
    reaching_.emplace_back(classes_.size(), -infinity).front() = 0;
    for (int64_t t = 0; t < steps; ++t) {
      std::vector<double> next = reaching_.back();
      for (size_t s = 0; s < next.size(); ++s) {
        if (s > 0) next[s] = log_of_sum(next[s], reaching_.back()[s - 1]);
        if (may_skip_to(s)) next[s] = log_of_sum(next[s], reaching_.back()[s - 2]);
        next[s] += score(t, s);
      }
      reaching_.push_back(std::move(next));
    }
  }

  double loss() const {
    const std::vector<double>& last = reaching_.back();
    return -log_of_sum(last.back(), last.size() > 1 ? last.end()[-2] : -infinity);
  }

  /// Takes from each class at each step the share of the alignments that pass through it.
  void subtract_shares(double* slopes) const {
    const size_t states = classes_.size();
    const double total = loss();
    std::vector<double> finishing(states, -infinity);
    std::fill(finishing.end() - (states > 1 ? 2 : 1), finishing.end(), 0);
    for (int64_t t = steps_; t-- > 0;) {
      for (size_t s = 0; s < states; ++s) {
        slopes[(t * stride_) + classes_[s]] -= std::exp(reaching_[t + 1][s] + finishing[s] + total);
        finishing[s] += score(t, s);
      }
      for (size_t s = 0; s + 1 < states; ++s) {
        finishing[s] = log_of_sum(finishing[s], finishing[s + 1]);
        if (may_skip_to(s + 2)) finishing[s] = log_of_sum(finishing[s], finishing[s + 2]);
      }
    }
  }

 private:
  double score(int64_t t, size_t state) const { return scores_[(t * stride_) + classes_[state]]; }

  /// Whether a path may leave out the blank before a state.
  bool may_skip_to(size_t state) const {
    return state >= 2 && state < classes_.size() && classes_[state] != classes_[state - 2];
  }

  std::span<const double> scores_;
  int64_t stride_;
  int64_t steps_;
  std::vector<int64_t> classes_;
  /// The log probability of each state after each number of steps.
  std::vector<std::vector<double>> reaching_;
};

enum class CtcResult : uint8_t { Losses, Slopes };

/// In float64: the loss of each sample, or its gradient.
struct CtcAlignment {
  static constexpr std::string_view schema =
      "prims::ctc(Tensor log_probs, Tensor targets, Tensor input_lengths, Tensor target_lengths, "
      "int blank, bool zero_infinity, bool slopes) -> Tensor";
  static constexpr Form form = Form::Host;

  static TensorTypes infer(const Tensor& x, const Tensor& targets, const Tensor& input_lengths,
                           const Tensor& target_lengths, int64_t blank, bool /*zero_infinity*/,
                           bool gives_slopes) {
    check_floating(x, "log_probs");
    check_rank(x, "log_probs", 3, 3);
    check_rank(targets, "the tensor of targets", 1, 2);
    if (!expect((blank >= 0) & (blank < x.size(2)), Fault::Value)) {
      fail<ValueError>("blank is {}, but there are {} classes.", blank, x.size(2));
    }
    for (const Tensor& integers : {targets, input_lengths, target_lengths}) {
      if (is_integer(integers.dtype())) continue;
      fail<DTypeError>("targets and lengths must be integers, not {}.", integers.dtype());
    }
    const Shape batch = {x.size(1)};
    if (!expect_equal(input_lengths.sizes(), batch) ||
        !expect_equal(target_lengths.sizes(), batch) ||
        (targets.dim() == 2 && !expect(targets.size(0) == batch[0]))) {
      fail<ShapeError>("the targets {} and the lengths {} and {} must be for a batch of {}.",
                       targets.sizes(), input_lengths.sizes(), target_lengths.sizes(), batch[0]);
    }
    return {contiguous_type(DType::Float64, gives_slopes ? x.sizes() : batch)};
  }

  static int64_t within(int64_t value, std::string_view role, int64_t most) {
    if (value >= 0 && value <= most) return value;
    fail<ValueError>("{} is {}, but must be from 0 to {}.", role, value, most);
  }

  static void run(const Results& results, const Tensor& x, const Tensor& targets,
                  const Tensor& input_lengths, const Tensor& target_lengths, int64_t blank,
                  bool zero_infinity, bool gives_slopes) {
    const std::vector<double> scores = x.to_vector<double>();
    const std::vector<int64_t> all_labels = targets.to_vector<int64_t>();
    const std::vector<int64_t> step_counts = input_lengths.to_vector<int64_t>();
    const std::vector<int64_t> label_counts = target_lengths.to_vector<int64_t>();
    const int64_t classes = x.size(2).value();
    const int64_t stride = std::ssize(step_counts) * classes;
    auto* const out = results.front().data_ptr<double>();
    std::fill_n(out, results.front().numel().value(), 0);
    std::span<const int64_t> rest = all_labels;
    for (int64_t n = 0; n < std::ssize(step_counts); ++n) {
      const int64_t steps = within(step_counts[n], "an input length", x.size(0).value());
      const int64_t room = targets.dim() == 2 ? targets.size(1).value() : std::ssize(rest);
      const auto labels = rest.first(within(label_counts[n], "a target length", room));
      rest = rest.subspan(targets.dim() == 2 ? room : labels.size());
      for (const int64_t label : labels) within(label, "a target", classes - 1);
      const int64_t first = steps > 0 ? n * classes : 0;
      const auto own_scores = std::span(scores).subspan(first);
      const CtcLattice lattice(own_scores, stride, steps, labels, blank);
      const bool is_impossible = lattice.loss() == infinity;
      if (!gives_slopes) {
        out[n] = lattice.loss();
      } else if (!is_impossible || !zero_infinity) {
        // The probabilities themselves are PyTorch's term, which a log_softmax cancels.
        for (int64_t at = first; at < steps * stride; at += stride) {
          std::transform(&scores[at], &scores[at] + classes, out + at, [&](double score) {
            return is_impossible ? not_a_number : std::exp(score);
          });
        }
        lattice.subtract_shares(out + first);
      }
    }
    if (targets.dim() == 1 && !rest.empty()) {
      fail<ValueError>("the target lengths leave {} of the joined targets over.", rest.size());
    }
  }

  static void vjp(Tape& tape, const Tensor& x, const Tensor& targets, const Tensor& input_lengths,
                  const Tensor& target_lengths, int64_t blank, bool zero_infinity,
                  bool gives_slopes) {
    const auto backward = [=](const Tensor& grad, const Tensor& scores, const Tensor& labels,
                              const Tensor& steps, const Tensor& counts) {
      if (gives_slopes) fail<AutogradError>("a second derivative of ctc_loss is unsupported.");
      return unsqueeze(grad, 1) *
             call<CtcAlignment>(scores, labels, steps, counts, blank, zero_infinity, true).front();
    };
    tape.gradient(x, backward, x, targets, input_lengths, target_lengths);
  }
};

struct CtcLoss {
  static constexpr std::string_view schema =
      "aten::ctc_loss.Tensor(Tensor log_probs, Tensor targets, Tensor input_lengths, "
      "Tensor target_lengths, int blank=0, int reduction=1, bool zero_infinity=False) -> Tensor";
  static constexpr OperatorTraits traits = {.autocast = CastPolicy::Widen};

  static Tensor body(const Tensor& x, const Tensor& targets, const Tensor& input_lengths,
                     const Tensor& target_lengths, int64_t blank, LossReduction reduction,
                     bool zero_infinity) {
    check_floating(x, "log_probs");
    check_rank(x, "log_probs", 2, 3);
    const Tensor counts = flatten(target_lengths);
    Tensor losses = ctc_losses(widen(x.dim() == 2 ? unsqueeze(x, 1) : x), targets,
                               flatten(input_lengths), counts, blank, zero_infinity);
    if (zero_infinity) losses = where(losses == infinity, 0, losses);
    if (reduction == LossReduction::Mean) losses = losses / clamp(counts, 1);
    return to(reduce_losses(x.dim() == 2 ? squeeze(losses, 0) : losses, reduction), x.dtype());
  }
};

}  // namespace

Tensor ctc_loss(const Tensor& log_probs, const Tensor& targets, const Tensor& input_lengths,
                const Tensor& target_lengths, int64_t blank, LossReduction reduction,
                bool zero_infinity) {
  return call<CtcLoss>(log_probs, targets, input_lengths, target_lengths, blank, reduction,
                       zero_infinity);
}

Tensor detail::ctc_losses(const Tensor& log_probs, const Tensor& targets,
                          const Tensor& input_lengths, const Tensor& target_lengths, int64_t blank,
                          bool zero_infinity) {
  const Tensors losses = call<CtcAlignment>(log_probs, targets, input_lengths, target_lengths,
                                            blank, zero_infinity, false);
  return to(losses.front(), log_probs.dtype());
}

Tensor detail::lengths_tensor(const Shape& lengths) {
  Tensors items;
  for (const SymInt& length : lengths) items.push_back(scalar_tensor(length));
  return items.empty() ? zeros({0}, DType::Int64) : stack(items);
}

void detail::register_ctc_loss(Registry& registry) {
  registry.add<CtcAlignment, CtcLoss>();
  Catalog(registry).add(
      "aten::ctc_loss.IntList(Tensor log_probs, Tensor targets, int[] input_lengths, "
      "int[] target_lengths, int blank=0, int reduction=1, bool zero_infinity=False) -> Tensor",
      [](const Tensor& x, const Tensor& targets, const Shape& steps, const Shape& counts,
         int64_t blank, LossReduction reduction, bool zero_infinity) {
        return ctc_loss(x, targets, lengths_tensor(steps), lengths_tensor(counts), blank, reduction,
                        zero_infinity);
      },
      {.autocast = CastPolicy::Widen});
}

}  // namespace taper
