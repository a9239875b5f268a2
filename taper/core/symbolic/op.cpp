#include "taper/core/symbolic/op.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "taper/core/base/fail.h"
#include "taper/core/symbolic/interval.h"

namespace taper::detail::sym {
namespace {

double real(Word word) { return std::bit_cast<double>(word); }
Word bits(double value) { return std::bit_cast<Word>(value); }

std::optional<Word> narrow(Wide value) {
  if (!fits_int64(value)) return std::nullopt;
  return static_cast<Word>(value);
}

// The processor traps on the lowest integer over -1, so -1 never reaches it.
std::optional<Word> quotient(Word a, Word b) {
  if (b == 0) return std::nullopt;
  return b == -1 ? narrow(-Wide{a}) : floor_divide(a, b);
}

std::optional<Word> remainder(Word a, Word b) {
  if (b == 0) return std::nullopt;
  const Word truncated = b == -1 ? 0 : a % b;
  return truncated != 0 && (truncated < 0) != (b < 0) ? truncated + b : truncated;
}

}  // namespace

std::optional<Word> apply(Op op, Word a, Word b) {
  switch (op) {
    case Op::Add: return narrow(Wide{a} + b);
    case Op::Multiply: return narrow(Wide{a} * b);
    case Op::FloorDiv: return quotient(a, b);
    case Op::Mod: return remainder(a, b);
    case Op::Min: return std::min(a, b);
    case Op::Max: return std::max(a, b);
    case Op::Equal:
    case Op::SameBits: return a == b;
    case Op::NotEqual: return a != b;
    case Op::Less: return a < b;
    case Op::LessEqual: return a <= b;
    case Op::FloatEqual: return real(a) == real(b);
    case Op::FloatLess: return real(a) < real(b);
    case Op::FloatLessEqual: return real(a) <= real(b);
    case Op::And: return a != 0 && b != 0;
    case Op::Or: return a != 0 || b != 0;
    case Op::Not: return a == 0;
    case Op::ToFloat: return bits(static_cast<double>(a));
    case Op::FloatAdd: return bits(real(a) + real(b));
    case Op::FloatSubtract: return bits(real(a) - real(b));
    case Op::FloatMultiply: return bits(real(a) * real(b));
    case Op::FloatDivide: return bits(real(a) / real(b));
    case Op::FloatNegate: return bits(-real(a));
    case Op::Sqrt: return bits(std::sqrt(real(a)));
    case Op::Symbol:
    case Op::Sum: break;
  }
  broken_invariant("only operations on words are applied");
}

Word apply_or_throw(Op op, Word a, Word b) {
  if (const std::optional<Word> result = apply(op, a, b)) [[likely]] {
    return *result;
  }
  fail_undefined(a, spelling(op), b);
}

void fail_undefined(Word a, const char* op, Word b) {
  fail<ValueError>("{} {} {} {}", a, op, b, b == 0 ? "divides by zero" : "overflows int64");
}

const char* spelling(Op op) {
  switch (op) {
    case Op::Add:
    case Op::FloatAdd: return "+";
    case Op::FloatSubtract:
    case Op::FloatNegate: return "-";
    case Op::Multiply:
    case Op::FloatMultiply: return "*";
    case Op::FloorDiv: return "//";
    case Op::FloatDivide: return "/";
    case Op::Mod: return "%";
    case Op::Min: return "min";
    case Op::Max: return "max";
    case Op::Equal:
    case Op::FloatEqual: return "==";
    case Op::NotEqual: return "!=";
    case Op::Less:
    case Op::FloatLess: return "<";
    case Op::LessEqual:
    case Op::FloatLessEqual: return "<=";
    case Op::SameBits: return "is";
    case Op::And: return "&&";
    case Op::Or: return "||";
    case Op::Not: return "!";
    case Op::ToFloat: return "float";
    case Op::Sqrt: return "sqrt";
    case Op::Symbol:
    case Op::Sum: break;
  }
  broken_invariant("only operations on words are spelled");
}

}  // namespace taper::detail::sym
