#include "taper/compiler/aot/segments.h"
#include "taper/compiler/graph/control.h"
#include "taper/compiler/trace/make_graph.h"
#include "tests/compiler/flow/agreement.h"
#include "tests/support/expect.h"

namespace taper::test {
namespace {

using detail::Graph;
using detail::Node;

Graph graph_of(const TensorFunction& function) {
  Graph graph = detail::make_graph(function, {ones({3})}).graph;
  graph.symbols = detail::free_symbols(graph);
  return graph;
}

Graph branching_graph() {
  return graph_of([](In x) {
    const SymInt n = item(x[0].argmax()).to_int();
    check(n < 2);
    return Tensors{cond(n == 0, [&] { return x[0] * n; }, [&] { return x[0].exp(); })};
  });
}

Graph looping_graph() {
  return graph_of([](In x) {
    return while_loop([](In s) { return s[0] < 9; },
                      [&](In s) { return Tensors{s[0] + x[0].sum()}; }, {zeros({})});
  });
}

TEST(ControlGraphs, print_symbols_checks_and_regions) {
  const Graph graph = graph_of([](In x) {
    const SymInt n = item(x[0].sum({}).to(DType::Int64)).to_int();
    check(n < 5, "few");
    return Tensors{cond(n == 0, [&] { return x[0]; }, [&] { return x[0] * n; })};
  });
  EXPECT_THAT(to_string(graph), ::testing::EndsWith(R"(item0 = prims::item(%2, None, None)
prims::check(item0 <= 4, 2, "check \"few\"")
%3: float32[3] = prims::cond(item0 == 0, [%0]) {
  input %0: float32[3]
  return %0
} {
  symbol item0
  input %0: float32[3]
  %1: float32[3] = aten::mul.Tensor(%0, item0)
  return %1
}
return %3
)"));
}

TEST(ControlGraphs, a_loop_that_draws_nothing_carries_only_its_state) {
  const Graph graph = looping_graph();
  EXPECT_THAT(to_string(graph),
              ::testing::HasSubstr("%2: float32[] = prims::while_loop([%1], [%0]) {"));
  EXPECT_THAT(to_string(graph), ::testing::Not(::testing::HasSubstr("prims::item")));
}

void expect_malformed(Graph graph, const std::function<void(Graph&)>& damage,
                      const std::string& fault) {
  verify(graph);
  damage(graph);
  expect_error<InternalError>([&] { verify(graph); }, fault);
}

/// Changes one region of the last node.
auto in_region(size_t position, void (*damage)(Graph&)) {
  return [=](Graph& graph) {
    Graph region = *graph.nodes.back().regions[position];
    damage(region);
    graph.nodes.back().regions[position] = std::make_shared<const Graph>(region);
  };
}

TEST(ControlGraphs, the_verifier_checks_symbols) {
  const auto defines = [](const Node& node) { return !node.symbols.empty(); };
  expect_malformed(
      branching_graph(), [&](Graph& g) { std::erase_if(g.nodes, defines); },
      "(prims::check): a symbol is used before it is defined");
  expect_malformed(
      branching_graph(),
      [&](Graph& g) { g.nodes.push_back(*std::ranges::find_if(g.nodes, defines)); },
      "a symbol is defined twice");
  expect_malformed(
      branching_graph(), [](Graph& g) { g.nodes[0].symbols = {1}; }, "wrong number of symbols");
  expect_malformed(branching_graph(), in_region(0, [](Graph& g) { g.symbols.clear(); }),
                   "a symbol is used before it is defined");
}

TEST(ControlGraphs, the_verifier_checks_regions) {
  expect_malformed(
      branching_graph(), [](Graph& g) { g.nodes.back().regions.pop_back(); },
      "wrong number of regions");
  expect_malformed(branching_graph(), in_region(0, [](Graph& g) { g.outputs.clear(); }),
                   "a region's outputs");
  expect_malformed(branching_graph(),
                   in_region(1, [](Graph& g) { g.inputs.push_back(detail::make_fake({})); }),
                   "a region's inputs");
  expect_malformed(branching_graph(),
                   in_region(1, [](Graph& g) { g.writes = {{0, g.outputs[0]}}; }),
                   "a region writes");
  expect_malformed(looping_graph(), in_region(0, [](Graph& g) { g.outputs = {g.inputs[0]}; }),
                   "not one bool");
  expect_malformed(looping_graph(), in_region(1, [](Graph& g) { g.outputs = {g.inputs[1]}; }),
                   "a region's outputs");
}

TEST(Segments, only_what_a_size_needs_runs_before_it_and_views_never_cross) {
  const Graph graph = graph_of([](In x) {
    const Tensor unrelated = x[0].exp();
    const Tensor column = x[0].sin().unsqueeze(1);
    return Tensors{unrelated * column * item(column.sum())};
  });
  const detail::Segments segments = cut_into_segments(graph);
  ASSERT_EQ(segments.steps.size(), 2);
  const auto& first = std::get<Graph>(segments.steps[0]);
  EXPECT_THAT(to_string(first), ::testing::Not(::testing::HasSubstr("exp")));
  ASSERT_EQ(first.outputs.size(), 2);
  EXPECT_EQ(first.outputs[1].sizes(), Shape{3});
  EXPECT_THAT(to_string(segments.last.value_or(Graph())),
              ::testing::AllOf(::testing::HasSubstr("unsqueeze"),
                               ::testing::Not(::testing::HasSubstr("sin"))));
}

TEST(Segments, a_long_chain_needs_no_deep_stack) {
  const Graph graph = graph_of([](In x) {
    Tensor y = x[0];
    for (int i = 0; i < 5000; ++i) y = y.sin();
    return Tensors{y * item(y.sum())};
  });
  EXPECT_EQ(std::get<Graph>(cut_into_segments(graph).steps[0]).nodes.size(), 5001);
}

}  // namespace
}  // namespace taper::test
