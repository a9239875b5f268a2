// Expressions print as C++ would write them, except that floor division is `//`.

#include <fmt/format.h>

#include <bit>
#include <ostream>

#include "taper/core/symbolic/node.h"

namespace taper {
namespace detail {

using namespace sym;

namespace {

enum class Precedence : uint8_t { Or, And, Comparison, Sum, Product, Unary, Primary };

Precedence tighter(Precedence level) { return Precedence(static_cast<int>(level) + 1); }

Precedence precedence_of(const SymNode& node) {
  switch (node.op) {
    case Op::Or: return Precedence::Or;
    case Op::And: return Precedence::And;
    case Op::Sum: return node.sum.terms().size() > 1 ? Precedence::Sum : Precedence::Product;
    case Op::FloatAdd:
    case Op::FloatSubtract: return Precedence::Sum;
    case Op::FloorDiv:
    case Op::Mod:
    case Op::FloatMultiply:
    case Op::FloatDivide: return Precedence::Product;
    case Op::Not:
    case Op::FloatNegate: return Precedence::Unary;
    case Op::Symbol:
    case Op::Min:
    case Op::Max:
    case Op::ToFloat:
    case Op::Sqrt: return Precedence::Primary;
    default: return Precedence::Comparison;
  }
}

std::string print_constant(const Scalar& value) {
  const Word bits = value.repr().bits();
  if (value.dtype() == DType::Bool) return bits != 0 ? "true" : "false";
  if (value.dtype() == DType::Int64) return std::to_string(bits);
  if (is_complex(value.dtype()))
    return fmt::format("({}{:+}j)", std::bit_cast<double>(bits), value.imag());
  const std::string text = fmt::to_string(std::bit_cast<double>(bits));
  return text.find_first_not_of("-0123456789") == std::string::npos ? text + ".0" : text;
}

class Printer {
 public:
  explicit Printer(const std::function<std::string(const Scalar&)>& name_of) : name_of_(name_of) {}

  /// In parentheses if it binds less tightly than `context`.
  std::string print(const Scalar& value, Precedence context = Precedence::Or) const {
    if (value.is_constant()) return print_constant(value);
    if (has_op(value, Op::Symbol)) return name_of_(value);
    const SymNode& node = node_of(value);
    const std::string text = node.op == Op::Sum ? sum(node.sum) : operation(node);
    return precedence_of(node) < context ? "(" + text + ")" : text;
  }

 private:
  std::string operation(const SymNode& node) const {
    const Precedence level = precedence_of(node);
    const std::string op = spelling(node.op);
    const Operands& operands = node.operands;
    if (level == Precedence::Unary) return op + print(operands[0], Precedence::Primary);
    if (level == Precedence::Primary) {
      return op + "(" + print(operands[0]) +
             (operands.size() > 1 ? ", " + print(operands[1]) : "") + ")";
    }
    if (level == Precedence::Comparison && operands[0].is_constant() && op.front() == '<') {
      return print(operands[1]) + " >" + op.substr(1) + " " + print(operands[0]);
    }
    const std::string separator = level == Precedence::Product ? op : " " + op + " ";
    std::string text = print(operands[0], node.dtype == DType::Int64 ? tighter(level) : level);
    for (size_t i = 1; i < operands.size(); ++i) {
      text += separator + print(operands[i], tighter(level));
    }
    return text;
  }

  std::string sum(const Polynomial& polynomial) const {
    std::string text;
    for (const Monomial& term : polynomial.terms()) {
      const bool is_negative = term.coefficient < 0;
      const bool is_first = text.empty();
      if (!is_first) text += is_negative ? " - " : " + ";
      text += is_first && is_negative ? "-" + magnitude(term, Precedence::Unary)
                                      : magnitude(term, Precedence::Product);
    }
    return text;
  }

  std::string magnitude(const Monomial& term, Precedence context) const {
    const auto size = static_cast<uint64_t>(std::max(term.coefficient, -term.coefficient));
    if (size == 1 && term.atoms.size() == 1) return print(term.atoms.front(), context);
    std::string text = size != 1 || term.atoms.empty() ? std::to_string(size) : "";
    for (const SymInt& atom : term.atoms) {
      text += (text.empty() ? "" : "*") + print(atom, Precedence::Unary);
    }
    return text;
  }

  const std::function<std::string(const Scalar&)>& name_of_;
};

}  // namespace

std::string to_string(const Scalar& value,
                      const std::function<std::string(const Scalar& symbol)>& name_of) {
  return Printer(name_of).print(value);
}

}  // namespace detail

std::string to_string(const Scalar& value) {
  return detail::to_string(value,
                           [](const Scalar& symbol) { return detail::sym::node_of(symbol).name; });
}

std::string to_string(const SymInt& value) { return to_string(Scalar(value)); }
std::string to_string(const SymBool& value) { return to_string(Scalar(value)); }
std::string to_string(const SymFloat& value) { return to_string(Scalar(value)); }

std::ostream& operator<<(std::ostream& out, const SymInt& value) { return out << to_string(value); }
std::ostream& operator<<(std::ostream& out, const SymBool& value) {
  return out << to_string(value);
}

}  // namespace taper
