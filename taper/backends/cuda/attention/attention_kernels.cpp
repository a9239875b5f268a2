#include "taper/backends/cuda/attention/attention_kernels.h"

#include <llvm/IR/IntrinsicsNVPTX.h>

#include <limits>
#include <numbers>
#include <optional>

#include "taper/backends/cuda/tiles/warp_tile.h"

namespace taper::detail::cuda {
namespace {

constexpr int attention_stages = 2;

/// A weight is `exp(logit - shift) * factor`. One logarithm for both would lose the factor under a
/// huge bias. The mean is that of the weights' gradients.
enum Statistic : uint8_t { RowShift, RowFactor, MeanGradient };

/// What one block computes.
enum class Role : uint8_t { Output, Statistics, QueryGrad, KeyAndValueGrad, KeyGrad, ValueGrad };

struct TileShape {
  DType dtype = DType::Float32;
  int rows = 0;
  int columns = 0;
  int count = 0;
};

/// The tiles in shared memory. Each side has a pair: queries and the output's gradient, or keys and
/// values. The first ones multiply to scores, and the second ones to the weights' gradients.
template <class Tile>
struct AttentionTiles {
  Tile kept_first;
  Tile kept_second;
  Tile streamed_first;
  Tile streamed_second;
  Tile statistics;
  Tile staging;
};

template <class Make>
auto make_tiles(const AttentionVariant& variant, const Make& make) {
  const AttentionTiling& tiling = variant.tiling;
  const DType dtype = variant.dtype;
  const bool is_staged = !uses_tensor_cores(dtype) && variant.stage != AttentionStage::Statistics;
  return AttentionTiles<decltype(make(TileShape{}))>{
      make({dtype, tiling.rows(), variant.features, 1}),
      make({dtype, tiling.rows(), variant.value_features,
            variant.stage == AttentionStage::Output ? 0 : 1}),
      make({dtype, tiling.step, variant.features, attention_stages}),
      make({dtype, tiling.step, variant.value_features, attention_stages}),
      make({compute_dtype(dtype), std::max(tiling.rows(), tiling.step), statistics_width,
            variant.stage == AttentionStage::Gradients ? attention_stages : 0}),
      make({dtype, tiling.warp_rows, tiling.step, is_staged ? tiling.warps : 0})};
}

/// Writes the work of one block.
class AttentionBlock {
 public:
  AttentionBlock(TileBuilder& ir, const AttentionVariant& variant,
                 const AttentionTiles<SharedMatrix>& tiles, Role role, const Int& block)
      : ir_(ir),
        variant_(variant),
        tiling_(variant.tiling),
        tiles_(tiles),
        role_(role),
        keeps_keys_(role > Role::QueryGrad),
        head_(block / ir.int32(given_.tiles)),
        first_(first_of(block % ir.int32(given_.tiles))) {}

  void emit() {
    ir_.when(first_ < kept_count(), [&] {
      if (role_ == Role::Output) return emit_output();
      if (role_ == Role::Statistics) return emit_statistics();
      emit_gradients();
    });
  }

 private:
  /// The softmax of one row so far. Each lane has the sums of its own columns.
  struct RunningRow {
    llvm::AllocaInst* peak;
    llvm::AllocaInst* total;
    llvm::AllocaInst* weighted;
  };
  using RunningRows = llvm::SmallVector<RunningRow>;

  // Under a causal mask the last queries and the first keys have most to do, so they start first.
  Int first_of(const Int& tile) const {
    return (keeps_keys_ ? tile : ir_.int32(given_.tiles) - 1 - tile) * tiling_.rows();
  }

  Int kept_count() const { return keeps_keys_ ? keys_ : queries_; }
  Int streamed_count() const { return keeps_keys_ ? queries_ : keys_; }

  struct Pair {
    Int query;
    Int key;
  };
  Pair pair(const Int& kept, const Int& streamed) const {
    return keeps_keys_ ? Pair{streamed, kept} : Pair{kept, streamed};
  }
  Pair pair_at(const WarpTile& scores, const Int& position, int i, int j) const {
    return pair(warp_first_ + scores.row(i), position + scores.column(j));
  }
  Value* is_future(const Pair& at) const { return ir_.CreateAnd(is_causal_, at.key > at.query); }

  GlobalMatrix matrix(const MatricesArgument<Value*>& matrices, const Int& rows,
                      Value* columns) const {
    return ir_.matrix_at(matrices, index_, rows, ir_.int32(columns), variant_.is_aligned);
  }

  GlobalMatrix statistics() const {
    const Int stride(ir_, ir_.int64(statistics_width * itemsize(wide_)));
    return {.start = ir_.offset(ir_.global_address(given_.statistics), stride * queries_ * head_),
            .dtype = wide_,
            .rows = queries_,
            .columns = ir_.int32(ir_.getInt32(statistics_width)),
            .row_stride = stride,
            .is_aligned = true};
  }

  Value* constant(double number) const { return llvm::ConstantFP::get(ir_.type_of(wide_), number); }
  Value* hidden() const { return constant(-std::numeric_limits<double>::infinity()); }

  // The hardware's is good to two units in the last place, which is less than the scores are off.
  Value* exp_of_difference(Value* a, Value* b) const {
    Value* x = ir_.CreateFSub(a, b);
    if (wide_ == DType::Float64) return ir_.arithmetic(loop::Op::Exp, wide_, x);
    return ir_.CreateUnaryIntrinsic(llvm::Intrinsic::nvvm_ex2_approx_ftz,
                                    ir_.CreateFMul(x, constant(std::numbers::log2e)));
  }

  /// Runs `step` on each tile of the streamed side of which the warp sees anything.
  void stream(TileBuilder::Stage step) {
    std::array kept = {matrix(given_.query, queries_, given_.features),
                       matrix(given_.output, queries_, given_.value_features)};
    std::array streamed = {matrix(given_.key, keys_, given_.features),
                           matrix(given_.value, keys_, given_.value_features)};
    if (keeps_keys_) std::swap(kept, streamed);
    const auto fetch = [&](Int position, Int stage) {
      ir_.fetch(ir_.nth(tiles_.streamed_first, stage), ir_.from(streamed[0], position, 0));
      ir_.fetch(ir_.nth(tiles_.streamed_second, stage), ir_.from(streamed[1], position, 0));
      if (variant_.stage != AttentionStage::Gradients) return;
      ir_.fetch(ir_.nth(tiles_.statistics, stage),
                ir_.from(statistics(), pair(first_, position).query, 0));
    };
    const auto use = [&](Int position, Int stage) {
      const Pair most_seen = keeps_keys_ ? pair(warp_first_, position + (tiling_.step - 1))
                                         : pair(warp_first_ + (tiling_.warp_rows - 1), position);
      ir_.when(ir_.CreateAnd(warp_first_ < kept_count(), ir_.CreateNot(is_future(most_seen))),
               [&] { step(position, stage); });
    };

    const Int begin = Int::select(is_causal_, keeps_keys_ ? first_ : 0, ir_.int32(ir_.int64(0)));
    const Int end = keeps_keys_
                        ? queries_
                        : Int::select(is_causal_, Int::min(first_ + tiling_.rows(), keys_), keys_);
    ir_.when(begin < end, [&] {
      ir_.fetch(tiles_.kept_first, ir_.from(kept[0], first_, 0));
      if (role_ != Role::Output && role_ != Role::ValueGrad)
        ir_.fetch(tiles_.kept_second, ir_.from(kept[1], first_, 0));
      ir_.pipeline(begin, end, tiling_.step, attention_stages, fetch, use);
    });
  }

  WarpTile product(const SharedMatrix& kept, const SharedMatrix& streamed, const Int& stage) {
    const SharedMatrix mine = ir_.row_block(kept, warp_row_, tiling_.warp_rows);
    WarpTile sums(ir_, mine, streamed);
    sums.add_product(mine, ir_.nth(streamed, stage));
    return sums;
  }

  WarpTile logits(const Int& position, const Int& stage) {
    WarpTile scores = product(tiles_.kept_first, tiles_.streamed_first, stage);
    if (!variant_.has_bias) {
      scores.update([&](int, int, Value* score) { return ir_.CreateFMul(score, scale_); });
      return scores;
    }
    GlobalMatrix bias = matrix(given_.bias, queries_, given_.keys);
    bias.dtype = wide_;
    scores.update([&](int i, int j, Value* score) {
      const auto [query, key] = pair_at(scores, position, i, j);
      Value* at = ir_.from(bias, Int::min(query, queries_ - 1), Int::min(key, keys_ - 1)).start;
      return ir_.CreateFAdd(ir_.CreateFMul(score, scale_), ir_.load(at, wide_));
    });
    return scores;
  }

  WarpTile weight_gradients(const Int& stage) {
    return product(tiles_.kept_second, tiles_.streamed_second, stage);
  }

  /// Puts `filler` past the end of the streamed side, and under a causal mask. Most tiles skip
  /// this.
  void mask(WarpTile& tile, const Int& position, Value* filler) {
    const Pair least_seen = keeps_keys_ ? pair(warp_first_ + (tiling_.warp_rows - 1), position)
                                        : pair(warp_first_, position + (tiling_.step - 1));
    ir_.when(ir_.CreateOr(position + tiling_.step > streamed_count(), is_future(least_seen)), [&] {
      tile.update([&](int i, int j, Value* old) {
        Value* is_seen = ir_.CreateAnd(position + tile.column(j) < streamed_count(),
                                       ir_.CreateNot(is_future(pair_at(tile, position, i, j))));
        return ir_.CreateSelect(is_seen, old, filler);
      });
    });
  }

  /// Zeros, to which `accumulate` adds combinations of the rows of `streamed`.
  WarpTile sums_for(const SharedMatrix& streamed) {
    return {ir_, tiling_.warp_rows, streamed.transposed()};
  }

  void accumulate(WarpTile& sums, const WarpTile& weights, const SharedMatrix& streamed,
                  const Int& stage) {
    sums.add_product(weights, ir_.nth(streamed, stage).transposed(),
                     ir_.nth(tiles_.staging, ir_.warp()));
  }

  /// Tensor cores take 16-bit factors, so the weights go in two parts that add up to them. The
  /// first is a little too small, so that both are positive and an infinite value stays infinite.
  void accumulate_unrounded(WarpTile& sums, WarpTile& weights, const SharedMatrix& streamed,
                            const Int& stage) {
    if (!uses_tensor_cores(ir_.dtype())) return accumulate(sums, weights, streamed, stage);
    constexpr double share = 1 - (1.0 / 128);
    weights.update([&](int, int, Value* whole) { return ir_.CreateFMul(whole, constant(share)); });
    accumulate(sums, weights, streamed, stage);
    weights.update([&](int, int, Value* first) {
      Value* rounded = ir_.cast(first, ir_.wide_dtype(), ir_.dtype());
      return ir_.CreateFSub(ir_.CreateFMul(first, constant(1 / share)),
                            ir_.cast(rounded, ir_.dtype(), ir_.wide_dtype()));
    });
    accumulate(sums, weights, streamed, stage);
  }

  void store(const WarpTile& sums, const MatricesArgument<Value*>& result, Value* features) {
    sums.store(ir_.from(matrix(result, kept_count(), features), warp_first_, 0));
  }

  RunningRows start_rows(const WarpTile& like) {
    RunningRows rows;
    for (int i = 0; i < like.height(); ++i) {
      rows.push_back(
          {ir_.variable(hidden()), ir_.variable(constant(0)), ir_.variable(constant(0))});
    }
    return rows;
  }

  Value* shift_for(Value* peak) const {
    return ir_.CreateSelect(ir_.CreateFCmpOEQ(peak, hidden()), constant(0), peak);
  }

  /// Turns row `i` of `logits` into weights that are relative to the new peak, and returns what the
  /// earlier ones are to be multiplied by. A NaN passes the peak by, and spoils the total.
  Value* exponentiate(WarpTile& logits, int i, const RunningRow& row) {
    const auto larger = [&](Value* a, Value* b) { return ir_.CreateMaxNum(a, b); };
    Value* peak = ir_.read(row.peak);
    for (int j = 0; j < logits.width(); ++j) peak = larger(peak, logits.get(i, j));
    peak = logits.across_row(peak, larger);
    Value* shift = shift_for(peak);
    Value* decay = exp_of_difference(ir_.read(row.peak), shift);
    Value* total = ir_.CreateFMul(ir_.read(row.total), decay);
    for (int j = 0; j < logits.width(); ++j) {
      logits.set(i, j, exp_of_difference(logits.get(i, j), shift));
      total = ir_.CreateFAdd(total, logits.get(i, j));
    }
    ir_.CreateStore(peak, row.peak);
    ir_.CreateStore(total, row.total);
    return decay;
  }

  Value* row_sum(const WarpTile& like, llvm::AllocaInst* part) {
    return like.across_row(ir_.read(part),
                           [&](Value* a, Value* b) { return ir_.CreateFAdd(a, b); });
  }

  // Only a row that sees no key has a total of zero.
  Value* factor_for(const WarpTile& like, const RunningRow& row) {
    Value* total = row_sum(like, row.total);
    return ir_.CreateSelect(ir_.CreateFCmpOEQ(total, constant(0)), total,
                            ir_.CreateFDiv(constant(1), total));
  }

  void emit_output() {
    WarpTile output = sums_for(tiles_.streamed_second);
    const RunningRows rows = start_rows(output);
    llvm::SmallVector<Value*> factors(rows.size());
    const auto rescale = [&](int i, int, Value* sum) { return ir_.CreateFMul(sum, factors[i]); };
    stream([&](Int position, Int stage) {
      WarpTile weights = logits(position, stage);
      mask(weights, position, hidden());
      for (int i = 0; i < output.height(); ++i) factors[i] = exponentiate(weights, i, rows[i]);
      output.update(rescale);
      accumulate_unrounded(output, weights, tiles_.streamed_second, stage);
    });
    for (int i = 0; i < output.height(); ++i) factors[i] = factor_for(output, rows[i]);
    output.update(rescale);
    store(output, given_.output, given_.value_features);
  }

  void emit_statistics() {
    const WarpTile layout(ir_, tiling_.warp_rows, tiles_.streamed_first);
    const RunningRows rows = start_rows(layout);
    stream([&](Int position, Int stage) {
      WarpTile weights = logits(position, stage);
      const WarpTile gradients = weight_gradients(stage);
      mask(weights, position, hidden());
      for (int i = 0; i < layout.height(); ++i) {
        Value* sum = ir_.CreateFMul(ir_.read(rows[i].weighted), exponentiate(weights, i, rows[i]));
        for (int j = 0; j < layout.width(); ++j)
          sum = ir_.multiply_add(weights.get(i, j), gradients.get(i, j), sum);
        ir_.CreateStore(sum, rows[i].weighted);
      }
    });
    for (int i = 0; i < layout.height(); ++i) {
      Value* factor = factor_for(layout, rows[i]);
      const std::array<Value*, statistics_width> values = {
          shift_for(ir_.read(rows[i].peak)), factor,
          ir_.CreateFMul(row_sum(layout, rows[i].weighted), factor), constant(0)};
      const GlobalMatrix rest = ir_.from(statistics(), warp_first_ + layout.row(i), 0);
      ir_.when(ir_.CreateAnd(rest.rows > 0, layout.column(0) < 1), [&] {
        for (int n = 0; n < statistics_width; ++n) ir_.store(values[n], ir_.from(rest, 0, n).start);
      });
    }
  }

  void emit_gradients() {
    // The gradient of queries or keys, and that of values.
    std::optional<WarpTile> first_grad;
    std::optional<WarpTile> value_grad;
    if (role_ != Role::ValueGrad) first_grad.emplace(sums_for(tiles_.streamed_first));
    if (role_ == Role::ValueGrad || role_ == Role::KeyAndValueGrad)
      value_grad.emplace(sums_for(tiles_.streamed_second));

    stream([&](Int position, Int stage) {
      WarpTile weights = logits(position, stage);
      const auto statistic = [&](int i, int j, Statistic which) {
        const Int query = pair(warp_row_ + weights.row(i), weights.column(j)).query;
        const SharedMatrix row = ir_.from(ir_.nth(tiles_.statistics, stage), query, 0);
        return ir_.load(ir_.from(row, 0, which).start, wide_);
      };
      weights.update([&](int i, int j, Value* logit) {
        return ir_.CreateFMul(exp_of_difference(logit, statistic(i, j, RowShift)),
                              statistic(i, j, RowFactor));
      });
      if (value_grad) {
        mask(weights, position, constant(0));
        accumulate(*value_grad, weights, tiles_.streamed_second, stage);
      }
      if (!first_grad) return;
      WarpTile gradients = weight_gradients(stage);
      gradients.update([&](int i, int j, Value* gradient) {
        Value* excess = ir_.CreateFSub(gradient, statistic(i, j, MeanGradient));
        return ir_.CreateFMul(ir_.CreateFMul(weights.get(i, j), excess), scale_);
      });
      mask(gradients, position, constant(0));
      accumulate(*first_grad, gradients, tiles_.streamed_first, stage);
    });
    if (first_grad)
      store(*first_grad, keeps_keys_ ? given_.key_grad : given_.query_grad, given_.features);
    if (value_grad) store(*value_grad, given_.value_grad, given_.value_features);
  }

  TileBuilder& ir_;
  const AttentionVariant& variant_;
  const AttentionTiling& tiling_;
  const AttentionTiles<SharedMatrix>& tiles_;
  Role role_;
  bool keeps_keys_;
  DType wide_ = ir_.wide_dtype();
  AttentionArguments<Value*> given_ = ir_.arguments<AttentionArguments>();
  Int queries_ = ir_.int32(given_.queries);
  Int keys_ = ir_.int32(given_.keys);
  Value* is_causal_ = ir_.CreateIsNotNull(given_.is_causal);
  Value* scale_ =
      ir_.cast(ir_.CreateBitCast(given_.scale, ir_.getDoubleTy()), DType::Float64, wide_);
  Int head_;
  llvm::SmallVector<Int, max_batch_rank> index_ = ir_.batch_index(head_, given_.batch_sizes);
  Int first_;                                      // Of the block's kept positions.
  Int warp_row_ = ir_.warp() * tiling_.warp_rows;  // In the block.
  Int warp_first_ = first_ + warp_row_;
};

void emit_attention(TileBuilder& ir, const AttentionVariant& variant) {
  const AttentionTiles<SharedMatrix> tiles = make_tiles(variant, [&](const TileShape& shape) {
    return ir.allocate(shape.dtype, shape.rows, shape.columns, shape.count);
  });
  llvm::SmallVector<Role> roles = {Role::KeyAndValueGrad, Role::QueryGrad};
  if (variant.tiling.separates_values) roles = {Role::KeyGrad, Role::QueryGrad, Role::ValueGrad};
  if (variant.stage == AttentionStage::Output) roles = {Role::Output};
  if (variant.stage == AttentionStage::Statistics) roles = {Role::Statistics};
  const int count = static_cast<int>(roles.size());
  for (int n = 0; n < count; ++n) {
    ir.return_if(ir.CreateICmpEQ((ir.block() % count).value(ir), ir.getInt32(n)),
                 [&] { AttentionBlock(ir, variant, tiles, roles[n], ir.block() / count).emit(); });
  }
}

}  // namespace

TileKernel attention_kernel(const AttentionVariant& variant) {
  constexpr std::array names = {"taper_attention", "taper_attention_statistics",
                                "taper_attention_gradients"};
  const auto& [stage, dtype, tiling, features, value_features, has_bias, is_aligned] = variant;
  int64_t shared_bytes = 0;
  make_tiles(variant, [&](const TileShape& shape) {
    return shared_bytes += shape.count * tile_bytes(shape.dtype, shape.rows, shape.columns);
  });
  return {.name = names[static_cast<size_t>(stage)],
          .dtype = dtype,
          .warps = tiling.warps,
          .shared_bytes = shared_bytes,
          .is_latency_bound = tiling.rows() <= 32,
          .variant = {tiling.warp_rows, tiling.step, tiling.separates_values, features,
                      value_features, has_bias, is_aligned},
          .emit = [&variant](TileBuilder& ir) { emit_attention(ir, variant); }};
}

}  // namespace taper::detail::cuda
