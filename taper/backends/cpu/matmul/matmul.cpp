#include "taper/ops/linalg/matmul.h"

#include <bit>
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

void multiply_alone(DType dtype, const Matrix& a, const Matrix& b, const Matrix& c) {
  if (!suits_tiles(dtype, a, b, false)) return gemm(dtype, a, b, c, 1);
  const TiledMatmul tiled(Tiles::of(dtype), a, b, 1);
  tiled.run(a, b, c, Allocation(tiled.scratch_bytes()).data(), nullptr);
}

template <class T>
void add_up(const RawTensor& partials, const RawTensor& total) {
  const int64_t length = numel(total.type.sizes).value();
  const T* terms = reinterpret_cast<const T*>(partials.data);
  T* sums = reinterpret_cast<T*>(total.data);
  std::copy_n(terms, length, sums);
  for (int64_t piece = 1; piece < partials.type.sizes.front().value(); ++piece) {
    terms += length;
#pragma omp simd
    for (int64_t i = 0; i < length; ++i) sums[i] += terms[i];
  }
}

/// A small result of very many terms, as a layer's weight gradient is, has too few tiles for the
/// threads. So they share the terms, in pieces that do not depend on their number. Returns whether
/// the product is of that kind.
bool multiply_in_pieces(const RawTensor& a, const RawTensor& b, const RawTensor& c) {
  constexpr int64_t most_elements = 1 << 14;
  constexpr int64_t shortest_piece = 256;
  constexpr int64_t fewest_pieces = 4;
  constexpr int64_t most_pieces = 32;
  const DType dtype = c.type.dtype;
  const int64_t elements = numel(c.type.sizes).value();
  const int64_t depth = a.type.sizes.back().value();
  const auto pieces =
      static_cast<int64_t>(std::bit_floor<uint64_t>(std::min(depth / shortest_piece, most_pieces)));
  if (c.type.dim() != 2 || compute_dtype(dtype) != dtype || elements > most_elements ||
      pieces < fewest_pieces || c.type.sizes[0] < tile_rows || b.packed_forms != nullptr)
    return false;

  const int64_t length = ceil_div(depth, pieces);
  const Allocation memory(pieces * elements * itemsize(dtype));
  const RawTensor partials{memory.data(),
                           contiguous_type(dtype, {pieces, c.type.sizes[0], c.type.sizes[1]})};
  const int threads = threads_for(static_cast<double>(elements * depth) * work_per_multiply_add);
  for_each_task(threads, pieces, [&](int64_t piece, int) {
    multiply_alone(dtype, matrix_at(a, 0).column_block(piece * length, length),
                   matrix_at(b, 0).row_block(piece * length, length), matrix_at(partials, piece));
  });
  dtype == DType::Float32 ? add_up<float>(partials, c) : add_up<double>(partials, c);
  return true;
}

void multiply(const RawTensors& operands, const RawTensors& results, Arguments /*arguments*/) {
  const RawTensor& c = results[0];
  const int64_t elements = numel(c.type.sizes).value();
  if (elements == 0) return;
  if (operands[0].type.sizes.back().value() == 0) {
    std::memset(c.data, 0, elements * itemsize(c.type.dtype));
    return;
  }
  if (!multiply_in_pieces(operands[0], operands[1], c))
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
