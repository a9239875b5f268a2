// Wrappers as the inputs and results of compiled functions.

#include <thread>

#include "tests/subclasses/support.h"

namespace taper::test {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

CompileOptions keeping_graphs(std::vector<fx::Graph>& graphs, CompileOptions options = {}) {
  options.passes = {[&graphs](const fx::Graph& graph) { return graphs.emplace_back(graph); }};
  return options;
}

int64_t count_of(const fx::Graph& graph, std::string_view op) {
  return std::ranges::count_if(graph.nodes(), [&](const fx::Node& node) { return node.is(op); });
}

TEST(CompiledWrapper, T1_graphs_hold_only_the_inner_tensors) {
  std::vector<fx::Graph> graphs;
  expect_pair(compile(doubled, keeping_graphs(graphs, {.names = {"x"}}))(filled_pair(1, 2)), 2, 4);
  ASSERT_EQ(graphs.size(), 1);
  EXPECT_EQ(count_of(graphs[0], "mul"), 2);
  ASSERT_EQ(graphs[0].inputs().size(), 2);
  EXPECT_THAT(graphs[0].inputs()[0].name(), ::testing::EndsWith("a"));
  EXPECT_THAT(graphs[0].inputs()[1].name(), ::testing::EndsWith("b"));
}

TEST(CompiledWrapper, T2_outer_sizes_are_symbolic) {
  const auto f = compile([](const Tensor& t) { return t.view({-1}) * 2; }, any_sizes);
  expect_pair(f(filled_pair(1, 2, {2, 3})), full({6}, 2.0), full({6}, 4.0));
  expect_pair(f(filled_pair(1, 2, {4, 5})), full({20}, 2.0), full({20}, 4.0));
  EXPECT_EQ(f.compile_count(), 1);

  const auto g = compile([](const Tensor& t) { return t.t() * 2; }, {.shapes = {{Dim("n")}}});
  for (const int n : {2, 5, 1}) EXPECT_EQ(g(filled_pair(1, 2, {n, 3})).strides(), (Shape{1, 3}));
  EXPECT_EQ(g.compile_count(), 1);
}

/// Reports twice its inner length.
class Stretched final : public Single {
  std::string name() const override { return "Stretched"; }
};

TEST(CompiledWrapper, T3_outer_sizes_may_differ_from_inner_ones) {
  const auto f = compile([](const Tensor& x) { return x * x.size(0); }, any_sizes);
  for (const int length : {3, 5}) {
    const Tensor y =
        f(wrap(std::make_shared<Stretched>(), {ones({length})}, {DType::Float32, {2 * length}}));
    EXPECT_EQ(y.sizes(), (Shape{2 * length}));
    expect_close(first(y), full({length}, 2.0 * length));
  }
  EXPECT_EQ(f.compile_count(), 1);
}

TEST(CompiledWrapper, T4_wrappers_tensors_and_integers_mix) {
  const auto f =
      compile([](const Tensor& p, const Tensor& t) { return std::tuple(p + 1, t * 2, t.size(0)); },
              any_sizes);
  for (const int length : {3, 5}) {
    const auto [plain, wrapped, size] = f(ones({2}), filled_pair(1, 2, {length}));
    expect_values(plain, {2, 2});
    expect_pair(wrapped, 2, 4);
    EXPECT_EQ(size, length);
  }
  EXPECT_EQ(f.compile_count(), 1);
}

TEST(CompiledWrapper, T5_gradients_are_wrappers_with_run_time_sizes) {
  std::vector<fx::Graph> graphs;
  const auto f = compile(doubled, keeping_graphs(graphs, any_sizes));
  for (const int length : {3, 5}) {
    const Tensor x = filled_pair(7, 8, {length}).requires_grad_();
    f(x).backward(filled_pair(1, 2, {length}));
    expect_pair(x.grad(), full({length}, 2.0), full({length}, 4.0));
  }
  EXPECT_EQ(graphs.size(), 2);
}

TEST(CompiledWrapper, T6_wrappers_nest) {
  const auto f = compile(doubled, any_sizes);
  for (const int length : {3, 5, 7}) {
    const auto nested = [&] {
      return pair(filled_pair(1, 2, {length}), filled_pair(3, 4, {length}));
    };
    const Tensor x = nested().requires_grad_();
    const Tensor y = f(x);
    y.backward(nested());
    for (const Tensor& result : {y, x.grad()}) {
      expect_pair(first(result), full({length}, 2.0), full({length}, 4.0));
      expect_pair(second(result), 6, 8);
    }
  }
  EXPECT_EQ(f.compile_count(), 1);
}

TEST(CompiledWrapper, T7_mutation_reaches_the_caller) {
  const auto scale = compile([](const Tensor& x) { return x.mul_(2); });
  const Tensor x = filled_pair(1, 2, {2, 3});
  EXPECT_TRUE(scale(x).is_same(x));
  expect_pair(x, 2, 4);

  const auto turn = compile([](const Tensor& y) { y.t_(); });
  for (int call = 0; call < 2; ++call) {
    const Tensor y = filled_pair(1, 2, {2, 3});
    const Tensor before = first(y);
    turn(y);
    for (const Tensor& part : {y, first(y), second(y)}) {
      EXPECT_EQ(part.sizes(), (Shape{3, 2}));
      EXPECT_EQ(part.strides(), (Shape{1, 3}));
    }
    EXPECT_TRUE(first(y).is_alias_of(before));
  }
  EXPECT_EQ(turn.compile_count(), 1);
}

TEST(CompiledWrapper, T7_a_result_may_be_a_view_of_an_input) {
  const Tensor x = filled_pair(1, 2, {4});
  const Tensor view = compile([](const Tensor& y) { return y.view({2, 2}); })(x);
  EXPECT_TRUE(view.is_alias_of(x));
  view.add_(1);
  expect_pair(x, 2, 3);
}

TEST(CompiledWrapper, T10_guards_cover_type_metadata_and_inner_tensors) {
  const auto f = compile(doubled, {.names = {"x"}});
  const auto nested = [](const Tensor& x, int tag) { return pair(tagged(x, 0), tagged(x, tag)); };
  f(tagged(ones({3}), 1));
  expect_values(first(f(tagged(full({3}, 5.0), 1))), {10, 10, 10});
  EXPECT_EQ(f.compile_count(), 1);

  EXPECT_EQ(subclass_of<Tagged>(f(tagged(ones({3}), 2)))->tag, 2);
  EXPECT_EQ(wrapper_of(f(ones({3}))), nullptr);
  expect_pair(f(filled_pair(1, 2)), 2, 4);
  expect_pair(f(pair(ones({3}), ones({6}).slice(0, 0, 6, 2))), 2, 2);
  f(nested(ones({3}), 1));
  EXPECT_EQ(subclass_of<Tagged>(second(f(nested(ones({3}), 2))))->tag, 2);
  EXPECT_THAT(
      f.recompile_reasons(),
      ElementsAre("x is Tagged2, but was Tagged1", "x is a plain tensor, but was Tagged2",
                  "x is Pair, but was a plain tensor", "x.b.stride(0) is 2, but was 1",
                  "x.a is Tagged0, but was a plain tensor", "x.b is Tagged2, but was Tagged1"));
}

TEST(CompiledWrapper, T14_a_call_runs_none_of_the_subclasses_code) {
  class Counting final : public Single {
   public:
    explicit Counting(int& calls) : calls_(calls) {}
    std::string name() const override { return "Counting"; }
    std::vector<std::string> inner_names() const override {
      ++calls_;
      return Single::inner_names();
    }
    std::optional<Tensors> dispatch(const OperatorCall& call) const override {
      ++calls_;
      return Single::dispatch(call);
    }

   private:
    int& calls_;
  };
  int calls = 0;
  const Tensor x = wrap(std::make_shared<Counting>(calls), {filled_pair(1, 2)}, ones({3}));
  const auto f = compile(doubled);
  f(x);
  calls = 0;
  expect_pair(first(f(x)), 2, 4);
  EXPECT_EQ(calls, 0);
}

TEST(CompiledWrapper, mutated_inputs_may_alias_each_other) {
  const auto f = compile([](const Tensor& a, const Tensor& b) {
    a.add_(1);
    return a + b;
  });
  expect_pair(f(filled_pair(0, 10, {2}), filled_pair(0, 10, {2})), 1, 21);
  for (const bool detaches : {false, true}) {
    const Tensor x = filled_pair(0, 10);
    const Tensor later = x.slice(0, 1);
    expect_pair(f(x.slice(0, 0, 2), detaches ? later.detach() : later), tensor({2.0, 1.0}),
                tensor({22.0, 21.0}));
    expect_pair(x, tensor({1.0, 1.0, 0.0}), tensor({11.0, 11.0, 10.0}));
  }
  const Tensor x = filled_pair(0, 10, {2});
  expect_pair(f(x, x), 2, 22);
  expect_pair(f(x, first(x)), 4, 14);
}

TEST(CompiledWrapper, gradients_follow_writes_to_aliased_inputs) {
  const auto f = [](const Tensor& a, const Tensor& b) {
    a.mul_(3);
    return b * b;
  };
  const auto gradient_by = [](const auto& function) {
    const Tensor leaf = filled_pair(1, 2).requires_grad_();
    const Tensor x = leaf * 1;
    const Tensor y = function(x.slice(0, 0, 2), x.slice(0, 1));
    return grad(y.sum() + x.sum(), leaf);
  };
  const Tensor expected = gradient_by(f);
  expect_values(first(expected), {3, 21, 3});
  expect_pair(gradient_by(compile(f)), first(expected), second(expected));
}

TEST(CompiledWrapper, results_may_alias_each_other) {
  const auto f = compile([](const Tensor& x) {
    const Tensor y = x * 2;
    return std::pair(y[0], y.view({-1}));
  });
  const Tensor x = filled_pair(1, 2, {2, 2}).requires_grad_();
  const auto [row, flat] = f(x);
  EXPECT_TRUE(row.is_alias_of(flat));
  row.mul_(3);
  expect_pair(flat, tensor({6.0, 6.0, 2.0, 2.0}), tensor({12.0, 12.0, 4.0, 4.0}));
  const Tensor expected = tensor({6.0, 6.0, 2.0, 2.0}).view({2, 2});
  expect_pair(grad(flat, x, {.grad_outputs = {filled_pair(1, 2, {4})}}), expected, expected * 2);
}

TEST(CompiledWrapper, plain_tangents_and_unused_results_act_as_in_eager_mode) {
  const auto f = compile([](const Tensor& x) { return std::pair(x * x, x * 3); });
  const Tensor x = filled_pair(1, 2).requires_grad_();
  expect_pair(grad(f(x).first.sum(), x), 2, 4);
  expect_values(grad(f(x).second.sum(), x), {3, 3, 3});

  const Tensor nested = pair(filled_pair(1, 2), filled_pair(3, 4)).requires_grad_();
  const Tensor gradient = grad(f(nested).first, nested, {.grad_outputs = {filled_pair(1, 10)}});
  expect_pair(first(gradient), 2, 4);
  expect_pair(second(gradient), 60, 80);
}

TEST(CompiledWrapper, derivatives_of_any_order) {
  const auto f = compile([](const Tensor& x) { return x * x * x * x; }, any_sizes);
  for (const int length : {3, 4}) {
    const Tensor x = filled_pair(1, 2, {length}).requires_grad_();
    Tensor y = f(x);
    for (const auto& [a, b] : {std::pair(4, 32), std::pair(12, 48), std::pair(24, 48)}) {
      y = grad(y, x, {.grad_outputs = {filled_pair(1, 1, {length})}, .create_graph = true});
      expect_pair(y, a, b);
    }
  }
}

TEST(CompiledWrapper, a_captured_parameter_trains_in_one_program) {
  const Tensor w = filled_pair(1, 2).requires_grad_();
  const auto step = compile([&](const Tensor& x) {
    (w * w * x).sum().backward();
    const NoGrad no_grad;
    w.sub_(w.grad(), 0.25);
    w.grad().zero_();
  });
  for (int i = 0; i < 3; ++i) step(ones({3}));
  expect_pair(w, 0.125, 0.25);
  EXPECT_EQ(step.compile_count(), 2);  // Without a gradient, and then with one.
}

TEST(CompiledWrapper, threads_share_a_program) {
  const auto f = compile(doubled);
  const Tensor x = filled_pair(1, 2);
  std::vector<Tensor> results(4);
  {
    std::vector<std::jthread> threads;
    for (Tensor& result : results) threads.emplace_back([&] { result = f(x); });
  }
  for (const Tensor& result : results) expect_pair(result, 2, 4);
  EXPECT_EQ(f.compile_count(), 1);
}

TEST(CompiledWrapper, explain_shows_the_guards_of_inner_tensors) {
  const auto f = compile(doubled, {.names = {"x"}});
  const std::string page = explain(f, filled_pair(1, 2).requires_grad_());
  EXPECT_THAT(page, HasSubstr("x is Pair float32[3]"));
  EXPECT_THAT(page, HasSubstr("x.b is float32[3]"));
}

}  // namespace
}  // namespace taper::test
