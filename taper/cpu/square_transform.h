#pragma once

#include <memory>
#include <vector>

#include "taper/cpu/kernel_compiler.h"

namespace taper::detail::cpu {

/// A grid of squares, each element of which is a run of floats. Strides count bytes.
struct Squares {
  std::byte* data = nullptr;
  int64_t row_stride = 0;  // Within a square.
  int64_t column_stride = 0;
  int64_t grid_row_stride = 0;  // From one square to the next.
  int64_t grid_column_stride = 0;
};

/// `target = m @ source @ m^T`, for each square and each float of the runs.
class SquareTransform {
 public:
  using Coefficients = std::vector<std::vector<double>>;
  enum class Checks : bool { Nothing, Finiteness };

  struct Extents {
    int64_t grid_rows = 0;
    int64_t grid_columns = 0;
    int64_t run = 0;
  };

  static loop::Kernel kernel_for(const Coefficients& m, Checks checks);
  /// `code` is that of such a kernel.
  explicit SquareTransform(std::shared_ptr<const MachineCode> code) : code_(std::move(code)) {}

  /// Returns false if a check fails. Some results are then missing.
  bool run(const Squares& source, const Squares& target, const Extents& extents) const;

 private:
  std::shared_ptr<const MachineCode> code_;
};

}  // namespace taper::detail::cpu
