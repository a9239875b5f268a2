#pragma once

// Attention that never stores its weights. A block keeps some queries, and streams the keys and
// values past them. The gradients of keys and values come from the same loop with the two sides
// exchanged, so each result has one writer and repeats exactly.

#include "taper/backends/cuda/tiles/tile_kernel.h"

namespace taper::detail::cuda {

struct AttentionTiling {
  int warps = 0;
  /// How many positions of the kept side each warp has.
  int warp_rows = 0;
  /// How many positions of the streamed side it takes at a time.
  int step = 0;
  /// Whether the gradients of the keys and the values have blocks of their own. That takes one more
  /// product, and half the registers.
  bool separates_values = false;

  int rows() const { return warps * warp_rows; }
  /// How many blocks of the gradients' kernel there are for each `rows()` positions.
  int gradient_blocks() const { return separates_values ? 3 : 2; }
};

enum class AttentionStage : uint8_t {
  Output,
  /// For each query, what the gradients need to know of its whole row of weights.
  Statistics,
  Gradients
};

/// How many numbers each query has, in the dtype of sums.
inline constexpr int statistics_width = 4;

/// Features are padded with zeros to a multiple of this.
inline constexpr int feature_unit = 16;

struct AttentionVariant {
  AttentionStage stage;
  DType dtype;
  AttentionTiling tiling;
  int features;  // Of queries and keys, padded.
  int value_features;
  bool has_bias;
  /// Whether all rows but those of the bias are whole aligned vectors.
  bool is_aligned;
};

template <class Word>
struct AttentionArguments {
  MatricesArgument<Word> query;
  MatricesArgument<Word> key;
  MatricesArgument<Word> value;
  MatricesArgument<Word> bias;
  MatricesArgument<Word> output;  // Or its gradient.
  MatricesArgument<Word> query_grad;
  MatricesArgument<Word> key_grad;
  MatricesArgument<Word> value_grad;
  Word statistics;  // Contiguous, as [heads, queries, statistics_width].
  BatchWords<Word> batch_sizes;
  Word tiles;  // In one head. For the gradients, of the longer side.
  Word queries;
  Word keys;
  Word features;
  Word value_features;
  Word scale;  // The bits of a double.
  Word is_causal;
};

/// It refers to `variant`.
TileKernel attention_kernel(const AttentionVariant& variant);

}  // namespace taper::detail::cuda
