#include "taper/backends/cuda/matmul/tiled_matmul.h"

#include <limits>

#include "taper/backends/cuda/matmul/matmul_kernels.h"

namespace taper::detail::cuda {
namespace {

// Each fits the 99 KiB of shared memory that a block gets on any GPU that Taper accepts.
constexpr std::array<MatmulTiling, 4> half_tilings = {{{128, 128, 32, 2, 2, 1600},
                                                       {64, 64, 64, 2, 2, 900},
                                                       {32, 32, 64, 2, 2, 400},
                                                       {16, 16, 64, 1, 1, 180}}};
constexpr std::array<MatmulTiling, 4> float_tilings = {{{128, 128, 16, 4, 2, 90},
                                                        {64, 64, 32, 2, 2, 70},
                                                        {32, 32, 32, 4, 1, 40},
                                                        {16, 16, 32, 2, 1, 24}}};
constexpr std::array<MatmulTiling, 3> double_tilings = {
    {{64, 64, 16, 2, 2, 40}, {32, 32, 16, 4, 1, 20}, {16, 16, 32, 2, 1, 12}}};

constexpr int64_t shortest_split = 128;
constexpr double cycles_to_add_splits = 4000;

int64_t tiles_of(const Product& product, const MatmulTiling& tiling) {
  return product.count * ceil_div(product.rows, tiling.rows) *
         ceil_div(product.columns, tiling.columns);
}

double expected_cycles(const Product& product, const MatmulPlan& plan) {
  const auto& [tiling, splits] = plan;
  const int64_t waves = ceil_div(tiles_of(product, tiling) * splits, gpu().multiprocessors);
  // The step more stands for filling the pipeline and storing the tile.
  const int64_t depth = round_up(ceil_div(product.depth, splits), tiling.depth) + tiling.depth;
  return (static_cast<double>(waves) * static_cast<double>(depth * tiling.rows * tiling.columns) /
          tiling.rate) +
         (splits > 1 ? cycles_to_add_splits : 0);
}

}  // namespace

std::span<const MatmulTiling> matmul_tilings(DType dtype) {
  if (dtype == DType::Float64) return double_tilings;
  return uses_tensor_cores(dtype) ? half_tilings : float_tilings;
}

MatmulPlan plan_matmul(const Product& product) {
  MatmulPlan best;
  double fewest = std::numeric_limits<double>::infinity();
  for (const MatmulTiling& tiling : matmul_tilings(product.dtype)) {
    const int64_t most_splits =
        std::min(gpu().multiprocessors / tiles_of(product, tiling), product.depth / shortest_split);
    for (const int64_t splits : {int64_t{1}, std::max<int64_t>(most_splits, 1)}) {
      if (const double cycles = expected_cycles(product, {tiling, splits}); cycles < fewest) {
        fewest = cycles;
        best = {tiling, splits};
      }
    }
  }
  return best;
}

void multiply_in_tiles(const Product& product, const MatmulPlan& plan) {
  const int64_t split_depth =
      round_up(std::max<int64_t>(ceil_div(product.depth, plan.splits), 1), plan.tiling.depth);
  const int64_t splits = std::max<int64_t>(ceil_div(product.depth, split_depth), 1);
  check_extents("each size of a matrix", {product.rows, product.columns, product.depth});

  const DType dtype = splits > 1 ? compute_dtype(product.dtype) : product.dtype;
  const int64_t elements = product.count * product.rows * product.columns;
  const Scratch parts(splits > 1 ? splits * elements * itemsize(dtype) : 0);
  const auto result = reinterpret_cast<intptr_t>(product.c.data);
  const auto sums = splits > 1 ? reinterpret_cast<intptr_t>(parts.data()) : result;

  const auto layout_of = [](const Factor& factor) {
    return MatmulVariant::Layout{factor.is_transposed, factor.stored.has_aligned_rows()};
  };
  const MatmulVariant variant{
      .dtype = product.dtype,
      .result_dtype = dtype,
      .tiling = plan.tiling,
      .a = layout_of(product.a),
      .b = layout_of(product.b),
      .is_result_aligned = (sums | (product.columns * itemsize(dtype))) % vector_bytes == 0};
  matmul_kernel(variant).launch(tiles_of(product, plan.tiling) * splits,
                                MatmulArguments<int64_t>{.a = product.a.stored.argument(),
                                                         .b = product.b.stored.argument(),
                                                         .c = sums,
                                                         .batch_sizes = product.batch_sizes,
                                                         .count = product.count,
                                                         .rows = product.rows,
                                                         .columns = product.columns,
                                                         .depth = product.depth,
                                                         .split_depth = split_depth});
  if (splits == 1) return;
  sum_kernel(product.dtype)
      .launch(ceil_div(elements, sums_per_block),
              SumArguments<int64_t>{sums, result, splits, elements});
}

}  // namespace taper::detail::cuda
