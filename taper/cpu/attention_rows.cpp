#include "taper/cpu/attention_rows.h"

#include <array>
#include <bit>
#include <limits>

#include "taper/cpu/shared_cache.h"
#include "taper/loop/draft.h"

namespace taper::detail::cpu {
namespace {

loop::Kernel row_kernel(DType dtype, bool has_bias, bool is_backward) {
  using loop::Expr;
  using loop::Reduction;
  loop::KernelDraft k(loop::Lanes::Serial);
  const int32_t scores = k.buffer(dtype);
  const int32_t bias = k.buffer(dtype);
  const int32_t gradient = k.buffer(dtype);
  const SymInt row = k.parallel(k.size());
  const SymInt columns = k.size();
  const SymInt start = row * k.size();
  const SymInt bias_start = row * k.size();
  // A block is small, and narrow integers compare at the width of the floats.
  const Expr last_seen = k.value(row + k.size(), DType::Int32);
  const Expr scale = k.value(k.parameter(1.0), dtype);
  const Expr zero = like(scale, 0);
  const Expr one = like(scale, 1);
  const Expr hidden = like(scale, -std::numeric_limits<double>::infinity());
  k.end_phase();

  SymInt column = k.serial(columns);
  Expr logit = k.load(scores, start + column) * scale;
  if (has_bias) logit = logit + k.load(bias, bias_start + column);
  logit = select(k.value(column, DType::Int32) <= last_seen, logit, hidden);
  k.store(scores, start + column, logit);
  const Expr peak = k.reduce(Reduction::Max, logit);
  k.end_phase();

  const Expr is_blind = peak == hidden;
  const Expr shift = select(is_blind, zero, peak);
  k.end_phase();

  column = k.serial(columns);
  const Expr power = apply(loop::Op::Exp, k.load(scores, start + column) - shift);
  k.store(scores, start + column, power);
  const Expr total = k.reduce(Reduction::Add, power);
  const Expr weighted =
      is_backward ? k.reduce(Reduction::Add, power * k.load(gradient, start + column)) : zero;
  k.end_phase();

  const Expr factor = select(is_blind, zero, one / total);
  const Expr mean_gradient = weighted * factor;
  k.end_phase();

  column = k.serial(columns);
  const Expr weight = k.load(scores, start + column) * factor;
  k.store(scores, start + column, weight);
  if (is_backward) {
    k.store(gradient, start + column,
            weight * (k.load(gradient, start + column) - mean_gradient) * scale);
  }
  return k.kernel();
}

}  // namespace

AttentionRows::AttentionRows(DType dtype, bool has_bias, Pass pass) : item_(itemsize(dtype)) {
  constexpr size_t variants = 8;
  static auto* const cache = new SharedCache<MachineCode>(variants);
  const bool is_backward = pass == Pass::Backward;
  code_ = cache->find_or_make({item_, has_bias ? 1 : 0, is_backward ? 1 : 0}, [&] {
    return compile_kernels(std::array{row_kernel(dtype, has_bias, is_backward)}).front();
  });
}

void AttentionRows::run(const ScoreBlock& block) const {
  const std::array<void*, 3> buffers = {block.scores.data, block.bias.data, block.gradient.data};
  const std::array<Word, 6> parameters = {block.scores.rows,
                                          block.scores.columns,
                                          block.scores.row_stride / item_,
                                          block.bias.row_stride / item_,
                                          block.diagonal,
                                          std::bit_cast<Word>(block.scale)};
  code_->entry(buffers.data(), parameters.data(), 0, 1, nullptr);
}

}  // namespace taper::detail::cpu
