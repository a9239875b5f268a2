// The samples of docs/compile.md.

#include "tests/manual/support.h"

namespace manual {
namespace {

using CompilePage = Page;

TEST_F(CompilePage, two_ways_to_train) {
  // A compiled forward pass. backward() runs a compiled backward pass.
  auto loss = compile([&](const Tensor& x, const Tensor& y) { return model.loss(x, y); });
  loss(tokens, targets).backward();
  const Tensor weight = model.logits->weight;
  const Tensor updated = weight - weight.grad();

  // The whole step as one program, which plans all its memory at once.
  auto step = compile([&](const Tensor& x, const Tensor& y) {
    optimizer.zero_grad();
    model.loss(x, y).backward();
    optimizer.step();
  });
  step(tokens, targets);
  expect_close(weight, updated);
}

}  // namespace
}  // namespace manual
