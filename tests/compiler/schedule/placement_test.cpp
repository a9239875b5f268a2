#include "taper/compiler/aot/emit.h"
#include "taper/compiler/trace/make_graph.h"
#include "taper/ops/ops.h"
#include "tests/compiler/schedule/plan_trial.h"
#include "tests/support/expect.h"

namespace taper::detail::schedule {
namespace {

using Update = std::function<void(const Tensors&)>;

Plan plan_of_update(const Update& update, const Tensors& arguments) {
  return checked_plan(
      [&](const Tensors& in) {
        update(in);
        return Tensors{};
      },
      arguments);
}

TEST(Placement, a_matmul_goes_straight_to_a_reshaped_or_transposed_output) {
  const Plan plan = checked_plan(
      [](const Tensors& in) {
        return Tensors{view(clone(matmul(in[0], in[1])), {2, 3, 5}), t(matmul(t(in[1]), t(in[0])))};
      },
      {randn({6, 4}), randn({4, 5})});
  EXPECT_EQ(count_kernels(plan), 0) << to_string(plan);
  EXPECT_EQ(count_calls(plan), 2);
  EXPECT_EQ(plan.arena_bytes.value(), 0);
}

TEST(Placement, an_input_or_a_repeated_value_is_returned_in_memory_of_its_own) {
  const auto repeat = [](const Tensors& in) {
    const Tensor y = in[0] + 1;
    return Tensors{in[0], y, y};
  };
  const TracedGraph traced = make_graph(repeat, {arange(3)});
  const Results results = compile_graph(traced.graph)->run(traced.inputs, {});
  EXPECT_NE(results[0].data_ptr(), traced.inputs[0].data_ptr());
  EXPECT_NE(results[1].data_ptr(), results[2].data_ptr());
  test::expect_values(results[0], {0, 1, 2});
  test::expect_values(results[2], {1, 2, 3});
}

TEST(Placement, the_updates_of_a_parameter_and_its_moments_are_one_kernel_in_place) {
  const Plan plan = plan_of_update(
      [](const Tensors& in) {
        const Tensor& gradient = in[3];
        add_(mul_(in[1], 0.9), gradient, 0.1);
        add_(mul_(in[2], 0.99), gradient * gradient, 0.01);
        sub_(mul_(in[0], 0.999), in[1] / (sqrt(in[2]) + 1e-3));
      },
      {randn({7, 9}), randn({7, 9}), rand({7, 9}), randn({7, 9})});
  EXPECT_EQ(count_kernels(plan), 1) << to_string(plan);
  EXPECT_EQ(plan.arena_bytes.value(), 0);
}

TEST(Placement, an_update_waits_for_the_last_reader_of_the_old_value) {
  const Plan plan = checked_plan(
      [](const Tensors& in) {
        const Tensor step = exp(in[1]);
        const Tensor product = matmul(step, in[0]);
        sub_(in[0], step);
        return Tensors{product};
      },
      {randn({8, 8}), randn({8, 8})});
  EXPECT_EQ(count_kernels(plan), 2) << to_string(plan);
}

TEST(Placement, an_input_with_gaps_is_updated_in_place) {
  const Plan plan = plan_of_update([](const Tensors& in) { mul_(in[0], 3); },
                                   {t(slice(randn({6, 10}), 1, 1, 9, 2))});
  EXPECT_EQ(count_kernels(plan), 1) << to_string(plan);
  EXPECT_EQ(plan.arena_bytes.value(), 0);
}

TEST(Placement, updates_that_read_other_elements_see_the_old_values) {
  const std::vector<Update> updates = {
      [](const Tensors& in) { copy_(in[0], t(in[0]) + 1); },
      [](const Tensors& in) { copy_(in[0], in[0] - select(in[0], 0, 0)); },
      [](const Tensors& in) { copy_(in[0], matmul(in[0], in[0])); },
      [](const Tensors& in) { copy_(in[0], softmax(in[0], 1)); },
      [](const Tensors& in) { copy_(in[0], cumsum(in[0], 0)); },
      [](const Tensors& in) { copy_(slice(in[0], 0, 1), clone(slice(in[0], 0, 0, -1))); },
      [](const Tensors& in) {
        const Tensor old = clone(in[0]);
        copy_(in[0], in[1]);
        copy_(in[1], old);
      },
      [](const Tensors& in) {
        const Tensor old = clone(in[0]);
        copy_(in[0], select_scatter(in[1], select(old, 0, 1), 0, 2));
        copy_(in[1], t(old));
      },
  };
  for (const Update& update : updates) plan_of_update(update, {randn({19, 19}), randn({19, 19})});
}

TEST(Placement, updating_a_row_of_a_large_input_costs_the_row) {
  const auto row = [](const Tensor& x, int64_t i) { return select(x, 0, i); };
  const std::vector<Update> updates = {
      [&](const Tensors& in) { add_(row(row(in[0], 1), 3), 1); },
      [&](const Tensors& in) { copy_(row(row(in[0], 2), 3), sin(row(row(in[0], 0), 5))); },
      [&](const Tensors& in) { copy_(row(view(in[0], {-1, 8}), 7), row(view(in[0], {-1, 8}), 9)); },
      [&](const Tensors& in) { mul_(row(row(permute(in[0], {1, 0, 2}), 4), 1), 2); },
      [&](const Tensors& in) {
        for (int i = 0; i < 3; ++i) add_(row(row(in[0], i), i), row(row(in[0], 3), 0));
      },
  };
  for (const Update& update : updates) {
    const Plan plan = plan_of_update(update, {randn({4, 50, 8})});
    EXPECT_EQ(largest_launch(plan), 8) << to_string(plan);
    EXPECT_LE(plan.arena_bytes.value(), 128) << to_string(plan);
  }
}

TEST(Placement, a_value_read_before_a_row_update_and_used_after_it_costs_the_row) {
  const Plan plan = checked_plan(
      [](const Tensors& in) {
        const Tensor old = select(in[0], 0, 3) * 2;
        fill_(select(in[0], 0, 3), 7);
        return Tensors{old + select(in[0], 0, 3)};
      },
      {randn({100, 8})});
  EXPECT_EQ(largest_launch(plan), 8) << to_string(plan);
}

TEST(Placement, a_failed_check_leaves_later_updates_undone) {
  const Tensor x = ones({3}, DType::Int64);
  const TracedGraph traced = make_graph(
      [](const Tensors& in) {
        remainder_(in[0], in[1]);
        return Tensors{};
      },
      {x, tensor({1, 0, 1})});
  const auto program = compile_graph(traced.graph);
  EXPECT_THROW(program->run(traced.inputs, {}), Error);
  test::expect_values(x, {1, 1, 1});
}

TEST(Placement, a_chain_of_matmuls_needs_two_buffers) {
  const Plan plan = checked_plan(
      [](const Tensors& in) {
        Tensor x = in[0];
        for (int i = 0; i < 10; ++i) x = tanh(matmul(x, in[1]));
        return Tensors{x};
      },
      {randn({16, 16}), randn({16, 16}) / 4});
  EXPECT_EQ(plan.arena_bytes.value(), 2 * 16 * 16 * 4) << to_string(plan);
}

TEST(Placement, empty_tensors_pass_through_every_kind_of_node) {
  checked_plan(
      [](const Tensors& in) {
        const Tensor& none = in[0];
        add_(none, 1);
        return Tensors{exp(none),
                       sum(none, 0),
                       sum(none, 1),
                       matmul(t(none), none),
                       matmul(none, t(in[1])),
                       cat({none, in[1]}),
                       cumsum(none, 0),
                       t(none)};
      },
      {zeros({0, 3}), randn({2, 3})});
}

TEST(PlanVerifier, refuses_a_buffer_that_overwrites_a_live_one) {
  const Plan good = checked_plan(
      [](const Tensors& in) {
        const Tensor square = matmul(in[0], in[0]);
        return Tensors{matmul(matmul(square, square), square)};
      },
      {randn({4, 4})});
  const BufferId first = std::get<Call>(good.steps[0]).results.front().buffer;
  const BufferId second = std::get<Call>(good.steps[1]).results.front().buffer;

  Plan plan = good;
  plan.buffers[second].arena_offset = plan.buffers[first].arena_offset;
  test::expect_error<InternalError>([&] { verify(plan); }, "overlaps a live buffer");
  plan = good;
  plan.buffers[second].owner = first;
  test::expect_error<InternalError>([&] { verify(plan); }, "is read but not in its memory");
}

}  // namespace
}  // namespace taper::detail::schedule
