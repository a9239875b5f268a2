// Floating-point arithmetic. An approximate instruction gives the nearest value here, and a product
// is never fused with a sum, though ptxas may fuse those that name no rounding mode.

#include "tests/backends/cuda/simulator/instructions/floating.h"

#include <cfenv>
#include <limits>

#include "tests/backends/cuda/simulator/instructions/small_float.h"

namespace simulator {
namespace {

using Sources = std::array<Value, 3>;

// The device has one NaN for all results of `f32` arithmetic.
float canonical(float x) { return std::isnan(x) ? std::bit_cast<float>(0x7fffffff) : x; }
double canonical(double x) { return x; }

// Reads `count` sources, and has `compute` make the result of each element from them.
void float_operation(Instruction& in, int count, std::string_view rounding,
                     const std::function<Value(Type, const Sources&)>& compute) {
  Type type = in.take_type();
  Type element = type.element();
  bool is_small = element.bits == 16;
  bool flush = in.take("ftz");
  std::string_view clamp = in.take_any({"sat", "relu"});
  if (type == tf32 || (is_small && !rounding.empty() && rounding != "rn")) {
    refuse("the opcode does not take this type");
  }
  auto compute_element = [&](bool upper) {
    Sources sources;
    for (int i = 0; i < count; ++i) {
      Value bits = in.source(i + 1, type);
      sources[i] = widen_float(in, element, upper ? in.upper_half(bits) : bits, flush);
    }
    Value result = compute(element, sources);
    round_last_step(in, rounding);
    result = clamp_float(in, clamp, result);
    if (is_small) result = narrow_to_small(in, element, result);
    return flush ? flush_subnormal(in, element, result) : result;
  };
  Value result = compute_element(false);
  in.finish(type, type.packed ? in.pack_halves(result, compute_element(true)) : result);
}

std::string_view take_rounding(Instruction& in) { return in.take_any({"rn", "rz", "rm", "rp"}); }

// `Function` is called with floats or with doubles.
template <typename Function>
Value map_floats(Instruction& in, Function /*function*/, Value a) {
  return with_float(a, [&]<typename T>(T) {
    return in.map([](T x) { return canonical(static_cast<T>(Function()(x))); }, a);
  });
}

template <typename Function>
Value map_floats(Instruction& in, Function /*function*/, Value a, Value b) {
  return with_float(a, [&]<typename T>(T) {
    return in.map([](T x, T y) { return canonical(Function()(x, y)); }, a, b);
  });
}

template <typename Function>
void float_binary(Instruction& in) {
  float_operation(in, 2, take_rounding(in),
                  [&](Type, const Sources& x) { return map_floats(in, Function(), x[0], x[1]); });
}

// The product is exact. An inexact sum gets an odd last bit, so that it is no tie when it is
// rounded again.
double fma_for_narrowing(double a, double b, double c) {
  double product = a * b, sum = product + c;
  double from_c = sum - product;
  double error = (product - (sum - from_c)) + (c - from_c);
  if (!std::isfinite(sum) || error == 0 || (std::bit_cast<uint64_t>(sum) & 1) != 0) return sum;
  return std::nextafter(sum, error * std::numeric_limits<double>::infinity());
}

void fused_multiply_add(Instruction& in) {
  float_operation(in, 3, in.require({"rn", "rz", "rm", "rp"}), [&](Type type, const Sources& x) {
    if (type.bits == 16) {
      return in.map([](double a, double b, double c) { return fma_for_narrowing(a, b, c); }, x[0],
                    x[1], x[2]);
    }
    return with_float(x[0], [&]<typename T>(T) {
      return in.map([](T a, T b, T c) { return canonical(std::fma(a, b, c)); }, x[0], x[1], x[2]);
    });
  });
}

// The rounding mode of an opcode that must name one or be approximate.
std::string_view rounding_or_approximation(Instruction& in) {
  return in.take("approx") ? "" : in.require({"rn", "rz", "rm", "rp"});
}

void float_divide(Instruction& in) {
  std::string_view rounding = in.take("full") ? "rn" : rounding_or_approximation(in);
  float_operation(in, 2, rounding, [&](Type, const Sources& x) {
    if (!rounding.empty()) return map_floats(in, std::divides(), x[0], x[1]);
    // This multiplies by a reciprocal, which is zero if it would be subnormal.
    auto divide = [](float a, float b) {
      return canonical(std::abs(b) > 0x1p126F ? a * std::copysign(0.0F, b) : a / b);
    };
    return in.map(divide, x[0], x[1]);
  });
}

// The `.approx.ftz.f64` forms read and write only the upper 32 bits.
template <typename Function>
void reciprocal_form(Instruction& in, std::string_view rounding, bool is_coarse) {
  float_operation(in, 1, rounding, [&](Type type, const Sources& x) {
    if (!is_coarse || type != f64) return map_floats(in, Function(), x[0]);
    auto upper_word = [](uint64_t bits) { return bits >> 32 << 32; };
    return in.map(upper_word, map_floats(in, Function(), in.map(upper_word, x[0])));
  });
}

void reciprocal(Instruction& in) {
  std::string_view rounding = rounding_or_approximation(in);
  reciprocal_form<decltype([](auto x) { return 1 / x; })>(in, rounding, rounding.empty());
}

void reciprocal_square_root(Instruction& in) {
  in.require({"approx"});
  reciprocal_form<decltype([](double x) { return 1 / std::sqrt(x); })>(in, "", in.has("ftz"));
}

void square_root(Instruction& in) {
  float_operation(in, 1, rounding_or_approximation(in), [&](Type, const Sources& x) {
    return map_floats(in, [](auto a) { return std::sqrt(a); }, x[0]);
  });
}

template <double (*Function)(double)>
void approximation(Instruction& in) {
  in.require({"approx"});
  float_operation(in, 1, "", [&](Type type, const Sources& x) {
    if (type == f64) refuse("the opcode does not take this type");
    return map_floats(in, [](double a) { return Function(a); }, x[0]);
  });
}

// A NaN loses to a number unless `.NaN` is given, and -0 is less than +0.
void float_extreme(Instruction& in) {
  Value keeps_nan = in.constant(in.take("NaN"));
  Value wants_larger = in.constant(in.opcode() == "max");
  float_operation(in, 2, "", [&](Type, const Sources& x) {
    return with_float(x[0], [&]<typename T>(T) {
      auto choose = [](T a, T b, uint32_t larger, uint32_t nan_wins) {
        uint32_t a_is_larger = (a > b) | ((a == b) & (std::copysign(T{1}, b) < 0));
        T result = a_is_larger == larger ? a : b;
        result = std::isnan(a) ? (nan_wins ? a : b) : result;
        return canonical(std::isnan(b) ? (nan_wins ? b : a) : result);
      };
      return in.map(choose, x[0], x[1], wants_larger, keeps_nan);
    });
  });
}

void float_sign(Instruction& in) {
  float_operation(in, 1, "", [&](Type, const Sources& x) {
    return in.opcode() == "neg" ? map_floats(in, std::negate(), x[0])
                                : map_floats(in, [](auto a) { return std::abs(a); }, x[0]);
  });
}

void copy_sign(Instruction& in) {
  Type type = in.take_type();
  Value sign = in.source(1, type), magnitude = in.source(2, type);
  in.finish(type, with_float(sign, [&]<typename T>(T) {
              return in.map([](T a, T b) { return std::copysign(b, a); }, sign, magnitude);
            }));
}

}  // namespace

Value flush_subnormal(Instruction& in, Type type, Value bits) {
  if (type == f16) return in.map([](uint32_t x) { return Half::flush(x); }, bits);
  if (type == bf16) return in.map([](uint32_t x) { return BrainFloat::flush(x); }, bits);
  return with_float(bits, [&]<typename T>(T) {
    return in.map([](T x) { return std::abs(x) < std::numeric_limits<T>::min() ? x * 0 : x; },
                  bits);
  });
}

Value widen_float(Instruction& in, Type type, Value bits, bool flush) {
  if (flush) bits = flush_subnormal(in, type, bits);
  if (type == f16) return in.map([](uint32_t x) -> double { return Half::widen(x); }, bits);
  if (type == bf16) return in.map([](uint32_t x) -> double { return BrainFloat::widen(x); }, bits);
  return bits;
}

Value narrow_to_small(Instruction& in, Type type, Value value) {
  return type == f16 ? in.map([](double x) { return Half::narrow(x); }, value)
                     : in.map([](double x) { return BrainFloat::narrow(x); }, value);
}

Value clamp_float(Instruction& in, std::string_view modifier, Value value) {
  if (modifier.empty()) return value;
  return with_float(value, [&]<typename T>(T) {
    if (modifier == "relu") return in.map([](T x) { return x <= 0 ? 0 : x; }, value);
    return in.map([](T x) { return x > 0 ? std::min<T>(x, 1) : 0; }, value);
  });
}

void round_last_step(Instruction& in, std::string_view mode) {
  if (mode.empty() || mode == "rn") return;
  int direction = mode == "rz" ? FE_TOWARDZERO : mode == "rm" ? FE_DOWNWARD : FE_UPWARD;
  Step& last = in.builder.kernel().steps.back();
  last.run = [direction, run = last.run](Warp& warp, const Step& step, Mask lanes) {
    std::fesetround(direction);
    run(warp, step, lanes);
    std::fesetround(FE_TONEAREST);
  };
}

Rules float_rules() {
  return {{"add", float_binary<std::plus<>>},
          {"sub", float_binary<std::minus<>>},
          {"mul", float_binary<std::multiplies<>>},
          {"fma", fused_multiply_add},
          {"mad", fused_multiply_add},
          {"div", float_divide},
          {"rcp", reciprocal},
          {"sqrt", square_root},
          {"rsqrt", reciprocal_square_root},
          {"sin", approximation<std::sin>},
          {"cos", approximation<std::cos>},
          {"lg2", approximation<std::log2>},
          {"ex2", approximation<std::exp2>},
          {"tanh", approximation<std::tanh>},
          {"min", float_extreme},
          {"max", float_extreme},
          {"neg", float_sign},
          {"abs", float_sign},
          {"copysign", copy_sign}};
}

}  // namespace simulator
