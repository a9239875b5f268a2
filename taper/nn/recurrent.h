#pragma once

// Recurrent layers. All parameters start uniform within ±1 / sqrt(hidden_size). The steps are
// unrolled, so a compiled program serves one sequence length.

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "taper/core/base/export.h"
#include "taper/nn/module.h"

TAPER_API_BEGIN

namespace taper::nn {

enum class RNNNonlinearity : bool { Tanh, ReLU };

struct RecurrentOptions {
  int64_t num_layers = 1;
  /// Only for RNN.
  RNNNonlinearity nonlinearity = RNNNonlinearity::Tanh;
  bool bias = true;
  /// Takes and gives [batch, length, features].
  bool batch_first = false;
  /// Applied between layers while training.
  double dropout = 0;
  bool bidirectional = false;
  /// Only for LSTM. If not zero, each hidden state is projected to this size.
  int64_t proj_size = 0;
  DType dtype = DType::Float32;
};

struct RecurrentCellOptions {
  bool bias = true;
  /// Only for RNNCell.
  RNNNonlinearity nonlinearity = RNNNonlinearity::Tanh;
  DType dtype = DType::Float32;
};

/// The hidden state and the memory.
struct LSTMState {
  Tensor h;
  Tensor c;
};

template <class State>
struct RecurrentResult {
  /// The last layer's hidden state at each step, with the directions side by side.
  Tensor output;
  /// After the last step.
  State state;
};

/// What the recurrent layers and cells share. Their parameters have PyTorch's names, as in
/// `lstm.attribute("weight_ih_l0")`.
class Recurrent : public Module {
 protected:
  enum class Kind : uint8_t { RNN, GRU, LSTM };

  Recurrent(Kind kind, int64_t input_size, int64_t hidden_size, const RecurrentOptions& options);
  Recurrent(Kind kind, int64_t input_size, int64_t hidden_size,
            const RecurrentCellOptions& options);

  /// The output of all steps, and then the last states.
  Tensors run_layers(const Tensor& x, Tensors states) const;
  Tensors run_cell(const Tensor& x, Tensors states) const;

 private:
  void check_options() const;
  void add_parameters(const std::string& suffix, int64_t input_size);
  /// Checks the states against the `leading` sizes, and makes zeros of those that are left out.
  void complete_states(Tensors& states, const Tensor& x, const Shape& leading) const;
  int64_t output_size() const { return options_.proj_size > 0 ? options_.proj_size : hidden_size_; }
  int64_t directions() const { return options_.bidirectional ? 2 : 1; }
  std::string_view name() const;
  std::string operator_name() const;

  Kind kind_;
  int64_t hidden_size_;
  RecurrentOptions options_;
  /// In the order in which the operators take them.
  std::vector<Attribute> weights_;
};

// Each layer takes [length, batch, input_size], where the batch may be left out. A state is
// [layers * directions, batch, hidden_size], and starts as zeros unless it is given.

class RNN : public Recurrent {
 public:
  RNN(int64_t input_size, int64_t hidden_size, const RecurrentOptions& options = {})
      : Recurrent(Kind::RNN, input_size, hidden_size, options) {}

  RecurrentResult<Tensor> operator()(const Tensor& x, const Tensor& state = {}) const;
};

class GRU : public Recurrent {
 public:
  GRU(int64_t input_size, int64_t hidden_size, const RecurrentOptions& options = {})
      : Recurrent(Kind::GRU, input_size, hidden_size, options) {}

  RecurrentResult<Tensor> operator()(const Tensor& x, const Tensor& state = {}) const;
};

class LSTM : public Recurrent {
 public:
  LSTM(int64_t input_size, int64_t hidden_size, const RecurrentOptions& options = {})
      : Recurrent(Kind::LSTM, input_size, hidden_size, options) {}

  RecurrentResult<LSTMState> operator()(const Tensor& x, const LSTMState& state = {}) const;
};

// Each cell takes one step, on [batch, input_size] and states of [batch, hidden_size].

class RNNCell : public Recurrent {
 public:
  RNNCell(int64_t input_size, int64_t hidden_size, const RecurrentCellOptions& options = {})
      : Recurrent(Kind::RNN, input_size, hidden_size, options) {}

  Tensor operator()(const Tensor& x, const Tensor& state = {}) const;
};

class GRUCell : public Recurrent {
 public:
  GRUCell(int64_t input_size, int64_t hidden_size, const RecurrentCellOptions& options = {})
      : Recurrent(Kind::GRU, input_size, hidden_size, options) {}

  Tensor operator()(const Tensor& x, const Tensor& state = {}) const;
};

class LSTMCell : public Recurrent {
 public:
  LSTMCell(int64_t input_size, int64_t hidden_size, const RecurrentCellOptions& options = {})
      : Recurrent(Kind::LSTM, input_size, hidden_size, options) {}

  LSTMState operator()(const Tensor& x, const LSTMState& state = {}) const;
};

}  // namespace taper::nn

TAPER_API_END
