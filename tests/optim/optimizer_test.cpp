#include "taper/taper.h"
#include "tests/support/expect.h"

namespace taper::optim {
namespace {

using test::expect_error;
using test::expect_values;

Tensor start(DType dtype = DType::Float64) { return tensor({1, -2}, dtype).requires_grad_(); }

/// One step on the sum of squares.
void descend(const Optimizer& optimizer, const Tensor& w) {
  optimizer.zero_grad();
  (w * w).sum().backward();
  optimizer.step();
}

/// The expected values are PyTorch's.
template <class Algorithm>
void expect_after_three_steps(const decltype(Algorithm::Group::options)& options,
                              const std::vector<double>& expected) {
  for (const bool compiled : {false, true}) {
    SCOPED_TRACE(compiled ? "compiled" : "eager");
    const Tensor w = start();
    const Algorithm optimizer({w}, options);
    const auto step = compile([&] { descend(optimizer, w); });
    for (int i = 0; i < 3; ++i) compiled ? step() : descend(optimizer, w);
    expect_values(w, expected);
    EXPECT_EQ(step.compile_count(), compiled ? 1 : 0);
  }
}

TEST(SGD, follows_the_gradient) { expect_after_three_steps<SGD>({.lr = 0.1}, {0.512, -1.024}); }

TEST(SGD, gathers_momentum) {
  expect_after_three_steps<SGD>({.lr = 0.1, .momentum = 0.9}, {0.062, -0.124});
}

TEST(SGD, dampens_all_gradients_but_the_first) {
  expect_after_three_steps<SGD>({.lr = 0.1, .momentum = 0.9, .dampening = 0.5, .weight_decay = 0.1},
                                {0.21889975, -0.4377995});
}

TEST(SGD, looks_ahead_with_nesterov) {
  expect_after_three_steps<SGD>({.lr = 0.1, .momentum = 0.9, .nesterov = true},
                                {-0.108352, 0.216704});
}

TEST(AdamW, corrects_its_means_and_decays_the_weights) {
  expect_after_three_steps<AdamW>({.lr = 0.1}, {0.698911183158, -1.694944514385});
}

TEST(AdamW, takes_other_hyperparameters) {
  expect_after_three_steps<AdamW>(
      {.lr = 0.1, .beta1 = 0.5, .beta2 = 0.75, .eps = 0.5, .weight_decay = 0},
      {0.764867949675, -1.735582753639});
}

TEST(AdamW, a_zero_gradient_in_float16_gives_no_nan) {
  const Tensor w = start(DType::Float16);
  const AdamW optimizer({w}, {.weight_decay = 0});
  w.set_grad(zeros_like(w));
  optimizer.step();
  expect_values(w, {1, -2});
}

TEST(Optimizer, a_parameter_without_a_gradient_keeps_its_value_and_its_step) {
  const Tensor used = start();
  const Tensor unused = start();
  const AdamW optimizer({used, unused});
  const auto step = compile([&] { descend(optimizer, used); });
  step();
  descend(optimizer, used);
  expect_values(unused, {1, -2});
  expect_values(optimizer.state_dict().at("state.0.step"), {2});
  expect_values(optimizer.state_dict().at("state.1.step"), {0});
}

TEST(Optimizer, a_compiled_step_follows_which_gradients_exist) {
  const Tensor w = start();
  const SGD optimizer({w}, {.lr = 1});
  const auto step = compile([&] { optimizer.step(); });
  step();
  expect_values(w, {1, -2});
  w.set_grad(ones_like(w));
  step();
  expect_values(w, {0, -3});
  optimizer.zero_grad();
  EXPECT_FALSE(w.grad().defined());
  step();
  expect_values(w, {0, -3});
}

TEST(Optimizer, each_group_has_its_own_options) {
  const Tensor a = start();
  const Tensor b = start();
  const SGD optimizer({SGD::Group{{a}, {.lr = 1}}, SGD::Group{{b}, {.lr = 2, .weight_decay = 1}}});
  (a + b).sum().backward();
  optimizer.step();
  expect_values(a, {0, -3});
  expect_values(b, {-3, 0});
}

TEST(Optimizer, a_loaded_state_continues_the_same_run) {
  const Tensor w = start();
  const AdamW optimizer({w});
  optimizer.set_lr(0.1);
  descend(optimizer, w);

  const Tensor copy = w.detach().clone().requires_grad_();
  const AdamW resumed({copy});
  resumed.load_state_dict(optimizer.state_dict());
  for (int i = 0; i < 2; ++i) descend(resumed, copy);
  expect_values(copy, {0.698911183158, -1.694944514385});
  expect_error<ValueError>([&] { SGD({w}).load_state_dict(optimizer.state_dict()); },
                           R"("state.0.exp_avg" is unexpected)");
}

TEST(Optimizer, refuses_bad_parameters_and_options) {
  const Tensor w = start();
  expect_error<ValueError>([] { SGD(Tensors{}); }, "no parameters");
  expect_error<ValueError>([&] { SGD({w, w}); }, "parameter 1 is listed twice");
  expect_error<ValueError>([&] { SGD({w * 2}); }, "has history");
  expect_error<ValueError>([&] { SGD({w}, {.lr = -1}); }, "lr is -1");
  expect_error<ValueError>([&] { SGD({w}, {.nesterov = true}); }, "needs momentum");
  expect_error<ValueError>([&] { AdamW({w}, {.beta2 = 1}); }, "beta2 is 1");
  expect_error<ValueError>([&] { AdamW({w}).set_lr(std::nan("")); }, "lr is nan");
  expect_error<IndexError>([&] { AdamW({w}).set_lr(1, 0.1); }, "no group 1");
  expect_error<TraceError>(compile([&] { AdamW({w}).step(); }), "constructing an optimizer");
}

TEST(Optimizer, refuses_a_model_that_was_converted_after_it) {
  const nn::Linear model(1, 1);
  const AdamW optimizer(model.parameters());
  model.to(DType::Float64);
  expect_error<ValueError>([&] { optimizer.step(); }, "from float32 [1, 1] to float64 [1, 1]");
}

Tensor with_grad(const std::vector<Scalar>& values) {
  Tensor w = zeros({values.size()}).requires_grad_();
  w.set_grad(tensor(values, DType::Float32));
  return w;
}

TEST(ClipGrad, scales_all_gradients_by_their_joint_norm) {
  const Tensors parameters = {with_grad({3, 4}), with_grad({-12}), start()};
  expect_values(clip_grad_norm_(parameters, 100), {13});
  expect_values(parameters[0].grad(), {3, 4});
  expect_values(compile([&] { return clip_grad_norm_(parameters, 6.5); })(), {13});
  expect_values(parameters[0].grad(), {1.5, 2});
  expect_values(clip_grad_norm_(parameters, 3, INFINITY), {6});
  expect_values(parameters[1].grad(), {-3});
  expect_values(clip_grad_norm_({start()}, 1), {0});
  expect_error<ValueError>([&] { clip_grad_norm_(parameters, -1); }, "max_norm -1");
}

TEST(ClipGrad, clamps_each_element) {
  const Tensor w = with_grad({-3, 1, 4});
  clip_grad_value_({w, start()}, 2);
  expect_values(w.grad(), {-2, 1, 2});
  expect_error<ValueError>([&] { clip_grad_value_({w}, -1); }, "limit -1");
}

}  // namespace
}  // namespace taper::optim
