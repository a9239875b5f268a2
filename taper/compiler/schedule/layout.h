#pragma once

// Questions about types that record no guard, unlike those of tensor_type.h. A predicate is true
// only where it holds for all values of the symbols.

#include "taper/core/symbolic/algebra.h"
#include "taper/core/tensor/lowering.h"

namespace taper::detail::schedule {

bool is_empty(const TensorType& type);
bool same_count(const TensorType& a, const TensorType& b);
/// Whether two types of the same sizes have the same strides wherever a stride matters.
bool same_strides(const TensorType& a, const TensorType& b);
/// Whether no two elements share an address.
bool has_distinct_places(const TensorType& type);

/// A dense type whose dimensions are likely to lie in the same order.
TensorType dense_like(const TensorType& type);

/// The memory that a buffer needs. If it turns out empty at run time, an index that was clamped to
/// zero still lies within it.
SymInt bytes_of(const TensorType& type);

/// The offset of an element, counted in elements from the start of its buffer.
SymInt place_of(const TensorType& type, const Index& at);

/// The likely number of elements, for heuristics.
double estimate_count(const Shape& sizes);

}  // namespace taper::detail::schedule
