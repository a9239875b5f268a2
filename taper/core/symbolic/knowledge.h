#pragma once

#include <unordered_map>
#include <vector>

#include "taper/core/symbolic/algebra.h"

namespace taper::detail::sym {

/// What follows from a set of conditions that are known to hold.
class Knowledge {
 public:
  void assume(const SymBool& condition);

  /// An expression that equals `value` wherever the assumed conditions hold.
  Scalar simplify(const Scalar& value) const;
  /// `value` with the narrowed copy of each symbol that has one.
  Scalar with_known_ranges(const Scalar& value) const;

 private:
  template <class Value>
  using Table = std::unordered_map<Scalar, Value, Structural, Structural>;

  /// The algebra reads ranges from the symbols themselves. So while simplifying, a symbol whose
  /// range has shrunk is replaced by a copy with that range.
  struct Narrowed {
    SymInt original;
    SymInt copy;
  };

  Scalar narrow(const Scalar& value) const;
  std::optional<Scalar> apply_facts(const Scalar& part) const;
  std::optional<Scalar> decide_by_range(const SymBool& condition) const;
  std::optional<Scalar> drop_multiples(const SymInt& remainder) const;
  std::optional<Scalar> undo_exact_divisions(const SymInt& sum) const;
  bool is_multiple(const SymInt& a, const SymInt& b) const;
  Range known_range(const SymInt& value) const;

  void learn(const SymBool& fact);
  void learn_equal(const SymBool& fact);
  void learn_range(const SymBool& fact);
  void replace(const Scalar& expression, const Scalar& value);
  void revisit_facts_about(const Scalar& symbol);

  std::vector<SymBool> facts_;
  std::vector<SymBool> pending_;
  /// Constants for expressions of any kind; for a symbol, maybe an expression of older ones.
  Table<Scalar> values_;
  /// Of sums with no constant term and a positive leading coefficient.
  Table<Range> ranges_;
  Table<Narrowed> narrowed_;
  /// Remainders that are zero.
  std::vector<SymInt> exact_;
};

}  // namespace taper::detail::sym
