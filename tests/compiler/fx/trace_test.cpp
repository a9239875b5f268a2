#include "tests/compiler/fx/support.h"

namespace taper::test {
namespace {

using ::testing::Contains;
using ::testing::EndsWith;
using ::testing::IsSupersetOf;
using ::testing::Not;

struct Mlp : nn::Module {
  nn::Child<nn::Sequential> layers = register_module(
      "layers", nn::Sequential(nn::Linear(3, 4), nn::Lambda(relu), nn::Linear(4, 2)));

  Tensor operator()(In x) const { return layers(x).tanh(); }
};

auto leaves(const std::string& wanted) {
  return [wanted](const nn::Module& /*module*/, const std::string& path) { return path == wanted; };
}

TEST(Trace, G1_one_tracer_records_operators_and_their_gradients) {
  expect_graph(fx::trace([](In x) { return sin(x) + 1; }, {ones({3})}, {.names = {"x"}}), R"(
    input %x: float32[3]
    %sin = aten::sin(%x)
    %add = aten::add.Tensor(%sin, 1)
    return %add)");

  const Tensor x = tensor({0.0, 1.0}).requires_grad_();
  const fx::Graph slope = fx::trace([](In y) { return grad({sum(sin(y))}, {y}); }, {x});
  EXPECT_THAT(operators_of(slope), IsSupersetOf({"aten::cos", "aten::mul.Tensor"}));
  expect_values(slope({x})[0], {1, std::cos(1.0)});
}

TEST(Trace, G2_modules_are_traced_through_and_share_their_parameters) {
  const nn::Linear layer(3, 2);
  const Tensor x = randn({4, 3});
  const fx::Graph graph = fx::trace(layer, {x}, {.keep = {"t", "addmm"}});
  EXPECT_EQ(operators_of(graph), (Names{"aten::t", "aten::addmm"}));
  EXPECT_THAT(names_of(graph.attributes()), ::testing::UnorderedElementsAre("weight", "bias"));
  EXPECT_TRUE(graph.attribute("weight").tensor().is_same(layer.weight));
  EXPECT_EQ(operators_of(fx::trace(layer, {x})),
            (Names{"aten::permute", "prims::matmul", "aten::add.Tensor"}));

  layer.weight->detach().mul_(2);
  expect_close(graph({x})[0], layer(x));
  graph({x})[0].sum().backward();
  expect_values(layer.bias->grad(), {4, 4});
}

TEST(Trace, G3_a_decomposition_takes_an_operators_place) {
  const fx::Function negate = [](const fx::Arguments& a) -> fx::Arguments {
    return {a[0].tensor() * -1};
  };
  const fx::TraceOptions options{.decompositions = {{"neg", negate}}};
  const fx::Graph graph = fx::trace([](In x) { return -x; }, {ones({2})}, options);
  EXPECT_EQ(operators_of(graph), Names{"aten::mul.Tensor"});
  expect_values(graph({tensor({1.0, -2.0})})[0], {-1, 2});

  const auto slope = [](In x) { return grad({cos(x).sum()}, {x}); };
  const Tensor x = ones({2}).requires_grad_();
  EXPECT_THAT(operators_of(fx::trace(slope, {x})), Contains("aten::neg"));
  EXPECT_THAT(operators_of(fx::trace(slope, {x}, options)), Not(Contains("aten::neg")));
}

TEST(Trace, a_decomposition_may_call_its_own_operator_but_must_keep_its_type) {
  const auto trace_with = [](Tensor (*body)(In)) {
    const fx::Function function = [=](const fx::Arguments& a) {
      return fx::Arguments{body(a[0].tensor())};
    };
    return fx::trace([](In x) { return sin(x); }, {ones({2})},
                     {.decompositions = {{"sin", function}}});
  };
  EXPECT_EQ(operators_of(trace_with([](In x) { return -sin(-x); })),
            (Names{"aten::neg", "aten::sin", "aten::neg"}));
  expect_error<TraceError>([&] { trace_with([](In x) { return x.sum(); }); },
                           "sin: the decomposition does not give");
}

TEST(Trace, G3_a_leaf_module_stays_one_node) {
  const Mlp model;
  const Tensor x = randn({5, 3});
  const fx::Graph graph = fx::trace(model, {x}, {.is_leaf = leaves("layers")});
  expect_graph(graph, R"(
    input %input: float32[5, 3]
    attribute %layers: object
    %call: float32[5, 2] = prims::call(%layers, %input)
    %tanh = aten::tanh(%call)
    return %tanh)");
  expect_close(graph({x})[0], model(x));
  expect_close(grad({compile(graph)({x})[0].sum()}, model.parameters())[0],
               grad({model(x).sum()}, model.parameters())[0]);
}

TEST(Trace, G3_a_hook_sees_each_node_as_it_is_made) {
  std::string stage;
  const auto function = [&](In x) {
    stage = "first";
    const Tensor y = sin(x);
    stage = "second";
    return cos(y);
  };
  const auto tag = [&](const Schema& op, fx::Tags& tags) { tags[op.name] = stage; };
  const fx::Nodes nodes = fx::trace(function, {ones({2})}, {.on_node = tag}).nodes();
  EXPECT_EQ(nodes[0].origin().tags, (fx::Tags{{"sin", "first"}}));
  EXPECT_EQ(nodes[1].origin().tags, (fx::Tags{{"cos", "second"}}));
}

TEST(Trace, G4_fake_tracing_allocates_no_data) {
  constexpr int64_t huge = 1 << 20;
  const fx::Nodes nodes = fx::trace([] { return ones({huge, huge}).sum(0); }, {}).nodes();
  ASSERT_EQ(nodes.size(), 2);
  const fx::Type type = nodes[0].result().type();
  EXPECT_EQ(type.sizes(), Shape({huge, huge}));
  EXPECT_EQ(type.strides(), Shape({huge, 1}));
  EXPECT_EQ(type.dtype(), DType::Float32);
  EXPECT_EQ(nodes[1].result().type().sizes(), Shape{huge});
  const fx::Graph turned = fx::trace([](In x) { return x.t(); }, {fx::fake({huge, 2 * huge})});
  EXPECT_EQ(turned.outputs()[0].type().strides(), Shape({1, 2 * huge}));
}

TEST(Trace, G4_what_has_no_shape_rule_is_named_unless_it_may_really_run) {
  const fx::Function ends = fx::wrap("ends", [](const fx::Arguments& a) -> fx::Arguments {
    const std::vector<float> values = a[0].tensor().to_vector<float>();
    return {tensor({values.front(), values.back()})};
  });
  const auto function = [&](In x) { return ends({x})[0].tensor() * 2; };
  expect_error<TraceError>([&] { fx::trace(function, {ones({5})}); }, "ends has no shape rule");
  const fx::Graph graph = fx::trace(function, {ones({5})}, {.fall_back_to_real = true});
  EXPECT_EQ(to_string(graph.outputs()[0].type()), "float32[2]");
  expect_values(graph({arange(5.0)})[0], {0, 8});
}

TEST(Trace, G5_branching_on_data_is_an_error_in_each_kind_of_trace) {
  const auto branch = [](In x) { return (sum(x) > 0).item<bool>() ? x : -x; };
  expect_error<TraceError>([&] { fx::trace(branch, {ones({3})}); }, "data-dependent");
  expect_error<TraceError>([&] { fx::trace(branch, {fx::fake({3})}); }, "data-dependent");
  expect_error<TraceError>([&] { fx::trace(branch, {ones({3})}, {.shapes = {{Dim("n")}}}); },
                           "data-dependent");
}

TEST(Trace, G6_tensors_and_objects_become_attributes_once_and_numbers_stay_inline) {
  const Tensor c = tensor({1.0, 2.0}, DType::Float64);
  const fx::Graph graph = fx::trace([&](In x) { return (x * c + c).to(DType::Int32) * 3; },
                                    {ones({2})}, {.keep = {"to"}});
  expect_graph(graph, R"(
    input %input: float32[2]
    attribute %constant: float64[2]
    %mul = aten::mul.Tensor(%input, %constant)
    %add = aten::add.Tensor(%mul, %constant)
    %to = aten::to.dtype(%add, int32)
    %mul_1 = aten::mul.Tensor(%to, 3)
    return %mul_1)");
  EXPECT_TRUE(graph.attribute("constant").tensor().is_same(c));

  struct Gain {
    double value;
  };
  const auto gain = std::make_shared<Gain>(3.0);
  const fx::Function scale = fx::wrap("scale", [](const fx::Arguments& a) -> fx::Arguments {
    return {a[0].tensor() * a[1].object<Gain>().value + a[2].number()};
  });
  const fx::Graph calls = fx::trace(
      [&](In x) { return scale({scale({x, gain, 1})[0], gain, 2})[0].tensor(); }, {ones({1})});
  EXPECT_EQ(names_of(calls.attributes()), (Names{"scale", "constant"}));
  EXPECT_EQ(calls.attribute("constant"), gain);
  expect_values(calls({ones({1})})[0], {14});
}

TEST(Trace, G7_a_literal_is_fresh_on_each_run) {
  const Tensor x = ones({2}, DType::Int64);
  const fx::Graph graph = fx::trace([](In y) -> Tensor { return tensor({1, 2}).add_(y); }, {x});
  for (int run = 0; run < 3; ++run) expect_values(graph({x})[0], {2, 3});

  const fx::Graph bare = fx::trace([] { return tensor({1, 2}); }, {});
  bare({})[0].zero_();
  expect_values(bare({})[0], {1, 2});
}

TEST(Trace, nodes_know_their_module_and_line) {
  const Mlp model;
  const auto function = [&](In x) { return model(x) * 2; };
  const int line = __LINE__ - 1;
  const fx::Graph graph = fx::trace(function, {ones({1, 3})}, {.keep = {"linear"}});
  Names paths;
  for (const fx::Node& node : graph.nodes()) paths.push_back(node.origin().module_path);
  EXPECT_EQ(paths, (Names{"layers.0", "layers.1", "layers.2", "", ""}));
  EXPECT_THAT(graph.nodes().back().origin().location,
              EndsWith("trace_test.cpp:" + std::to_string(line)));
  EXPECT_THAT(names_of(graph.attributes()), Contains("layers.2.bias"));
  expect_round_trip(graph);

  const fx::Nodes again = fx::trace(graph, {ones({1, 3})}).nodes();
  EXPECT_EQ(again.front().origin().module_path, "layers.0");
  EXPECT_EQ(again.back().origin().location, graph.nodes().back().origin().location);
}

TEST(Trace, a_path_follows_the_tree_and_not_the_calls) {
  nn::Module root;
  const auto list = root.register_module("list", nn::ModuleList<nn::Layer>());
  list->append(nn::Linear(1, 1));
  (*list)[0] = nn::Sequential(nn::Lambda(relu));
  const fx::Graph graph = fx::trace([&](In x) { return (*list)[0](x); }, {ones({1})});
  EXPECT_EQ(graph.nodes()[0].origin().module_path, "list.0.0");
}

TEST(Trace, symbolic_sizes_carry_their_assumptions_as_checks) {
  const auto function = [](In x) { return x.size(0) > 2 ? x.view({x.size(0) * 2, -1}) : x; };
  const fx::Graph graph = fx::trace(function, {ones({3, 4})}, {.shapes = {{Dim("n", 1, 8)}}});
  EXPECT_EQ(graph({ones({5, 4})})[0].sizes(), Shape({10, 2}));
  expect_error<ShapeError>([&] { graph({ones({2, 4})}); }, "it needs n >= 3");
  expect_error<ValueError>([&] { graph({ones({9, 4})}); }, "n is 9, outside its range [1, 8]");
  expect_error<ShapeError>([&] { graph({ones({5, 3})}); }, "must be float32[n, 4]");
  expect_error<ShapeError>(
      [&] { fx::trace(function, {ones({3, 4})}, {.shapes = {{2 * Dim("n")}}}); }, "does not fit");
  expect_round_trip(graph);
}

TEST(Trace, a_graph_draws_what_eager_code_would) {
  const auto function = [](In x) {
    rand({1});
    const Tensor noisy = cond(x.sum() > 0, [&] { return dropout(x, 0.5); }, [&] { return x; });
    return dropout(noisy + randn({16}), 0.5);
  };
  const auto seeded = [](const auto& run) {
    manual_seed(3);
    return run({ones({16})})[0];
  };
  const Tensor expected = seeded([&](const Tensors& x) { return Tensors{function(x[0])}; });
  const fx::Graph graph = fx::trace(function, {ones({16})});
  expect_close(seeded(graph), expected);
  expect_close(seeded(compile(graph)), expected);
  expect_close(seeded(fx::parse(to_string(graph))), expected);
  expect_close(seeded(fx::eliminate_dead_code(fx::eliminate_common_subexpressions(graph))),
               expected);
  EXPECT_NE(graph({ones({16})})[0].to_vector<float>(), expected.to_vector<float>());
}

TEST(Trace, control_flow_and_sizes_from_data_run_and_parse_back) {
  const auto function = [](In x) {
    const Tensor kept = masked_select(x, x > 0);
    return while_loop([](const Tensors& s) { return s[0].sum() < 20; },
                      [&](const Tensors& s) { return Tensors{s[0] * 2 + kept}; }, {kept});
  };
  const Tensor x = tensor({1.0, -1.0, 2.0});
  for (const Names& keep : {Names{}, Names{"masked_select"}}) {
    const fx::Graph graph = fx::trace(function, {zeros({3})}, {.keep = keep});
    expect_round_trip(graph);
    expect_values(fx::parse(to_string(graph))({x})[0], {7, 14});
    expect_values(compile(graph)({x})[0], {7, 14});
  }
}

TEST(Trace, a_leaf_may_lie_in_a_branch) {
  const Mlp model;
  const auto function = [&](In x) {
    return cond(x.sum() > 0, [&] { return model(x); }, [&] { return zeros({1, 2}); });
  };
  const fx::Graph graph = fx::trace(function, {ones({1, 3})}, {.is_leaf = leaves("layers")});
  graph.verify();
  expect_round_trip(graph);
  expect_close(graph({ones({1, 3})})[0], model(ones({1, 3})));
}

TEST(Trace, writes_happen_when_the_graph_runs) {
  const Tensor total = zeros({2});
  const auto function = [&](In x, In y) {
    const Tensor old = x.clone();
    total.add_(x.copy_(y));
    y.copy_(old);
  };
  const Tensor x = tensor({1.0, 2.0});
  const Tensor y = tensor({3.0, 4.0});
  const fx::Graph graph = fx::trace(function, {x, y}, {.names = {"x", "y"}});
  expect_values(total, {0, 0});
  graph({x, y});
  expect_values(cat({x, y, total}), {3, 4, 1, 2, 3, 4});
  expect_error<ValueError>([&] { graph({x, x}); }, "overlap");
  expect_round_trip(graph);
}

TEST(Trace, a_training_module_updates_its_buffers_as_a_leaf_or_not) {
  for (const char* leaf : {"", "0"}) {
    const nn::Sequential model(nn::BatchNorm1d(1));
    const Tensor x = tensor({1.0, 3.0}, {2, 1});
    const fx::Graph graph = fx::trace(model, {x}, {.is_leaf = leaves(leaf)});
    graph({x})[0].sum().backward();
    expect_values(model.attribute("0.running_mean"), {0.2});
    EXPECT_FALSE(model.attribute("0.running_mean")->requires_grad());
  }
}

TEST(Trace, results_that_were_apart_stay_apart) {
  const auto function = [](In x) { return Tensors{sin(x), sin(x), zeros_like(x).copy_(x), x.t()}; };
  const Tensor x = ones({2, 2});
  const Tensors y = fx::trace(function, {x})({x});
  EXPECT_FALSE(y[0].is_alias_of(y[1]));
  EXPECT_FALSE(y[2].is_alias_of(x));
  EXPECT_TRUE(y[3].is_alias_of(x));

  const fx::Graph twice = fx::trace([](In a, In b) { return a - b; }, {x, x});
  expect_values(twice({x, x * 3})[0], {-2, -2, -2, -2});
}

TEST(Trace, what_a_graph_cannot_hold_is_refused) {
  const auto refuses = [](const auto& function, const fx::TraceOptions& options, const char* why) {
    expect_error<TraceError>([&] { fx::trace(function, {ones({2, 3})}, options); }, why);
  };
  const Mlp model;
  refuses([](In x) { x.t_(); }, {}, "changes the sizes or strides of %input");
  refuses([&](In x) { model(x).sum().backward(); }, {}, "calls backward()");
  refuses([](In x) { x.flatten().add_(1); }, {.keep = {"flatten"}},
          "an alias, which is then written");
  const fx::TraceOptions opaque{.is_leaf = leaves("layers")};
  refuses([&](In x) { return grad({model(x).sum()}, model.parameters()); }, opaque,
          "layers stays one node");
  refuses([&](In x) { return model(x + model.parameters()[0].detach().zero_().sum()); }, opaque,
          "shares a tensor");
  expect_error<ValueError>([] { fx::trace([](In x) { return x; }, {}); },
                           "does not take 0 tensors");
  expect_error<ValueError>([] { fx::trace([] {}, {}, {.keep = {"sine"}}); },
                           "no operator \"sine\"");
}

TEST(GraphModule, is_a_module_with_the_graphs_tensors) {
  const Mlp model;
  const Tensor x = randn({2, 3});
  const nn::GraphModule module(fx::trace(model, {x}));
  EXPECT_EQ(module.parameters().size(), 4);
  const auto compiled = compile([&](In y) { return module({y})[0]; });
  expect_close(compiled(x), model(x));

  module.attribute("layers.2.weight") = nn::Parameter(zeros({2, 4}));
  expect_close(compiled(x)[0], model.attribute("layers.2.bias")->tanh());
  compiled(x).sum().backward();
  EXPECT_TRUE(module.attribute("layers.2.weight")->grad().defined());
}

}  // namespace
}  // namespace taper::test
