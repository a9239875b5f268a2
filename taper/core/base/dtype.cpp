#include "taper/core/base/dtype.h"

#include <optional>
#include <ostream>

namespace taper {
namespace {

using detail::dtype_traits;

constexpr bool holds_values_of(DType wide, DType narrow) {
  const detail::DTypeTraits& outer = dtype_traits(wide);
  const detail::DTypeTraits& inner = dtype_traits(narrow);
  return outer.category == inner.category && outer.digits >= inner.digits &&
         outer.largest >= inner.largest && (outer.is_signed || !inner.is_signed);
}

constexpr DType promotion_of(DType a, DType b) {
  if (dtype_traits(a).category != dtype_traits(b).category)
    return dtype_traits(a).category > dtype_traits(b).category ? a : b;
  std::optional<DType> smallest;
  for (const DType dtype : all_dtypes) {
    const bool holds_both = holds_values_of(dtype, a) && holds_values_of(dtype, b);
    if (holds_both && (!smallest || holds_values_of(*smallest, dtype))) smallest = dtype;
  }
  // The build fails here for a pair that no dtype holds.
  return smallest.value();  // NOLINT(bugprone-unchecked-optional-access)
}

constexpr auto promotions = [] {
  std::array<std::array<DType, all_dtypes.size()>, all_dtypes.size()> table{};
  for (const DType a : all_dtypes) {
    for (const DType b : all_dtypes)
      table[static_cast<size_t>(a)][static_cast<size_t>(b)] = promotion_of(a, b);
  }
  return table;
}();

}  // namespace

DType promote_types(DType a, DType b) {
  return promotions[static_cast<size_t>(a)][static_cast<size_t>(b)];
}

bool can_cast(DType from, DType to) {
  return dtype_traits(from).category <= dtype_traits(to).category;
}

std::string to_string(DType dtype) { return std::string(dtype_traits(dtype).name); }

std::ostream& operator<<(std::ostream& out, DType dtype) { return out << to_string(dtype); }

}  // namespace taper
