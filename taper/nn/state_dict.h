#pragma once

#include <map>
#include <string>
#include <string_view>

#include "taper/tensor/tensor.h"

namespace taper {

/// Tensors by name, such as "blocks.0.qkv.weight".
using StateDict = std::map<std::string, Tensor>;

namespace detail {

/// Copies each tensor of `source` into the one of the same name in `target`, converting dtypes.
/// Unless all names and sizes agree it changes nothing, and throws one error that lists the
/// differences after `context`.
void copy_state(const StateDict& target, const StateDict& source, std::string_view context);

}  // namespace detail
}  // namespace taper
