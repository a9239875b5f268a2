#pragma once

// A small eager call spends most of its time finding its result's type and its program. So each
// thread remembers both for its latest calls, by their exact sizes, strides and numbers.

#include <cstddef>
#include <functional>
#include <span>

#include "taper/core/tensor/operator.h"

namespace taper::detail {

/// Computes a call again, given the addresses of its tensors and then of its result. Returns false,
/// having done nothing, if it no longer applies.
using Repetition = std::function<bool(std::span<std::byte* const> addresses)>;

/// For a back end that has run this call, whose tensors are real. It may be forgotten at any time.
/// `make_repetition` is called only for the kinds of call that are remembered.
void remember_call(const Operator& op, Arguments arguments, const TensorType& result,
                   const std::function<Repetition()>& make_repetition);

/// The result of a call on real tensors, or an undefined tensor if none like it is remembered.
Tensor repeat_call(const Operator& op, Arguments arguments, Device device);

}  // namespace taper::detail
