#pragma once

// Calls of the operators that have no struct, and so no `call<>`.

#include <string_view>

#include "taper/core/tensor/operator.h"

namespace taper::detail {

/// One that is known to be registered, by a name such as "add.Tensor".
const Operator& aten_operator(std::string_view name);

/// Dispatches it with an argument for every parameter.
Results call_aten(std::string_view name, const ArgumentList& arguments);

}  // namespace taper::detail
