// Recurrent layers. Their steps are unrolled, so a compiled program serves one sequence length.

#include "taper/ops/catalog.h"

namespace taper {
using namespace detail;
namespace {

enum class Cell : uint8_t { Tanh, Relu, Gru, Lstm };

/// The next hidden state, and for an LSTM its memory. `driven` is the input's share of the gates.
Tensors advance(Cell cell, const Tensor& driven, const Tensors& state, const Tensor& weight,
                const Tensor& bias) {
  if (state.size() != (cell == Cell::Lstm ? 2 : 1)) fail<ValueError>("an LSTM has two states.");
  const Tensor recalled = linear(state[0], weight, bias);
  const SymInt size = state.back().size(-1);
  if (cell == Cell::Gru) {
    const Tensors in = split_with_sizes(driven, Shape(3, size), -1);
    const Tensors own = split_with_sizes(recalled, Shape(3, size), -1);
    const Tensor proposed = tanh(in[2] + (sigmoid(in[0] + own[0]) * own[2]));
    return {((state[0] - proposed) * sigmoid(in[1] + own[1])) + proposed};
  }
  const Tensor total = driven + recalled;
  if (cell != Cell::Lstm) return {cell == Cell::Tanh ? tanh(total) : relu(total)};
  const Tensors gates = split_with_sizes(total, Shape(4, size), -1);
  const Tensor memory = (sigmoid(gates[1]) * state[1]) + (sigmoid(gates[0]) * tanh(gates[2]));
  return {sigmoid(gates[3]) * tanh(memory), memory};
}

/// The parameters of one direction of one layer.
struct RecurrentLayer {
  Tensor input_weight;
  Tensor hidden_weight;
  Tensor input_bias;
  Tensor hidden_bias;
  Tensor projection;

  /// The hidden state at each step of `x`. Leaves the last states in `state`.
  Tensor run(Cell cell, const Tensor& x, Tensors& state, bool is_reversed) const {
    Tensors steps = unbind(linear(x, input_weight, input_bias));
    for (size_t i = 0; i < steps.size(); ++i) {
      Tensor& step = steps[is_reversed ? steps.size() - 1 - i : i];
      state = advance(cell, step, state, hidden_weight, hidden_bias);
      if (projection.defined()) state[0] = linear(state[0], projection);
      step = state[0];
    }
    return stack(steps);
  }
};

/// A tensor, or the two of an LSTM.
template <Cell cell>
using State = std::conditional_t<cell == Cell::Lstm, Tensors, Tensor>;

struct RecurrentStack {
  Cell cell;
  bool has_biases;
  int64_t layers;
  int64_t directions;
  double dropout_p;

  Tensors run(Tensor x, const Tensors& initial, const Tensors& parameters) const {
    const bool projects = initial.size() == 2 && initial[0].size(-1) != initial[1].size(-1);
    const int64_t each = (has_biases ? 4 : 2) + int{projects};
    if (layers < 1 || std::ssize(parameters) != SymInt(layers) * directions * each) {
      fail<ValueError>("{} parameters do not make {} layers.", parameters.size(), layers);
    }
    std::vector<Tensors> finals(initial.size());
    for (int64_t layer = 0; layer < layers; ++layer) {
      if (layer > 0) x = dropout(x, dropout_p);
      Tensors outputs;
      for (int64_t direction = 0; direction < directions; ++direction) {
        const int64_t position = (layer * directions) + direction;
        const Tensor* own = &parameters[position * each];
        const RecurrentLayer weights = {own[0], own[1], has_biases ? own[2] : Tensor(),
                                        has_biases ? own[3] : Tensor(),
                                        projects ? own[each - 1] : Tensor()};
        Tensors state;
        for (const Tensor& all : initial) state.push_back(select(all, 0, position));
        outputs.push_back(weights.run(cell, x, state, direction == 1));
        for (size_t i = 0; i < state.size(); ++i) finals[i].push_back(state[i]);
      }
      x = directions == 1 ? outputs.front() : cat(outputs, -1);
    }
    Tensors results = {x};
    for (const Tensors& states : finals) results.push_back(stack(states));
    return results;
  }
};

template <Cell cell>
Tensors recurrent_layers(const Tensor& x, const State<cell>& initial, const Tensors& parameters,
                         bool has_biases, int64_t layers, double dropout_p, bool training,
                         bool bidirectional, bool batch_first) {
  check_rank(x, "the input", 3, 3);
  const RecurrentStack all = {cell, has_biases, layers, bidirectional ? 2 : 1,
                              training ? dropout_p : 0};
  Tensors results = all.run(batch_first ? transpose(x, 0, 1) : x, Tensors{initial}, parameters);
  if (batch_first) results[0] = transpose(results[0], 0, 1);
  return results;
}

template <Cell cell>
Tensors recurrent_cell(const Tensor& x, const State<cell>& state, const Tensor& input_weight,
                       const Tensor& hidden_weight, const Tensor& input_bias,
                       const Tensor& hidden_bias) {
  return advance(cell, linear(x, input_weight, input_bias), Tensors{state}, hidden_weight,
                 hidden_bias);
}

template <Cell cell>
void add_cell(Catalog& catalog, std::string_view name) {
  const std::string_view state = cell == Cell::Lstm ? "Tensor[]" : "Tensor";
  const std::string_view states = cell == Cell::Lstm ? "Tensor, Tensor" : "Tensor";
  catalog.add(fmt::format("aten::{}.input(Tensor input, {} hx, Tensor[] params, bool has_biases, "
                          "int num_layers, float dropout, bool train, bool bidirectional, "
                          "bool batch_first) -> (Tensor, {})",
                          name, state, states),
              recurrent_layers<cell>, {.autocast = CastPolicy::Enter});
  catalog.add(fmt::format("aten::{}_cell(Tensor input, {} hx, Tensor w_ih, Tensor w_hh, "
                          "Tensor? b_ih=None, Tensor? b_hh=None) -> {}",
                          name, state, cell == Cell::Lstm ? "(Tensor, Tensor)" : "Tensor"),
              recurrent_cell<cell>, {.autocast = CastPolicy::Enter});
}

}  // namespace

void detail::register_rnn(Registry& registry) {
  Catalog catalog(registry);
  add_cell<Cell::Tanh>(catalog, "rnn_tanh");
  add_cell<Cell::Relu>(catalog, "rnn_relu");
  add_cell<Cell::Gru>(catalog, "gru");
  add_cell<Cell::Lstm>(catalog, "lstm");
}

}  // namespace taper
