#include "taper/taper.h"
#include "tests/support/expect.h"

namespace taper {
namespace {

Tensor attention_by_hand(const Tensor& query, const Tensor& key, const Tensor& value,
                         const AttentionOptions& options) {
  const double scale = 1 / std::sqrt(std::max<int64_t>(query.size(-1).value(), 1));
  Tensor scores = matmul(query, transpose(key, -2, -1)) * options.scale.value_or(scale);
  Tensor mask = options.attn_mask;
  if (options.is_causal) mask = tril(ones({query.size(-2), key.size(-2)}, DType::Bool));
  if (mask.defined()) {
    scores = mask.dtype() == DType::Bool ? where(mask, scores, -test::inf) : scores + mask;
  }
  return matmul(softmax(scores, -1), value);
}

/// Heads split off the features, as a transformer's are.
Tensor heads(const Shape& batch, int64_t positions, int64_t features, DType dtype) {
  return transpose(randn({batch[0], positions, batch[1], features}, dtype), 1, 2).requires_grad_();
}

void check_attention(const Tensor& query, const Tensor& key, const Tensor& value,
                     const AttentionOptions& options) {
  SCOPED_TRACE(testing::Message() << query.sizes() << key.sizes() << value.sizes());
  Tensors inputs = {query, key, value};
  if (options.attn_mask.defined() && options.attn_mask.requires_grad()) {
    inputs.push_back(options.attn_mask);
  }
  const Tensor actual = scaled_dot_product_attention(query, key, value, options);
  const Tensor expected = attention_by_hand(query, key, value, options);
  test::expect_close(actual, expected);

  const GradOptions tangent{.grad_outputs = {randn(actual.sizes(), actual.dtype())}};
  const Tensors actual_grads = grad({actual}, inputs, tangent);
  const Tensors expected_grads = grad({expected}, inputs, tangent);
  for (size_t i = 0; i < inputs.size(); ++i) test::expect_close(actual_grads[i], expected_grads[i]);
}

TEST(FusedAttention, matches_the_formula_across_blocks_of_queries) {
  constexpr std::array<std::array<int64_t, 4>, 5> sizes = {
      {{1, 1, 1, 1}, {1, 70, 8, 8}, {48, 48, 16, 5}, {101, 37, 7, 66}, {50, 130, 65, 3}}};
  for (const DType dtype : {DType::Float32, DType::Float64}) {
    for (const auto& [queries, keys, features, value_features] : sizes) {
      const Tensor query = heads({2, 3}, queries, features, dtype);
      const Tensor key = heads({2, 3}, keys, features, dtype);
      const Tensor value = heads({2, 3}, keys, value_features, dtype);
      check_attention(query, key, value, {});
      check_attention(query, key, value, {.is_causal = true, .scale = -0.2});
    }
  }
}

TEST(FusedAttention, a_row_may_be_longer_than_the_first_cache) {
  const DType dtype = DType::Float64;
  check_attention(heads({1, 1}, 3, 4, dtype), heads({1, 1}, 2100, 4, dtype),
                  heads({1, 1}, 2100, 4, dtype), {.attn_mask = randn({3, 2100}, dtype)});
}

TEST(FusedAttention, one_head_is_shared_between_threads) {
  const Tensor x = heads({1, 1}, 200, 16, DType::Float64);
  check_attention(x, heads({1, 1}, 200, 16, x.dtype()), heads({1, 1}, 200, 16, x.dtype()),
                  {.is_causal = true});
}

TEST(FusedAttention, operands_and_masks_broadcast) {
  const DType dtype = DType::Float64;
  const Tensor query = heads({2, 3}, 55, 4, dtype);
  const Tensor key = heads({1, 3}, 19, 4, dtype);
  const Tensor value = transpose(heads({2, 1}, 6, 19, dtype), -2, -1);
  for (const Shape& sizes : {Shape{55, 19}, Shape{2, 1, 1, 19}, Shape{3, 55, 1}}) {
    check_attention(query, key, value, {.attn_mask = randn(sizes, dtype).requires_grad_()});
  }
  check_attention(query, key, value, {.attn_mask = arange(19) % 3 == 1});
}

TEST(FusedAttention, any_size_may_be_zero) {
  for (size_t empty = 0; empty < 5; ++empty) {
    std::array<int64_t, 5> sizes = {2, 3, 4, 5, 6};
    sizes[empty] = 0;
    const auto [batch, queries, keys, features, value_features] = sizes;
    check_attention(heads({batch, 2}, queries, features, DType::Float32),
                    heads({batch, 2}, keys, features, DType::Float32),
                    heads({batch, 2}, keys, value_features, DType::Float32), {});
  }
}

TEST(FusedAttention, a_query_that_sees_nothing_gives_and_gets_zeros) {
  const Tensor x = heads({1, 1}, 2, 3, DType::Float32);
  const Tensor key = heads({1, 1}, 2, 3, DType::Float32);
  const Tensor result = scaled_dot_product_attention(
      x, key, key, {.attn_mask = tensor({false, false, true, true}).view({2, 2})});
  test::expect_values(result[0][0][0], {0, 0, 0});
  test::expect_values(grad(sum(result * result), x)[0][0][0], {0, 0, 0});
}

TEST(FusedAttention, heads_join_again_without_a_copy) {
  const Tensor x = heads({2, 3}, 5, 4, DType::Float32);
  EXPECT_TRUE(transpose(scaled_dot_product_attention(x, x, x), 1, 2).is_contiguous());
}

}  // namespace
}  // namespace taper
