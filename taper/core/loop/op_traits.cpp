#include "taper/core/loop/op_traits.h"

#include <limits>

namespace taper::detail::loop {
namespace {

// Sets of operand types.
constexpr unsigned bools = 1;
constexpr unsigned integers = 2;
constexpr unsigned floats = 4;
constexpr unsigned bits = bools | integers;
constexpr unsigned numbers = integers | floats;
constexpr unsigned ordered = bools | numbers;

struct Traits {
  Op op;
  std::string_view name;
  int operand_count;
  unsigned types = 0;
};

constexpr std::array table = {
    Traits{Op::Value, "value", 0},
    Traits{Op::Load, "load", 0},
    Traits{Op::Cast, "cast", 1},
    Traits{Op::Bitcast, "bitcast", 1},
    Traits{Op::Neg, "neg", 1, numbers},
    Traits{Op::Abs, "abs", 1, numbers},
    Traits{Op::Not, "not", 1, bits},
    Traits{Op::Sqrt, "sqrt", 1, floats},
    Traits{Op::Floor, "floor", 1, floats},
    Traits{Op::Ceil, "ceil", 1, floats},
    Traits{Op::Trunc, "trunc", 1, floats},
    Traits{Op::Round, "round", 1, floats},
    Traits{Op::Exp, "exp", 1, floats},
    Traits{Op::Expm1, "expm1", 1, floats},
    Traits{Op::Log, "log", 1, floats},
    Traits{Op::Log1p, "log1p", 1, floats},
    Traits{Op::Log2, "log2", 1, floats},
    Traits{Op::Log10, "log10", 1, floats},
    Traits{Op::Sin, "sin", 1, floats},
    Traits{Op::Cos, "cos", 1, floats},
    Traits{Op::Tan, "tan", 1, floats},
    Traits{Op::Asin, "asin", 1, floats},
    Traits{Op::Acos, "acos", 1, floats},
    Traits{Op::Atan, "atan", 1, floats},
    Traits{Op::Sinh, "sinh", 1, floats},
    Traits{Op::Cosh, "cosh", 1, floats},
    Traits{Op::Tanh, "tanh", 1, floats},
    Traits{Op::Asinh, "asinh", 1, floats},
    Traits{Op::Acosh, "acosh", 1, floats},
    Traits{Op::Atanh, "atanh", 1, floats},
    Traits{Op::Erf, "erf", 1, floats},
    Traits{Op::Erfc, "erfc", 1, floats},
    Traits{Op::Atan2, "atan2", 2, floats},
    Traits{Op::CopySign, "copysign", 2, floats},
    Traits{Op::Add, "add", 2, numbers},
    Traits{Op::Sub, "sub", 2, numbers},
    Traits{Op::Mul, "mul", 2, numbers},
    Traits{Op::Div, "div", 2, numbers},
    Traits{Op::Rem, "rem", 2, numbers},
    Traits{Op::Pow, "pow", 2, numbers},
    Traits{Op::Min, "min", 2, ordered},
    Traits{Op::Max, "max", 2, ordered},
    Traits{Op::And, "and", 2, bits},
    Traits{Op::Or, "or", 2, bits},
    Traits{Op::Xor, "xor", 2, bits},
    Traits{Op::ShiftLeft, "shift_left", 2, integers},
    Traits{Op::ShiftRight, "shift_right", 2, integers},
    Traits{Op::ShiftRightLogical, "shift_right_logical", 2, integers},
    Traits{Op::Eq, "eq", 2, ordered},
    Traits{Op::Ne, "ne", 2, ordered},
    Traits{Op::Lt, "lt", 2, ordered},
    Traits{Op::Le, "le", 2, ordered},
    Traits{Op::Select, "select", 3},
    Traits{Op::Bind, "bind", 1},
    Traits{Op::Reduce, "reduce", 1},
    Traits{Op::Scan, "scan", 1},
    Traits{Op::Store, "store", 1},
    Traits{Op::Check, "check", 3},
};

constexpr bool has_a_row_for_each_op() {
  for (size_t i = 0; i < table.size(); ++i) {
    if (table[i].op != static_cast<Op>(i)) return false;
  }
  return table.back().op == Op::Check;
}
static_assert(has_a_row_for_each_op());

const Traits& traits_of(Op op) { return table.at(static_cast<size_t>(op)); }

Scalar extreme_of(DType type, bool highest) {
  return visit_dtype(compute_dtype(type), [&]<class T>(T) -> Scalar {
    if constexpr (std::is_integral_v<T>) {
      return highest ? std::numeric_limits<T>::max() : std::numeric_limits<T>::min();
    } else {
      return (highest ? 1 : -1) * std::numeric_limits<double>::infinity();
    }
  });
}

}  // namespace

std::string_view name_of(Op op) { return traits_of(op).name; }

int operand_count(Op op) { return traits_of(op).operand_count; }

bool accepts(Op op, DType type) {
  if (compute_dtype(type) != type) return false;
  const unsigned set = is_floating(type) ? floats : is_integer(type) ? integers : bools;
  return (traits_of(op).types & set) != 0;
}

Op combiner_of(Reduction reduction) {
  constexpr std::array combiners = {Op::Add, Op::Mul, Op::Min, Op::Max};
  return combiners.at(static_cast<size_t>(reduction));
}

Scalar identity_of(Reduction reduction, DType type) {
  if (reduction == Reduction::Add) return 0;
  if (reduction == Reduction::Mul) return 1;
  return extreme_of(type, reduction == Reduction::Min);
}

}  // namespace taper::detail::loop
