#include "taper/core/base/dtype.h"

#include <optional>
#include <ostream>

#include "taper/core/base/fail.h"

namespace taper {
namespace {

using detail::dtype_traits;
using detail::is_native;
using detail::native_dtypes;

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
  for (const DType dtype : native_dtypes) {
    const bool holds_both = holds_values_of(dtype, a) && holds_values_of(dtype, b);
    if (holds_both && (!smallest || holds_values_of(*smallest, dtype))) smallest = dtype;
  }
  // The build fails here for a pair that no dtype holds.
  return smallest.value();  // NOLINT(bugprone-unchecked-optional-access)
}

constexpr auto promotions = [] {
  std::array<std::array<DType, native_dtypes.size()>, native_dtypes.size()> table{};
  for (const DType a : native_dtypes) {
    for (const DType b : native_dtypes)
      table[static_cast<size_t>(a)][static_cast<size_t>(b)] = promotion_of(a, b);
  }
  return table;
}();

DType promote_emulated(DType a, DType b) {
  if (a == b || b == DType::Bool) return a;
  if (a == DType::Bool) return b;
  if (is_native(real_dtype(a)) && is_native(real_dtype(b))) {
    const bool is_double = promote_types(real_dtype(a), real_dtype(b)) == DType::Float64;
    return is_double ? DType::Complex128 : DType::Complex64;
  }
  if (is_integer(a) && is_floating(b) && is_native(b)) return b;
  if (is_integer(b) && is_floating(a) && is_native(a)) return a;
  detail::fail<DTypeError>("{} and {} have no common dtype. Convert one with to().", a, b);
}

}  // namespace

void detail::refuse_dtype(DType dtype) {
  fail<DTypeError>("{} is unsupported here. Convert the tensor with {}.", dtype,
                   is_complex(dtype) ? "view_as_real()" : "to()");
}

DType promote_types(DType a, DType b) {
  if (!is_native(a) || !is_native(b)) [[unlikely]]
    return promote_emulated(a, b);
  return promotions[static_cast<size_t>(a)][static_cast<size_t>(b)];
}

bool can_cast(DType from, DType to) {
  return dtype_traits(from).category <= dtype_traits(to).category;
}

std::string to_string(DType dtype) { return std::string(dtype_traits(dtype).name); }

std::ostream& operator<<(std::ostream& out, DType dtype) { return out << to_string(dtype); }

}  // namespace taper
