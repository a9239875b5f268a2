// Graphs that rely on PyTorch's dtypes and layouts.

#include "taper/formats/aten/imported_graph.h"
#include "taper/formats/aten/recorded_dtypes.h"
#include "tests/support/expect.h"

namespace taper::detail::aten {
namespace {

using test::expect_error;
using test::expect_values;
using enum DType;

Value typed(std::string text, std::optional<DType> dtype = {}) {
  return {Name{std::move(text), dtype}};
}

Value integers(std::initializer_list<int> items) {
  Values values;
  for (const int item : items) values.push_back({Scalar(item)});
  return {std::move(values)};
}

Call assigned(Value result, std::string target, Values arguments) {
  return {std::move(target), std::move(arguments), {}, std::move(result)};
}

/// Runs `check` with the graph as a function of one tensor, and then with that compiled.
void in_both_modes(const Graph& graph,
                   const std::function<void(std::function<Tensors(const Tensor&)>)>& check) {
  const std::function<Tensors(const Tensor&)> eager =
      [program = ImportedGraph(graph)](const Tensor& in) { return tensors_of(program({{in}})); };
  check(eager);
  check(compile(eager));
}

TEST(RecordedDTypes, one_call_shows_the_default_for_comparisons_too) {
  const Value counts = typed("x", Int64);
  Graph graph{{"x"},
              {assigned(typed("a", Bool), "aten.gt.Scalar", {counts, {Scalar(16777216.5)}}),
               assigned(typed("b", Float64), "aten.div.Tensor", {counts, {Scalar(1)}})},
              {typed("a"), typed("b")}};
  infer_settings(graph);
  in_both_modes(graph, [](const auto& function) {
    const Tensors results = function(tensor({16777217}));
    expect_values(results[0], {1});
    EXPECT_EQ(results[1].template data_ptr<double>()[0], 16777217);
  });
  EXPECT_EQ((tensor({1}) / 3).dtype(), Float32);
}

TEST(RecordedDTypes, another_dtype_throws_unless_the_caller_chose_it) {
  const ImportedGraph program(
      {{"x"},
       {assigned(typed("y", Float64), "aten.sin.default", {typed("x", Float32)})},
       {typed("y")}});
  expect_error<DTypeError>([&] { program({{ones({1})}}); },
                           "gives float32 here, but PyTorch recorded float64");
  EXPECT_EQ(program({{ones({1}, Float16)}})[0].tensor().dtype(), Float16);
}

TEST(RecordedDTypes, the_autocast_of_a_gpu_keeps_its_own_policy) {
  const Value wide = typed("x", Float32);
  const Value narrow = typed("p", Float16);
  Graph graph{{"x"},
              {assigned(narrow, "aten.mm.default", {wide, wide}),
               assigned(typed("e", Float32), "aten.exp.default", {narrow}),
               assigned(typed("t", Float16), "aten.trace.default", {narrow})},
              {typed("e"), typed("t")},
              {.was_on_gpu = true}};
  infer_settings(graph);
  const Tensors results = tensors_of(ImportedGraph(graph)({{full({1, 1}, 4.0)}}));
  test::expect_close(results[0], full({1, 1}, 16.0).exp());
  EXPECT_EQ(results[1].dtype(), Float16);
}

/// `y` is twice the transpose of `x`, and `v` is a flat view of it, which its layout forbids.
Graph flattening(std::vector<Call> more, Values outputs) {
  more.insert(more.begin(),
              {assigned(typed("t"), "aten.t.default", {typed("x")}),
               assigned(typed("y"), "aten.mul.Tensor", {typed("t"), {Scalar(2)}}),
               assigned(typed("v"), "aten.view.default", {typed("y"), integers({-1})})});
  return {{"x"}, std::move(more), std::move(outputs)};
}

Tensor one_to_four() { return arange(1.0, 5.0).view({2, 2}).detach().requires_grad_(); }

TEST(ViewCopies, writes_reach_both_the_view_and_its_base) {
  const Graph graph = flattening(
      {assigned(typed("first"), "aten.select.int", {typed("v"), {Scalar(0)}, {Scalar(1)}}),
       assigned({}, "aten.mul_.Tensor", {typed("first"), {Scalar(10)}}),
       assigned(typed("seen"), "aten.clone.default", {typed("y")}),
       assigned({}, "aten.add_.Tensor", {typed("y"), {Scalar(1)}})},
      {typed("seen"), typed("v")});
  in_both_modes(graph, [](const auto& function) {
    const Tensor in = one_to_four();
    const Tensors results = function(in);
    expect_values(results[0], {2, 60, 4, 8});
    expect_values(results[1], {3, 61, 5, 9});
    expect_values(grad(results[0].sum() + results[1].sum(), in), {4, 4, 40, 4});
  });
}

TEST(ViewCopies, a_view_from_a_region_is_written_outside_it) {
  const auto region = std::make_shared<const Graph>(flattening({}, {typed("y"), typed("v")}));
  const Graph graph{
      {"x"},
      {assigned({Values{typed("y"), typed("v")}}, "higher_order.wrap_with_set_grad_enabled",
                {{Scalar(false)}, {region}, typed("x")}),
       assigned({}, "aten.neg_.default", {typed("v")})},
      {typed("y")}};
  in_both_modes(graph, [](const auto& function) {
    expect_values(function(one_to_four())[0], {-2, -6, -4, -8});
  });
}

TEST(ViewCopies, results_stay_aliases_where_that_is_promised) {
  const Tensors both =
      tensors_of(ImportedGraph(flattening({}, {typed("y"), typed("v")}))({{ones({2, 2})}}));
  both[1].zero_();
  expect_values(both[0], {0, 0, 0, 0});

  Graph graph =
      flattening({assigned(typed("z"), "aten.t.default", {typed("y")})}, {typed("z"), typed("v")});
  graph.settings.promises_aliases = true;
  expect_error<ShapeError>([&] { ImportedGraph{graph}({{ones({2, 2})}}); }, "both can be reached");
  expect_error<ShapeError>(
      [] {
        ImportedGraph({{"x"}, {assigned({}, "aten.view.default", {typed("x"), integers({3})})}})(
            {{ones({2})}});
      },
      "do not hold the 2 elements");
}

}  // namespace
}  // namespace taper::detail::aten
