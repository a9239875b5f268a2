#pragma once

#include <functional>

#include "taper/core/base/export.h"
#include "taper/core/tensor/tensor.h"

TAPER_API_BEGIN

namespace taper {

enum class Remove : bool { Mutation, MutationAndViews };

/// A function with the same results, aliasing, gradients and effects on its arguments, whose body
/// reaches the device as operators that change nothing. Writes to the arguments are copied back
/// when it returns. With Remove::MutationAndViews, each view in the body is a copy too.
///
/// `compile` does this by itself. The function may read captured tensors, but writes only to its
/// arguments and to what it makes.
std::function<Tensors(const Tensors&)> functionalize(
    std::function<Tensors(const Tensors&)> function, Remove remove = Remove::Mutation);

}  // namespace taper

TAPER_API_END
