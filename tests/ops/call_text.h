#pragma once

#include <string_view>

#include "taper/core/tensor/tensor.h"

namespace taper::test {

/// Runs a call of an ATen operator that is written as in "roll(#0, [1, -1], [0, 1])". `#0` is the
/// first input, and a nested call stands for its first result. Arguments are all positional, and
/// the last ones may be left to their defaults.
Tensors run_call_text(std::string_view text, const Tensors& inputs);

/// The first result of `run_call_text`.
Tensor called(std::string_view text, const Tensors& inputs = {});
/// The gradient of that result's sum with respect to the first input.
Tensor slope_of(std::string_view text, const Tensors& inputs);

}  // namespace taper::test
