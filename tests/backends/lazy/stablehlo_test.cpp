// What needs no XLA. tests/backends/stablehlo runs the modules.

#include "taper/compiler/aot/compile.h"
#include "taper/core/tensor/generator.h"
#include "tests/backends/lazy/support.h"

namespace taper::test {
namespace {

TEST(StableHloExport, captured_tensors_are_inputs_and_writes_are_donations) {
  const Tensor total = zeros({2});
  const auto step = compile([&](const Tensor& x) { return total.add_(x + rand({2})).sum(); });
  const Tensor x = ones({2});
  const RngState before = rng_state();
  const StableHlo exported = export_stablehlo(step, {x});
  ASSERT_EQ(exported.inputs.size(), 4);
  EXPECT_TRUE(exported.inputs[0].is_same(x));
  EXPECT_TRUE(exported.inputs[1].is_same(total));
  EXPECT_EQ(exported.inputs[3].item<int64_t>(), before.draws);
  ASSERT_EQ(exported.donations.size(), 1);
  EXPECT_EQ(exported.donations[0].input, 1);
  EXPECT_EQ(exported.donations[0].output, 1);
  EXPECT_THAT(exported.text, ::testing::HasSubstr("%arg1: tensor<2xf32> {tf.aliasing_output = 1"));
  expect_values(total, {0, 0});
  EXPECT_EQ(rng_state().draws, before.draws);
}

TEST(StableHloExport, each_example_is_an_input) {
  const Tensor x = ones({2});
  const auto product = [](const Tensor& a, const Tensor& b) { return a * b; };
  const std::string text = export_stablehlo(product, {x, ones({2})}).text;
  EXPECT_EQ(export_stablehlo(product, {x, x}).text, text);
  EXPECT_EQ(export_stablehlo(product, {fx::fake({2}), x.to(Device::Lazy)}).text, text);
  EXPECT_EQ(export_stablehlo(fx::trace(product, {x, ones({2})}), {x, x}).text, text);
  const auto bump = [](const Tensor& a, const Tensor& b) { return a.add_(1) + b; };
  expect_error<ValueError>([&] { export_stablehlo(bump, {x, x[0]}); }, "Pass a clone()");
}

TEST(StableHloExport, an_operator_without_a_form_is_refused_by_name) {
  expect_error<ValueError>(
      [] { export_stablehlo([](const Tensor& x) { return nonzero(x); }, {ones({3})}); },
      "prims::find_true has no StableHLO form: its result's sizes");
  const Tensor captured = ones({2}).to(Device::Lazy);
  expect_error<TraceError>([&] { export_stablehlo([&] { return captured * 2; }, {}); },
                           "uses the lazy device");
}

TEST_F(Lazy, an_exported_step_stays_pending) {
  const Tensor x = on_lazy({1.0, 2.0});
  const Tensor y = x.mul_(2).sum();
  const StableHlo exported = lazy::export_step({y});
  EXPECT_EQ(steps(), 0);
  expect_values(y, {6});
  ASSERT_EQ(exported.inputs.size(), 1);
  expect_values(exported.inputs[0], {1, 2});
  ASSERT_EQ(exported.donations.size(), 1);
  EXPECT_EQ(exported.donations[0].output, 1);
  expect_error<DeviceError>([] { lazy::export_step({ones({1})}); }, "is on cpu");
}

}  // namespace
}  // namespace taper::test
