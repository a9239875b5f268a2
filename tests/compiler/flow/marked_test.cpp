// Sizes that depend on data, branches and loops, where an argument's size is symbolic too.

#include "tests/compiler/flow/agreement.h"
#include "tests/support/expect.h"
#include "tests/support/leaf.h"

namespace taper::test {
namespace {

std::vector<Dim> marked_rows() { return {Dim("rows")}; }

/// Matrices of three columns and several numbers of rows, each followed by `weights` square ones.
std::vector<Tensors> batches(int weights = 0) {
  manual_seed(2);
  Tensors call(1);
  for (int i = 0; i < weights; ++i) call.push_back(random_leaf({3, 3}));
  std::vector<Tensors> calls;
  for (const int64_t count : {1, 6, 0, 2, 9}) {
    call.front() = random_leaf({count, 3});
    calls.push_back(call);
  }
  return calls;
}

TEST(MarkedRows, are_routed_to_experts) {
  const auto mixture = [](In x) {
    const auto [gates, choices] = max(softmax(x[0].slice(1, 1), 1), 1);
    const Tensor mixed = zeros_like(x[0]);
    for (int64_t expert = 0; expert < 2; ++expert) {
      const Tensor chosen = choices == expert;
      const Tensor output = linear(index(x[0], {chosen}), x[1 + expert]).tanh();
      index_put_(mixed, {chosen}, output * index(gates, {chosen}).unsqueeze(1));
    }
    return Tensors{mixed};
  };
  expect_as_eager(mixture, batches(2), marked_rows());
}

TEST(MarkedRows, have_neighbour_lists) {
  const auto messages = [](In x) {
    const Tensor squares = (x[0].unsqueeze(1) - x[0]).square().sum(-1);
    const Tensors ends = unbind(nonzero(triu(squares < 6, 1)), 1);
    const Tensor offsets = index_select(x[0], 0, ends[0]) - index_select(x[0], 0, ends[1]);
    return Tensors{index_add(x[0], 0, ends[0], offsets.sin())};
  };
  expect_as_eager(messages, batches(), marked_rows());
}

TEST(MarkedRows, are_compacted_in_place) {
  const auto compact = [](In x) {
    const Tensor kept = index(x[0], {x[0].select(1, 0) > 0});
    const Tensor result = zeros_like(x[0]);
    result.narrow(0, 0, kept.size(0)).copy_(kept);
    return Tensors{result};
  };
  expect_as_eager(compact, batches(), marked_rows());
}

TEST(MarkedRows, broadcast_to_a_mask_when_there_is_one) {
  const auto f =
      compile([](const Tensor& values, const Tensor& x) { return index_put(x, {x > 0}, values); },
              {.shapes = {marked_rows()}});
  const Tensor x = tensor({3, 0, 1});
  expect_values(f(tensor({5}), x), {5, 0, 5});
  expect_values(f(tensor({5, 6}), x), {5, 0, 6});
  expect_error<ShapeError>([&] { f(tensor({5, 6, 7}), x); }, "rows is 3");
}

TEST(MarkedRows, pass_through_a_branch) {
  const auto function = [](In x) {
    const Tensor kept = index(x[0], {x[0].select(1, 0) > 0});
    const auto many = [&] { return x[0] * kept.amax() / x[0].size(0); };
    return Tensors{cond(2 * kept.size(0) > x[0].size(0), many, [&] { return x[0].exp(); })};
  };
  expect_as_eager(function, batches(), marked_rows());
}

TEST(MarkedRows, take_newton_steps) {
  const auto cube_roots = [](In x) {
    const Tensor a = x[0].detach().abs() + 0.5;
    const auto step = [&](In state) {
      const Tensor y = state[0].detach().requires_grad_();
      const Tensor residual = y * y * y - a;
      return Tensors{(y - residual / grad(residual.sum(), y)).detach()};
    };
    return while_loop([&](In state) { return any((pow(state[0], 3) - a).abs() > 1e-12); }, step,
                      {a});
  };
  expect_results_as_eager(cube_roots, batches(), marked_rows());
}

TEST(MarkedRows, a_region_may_use_a_size_that_a_guard_ties_to_another) {
  const auto f = compile(
      [](const Tensor& a, const Tensor& b) {
        const Tensor total = (a + b).sum();
        return cond(
                   total > 0, [&] { return a.sum(); }, [&] { return total * a.size(0); }) +
               cond(total > 0, [&] { return b.sum(); }, [&] { return total * b.size(0); });
      },
      {.dynamic = Dynamic::Always});
  expect_values(f(ones({3}), ones({3})), {6});
  expect_values(f(-ones({4}), -ones({4})), {-64});
  EXPECT_EQ(f.compile_count(), 1);
}

TEST(MarkedRows, become_symbolic_once_they_change) {
  const auto f = compile([](const Tensor& x) { return masked_select(x, x > 1).square().sum(); });
  for (int64_t count = 2; count < 6; ++count) {
    const Tensor x = arange(count, DType::Float64).requires_grad_();
    expect_close(grad(f(x), x), where(x > 1, 2 * x, 0));
  }
  EXPECT_EQ(f.compile_count(), 2);
}

}  // namespace
}  // namespace taper::test
