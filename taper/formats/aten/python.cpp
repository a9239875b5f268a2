// Python's functions of numbers and lists, with Python's semantics. A number stays symbolic where
// the algebra has the function. Where it has not, the number is read, which adds a guard.

#include <algorithm>
#include <bit>
#include <charconv>
#include <cmath>
#include <map>

#include "taper/core/base/fail.h"
#include "taper/core/symbolic/expect.h"
#include "taper/formats/aten/binding.h"
#include "taper/formats/aten/numbers.h"
#include "taper/ops/creation/creation.h"
#include "taper/ops/indexing/data_dependent.h"
#include "taper/ops/pointwise/infix.h"
#include "taper/ops/pointwise/ternary.h"
#include "taper/ops/pointwise/unary.h"

namespace taper::detail::aten {
namespace {

bool is_float(const Scalar& number) { return number.dtype() == DType::Float64; }
bool is_bool(const Scalar& number) { return number.dtype() == DType::Bool; }

Tensor exact_tensor(const Scalar& number) { return scalar_tensor(number, number.dtype()); }
Tensor float_tensor(const Scalar& number) { return scalar_tensor(number, DType::Float64); }

/// A number that depends on data cannot be read while tracing, so a kernel computes with it.
bool any_from_data(const Numbers& numbers) { return std::ranges::any_of(numbers, depends_on_data); }

SymInt integer_of(const Scalar& number) {
  if (is_bool(number) && depends_on_data(number)) {
    return item(scalar_tensor(number, DType::Int64)).to_int();
  }
  return number.to_int();
}

template <class Apply>
Scalar promoted(const Numbers& n, Apply apply) {
  if (is_float(n[0]) || is_float(n[1])) return apply(n[0].to_float(), n[1].to_float());
  return apply(integer_of(n[0]), integer_of(n[1]));
}

Scalar to_integer(const Scalar& number, double (*on_double)(double),
                  Tensor (*on_tensor)(const Tensor&)) {
  if (!is_float(number)) return integer_of(number);
  if (depends_on_data(number)) return item(on_tensor(float_tensor(number)).to(DType::Int64));
  const double whole = on_double(number.to_float().value());
  if (!(std::abs(whole) < 0x1p63)) fail<ValueError>("{} is not a 64-bit integer", whole);
  return static_cast<int64_t>(whole);
}

Scalar python_trunc(const Numbers& n) { return to_integer(n[0], std::trunc, trunc); }

Scalar python_if(const SymBool& condition, const Scalar& a, const Scalar& b) {
  if (!depends_on_data(condition)) return condition.value() ? a : b;
  return item(where(exact_tensor(condition), exact_tensor(a), exact_tensor(b)));
}

Scalar python_max(const Numbers& n) {
  if (!is_float(n[0]) && !is_float(n[1])) return max(integer_of(n[0]), integer_of(n[1]));
  return python_if(n[1].to_float() > n[0].to_float(), n[1].to_float(), n[0].to_float());
}

Scalar python_min(const Numbers& n) {
  if (!is_float(n[0]) && !is_float(n[1])) return min(integer_of(n[0]), integer_of(n[1]));
  return python_if(n[1].to_float() < n[0].to_float(), n[1].to_float(), n[0].to_float());
}

Scalar python_neg(const Numbers& n) {
  return is_float(n[0]) ? Scalar(-n[0].to_float()) : Scalar(-integer_of(n[0]));
}

Scalar python_mod(const Numbers& n) {
  if (!is_float(n[0]) && !is_float(n[1])) return integer_of(n[0]) % integer_of(n[1]);
  if (any_from_data(n)) return item(float_tensor(n[0]) % n[1]);
  const double divisor = n[1].to_float().value();
  const double rest = std::fmod(n[0].to_float().value(), divisor);
  return rest != 0 && (rest < 0) != (divisor < 0) ? rest + divisor : rest;
}

Scalar python_floordiv(const Numbers& n) {
  if (!is_float(n[0]) && !is_float(n[1])) return integer_of(n[0]) / integer_of(n[1]);
  if (any_from_data(n)) return item(floor_divide(float_tensor(n[0]), n[1]));
  return std::round(((n[0].to_float() - python_mod(n).to_float()) / n[1].to_float()).value());
}

SymInt integer_power(SymInt base, int64_t exponent) {
  // A high power of a sum has too many terms.
  constexpr int64_t most_symbolic = 8;
  if (exponent > most_symbolic) base = base.value();
  SymInt power = 1;
  for (; exponent > 0; exponent /= 2) {
    if (exponent % 2 == 1) power *= base;
    if (exponent > 1) base *= base;
  }
  return power;
}

Scalar python_pow(const Numbers& n) {
  if (!is_float(n[0]) && !is_float(n[1])) {
    if (depends_on_data(n[1])) return item(pow(exact_tensor(n[0]), n[1]));
    const int64_t exponent = n[1].to_int().value();
    if (exponent >= 0) return integer_power(integer_of(n[0]), exponent);
  }
  if (any_from_data(n)) return item(pow(float_tensor(n[0]), n[1]));
  return std::pow(n[0].to_float().value(), n[1].to_float().value());
}

SymInt shift_factor(const Scalar& count) {
  if (count.to_int() < 0) fail<ValueError>("the shift count {} is negative", count);
  return integer_power(2, count.to_int().value());
}

template <class Apply>
Scalar bitwise(const Numbers& n, Apply apply) {
  if (is_bool(n[0]) && is_bool(n[1])) return apply(n[0].to_bool(), n[1].to_bool());
  if (any_from_data(n)) return item(apply(exact_tensor(n[0]), n[1]));
  return apply(n[0].to_int().value(), n[1].to_int().value());
}

Scalar python_and(const Numbers& n) {
  // A mask of the lowest bits is a remainder, which stays symbolic.
  for (const size_t i : {0, 1}) {
    if (n[i].dtype() != DType::Int64 || !n[i].is_constant()) continue;
    const int64_t mask = n[i].to_int().value();
    if (mask >= 0 && mask < INT64_MAX && std::has_single_bit(static_cast<uint64_t>(mask + 1))) {
      return integer_of(n[1 - i]) % (mask + 1);
    }
  }
  return bitwise(n, std::bit_and());
}

Scalar python_xor(const Numbers& n) {
  if (is_bool(n[0]) && is_bool(n[1])) return integer_of(n[0]) != integer_of(n[1]);
  if (any_from_data(n)) return item(exact_tensor(n[0]) ^ n[1]);
  return n[0].to_int().value() ^ n[1].to_int().value();
}

/// Python rounds the exact value in decimal, as printing does.
Scalar python_round_decimal(const Numbers& n) {
  const int64_t digits = n[1].to_int().value();
  constexpr int64_t most_digits = 323;
  if (digits < 0) fail<ValueError>("cannot round to {} digits", digits);
  if (!is_float(n[0]) || digits > most_digits) return n[0];
  const std::string text = fmt::format("{:.{}f}", n[0].to_float().value(), digits);
  double rounded = 0;
  std::from_chars(text.data(), text.data() + text.size(), rounded);
  return rounded;
}

template <double (*on_double)(double), Tensor (*on_tensor)(const Tensor&)>
Scalar python_math(const Numbers& n) {
  if (depends_on_data(n[0])) return item(on_tensor(float_tensor(n[0])));
  return on_double(n[0].to_float().value());
}

template <class Apply>
constexpr PythonFunction infix(Apply /*apply*/,
                               Tensor (*on_tensors)(const Operand&, const Operand&)) {
  return {2, [](const Numbers& n) { return promoted(n, Apply()); }, on_tensors};
}

const std::map<std::string_view, PythonFunction>& python_functions() {
  using N = const Numbers&;
  using O = const Operand&;
  static const std::map<std::string_view, PythonFunction> functions = {
      {"add", infix(std::plus(), [](O a, O b) { return add(a, b); })},
      {"sub", infix(std::minus(), [](O a, O b) { return sub(a, b); })},
      {"mul", infix(std::multiplies(), mul)},
      {"eq", infix(std::equal_to(), eq)},
      {"ne", infix(std::not_equal_to(), ne)},
      {"lt", infix(std::less(), lt)},
      {"le", infix(std::less_equal(), le)},
      {"gt", infix(std::greater(), gt)},
      {"ge", infix(std::greater_equal(), ge)},
      {"truediv",
       {2, [](N n) { return Scalar(n[0].to_float() / n[1].to_float()); },
        [](O a, O b) { return div(a, b); }}},
      {"floordiv", {2, python_floordiv, floor_divide}},
      {"mod", {2, python_mod, remainder}},
      {"pow", {2, python_pow, pow}},
      {"and_", {2, python_and, bitwise_and}},
      {"xor", {2, python_xor, bitwise_xor}},
      {"or_", {2, [](N n) { return bitwise(n, std::bit_or()); }, bitwise_or}},
      {"lshift", {2, [](N n) { return Scalar(integer_of(n[0]) * shift_factor(n[1])); }}},
      {"rshift", {2, [](N n) { return Scalar(integer_of(n[0]) / shift_factor(n[1])); }}},
      {"max", {2, python_max}},
      {"min", {2, python_min}},
      {"ite", {3, [](N n) { return python_if(n[0].to_bool(), n[1], n[2]); }}},
      {"neg", {1, python_neg}},
      {"pos", {1, [](N n) { return n[0]; }}},
      {"abs", {1, [](N n) { return python_max({n[0], python_neg(n)}); }}},
      {"not", {1, [](N n) { return Scalar(~n[0].to_bool()); }}},
      {"not_", {1, [](N n) { return Scalar(~n[0].to_bool()); }}},
      {"bool", {1, [](N n) { return Scalar(n[0].to_bool()); }}},
      {"float", {1, [](N n) { return Scalar(n[0].to_float()); }}},
      {"sqrt", {1, [](N n) { return Scalar(sqrt(n[0].to_float())); }}},
      {"sin", {1, python_math<std::sin, sin>}},
      {"cos", {1, python_math<std::cos, cos>}},
      {"tan", {1, python_math<std::tan, tan>}},
      {"asin", {1, python_math<std::asin, asin>}},
      {"acos", {1, python_math<std::acos, acos>}},
      {"atan", {1, python_math<std::atan, atan>}},
      {"sinh", {1, python_math<std::sinh, sinh>}},
      {"cosh", {1, python_math<std::cosh, cosh>}},
      {"tanh", {1, python_math<std::tanh, tanh>}},
      {"asinh", {1, python_math<std::asinh, asinh>}},
      {"exp", {1, python_math<std::exp, exp>}},
      {"log", {1, python_math<std::log, log>}},
      {"log2", {1, python_math<std::log2, log2>}},
      {"round_decimal", {2, python_round_decimal}},
      {"int", {1, python_trunc}},
      {"trunc", {1, python_trunc}},
      {"floor", {1, [](N n) { return to_integer(n[0], std::floor, floor); }}},
      {"ceil", {1, [](N n) { return to_integer(n[0], std::ceil, ceil); }}},
      {"round",
       {1,
        [](N n) {
          return to_integer(n[0], std::nearbyint, [](const Tensor& x) { return round(x); });
        }}},
  };
  return functions;
}

Value run_python(const PythonFunction& function, const Values& arguments) {
  const auto is_tensor = [](const Value& value) { return value.get_if<Tensor>() != nullptr; };
  if (function.on_tensors != nullptr && std::ranges::any_of(arguments, is_tensor)) {
    const auto operand = [&](const Value& value) {
      return is_tensor(value) ? Operand(value.tensor()) : Operand(value.number());
    };
    return {function.on_tensors(operand(arguments[0]), operand(arguments[1]))};
  }
  Numbers numbers;
  for (const Value& argument : arguments) numbers.push_back(argument.number());
  return {function.on_numbers(numbers)};
}

Value get_item(const Values& arguments, const Regions& /*regions*/) {
  const Values& list = arguments[0].list();
  const int64_t position = arguments[1].number().to_int().value();
  if (position < -std::ssize(list) || position >= std::ssize(list)) {
    fail<IndexError>("the position {} is outside a list of {}", position, list.size());
  }
  return list[position < 0 ? position + std::ssize(list) : position];
}

Value sum_numbers(const Values& arguments, const Regions& /*regions*/) {
  const bool is_listed = arguments.size() == 1 && arguments[0].get_if<Values>() != nullptr;
  Scalar total = 0;
  for (const Value& term : is_listed ? arguments[0].list() : arguments) {
    total = promoted({total, term.number()}, std::plus());
  }
  return {total};
}

}  // namespace

const PythonFunction* find_python_function(std::string_view name) {
  const auto found = python_functions().find(name);
  return found != python_functions().end() ? &found->second : nullptr;
}

std::string_view python_function_name(std::string_view target) {
  // Unlike the operator, `math.pow` turns integers into floats.
  if (target == "math.pow") return {};
  for (const std::string_view prefix :
       {"operator.", "math.", "builtins.", "torch.sym_", "torch._sym_"}) {
    if (target.starts_with(prefix)) return target.substr(prefix.size());
  }
  return {};
}

std::optional<Binding> bind_python(const Call& call) {
  if (!call.keywords.empty()) return std::nullopt;
  if (call.target == "torch.sym_sum") return Binding{call.arguments, sum_numbers};
  if (call.target == "operator.getitem" && call.arguments.size() == 2) {
    return Binding{call.arguments, get_item};
  }
  const PythonFunction* function = find_python_function(python_function_name(call.target));
  if (function == nullptr) return std::nullopt;
  if (call.arguments.size() != function->arity) {
    fail<ValueError>("with {} arguments instead of {}", call.arguments.size(), function->arity);
  }
  return Binding{call.arguments, [function](const Values& arguments, const Regions&) {
                   return run_python(*function, arguments);
                 }};
}

}  // namespace taper::detail::aten
