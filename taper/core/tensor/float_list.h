#pragma once

// Every list of numbers is boxed as integers: a `float[]` as its numbers' bits, and a `bool[]` as
// zeros and ones. Only composites have these, so only the toolkit's graphs hold them.

#include <bit>

#include "taper/core/symbolic/scalar.h"
#include "taper/core/tensor/schema.h"

namespace taper::detail {

inline SymInt to_float_list_item(double number) { return std::bit_cast<int64_t>(number); }
inline double from_float_list_item(const SymInt& item) {
  return std::bit_cast<double>(item.value());
}

/// That of the numbers in a list at `position` of a call.
inline DType list_dtype(const Schema& schema, size_t position) {
  if (position >= schema.parameters.size()) return DType::Int64;
  const std::string& type = schema.parameters[position].type;
  if (type.starts_with("float[")) return DType::Float64;
  return type.starts_with("bool[") ? DType::Bool : DType::Int64;
}

inline SymInt box_list_item(const Scalar& number) {
  if (number.dtype() == DType::Bool) return number.to_bool().value() ? 1 : 0;
  return is_floating(number.dtype()) ? to_float_list_item(number.to_float().value())
                                     : number.to_int();
}

inline Scalar unbox_list_item(const SymInt& item, DType dtype) {
  if (dtype == DType::Bool) return item != 0;
  return is_floating(dtype) ? Scalar(from_float_list_item(item)) : Scalar(item);
}

}  // namespace taper::detail
