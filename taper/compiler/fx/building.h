#pragma once

// The steps of adding to a graph that the builder, the parser and the passes share.

#include "taper/compiler/fx/calls.h"
#include "taper/compiler/fx/state.h"

namespace taper::detail {

/// Adds a typed node. If that fails, the graph is as it was.
fx::Node add_call(const fx::Graph& graph, const ResolvedCall& call, const fx::NodeOptions& options);

/// The argument at `position` of a node, with an attribute for each tensor and object in it.
Argument to_operand(const fx::Graph& graph, const Schema& schema, size_t position,
                    const fx::Argument& argument);

Label symbol_input_label(const std::string& name, const Scalar& symbol);

/// Throws ValueError if the value does not have its target's type.
void check_write(const fx::Graph::Write& write);

}  // namespace taper::detail
