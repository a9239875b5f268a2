#pragma once

// Products of single matrices, by oneDNN.

#include <cstddef>
#include <cstdint>
#include <memory>

#include "taper/base/dtype.h"

namespace taper::detail::cpu {

/// One stride is 1, and the other is at least the length of a run along that.
struct MatrixStrides {
  int64_t row = 0;
  int64_t column = 0;
};

/// `c = a @ b`, where `a` is m by k and `c` is row-major. No size is zero.
struct GemmShape {
  DType dtype = DType::Float32;
  int64_t m = 0;
  int64_t n = 0;
  int64_t k = 0;
  MatrixStrides a;
  MatrixStrides b;
  int64_t c_row_stride = 0;
};

/// Whether oneDNN has generated code for this dtype on this CPU.
bool has_fast_gemm(DType dtype);

/// A product prepared for one shape. Any number of threads may run it at once.
class Gemm {
 public:
  /// Recent shapes are cached. One made for a single thread may run inside a parallel region.
  Gemm(const GemmShape& shape, int threads);

  size_t scratch_bytes() const;
  void run(const std::byte* a, const std::byte* b, std::byte* c, std::byte* scratch) const;

 private:
  struct Primitive;
  std::shared_ptr<const Primitive> primitive_;
  int threads_;
};

}  // namespace taper::detail::cpu
