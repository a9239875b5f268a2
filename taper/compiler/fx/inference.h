#pragma once

// The types of a node's results, from those of its arguments.

#include "taper/compiler/fx/state.h"

namespace taper::detail {

struct Inference {
  /// Nothing if not even their number is known.
  std::optional<std::vector<fx::Type>> types;
  /// New symbols, for numbers that depend on data.
  std::vector<Scalar> symbols;
  Effects effects;
};

/// For a node on values of `graph`, whose own results and symbols are ignored. Throws if the
/// operator refuses the arguments. A view that only the strides forbid is let through, since those
/// of a graph's values may change, and the interpreter then copies.
Inference infer_node(const GraphState& graph, const Node& node);

/// Whether the sizes may be equal for some values of their symbols.
bool could_be_equal(const Shape& a, const Shape& b);
/// Whether a value may have both types. Strides do not count.
bool could_agree(const fx::Type& a, const fx::Type& b);

/// Throws ValueError unless a node with that inference may have these results and symbols.
void check_results(const Node& node, const Inference& inference,
                   const std::vector<fx::Type>& types);

/// Runs `action`, and has any Error name the node.
template <class Action>
auto blaming(const Node& node, Action action) {
  try {
    return action();
  } catch (Error& error) {
    error.set_operator(describe(node));
    throw;
  }
}

/// The position in a tuple of `count` elements that `key` selects. `type` has the fields' names.
size_t position_of_key(const fx::Argument& key, const fx::Type& type, size_t count);

}  // namespace taper::detail
