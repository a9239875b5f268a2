#include <set>

#include "taper/autograd/grad.h"
#include "taper/compiler/aot/emit.h"
#include "taper/compiler/schedule/materialize.h"
#include "taper/compiler/trace/make_graph.h"
#include "taper/ops/ops.h"
#include "tests/compiler/schedule/plan_trial.h"
#include "tests/support/expect.h"

namespace taper::detail::schedule {
namespace {

using loop::Lanes;

void expect_one_kernel_without_arena(const Plan& plan) {
  EXPECT_EQ(count_kernels(plan), 1) << to_string(plan);
  EXPECT_EQ(plan.arena_bytes.value(), 0) << to_string(plan);
}

TEST(Fusion, elementwise_operators_with_shared_parts_are_one_flat_loop) {
  const Plan plan = checked_plan(
      [](const Tensors& in) {
        const Tensor shared = exp(in[0] + in[1]);
        return Tensors{shared * 2, view(tanh(shared), {6, 35}) + 1};
      },
      {randn({2, 3, 35}), randn({2, 3, 35})});
  expect_one_kernel_without_arena(plan);
  EXPECT_EQ(launches_of(plan).front()->kernel.axes.size(), 1);
}

TEST(Fusion, layer_norm_takes_in_its_producer_and_its_reshaped_consumer) {
  const Plan plan = checked_plan(
      [](const Tensors& in) {
        const Tensor x = view(in[0], {4, 8, 50}) + in[1];
        return Tensors{x, tanh(view(layer_norm(x, {50}, in[2], in[3]), {32, 50}))};
      },
      {randn({32, 50}), randn({4, 8, 50}), randn({50}), randn({50})});
  expect_one_kernel_without_arena(plan);
  EXPECT_EQ(launches_of(plan).front()->kernel.lanes, Lanes::Serial);
}

TEST(Fusion, a_sum_of_everything_starts_in_the_kernel_that_makes_its_rows) {
  for (const bool normalizes : {false, true}) {
    const Plan plan = checked_plan(
        [&](const Tensors& in) {
          return Tensors{sum((normalizes ? layer_norm(in[0], {512}) : softmax(in[0], 1)) * in[0])};
        },
        {randn({80, 512})});
    ASSERT_EQ(count_kernels(plan), 2) << to_string(plan);
    EXPECT_EQ(launches_of(plan).back()->points.value(), 80);
  }
}

TEST(Fusion, kernels_that_differ_only_in_where_they_start_are_one) {
  const Plan plan = checked_plan([](const Tensors& in) { return Tensors{cat(in)}; },
                                 {randn({40}), randn({40}), randn({40})});
  EXPECT_EQ(to_string(launches_of(plan).at(1)->kernel), to_string(launches_of(plan).at(2)->kernel));
}

TEST(Fusion, a_row_kernel_runs_along_rows_that_it_gathers) {
  const Plan plan = checked_plan(
      [](const Tensors& in) { return Tensors{layer_norm(embedding(in[0], in[1]), {256})}; },
      {randn({10, 256}), randint(10, {4, 100})});
  ASSERT_EQ(count_kernels(plan), 2) << to_string(plan);  // The first checks the indices.
  EXPECT_EQ(launches_of(plan).back()->kernel.lanes, Lanes::Serial);
}

TEST(Fusion, softmax_computes_each_exponential_once) {
  const Plan plan = checked_plan(
      [](const Tensors& in) { return Tensors{softmax(in[0] * 0.5, -1)}; }, {randn({3, 7, 45})});
  expect_one_kernel_without_arena(plan);
  const loop::Kernel& kernel = launches_of(plan).front()->kernel;
  EXPECT_EQ(std::ranges::count(kernel.code, loop::Op::Exp, &loop::Instruction::op), 1);
  EXPECT_EQ(std::ranges::count(kernel.buffers, true, &loop::Buffer::is_local), 1);
}

TEST(Fusion, row_operators_and_their_gradients_are_one_kernel_each) {
  const std::vector<std::function<Tensor(const Tensor&)>> operators = {
      [](const Tensor& x) { return softmax(x, -1); },
      [](const Tensor& x) { return log_softmax(x, -1); },
      [](const Tensor& x) { return layer_norm(x, {40}); },
  };
  for (const auto& op : operators) {
    const Tensors arguments = {randn({6, 5, 40}).requires_grad_(), randn({6, 5, 40})};
    expect_one_kernel_without_arena(
        checked_plan([&](const Tensors& in) { return Tensors{op(in[0])}; }, arguments));
    const Plan both = checked_plan(
        [&](const Tensors& in) {
          const Tensor y = op(in[0]);
          return Tensors{y, grad(y, in[0], {.grad_outputs = {in[1]}})};
        },
        arguments);
    EXPECT_LE(count_kernels(both), 2) << to_string(both);
    EXPECT_EQ(both.arena_bytes.value(), 0) << to_string(both);
  }
}

TEST(Fusion, statistics_over_outer_and_inner_dimensions_fuse_with_their_use) {
  expect_one_kernel_without_arena(checked_plan(
      [](const Tensors& in) { return Tensors{in[0] - mean(in[0], {0, 2}, KeepDim::Yes)}; },
      {randn({4, 6, 33})}));
}

TEST(Fusion, column_sums_of_the_same_data_run_together_across_lanes) {
  const auto sums = [](const Tensors& in) {
    return Tensors{sum(in[0], {0, 1}), sum(in[0] * in[1], {0, 1})};
  };
  const Plan small = checked_plan(sums, {randn({3, 10, 70}), randn({3, 10, 70})});
  expect_one_kernel_without_arena(small);
  EXPECT_EQ(launches_of(small).front()->kernel.lanes, Lanes::Parallel);

  const Plan large = checked_plan(sums, {randn({8, 128, 256}), randn({8, 128, 256})});
  EXPECT_EQ(count_kernels(large), 2) << to_string(large);
}

TEST(Fusion, a_stage_that_reads_other_rows_waits_for_its_producer) {
  const Plan plan = checked_plan(
      [](const Tensors& in) {
        const Tensor sums = sum(in[0], 1);
        return Tensors{in[0] - sums};
      },
      {randn({20, 20})});
  EXPECT_EQ(count_kernels(plan), 2);
}

TEST(Fusion, a_costly_broadcast_operand_is_computed_once) {
  const Plan plan = checked_plan([](const Tensors& in) { return Tensors{in[0] * exp(in[1])}; },
                                 {randn({30, 20}), randn({20})});
  ASSERT_EQ(count_kernels(plan), 2);
  EXPECT_EQ(launches_of(plan).front()->points.value(), 20);
}

TEST(Fusion, a_reshaped_transpose_leaves_no_division_in_an_index) {
  const Plan plan = checked_plan(
      [](const Tensors& in) { return Tensors{reshape(transpose(in[0], 1, 2), {10, 48}) + 1}; },
      {randn({2, 3, 5, 16})});
  expect_one_kernel_without_arena(plan);
  EXPECT_THAT(to_string(launches_of(plan).front()->kernel),
              testing::Not(testing::ContainsRegex("[%/]")));
}

TEST(Fusion, a_long_sum_is_split_whether_or_not_its_length_divides) {
  for (const int64_t length : {1 << 17, 100003}) {
    const Tensor x = arange(length, DType::Int64);
    const auto total = [](const Tensors& in) { return Tensors{sum(in[0])}; };
    EXPECT_GT(launches_of(checked_plan(total, {x})).front()->parallel_points.value(), 8);
    EXPECT_EQ(sum(x).item<int64_t>(), length * (length - 1) / 2);
  }
}

TEST(Fusion, the_layers_of_a_model_share_their_kernels) {
  const Plan plan = checked_plan(
      [](const Tensors& in) {
        Tensor x = in[0];
        for (int layer = 0; layer < 4; ++layer) x = softmax(matmul(x, in[1]) + in[2], -1);
        return Tensors{x};
      },
      {randn({12, 20}), randn({20, 20}), randn({20})});
  std::set<std::string> texts;
  for (const Launch* launch : launches_of(plan)) texts.insert(to_string(launch->kernel));
  EXPECT_EQ(count_kernels(plan), 4);
  EXPECT_EQ(texts.size(), 1);
}

TEST(Fusion, a_very_long_chain_is_cut_into_bounded_kernels) {
  constexpr int length = 20000;
  const TracedGraph traced = make_graph(
      [](const Tensors& in) {
        Tensor x = in[0];
        for (int i = 0; i < length; ++i) x = t(x + 1);
        return Tensors{x};
      },
      {zeros({2, 3})});
  for (const Plan plan = plan_for(traced.graph); const Launch* launch : launches_of(plan)) {
    ASSERT_LE(launch->kernel.code.size(), 1000);
  }
  test::expect_close(compile_interpreted(traced.graph)->run(traced.inputs, {}).front(),
                     full({2, 3}, double{length}));
}

TEST(Materialize, costly_values_with_several_users_get_a_buffer_and_cheap_ones_do_not) {
  const auto count_buffers = [](Tensor (*op)(const Tensor&)) {
    const auto twice = [&](const Tensors& in) {
      const Tensor shared = op(in[0]);
      return Tensors{shared + 1, shared * 2};
    };
    return materialized_values(make_graph(twice, {randn({9})}).graph, backend_of(Device::Cpu))
        .size();
  };
  EXPECT_EQ(count_buffers(neg), 2);
  EXPECT_EQ(count_buffers(exp), 3);
}

}  // namespace
}  // namespace taper::detail::schedule
