#include "taper/backends/cpu/matmul/tiled_matmul.h"

#include <limits>

#include "taper/backends/cpu/parallel.h"
#include "taper/ops/ops.h"
#include "tests/backends/cpu/kernel_trial.h"

namespace taper::detail::cpu {
namespace {

TAPER_TEST_EACH_ISA(TiledMatmuls);

Matrix matrix_of(const Tensor& x) {
  const int64_t item = itemsize(x.dtype());
  return {static_cast<std::byte*>(x.data_ptr()), x.size(0).value(), x.size(1).value(),
          x.stride(0).value() * item, x.stride(1).value() * item};
}

Tensor multiplied(const Tiles& tiles, const Tensor& a, const Tensor& b, int threads) {
  const Tensor c =
      full({a.size(0), b.size(1)}, std::numeric_limits<double>::quiet_NaN(), a.dtype());
  const TiledMatmul product(tiles, matrix_of(a), matrix_of(b), threads);
  const ThreadScratch scratch(product.scratch_bytes(), 1);
  product.run(matrix_of(a), matrix_of(b), matrix_of(c), scratch.of(0));
  return c;
}

Tensors by_rows_and_by_columns(const Tensor& x, DType dtype) {
  return {to(x, dtype), transpose(contiguous(transpose(to(x, dtype), 0, 1)), 0, 1)};
}

TEST_P(TiledMatmuls, match_integer_matmuls_at_each_edge_of_a_tile_and_a_block) {
  constexpr std::array<std::array<int64_t, 3>, 8> sizes = {{{1, 1, 1},
                                                            {5, 3, 2},
                                                            {6, 4, 16},
                                                            {7, 17, 33},
                                                            {49, 5, 63},
                                                            {3, 1030, 9},
                                                            {97, 6, 300},
                                                            {7, 512, 521}}};
  for (const DType dtype : {DType::Float32, DType::Float64}) {
    const Tiles tiles(dtype);
    for (const auto& [m, k, n] : sizes) {
      SCOPED_TRACE(testing::Message() << dtype << ' ' << m << ' ' << k << ' ' << n);
      const Tensor a = randint(-9, 10, {m, k});
      const Tensor b = randint(-9, 10, {k, n});
      const std::vector<double> expected = matmul(a, b).to_vector<double>();
      for (const Tensor& left : by_rows_and_by_columns(a, dtype)) {
        for (const Tensor& right : by_rows_and_by_columns(b, dtype)) {
          EXPECT_EQ(multiplied(tiles, left, right, 2).to_vector<double>(), expected);
        }
      }
    }
  }
}

TEST_P(TiledMatmuls, round_alike_on_any_number_of_threads) {
  const Tiles tiles(DType::Float32);
  const Tensor a = randn({100, 600});
  const Tensor b = randn({600, 130});
  const std::vector<float> expected = multiplied(tiles, a, b, 1).to_vector<float>();
  for (const int threads : {2, 3, 7}) {
    EXPECT_EQ(multiplied(tiles, a, b, threads).to_vector<float>(), expected);
  }
}

}  // namespace
}  // namespace taper::detail::cpu
