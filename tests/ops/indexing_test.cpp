#include "taper/autograd/grad.h"
#include "taper/compiler/aot/compile.h"
#include "taper/core/tensor/allocator.h"
#include "taper/ops/ops.h"
#include "tests/support/expect.h"

namespace taper::test {
namespace {

TEST(Indexing, positions_out_of_range_throw) {
  const Tensor x = ones({3, 2});
  const std::string message = "index 3 is out of range for a dimension of size 3";
  expect_error<IndexError>([&] { embedding(x, tensor({0, 3})); }, "embedding: " + message);
  expect_error<IndexError>([&] { gather(x, 0, tensor({3}, {1, 1})); }, "gather: " + message);
  expect_error<IndexError>([&] { index_select(x, 0, tensor({-1})); }, "index -1 is out of range");
  expect_error<IndexError>([&] { index(x, {tensor({-4})}); }, "index -4 is out of range");
  expect_error<IndexError>([&] { index(ones({0}), {tensor({0})}); }, "size 0");
}

TEST(Indexing, a_bad_position_throws_in_a_compiled_function_that_drops_the_result) {
  const auto f = compile([](const Tensor& x, const Tensor& at) {
    index_select(x, 0, at);
    return x + 1;
  });
  expect_values(f(ones({2}), tensor({1})), {2, 2});
  expect_error<IndexError>([&] { f(ones({2}), tensor({2})); }, "index 2 is out of range");
}

TEST(Indexing, sixteen_bit_totals_are_rounded_once) {
  constexpr int64_t count = 4096;
  const Tensor at = zeros({count}, DType::Int64);
  const Tensor spread = at.unsqueeze(1).expand({count, 2});
  for (const DType dtype : {DType::BFloat16, DType::Float16}) {
    const Tensor rows = ones({count, 2}, dtype);
    const auto totals = [&](const Tensor& x) {
      return Tensors{index_add(x, 0, at, rows),       index_add_(x.clone(), 0, at, rows),
                     scatter_add(x, 0, spread, rows), scatter_add_(x.clone(), 0, spread, rows),
                     index_put(x, {at}, rows, true),  index_put_(x.clone(), {at}, rows, true)};
    };
    const Tensor x = zeros({1, 2}, dtype);
    for (const Tensors& results : {totals(x), compile(totals)(x)}) {
      for (const Tensor& y : results) expect_close(y, full({1, 2}, count, dtype), Tolerance());
    }
    x.requires_grad_();
    for (const Tensor& y :
         {embedding(x, at), gather(x, 0, spread), as_strided(x, {count, 2}, {0, 1})})
      expect_values(grad(sum(y), x), {count, count}, Tolerance());
  }
}

TEST(Indexing, adding_to_few_rows_of_a_16_bit_table_costs_only_those) {
  const Tensor table = randn({4096, 64}, DType::BFloat16).requires_grad_();
  const Tensor at = randint(3, {2, 25}) * 1000;
  const Tensor rows = randn({2, 25, 64}, DType::BFloat16).requires_grad_();
  const Tensor expected = index_put(table, {at}, rows, true);

  const Tensor untracked = table.detach().clone();
  empty_cache();  // Temporaries will end up there.
  index_put_(untracked, {at}, rows.detach(), true);
  EXPECT_LT(memory_stats().cached_bytes, table.numel().value());
  expect_close(untracked, expected, Tolerance());
  const auto compiled = compile([&](const Tensor& x) { index_put_(x, {at}, rows.detach(), true); });
  compiled(untracked.copy_(table.detach()));
  index_add_(untracked, 0, zeros({0}, DType::Int64), zeros({0, 64}, DType::BFloat16));
  expect_close(untracked, expected, Tolerance());

  const Tensor actual = index_put_(table.clone(), {at}, rows, true);
  expect_close(actual, expected, Tolerance());

  const Tensors tangent = {randn_like(table)};
  const Tensors slopes = grad({actual}, {table, rows}, {.grad_outputs = tangent});
  const Tensors wanted = grad({expected}, {table, rows}, {.grad_outputs = tangent});
  for (size_t i = 0; i < slopes.size(); ++i) expect_close(slopes[i], wanted[i], Tolerance());
}

TEST(Indexing, a_failed_write_changes_nothing) {
  const Tensor x = zeros({3});
  expect_error<IndexError>([&] { scatter_(x, 0, tensor({0, 5}), 1); }, "scatter_: index 5");
  expect_values(x, {0, 0, 0});
}

TEST(Indexing, the_last_of_repeated_positions_stays) {
  const Tensor at = zeros({100}, DType::Int32);
  expect_values(index_put(zeros({2}), {at}, arange(100.0)), {99, 0});
  expect_values(index_put(zeros({2}), {at}, arange(100.0), true), {4950, 0});
}

TEST(Indexing, writes_in_place_go_through_views) {
  const Tensor x = zeros({2, 3});
  index_copy_(t(x)[1], 0, tensor({1}), tensor({7.0}));
  expect_values(x, {0, 0, 0, 0, 7, 0});
}

TEST(Indexing, empty_indices_and_tensors_without_dimensions_work) {
  const Tensor none = zeros({0}, DType::Int64);
  EXPECT_EQ(embedding(ones({0, 2}), none).sizes(), Shape({0, 2}));
  expect_values(index_add(ones({2}), 0, none, ones({0})), {1, 1});
  expect_values(gather(scalar_tensor(5), 0, tensor({0, 0})), {5, 5});
  expect_close(index_select(scalar_tensor(5), 0, tensor({0})), scalar_tensor(5));
  expect_close(scatter_add(scalar_tensor(5), 0, tensor({0, 0}), tensor({1, 2})), scalar_tensor(8));
}

TEST(Indexing, the_padding_row_gets_no_gradient) {
  const Tensor weight = ones({3, 1}).requires_grad_();
  expect_values(grad(sum(embedding(weight, tensor({0, 1, 1, 2, 2}), -1)), weight), {1, 2, 0});
}

TEST(Indexing, bad_arguments_are_named) {
  const Tensor x = ones({2, 3});
  expect_error<DTypeError>([&] { gather(x, 0, x > 0); }, "only index and index_put take a mask");
  expect_error<DTypeError>([&] { embedding(x, ones({1})); }, "embedding: the index is float32");
  expect_error<ShapeError>([&] { gather(x, 1, tensor({0})); }, "as many dimensions");
  expect_error<ShapeError>([&] { gather(x, 1, zeros({3, 1}, DType::Int64)); }, "in dimension 0");
  expect_error<ShapeError>([&] { index_add(x, 0, tensor({0}), x); }, "selects [1, 3]");
  expect_error<ShapeError>([&] { cat({x, ones({2, 2})}); }, "cat: tensor 1 is [2, 2]");
  expect_error<ShapeError>([&] { stack({x, t(x)}); }, "stack: tensor 1 is [3, 2]");
  expect_error<ShapeError>([&] { pad(x, {-2, -2}); }, "cut more than the 3 elements");
  expect_error<ValueError>([&] { cat({}); }, "non-empty");
}

TEST(Cat, an_empty_vector_joins_anything) {
  const Tensor x = ones({2, 3}).requires_grad_();
  const Tensor y = cat({empty({0}), x}, 1);
  expect_close(y, x);
  expect_close(grad(sum(y), x), x);
}

}  // namespace
}  // namespace taper::test
