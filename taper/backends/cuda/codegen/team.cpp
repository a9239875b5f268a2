#include "taper/backends/cuda/codegen/team.h"

#include <algorithm>

#include "taper/backends/cuda/codegen/memory_access.h"

namespace taper::detail::cuda {

Team::Team(GpuBuilder& ir, const Mapping& mapping)
    : ir_(ir),
      threads_(mapping.threads),
      stride_(mapping.is_across_points && mapping.team > 1 ? mapping.threads / mapping.team : 1),
      span_(stride_ * mapping.team),
      rank_(ir.getInt32(0)),
      number_(ir.thread_index()) {
  if (mapping.team == 1) return;
  Value* divisor = ir.getInt32(stride_ > 1 ? stride_ : mapping.team);
  rank_ = ir.CreateURem(number_, divisor);
  number_ = ir.CreateUDiv(number_, divisor);
  if (stride_ > 1) std::swap(rank_, number_);
}

llvm::SmallVector<Value*> Team::exchange(DType type, Value* value, Value* place) {
  if (shared_ == nullptr) shared_ = ir_.shared_memory(threads_ * int64_t{sizeof(int64_t)});
  Value* thread = ir_.thread_index();
  store_element(ir_, type, element_address(ir_, type, shared_, thread), value);
  ir_.sync_block();
  Value* first = element_address(ir_, type, shared_,
                                 ir_.CreateAdd(ir_.CreateAnd(thread, ir_.getInt32(-span_)), place));
  llvm::SmallVector<Value*> values;
  for (int offset = 0; offset < span_; offset += std::max(stride_, warp_size)) {
    values.push_back(
        load_element(ir_, type, element_address(ir_, type, first, ir_.getInt32(offset))));
  }
  sync();
  return values;
}

Value* Team::reduce(loop::Op op, DType type, Value* value) {
  for (int mask = stride_; mask < std::min(span_, warp_size); mask *= 2) {
    value = ir_.arithmetic(op, type, value, ir_.shuffle_xor(value, mask));
  }
  if (span_ <= warp_size) return value;
  Value* place = ir_.CreateAnd(ir_.thread_index(), std::max(stride_, warp_size) - 1);
  return fold(ir_, op, type, exchange(type, value, place));
}

Value* Team::scan(loop::Op op, DType type, Value* value, Value*& carry) {
  if (span_ == 1) return carry = ir_.arithmetic(op, type, carry, value);
  const auto is_reached = [&](Value* place, size_t least) {
    return ir_.CreateICmpUGE(place, ir_.getInt32(least));
  };
  Value* lane = ir_.CreateAnd(rank_, warp_size - 1);
  for (int distance = 1; distance < warp_size; distance *= 2) {
    Value* longer = ir_.arithmetic(op, type, ir_.shuffle_up(value, distance), value);
    value = ir_.CreateSelect(is_reached(lane, distance), longer, value);
  }
  const llvm::SmallVector<Value*> totals =
      span_ == warp_size ? llvm::SmallVector<Value*>{ir_.shuffle_from(value, warp_size - 1)}
                         : exchange(type, value, ir_.getInt32(warp_size - 1));
  Value* before = carry;
  for (size_t warp = 0; warp < totals.size(); ++warp) {
    if (warp > 0) before = ir_.CreateSelect(is_reached(rank_, warp * warp_size), carry, before);
    carry = ir_.arithmetic(op, type, carry, totals[warp]);
  }
  return ir_.arithmetic(op, type, before, value);
}

void Team::order(std::span<const loop::Instruction> code, std::span<const int32_t> memories) {
  const auto must_wait = [&](const loop::Instruction& access) {
    if (access.buffer < 0) return false;
    const int32_t memory = memories[access.buffer];
    return stored_.contains(memory) || (access.op == loop::Op::Store && loaded_.contains(memory));
  };
  if (std::ranges::any_of(code, must_wait)) {
    sync();
    loaded_.clear();
    stored_.clear();
  }
  for (const loop::Instruction& access : code) {
    if (access.buffer >= 0)
      (access.op == loop::Op::Store ? stored_ : loaded_).insert(memories[access.buffer]);
  }
}

void Team::sync() {
  if (span_ > 1) span_ > warp_size ? ir_.sync_block() : ir_.sync_warp();
}

}  // namespace taper::detail::cuda
