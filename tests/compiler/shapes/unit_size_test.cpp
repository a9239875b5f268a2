// What a caller sees where a marked size is 0 or 1, in the corners that random programs have found.

#include "taper/autograd/grad.h"
#include "taper/core/tensor/grad_mode.h"
#include "tests/compiler/shapes/support.h"

namespace taper::test {
namespace {

using UnitSize = Validated;

TEST_F(UnitSize, a_dimension_that_broadcasts_has_no_say_in_the_layout) {
  const auto outer = [](const Tensor& row) { return maximum(t(row), row); };
  const Tensor row = ones({1, 2});
  EXPECT_EQ(compile(outer, {.shapes = {{n, m}}})(row).strides(), outer(row).strides());
}

TEST_F(UnitSize, the_number_of_windows_has_no_say_in_the_layout) {
  const auto windows = [](const Tensor& x) { return neg(unfold(x, 0, 3, 1)); };
  const auto f = compile(windows, {.shapes = {{n}}});
  for (const int length : {4, 6})
    EXPECT_EQ(f(ones({length})).strides(), windows(ones({length})).strides());
}

TEST_F(UnitSize, the_long_stride_of_a_single_window_does_not_set_the_layout_of_many) {
  const auto f = compile([](const Tensor& x) { return neg(unfold(x, 1, 2, 3)); },
                         {.dynamic = Dynamic::Always});
  f(ones({4, 2}));
  EXPECT_EQ(f(ones({4, 6})).strides(), (Shape{4, 2, 1}));
}

TEST_F(UnitSize, an_empty_slice_does_not_set_the_layout_of_a_full_one) {
  const auto function = [](const Tensor& x) { return neg(neg(slice(x, 2, -1, 4))); };
  const auto f = compile(function);
  const auto cube = [](int64_t side, int64_t length) {
    return permute(ones({side, length, side}), {2, 0, 1});
  };
  f(cube(6, 4));
  EXPECT_EQ(f(cube(5, 7)).numel(), 0);
  EXPECT_EQ(f(cube(4, 2)).stride(0), function(cube(4, 2)).stride(0));
}

TEST_F(UnitSize, splitting_a_dimension_by_a_quotient_keeps_the_layout) {
  const auto split = [](const Tensor& x) { return neg(reshape(x, {2, -1, x.size(1), x.size(2)})); };
  const auto f = compile(split, {.shapes = {{n, m, Dim("k")}}});
  for (const int length : {4, 6}) {
    const Tensor x = transpose(ones({length, 5, 3}), 1, 2);
    EXPECT_EQ(f(x).strides(), split(x).strides());
  }
  EXPECT_EQ(f.compile_count(), 1);
}

TEST_F(UnitSize, the_stride_of_one_element_does_not_make_an_overlap_partial) {
  const Tensor column = ones({3, 1});
  expect_values(column.add_(as_strided(column, {3, 1}, {1, 3}, 0)), {2, 2, 2});
}

TEST_F(UnitSize, the_stride_of_one_element_does_not_prevent_a_dtype_view) {
  const auto halves = [](const Tensor& x) { return view(x, DType::Int16); };
  const Tensor x = slice(tensor({65538, 0}, DType::Int32), 0, 0, 1, 2);
  expect_values(halves(x), {2, 1});
  expect_values(compile(halves, {.shapes = {{n}}})(x), {2, 1});
}

TEST_F(UnitSize, a_result_may_be_an_alias_of_a_gradient) {
  const auto f = compile(
      [](const Tensor& x) {
        sum(x).backward();
        return contiguous(t(x.grad()));
      },
      {.shapes = {{n}}});
  const Tensor x = ones({1, 2}).requires_grad_();
  const Tensor turned = f(x);
  EXPECT_TRUE(turned.is_alias_of(x.grad()));
}

TEST_F(UnitSize, a_returned_alias_brings_the_rest_of_its_storage) {
  const auto f = compile([](const Tensor& x) { return contiguous(select(mul(x, 2), 1, 1)); },
                         {.shapes = {{n}}});
  expect_values(as_strided(f(ones({1, 3})), {3}, {1}, 0), {2, 2, 2});
}

TEST_F(UnitSize, as_strided_counts_from_the_storage_of_an_alias) {
  const auto f = compile(
      [](const Tensor& x) { return clone(as_strided(contiguous(select(x, 1, 1)), {}, {}, 0)); },
      {.shapes = {{n}}});
  expect_values(f(tensor({5, 6, 7, 8}, {2, 2})), {6});
  expect_values(f(tensor({5, 6}, {1, 2})), {5});
}

TEST_F(UnitSize, an_alias_made_under_no_grad_keeps_its_history) {
  const auto total = [](const Tensor& x) {
    const Tensor leaf = t(x).detach().requires_grad_();
    const Tensor dense = (NoGrad(), contiguous(leaf));
    return sum(dense);
  };
  const auto f = compile(total, {.shapes = {{n}}});
  EXPECT_FALSE(f(ones({2, 2})).requires_grad());
  EXPECT_TRUE(total(ones({1, 2})).requires_grad());
  EXPECT_TRUE(f(ones({1, 2})).requires_grad());
}

TEST_F(UnitSize, the_gradient_of_an_alias_counts_the_uses_of_its_source) {
  const auto f = compile(
      [](const Tensor& x) {
        const Tensor turned = t(x);
        const Tensor dense = contiguous(turned);
        return sum(grad(sum(add(dense, turned)), dense));
      },
      {.shapes = {{n}}});
  expect_values(f(ones({3, 2}).requires_grad_()), {6});
  expect_values(f(ones({1, 2}).requires_grad_()), {4});
}

TEST_F(UnitSize, a_gradient_through_an_empty_view_has_a_history_as_in_eager) {
  const auto fill = [](const Tensor& x, const Tensor& value) {
    Tensor whole = zeros({4});
    copy_(narrow(whole, 0, 1, x.size(0)), value);
    return whole;
  };
  const Tensor value = ones({}).requires_grad_();
  const GradOptions options{.grad_outputs = {ones({4}).requires_grad_()}, .create_graph = true};
  for (const Tensor& y :
       {fill(ones({0}), value), compile(fill, {.shapes = {{n}}})(ones({0}), value)}) {
    const Tensor slope = grad(y, value, options);
    expect_values(slope, {0});
    EXPECT_TRUE(slope.requires_grad());
  }
}

}  // namespace
}  // namespace taper::test
