#include "taper/core/base/dtype.h"

#include <algorithm>
#include <ostream>

namespace taper {

DType promote_types(DType a, DType b) {
  const DType low = std::min(a, b);
  const DType high = std::max(a, b);
  // The enumerators are in promotion order, except for two pairs where neither holds the other.
  if (low == DType::UInt8 && high == DType::Int8) return DType::Int16;
  if (low == DType::Float16 && high == DType::BFloat16) return DType::Float32;
  return high;
}

bool can_cast(DType from, DType to) {
  if (is_floating(from)) return is_floating(to);
  return from == DType::Bool || to != DType::Bool;
}

std::string to_string(DType dtype) {
  static constexpr std::array<const char*, all_dtypes.size()> names = {
      "bool",  "uint8",   "int8",     "int16",   "int32",
      "int64", "float16", "bfloat16", "float32", "float64"};
  return names[static_cast<size_t>(dtype)];
}

std::ostream& operator<<(std::ostream& out, DType dtype) { return out << to_string(dtype); }

}  // namespace taper
