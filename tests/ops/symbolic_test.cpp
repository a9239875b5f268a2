#include "taper/autograd/grad.h"
#include "taper/core/symbolic/shape_env.h"
#include "taper/core/tensor/dispatch.h"
#include "taper/core/tensor/operator.h"
#include "taper/core/tensor/tensor_impl.h"
#include "taper/ops/ops.h"
#include "tests/support/expect.h"

namespace taper::test {
namespace {

/// Runs only shape rules, as a tracer does, even for operators that take no tensor.
class ShapesOnly : public detail::Interceptor {
  bool keeps(const detail::Operator& /*op*/, detail::Arguments /*arguments*/) const override {
    return false;
  }

  detail::Results intercept(const detail::Operator& op, detail::Arguments arguments) override {
    if (op.form == detail::Form::View) return redispatch(detail::Slot::Trace, op, arguments);
    return {detail::make_fake(op.infer(arguments).front())};
  }
};

/// Operators and their gradients must not narrow the sizes for which a trace is valid.
class SymbolicSizes : public ::testing::Test {
 protected:
  static Tensor fake(const Shape& sizes, DType dtype = DType::Float32) {
    return detail::make_fake(detail::contiguous_type(dtype, sizes))
        .requires_grad_(is_floating(dtype));
  }

  void expect_no_guards(const Tensor& result,
                        std::source_location where = std::source_location::current()) const {
    const auto trace = trace_to(where);
    if (result.requires_grad()) grad(sum(result), x, {.allow_unused = true});
    EXPECT_THAT(env.guards(), ::testing::IsEmpty());
  }

  void TearDown() override { env.validate(); }

  ShapesOnly shapes_only;
  detail::ModeScope mode{detail::Slot::Trace, shapes_only};
  detail::ShapeEnv env;
  detail::ScopedValue<detail::ShapeEnv*> scope{detail::ShapeEnv::current(), &env};
  SymInt batch = detail::make_int_symbol("batch", {.lower = 2}, 3);
  SymInt length = detail::make_int_symbol("length", {.lower = 2}, 5);
  Tensor x = fake({batch, length, 8});
  Tensor positions = fake({batch, length}, DType::Int64);
};

TEST_F(SymbolicSizes, elementwise_operators_take_any_size_and_number) {
  const SymFloat rate = detail::make_float_symbol("rate", 0.5);
  expect_no_guards(add(gelu(x), fake({length, 1}), rate) * rate / length);
  expect_no_guards(addcdiv(x, x, x, rate) + lerp(x, x, rate) + clamp(x, rate));
  expect_no_guards(dropout(x) + zeros_like(transpose(x, 0, 1)).transpose(0, 1));
}

TEST_F(SymbolicSizes, reductions_take_any_size) {
  expect_no_guards(mean(x) + var(x) + vector_norm(x) + logsumexp(x) + argmax(x));
  expect_no_guards(max(x, 1).values + amax(x, 1) + prod(x, 1));
  expect_no_guards(cumsum(x, 1) + cumprod(x, 1) + softmax(x, 1));
  expect_no_guards(layer_norm(x, {length, 8}) + rms_norm(x, {8}));
}

TEST_F(SymbolicSizes, copies_and_indexing_take_any_size) {
  expect_no_guards(cat({x, flip(x, 1), tril(x)}, 1));
  expect_no_guards(repeat(pad(x, {0, 0, 1, length}), {1, batch, 1}));
  expect_no_guards(index(x, {positions, arange(length)}) + embedding(x[0], positions));
  const Tensor at = unsqueeze(positions, -1);
  expect_no_guards(scatter_add(x, 2, at, gather(x, 2, at)));
}

TEST_F(SymbolicSizes, a_convolutional_network_takes_any_batch_and_height) {
  const Tensor image = expand(unsqueeze(x, 1), {batch, 4, length, 8});
  const Tensor weight = fake({4, 2, 3, 3});
  const Tensor channels = fake({4});
  expect_no_guards(conv2d(image, weight, channels, {.stride = 2, .padding = 1, .groups = 2}));
  expect_no_guards(conv_transpose2d(image, weight, {}, {.stride = 2, .output_padding = 1}));
  expect_no_guards(max_pool2d(image, 3, {.stride = 2, .padding = 1, .ceil_mode = true}));
  expect_no_guards(avg_pool2d(image, 3, {.padding = 1, .count_include_pad = false}));
  expect_no_guards(adaptive_avg_pool2d(image, {3, 2}) + adaptive_max_pool2d(image, {3, 2}));
  expect_no_guards(batch_norm(image, {}, {}, channels, channels, {.training = true}));
  expect_no_guards(group_norm(image, 2, channels, channels));
}

TEST_F(SymbolicSizes, a_transformer_takes_any_batch_and_length) {
  const Tensor heads = transpose(unflatten(linear(x, fake({8, 8}), fake({8})), -1, {4, 2}), 1, 2);
  const Tensor shared = narrow(heads, 1, 0, 2);
  const Tensor mixed =
      scaled_dot_product_attention(heads, shared, shared, {.is_causal = true, .enable_gqa = true});
  const Tensor logits = reshape(transpose(mixed, 1, 2), {batch * length, 8});
  expect_no_guards(cross_entropy(logits, flatten(positions), {.label_smoothing = 0.1}));
}

}  // namespace
}  // namespace taper::test
