// Writes that combine the values which meet at one position.

#include "taper/ops/indexing/scatter_reduce.h"
#include "taper/ops/catalog.h"
#include "taper/ops/indexing/selection.h"
#include "taper/ops/preconditions.h"
#include "taper/ops/reduction/reduced_dims.h"

namespace taper {
using namespace detail;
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

Tensor bincount(const Tensor& x, const Tensor& weights, const SymInt& least) {
  check_rank(x, "the input", 1, 1);
  const Tensor at = is_integer(x.dtype()) ? to(x, DType::Int64) : x;
  const SymInt bins = max(item(amax(pad(at, {1, 0}, -1))).to_int() + 1, least);
  const Tensor terms = !weights.defined()                  ? ones_like(at)
                       : weights.dtype() == DType::Float32 ? weights
                                                           : to(weights, DType::Float64);
  return index_add(zeros({bins}, terms.dtype()), 0, at, terms);
}

}  // namespace

Tensor detail::scatter_reduce(const Tensor& x, int64_t dim, const Tensor& index,
                              const Tensor& source, std::string_view kind, bool include_self) {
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

void detail::register_scatter_reduce(Registry& registry) {
  registry.add<ScatterCombine>();

  Catalog catalog(registry);
  constexpr InPlace too = InPlace::Too;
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
  catalog.add("aten::bincount(Tensor self, Tensor? weights=None, SymInt minlength=0) -> Tensor",
              bincount, {.default_dtype = DefaultDType::Never});
}

}  // namespace taper
