// The samples of README.md, which assume no using-directive.

#include <taper/taper.h>

#include "tests/manual/support.h"

namespace {

using Readme = manual::Page;

TEST_F(Readme, a_gradient_and_a_training_step) {
  auto f = taper::compile([](const taper::Tensor& x) { return (x * x).sum(); });
  auto x = taper::ones({3}).requires_grad_();
  f(x).backward();
  float six = x.grad().sum().item<float>();
  EXPECT_EQ(six, 6);

  // Forward, backward and the update become one program.
  auto step = taper::compile([&](const taper::Tensor& inputs, const taper::Tensor& targets) {
    optimizer.zero_grad();
    auto loss = taper::cross_entropy(model(inputs), targets);
    loss.backward();
    optimizer.step();
    return loss;
  });
  EXPECT_NEAR(step(tokens, targets.flatten()).item<float>(), first_loss, 1e-5);
  EXPECT_LT(present_loss(), first_loss);
}

}  // namespace
