#pragma once

// Random expressions. Each is built twice at once: symbolically, and as its value at every one of a
// set of points.

#include <array>
#include <cmath>
#include <functional>
#include <memory>
#include <random>

#include "support.h"
#include "taper/core/symbolic/shape_env.h"

namespace taper::detail {

inline constexpr size_t point_count = 48;

/// Missing where the expression divides by zero or grows too large.
using Value = std::optional<int64_t>;

struct Sample {
  Scalar expression;
  std::string text;
  std::array<Value, point_count> values;
  /// How it was written, before any simplification. A symbol or constant has no operands.
  std::string_view op;
  std::shared_ptr<const std::array<Sample, 2>> operands;
};

inline Value floor_quotient(int64_t a, int64_t b) {
  if (b == 0) return std::nullopt;
  return static_cast<int64_t>(std::floor(static_cast<double>(a) / static_cast<double>(b)));
}

inline Value floor_remainder(int64_t a, int64_t b) {
  if (b == 0) return std::nullopt;
  return a - b * *floor_quotient(a, b);
}

template <class Symbolic, class Plain>
Sample combine(const char* op, const Sample& a, const Sample& b, Symbolic symbolic, Plain plain) {
  Sample result{symbolic(a.expression, b.expression), "(" + a.text + op + b.text + ")"};
  result.op = op;
  result.operands = std::make_shared<std::array<Sample, 2>>(std::array{a, b});
  for (size_t p = 0; p < point_count; ++p) {
    if (!a.values[p] || !b.values[p]) continue;
    const Value value = plain(*a.values[p], *b.values[p]);
    if (value && std::abs(*value) < 1'000'000) result.values[p] = value;
  }
  return result;
}

template <class Symbolic, class Plain = Symbolic>
Sample on_ints(const char* op, const Sample& a, const Sample& b, Symbolic symbolic = {},
               Plain plain = {}) {
  const auto lifted = [&](const Scalar& x, const Scalar& y) -> Scalar {
    return symbolic(x.to_int(), y.to_int());
  };
  return combine(op, a, b, lifted, plain);
}

inline Sample operator+(const Sample& a, const Sample& b) {
  return on_ints<std::plus<>>(" + ", a, b);
}
inline Sample operator-(const Sample& a, const Sample& b) {
  return on_ints<std::minus<>>(" - ", a, b);
}
inline Sample operator*(const Sample& a, const Sample& b) {
  return on_ints<std::multiplies<>>(" * ", a, b);
}
inline Sample operator/(const Sample& a, const Sample& b) {
  return on_ints(" / ", a, b, std::divides(), floor_quotient);
}
inline Sample operator%(const Sample& a, const Sample& b) {
  return on_ints(" % ", a, b, std::modulus(), floor_remainder);
}

inline Sample constant(int64_t value) {
  Sample result{value, std::to_string(value)};
  result.values.fill(value);
  return result;
}

/// Symbols with their values at the points. The first point holds the hints.
class World {
 public:
  enum class Indices { None, Some };

  World(unsigned seed, Indices indices) : random_(seed) {
    const Sample n = add_symbol("n", {.lower = 0}, indices == Indices::Some ? 1 : 0, 5);
    const Sample m = add_symbol("m", {.lower = 1}, 1, 5);
    const Sample s = add_symbol("s", {.lower = 2}, 2, 9);
    add_symbol("z", {.lower = 0}, 0, 3);
    add_symbol("x", {}, -20, 20);
    add_symbol("y", {-3, 4}, -3, 4);
    sizes_ = {n, m, s, n * m, m + constant(1), s / constant(2), constant(4), constant(6)};
    if (indices == Indices::None) return;
    for (const char* name : {"i", "j", "k"}) add_index(name, choose(sizes_));
  }

  const std::vector<Sample>& symbols() const { return symbols_; }

  int64_t draw(int64_t lower, int64_t upper) {
    return lower + static_cast<int64_t>(random_() % static_cast<uint64_t>(upper - lower + 1));
  }

  Sample integer(int depth) {
    if (depth == 0) return draw(0, 3) == 0 ? constant(draw(-4, 8)) : choose(symbols_);
    const Sample a = integer(depth - 1);
    const Sample b =
        draw(0, 1) == 0 ? choose(sizes_) : integer(static_cast<int>(draw(0, depth - 1)));
    const int64_t choice = draw(0, identical(b.expression, 0) ? 5 : 11);
    switch (choice) {
      case 0: return a + b;
      case 1: return a - b;
      case 2: return a * b;
      case 3: return a * b + choose(symbols_);
      case 4:
        return on_ints(
            " min ", a, b, [](const auto& p, const auto& q) { return min(p, q); }, least);
      case 5:
        return on_ints(
            " max ", a, b, [](const auto& p, const auto& q) { return max(p, q); }, greatest);
      case 6:
      case 7: return a / b;
      case 8:
      case 9: return a % b;
      case 10: return a / b * choose(sizes_) + a % b;
      default: return (a / b + integer(0)) % choose(sizes_) * b + a % b;
    }
  }

  Sample comparison(int depth) {
    const Sample a = integer(depth);
    const Sample b = integer(static_cast<int>(draw(0, depth)));
    switch (draw(0, 5)) {
      case 0: return on_ints<std::equal_to<>>(" == ", a, b);
      case 1: return on_ints<std::not_equal_to<>>(" != ", a, b);
      case 2: return on_ints<std::less<>>(" < ", a, b);
      case 3: return on_ints<std::less_equal<>>(" <= ", a, b);
      case 4: return on_ints<std::greater<>>(" > ", a, b);
      default: return on_ints<std::greater_equal<>>(" >= ", a, b);
    }
  }

  Sample condition(int depth) {
    if (draw(0, 3) != 0) return comparison(depth);
    const Sample a = condition(depth);
    const Sample b = comparison(depth);
    if (draw(0, 1) == 0) {
      const auto either = [](const auto& p, const auto& q) { return p.to_bool() | q.to_bool(); };
      return combine(" | ", a, b, either, std::logical_or());
    }
    const auto not_both = [](const auto& p, const auto& q) { return ~(p.to_bool() & q.to_bool()); };
    return combine(" nand ", a, b, not_both, std::not_fn(std::logical_and()));
  }

  /// Runs the evaluator at each point where `wanted` has a value.
  std::array<Value, point_count> run(const Scalar& expression,
                                     const std::array<Value, point_count>& wanted) const {
    std::vector<Scalar> inputs;
    for (const Sample& symbol : symbols_) inputs.push_back(symbol.expression);
    Evaluator evaluator(inputs);
    const size_t slot = evaluator.add(expression);
    std::vector<Word> slots(evaluator.slot_count());
    std::array<Value, point_count> values;
    for (size_t p = 0; p < point_count; ++p) {
      if (!wanted[p]) continue;
      for (size_t i = 0; i < symbols_.size(); ++i) slots[i] = *symbols_[i].values[p];
      evaluator.run(slots);
      values[p] = slots[slot];
    }
    return values;
  }

 private:
  static int64_t least(int64_t a, int64_t b) { return std::min(a, b); }
  static int64_t greatest(int64_t a, int64_t b) { return std::max(a, b); }

  const Sample& choose(const std::vector<Sample>& samples) {
    return samples[draw(0, std::ssize(samples) - 1)];
  }

  // Earlier points repeat more of the hints, so that some pass the guards.
  Sample add_symbol(const char* name, Range range, int64_t lower, int64_t upper) {
    const int64_t hint = draw(lower, upper);
    Sample symbol{make_int_symbol(name, range, hint), name};
    for (size_t p = 0; p < point_count; ++p) {
      symbol.values[p] = random_() % point_count < p ? draw(lower, upper) : hint;
    }
    return symbols_.emplace_back(symbol);
  }

  void add_index(const char* name, const Sample& extent) {
    Sample index{make_index_symbol(name, extent.expression.to_int()), name + ("<" + extent.text)};
    for (size_t p = 0; p < point_count; ++p) index.values[p] = draw(0, *extent.values[p] - 1);
    symbols_.push_back(index);
  }

  std::mt19937 random_;
  std::vector<Sample> symbols_;
  std::vector<Sample> sizes_;
};

struct Exchange {
  Sample question;
  Scalar answer;
};

/// Asks `env` random questions.
inline std::vector<Exchange> interrogate(World& world, ShapeEnv& env, int count) {
  std::vector<Exchange> exchanges;
  while (std::ssize(exchanges) < count) {
    const int depth = static_cast<int>(world.draw(0, 2));
    const bool reads_integer = world.draw(0, 4) == 0;
    const Sample question = reads_integer ? world.integer(depth) : world.condition(depth);
    if (!question.values[0]) continue;
    exchanges.push_back({question, reads_integer
                                       ? Scalar(env.guard(question.expression.to_int()))
                                       : Scalar(env.guard(question.expression.to_bool()))});
  }
  return exchanges;
}

}  // namespace taper::detail
