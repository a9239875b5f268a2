#pragma once

#include "taper/core/symbolic/algebra.h"

namespace taper::detail::sym {

/// Gives an expression's replacement, of the same dtype, or nothing to keep it.
using Rule = std::function<std::optional<Scalar>(const Scalar& expression)>;

/// Applies `rule` to every symbolic part of `value`, from the symbols up, and simplifies what
/// changes. The symbols in a replacement are not replaced.
Scalar rewrite(const Scalar& value, const Rule& rule);

}  // namespace taper::detail::sym
