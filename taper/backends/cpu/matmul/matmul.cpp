#include "taper/ops/linalg/matmul.h"

#include <cstring>

#include "taper/backends/cpu/matmul/gemm.h"
#include "taper/backends/cpu/matmul/tiled_matmul.h"
#include "taper/backends/cpu/parallel.h"

namespace taper::detail::cpu {
namespace {

// A multiply-add in a matmul costs a fraction of an addition in a loop that waits for memory.
constexpr double work_per_multiply_add = 0.25;

// oneDNN has no float64, and is slow to start. But it has kernels for thin results, where packing
// the right factor does not pay or most lanes of a tile would idle.
bool suits_tiles(DType dtype, const Matrix& a, const Matrix& b, bool stays_packed) {
  if (dtype != DType::Float32) return dtype == DType::Float64;
  constexpr int64_t thin = 32;
  return (b.columns >= thin && a.rows >= (stays_packed ? tile_rows : thin)) ||
         a.rows * b.columns * a.columns <= thin * thin * thin;
}

/// A batch of matmuls, none of which is empty.
class MatmulBatch {
 public:
  MatmulBatch(const RawTensor& a, const RawTensor& b, const RawTensor& c)
      : a_(a), b_(b), c_(c), count_(matrix_count(c.type)) {
    const int threads =
        threads_for(static_cast<double>(numel(c.type.sizes).value()) *
                    static_cast<double>(a.type.sizes.back().value()) * work_per_multiply_add);
    batch_threads_ = count_ >= threads ? threads : 1;
    threads_each_ = threads / batch_threads_;
  }

  void run() const {
    const DType dtype = c_.type.dtype;
    const Matrix a = matrix_at(a_, 0);
    const Matrix b = matrix_at(b_, 0);
    const bool stays_packed = b_.packed_forms != nullptr && count_ == 1;
    if (suits_tiles(dtype, a, b, stays_packed)) {
      const TiledMatmul tiled(Tiles::of(dtype), a, b, threads_each_);
      const auto packed = stays_packed
                              ? packed_form(b_, PackedFor::Matmul, [&] { return tiled.pack(b); })
                              : nullptr;
      for_each(tiled.scratch_bytes(),
               [&](const Matrix& left, const Matrix& right, const Matrix& result,
                   std::byte* scratch) { tiled.run(left, right, result, scratch, packed.get()); });
      return;
    }
    // oneDNN's own batching falls back to reference code for most strides.
    for_each(0, [&](const Matrix& left, const Matrix& right, const Matrix& result, std::byte*) {
      gemm(dtype, left, right, result, threads_each_);
    });
  }

 private:
  template <class Multiply>
  void for_each(size_t scratch_bytes, const Multiply& multiply) const {
    const ThreadScratch scratch(scratch_bytes, batch_threads_);
    for_each_task(batch_threads_, count_, [&](int64_t i, int thread) {
      multiply(matrix_at(a_, i), matrix_at(b_, i), matrix_at(c_, i), scratch.of(thread));
    });
  }

  const RawTensor& a_;
  const RawTensor& b_;
  const RawTensor& c_;
  int64_t count_;
  int batch_threads_;
  int threads_each_;
};

void multiply(const RawTensors& operands, const RawTensors& results, Arguments /*arguments*/) {
  const RawTensor& c = results[0];
  const int64_t elements = numel(c.type.sizes).value();
  if (elements == 0) return;
  if (operands[0].type.sizes.back().value() == 0) {
    std::memset(c.data, 0, elements * itemsize(c.type.dtype));
    return;
  }
  MatmulBatch(operands[0], operands[1], c).run();
}

bool takes_matmul(Arguments arguments) {
  const DType dtype = arguments[0].tensor().dtype();
  return dtype == DType::Float64 || has_fast_gemm(dtype);
}

}  // namespace

const Library matmul_library = {
    .op = &matmul_operator,
    .takes = &takes_matmul,
    .can_read = &consists_of_runs,
    .run = &multiply,
};

}  // namespace taper::detail::cpu
