// What a compiled function does when the C++ variables that it captured change between calls.

#include <future>

#include "taper/taper.h"
#include "tests/support/expect.h"

namespace taper::test {
namespace {

TEST(CapturedVariable, a_new_tensor_is_followed_without_recompiling) {
  Tensor state = zeros({2});
  const auto step = compile([&](const Tensor& x) { return state + x; });
  for (int i = 0; i < 50; ++i) state = step(ones({2}));
  expect_values(state, {50, 50});
  EXPECT_EQ(step.compile_count(), 1);
}

TEST(CapturedVariable, gradients_flow_through_each_tensor_that_it_held) {
  const Tensor weight = full({}, 2.0).requires_grad_();
  Tensor state = ones({});
  const auto step = compile([&] { return state * weight; });
  for (int i = 0; i < 4; ++i) state = step();
  expect_values(grad(state, weight), {32});
}

TEST(CapturedVariable, one_that_starts_undefined_or_changes_its_sizes_is_followed) {
  Tensor cache;
  const auto extend =
      compile([&](const Tensor& x) { return cache.defined() ? cat({cache, x}) : x * 1; });
  for (int i = 0; i < 3; ++i) cache = extend(full({1}, static_cast<double>(i)));
  expect_values(cache, {0, 1, 2});
  cache = {};
  expect_values(extend(ones({1})), {1});
}

TEST(CapturedVariable, swapped_buffers_are_written_in_turn) {
  Tensor from = ones({1});
  Tensor to = zeros({1});
  const auto step = compile([&] { to.copy_(from * 2); });
  for (int i = 0; i < 5; ++i) {
    step();
    std::swap(from, to);
  }
  expect_values(from, {32});
  EXPECT_EQ(step.compile_count(), 1);
}

TEST(CapturedVariable, two_that_held_one_tensor_may_part) {
  Tensor a = ones({1});
  const Tensor b = a;
  const auto f = compile([&](const Tensor& x) { return x + (a * 10) + (b * 100); });
  expect_values(f(a), {111});
  a = full({1}, 2.0);
  expect_values(f(b), {121});
}

TEST(CapturedVariable, other_handles_to_its_tensor_do_not_matter) {
  const Tensor weight = ones({1});
  const auto f = compile([weight](const Tensor& x) { return x * weight; });
  for (int i = 0; i < 3; ++i) {
    Tensor other = weight;
    const auto copy = f;  // NOLINT(performance-unnecessary-copy-initialization)
    expect_values(copy(other), {1});
    other = zeros({1});
  }
  EXPECT_EQ(f.compile_count(), 1);
}

TEST(CapturedVariable, a_late_backward_pass_finds_the_variable_that_a_hook_reads) {
  Tensor factor = full({}, 2.0);
  const auto f = compile([&](const Tensor& x) {
    const Tensor y = x * 1;
    y.register_hook([&](const Tensor& gradient) { return gradient * factor; });
    return y;
  });
  const Tensor x = ones({}).requires_grad_();
  f(x);
  factor = full({}, 3.0);
  expect_values(grad(f(x), x), {3});
}

TEST(CapturedVariable, a_replaced_list_is_read_again) {
  Tensors state = {zeros({}), ones({})};
  const auto step =
      compile([&] { return Tensors{state[1], state[0] + state[1]}; }, {.recompile_limit = 3});
  ::testing::internal::CaptureStderr();
  for (int i = 0; i < 10; ++i) state = step();
  EXPECT_THAT(::testing::internal::GetCapturedStderr(), ::testing::HasSubstr("was destroyed"));
  expect_values(state[0], {55});
}

TEST(CapturedVariable, assigning_to_one_inside_the_function_throws_and_is_undone) {
  Tensor state = ones({1});
  Tensor other = zeros({1});
  Tensor lazy;
  expect_error<TraceError>(compile([&] { return state = state * 0.9; }), "copy_");
  expect_error<TraceError>(compile([&] { std::swap(state, other); }), "copy_");
  expect_error<TraceError>(compile([&] { lazy = lazy.defined() ? lazy + 1 : zeros({}); }), "copy_");
  expect_values(state, {1});
  expect_values(other, {0});
  EXPECT_FALSE(lazy.defined());
}

TEST(CapturedVariable, taking_batches_from_a_queue_inside_the_function_throws) {
  Tensors queue = {ones({1}), zeros({1})};
  const auto next = compile([&] {
    const Tensor batch = queue.back();
    queue.pop_back();
    return batch * 2;
  });
  expect_error<TraceError>(next, "destroys it");
}

TEST(ReplacedObject, an_optimizer_is_followed_however_it_is_replaced) {
  const Tensor weight = zeros({}).requires_grad_();
  optim::SGD optimizer({weight}, {.lr = 1});
  const auto step = compile([&] {
    optimizer.zero_grad();
    (weight * 1).backward();
    optimizer.step();
  });
  step();
  optimizer = optim::SGD({weight}, {.lr = 10});
  step();
  optim::SGD other({weight}, {.lr = 100});
  std::swap(optimizer, other);
  step();
  expect_values(weight, {-111});
}

TEST(ReplacedObject, a_gradient_scaler_brings_its_options) {
  optim::GradScaler scaler({.init_scale = 1, .growth_interval = 1});
  const auto update = compile([&] { scaler.update(); });
  update();
  scaler = optim::GradScaler({.init_scale = 1, .growth_factor = 8, .growth_interval = 1});
  update();
  expect_values(scaler.current_scale(), {8});
}

TEST(ReplacedObject, models_are_followed_past_the_limit_and_the_old_ones_are_freed) {
  std::unique_ptr<nn::Linear> model;
  const auto call = compile([&](const Tensor& x) { return (*model)(x); }, {.recompile_limit = 2});
  std::weak_ptr<detail::TensorImpl> first_weight;
  for (int i = 1; i <= 5; ++i) {
    model = std::make_unique<nn::Linear>(full({1, 1}, static_cast<double>(i)), Tensor());
    if (i == 1) first_weight = model->weight->handle();
    for (int use = 0; use < 2; ++use) expect_values(call(ones({1, 1})), {static_cast<double>(i)});
  }
  EXPECT_EQ(call.compile_count(), 5);
  EXPECT_TRUE(first_weight.expired());
}

TEST(ForeignTensor, one_that_a_helper_thread_computes_is_refused) {
  const Tensor weight = ones({});
  const auto twice = [&] { return weight * 2; };
  expect_error<TraceError>(compile([&] { return std::async(std::launch::async, twice).get() + 1; }),
                           "another thread");
  Tensor shared;
  const auto through_variable = compile([&] {
    std::thread([&] { shared = twice(); }).join();
    return shared + 1;
  });
  expect_error<TraceError>(through_variable, "another thread");
}

TEST(ForeignTensor, from_blob_inside_the_function_needs_an_owner) {
  std::vector<float> values = {1, 2};
  expect_error<TraceError>(compile([&] { return from_blob(values.data(), {2}).clone(); }),
                           "outside the function");
  const auto owned = compile([] {
    const auto kept = std::make_shared<std::vector<float>>(2, 3.0F);
    return from_blob(kept->data(), {2}, {.on_release = [kept] {}}) * 2;
  });
  owned();
  expect_values(owned(), {6, 6});
}

TEST(FrozenWeight, writes_through_pointers_are_seen) {
  std::vector<float> memory(size_t{64} * 64, 1);
  const Tensor wrapped = from_blob(memory.data(), {64, 64});
  const Tensor owned = ones({64, 64});
  const auto f = compile([&](const Tensor& x) { return linear(linear(x, wrapped), owned).amax(); },
                         {.freeze = true});
  expect_values(f(ones({64, 64})), {64 * 64});
  std::ranges::fill(memory, 2.0F);
  std::fill_n(owned.data_ptr<float>(), memory.size(), 3.0F);
  expect_values(f(ones({64, 64})), {64 * 64 * 6});
}

}  // namespace
}  // namespace taper::test
