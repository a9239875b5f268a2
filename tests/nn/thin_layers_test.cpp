// What tests/oracle/names cannot compare with PyTorch: errors, containers and compiled calls.

#include "taper/taper.h"
#include "tests/support/expect.h"

namespace taper::nn {
namespace {

using test::expect_close;
using test::expect_error;
using test::expect_values;

TEST(ThinLayer, only_dropout_depends_on_the_mode) {
  const Sequential model(Hardswish(), Dropout1d(1));
  const auto whole = compile([&](const Tensor& x) { return model(x); });
  const auto first = compile([&](const Tensor& x) { return model[0](x); });
  const Tensor x = full({2, 1}, 4.0);
  expect_values(whole(first(x)), {0, 0});
  model.eval();
  expect_values(whole(first(x)), {4, 4});
  EXPECT_EQ(first.compile_count(), 1);
}

TEST(ThinLayer, refuses_bad_settings_and_inputs) {
  const Tensor image = ones({1, 1, 3, 3});
  expect_error<ValueError>([&] { ZeroPad2d({1, 1})(image); }, "1 or 4 widths");
  expect_error<ShapeError>([&] { Dropout1d()(image); }, "2 or 3 dimensions");
  expect_error<ValueError>([&] { Upsample({})(image); }, "either size or scale_factor");
  expect_error<ValueError>([&] { Upsample({.size = {1, 2, 3}})(image); }, "do not fit 2");
  expect_error<ValueError>([&] { Upsample({.size = {2}, .align_corners = true})(image); },
                           "align_corners");
  expect_error<ValueError>([&] { Upsample({.size = {2}, .antialias = true})(image); }, "antialias");
  expect_error<ShapeError>([&] { Upsample({.size = {2}, .mode = Interpolation::Linear})(image); },
                           "linear needs 1");
  expect_error<ValueError>([&] { LPPool2d(0, 2)(image); }, "must not be zero");
  expect_error<ShapeError>([] { L1Loss()(ones({3, 1}), ones({3})); }, "l1_loss: the target [3]");
  expect_error<ShapeError>([&] { InstanceNorm1d(1)(image); }, "3 dimensions");
  expect_error<ShapeError>([] { EmbeddingBag(3, 2)(tensor({0, 1})); }, "a vector with offsets");
}

TEST(GaussianNLLLoss, refuses_a_negative_variance_when_compiled_too) {
  const auto loss = compile(
      [](const Tensor& variance) { return GaussianNLLLoss()(ones({2}), zeros({2}), variance); });
  expect_values(loss(ones({2})), {0.5});
  expect_error<ValueError>([&] { loss(-ones({2})); }, "a variance is negative");
}

TEST(AdaptiveLogSoftmaxWithLoss, compiles_once_for_all_targets_and_refuses_unknown_ones) {
  const AdaptiveLogSoftmaxWithLoss layer(4, 6, {2, 4}, {.div_value = 2});
  const Tensor x = randn({2, 4});
  const auto scores = compile([&](const Tensor& target) { return layer(x, target).output; });
  for (const Tensor& target : {tensor({0, 1}), tensor({5, 2})}) {
    expect_close(scores(target), layer.log_prob(x).gather(1, target.unsqueeze(1)).squeeze(1));
  }
  EXPECT_EQ(scores.compile_count(), 1);
  expect_error<IndexError>([&] { layer(x, tensor({0, 6})); }, "");
  expect_error<IndexError>([&] { layer(x, tensor({-1, 0})); }, "");
  expect_error<ValueError>([] { AdaptiveLogSoftmaxWithLoss(4, 6, {3, 3}); }, "must rise");
}

TEST(Containers, dictionaries_use_the_callers_names) {
  ModuleDict<Layer> heads;
  heads.insert("energy", Linear(2, 1, {.bias = false}));
  heads.insert("sign", Tanh());
  EXPECT_EQ(heads.size(), 2);
  EXPECT_TRUE(heads.contains("sign"));
  EXPECT_FALSE(heads.contains("charge"));
  EXPECT_TRUE(heads.state_dict().contains("energy.weight"));
  expect_values(heads["sign"](zeros({1})), {0});
  expect_error<ValueError>([&] { heads.insert("sign", ReLU()); }, "already has");

  ParameterDict scales;
  scales.insert("a", ones({1}));
  EXPECT_TRUE(scales.contains("a"));
  EXPECT_TRUE(scales["a"]->is_same(scales.parameters().at(0)));
}

TEST(LazyConv, pads_by_its_mode) {
  const LazyConv1d layer(1, 3, {.padding = 1, .padding_mode = PadMode::Replicate});
  const Tensor y = layer(ones({1, 3}));
  expect_close(y[0][0], y[0][1]);
}

TEST(Init, takes_parameters_and_refuses_unfit_tensors) {
  const Linear layer(3, 2);
  EXPECT_TRUE(init::orthogonal_(layer.weight).is_leaf());
  expect_close(layer.weight->mm(layer.weight->t()), eye(2));
  expect_error<ShapeError>([&] { init::xavier_normal_(layer.bias); }, "at least 2 dimensions");
  expect_error<ValueError>([&] { init::trunc_normal_(layer.bias, 0, 1, 100, 101); }, "no mass");
  expect_error<ValueError>([] { init::dirac_(ones({3, 1, 1}), 2); }, "2 equal groups");
  EXPECT_EQ(init::kaiming_uniform_(empty({2, 0})).numel(), 0);
}

}  // namespace
}  // namespace taper::nn
