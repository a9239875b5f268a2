#include "taper/nn/self_attention.h"

#include "taper/core/base/fail.h"
#include "taper/nn/attention_heads.h"
#include "taper/nn/init.h"
#include "taper/nn/initialization.h"
#include "taper/ops/creation/creation.h"
#include "taper/ops/linalg/matmul.h"
#include "taper/ops/nn/attention.h"

namespace taper::nn {

using detail::fail;

namespace {

Tensor initial_projection(int64_t width, int64_t heads, const SelfAttentionOptions& options) {
  detail::check_heads("SelfAttention", width, heads);
  detail::check_dropout("SelfAttention", options.dropout);
  return init::xavier_uniform_(empty({SymInt(width) * 3, width}, options.dtype));
}

}  // namespace

SelfAttention::SelfAttention(int64_t width, int64_t heads, const SelfAttentionOptions& options)
    : in_proj_weight(
          register_parameter("in_proj_weight", initial_projection(width, heads, options))),
      in_proj_bias(register_parameter(
          "in_proj_bias", detail::filled_if(options.bias, {3 * width}, 0, options.dtype))),
      out_proj(register_module(
          "out_proj", Linear(width, width, {.bias = options.bias, .dtype = options.dtype}))),
      heads_(heads),
      options_(options) {
  if (options.bias) init::zeros_(out_proj->bias);
}

Tensor SelfAttention::operator()(const Tensor& x, const Tensor& mask) const {
  if (x.dim() < 2) {
    fail<ShapeError>("SelfAttention: the input {} is not [..., length, width]",
                     to_string(x.sizes()));
  }
  Tensors qkv = linear(x, in_proj_weight, in_proj_bias).chunk(3, -1);
  for (Tensor& part : qkv) part = detail::split_heads(part, heads_);
  const bool drops = options_.dropout > 0 && is_training();
  const Tensor attended = scaled_dot_product_attention(qkv[0], qkv[1], qkv[2],
                                                       {.attn_mask = mask,
                                                        .dropout_p = drops ? options_.dropout : 0,
                                                        .is_causal = options_.is_causal});
  return out_proj(detail::join_heads(attended));
}

}  // namespace taper::nn
