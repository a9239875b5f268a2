#include "taper/nn/multihead_attention.h"

#include <cmath>
#include <limits>

#include "taper/core/symbolic/expect.h"
#include "taper/nn/attention_heads.h"
#include "taper/nn/init.h"
#include "taper/nn/initialization.h"
#include "taper/ops/ops.h"

namespace taper::nn {

using detail::expect_equal;
using detail::fail;

namespace {

Tensor optional_extra_row(int64_t width, const MultiheadAttentionOptions& options) {
  return options.add_bias_kv ? init::xavier_normal_(empty({1, 1, width}, options.dtype)) : Tensor();
}

bool has_one_width(int64_t width, const MultiheadAttentionOptions& options) {
  return options.kdim.value_or(width) == width && options.vdim.value_or(width) == width;
}

Tensor additive_mask(const Tensor& mask, DType dtype) {
  if (mask.dtype() == DType::Bool) {
    return zeros_like(mask, dtype).masked_fill(mask, -std::numeric_limits<double>::infinity());
  }
  if (!is_floating(mask.dtype())) {
    fail<DTypeError>("MultiheadAttention: a mask is {}, but must be bool or floating",
                     mask.dtype());
  }
  return mask.to(dtype);
}

/// What to add to the scores, which are [batch, heads, queries, keys]. Undefined without a mask.
Tensor joint_mask(const AttentionMasks& masks, const Shape& scores, const Tensor& query,
                  bool is_batched) {
  const Shape each = {scores[2], scores[3]};
  Tensor total = masks.attn_mask;
  if (total.defined()) {
    const Shape all = {scores[0] * scores[1], scores[2], scores[3]};
    if (!expect_equal(total.sizes(), total.dim() == 2 ? each : all)) {
      fail<ShapeError>("MultiheadAttention: attn_mask {} must be {} or {}",
                       to_string(total.sizes()), to_string(each), to_string(all));
    }
    total = additive_mask(total.dim() == 2 ? total : total.reshape(scores), query.dtype());
  } else if (masks.is_causal) {
    total = additive_mask(query.new_ones(each, DType::Bool).triu(1), query.dtype());
  }
  if (!masks.key_padding_mask.defined()) return total;
  const Shape wanted = is_batched ? Shape{scores[0], scores[3]} : Shape{scores[3]};
  if (!expect_equal(masks.key_padding_mask.sizes(), wanted)) {
    fail<ShapeError>("MultiheadAttention: key_padding_mask {} must be {}",
                     to_string(masks.key_padding_mask.sizes()), to_string(wanted));
  }
  const Tensor padding =
      additive_mask(masks.key_padding_mask, query.dtype()).reshape({scores[0], 1, 1, scores[3]});
  return total.defined() ? total + padding : padding;
}

void check_attention_inputs(const Tensor& query, const Tensor& key, const Tensor& value,
                            bool batch_first) {
  const int64_t batch = batch_first ? 0 : 1;
  const bool has_ranks = (query.dim() == 2 || query.dim() == 3) && key.dim() == query.dim() &&
                         value.dim() == query.dim();
  if (has_ranks && detail::expect(key.size(0) == value.size(0)) &&
      (query.dim() == 2 ||
       detail::expect((key.size(1) == value.size(1)) & (key.size(batch) == query.size(batch))))) {
    return;
  }
  fail<ShapeError>(
      "MultiheadAttention: the query {}, key {} and value {} must each be [{}, features], with one "
      "batch or none, and as many keys as values",
      to_string(query.sizes()), to_string(key.sizes()), to_string(value.sizes()),
      batch_first ? "batch, length" : "length, batch");
}

}  // namespace

MultiheadAttention::MultiheadAttention(int64_t embed_dim, int64_t num_heads,
                                       const MultiheadAttentionOptions& options)
    : in_proj_weight(register_parameter("in_proj_weight", {})),
      q_proj_weight(register_parameter("q_proj_weight", {})),
      k_proj_weight(register_parameter("k_proj_weight", {})),
      v_proj_weight(register_parameter("v_proj_weight", {})),
      in_proj_bias(register_parameter(
          "in_proj_bias",
          detail::filled_if(options.bias, {SymInt(embed_dim) * 3}, 0, options.dtype))),
      bias_k(register_parameter("bias_k", optional_extra_row(embed_dim, options))),
      bias_v(register_parameter("bias_v", optional_extra_row(embed_dim, options))),
      out_proj(register_module("out_proj", Linear(embed_dim, embed_dim,
                                                  {.bias = options.bias, .dtype = options.dtype}))),
      heads_(num_heads),
      options_(options) {
  detail::check_heads("MultiheadAttention", embed_dim, num_heads);
  detail::check_dropout("MultiheadAttention", options.dropout);
  const auto projection = [&](int64_t outputs, int64_t inputs) {
    return Parameter(init::xavier_uniform_(empty({outputs, inputs}, options.dtype)));
  };
  if (has_one_width(embed_dim, options)) {
    in_proj_weight = projection(3 * embed_dim, embed_dim);
  } else {
    q_proj_weight = projection(embed_dim, embed_dim);
    k_proj_weight = projection(embed_dim, options.kdim.value_or(embed_dim));
    v_proj_weight = projection(embed_dim, options.vdim.value_or(embed_dim));
  }
  if (options.bias) init::zeros_(out_proj->bias);
}

Tensor MultiheadAttention::with_batch_first(const Tensor& x) const {
  if (x.dim() == 2) return x.unsqueeze(0);
  return options_.batch_first ? x : x.transpose(0, 1);
}

Tensors MultiheadAttention::project(const Tensors& inputs) const {
  const bool is_packed = in_proj_weight->defined();
  if (is_packed && inputs[0].is_same(inputs[1]) && inputs[1].is_same(inputs[2])) {
    return with_batch_first(linear(inputs[0], in_proj_weight, in_proj_bias)).chunk(3, -1);
  }
  const Tensors weights =
      is_packed ? in_proj_weight->chunk(3) : Tensors{q_proj_weight, k_proj_weight, v_proj_weight};
  const Tensors biases = in_proj_bias->defined() ? in_proj_bias->chunk(3) : Tensors(3);
  Tensors projected;
  for (size_t i = 0; i < inputs.size(); ++i) {
    projected.push_back(with_batch_first(linear(inputs[i], weights[i], biases[i])));
  }
  return projected;
}

MultiheadAttention::Result MultiheadAttention::operator()(const Tensor& query, const Tensor& key,
                                                          const Tensor& value,
                                                          const AttentionMasks& masks,
                                                          AttentionWeights weights) const {
  check_attention_inputs(query, key, value, options_.batch_first);
  const bool is_batched = query.dim() == 3;
  Tensors qkv = project({query, key, value});
  const SymInt batch = qkv[0].size(0);
  const int extra_keys = int{bias_k->defined()} + int{options_.add_zero_attn};

  // The fused operator skips the hidden half of a causal mask, but takes no other beside it.
  const bool is_plainly_causal = masks.is_causal && !masks.key_padding_mask.defined() &&
                                 extra_keys == 0 && weights == AttentionWeights::None;
  Tensor mask =
      is_plainly_causal
          ? Tensor()
          : joint_mask(masks, {batch, heads_, qkv[0].size(1), qkv[1].size(1)}, qkv[0], is_batched);
  if (mask.defined() && extra_keys > 0) mask = pad(mask, {0, extra_keys});
  if (bias_k->defined()) {
    qkv[1] = cat({qkv[1], bias_k->expand({batch, 1, -1})}, 1);
    qkv[2] = cat({qkv[2], bias_v->expand({batch, 1, -1})}, 1);
  }
  if (options_.add_zero_attn) {
    for (const size_t i : {1, 2}) qkv[i] = pad(qkv[i], {0, 0, 0, 1});
  }
  for (Tensor& part : qkv) part = detail::split_heads(part, heads_);

  const double dropout_p = options_.dropout > 0 && is_training() ? options_.dropout : 0;
  Result result;
  if (weights == AttentionWeights::None) {
    result.output = scaled_dot_product_attention(
        qkv[0], qkv[1], qkv[2],
        {.attn_mask = mask, .dropout_p = dropout_p, .is_causal = is_plainly_causal});
  } else {
    const double scale = 1 / std::sqrt(static_cast<double>(qkv[0].size(-1).value()));
    const Tensor scores = matmul(qkv[0] * scale, qkv[1].transpose(-2, -1));
    const Tensor shares = dropout(softmax(mask.defined() ? scores + mask : scores, -1), dropout_p);
    result = {matmul(shares, qkv[2]),
              weights == AttentionWeights::Averaged ? shares.mean(1) : shares};
    if (!is_batched) result.weights = result.weights.squeeze(0);
  }
  const Tensor joined = detail::join_heads(result.output);
  result.output = out_proj(is_batched ? with_batch_first(joined) : joined.squeeze(0));
  return result;
}

}  // namespace taper::nn
