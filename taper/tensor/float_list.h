#pragma once

// A `float[]` argument is boxed as the list of its numbers' bits. Only composites have one, so it
// never reaches a graph.

#include <bit>

#include "taper/symbolic/sym_int.h"

namespace taper::detail {

inline SymInt to_float_list_item(double number) { return std::bit_cast<int64_t>(number); }
inline double from_float_list_item(const SymInt& item) {
  return std::bit_cast<double>(item.value());
}

}  // namespace taper::detail
