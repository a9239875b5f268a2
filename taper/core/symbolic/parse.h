#pragma once

#include <functional>
#include <string>

#include "taper/core/base/scanner.h"
#include "taper/core/symbolic/scalar.h"

namespace taper::detail {

/// A symbol's name as it is written in text: bare if it is an identifier that means nothing else,
/// and otherwise as in `$"x.size(0)"`.
std::string spell_symbol(const std::string& name);
std::string scan_symbol(Scanner& scanner);

/// Reads an expression that `to_string` printed with the names of `spell_symbol`. `symbol_named`
/// throws for a name that it does not know.
Scalar scan_expression(Scanner& scanner,
                       const std::function<Scalar(const std::string& name)>& symbol_named);

}  // namespace taper::detail
