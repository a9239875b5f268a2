// Z3's own printer breaks lines, abbreviates with `let`, and shows how floor division is encoded.

#include "taper/core/symbolic/z3/solver.h"

namespace taper::detail::sym {
namespace {

struct Call {
  std::string name;
  std::vector<z3::expr> operands;
};

Z3_decl_kind kind_of(const z3::expr& formula) { return formula.decl().decl_kind(); }

z3::expr without_conversions(z3::expr formula) {
  while (kind_of(formula) == Z3_OP_TO_REAL) formula = formula.arg(0);
  return formula;
}

/// The operands, with those of the same kind replaced by their own.
std::vector<z3::expr> chain_of(const z3::expr& formula) {
  std::vector<z3::expr> links;
  std::vector<z3::expr> pending = {formula};
  while (!pending.empty()) {
    const z3::expr part = without_conversions(pending.back());
    pending.pop_back();
    if (kind_of(part) != kind_of(formula)) {
      links.push_back(part);
      continue;
    }
    for (unsigned i = part.num_args(); i > 0; --i) pending.push_back(part.arg(i - 1));
  }
  return links;
}

Call floor_of(const z3::expr& real) {
  if (kind_of(real) == Z3_OP_DIV) return {"idiv", {real.arg(0), real.arg(1)}};
  // Z3 simplifies `a / 2` to `1/2 * a`.
  if (kind_of(real) == Z3_OP_MUL && real.num_args() == 2 && real.arg(0).is_numeral()) {
    const z3::expr divisor = (1 / real.arg(0)).simplify();
    if (divisor.is_numeral() && z3::is_int(divisor).simplify().is_true()) {
      return {"idiv", {real.arg(1), divisor}};
    }
  }
  return {"floor", {real}};
}

Call call_of(const z3::expr& formula) {
  Call call{formula.decl().name().str()};
  for (unsigned i = 0; i < formula.num_args(); ++i) call.operands.push_back(formula.arg(i));
  switch (kind_of(formula)) {
    case Z3_OP_ADD:
    case Z3_OP_MUL: return {call.name, chain_of(formula)};
    case Z3_OP_TO_INT: return floor_of(formula.arg(0));
    case Z3_OP_EQ: return {"==", call.operands};
    case Z3_OP_DISTINCT: return {"!=", call.operands};
    case Z3_OP_NOT: {
      const z3::expr inner = formula.arg(0);
      if (inner.is_eq()) return {"!=", {inner.arg(0), inner.arg(1)}};
      if (inner.is_distinct() && inner.num_args() == 2) return {"==", {inner.arg(0), inner.arg(1)}};
      return call;
    }
    default: return call;
  }
}

}  // namespace

std::string to_prefix(const z3::expr& formula) {
  const z3::expr bare = without_conversions(formula);
  if (std::string digits; bare.is_numeral(digits)) return digits;
  const Call call = call_of(bare);
  if (call.operands.empty()) return call.name;
  std::string text = "(" + call.name;
  for (const z3::expr& operand : call.operands) text += " " + to_prefix(operand);
  return text + ")";
}

}  // namespace taper::detail::sym
