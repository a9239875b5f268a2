// The samples of docs/modules.md.

#include "tests/manual/support.h"

namespace manual {
namespace {

struct Mlp : nn::Module {
  nn::Child<nn::Linear> up = register_module("up", nn::Linear(4, 16));
  nn::Child<nn::Linear> down = register_module("down", nn::Linear(16, 4));
  nn::Attribute gain = register_parameter("gain", ones({4}));
  nn::Attribute calls = register_buffer("calls", zeros({}, DType::Int64));

  Tensor operator()(const Tensor& x) const {
    calls->add_(1);
    return down(relu(up(x))) * gain;
  }
};

using ModulesPage = Page;

TEST_F(ModulesPage, training_saving_and_resuming) {
  const Mlp model;

  const optim::AdamW optimizer(model.parameters(), {.lr = 1e-2});
  optim::LrScheduler scheduler(optimizer, optim::linear_warmup(10, optim::cosine_decay(90)));

  const auto step = compile([&](const Tensor& x, const Tensor& target) {
    optimizer.zero_grad();
    const Tensor loss = mse_loss(model(x), target);
    loss.backward();
    optim::clip_grad_norm_(model.parameters(), 1.0);
    optimizer.step();
    return loss;
  });
  for (int i = 0; i < 100; ++i) {
    step(randn({8, 4}), zeros({8, 4}));
    scheduler.step();
  }
  expect_values(model.calls, {100});
  EXPECT_EQ(step.compile_count(), 1);
  EXPECT_LT(model(randn({64, 4})).square().mean().item<float>(), 0.005);

  save_safetensors("weights.safetensors", model.state_dict());
  model.load_state_dict(load_safetensors("weights.safetensors").tensors);
  expect_close(load_safetensors("weights.safetensors").tensors.at("gain"), model.gain);

  save_checkpoint("run.safetensors", model, optimizer, {{"step", "100"}});
  load_weights("run.safetensors", model);
  load_weights("run.safetensors", model, {.prefix = "model"});  // If it has several sets.
  const StateDict all = load_tensors("run.safetensors");
  expect_close(all.at("model.gain"), model.gain);
  model.calls->zero_();

  const Metadata saved = load_checkpoint("run.safetensors", model, optimizer);
  const optim::LrScheduler resumed(optimizer, optim::step_decay(50), std::stoi(saved.at("step")));
  expect_values(model.calls, {101});
  expect_values(optimizer.lr(), {1e-4});

  Autosave autosave([&](int64_t done) {
    save_checkpoint("run.safetensors", model, optimizer, {{"step", std::to_string(done)}});
  });
  for (int64_t i = 101; i <= 200 && !autosave.is_stopped(); ++i) {
    step(randn({8, 4}), zeros({8, 4}));
    autosave.after_step(i, 200);
  }
  autosave.end_if_stopped();
  EXPECT_EQ(load_checkpoint("run.safetensors", model, optimizer).at("step"), "200");
}

TEST_F(ModulesPage, cloning_and_loading_a_part) {
  const Mlp model;
  const Mlp frozen = nn::clone(model);
  nn::init::zeros_(model.up->bias);
  nn::init::kaiming_normal_(model.up->weight, {.nonlinearity = nn::init::Nonlinearity::ReLU});
  EXPECT_FALSE(equal(frozen.up->weight, model.up->weight));

  const StateDict part = {{"gain", zeros({4})}, {"head.weight", ones({1, 4})}};
  const auto [missing, unexpected] = model.load_state_dict(part, {.strict = false});
  EXPECT_EQ(missing.size(), 5);
  EXPECT_THAT(unexpected, ElementsAre("head.weight"));
  save_safetensors("part.safetensors", part);
  EXPECT_EQ(load_weights("part.safetensors", frozen, {.strict = false}).missing_keys, missing);
  expect_values(frozen.gain, {0, 0, 0, 0});
}

TEST_F(ModulesPage, sequences) {
  const Tensor x = randn({2, 5, 16});  // [batch, length, features]

  const nn::LSTM lstm(16, 32, {.num_layers = 2, .batch_first = true});
  const auto [output, state] = lstm(x);
  const Tensor later = lstm(x, state).output;
  EXPECT_EQ(later.sizes(), output.sizes());
  EXPECT_EQ(state.c.sizes(), (Shape{2, 2, 32}));

  const nn::TransformerEncoderLayer layer(16, 4, {.activation = nn::GELU(), .batch_first = true});
  const nn::TransformerEncoder encoder(layer, 3);
  const Tensor encoded = encoder(x, {.is_causal = true});
  EXPECT_EQ(encoded.sizes(), x.sizes());
}

TEST_F(ModulesPage, lbfgs) {
  const Mlp model;
  const Tensor x = randn({8, 4});
  const float before = mse_loss(model(x), x).item<float>();

  const optim::LBFGS lbfgs(model.parameters(), {.line_search_fn = optim::LineSearch::StrongWolfe});
  const auto closure = compile([&] {
    lbfgs.zero_grad();
    const Tensor loss = mse_loss(model(x), x);
    loss.backward();
    return loss;
  });
  lbfgs.step(closure);
  EXPECT_LT(closure().item<float>(), before / 10);

  save_checkpoint("run.safetensors", model, lbfgs);
  const optim::LBFGS resumed(model.parameters());
  load_checkpoint("run.safetensors", model, resumed);
  expect_close(resumed.state_dict().at("state.old_dirs"), lbfgs.state_dict().at("state.old_dirs"));
}

TEST_F(ModulesPage, batches_and_extra_state) {
  const Tensor inputs = tokens.flatten();
  const Tensor labels = targets.flatten();
  const auto step = [&](const Tensor& x, const Tensor& y) { return model.loss(x, y); };

  data::DataLoader loader({inputs, labels}, {.batch_size = 4, .shuffle = true});
  const optim::ReduceLROnPlateau plateau(optimizer, {.patience = 2});
  while (loader.epoch() < 3) {
    Tensor loss;
    for (const Tensors& batch : loader) loss = step(batch[0], batch[1]);
    plateau.step(loss);
  }
  const auto best = plateau.state_dict().at("best").item<double>();

  const ExtraState extra = {{"loader", loader.state_dict()}, {"plateau", plateau.state_dict()}};
  save_checkpoint("run.safetensors", model, optimizer, {}, extra);

  const Tensor next = loader.next()[0];
  plateau.step(-1.0);

  load_checkpoint("run.safetensors", model, optimizer, extra);  // Restores both objects.
  EXPECT_EQ(loader.epoch(), 3);
  expect_close(loader.next()[0], next);
  expect_values(plateau.state_dict().at("best"), {best});
  expect_error<ValueError>([&] { load_checkpoint("run.safetensors", model, optimizer); },
                           "extra.loader.batches");
}

TEST_F(ModulesPage, handles) {
  const Mlp model;
  model.down->bias = model.gain;
  EXPECT_EQ(model.parameters().size(), 4);
  model.gain = nn::Parameter(zeros({4}));
  model.up = nn::Linear(4, 16);
  model.calls = nn::Buffer(zeros({}), nn::Persistent::No);
  EXPECT_FALSE(model.state_dict().contains("calls"));
  EXPECT_TRUE(model.attribute("up.weight")->is_same(model.child("up")->parameters().at(0)));
  expect_values(model(ones({4})), {0, 0, 0, 0});
}

}  // namespace
}  // namespace manual
