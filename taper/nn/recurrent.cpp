#include "taper/nn/recurrent.h"

#include <array>

#include "taper/core/base/fail.h"
#include "taper/core/symbolic/expect.h"
#include "taper/nn/initialization.h"
#include "taper/ops/functions/by_name.h"

namespace taper::nn {

using detail::Argument;
using detail::fail;

Recurrent::Recurrent(Kind kind, int64_t input_size, int64_t hidden_size,
                     const RecurrentOptions& options)
    : kind_(kind), hidden_size_(hidden_size), options_(options) {
  check_options();
  for (int64_t layer = 0; layer < options.num_layers; ++layer) {
    for (int64_t direction = 0; direction < directions(); ++direction) {
      add_parameters(fmt::format("_l{}{}", layer, direction == 1 ? "_reverse" : ""),
                     layer == 0 ? input_size : directions() * output_size());
    }
  }
}

Recurrent::Recurrent(Kind kind, int64_t input_size, int64_t hidden_size,
                     const RecurrentCellOptions& options)
    : kind_(kind),
      hidden_size_(hidden_size),
      options_{.nonlinearity = options.nonlinearity, .bias = options.bias, .dtype = options.dtype} {
  check_options();
  add_parameters("", input_size);
}

std::string_view Recurrent::name() const {
  return std::to_array<std::string_view>({"RNN", "GRU", "LSTM"})[static_cast<size_t>(kind_)];
}

std::string Recurrent::operator_name() const {
  if (kind_ != Kind::RNN) return kind_ == Kind::GRU ? "gru" : "lstm";
  return options_.nonlinearity == RNNNonlinearity::Tanh ? "rnn_tanh" : "rnn_relu";
}

void Recurrent::check_options() const {
  if (hidden_size_ < 1 || options_.num_layers < 1) {
    fail<ValueError>("{}: hidden_size {} and num_layers {} must be positive", name(), hidden_size_,
                     options_.num_layers);
  }
  detail::check_dropout(name(), options_.dropout);
  if (kind_ != Kind::RNN && options_.nonlinearity != RNNNonlinearity::Tanh) {
    fail<ValueError>("{}: only an RNN has a choice of nonlinearity", name());
  }
  if (kind_ != Kind::LSTM && options_.proj_size != 0) {
    fail<ValueError>("{}: only an LSTM has a proj_size", name());
  }
  if (options_.proj_size < 0 || options_.proj_size >= hidden_size_) {
    fail<ValueError>("LSTM: proj_size is {}, but must be in [0, {})", options_.proj_size,
                     hidden_size_);
  }
}

void Recurrent::add_parameters(const std::string& suffix, int64_t input_size) {
  const auto add = [&](const char* stem, const Shape& sizes) {
    weights_.push_back(register_parameter(
        stem + suffix, detail::uniform_by_fan_in(sizes, hidden_size_, options_.dtype)));
  };
  const SymInt gates = SymInt(hidden_size_) * std::array{1, 3, 4}[static_cast<size_t>(kind_)];
  add("weight_ih", {gates, input_size});
  add("weight_hh", {gates, output_size()});
  if (options_.bias) {
    add("bias_ih", {gates});
    add("bias_hh", {gates});
  }
  if (options_.proj_size > 0) add("weight_hr", {options_.proj_size, hidden_size_});
}

void Recurrent::complete_states(Tensors& states, const Tensor& x, const Shape& leading) const {
  for (size_t i = 0; i < states.size(); ++i) {
    Shape sizes = leading;
    sizes.push_back(i == 0 ? output_size() : hidden_size_);
    if (!states[i].defined()) states[i] = x.new_zeros(sizes);
    if (!detail::expect_equal(states[i].sizes(), sizes)) {
      fail<ShapeError>("{}: the state {} must be {} for the input {}", name(),
                       to_string(states[i].sizes()), to_string(sizes), to_string(x.sizes()));
    }
  }
}

Tensors Recurrent::run_layers(const Tensor& x, Tensors states) const {
  if (x.dim() != 2 && x.dim() != 3) {
    fail<ShapeError>("{}: the input {} must have 3 dimensions, or 2 without a batch", name(),
                     to_string(x.sizes()));
  }
  const bool is_batched = x.dim() == 3;
  const bool batch_first = is_batched && options_.batch_first;
  if (x.size(batch_first ? 1 : 0) == 0)
    fail<ShapeError>("{}: the input {} has no steps", name(), to_string(x.sizes()));
  Shape leading = {options_.num_layers * directions()};
  if (is_batched) leading.push_back(x.size(batch_first ? 0 : 1));
  complete_states(states, x, leading);
  if (!is_batched) {
    for (Tensor& state : states) state = state.unsqueeze(1);
  }
  Tensors results = detail::call_named_all(
      operator_name() + ".input",
      {is_batched ? x : x.unsqueeze(1), kind_ == Kind::LSTM ? Argument(states) : states[0],
       Tensors(weights_.begin(), weights_.end()), options_.bias, options_.num_layers,
       options_.dropout, options_.dropout > 0 && is_training(), options_.bidirectional,
       batch_first});
  if (!is_batched) {
    for (Tensor& result : results) result = result.squeeze(1);
  }
  return results;
}

Tensors Recurrent::run_cell(const Tensor& x, Tensors states) const {
  if (x.dim() != 1 && x.dim() != 2) {
    fail<ShapeError>("{}Cell: the input {} must have 2 dimensions, or 1 without a batch", name(),
                     to_string(x.sizes()));
  }
  complete_states(states, x, {x.sizes().begin(), x.sizes().end() - 1});
  Tensors weights(weights_.begin(), weights_.end());
  weights.resize(4);  // Absent biases are undefined.
  return detail::call_named_all(operator_name() + "_cell",
                                {x, kind_ == Kind::LSTM ? Argument(states) : states[0], weights[0],
                                 weights[1], weights[2], weights[3]});
}

RecurrentResult<Tensor> RNN::operator()(const Tensor& x, const Tensor& state) const {
  const Tensors results = run_layers(x, {state});
  return {results[0], results[1]};
}

RecurrentResult<Tensor> GRU::operator()(const Tensor& x, const Tensor& state) const {
  const Tensors results = run_layers(x, {state});
  return {results[0], results[1]};
}

RecurrentResult<LSTMState> LSTM::operator()(const Tensor& x, const LSTMState& state) const {
  const Tensors results = run_layers(x, {state.h, state.c});
  return {results[0], {results[1], results[2]}};
}

Tensor RNNCell::operator()(const Tensor& x, const Tensor& state) const {
  return run_cell(x, {state})[0];
}

Tensor GRUCell::operator()(const Tensor& x, const Tensor& state) const {
  return run_cell(x, {state})[0];
}

LSTMState LSTMCell::operator()(const Tensor& x, const LSTMState& state) const {
  const Tensors results = run_cell(x, {state.h, state.c});
  return {results[0], results[1]};
}

}  // namespace taper::nn
