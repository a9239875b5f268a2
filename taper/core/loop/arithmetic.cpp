#include "taper/core/loop/arithmetic.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>

#include "taper/core/base/fail.h"
#include "taper/core/loop/op_traits.h"

namespace taper::detail::loop {
namespace {

static_assert(std::endian::native == std::endian::little);

template <class T>
T unpack(Word word) {
  T value;
  std::memcpy(static_cast<void*>(&value), &word, sizeof(T));
  return value;
}

template <class T>
Word pack(T value) {
  Word word = 0;
  std::memcpy(&word, &value, sizeof(T));
  return word;
}

template <class T>
bool compare(Op op, T a, T b) {
  switch (op) {
    case Op::Eq: return a == b;
    case Op::Ne: return a != b;
    case Op::Lt: return a < b;
    default: return a <= b;
  }
}

template <class T>
T compute_float(Op op, T a, T b) {
  switch (op) {
    case Op::Neg: return -a;
    case Op::Abs: return std::abs(a);
    case Op::Sqrt: return std::sqrt(a);
    case Op::Floor: return std::floor(a);
    case Op::Ceil: return std::ceil(a);
    case Op::Trunc: return std::trunc(a);
    case Op::Round: return std::nearbyint(a);
    case Op::Exp: return std::exp(a);
    case Op::Expm1: return std::expm1(a);
    case Op::Log: return std::log(a);
    case Op::Log1p: return std::log1p(a);
    case Op::Log2: return std::log2(a);
    case Op::Log10: return std::log10(a);
    case Op::Sin: return std::sin(a);
    case Op::Cos: return std::cos(a);
    case Op::Tan: return std::tan(a);
    case Op::Asin: return std::asin(a);
    case Op::Acos: return std::acos(a);
    case Op::Atan: return std::atan(a);
    case Op::Sinh: return std::sinh(a);
    case Op::Cosh: return std::cosh(a);
    case Op::Tanh: return std::tanh(a);
    case Op::Asinh: return std::asinh(a);
    case Op::Acosh: return std::acosh(a);
    case Op::Atanh: return std::atanh(a);
    case Op::Erf: return std::erf(a);
    case Op::Erfc: return std::erfc(a);
    case Op::Atan2: return std::atan2(a, b);
    case Op::CopySign: return std::copysign(a, b);
    case Op::Add: return a + b;
    case Op::Sub: return a - b;
    case Op::Mul: return a * b;
    case Op::Div: return a / b;
    case Op::Rem: return std::fmod(a, b);
    case Op::Pow: return std::pow(a, b);
    case Op::Min: return b < a || std::isnan(b) ? b : a;
    case Op::Max: return b > a || std::isnan(b) ? b : a;
    default: broken_invariant("the instruction takes floats");
  }
}

uint64_t power(int64_t base, int64_t exponent) {
  if (exponent < 0 && base != 1 && base != -1) return 0;
  uint64_t result = 1;
  auto square = static_cast<uint64_t>(base);
  for (auto rest = static_cast<uint64_t>(exponent); rest != 0; rest >>= 1, square *= square) {
    if ((rest & 1) != 0) result *= square;
  }
  return result;
}

// The result is right in its low `width` bits.
uint64_t compute_integer(Op op, int64_t a, int64_t b, uint64_t width) {
  const auto x = static_cast<uint64_t>(a);
  const auto y = static_cast<uint64_t>(b);
  switch (op) {
    case Op::Neg: return -x;
    case Op::Abs: return a < 0 ? -x : x;
    case Op::Not: return ~x;
    case Op::Add: return x + y;
    case Op::Sub: return x - y;
    case Op::Mul: return x * y;
    case Op::Div: return b == 0 ? 0 : b == -1 ? -x : static_cast<uint64_t>(a / b);
    case Op::Rem: return b == 0 || b == -1 ? 0 : a % b;
    case Op::Pow: return power(a, b);
    case Op::Min: return std::min(a, b);
    case Op::Max: return std::max(a, b);
    case Op::And: return x & y;
    case Op::Or: return x | y;
    case Op::Xor: return x ^ y;
    case Op::ShiftLeft: return y < width ? x << y : 0;
    case Op::ShiftRight: return a >> std::min<uint64_t>(y, 63);
    case Op::ShiftRightLogical: return y < width ? (x << (64 - width)) >> (64 - width + y) : 0;
    default: broken_invariant("the instruction takes integers");
  }
}

int64_t truncate(double value) {
  return std::abs(value) < 0x1p63 ? static_cast<int64_t>(value)
                                  : std::numeric_limits<int64_t>::min();
}

// `Wide` is int64_t or double, which hold every value of their kind exactly.
template <class Wide>
Word narrow(Wide value, DType to) {
  return visit_dtype(to, [&]<class T>(T) {
    if constexpr (std::is_class_v<T>) {
      return pack(T(static_cast<float>(value)));
    } else if constexpr (is_integer(dtype_of<T>) && std::is_floating_point_v<Wide>) {
      return pack(static_cast<T>(truncate(value)));
    } else {
      return pack(static_cast<T>(value));
    }
  });
}

}  // namespace

Word compute(Op op, DType type, Word a, Word b) {
  return visit_dtype(type, [&]<class T>(T) -> Word {
    const T x = unpack<T>(a);
    const T y = unpack<T>(b);
    if (is_comparison(op)) return pack(compare(op, x, y));
    if constexpr (std::is_same_v<T, bool>) {
      return static_cast<Word>(compute_integer(op, x, y, 1) & 1);
    } else if constexpr (std::is_integral_v<T>) {
      return pack(static_cast<T>(compute_integer(op, x, y, 8 * sizeof(T))));
    } else if constexpr (std::is_floating_point_v<T>) {
      return pack(compute_float(op, x, y));
    } else {
      broken_invariant("no arithmetic is done on 16-bit floats");
    }
  });
}

Word convert(Word value, DType from, DType to) {
  return visit_dtype(from, [&]<class T>(T) {
    using Wide = std::conditional_t<std::is_integral_v<T>, int64_t, double>;
    return narrow(static_cast<Wide>(unpack<T>(value)), to);
  });
}

}  // namespace taper::detail::loop
