#pragma once

#include <array>
#include <cstdint>
#include <iosfwd>
#include <string>
#include <type_traits>

#include <cfloat>
#include <string_view>
#include "taper/core/base/export.h"
#include "taper/core/base/narrow_float.h"

TAPER_API_BEGIN

namespace taper {

enum class DType : uint8_t {
  Bool,
  UInt8,
  Int8,
  Int16,
  Int32,
  Int64,
  Float16,
  BFloat16,
  Float32,
  Float64,
};

inline constexpr std::array all_dtypes = {
    DType::Bool,  DType::UInt8,   DType::Int8,     DType::Int16,   DType::Int32,
    DType::Int64, DType::Float16, DType::BFloat16, DType::Float32, DType::Float64};

namespace detail {

/// From low to high, as promotion ranks them.
enum class DTypeCategory : uint8_t { Bool, Integer, Floating };

struct DTypeTraits {
  std::string_view name;
  DTypeCategory category = DTypeCategory::Bool;
  int64_t itemsize = 0;
  /// The bits of an integer's magnitude, or of a float's significand.
  int digits = 0;
  bool is_signed = false;
  /// The largest finite value, or for int64 the nearest double.
  double largest = 0;
  /// The dtype in which its arithmetic is done.
  DType compute = DType::Bool;
};

/// A switch, so that the compiler reports a dtype that has no row.
constexpr DTypeTraits describe_dtype(DType dtype) {
  using Is = DTypeCategory;
  // clang-format off
  switch (dtype) {
    case DType::Bool:     return {"bool",     Is::Bool,     1,  1, false, 1,          dtype};
    case DType::UInt8:    return {"uint8",    Is::Integer,  1,  8, false, UINT8_MAX,  dtype};
    case DType::Int8:     return {"int8",     Is::Integer,  1,  7, true,  INT8_MAX,   dtype};
    case DType::Int16:    return {"int16",    Is::Integer,  2, 15, true,  INT16_MAX,  dtype};
    case DType::Int32:    return {"int32",    Is::Integer,  4, 31, true,  INT32_MAX,  dtype};
    case DType::Int64:    return {"int64",    Is::Integer,  8, 63, true,  0x1p63,     dtype};
    case DType::Float16:  return {"float16",  Is::Floating, 2, 11, true,  0x1.ffcp15, DType::Float32};
    case DType::BFloat16: return {"bfloat16", Is::Floating, 2,  8, true,  0x1.fep127, DType::Float32};
    case DType::Float32:  return {"float32",  Is::Floating, 4, 24, true,  FLT_MAX,    dtype};
    case DType::Float64:  return {"float64",  Is::Floating, 8, 53, true,  DBL_MAX,    dtype};
  }
  // clang-format on
  return {};
}

// NOLINTNEXTLINE(clang-analyzer-optin.core.EnumCastOutOfRange)
static_assert(describe_dtype(static_cast<DType>(all_dtypes.size())).name.empty(),
              "all_dtypes lists every dtype");

inline constexpr auto dtype_table = [] {
  std::array<DTypeTraits, all_dtypes.size()> table;
  for (const DType dtype : all_dtypes) table[static_cast<size_t>(dtype)] = describe_dtype(dtype);
  return table;
}();

constexpr const DTypeTraits& dtype_traits(DType dtype) {
  return dtype_table[static_cast<size_t>(dtype)];
}

/// A table with an entry for each dtype, in their order. A missing entry fails the build.
template <class... Texts>
  requires(sizeof...(Texts) == all_dtypes.size())
constexpr std::array<std::string_view, all_dtypes.size()> text_for_each_dtype(Texts... texts) {
  return {texts...};
}

}  // namespace detail

constexpr bool is_floating(DType dtype) {
  return detail::dtype_traits(dtype).category == detail::DTypeCategory::Floating;
}

/// Whether `dtype` is an integer type. Bool is not one.
constexpr bool is_integer(DType dtype) {
  return detail::dtype_traits(dtype).category == detail::DTypeCategory::Integer;
}

/// The size of one element in bytes.
constexpr int64_t itemsize(DType dtype) { return detail::dtype_traits(dtype).itemsize; }

/// The type in which arithmetic on `dtype` is done: float32 for the 16-bit floats.
constexpr DType compute_dtype(DType dtype) { return detail::dtype_traits(dtype).compute; }

/// The smallest type that holds both, as `torch.promote_types`.
DType promote_types(DType a, DType b);

/// Whether a result may be written to `to`: never to a lower category (bool, integer, floating).
bool can_cast(DType from, DType to);

/// PyTorch's name, such as "float32".
std::string to_string(DType dtype);
std::ostream& operator<<(std::ostream& out, DType dtype);

/// A C++ type that is the element type of some dtype.
template <class T>
concept Element =
    std::is_same_v<T, bool> || std::is_same_v<T, uint8_t> ||
    (std::is_integral_v<T> && std::is_signed_v<T>) || std::is_same_v<T, Float16> ||
    std::is_same_v<T, BFloat16> || std::is_same_v<T, float> || std::is_same_v<T, double>;

template <Element T>
inline constexpr DType dtype_of = [] {
  if (std::is_same_v<T, bool>) return DType::Bool;
  if (std::is_same_v<T, uint8_t>) return DType::UInt8;
  if (std::is_same_v<T, Float16>) return DType::Float16;
  if (std::is_same_v<T, BFloat16>) return DType::BFloat16;
  if (std::is_same_v<T, float>) return DType::Float32;
  if (std::is_same_v<T, double>) return DType::Float64;
  if (sizeof(T) == 1) return DType::Int8;
  if (sizeof(T) == 2) return DType::Int16;
  return sizeof(T) == 4 ? DType::Int32 : DType::Int64;
}();

namespace detail {

/// Calls `visitor` with a zero of the C++ type of `dtype`.
template <class Visitor>
decltype(auto) visit_dtype(DType dtype, Visitor&& visitor) {
  switch (dtype) {
    case DType::Bool: return visitor(bool{});
    case DType::UInt8: return visitor(uint8_t{});
    case DType::Int8: return visitor(int8_t{});
    case DType::Int16: return visitor(int16_t{});
    case DType::Int32: return visitor(int32_t{});
    case DType::Int64: return visitor(int64_t{});
    case DType::Float16: return visitor(Float16{});
    case DType::BFloat16: return visitor(BFloat16{});
    case DType::Float32: return visitor(float{});
    case DType::Float64: break;
  }
  return visitor(double{});
}

}  // namespace detail
}  // namespace taper

TAPER_API_END
