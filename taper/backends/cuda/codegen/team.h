#pragma once

#include <set>

#include "taper/backends/cuda/codegen/gpu_builder.h"
#include "taper/backends/cuda/codegen/mapping.h"

namespace taper::detail::cuda {

/// Emits what the threads of one point do together. Every thread of the block must reach each call.
class Team {
 public:
  Team(GpuBuilder& ir, const Mapping& mapping);

  // As int32.
  /// The thread's place in its team.
  Value* rank() const { return rank_; }
  /// The team's place in its block.
  Value* number() const { return number_; }

  /// Combines one value of each thread, and gives all of them the result.
  Value* reduce(loop::Op op, DType type, Value* value);

  /// Combines `carry` and the values up to the thread's own, and adds all the values to `carry`.
  /// The team is one thread or whole warps.
  Value* scan(loop::Op op, DType type, Value* value, Value*& carry);

  /// Comes before accesses that the threads make without regard to each other. Waits for the team
  /// if they must follow an earlier one.
  void order(std::span<const loop::Instruction> code, std::span<const int32_t> memories);
  void sync();

 private:
  /// Passes values between warps. Returns, for each of the team's, that of the thread `place`.
  llvm::SmallVector<Value*> exchange(DType type, Value* value, Value* place);

  GpuBuilder& ir_;
  int threads_;
  int stride_;  // Between the team's threads.
  int span_;    // Of the threads among which the team lies.
  Value* rank_;
  Value* number_;
  Value* shared_ = nullptr;
  std::set<int32_t> loaded_;
  std::set<int32_t> stored_;
};

}  // namespace taper::detail::cuda
