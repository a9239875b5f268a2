// What operators do to jagged tensors. Those whose gradient rules hold for a ragged size run below
// autograd. The others are rewritten as operators on the values.

#include <algorithm>
#include <limits>

#include "taper/core/base/fail.h"
#include "taper/core/tensor/operator.h"
#include "taper/ops/ops.h"
#include "taper/subclasses/int8.h"
#include "taper/subclasses/jagged.h"
#include "taper/subclasses/jagged_rows.h"

namespace taper::detail {
namespace {

using Outcome = std::optional<Tensors>;

constexpr double infinity = std::numeric_limits<double>::infinity();

OpKind kind_of(const OperatorCall& call) { return call.op().traits.kind; }

Tensor first_jagged(const OperatorCall& call) {
  const Tensors tensors = call.tensors();
  return *std::ranges::find_if(tensors, is_jagged);
}

int64_t dim_of(const Tensor& x, int64_t dim) {
  x.size(dim);  // Throws for one out of range.
  return dim < 0 ? dim + x.dim() : dim;
}

// Below autograd.

/// The call on the values, with plain operands made to broadcast against those. Nothing if a jagged
/// operand would have to broadcast along the batch.
Outcome run_elementwise(const OperatorCall& call, const Shape& sizes) {
  for (const Tensor& x : call.tensors()) {
    if (is_jagged(x) && (x.dim() != std::ssize(sizes) || x.size(0) != sizes[0])) return {};
  }
  const JaggedRows rows(first_jagged(call));
  const auto flatten = [&](const Tensor& x) {
    if (is_jagged(x)) return inner_tensors(x)[0];
    if (x.dim() < std::ssize(sizes)) return x;
    if (x.size(0) == 1) return x.squeeze(0);
    const Tensor repeated = index_select(x.squeeze(rows.dim()), 0, rows.row_numbers());
    return movedim(repeated, 0, rows.values_dim());
  };
  return call.map(flatten).run();
}

bool is_row_major(const OuterType& type) {
  SymInt stride = 1;
  for (size_t d = type.sizes.size(); d-- > 0; stride *= type.sizes[d]) {
    if (type.strides[d] != stride) return false;
  }
  return true;
}

Tensor converted_values(const Tensor& values, const OuterType& type) {
  if (!is_row_major(type))
    return values.dtype() == type.dtype ? values.clone() : values.to(type.dtype);
  return values.dtype() == type.dtype ? values.clone(MemoryFormat::Contiguous)
                                      : values.to(type.dtype).contiguous();
}

/// Undefined if the view would cut, merge or move the batch, or cut or merge the rows.
Tensor viewed_values(const OperatorCall& call, const Tensor& x, const OuterType& type) {
  const Tensor values = inner_tensors(x)[0];
  const JaggedRows rows(x);
  const OpKind kind = kind_of(call);
  if (kind == OpKind::Alias) return alias(values);
  if (kind == OpKind::Permute) {
    Dims order = call.get<Dims>("dims");
    for (int64_t& dim : order) dim = dim_of(x, dim) - 1;
    return order.front() == -1 ? values.permute({order.begin() + 1, order.end()}) : Tensor();
  }
  const auto* ragged = std::ranges::find_if(
      type.sizes, [&](const SymInt& size) { return (size == x.size(rows.dim())).value(); });
  if (ragged == type.sizes.end() || ragged == type.sizes.begin() || type.sizes[0] != x.size(0))
    return {};
  if (kind == OpKind::Expand)
    return std::ssize(type.sizes) == x.dim() ? values.expand(rows.values_sizes(type.sizes))
                                             : Tensor();
  const bool keeps_rows = (numel({type.sizes.begin(), ragged}) ==
                           numel({x.sizes().begin(), x.sizes().begin() + rows.dim()}))
                              .value();
  const bool keeps_order =
      kind == OpKind::Reshape || kind == OpKind::UnitDim || kind == OpKind::Reinterpret;
  if (!keeps_rows || type.dtype != x.dtype() || !keeps_order) return {};
  return values.view(rows.values_sizes(type.sizes));
}

// Above autograd.

/// For an operator that treats the positions along the rows alike.
Outcome run_on_values(const OperatorCall& call) {
  const Tensor x = first_jagged(call);
  const auto flatten = [](const Tensor& t) { return is_jagged(t) ? jagged_values(t) : t; };
  return Tensors{JaggedRows(x).join(call.map(flatten).run().front())};
}

/// Whether only the argument `name` is jagged, and has at least `trailing` dimensions after its
/// rows.
bool is_only_jagged(const OperatorCall& call, std::string_view name, int64_t trailing) {
  const auto x = call.get<Tensor>(name);
  return is_jagged(x) && std::ranges::count_if(call.tensors(), is_jagged) == 1 &&
         JaggedRows(x).dim() + trailing < x.dim();
}

Outcome jagged_softmax(const OperatorCall& call) {
  const auto x = call.get<Tensor>("self");
  const JaggedRows rows(x);
  const int64_t dim = dim_of(x, call.get<int64_t>("dim"));
  if (dim != 0 && dim != rows.dim()) return run_on_values(call.with("dim", dim - 1));
  if (dim == 0 || !is_floating(x.dtype())) return {};
  const Tensor padded = rows.pad(jagged_values(x), -infinity);
  return Tensors{rows.join(rows.unpad(call.with("self", padded).run().front()))};
}

Outcome jagged_first_attained(const OperatorCall& call) {
  const auto dim = call.get<int64_t>("dim");
  if (dim == 0 || dim == JaggedRows(first_jagged(call)).dim()) return {};
  const Tensor kept = run_on_values(call.with("dim", dim - 1).with("keepdim", true))->front();
  return Tensors{call.get<bool>("keepdim") ? kept : kept.squeeze(dim)};
}

/// Reduces each row of `values`, whose other reduced dimensions already have one element.
Tensor reduce_rows(OpKind kind, const JaggedRows& rows, const Tensor& values) {
  if (kind == OpKind::Amax) return amax(rows.pad(values, -infinity), rows.dim(), KeepDim::Yes);
  if (kind == OpKind::Amin) return amin(rows.pad(values, infinity), rows.dim(), KeepDim::Yes);
  const bool is_narrow = is_floating(values.dtype()) && itemsize(values.dtype()) < 4;
  const Tensor terms =
      movedim(is_narrow ? values.to(DType::Float32) : values, rows.values_dim(), 0);
  Shape sizes = terms.sizes();
  sizes.front() = rows.count();
  Tensor totals = index_add(zeros(sizes, terms.dtype()), 0, rows.row_numbers(), terms);
  std::fill(sizes.begin() + 1, sizes.end(), 1);
  if (kind == OpKind::Mean) totals = totals / rows.lengths().view(sizes);
  return totals.to(values.dtype()).unsqueeze(rows.dim());
}

Outcome jagged_reduction(const OperatorCall& call) {
  const auto x = call.get<Tensor>("self");
  const JaggedRows rows(x);
  std::vector<bool> is_reduced(x.dim());
  const Dims named = call.get<std::optional<Dims>>("dim").value_or(Dims());
  for (const int64_t dim : named) {
    if (is_reduced[dim_of(x, dim)])
      fail<ValueError>("dimension {} appears twice in {}", dim, named);
    is_reduced[dim_of(x, dim)] = true;
  }
  if (named.empty()) is_reduced.flip();
  const bool is_per_row = is_reduced[rows.dim()] && !is_reduced[0];
  const OpKind kind = kind_of(call);
  const bool has_row_rule =
      kind == OpKind::Sum || kind == OpKind::Mean ||
      ((kind == OpKind::Amax || kind == OpKind::Amin) && is_floating(x.dtype()));
  if ((is_reduced[0] && !is_reduced[rows.dim()]) || (is_per_row && !has_row_rule)) return {};

  // One more dimension, since an empty list would stand for all of them.
  Dims inner = -1;
  Dims dropped;
  for (int64_t dim = 0; dim < x.dim(); ++dim) {
    if (!is_reduced[dim]) continue;
    dropped.push_back(dim);
    if (dim != 0 && !(is_per_row && dim == rows.dim())) inner.push_back(dim - 1);
  }
  const OperatorCall on_values =
      call.with("self", jagged_values(x).unsqueeze(-1)).with("dim", inner).with("keepdim", true);
  const Tensor values = on_values.run().front().squeeze(-1);
  const Tensor result = is_per_row      ? reduce_rows(kind, rows, values)
                        : is_reduced[0] ? values.unsqueeze(0)
                                        : rows.join(values);
  return Tensors{call.get<bool>("keepdim") ? result : result.squeeze(dropped)};
}

Outcome jagged_attention(const OperatorCall& call) {
  const auto query = call.get<Tensor>("query");
  const auto key = call.get<Tensor>("key");
  const auto value = call.get<Tensor>("value");
  for (const Tensor& x : {query, key, value}) {
    if (!is_jagged(x) || x.dim() != query.dim() || JaggedRows(x).dim() != x.dim() - 2)
      fail<ValueError>("a jagged query, key and value must all be [batch, ..., j, features]");
  }
  if (call.get<Tensor>("attn_mask").defined())
    fail<ValueError>("takes no attn_mask for jagged tensors");
  if (key.size(-2) != value.size(-2) || key.size(0) != query.size(0)) {
    fail<ShapeError>("key {} must have the rows of value {}, and as many as query {}", key.sizes(),
                     value.sizes(), query.sizes());
  }
  const JaggedRows queries(query);
  const JaggedRows keys(key);
  const bool is_self_attention = (query.size(-2) == key.size(-2)).value();
  const Tensor padded_query = queries.pad(jagged_values(query), 0);
  const Tensor padded_key =
      keys.pad(jagged_values(key), 0,
               is_self_attention ? std::optional(padded_query.size(-2)) : std::nullopt);
  const SymInt width = padded_key.size(-2);
  OperatorCall padded = call.with("query", padded_query)
                            .with("key", padded_key)
                            .with("value", keys.pad(jagged_values(value), 0, width));
  // A causal mask already hides the padding from the queries of the same rows.
  const bool is_causal = call.get<bool>("is_causal");
  if (!is_causal || !is_self_attention) {
    Shape per_row(query.dim(), 1);
    per_row.front() = keys.count();
    Tensor mask = arange(width) < keys.lengths().view(per_row);
    if (is_causal) mask = mask & (arange(width) <= arange(padded_query.size(-2)).unsqueeze(1));
    padded = padded.with("attn_mask", mask).with("is_causal", false);
  }
  return Tensors{queries.join(queries.unpad(padded.run().front()))};
}

Outcome jagged_cat(const OperatorCall& call) {
  const Tensor model = first_jagged(call);
  const int64_t ragged = JaggedRows(model).dim();
  const int64_t dim = dim_of(model, call.get<int64_t>("dim"));
  for (const Tensor& x : call.tensors()) {
    if (!is_jagged(x) || x.dim() != model.dim() || x.size(ragged) != model.size(ragged))
      fail<ShapeError>("{} and {} do not have the same rows", model.sizes(), x.sizes());
  }
  return dim != 0 && dim != ragged ? run_on_values(call.with("dim", dim - 1)) : std::nullopt;
}

Outcome jagged_range(const OperatorCall& call) {
  const auto x = call.get<Tensor>("self");
  const JaggedRows rows(x);
  const auto dim = call.get<int64_t>("dim");
  if (dim == 0 || dim == rows.dim()) return {};
  const Tensor part = call.with("self", jagged_values(x)).with("dim", dim - 1).run().front();
  return Tensors{rows.join(part, call.result_type())};
}

Tensor jagged_row(const Tensor& x, const SymInt& position) {
  const JaggedRows rows(x);
  const SymInt start = item(rows.offsets().slice(0, 0, -1)[position]).to_int();
  const SymInt length = item(rows.lengths()[position]).to_int();
  check(start >= 0);
  check(length >= 0);
  return jagged_values(x).narrow(rows.values_dim(), start, length);
}

Outcome jagged_rows_of(const OperatorCall& call) {
  const auto x = call.get<Tensor>("self");
  if (dim_of(x, call.get<int64_t>("dim")) != 0) return {};
  if (kind_of(call) == OpKind::Select) return Tensors{jagged_row(x, call.get<SymInt>("index"))};
  Tensors rows;
  for (int64_t i = 0; i < x.size(0).value(); ++i) rows.push_back(jagged_row(x, i));
  return rows;
}

/// Whether the call computes each position along the rows from that position alone.
bool is_positionwise(const OperatorCall& call) {
  switch (kind_of(call)) {
    case OpKind::Linear: return is_only_jagged(call, "input", 1);
    case OpKind::Matmul:
      return is_only_jagged(call, "self", 1) && call.get<Tensor>("other").dim() <= 2;
    case OpKind::Embedding: return is_only_jagged(call, "indices", 0);
    case OpKind::Dropout: return call.get<bool>("train") && call.get<double>("p") != 0;
    case OpKind::RowNorm:
      return is_only_jagged(call, "input", std::ssize(call.get<Shape>("normalized_shape")));
    case OpKind::FullLike:
    case OpKind::RandomLike: return true;
    default: return false;
  }
}

class Jagged final : public WrapperSubclass {
 public:
  std::string name() const override { return "Jagged"; }
  std::vector<std::string> inner_names() const override { return {"values", "offsets"}; }
  bool accepts(const Subclass& other) const override { return &other == int8_subclass().get(); }

  Outcome dispatch(const OperatorCall& call) const override {
    const Tensor x = first_jagged(call);
    if (kind_of(call) == OpKind::Write) {
      const auto self = call.get<Tensor>("self");
      return is_jagged(self) ? run_elementwise(call, self.sizes()) : std::nullopt;
    }
    const bool converts = &call.op() == &convert_operator();
    if (!call.is_pointwise() && !call.is_view() && !converts) return {};
    const OuterType type = call.result_type();
    Tensor values;
    if (call.is_view()) {
      values = viewed_values(call, x, type);
    } else if (converts) {
      values = converted_values(inner_tensors(x)[0], type);
    } else if (const Outcome results = run_elementwise(call, type.sizes)) {
      values = results->front();
    }
    if (!values.defined()) return {};
    return Tensors{wrap(shared_from_this(), {values, jagged_offsets(x)}, type)};
  }

  Outcome rewrite(const OperatorCall& call) const override {
    if (is_positionwise(call)) return run_on_values(call);
    switch (kind_of(call)) {
      case OpKind::Softmax: return jagged_softmax(call);
      case OpKind::Sum:
      case OpKind::Mean:
      case OpKind::Amax:
      case OpKind::Amin:
      case OpKind::Peak:
      case OpKind::AnyOrAll: return jagged_reduction(call);
      case OpKind::Attention: return jagged_attention(call);
      case OpKind::FirstAttained: return jagged_first_attained(call);
      case OpKind::Cat: return jagged_cat(call);
      case OpKind::TakeRange: return jagged_range(call);
      case OpKind::Select:
      case OpKind::Unbind: return jagged_rows_of(call);
      default: return {};
    }
  }
};

}  // namespace

const std::shared_ptr<const WrapperSubclass>& jagged_subclass() {
  static const std::shared_ptr<const WrapperSubclass> subclass = std::make_shared<Jagged>();
  return subclass;
}

}  // namespace taper::detail
