#include <limits>

#include "taper/backends/cuda/launch.h"
#include "tests/backends/cuda/library/support.h"

namespace taper::test {
namespace {

/// For results of about one. Tensor cores take the weights and their gradients in 16 bits.
Tolerance attention_tolerance(DType dtype) {
  if (dtype == DType::BFloat16) return {.relative = 1.6e-2, .absolute = 1.6e-2};
  if (dtype == DType::Float16) return {.relative = 2e-3, .absolute = 2e-3};
  return tolerance_of(dtype);
}

/// Split off the features, as a transformer's are.
Twins split_heads(const Shape& batch, int64_t positions, int64_t features, DType dtype) {
  return Twins::of(randn({batch[0], positions, batch[1], features}), dtype)
      .viewed([](const Tensor& x) { return transpose(x, 1, 2); });
}

/// The output, and the gradients of the inputs.
Tensors attend_and_differentiate(Tensors inputs, const Tensor& tangent, AttentionOptions options) {
  for (Tensor& input : inputs) input = detach(input).requires_grad_();
  if (inputs.size() > 3) options.attn_mask = inputs[3];
  const Tensor output = scaled_dot_product_attention(inputs[0], inputs[1], inputs[2], options);
  Tensors results = grad({output}, inputs, {.grad_outputs = {tangent}});
  results.insert(results.begin(), output);
  return results;
}

/// `inputs` are the query, the key, the value and perhaps a bias.
void check_attention(const std::vector<Twins>& inputs, const AttentionOptions& options = {}) {
  Tensors given;
  Tensors exact;
  testing::Message sizes;
  for (const Twins& input : inputs) {
    given.push_back(input.gpu);
    exact.push_back(input.exact);
    sizes << input.gpu.sizes();
  }
  const DType dtype = given[0].dtype();
  SCOPED_TRACE(sizes << ' ' << dtype << (options.is_causal ? " causal" : ""));
  Shape output = given[0].sizes();
  output.back() = given[2].size(-1);
  const Twins tangent = Twins::of(randn(output), dtype);
  const Tensors actual = attend_and_differentiate(given, tangent.gpu, options);
  const Tensors expected = attend_and_differentiate(exact, tangent.exact, options);
  for (size_t i = 0; i < actual.size(); ++i) {
    SCOPED_TRACE(testing::Message() << "result " << i);
    expect_close(actual[i].to(Device::Cpu).to(DType::Float64), expected[i],
                 attention_tolerance(dtype));
  }
}

struct HeadSizes {
  int64_t queries = 0;
  int64_t keys = 0;
  int64_t features = 0;
  int64_t value_features = 0;
  Shape batch = {1, 2};

  std::vector<Twins> inputs(DType dtype) const {
    return {split_heads(batch, queries, features, dtype), split_heads(batch, keys, features, dtype),
            split_heads(batch, keys, value_features, dtype)};
  }
};

TEST(CudaAttention, any_lengths_agree_with_the_cpu) {
  for (const DType dtype : all_floats) {
    for (const HeadSizes& sizes : {HeadSizes{1, 1, 16, 8}, HeadSizes{1, 70, 16, 16},
                                   HeadSizes{101, 37, 8, 16}, HeadSizes{33, 135, 16, 16, {1, 1}}}) {
      check_attention(sizes.inputs(dtype));
      check_attention(sizes.inputs(dtype), {.is_causal = true, .scale = -0.2});
    }
  }
}

TEST(CudaAttention, heads_of_any_size_agree_with_the_cpu) {
  for (const DType dtype : {DType::Float32, DType::BFloat16, DType::Float64}) {
    check_attention(HeadSizes{37, 45, 7, 35, {1, 1}}.inputs(dtype));
    check_attention(HeadSizes{40, 40, 128, 128, {1, 1}}.inputs(dtype), {.is_causal = true});
    check_attention(HeadSizes{20, 40, 256, 160, {1, 1}}.inputs(dtype));
  }
}

TEST(CudaAttention, many_heads_take_taller_tiles) {
  const Shape batch = {2, (detail::cuda::gpu().multiprocessors + 3) / 4};
  for (const DType dtype : {DType::Float32, DType::BFloat16})
    check_attention(HeadSizes{128, 128, 64, 64, batch}.inputs(dtype), {.is_causal = true});
}

TEST(CudaAttention, keys_and_biases_broadcast) {
  for (const DType dtype : {DType::Float32, DType::Float16}) {
    for (const Shape& sizes : {Shape{35, 41}, Shape{2, 1, 1, 41}}) {
      check_attention({split_heads({2, 2}, 35, 16, dtype), split_heads({2, 1}, 41, 16, dtype),
                       split_heads({2, 1}, 41, 16, dtype), Twins::of(randn(sizes), dtype)});
    }
  }
}

TEST(CudaAttention, a_row_may_be_hidden_in_part_or_whole) {
  const Tensor bias = zeros({6, 70}, DType::Float64);
  fill_(bias[0], -inf);
  fill_(narrow(bias[1], 0, 0, 69), -inf);
  fill_(narrow(bias[2], 0, 1, 69), -inf);
  // Such a bias swallows the scores, so the weights are even.
  fill_(bias[3], std::numeric_limits<float>::lowest());
  for (const DType dtype : {DType::Float32, DType::BFloat16}) {
    std::vector<Twins> inputs = HeadSizes{6, 70, 16, 16}.inputs(dtype);
    inputs.push_back(Twins::of(bias, DType::Float32));
    check_attention(inputs);
  }
}

TEST(CudaAttention, a_nan_or_an_infinity_spreads_as_on_the_cpu) {
  for (const DType dtype : {DType::Float32, DType::BFloat16}) {
    for (const double number : {nan, inf, -inf}) {
      for (size_t spoiled = 0; spoiled < 4; ++spoiled) {
        SCOPED_TRACE(testing::Message() << number << " in input " << spoiled);
        std::vector<Twins> inputs = HeadSizes{6, 70, 16, 16}.inputs(dtype);
        inputs.push_back(Twins::of(randn({1, 2, 6, 70}), dtype));
        const Tensor values = clone(inputs[spoiled].exact);
        fill_(values[0][1][5][2], number);
        inputs[spoiled] = Twins::of(values, dtype);
        check_attention(inputs);
      }
    }
  }
}

TEST(CudaAttention, any_size_may_be_zero) {
  for (const HeadSizes& sizes :
       {HeadSizes{0, 4, 8, 8}, HeadSizes{3, 0, 8, 8}, HeadSizes{3, 4, 0, 8}, HeadSizes{3, 4, 8, 0},
        HeadSizes{3, 4, 8, 8, {0, 2}}}) {
    check_attention(sizes.inputs(DType::Float32));
  }
}

TEST(CudaAttention, in_16_bits_nothing_is_widened_or_stored_on_the_way) {
  SKIP_UNLESS_COUNTED();
  const Tensor x = split_heads({1, 2}, 40, 16, DType::BFloat16).gpu;
  const auto step = [&] {
    attend_and_differentiate({x, x, x}, x, {.is_causal = true});
    synchronize(Device::Cuda);
  };
  EXPECT_EQ(calls_during(step).launches, 3);
}

}  // namespace
}  // namespace taper::test
