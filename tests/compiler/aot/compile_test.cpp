#include <thread>

#include "tests/support/expect.h"
#include "tests/support/leaf.h"

namespace taper::test {
namespace {

TEST(Compile, traces_once_and_then_only_runs) {
  int traces = 0;
  const auto f = compile([&](const Tensor& x) {
    ++traces;
    return (x * x).sum();
  });
  const Tensor x = ones({3}).requires_grad_();
  f(x).backward();
  EXPECT_EQ(x.grad().sum().item<float>(), 6);
  expect_values(f(full({3}, 2.0).requires_grad_()), {12});
  EXPECT_EQ(traces, 1);
}

TEST(Guards, each_assumption_gets_its_own_program) {
  const auto f = compile([](const Tensor& x) { return x.view({-1}) * 2; });
  const auto compiles = [&](const Tensor& x) {
    const int64_t before = f.compile_count();
    expect_close(f(x), x.view({-1}) * 2);
    return f.compile_count() > before;
  };
  EXPECT_TRUE(compiles(arange(4.0)));
  EXPECT_TRUE(compiles(arange(5.0)));
  EXPECT_TRUE(compiles(arange(4)));
  EXPECT_TRUE(compiles(arange(8.0).slice(0, 0, {}, 2)));
  EXPECT_TRUE(compiles(arange(4.0).requires_grad_()));
  EXPECT_FALSE(compiles(arange(9.0).slice(0, 5)));
  const NoGrad no_grad;
  EXPECT_TRUE(compiles(arange(4.0)));
}

TEST(Guards, an_offset_matters_only_once_it_is_read) {
  const auto f = compile([](const Tensor& x) { return as_strided(x, {2}, {1}, 3) + 0; });
  const Tensor data = arange(8);
  for (const int start : {2, 3, 0, 4}) expect_values(f(data.slice(0, start, start + 4)), {3, 4});
}

TEST(Guards, plain_numbers_are_compiled_in_and_scalars_are_not) {
  const auto f =
      compile([](const Tensor& x, double fixed, const Scalar& varying, const SymInt& row) {
        return std::pair((x[row] * fixed) + varying, row + 1);
      });
  const Tensor x = arange(3.0);
  expect_values(f(x, 2, 0.5, 1).first, {2.5});
  const auto [value, next_row] = f(x, 2, 0.25, 2);
  expect_values(value, {4.25});
  EXPECT_EQ(next_row, 3);
  EXPECT_EQ(f.compile_count(), 1);
  expect_values(f(x, 3, 0.25, 2).first, {6.25});
  expect_values(f(x, 3, 0.25, -3).first, {0.25});
  expect_error<IndexError>([&] { f(x, 3, 0.25, 3); }, "out of range");
}

TEST(Guards, past_the_limit_calls_run_eagerly_after_one_warning) {
  const auto f = compile([](const Tensor& x, int n) { return x * n; }, {.recompile_limit = 2});
  ::testing::internal::CaptureStderr();
  for (int n = 0; n < 5; ++n) expect_values(f(ones({1}), n), {static_cast<double>(n)});
  const std::string warning = ::testing::internal::GetCapturedStderr();
  EXPECT_EQ(std::count(warning.begin(), warning.end(), '\n'), 1) << warning;
  EXPECT_EQ(f.compile_count(), 2);
}

TEST(Compile, containers_and_undefined_tensors_pass_in_and_out) {
  const auto f = compile([](const Tensors& xs, const std::optional<Tensor>& extra) {
    return std::tuple(cat(xs), extra ? *extra + 1 : Tensor(), xs.size());
  });
  const auto [joined, none, count] = f({ones({1}), zeros({2})}, std::nullopt);
  expect_values(joined, {1, 0, 0});
  EXPECT_FALSE(none.defined());
  EXPECT_EQ(count, 2U);
  expect_values(std::get<1>(f({ones({1})}, ones({1}))), {2});
}

TEST(Capture, tensors_are_read_and_written_on_each_call) {
  const Tensor scale = ones({1});
  const Tensor calls = zeros({});
  const auto f = compile([&](const Tensor& x) {
    calls.add_(1);
    return x * scale;
  });
  f(ones({1}));
  scale.fill_(5);
  expect_values(f(ones({1})), {5});
  expect_values(calls, {2});
  EXPECT_EQ(f.compile_count(), 1);
}

TEST(Capture, an_argument_that_was_also_captured_is_not_confused_with_it) {
  const Tensor captured = ones({1});
  const auto f = compile([&](const Tensor& x) { return x + (captured * 10); });
  expect_values(f(captured), {11});
  expect_values(f(full({1}, 2.0)), {12});
}

TEST(Capture, G7_a_literal_is_fresh_on_each_call) {
  const auto f = compile([](const Tensor& x) { return tensor({1.0, 2.0}).add_(x); });
  f(ones({2}));
  expect_values(f(ones({2})), {2, 3});
}

TEST(Capture, an_escaped_tensor_suggests_copying) {
  Tensor state;
  compile([&](const Tensor& x) { state = x * 0.9; })(ones({1}));
  expect_error<TraceError>([&] { state + 1; }, "copy_");
}

TEST(Capture, a_failed_trace_leaves_no_mark) {
  const Tensor weight = leaf({1});
  const Tensor state = zeros({1});
  const auto f = compile([&](const Tensor& x) {
    state.add_(1);
    (weight * dropout(x)).sum().backward();
    return x.item<float>();
  });
  const uint64_t draws = rng_state().draws;
  expect_error<TraceError>([&] { f(ones({1})); }, "data-dependent");
  expect_values(state, {0});
  EXPECT_FALSE(weight.grad().defined());
  EXPECT_EQ(rng_state().draws, draws);
  EXPECT_EQ(f.compile_count(), 0);
}

TEST(Compile, a_compiled_function_inside_another_becomes_part_of_it) {
  const auto inner = compile([](const Tensor& x) { return x * 2; });
  expect_values(compile([&](const Tensor& x) { return inner(x) + 1; })(ones({1})), {3});
  EXPECT_EQ(inner.compile_count(), 0);
}

std::string message_of(const std::function<Tensor(const Tensor&)>& function, const Tensor& x) {
  try {
    function(x);
  } catch (const Error& error) {
    return error.what();
  }
  return "nothing was thrown";
}

TEST(Errors, shape_and_dtype_errors_appear_at_the_first_call_as_in_eager) {
  const auto project = [](const Tensor& x) { return linear(x, ones({4, 5})); };
  for (const auto& [x, values] :
       {std::pair(ones({2, 3}), "[2, 3]"), std::pair(ones({2, 5}, DType::Float64), "float64")}) {
    const std::string message = message_of(compile(project), x);
    EXPECT_THAT(message, ::testing::StartsWith("linear: "));
    EXPECT_THAT(message, ::testing::HasSubstr(values));
    EXPECT_EQ(message, message_of(project, x));
  }
}

TEST(Errors, a_bad_index_or_divisor_throws_from_any_thread_of_a_fused_kernel) {
  set_num_threads(2);
  constexpr int64_t count = 200'000;
  const Tensor table = arange(50.0);
  const auto lookup = compile([&](const Tensor& at) { return index(table, {at}).sin().sum(); });
  const auto divide =
      compile([](const Tensor& by) { return (floor_divide(by + 7, by) * 2).sum(); });
  for (const int64_t position : {int64_t{0}, count / 2, count - 1}) {
    const Tensor values = ones({count}, DType::Int64);
    values[position].fill_(50);
    expect_error<IndexError>([&] { lookup(values); }, "50");
    values[position].fill_(0);
    expect_error<Error>([&] { divide(values); }, "zero");
    values[position].fill_(1);
    expect_close(lookup(values), index(table, {values}).sin().sum());
    expect_values(divide(values), {16.0 * count});
  }
}

TEST(Errors, a_bad_index_throws_even_if_nothing_uses_the_result) {
  const auto f = compile([](const Tensor& ids) { embedding(ones({3, 2}), ids); });
  f(tensor({2}));
  expect_error<IndexError>([&] { f(tensor({3})); }, "3");
}

TEST(Dropout, is_fresh_on_each_call_and_draws_what_eager_draws) {
  const auto twice = [](const Tensor& x) { return std::pair{dropout(x), dropout(x)}; };
  const auto f = compile(twice);
  const Tensor x = ones({64});
  manual_seed(3);
  const auto [a, b] = f(x);
  const Tensor c = f(x).first;
  EXPECT_NE(a.to_vector<float>(), b.to_vector<float>());
  EXPECT_NE(a.to_vector<float>(), c.to_vector<float>());
  manual_seed(3);
  expect_close(twice(x).second, b);
  expect_close(dropout(x), c);
  EXPECT_EQ(f.compile_count(), 1);
}

TEST(Dropout, the_backward_pass_uses_the_mask_of_its_own_call) {
  const auto f = compile([](const Tensor& x) { return dropout(x.exp(), 0.25); });
  const Tensor x = random_leaf({64});
  const Tensor first = f(x);
  f(x);
  expect_close(grad(first.sum(), x), first.detach());
}

TEST(Threads, compile_and_call_one_function_at_the_same_time) {
  const Tensor weight = randn({16, 16}).requires_grad_();
  const auto model = [&](const Tensor& x) { return softmax(matmul(x, weight), -1).square().sum(); };
  const auto shared = compile(model);
  std::vector<std::jthread> threads(4);
  for (std::jthread& thread : threads) {
    thread = std::jthread([&] {
      const auto own = compile(model);
      for (int call = 0; call < 20; ++call) {
        const Tensor x = randn({2 + (call % 2), 16});
        const Tensor expected = grad(model(x), weight);
        expect_close(grad(shared(x), weight), expected);
        expect_close(grad(own(x), weight), expected);
      }
    });
  }
  threads.clear();
  EXPECT_EQ(shared.compile_count(), 2);
}

TEST(Threads, results_repeat_exactly_at_a_given_count) {
  const Tensor x = randn({300, 500});
  for (const int count : {1, 2, 3}) {
    set_num_threads(count);
    const auto run = [&] {
      return compile([](const Tensor& in) { return matmul(in.t(), in).sum(0) + in.sum(); })(x);
    };
    EXPECT_EQ(run().to_vector<float>(), run().to_vector<float>());
  }
}

}  // namespace
}  // namespace taper::test
