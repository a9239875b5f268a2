#pragma once

#include <optional>

#include "taper/backends/cuda/attention/attention_kernels.h"

namespace taper::detail::cuda {

/// The tensors of ops/nn/attention_operators.h. Each has contiguous rows.
struct AttentionCall {
  /// The query, the key, the value and perhaps the bias.
  std::span<const RawTensor> operands;
  double scale = 1;
  bool is_causal = false;
  /// For measuring others than the one that would be chosen.
  std::optional<AttentionTiling> tiling;

  void forward(const RawTensor& output) const;
  void backward(const RawTensor& grad, const RawTensors& gradients) const;
};

}  // namespace taper::detail::cuda
