// A tensor that only the untaken branch of a `cond` uses gets no gradient.

#include "tests/compiler/flow/agreement.h"
#include "tests/support/expect.h"
#include "tests/support/leaf.h"

namespace taper::test {
namespace {

/// Takes two bools and five parameters.
using Loss = std::function<Tensor(const Tensor& flags, In w)>;

Tensors five_parameters() {
  return {leaf({0.5, 1}), leaf({2, -1}), leaf({0.25, 3}), leaf({-2, 1.5}), leaf({0, 0})};
}

Tensors all_flags() {
  return {tensor({true, true}), tensor({false, true}), tensor({true, false}),
          tensor({false, false})};
}

void expect_same_gradients(const Tensors& actual, const Tensors& expected) {
  for (size_t i = 0; i < actual.size(); ++i) {
    SCOPED_TRACE(::testing::Message() << "parameter " << i);
    ASSERT_EQ(actual[i].grad().defined(), expected[i].grad().defined());
    if (actual[i].grad().defined()) expect_close(actual[i].grad(), expected[i].grad());
  }
}

/// Adds the gradient of the loss to `grad()`, or that of the squares of those gradients.
void differentiate(const Tensor& loss, const Tensors& w, bool twice) {
  if (!twice) return loss.backward();
  Tensor total = zeros({}, loss.dtype());
  for (const Tensor& first : grad({loss}, w, {.create_graph = true, .allow_unused = true})) {
    if (first.defined()) total = total + first.square().sum();
  }
  total.backward();
}

/// With the backward passes outside the compiled function and inside, one program each.
void expect_gradients_of_eager_mode(const Loss& loss) {
  for (const bool twice : {false, true}) {
    const auto forward = compile(loss);
    const auto step =
        compile([&](const Tensor& flags, In w) { differentiate(loss(flags, w), w, twice); });
    for (const Tensor& flags : all_flags()) {
      SCOPED_TRACE(::testing::Message() << flags << (twice ? ", twice" : ""));
      const Tensors expected = five_parameters();
      differentiate(loss(flags, expected), expected, twice);
      const Tensors outside = five_parameters();
      differentiate(forward(flags, outside), outside, twice);
      expect_same_gradients(outside, expected);
      SCOPED_TRACE("as a whole step");
      const Tensors inside = five_parameters();
      step(flags, inside);
      expect_same_gradients(inside, expected);
    }
    EXPECT_EQ(forward.compile_count(), 1);
    EXPECT_EQ(step.compile_count(), 1);
  }
}

TEST(AbsentGradient, reaches_through_the_operators_before_a_cond) {
  expect_gradients_of_eager_mode([](const Tensor& flags, In w) {
    const Tensor product = w[0] * w[1];
    const Tensor trunk = product + product.sin();
    const Tensors halves = unbind(w[2].exp());
    const auto other = [&] { return w[3].cos() * halves[1]; };
    return (cond(flags[0], [&] { return trunk * halves[0]; }, other) + w[1].sin()).sum();
  });
}

TEST(AbsentGradient, meets_no_infinite_derivative) {
  expect_gradients_of_eager_mode([](const Tensor& flags, In w) {
    const Tensor root = (w[4] + flags[0]).sqrt();  // Of zero, where it is not used.
    return (cond(
                flags[0], [&] { return root * w[0]; }, [&] { return w[1].sin(); }) +
            w[4].exp())
        .sum();
  });
}

TEST(AbsentGradient, follows_nested_and_chained_conds) {
  expect_gradients_of_eager_mode([](const Tensor& flags, In w) {
    const auto inner = [&] {
      return cond(flags[1], [&] { return w[0].sin() * w[1]; }, [&] { return w[2].exp(); });
    };
    return cond(flags[0], inner, [&] { return w[2].cos() * w[3]; }).sum();
  });
  expect_gradients_of_eager_mode([](const Tensor& flags, In w) {
    const Tensors pair = cond(
        flags[0], [&] { return Tensors{w[0].sin(), w[1].exp()}; },
        [&] { return Tensors{w[2].sin(), w[0] * w[3]}; });
    return cond(flags[1], [&] { return pair[0].square(); }, [&] { return pair[1].cos(); }).sum();
  });
}

TEST(AbsentGradient, leaves_the_gradient_of_an_earlier_pass) {
  const auto passes = [](const Tensor& flags, In w) {
    w[0].sum().backward();
    for (const Tensor& flag : unbind(flags))
      cond(flag, [&] { return w[0] * w[1]; }, [&] { return w[2].exp(); }).sum().backward();
  };
  const auto compiled = compile(passes);
  for (const Tensor& flags : all_flags()) {
    const Tensors expected = five_parameters();
    const Tensors actual = five_parameters();
    passes(flags, expected);
    compiled(flags, actual);
    expect_same_gradients(actual, expected);
  }
}

TEST(AbsentGradient, makes_an_optimizer_skip_the_parameter) {
  const auto train = [](bool compiles) {
    const Tensors w = five_parameters();
    const optim::AdamW optimizer(w, {.lr = 0.1, .weight_decay = 0.5});
    const auto step = [&](const Tensor& flags) {
      optimizer.zero_grad();
      cond(flags[0], [&] { return w[0] * w[1]; }, [&] { return w[0] * w[2]; }).sum().backward();
      optim::clip_grad_norm_(w, 1);
      optimizer.step();
    };
    const auto compiled = compile(step);
    for (const Tensor& flags : all_flags()) compiles ? compiled(flags) : step(flags);
    EXPECT_EQ(compiled.compile_count(), compiles ? 1 : 0);
    return stack(w).detach();
  };
  expect_close(train(true), train(false));
}

TEST(AbsentGradient, fails_a_traced_grad_unless_that_allows_it) {
  const auto gradient = compile([](const Tensor& flag, In w, bool allow_unused) {
    const Tensor y = cond(flag, [&] { return w[0] * 3; }, [&] { return w[1] * 2; });
    return grad(y.sum(), w[0], {.allow_unused = allow_unused});
  });
  const Tensors w = five_parameters();
  expect_values(gradient(tensor({true}), w, false), {3, 3});
  expect_error<AutogradError>([&] { gradient(tensor({false}), w, false); }, "of input 0");
  expect_values(gradient(tensor({false}), w, true), {0, 0});
}

}  // namespace
}  // namespace taper::test
