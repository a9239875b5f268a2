// Int8 weights, uninitialized parameters and the FLOP counter.

#include "tests/subclasses/support.h"

namespace taper::test {
namespace {

using ::testing::ElementsAre;

TEST(Int8, each_value_is_within_half_a_step) {
  const Tensor weight = randn({3, 2, 5}) * tensor({0.0, 1.0, 100.0}).view({3, 1, 1});
  const Tensor quantized = quantize_int8(weight);
  EXPECT_EQ(quantized.dtype(), DType::Float32);
  EXPECT_EQ(first(quantized).dtype(), DType::Int8);
  const Tensor step = weight.abs().amax({1, 2}, KeepDim::Yes) / 127;
  EXPECT_TRUE(all((dequantize_int8(quantized) - weight).abs() <= step * 0.5001).item<bool>());
  expect_close(quantized, dequantize_int8(quantized));
}

TEST(Int8, views_and_conversions_stay_quantized) {
  const Tensor quantized = quantize_int8(randn({3, 4}));
  const auto change = [](const Tensor& x) {
    return x.t().slice(0, 1).contiguous().to(DType::Float64);
  };
  EXPECT_EQ(first(change(quantized)).dtype(), DType::Int8);
  EXPECT_EQ(second(change(quantized)).stride(0), 0);
  expect_close(change(quantized), change(dequantize_int8(quantized)), {{.relative = 1e-6}});
}

TEST(Int8, passes_gradients_to_activations) {
  const nn::Linear layer(6, 5);
  layer.weight = nn::Parameter(quantize_int8(layer.weight), nn::RequiresGrad::No);
  const Tensor plain = dequantize_int8(layer.weight);
  const auto compiled = compile([&](const Tensor& x) { return layer(x); });
  for (const int rows : {1, 3}) {
    const Tensor x = randn({rows, 6}).requires_grad_();
    const Tensor expected = linear(x, plain, layer.bias);
    const Tensor gradient = grad(expected.square().sum(), x);
    for (const Tensor& y : {layer(x), compiled(x)}) {
      expect_close(y, expected);
      expect_close(grad(y.square().sum(), x), gradient);
    }
  }
  const Tensor row = randn({2, 6});
  expect_close(compiled(jagged({row, row}))[1], linear(row, plain, layer.bias));
}

TEST(Int8, stays_int8_in_memory_under_compile) {
  if (std::getenv("TAPER_GUARD_PAGES") != nullptr) GTEST_SKIP() << "guard pages are not counted";
  constexpr int64_t side = 256;
  const int64_t before = memory_stats().in_use_bytes;
  const Tensor weight = quantize_int8(randn({side, side}));
  const auto f = compile([&](const Tensor& x) { return linear(x, weight); });
  // The result keeps alive what its backward pass needs.
  const Tensor y = f(randn({2, side}).requires_grad_());
  EXPECT_LT(memory_stats().in_use_bytes - before, side * side * 5 / 4);

  // A single row needs no float copy of the weight even for a moment.
  const Tensor row = randn({1, side});
  f(row);
  empty_cache();
  f(row);
  EXPECT_LT(memory_stats().cached_bytes, side * side / 4);
}

TEST(Int8, bad_input_gets_an_error) {
  expect_error<DTypeError>([] { quantize_int8(ones({2, 2}, DType::Int64)); }, "floating weight");
  expect_error<ShapeError>([] { quantize_int8(ones({2})); }, "at least 2 dimensions");
  expect_error<ValueError>([] { quantize_int8(full({2, 2}, inf)); }, "a NaN or an infinity");
  expect_error<ValueError>([] { dequantize_int8(ones({2})); }, "is not quantized");
  expect_error<ValueError>([] { quantize_int8(ones({2, 2}))[0].mul_(2); },
                           "mul_: Int8Weight does not handle prims::write_");
}

struct Unchanged : Function {
  Tensors forward(ForwardContext& /*context*/, const Tensors& x) override { return x; }
  Tensors backward(const BackwardContext& /*context*/, const Tensors& g) const override {
    return g;
  }
};

TEST(Uninitialized, A3_allows_conversions_but_no_computation) {
  const Tensor parameter = nn::uninitialized_parameter().requires_grad_();
  EXPECT_TRUE(nn::is_uninitialized(parameter.to(DType::Float64)));
  expect_error<ValueError>([&] { parameter + 1; }, "uninitialized parameter");
  expect_error<ValueError>([&] { Function::apply(Unchanged(), {parameter}); },
                           "uninitialized parameter");
  expect_error<ValueError>([&] { compile(doubled)(parameter); }, "uninitialized parameter");
}

TEST(Uninitialized, A3_a_lazy_linear_layer_acquires_an_ordinary_weight) {
  const nn::LazyLinear layer(3);
  layer.to(DType::Float64);
  const Tensor weight = layer.weight;
  EXPECT_TRUE(nn::is_uninitialized(weight));
  const Tensor x = ones({2, 5}, DType::Float64);
  const auto compiled = compile([&](const Tensor& y) { return layer(y); });
  expect_error<TraceError>([&] { compiled(x); }, "uninitialized parameters");

  layer(x).sum().backward();
  EXPECT_EQ(override_of(weight), nullptr);
  expect_close(weight.grad(), full({3, 5}, 2.0, DType::Float64));
  expect_values(layer.bias->grad(), {2, 2, 2});
  expect_close(compiled(x), linear(x, weight, layer.bias));
}

TEST(Uninitialized, a_lazy_convolution_starts_as_an_ordinary_one) {
  const Tensor x = randn({1, 4, 5, 5});
  const nn::ConvOptions options{.stride = 2, .padding = 1, .groups = 2, .bias = false};
  const nn::LazyConv2d lazy(6, 3, options);
  expect_error<ShapeError>([&] { lazy(ones({4, 5})); }, "must have 3 or 4 dimensions");
  manual_seed(3);
  const Tensor y = lazy(x);
  manual_seed(3);
  expect_close(y, nn::Conv2d(4, 6, 3, options)(x));
  EXPECT_EQ(lazy.weight->sizes(), (Shape{6, 2, 3, 3}));
  EXPECT_EQ(lazy.parameters().size(), 1);
}

TEST(FlopCounter, counts_matmuls_forward_and_backward) {
  const nn::Linear layer(5, 3);
  const auto compiled = compile([&](const Tensor& x) { return layer(x).relu(); });
  const FlopCounter counter;
  const Tensor y = compiled(ones({7, 2, 5}));
  EXPECT_EQ(counter.total(), 2 * 14 * 5 * 3);
  y.sum().backward();  // Only the weight needs a product.
  EXPECT_EQ(counter.total(), 2 * 2 * 14 * 5 * 3);
}

TEST(FlopCounter, counts_convolution_and_attention) {
  const FlopCounter counter;
  const Tensor image = ones({2, 4, 5, 5}).requires_grad_();
  conv2d(image, ones({6, 2, 3, 3}).requires_grad_(), {}, {.groups = 2}).sum().backward();
  const Tensor query = ones({2, 3, 4}).requires_grad_();
  scaled_dot_product_attention(query, ones({2, 5, 4}), ones({2, 5, 6})).sum().backward();
  const int scores = 2 * 3 * 5;
  EXPECT_THAT(counter.by_operator(),
              ElementsAre(std::pair("attention", 2 * scores * ((4 + 6) + (3 * 4) + (2 * 6))),
                          std::pair("convolution", 3 * 2 * (2 * 6 * 3 * 3) * (2 * 3 * 3))));
}

}  // namespace
}  // namespace taper::test
