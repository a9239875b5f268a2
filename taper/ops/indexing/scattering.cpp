// Further reads and writes at positions that tensors give.

#include <algorithm>

#include "taper/ops/catalog.h"
#include "taper/ops/indexing/selection.h"
#include "taper/ops/preconditions.h"
#include "taper/ops/reduction/reduced_dims.h"

namespace taper::detail::by_name {
namespace {

using loop::Reduction;

/// Combines each element of `source` with that of `x` which `index`, checked and of the same
/// sizes, selects along `dim`. Without `include_self`, the old values of those do not count.
struct ScatterCombine {
  static constexpr std::string_view schema =
      "prims::scatter_combine(Tensor self, int dim, Tensor index, Tensor source, int reduction, "
      "bool include_self) -> Tensor";
  static constexpr Form form = Form::Write;

  static TensorType infer(const Tensor& x, int64_t dim, const Tensor& index, const Tensor& source,
                          Reduction reduction, bool /*include*/) {
    need_dim(x, dim);
    need_choice(reduction, Reduction::Max);
    need(index.dtype() == DType::Int64 && index.dim() == x.dim(), "an int64 index of equal rank");
    need(source.dtype() == x.dtype(), "a source of the same dtype");
    need_sizes(source, index.sizes());
    for (int64_t d = 0; d < x.dim(); ++d)
      need(d == dim ? SymBool(true) : index.size(d) <= x.size(d), "an index within the input");
    if (!expect((x.size(dim) != 0) | (index.numel() == 0), Fault::Index)) {
      fail<IndexError>("cannot index into dimension {} of {}, which is empty.", dim, x.sizes());
    }
    return type_like(type_of(x), x.dtype());
  }

  static void lower(Lowering& loop, const Tensor& x, int64_t dim, const Tensor& index,
                    const Tensor& source, Reduction reduction, bool include_self) {
    const auto write = [&](std::optional<Reduction> combine, bool writes_one) {
      loop.write({index.sizes(), dim, combine}, [=](Lowering& inner, const Index& at) {
        const Expr value = inner.load(source, at);
        Lowering::Store store = {at, writes_one ? like(value, 1) : value};
        store.at[dim] = inner.builder().bind(inner.load(index, at), x.size(dim));
        return store;
      });
    };
    loop.start_from(x);
    // An extreme may start from any of its terms.
    if (!include_self) write({}, reduction == Reduction::Mul);
    write(reduction_on(x.dtype(), reduction), false);
  }

  struct Call {
    int64_t dim;
    Reduction reduction;
    bool include_self;
  };

  /// Equal extremes share the gradient.
  static Results extreme_gradients(const Call& c, const Tensor& grad, const Tensor& x,
                                   const Tensor& index, const Tensor& source, const Tensor& y) {
    const Tensor keeps = to(x == y, grad.dtype());
    const Tensor wins = to(source == gather(y, c.dim, index), grad.dtype());
    const Tensor shares = grad / scatter_add(keeps, c.dim, index, wins);
    return {keeps * shares, wins * gather(shares, c.dim, index)};
  }

  /// A factor's gradient is the product of the others, which division gives unless it is zero.
  static Results product_gradients(const Call& c, const Tensor& grad, const Tensor& x,
                                   const Tensor& index, const Tensor& source, const Tensor& y) {
    const auto product = [&](const Tensor& start, const Tensor& factors) {
      return call<ScatterCombine>(start, c.dim, index, factors, c.reduction, c.include_self);
    };
    const auto selected = [&](const Tensor& values) { return gather(values, c.dim, index); };
    const Tensor is_zero = source == 0;
    const Tensor zero_counts =
        scatter_add(zeros(x.sizes(), DType::Int64), c.dim, index, to(is_zero, DType::Int64));
    const Tensor nonzero_factors = where(is_zero, 1, source);
    const Tensor is_only_zero = is_zero & (selected(zero_counts) == 1);
    return {grad * product(ones_like(x), source),
            where(is_only_zero, selected(grad * product(x, nonzero_factors)),
                  selected(grad * y) / nonzero_factors)};
  }

  static void vjp(Tape& tape, const Tensor& x, int64_t dim, const Tensor& index,
                  const Tensor& source, Reduction reduction, bool include_self) {
    const auto rule = [c = Call{dim, reduction, include_self}](
                          const Results& grads, std::span<const bool>, Arguments saved) {
      if (!grads[0].defined()) return Results(2);
      const Tensor& positions = saved[1].tensor();
      Results both = (c.reduction == Reduction::Mul ? product_gradients : extreme_gradients)(
          c, grads[0], saved[0].tensor(), positions, saved[2].tensor(), saved[3].tensor());
      if (!c.include_self) both[0] = scatter(both[0], c.dim, positions, 0);
      return both;
    };
    tape.gradients({x, source}, rule, {x, index, source, tape.result()});
  }
};

Tensor scatter_sum_or_mean(const Tensor& x, int64_t dim, const Tensor& index, const Tensor& source,
                           bool is_mean, bool include_self) {
  const auto total = [&](const Tensor& start, const Tensor& terms) {
    return scatter_add(include_self ? start : scatter(start, dim, index, 0), dim, index, terms);
  };
  Tensor sums = total(x, source);
  if (!is_mean) return sums;
  const Tensor counts = total(ones(x.sizes(), DType::Int64), ones(index.sizes(), DType::Int64));
  return div(sums, counts, is_floating(x.dtype()) ? Rounding::None : Rounding::Floor);
}

Tensor scatter_combined(const Tensor& x, int64_t dim, const Tensor& index, Tensor source,
                        Reduction reduction, bool include_self) {
  check_rank(index, "the index", x.dim(), x.dim());
  check_rank(source, "the source", x.dim(), x.dim());
  for (int64_t d = 0; d < x.dim(); ++d) {
    if (d != dim && !expect(index.size(d) <= x.size(d))) {
      fail<ShapeError>("the index {} is larger than the input {} in dimension {}.", index.sizes(),
                       x.sizes(), d);
    }
    if (!always(source.size(d) == index.size(d))) source = narrow(source, d, 0, index.size(d));
  }
  return call<ScatterCombine>(contiguous(x), dim, checked_index(index, x.size(dim)), source,
                              reduction, include_self);
}

Tensor scatter_reduce(const Tensor& x, int64_t dim, const Tensor& index, const Tensor& source,
                      std::string_view kind, bool include_self) {
  check_same_dtype(x, "the input", source, "the source");
  dim = wrap_dim(dim, x.dim());
  const Tensor start = with_rank(widen(x), 1);
  const Tensor at = with_rank(index, 1);
  const Tensor terms = with_rank(widen(source), 1);
  Tensor result;
  if (kind == "sum" || kind == "mean") {
    result = scatter_sum_or_mean(start, dim, at, terms, kind == "mean", include_self);
  } else if (kind == "prod" || kind == "amax" || kind == "amin") {
    const Reduction extreme = kind == "amax" ? Reduction::Max : Reduction::Min;
    result = scatter_combined(start, dim, at, terms, kind == "prod" ? Reduction::Mul : extreme,
                              include_self);
  } else {
    fail<ValueError>("reduce is '{}', but must be sum, prod, mean, amax or amin.", kind);
  }
  return to(x.dim() == 0 ? squeeze(result, 0) : result, x.dtype());
}

Tensor scatter_by_older_name(const Tensor& x, int64_t dim, const Tensor& index,
                             const Operand& source, std::string_view kind) {
  if (kind != "add" && kind != "multiply") {
    fail<ValueError>("reduce is '{}', but must be add or multiply.", kind);
  }
  const Tensor terms =
      source.is_tensor() ? source.tensor() : full(index.sizes(), source.scalar(), x.dtype());
  return scatter_reduce(x, dim, index, terms, kind == "add" ? "sum" : "prod", true);
}

/// The vector `values`, shaped to broadcast along `dim` of `x`.
Tensor along(const Tensor& values, const Tensor& x, int64_t dim) {
  if (x.dim() == 0) return reshape(values, {});
  return reshape(values, joined({values.numel()}, Shape(x.dim() - 1 - wrap_dim(dim, x.dim()), 1)));
}

Tensor index_reduce(const Tensor& x, int64_t dim, const Tensor& index, const Tensor& source,
                    std::string_view kind, bool include_self) {
  check_rank(index, "the index", 0, 1);
  Shape sizes = x.sizes();
  if (x.dim() > 0) sizes[wrap_dim(dim, x.dim())] = index.numel();
  if (source.dim() > 0 && !expect_equal(source.sizes(), sizes)) {
    fail<ShapeError>("the source is {}, but the index selects {}.", source.sizes(), sizes);
  }
  return scatter_reduce(x, dim, expand(along(index, x, dim), sizes), source, kind, include_self);
}

/// Through a mask, so that a position that repeats counts once in the gradient of `value`.
Tensor index_fill(const Tensor& x, int64_t dim, const Tensor& index, const Operand& value) {
  check_rank(index, "the index", 0, 1);
  const SymInt size = extent_of(x, wrap_dim(dim, x.dim()));
  const Tensor at = checked_index(flatten(index), size, IndexKind::FromEitherEnd);
  return masked_fill(x, along(scatter(zeros({size}, DType::Bool), 0, at, true), x, dim), value);
}

Tensor masked_scatter(const Tensor& x, const Tensor& mask, const Tensor& source) {
  check_same_dtype(x, "the input", source, "the source");
  const Tensors both = broadcast_tensors({x, mask});
  // Counting from 1 leaves a spare element for the positions that take none.
  const Tensor taken = where(both[1], view(cumsum(flatten(both[1]), 0), both[1].sizes()), 0);
  return contiguous(where(both[1], index(pad(flatten(source), {1, 0}), {taken}), both[0]));
}

Tensor take_flat(const Tensor& x, const Tensor& at) {
  return view(index(flatten(x), {checked_index(flatten(at), x.numel(), IndexKind::FromEitherEnd)}),
              at.sizes());
}

Tensor put_flat(const Tensor& x, const Tensor& at, const Tensor& source, bool accumulate) {
  const Tensor positions = checked_index(flatten(at), x.numel(), IndexKind::FromEitherEnd);
  return reshape(index_put(flatten(x), {positions}, reshape(source, positions.sizes()), accumulate),
                 x.sizes());
}

Tensor take_along_dim(const Tensor& x, const Tensor& at, OptionalDim along) {
  if (!along) return take_flat(x, flatten(at));
  check_rank(at, "the index", x.dim(), x.dim());
  const int64_t dim = wrap_dim(*along, x.dim());
  const Tensor positions = checked_index(at, extent_of(x, dim), IndexKind::FromEitherEnd);
  if (x.dim() == 0) return gather(x, 0, positions);
  Shape sizes = x.sizes();
  sizes[dim] = at.size(dim);
  sizes = broadcast_shapes(sizes, at.sizes());
  const Tensor spread = expand(positions, sizes);
  sizes[dim] = x.size(dim);
  return gather(expand(x, sizes), dim, spread);
}

Tensors nonzero_columns(const Tensor& x) { return unbind(nonzero(with_rank(x, 1)), 1); }

Tensor one_hot(const Tensor& x, SymInt classes) {
  if (always(classes == -1)) classes = item(amax(x)).to_int() + 1;
  return to(unsqueeze(checked_index(x, classes, IndexKind::Class), -1) == arange(classes),
            DType::Int64);
}

Tensor bincount(const Tensor& x, const Tensor& weights, const SymInt& least) {
  check_rank(x, "the input", 1, 1);
  const Tensor at = is_integer(x.dtype()) ? to(x, DType::Int64) : x;
  const SymInt bins = max(item(amax(pad(at, {1, 0}, -1))).to_int() + 1, least);
  const Tensor terms = !weights.defined()                  ? ones_like(at)
                       : weights.dtype() == DType::Float32 ? weights
                                                           : to(weights, DType::Float64);
  return index_add(zeros({bins}, terms.dtype()), 0, at, terms);
}

enum class BagMode : uint8_t { Sum, Mean, Max };

/// For each bag and feature, the first of the `rows` that is largest, or their number if none is.
Tensor largest_rows(const Tensor& rows, const Tensor& bags, const Shape& sizes) {
  const Tensor at = expand(unsqueeze(bags, 1), rows.sizes());
  const Tensor peaks = scatter_reduce(zeros(sizes, rows.dtype()), 0, at, rows, "amax", false);
  const Tensor candidates =
      where((rows == gather(peaks, 0, at)) | isnan(rows), positions_along(rows, 0), rows.size(0));
  return scatter_reduce(full(sizes, rows.size(0), DType::Int64), 0, at, candidates, "amin", true);
}

/// Gives the bags' values, each index's bag, the bags' sizes, and the rows of their maxima.
Tensors embedding_bag(const Tensor& weight, const Tensor& indices, const Tensor& offsets,
                      bool scale_grad_by_freq, BagMode mode, bool /*sparse*/, const Tensor& factors,
                      bool include_last_offset, const std::optional<SymInt>& padding_row) {
  if (scale_grad_by_freq) fail<ValueError>("scale_grad_by_freq is unsupported.");
  if (mode > BagMode::Max) fail<ValueError>("the mode must be 0 (sum), 1 (mean) or 2 (max).");
  if (factors.defined() && mode != BagMode::Sum) fail<ValueError>("only sums take weights.");
  check_rank(indices, "the tensor of indices", 1, 1);
  check_rank(offsets, "the tensor of offsets", 1, 1);
  const SymInt count = offsets.size(0) - int{include_last_offset};
  const Tensor owners = insertion_points(offsets, arange(indices.size(0)), true) - 1;
  // One more bag takes what belongs to none.
  const Tensor bags = padding_row ? where(indices == *padding_row, count, owners) : owners;
  const auto kept = [&](const Tensor& all) { return narrow(all, 0, 0, count); };
  Tensor rows = widen(embedding(weight, indices));
  if (factors.defined()) rows = rows * view(factors, {indices.size(0), 1});
  const Shape sizes = {count + 1, weight.size(1)};
  const Tensor lengths =
      kept(index_add(zeros({count + 1}, DType::Int64), 0, bags, ones_like(bags)));
  if (mode == BagMode::Max) {
    const Tensor chosen = kept(largest_rows(detach(rows), bags, sizes));
    return {to(gather(pad(rows, {0, 0, 0, 1}), 0, chosen), weight.dtype()), owners, lengths,
            index(pad(indices, {0, 1}), {chosen})};
  }
  Tensor totals = kept(index_add(zeros(sizes, rows.dtype()), 0, bags, rows));
  if (mode == BagMode::Mean) totals = totals / unsqueeze(clamp(lengths, 1), 1);
  return {converted(totals, weight.dtype(), true, {}), owners, lengths, zeros_like(lengths)};
}

Tensor embedding_dense_backward(const Tensor& grad, const Tensor& indices, const SymInt& rows,
                                const SymInt& padding_row, bool scale_grad_by_freq) {
  const Tensor at = flatten(indices);
  Tensor terms = reshape(widen(grad), {at.size(0), grad.size(-1)});
  if (scale_grad_by_freq) {
    const Tensor counts = index_add(zeros({rows}, at.dtype()), 0, at, ones_like(at));
    terms = terms / unsqueeze(index_select(counts, 0, at), 1);
  }
  terms = where(unsqueeze(at == padding_row, 1), 0, terms);
  return to(index_add(zeros({rows, grad.size(-1)}, terms.dtype()), 0, at, terms), grad.dtype());
}

void add_embeddings(Catalog& catalog) {
  catalog.add(
      "aten::embedding_bag.padding_idx(Tensor weight, Tensor indices, Tensor offsets, "
      "bool scale_grad_by_freq=False, int mode=0, bool sparse=False, "
      "Tensor? per_sample_weights=None, bool include_last_offset=False, int? padding_idx=None) "
      "-> (Tensor, Tensor, Tensor, Tensor)",
      [](const Tensor& weight, const Tensor& indices, const Tensor& offsets, bool scale,
         BagMode mode, bool sparse, const Tensor& factors, bool include_last,
         std::optional<SymInt> padding) {
        if (padding && *padding < 0) *padding += weight.size(0);
        return embedding_bag(weight, indices, offsets, scale, mode, sparse, factors, include_last,
                             padding);
      });
  catalog.add(
      "aten::_embedding_bag(Tensor weight, Tensor indices, Tensor offsets, "
      "bool scale_grad_by_freq=False, int mode=0, bool sparse=False, "
      "Tensor? per_sample_weights=None, bool include_last_offset=False, int padding_idx=-1) "
      "-> (Tensor, Tensor, Tensor, Tensor)",
      embedding_bag);
  catalog.add(
      "aten::embedding_dense_backward(Tensor grad_output, Tensor indices, SymInt num_weights, "
      "SymInt padding_idx, bool scale_grad_by_freq) -> Tensor",
      embedding_dense_backward);
}

}  // namespace

void add_scattering(Catalog& catalog) {
  constexpr InPlace too = InPlace::Too;
  catalog.registry().add<ScatterCombine>();
  catalog.add("aten::scatter.value(Tensor self, int dim, Tensor index, Scalar value) -> Tensor",
              scatter, too);
  catalog.add(
      "aten::scatter.reduce(Tensor self, int dim, Tensor index, Tensor src, *, str reduce) "
      "-> Tensor",
      scatter_by_older_name, too);
  catalog.add(
      "aten::scatter.value_reduce(Tensor self, int dim, Tensor index, Scalar value, *, str reduce) "
      "-> Tensor",
      scatter_by_older_name, too);
  catalog.add(
      "aten::scatter_reduce.two(Tensor self, int dim, Tensor index, Tensor src, str reduce, *, "
      "bool include_self=True) -> Tensor",
      scatter_reduce, too);
  catalog.add(
      "aten::index_reduce(Tensor self, int dim, Tensor index, Tensor source, str reduce, *, "
      "bool include_self=True) -> Tensor",
      index_reduce, too);
  catalog.add(
      "aten::index_fill.int_Tensor(Tensor self, int dim, Tensor index, Tensor value) -> Tensor",
      index_fill, too);
  catalog.add("aten::masked_scatter(Tensor self, Tensor mask, Tensor source) -> Tensor",
              masked_scatter, too);
  catalog.add("aten::take(Tensor self, Tensor index) -> Tensor", take_flat);
  catalog.add(
      "aten::put(Tensor self, Tensor index, Tensor source, bool accumulate=False) -> Tensor",
      put_flat, too);
  catalog.add("aten::take_along_dim(Tensor self, Tensor indices, int? dim=None) -> Tensor",
              take_along_dim);
  catalog.add("aten::one_hot(Tensor self, int num_classes=-1) -> Tensor", one_hot);
  catalog.add("aten::bincount(Tensor self, Tensor? weights=None, SymInt minlength=0) -> Tensor",
              bincount);
  catalog.add("aten::nonzero_numpy(Tensor self) -> Tensor[]", nonzero_columns);
  catalog.add("aten::where(Tensor condition) -> Tensor[]", nonzero_columns);
  add_embeddings(catalog);
}

}  // namespace taper::detail::by_name
