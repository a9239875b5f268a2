#include "taper/ops/attention.h"

#include <limits>

#include "taper/ops/infix.h"
#include "taper/ops/matmul.h"
#include "taper/ops/normalization.h"
#include "taper/ops/random.h"
#include "taper/ops/reduction.h"
#include "taper/ops/support.h"
#include "taper/ops/ternary.h"

namespace taper {
using namespace detail;
namespace {

constexpr double hidden = -std::numeric_limits<double>::infinity();

/// The softmax of `scale * scores + mask` over the keys, with zeros for a row that sees none. The
/// rule is softmax's, which needs no mask: a hidden key has weight zero and so gets no gradient.
struct AttentionWeights {
  static constexpr std::string_view schema =
      "prims::attention_weights(Tensor scores, Scalar scale, Tensor? mask, bool is_causal) "
      "-> Tensor";

  static Tensor masked(const Tensor& scores, const Tensor& mask, bool is_causal) {
    if (is_causal) {
      const int64_t keys = scores.dim() - 1;
      return where(positions_along(scores, keys) <= positions_along(scores, keys - 1), scores,
                   hidden);
    }
    if (!mask.defined()) return scores;
    return mask.dtype() == DType::Bool ? where(mask, scores, hidden) : scores + mask;
  }

  static Tensor body(const Tensor& scores, const Scalar& scale, const Tensor& mask,
                     bool is_causal) {
    const Tensor logits = masked(scores * scale, mask, is_causal);
    if (!mask.defined() || scores.size(-1) == 0) return softmax(logits, -1);
    const Tensor peak = amax(logits, -1, KeepDim::Yes);
    const Tensor is_blind = peak == hidden;
    const Tensor weights = exp(logits - where(is_blind, 0, peak));
    return contiguous(weights * where(is_blind, 0, reciprocal(sum(weights, -1, KeepDim::Yes))));
  }

  static Tensor logit_gradient(const Tensor& grad, const Tensor& weights) {
    return weights * (grad - sum(grad * weights, -1, KeepDim::Yes));
  }

  static Tensor score_gradient(const Tensor& grad, const Tensor& weights, const Scalar& scale) {
    return logit_gradient(grad, weights) * scale;
  }

  static void vjp(Tape& tape, const Tensor& scores, const Scalar& scale, const Tensor& mask,
                  bool /*is_causal*/) {
    tape.gradient(scores, score_gradient, tape.result(), scale);
    if (mask.defined()) tape.gradient(mask, logit_gradient, tape.result());
  }
};

void check_operands(const Tensor& query, const Tensor& key, const Tensor& value, int64_t rank) {
  check_floating(query, "the query");
  check_same_dtype(query, "the query", key, "the key");
  check_same_dtype(query, "the query", value, "the value");
  if (query.dim() < rank || key.dim() < rank || value.dim() < rank) {
    fail<ShapeError>("query {}, key {} and value {} must each have at least {} dimensions.",
                     query.sizes(), key.sizes(), value.sizes(), rank);
  }
  if (query.size(-1) != key.size(-1)) {
    fail<ShapeError>("query {} has {} features, but key {} has {}.", query.sizes(), query.size(-1),
                     key.sizes(), key.size(-1));
  }
  if (key.size(-2) != value.size(-2)) {
    fail<ShapeError>("key {} has {} positions, but value {} has {}.", key.sizes(), key.size(-2),
                     value.sizes(), value.size(-2));
  }
}

void check_mask(const Tensor& mask, const Tensor& query, bool is_causal) {
  if (is_causal)
    fail<ValueError>("takes attn_mask or is_causal, not both. Fold one into the other.");
  if (mask.dtype() != DType::Bool && mask.dtype() != DType::Float32 &&
      mask.dtype() != query.dtype()) {
    fail<DTypeError>("attn_mask is {}, but must be bool, float32 or the query's {}.", mask.dtype(),
                     query.dtype());
  }
}

/// `a @ b`, where each head of `b` serves a run of consecutive heads of `a`. A run becomes one tall
/// matrix, so that the shared head is not repeated.
Tensor grouped_matmul(const Tensor& a, const Tensor& b) {
  const SymInt heads = a.size(-3);
  const SymInt groups = b.size(-3);
  if (groups == 0 || heads % groups != 0) {
    fail<ShapeError>("{} query heads cannot share {} key or value heads evenly.", heads, groups);
  }
  const SymInt run = heads / groups;
  const Tensor product = matmul(flatten(unflatten(a, -3, {groups, run}), -3, -2), b);
  return flatten(unflatten(product, -2, {run, a.size(-2)}), -4, -3);
}

struct Attention {
  static constexpr std::string_view schema =
      "aten::scaled_dot_product_attention(Tensor query, Tensor key, Tensor value, "
      "Tensor? attn_mask=None, float dropout_p=0., bool is_causal=False, *, float? scale=None, "
      "bool enable_gqa=False) -> Tensor";

  static Tensor body(const Tensor& query, const Tensor& key, const Tensor& value,
                     const Tensor& mask, double dropout_p, bool is_causal,
                     std::optional<double> scale, bool enable_gqa) {
    check_operands(query, key, value, enable_gqa ? 3 : 2);
    if (mask.defined()) check_mask(mask, query, is_causal);
    const auto product = enable_gqa ? grouped_matmul : matmul;
    const SymFloat factor = scale ? *scale : 1.0 / sqrt(SymFloat(max(query.size(-1), 1)));

    const Tensor queries = widen(query);
    const Tensor scores = product(queries, transpose(widen(key), -2, -1));
    if (mask.defined()) check_broadcasts_to(mask, "attn_mask", scores.sizes());
    const Tensor weights =
        dropout(call<AttentionWeights>(scores, factor, mask, is_causal), dropout_p);
    return to(product(weights, widen(value)), query.dtype());
  }
};

}  // namespace

Tensor scaled_dot_product_attention(const Tensor& query, const Tensor& key, const Tensor& value,
                                    const AttentionOptions& options) {
  return call<Attention>(query, key, value, options.attn_mask, options.dropout_p, options.is_causal,
                         options.scale, options.enable_gqa);
}

void detail::register_attention(Registry& registry) { registry.add<AttentionWeights, Attention>(); }

}  // namespace taper
