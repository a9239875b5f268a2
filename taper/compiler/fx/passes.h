#pragma once

// Each pass returns a new graph and leaves its argument as it is. Names and origins carry over. The
// passes go into regions, unless they say otherwise, but not into submodules.

#include <cstdint>
#include <functional>

#include "taper/compiler/fx/graph.h"
#include "taper/core/base/export.h"

TAPER_API_BEGIN

namespace taper::fx {

/// Without the nodes and attributes on which no output, write or effect depends.
[[nodiscard]] Graph eliminate_dead_code(const Graph& graph);

/// With one node in place of several that call an operator on the same arguments.
[[nodiscard]] Graph eliminate_common_subexpressions(const Graph& graph);

/// With each result's type derived anew from its node's arguments, where they tell.
[[nodiscard]] Graph infer_types(const Graph& graph);

struct FoldOptions {
  /// Counts attributes as constants too, unless they require a gradient or are written.
  bool freeze = false;
  /// Larger results stay computed.
  int64_t max_bytes = int64_t{1} << 24;
};

/// With attributes in place of what depends on no input. It leaves regions as they are.
[[nodiscard]] Graph fold_constants(const Graph& graph, const FoldOptions& options = {});

/// A place where a pattern occurs.
struct Match {
  /// What stands for each input and each node of the pattern.
  Values inputs;
  Nodes nodes;
};

/// With `replacement` wherever `pattern` occurs and `accepts` agrees. The two have corresponding
/// inputs and outputs. The pattern's inputs match any value, its symbols any number, and its last
/// node must depend on all its others. A match whose inner values are used elsewhere is left alone.
[[nodiscard]] Graph replace_pattern(const Graph& graph, const Graph& pattern,
                                    const Graph& replacement,
                                    const std::function<bool(const Match&)>& accepts = {});

struct SplitOptions {
  /// If not, a submodule's inputs are "arg_0", "arg_1" and so on.
  bool keep_input_names = true;
  /// If not, each submodule names its results afresh.
  bool keep_node_names = true;
};

/// A graph that calls one submodule, the attribute "submod_ID", per id that `partition_of` gives.
/// That is called once for each node, in order. Nodes and submodules keep their order as far as
/// their dependencies allow. Throws ValueError if those form a cycle.
[[nodiscard]] Graph split_module(const Graph& graph,
                                 const std::function<int64_t(const Node&)>& partition_of,
                                 const SplitOptions& options = {});

}  // namespace taper::fx

TAPER_API_END
