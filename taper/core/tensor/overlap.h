#pragma once

#include <span>
#include <utility>
#include <vector>

#include "taper/core/tensor/tensor_impl.h"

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
AddressRange address_range(const Storage& real);

/// The range of memory that one input of a program occupies.
struct Claim {
  AddressRange range;
  bool is_written = false;
  size_t owner = 0;
};

/// Pairs of owners whose claims intersect, at least one being written. If there is such a pair,
/// one is found, though not every one need be. Reorders the claims.
std::vector<std::pair<size_t, size_t>> find_conflicts(std::span<Claim> claims);

/// Throws ValueError if `written` has a broadcast dimension, whose elements share one place.
void check_no_broadcast(const Tensor& written);

/// Throws ValueError if two dense tensors share some elements but not all in the same order, as
/// PyTorch does before an elementwise write.
void check_no_partial_overlap(const Tensor& written, const Tensor& read);

}  // namespace taper::detail
