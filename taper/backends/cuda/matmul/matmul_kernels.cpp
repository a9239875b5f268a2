#include "taper/backends/cuda/matmul/matmul_kernels.h"

#include "taper/backends/cuda/tiles/warp_tile.h"

namespace taper::detail::cuda {
namespace {

constexpr int matmul_stages = 3;

/// The tiles of one factor on their way through shared memory. Its outer dimension is the one that
/// it shares with the result.
class FactorStream {
 public:
  FactorStream(TileBuilder& ir, const MatricesArgument<Value*>& matrices, llvm::ArrayRef<Int> index,
               bool is_aligned, bool has_outer_rows, const Int& outer, const Int& depth)
      : ir_(ir),
        has_outer_rows_(has_outer_rows),
        source_(ir.matrix_at(matrices, index, has_outer_rows ? outer : depth,
                             has_outer_rows ? depth : outer, is_aligned)) {}

  static int64_t bytes(DType dtype, bool has_outer_rows, int outer, int depth) {
    return matmul_stages *
           (has_outer_rows ? tile_bytes(dtype, outer, depth) : tile_bytes(dtype, depth, outer));
  }

  void choose_tiles(const Int& first, int outer, int depth) {
    source_ = part(first, 0);
    if (!has_outer_rows_) std::swap(outer, depth);
    tiles_ = ir_.allocate(ir_.dtype(), outer, depth, matmul_stages);
  }

  void fetch(const Int& depth, const Int& stage) {
    ir_.fetch(ir_.nth(tiles_, stage), part(0, depth));
  }

  /// As [outer, depth].
  SharedMatrix tile(const Int& stage, const Int& first, int outer) {
    const SharedMatrix whole = ir_.nth(tiles_, stage);
    return ir_.row_block(has_outer_rows_ ? whole : whole.transposed(), first, outer);
  }

 private:
  GlobalMatrix part(const Int& outer, const Int& depth) {
    return has_outer_rows_ ? ir_.from(source_, outer, depth) : ir_.from(source_, depth, outer);
  }

  TileBuilder& ir_;
  bool has_outer_rows_;
  GlobalMatrix source_;
  SharedMatrix tiles_;
};

void emit_matmul(TileBuilder& ir, const MatmulVariant& variant) {
  const MatmulTiling& tiling = variant.tiling;
  const auto given = ir.arguments<MatmulArguments>();
  const Int rows = ir.int32(given.rows);
  const Int columns = ir.int32(given.columns);
  const Int depth = ir.int32(given.depth);

  const Int tiles_across = (columns + (tiling.columns - 1)) / tiling.columns;
  const Int tiles_down = (rows + (tiling.rows - 1)) / tiling.rows;
  const Int first_column = ir.block() % tiles_across * tiling.columns;
  const Int first_row = ir.block() / tiles_across % tiles_down * tiling.rows;
  const Int matrix = ir.block() / tiles_across / tiles_down;
  const auto index = ir.batch_index(matrix % ir.int32(given.count), given.batch_sizes);
  const Int begin = matrix / ir.int32(given.count) * ir.int32(given.split_depth);
  const Int end = begin + Int::min(ir.int32(given.split_depth), depth - begin);

  FactorStream a(ir, given.a, index, variant.a.is_aligned, !variant.a.is_transposed, rows, depth);
  FactorStream b(ir, given.b, index, variant.b.is_aligned, variant.b.is_transposed, columns, depth);
  a.choose_tiles(first_row, tiling.rows, tiling.depth);
  b.choose_tiles(first_column, tiling.columns, tiling.depth);

  const int warp_rows = tiling.rows / tiling.warps_down;
  const int warp_columns = tiling.columns / tiling.warps_across;
  const Int warp_row = ir.warp() / tiling.warps_across * warp_rows;
  const Int warp_column = ir.warp() % tiling.warps_across * warp_columns;
  const auto left = [&](const Int& stage) { return a.tile(stage, warp_row, warp_rows); };
  const auto right = [&](const Int& stage) { return b.tile(stage, warp_column, warp_columns); };

  const Int first_stage(ir, ir.getInt32(0));
  WarpTile sums(ir, left(first_stage), right(first_stage));
  ir.when(begin < end, [&] {
    ir.pipeline(
        begin, end, tiling.depth, matmul_stages,
        [&](Int position, Int stage) {
          a.fetch(position, stage);
          b.fetch(position, stage);
        },
        [&](Int /*position*/, Int stage) { sums.add_product(left(stage), right(stage)); });
  });

  const Int row_stride = columns.wide() * static_cast<int>(itemsize(variant.result_dtype));
  const GlobalMatrix c{.start = ir.offset(ir.global_address(given.c), row_stride * rows * matrix),
                       .dtype = variant.result_dtype,
                       .rows = rows,
                       .columns = columns,
                       .row_stride = row_stride,
                       .is_aligned = variant.is_result_aligned};
  sums.store(ir.from(c, first_row + warp_row, first_column + warp_column));
}

void emit_sums(TileBuilder& ir) {
  constexpr int loads_in_flight = 8;
  const auto given = ir.arguments<SumArguments>();
  const DType wide = ir.wide_dtype();
  const Int count(ir, given.count);
  const Int splits = ir.int32(given.splits);
  const Int at = (ir.block().wide() * sums_per_block) + ir.thread();
  const auto element = [&](Value* address, const Int& position, DType dtype) {
    return ir.offset(ir.global_address(address), position * static_cast<int>(itemsize(dtype)));
  };
  ir.when(at < count, [&] {
    Value* zero = llvm::Constant::getNullValue(ir.type_of(wide));
    llvm::AllocaInst* total = ir.variable(zero);
    ir.count(0, splits, loads_in_flight, [&](Int first) {
      llvm::SmallVector<Value*> parts;
      for (int n = 0; n < loads_in_flight; ++n) {
        const Int split = Int::min(first + n, splits - 1);
        Value* part = ir.load(element(given.parts, (split * count) + at, wide), wide);
        parts.push_back(ir.CreateSelect(first + n < splits, part, zero));
      }
      ir.CreateStore(ir.CreateFAdd(ir.read(total), fold(ir, loop::Op::Add, wide, parts)), total);
    });
    ir.store(ir.cast(ir.read(total), wide, ir.dtype()), element(given.result, at, ir.dtype()));
  });
}

}  // namespace

TileKernel matmul_kernel(const MatmulVariant& variant) {
  const auto& [dtype, result_dtype, tiling, a, b, is_result_aligned] = variant;
  return {.name = "taper_matmul",
          .dtype = dtype,
          .warps = tiling.warps_down * tiling.warps_across,
          .shared_bytes = FactorStream::bytes(dtype, !a.is_transposed, tiling.rows, tiling.depth) +
                          FactorStream::bytes(dtype, b.is_transposed, tiling.columns, tiling.depth),
          .is_latency_bound = tiling.rows <= 32,
          .variant = {static_cast<int64_t>(result_dtype), tiling.rows, tiling.columns, tiling.depth,
                      tiling.warps_down, a.is_transposed, a.is_aligned, b.is_transposed,
                      b.is_aligned, is_result_aligned},
          .emit = [&variant](TileBuilder& ir) { emit_matmul(ir, variant); }};
}

TileKernel sum_kernel(DType dtype) {
  return {.name = "taper_matmul_sums",
          .dtype = dtype,
          .warps = sums_per_block / warp_size,
          .emit = emit_sums};
}

}  // namespace taper::detail::cuda
