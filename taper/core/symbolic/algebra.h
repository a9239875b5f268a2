#pragma once

// What the compiler may ask of symbolic values. Nothing here records a guard.

#include <cstdint>
#include <functional>
#include <limits>
#include <optional>
#include <string>
#include <vector>

#include "taper/core/base/export.h"
#include "taper/core/symbolic/scalar.h"
#include "taper/core/symbolic/shape.h"

namespace taper::detail {

/// Inclusive bounds. The limits of int64 stand for no bound.
struct Range {
  int64_t lower = std::numeric_limits<int64_t>::min();
  int64_t upper = std::numeric_limits<int64_t>::max();
};

// Each call makes a symbol that differs from all others, whatever its name. A hint is the value
// that the symbol has in the call being traced.
SymInt make_int_symbol(std::string name, Range range = {}, std::optional<int64_t> hint = {});
SymFloat make_float_symbol(std::string name, std::optional<double> hint = {});
SymBool make_bool_symbol(std::string name, std::optional<bool> hint = {});

/// A symbol in [0, extent). The simplifier uses that bound even where the extent is symbolic, so
/// that `(i * n + j) / n` is `i` and `(i * n + j) % n` is `j` for an index `j` of extent `n`.
SymInt make_index_symbol(std::string name, const SymInt& extent);

bool is_symbol(const Scalar& value);

/// Structural equality of normal forms; bitwise for float constants.
TAPER_API bool identical(const Scalar& a, const Scalar& b);
TAPER_API bool identical(const Shape& a, const Shape& b);
TAPER_API size_t hash(const Scalar& value);

/// Hash and equality for tables keyed by Scalar or SymInt.
struct Structural {
  size_t operator()(const Scalar& value) const { return hash(value); }
  bool operator()(const Scalar& a, const Scalar& b) const { return identical(a, b); }
};

/// Whether the condition is known to hold for all values of its symbols, as PyTorch's
/// `statically_known_true`.
inline bool always(const SymBool& condition) {
  return condition.is_constant() && condition.value();
}

Range range_of(const SymInt& value);

/// The value at the symbols' hints, for heuristics. A symbol without one counts as a typical size
/// within its range.
int64_t estimate(const SymInt& value);
/// Whether the symbols all have hints, and the condition holds at those.
bool is_likely(const SymBool& condition);

/// The distinct symbols in `value`, oldest first.
std::vector<Scalar> symbols_of(const Scalar& value);
/// Whether the symbol `a` was made before `b`.
bool is_older(const Scalar& a, const Scalar& b);
TAPER_API bool depends_on(const Scalar& value, const Scalar& symbol);

/// Gives a symbol's replacement, or nothing to keep it.
using Replacer = std::function<std::optional<Scalar>(const Scalar& symbol)>;

/// Replaces all symbols at once, and simplifies again.
Scalar substitute(const Scalar& value, const Replacer& replacer);
SymInt substitute(const SymInt& value, const Replacer& replacer);

/// The `c` for which `value` is `c * symbol + rest` and neither `c` nor `rest` has the symbol.
std::optional<SymInt> linear_coefficient(const SymInt& value, const SymInt& symbol);

/// The `q` for which `a` is `q * b` for all values of the symbols, where the algebra finds one.
std::optional<SymInt> exact_quotient(const SymInt& a, const SymInt& b);

// An integer's normal form is a sum of terms, each a coefficient times a product of atoms. Terms
// and atoms are ordered by structure and by their symbols' age, never by address or hash, so one
// program always prints the same way.

struct Term {
  int64_t coefficient = 0;
  std::vector<SymInt> atoms;  // Empty for the constant term; repeated for a power.
};

struct Atom {
  enum class Kind : uint8_t { Symbol, FloorDiv, Mod, Min, Max };
  Kind kind = Kind::Symbol;
  SymInt left;  // The operands, unless this is a symbol.
  SymInt right;
};

std::vector<Term> terms_of(const SymInt& value);
Atom inspect_atom(const SymInt& atom);

/// Prints with the caller's names for the symbols.
std::string to_string(const Scalar& value,
                      const std::function<std::string(const Scalar& symbol)>& name_of);

}  // namespace taper::detail
