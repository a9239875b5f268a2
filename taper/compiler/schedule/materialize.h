#pragma once

// Decides which values get a buffer, which Inductor calls realizing them. All others are computed
// anew wherever they are used.

#include <functional>
#include <limits>
#include <unordered_set>
#include <vector>

#include "taper/compiler/graph/graph.h"
#include "taper/runtime/backend.h"

namespace taper::detail::schedule {

/// The results of nodes that get a buffer. Fusion later removes those that one kernel alone uses.
ValueSet materialized_values(const Graph& graph, const Backend& backend);

/// That decision, and what lowering needs to know besides.
struct Materialization {
  /// The nodes that must run, in order.
  std::vector<const Node*> nodes;
  ValueSet values;
  /// Results of Write nodes that patch a view, and are then written back to what it is a view of.
  ValueSet written_back;
  /// For each view, the value at the start of its chain of views.
  ValueMap<Tensor> roots;
  /// Reduce nodes whose terms are written out.
  std::unordered_set<const Node*> unrolled;

  const Tensor& root_of(const Tensor& value) const;
};

struct InliningRules {
  TargetInfo target;
  /// Such a node takes its operands in buffers, and fills those of its results.
  std::function<bool(const Node&)> is_call;
  /// A reduction of up to this many terms is an expression like any other.
  int64_t max_unrolled_terms = 0;
  /// A value that one reader would compute more often than this gets a buffer, however cheap it is.
  double max_inlined_repeats = std::numeric_limits<double>::infinity();
};

Materialization materialize(const Graph& graph, const InliningRules& rules);
Materialization materialize(const Graph& graph, const Backend& backend);

/// Whether the back end runs the node as a call instead of as loops.
bool is_call(const Node& node, const Backend& backend);

}  // namespace taper::detail::schedule
