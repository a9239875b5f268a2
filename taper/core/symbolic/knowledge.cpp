#include "taper/core/symbolic/knowledge.h"

#include "taper/core/symbolic/division.h"
#include "taper/core/symbolic/node.h"
#include "taper/core/symbolic/rewrite.h"

namespace taper::detail::sym {
namespace {

/// An integer comparison, as the claim that `subject` lies in `range`; for NotEqual, outside it.
struct Claim {
  SymInt subject;
  Range range;
};

std::optional<Claim> claim_of(const SymBool& condition) {
  const SymNode& node = node_of(condition);
  const bool is_equality = node.op == Op::Equal || node.op == Op::NotEqual;
  if (!is_equality && node.op != Op::Less && node.op != Op::LessEqual) return std::nullopt;

  Polynomial subject = difference(node.left(), node.right()) + (node.op == Op::Less ? 1 : 0);
  const Wide limit = -subject.constant();
  subject.add({limit});
  if (subject.is_zero() || limit <= -unbounded.upper || limit >= unbounded.upper) {
    return std::nullopt;
  }
  Range range = {is_equality ? saturate(limit) : unbounded.lower, saturate(limit)};
  if (subject.terms().front().coefficient < 0) {
    subject = -subject;
    range = range * point(-1);
  }
  if (!subject.fits_int64()) return std::nullopt;
  return Claim{make_sum(std::move(subject)), range};
}

// The value of `symbol` at which `gap` is zero, if finding it takes no division.
std::optional<SymInt> solve(const Polynomial& gap, const SymInt& symbol) {
  const Wide sign = gap.coefficient_of({1, {symbol}});
  if (sign != 1 && sign != -1) return std::nullopt;
  Polynomial solution(symbol);
  solution.add(gap, {-sign});
  if (!solution.fits_int64()) return std::nullopt;
  const SymInt value = to_int(std::move(solution));
  return depends_on(value, symbol) ? std::nullopt : std::optional(value);
}

Range without_end(Range range, int64_t value) {
  return {range.lower + (range.lower == value), range.upper - (range.upper == value)};
}

}  // namespace

void Knowledge::assume(const SymBool& condition) {
  pending_.push_back(condition);
  while (!pending_.empty()) {
    const SymBool fact = narrow(pending_.back()).to_bool();
    pending_.pop_back();
    if (!fact.is_constant()) learn(fact);
  }
}

Scalar Knowledge::simplify(const Scalar& value) const {
  if (facts_.empty()) return value;
  return substitute(narrow(value), [this](const Scalar& symbol) -> std::optional<Scalar> {
    const auto found = narrowed_.find(symbol);
    if (found == narrowed_.end()) return std::nullopt;
    return found->second.original;
  });
}

Scalar Knowledge::with_known_ranges(const Scalar& value) const {
  if (narrowed_.empty()) return value;
  return substitute(value, [this](const Scalar& symbol) -> std::optional<Scalar> {
    const auto found = narrowed_.find(symbol);
    if (found == narrowed_.end()) return std::nullopt;
    return found->second.copy;
  });
}

Scalar Knowledge::narrow(const Scalar& value) const {
  // Simplifying makes new atoms, about which more may be known.
  constexpr int max_rounds = 4;
  Scalar current = value;
  for (int round = 0; round < max_rounds; ++round) {
    Scalar next = rewrite(current, [this](const Scalar& part) { return apply_facts(part); });
    if (identical(next, current)) return next;
    current = std::move(next);
  }
  return current;
}

std::optional<Scalar> Knowledge::apply_facts(const Scalar& part) const {
  if (const auto found = values_.find(part); found != values_.end()) return narrow(found->second);
  if (const auto found = narrowed_.find(part); found != narrowed_.end()) return found->second.copy;
  if (has_op(part, Op::Mod)) return drop_multiples(part.to_int());
  if (has_op(part, Op::Sum)) return undo_exact_divisions(part.to_int());
  if (part.dtype() == DType::Bool) return decide_by_range(part.to_bool());
  return std::nullopt;
}

std::optional<Scalar> Knowledge::decide_by_range(const SymBool& condition) const {
  const std::optional<Claim> claim = claim_of(condition);
  if (!claim) return std::nullopt;
  const Range known = known_range(claim->subject);
  const bool if_inside = !has_op(condition, Op::NotEqual);
  if (contains(claim->range, known)) return if_inside;
  if (is_empty(intersect(claim->range, known))) return !if_inside;
  return std::nullopt;
}

// Where `x % m` is zero and `b` divides `k * m`, `(k * x + rest) % b` is `rest % b`.
std::optional<Scalar> Knowledge::drop_multiples(const SymInt& remainder) const {
  const SymNode& node = node_of(remainder);
  for (const SymInt& zero : exact_) {
    const SymNode& fact = node_of(zero);
    if (fact.left().is_constant()) continue;
    auto [multiple, rest] = split(Polynomial(node.left()), Polynomial(fact.left()));
    if (!multiple.is_zero() && rest.fits_int64() &&
        divide_exactly(multiple * Polynomial(fact.right()), Polynomial(node.right()))) {
      return to_int(std::move(rest)) % node.right();
    }
  }
  return std::nullopt;
}

// Where `x % m` is zero, `m * (x / m)` is `x`.
std::optional<Scalar> Knowledge::undo_exact_divisions(const SymInt& sum) const {
  if (exact_.empty()) return std::nullopt;
  const Polynomial& terms = node_of(sum).sum;
  for (const Monomial& term : terms.terms()) {
    for (const SymInt& atom : term.atoms) {
      if (!has_op(atom, Op::FloorDiv)) continue;
      const SymInt x = node_of(atom).left();
      const SymInt m = node_of(atom).right();
      const auto [multiple, rest] = split(terms, Polynomial(m) * Polynomial(atom));
      if (multiple.is_zero() || !is_multiple(x, m)) continue;
      Polynomial undone = multiple * Polynomial(x) + rest;
      if (undone.fits_int64()) return to_int(std::move(undone));
    }
  }
  return std::nullopt;
}

bool Knowledge::is_multiple(const SymInt& a, const SymInt& b) const {
  const SymInt remainder = a % b;
  if (!has_op(remainder, Op::Mod)) return false;
  return identical(drop_multiples(remainder).value_or(remainder), 0);
}

Range Knowledge::known_range(const SymInt& value) const {
  const auto found = ranges_.find(value);
  return found == ranges_.end() ? range_of(value) : intersect(found->second, range_of(value));
}

void Knowledge::learn(const SymBool& fact) {
  const SymNode& node = node_of(fact);
  if (node.op == Op::And) {
    for (const Scalar& operand : node.operands) pending_.push_back(operand.to_bool());
    return;
  }
  facts_.push_back(fact);
  if (node.op == Op::Symbol) return replace(fact, true);
  if (node.op == Op::Not) return replace(node.operands[0], false);
  if (node.op == Op::SameBits) return replace(node.operands[0], node.operands[1]);

  values_.emplace(fact, true);
  if (const SymBool opposite = ~fact; !opposite.is_constant()) values_.emplace(opposite, false);
  if (node.op == Op::Equal) learn_equal(fact);
  learn_range(fact);
}

void Knowledge::learn_equal(const SymBool& fact) {
  const SymInt left = node_of(fact).left();
  const SymInt right = node_of(fact).right();
  const SymInt youngest = symbols_of(fact).back().to_int();
  if (const std::optional<SymInt> value = solve(difference(left, right), youngest)) {
    // The symbol's range would be lost with it.
    const Range range = known_range(youngest);
    pending_.push_back((*value >= range.lower) & (*value <= range.upper));
    return replace(youngest, *value);
  }
  if (right.is_constant()) values_.emplace(left, right);
  if (has_op(left, Op::Mod) && identical(right, 0)) exact_.push_back(left);
}

void Knowledge::learn_range(const SymBool& fact) {
  const std::optional<Claim> claim = claim_of(fact);
  if (!claim) return;
  const SymInt& subject = claim->subject;
  const Range before = known_range(subject);
  const Range after = has_op(fact, Op::NotEqual) ? without_end(before, claim->range.lower)
                                                 : intersect(before, claim->range);
  if (contains(after, before)) return;
  ranges_.insert_or_assign(subject, after);
  if (has_op(fact, Op::Equal)) return;
  if (is_point(after)) {
    if (const SymBool pinned = subject == after.lower; !pinned.is_constant()) learn(pinned);
  } else if (is_symbol(subject)) {
    narrowed_.try_emplace(subject, subject).first->second.copy = with_range(subject, after);
    revisit_facts_about(subject);
  }
}

void Knowledge::replace(const Scalar& expression, const Scalar& value) {
  values_.emplace(expression, value);
  if (is_symbol(expression)) revisit_facts_about(expression);
}

void Knowledge::revisit_facts_about(const Scalar& symbol) {
  for (const SymBool& fact : facts_) {
    if (depends_on(fact, symbol)) pending_.push_back(fact);
  }
}

}  // namespace taper::detail::sym
