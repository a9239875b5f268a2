#pragma once

#include <span>
#include <vector>

#include "taper/backends/cpu/codegen/vector_indexer.h"
#include "taper/backends/cpu/codegen/vector_plan.h"

namespace taper::detail::cpu {

/// What the emitter of a kernel lends to that of one phase.
struct PhaseContext {
  VectorBuilder& ir;
  VectorIndexer& indexer;
  const loop::Kernel& kernel;
  const VectorPlan& plan;
  std::span<Value* const> buffers;
  std::vector<Value*>& values;
  /// Emits an instruction into `values`, if it belongs at that depth.
  llvm::function_ref<void(loop::ValueId, int depth)> emit;
};

/// Emits the loops of the last phase of a kernel with Lanes::Transposed, whose code starts at
/// `begin`.
void emit_transposed_tiles(const PhaseContext& context, loop::ValueId begin);

}  // namespace taper::detail::cpu
