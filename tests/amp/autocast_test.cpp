#include "taper/ops/autocast.h"

#include "taper/autograd/checkpoint.h"
#include "taper/autograd/grad.h"
#include "taper/compiler/aot/compile.h"
#include "taper/ops/ops.h"
#include "tests/support/expect.h"

namespace taper::test {
namespace {

TEST(Autocast, narrows_matmuls_widens_losses_and_leaves_the_rest) {
  for (const DType narrow : {DType::BFloat16, DType::Float16}) {
    const Tensor x = randn({2, 2});
    const Tensor expected = matmul(x.to(narrow), x.to(narrow));
    const Autocast autocast(narrow);
    const Tensor product = matmul(x, x);
    expect_close(product, expected, Tolerance());
    EXPECT_EQ(einsum("ij,jk", {x, x}).dtype(), narrow);
    EXPECT_EQ(einsum("ij,ij->ij", {x, x}).dtype(), DType::Float32);
    EXPECT_EQ(mse_loss(product, product).dtype(), DType::Float32);
    EXPECT_EQ(product.softmax(0).dtype(), narrow);
    EXPECT_EQ((product + x).dtype(), DType::Float32);
    EXPECT_EQ(addmm_(x.clone(), x, x).dtype(), DType::Float32);
    for (const DType kept : {DType::Float64, DType::Int64})
      EXPECT_EQ(matmul(x.to(kept), x.to(kept)).dtype(), kept);
  }
}

TEST(Autocast, scopes_nest) {
  {
    const Autocast outer;
    {
      const Autocast off(std::nullopt);
      EXPECT_EQ(mm(eye(2), eye(2)).dtype(), DType::Float32);
    }
    expect_error<DTypeError>([] { const Autocast wide(DType::Float32); }, "bfloat16 or float16");
    EXPECT_EQ(autocast_dtype(), DType::BFloat16);
  }
  EXPECT_EQ(autocast_dtype(), std::nullopt);
}

TEST(Autocast, compiled_lazy_and_checkpointed_code_agree_with_eager_code) {
  const Tensor weight = randn({3, 4}).requires_grad_();
  const Tensor x = randn({2, 4});
  const auto model = [](const Tensor& w, const Tensor& input) {
    const Tensor y = linear(input, w).tanh();
    const Autocast off(std::nullopt);
    return Tensors{y, linear(input, w)};
  };
  const auto compiled = compile(model);
  const std::vector<std::function<Tensors()>> forms = {
      [&] { return model(weight, x); }, [&] { return compiled(weight, x); },
      [&] { return model(weight.to(Device::Lazy), x.to(Device::Lazy)); },
      [&] {
        return checkpoint([&](const Tensors& in) { return model(in[0], x); }, Tensors{weight});
      }};
  for (const auto dtype : {std::optional<DType>(), {DType::BFloat16}, {DType::Float16}, {}}) {
    Tensors expected;
    for (const auto& form : forms) {
      Tensors results = (Autocast(dtype), form());
      EXPECT_EQ(results[0].dtype(), dtype.value_or(DType::Float32));
      EXPECT_EQ(results[1].dtype(), DType::Float32);
      // A backward pass takes no notice of autocast.
      const Autocast around_backward(expected.empty() ? std::nullopt
                                                      : std::optional(DType::Float16));
      results.push_back(grad((results[0] * results[1]).sum(), weight));
      if (expected.empty()) expected = results;
      for (size_t i = 0; i < results.size(); ++i) expect_close(results[i], expected[i]);
    }
  }
  ASSERT_EQ(compiled.compile_count(), 3);
  EXPECT_THAT(compiled.recompile_reasons()[0], ::testing::HasSubstr("autocast is off"));
}

}  // namespace
}  // namespace taper::test
