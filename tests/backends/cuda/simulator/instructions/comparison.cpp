// Comparisons and selection.

#include <cmath>

#include "tests/backends/cuda/simulator/instructions/floating.h"

namespace simulator {
namespace {

// A comparison is the set of outcomes for which it is true.
constexpr uint32_t less = 1, equal = 2, greater = 4, unordered = 8;

uint32_t take_comparison(Instruction& in, Type type) {
  static const std::unordered_map<std::string_view, uint32_t> comparisons{
      {"eq", equal},
      {"ne", less | greater},
      {"lt", less},
      {"le", less | equal},
      {"gt", greater},
      {"ge", greater | equal},
      {"lo", less},
      {"ls", less | equal},
      {"hi", greater},
      {"hs", greater | equal},
      {"equ", unordered | equal},
      {"neu", unordered | less | greater},
      {"ltu", unordered | less},
      {"leu", unordered | less | equal},
      {"gtu", unordered | greater},
      {"geu", unordered | greater | equal},
      {"num", less | equal | greater},
      {"nan", unordered}};
  if (type.is_float()) {
    return comparisons.at(in.require({"eq", "ne", "lt", "le", "gt", "ge", "equ", "neu", "ltu",
                                      "leu", "gtu", "geu", "num", "nan"}));
  }
  if (type.kind == Type::Kind::Bits) return comparisons.at(in.require({"eq", "ne"}));
  if (type.is_signed()) return comparisons.at(in.require({"eq", "ne", "lt", "le", "gt", "ge"}));
  return comparisons.at(in.require({"eq", "ne", "lt", "le", "gt", "ge", "lo", "ls", "hi", "hs"}));
}

Value compare(Instruction& in, Type type, uint32_t outcomes, bool flush, Value a, Value b) {
  a = type.is_float() ? widen_float(in, type, a, flush) : a;
  b = type.is_float() ? widen_float(in, type, b, flush) : b;
  auto in_type = [&]<typename T>(T) {
    auto holds = [](T x, T y, uint32_t wanted) {
      uint32_t outcome = (x < y ? less : 0) | (x == y ? equal : 0) | (x > y ? greater : 0);
      return ((outcome == 0 ? unordered : outcome) & wanted) != 0;
    };
    return in.map(holds, a, b, in.constant(outcomes));
  };
  return type.is_float() ? with_float(a, in_type) : with_integer(type, in_type);
}

// Gives the second destination the opposite result, or that of the upper halves.
void set_predicate(Instruction& in) {
  Type type = in.take_type();
  uint32_t outcomes = take_comparison(in, type);
  bool flush = in.take("ftz");
  std::string_view join = in.take_any({"and", "or", "xor"});
  auto evaluate = [&](uint32_t wanted, Value a, Value b) {
    Value result = compare(in, type.element(), wanted, flush, a, b);
    if (join.empty()) return result;
    auto look_up = [](uint32_t p, uint32_t q, uint32_t table) { return table >> (p + q) & 1; };
    Value by_count = in.constant(join == "and" ? 0b100 : join == "or" ? 0b110 : 0b010);
    return in.map(look_up, result, in.source(3, pred), by_count);
  };
  Value a = in.source(1, type), b = in.source(2, type);
  const Operand& targets = in.operand(0);
  if (targets.kind != Operand::Kind::Pair) return in.finish(pred, evaluate(outcomes, a, b));
  Value second = type.packed ? evaluate(outcomes, in.upper_half(a), in.upper_half(b))
                             : evaluate(~outcomes, a, b);
  in.builder.assign(in.target(targets.items[0], pred), evaluate(outcomes, a, b));
  in.builder.assign(in.target(targets.items[1], pred), second);
}

void select_by_predicate(Instruction& in) {
  Type type = in.take_type();
  in.finish(type, with_bits(type, [&]<typename T>(T) {
              return in.map([](T a, T b, uint32_t p) { return p != 0 ? a : b; },
                            in.raw(in.operand(1), type), in.raw(in.operand(2), type),
                            in.source(3, pred));
            }));
}

void test_property(Instruction& in) {
  // PTX counts zero as normal.
  constexpr uint32_t normal = 1, subnormal = 2, infinite = 4, not_a_number = 8;
  static const std::unordered_map<std::string_view, uint32_t> properties{
      {"finite", normal | subnormal}, {"infinite", infinite}, {"number", ~not_a_number},
      {"notanumber", not_a_number},   {"normal", normal},     {"subnormal", subnormal}};
  Value classes = in.constant(properties.at(
      in.require({"finite", "infinite", "number", "notanumber", "normal", "subnormal"})));
  Value a = in.source(1, in.take_type());
  in.finish(pred, with_float(a, [&]<typename T>(T) {
              auto is_among = [](T x, uint32_t wanted) {
                switch (std::fpclassify(x)) {
                  case FP_NAN: return (wanted & not_a_number) != 0;
                  case FP_INFINITE: return (wanted & infinite) != 0;
                  case FP_SUBNORMAL: return (wanted & subnormal) != 0;
                  default: return (wanted & normal) != 0;
                }
              };
              return in.map(is_among, a, classes);
            }));
}

}  // namespace

Rules comparison_rules() {
  return {{"setp", set_predicate}, {"selp", select_by_predicate}, {"testp", test_property}};
}

}  // namespace simulator
