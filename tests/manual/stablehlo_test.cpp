// The samples of docs/stablehlo.md.

#include "tests/manual/support.h"

namespace manual {
namespace {

using StableHloPage = Page;

TEST_F(StableHloPage, a_training_step) {
  const StableHlo exported = export_stablehlo(
      [&](const Tensor& tokens, const Tensor& targets) {
        optimizer.zero_grad();
        Tensor loss = model.loss(tokens, targets);
        loss.backward();
        optimizer.step();
        return loss;
      },
      {tokens, targets});
  EXPECT_THAT(exported.text, HasSubstr("tf.aliasing_output"));
  EXPECT_TRUE(exported.inputs.at(exported.donations.at(0).input).is_same(model.logits->weight));
  EXPECT_EQ(present_loss(), first_loss);
}

}  // namespace
}  // namespace manual
