#pragma once

// Matmuls of blocks that fit a cache, on one thread, in float32 or float64.

#include <memory>
#include <vector>

#include "taper/backends/cpu/codegen/kernel_compiler.h"
#include "taper/backends/cpu/matmul/matrix.h"
#include "taper/backends/cpu/matmul/tile_codegen.h"

namespace taper::detail::cpu {

/// A packed right operand: each panel of columns lies row after row.
struct Panels {
  std::byte* data = nullptr;
  int64_t panel_stride = 0;  // In bytes.
};

enum class Accumulate : bool { No, Yes };

/// Matrices that are copied have a row or a column stride of one element.
class Tiles {
 public:
  /// Compiles the routines for the selected instruction set.
  explicit Tiles(DType dtype);
  /// The instance that the process shares.
  static const Tiles& of(DType dtype);

  int64_t item_bytes() const { return item_; }
  int64_t lanes() const { return lanes_; }
  int64_t panel_width() const { return panel_width_; }
  int64_t panel_bytes(int64_t rows) const { return round_up(rows, lanes_) * panel_width_ * item_; }

  /// The memory that `pack` and `row_major` need.
  size_t bytes_for(int64_t rows, int64_t columns) const;

  /// An unfilled matrix in `memory`, whose rows do not compete for the same sets of a cache.
  Matrix row_major(int64_t rows, int64_t columns, std::byte* memory) const;
  Matrix copy(const Matrix& source, std::byte* memory) const;
  Panels pack(const Matrix& source, std::byte* memory) const;
  void pack(const Matrix& source, const Panels& target) const;
  /// Writes nothing but the target's elements.
  void copy_exactly(const Matrix& source, const Matrix& target) const;

  /// Stores or adds `a @ b` to the row-major `c`, using as much of `b` as their sizes call for.
  void multiply(const Matrix& a, const Panels& b, const Matrix& c, Accumulate accumulate) const;

 private:
  void fill(const Matrix& source, std::byte* target, int64_t row_stride,
            int64_t panel_stride) const;

  int64_t item_;
  int64_t lanes_;
  int64_t panel_width_;
  /// The two packing routines, the transposition, and then the GEMMs by rising width.
  std::vector<std::shared_ptr<const MachineCode>> code_;
};

/// A matmul with one packed panel, in which a list of offsets says where the rows, or the terms of
/// each sum, lie.
class IndirectGemm {
 public:
  IndirectGemm(DType dtype, Listed listed);
  /// The instance that the process shares.
  static const IndirectGemm& of(DType dtype, Listed listed);

  int64_t lanes() const { return lanes_; }

  /// `c += a @ panel`. The offsets stand for the sizes and strides of what is listed.
  void add(const Matrix& a, std::byte* panel, const Matrix& c, std::span<OffsetPair> offsets) const;

 private:
  Listed listed_;
  int64_t lanes_;
  /// By rising width.
  std::vector<std::shared_ptr<const MachineCode>> code_;
};

}  // namespace taper::detail::cpu
