#include "taper/nn/self_attention.h"

#include <cmath>

#include "taper/core/base/fail.h"
#include "taper/core/tensor/grad_mode.h"
#include "taper/nn/initialization.h"
#include "taper/ops/creation/creation.h"
#include "taper/ops/linalg/matmul.h"
#include "taper/ops/nn/attention.h"
#include "taper/ops/random/random.h"
#include "taper/ops/view/views.h"

namespace taper::nn {

using detail::fail;

namespace {

Tensor initial_projection(int64_t width, int64_t heads, const SelfAttentionOptions& options) {
  if (width <= 0 || heads <= 0 || width % heads != 0) {
    fail<ValueError>("SelfAttention: a width of {} does not divide among {} heads", width, heads);
  }
  if (!(options.dropout >= 0 && options.dropout <= 1)) {
    fail<ValueError>("SelfAttention: the dropout probability {} is not in [0, 1]", options.dropout);
  }
  // Xavier's rule, with a fan-in of width and a fan-out of 3 * width.
  const double bound = std::sqrt(6 / (4 * static_cast<double>(width)));
  return uniform_(empty({SymInt(width) * 3, width}, options.dtype), -bound, bound);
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
  const NoGrad no_grad;
  if (options.bias) out_proj->bias->zero_();
}

Tensor SelfAttention::operator()(const Tensor& x, const Tensor& mask) const {
  if (x.dim() < 2) {
    fail<ShapeError>("SelfAttention: the input {} is not [..., length, width]",
                     to_string(x.sizes()));
  }
  Tensors qkv = linear(x, in_proj_weight, in_proj_bias).chunk(3, -1);
  for (Tensor& part : qkv) {
    part = unflatten(part, -1, {heads_, part.size(-1) / heads_}).transpose(-3, -2);
  }
  const bool drops = options_.dropout > 0 && is_training();
  const Tensor attended = scaled_dot_product_attention(qkv[0], qkv[1], qkv[2],
                                                       {.attn_mask = mask,
                                                        .dropout_p = drops ? options_.dropout : 0,
                                                        .is_causal = options_.is_causal});
  return out_proj(attended.transpose(-3, -2).flatten(-2));
}

}  // namespace taper::nn
