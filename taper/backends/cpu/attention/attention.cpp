// Attention, a block of queries at a time. The scores never leave the cache, and those that a
// causal mask hides from a whole block are never computed.

#include <cstring>
#include <limits>

#include "taper/backends/cpu/attention/attention_rows.h"
#include "taper/backends/cpu/matmul/tiles.h"
#include "taper/backends/cpu/parallel.h"
#include "taper/core/base/fail.h"
#include "taper/core/symbolic/algebra.h"
#include "taper/ops/nn/attention_operators.h"

namespace taper::detail::cpu {
namespace {

void clear(const Matrix& matrix, int64_t item) {
  for (int64_t row = 0; row < matrix.rows; ++row) {
    std::memset(matrix.row_block(row, 1).data, 0, matrix.columns * item);
  }
}

/// What the forward and the backward pass share.
class AttentionCall {
 public:
  /// `operands` are the query, the key, the value and perhaps the bias; `arguments` end in the
  /// scale and whether the mask is causal.
  AttentionCall(std::span<const RawTensor> operands, Arguments arguments, AttentionRows::Pass pass)
      : operands_(operands),
        tiles_(Tiles::of(operands[0].type.dtype)),
        rows_(operands[0].type.dtype, operands.size() > 3, pass),
        scale_(unbox<double>(arguments[arguments.size() - 2])),
        is_causal_(unbox<bool>(arguments.back())),
        heads_(matrix_count(operands[0].type)),
        queries_(operand(0, 0).rows),
        keys_(operand(1, 0).rows),
        features_(std::max(operand(1, 0).columns, operand(2, 0).columns)) {
    if (std::max(queries_, keys_) > std::numeric_limits<int32_t>::max()) {
      fail<ShapeError>("{} queries and {} keys must each be fewer than 2^31.", queries_, keys_);
    }
    // Short blocks skip more of a causal mask, and tall ones read the keys less often.
    constexpr int64_t unit = 48;
    block_height_ = std::clamp(round_up(keys_ / 16, unit), unit, 4 * unit);
    threads_ = threads_for(static_cast<double>(heads_ * queries_) * static_cast<double>(keys_) *
                           static_cast<double>(features_ + 16) / 2);
  }

  void forward(const RawTensor& result) const {
    // With few heads, each is shared out. Taking every so-manyth block balances a causal mask.
    const int64_t shares = std::min(ceil_div(threads_ > 1 ? 2 * threads_ : 1, heads_),
                                    ceil_div(queries_, block_height_));
    const ThreadScratch packed_keys = transposed_scratch();
    const ThreadScratch packed_values = scratch(keys_, features_);
    const ThreadScratch scores = scratch(block_height_, keys_);
    for_each_task(threads_, heads_ * shares, [&](int64_t task, int thread) {
      const int64_t head = task / shares;
      const Panels keys = tiles_.pack(operand(1, head).transposed(), packed_keys.of(thread));
      const Panels values = tiles_.pack(operand(2, head), packed_values.of(thread));
      for (int64_t first = task % shares * block_height_; first < queries_;
           first += shares * block_height_) {
        const ScoreBlock block = score(head, first, keys, scores.of(thread));
        rows_.run(block);
        tiles_.multiply(block.scores, values,
                        matrix_at(result, head).row_block(first, block_height_), Accumulate::No);
      }
    });
  }

  void backward(const RawTensor& grad, const RawTensors& results) const {
    const ThreadScratch packed_keys = transposed_scratch();
    const ThreadScratch packed_values = transposed_scratch();
    const ThreadScratch packed_key_rows = scratch(keys_, features_);
    const ThreadScratch packed_block = scratch(block_height_, features_);
    const ThreadScratch scores = scratch(block_height_, keys_);
    const ThreadScratch gradients = scratch(block_height_, keys_);
    for_each_task(threads_, heads_, [&](int64_t head, int thread) {
      const Panels keys = tiles_.pack(operand(1, head).transposed(), packed_keys.of(thread));
      const Panels values = tiles_.pack(operand(2, head).transposed(), packed_values.of(thread));
      const Panels key_rows = tiles_.pack(operand(1, head), packed_key_rows.of(thread));
      const Matrix key_grad = matrix_at(results[1], head);
      const Matrix value_grad = matrix_at(results[2], head);
      clear(key_grad, tiles_.item_bytes());
      clear(value_grad, tiles_.item_bytes());
      // Adds `left^T @ right` to the rows of `sum` that belong to keys in view.
      const auto add_matmul = [&](const Matrix& left, const Matrix& right, const Matrix& sum) {
        tiles_.multiply(left.transposed(), tiles_.pack(right, packed_block.of(thread)),
                        sum.row_block(0, left.columns), Accumulate::Yes);
      };
      for (int64_t first = 0; first < queries_; first += block_height_) {
        const auto rows_of = [&](const RawTensor& tensor) {
          return matrix_at(tensor, head).row_block(first, block_height_);
        };
        ScoreBlock block = score(head, first, keys, scores.of(thread));
        block.gradient =
            tiles_.row_major(block.scores.rows, block.scores.columns, gradients.of(thread));
        tiles_.multiply(rows_of(grad), values, block.gradient, Accumulate::No);
        rows_.run(block);
        tiles_.multiply(block.gradient, key_rows, rows_of(results[0]), Accumulate::No);
        add_matmul(block.gradient, rows_of(operands_[0]), key_grad);
        add_matmul(block.scores, rows_of(grad), value_grad);
      }
    });
  }

 private:
  Matrix operand(size_t which, int64_t head) const { return matrix_at(operands_[which], head); }

  ThreadScratch scratch(int64_t rows, int64_t columns) const {
    return {tiles_.bytes_for(rows, columns), threads_};
  }
  ThreadScratch transposed_scratch() const { return scratch(features_, keys_); }

  // The scores of the queries from `first` on with the keys that any of them sees.
  ScoreBlock score(int64_t head, int64_t first, const Panels& keys, std::byte* memory) const {
    const Matrix queries = operand(0, head).row_block(first, block_height_);
    const int64_t seen = is_causal_ ? std::min(keys_, first + queries.rows) : keys_;
    ScoreBlock block{.scores = tiles_.row_major(queries.rows, seen, memory),
                     .diagonal = is_causal_ ? first : seen - 1,
                     .scale = scale_};
    if (operands_.size() > 3) block.bias = operand(3, head).row_block(first, block_height_);
    tiles_.multiply(queries, keys, block.scores, Accumulate::No);
    return block;
  }

  std::span<const RawTensor> operands_;
  const Tiles& tiles_;
  AttentionRows rows_;
  double scale_;
  bool is_causal_;
  int64_t heads_;
  int64_t queries_;
  int64_t keys_;
  int64_t features_;  // Of the keys or the values, whichever have more.
  int64_t block_height_;
  int threads_;
};

/// Without queries, keys or value features, all results are zeros.
bool clears_if_empty(const RawTensor& query, const RawTensor& value, const RawTensors& results) {
  if (matrix_count(query.type) > 0 && matrix_at(query, 0).rows > 0 &&
      numel(value.type.sizes).value() > 0) {
    return false;
  }
  for (const RawTensor& result : results) {
    const int64_t bytes = numel(result.type.sizes).value() * itemsize(result.type.dtype);
    if (bytes > 0) std::memset(result.data, 0, bytes);
  }
  return true;
}

void run_attention(const RawTensors& operands, const RawTensors& results, Arguments arguments) {
  if (clears_if_empty(operands[0], operands[2], results)) return;
  AttentionCall(operands, arguments, AttentionRows::Pass::Forward).forward(results[0]);
}

void run_attention_backward(const RawTensors& operands, const RawTensors& results,
                            Arguments arguments) {
  if (clears_if_empty(operands[1], operands[3], results)) return;
  AttentionCall(std::span(operands).subspan(1), arguments, AttentionRows::Pass::Backward)
      .backward(operands[0], results);
}

bool takes_attention(Arguments arguments) {
  const DType dtype = arguments[0].tensor().dtype();
  return dtype == compute_dtype(dtype);
}

}  // namespace

const Library attention_library = {
    .op = &attention_operator,
    .takes = &takes_attention,
    .can_read = &has_contiguous_rows,
    .run = &run_attention,
};

const Library attention_backward_library = {
    .op = &attention_backward_operator,
    .takes = &takes_attention,
    .can_read = &has_contiguous_rows,
    .run = &run_attention_backward,
};

}  // namespace taper::detail::cpu
