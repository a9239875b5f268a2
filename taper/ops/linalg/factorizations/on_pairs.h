#pragma once

namespace taper::detail {

class RuleTable;

/// Says what the operators of this folder do with complex numbers.
void add_factorization_rules(RuleTable& rules);

}  // namespace taper::detail
