// The 8-bit floats and the wide unsigned integers. Loops see their bits as native integers, which
// is all that moving them needs, and integer arithmetic converts them.

#include <cmath>
#include <limits>

#include "taper/core/tensor/device_runtime.h"
#include "taper/ops/composite.h"
#include "taper/ops/dtypes/pairs.h"
#include "taper/ops/dtypes/rule_table.h"

namespace taper::detail {
namespace {

constexpr int float32_fraction_bits = 23;
constexpr int float32_bias = 127;
constexpr int float8_sign = 0x80;

/// An 8-bit float with a sign. Codes are those of magnitudes.
struct Float8Format {
  int fraction_bits = 0;
  int bias = 0;
  int largest = 0;
  /// What a larger magnitude becomes: the largest, infinity or NaN.
  int overflow = 0;
  /// If this is the sign bit alone, the format has no negative zero.
  int nan = 0;

  int dropped_bits() const { return float32_fraction_bits - fraction_bits; }
  double least_step() const { return std::ldexp(1.0, 1 - bias - fraction_bits); }
};

Float8Format float8_format(DType dtype) {
  switch (dtype) {
    case DType::Float8E4M3FN: return {3, 7, 0x7e, 0x7e, 0x7f};
    case DType::Float8E5M2: return {2, 15, 0x7b, 0x7c, 0x7f};
    case DType::Float8E4M3FNUZ: return {3, 8, 0x7f, float8_sign, float8_sign};
    default: return {2, 16, 0x7f, float8_sign, float8_sign};
  }
}

Tensor decode_float8(const Tensor& codes, const Float8Format& format) {
  const Tensor magnitude = codes & (float8_sign - 1);
  const Tensor rebiased = magnitude + ((float32_bias - format.bias) << format.fraction_bits);
  const Tensor normal = view(bitwise_left_shift(rebiased, format.dropped_bits()), DType::Float32);
  Tensor size =
      where(magnitude < (1 << format.fraction_bits), magnitude * format.least_step(), normal);
  if (format.nan == float8_sign) {
    size = where(codes == float8_sign, not_a_number, size);
  } else {
    size = where(magnitude > format.overflow, not_a_number, size);
    if (format.overflow != format.largest)
      size = where(magnitude == format.overflow, infinity, size);
  }
  return where(codes >= float8_sign, -size, size);
}

/// Rounds to nearest, with ties to even.
Tensor encode_float8(const Tensor& x, const Float8Format& format) {
  const Tensor size = abs(x);
  const Tensor bits = view(size, DType::Int32);
  const int dropped = format.dropped_bits();
  const Tensor half = (bitwise_right_shift(bits, dropped) & 1) + ((1 << (dropped - 1)) - 1);
  const Tensor normal = bitwise_right_shift(bits + half, dropped) -
                        ((float32_bias - format.bias) << format.fraction_bits);
  const Tensor steps = size / format.least_step();
  Tensor code = where(steps < (1 << format.fraction_bits), to(round(steps), DType::Int32), normal);
  code = where(isnan(x), format.nan, where(code > format.largest, format.overflow, code));
  Tensor is_negative = view(x, DType::Int32) < 0;
  if (format.nan == float8_sign) is_negative = is_negative & (code != 0);
  return where(is_negative, code | float8_sign, code);
}

// float8_e8m0fnu is the exponent of a float32, with no sign and no zero.

constexpr int exponent_nan = 0xff;
constexpr int half_of_fraction = 1 << (float32_fraction_bits - 1);

Tensor decode_exponent(const Tensor& codes) {
  const Tensor bits =
      where(codes == 0, half_of_fraction, bitwise_left_shift(codes, float32_fraction_bits));
  return where(codes == exponent_nan, not_a_number, view(bits, DType::Float32));
}

Tensor encode_exponent(const Tensor& x) {
  const Tensor bits = view(abs(x), DType::Int32);
  const Tensor rounded = bitwise_right_shift(bits + half_of_fraction, float32_fraction_bits);
  return where(isfinite(x), where(bits <= half_of_fraction, 0, rounded), exponent_nan);
}

/// A native tensor from which a conversion to `wanted` rounds as one from `x` would.
Tensor decode_bits(const Tensor& x, DType wanted) {
  const Tensor bits = as_native(x);
  if (x.dtype() == DType::Float8E8M0FNU) return decode_exponent(to(bits, DType::Int32));
  if (is_floating(x.dtype()))
    return decode_float8(to(bits, DType::Int32), float8_format(x.dtype()));
  if (x.dtype() != DType::UInt64)
    return to(bits, DType::Int64) & static_cast<int64_t>(dtype_traits(x.dtype()).largest);
  if (!is_floating(wanted)) return bits;
  // The lowest bit stays, since it may decide a tie.
  const Tensor half =
      (bitwise_right_shift(bits, 1) & std::numeric_limits<int64_t>::max()) | (bits & 1);
  const DType wide = compute_dtype(wanted);
  return where(bits < 0, to(half, wide) * 2, to(bits, wide));
}

/// Integers whose lowest bits are those of `x` as `dtype`.
Tensor encode_bits(const Tensor& x, DType dtype) {
  if (dtype == DType::Float8E8M0FNU) return encode_exponent(to(x, DType::Float32));
  if (is_floating(dtype)) return encode_float8(to(x, DType::Float32), float8_format(dtype));
  if (!is_floating(x.dtype())) return x;
  constexpr double past_int64 = 0x1p63;
  const Tensor wide = widen(x);
  return to(where(wide >= past_int64, wide - (2 * past_int64), wide), DType::Int64);
}

Tensor convert_bits(const Tensor& x, DType dtype, const Shape& strides) {
  const bool is_copy = x.dtype() == dtype;
  const Tensor values = is_copy || is_native(x.dtype()) ? x : decode_bits(x, dtype);
  if (is_native(dtype)) return convert(values, dtype, strides);
  const Tensor bits = is_copy ? as_native(x) : encode_bits(values, dtype);
  return view(convert(bits, integer_of_size(itemsize(dtype)), strides), dtype);
}

Tensor full_of_bits(const Shape& sizes, const Scalar& value, DType dtype) {
  check_sizes(sizes);
  check_fits(value, dtype);
  return fresh(expand(to(scalar_tensor(value, value.dtype()), dtype), sizes));
}

/// For a primitive that only moves the elements of tensors with one dtype.
Results move_bits(const Operator& op, Arguments arguments) {
  const DType dtype = op.infer(arguments).front().dtype;
  return {view(dispatch(op, map_tensors(arguments, as_native)).front(), dtype)};
}

/// For one that converts all its tensors to the result's dtype.
Results convert_and_move_bits(const Operator& op, Arguments arguments) {
  const DType dtype = op.infer(arguments).front().dtype;
  const ArgumentList alike = map_tensors(arguments, [&](const Tensor& x) { return to(x, dtype); });
  return is_native(dtype) ? dispatch(op, alike) : move_bits(op, alike);
}

}  // namespace

const RuleTable& bit_pattern_rules() {
  static const RuleTable table = [] {
    RuleTable rules;
    rules.add<convert_bits>("prims::convert");
    rules.add<full_of_bits>("full");
    for (const std::string_view name :
         {"flip", "prims::put_range", "prims::take", "prims::write_strided"}) {
      rules.add(name, move_bits);
    }
    rules.add(transfer_operator(), move_bits);
    rules.add("cat", convert_and_move_bits);
    rules.add("diagonal_scatter", convert_and_move_bits);
    return rules;
  }();
  return table;
}

}  // namespace taper::detail
