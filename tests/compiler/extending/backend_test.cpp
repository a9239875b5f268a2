// Passes, back ends and stopping early. Uses only what a user can.

#include <taper/taper.h>

#include "tests/support/expect.h"
#include "tests/support/leaf.h"

namespace taper::test {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;

/// Keeps the text of each graph, and interprets it.
fx::Compiler recording_to(std::vector<std::string>& texts) {
  return [&texts](const fx::Graph& graph) {
    texts.push_back(to_string(graph));
    return graph;
  };
}

/// Puts `make(graph, argument)` in place of each sine.
fx::Pass replacing_sin(std::function<fx::Value(fx::Graph&, const fx::Argument&)> make) {
  return [make = std::move(make)](fx::Graph graph) {
    for (const fx::Node& node : graph.nodes()) {
      if (!node.is("sin")) continue;
      const auto here = graph.inserting_before(node);
      node.result().replace_all_uses_with(make(graph, node.arguments()[0]));
      graph.erase(node);
    }
    return graph;
  };
}

Tensor sum_of_sines(const Tensor& x) { return sin(x).sum(); }

TEST(AotFunction, hands_each_graph_to_its_compiler_once_and_when_needed) {
  std::vector<std::string> forward;
  std::vector<std::string> backward;
  const auto f =
      aot_function(sum_of_sines, recording_to(forward), recording_to(backward), {.names = {"x"}});
  const Tensor x = leaf({0.5, 2});
  const Tensor y = f(x);
  EXPECT_THAT(forward, ElementsAre(AllOf(HasSubstr("aten::sin(%x)"), Not(HasSubstr("cos")))));
  EXPECT_TRUE(backward.empty());
  y.backward();
  f(x).backward();
  expect_close(y, sum_of_sines(x));
  expect_close(x.grad(), 2 * cos(x));
  EXPECT_EQ(forward.size(), 1);
  EXPECT_THAT(backward, ElementsAre(AllOf(HasSubstr("input %grad"), HasSubstr("aten::cos(%x)"))));
}

TEST(AotFunction, runs_what_the_compilers_return) {
  const auto f = aot_function(sum_of_sines, {}, [](const fx::Graph&) {
    // Made while the backward pass is being traced, which must not capture it.
    const Tensor answer = arange(2, DType::Float64) + 7;
    EXPECT_EQ(answer[1].item<double>(), 8);
    return [answer](const Tensors&) { return Tensors{answer}; };
  });
  const Tensor x = leaf({0, 0});
  grad(f(x), x).zero_();
  expect_values(grad(f(x), x), {7, 8});
}

struct Route {
  std::string name;
  CompileOptions options;
};

void PrintTo(const Route& route, std::ostream* out) { *out << route.name; }

class EveryRoute : public ::testing::TestWithParam<Route> {};

INSTANTIATE_TEST_SUITE_P(
    Options, EveryRoute,
    ::testing::Values(
        Route{"tracing", {.stop_after = CompileStage::Tracing}},
        Route{"autograd", {.stop_after = CompileStage::Autograd}},
        Route{"fusion", {.stop_after = CompileStage::Fusion}},
        Route{"passes",
              {.passes = {fx::eliminate_common_subexpressions, fx::eliminate_dead_code,
                          [](const fx::Graph& graph) { return fx::fold_constants(graph); }}}},
        Route{"backend", {.backend = [](const fx::Graph& graph) { return compile(graph); }}}),
    ::testing::PrintToStringParamName());

TEST_P(EveryRoute, trains_like_eager_mode_on_changing_sizes) {
  const auto train = [](const std::optional<CompileOptions>& options) {
    manual_seed(1);
    const nn::Sequential model(nn::Linear(4, 6), nn::LayerNorm(6), nn::Dropout(0.25));
    optim::AdamW optimizer(model.parameters());
    std::function step = [&](const Tensor& x, const Scalar& weight) {
      optimizer.zero_grad();
      Tensor loss = (gelu(model(x.t())) * weight).softmax(-1).square().mean();
      loss.backward();
      optimizer.step();
      return loss.detach();
    };
    if (options) step = compile(step, *options);
    Tensors results;
    for (const int64_t n : {3, 5, 8}) results.push_back(step(randn({4, n}), 0.5 * n));
    for (const Tensor& parameter : model.parameters()) results.push_back(parameter.detach());
    return results;
  };
  const Tensors expected = train({});
  const Tensors actual = train(GetParam().options);
  for (size_t i = 0; i < expected.size(); ++i) expect_close(actual[i], expected[i]);
}

TEST_P(EveryRoute, differentiates_twice) {
  const auto f =
      compile([](const Tensors& in) { return Tensors{tanh(matmul(in[0], in[0].t())) * 2}; },
              GetParam().options);
  gradcheck(f, {random_leaf({2, 3})});
  gradgradcheck(f, {random_leaf({2, 3})});
}

TEST_P(EveryRoute, keeps_writes_layouts_and_separate_memory) {
  const auto f = compile(
      [](const Tensor& a, const Tensor& b) {
        const Tensor old = a.clone();
        a.copy_(b);
        b.copy_(old);
        return std::array{old, old.clone(), b.expand({2, 2}).t() + 0};
      },
      GetParam().options);
  const Tensor both = arange(4, DType::Float32);
  const Tensor b = tensor({8.0, 9.0});
  const auto results = f(both.slice(0, 1, {}, 2), b);
  expect_values(both, {0, 8, 2, 9});
  expect_values(b, {1, 3});
  results[0].zero_();
  expect_values(results[1], {1, 3});
  expect_values(results[2], {1, 1, 3, 3});
  EXPECT_EQ(results[2].strides(), (b.expand({2, 2}).t() + 0).strides());
}

TEST_P(EveryRoute, follows_branches_sizes_from_data_and_errors) {
  const auto f = [](const Tensor& x, const Tensor& at) {
    const Tensor total = masked_select(x, x > 0).square().sum() + index_select(x, 0, at).sum();
    return cond(total > 5, [&] { return sin(total); }, [&] { return total * 2; });
  };
  const auto compiled = compile(f, GetParam().options);
  const Tensor at = tensor({0});
  for (const Tensor& x : {leaf({1, -2, 3}), leaf({-1, 0.5, -3}), leaf({-1, -1, -1})}) {
    expect_close(compiled(x, at), f(x, at));
    expect_close(grad(compiled(x, at), x), grad(f(x, at), x));
  }
  expect_error<IndexError>([&] { compiled(leaf({1, 2, 3}), tensor({3})); }, "3");
}

TEST(StopAfter, leaves_out_the_later_stages) {
  const auto steps_for = [](CompileStage stage) {
    const auto f = compile([](const Tensor& x) { return sin(sin(x)); }, {.stop_after = stage});
    const Tensor x = leaf({1, 2});
    const Tensor seed = ones_like(x);
    std::vector<std::string> names;
    for (const auto& event : profile([&] { grad(f(x), x, {.grad_outputs = {seed}}); }).events)
      names.push_back(event.name);
    return names;
  };
  EXPECT_EQ(std::ranges::count(steps_for(CompileStage::Tracing), "sin"), 2);
  EXPECT_EQ(std::ranges::count(steps_for(CompileStage::Autograd), "sin"), 3);
  EXPECT_THAT(steps_for(CompileStage::Codegen), ElementsAre("sin", "sin, cos, mul"));
}

TEST(Passes, may_add_composites_and_attributes_which_then_fuse) {
  const Tensor gain = tensor({2.0});
  const auto f = compile(
      [](const Tensor& x) { return sin(x) + 1; },
      {.dynamic = Dynamic::Always, .passes = {replacing_sin([&](fx::Graph& graph, const auto& x) {
                                     return graph.call("mul", {graph.call("silu", {x}), gain});
                                   })}});
  const Tensor x = randn({5});
  expect_close(f(x), silu(x) * 2 + 1);
  gain.fill_(3);
  const Tensor longer = randn({9});
  expect_close(f(longer), silu(longer) * 3 + 1);
  EXPECT_EQ(profile([&] { f(x); }).events.size(), 1);
  EXPECT_EQ(f.compile_count(), 1);
}

TEST(Passes, are_traced_again_for_sizes_that_their_graph_treats_differently) {
  const fx::Function by_size = [](const fx::Arguments& in) {
    const Tensor x = in[0].tensor();
    return fx::Arguments{x.size(0) > 4 ? x + 100 : x + 1};
  };
  const auto f = compile(
      [](const Tensor& x) { return sin(x); },
      {.dynamic = Dynamic::Always, .passes = {replacing_sin([&](fx::Graph& graph, const auto& x) {
                                     return graph.call("prims::call", {by_size, x}, {},
                                                       {.types = {{x.value().type()}}});
                                   })}});
  expect_values(f(zeros({2})), {1, 1});
  expect_values(f(zeros({5})), {100, 100, 100, 100, 100});
  expect_values(f(zeros({3})), {1, 1, 1});
}

TEST(Passes, run_in_order_before_the_back_end_and_see_module_paths) {
  const nn::Sequential model(nn::Lambda([](const Tensor& x) { return sin(x); }));
  std::vector<std::string> seen;
  const auto to_cos = replacing_sin([](fx::Graph& g, const auto& x) { return g.call("cos", {x}); });
  const fx::Pass note = [&](const fx::Graph& graph) {
    const fx::Node node = graph.nodes().at(0);
    seen.push_back(node.schema().name + " in " + node.origin().module_path);
    return graph;
  };
  const auto f = compile([&](const Tensor& x) { return model(x); },
                         {.passes = {to_cos, note}, .backend = recording_to(seen)});
  expect_values(f(zeros({1})), {1});
  EXPECT_THAT(seen, ElementsAre("cos in 0", HasSubstr("aten::cos")));
}

TEST(Passes, are_blamed_for_changing_the_signature) {
  const auto expect_blame = [](const fx::Pass& pass, const std::string& message) {
    const auto f = compile([](const Tensor& x) { return sin(x); }, {.passes = {pass}});
    expect_error<ValueError>([&] { f(ones({3})); }, message);
  };
  expect_blame([](const fx::Graph&) { return fx::Graph(); },
               "passes[0] returned a graph with 0 inputs and 0 outputs for one with 1 and 1");
  expect_blame(
      replacing_sin([](fx::Graph& g, const auto& x) { return g.call("sum", {x, Shape{0}}); }),
      "the passes gave float32[] as output 0, which must be float32[3]");
  expect_blame(replacing_sin([](fx::Graph& g, const auto& x) { return g.call("cos_", {x}); }),
               "changes its input 0 in place");
  expect_error<ValueError>([] { compile([] {}, {.passes = {fx::Pass()}}); }, "passes[0]");
}

TEST(Backend, is_blamed_for_wrong_results) {
  const auto expect_blame = [](const fx::TensorFunction& function, const std::string& message) {
    const auto f = compile(sum_of_sines, {.backend = [=](const fx::Graph&) { return function; }});
    expect_error<ValueError>([&] { f(ones({3})); }, message);
  };
  expect_blame({}, "a back end returned an empty function");
  expect_blame([](const Tensors&) { return Tensors(); }, "gave 0 outputs for a graph that has 1");
  expect_blame([](const Tensors& in) { return in; },
               "float32[3] as output 0, which must be float32[]");
  expect_blame([](const Tensors&) { return Tensors(1); }, "an undefined tensor");
}

}  // namespace
}  // namespace taper::test
