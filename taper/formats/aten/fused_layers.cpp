// PyTorch's fused attention and transformer layers, as their parts. The compiler fuses those
// itself.

#include "taper/formats/aten/inner_operators.h"
#include "taper/ops/catalog.h"

namespace taper::detail::aten {
namespace {

Tensor scaled_scores(const Tensor& query, const Tensor& key, std::optional<double> scale) {
  const SymFloat factor = scale ? *scale : 1.0 / sqrt(SymFloat(max(query.size(-1), 1)));
  return matmul(widen(query), matrix_transpose(widen(key))) * factor;
}

/// Also gives the logarithm of each softmax's divisor, which a compiler drops unless it is used.
Tensors flash_attention(const Tensor& query, const Tensor& key, const Tensor& value,
                        double dropout_p, bool is_causal, const Tensor& mask,
                        std::optional<double> scale) {
  if (dropout_p != 0) fail<ValueError>("dropout is unsupported, as in PyTorch.");
  check_rank(query, "the query", 4, 4);
  check_rank(key, "the key", 4, 4);
  const Tensor output =
      scaled_dot_product_attention(query, key, value, {mask, 0, is_causal, scale, true});
  const Tensor groups = unflatten(detach(query), 1, {key.size(1), query.size(1) / key.size(1)});
  Tensor scores = flatten(scaled_scores(groups, unsqueeze(detach(key), 2), scale), 1, 2);
  if (mask.defined()) scores = scores + detach(mask);
  if (is_causal)
    scores = where(positions_along(scores, 3) <= positions_along(scores, 2), scores, -infinity);
  const Tensor totals = logsumexp(scores, -1);
  return {output, where(totals == -infinity, 0, totals)};
}

/// Which keys a query does not see, against [batch, heads, queries, keys]. Any value but zero
/// hides.
Tensor hidden_keys(const Tensor& mask, OptionalDim mask_type) {
  if (!mask.defined()) return mask;
  Tensor hidden = to(mask, DType::Bool);
  if (mask.dim() == 4 || (mask.dim() == 2 && mask_type == 0)) return hidden;
  if (mask.dim() == 2 && mask_type == 1) return unsqueeze(unsqueeze(hidden, 1), 1);
  fail<ValueError>("the mask {} must have four dimensions, or two and a mask_type of 0 or 1.",
                   mask.sizes());
}

Tensors multi_head_attention(const Tensor& query, const Tensor& key, const Tensor& value,
                             int64_t width, int64_t heads, const Tensor& in_weight,
                             const Tensor& in_bias, const Tensor& out_weight,
                             const Tensor& out_bias, const Tensor& mask, bool need_weights,
                             bool averages, OptionalDim mask_type) {
  check_rank(query, "the query", 3, 3);
  if (heads < 1 || width % heads != 0) {
    fail<ShapeError>("{} features do not split into {} heads.", width, heads);
  }
  Tensors parts;
  if (query.is_same(key) && key.is_same(value)) {
    parts = split_with_sizes(linear(query, in_weight, in_bias), {width, width, width}, -1);
  } else {
    for (const Tensor& x : {query, key, value}) {
      const SymInt first = SymInt(width) * std::ssize(parts);
      parts.push_back(
          linear(x, narrow(in_weight, 0, first, width), narrow(in_bias, 0, first, width)));
    }
  }
  for (Tensor& part : parts) part = transpose(unflatten(part, -1, {heads, width / heads}), 1, 2);

  const Tensor hidden = hidden_keys(mask, mask_type);
  Tensor mixed = scaled_dot_product_attention(parts[0], parts[1], parts[2],
                                              {.attn_mask = mask.defined() ? ~hidden : mask});
  // Unlike the plain operator, this one gives NaN for a query that sees no key.
  if (mask.defined()) mixed = where(all(hidden, -1, KeepDim::Yes), not_a_number, mixed);
  const Tensor output = linear(flatten(transpose(mixed, 1, 2), 2), out_weight, out_bias);
  if (!need_weights) return {output, Tensor()};
  const Tensor scores = scaled_scores(parts[0], parts[1], {});
  const Tensor weights = softmax(mask.defined() ? where(hidden, -infinity, scores) : scores, -1);
  return {output, to(averages ? mean(weights, 1) : weights, output.dtype())};
}

Tensor encoder_layer(const Tensor& source, int64_t width, int64_t heads, const Tensor& in_weight,
                     const Tensor& in_bias, const Tensor& out_weight, const Tensor& out_bias,
                     bool uses_gelu, bool norm_first, double eps, const Tensor& first_scale,
                     const Tensor& first_shift, const Tensor& second_scale,
                     const Tensor& second_shift, const Tensor& up_weight, const Tensor& up_bias,
                     const Tensor& down_weight, const Tensor& down_bias, const Tensor& mask,
                     OptionalDim mask_type) {
  const auto residual = [&](const Tensor& x, const Tensor& scale, const Tensor& shift,
                            const std::function<Tensor(const Tensor&)>& branch) {
    const auto norm = [&](const Tensor& y) { return layer_norm(y, {width}, scale, shift, eps); };
    return norm_first ? x + branch(norm(x)) : norm(x + branch(x));
  };
  const Tensor attended = residual(source, first_scale, first_shift, [&](const Tensor& x) {
    return multi_head_attention(x, x, x, width, heads, in_weight, in_bias, out_weight, out_bias,
                                mask, false, false, mask_type)[0];
  });
  return residual(attended, second_scale, second_shift, [&](const Tensor& x) {
    const Tensor wide = linear(x, up_weight, up_bias);
    return linear(uses_gelu ? gelu(wide) : relu(wide), down_weight, down_bias);
  });
}

}  // namespace

void register_fused_layers(Registry& registry) {
  Catalog catalog(registry);
  catalog.add(
      "aten::_scaled_dot_product_flash_attention_for_cpu(Tensor query, Tensor key, Tensor value, "
      "float dropout_p=0., bool is_causal=False, *, Tensor? attn_mask=None, float? scale=None) "
      "-> (Tensor, Tensor)",
      flash_attention);
  catalog.add(
      "aten::_native_multi_head_attention(Tensor query, Tensor key, Tensor value, int embed_dim, "
      "int num_head, Tensor qkv_weight, Tensor qkv_bias, Tensor proj_weight, Tensor proj_bias, "
      "Tensor? mask=None, bool need_weights=True, bool average_attn_weights=True, "
      "int? mask_type=None) -> (Tensor, Tensor)",
      multi_head_attention);
  catalog.add(
      "aten::_transformer_encoder_layer_fwd(Tensor src, int embed_dim, int num_heads, "
      "Tensor qkv_weight, Tensor qkv_bias, Tensor proj_weight, Tensor proj_bias, bool use_gelu, "
      "bool norm_first, float eps, Tensor norm_weight_1, Tensor norm_bias_1, Tensor norm_weight_2, "
      "Tensor norm_bias_2, Tensor ffn_weight_1, Tensor ffn_bias_1, Tensor ffn_weight_2, "
      "Tensor ffn_bias_2, Tensor? mask=None, int? mask_type=None) -> Tensor",
      encoder_layer);
}

}  // namespace taper::detail::aten
