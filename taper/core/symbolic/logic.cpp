// Conjunction, disjunction and negation. Negations are pushed down to the leaves, and the operands
// of And and Or form a sorted set.

#include <algorithm>
#include <iterator>

#include "taper/core/symbolic/node.h"

namespace taper {

using namespace detail::sym;

namespace {

bool precedes(const Scalar& a, const Scalar& b) { return compare(a.repr(), b.repr()) < 0; }

Operands members(Op op, const SymBool& condition) {
  return has_op(condition, op) ? node_of(condition).operands : Operands{condition};
}

// `op` is And or Or.
SymBool connect(Op op, const SymBool& a, const SymBool& b) {
  const bool decisive = op == Op::Or;
  if (a.is_constant()) return a.value() == decisive ? a : b;
  if (b.is_constant()) return b.value() == decisive ? b : a;

  const Operands first = members(op, a);
  const Operands second = members(op, b);
  for (const Scalar& member : second) {
    // Negating nested connectives at every level would take exponential time.
    if (has_op(member, Op::And) || has_op(member, Op::Or)) continue;
    if (std::binary_search(first.begin(), first.end(), Scalar(~member.to_bool()), precedes)) {
      return decisive;
    }
  }
  Operands all;
  std::set_union(first.begin(), first.end(), second.begin(), second.end(), std::back_inserter(all),
                 precedes);
  return all.size() == 1 ? a : SymBool(make_node(op, std::move(all)));
}

SymBool connect_negations(Op op, const Operands& operands) {
  SymBool result = op == Op::And;
  for (const Scalar& operand : operands) result = connect(op, result, ~operand.to_bool());
  return result;
}

}  // namespace

SymBool operator&(const SymBool& a, const SymBool& b) { return connect(Op::And, a, b); }
SymBool operator|(const SymBool& a, const SymBool& b) { return connect(Op::Or, a, b); }

SymBool operator~(const SymBool& a) {
  if (a.is_constant()) return !a.value();
  const detail::SymNode& node = node_of(a);
  switch (node.op) {
    case Op::Equal: return SymBool(make_node(Op::NotEqual, node.operands));
    case Op::NotEqual: return SymBool(make_node(Op::Equal, node.operands));
    case Op::Less: return node.left() >= node.right();
    case Op::LessEqual: return node.left() > node.right();
    case Op::And: return connect_negations(Op::Or, node.operands);
    case Op::Or: return connect_negations(Op::And, node.operands);
    case Op::Not: return node.operands.front().to_bool();
    default: return SymBool(make_node(Op::Not, {a}));
  }
}

}  // namespace taper
