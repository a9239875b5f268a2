#include "taper/ops/matmul.h"

#include <cstring>

#include "taper/cpu/gemm.h"
#include "taper/cpu/library.h"
#include "taper/cpu/parallel.h"
#include "taper/symbolic/algebra.h"

namespace taper::detail::cpu {
namespace {

// A multiply-add in a product costs a fraction of an addition in a loop that waits for memory.
constexpr double work_per_multiply_add = 0.25;

// Whether the matrices consist of runs along `inner` that do not overlap.
bool has_runs_along(const TensorType& type, int64_t inner, int64_t outer) {
  if (identical(type.sizes[inner], 1)) {
    return identical(type.sizes[outer], 1) || identical(type.strides[outer], 1);
  }
  return identical(type.strides[inner], 1) &&
         (identical(type.sizes[outer], 1) || always(type.strides[outer] >= type.sizes[inner]));
}

bool is_row_major(const TensorType& type) {
  return has_runs_along(type, type.dim() - 1, type.dim() - 2);
}

bool can_read(const TensorType& type) {
  return is_row_major(type) || has_runs_along(type, type.dim() - 2, type.dim() - 1);
}

int64_t rows_of(const TensorType& type) { return type.sizes[type.dim() - 2].value(); }
int64_t columns_of(const TensorType& type) { return type.sizes.back().value(); }

// The stride of a dimension of size 1 is arbitrary, but oneDNN tells layouts apart by it.
MatrixStrides matrix_strides(const TensorType& type) {
  const int64_t row = type.strides[type.dim() - 2].value();
  const int64_t column = type.strides.back().value();
  // Where a symbolic size happens to be 1, the other dimension need not be a run.
  if (columns_of(type) == 1) return {rows_of(type) == 1 ? 1 : row, 1};
  if (rows_of(type) != 1) return {row, column};
  return column == 1 ? MatrixStrides{columns_of(type), 1} : MatrixStrides{1, column};
}

std::byte* matrix_at(const RawTensor& tensor, int64_t batch) {
  int64_t place = 0;
  for (int64_t dim = tensor.type.dim() - 3; dim >= 0; --dim) {
    const int64_t size = tensor.type.sizes[dim].value();
    place += batch % size * tensor.type.strides[dim].value();
    batch /= size;
  }
  return tensor.data + (place * itemsize(tensor.type.dtype));
}

void multiply(const RawTensors& operands, const RawTensors& results, Arguments /*arguments*/) {
  const RawTensor& a = operands[0];
  const RawTensor& b = operands[1];
  const RawTensor& c = results[0];
  const int64_t elements = numel(c.type.sizes).value();
  if (elements == 0) return;
  if (columns_of(a.type) == 0) {
    std::memset(c.data, 0, elements * itemsize(c.type.dtype));
    return;
  }

  const GemmShape shape{.dtype = c.type.dtype,
                        .m = rows_of(c.type),
                        .n = columns_of(c.type),
                        .k = columns_of(a.type),
                        .a = matrix_strides(a.type),
                        .b = matrix_strides(b.type),
                        .c_row_stride = matrix_strides(c.type).row};
  const int64_t batches = elements / (shape.m * shape.n);
  const int threads = threads_for(static_cast<double>(elements) * static_cast<double>(shape.k) *
                                  work_per_multiply_add);
  // oneDNN's own batching falls back to reference code for most strides.
  const int batch_threads = batches >= threads ? threads : 1;
  const Gemm gemm(shape, threads / batch_threads);
  const ThreadScratch scratch(gemm.scratch_bytes(), batch_threads);
  for_each_task(batch_threads, batches, [&](int64_t i, int thread) {
    gemm.run(matrix_at(a, i), matrix_at(b, i), matrix_at(c, i), scratch.of(thread));
  });
}

}  // namespace

const Library matmul_library = {
    .op = &matmul_operator,
    .takes = [](Arguments arguments) { return has_fast_gemm(arguments[0].tensor().dtype()); },
    .can_read = &can_read,
    .run = &multiply,
};

}  // namespace taper::detail::cpu
