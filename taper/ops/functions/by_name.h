#pragma once

// Calls of registered operators by name, so that an operator's C++ function is one statement in a
// header. `name` is as in "roll" or "median.dim", and every parameter of its schema is given.

#include <initializer_list>
#include <string_view>

#include "taper/core/base/export.h"
#include "taper/core/tensor/argument.h"

TAPER_API_BEGIN

namespace taper::detail {

Tensors call_named_all(std::string_view name, std::initializer_list<Argument> arguments);
/// Only the first result.
Tensor call_named(std::string_view name, std::initializer_list<Argument> arguments);
/// For an operator that writes to `self`, which comes before the other arguments.
const Tensor& call_named_(std::string_view name, const Tensor& self,
                          std::initializer_list<Argument> others = {});

/// Two results, as a struct of two tensors.
template <class Pair>
Pair call_named_pair(std::string_view name, std::initializer_list<Argument> arguments) {
  const Tensors results = call_named_all(name, arguments);
  return {results[0], results[1]};
}

}  // namespace taper::detail

TAPER_API_END
