// The samples of docs/transforms.md.

#include "tests/manual/support.h"

namespace manual {
namespace {

TEST(TransformsPage, nesting) {
  const auto energy = [](const Tensor& x) { return (x * x * x).sum(); };
  const Tensor points = tensor({1.0, 2.0, 3.0, 4.0}, {2, 2});
  const Tensor energies = vmap(energy)(points);                   // [9, 91]
  const Tensor slopes = vmap(func::grad(energy))(points);         // [[3, 12], [27, 48]]
  const Tensor curvatures = vmap(func::hessian(energy))(points);  // Sizes [2, 2, 2].
  expect_values(energies, {9, 91});
  expect_values(slopes, {3, 12, 27, 48});
  expect_close(curvatures, tensor({6.0, 0, 0, 12, 18, 0, 0, 24}, {2, 2, 2}));
}

TEST(TransformsPage, in_dims) {
  const auto distance = [](const Tensor& p, const Tensor& q) { return (p - q).abs().sum(); };
  const auto to_each = vmap(distance, {.in_dims = {std::nullopt, 0}});
  const auto all_pairs = vmap(to_each, {.in_dims = {0, std::nullopt}});
  const Tensor table = all_pairs(randn({4, 3}), randn({5, 3}));  // Sizes [4, 5].
  EXPECT_EQ(table.sizes(), Shape({4, 5}));
}

TEST(TransformsPage, per_sample_gradients) {
  const nn::Linear layer(3, 2);
  const auto loss = [&](const Tensors& parameters, const Tensor& x, const Tensor& y) {
    return mse_loss(func::functional_call(layer, parameters, x), y);
  };
  const auto per_sample = compile([&](const Tensor& x, const Tensor& y) {
    return vmap(func::grad(loss), {.in_dims = {std::nullopt, 0, 0}})(layer.parameters(), x, y);
  });
  const Tensors gradients =
      per_sample(randn({8, 3}), randn({8, 2}));  // Sizes [8, 2, 3] and [8, 2].
  EXPECT_EQ(gradients[0].sizes(), Shape({8, 2, 3}));
  EXPECT_EQ(gradients[1].sizes(), Shape({8, 2}));
}

}  // namespace
}  // namespace manual
