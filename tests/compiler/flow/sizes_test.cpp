#include "tests/compiler/flow/agreement.h"
#include "tests/support/expect.h"
#include "tests/support/leaf.h"

namespace taper::test {
namespace {

Tensor flags(const std::vector<Scalar>& values) { return tensor(values, DType::Bool); }

/// A [4, 3] matrix, a mask of its rows and a [3, 3] weight. The masks keep 2, 0, 1 and 4 rows.
std::vector<Tensors> masked_rows() {
  manual_seed(1);
  const Tensor x = random_leaf({4, 3});
  const Tensor weight = random_leaf({3, 3});
  return {{x, flags({1, 0, 1, 0}), weight},
          {x, flags({0, 0, 0, 0}), weight},
          {x, flags({0, 0, 0, 1}), weight},
          {x, flags({1, 1, 1, 1}), weight}};
}

Tensor kept_rows(In x) { return index(x[0], {x[1]}); }

TEST(Nonzero, matches_pytorch_at_the_edges) {
  const Tensor cube = tensor({0.0, nan, -0.0, 2.0, 0.0, 0.0, -inf, 0.0}, {2, 2, 2});
  expect_values(nonzero(cube), {0, 0, 1, 0, 1, 1, 1, 1, 0});
  EXPECT_EQ(nonzero(cube).strides(), Shape({1, 3}));
  expect_values(nonzero(permute(cube, {2, 1, 0})), {0, 1, 1, 1, 0, 0, 1, 1, 0});
  EXPECT_EQ(nonzero(ones({})).sizes(), Shape({1, 0}));
  EXPECT_EQ(nonzero(zeros({})).sizes(), Shape({0, 0}));
  EXPECT_EQ(nonzero(ones({3, 0})).sizes(), Shape({0, 2}));
  expect_values(masked_select(full({}, 5.0), full({}, true)), {5});
  expect_values(index(arange(3), {tensor({0, 2, 1}, DType::UInt8)}), {1, 2});
  expect_results_as_eager([](In x) { return Tensors{nonzero(x[0]), nonzero(x[1]), nonzero(x[2])}; },
                          {{cube, ones({}), ones({3, 0})}, {cube * 0, zeros({}), ones({3, 0})}});
}

TEST(Masks, errors_name_the_sizes) {
  const Tensor x = ones({2, 3});
  expect_error<IndexError>([&] { index(x, {flags({1, 0, 1})}); },
                           "index: the mask [3] does not match [2, 3] from dimension 0");
  expect_error<IndexError>([&] { index(x, {{}, x > 0}); }, "from dimension 1");
  expect_error<IndexError>([&] { index_put_(x, {flags({1})}, ones({})); }, "the mask [1]");
  expect_error<IndexError>([&] { index(x, {full({}, true)}); }, "a mask needs a dimension");
  expect_error<ShapeError>([&] { index_put(x, {x > 0}, ones({5})); }, "does not broadcast to [6]");
  expect_error<DTypeError>([&] { masked_select(x, x); }, "must be bool");
  expect_error<ShapeError>([&] { item(x); }, "one element");
}

TEST(DataSizes, broadcast_reshape_and_reduce) {
  expect_as_eager(
      [](In x) {
        const Tensor rows = kept_rows(x);
        const Tensor centered = rows * index(x[0].exp(), {x[1]}) - sum(rows, 0);
        return Tensors{centered.t().reshape({-1}),
                       centered.view({rows.size(0), -1, 1}).sum({1, 2})};
      },
      {masked_rows()[0], masked_rows()[2], masked_rows()[3]});
}

TEST(DataSizes, multiply_join_and_normalize_down_to_no_rows) {
  expect_as_eager(
      [](In x) {
        const Tensor rows = linear(kept_rows(x), x[2]);
        return Tensors{matmul(rows.t(), rows), cat({softmax(rows, 0), x[0]}), rows.slice(0, 1)};
      },
      masked_rows());
}

TEST(DataSizes, take_writes_in_place) {
  expect_as_eager(
      [](In x) {
        const Tensor rows = kept_rows(x);
        rows.select(1, 0).mul_(3);
        const Tensor result = x[0].clone();
        index_put_(result, {x[1]}, rows.tanh());
        return Tensors{result, rows.t()};
      },
      masked_rows());
}

TEST(DataSizes, may_depend_on_each_other) {
  expect_as_eager(
      [](In x) {
        const Tensor rows = kept_rows(x);
        return Tensors{masked_select(rows * rows, rows > 0)};
      },
      masked_rows());
}

TEST(DataSizes, survive_a_checkpoint) {
  expect_as_eager(
      [](In x) { return checkpoint([](In y) { return Tensors{kept_rows(y).sin().exp()}; }, x); },
      masked_rows());
}

TEST(DataSizes, pass_gradcheck) {
  const auto f = compile([](In x) { return Tensors{matmul(kept_rows(x), x[2]).tanh()}; });
  gradcheck(f, masked_rows()[0]);
  gradgradcheck(f, masked_rows()[0]);
}

TEST(DataSizes, each_call_keeps_its_own_for_its_backward_pass) {
  const auto f = compile([](const Tensor& x) { return masked_select(x, x > 0).square(); });
  const Tensor a = leaf({1, 2, -3});
  const Tensor b = leaf({-1, -2, 3});
  const Tensor first = f(a);
  (f(b).sum() + first.sum()).backward();
  expect_values(a.grad(), {2, 4, 0});
  expect_values(b.grad(), {0, 0, 6});
}

TEST(DataSizes, can_be_returned_and_inputs_can_be_written) {
  const Tensor total = zeros({});
  const auto f = compile([&](const Tensor& x) {
    total.add_(1);
    const Tensor positive = masked_select(x, x > total);
    total.add_(positive.sum());
    return std::tuple(positive, positive.size(0) * 2, positive.clone());
  });
  const auto [positive, twice, copy] = f(tensor({1.0, 2.0, 5.0}));
  expect_values(positive, {2, 5});
  EXPECT_EQ(twice, 4);
  EXPECT_FALSE(copy.is_alias_of(positive));
  EXPECT_EQ(std::get<1>(f(tensor({1.0, 2.0, 10.0}))), 2);
  expect_values(total, {19});
}

TEST(Item, is_a_size_or_an_index) {
  const Tensor x = leaf({1, 2, 3, 4});
  expect_as_eager(
      [](In in) {
        const SymInt n = item(in[1][0]).to_int();
        const SymInt at = item(in[1][1]).to_int();
        return Tensors{arange(n) * in[0][at], in[0].slice(0, at).exp(), ones({n, 2})};
      },
      {{x, tensor({3, 1})}, {x, tensor({0, -1})}, {x, tensor({1, -4})}});
}

TEST(Item, of_any_dtype_is_a_run_time_number) {
  const auto inputs = [](double number) {
    Tensors list;
    for (const DType dtype :
         {DType::Bool, DType::UInt8, DType::Int32, DType::BFloat16, DType::Float64})
      list.push_back(full({1}, number, dtype));
    return list;
  };
  expect_results_as_eager(
      [](In x) {
        Tensors results;
        for (const Tensor& number : x) results.push_back(arange(3) * item(number));
        results.push_back(full({2}, sqrt(item(x.back()).to_float())));
        return results;
      },
      {inputs(2.5), inputs(0)});
}

TEST(Item, may_be_an_exponent_or_an_element_of_a_literal) {
  const Tensor x = leaf({0, 2});
  expect_as_eager(
      [](In in) {
        const Scalar number = item(in[1]);
        return Tensors{pow(in[0], number), tensor({number, 1, nonzero(in[0]).size(0)})};
      },
      {{x, tensor({3.0})}, {x, tensor({0.0})}});
}

TEST(DataSizes, an_empty_batch_leaves_running_statistics_alone) {
  const auto function = [](In x) {
    const Tensor mean = zeros({3}, DType::Float64);
    const Tensor variance = ones_like(mean);
    return Tensors{batch_norm(kept_rows(x), mean, variance, {}, {}, {.training = true}), mean,
                   variance};
  };
  const std::vector<Tensors> calls = masked_rows();
  expect_results_as_eager(function, {calls[0], calls[1], calls[3]});
  expect_values(function(calls[1])[2], {1, 1, 1});
  expect_error<ValueError>([&] { compile(function)(calls[2]); }, "index0 is 1");
}

TEST(RunTimeChecks, what_a_rule_requires_is_checked_on_each_call) {
  const Tensor calls = zeros({});
  const auto add = compile([&](const Tensor& a, const Tensor& b) {
    calls.add_(1);
    const Tensor first = masked_select(a, a > 0);
    return first + masked_select(b, b > 0);
  });
  expect_values(add(tensor({1, 0, 2, 0}), tensor({0, 5, 5, 0})), {6, 7});
  const auto mismatch = [&] { add(tensor({1, 0, 2, 0}), tensor({5, 5, 5, 0})); };
  expect_error<ShapeError>(mismatch, "add at ");
  expect_error<ShapeError>(mismatch, "masked_select0 is 2 and masked_select1 is 3");
  expect_values(calls, {1});

  const auto largest = compile([](const Tensor& x) { return masked_select(x, x > 0).amax(); });
  expect_values(largest(tensor({1, 3})), {3});
  expect_error<IndexError>([&] { largest(tensor({0, 0})); }, "masked_select0 is 0");

  const auto fill = compile([](const Tensor& n) { return ones({item(n).to_int()}); });
  expect_error<ShapeError>([&] { fill(tensor({-2})); }, "item0 is -2");
  expect_values(fill(tensor({2})), {1, 1});
}

TEST(RunTimeChecks, a_branch_on_a_size_names_its_origin) {
  const auto f = compile([](const Tensor& x) { return nonzero(x).size(0) > 1 ? x + 1 : x; });
  expect_error<TraceError>([&] { f(ones({3})); }, "nonzero0 comes from nonzero at ");
  expect_error<TraceError>([&] { f(ones({3})); }, "sizes_test.cpp");
  expect_error<TraceError>([&] { f(ones({3})); }, "check()");
}

TEST(RunTimeChecks, a_branch_on_a_value_points_to_cond) {
  const auto by_value = compile([](const Tensor& x) { return (x > 0).item<bool>() ? x + 1 : x; });
  expect_error<TraceError>([&] { by_value(ones({})); }, "cond()");
  const auto by_symbol = compile([](const Tensor& x) { return item(x > 0).to_bool() ? x + 1 : x; });
  expect_error<TraceError>([&] { by_symbol(ones({})); }, "cond()");
}

TEST(RunTimeChecks, check_decides_later_branches_and_is_enforced) {
  const auto function = [](const Tensor& x) {
    const Tensor kept = masked_select(x, x > 0);
    check(kept.size(0) >= 2, "two must be positive");
    check(kept.size(0) % 2 == 0);
    return kept.size(0) > 1 ? kept.view({-1, 2}).sum(0) : kept;
  };
  const auto f = compile(function);
  expect_values(f(tensor({1, 2, 3, 4})), {4, 6});
  expect_values(f(tensor({0, 2, 0, 4})), {2, 4});
  expect_error<ValueError>([&] { f(tensor({0, 0, 0, 4})); }, "two must be positive");
  expect_error<ValueError>([&] { function(tensor({0, 0, 0, 4})); }, "two must be positive");
  expect_error<ValueError>([&] { f(tensor({0, 2, 3, 4})); }, "masked_select0 is 3");
  EXPECT_EQ(f.compile_count(), 1);
}

TEST(RunTimeChecks, a_checked_size_can_be_read) {
  const auto f = compile([](const Tensor& x) {
    const Tensor kept = masked_select(x, x > 0);
    check(kept.size(0) == 2);
    const Tensors both = unbind(kept);
    return both[0] - both[1];
  });
  expect_values(f(tensor({5, 0, 3})), {2});
  expect_error<ValueError>([&] { f(tensor({5, 1, 3})); }, "masked_select0 is 3");
}

TEST(DataSizes, work_inside_functionalize) {
  const auto f = functionalize([](In x) { return Tensors{masked_select(x[0], x[0] > 0).mul_(2)}; });
  expect_values(f({tensor({1, -1, 2})})[0], {2, 4});
  expect_results_as_eager(f, {{tensor({1, -1, 2})}, {tensor({1, 1, 2})}});
}

}  // namespace
}  // namespace taper::test
