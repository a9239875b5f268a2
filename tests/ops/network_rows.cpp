#include "tests/ops/table.h"

namespace taper::test {
namespace {

Tensor attend(In x, const AttentionOptions& options) {
  return scaled_dot_product_attention(x[0], x[1], x[2], options);
}

}  // namespace

// clang-format off
Rows matmul_rows() {
  return {
      {"matmul_dot", [](In x) { return matmul(x[0], x[1]); }, {real({3}), real({3})},
       {{{}, {-1.34155}}}, TakesIntegers},
      {"matmul_matrix_vector", [](In x) { return matmul(x[0], x[1]); }, {real({2, 3}), real({3})},
       {{{2}, {-1.34155, -1.53638}}}, TakesIntegers},
      {"matmul_vector_batch", [](In x) { return matmul(x[0], x[1]); },
       {real({3}), real({2, 3, 2})}, {{{2, 2}, {1.59448, 1.77856, -3.60181, 0.769775}}},
       TakesIntegers},
      {"matmul_folded", [](In x) { return matmul(x[0], x[1]); }, {real({2, 2, 3}), real({3, 2})},
       {{{2, 2, 2}, {1.59448, 1.77856, 1.7522, -0.0861816, -3.77759, 2.23657, -3.62817,
         0.469971}}}, TakesIntegers},
      {"matmul_broadcast", [](In x) { return matmul(x[0], x[1]); },
       {real({2, 1, 1, 3}), real({2, 3, 2})},
       {{{2, 2, 1, 2}, {1.59448, 1.77856, -3.60181, 0.769775, 1.7522, -0.0861816, -3.74097,
         0.983154}}}, TakesIntegers},
      {"mm", [](In x) { return mm(t(x[0]), x[1]); }, {real({3, 2}), real({3, 4})},
       {{{2, 4}, {-2.22681, 3.05396, 2.64722, -2.38452, -0.487061, -0.422119, 0.0803223,
         -0.292236}}}, TakesIntegers},
      {"bmm", [](In x) { return bmm(x[0], x[1]); }, {real({2, 1, 3}), real({2, 3, 2})},
       {{{2, 1, 2}, {1.59448, 1.77856, -3.74097, 0.983154}}}, TakesIntegers},
      {"addmm", [](In x) { return addmm(x[0], x[1], x[2], 2, -1); },
       {real({2}), real({2, 3}), real({3, 2})}, {{{2, 2}, {3.927, -5.19556, 0.766357, -2.58374}}},
       TakesIntegers},
      {"linear", [](In x) { return linear(x[0], x[1], x[2]); },
       {real({2, 3}), real({4, 3}), real({4})},
       {{{2, 4}, {-2.54468, 5.10132, 3.10425, 1.04517, -2.7395, 3.58911, 2.6311, 1.59253}}},
       TakesIntegers},
      {"linear_batched", [](In x) { return linear(x[0], x[1], x[2]); },
       {real({2, 2, 3}), real({2, 3}), real({2})},
       {{{2, 2, 2}, {-2.54468, 5.10132, -2.7395, 3.58911, -2.49683, 0.139404, -2.6814, -1.29321}}},
       TakesIntegers},
  };
}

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
  };
}
// clang-format on

}  // namespace taper::test
