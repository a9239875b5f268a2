#pragma once

#include <span>
#include <string>
#include <vector>

#include "taper/backends/stablehlo/export.h"
#include "taper/compiler/graph/graph.h"
#include "taper/core/symbolic/evaluator.h"

namespace taper::detail::stablehlo {

/// A module that takes the graph's inputs and then its other symbols, and returns its outputs and
/// then its writes. Throws ValueError, naming the operator, for a node that has no form there.
std::string print_module(const Graph& graph, const std::vector<Donation>& donations);

/// One for each write of the graph, whose new value follows the outputs.
std::vector<Donation> donations_of(const Graph& graph);

/// The module with those donations, given what the graph runs with.
StableHlo export_graph(const Graph& graph, Tensors inputs, std::span<const Word> symbols);

}  // namespace taper::detail::stablehlo
