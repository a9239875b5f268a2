#pragma once

// Lists of numbers between their boxed form, which the parameter's type decides, and Scalars.

#include <optional>
#include <span>
#include <vector>

#include "taper/core/tensor/argument.h"
#include "taper/core/tensor/schema.h"

namespace taper::detail {

/// That of the numbers in a list of this type.
DType item_dtype(const Schema::Type& type);
/// The same for the argument at `position` of a call, which may lie past the parameters.
DType item_dtype(const Schema& schema, size_t position);

Argument box_numbers(std::span<const Scalar> numbers, DType dtype);
/// Nothing unless the argument is a list of numbers.
std::optional<std::vector<Scalar>> unbox_numbers(const Argument& argument, DType dtype);

}  // namespace taper::detail
