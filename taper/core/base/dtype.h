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
  Complex64,
  Complex128,
  // These can be stored, rearranged and converted, but have no arithmetic.
  UInt16,
  UInt32,
  UInt64,
  Float8E4M3FN,
  Float8E5M2,
  Float8E4M3FNUZ,
  Float8E5M2FNUZ,
  Float8E8M0FNU,
};

inline constexpr auto all_dtypes = [] {
  std::array<DType, static_cast<size_t>(DType::Float8E8M0FNU) + 1> list{};
  for (size_t i = 0; i < list.size(); ++i) list[i] = static_cast<DType>(i);
  return list;
}();

namespace detail {

/// The dtypes that loops know. Operators on the others are emulated by operators on these.
inline constexpr std::array native_dtypes = {
    DType::Bool,  DType::UInt8,   DType::Int8,     DType::Int16,   DType::Int32,
    DType::Int64, DType::Float16, DType::BFloat16, DType::Float32, DType::Float64};

constexpr bool is_native(DType dtype) { return static_cast<size_t>(dtype) < native_dtypes.size(); }

/// From low to high, as promotion ranks them.
enum class DTypeCategory : uint8_t { Bool, Integer, Floating, Complex };

struct DTypeTraits {
  std::string_view name;
  DTypeCategory category = DTypeCategory::Bool;
  int64_t itemsize = 0;
  /// The bits of an integer's magnitude, or of a float's significand.
  int digits = 0;
  bool is_signed = false;
  /// The largest finite value, or for a 64-bit integer the nearest double.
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

    case DType::Complex64:  return {"complex64",  Is::Complex,  8, 24, true,  FLT_MAX,    dtype};
    case DType::Complex128: return {"complex128", Is::Complex, 16, 53, true,  DBL_MAX,    dtype};
    case DType::UInt16:     return {"uint16",     Is::Integer,  2, 16, false, UINT16_MAX, dtype};
    case DType::UInt32:     return {"uint32",     Is::Integer,  4, 32, false, UINT32_MAX, dtype};
    case DType::UInt64:     return {"uint64",     Is::Integer,  8, 64, false, 0x1p64,     dtype};

    case DType::Float8E4M3FN:   return {"float8_e4m3fn",   Is::Floating, 1, 4, true,  448,     DType::Float32};
    case DType::Float8E5M2:     return {"float8_e5m2",     Is::Floating, 1, 3, true,  57344,   DType::Float32};
    case DType::Float8E4M3FNUZ: return {"float8_e4m3fnuz", Is::Floating, 1, 4, true,  240,     DType::Float32};
    case DType::Float8E5M2FNUZ: return {"float8_e5m2fnuz", Is::Floating, 1, 3, true,  57344,   DType::Float32};
    case DType::Float8E8M0FNU:  return {"float8_e8m0fnu",  Is::Floating, 1, 1, false, 0x1p127, DType::Float32};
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

constexpr bool is_complex(DType dtype) {
  return detail::dtype_traits(dtype).category == detail::DTypeCategory::Complex;
}

/// The dtype of a complex number's parts. Any other dtype is its own.
constexpr DType real_dtype(DType dtype) {
  if (!is_complex(dtype)) return dtype;
  return dtype == DType::Complex64 ? DType::Float32 : DType::Float64;
}

/// The size of one element in bytes.
constexpr int64_t itemsize(DType dtype) { return detail::dtype_traits(dtype).itemsize; }

/// The type in which arithmetic on `dtype` is done: float32 for the narrower floats.
constexpr DType compute_dtype(DType dtype) { return detail::dtype_traits(dtype).compute; }

/// The smallest type that holds both, as `torch.promote_types`. Throws DTypeError for a dtype
/// without arithmetic beside another one, except for an integer beside a float.
DType promote_types(DType a, DType b);

/// Whether a result may be written to `to`: never to a lower category (bool, integer, floating,
/// complex).
bool can_cast(DType from, DType to);

/// PyTorch's name, such as "float32".
std::string to_string(DType dtype);
std::ostream& operator<<(std::ostream& out, DType dtype);

/// `std::complex` of `float` or `double`. Naming it would add <complex> to every user's build.
template <class T>
concept ComplexNumber = requires(const T& z) {
  requires std::is_same_v<typename T::value_type, float> ||
               std::is_same_v<typename T::value_type, double>;
  requires sizeof(T) == 2 * sizeof(typename T::value_type);
  z.real();
  z.imag();
};

/// A C++ type that is the element type of some dtype.
template <class T>
concept Element =
    std::is_integral_v<T> || std::is_same_v<T, Float16> || std::is_same_v<T, BFloat16> ||
    std::is_same_v<T, float> || std::is_same_v<T, double> || ComplexNumber<T>;

template <Element T>
inline constexpr DType dtype_of = [] {
  if (std::is_same_v<T, bool>) return DType::Bool;
  if (ComplexNumber<T>) return sizeof(T) == 8 ? DType::Complex64 : DType::Complex128;
  if (std::is_same_v<T, Float16>) return DType::Float16;
  if (std::is_same_v<T, BFloat16>) return DType::BFloat16;
  if (std::is_same_v<T, float>) return DType::Float32;
  if (std::is_same_v<T, double>) return DType::Float64;
  if (sizeof(T) == 1) return std::is_signed_v<T> ? DType::Int8 : DType::UInt8;
  if (sizeof(T) == 2) return std::is_signed_v<T> ? DType::Int16 : DType::UInt16;
  if (sizeof(T) == 4) return std::is_signed_v<T> ? DType::Int32 : DType::UInt32;
  return std::is_signed_v<T> ? DType::Int64 : DType::UInt64;
}();

namespace detail {

/// Whether tensors of this dtype can have gradients.
constexpr bool is_differentiable(DType dtype) { return is_floating(dtype) || is_complex(dtype); }

/// Throws DTypeError, for code that knows only the native dtypes.
[[noreturn]] void refuse_dtype(DType dtype);

/// Calls `visitor` with a zero of the C++ type of `dtype`, which must be native.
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
    case DType::Float64: return visitor(double{});
    default: refuse_dtype(dtype);
  }
}

}  // namespace detail
}  // namespace taper

TAPER_API_END
