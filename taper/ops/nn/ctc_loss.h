#pragma once

#include "taper/core/base/export.h"
#include "taper/ops/nn/loss.h"

TAPER_API_BEGIN

namespace taper {

/// The connectionist temporal classification loss: minus the log probability of all alignments of
/// each target. A mean divides each loss by the length of its target first.
///
/// `log_probs` is [time, batch, classes], where the batch may be left out, and must come from a
/// `log_softmax`: as in PyTorch, the gradient is right only through that. `targets` is padded to
/// [batch, length], or joined into one vector. The lengths are integer tensors. `zero_infinity`
/// drops the loss and the gradient of a target that is too long for its input.
Tensor ctc_loss(const Tensor& log_probs, const Tensor& targets, const Tensor& input_lengths,
                const Tensor& target_lengths, int64_t blank = 0,
                LossReduction reduction = LossReduction::Mean, bool zero_infinity = false);

namespace detail {

/// The losses of a batch. `zero_infinity` changes only their gradient.
Tensor ctc_losses(const Tensor& log_probs, const Tensor& targets, const Tensor& input_lengths,
                  const Tensor& target_lengths, int64_t blank, bool zero_infinity);

/// Lengths as a tensor, for the overloads that take lists.
Tensor lengths_tensor(const Shape& lengths);

}  // namespace detail

}  // namespace taper

TAPER_API_END
