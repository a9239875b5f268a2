#include "taper/nn/losses.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "taper/core/base/fail.h"
#include "taper/core/symbolic/expect.h"
#include "taper/ops/functions/functions.h"

namespace taper::nn {
namespace {

/// A score for each frequent class, and one for each cluster.
int64_t head_size(int64_t classes, const std::vector<int64_t>& cutoffs) {
  if (cutoffs.empty() || cutoffs.front() < 1 || cutoffs.back() >= classes ||
      std::ranges::adjacent_find(cutoffs, std::greater_equal()) != cutoffs.end()) {
    detail::fail<ValueError>(
        "AdaptiveLogSoftmaxWithLoss: the cutoffs {} must rise, and lie between 0 and the {} "
        "classes.",
        cutoffs, classes);
  }
  return cutoffs.front() + std::ssize(cutoffs);
}

Tensor scores_at(const Tensor& scores, const Tensor& classes) {
  return scores.gather(1, classes.unsqueeze(1)).squeeze(1);
}

}  // namespace

AdaptiveLogSoftmaxWithLoss::AdaptiveLogSoftmaxWithLoss(int64_t in_features, int64_t classes,
                                                       std::vector<int64_t> cutoffs,
                                                       const AdaptiveLogSoftmaxOptions& options)
    : head(register_module("head", Linear(in_features, head_size(classes, cutoffs),
                                          {.bias = options.head_bias, .dtype = options.dtype}))),
      tail(register_module("tail", ModuleList<Sequential>())),
      cutoffs_(std::move(cutoffs)) {
  if (!(options.div_value >= 1)) {
    detail::fail<ValueError>("AdaptiveLogSoftmaxWithLoss: div_value is {}, but must be at least 1.",
                             options.div_value);
  }
  cutoffs_.push_back(classes);
  const LinearOptions plain = {.bias = false, .dtype = options.dtype};
  for (size_t i = 1; i < cutoffs_.size(); ++i) {
    const auto width =
        static_cast<int64_t>(static_cast<double>(in_features) / std::pow(options.div_value, i));
    Linear narrowing(in_features, width, plain);
    tail->append(
        Sequential(std::move(narrowing), Linear(width, cutoffs_[i] - cutoffs_[i - 1], plain)));
  }
}

AdaptiveLogSoftmaxWithLoss::Result AdaptiveLogSoftmaxWithLoss::operator()(
    const Tensor& x, const Tensor& target) const {
  if (x.dim() == 1 && target.dim() == 0) {
    const auto [output, loss] = (*this)(x.unsqueeze(0), target.unsqueeze(0));
    return {output.squeeze(0), loss};
  }
  if (x.dim() != 2 || !detail::expect_equal(target.sizes(), {x.size(0)})) {
    detail::fail<ShapeError>(
        "AdaptiveLogSoftmaxWithLoss: the input {} must be [batch, features], and the target {} "
        "[batch].",
        to_string(x.sizes()), to_string(target.sizes()));
  }
  // The last cluster also takes targets that are too large, so that `gather` refuses them.
  Tensor head_classes = target;
  Tensor within_cluster = x.new_zeros({x.size(0)});
  for (size_t i = 0; i < tail->size(); ++i) {
    const Tensor is_later = target >= cutoffs_[i];
    head_classes = where(is_later, cutoffs_.front() + i, head_classes);
    const Tensor rows =
        nonzero(i + 1 == tail->size() ? is_later : is_later & (target < cutoffs_[i + 1]))
            .squeeze(1);
    if (detail::surely(rows.size(0) == 0)) continue;
    const Tensor scores = (*tail)[i](x.index_select(0, rows)).log_softmax(1);
    const Tensor chosen = scores_at(scores, target.index_select(0, rows) - cutoffs_[i]);
    within_cluster = index_copy(within_cluster, 0, rows, chosen.to(x.dtype()));
  }
  const Tensor output = scores_at(head(x).log_softmax(1), head_classes) + within_cluster;
  return {output, -output.mean()};
}

Tensor AdaptiveLogSoftmaxWithLoss::log_prob(const Tensor& x) const {
  const Tensor of_head = head(x).log_softmax(-1);
  Tensors parts = {of_head.narrow(-1, 0, cutoffs_.front())};
  for (size_t i = 0; i < tail->size(); ++i) {
    parts.push_back((*tail)[i](x).log_softmax(-1) + of_head.narrow(-1, cutoffs_.front() + i, 1));
  }
  return cat(parts, -1);
}

}  // namespace taper::nn
