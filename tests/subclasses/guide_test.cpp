// The samples of docs/subclasses.md.

#include "tests/subclasses/support.h"

namespace taper::test {
namespace {

TEST(Guide, a_pair_compiles_and_differentiates) {
  const Tensor x = pair(tensor({1.0, 2.0}), tensor({3.0, 4.0})).requires_grad_();
  const auto f = compile([](const Tensor& t) { return (t * t).mean(); });
  f(x).backward();
  const std::string text = to_string(x.grad());  // Pair(a=tensor([1., 2.]), b=tensor([3., 4.]))
  EXPECT_EQ(text, "Pair(a=tensor([1., 2.]), b=tensor([3., 4.]))");
}

struct MakePair : Function {
  Tensors forward(ForwardContext& /*context*/, const Tensors& x) override {
    return {pair(x[0], x[1])};
  }
  Tensors backward(const BackwardContext& /*context*/, const Tensors& g) const override {
    return subclass_of<Pair>(g[0]) ? inner_tensors(g[0]) : Tensors{g[0], g[0]};
  }
};

TEST(Guide, gradients_pass_through_a_function_that_wraps) {
  const auto f = [](const Tensor& a, const Tensor& b) {
    return Function::apply(MakePair(), {a, b})[0].square();
  };
  for (const auto& function : {std::function(f), {compile(f)}}) {
    const Tensors x = {full({2}, 3.0).requires_grad_(), full({2}, 4.0).requires_grad_()};
    const Tensor y = function(x[0], x[1]);
    expect_pair(y, 9, 16);
    const Tensors gradients = grad({y}, x, {.grad_outputs = {filled_pair(1, 10, {2})}});
    expect_values(gradients[0], {6, 6});
    expect_values(gradients[1], {80, 80});
  }
  const Tensor a = ones({2}).requires_grad_() * 1;
  expect_error<AutogradError>([&] { Function::apply(MakePair(), {a, a})[0].mul_(2); },
                              "a view returned by a custom Function");
}

class Clamped : public FunctionOverride {
 public:
  std::string name() const override { return "Clamped"; }
  Tensors intercept(const OperatorCall& call) const override {
    return call.name() == "exp" ? Tensors{clamp(call.run()[0], {}, 100)} : call.run();
  }
};

TEST(Guide, an_override_is_inherited) {
  const Tensor x = with_override(tensor({0.0, 50.0}), std::make_shared<Clamped>());
  const Tensor y = (x * 2).exp();  // Clamped(tensor([  1., 100.]))
  EXPECT_EQ(to_string(y), "Clamped(tensor([  1., 100.]))");
}

TEST(Guide, a_mode_sees_primitives) {
  std::vector<std::string> names;
  const DispatchMode mode([&](const OperatorCall& call) {
    names.emplace_back(call.name());
    return call.run();
  });
  ones({2, 2}).t();
  EXPECT_THAT(names, ::testing::ElementsAre("full", "permute"));
}

TEST(Guide, jagged_tensors) {
  const Tensor x = jagged({ones({2, 8}), ones({5, 8})});  // [2, j, 8]
  const Tensor y = softmax(linear(x, ones({4, 8})), 1);   // Along each row.
  const Tensor pooled = y.sum(1);                         // Plain, [2, 4]
  const Tensor padded = jagged_to_padded(y);              // Plain, [2, 5, 4]
  expect_close(pooled, ones({2, 4}));
  expect_values(padded.select(2, 0), {0.5, 0.5, 0, 0, 0, 0.2, 0.2, 0.2, 0.2, 0.2});
}

TEST(Guide, int8_weights) {
  const nn::Linear layer(64, 32);
  layer.weight = nn::Parameter(quantize_int8(layer.weight), nn::RequiresGrad::No);
  EXPECT_EQ(first(layer.weight).dtype(), DType::Int8);
}

TEST(Guide, lazy_layers) {
  const nn::LazyLinear layer(3);
  layer(ones({2, 5}));  // The weight is now an ordinary [3, 5] parameter.
  EXPECT_EQ(layer.weight->sizes(), (Shape{3, 5}));
}

TEST(Guide, counting_flops) {
  const FlopCounter counter;
  matmul(ones({2, 3}), ones({3, 4}));
  const int64_t flops = counter.total();  // 48
  EXPECT_EQ(flops, 48);
}

}  // namespace
}  // namespace taper::test
