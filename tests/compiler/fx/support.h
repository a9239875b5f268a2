#pragma once

#include "taper/taper.h"
#include "tests/support/expect.h"

namespace taper::test {

using In = const Tensor&;
using Names = std::vector<std::string>;

inline Names operators_of(const fx::Graph& graph) {
  Names names;
  for (const fx::Node& node : graph.nodes()) names.push_back(node.schema().qualified_name());
  return names;
}

inline Names names_of(const fx::Values& values) {
  Names names;
  for (const fx::Value& value : values) names.push_back(value.name());
  return names;
}

/// Compares a graph with a text that may leave out types and defaults.
inline void expect_graph(const fx::Graph& graph, std::string_view text,
                         std::source_location where = std::source_location::current()) {
  const auto trace = trace_to(where);
  graph.verify();
  EXPECT_EQ(to_string(graph), to_string(fx::parse(text)));
}

inline void expect_round_trip(const fx::Graph& graph,
                              std::source_location where = std::source_location::current()) {
  const auto trace = trace_to(where);
  const std::string text = to_string(graph, {.origins = true});
  EXPECT_EQ(to_string(fx::parse(text), {.origins = true}), text);
}

}  // namespace taper::test
