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

/// A device calls this after it has run a call on real tensors. The entry may be evicted at any
/// time. `make_repetition` is called only for the kinds of call that are cached.
void remember_call(const Operator& op, Arguments arguments, const TensorType& result,
                   const std::function<Repetition()>& make_repetition);

/// Runs a call on real tensors from the cache. Returns an undefined tensor on a miss.
Tensor repeat_call(const Operator& op, Arguments arguments, Device device);

}  // namespace taper::detail
