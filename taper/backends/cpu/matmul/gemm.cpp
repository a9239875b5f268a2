#include "taper/backends/cpu/matmul/gemm.h"

#include <array>
#include <string_view>

#include "taper/backends/cpu/filter_sums.h"
#include "taper/backends/cpu/onednn.h"
#include "taper/backends/cpu/parallel.h"
#include "taper/core/base/narrow_float.h"
#include "taper/core/base/shared_cache.h"

namespace taper::detail::cpu {
namespace {

// Blocks hold whole vectors.
constexpr int64_t gemm_block_unit = 16;
// For bfloat16 of any size, oneDNN allocates the sums of a whole block in float32. Unless they are
// long, that is most of the work, and they should stay in a cache.
constexpr int64_t gemm_block_area_per_term = 1 << 11;
constexpr int64_t least_gemm_block_area = 1 << 15;
constexpr int64_t most_gemm_block_area = 1 << 20;
constexpr size_t max_cached_gemms = 256;

/// A matrix as BLAS sees it.
struct BlasLayout {
  /// The stride of a dimension of size 1 is arbitrary. Where a symbolic size happens to be 1, the
  /// other dimension need not be a run.
  BlasLayout(const Matrix& matrix, int64_t item)
      : is_transposed(matrix.columns > 1 && matrix.column_stride != item),
        leading(is_transposed      ? matrix.column_stride / item
                : matrix.rows == 1 ? matrix.columns
                                   : matrix.row_stride / item) {}

  char letter() const { return is_transposed ? 'T' : 'N'; }

  bool is_transposed;
  int64_t leading;
};

void multiply_float32(const Matrix& a, const Matrix& b, const Matrix& c) {
  const BlasLayout left(a, sizeof(float));
  const BlasLayout right(b, sizeof(float));
  const auto numbers = [](const Matrix& matrix) { return reinterpret_cast<float*>(matrix.data); };
  check_status(dnnl_sgemm(left.letter(), right.letter(), c.rows, c.columns, a.columns, 1,
                          numbers(a), left.leading, numbers(b), right.leading, 0, numbers(c),
                          BlasLayout(c, sizeof(float)).leading));
}

enum class GemmSizes : bool { Any, Given };

/// Kernels for given sizes are faster in bfloat16. Those of a model's layers are round numbers, and
/// one that keeps changing meets few of these.
GemmSizes sizes_to_prepare(const Matrix& a, const Matrix& b) {
  const auto is_round = [](int64_t size) { return size == size_class(size, 8); };
  for (const Matrix& x : {a, b}) {
    if (!is_round(x.rows) || !is_round(x.columns) ||
        !is_round(BlasLayout(x, sizeof(BFloat16)).leading)) {
      return GemmSizes::Any;
    }
  }
  return GemmSizes::Given;
}

/// The rows, the columns and their strides.
std::array<int64_t, 4> describe_bfloat16(const Matrix& matrix, GemmSizes sizes) {
  const auto told = [&](int64_t n) { return sizes == GemmSizes::Given ? n : DNNL_RUNTIME_DIM_VAL; };
  const BlasLayout layout(matrix, sizeof(BFloat16));
  return {told(matrix.rows), told(matrix.columns), layout.is_transposed ? 1 : told(layout.leading),
          layout.is_transposed ? told(layout.leading) : 1};
}

dnnl::memory::desc bfloat16_layout(const Matrix& matrix, GemmSizes sizes) {
  const auto [rows, columns, row_stride, column_stride] = describe_bfloat16(matrix, sizes);
  return {{rows, columns},
          dnnl::memory::data_type::bf16,
          dnnl::memory::dims{row_stride, column_stride}};
}

/// Empty if oneDNN has no implementation.
dnnl::matmul::primitive_desc describe_matmul(const Matrix& a, const Matrix& b, const Matrix& c,
                                             GemmSizes sizes) {
  return {
      engine(),    bfloat16_layout(a, sizes), bfloat16_layout(b, sizes), bfloat16_layout(c, sizes),
      shareable(), /*allow_empty=*/true};
}

void multiply_bfloat16(const Matrix& a, const Matrix& b, const Matrix& c, GemmSizes sizes) {
  static SharedCache<SharedPrimitive> cache(max_cached_gemms);
  CacheKey key;
  for (const Matrix& matrix : {a, b, c}) {
    for (const int64_t number : describe_bfloat16(matrix, sizes)) key.push_back(number);
  }
  const auto product = cache.find_or_make(key, [&] {
    return std::make_shared<const SharedPrimitive>(describe_matmul(a, b, c, sizes));
  });
  const auto memory = [](const Matrix& matrix) {
    return dnnl::memory(bfloat16_layout(matrix, GemmSizes::Given), engine(), matrix.data);
  };
  dnnl::stream stream(engine());
  product->run(
      stream,
      {{DNNL_ARG_SRC, memory(a)}, {DNNL_ARG_WEIGHTS, memory(b)}, {DNNL_ARG_DST, memory(c)}});
}

/// The blocks of a result. Each packs its factors anew, so they are few and nearly square.
struct GemmBlocks {
  GemmBlocks(const Matrix& c, int64_t wanted) : height(c.rows), width(c.columns) {
    for (int64_t bands = wanted; bands >= 1; --bands) {
      if (wanted % bands != 0) continue;
      const int64_t rows = round_up(ceil_div(c.rows, bands), gemm_block_unit);
      const int64_t columns = round_up(ceil_div(c.columns, wanted / bands), gemm_block_unit);
      if (std::min(rows, c.rows) + std::min(columns, c.columns) >= height + width) continue;
      height = std::min(rows, c.rows);
      width = std::min(columns, c.columns);
    }
    per_band = ceil_div(c.columns, width);
    count = ceil_div(c.rows, height) * per_band;
  }

  int64_t height;
  int64_t width;
  int64_t per_band = 1;
  int64_t count = 1;
};

/// For a small result of long sums, as a thin layer's weight gradient.
void share_out_sums(const Matrix& a, const Matrix& b, const Matrix& c, int threads) {
  constexpr int64_t item = sizeof(float);
  const int64_t depth = ceil_div(a.columns, threads);
  const auto shares = static_cast<int>(ceil_div(a.columns, depth));
  const ThreadScratch partial(c.rows * c.columns * item, shares);
  const auto sums_of = [&](int share) {
    return share == 0 ? c : Matrix{partial.of(share), c.rows, c.columns, c.columns * item, item};
  };
  for_each_task(threads, shares, [&](int64_t share, int) {
    gemm(DType::Float32, a.column_block(share * depth, depth), b.row_block(share * depth, depth),
         sums_of(static_cast<int>(share)), 1);
  });
  for (int share = 1; share < shares; ++share) {
    for (int64_t row = 0; row < c.rows; ++row) {
      add_to(DType::Float32, c.row_block(row, 1).data, sums_of(share).row_block(row, 1).data,
             c.columns * item);
    }
  }
}

}  // namespace

bool has_fast_gemm(DType dtype) {
  if (dtype != DType::BFloat16) return dtype == DType::Float32;
  static const bool is_fast = call_onednn([] {
    const Matrix any;
    const auto found = describe_matmul(any, any, any, GemmSizes::Any);
    return found && !std::string_view(found.impl_info_str()).starts_with("ref");
  });
  return is_fast;
}

void gemm(DType dtype, const Matrix& a, const Matrix& b, const Matrix& c, int threads) {
  const bool is_float32 = dtype == DType::Float32;
  if (is_float32 && threads > 1 && a.columns > gemm_block_unit * std::max(c.rows, c.columns))
    return share_out_sums(a, b, c, threads);
  const GemmSizes sizes = sizes_to_prepare(a, b);
  const int64_t area =
      std::clamp(a.columns * gemm_block_area_per_term, least_gemm_block_area, most_gemm_block_area);
  const int64_t fewest =
      is_float32 || sizes == GemmSizes::Given ? 1 : ceil_div(c.rows * c.columns, area);
  const GemmBlocks blocks(c, round_up(size_class(fewest, 2), threads));
  for_each_task(threads, blocks.count, [&](int64_t block, int) {
    const int64_t row = block / blocks.per_band * blocks.height;
    const int64_t column = block % blocks.per_band * blocks.width;
    const Matrix left = a.row_block(row, blocks.height);
    const Matrix right = b.column_block(column, blocks.width);
    const Matrix result = c.row_block(row, blocks.height).column_block(column, blocks.width);
    call_onednn([&] {
      is_float32 ? multiply_float32(left, right, result)
                 : multiply_bfloat16(left, right, result, sizes);
    });
  });
}

}  // namespace taper::detail::cpu
