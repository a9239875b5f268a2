// The samples of docs/lazy.md.

#include "tests/manual/support.h"

namespace manual {
namespace {

using LazyPage = Page;

TEST_F(LazyPage, a_training_loop_compiles_once) {
  const std::vector<std::pair<Tensor, Tensor>> batches(4, {tokens, targets});
  model.to(Device::Lazy);
  optim::AdamW optimizer(model.parameters());  // After the move.
  lazy::mark_step();
  const lazy::Counters before = lazy::counters();

  for (const auto& [inputs, targets] : batches) {
    optimizer.zero_grad();
    model.loss(inputs.to(Device::Lazy), targets.to(Device::Lazy)).backward();
    optimizer.step();
    lazy::mark_step();
  }
  EXPECT_EQ(lazy::counters().compilations - before.compilations, 1);
  model.to(Device::Cpu);
  EXPECT_LT(present_loss(), first_loss);
}

}  // namespace
}  // namespace manual
