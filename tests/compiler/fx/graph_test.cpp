#include <thread>

#include "taper/compiler/fx/state.h"
#include "taper/compiler/trace/make_graph.h"
#include "tests/compiler/fx/support.h"

namespace taper::test {
namespace {

using Kind = fx::Type::Kind;

fx::Type vector3() { return {DType::Float32, {3}}; }

TEST(Operators, G8_each_overload_has_its_schema) {
  const std::vector<Schema> found = fx::overloads("resize_as_");
  ASSERT_EQ(found.size(), 1);
  const auto& parameters = found[0].parameters;
  ASSERT_EQ(parameters.size(), 3);
  EXPECT_TRUE(parameters[0].name == "self" && parameters[0].is_written);
  EXPECT_TRUE(parameters[1].name == "the_template" && !parameters[1].is_written);
  EXPECT_FALSE(parameters[1].is_keyword_only);
  EXPECT_TRUE(parameters[2].name == "memory_format" && parameters[2].is_keyword_only);

  Names names;
  for (const Schema& schema : fx::overloads("aten::max")) names.push_back(schema.overload);
  EXPECT_THAT(names, ::testing::IsSupersetOf({"", "dim"}));
  EXPECT_EQ(to_string(fx::overloads("max.default").at(0)), "aten::max(Tensor self) -> Tensor");
  EXPECT_TRUE(fx::overloads("aten::ma").empty());
  EXPECT_EQ(fx::overloads("add.Scalar").at(0).overload, "Tensor");
}

TEST(Operators, resize_as_takes_the_sizes_and_the_format) {
  const Tensor x = resize_as_(zeros({1}), empty({2, 3, 4, 5}), MemoryFormat::ChannelsLast);
  EXPECT_EQ(x.strides(), Shape({60, 1, 15, 3}));
  EXPECT_EQ(resize_as_(zeros({1}).expand({6}), empty({6}), MemoryFormat::Contiguous).strides(),
            Shape{1});
}

TEST(Operators, G9_normalizing_names_arguments_and_fills_defaults) {
  const Tensor a = ones({3});
  const Tensor b = ones({3});
  EXPECT_EQ(fx::normalize("aten::add.Tensor", {a, b}).arguments,
            (fx::Keywords{{"self", a}, {"other", b}, {"alpha", 1}}));
  EXPECT_EQ(fx::normalize("max", {a}, {{"dim", 0}}).schema.overload, "dim");
  EXPECT_EQ(fx::normalize("conv2d", {a, b}, {{"padding", 2}}).arguments[4].second,
            fx::Argument({2, 2}));

  // A node is normalized as it is made, and keeps the types that it was given.
  const fx::Graph graph = fx::parse(R"(
    input %a: Tensor
    input %b: float32[3]
    %c: float32[3] = add(other=%b, self=%a)
    return %c)");
  EXPECT_EQ(graph.nodes()[0].argument("alpha"), 1);
  EXPECT_EQ(to_string(graph), R"(input %a: Tensor
input %b: float32[3]
%c: float32[3] = aten::add.Tensor(%a, %b, alpha=1)
return %c
)");
  EXPECT_EQ(to_string(graph.outputs()[0].type()), "float32[3]");
}

TEST(Operators, G9_an_ambiguous_call_lists_its_candidates) {
  const std::vector<Schema> candidates = {
      Schema::parse("my::blend.fast(Tensor self, Scalar t, int steps=1) -> Tensor"),
      Schema::parse("my::blend.exact(Tensor self, Scalar t, float eps=0.) -> Tensor"),
      Schema::parse("my::blend.Tensor(Tensor self, Tensor t) -> Tensor")};
  const Tensor x = ones({1});
  expect_error<ValueError>([&] { fx::normalize(candidates, {x, 0.5}); },
                           "ambiguous. Name one of these overloads:\n  " +
                               to_string(candidates[0]) + "\n  " + to_string(candidates[1]));
  EXPECT_EQ(fx::normalize(candidates, {x, 0.5, 2}).schema.overload, "fast");
  EXPECT_EQ(fx::normalize(candidates, {x, x}).schema.overload, "Tensor");
  expect_error<ValueError>([&] { fx::normalize(candidates, {x}); }, "-> Tensor: t is missing");
  expect_error<ValueError>([&] { fx::normalize("sin", {"x"}); }, "self takes Tensor, not \"x\"");
  expect_error<ValueError>([&] { fx::normalize("add.Tensor", {x, x, 2}); }, "at most 2 arguments");
  expect_error<ValueError>([&] { fx::normalize("sin", {x}, {{"self", x}}); }, "given twice");
  expect_error<ValueError>([&] { fx::normalize("sin.Tensor", {x}); }, "only aten::sin, ");
}

/// The type that the pass gives an element, once its untyped container has been given `type`.
std::string element_type(const fx::Type& type, const fx::Argument& key) {
  fx::Graph graph;
  const fx::Value container = graph.add_input("container");
  graph.set_outputs({graph.call("getitem", {container, key})});
  container.set_type(type);
  return to_string(fx::infer_types(graph).outputs()[0].type());
}

TEST(Types, G10_getitem_is_typed_from_its_parent) {
  const fx::Type pair = fx::Type::tuple({Kind::Tensor, Kind::Int});
  const fx::Type named = fx::Type::named_tuple({{"values", vector3()}, {"scale", Kind::Float}});
  EXPECT_EQ(element_type(pair, 1), "int");
  EXPECT_EQ(element_type(pair, -2), "Tensor");
  EXPECT_EQ(element_type(fx::Type::list_of(vector3()), 7), "float32[3]");
  EXPECT_EQ(element_type(fx::Type::tuple_of(Kind::Bool), 7), "bool");
  EXPECT_EQ(element_type(named, 0), "float32[3]");
  EXPECT_EQ(element_type(named, "scale"), "float");
  EXPECT_EQ(element_type(Kind::Any, 1), "any");
  expect_error<IndexError>([&] { element_type(pair, 2); },
                           "%getitem (prims::getitem): index 2 is out of range");
  expect_error<IndexError>([&] { element_type(named, "shift"); }, "no field \"shift\"");
}

TEST(Types, nested_inputs_run_and_are_checked) {
  const fx::Graph graph = fx::parse(R"(
    symbol n
    input %pair: tuple(values: float32[n], times: int)
    %values = getitem(%pair, "values")
    %times = getitem(%pair, 1)
    k = item(%times)
    %repeated = repeat(%values, [k])
    %scaled = mul(%repeated, n)
    return %scaled, %times)");
  const fx::Arguments results = fx::Interpreter(graph).run({{tensor({1.0, 2.0}), 2}});
  expect_values(results[0].tensor(), {2, 4, 2, 4});
  EXPECT_EQ(results[1], 2);
  expect_error<ShapeError>([&] { fx::Interpreter(graph).run({{ones({2}), 2.5}}); },
                           "%pair must be tuple(values: float32[n], times: int)");
  expect_round_trip(graph);
}

TEST(Building, types_each_node_and_runs_differentiably) {
  fx::Graph graph;
  const SymInt n = fx::symbol("n", 1);
  const fx::Value x = graph.add_input("x", {DType::Float32, {2 * n, 3}});
  const fx::Value w = graph.add_attribute("w", ones({4, 3}).requires_grad_());
  const fx::Value y = graph.call("aten::linear.default", {x, w});
  const fx::Node best = graph.call("max", {graph.call("view", {y, {n, 8}})}, {{"dim", 1}});
  graph.set_outputs(best.results());
  graph.verify();
  EXPECT_EQ(to_string(best.results()[1].type()), "int64[n]");

  const Tensor values = graph({arange(12.0).view({4, 3})})[0];
  expect_values(values, {12, 30});
  values.sum().backward();
  expect_values(graph.attribute("w").tensor().grad().sum(0), {12, 14, 16});
  expect_error<ShapeError>([&] { graph({ones({3, 3})}); }, "%x must be float32[2*n, 3]");
  expect_error<ValueError>([&] { graph({}); }, "takes 1 inputs, but got 0");
}

TEST(Building, a_refused_call_names_its_node_and_changes_nothing) {
  fx::Graph graph;
  const fx::Value x = graph.add_input("x", vector3());
  const std::string before = to_string(graph);
  expect_error<ShapeError>(
      [&] {
        graph.call("add", {x, ones({4})}, {}, {.name = "sum", .origin = {{"head", "model.py:7"}}});
      },
      "%sum (aten::add.Tensor) in head at model.py:7: ");
  expect_error<ValueError>([&] { graph.call("sin", {x}, {}, {.types = {{{DType::Int64, {3}}}}}); },
                           "gives float32[3], but the result's type is int64[3]");
  expect_error<ValueError>([&] { graph.call("sin", {fx::Graph().add_input("y")}); },
                           "%y belongs to another graph");
  expect_error<ValueError>([&] { graph.add_input("x"); }, "already has a value named \"x\"");
  expect_error<ValueError>([&] { graph.add_attribute("k", 3); }, "not 3");
  EXPECT_EQ(to_string(graph), before);
}

TEST(Building, regions_and_sizes_from_data) {
  fx::Graph graph;
  const fx::Value x = graph.add_input("x", vector3());
  const fx::Node found = graph.call("nonzero", {x});
  const SymInt count = found.symbols().at(0).to_int();
  const auto branch = [&](const char* op) {
    fx::Graph region;
    region.set_outputs({region.call(op, {region.add_input("y", vector3()), count})});
    return region;
  };
  graph.set_outputs(
      {graph.call("cond", {count > 1, {x}}, {}, {.regions = {branch("mul"), branch("sub")}})});
  graph.verify();
  expect_round_trip(graph);
  const auto compiled = compile(graph);
  for (const fx::TensorFunction& run : {fx::TensorFunction(graph), fx::TensorFunction(compiled)}) {
    expect_values(run({tensor({1.0, 0.0, 2.0})})[0], {2, 0, 4});
    expect_values(run({tensor({5.0, 0.0, 0.0})})[0], {4, -1, -1});
  }
  expect_error<ValueError>([&] { graph.nodes().back().regions()[0].add_input("z"); }, "clone()");
}

TEST(Building, in_place_operators_act_at_once) {
  const fx::Graph graph = fx::parse(R"(
    input %x: float32[2, 2]
    %row = select(%x, 0, 1)
    %same = mul_(%row, 3)
    %total = sum(%x, None)
    return %total)");
  const Tensor x = ones({2, 2});
  expect_values(graph({x})[0], {8});
  expect_values(compile(graph)({x})[0], {20});
  EXPECT_EQ(fx::trace(graph, {x}).writes().size(), 1);
}

TEST(Building, nesting_has_a_limit) {
  fx::Graph graph;
  fx::Type type;
  fx::Argument list;
  const auto nest_graph = [&] {
    fx::Graph outer;
    outer.add_attribute("inner", graph);
    graph = outer;
  };
  for (int depth = 0; depth < fx::max_nesting; ++depth) {
    nest_graph();
    type = fx::Type::list_of(type);
    list = fx::Arguments(1, list);
  }
  expect_round_trip(graph);
  expect_error<ValueError>(nest_graph, "nested more than 32 deep");
  expect_error<ValueError>([&] { fx::Type::list_of(type); }, "nested more than 32 deep");
  expect_error<ValueError>([&] { list = fx::Arguments(1, list); }, "nested more than 32 deep");
}

const char* const chain = R"(
    input %x: float32[3]
    %neg = neg(%x) in "block" at "model.cpp:3"
    %add = add(%neg, %neg)
    return %add, %neg)";

TEST(Editing, a_node_is_replaced_where_it_stands) {
  fx::Graph graph = fx::parse(chain);
  const fx::Graph original = graph.clone();
  const fx::Node neg = graph.nodes()[0];
  EXPECT_TRUE(neg.is("neg") && neg.is("aten::neg.default") && !neg.is("prims::neg"));
  EXPECT_EQ(neg.result().users(), fx::Nodes{graph.nodes()[1]});
  expect_error<ValueError>([&] { graph.erase(neg); }, "while it is used by %add");
  {
    const auto point = graph.inserting_before(neg);
    neg.result().replace_all_uses_with(graph.call("mul", {neg.argument("self"), -1}));
    graph.erase(neg);
    graph.call("cos", {graph.inputs()[0]});
  }
  graph.nodes().back().set_argument("alpha", 2);
  expect_graph(graph, R"(
    input %x: float32[3]
    %mul = mul(%x, -1)
    %cos = cos(%x)
    %add = add(%mul, %mul, alpha=2)
    return %add, %mul)");
  EXPECT_EQ(graph.nodes()[0].origin().location, "model.cpp:3");
  expect_error<ValueError>([&] { neg.result(); },
                           "%neg (aten::neg) in block at model.cpp:3 has been erased");
  expect_graph(original, chain);
}

TEST(Editing, a_node_is_put_after_a_value_and_types_follow_on_request) {
  fx::Graph graph = fx::parse(chain);
  const fx::Node neg = graph.nodes()[0];
  const auto point = graph.inserting_after(neg);
  neg.result().replace_all_uses_with(graph.call("to", {neg, DType::Float64}));
  expect_error<ValueError>([&] { graph.verify(); }, "%add (aten::add.Tensor): gives float64[3]");
  expect_graph(fx::infer_types(graph), R"(
    input %x: float32[3]
    %neg = neg(%x)
    %to = to(%neg, float64)
    %add: float64[3] = add(%to, %to)
    return %add, %to)");
}

TEST(Editing, a_use_before_its_definition_is_named) {
  fx::Graph graph = fx::parse(chain);
  graph.nodes()[0].result().replace_all_uses_with(graph.call("cos", {graph.inputs()[0]}));
  const char* fault = "%add (aten::add.Tensor): a value is used before it is defined";
  expect_error<ValueError>([&] { graph.clone().verify(); }, fault);
  expect_error<ValueError>([&] { graph({ones({3})}); }, fault);
  expect_error<ValueError>([&] { graph = fx::eliminate_dead_code(graph); }, fault);
}

TEST(Interpreter, a_subclass_watches_and_replaces_steps) {
  struct Swapper : fx::Interpreter {
    using Interpreter::Interpreter;
    fx::Arguments run_node(const fx::Node& node, const fx::Arguments& arguments) override {
      seen.push_back(node.schema().name);
      return node.is("neg") ? arguments : Interpreter::run_node(node, arguments);
    }
    Names seen;
  };
  Swapper swapper(fx::parse(chain));
  expect_values(swapper.run({ones({3})})[0].tensor(), {2, 2, 2});
  EXPECT_EQ(swapper.seen, (Names{"neg", "add"}));
}

TEST(Interpreter, an_error_keeps_its_class_and_names_the_node) {
  fx::Graph graph = fx::parse(R"(
    input %i: int64[1]
    attribute %table: float32[2]
    %row = index_select(%table, 0, %i) in "embed"
    return %row)");
  expect_error<ValueError>([&] { graph({tensor({0})}); }, "%table holds nothing");
  expect_error<ValueError>([&] { graph.set_attribute("table", ones({3})); }, "is float32[2]");
  graph.set_attribute("table", ones({2}));
  expect_error<IndexError>([&] { graph({tensor({2})}); },
                           "%row (aten::index_select) in embed: index 2 is out of range");
}

TEST(Interpreter, a_size_outside_its_range_names_its_input) {
  const fx::Graph graph = fx::parse("symbol n in [2, 4]\n input %x: float32[n]\n return %x");
  expect_error<ValueError>([&] { graph({ones({5})}); }, "%x: n is 5, outside its range [2, 4]");
}

TEST(Interpreter, takes_any_strides_and_many_threads) {
  const fx::Graph graph = fx::trace([](In x) { return nonzero(x.flatten() > 0); }, {ones({2, 2})});
  std::vector<std::jthread> threads;
  for (int i = 0; i < 3; ++i) {
    threads.emplace_back(
        [&] { expect_values(graph({tensor({0.0, 1.0, 0.0, 0.0}, {2, 2}).t()})[0], {2}); });
  }
}

TEST(Graphs, are_the_compilers_own) {
  const detail::Graph ir =
      detail::make_graph([](const Tensors& x) { return Tensors{cos(sin(x[0]))}; }, {ones({2})})
          .graph;
  const auto back = detail::ir_of(fx::eliminate_dead_code(detail::graph_from(ir)));
  verify(*back);
  EXPECT_TRUE(back->outputs[0].is_same(ir.outputs[0]));
}

}  // namespace
}  // namespace taper::test
