// Sizes that become symbolic without being marked.

#include "taper/autograd/grad.h"
#include "taper/core/tensor/grad_mode.h"
#include "tests/compiler/shapes/support.h"

namespace taper::test {
namespace {

using Automatic = Validated;

TEST_F(Automatic, S1_size_arithmetic_is_traced) {
  const auto f = compile([](const Tensor& x) { return x.view({x.size(0) * 2, -1}); },
                         {.dynamic = Dynamic::Always});
  EXPECT_EQ(f(ones({3, 4})).sizes(), Shape({6, 2}));
  const Tensor x = randn({5, 4});
  expect_close(f(x), x.view({10, 2}));
  EXPECT_EQ(f.compile_count(), 1);
}

TEST_F(Automatic, S2_branches_become_guards_and_0_and_1_specialize) {
  const auto branch = [](const Tensor& x) { return x.size(0) > 4 ? x * 2 : x + 3; };
  const auto f = compile(branch, {.dynamic = Dynamic::Always});
  std::vector<int64_t> counts;
  for (const int size : {5, 9, 3, 4, 1, 0}) {
    expect_close(f(ones({size})), branch(ones({size})));
    counts.push_back(f.compile_count());
  }
  EXPECT_THAT(counts, ::testing::ElementsAre(1, 1, 2, 2, 3, 4));
}

TEST_F(Automatic, only_a_size_that_has_changed_becomes_symbolic) {
  std::vector<bool> is_constant;
  const auto f = compile([&](const Tensor& x) {
    is_constant = {x.size(0).is_constant(), x.size(1).is_constant()};
    return x.sum(0);
  });
  for (const int rows : {2, 3, 7, 2}) expect_close(f(ones({rows, 4})), full({4}, 1.0 * rows));
  EXPECT_THAT(is_constant, ::testing::ElementsAre(false, true));
  EXPECT_EQ(f.compile_count(), 2);
  for (const int columns : {5, 6}) expect_close(f(ones({9, columns})), full({columns}, 9.0));
  EXPECT_EQ(f.compile_count(), 3);
}

TEST_F(Automatic, can_be_turned_off) {
  const auto f = compile([](const Tensor& x) { return x + 1; }, {.dynamic = Dynamic::Never});
  for (const int size : {2, 3, 4}) f(ones({size}));
  EXPECT_EQ(f.compile_count(), 3);
}

TEST_F(Automatic, sizes_that_happen_to_be_equal_are_not_tied) {
  const auto outer = [](const Tensor& a, const Tensor& b) { return a.sum(1, KeepDim::Yes) * b; };
  const auto f = compile(outer, {.dynamic = Dynamic::Always});
  for (const auto& [a, b] : {std::pair(randn({3, 3}), randn({3})), {randn({4, 2}), randn({5})}})
    expect_close(f(a, b), outer(a, b));
  EXPECT_EQ(f.compile_count(), 1);
}

TEST_F(Automatic, sizes_that_must_be_equal_give_eager_modes_error_when_they_are_not) {
  const auto f =
      compile([](const Tensor& a, const Tensor& b) { return a + b; }, {.dynamic = Dynamic::Always});
  for (const int size : {3, 4}) expect_close(f(ones({size}), ones({size})), full({size}, 2.0));
  expect_error<ShapeError>([&] { f(ones({3}), ones({4})); }, "[3] and [4]");
  EXPECT_EQ(f.compile_count(), 1);
}

TEST_F(Automatic, an_integer_that_is_out_of_range_gives_eager_modes_error) {
  const auto f =
      compile([](const Tensor& x, const SymInt& start) { return x.narrow(0, start, 2) * 1; });
  for (const int start : {0, 2}) expect_values(f(arange(4), start), {start + 0.0, start + 1.0});
  expect_error<Error>([&] { f(arange(4), 3); }, "2 elements from 3 are out of range");
  EXPECT_EQ(f.compile_count(), 1);
}

TEST_F(Automatic, a_computed_size_of_1_broadcasts) {
  const auto add_part = [](const Tensor& x, const SymInt& a, const SymInt& b) {
    return x + x.narrow(0, 1, (a * a) - (b * b * b));
  };
  const auto f = compile(add_part);
  const Tensor x = arange(8.0);
  for (const auto& [a, b] : {std::pair(3, 2), {1, 0}}) expect_close(f(x, a, b), add_part(x, a, b));
}

TEST_F(Automatic, strides_follow_the_sizes_in_any_layout) {
  const Tensor data = randn({12, 12});
  const std::vector<std::function<Tensor(int)>> layouts = {
      [&](int size) { return randn({size + 1, size}).t(); },
      [&](int size) { return data.slice(0, 1, size + 1).slice(1, 0, size); },
      [&](int size) { return randn({size, size + 2}).slice(1, 2); },
      [&](int size) { return data.slice(0, 0, size).slice(1, 0, 2 * size, 2); },
      [&](int size) { return randn({size}).expand({size + 1, size}); }};
  const auto gram = [](const Tensor& x) { return matmul(x, x.t()) + x.sum(); };
  for (const auto& make : layouts) {
    const auto f = compile(gram, {.dynamic = Dynamic::Always});
    for (const int size : {3, 5, 2}) {
      const Tensor x = make(size);
      expect_close(f(x), gram(x));
    }
    EXPECT_EQ(f.compile_count(), 1) << f.recompile_reasons().at(0);
  }
}

TEST_F(Automatic, integer_results_are_computed_on_each_call) {
  const auto f = compile([](const Tensor& x, const SymInt& k) { return (x.numel() - k) / 2; },
                         {.dynamic = Dynamic::Always});
  EXPECT_EQ(f(ones({2, 3}), 1), 2);
  EXPECT_EQ(f(ones({4, 5}), 27), -4);
  EXPECT_EQ(f.compile_count(), 1);
}

TEST_F(Automatic, inputs_are_written_and_views_returned_at_each_size) {
  const auto f = compile([](const Tensor& x) { return x.slice(0, 1).mul_(2).select(0, -1); },
                         {.dynamic = Dynamic::Always});
  const Tensor small = ones({3});
  const Tensor large = ones({5});
  f(small).add_(1);
  f(large).add_(1);
  expect_values(small, {1, 2, 3});
  expect_values(large, {1, 2, 2, 2, 3});
  EXPECT_EQ(f.compile_count(), 1);
}

TEST_F(Automatic, a_gradient_that_is_accumulated_inside_has_its_owners_sizes) {
  const auto f =
      compile([](const Tensor& x) { (x * x).sum().backward(); }, {.dynamic = Dynamic::Always});
  for (const int size : {2, 3, 4}) {
    const Tensor x = ones({size}).requires_grad_();
    f(x);
    f(x);
    expect_close(x.grad(), full({size}, 4.0));
  }
  EXPECT_EQ(f.compile_count(), 2);
}

TEST_F(Automatic, each_backward_pass_has_the_sizes_of_its_own_call) {
  const auto loss = [](const Tensor& x) { return (x.sin() * x.mean(0)).square().mean(); };
  const auto f = compile(loss, {.dynamic = Dynamic::Always});
  const Tensors inputs = {randn({3, 2}).requires_grad_(), randn({4, 5}).requires_grad_()};
  const Tensors losses = {f(inputs[0]), f(inputs[1])};
  for (const int i : {1, 0}) {
    const auto curvature = [&](const Tensor& y) {
      return grad(grad(y, inputs[i], {.create_graph = true}).square().sum(), inputs[i]);
    };
    expect_close(curvature(losses[i]), curvature(loss(inputs[i])));
  }
  EXPECT_EQ(f.compile_count(), 1);
}

TEST_F(Automatic, a_backward_pass_that_is_traced_late_has_guards_of_its_own) {
  const auto f = compile(
      [](const Tensor& x) {
        const Tensor y = x * 1;
        y.register_hook(
            [](const Tensor& g) { return is_grad_enabled() && g.size(0) > 4 ? g * 2 : g * 3; });
        return y.sum();
      },
      {.dynamic = Dynamic::Always});
  f(ones({3}).requires_grad_());
  for (const int size : {6, 2, 7, 3}) {
    const Tensor x = ones({size}).requires_grad_();
    expect_close(grad(f(x), x, {.create_graph = true}), full({size}, size > 4 ? 2.0 : 3.0));
  }
  EXPECT_EQ(f.compile_count(), 1);
}

}  // namespace
}  // namespace taper::test
