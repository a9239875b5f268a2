#include "taper/core/symbolic/algebra.h"

#include <algorithm>
#include <bit>
#include <unordered_set>

#include "taper/core/base/fail.h"
#include "taper/core/base/hash.h"
#include "taper/core/symbolic/division.h"
#include "taper/core/symbolic/node.h"
#include "taper/core/symbolic/operation.h"
#include "taper/core/symbolic/rewrite.h"

namespace taper::detail {

using namespace sym;

namespace {

constexpr int64_t typical_size = 1024;

// Calls `visit` on the symbols in `root` whose serial number is at least `oldest`, maybe
// repeatedly.
template <class Visit>
void for_each_symbol(const SymValue& root, uint64_t oldest, const Visit& visit) {
  SmallVector<const SymNode*, 16> pending;
  std::unordered_set<const SymNode*> seen;
  const auto reach = [&](const SymValue& value) {
    const SymNode* node = value.node();
    if (node == nullptr || node->youngest < oldest) return;
    if (node->height <= shallow_height || seen.insert(node).second) pending.push_back(node);
  };
  reach(root);
  while (!pending.empty()) {
    const SymNode& node = *pending.back();
    pending.pop_back();
    if (node.op == Op::Symbol) visit(node);
    for (const Scalar& operand : node.operands) reach(operand.repr());
    for (const Monomial& term : node.sum.terms()) {
      for (const SymInt& atom : term.atoms) reach(atom.repr());
    }
  }
}

bool has_symbol(const Polynomial& polynomial, const SymInt& symbol) {
  for (const Monomial& term : polynomial.terms()) {
    for (const SymInt& atom : term.atoms) {
      if (depends_on(atom, symbol)) return true;
    }
  }
  return false;
}

}  // namespace

SymInt make_int_symbol(std::string name, Range range, std::optional<int64_t> hint) {
  if (is_empty(range)) {
    fail<ValueError>("the range [{}, {}] of {} is empty", range.lower, range.upper, name);
  }
  if (hint && !contains(range, point(*hint))) {
    fail<ValueError>("{} is {}, outside its range [{}, {}]", name, *hint, range.lower, range.upper);
  }
  const int64_t typical = std::clamp(typical_size, range.lower, range.upper);
  return SymInt(make_symbol(DType::Int64, std::move(name), hint, typical, range));
}

SymFloat make_float_symbol(std::string name, std::optional<double> hint) {
  const auto bits = hint ? std::optional(std::bit_cast<Word>(*hint)) : std::nullopt;
  return SymFloat(make_symbol(DType::Float64, std::move(name), bits));
}

SymBool make_bool_symbol(std::string name, std::optional<bool> hint) {
  return SymBool(make_symbol(DType::Bool, std::move(name), hint));
}

SymInt make_index_symbol(std::string name, const SymInt& extent) {
  const Range range = {0, std::max<int64_t>((range_of(extent) + point(-1)).upper, 0)};
  const int64_t middle = std::clamp(estimate(extent) / 2, range.lower, range.upper);
  return SymInt(make_symbol(DType::Int64, std::move(name), std::nullopt, middle, range,
                            extent.is_constant() ? std::nullopt : std::optional(extent)));
}

bool is_symbol(const Scalar& value) { return has_op(value, Op::Symbol); }

bool identical(const Scalar& a, const Scalar& b) {
  if (a.dtype() != b.dtype() || a.is_constant() != b.is_constant()) return false;
  if (a.is_constant()) {
    return a.repr().bits() == b.repr().bits() &&
           std::bit_cast<Word>(a.imag()) == std::bit_cast<Word>(b.imag());
  }
  return node_of(a).hash == node_of(b).hash && compare(a.repr(), b.repr()) == 0;
}

bool identical(const Shape& a, const Shape& b) {
  return std::equal(a.begin(), a.end(), b.begin(), b.end(), Structural());
}

size_t hash(const Scalar& value) {
  if (!value.is_constant()) return node_of(value).hash;
  return hash_combine(hash_combine(0, static_cast<uint64_t>(value.dtype())), value.repr().bits());
}

Range range_of(const SymInt& value) {
  return value.is_constant() ? point(value.value()) : node_of(value).range;
}

int64_t estimate(const SymInt& value) {
  return value.is_constant() ? value.value() : node_of(value).estimate;
}

bool is_likely(const SymBool& condition) { return hint_of(condition.repr()).value_or(0) != 0; }

std::vector<Scalar> symbols_of(const Scalar& value) {
  std::vector<Scalar> symbols;
  for_each_symbol(value.repr(), 0, [&](const SymNode& symbol) {
    const auto place = std::partition_point(symbols.begin(), symbols.end(), [&](const Scalar& s) {
      return node_of(s).youngest < symbol.youngest;
    });
    if (place == symbols.end() || node_of(*place).youngest != symbol.youngest) {
      symbols.emplace(place, symbol.dtype, SymValue(&symbol));
    }
  });
  return symbols;
}

bool is_older(const Scalar& a, const Scalar& b) {
  return node_of(a).youngest < node_of(b).youngest;
}

bool depends_on(const Scalar& value, const Scalar& symbol) {
  ensure(is_symbol(symbol), "dependence is asked of a symbol");
  const uint64_t serial = node_of(symbol).youngest;
  bool found = false;
  for_each_symbol(value.repr(), serial,
                  [&](const SymNode& other) { found |= other.youngest == serial; });
  return found;
}

Scalar substitute(const Scalar& value, const Replacer& replacer) {
  return rewrite(
      value, [&](const Scalar& part) { return is_symbol(part) ? replacer(part) : std::nullopt; });
}

SymInt substitute(const SymInt& value, const Replacer& replacer) {
  return substitute(Scalar(value), replacer).to_int();
}

std::optional<SymInt> linear_coefficient(const SymInt& value, const SymInt& symbol) {
  if (!depends_on(value, symbol)) return 0;
  auto [coefficient, rest] = split(Polynomial(value), Polynomial(symbol));
  if (has_symbol(coefficient, symbol) || has_symbol(rest, symbol)) return std::nullopt;
  return to_int(std::move(coefficient));
}

std::optional<SymInt> exact_quotient(const SymInt& a, const SymInt& b) {
  if (identical(b, 0)) return std::nullopt;
  if (a.is_constant() && b.is_constant()) {
    if (apply(Op::Mod, a.value(), b.value()) != 0) return std::nullopt;
    return apply(Op::FloorDiv, a.value(), b.value());
  }
  std::optional<Polynomial> quotient = divide_exactly(Polynomial(a), Polynomial(b));
  if (!quotient || !quotient->fits_int64()) return std::nullopt;
  return to_int(std::move(*quotient));
}

std::vector<Term> terms_of(const SymInt& value) {
  const Polynomial sum(value);
  std::vector<Term> terms;
  for (const Monomial& term : sum.terms()) {
    terms.push_back(
        {static_cast<int64_t>(term.coefficient), {term.atoms.begin(), term.atoms.end()}});
  }
  return terms;
}

sym::Operation sym::operation_of(const Scalar& value) {
  const SymNode& node = node_of(value);
  return {node.op, node.operands};
}

Atom inspect_atom(const SymInt& atom) {
  ensure(!atom.is_constant() && !has_op(atom, Op::Sum), "only atoms are inspected");
  const SymNode& node = node_of(atom);
  switch (node.op) {
    case Op::FloorDiv: return {Atom::Kind::FloorDiv, node.left(), node.right()};
    case Op::Mod: return {Atom::Kind::Mod, node.left(), node.right()};
    case Op::Min: return {Atom::Kind::Min, node.left(), node.right()};
    case Op::Max: return {Atom::Kind::Max, node.left(), node.right()};
    default: return {};
  }
}

}  // namespace taper::detail
