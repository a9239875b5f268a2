#pragma once

// Runs what a reader has loaded. Programs that link this have guard pages round every buffer.

#include <functional>
#include <string_view>

#include "taper/core/tensor/tensor.h"

namespace taper::test {

struct LoadedModel {
  std::function<Tensors(const Tensors&)> function;
  Tensors inputs;
  Tensors parameters;
};

/// Runs a model and its backward pass eagerly on the loop interpreter, and throws what that throws.
/// Unless the model has asked for too much work, the hash of `input` may choose a second run:
/// compiled, as machine code, or both. Each run loads afresh, since a model may change its state.
void exercise(std::string_view input, const std::function<LoadedModel()>& load);

/// Reads the first and the last element. Throws std::logic_error for one outside the storage.
void touch(const Tensor& tensor);

}  // namespace taper::test
