#include "taper/core/symbolic/prover.h"

#include <algorithm>

#include "taper/core/symbolic/node.h"

namespace taper::detail::sym {
namespace {

// Whether ranges say all that there is to say: the terms vary independently between constants.
bool is_box(const Polynomial& polynomial) {
  return std::all_of(polynomial.terms().begin(), polynomial.terms().end(),
                     [](const Monomial& term) {
                       if (term.atoms.size() != 1) return term.atoms.empty();
                       const SymNode& atom = node_of(term.atoms.front());
                       return atom.op == Op::Symbol && !atom.extent;
                     });
}

// Whether multiplying by an int64 and adding up stays well inside the wide coefficients.
bool has_headroom(const Polynomial& polynomial) {
  constexpr Wide limit = Wide{1} << 56;
  return std::all_of(
      polynomial.terms().begin(), polynomial.terms().end(),
      [](const Monomial& term) { return -limit < term.coefficient && term.coefficient < limit; });
}

SymInt last_atom(const Polynomial& polynomial) {
  const SymInt* last = &polynomial.terms().front().atoms.back();
  for (const Monomial& term : polynomial.terms()) {
    if (!term.atoms.empty() && compare(last->repr(), term.atoms.back().repr()) < 0) {
      last = &term.atoms.back();
    }
  }
  return *last;
}

/// Eliminates one atom at a time, replacing it by the bound at which the polynomial is least. It
/// takes the last atom first, because an atom's bounds hold only earlier ones.
class Prover {
 public:
  void assume_nonzero(const SymInt& value) {
    if (value.is_constant()) return;
    const SymNode& node = node_of(value);
    if (node.op != Op::Sum) {
      nonzero_.push_back(value);
    } else if (node.sum.terms().size() == 1) {
      for (const SymInt& atom : node.sum.terms().front().atoms) nonzero_.push_back(atom);
    }
  }

  bool prove(const Polynomial& goal) {
    const Range range = bound(goal, [this](const SymInt& atom) { return range_of_atom(atom); });
    if (range.lower >= 0) return true;
    if (range.upper < 0 || is_box(goal) || !has_headroom(goal) || --steps_left_ < 0) return false;

    const SymInt atom = last_atom(goal);
    auto [slope, offset] = split(goal, Polynomial(atom));
    const bool rises = prove(slope);
    if (!rises && !prove(-slope)) return false;
    const Line line{std::move(slope), std::move(offset), rises};
    return prove_by_structure(line, node_of(atom)) || prove_by_range(line, atom);
  }

 private:
  /// The goal as `slope * atom + offset`. If it rises, it is least where the atom is.
  struct Line {
    Polynomial slope;
    Polynomial offset;
    bool rises = false;
  };

  Range range_of_atom(const SymInt& atom) const {
    Range range = node_of(atom).range;
    const auto is_atom = [&](const SymInt& other) { return identical(atom, other); };
    if (range.lower == 0 && range.upper > 0 &&
        std::any_of(nonzero_.begin(), nonzero_.end(), is_atom)) {
      range.lower = 1;
    }
    return range;
  }

  bool prove_at(const Line& line, const Polynomial& value) {
    return prove(line.slope * value + line.offset);
  }
  bool prove_at(const Line& line, const SymInt& value) { return prove_at(line, Polynomial(value)); }

  bool prove_by_range(const Line& line, const SymInt& atom) {
    const Range range = range_of_atom(atom);
    if (line.rises) return range.lower != unbounded.lower && prove_at(line, range.lower);
    return range.upper != unbounded.upper && prove_at(line, range.upper);
  }

  bool prove_by_structure(const Line& line, const SymNode& atom) {
    if (atom.op == Op::Symbol) return atom.extent && prove_for_index(line, *atom.extent);
    const SymInt a = atom.left();
    const SymInt b = atom.right();
    if (atom.op == Op::Min || atom.op == Op::Max) {
      const bool needs_both = line.rises == (atom.op == Op::Min);
      return needs_both ? prove_at(line, a) && prove_at(line, b)
                        : prove_at(line, a) || prove_at(line, b);
    }
    assume_nonzero(b);
    if (!prove(Polynomial(b))) return false;
    if (atom.op == Op::FloorDiv) return prove_for_quotient(line, Polynomial(a), Polynomial(b));
    return !line.rises && (prove_for_index(line, b) || (prove(Polynomial(a)) && prove_at(line, a)));
  }

  bool prove_for_index(const Line& line, const SymInt& extent) {
    assume_nonzero(extent);
    return !line.rises && prove_at(line, Polynomial(extent) + -1);
  }

  // An integer goal is at least zero if `b * goal + b - 1` is, and `b * (a / b)` lies between
  // `a - (b - 1)` and `a`.
  bool prove_for_quotient(const Line& line, const Polynomial& a, const Polynomial& b) {
    const Polynomial slack = b + -1;
    return prove(line.slope * (line.rises ? a - slack : a) + line.offset * b + slack);
  }

  SmallVector<SymInt, 8> nonzero_;
  int steps_left_ = 48;
};

}  // namespace

bool proves_non_negative(const Polynomial& polynomial, const SymInt& divisor) {
  Prover prover;
  prover.assume_nonzero(divisor);
  return prover.prove(polynomial);
}

bool proves_at_most(const SymInt& a, const SymInt& b) {
  return range_of(a).upper <= range_of(b).lower || proves_non_negative(difference(b, a));
}

}  // namespace taper::detail::sym
