#pragma once

#include "taper/backends/cpu/matmul/tiles.h"

namespace taper::detail::cpu {

/// A matmul of any size, cut into blocks that fit the caches.
class TiledMatmul {
 public:
  /// Prepares for operands with the sizes of `a` and `b`, which are not empty. The number of
  /// threads does not change the result. With one, the matmul may run inside a task.
  TiledMatmul(const Tiles& tiles, const Matrix& a, const Matrix& b, int threads);

  size_t scratch_bytes() const { return (left_bytes_ + right_bytes_) * threads_; }

  /// All of `b` in panels.
  Allocation pack(const Matrix& b) const;

  /// `c = a @ b`, where `c` is row-major. `packed_b` is null, or what `pack` gave.
  void run(const Matrix& a, const Matrix& b, const Matrix& c, std::byte* scratch,
           const Allocation* packed_b = nullptr) const;

 private:
  const Tiles& tiles_;
  int threads_;
  int64_t bands_;  // Runs of row blocks, each of which one thread starts on.
  int64_t depth_;
  int64_t width_;
  size_t left_bytes_;
  size_t right_bytes_;
};

}  // namespace taper::detail::cpu
