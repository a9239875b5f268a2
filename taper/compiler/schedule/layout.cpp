#include "taper/compiler/schedule/layout.h"

#include <algorithm>

namespace taper::detail::schedule {
namespace {

// Broadcast dimensions count as outermost.
Dims likely_innermost_first(const TensorType& type) {
  Dims order;
  for (int64_t dim = type.dim() - 1; dim >= 0; --dim) order.push_back(dim);
  std::ranges::stable_sort(order, {}, [&](int64_t dim) {
    const int64_t stride = estimate(type.strides[dim]);
    return stride == 0 ? std::numeric_limits<int64_t>::max() : stride;
  });
  return order;
}

}  // namespace

bool is_empty(const TensorType& type) {
  return std::ranges::any_of(type.sizes, [](const SymInt& size) { return identical(size, 0); });
}

bool same_count(const TensorType& a, const TensorType& b) {
  return identical(numel(a.sizes), numel(b.sizes));
}

bool same_strides(const TensorType& a, const TensorType& b) {
  for (int64_t dim = 0; dim < a.dim(); ++dim) {
    if (!identical(a.sizes[dim], 1) && !identical(a.strides[dim], b.strides[dim])) return false;
  }
  return true;
}

bool has_distinct_places(const TensorType& type) {
  SymInt reach = 0;
  for (const int64_t dim : likely_innermost_first(type)) {
    if (identical(type.sizes[dim], 1)) continue;
    if (!always(type.strides[dim] > reach)) return false;
    reach += (type.sizes[dim] - 1) * type.strides[dim];
  }
  return true;
}

TensorType dense_like(const TensorType& type) {
  TensorType dense{type.dtype, type.sizes, Shape(type.sizes.size())};
  SymInt stride = 1;
  for (const int64_t dim : likely_innermost_first(type)) {
    dense.strides[dim] = stride;
    stride *= type.sizes[dim];
  }
  return dense;
}

SymInt bytes_of(const TensorType& type) {
  if (is_empty(type)) return 0;
  SymInt places = 1;
  for (int64_t dim = 0; dim < type.dim(); ++dim) {
    places += (max(type.sizes[dim], 1) - 1) * type.strides[dim];
  }
  return places * itemsize(type.dtype);
}

SymInt place_of(const TensorType& type, const Index& at) {
  SymInt place = type.offset;
  for (int64_t dim = 0; dim < type.dim(); ++dim) {
    if (!identical(type.sizes[dim], 1)) place += at[dim] * type.strides[dim];
  }
  return place;
}

double estimate_count(const Shape& sizes) {
  double count = 1;
  for (const SymInt& size : sizes) count *= static_cast<double>(estimate(size));
  return count;
}

}  // namespace taper::detail::schedule
