#include "tests/support/expect.h"
#include "tests/support/leaf.h"

namespace taper::test {
namespace {

TEST(Aliasing, A7_input_mutations_are_written_back_with_their_history) {
  const auto f = compile([](const Tensor& x) { return x.mul_(2) + 1; });
  const Tensor source = leaf({1, 1});
  const Tensor x = source * 1;
  const Tensor y = f(x);
  expect_values(y, {3, 3});
  expect_values(x, {2, 2});
  expect_values(grad(y.sum(), source), {2, 2});
  expect_values(grad(x.sum(), source), {2, 2});
  expect_error<AutogradError>([&] { f(source); }, "leaf");
  expect_error<AutogradError>([&] { f(source.view({2})); }, "view of a leaf");
  expect_values(source, {1, 1});
}

TEST(Aliasing, A8_metadata_mutation_reaches_the_caller) {
  const Tensor x = zeros({2, 3});
  const void* data = x.data_ptr();
  compile([](const Tensor& in) { in.t_(); })(x);
  EXPECT_EQ(x.sizes(), (Shape{3, 2}));
  EXPECT_EQ(x.strides(), (Shape{1, 3}));
  EXPECT_EQ(x.data_ptr(), data);
}

Tensor bump_and_add(const Tensor& a, const Tensor& b) { return a.add_(1) + b; }

TEST(Aliasing, A9_duplicate_inputs_are_merged_and_guarded) {
  const auto f = compile(bump_and_add);
  const Tensor x = ones({2});
  expect_values(f(x, x), {4, 4});
  expect_values(f(ones({2}), ones({2})), {3, 3});
  EXPECT_EQ(f.compile_count(), 2);
  expect_values(f(x, x), {6, 6});
}

TEST(Aliasing, A10_overlapping_inputs_are_right_before_and_after_unrelated_ones) {
  for (const bool unrelated_first : {false, true}) {
    const auto f = compile(bump_and_add);
    if (unrelated_first) expect_values(f(zeros({2}), zeros({2})), {1, 1});
    const Tensor x = zeros({3});
    expect_values(f(x.slice(0, 0, 2), x.slice(0, 1)), {2, 1});
    expect_values(x, {1, 1, 0});
    expect_values(f(zeros({2}), zeros({2})), {1, 1});
    expect_values(f(x.slice(0, 1), x.slice(0, 0, 2)), {3, 3});
  }
}

TEST(Aliasing, A11_outputs_that_alias_inputs_are_real_views) {
  const Tensor x = zeros({4});
  compile([](const Tensor& in) { return in.view({2, 2}); })(x).add_(1);
  expect_values(x, {1, 1, 1, 1});
  EXPECT_TRUE(compile([](const Tensor& in) { return in.mul_(2); })(x).is_same(x));
}

TEST(Aliasing, A12_outputs_that_alias_an_intermediate_share_storage_and_history) {
  const Tensor x = ones({2, 2}).requires_grad_();
  const auto [row, flat] = compile([](const Tensor& in) {
    const Tensor y = in * 2;
    return std::pair(y[0], y.view({-1}));
  })(x);
  row.add_(1);
  expect_values(flat, {3, 3, 2, 2});
  row.mul_(5);
  expect_values(grad(flat.sum(), x), {10, 10, 2, 2});
}

TEST(Aliasing, A13_outputs_require_gradients_as_in_eager) {
  const Tensor x = leaf({0});
  const auto [twice, thrice, root, detached, mask] = compile([](const Tensor& in) {
    return std::tuple(in * 2, in * 3, sqrt(in), in.detach() * 4, in > 0);
  })(x);
  EXPECT_TRUE(thrice.requires_grad());
  EXPECT_FALSE(detached.requires_grad() || mask.requires_grad());
  // A tangent of zeros for the root, whose slope is infinite, would make this NaN.
  twice.backward();
  expect_values(x.grad(), {2});
}

TEST(Aliasing, A14_tangents_may_have_any_strides) {
  const auto f = compile([](const Tensor& in) { return in.sin(); });
  const Tensor x = randn({2, 3, 4, 5}).contiguous(MemoryFormat::ChannelsLast).requires_grad_();
  EXPECT_EQ(f(x).strides(), (Shape{60, 1, 15, 3}));
  Shape traced_strides;
  const auto spy = compile([&](const Tensor& in) {
    Tensor y = in.sin();
    y.register_hook([&](const Tensor& g) { return traced_strides = g.strides(), g; });
    return y;
  });
  for (const Tensor& tangent : {randn({2, 3, 4, 5}), randn({5}).expand({2, 3, 4, 5})}) {
    expect_close(grad(spy(x), x, {.grad_outputs = {tangent}}), tangent * x.detach().cos());
    EXPECT_EQ(traced_strides, (Shape{60, 1, 15, 3}));
  }
}

TEST(Aliasing, unchanged_values_still_get_memory_of_their_own) {
  const Tensor x = ones({3});
  const Tensors results =
      compile([](const Tensor& in) { return Tensors{in.clone(), in.clone(), in * 1, in * 1}; })(x);
  for (const Tensor& result : results) expect_values(result.add_(1), {2, 2, 2});
  expect_values(x, {1, 1, 1});
}

TEST(Aliasing, what_eager_does_not_save_may_change_before_the_backward_pass) {
  const Tensor source = leaf({0, 1});
  const Tensor x = source * 1;
  const auto [shifted, exponential] =
      compile([](const Tensor& in) { return std::pair(in + 1, exp(in + 1) * 2); })(x);
  x.detach().zero_();
  shifted.detach().zero_();
  expect_close(grad(exponential.sum(), source), exponential.detach());
}

TEST(Aliasing, a_changed_input_that_eager_saves_is_noticed) {
  const Tensor x = leaf({1}) * 1;
  const Tensor y = compile([](const Tensor& in) { return sin(in); })(x);
  compile([](const Tensor& in) { in.add_(1); })(x.detach());
  expect_error<AutogradError>([&] { y.backward(); }, "modified by an in-place operation");
}

TEST(Aliasing, memory_wrapped_twice_is_refused_rather_than_misread) {
  std::array<float, 3> memory = {};
  expect_error<TraceError>(
      [&] {
        compile(bump_and_add)(from_blob(memory.data(), {2}), from_blob(memory.data() + 1, {2}));
      },
      "from_blob");
}

TEST(Aliasing, updating_one_row_of_a_large_cache_takes_no_memory_for_the_rest) {
  if (detail::uses_guard_pages()) GTEST_SKIP() << "guarded allocations are not counted";
  const Tensor cache = zeros({2, 4096, 256});
  const auto update = [&](const Tensor& row, const SymInt& position, const Tensor& positions) {
    cache[0][position].copy_(row * 2);
    cache.view({-1, 256})[position + 1].add_(cache[0][position]);
    index_copy_(cache[1], 0, positions, row.unsqueeze(0));
    return cache[0].slice(0, 0, 8).sum();
  };
  const auto f = compile(update);
  empty_cache();
  expect_values(f(ones({256}), 3, tensor({7})), {1024});
  expect_values(f(ones({256}), 6, tensor({7})), {2048});
  expect_values(update(ones({256}), 0, tensor({9})), {3072});
  EXPECT_LT(memory_stats().cached_bytes, 64 << 10);
  EXPECT_EQ(f.compile_count(), 1);
  expect_values(cache[1].sum(), {512});
}

}  // namespace
}  // namespace taper::test
