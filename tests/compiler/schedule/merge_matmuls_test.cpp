#include "taper/autograd/grad.h"
#include "taper/compiler/aot/compile.h"
#include "taper/ops/ops.h"
#include "tests/compiler/schedule/plan_trial.h"
#include "tests/support/expect.h"

namespace taper::detail::schedule {
namespace {

// Whole numbers, whose sums are exact in any order.
Tensor whole(const Shape& sizes, DType dtype = DType::Float32) {
  return to(randint(-1, 2, sizes), dtype);
}

Tensors matmuls_with_one_weight(const Tensors& in) {
  Tensors results;
  for (const Tensor& step : unbind(in[0], 0)) results.push_back(linear(step, in[1]));
  return results;
}

TEST(MergedMatmuls, steps_that_share_a_weight_are_one_matmul) {
  EXPECT_EQ(count_calls(checked_plan(matmuls_with_one_weight, {whole({5, 2, 8}), whole({6, 8})})),
            1);
}

TEST(MergedMatmuls, a_step_that_needs_the_one_before_stays_apart) {
  const auto recur = [](const Tensors& in) {
    Tensor state = in[0];
    for (int step = 0; step < 4; ++step) state = matmul(state, in[1]);
    return Tensors{state};
  };
  EXPECT_EQ(count_calls(checked_plan(recur, {whole({2, 8}), whole({8, 8})})), 4);
}

TEST(MergedMatmuls, the_gradient_of_a_shared_weight_is_one_matmul) {
  const auto gradient = [](const Tensors& in) {
    const Tensor weight = in[1].detach().requires_grad_();
    return Tensors{grad(sum(stack(matmuls_with_one_weight({in[0], weight})) * in[2]), weight)};
  };
  EXPECT_EQ(
      count_calls(checked_plan(gradient, {whole({5, 2, 8}), whole({6, 8}), whole({5, 2, 6})})), 1);
}

/// `in[2]` plus the transposed product of each pair. It also returns the sum after `kept` of them.
Function summing(int64_t kept = -1) {
  return [kept](const Tensors& in) {
    Tensors sums = {in[2]};
    for (int64_t i = 0; i < in[0].size(0); ++i) {
      if (i == kept) sums.push_back(sums[0]);
      sums[0] = sums[0] + t(matmul(select(in[0], 0, i), select(in[1], 0, i)));
    }
    return sums;
  };
}

TEST(MergedMatmuls, a_sum_is_cut_where_it_is_used_and_where_it_grows_long) {
  const Tensors in = {whole({7, 8, 2}), whole({7, 2, 6}), whole({6, 8})};
  EXPECT_EQ(count_calls(checked_plan(summing(), in)), 1);
  EXPECT_EQ(count_calls(checked_plan(summing(3), in)), 2);
  const Tensors deep = {whole({20, 128, 64}), whole({20, 64, 128}), whole({128, 128})};
  EXPECT_EQ(count_calls(checked_plan(summing(), deep)), 2);
}

TEST(MergedMatmuls, narrow_floats_still_round_each_matmul) {
  const auto narrow = [](const Shape& sizes) { return to(randn(sizes), DType::BFloat16); };
  const Tensors in = {narrow({7, 8, 2}), narrow({7, 2, 6}), narrow({6, 8})};
  EXPECT_EQ(compile(summing())(in)[0].to_vector<double>(), summing()(in)[0].to_vector<double>());
}

TEST(MergedMatmuls, serve_each_batch_size) {
  const auto f = compile(
      [](const Tensor& steps, const Tensor& weight) {
        const Tensor result = stack(matmuls_with_one_weight({steps, weight}));
        return Tensors{result, grad(sum(result * result), weight)};
      },
      {.shapes = {{Dim(), Dim("batch")}}});
  const Tensor weight = whole({6, 8}).requires_grad_();
  for (const int64_t batch : {2, 9, 1, 0}) {
    const Tensor steps = whole({4, batch, 8});
    const Tensor result = linear(steps, weight);
    const Tensors compiled = f(steps, weight);
    EXPECT_EQ(compiled[0].to_vector<double>(), result.to_vector<double>());
    EXPECT_EQ(compiled[1].to_vector<double>(),
              grad(sum(result * result), weight).to_vector<double>());
  }
  EXPECT_EQ(f.compile_count(), 1);
}

}  // namespace
}  // namespace taper::detail::schedule
