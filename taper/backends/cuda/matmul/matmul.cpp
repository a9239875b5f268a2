// Chooses between loops, the generated tiles and cuBLASLt.

#include "taper/ops/linalg/matmul.h"

#include "taper/backends/cuda/library.h"
#include "taper/backends/cuda/matmul/cublas_matmul.h"
#include "taper/backends/cuda/matmul/tiled_matmul.h"
#include "taper/core/symbolic/algebra.h"

namespace taper::detail::cuda {
namespace {

// Up to these sizes most of a tile would be padding, while loops also fuse with their neighbours.
constexpr int64_t max_loop_depth = 8;
constexpr int64_t max_loop_results = 64;

// Less takes about as long as a launch. And a CUDA graph follows new sizes and addresses cheaply
// only for Taper's own kernels.
constexpr double min_cublas_multiply_adds = 1 << 23;

/// This is asked before the shape rule has checked the arguments.
bool takes_matmul(Arguments arguments) {
  const Tensor& a = arguments[0].tensor();
  const Tensor& b = arguments[1].tensor();
  if (!is_floating(a.dtype()) || a.dim() < 2 || b.dim() < 2) return false;
  const SymInt rows = a.size(-2);
  const SymInt columns = b.size(-1);
  return !identical(rows, 1) && !identical(columns, 1) && !always(a.size(-1) <= max_loop_depth) &&
         !always(rows * columns <= max_loop_results);
}

void multiply(const RawTensors& operands, const RawTensors& results, Arguments /*arguments*/) {
  if (numel(results[0].type.sizes).value() == 0) return;
  const DType dtype = results[0].type.dtype;
  const std::array tensors = {operands[0], operands[1], results[0]};
  const auto in_tiles = [](const Product& product) {
    multiply_in_tiles(product, plan_matmul(product));
  };

  // cuBLASLt takes one batch dimension, so it gets a call for each position in the others.
  bool suits_cublas = false;
  for_each_batch(tensors, max_batch_rank, [&](const Batch& batch) {
    const Product product(dtype, batch);
    suits_cublas = static_cast<double>(batch.sizes[0] * product.rows * product.columns) *
                           static_cast<double>(product.depth) >=
                       min_cublas_multiply_adds &&
                   has_cublas();
    if (!suits_cublas) in_tiles(product);
  });
  if (!suits_cublas) return;
  for_each_batch(tensors, 1, [&](const Batch& batch) {
    if (const Product product(dtype, batch); !try_cublas(product)) in_tiles(product);
  });
}

}  // namespace

const Library matmul_library = {
    .op = &matmul_operator,
    .takes = &takes_matmul,
    .can_read = &cpu::consists_of_runs,
    .run = &multiply,
};

}  // namespace taper::detail::cuda
