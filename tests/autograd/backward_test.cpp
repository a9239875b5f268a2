#include <thread>

#include "tests/support/expect.h"
#include "tests/support/leaf.h"

namespace taper::test {
namespace {

TEST(Backward, gradients_accumulate_across_passes) {
  const Tensor x = leaf({1, 2});
  (x * x).sum().backward();
  (x * 3).sum().backward();
  expect_values(x.grad(), {5, 7});
}

TEST(Backward, a_gradient_has_its_leafs_sizes_dtype_and_layout) {
  const Tensor x = ones({3, 2}).t().requires_grad_();
  (x * ones({4, 2, 3}, DType::Float64)).sum().backward();
  expect_close(x.grad(), full({2, 3}, 4.0));
  EXPECT_EQ(x.grad().strides(), x.strides());
}

TEST(Backward, gradients_share_no_memory_with_each_other_or_the_seed) {
  const Tensor a = leaf({1});
  const Tensor b = leaf({1});
  const Tensor seed = ones({1}, DType::Float64);
  (a + b).backward(seed);
  a.grad().add_(1);
  expect_values(b.grad(), {1});
  expect_values(seed, {1});
}

TEST(Backward, saved_tensors_are_freed_unless_the_graph_is_retained) {
  const Tensor x = leaf({2});
  const Tensor y = x * x;
  y.backward({}, {.retain_graph = true});
  y.backward();
  expect_values(x.grad(), {8});
  expect_error<AutogradError>([&] { y.backward(); }, "retain_graph");
}

TEST(Backward, misuse_is_explained) {
  const Tensor x = leaf({1, 2});
  expect_error<AutogradError>([&] { (x * 2).backward(); }, "explicit gradient");
  expect_error<ShapeError>([&] { (x * 2).backward(ones({3})); }, "[3]");
  expect_error<AutogradError>([&] { x.detach().sum().backward(); }, "does not require");
  expect_error<DTypeError>([] { arange(2).requires_grad_(); }, "int64");
  expect_error<AutogradError>([&] { (x * 2).requires_grad_(false); }, "detach");
}

TEST(Grad, leaves_grad_alone_and_takes_inner_tensors) {
  const Tensor x = leaf({3});
  const Tensor y = x * 2;
  const Tensors grads = grad({y * y}, {y, x});
  expect_values(grads[0], {12});
  expect_values(grads[1], {24});
  EXPECT_FALSE(x.grad().defined());
}

TEST(Grad, an_unused_input_throws_unless_allowed) {
  const Tensor x = leaf({3});
  const Tensor unused = leaf({1});
  expect_error<AutogradError>([&] { grad(x * 2, unused); }, "allow_unused");
  EXPECT_FALSE(grad(x * 2, unused, {.allow_unused = true}).defined());
}

TEST(Grad, create_graph_gives_derivatives_of_any_order) {
  const Tensor x = leaf({0.5});
  Tensor derivative = exp(x * 2);
  for (int order = 1; order <= 4; ++order) {
    derivative = grad(derivative, x, {.create_graph = true});
    expect_values(derivative, {std::pow(2, order) * std::exp(1)});
  }
}

TEST(GradMode, no_grad_and_detach_cut_the_history) {
  const Tensor x = leaf({3});
  {
    const NoGrad no_grad;
    EXPECT_FALSE((x * 2).requires_grad());
    const GradMode again(true);
    EXPECT_TRUE((x * 2).requires_grad());
  }
  expect_values(grad(x * x.detach(), x), {3});
  EXPECT_FALSE((x * 2).detach_().requires_grad());
}

TEST(Hooks, run_in_order_replace_gradients_and_can_be_removed) {
  const Tensor x = leaf({1});
  const Tensor y = x * 2;
  const HookHandle adding = y.register_hook([](const Tensor& g) { return g + 1; });
  y.register_hook([](const Tensor& g) { return g * 10; });
  x.register_hook([](const Tensor&) { return Tensor(); });
  y.retain_grad();
  y.backward();
  expect_values(y.grad(), {20});
  expect_values(x.grad(), {40});
  adding.remove();
  expect_values(grad(y, x), {20});
  x.register_hook([](const Tensor&) { return ones({2}, DType::Float64); });
  expect_error<AutogradError>([&] { y.backward(); }, "a hook replaced");
}

TEST(Versions, a_changed_saved_tensor_names_the_operator_that_saved_it) {
  const Tensor x = leaf({1}) * 1;
  const Tensor sine = sin(x);
  const Tensor shifted = x + 1;
  x.detach()[0].add_(1);
  expect_error<AutogradError>([&] { sine.backward(); }, "that sin saved");
  EXPECT_NO_THROW(shifted.backward());
}

TEST(InPlace, operators_differentiate_like_their_functional_forms) {
  const Tensor x = leaf({2, 3});
  const Tensor y = x * 1;
  y.mul_(y).add_(x);
  expect_values(grad(y.sum(), x), {5, 7});
}

TEST(InPlace, a_write_to_a_view_reaches_the_base_and_older_views) {
  const auto write = [](const Tensors& in) {
    const Tensor base = in[0] * 2;
    const Tensor column = base.select(1, 1);
    base.t().slice(0, 1, {}, 2)[0].mul_(in[1]);
    diagonal(base).copy_(in[1].sin());
    return Tensors{base.sin(), column + 1};
  };
  gradcheck(write, {random_leaf({3, 4}), random_leaf({3})});
  gradgradcheck(write, {random_leaf({3, 4}), random_leaf({3})});
}

TEST(InPlace, a_plain_base_gains_a_history_through_its_view) {
  const Tensor x = leaf({1, 2});
  const Tensor base = zeros({2, 2}, DType::Float64);
  const Tensor older = base.t();
  base[1].copy_(x);
  expect_values(grad((older * arange(4).view({2, 2})).sum(), x), {1, 3});
}

TEST(InPlace, leaves_change_only_under_no_grad) {
  const Tensor x = leaf({1, 2});
  expect_error<AutogradError>([&] { x.add_(1); }, "a leaf that requires");
  expect_error<AutogradError>([&] { x[0].zero_(); }, "a view of a leaf");
  const Tensor y = x * 2;
  Tensor made_without_grad;
  {
    const NoGrad no_grad;
    x.add_(1);
    made_without_grad = y[0];
  }
  expect_values(x, {2, 3});
  expect_error<AutogradError>([&] { made_without_grad.add_(1); }, "made under NoGrad");
}

TEST(InPlace, after_set_data_a_view_made_under_no_grad_is_like_any_base) {
  const Tensor x = [] {
    const NoGrad no_grad;
    return ones({2, 2})[0];
  }();
  x.set_data(zeros({2}, DType::Float64));
  const Tensor first = x[0];
  const Tensor w = leaf({1, 2});
  x.add_(w);
  (first + x.sum()).backward();
  expect_values(w.grad(), {2, 1});
}

TEST(InPlace, a_change_of_layout_is_differentiated) {
  const Tensor x = random_leaf({2, 3});
  const Tensor y = (x * 1).t_();
  expect_values(grad((y * arange(2)).sum(), x), {0, 0, 0, 1, 1, 1});
}

TEST(Engine, a_chain_of_100000_operators_differentiates_and_is_freed) {
  const Tensor x = leaf({1});
  const Tensor one = ones({1}, DType::Float64);
  const auto chain = [&] {
    Tensor y = x;
    for (int i = 0; i < 100'000; ++i) y = i % 100 == 0 ? y * one : y.view({1});
    return y;
  };
  chain().backward();
  expect_values(x.grad(), {1});
  chain();  // Freed with its saved tensors still in it.
}

TEST(Engine, threads_accumulate_into_one_leaf) {
  const Tensor x = leaf({1});
  std::vector<std::jthread> threads(4);
  for (std::jthread& thread : threads) {
    thread = std::jthread([&] {
      for (int i = 0; i < 50; ++i) (x * 2).backward();
    });
  }
  threads.clear();
  expect_values(x.grad(), {400});
}

}  // namespace
}  // namespace taper::test
