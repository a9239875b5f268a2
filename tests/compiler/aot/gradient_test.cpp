#include "taper/compiler/schedule/min_cut.h"
#include "tests/support/expect.h"
#include "tests/support/leaf.h"
#include "tests/support/operator_log.h"

namespace taper::test {
namespace {

TEST(WholeStep, gradients_accumulate_across_calls_until_they_are_cleared) {
  const Tensor weight = leaf({1, 2});
  const auto step = compile([&](const Tensor& x) { (weight * x).sum().backward(); });
  step(ones({2}));
  const Tensor first = weight.grad();
  step(full({2}, 2.0));
  step(full({2}, 3.0));
  expect_values(weight.grad(), {6, 6});
  EXPECT_TRUE(weight.grad().is_same(first));
  weight.set_grad({});
  step(ones({2}));
  expect_values(weight.grad(), {1, 1});
  EXPECT_EQ(step.compile_count(), 2);
}

TEST(WholeStep, clearing_first_needs_one_program_and_frees_the_history) {
  const Tensor weight = leaf({4});
  const auto step = compile([&] {
    weight.set_grad({});
    Tensor loss = weight * weight;
    loss.backward();
    const NoGrad no_grad;
    weight.sub_(weight.grad(), 0.25);
    return loss;
  });
  step();
  const Tensor loss = step();
  expect_values(loss, {4});
  expect_values(weight, {1});
  expect_values(weight.grad(), {4});
  EXPECT_EQ(step.compile_count(), 1);
  expect_error<AutogradError>([&] { loss.backward(); }, "retain_graph");
}

TEST(WholeStep, follows_the_hooks_of_its_leaves) {
  const Tensor weight = leaf({1});
  const auto gradient = compile([&] { return grad(weight * 2, weight); });
  expect_values(gradient(), {2});
  const HookHandle hook = weight.register_hook([](const Tensor& g) { return g * 10; });
  expect_values(gradient(), {20});
  hook.remove();
  expect_values(gradient(), {2});
}

TEST(WholeStep, history_made_outside_is_refused) {
  const Tensor x = leaf({1});
  const auto step = compile([](const Tensor& y) { (y * 2).backward(); });
  expect_error<TraceError>([&] { step(x * 3); }, "history was made outside");
  const auto slope = compile([](const Tensor& a, const Tensor& b) { return grad(a * b, a); });
  expect_values(slope(x, leaf({1}) * 3), {3});
  expect_error<TraceError>([&] { slope(x, x * 3); }, "history made outside");
  const auto lost = compile([](const Tensor& a, const Tensor& b) { return grad(b * 2, a); });
  expect_error<TraceError>([&] { lost(x, x * 3); }, "history made outside");
  const auto optional = compile(
      [](const Tensor& a, const Tensor& b) { return grad(b * 2, a, {.allow_unused = true}); });
  EXPECT_FALSE(optional(x, leaf({1}) * 3).defined());
  expect_error<TraceError>([&] { optional(x, x * 3); }, "history made outside");
  EXPECT_FALSE(optional(x, leaf({1})).defined());
  expect_values(optional(x, x), {2});
}

TEST(WholeStep, one_leaf_passed_twice_gets_both_gradients) {
  const auto slope = compile([](const Tensor& a, const Tensor& b) { return grad(a * b, a); });
  const Tensor x = leaf({3});
  expect_values(slope(x, leaf({3})), {3});
  expect_values(slope(x, x), {6});
}

TEST(WholeStep, leaves_made_inside_are_leaves_outside) {
  const auto f = compile([](const Tensor& x) {
    const Tensor local = (x + 1).requires_grad_();
    return std::pair(local, local * x.requires_grad_());
  });
  const Tensor x = tensor({2.0});
  const auto [local, product] = f(x);
  product.backward();
  expect_values(local.grad(), {2});
  expect_values(x.grad(), {3});
}

TEST(HigherOrder, derivatives_of_any_order_pass_through_a_compiled_function) {
  int traces = 0;
  const auto f = compile([&](const Tensor& x) {
    ++traces;
    return sin(x * 2);
  });
  const Tensor x = leaf({0.25});
  Tensor derivative = f(x);
  for (int order = 1; order <= 5; ++order) {
    derivative = grad(derivative, x, {.create_graph = true});
    expect_values(derivative, {std::pow(2, order) * std::sin(0.5 + (order * std::acos(0)))});
  }
  EXPECT_EQ(traces, 1);
}

TEST(HigherOrder, attention_and_layer_norm_differentiate_twice) {
  const TensorFunction f = compile([](const Tensors& x) {
    return Tensors{
        scaled_dot_product_attention(layer_norm(x[0], {4}), x[1], x[2], {.is_causal = true})};
  });
  gradgradcheck(f, {random_leaf({2, 3, 4}), random_leaf({2, 3, 4}), random_leaf({2, 3, 2})});
}

TEST(HigherOrder, attention_has_a_third_derivative_in_float32) {
  const auto attend = [](const Tensor& x) {
    return scaled_dot_product_attention(x, x * 0.5, x, {.is_causal = true});
  };
  const auto third = [](const std::function<Tensor(const Tensor&)>& f, const Tensor& values) {
    const Tensor x = values.detach().requires_grad_();
    Tensor derivative = f(x);
    for (int order = 1; order <= 3; ++order)
      derivative = grad(derivative.sin().sum(), x, {.create_graph = true});
    return derivative.detach().to(DType::Float32);
  };
  const Tensor x = linspace(-1, 1, 24).view({1, 2, 3, 4});
  expect_close(third(compile(attend), x), third(attend, x.to(DType::Float64)));
}

TEST(HigherOrder, sees_the_inputs_and_draws_of_the_forward_call) {
  const auto function = [](const Tensor& x) { return dropout(x.mul_(x).sin()) * x.detach(); };
  const auto second_derivative = [](const std::function<Tensor(const Tensor&)>& f) {
    manual_seed(2);
    const Tensor source = random_leaf({32});
    const Tensor first = grad(f(source * 1).sum(), source, {.create_graph = true});
    return grad(first.sum(), source);
  };
  expect_close(second_derivative(compile(function)), second_derivative(function));
}

TEST(HigherOrder, reaches_what_lies_behind_a_first_derivative_that_would_fail) {
  const auto function = [](const Tensor& a, const Tensor& b, const Tensor& mask) {
    const Tensor factor = a.clone();
    const Tensor product = where(mask, b, 0.0) * factor;
    factor.zero_();  // Only the gradient of `b` reads it.
    return product.sum();
  };
  const Tensor a = leaf({1, 2});
  const Tensor b = leaf({3, 4});
  const Tensor loss = compile(function)(a, b, tensor({true, false}));
  const Tensor first = grad(loss, a, {.create_graph = true});
  expect_values(first, {3, 0});
  expect_values(grad(first.sum(), b, {.retain_graph = true}), {1, 0});
  EXPECT_THROW(grad(loss, b), AutogradError);
}

TEST(HigherOrder, the_backward_pass_is_compiled_too) {
  const Tensor x = random_leaf({4});
  const Tensor y = compile([](const Tensor& in) { return sin(in).exp(); })(x);
  const Tensor seed = ones({4}, DType::Float64);
  const Tensor first = grad(y, x, {.grad_outputs = {seed}, .create_graph = true});
  grad(first, x, {.grad_outputs = {seed}, .retain_graph = true});
  const OperatorLog eager_operators(detail::Slot::Override);
  grad(first, x, {.grad_outputs = {seed}});
  EXPECT_THAT(eager_operators.names, ::testing::Each("to"));
}

TEST(Partition, saves_the_cheapest_cut_and_recomputes_the_rest) {
  if (detail::uses_guard_pages()) GTEST_SKIP() << "guarded allocations are not counted";
  const Tensor x = random_leaf({128, 128});
  const auto activations_kept = [&](const std::function<Tensor(const Tensor&)>& f) {
    const int64_t before = memory_stats().in_use_bytes;
    const Tensor loss = f(x);
    return (memory_stats().in_use_bytes - before) / (int64_t{128} * 128 * 8);
  };
  const auto chain = [](const Tensor& in) { return dropout(in.cos().cos().cos()).sum(); };
  EXPECT_GE(activations_kept(chain), 2);
  EXPECT_EQ(activations_kept(compile(chain)), 0);
  EXPECT_EQ(activations_kept(compile([&](const Tensor& in) { return chain(matmul(in, in)); })), 1);
}

TEST(MinCut, finds_the_cut_nearest_the_sink) {
  using detail::FlowNetwork;
  FlowNetwork network;
  const size_t a = network.add_vertex();
  const size_t b = network.add_vertex();
  const size_t c = network.add_vertex();
  network.add_edge(FlowNetwork::source, a, 5);
  network.add_edge(a, b, 3);
  network.add_edge(a, c, 2);
  network.add_edge(b, c, 9);
  network.add_edge(c, FlowNetwork::sink, 6);
  EXPECT_EQ(network.sink_side(), (std::vector<bool>{false, true, false, true, true}));
}

}  // namespace
}  // namespace taper::test
