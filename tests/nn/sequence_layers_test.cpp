// Recurrent and transformer layers. tests/oracle/names compares their values with PyTorch's.

#include "taper/taper.h"
#include "tests/support/expect.h"

namespace taper::nn {
namespace {

using test::expect_close;
using test::expect_error;

/// Also in its gradient and with the same random draws, and for a second batch size.
void expect_compiles(const std::function<Tensor(const Tensor&)>& function) {
  const auto compiled = compile(function);
  for (const int64_t batch : {2, 3}) {
    const Tensor x = randn({2, batch, 4}, DType::Float64).requires_grad_();
    manual_seed(1);
    const Tensor expected = function(x);
    manual_seed(1);
    const Tensor actual = compiled(x);
    expect_close(actual, expected);
    expect_close(grad(actual.sin().sum(), x), grad(expected.sin().sum(), x));
  }
}

void expect_random_only_in_training(const Module& module, const std::function<Tensor()>& call) {
  EXPECT_FALSE(equal(call(), call()));
  module.eval();
  EXPECT_TRUE(equal(call(), call()));
}

TEST(LSTM, compiles_and_drops_out_only_in_training) {
  const LSTM lstm(4, 3, {.num_layers = 2, .dropout = 0.5, .dtype = DType::Float64});
  expect_compiles([&](const Tensor& x) { return lstm(x).output; });
  expect_random_only_in_training(lstm,
                                 [&] { return lstm(ones({5, 4, 4}, DType::Float64)).output; });
}

TEST(TransformerEncoder, compiles_and_drops_out_only_in_training) {
  const TransformerEncoder encoder({4, 2, {.dim_feedforward = 3, .dtype = DType::Float64}}, 1);
  expect_compiles([&](const Tensor& x) { return encoder(x, {.is_causal = true}); });
  expect_random_only_in_training(encoder, [&] { return encoder(ones({5, 4, 4}, DType::Float64)); });
}

TEST(Recurrent, refuses_bad_options_and_states) {
  expect_error<ValueError>([] { RNN(2, 0); }, "hidden_size 0");
  expect_error<ValueError>([] { GRU(2, 3, {.proj_size = 1}); }, "only an LSTM");
  expect_error<ValueError>([] { LSTM(2, 3, {.proj_size = 3}); }, "proj_size is 3");
  expect_error<ValueError>([] { LSTMCell(2, 3, {.nonlinearity = RNNNonlinearity::ReLU}); },
                           "only an RNN");
  const GRU gru(2, 3);
  expect_error<ShapeError>([&] { gru(ones({5, 4, 2}), ones({1, 1, 3})); }, "must be [1, 4, 3]");
  expect_error<ShapeError>([&] { gru(ones({0, 4, 2})); }, "no steps");
  expect_error<ShapeError>([&] { gru(ones({2})); }, "3 dimensions");
  expect_error<ShapeError>([] { GRUCell(2, 3)(ones({4, 2}), ones({3})); }, "must be [4, 3]");
}

TEST(MultiheadAttention, refuses_inputs_and_masks_that_would_broadcast) {
  expect_error<ValueError>([] { MultiheadAttention(4, 3); }, "among 3 heads");
  const MultiheadAttention attention(4, 2);
  const Tensor x = ones({5, 3, 4});
  const Tensor one = ones({5, 1, 4});
  expect_error<ShapeError>([&] { attention(x, one, one); }, "[length, batch, features]");
  expect_error<ShapeError>([&] { attention(x, x, x, {ones({1, 5})}); }, "[5, 5] or [6, 5, 5]");
  expect_error<ShapeError>([&] { attention(x, x, x, {{}, ones({5, 3})}); }, "must be [3, 5]");
  expect_error<DTypeError>([&] { attention(x, x, x, {ones({5, 5}, DType::Int64)}); }, "int64");
}

}  // namespace
}  // namespace taper::nn
