#pragma once

// The caller's arrays as tensors, and tensors into the caller's results.

#include <span>
#include <string_view>

#include "taper/c/api.h"
#include "taper/core/tensor/tensor.h"

namespace taper::detail::c {

/// Names an array in messages, as in `the input "x"`.
struct Place {
  std::string_view role;
  std::string_view name;
};

/// A tensor on the array's memory.
Tensor borrow(const taper_array& array, const Place& place);

/// A tensor, which may be undefined, and where the caller wants it.
struct Delivery {
  Tensor tensor;
  taper_result* result;
  Place place;
};

/// Sets the sizes of all results, and then writes the elements of all or of none.
void deliver(std::span<Delivery> deliveries);

}  // namespace taper::detail::c
