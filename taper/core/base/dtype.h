#pragma once

#include <array>
#include <cstdint>
#include <iosfwd>
#include <string>
#include <type_traits>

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

constexpr bool is_floating(DType dtype) { return dtype >= DType::Float16; }

/// Whether `dtype` is an integer type. Bool is not one.
constexpr bool is_integer(DType dtype) { return dtype >= DType::UInt8 && dtype <= DType::Int64; }

namespace detail {
inline constexpr std::array<int64_t, all_dtypes.size()> itemsizes = {1, 1, 1, 2, 4, 8, 2, 2, 4, 8};
}

/// The size of one element in bytes.
constexpr int64_t itemsize(DType dtype) { return detail::itemsizes[static_cast<size_t>(dtype)]; }

/// The type in which arithmetic on `dtype` is done: float32 for the 16-bit floats.
constexpr DType compute_dtype(DType dtype) {
  return dtype == DType::Float16 || dtype == DType::BFloat16 ? DType::Float32 : dtype;
}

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
