#include "tests/oracle/spatial.h"

namespace oracle {
namespace {

using namespace taper;

/// One call. Its tensors, and its settings as tensors, are named "INDEX.NAME" in the file.
struct Call {
  const Safetensors& file;
  std::string prefix;

  Tensor tensor(const std::string& name) const {
    const auto found = file.tensors.find(prefix + name);
    return found == file.tensors.end() ? Tensor() : found->second;
  }

  Dims list(const std::string& name) const {
    const std::vector<int64_t> values = tensor(name).to_vector<int64_t>();
    return {values.begin(), values.end()};
  }

  int64_t number(const std::string& name) const { return tensor(name).item<int64_t>(); }
  bool flag(const std::string& name) const { return tensor(name).defined() && number(name) != 0; }
};

using Operation = std::function<Tensor(const Tensor& x, const Tensor& weight, const Tensor& bias)>;

Operation convolution(const Call& call, int64_t rank) {
  const ConvOptions options = {call.list("stride"), call.list("padding"), call.list("dilation"),
                               call.number("groups"), call.flag("same")};
  return [=](const Tensor& x, const Tensor& weight, const Tensor& bias) {
    return std::array{conv1d, conv2d, conv3d}[rank - 1](x, weight, bias, options);
  };
}

Operation transposed_convolution(const Call& call, int64_t rank) {
  const ConvTransposeOptions options = {call.list("stride"), call.list("padding"),
                                        call.list("output_padding"), call.list("dilation"),
                                        call.number("groups")};
  return [=](const Tensor& x, const Tensor& weight, const Tensor& bias) {
    constexpr std::array functions = {conv_transpose1d, conv_transpose2d, conv_transpose3d};
    return functions[rank - 1](x, weight, bias, options);
  };
}

template <class Function, class... Settings>
Operation of_input(Function function, const Settings&... settings) {
  return [=](const Tensor& x, const Tensor& /*weight*/, const Tensor& /*bias*/) {
    return function(x, settings...);
  };
}

Operation max_pooling(const Call& call, int64_t rank) {
  return of_input(std::array{max_pool1d, max_pool2d, max_pool3d}[rank - 1],
                  call.list("kernel_size"),
                  MaxPoolOptions{call.list("stride"), call.list("padding"), call.list("dilation"),
                                 call.flag("ceil_mode")});
}

Operation average_pooling(const Call& call, int64_t rank) {
  AvgPoolOptions options = {call.list("stride"), call.list("padding"), call.flag("ceil_mode"),
                            call.flag("count_include_pad")};
  if (call.flag("divisor_override")) options.divisor_override = call.number("divisor_override");
  return of_input(std::array{avg_pool1d, avg_pool2d, avg_pool3d}[rank - 1],
                  call.list("kernel_size"), options);
}

template <auto... functions>
Operation adaptive_pooling(const Call& call, int64_t rank) {
  const Dims sizes = call.list("output_size");
  return of_input(std::array{functions...}[rank - 1], Shape(sizes.begin(), sizes.end()));
}

Operation group_normalization(const Call& call, int64_t /*rank*/) {
  return [groups = call.number("num_groups")](const Tensor& x, const Tensor& weight,
                                              const Tensor& bias) {
    return group_norm(x, groups, weight, bias);
  };
}

Operation operation_of(const Call& call) {
  static const std::map<std::string, Operation (*)(const Call&, int64_t)> kinds = {
      {"conv", convolution},
      {"conv_transpose", transposed_convolution},
      {"max_pool", max_pooling},
      {"avg_pool", average_pooling},
      {"adaptive_avg_pool",
       adaptive_pooling<adaptive_avg_pool1d, adaptive_avg_pool2d, adaptive_avg_pool3d>},
      {"adaptive_max_pool",
       adaptive_pooling<adaptive_max_pool1d, adaptive_max_pool2d, adaptive_max_pool3d>},
      {"group_norm", group_normalization}};
  const Operation operation = kinds.at(call.file.metadata.at("kind"))(call, call.number("rank"));
  return call.flag("compiled") ? compile(operation) : operation;
}

void run(const Call& call, StateDict& results) {
  StateDict operands;
  for (const char* name : {"x", "weight", "bias"}) {
    Tensor& operand = operands[name] = call.tensor(name);
    if (!operand.defined()) continue;
    if (call.flag(name + std::string("_channels_last"))) {
      operand = movedim(movedim(operand, 1, -1).contiguous(), -1, 1);
    }
    operand.requires_grad_();
  }
  const Tensor y = operation_of(call)(operands["x"], operands["weight"], operands["bias"]);
  y.backward(call.tensor("tangent"));
  results[call.prefix + "y"] = y;
  for (const auto& [name, operand] : operands) {
    if (operand.defined()) results[call.prefix + name] = operand.grad();
  }
}

}  // namespace

StateDict call_spatial_operators(const Safetensors& input) {
  StateDict results;
  for (int i = 0; i < std::stoi(input.metadata.at("count")); ++i) {
    run({input, std::to_string(i) + "."}, results);
  }
  return results;
}

StateDict train_conv_net(const Safetensors& input) {
  const nn::Sequential model(nn::Conv2d(3, 8, 3, {.padding = 1, .bias = false}), nn::BatchNorm2d(8),
                             nn::Lambda(relu), nn::MaxPool2d(2),
                             nn::ConvTranspose2d(8, 4, 2, {.stride = 2}), nn::GroupNorm(2, 4),
                             nn::RMSNorm(8), nn::AdaptiveAvgPool2d(3));
  StateDict state = input.tensors;
  const Tensor images = state.extract("images").mapped();
  model.load_state_dict(state);
  const optim::SGD optimizer(model.parameters(), {.lr = 0.1});
  const auto forward = compile([&](const Tensor& x) { return model(x); });
  const auto step = compile([&](const Tensor& x) {
    optimizer.zero_grad();
    forward(x).sin().mean().backward();
    optimizer.step();
  });
  for (const Tensor& batch : images.unbind()) step(batch);
  model.eval();
  StateDict results = model.state_dict();
  results["output"] = forward(images[0]);
  return results;
}

}  // namespace oracle
