#include "taper/core/symbolic/rewrite.h"

#include <unordered_map>

#include "taper/core/base/fail.h"
#include "taper/core/symbolic/division.h"
#include "taper/core/symbolic/node.h"

namespace taper::detail::sym {
namespace {

SymBool connect_all(Op op, const Operands& operands) {
  SymBool result = op == Op::And;
  for (const Scalar& operand : operands) {
    result = op == Op::And ? result & operand.to_bool() : result | operand.to_bool();
  }
  return result;
}

Scalar rebuild(const SymNode& node, Operands operands) {
  const auto integer = [&](size_t i) { return SymInt(operands[i].repr()); };
  switch (node.op) {
    case Op::FloorDiv: return integer(0) / integer(1);
    case Op::Mod: return integer(0) % integer(1);
    case Op::Min: return min(integer(0), integer(1));
    case Op::Max: return max(integer(0), integer(1));
    case Op::Equal: return integer(0) == integer(1);
    case Op::NotEqual: return integer(0) != integer(1);
    case Op::Less: return integer(0) < integer(1);
    case Op::LessEqual: return integer(0) <= integer(1);
    case Op::And:
    case Op::Or: return connect_all(node.op, operands);
    case Op::Not: return ~operands.front().to_bool();
    default: return Scalar(node.dtype, make_node(node.op, std::move(operands)));
  }
}

class Rewriter {
 public:
  explicit Rewriter(const Rule& rule) : rule_(rule) {}

  Scalar visit(const Scalar& value) {
    if (value.is_constant()) return value;
    const SymNode& node = node_of(value);
    const bool is_deep = node.height > shallow_height;
    if (is_deep) {
      if (const auto found = done_.find(&node); found != done_.end()) return found->second;
    }
    Scalar result = node.op == Op::Sum ? visit_terms(value) : visit_operands(value);
    // An operation may collapse into a replaced symbol, which must not be replaced again.
    if (!result.is_constant() && is_symbol(result) == is_symbol(value)) {
      result = rule_(result).value_or(result);
    }
    ensure(result.dtype() == value.dtype(), "a replacement has the dtype of what it replaces");
    if (is_deep) done_.emplace(&node, result);
    return result;
  }

 private:
  // Returns whether any part changed.
  template <class Parts>
  bool visit_parts(const Parts& parts, auto& results) {
    bool changed = false;
    for (const auto& part : parts) {
      results.push_back(visit(part));
      changed |= results.back().repr().node() != part.repr().node();
    }
    return changed;
  }

  Scalar visit_operands(const Scalar& value) {
    Operands operands;
    if (!visit_parts(node_of(value).operands, operands)) return value;
    return rebuild(node_of(value), std::move(operands));
  }

  Scalar visit_terms(const Scalar& value) {
    const std::vector<Monomial>& terms = node_of(value).sum.terms();
    SmallVector<Scalar, 8> atoms;
    bool changed = false;
    for (const Monomial& term : terms) changed |= visit_parts(term.atoms, atoms);
    if (!changed) return value;

    Polynomial sum;
    const Scalar* next = atoms.begin();
    for (const Monomial& term : terms) {
      Polynomial product(Monomial{term.coefficient});
      for (size_t i = 0; i < term.atoms.size(); ++i)
        product = product * Polynomial(next++->to_int());
      sum.add(product, {1});
    }
    return to_int(std::move(sum));
  }

  const Rule& rule_;
  std::unordered_map<const SymNode*, Scalar> done_;
};

}  // namespace

Scalar rewrite(const Scalar& value, const Rule& rule) { return Rewriter(rule).visit(value); }

}  // namespace taper::detail::sym
