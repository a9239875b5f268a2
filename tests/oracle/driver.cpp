// Taper's side of the comparisons with PyTorch: `oracle_driver CASE INPUT OUTPUT`, on safetensors.

#include <taper/taper.h>

#include <iostream>

#include "examples/gpt/model.h"
#include "tests/oracle/spatial.h"

namespace {

using namespace taper;

StateDict with_prefix_removed(const StateDict& tensors, const std::string& prefix) {
  StateDict found;
  for (const auto& [name, tensor] : tensors) {
    if (name.starts_with(prefix)) found[name.substr(prefix.size())] = tensor;
  }
  return found;
}

void add_gradients(StateDict& results, const nn::Module& model) {
  for (const auto& [name, parameter] : model.named_parameters()) {
    results["grad." + name] = parameter.grad().clone();
  }
}

template <class Function>
std::function<Tensor(const Tensor&, const Tensor&)> compile_if(bool condition, Function function) {
  if (condition) return compile(function);
  return function;
}

/// The losses of some steps with clipping, the first step's gradients and the final weights.
StateDict train_gpt(const Safetensors& input) {
  const std::string& mode = input.metadata.at("mode");
  const auto setting = [&](const char* name) { return std::stod(input.metadata.at(name)); };
  const gpt::Gpt model;
  model.load_state_dict(with_prefix_removed(input.tensors, "weight."));
  const optim::AdamW optimizer(model.parameters(), {.lr = setting("lr"), .eps = setting("eps")});

  const auto forward =
      compile_if(mode == "compiled_forward",
                 [&](const Tensor& x, const Tensor& y) { return model.loss(x, y); });
  const auto step = compile_if(mode == "compiled_step", [&](const Tensor& x, const Tensor& y) {
    optimizer.zero_grad();
    const Tensor loss = forward(x, y);
    loss.backward();
    const Tensor norm = optim::clip_grad_norm_(model.parameters(), setting("max_norm"));
    optimizer.step();
    return stack({loss.detach(), norm});
  });

  const Tensors tokens = input.tensors.at("tokens").unbind();
  const Tensors targets = input.tensors.at("targets").unbind();
  StateDict results;
  for (size_t i = 0; i < tokens.size(); ++i) {
    const Tensor figures = step(tokens[i], targets[i]);
    results["loss." + std::to_string(i)] = figures[0];
    results["norm." + std::to_string(i)] = figures[1];
    if (i == 0) add_gradients(results, model);
  }
  for (const auto& [name, tensor] : model.state_dict()) results["weight." + name] = tensor;
  return results;
}

StateDict attend(const Safetensors& input) {
  const Tensor& x = input.tensors.at("x");
  const nn::SelfAttention attention(x.size(-1).value(), std::stoi(input.metadata.at("heads")));
  attention.load_state_dict(with_prefix_removed(input.tensors, "weight."));
  const Tensor output = attention(x, input.tensors.at("mask"));
  output.square().sum().backward();
  StateDict results = {{"output", output}};
  add_gradients(results, attention);
  return results;
}

/// Arithmetic shows that each dtype is understood, and not just copied.
StateDict add_to_itself(const Safetensors& input) {
  StateDict results;
  for (const auto& [name, tensor] : input.tensors) results[name] = tensor + tensor;
  return results;
}

}  // namespace

int main(int argc, char** argv) try {
  const std::map<std::string, StateDict (*)(const Safetensors&)> cases = {
      {"train_gpt", train_gpt},
      {"attend", attend},
      {"add_to_itself", add_to_itself},
      {"call_spatial_operators", oracle::call_spatial_operators},
      {"train_conv_net", oracle::train_conv_net}};
  const std::vector<std::string> args(argv + 1, argv + argc);
  const Safetensors input = load_safetensors(args.at(1));
  save_safetensors(args.at(2), cases.at(args.at(0))(input), input.metadata);
  return 0;
} catch (const std::exception& error) {
  std::cerr << "error: " << error.what() << '\n';
  return 1;
}
