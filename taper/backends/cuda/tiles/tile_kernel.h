#pragma once

#include <functional>
#include <span>

#include "taper/backends/cuda/launch.h"
#include "taper/backends/cuda/tiles/batch.h"
#include "taper/core/base/shared_cache.h"

namespace taper::detail::cuda {

class TileBuilder;

/// The 16-bit floats are multiplied on tensor cores, and the others by fused multiply-adds.
inline bool uses_tensor_cores(DType dtype) { return itemsize(dtype) == 2; }

/// A row of a tile in shared memory is padded, so that its neighbours start in other banks.
inline int64_t tile_bytes(DType dtype, int rows, int columns) {
  return int64_t{rows} * ((columns * itemsize(dtype)) + vector_bytes);
}

/// A generated routine, which is compiled when it is first launched.
struct TileKernel {
  const char* name = nullptr;
  /// Of the factors of its products.
  DType dtype = DType::Float32;
  int warps = 1;
  int64_t shared_bytes = 0;
  /// Whether it is for jobs that leave the GPU nearly empty, so that no other warp hides a wait.
  bool is_latency_bound = false;
  /// All else that `emit` depends on.
  CacheKey variant;
  std::function<void(TileBuilder&)> emit;

  /// `arguments` is a struct of int64, which `emit` gets from `TileBuilder::arguments`.
  template <class Arguments>
  void launch(int64_t blocks, const Arguments& arguments) const {
    launch_with(blocks, std::as_bytes(std::span(&arguments, 1)));
  }

  void launch_with(int64_t blocks, std::span<const std::byte> arguments) const;
};

}  // namespace taper::detail::cuda
