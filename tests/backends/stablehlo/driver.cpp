// Exports training steps for test_xla.py, with what Taper computes for them.

#include <taper/taper.h>

#include <cstdio>

#include "examples/gpt/model.h"
#include "tests/support/stablehlo_case.h"

namespace {

using taper::Tensor;
using taper::Tensors;
namespace nn = taper::nn;

struct ConvNet : nn::Module {
  nn::Child<nn::Conv2d> first = register_module("first", nn::Conv2d(3, 8, 3, {.padding = 1}));
  nn::Child<nn::BatchNorm2d> norm = register_module("norm", nn::BatchNorm2d(8));
  nn::Child<nn::Conv2d> second =
      register_module("second", nn::Conv2d(8, 12, 3, {.stride = 2, .padding = 1, .groups = 2}));
  nn::Child<nn::Linear> head = register_module("head", nn::Linear(12, 5));

  Tensor loss(const Tensor& images, const Tensor& labels) const {
    const Tensor pooled = taper::max_pool2d(norm(first(images)).relu(), 2);
    const Tensor features = taper::dropout(second(pooled).relu().mean({2, 3}), 0.25);
    return taper::cross_entropy(head(features), labels);
  }
};

template <class Model>
Tensor train(const Model& model, const taper::optim::Optimizer& optimizer, const Tensor& inputs,
             const Tensor& targets) {
  optimizer.zero_grad();
  Tensor loss = model.loss(inputs, targets);
  loss.backward();
  optimizer.step();
  return loss;
}

/// Exports the second step, where the optimizer has a state, and then takes that step eagerly.
void write_compiled_step(const std::string& stem,
                         const std::function<Tensor(const Tensor&, const Tensor&)>& step,
                         const Tensor& inputs, const Tensor& targets) {
  step(inputs, targets);
  const taper::StableHlo exported = export_stablehlo(taper::compile(step), {inputs, targets});
  taper::test::write_case(stem, exported, [&] { return Tensors{step(inputs, targets)}; });
}

void write_gpt(const std::string& stem) {
  const gpt::Gpt model(2, 32, 2);
  const taper::optim::AdamW optimizer(model.parameters(), {.eps = 1e-4});
  write_compiled_step(
      stem, [&](const Tensor& x, const Tensor& y) { return train(model, optimizer, x, y); },
      taper::randint(gpt::vocabulary, {2, 16}), taper::randint(gpt::vocabulary, {2, 16}));
}

void write_convnet(const std::string& stem) {
  const ConvNet model;
  const taper::optim::SGD optimizer(model.parameters(), {.lr = 0.1, .momentum = 0.9});
  write_compiled_step(
      stem, [&](const Tensor& x, const Tensor& y) { return train(model, optimizer, x, y); },
      taper::randn({4, 3, 12, 12}), taper::randint(5, {4}));
}

void write_lazy_step(const std::string& stem) {
  const taper::DefaultDevice device(taper::Device::Lazy);
  const ConvNet model;
  const taper::optim::SGD optimizer(model.parameters(), {.lr = 0.1});
  const Tensor images = taper::randn({4, 3, 12, 12});
  const Tensor labels = taper::randint(5, {4});
  taper::lazy::mark_step();
  Tensors results = model.parameters();
  results.push_back(train(model, optimizer, images, labels));
  taper::StableHlo exported = taper::lazy::export_step(results);
  // Its inputs are copies, so they do not show the step's writes.
  exported.donations.clear();
  taper::test::write_case(stem, exported, [&] { return results; });
}

void write_control_flow(const std::string& stem) {
  const auto function = [](const Tensor& x) {
    const auto branch = [&](const Tensor& predicate) {
      return taper::cond(predicate, [&] { return x.sin(); }, [&] { return x * item(x[1]); });
    };
    const Tensors doubled = taper::while_loop(
        [](const Tensors& state) { return state[0].abs().sum() < 100; },
        [&](const Tensors& state) { return Tensors{(state[0] * 2) + x, state[1] + 1}; },
        {x, taper::zeros({})});
    return Tensors{branch(x.sum() > 0), branch(x.sum() < 0), doubled[0], doubled[1]};
  };
  const Tensor x = taper::tensor({1.0, -0.5, 2.0});
  taper::test::write_case(stem, taper::export_stablehlo(function, {x}),
                          [&] { return function(x); });
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 2) throw std::invalid_argument("usage: xla_driver FOLDER");
  const std::string folder = std::string(argv[1]) + '/';
  write_gpt(folder + "gpt");
  write_convnet(folder + "convnet");
  write_lazy_step(folder + "lazy");
  write_control_flow(folder + "control");
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "error: %s\n", error.what());
  return 1;
}
