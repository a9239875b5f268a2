#include "taper/ops/nn/attention.h"

#include <algorithm>
#include <array>
#include <limits>

#include "taper/ops/linalg/matmul.h"
#include "taper/ops/nn/attention_operators.h"
#include "taper/ops/nn/normalization.h"
#include "taper/ops/pointwise/infix.h"
#include "taper/ops/pointwise/ternary.h"
#include "taper/ops/preconditions.h"
#include "taper/ops/random/random.h"
#include "taper/ops/reduction/reduced_dims.h"
#include "taper/ops/reduction/reduction.h"
#include "taper/ops/support.h"

namespace taper {
using namespace detail;
namespace {

constexpr double hidden = -std::numeric_limits<double>::infinity();

/// The softmax of `scale * scores + bias` over the keys, with zeros for a row that sees none. The
/// rule is softmax's, which needs no mask: a hidden key has weight zero and so gets no gradient.
struct AttentionWeights {
  static constexpr std::string_view schema =
      "prims::attention_weights(Tensor scores, Tensor? bias, Scalar scale, bool is_causal) "
      "-> Tensor";

  static Tensor masked(const Tensor& scores, const Tensor& bias, bool is_causal) {
    if (is_causal) {
      const int64_t keys = scores.dim() - 1;
      return where(positions_along(scores, keys) <= positions_along(scores, keys - 1), scores,
                   hidden);
    }
    return bias.defined() ? scores + bias : scores;
  }

  static Tensor body(const Tensor& scores, const Tensor& bias, const Scalar& scale,
                     bool is_causal) {
    const Tensor logits = masked(scores * scale, bias, is_causal);
    if (!bias.defined()) return softmax(logits, -1);
    const Tensor peak = peak_of(logits, -1, KeepDim::Yes);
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

  static void vjp(Tape& tape, const Tensor& scores, const Tensor& bias, const Scalar& scale,
                  bool /*is_causal*/) {
    tape.gradient(scores, score_gradient, tape.result(), scale);
    if (bias.defined()) tape.gradient(bias, logit_gradient, tape.result());
  }
};

Tensor weights_of(const Tensor& query, const Tensor& key, const Tensor& bias, const Scalar& scale,
                  bool is_causal) {
  return call<AttentionWeights>(matmul(query, matrix_transpose(key)), bias, scale, is_causal);
}

/// Rows of `features` neighbouring elements, in the order of `model`'s. Heads that were split off
/// by a transposition can then be joined again without a copy.
TensorType rows_like(const Tensor& model, const SymInt& features) {
  Dims order = memory_order(type_of(model));
  std::ranges::stable_partition(order, [&](int64_t dim) { return dim != model.dim() - 1; });
  Shape sizes = model.sizes();
  sizes.back() = features;
  return dense_type(model.dtype(), sizes, order);
}

Shape batch_of(const Tensor& x) { return {x.sizes().begin(), x.sizes().end() - 2}; }

Shape matrices(Shape batch, const SymInt& rows, const SymInt& columns) {
  batch.push_back(rows);
  batch.push_back(columns);
  return batch;
}

/// Nothing broadcasts. `grad` and `bias` may be undefined.
void need_heads(const Tensor& grad, const Tensor& query, const Tensor& key, const Tensor& value,
                const Tensor& bias, bool is_causal) {
  need(query.dim() >= 2 && is_floating(query.dtype()), "matrices of floats");
  need(!is_causal || !bias.defined(), "a bias or a causal mask, not both");
  const auto need_matrices = [&](const Tensor& x, DType dtype, const SymInt& rows,
                                 const SymInt& columns) {
    if (!x.defined()) return;
    need(x.dtype() == dtype, "operands of one dtype, and a bias in that of their sums");
    need_sizes(x, matrices(batch_of(query), rows, columns));
  };
  need_matrices(key, query.dtype(), key.size(-2), query.size(-1));
  need_matrices(value, query.dtype(), key.size(-2), value.size(-1));
  need_matrices(bias, compute_dtype(query.dtype()), query.size(-2), key.size(-2));
  need_matrices(grad, query.dtype(), query.size(-2), value.size(-1));
}

/// A device that has no routine for 16-bit floats may have one for float32.
bool is_narrow(const Tensor& x) { return compute_dtype(x.dtype()) != x.dtype(); }

/// It has no rule of its own, so higher derivatives go through its body.
struct AttentionBackward {
  static constexpr std::string_view schema =
      "prims::attend_backward(Tensor grad, Tensor query, Tensor key, Tensor value, Tensor? bias, "
      "Scalar scale, bool is_causal) -> (Tensor, Tensor, Tensor)";

  static TensorTypes infer(const Tensor& grad, const Tensor& query, const Tensor& key,
                           const Tensor& value, const Tensor& bias, const Scalar& /*scale*/,
                           bool is_causal) {
    need_heads(grad, query, key, value, bias, is_causal);
    return {rows_like(query, query.size(-1)), rows_like(key, key.size(-1)),
            rows_like(value, value.size(-1))};
  }

  static std::array<Tensor, 3> body(const Tensor& grad, const Tensor& query, const Tensor& key,
                                    const Tensor& value, const Tensor& bias, const Scalar& scale,
                                    bool is_causal) {
    if (is_narrow(query)) {
      std::array<Tensor, 3> results = call<AttentionBackward>(widen(grad), widen(query), widen(key),
                                                              widen(value), bias, scale, is_causal);
      for (Tensor& result : results) result = to(result, query.dtype());
      return results;
    }
    const Tensor weights = weights_of(query, key, bias, scale, is_causal);
    const Tensor scores =
        AttentionWeights::score_gradient(matmul(grad, matrix_transpose(value)), weights, scale);
    return {matmul(scores, key), matmul(matrix_transpose(scores), query),
            matmul(matrix_transpose(weights), grad)};
  }
};

/// The backward pass computes the weights again, so that memory grows only with the lengths.
struct AttentionPrimitive {
  static constexpr std::string_view schema =
      "prims::attend(Tensor query, Tensor key, Tensor value, Tensor? bias, Scalar scale, "
      "bool is_causal) -> Tensor";

  static TensorType infer(const Tensor& query, const Tensor& key, const Tensor& value,
                          const Tensor& bias, const Scalar& /*scale*/, bool is_causal) {
    need_heads({}, query, key, value, bias, is_causal);
    return rows_like(query, value.size(-1));
  }

  static Tensor body(const Tensor& query, const Tensor& key, const Tensor& value,
                     const Tensor& bias, const Scalar& scale, bool is_causal) {
    if (is_narrow(query)) {
      return to(
          call<AttentionPrimitive>(widen(query), widen(key), widen(value), bias, scale, is_causal),
          query.dtype());
    }
    return matmul(weights_of(query, key, bias, scale, is_causal), value);
  }

  static Tensor bias_gradient(const Tensor& grad, const Tensor& query, const Tensor& key,
                              const Tensor& value, const Tensor& bias, const Scalar& scale) {
    return AttentionWeights::logit_gradient(
        matmul(widen(grad), matrix_transpose(widen(value))),
        weights_of(widen(query), widen(key), bias, scale, false));
  }

  static Results gradients(const Results& grads, std::span<const bool> /*needed*/,
                           Arguments saved) {
    if (!grads[0].defined()) return Results(3);
    ArgumentList arguments = {Argument(grads[0])};
    for (const Argument& argument : saved) arguments.push_back(argument);
    return dispatch(operator_of<AttentionBackward>(), arguments);
  }

  static void vjp(Tape& tape, const Tensor& query, const Tensor& key, const Tensor& value,
                  const Tensor& bias, const Scalar& scale, bool is_causal) {
    tape.gradients({query, key, value}, gradients, {query, key, value, bias, scale, is_causal});
    if (bias.defined()) tape.gradient(bias, bias_gradient, query, key, value, bias, scale);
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
  if (!expect(query.size(-1) == key.size(-1))) {
    fail<ShapeError>("query {} has {} features, but key {} has {}.", query.sizes(), query.size(-1),
                     key.sizes(), key.size(-1));
  }
  if (!expect(key.size(-2) == value.size(-2))) {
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

/// Repeats each head of `x` for its run of consecutive query heads.
Tensor shared_between(const SymInt& heads, const Tensor& x) {
  const SymInt groups = x.size(-3);
  if (identical(groups, heads) || identical(groups, 1)) return x;
  if (!expect(groups != 0) || !expect(heads % groups == 0)) {
    fail<ShapeError>("{} query heads cannot share {} key or value heads evenly.", heads, groups);
  }
  const Tensor once = unsqueeze(x, -3);
  Shape sizes = once.sizes();
  sizes[sizes.size() - 3] = heads / groups;
  return flatten(expand(once, sizes), -4, -3);
}

Tensor expanded(const Tensor& x, const Shape& sizes) {
  return identical(x.sizes(), sizes) ? x : expand(x, sizes);
}

/// What a mask adds to scores of the given sizes.
Tensor bias_of(const Tensor& mask, const Shape& sizes, DType dtype) {
  if (!mask.defined()) return mask;
  check_broadcasts_to(mask, "attn_mask", sizes);
  const bool is_bool = mask.dtype() == DType::Bool;
  return expanded(to(is_bool ? where(mask, 0.0, hidden) : mask, dtype), sizes);
}

struct Attention {
  static constexpr std::string_view schema =
      "aten::scaled_dot_product_attention(Tensor query, Tensor key, Tensor value, "
      "Tensor? attn_mask=None, float dropout_p=0., bool is_causal=False, *, float? scale=None, "
      "bool enable_gqa=False) -> Tensor";
  static constexpr OperatorTraits traits = {.kind = OpKind::Attention,
                                            .autocast = CastPolicy::Narrow};

  static Tensor body(const Tensor& query, const Tensor& key, const Tensor& value,
                     const Tensor& mask, double dropout_p, bool is_causal,
                     std::optional<double> scale, bool enable_gqa) {
    check_operands(query, key, value, enable_gqa ? 3 : 2);
    if (mask.defined()) check_mask(mask, query, is_causal);
    const SymFloat factor = scale ? *scale : 1.0 / sqrt(SymFloat(max(query.size(-1), 1)));

    std::array operands = {query, key, value};
    Shape batch;
    for (Tensor& x : operands) {
      if (dropout_p != 0) x = widen(x);
      if (enable_gqa) x = shared_between(query.size(-3), x);
      batch = broadcast_shapes(batch, batch_of(x));
    }
    for (Tensor& x : operands) x = expanded(x, matrices(batch, x.size(-2), x.size(-1)));
    const auto& [queries, keys, values] = operands;
    const Tensor bias =
        bias_of(mask, matrices(batch, query.size(-2), key.size(-2)), compute_dtype(query.dtype()));

    const Tensor result =
        dropout_p == 0
            ? call<AttentionPrimitive>(queries, keys, values, bias, factor, is_causal)
            : matmul(dropout(weights_of(queries, keys, bias, factor, is_causal), dropout_p),
                     values);
    return to(result, query.dtype());
  }
};

}  // namespace

Tensor scaled_dot_product_attention(const Tensor& query, const Tensor& key, const Tensor& value,
                                    const AttentionOptions& options) {
  return call<Attention>(query, key, value, options.attn_mask, options.dropout_p, options.is_causal,
                         options.scale, options.enable_gqa);
}

const Operator& detail::attention_operator() { return operator_of<AttentionPrimitive>(); }
const Operator& detail::attention_backward_operator() { return operator_of<AttentionBackward>(); }

void detail::register_attention(Registry& registry) {
  registry.add<AttentionWeights, AttentionPrimitive, AttentionBackward, Attention>();
}

}  // namespace taper
