#pragma once

// NumPy's format for one array, in versions 1.0 to 3.0.

#include <optional>
#include <string_view>

#include "taper/core/tensor/tensor.h"

namespace taper::detail {

inline constexpr std::string_view npy_magic = "\x93NUMPY";

/// The array in a file's bytes, as a contiguous tensor that may take over their memory. Unsigned
/// integers of 16 bits or more become int64. An array of text gives nothing. Any other that no
/// tensor can hold throws an IoError, to which the caller adds the path.
std::optional<Tensor> parse_npy(const Tensor& bytes);

}  // namespace taper::detail
