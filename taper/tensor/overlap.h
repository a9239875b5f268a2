#pragma once

#include "taper/tensor/tensor_impl.h"

namespace taper::detail {

/// The addresses from a real tensor's first byte to past its last. Empty for an empty tensor.
struct AddressRange {
  uintptr_t begin = 0;
  uintptr_t end = 0;

  bool intersects(const AddressRange& other) const {
    return std::max(begin, other.begin) < std::min(end, other.end);
  }
};

AddressRange address_range(const TensorImpl& real);

/// Throws ValueError if `written` has a broadcast dimension, whose elements share one place.
void check_no_broadcast(const Tensor& written);

/// Throws ValueError if two dense tensors share some elements but not all in the same order, as
/// PyTorch does before an elementwise write.
void check_no_partial_overlap(const Tensor& written, const Tensor& read);

}  // namespace taper::detail
