#include "taper/backends/cpu/attention/attention_rows.h"

#include <algorithm>
#include <array>
#include <bit>
#include <limits>

#include "taper/core/base/shared_cache.h"
#include "taper/core/loop/draft.h"

namespace taper::detail::cpu {
namespace {

using loop::Expr;
using loop::Reduction;

// Each stage of a row waits for a reduction of the one before. So a stage is run on a group of
// rows, whose reductions overlap in time, while the group stays in the first-level cache.
constexpr int64_t most_group_rows = 24;
constexpr int64_t most_group_bytes = 16 << 10;

/// Writes the kernel of one stage. All stages take the same buffers and parameters.
class StageDraft {
 public:
  StageDraft(DType dtype, AttentionRows::Pass pass)
      : dtype_(dtype), is_backward_(pass == AttentionRows::Pass::Backward) {
    k_.end_phase();
  }

  loop::Kernel find_shifts(bool has_bias) {
    const SymInt column = k_.serial(columns_);
    Expr logit = k_.load(scores_, start_ + column) * scale_;
    if (has_bias) logit = logit + k_.load(bias_, bias_start_ + column);
    logit = select(k_.value(column, DType::Int32) <= last_seen_, logit, hidden_);
    k_.store(scores_, start_ + column, logit);
    const Expr peak = k_.reduce(Reduction::Max, logit);
    k_.end_phase();
    k_.store(shifts_, row_, select(peak == hidden_, zero_, peak));
    return k_.kernel();
  }

  loop::Kernel exponentiate() {
    const SymInt column = k_.serial(columns_);
    const Expr power =
        apply(loop::Op::Exp, k_.load(scores_, start_ + column) - k_.load(shifts_, row_));
    k_.store(scores_, start_ + column, power);
    const Expr total = k_.reduce(Reduction::Add, power);
    const Expr weighted =
        is_backward_ ? k_.reduce(Reduction::Add, power * k_.load(gradient_, start_ + column))
                     : zero_;
    k_.end_phase();
    // Only a row that sees no key has a total of zero.
    const Expr factor = select(total == zero_, zero_, like(total, 1) / total);
    k_.store(factors_, row_, factor);
    if (is_backward_) k_.store(mean_gradients_, row_, weighted * factor);
    return k_.kernel();
  }

  loop::Kernel normalize() {
    const SymInt at = start_ + k_.serial(columns_);
    const Expr weight = k_.load(scores_, at) * k_.load(factors_, row_);
    k_.store(scores_, at, weight);
    if (is_backward_) {
      k_.store(gradient_, at,
               weight * (k_.load(gradient_, at) - k_.load(mean_gradients_, row_)) * scale_);
    }
    return k_.kernel();
  }

 private:
  DType dtype_;
  bool is_backward_;
  loop::KernelDraft k_{loop::Lanes::Serial};

  int32_t scores_ = k_.buffer(dtype_);
  int32_t bias_ = k_.buffer(dtype_);
  int32_t gradient_ = k_.buffer(dtype_);
  int32_t shifts_ = k_.buffer(dtype_);
  int32_t factors_ = k_.buffer(dtype_);
  int32_t mean_gradients_ = k_.buffer(dtype_);

  SymInt row_ = k_.parallel(k_.size());
  SymInt columns_ = k_.size();
  SymInt start_ = row_ * k_.size();
  SymInt bias_start_ = row_ * k_.size();
  // A block is small, and narrow integers compare at the width of the floats.
  Expr last_seen_ = k_.value(row_ + k_.size(), DType::Int32);
  Expr scale_ = k_.value(k_.parameter(1.0), dtype_);
  Expr zero_ = like(scale_, 0);
  Expr hidden_ = like(scale_, -std::numeric_limits<double>::infinity());
};

}  // namespace

AttentionRows::AttentionRows(DType dtype, bool has_bias, Pass pass) : item_(itemsize(dtype)) {
  constexpr size_t variants = 8;
  static SharedCache<Stages> cache(variants);
  stages_ = cache.find_or_make({item_, has_bias ? 1 : 0, static_cast<int64_t>(pass)}, [&] {
    return std::make_shared<const Stages>(compile_kernels(
        std::array{StageDraft(dtype, pass).find_shifts(has_bias),
                   StageDraft(dtype, pass).exponentiate(), StageDraft(dtype, pass).normalize()}));
  });
}

void AttentionRows::run(const ScoreBlock& block) const {
  const int64_t group =
      std::clamp<int64_t>(most_group_bytes / (block.scores.columns * item_), 1, most_group_rows);
  std::array<std::array<double, most_group_rows>, 3> row_values;
  for (int64_t first = 0; first < block.scores.rows; first += group) {
    const Matrix scores = block.scores.row_block(first, group);
    const std::array<void*, 6> buffers = {scores.data,
                                          block.bias.row_block(first, group).data,
                                          block.gradient.row_block(first, group).data,
                                          row_values[0].data(),
                                          row_values[1].data(),
                                          row_values[2].data()};
    const std::array<Word, 6> parameters = {scores.rows,
                                            scores.columns,
                                            scores.row_stride / item_,
                                            block.bias.row_stride / item_,
                                            block.diagonal + first,
                                            std::bit_cast<Word>(block.scale)};
    for (const auto& stage : *stages_)
      stage->entry(buffers.data(), parameters.data(), 0, 1, nullptr);
  }
}

}  // namespace taper::detail::cpu
