#pragma once

#include "taper/backends/cuda/codegen/gpu_builder.h"
#include "taper/backends/cuda/codegen/mapping.h"

namespace taper::detail::cuda {

inline constexpr int64_t transpose_bytes = int64_t{tile_side} * (tile_side + 1) * sizeof(int64_t);

/// Where a body finds its numbers.
struct BodyArguments {
  /// The start of the parameter block.
  Value* header = nullptr;
  /// The words of its piece: the address of each buffer or the `local_bytes` of a local one, the
  /// parameters, a multiplier for each of the `divisors_of` the kernel, and the number of its first
  /// check if it has one.
  Value* record = nullptr;
  /// The number of the block within its piece, as int32.
  Value* block = nullptr;
  /// Shared memory of `transpose_bytes`, if it has tiles.
  Value* tile_memory = nullptr;
};

Value* read_word(GpuBuilder& ir, Value* words, Value* position);

/// Writes what one block does.
void emit_body(GpuBuilder& ir, const LoopNest& nest, const Mapping& mapping,
               const BodyArguments& arguments);

}  // namespace taper::detail::cuda
