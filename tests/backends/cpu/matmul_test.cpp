#include "taper/compiler/aot/compile.h"
#include "taper/ops/ops.h"
#include "tests/support/expect.h"
#include "tests/support/threads.h"

namespace taper {
namespace {

// Small whole numbers, whose products and sums are exact in every dtype.
Tensor numbers(const Shape& sizes, DType dtype) { return to(randint(-2, 3, sizes), dtype); }

std::vector<double> product_by_hand(const Tensor& a, const Tensor& b) {
  const std::vector<double> left = a.to_vector<double>();
  const std::vector<double> right = b.to_vector<double>();
  const int64_t m = a.size(1).value();
  const int64_t k = a.size(2).value();
  const int64_t n = b.size(2).value();
  std::vector<double> product(a.size(0).value() * m * n);
  for (int64_t place = 0; place < std::ssize(product); ++place) {
    const int64_t row = place / n;
    for (int64_t i = 0; i < k; ++i) {
      product[place] += left[(row * k) + i] * right[(((row / m * k) + i) * n) + (place % n)];
    }
  }
  return product;
}

Tensors in_each_layout(int64_t batch, int64_t rows, int64_t columns, DType dtype) {
  return {numbers({batch, rows, columns}, dtype),
          transpose(numbers({batch, columns, rows}, dtype), 1, 2),
          transpose(numbers({rows, batch, columns}, dtype), 0, 1),
          permute(numbers({columns, batch, rows}, dtype), {1, 2, 0}),
          slice(numbers({batch, rows, 2 * columns}, dtype), 2, 0, {}, 2),
          expand(numbers({1, 1, columns}, dtype), {batch, rows, columns})};
}

void check_layouts(int64_t batch, int64_t m, int64_t k, int64_t n, DType dtype) {
  for (const Tensor& a : in_each_layout(batch, m, k, dtype)) {
    for (const Tensor& b : in_each_layout(batch, k, n, dtype)) {
      SCOPED_TRACE(testing::Message() << a.sizes() << a.strides() << b.sizes() << b.strides());
      test::expect_values(matmul(a, b), product_by_hand(a, b), test::Tolerance{});
    }
  }
}

TEST(Matmul, float32_operands_may_have_any_layout_and_degenerate_sizes) {
  for (const int64_t m : {0, 1, 19}) {
    for (const int64_t k : {0, 1, 21}) {
      for (const int64_t n : {1, 35}) check_layouts(3, m, k, n, DType::Float32);
    }
  }
}

TEST(Matmul, matmuls_large_enough_for_threads_are_exact) {
  check_layouts(1, 90, 80, 100, DType::Float32);
  check_layouts(5, 50, 60, 70, DType::Float32);
}

TEST(Matmul, thin_matmuls_are_shared_out_by_rows_columns_or_terms) {
  const test::ScopedThreads threads(4);
  for (const auto& [m, k, n] : std::initializer_list<std::array<int64_t, 3>>{{2049, 200, 3},
                                                                             {1, 900, 1217},
                                                                             {17, 4001, 17},
                                                                             {30, 400, 97},
                                                                             {97, 90, 130},
                                                                             {80, 96, 144},
                                                                             {301, 1, 250}}) {
    const Tensor a = randint(-2, 3, {m, k});
    const Tensor b = randint(-2, 3, {k, n});
    for (const DType dtype : {DType::Float32, DType::BFloat16}) {
      const auto in_both_orders = [&](const Tensor& x) {
        return Tensors{to(x, dtype), transpose(contiguous(transpose(to(x, dtype), 0, 1)), 0, 1)};
      };
      const std::vector<float> expected = to(matmul(a, b), dtype).to_vector<float>();
      for (const Tensor& left : in_both_orders(a)) {
        for (const Tensor& right : in_both_orders(b)) {
          EXPECT_TRUE(matmul(left, right).to_vector<float>() == expected)
              << dtype << left.sizes() << left.strides() << right.sizes() << right.strides();
        }
      }
    }
  }
}

TEST(Matmul, a_weight_that_is_packed_for_a_loop_is_never_stale) {
  for (const bool updates_in_the_loop : {false, true}) {
    const auto loop = [&](Tensor x, const Tensor& weight) {
      for (int i = 0; i < 10; ++i) {
        x = clamp(matmul(x, i % 2 == 0 ? weight : transpose(weight, 0, 1)), -3, 3);
        if (updates_in_the_loop && i == 4) neg_(weight);
      }
      return x;
    };
    const auto compiled = compile(loop);
    const Tensor x = numbers({7, 80}, DType::Float32);
    const Tensor weight = empty({80, 80});
    for (int run = 0; run < 3; ++run) {
      copy_(weight, numbers({80, 80}, DType::Float32));
      const Tensor expected = loop(x, clone(weight));
      test::expect_values(compiled(x, weight), expected.to_vector<double>(), test::Tolerance{});
    }
  }
}

TEST(Matmul, other_dtypes_take_tiles_the_library_or_loops) {
  for (const DType dtype : {DType::BFloat16, DType::Float64}) check_layouts(2, 5, 7, 19, dtype);
  for (const int64_t m : {1, 5}) {
    for (const int64_t k : {1, 7}) {
      for (const int64_t n : {1, 3}) check_layouts(2, m, k, n, DType::BFloat16);
    }
  }
}

}  // namespace
}  // namespace taper
