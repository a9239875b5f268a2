#include "taper/optim/grad_scaler.h"

#include "taper/backends/lazy/lazy.h"
#include "taper/compiler/aot/compile.h"
#include "taper/ops/autocast.h"
#include "taper/ops/ops.h"
#include "taper/ops/registry.h"
#include "taper/optim/adamw.h"
#include "taper/optim/clip_grad.h"
#include "taper/optim/sgd.h"
#include "tests/support/expect.h"

namespace taper::test {
namespace {

detail::Results check_and_unscale(const Tensors& grads, const Tensor& found, const Tensor& factor) {
  const std::array<detail::Argument, 3> arguments = {grads, found, factor};
  return dispatch(
      *detail::Registry::instance().find("aten::_amp_foreach_non_finite_check_and_unscale_"),
      arguments);
}

TEST(GradScaler, F14_unscales_and_reports_what_is_not_finite) {
  const Tensor found = zeros({1});
  const Tensors grads = {tensor({2.0, inf}), tensor({4.0})};
  check_and_unscale({grads[1]}, found, tensor({0.5}));
  expect_values(found, {0});
  check_and_unscale(grads, found, tensor({0.5}));
  expect_values(grads[0], {1, inf});
  expect_values(grads[1], {1});
  expect_values(found, {1});
  check_and_unscale({grads[1]}, found, tensor({0.5}));
  expect_values(found, {1});
}

TEST(GradScaler, F14_on_fake_tensors_it_returns_nothing_and_checks_both_scalars) {
  const Tensors grads = {fx::fake({2})};
  const Tensor good = fx::fake({1});
  EXPECT_TRUE(check_and_unscale(grads, good, fx::fake({})).empty());
  const Tensor whole = fx::fake({1}, DType::Int64);
  const Tensor pair = fx::fake({2});
  expect_error<DTypeError>([&] { check_and_unscale(grads, whole, good); }, "float tensor");
  expect_error<DTypeError>([&] { check_and_unscale(grads, good, whole); }, "float tensor");
  expect_error<ShapeError>([&] { check_and_unscale(grads, pair, good); }, "1-element");
  expect_error<ShapeError>([&] { check_and_unscale(grads, good, pair); }, "1-element");
}

TEST(GradScaler, skips_a_step_that_overflows_eagerly_compiled_and_lazily) {
  const std::vector<double> inputs = {1, 2, inf, nan, 3, 4, 5};
  const std::vector<double> scales = {8, 16, 8, 4, 4, 8, 8};
  const Tensor plain = tensor({1.0, -2.0}).requires_grad_();
  const optim::AdamW reference({plain}, {.lr = 0.1});
  for (const double input : inputs) {
    reference.zero_grad();
    (plain * plain * input).sum().backward();
    optim::clip_grad_value_({plain}, 6);
    if (std::isfinite(input)) reference.step();
  }

  for (const std::string_view mode : {"eager", "compiled", "lazy"}) {
    SCOPED_TRACE(mode);
    const DefaultDevice device(mode == "lazy" ? Device::Lazy : Device::Cpu);
    const Tensor weight = tensor({1.0, -2.0}).requires_grad_();
    const optim::AdamW optimizer({weight}, {.lr = 0.1});
    const optim::GradScaler scaler({.init_scale = 8, .growth_interval = 2});
    const auto step = [&](const Tensor& x) {
      optimizer.zero_grad();
      scaler.scale((weight * weight * x).sum()).backward();
      scaler.step(optimizer, [&] { optim::clip_grad_value_({weight}, 6); });
      scaler.update();
    };
    const auto compiled = compile(step);
    lazy::mark_step();
    const int64_t before = lazy::counters().compilations;
    for (size_t i = 0; i < inputs.size(); ++i) {
      const Tensor x = tensor({inputs[i]});
      mode == "compiled" ? compiled(x) : step(x);
      expect_values(scaler.current_scale(), {scales[i]});
    }
    expect_close(weight, plain);
    for (const auto& [name, state] : reference.state_dict())
      expect_close(optimizer.state_dict().at(name), state);
    EXPECT_EQ(compiled.compile_count() + lazy::counters().compilations - before, mode != "eager");
  }
}

TEST(GradScaler, keeps_a_small_float16_gradient) {
  const auto gradient = [](double scale) {
    const Tensor weight = ones({1, 1}).requires_grad_();
    const optim::GradScaler scaler({.init_scale = scale});
    const Autocast autocast(DType::Float16);
    scaler.scale(mm(weight, ones({1, 1})).to(DType::Float32).sum() * 0x1p-30).backward();
    scaler.step(optim::SGD({weight}));
    return weight.grad().item<double>();
  };
  EXPECT_EQ(gradient(1), 0);
  EXPECT_EQ(gradient(65536), 0x1p-30);
}

TEST(GradScaler, the_scale_stays_finite_and_can_be_restored) {
  const optim::GradScaler scaler({.init_scale = 0x1p126, .growth_interval = 1});
  for (int i = 0; i < 3; ++i) scaler.update();
  const optim::GradScaler restored;
  restored.load_state_dict(scaler.state_dict());
  EXPECT_EQ(restored.current_scale().item<double>(), 0x1p127);
}

TEST(GradScaler, refuses_bad_settings_and_gradients) {
  expect_error<ValueError>([] { optim::GradScaler({.init_scale = 1e39}); }, "init_scale");
  expect_error<ValueError>([] { optim::GradScaler({.growth_factor = 1}); }, "growth_factor");
  expect_error<ValueError>([] { optim::GradScaler({.backoff_factor = nan}); }, "backoff_factor");
  expect_error<ValueError>([] { optim::GradScaler({.growth_interval = 0}); }, "growth_interval");
  const auto step_with = [](const Tensor& weight) {
    weight.requires_grad_().sum().backward();
    optim::GradScaler().step(optim::SGD({weight}));
  };
  expect_error<DTypeError>([&] { step_with(ones({1}, DType::Float16)); }, "float16 gradients");
  expect_error<DeviceError>([&] { step_with(ones({1}).to(Device::Lazy)); }, "gradient is on lazy");
}

}  // namespace
}  // namespace taper::test
