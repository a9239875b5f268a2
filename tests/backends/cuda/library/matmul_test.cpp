#include <fmt/format.h>

#include "taper/backends/cuda/matmul/cublas_matmul.h"
#include "taper/backends/cuda/matmul/tiled_matmul.h"
#include "tests/backends/cuda/library/support.h"

namespace taper::test {
namespace {

using detail::cuda::Batch;
using detail::cuda::MatmulTiling;
using detail::cuda::Product;

enum class Rows : uint8_t { Aligned, Odd };

/// Matrices inside a larger tensor of NaN, so that reading past an edge shows.
Twins factor(const Shape& batch, int64_t rows, int64_t columns, DType dtype, bool is_transposed,
             Rows alignment) {
  if (is_transposed) std::swap(rows, columns);
  const int64_t skipped = alignment == Rows::Odd ? 1 : 0;
  Shape sizes = batch;
  sizes.push_back(rows + 1);
  sizes.push_back((columns / 8 * 8) + 8 + skipped);
  const auto inside = [&](const Tensor& x) {
    return narrow(narrow(x, -2, 0, rows), -1, skipped, columns);
  };
  const Tensor all = full(sizes, nan, DType::Float64);
  copy_(inside(all), randint(-3, 4, inside(all).sizes()));
  return Twins::of(all, dtype).viewed([&](const Tensor& x) {
    return is_transposed ? transpose(inside(x), -2, -1) : inside(x);
  });
}

void check_routine(const Twins& a, const Twins& b,
                   const std::function<void(const Product&)>& multiply) {
  const Tensor exact = matmul(a.exact, b.exact);
  const Tensor result = Twins::of(full_like(exact, nan), a.gpu.dtype()).gpu;
  detail::cuda::for_each_batch(std::array{raw(a.gpu), raw(b.gpu), raw(result)}, 1,
                               [&](const Batch& batch) { multiply({result.dtype(), batch}); });
  expect_rounded(result, exact);
}

void check_matmul(const Twins& a, const Twins& b) {
  SCOPED_TRACE(testing::Message() << a.gpu.dtype() << a.gpu.sizes() << a.gpu.strides()
                                  << b.gpu.sizes() << b.gpu.strides());
  expect_rounded(matmul(a.gpu, b.gpu), matmul(a.exact, b.exact));
}

TEST(CudaMatmul, each_tiling_reads_each_layout_up_to_its_edges) {
  for (const DType dtype : all_floats) {
    int turn = 0;
    for (const MatmulTiling& tiling : detail::cuda::matmul_tilings(dtype)) {
      for (int layout = 0; layout < 4; ++layout) {
        // Each tiling meets odd rows in one layout, and float16 shares its code with bfloat16.
        const Rows rows = layout == turn ? Rows::Odd : Rows::Aligned;
        if (dtype == DType::Float16 && layout != 3 - turn) continue;
        SCOPED_TRACE(
            fmt::format("{}, tiles of {}, layout {}", to_string(dtype), tiling.rows, layout));
        const int64_t depth = (3 * tiling.depth) + 5;
        const int64_t columns = tiling.columns + (rows == Rows::Odd ? 3 : 8);
        check_routine(factor({}, tiling.rows + 7, depth, dtype, layout / 2 == 1, rows),
                      factor({}, depth, columns, dtype, layout % 2 == 1, rows),
                      [&](const Product& product) { multiply_in_tiles(product, {tiling}); });
      }
      ++turn;
    }
  }
}

TEST(CudaMatmul, split_sums_are_rounded_once) {
  for (const DType dtype : all_floats) {
    for (const int64_t splits : {2, 11, 1000}) {
      const MatmulTiling tiling = detail::cuda::matmul_tilings(dtype).back();
      check_routine(factor({2}, 17, 1001, dtype, true, Rows::Aligned),
                    factor({2}, 1001, 9, dtype, false, Rows::Aligned),
                    [&](const Product& product) { multiply_in_tiles(product, {tiling, splits}); });
    }
  }
}

TEST(CudaMatmul, a_small_result_with_a_long_sum_is_split_and_repeats_exactly) {
  const Twins x = Twins::of(randn({4000, 12}), DType::Float32);
  const Twins gram = x.viewed([](const Tensor& y) { return matmul(t(y), y); });
  expect_close(gram.gpu.to(Device::Cpu), gram.exact.to(DType::Float32), Tolerance{1e-5, 1e-3});
  expect_rounded(matmul(t(x.gpu), x.gpu), gram.gpu.to(Device::Cpu));
  detail::cuda::for_each_batch(
      std::array{raw(t(x.gpu)), raw(x.gpu), raw(gram.gpu)}, 1,
      [](const Batch& batch) { EXPECT_GT(plan_matmul(Product(DType::Float32, batch)).splits, 1); });
}

TEST(CudaMatmul, cublas_reads_each_layout) {
  if (!detail::cuda::has_cublas()) GTEST_SKIP() << "cuBLASLt is not in use";
  for (const DType dtype : all_floats) {
    for (int layout = 0; layout < 8; ++layout) {
      SCOPED_TRACE(fmt::format("{}, layout {}", to_string(dtype), layout));
      const Rows rows = layout / 4 == 1 ? Rows::Odd : Rows::Aligned;
      const auto multiply = [](const Product& product) { EXPECT_TRUE(try_cublas(product)); };
      const Twins a = factor({3}, 40, 72, dtype, layout / 2 % 2 == 1, rows);
      const Twins b = factor({3}, 72, rows == Rows::Odd ? 23 : 24, dtype, layout % 2 == 1, rows);
      const auto first = [](const Tensor& x) { return x[0]; };
      check_routine(a, b, multiply);
      check_routine(a.viewed(first), b.viewed(first), multiply);
      check_routine(a, b.viewed([](const Tensor& x) { return expand(x[1], x.sizes()); }), multiply);
      check_routine(a.viewed([](const Tensor& x) { return narrow(x, 1, 0, 1); }), b, multiply);
    }
    check_routine(Twins::whole({16, 20000}, dtype), Twins::whole({20000, 16}, dtype),
                  [](const Product& product) { EXPECT_TRUE(try_cublas(product)); });
  }
}

TEST(CudaMatmul, float32_keeps_all_its_bits) {
  const Twins x = Twins::of(randn({208, 208}), DType::Float32);
  expect_rounded(matmul(x.gpu, on_gpu(eye(208))), x.exact);
}

TEST(CudaMatmul, batches_may_be_strided_or_broadcast) {
  const DType dtype = DType::Float32;
  const auto heads = [](const Tensor& x) { return transpose(x, 1, 2); };
  check_matmul(Twins::whole({2, 10, 3, 12}, dtype).viewed(heads), Twins::whole({3, 12, 9}, dtype));
  check_matmul(Twins::whole({10, 12}, dtype), Twins::whole({5, 12, 9}, dtype));
  // None of these six dimensions merge.
  check_matmul(Twins::whole({2, 1, 3, 1, 2, 1, 9, 12}, dtype),
               Twins::whole({2, 1, 2, 1, 2, 12, 8}, dtype));
  // Each half is large enough for cuBLASLt.
  check_matmul(Twins::whole({2, 128, 4, 128}, dtype).viewed(heads),
               Twins::whole({4, 128, 128}, dtype));
}

TEST(CudaMatmul, thin_tiny_and_empty_products_agree_with_the_cpu) {
  constexpr std::array<std::array<int64_t, 3>, 8> sizes = {{{1, 300, 40},
                                                            {40, 300, 1},
                                                            {40, 3, 40},
                                                            {5, 40, 3},
                                                            {2, 9, 33},
                                                            {0, 9, 9},
                                                            {9, 0, 9},
                                                            {9, 9, 0}}};
  for (const auto& [rows, depth, columns] : sizes) {
    check_matmul(Twins::whole({3, rows, depth}, DType::BFloat16),
                 Twins::whole({3, depth, columns}, DType::BFloat16));
  }
}

TEST(CudaMatmul, sizes_that_are_small_only_at_run_time_take_tiles) {
  const auto product = compile([](const Tensor& a, const Tensor& b) { return matmul(a, t(b)); },
                               {.dynamic = Dynamic::Always});
  for (const int64_t size : {2, 3, 20}) {
    const Twins a = Twins::whole({size, size + 2}, DType::Float32);
    const Twins b = Twins::whole({size + 1, size + 2}, DType::Float32);
    expect_rounded(product(a.gpu, b.gpu), matmul(a.exact, t(b.exact)));
  }
}

TEST(CudaMatmul, a_nan_or_an_infinity_reaches_only_its_own_row) {
  for (const DType dtype : all_floats) {
    const Tensor values = randint(-3, 4, {19, 21}).to(DType::Float64);
    fill_(values[3][20], inf);
    fill_(values[18][0], nan);
    check_matmul(Twins::of(values, dtype), Twins::whole({21, 10}, dtype));
  }
}

}  // namespace
}  // namespace taper::test
