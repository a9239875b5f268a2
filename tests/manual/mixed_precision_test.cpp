// The samples of docs/mixed-precision.md.

#include "tests/manual/support.h"

namespace manual {
namespace {

using MixedPrecisionPage = Page;

TEST_F(MixedPrecisionPage, a_step_under_autocast) {
  auto step = compile([&](const Tensor& tokens, const Tensor& targets) {
    const Autocast autocast(DType::BFloat16);  // Or Float16; std::nullopt turns it off.
    optimizer.zero_grad();
    model.loss(tokens, targets).backward();
    optimizer.step();
  });
  step(tokens, targets);
  EXPECT_LT(present_loss(), first_loss);
}

TEST_F(MixedPrecisionPage, the_gradient_scaler) {
  const Tensor loss = model.loss(tokens, targets);
  const Tensor weight = model.logits->weight;
  const Tensor updated = weight - grad(model.loss(tokens, targets), weight);
  const optim::GradScaler scaler;  // For the lazy device: scaler({}, Device::Lazy).

  optimizer.zero_grad();
  scaler.scale(loss).backward();
  scaler.step(optimizer, [&] { optim::clip_grad_norm_(model.parameters(), 1.0); });
  scaler.update();
  expect_close(weight, updated);
  expect_values(scaler.current_scale(), {65536});
}

}  // namespace
}  // namespace manual
