// The samples of docs/graphs.md.

#include <iostream>

#include "tests/manual/support.h"

namespace manual {
namespace {

TEST(GraphsPage, tracing_editing_printing_and_compiling) {
  ::testing::internal::CaptureStdout();
  auto graph = fx::trace([](const Tensor& x) { return -sin(x); }, {ones({3})}, {.names = {"x"}});
  for (const fx::Node& node : graph.nodes()) {
    if (!node.is("neg")) continue;
    const auto point = graph.inserting_before(node);
    node.result().replace_all_uses_with(graph.call("mul", {node.argument("self"), -1}));
    graph.erase(node);
  }
  graph.verify();
  std::cout << graph;
  Tensor y = compile(graph)({ones({3})})[0];
  EXPECT_EQ(::testing::internal::GetCapturedStdout(), shown_in("graphs.md", "input %x") + '\n');
  expect_close(y, -sin(ones({3})));
}

TEST(GraphsPage, building) {
  fx::Graph graph;
  const SymInt n = fx::symbol("n");
  const fx::Value x = graph.add_input("x", {DType::Float32, {n, 3}});
  const fx::Value w = graph.add_attribute("head.weight", randn({4, 3}).requires_grad_());
  const fx::Value y = graph.call("aten::linear.default", {x, w});
  graph.set_outputs(graph.call("max", {y}, {{"dim", 1}}).results());
  nn::GraphModule module(graph);  // Has the parameter "head.weight".
  const auto [name, weight] = module.named_parameters().at(0);
  EXPECT_EQ(name, "head.weight");
  expect_close(module({eye(3)})[0], weight.amax(0));
}

TEST(GraphsPage, text_written_by_hand) {
  fx::Graph graph = fx::parse(shown_in("graphs.md", "symbol n"));
  graph.set_attribute("w", ones({3}));
  const Tensor x = ones({2, 3});
  expect_close(graph({x})[0], full({2, 3}, 3.0));
  expect_close(x, full({2, 3}, 3.0));
}

TEST(GraphsPage, a_pattern_with_symbols) {
  fx::Graph graph = fx::trace([](const Tensor& x) { return x + 2 + 3; }, {arange(2)});
  const std::string head = "symbol a\n symbol b\n input %x\n";
  const fx::Graph twice = fx::parse(head + "%y = add(%x, a)\n %z = add(%y, b)\n return %z");
  const fx::Graph once = fx::parse(head + "%z = add(%x, a + b)\n return %z");
  graph = fx::replace_pattern(graph, twice, once);
  EXPECT_EQ(graph.nodes().size(), 1);
  expect_values(graph({arange(2)})[0], {5, 6});
}

}  // namespace
}  // namespace manual
