#include <thread>

#include "tests/compiler/flow/agreement.h"
#include "tests/support/expect.h"
#include "tests/support/leaf.h"

namespace taper::test {
namespace {

/// Applies `step` to `start` as often as the tensor `count` says.
Tensor iterate(const Tensor& count, const Tensor& start,
               const std::function<Tensor(const Tensor&)>& step) {
  return while_loop([&](In state) { return state[1] < count; },
                    [&](In state) { return Tensors{step(state[0]), state[1] + 1}; },
                    {start, zeros_like(count)})[0];
}

Tensor collatz_steps(const Tensor& start) {
  const auto next = [](In state) {
    const Tensor& n = state[0];
    return Tensors{
        cond(
            remainder(n, 2) == 0, [&] { return floor_divide(n, 2); }, [&] { return 3 * n + 1; }),
        state[1] + 1};
  };
  return while_loop([](In state) { return state[0] != 1; }, next, {start, zeros_like(start)})[1];
}

TEST(WhileLoop, runs_as_often_as_the_data_says) {
  const auto steps = compile(collatz_steps);
  expect_values(collatz_steps(tensor({6})), {8});
  expect_values(steps(tensor({27})), {111});
  expect_values(steps(tensor({1})), {0});
  EXPECT_EQ(steps.compile_count(), 1);
}

TEST(WhileLoop, reads_captured_tensors_on_each_call) {
  const Tensor matrix = tensor({1.0, 1.0, 0.0, 1.0}, {2, 2});
  const auto power = compile([&](const Tensor& count) {
    return iterate(count, matrix.t(), [&](const Tensor& x) { return matmul(x, matrix.t()); });
  });
  expect_values(power(tensor({3})), {1, 0, 4, 1});
  matrix.mul_(2);
  expect_values(power(tensor({1})), {4, 0, 8, 4});
}

TEST(WhileLoop, no_iteration_gives_a_copy) {
  const auto function = [](const Tensor& x) {
    return iterate(tensor({0}), x, [](const Tensor& y) { return y + 1; });
  };
  const Tensor x = tensor({1, 2});
  for (const Tensor& result : {function(x), compile(function)(x)}) {
    expect_values(result, {1, 2});
    EXPECT_FALSE(result.is_alias_of(x));
  }
}

TEST(WhileLoop, an_error_in_the_body_waits_until_it_runs) {
  const auto f = compile([](const Tensor& count) {
    return iterate(count, ones({0}), [](const Tensor& x) { return x - x.amax(); });
  });
  EXPECT_EQ(f(tensor({0})).sizes(), Shape{0});
  expect_error<IndexError>([&] { f(tensor({1})); }, "amax: dimension 0 of [0] is empty");
}

TEST(WhileLoop, may_swap_and_repeat_its_tensors) {
  const auto fibonacci = [](In x) {
    return while_loop([&](In s) { return s[1] < x[1]; },
                      [](In s) { return Tensors{s[1], s[0] + s[1], s[1]}; }, {x[0], x[0], x[0]});
  };
  expect_results_as_eager(fibonacci, {{tensor({1}), tensor({100})}, {tensor({1}), tensor({0})}});
}

TEST(WhileLoop, nests_and_carries_sizes_that_depend_on_data) {
  const auto function = [](In x) {
    const auto inner = [&](const Tensor& y) {
      return iterate(x[1], y, [](const Tensor& z) { return z + masked_select(z, z < 4).sum(); });
    };
    return Tensors{iterate(x[1], masked_select(x[0], x[0] > 0), inner)};
  };
  expect_results_as_eager(function,
                          {{tensor({1, -1, 2}), tensor({2})}, {tensor({0, 0, 0}), tensor({3})}});
}

TEST(WhileLoop, each_iteration_draws_afresh_as_in_eager_mode) {
  const auto function = [](In x) {
    const auto shift_in = [](const Tensor& y) { return cat({y.slice(0, 1), rand({1})}); };
    const Tensor last = iterate(x[0], zeros({4}), shift_in);
    return Tensors{last, rand({1})};
  };
  expect_results_as_eager(function, {{tensor({4})}, {tensor({0})}, {tensor({9})}});
  const Tensor draws = cat(compile(function)({tensor({4})}));
  expect_values(sum(draws == draws.unsqueeze(1)), {5});
}

TEST(WhileLoop, needs_constant_memory) {
  const auto f = compile([](const Tensor& count) {
    return iterate(count, zeros({1 << 12}), [](const Tensor& x) { return x + 1; }).amax();
  });
  const Tensor many = tensor({500});
  f(tensor({3}));
  const int64_t allocations = memory_stats().system_allocations;
  expect_values(f(many), {500});
  EXPECT_EQ(memory_stats().system_allocations, allocations);
}

TEST(WhileLoop, threads_share_one_program) {
  const auto steps = compile(collatz_steps);
  const auto expect_steps = [&](int start, double expected) {
    for (int call = 0; call < 20; ++call) expect_values(steps(tensor({start})), {expected});
  };
  const std::jthread other(expect_steps, 27, 111);
  expect_steps(97, 118);
}

TEST(WhileLoop, is_differentiable_only_eagerly) {
  const Tensor weight = leaf({2});
  const auto cube = [&] {
    return iterate(tensor({3}), ones({1}, DType::Float64),
                   [&](const Tensor& x) { return x * weight; });
  };
  expect_values(grad(cube(), weight), {12});
  const Tensor result = compile(cube)();
  expect_values(result, {8});
  expect_error<TraceError>([&] { result.backward(); }, "while_loop cannot be differentiated");
  expect_error<TraceError>(compile([&] { cube().backward(); }),
                           "while_loop cannot be differentiated");
  expect_values(grad(compile([&] { return cube().detach() * weight; })(), weight), {8});
}

TEST(WhileLoop, a_body_that_changes_the_types_is_named) {
  const auto expect_both = []<class E>(const E& /*type*/, const TensorFunction& body,
                                       const std::string& text) {
    const auto loop = [&] { while_loop([](In x) { return x[0].sum() > 0; }, body, {ones({2})}); };
    expect_error<E>(loop, text);
    expect_error<E>(compile(loop), text);
  };
  expect_both(
      ValueError(""), [](In x) { return Tensors{x[0], x[0]}; }, "takes 1 tensors, but returns 2");
  expect_both(
      DTypeError(""), [](In x) { return Tensors{x[0] > 0}; }, "from float32[2] into bool[2]");
  expect_both(ShapeError(""), [](In x) { return Tensors{cat({x[0], x[0]})}; }, "into float32[4]");
  expect_error<ShapeError>(
      [] { while_loop([](In x) { return x[0]; }, [](In x) { return x; }, {ones({2})}); },
      "the condition has sizes [2]");
}

TEST(WhileLoop, writes_to_the_state_or_the_outside_are_refused) {
  const Tensor total = zeros({1});
  const auto with = [](const std::function<Tensor(const Tensor&)>& step) {
    return compile([=] { iterate(tensor({2}), ones({1}), step); });
  };
  expect_error<TraceError>(with([](const Tensor& x) { return x.add_(1); }), "Change a clone()");
  expect_error<TraceError>(with([&](const Tensor& x) { return total.add_(x); }),
                           "Change a clone()");
}

}  // namespace
}  // namespace taper::test
