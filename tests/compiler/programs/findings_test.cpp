// Programs that the generator has found, written out so that they do not depend on its seeds.

#include "taper/autograd/grad.h"
#include "taper/compiler/aot/compile.h"
#include "taper/compiler/trace/control_flow.h"
#include "tests/compiler/programs/vocabulary.h"
#include "tests/support/expect.h"

namespace taper::test {
namespace {

TEST(Findings, a_slice_that_becomes_empty_leaves_a_size_open) {
  const auto f = compile([](const Tensor& x) {
    const Tensor last = slice(x, 1, -1, 3);
    return reshape(last, {-1, last.size(1)});
  });
  EXPECT_EQ(f(ones({2, 2})).sizes(), (Shape{2, 1}));
  EXPECT_EQ(f(ones({4, 3})).sizes(), (Shape{4, 1}));
  expect_error<ShapeError>([&] { f(ones({6, 6})); }, "could be any size");
}

TEST(Findings, a_changed_tensor_fails_only_the_gradient_of_the_branch_that_saved_it) {
  const auto function = [](const Tensor& flag, const Tensor& x) {
    Tensor factor = x + 1;
    const Tensor y = cond(flag, [&] { return x * factor; }, [&] { return x * 3; });
    zero_(factor);
    return y;
  };
  const auto compiled = compile(function);
  const Tensor x = tensor({1.0, 2.0}).requires_grad_();
  for (const auto& f :
       {std::function<Tensor(const Tensor&, const Tensor&)>(function), {compiled}}) {
    expect_values(grad(sum(f(tensor({false}), x)), x), {3, 3});
    expect_error<AutogradError>([&] { grad(sum(f(tensor({true}), x)), x); }, "has been modified");
  }
}

TEST(Findings, a_storage_grows_by_exactly_the_bytes_that_a_view_needs) {
  const auto function = [](const Tensor& x) {
    const Tensor bytes = view(clone(x), DType::UInt8);
    return Tensor(resize_(bytes, {6}));
  };
  const Tensor grown = compile(function)(tensor({1.0F}));
  expect_values(grown, {0, 0, 0x80, 0x3f, 0, 0});
  EXPECT_THROW(as_strided(grown, {7}, {1}), Error);
}

TEST(Findings, a_size_that_broadcasts_stays_one_whatever_is_assumed_later) {
  const auto function = [](const Tensor& x) {
    const Tensor sums = x + slice(x, 0, -2, -1);
    return x.size(0) != 0 ? sums : x;
  };
  const auto compiled = compile(function, {.shapes = {{Dim("n")}}});
  for (const int64_t size : {11, 5}) expect_close(compiled(arange(size)), function(arange(size)));
  EXPECT_EQ(compiled.compile_count(), 1);
}

TEST(Findings, windows_keep_their_order_in_memory_once_there_are_several) {
  const auto function = [](const Tensor& x) { return unfold(transpose(x, 0, 1), 1, 3, 1) + 1; };
  const auto compiled = compile(function, {.dynamic = Dynamic::Always});
  compiled(ones({3, 3}));
  EXPECT_EQ(compiled(ones({5, 3})).strides(), function(ones({5, 3})).strides());
}

// The strides of a marked size are formulas, which come to 0 beside an empty dimension. Eager mode
// leaves that dimension out. Formulas that did the same would slow every index down.
TEST(InherentDifferences, an_empty_view_may_have_another_offset_when_it_is_resized) {
  const auto function = [](const Tensor& x) {
    return Tensor(resize_(select(clone(x), 0, 2), {1}));
  };
  const Tensor x = ones({3, 0});
  EXPECT_EQ(function(x).storage_offset(), 2);
  EXPECT_EQ(compile(function, {.shapes = {{{}, Dim("n")}}})(x).storage_offset(), 0);
}

// Inputs are traced apart unless one is written, so the version that they share does not rise. The
// elements are unchanged, and the gradient is right.
TEST(InherentDifferences, a_change_of_layout_to_an_alias_fails_only_an_eager_backward_pass) {
  const auto function = [](const Tensor& x, const Tensor& alias) {
    const Tensor y = sum(square(x));
    unsqueeze_(alias, 0);
    return grad(y, x);
  };
  const Tensor x = tensor({1.0, 2.0}).requires_grad_();
  expect_values(compile(function)(x, x.detach()), {2, 4});
  expect_error<AutogradError>([&] { function(x, x.detach()); }, "has been modified");
}

// One forward pass serves every later backward pass. The gradient of `product` needs `x`, so it is
// saved, and the mask is computed from it again instead of being saved too. To avoid this error, a
// call would have to save all that eager mode does.
TEST(InherentDifferences, some_gradients_may_need_a_tensor_that_eager_mode_saves_for_others) {
  const auto function = [](const Tensor& x, const Tensor& y) {
    const Tensor product = x * y;
    return Tensors{product, where(gt(x, 0), y, 0)};
  };
  const auto second_gradient = [](const auto& f) {
    const Tensor x = tensor({1.0, -1.0});
    const Tensor y = tensor({2.0, 3.0}).requires_grad_();
    const Tensor masked = f(x, y)[1];
    neg_(x);
    return grad(sum(masked), y);
  };
  expect_values(second_gradient(function), {1, 0});
  expect_error<AutogradError>([&] { second_gradient(compile(function)); }, "has been modified");
}

// A call is one node of the history, and its gradient is another. Where both reach a value inside
// it, eager mode adds their parts and goes on with the sum, and the two nodes each go on with their
// own part. That is the same number, rounded at other steps.
TEST(InherentDifferences, a_second_derivative_multiplies_a_sum_term_by_term) {
  const auto function = [](const Tensor& x) { return square(x * 3); };
  const auto derivative = [](const auto& f, DType dtype) {
    const Tensor x = to(arange(1, 200), dtype).requires_grad_();
    const Tensor y = f(x);
    const Tensor first = grad(sum(y), x, {.create_graph = true});
    return grad(sum(y) + sum(first * 7), x);
  };
  const auto compiled = compile(function);
  const Tensor exact = derivative(function, DType::Float32);
  expect_close(derivative(compiled, DType::Float32), exact, Tolerance{});
  const Tensor rounded = derivative(compiled, DType::BFloat16);
  EXPECT_NE(rounded.to_vector<float>(), derivative(function, DType::BFloat16).to_vector<float>());
  expect_values(rounded, exact.to_vector<double>());
}

}  // namespace
}  // namespace taper::test
