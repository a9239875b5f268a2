#pragma once

#include <cstdint>
#include <optional>

#include "taper/core/base/export.h"
#include "taper/core/symbolic/evaluator.h"

namespace taper::detail::sym {

enum class Op : uint8_t {
  Symbol,

  // Integers. A node holds a whole polynomial as one Sum, which runs as Adds and Multiplies.
  Sum,
  Add,
  Multiply,
  FloorDiv,
  Mod,
  Min,
  Max,

  // Conditions. And and Or take two operands or more.
  Equal,
  NotEqual,
  Less,
  LessEqual,
  FloatEqual,
  FloatLess,
  FloatLessEqual,
  SameBits,
  And,
  Or,
  Not,

  // Floats. ToFloat takes an integer or a condition.
  ToFloat,
  FloatAdd,
  FloatSubtract,
  FloatMultiply,
  FloatDivide,
  FloatNegate,
  Sqrt,
};

/// The operation's value, or nothing on overflow or division by zero. Unary ones ignore `b`.
std::optional<Word> apply(Op op, Word a, Word b);

/// As `apply`, but throws ValueError.
TAPER_API Word apply_or_throw(Op op, Word a, Word b);

/// Throws the ValueError for an integer operation that overflows or divides by zero.
[[noreturn]] void fail_undefined(Word a, const char* op, Word b);

/// The operator or function name with which `op` prints.
TAPER_API const char* spelling(Op op);

}  // namespace taper::detail::sym
