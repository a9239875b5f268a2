// What any device gets from implementing Backend. The operator table runs on this one too.

#include "taper/runtime/call_step.h"
#include "taper/taper.h"
#include "tests/support/expect.h"
#include "tests/support/opaque_device.h"

namespace taper::test {
namespace {

Tensor there(const Tensor& x) { return x.to(opaque_device()); }

TEST(SecondDevice, the_host_cannot_read_its_memory) {
  const Tensor x = there(arange(3.0));
  expect_values(x * 2, {0, 2, 4});
  expect_error<DeviceError>([&] { x.data_ptr(); }, "opaque");
  expect_error<DeviceError>([&] { x + ones({3}); }, "one device");
  const volatile auto* first = reinterpret_cast<char*>(detail::address_of(x.impl()));
  EXPECT_DEATH(static_cast<void>(*first + 0), "");
}

/// The losses of a few steps, with sizes that change.
std::vector<double> train_on(Device device, const CompileOptions& options = {}) {
  manual_seed(1);
  const nn::Sequential model(nn::Embedding(11, 8), nn::LayerNorm(8), nn::Linear(8, 16),
                             nn::Dropout(0.25), nn::Linear(16, 11));
  model.to(device);
  const optim::AdamW optimizer(model.parameters(), {.lr = 0.05});
  const auto step = compile(
      [&](const Tensor& tokens) {
        optimizer.zero_grad();
        const Tensor loss = cross_entropy(model(tokens), (tokens + 1) % 11);
        loss.backward();
        optimizer.step();
        return loss.detach();
      },
      options);
  std::vector<double> losses;
  for (int64_t i = 0; i < 8; ++i) {
    const Tensor tokens = (arange(20 + i) % 11).to(device);
    const int64_t crossed = OpaqueBackend::instance().bytes_crossed;
    const Tensor loss = step(tokens);
    if (options.stop_after == CompileStage::Codegen) {
      EXPECT_EQ(OpaqueBackend::instance().bytes_crossed, crossed);
    }
    EXPECT_EQ(loss.device(), device);
    losses.push_back(loss.item<double>());
  }
  EXPECT_EQ(step.compile_count(), 2);
  return losses;
}

TEST(SecondDevice, a_compiled_step_trains_as_on_the_cpu_at_each_stage) {
  const std::vector<double> expected = train_on(Device::Cpu);
  EXPECT_LT(expected.back(), expected.front() / 2);
  const fx::Pass unchanged = [](const fx::Graph& graph) { return graph; };
  for (const CompileOptions& options :
       std::vector<CompileOptions>{{},
                                   {.passes = {unchanged}},
                                   {.stop_after = CompileStage::Tracing},
                                   {.stop_after = CompileStage::Fusion}}) {
    EXPECT_THAT(train_on(opaque_device(), options),
                ::testing::Pointwise(::testing::DoubleNear(1e-3), expected));
  }
}

TEST(SecondDevice, the_device_is_guarded) {
  const auto f = compile([](const Tensor& x) { return x * 2; });
  EXPECT_EQ(f(ones({2})).device(), Device::Cpu);
  EXPECT_EQ(f(there(ones({2}))).device(), opaque_device());
  EXPECT_THAT(f.recompile_reasons().at(0), ::testing::HasSubstr("is on opaque, but was on cpu"));
  const auto make = compile([] { return ones({2}) + tensor({1.0, 2.0}); });
  EXPECT_EQ(make().device(), Device::Cpu);
  const Tensor made = (DefaultDevice(opaque_device()), make());
  EXPECT_EQ(made.device(), opaque_device());
  expect_values(made, {2, 3});
}

TEST(SecondDevice, a_compiled_function_may_cross_devices_both_ways) {
  const Tensor weight = there(full({3}, 2.0)).requires_grad_();
  const Tensor calls = zeros({});
  const auto f = compile([&](const Tensor& x) {
    calls.add_(1);
    return (there(x) * weight * calls).to(Device::Cpu);
  });
  const Tensor x = arange(3.0).requires_grad_();
  f(x);
  const Tensor y = f(x);
  EXPECT_EQ(y.device(), Device::Cpu);
  expect_values(y, {0, 4, 8});
  y.sum().backward();
  expect_values(x.grad(), {4, 4, 4});
  EXPECT_EQ(x.grad().device(), Device::Cpu);
  EXPECT_EQ(weight.grad().device(), opaque_device());
  EXPECT_EQ(f.compile_count(), 1);
}

TEST(SecondDevice, sizes_from_data_branches_and_loops_compile) {
  const auto f = compile([](const Tensor& x) {
    const Tensor kept = index(x, {x > 1});
    const Tensor scaled = cond(kept.sum() > 4, [&] { return x * 2; }, [&] { return x * 3; });
    return std::pair(kept, scaled);
  });
  const Tensor x = there(arange(4.0)).requires_grad_();
  const auto [kept, scaled] = f(x);
  expect_values(kept, {2, 3});
  expect_values(grad(scaled.sum(), x), {2, 2, 2, 2});
  EXPECT_EQ(scaled.device(), opaque_device());
}

TEST(SecondDevice, the_absence_of_a_gradient_crosses_devices) {
  const Tensor far = ones({2}).requires_grad_();
  const Tensor near = there(ones({2})).requires_grad_();
  const auto step = compile([&](const Tensor& x) {
    const Tensor moved = there(far * 2);
    cond(x.sum() > 0, [&] { return moved * x; }, [&] { return near * x; }).sum().backward();
  });
  step(there(ones({2})));
  expect_values(far.grad(), {2, 2});
  EXPECT_FALSE(near.grad().defined());
  far.set_grad({});
  step(there(-ones({2})));
  expect_values(near.grad(), {-1, -1});
  EXPECT_FALSE(far.grad().defined());
}

TEST(SecondDevice, host_operators_are_copied_across_and_counted) {
  const int64_t before = detail::runtime::host_fallback_count();
  const Tensor found = nonzero(there(tensor({0, 5, 7})));
  EXPECT_EQ(found.device(), opaque_device());
  expect_values(found, {1, 2});
  EXPECT_EQ(detail::runtime::host_fallback_count(), before + 1);
}

TEST(SecondDevice, storages_grow_and_bad_indices_throw) {
  const Tensor x = there(arange(2.0));
  resize_(x, {4});
  expect_values(x, {0, 1, 0, 0});
  expect_error<IndexError>([&] { index(x, {there(tensor({4}))}); }, "index 4 is out of range");
}

}  // namespace
}  // namespace taper::test
