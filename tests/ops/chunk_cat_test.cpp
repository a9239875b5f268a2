#include "taper/compiler/aot/compile.h"
#include "taper/compiler/fx/trace.h"
#include "taper/core/tensor/allocator.h"
#include "taper/ops/ops.h"
#include "tests/support/expect.h"

namespace taper::test {
namespace {

Tensors ones_twos_threes(DType dtype = DType::Float32) {
  return {full({2, 4}, 1, dtype), full({3, 3}, 2, dtype), full({1, 2}, 3, dtype)};
}

void expect_rows(const Tensor& result, const std::vector<std::string>& rows) {
  ASSERT_EQ(result.sizes(), (Shape{rows.size(), rows.front().size()}));
  std::vector<double> digits;
  for (const std::string& row : rows) {
    for (const char digit : row) digits.push_back(digit - '0');
  }
  expect_values(result, digits);
}

TEST(ChunkCat, D6_pads_cuts_flattens_and_joins) {
  expect_rows(chunk_cat(ones_twos_threes(), 0, 3), {"111122233", "111122200", "000022200"});
}

TEST(ChunkCat, D7_a_chunk_may_hold_several_rows) {
  Tensors tensors = ones_twos_threes();
  tensors.push_back(full({4, 2}, 4.0));
  expect_rows(chunk_cat(tensors, 0, 2), {"1111222222334444", "1111222000004444"});
}

TEST(ChunkCat, D8_a_negative_dim_needs_equal_ranks) {
  const Tensor result = chunk_cat({arange(6).view({2, 3}), tensor({6, 7}, {2, 1})}, -1, 2);
  expect_close(result, tensor({0, 1, 6, 2, 0, 0, 3, 4, 7, 5, 0, 0}, {2, 2, 3}));
  const Tensors mixed = {ones({2, 3}), ones({2})};
  expect_error<ValueError>([&] { chunk_cat(mixed, -1, 2); }, "non-negative dim");
  expect_error<IndexError>([&] { chunk_cat(mixed, 1, 2); }, "dim 1 is out of range");
  expect_error<IndexError>([] { chunk_cat({ones({2})}, -2, 2); }, "dim -2 is out of range");
  expect_error<IndexError>([] { chunk_cat({ones({})}, 0, 2); }, "dim 0 is out of range");
}

TEST(ChunkCat, D9_only_the_sizes_before_dim_must_agree) {
  EXPECT_EQ(chunk_cat({ones({2, 3, 5}), ones({2, 1})}, 1, 2).sizes(), (Shape{2, 2, 11}));
  expect_error<ShapeError>([] { chunk_cat({ones({2, 3}), ones({3, 3})}, 1, 2); }, "same sizes");
  expect_error<ValueError>([] { chunk_cat({ones({2})}, 0, 0); }, "positive num_chunks");
  expect_error<ValueError>([] { chunk_cat({}, 0, 2); }, "non-empty");
  expect_error<ShapeError>([] { chunk_cat({ones({2}), ones({2, 0})}, 0, 2); }, "non-empty");
  expect_error<DTypeError>([] { chunk_cat({ones({2}), arange(2)}, 0, 2); }, "int64");
  expect_error<DeviceError>([] { chunk_cat({ones({2}), ones({2}).to(Device::Lazy)}, 0, 2); },
                            "lazy");
}

TEST(ChunkCat, D10_out_is_resized_filled_and_may_be_wider) {
  const Tensor out = empty({0});
  EXPECT_TRUE(chunk_cat_out(out, ones_twos_threes(DType::BFloat16), 0, 3).is_same(out));
  EXPECT_EQ(out.dtype(), DType::Float32);
  expect_rows(out, {"111122233", "111122200", "000022200"});
  expect_error<DTypeError>([] { chunk_cat_out(arange(0), ones_twos_threes(), 0, 3); },
                           "cannot be written to a int64");
  EXPECT_EQ(chunk_cat({fx::fake({2, 4}), fx::fake({3, 3}), fx::fake({1, 2})}, 0, 3).sizes(),
            (Shape{3, 9}));
}

TEST(ChunkCat, D11_takes_no_memory_but_its_result) {
  if (detail::uses_guard_pages()) GTEST_SKIP() << "guarded allocations are not counted";
  const Tensors tensors = {ones({1001, 300}), ones({77})};
  const Tensor out = chunk_cat(tensors, 0, 4);
  const auto compiled = compile([&](const Tensor& to) { chunk_cat_out(to, tensors, 0, 4); });
  compiled(out);
  const auto allocations = [](const auto& work) {
    empty_cache();
    const int64_t before = memory_stats().system_allocations;
    work();
    return memory_stats().system_allocations - before;
  };
  EXPECT_EQ(allocations([&] { chunk_cat(tensors, 0, 4); }), 1);
  EXPECT_EQ(allocations([&] { chunk_cat_out(out, tensors, 0, 4); }), 0);
  EXPECT_EQ(allocations([&] { compiled(out); }), 0);
}

TEST(ChunkCat, equals_padding_and_joining_for_every_remainder) {
  for (int64_t rows = 1; rows <= 9; ++rows) {
    const Tensor x = arange(2 * rows * 3).view({2, rows, 3}) + 1;
    const Tensor padded = pad(x, {0, 0, 0, (4 - (rows % 4)) % 4}).view({2, 4, -1});
    expect_close(chunk_cat({x, x}, 1, 4), cat({padded, padded}, 2));
  }
}

}  // namespace
}  // namespace taper::test
