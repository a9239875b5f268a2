// The samples of docs/autograd.md.

#include "tests/manual/support.h"

namespace manual {
namespace {

TEST(AutogradPage, gradients) {
  const Tensor x = tensor({1.0, 2.0}).requires_grad_();
  (x * x).sum().backward();                     // Adds [2, 4] to x.grad().
  const Tensor slope = grad(x.exp().sum(), x);  // Leaves x.grad() alone.
  expect_values(x.grad(), {2, 4});
  expect_close(slope, x.exp());
}

TEST(AutogradPage, higher_derivatives) {
  const auto f = compile([](const Tensor& x) { return (x * x * x).sum(); });
  const Tensor x = tensor({1.0, 2.0}).requires_grad_();
  const Tensor first = grad(f(x), x, {.create_graph = true});  // [3, 12]
  const Tensor second = grad(first.sum(), x);                  // [6, 12]
  const Tensor matrix = hessian(f, x);                         // [[6, 0], [0, 12]]
  expect_values(first, {3, 12});
  expect_values(second, {6, 12});
  expect_values(matrix, {6, 0, 0, 12});
}

struct Exp : Function {
  Tensors forward(ForwardContext& context, const Tensors& x) override {
    context.saved = {exp(x[0])};
    return context.saved;
  }
  Tensors backward(const BackwardContext& context, const Tensors& grads) const override {
    return {grads[0] * context.saved[0]};
  }
};

TEST(AutogradPage, a_custom_function) {
  const auto f = [](const Tensors& x) { return Function::apply(Exp(), x); };
  const Tensor x = randn({3}, DType::Float64).requires_grad_();
  gradcheck(f, {x});
  gradgradcheck(f, {x});
  expect_close(f({x})[0], exp(x));
}

TEST(AutogradPage, checkpointing) {
  const RngState start = rng_state();
  const nn::Linear layer(8, 8);
  const auto block = [&](const Tensor& x) { return dropout(relu(layer(x))); };
  checkpoint(block, randn({4, 8})).sum().backward();

  set_rng_state(start);
  const nn::Linear twin(8, 8);
  expect_close(layer.weight->grad(), grad(dropout(relu(twin(randn({4, 8})))).sum(), *twin.weight));
}

TEST(AutogradPage, functionalization) {
  const auto bump_row = functionalize([](const Tensors& x) {
    x[0][1].add_(1);
    return Tensors{x[0].sum()};
  });
  const Tensor x = zeros({2, 2});
  bump_row({x});  // x is now [[0, 0], [1, 1]].
  expect_values(x, {0, 0, 1, 1});
}

}  // namespace
}  // namespace manual
