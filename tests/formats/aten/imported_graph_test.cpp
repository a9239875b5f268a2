#include "taper/formats/aten/imported_graph.h"

#include "tests/support/expect.h"
#include "tests/support/leaf.h"

namespace taper::detail::aten {
namespace {

using test::expect_error;
using test::expect_values;
using test::leaf;

Value name(std::string text) { return {Name{std::move(text)}}; }
Value number(const Scalar& value) { return {value}; }
Value list(Values items) { return {std::move(items)}; }
Value subgraph(Graph graph) { return {std::make_shared<const Graph>(std::move(graph))}; }

Call call(Value result, std::string target, Values arguments,
          decltype(Call::keywords) keywords = {}) {
  return {std::move(target), std::move(arguments), std::move(keywords), std::move(result)};
}

// NOLINTBEGIN(bugprone-throwing-static-initialization)
const Value x = name("x");
const Value y = name("y");
const Value z = name("z");
// NOLINTEND(bugprone-throwing-static-initialization)

/// A graph from x to y.
Graph unary(std::vector<Call> calls) { return {{"x"}, std::move(calls), {y}}; }

std::function<Tensor(const Tensor&)> function_of(const Graph& graph) {
  return [program = ImportedGraph(graph)](const Tensor& in) { return program({{in}})[0].tensor(); };
}

/// Checks the result and the gradient of its sum, eagerly and compiled.
void expect_graph(const Graph& graph, const std::vector<Scalar>& input,
                  const std::vector<double>& result, const std::vector<double>& gradient) {
  const auto eager = function_of(graph);
  for (const auto& function : {eager, decltype(eager)(compile(eager))}) {
    const Tensor in = leaf(input);
    const Tensor out = function(in);
    expect_values(out, result);
    expect_values(grad(out.sum(), in), gradient);
  }
}

Scalar evaluate(const std::string& target, const std::vector<Scalar>& numbers) {
  Values arguments;
  for (const Scalar& value : numbers) arguments.push_back(number(value));
  return ImportedGraph({{}, {call(y, target, arguments)}, {y}})({})[0].number();
}

TEST(ImportedGraph, matches_names_defaults_and_numbers_in_tensor_slots) {
  expect_graph(unary({call(z, "aten.add.Tensor", {x}, {{"alpha", number(2)}, {"other", number(3)}}),
                      call(y, "aten.mul.Tensor", {z, x})}),
               {1, 2}, {7, 16}, {8, 10});
}

TEST(ImportedGraph, ignores_what_changes_nothing_on_the_cpu) {
  const Value format = number(static_cast<int>(MemoryFormat::ChannelsLast));
  const Graph graph = unary({call(y, "aten.zeros_like.default", {x},
                                  {{"device", {"cpu"}},
                                   {"layout", {"strided"}},
                                   {"pin_memory", number(false)},
                                   {"memory_format", format}})});
  EXPECT_TRUE(function_of(graph)(ones({2, 3, 2, 2})).is_contiguous(MemoryFormat::ChannelsLast));
}

TEST(ImportedGraph, takes_lists_apart_and_writes_in_place) {
  expect_graph(unary({call(y, "aten.clone.default", {x}),
                      call(list({z, {}}), "aten.chunk.default", {y, number(2)}),
                      call({}, "aten.mul_.Tensor", {z, number(3)}),
                      call(name("parts"), "aten.unbind.int", {y}),
                      call(z, "operator.getitem", {name("parts"), number(-1)}),
                      call({}, "aten.zero_.default", {z})}),
               {1, 2}, {3, 0}, {3, 0});
}

TEST(ImportedGraph, keeps_sizes_symbolic) {
  const auto half = compile(function_of(unary({call(z, "aten.sym_size.int", {x, number(0)}),
                                               call(z, "operator.floordiv", {z, number(2)}),
                                               call(y, "aten.slice.Tensor", {x, number(0), z})})),
                            {.dynamic = Dynamic::Always});
  expect_values(half(arange(5)), {2, 3, 4});
  expect_values(half(arange(8)), {4, 5, 6, 7});
  EXPECT_EQ(half.compile_count(), 1);
}

TEST(ImportedGraph, computes_with_numbers_as_python_does) {
  const auto shown = [](const std::string& target, const std::vector<Scalar>& numbers) {
    const Scalar result = evaluate(target, numbers);
    return std::pair(result.dtype(), result.to_float().value());
  };
  const auto real = [](double value) { return std::pair(DType::Float64, value); };
  const auto whole = [](double value) { return std::pair(DType::Int64, value); };
  EXPECT_EQ(shown("operator.floordiv", {-7, 2}), whole(-4));
  EXPECT_EQ(shown("operator.floordiv", {1.0, 0.1}), real(9));
  EXPECT_EQ(shown("operator.mod", {-7.5, 2}), real(0.5));
  EXPECT_EQ(shown("operator.truediv", {1, 4}), real(0.25));
  EXPECT_EQ(shown("operator.pow", {3, 5}), whole(243));
  EXPECT_EQ(shown("operator.pow", {2, -1}), real(0.5));
  EXPECT_EQ(shown("operator.add", {true, true}), whole(2));
  EXPECT_EQ(shown("operator.rshift", {-5, 1}), whole(-3));
  EXPECT_EQ(shown("math.trunc", {-2.5}), whole(-2));
  EXPECT_EQ(shown("builtins.round", {2.5}), whole(2));
  EXPECT_EQ(shown("torch.sym_max", {3, 2.5}), real(3));
  EXPECT_EQ(shown("torch.sym_ite", {false, 1, 2}), whole(2));
  expect_error<ValueError>([] { evaluate("operator.pow", {10, 40}); }, "overflow");
}

TEST(ImportedGraph, asserts_on_data_when_compiled) {
  const auto checked = compile(
      function_of(unary({call(z, "aten.item.default", {x}), call(z, "math.floor", {z}),
                         call(name("holds"), "operator.ge", {z, number(0)}),
                         call({}, "aten._assert_scalar.default", {name("holds"), {"is a size"}}),
                         call(y, "aten.ones.default", {list({z})})})));
  expect_values(checked(scalar_tensor(2.5)), {1, 1});
  expect_error<ValueError>([&] { checked(scalar_tensor(-1.0)); }, "is a size");
}

TEST(ImportedGraph, sets_the_grad_mode_only_for_its_graph) {
  const Graph square = unary({call(y, "aten.square.default", {x})});
  expect_graph(unary({call(list({z}), "higher_order.wrap_with_set_grad_enabled",
                           {number(false), subgraph(square), x}),
                      call(y, "aten.mul.Tensor", {x, z}),
                      call({}, "torch._set_grad_enabled", {number(false)})}),
               {2}, {8}, {4});
  EXPECT_TRUE(is_grad_enabled());
}

TEST(ImportedGraph, branches_and_loops) {
  const Graph branching =
      unary({call(z, "aten.gt.Tensor", {x, number(0)}),
             call(list({y}), "higher_order.cond",
                  {z, subgraph(unary({call(y, "aten.square.default", {x})})),
                   subgraph(unary({call(y, "aten.neg.default", {x})})), list({x})})});
  expect_graph(branching, {3}, {9}, {6});
  expect_graph(branching, {-3}, {3}, {-1});

  const Graph condition{{"z", "x"}, {call(y, "operator.lt", {z, number(3)})}, {y}};
  const Graph body{{"z", "x"},
                   {call(z, "operator.add", {z, number(1)}), call(y, "aten.mul.Tensor", {x, z})},
                   {z, y}};
  const auto loop = function_of(
      unary({call(list({{}, y}), "higher_order.while_loop",
                  {subgraph(condition), subgraph(body), list({number(0), x}), list({})})}));
  expect_values(loop(ones({1})), {6});
  expect_values(compile(loop)(ones({1})), {6});
}

TEST(ImportedGraph, runs_functions_hooks_and_checkpoints) {
  const Graph forward{{"z", "x"}, {call(y, "aten.square.default", {x})}, {list({y}), list({x, z})}};
  const Graph backward{
      {"g", "x", "z"},
      {call(y, "aten.mul.Tensor", {name("g"), x}), call(y, "aten.mul.Tensor", {y, z})},
      {{}, y}};
  expect_graph(unary({call(list({y}), "higher_order.autograd_function_apply",
                           {subgraph(forward), subgraph(backward), number(10), x})}),
               {3}, {9}, {30});

  const Graph scale{{"x", "z"}, {call(y, "aten.mul.Tensor", {x, z})}, {y}};
  expect_graph(unary({call(z, "aten.neg.default", {x}),
                      call({}, "higher_order.register_hook", {z, subgraph(scale), number(5)}),
                      call(y, "aten.neg.default", {z})}),
               {3}, {3}, {5});
  expect_graph(
      unary({call(list({y}), "higher_order.tag_activation_checkpoint", {subgraph(scale), x, x})}),
      {3}, {9}, {6});
}

TEST(ImportedGraph, drops_an_unsupported_call_only_if_nothing_can_see_that) {
  const auto with_dead = [](std::string target, decltype(Call::keywords) keywords = {}) {
    return unary({call(z, std::move(target), {x}, std::move(keywords)),
                  call(name("w"), "aten.sin.default", {z}), call(y, "aten.neg.default", {x})});
  };
  expect_graph(with_dead("aten.fancy.default"), {2}, {-2}, {-1});
  for (const Graph& graph :
       {with_dead("aten.fancy_.default"), with_dead("aten.fancy.out"),
        with_dead("mine.fancy.default"), with_dead("aten.fancy.default", {{"running_mean", x}})}) {
    expect_error<ValueError>([&] { ImportedGraph{graph}; }, "unsupported");
  }
}

TEST(ImportedGraph, backward_operators_are_differentiable_eagerly_and_compiled) {
  // The gradient of hardswish is (2x + 3) / 6 here.
  expect_graph(unary({call(y, "aten.hardswish_backward.default", {x, x})}), {1.5}, {1.5}, {1.5});
  const Values settings = {x, list({number(3)}), number(0), number(1), number(3), number(1)};
  expect_graph(unary({call(y, "aten.slice_backward.default", settings)}), {1, 2}, {0, 1, 2},
               {1, 1});
}

TEST(ImportedGraph, the_halves_of_ctc_loss_give_the_loss_and_its_gradient) {
  const Tensor scores = log_softmax(view(sin(arange(12.0)), {4, 1, 3}), 2).requires_grad_();
  const Tensor targets = tensor({1, 2}, {1, 2});
  const Value steps = list({number(4)});
  const Value count = list({number(2)});
  const Graph graph = {{"x"},
                       {call(list({y, z}), "aten._ctc_loss.default", {x, {targets}, steps, count}),
                        call(name("slopes"), "aten._ctc_loss_backward.default",
                             {{ones({1})}, x, {targets}, steps, count, y, z, number(0)})},
                       {y, name("slopes")}};
  const Values results = ImportedGraph(graph)({{scores}});
  const Tensor loss = ctc_loss(scores, targets, tensor({4}), tensor({2}), 0, LossReduction::None);
  test::expect_close(results[0].tensor(), loss);
  test::expect_close(results[1].tensor(), grad(loss, scores));
}

TEST(ImportedGraph, lists_every_unsupported_operator_with_its_lines) {
  const auto at = [](Call made, std::string location) {
    made.location = std::move(location);
    return made;
  };
  const Graph inner = unary({at(call(y, "mine.fancy.default", {x}), "a.py:1")});
  const Graph graph =
      unary({at(call(y, "mine.fancy.default", {x}), "a.py:2"),
             call(y, "higher_order.tag_activation_checkpoint", {subgraph(inner), x}),
             at(call(y, "aten.zeros_like.default", {x}, {{"device", {"cuda"}}}), "b.py:3"),
             at(call(y, "aten.add.Tensor", {x, {Foreign{"a complex number"}}}), "c.py:\x1b"),
             call(y, "prims.convert.default", {x})});
  for (const char* part : {"4 unsupported operators", "mine.fancy.default at a.py:2, a.py:1",
                           "aten.zeros_like.default with device=\"cuda\" at b.py:3",
                           "with a complex number at c.py:\\x1b", "prims.convert"}) {
    expect_error<ValueError>([&] { ImportedGraph{graph}; }, part);
  }
  EXPECT_TRUE(find_unsupported(call(y, "aten.relu.default", {x})).empty());
  EXPECT_EQ(find_unsupported(graph.calls[1]).size(), 1);
}

TEST(ImportedGraph, refuses_malformed_graphs) {
  const auto run = [](Call only) {
    only.location = "m.py:7";
    return [only] { function_of(unary({only}))(ones({2})); };
  };
  expect_error<ValueError>(run(call(y, "aten.relu.default", {z})), "\"z\" before defining it");
  expect_error<ValueError>(run(call(y, "aten.mm.default", {x})), "without the argument \"mat2\"");
  expect_error<ValueError>(run(call(y, "aten.cat.default", {list({x, {}})})), "but got None");
  expect_error<ValueError>(run(call(list({y}), "aten.unbind.int", {x})), "gives 2 results");
  expect_error<ShapeError>(run(call(y, "aten.mm.default", {x, x})), "aten.mm.default at m.py:7: ");
}

}  // namespace
}  // namespace taper::detail::aten
