#pragma once

// What operators do with a family of dtypes that are not native.

#include <functional>
#include <unordered_map>

#include "taper/core/tensor/definition.h"

namespace taper::detail {

/// An operator that is not in the table refuses those dtypes, so no body that was written for real
/// numbers ever sees others. A name is as in "add.Tensor", and one that no operator has is an
/// internal error. An operator's in-place and `out=` forms follow it, and views need no entry.
class RuleTable {
 public:
  using Rule = std::function<Results(const Operator&, Arguments)>;

  RuleTable();

  /// Replaces the operator by `rule`.
  void add(std::string_view name, const Rule& rule);
  void add(const Operator& op, const Rule& rule);
  /// The same for a function that takes the operator's parameters.
  template <auto function>
  void add(std::string_view name) {
    add(name, [](const Operator&, Arguments arguments) {
      return Results{call_unboxed<function>(arguments)};
    });
  }

  /// Declares that the bodies of these composites are right as they are. Spaces separate the names,
  /// and one without a dot stands for all its overloads.
  void keep(std::string_view names);

  /// Null if the operator refuses. An empty rule leaves the call as it is.
  const Rule* find(const Operator& op) const;

 private:
  /// Has each of Taper's own operators, with nothing for those that refuse.
  std::unordered_map<const Operator*, std::optional<Rule>> rules_;
};

const RuleTable& complex_rules();
/// For the 8-bit floats and the wide unsigned integers.
const RuleTable& bit_pattern_rules();

}  // namespace taper::detail
