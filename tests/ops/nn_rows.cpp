#include "tests/ops/table.h"

namespace taper::test {
namespace {

Tensor attend(In x, const AttentionOptions& options) {
  return scaled_dot_product_attention(x[0], x[1], x[2], options);
}

Tensors normalize_and_update(const Tensor& x, const Tensor& mean, const Tensor& variance) {
  const BatchNormOptions options = {.training = true, .momentum = 0.25};
  return {batch_norm(x, mean, variance, {}, {}, options), mean, variance};
}

}  // namespace

// clang-format off
Rows attention_rows() {
  return {
      {"plain", [](In x) { return attend(x, {}); },
       {real({1, 2, 2}), real({1, 3, 2}), real({1, 3, 2})},
       {{{1, 2, 2}, {-0.902032, 0.654214, -1.00084, 0.96163}}}},
      {"causal", [](In x) { return attend(x, {.is_causal = true, .scale = 0.3}); },
       {real({1, 2, 2}), real({1, 3, 2}), real({1, 3, 2})},
       {{{1, 2, 2}, {-1.20312, 1.26562, -1.00814, 0.628668}}}},
      {"bool_mask_with_a_blind_row", [](In x) { return attend(x, {.attn_mask = x[3]}); },
       {real({1, 2, 2}), real({1, 3, 2}), real({1, 3, 2}), given({2, 3}, {true, false, true,
         false, false, false})}, {{{1, 2, 2}, {-1.00143, 1.03704, 0, 0}}}},
      {"added_mask", [](In x) { return attend(x, {.attn_mask = x[3]}); },
       {real({1, 2, 2}), real({1, 3, 2}), real({1, 3, 2}), real({2, 3})},
       {{{1, 2, 2}, {-0.747871, 0.693417, -0.651842, 0.0713831}}}},
      {"grouped", [](In x) { return attend(x, {.is_causal = true, .enable_gqa = true}); },
       {real({4, 2, 2}), real({2, 2, 2}), real({2, 2, 1})},
       {{{4, 2, 1}, {-1.20312, -1.10184, -1.20312, 1.10915, -0.265625, -1.51939, -0.265625,
         -0.294244}}}},
      {"dropout", [](In x) { return attend(x, {.dropout_p = 0.3}); },
       {real({1, 2, 2}), real({1, 3, 2}), real({1, 3, 2})}, {{{1, 2, 2}}}, Random},
  };
}

Rows loss_rows() {
  return {
      {"nll_loss", [](In x) { return nll_loss(x[0], x[1], {.weight = x[2]}); },
       {real({4, 3}), given({4}, {2, 0, -100, 2}), positive({3})}, {{{}, {-0.376983}}}},
      {"nll_loss_of_images",
       [](In x) { return nll_loss(x[0], x[1], {.ignore_index = 1, .reduction =
         LossReduction::None}); }, {real({2, 3, 2}), given({2, 2}, {2, 0, 1, 1})},
       {{{2, 2}, {1.64062, 1.04688, 0, 0}}}},
      {"cross_entropy", [](In x) { return cross_entropy(x[0], x[1]); },
       {real({4, 3}), given({4}, {2, 0, -100, 2})}, {{{}, {1.17031}}}},
      {"cross_entropy_of_one", [](In x) { return cross_entropy(x[0], x[1]); },
       {real({4}), given({}, {2})}, {{{}, {0.526243}}}},
      {"cross_entropy_smoothed",
       [](In x) { return cross_entropy(x[0], x[1], {.weight = x[2], .label_smoothing = 0.2}); },
       {real({4, 3}), given({4}, {2, 0, -100, 2}), positive({3})}, {{{}, {1.30339}}}},
      {"cross_entropy_of_probabilities",
       [](In x) { return cross_entropy(x[0], x[1], {.weight = x[2], .label_smoothing = 0.1}); },
       {real({2, 3}), real({2, 3}, 0, 1), positive({3})}, {{{}, {3.26493}}}},
      {"mse_loss", [](In x) { return mse_loss(x[0], x[1]); }, {real({2, 3}), real({2, 3})},
       {{{}, {2.46191}}}},
      {"mse_loss_summed", [](In x) { return mse_loss(x[0], x[1], LossReduction::Sum); },
       {real({4}), real({4})}, {{{}, {12.0977}}}},
      by_name("l1_loss(#0, #1)", {real({3}), real({3})}, {{{}, {1.71875}}}),
      by_name("nll_loss2d(#0, #1)", {real({1, 2, 1, 2}), given({1, 1, 2}, {1, 0})}, {{{},
              {-0.1875}}}),
      by_name("smooth_l1_loss(#0, #1, 0, 2.)", {real({4}), real({4})}, {{{4}, {0.334229, 0.334229,
              1.84375, 0.334229}}}),
      by_name("huber_loss(#0, #1, 2, 2.)", {real({4}), real({4})}, {{{}, {5.69287}}}),
      by_name("binary_cross_entropy(#0, #1, #2, 0)", {real({3}, 0.1, 0.9), real({3}, 0.1, 0.9),
              positive({3})}, {{{3}, {0.455615, 1.38196, 1.50139}}}),
      by_name("binary_cross_entropy_with_logits(#0, #1, #2, #3)", {real({3}), real({3}, 0.1, 0.9),
              positive({3}), positive({3})}, {{{}, {1.05117}}}),
      by_name("kl_div(#0, #1, 0)", {real({2}), real({2}, 0.1, 0.9)}, {{{2}, {-0.5573, 0.198258}}}),
      by_name("kl_div(#0, #1, 2, True)", {real({2}), real({2})}, {{{}, {7.25428}}}),
      by_name("poisson_nll_loss(#0, #1, False, True, 0.1, 0)", {positive({3}), positive({3})},
              {{{3}, {1.16399, 1.00234, 1.32716}}}),
      by_name("poisson_nll_loss(#0, #1, True, False, 0., 1)", {real({3}), positive({3})}, {{{},
              {1.85878}}}),
      by_name("soft_margin_loss(#0, #1)", {real({3}), real({3})}, {{{}, {1.09029}}}),
      by_name("hinge_embedding_loss(#0, #1, 1., 0)", {real({3}), given({3}, {1, -1, -1})}, {{{3},
              {0.484375, 2.04688, 0}}}),
      by_name("margin_ranking_loss(#0, #1, #2, 0.5, 0)", {real({3}), real({3}), given({3}, {1, -1,
              -1})}, {{{3}, {1.65625, 0, 3.34375}}}),
      by_name("cosine_embedding_loss(#0, #1, #2, -1., 0)", {real({2, 3}), real({2, 3}), given({2},
              {1, -1})}, {{{2}, {1.33707, 1.54985}}}),
      by_name("triplet_margin_loss(#0, #1, #2, 1., 2., 0.01, True, 0)", {real({2, 3}), real({2, 3}),
              real({2, 3})}, {{{2}, {1, 0}}}),
      by_name("multi_margin_loss(#0, #1, 2, 1, #2, 0)", {real({2, 3}), given({2}, {2, 0}),
              positive({3})}, {{{2}, {0.00148519, 0.997131}}}),
  };
}

Rows normalization_rows() {
  return {
      {"softmax", [](In x) { return softmax(x[0], -1); }, {real({2, 3})},
       {{{2, 3}, {0.265262, 0.057367, 0.677371, 0.265262, 0.057367, 0.677371}}}},
      {"log_softmax", [](In x) { return log_softmax(x[0], 0); }, {real({2, 3})},
       {{{2, 3}, {-0.439707, -0.439707, -0.439707, -1.03346, -1.03346, -1.03346}}}},
      {"layer_norm", [](In x) { return layer_norm(x[0], {3}, x[1], x[2]); },
       {real({2, 3}), real({3}), real({3})},
       {{{2, 3}, {-0.884014, 1.12231, -1.85222, -0.884014, 1.12231, -1.85222}}}},
      {"layer_norm_plain", [](In x) { return layer_norm(x[0], {3, 2}); }, {real({2, 3, 2})},
       {{{2, 3, 2}, {0.466802, -0.977827, 1.35127, -0.0933603, -1.53799, 0.791106, -0.809106,
         1.52941, 0.0789372, -1.34193, 0.996582, -0.453889}}}},
      {"rms_norm", [](In x) { return rms_norm(x[0], {3}, x[1], 0.01); }, {real({2, 3}), real({3})},
       {{{2, 3}, {0.748421, -0.107837, -1.90405, -0.168079, -0.168079, -1.10292}}}},
      by_name("_softmax(#0, 0, False)", {real({2})}, {{{2}, {0.822189, 0.177811}}}),
      by_name("_log_softmax(#0, 0, False)", {real({2})}, {{{2}, {-0.195785, -1.72703}}}),
      by_name("_safe_softmax(masked_fill.Scalar(log(abs(#0)), lt.Scalar(#0, 0), -inf), 0)",
              {real({2, 3})}, {{{2, 3}, {1, 0, 0.631944, 0, 0, 0.368056}}}),
      by_name("native_layer_norm(#0, [3], #1, None, 0.01)", {real({2, 3}), real({3})}, {{{2, 3},
              {0.317582, -0.142633, -1.579, 0.317582, -0.142633, -1.579}}, {{2, 1}, {0.286458,
              -0.307292}}, {{2, 1}, {0.978057, 0.978057}}}, CutsGradient),
      by_name("native_layer_norm_backward(#0, #1, [3], #2, #3, #4, #4, [True, True, True])",
              {real({2, 3}), real({2, 3}), real({2, 1}), positive({2, 1}), real({3})}, {{{2, 3},
              {-3.43772, -0.949238, -2.31577, 0.100968, 0.284156, -0.68175}}, {{3}, {1.71635,
              0.232956, 0.015976}}, {{3}, {0.375, -2.6875, 2.25}}}),
      by_name("_weight_norm(#0, #1)", {real({2, 3}), real({2, 1})}, {{{2, 3}, {0.43403, -0.938065,
              1.27409, -0.00649792, -0.0974688, 0.0491985}}}),
  };
}

Rows channel_norm_rows() {
  return {
      {"batch_norm", [](In x) { return batch_norm(x[0], {}, {}, x[1], x[2], {.training = true}); },
       {real({2, 2, 2}), real({2}), real({2})},
       {{{2, 2, 2}, {0.117223, -2.32418, 1.35365, 1.19089, -3.27084, 0.665292, 1.12778, 1.39019}}}},
      {"batch_norm_updating",
       [](In x) { return normalize_and_update(x[0], clone(detach(x[1])), clone(detach(x[2]))); },
       {real({3, 2}), real({2}), positive({2})},
       {{{3, 2}, {0.308952, -1.22473, 1.04068, 0, -1.34963, 1.22473}}, {{2}, {1.2526, 0.0546875}},
         {{2}, {1.21322, 1.52051}}}, CutsGradient},
      {"batch_norm_evaluating",
       [](In x) { return batch_norm(x[0], full_like(x[1], 0.5), full_like(x[1], 3), x[1], x[2]); },
       {real({1, 2, 2, 2}), real({2}), real({2})},
       {{{1, 2, 2, 2}, {-1.21793, -2.66835, -0.329912, -1.78033, 1.13045, 1.28635, 1.18965,
         1.34555}}}},
      {"group_norm", [](In x) { return group_norm(x[0], 2, x[1], x[2]); },
       {real({1, 4, 2}), real({4}), real({4})},
       {{{1, 4, 2}, {-0.660578, -3.45898, 1.41602, 1.22946, 1.56841, -1.0901, -2.4039,
         -0.446543}}}},
      {"group_norm_plain", [](In x) { return group_norm(x[0], 1, {}, {}, 0.1); },
       {real({2, 3})}, {{{2, 3}, {0.185743, -1.25132, 1.06558, 0.185743, -1.25132, 1.06558}}}},
      by_name("native_group_norm(#0, #1, None, 1, 4, 2, 2, 0.01)", {real({1, 4, 2}), real({4})},
              {{{1, 4, 2}, {0.539215, -2.242, 0.149467, -0.0359477, 1.8288, -0.822122, -0.605298,
              1.34648}}, {{1, 2}, {0.1875, 0.0625}}, {{1, 2}, {1.10708, 0.755194}}}),
      by_name("native_group_norm_backward(#0, #1, #2, #3, #4, 1, 4, 2, 2, [True, True, True])",
              {real({1, 4, 2}), real({1, 4, 2}), real({1, 2}), positive({1, 2}), real({4})}, {{{1,
              4, 2}, {0.70739, -1.21752, -0.352438, 0.167729, 0.651962, -0.976092, -1.13255,
              -1.27688}}, {{4}, {0.00421906, -0.687706, 2.32893, -2.39651}}, {{4}, {-0.5625, 1.3125,
              -0.8125, 1.0625}}}),
      by_name("native_batch_norm(#0, #1, None, None, None, True, 0.1, 0.01)", {real({3, 2}),
              real({2})}, {{{3, 2}, {0.50534, -0.132828, 1.7022, 8.67362e-19, -2.20754, 0.132828}},
              {{2}, {0.0885417, -0.109375}}, {{2}, {0.778147, 1.29539}}}, CutsGradient),
      by_name("_native_batch_norm_legit(#0, None, None, detach(#1), detach(#2), True, 0.1, 1.)",
              {real({2, 2}), real({2}), positive({2})}, {{{2, 2}, {-0.424434, -0.424434, 0.424434,
              0.424434}}, {{2}, {0.953125, -0.578125}}, {{2}, {0.905459, 0.905459}}}, CutsGradient),
      by_name("_native_batch_norm_legit.no_stats(#0, None, #1, True, 0.1, 0.01)", {real({3, 1}),
              real({1})}, {{{3, 1}, {1.8342, 0.336549, 2.75113}}, {{1}, {0.286458}}, {{1},
              {0.978057}}}, CutsGradient),
      by_name("_native_batch_norm_legit_no_training(#0, None, None, #1, #2, 0.1, 0.01)", {real({1,
              2}), real({2}), positive({2})}, {{{1, 2}, {-1.28721, -0.875451}}, {{0}, {}}, {{0},
              {}}}, CutsGradient),
      by_name("_native_batch_norm_legit_functional(#0, None, None, #1, #2, True, 0.5, 0.01)",
              {real({3, 1}), real({1}), positive({1})}, {{{3, 1}, {0.193574, -1.30408, 1.1105}},
              {{1}, {0.286458}}, {{1}, {0.978057}}, {{1}, {0.963542}}, {{1}, {1.17497}}},
              CutsGradient),
      by_name("instance_norm(#0, #1, #2, None, None, True, 0.1, 0.01, False)", {real({2, 2, 3}),
              real({2}), real({2})}, {{{2, 2, 3}, {-0.885543, -3.34263, 0.618793, 1.2868, 1.12299,
              1.38709, -3.02504, 0.936375, -1.52071, 1.14416, 1.40826, 1.24445}}}),
  };
}

Rows rnn_rows() {
  return {
      by_name("lstm.input(#0, [#1, #2], [#3, neg(#3), #4], False, 1, 0., False, False, True)",
              {real({1, 2, 1}), real({1, 1, 1}), real({1, 1, 2}), real({8, 1}), real({1, 2})}, {{{1,
              2, 1}, {-0.636844, -0.43001}}, {{1, 1, 1}, {-0.43001}}, {{1, 1, 2}, {-0.654556,
              0.220385}}}, Float64Only | ReadsSizes),
      by_name("gru.input(#0, #1, [#2, #3, #4, #5, #3, #2, #5, #4], True, 1, 0., False, "
              "True, False)",
              {real({2, 1, 1}), real({2, 1, 1}), real({3, 1}), real({3, 1}), real({3}), real({3})},
              {{{2, 1, 2}, {-0.545226, -0.481379, -0.782951, -0.00949351}}, {{2, 1, 1}, {-0.782951,
              -0.481379}}}, ReadsSizes),
      by_name("rnn_tanh.input(#0, #1, [#2, #3, #3, #2], False, 2, 0.5, False, False, False)",
              {real({2, 1, 1}), real({2, 1, 1}), real({1, 1}), real({1, 1})}, {{{2, 1, 1},
              {-0.104113, 0.0848263}}, {{2, 1, 1}, {0.858239, 0.0848263}}}, ReadsSizes),
      by_name("rnn_relu.input(#0, #1, [#2, #3], False, 1, 0., False, False, False)", {real({2, 1,
              1}), real({1, 1, 1}), real({1, 1}), real({1, 1})}, {{{2, 1, 1}, {0, 1.25952}}, {{1, 1,
              1}, {1.25952}}}, ReadsSizes),
      by_name("lstm_cell(#0, [#1, #2], #3, #4)", {real({1, 1}), real({1, 1}), real({1, 1}), real({4,
              1}), real({4, 1})}, {{{1, 1}, {-0.500008}}, {{1, 1}, {-1.07854}}}),
      by_name("gru_cell(#0, #1, #2, #3, #4, #5)", {real({1, 1}), real({1, 1}), real({3, 1}),
              real({3, 1}), real({3}), real({3})}, {{{1, 1}, {-0.545226}}}),
      by_name("rnn_tanh_cell(#0, #1, #2, #3)", {real({1, 2}), real({1, 1}), real({1, 2}), real({1,
              1})}, {{{1, 1}, {-0.962925}}}),
      by_name("rnn_relu_cell(#0, #1, #2, #3)", {real({2, 2}), real({2, 1}), real({1, 2}),
              positive({1, 1})}, {{{2, 1}, {0.117432, 0}}}),
  };
}
// clang-format on

}  // namespace taper::test
