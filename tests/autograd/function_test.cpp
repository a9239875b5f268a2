// Each test runs its function eagerly and compiled, and expects the same of both.

#include "tests/support/expect.h"
#include "tests/support/leaf.h"

namespace taper::test {
namespace {

using Unary = std::function<Tensor(const Tensor&)>;

class Mode : public ::testing::TestWithParam<bool> {
 protected:
  static Unary prepare(const Unary& function) {
    return GetParam() ? Unary(compile(function)) : function;
  }

  static TensorFunction on_lists(const Unary& function) {
    return [prepared = prepare(function)](const Tensors& x) { return Tensors{prepared(x[0])}; };
  }
};

INSTANTIATE_TEST_SUITE_P(Run, Mode, ::testing::Bool(),
                         [](const auto& info) { return info.param ? "compiled" : "eager"; });

template <class F>
Tensor applied(const Tensor& x) {
  return Function::apply(F(), {x})[0];
}

struct TripleGradient : Function {
  Tensors forward(ForwardContext& /*context*/, const Tensors& x) override { return x; }
  Tensors backward(const BackwardContext& /*context*/, const Tensors& g) const override {
    return {g[0] * 3};
  }
};

struct DoubleInPlace : TripleGradient {
  Tensors forward(ForwardContext& context, const Tensors& x) override {
    context.dirty = {x[0].mul_(2)};
    return x;
  }
};

/// Saves its result, so its second derivative goes through its own backward again.
struct Exponential : Function {
  std::string_view name() const override { return "Exponential"; }
  Tensors forward(ForwardContext& context, const Tensors& x) override {
    return context.saved = {exp(x[0])};
  }
  Tensors backward(const BackwardContext& context, const Tensors& g) const override {
    return {g[0] * context.saved[0]};
  }
};

TEST_P(Mode, A1_an_unchanged_input_returns_as_a_view_with_the_custom_backward) {
  const Tensor source = leaf({1, 2});
  const Tensor x = source * 1;
  const Tensor y = prepare(applied<TripleGradient>)(x);
  EXPECT_FALSE(y.is_same(x));
  EXPECT_TRUE(y.is_alias_of(x));
  expect_values(grad(y.sum(), source), {3, 3});
  expect_error<AutogradError>([&] { y.add_(1); }, "custom Function");

  const Tensor dirty = prepare(applied<DoubleInPlace>)(x);
  EXPECT_TRUE(dirty.is_same(x));
  expect_values(x, {2, 4});
  expect_values(grad(x.sum(), source), {3, 3});
  expect_values(y, {2, 4});
  expect_error<AutogradError>([&] { y.sum().backward(); }, "after its base was modified");
}

TEST_P(Mode, a_custom_function_differentiates_twice) {
  gradcheck(on_lists(applied<Exponential>), {random_leaf({3})});
  gradgradcheck(on_lists(applied<Exponential>), {random_leaf({3})});
}

TEST_P(Mode, second_derivatives_follow_the_custom_backward_not_the_forward) {
  const Tensor x = leaf({2});
  const Tensor y = prepare([](const Tensor& in) { return square(applied<TripleGradient>(in)); })(x);
  const Tensor first = grad(y, x, {.create_graph = true});
  expect_values(first, {12});
  expect_values(grad(first, x), {18});
}

TEST_P(Mode, a_changed_saved_tensor_fails_the_backward_pass_only) {
  const Tensor y =
      prepare([](const Tensor& x) { return applied<Exponential>(x).add_(1); })(leaf({0}));
  expect_values(y, {2});
  expect_error<AutogradError>([&] { y.backward(); }, "that Exponential saved");
}

struct SplitSign : Function {
  Tensors forward(ForwardContext& context, const Tensors& x) override {
    context.non_differentiable = {sign(x[0])};
    return {x[0] * 2, x[0] * 5, context.non_differentiable[0]};
  }
  Tensors backward(const BackwardContext& context, const Tensors& g) const override {
    EXPECT_EQ(context.needs_input_grad, (std::vector<bool>{true, false}));
    return {(g[0] * 2) + (g[1] * 5), {}};
  }
};

TEST_P(Mode, unused_outputs_get_zeros_and_marked_ones_no_history) {
  const Tensor x = leaf({1});
  const Tensor y = prepare([](const Tensor& in) {
    const Tensors results = Function::apply(SplitSign(), {in, ones({1})});
    EXPECT_FALSE(results[2].requires_grad());
    return results[1];
  })(x);
  expect_values(grad(y, x), {5});
}

struct Forgetful : TripleGradient {
  Tensors backward(const BackwardContext& /*context*/, const Tensors& /*g*/) const override {
    return {};
  }
};

TEST_P(Mode, a_wrong_number_of_gradients_is_explained) {
  expect_error<AutogradError>([] { prepare(applied<Forgetful>)(leaf({1})).backward(); },
                              "returned 0 gradients");
}

TEST_P(Mode, gradcheck_catches_a_wrong_gradient) {
  expect_error<AutogradError>([] { gradcheck(on_lists(applied<TripleGradient>), {leaf({1})}); },
                              "is 3, but finite differences give");
}

TEST_P(Mode, a_hook_on_an_inner_tensor_shapes_the_gradient) {
  const Tensor x = leaf({1});
  x.register_hook([](const Tensor& g) { return g + 100; });
  const Tensor y = prepare([](const Tensor& in) {
    const Tensor inner = in * 2;
    inner.register_hook([](const Tensor& g) { return g * 10; });
    return inner * 3;
  })(x);
  expect_values(grad(y, x), {160});
}

TEST_P(Mode, a_checkpoint_gives_the_same_gradients_and_dropout_mask) {
  const Tensor x = random_leaf({8, 8});
  const Tensor weight = random_leaf({8, 8});
  const Unary block = [&](const Tensor& in) {
    return tanh(matmul(dropout(tanh(matmul(in, weight))), weight));
  };
  const auto gradients = [&](const Unary& function) {
    manual_seed(1);
    return grad({function(x).sum()}, {x, weight});
  };
  const Tensors expected = gradients([&](const Tensor& in) { return block(block(in)); });
  const Tensors actual = gradients(prepare([&](const Tensor& in) {
    return checkpoint([&](const Tensor& h) { return block(checkpoint(block, h)); }, in);
  }));
  expect_close(actual[0], expected[0]);
  expect_close(actual[1], expected[1]);
}

TEST_P(Mode, a_checkpoint_keeps_only_its_inputs) {
  if (detail::uses_guard_pages()) GTEST_SKIP() << "guarded allocations are not counted";
  const Tensor x = random_leaf({64, 64});
  const Unary deep = [&](Tensor h) {
    for (int layer = 0; layer < 8; ++layer) h = tanh(matmul(h, x));
    return h.sum();
  };
  const auto bytes_kept = [&](const Unary& function) {
    const int64_t before = memory_stats().in_use_bytes;
    const Tensor loss = function(x);
    return memory_stats().in_use_bytes - before;
  };
  const int64_t one_activation = int64_t{64} * 64 * 8;
  EXPECT_GE(bytes_kept(prepare(deep)), 7 * one_activation);
  EXPECT_LT(bytes_kept(prepare([&](const Tensor& in) { return checkpoint(deep, in); })),
            one_activation);
}

TEST_P(Mode, a_checkpoint_differentiates_twice) {
  gradgradcheck(on_lists([](const Tensor& x) {
                  return checkpoint([](const Tensor& h) { return sin(h) * h; }, x);
                }),
                {random_leaf({3})});
}

TEST_P(Mode, a_checkpoint_notices_a_changed_parameter) {
  const Tensor weight = ones({1}, DType::Float64);
  const Tensor y = prepare([&](const Tensor& x) {
    return checkpoint([&](const Tensor& h) { return h * weight; }, x);
  })(leaf({1}));
  weight.add_(1);
  expect_error<AutogradError>([&] { y.backward(); }, "modified by an in-place operation");
}

TEST_P(Mode, jacobian_hessian_and_jvp_give_known_values) {
  const Tensor x = tensor({1.0, 2.0});
  const Unary products = [](const Tensor& in) { return in * in[0]; };
  const Unary cubic = [](const Tensor& in) { return in[0] * in[1] * in[1]; };
  expect_close(jacobian(prepare(products), x), tensor({2.0, 0, 2, 1}, {2, 2}));
  expect_close(hessian(prepare(cubic), x), tensor({0.0, 4, 4, 2}, {2, 2}));
  expect_values(jvp(on_lists(products), {x}, {tensor({1.0, 10.0})}).tangents[0], {2, 12});
  expect_values(prepare([&](const Tensor& in) { return hessian(cubic, in); })(x), {0, 4, 4, 2});
  expect_values(hessian(prepare([](const Tensor& in) { return in.sum(); }), x), {0, 0, 0, 0});
  gradcheck(on_lists([&](const Tensor& in) { return jacobian(products, in, CreateGraph::Yes); }),
            {random_leaf({2})});
}

}  // namespace
}  // namespace taper::test
