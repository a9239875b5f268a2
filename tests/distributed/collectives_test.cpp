#include <thread>

#include "tests/distributed/support.h"
#include "tests/support/pair.h"

namespace taper::test {
namespace {

using ::testing::ElementsAre;

/// What rank `r` puts in.
Tensor input_of(int64_t r, DType dtype = DType::Float32) {
  return (arange(24 * 12).view({24, 12}) % 7 * (r + 1) - 9).to(dtype);
}

Tensors all_inputs(DType dtype = DType::Float32) {
  Tensors inputs;
  for (int64_t r = 0; r < world_size(); ++r) inputs.push_back(input_of(r, dtype));
  return inputs;
}

double sum_of_ranks() { return static_cast<double>(world_size() * (world_size() + 1)) / 2; }

/// A collective, and what rank `r` gets from all inputs by ordinary operators.
struct Case {
  const char* name;
  Tensor (*collective)(const Tensor&);
  Tensor (*reference)(const Tensors&, int64_t r);
  bool has_gradient = true;
};

const std::vector<Case>& cases() {
  static const std::vector<Case> all = {
      {"sum", [](const Tensor& x) { return all_reduce(x); },
       [](const Tensors& x, int64_t) { return stack(x).sum(0); }},
      {"mean", [](const Tensor& x) { return all_reduce(x.t(), ReduceOp::Mean); },
       [](const Tensors& x, int64_t) { return stack(x).mean(0).t(); }},
      {"max", [](const Tensor& x) { return all_reduce(x, ReduceOp::Max); },
       [](const Tensors& x, int64_t) { return stack(x).amax(0); }, false},
      {"min of one", [](const Tensor& x) { return all_reduce(x[0][3], ReduceOp::Min); },
       [](const Tensors& x, int64_t) { return amin(stack(x), 0)[0][3]; }, false},
      {"gather", [](const Tensor& x) { return all_gather(x); },
       [](const Tensors& x, int64_t) { return cat(x); }},
      {"gather columns", [](const Tensor& x) { return all_gather(x, -1); },
       [](const Tensors& x, int64_t) { return cat(x, 1); }},
      {"gather nothing", [](const Tensor& x) { return all_gather(x.slice(1, 0, 0)); },
       [](const Tensors& x, int64_t) { return cat(x).slice(1, 0, 0); }},
      {"scatter", [](const Tensor& x) { return reduce_scatter(x); },
       [](const Tensors& x, int64_t r) { return stack(x).sum(0).chunk(std::ssize(x))[r]; }},
      {"scatter means", [](const Tensor& x) { return reduce_scatter(x, ReduceOp::Mean, 1); },
       [](const Tensors& x, int64_t r) { return stack(x).mean(0).chunk(std::ssize(x), 1)[r]; }},
      {"broadcast", [](const Tensor& x) { return broadcast(x, world_size() - 1); },
       [](const Tensors& x, int64_t) { return stack(x)[-1]; }},
      {"all to all", [](const Tensor& x) { return all_to_all(x); },
       [](const Tensors& x, int64_t r) {
         Tensors parts;
         for (const Tensor& one : x) parts.push_back(one.chunk(std::ssize(x))[r]);
         return cat(parts);
       }}};
  return all;
}

TEST(Collectives, give_the_values_of_ordinary_operators_eagerly_compiled_and_lazily) {
  for (const Case& one : cases()) {
    SCOPED_TRACE(one.name);
    const Tensor x = input_of(rank());
    const Tensor expected = one.reference(all_inputs(), rank());
    expect_close(one.collective(x), expected);
    expect_close(compile([&](const Tensor& t) { return one.collective(t); })(x), expected);
    expect_close(one.collective(x.to(Device::Lazy)).to(Device::Cpu), expected);
    expect_close(x, input_of(rank()));
  }
}

TEST(Collectives, have_the_first_and_second_derivatives_of_the_sum_over_ranks) {
  const auto derivatives = [](const Tensor& objective, const Tensors& x) {
    const Tensors first = grad({objective}, x, {.create_graph = true});
    return std::pair(first, grad({stack(first).square().sum()}, x));
  };
  for (const Case& one : cases()) {
    if (!one.has_gradient) continue;
    SCOPED_TRACE(one.name);
    const Tensors all = all_inputs(DType::Float64);
    Tensor total = zeros({}, DType::Float64);
    for (const Tensor& x : all) x.requires_grad_();
    for (int64_t r = 0; r < world_size(); ++r)
      total = total + (one.reference(all, r).square().sum() * (r + 2));
    const auto [first, second] = derivatives(total, all);

    const auto objective = [&](const Tensor& x) {
      return one.collective(x).square().sum() * (rank() + 2);
    };
    const Tensor& x = all[rank()];
    for (const Tensor& own : {objective(x), compile(objective)(x)}) {
      const auto [own_first, own_second] = derivatives(own, {x});
      expect_close(own_first[0], first[rank()]);
      expect_close(own_second[0], second[rank()]);
    }
  }
}

TEST(Collectives, reduce_every_dtype) {
  for (const DType dtype : {DType::Int8, DType::Int16, DType::Int32, DType::Int64, DType::UInt8,
                            DType::Float16, DType::BFloat16, DType::Float64}) {
    const Tensor all = stack(all_inputs(dtype));
    const Tensor wide = all.to(is_floating(dtype) ? DType::Float64 : DType::Int64);
    expect_close(all_reduce(all[rank()]), wide.sum(0).to(dtype), Tolerance{});
    expect_close(all_reduce(all[rank()], ReduceOp::Max), all.amax(0));
  }
  const Tensor flags = tensor({rank() == 0, true, false});
  expect_values(all_reduce(flags), {1, 1, 0});
  expect_values(all_reduce(flags, ReduceOp::Min), {world_size() == 1 ? 1.0 : 0.0, 1, 0});
}

TEST(Collectives, an_extreme_keeps_nan_from_any_rank) {
  const Tensor x = where(arange(world_size()) == rank(), nan, ones({world_size()}));
  for (const ReduceOp op : {ReduceOp::Max, ReduceOp::Min})
    expect_values(all_reduce(x, op), std::vector(world_size(), nan));
}

TEST(Collectives, refuse_bad_arguments_by_name) {
  expect_error<DTypeError>([] { return all_reduce(arange(2), ReduceOp::Mean); }, "all_reduce: ");
  expect_error<IndexError>([] { return broadcast(ones({1}), world_size()); },
                           "broadcast: the root");
  expect_error<ShapeError>([] { return all_gather(ones({})); }, "needs a tensor with a dimension");
  expect_error<ValueError>([] { return all_to_all(ones({12}), Group(999)); }, "no group 999");
  expect_error<AutogradError>(
      [] { all_reduce(ones({}).requires_grad_(), ReduceOp::Max).backward(); }, "has no gradient");
  expect_error<ValueError>([] { set_timeout(std::chrono::seconds(0)); }, "above 0");
  if (world_size() > 1)
    expect_error<ShapeError>([] { return reduce_scatter(ones({13})); }, "a size of 13 evenly");
}

TEST(Collectives, ranks_that_disagree_all_get_an_error_and_can_go_on) {
  if (world_size() == 1) GTEST_SKIP();
  const int64_t last = world_size() - 1;
  const auto disagree = [&](const Tensor& x) {
    return rank() == last ? all_gather(x) * 2 : all_reduce(x) * 2;
  };
  const std::string message = "rank 0 called all_reduce(float32[3], sum), but rank " +
                              std::to_string(last) + " called all_gather(float32[3])";
  expect_error<DistributedError>([&] { disagree(ones({3})); }, message);
  expect_error<DistributedError>([&] { compile(disagree)(ones({3})); }, message);
  expect_error<DistributedError>([&] { wait_tensor(all_reduce(ones({rank() == last ? 4 : 3}))); },
                                 "called all_reduce(float32[4], sum)");
  expect_values(all_reduce(ones({})), {static_cast<double>(world_size())});
}

TEST(Collectives, a_failure_is_reported_even_if_nothing_uses_the_result) {
  if (world_size() == 1) GTEST_SKIP();
  ::testing::internal::CaptureStderr();
  std::ignore = all_reduce(ones({rank() + 1}));
  EXPECT_THAT(::testing::internal::GetCapturedStderr(), ::testing::HasSubstr("rank 1 called"));
}

TEST(Collectives, keep_their_order_on_the_lazy_device) {
  const Tensor first = all_reduce(ones({1}).to(Device::Lazy), ReduceOp::Max);
  if (rank() == 0) expect_values(first, {1});
  expect_values(all_reduce(full({1}, 100.0), ReduceOp::Max), {100});
  expect_values(first, {1});
}

TEST(Collectives, finish_while_the_caller_makes_no_call) {
  const int64_t elements = 1'200'000;
  const int64_t before = traffic().bytes_sent;
  const Tensor total = all_reduce(ones({elements}));
  // The counter moves as transfers end, and reading it drives nothing.
  const int64_t bytes = 2 * elements * 4 / world_size() * (world_size() - 1);
  for (int naps = 0; naps < 60'000 && traffic().bytes_sent - before < bytes; ++naps)
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  EXPECT_EQ(traffic().bytes_sent - before, bytes);
  EXPECT_TRUE(is_pending(total));
  EXPECT_EQ(total.amax().item<int64_t>(), world_size());
}

TEST(Pending, D1_views_stay_pending_and_the_first_use_waits_once) {
  const Tensor x = full({2, 2}, rank() + 1.0);
  const Traffic seen = traffic_of([&] {
    const int64_t waits = traffic().waits;
    const Tensor total = all_reduce(x);
    const Tensor row = total.view({4}).slice(0, 1, 3);
    EXPECT_TRUE(is_pending(total) && is_pending(row));
    EXPECT_EQ(traffic().waits, waits);
    const Tensor used = row + 0;
    EXPECT_EQ(wrapper_of(used), nullptr);
    EXPECT_FALSE(is_pending(total));
    expect_values(used, {sum_of_ranks(), sum_of_ranks()});
    expect_values(total * 0, {0, 0, 0, 0});
  });
  EXPECT_EQ(seen.waits, 1);
  expect_close(x, full({2, 2}, rank() + 1.0));
}

TEST(Pending, D1_the_input_may_change_at_once_and_wrappers_never_nest) {
  const Tensor x = full({1000}, rank() + 1.0);
  const Tensor total = all_reduce(x);
  x.zero_();
  const Tensor twice = all_reduce(total, ReduceOp::Max);
  EXPECT_EQ(wrapper_of(inner_tensors(twice)[0]), nullptr);
  expect_close(twice, full({1000}, sum_of_ranks()));
}

TEST(Pending, can_be_printed_changed_and_passed_to_compiled_code) {
  EXPECT_THAT(to_string(broadcast(full({1}, rank() + 7))), ::testing::HasSubstr("[7]"));
  expect_values(all_reduce(ones({1})).mul_(0).add_(2), {2});

  const auto f = compile([](const Tensor& x) { return x.view({-1}) + 1; });
  for (int i = 0; i < 3; ++i) {
    // The first rank is early, so its result cannot be there yet.
    if (rank() != 0) std::this_thread::sleep_for(std::chrono::milliseconds(20));
    expect_values(f(all_reduce(full({1, 1}, (rank() + 1.0) * i))), {(sum_of_ranks() * i) + 1});
  }
  EXPECT_EQ(f.compile_count(), 1);

  const Tensor x = ones({1}).requires_grad_();
  const Tensor total = all_reduce(x);
  wait_tensor(total).mul_(2);
  total.backward();
  expect_values(x.grad(), {2.0 * static_cast<double>(world_size())});
}

TEST(Traced, D2_collectives_wait_explicitly) {
  const fx::Graph graph = fx::trace([](const Tensor& x) { return all_reduce(x) + 1; }, {ones({2})});
  std::vector<std::string> names;
  for (const fx::Node& node : graph.nodes()) names.push_back(node.schema().name);
  EXPECT_THAT(names, ElementsAre("all_reduce", "wait_tensor", "add"));
  const Tensor result = fx::parse(to_string(graph))({full({2}, rank() + 1.0)}).front();
  expect_values(result, {sum_of_ranks() + 1, sum_of_ranks() + 1});
}

TEST(Traced, D3_a_pending_tangent_waits_where_a_plain_one_was_expected) {
  const auto doubled = compile([](const Tensor& x) { return x * 2; });
  const auto threes = [] { return all_reduce(full({2}, 3.0), ReduceOp::Max); };
  const auto gradient = [&](const Tensor& x, const Tensor& tangent) {
    return grad(doubled(x.requires_grad_()), x, {.grad_outputs = {tangent}});
  };
  const auto expect_plain_sixes = [](const Tensor& x) {
    EXPECT_EQ(wrapper_of(x), nullptr);
    expect_values(x, {6, 6});
  };
  expect_plain_sixes(gradient(ones({2}), threes()));
  for (const Tensor& part :
       inner_tensors(gradient(pair(ones({2}), ones({2})), pair(threes(), threes()))))
    expect_plain_sixes(part);

  const Tensor tangent = from_local(threes(), Group::world(), {Shard{0}});
  EXPECT_TRUE(is_pending(inner_tensors(tangent)[0]));
  expect_plain_sixes(
      inner_tensors(gradient(from_local(ones({2}), Group::world(), {Shard{0}}), tangent))[0]);

  expect_error<AutogradError>([&] { gradient(pair(ones({2}), ones({2})), threes()); },
                              "expects Pair as a tangent, but got Pending");
}

TEST(Traced, collectives_are_never_merged_or_dropped) {
  const auto f = compile([](const Tensor& x) {
    std::ignore = all_gather(x);
    return all_reduce(x) + all_reduce(x);
  });
  EXPECT_EQ(traffic_of([&] { f(ones({2})); }).collectives, 3);
}

TEST(Traced, a_collective_starts_before_other_work_and_is_waited_for_after_it) {
  const auto f = compile([](const Tensor& x, const Tensor& w) {
    const Tensor before = matmul(w, w);
    const Tensor total = all_reduce(x) + 1;
    return Tensors{total, matmul(before, w)};
  });
  EXPECT_THAT(
      steps_of([&] { f(ones({2}), ones({64, 64})); }, {"all_reduce", "matmul", "wait_tensor"}),
      ElementsAre("all_reduce", "matmul", "matmul", "wait_tensor"));
}

TEST(Traced, only_one_collective_runs_ahead_of_the_work) {
  const auto f = compile([](Tensor x, const Tensor& shard) {
    for (int i = 0; i < 3; ++i) x = matmul(x, all_gather(shard));
    return x;
  });
  const auto call = [&] { f(ones({40, 48}), ones({48 / world_size(), 48})); };
  EXPECT_THAT(steps_of(call, {"all_gather", "matmul"}),
              ElementsAre("all_gather", "all_gather", "matmul", "all_gather", "matmul", "matmul"));
}

TEST(Traced, an_operand_is_not_updated_before_it_has_been_sent) {
  const auto f = compile([](const Tensor& x) {
    const Tensor total = all_reduce(x);
    x.add_(100);
    return total;
  });
  for (int i = 0; i < 2; ++i) {
    const Tensor x = full({4}, rank() + 1.0);
    if (rank() != 0) std::this_thread::sleep_for(std::chrono::milliseconds(20));
    expect_close(f(x), full({4}, sum_of_ranks()));
    expect_close(x, full({4}, rank() + 101.0));
  }
}

TEST(Traced, a_failed_check_leaves_no_collective_running) {
  const auto f = compile([](const Tensor& x, const Tensor& index) {
    const Tensor total = all_reduce(x * 2);
    return index_select(x, 0, index) + total.sum();
  });
  expect_error<IndexError>([&] { f(ones({1000}), tensor({1000})); }, "out of range");
  expect_values(f(ones({1000}), tensor({0})), {(2000.0 * static_cast<double>(world_size())) + 1});
}

TEST(Traced, one_program_serves_all_sizes_and_branches_may_communicate) {
  const auto f = compile(
      [](const Tensor& x, const Tensor& gathers) {
        return cond(gathers, [&] { return all_gather(x).sum(); }, [&] { return x.sum(); });
      },
      {.shapes = {{Dim("n")}}});
  for (const int64_t n : {3, 5}) {
    EXPECT_EQ(f(ones({n}), scalar_tensor(true)).item<int64_t>(), n * world_size());
    EXPECT_EQ(traffic_of([&] { f(ones({n}), scalar_tensor(false)); }).collectives, 0);
  }
  EXPECT_EQ(f.compile_count(), 1);
}

TEST(GradientSync, D12_is_chunk_cat_and_one_reduce_scatter) {
  if (world_size() != 2) GTEST_SKIP();
  const double scale = static_cast<double>(rank()) + 1;
  const Tensors gradients = {full({2, 4}, scale), full({3, 3}, 2 * scale), full({1, 2}, 3 * scale)};
  expect_values(reduce_scatter(chunk_cat(gradients, 0, 2)),
                rank() == 0 ? std::vector<double>{3, 3, 3, 3, 6, 6, 6, 6, 6, 6, 9, 9}
                            : std::vector<double>{3, 3, 3, 3, 6, 6, 6, 0, 0, 0, 0, 0});
}

}  // namespace
}  // namespace taper::test
