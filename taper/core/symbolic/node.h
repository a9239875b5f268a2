#pragma once

// The expressions behind symbolic values. Only this layer includes this header.

#include <atomic>
#include <compare>
#include <string>

#include "taper/core/symbolic/op.h"
#include "taper/core/symbolic/polynomial.h"

namespace taper::detail {

/// Immutable once a SymValue refers to it.
struct SymNode {
  SymInt left() const { return SymInt(operands[0].repr()); }
  SymInt right() const { return SymInt(operands[1].repr()); }

  mutable std::atomic<uint32_t> references = 0;
  sym::Op op = sym::Op::Symbol;
  DType dtype = DType::Int64;
  /// Whether `estimate` is the value at the hints.
  bool has_hint = false;
  /// Whether a symbol inside is a ragged size. See ragged.h.
  bool is_ragged = false;
  /// Zero for a symbol.
  uint32_t height = 0;
  /// The serial number of the youngest symbol inside. A symbol is identified by it.
  uint64_t youngest = 0;
  size_t hash = 0;
  Word estimate = 0;
  /// Of an integer.
  Range range;

  SmallVector<Scalar, 2> operands;
  /// Of a Sum, which has no `operands`.
  sym::Polynomial sum;
  /// Of a Mod: `left() / right()`, which sums look for to put the two together again.
  SymInt quotient;
  /// Of a symbol.
  std::string name;
  /// Of an index symbol, where `range` cannot express it.
  std::optional<SymInt> extent;
};

namespace sym {

using Operands = SmallVector<Scalar, 2>;

/// Expressions share parts, so walking one as a tree can take exponential time. Walks remember
/// the nodes above this height; lower ones are cheaper to visit again.
inline constexpr uint32_t shallow_height = 4;

/// Requires a value that is not constant.
template <class Value>
const SymNode& node_of(const Value& value) {
  return *value.repr().node();
}

template <class Value>
bool has_op(const Value& value, Op op) {
  return !value.is_constant() && node_of(value).op == op;
}

/// The value, if constant, or else the value at the hints.
std::optional<Word> hint_of(const SymValue& value);

/// A total order by the symbols' age and by structure. An expression comes after its parts and an
/// index after its extent; constants come last.
std::strong_ordering compare(const SymValue& a, const SymValue& b);

// These build exactly the node asked for. The operators on symbolic values simplify first.

/// `estimate` stands in where there is no hint.
SymValue make_symbol(DType dtype, std::string name, std::optional<Word> hint, Word estimate = 0,
                     Range range = {}, std::optional<SymInt> extent = {});
SymValue make_ragged_symbol(std::string name, Word estimate, Range range);
/// The same symbol, known to lie in `range`.
SymInt with_range(const SymInt& symbol, Range range);
/// Folds constant operands, and integers whose range is one point.
SymValue make_node(Op op, Operands operands, SymInt quotient = {});
/// Gives a constant or a lone atom as itself.
SymInt make_sum(Polynomial sum);

[[noreturn]] void fail_coefficient_overflow();

}  // namespace sym
}  // namespace taper::detail
