#pragma once

// Losses with state. The others are in thin_layer_list.h.

#include <cstdint>
#include <utility>
#include <vector>

#include "taper/core/base/export.h"
#include "taper/nn/containers.h"
#include "taper/nn/layers.h"
#include "taper/ops/functions/loss.h"

TAPER_API_BEGIN

namespace taper::nn {

/// `loss` with fixed options, whose `weight` and `pos_weight` become buffers.
template <class Options, Tensor (*loss)(const Tensor&, const Tensor&, const Options&)>
class WeightedLoss : public Module {
 public:
  explicit WeightedLoss(Options options = {})
      : weight(register_buffer("weight", std::exchange(options.weight, Tensor()))),
        options_(std::move(options)) {
    if constexpr (has_pos_weight)
      register_buffer("pos_weight", std::exchange(options_.pos_weight, Tensor()));
  }

  Tensor operator()(const Tensor& x, const Tensor& target) const {
    Options options = options_;
    options.weight = *weight;
    if constexpr (has_pos_weight) options.pos_weight = *attribute("pos_weight");
    return loss(x, target, options);
  }

  Attribute weight;

 private:
  static constexpr bool has_pos_weight = requires { &Options::pos_weight; };

  Options options_;
};

using CrossEntropyLoss = WeightedLoss<CrossEntropyOptions, cross_entropy>;
using NLLLoss = WeightedLoss<NllLossOptions, nll_loss>;
using BCELoss = WeightedLoss<WeightedLossOptions, binary_cross_entropy>;
using BCEWithLogitsLoss = WeightedLoss<BCEWithLogitsOptions, binary_cross_entropy_with_logits>;
using MultiMarginLoss = WeightedLoss<MultiMarginOptions, multi_margin_loss>;
using MultiLabelSoftMarginLoss = WeightedLoss<WeightedLossOptions, multilabel_soft_margin_loss>;

struct AdaptiveLogSoftmaxOptions {
  /// Each cluster has this many times fewer features than the one before.
  double div_value = 4;
  bool head_bias = false;
  DType dtype = DType::Float32;
};

/// A classifier for very many classes, which are numbered from the most frequent. Those from each
/// of `cutoffs` on form a cluster, whose scores are computed only for the samples that lie in it.
class AdaptiveLogSoftmaxWithLoss : public Module {
 public:
  struct Result {
    /// The log probability of each target.
    Tensor output;
    Tensor loss;
  };

  AdaptiveLogSoftmaxWithLoss(int64_t in_features, int64_t classes, std::vector<int64_t> cutoffs,
                             const AdaptiveLogSoftmaxOptions& options = {});

  /// `x` is [batch, in_features] and `target` is [batch], or both lack the batch.
  Result operator()(const Tensor& x, const Tensor& target) const;
  /// The log probabilities of all classes.
  Tensor log_prob(const Tensor& x) const;
  /// The most likely class.
  Tensor predict(const Tensor& x) const { return log_prob(x).argmax(-1); }

  Child<Linear> head;
  Child<ModuleList<Sequential>> tail;

 private:
  /// They end with the number of classes.
  std::vector<int64_t> cutoffs_;
};

}  // namespace taper::nn

TAPER_API_END
