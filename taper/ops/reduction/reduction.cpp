#include "taper/ops/reduction/reduction.h"

#include "taper/ops/catalog.h"
#include "taper/ops/preconditions.h"
#include "taper/ops/reduction/reduced_dims.h"

namespace taper {
using namespace detail;
namespace {

using loop::Reduction;

struct Sum {
  static constexpr std::string_view schema =
      "aten::sum.dim_IntList(Tensor self, int[1]? dim, bool keepdim=False, *, "
      "ScalarType? dtype=None) -> Tensor";
  static constexpr OperatorTraits traits = {.kind = OpKind::Sum, .linearity = Linearity::Linear};
  static constexpr Form form = Form::Reduce;

  static TensorType infer(const Tensor& x, const OptionalDims& dims, KeepDim keepdim,
                          OptionalDType dtype) {
    const ReducedDims reduced(x, dims.value_or(Dims()), keepdim);
    return contiguous_type(total_dtype(x, dtype), reduced.result_sizes());
  }

  static void vjp(Tape& tape, const Tensor& x, const OptionalDims& dims, KeepDim keepdim,
                  OptionalDType /*dtype*/) {
    tape.gradient(x, [reduced = ReducedDims(x, dims.value_or(Dims()), keepdim), sizes = x.sizes()](
                         const Tensor& grad) { return expand(reduced.restore(grad), sizes); });
  }

  static Expr lower(Lowering& loop, const Index& at, const Tensor& x, const OptionalDims& dims,
                    KeepDim keepdim, OptionalDType /*dtype*/) {
    return ReducedDims(x, dims.value_or(Dims()), keepdim).reduce(loop, at, x, Reduction::Add);
  }
};

struct Prod {
  static constexpr std::string_view schema =
      "aten::prod.dim_int(Tensor self, int dim, bool keepdim=False, *, ScalarType? dtype=None) "
      "-> Tensor";
  static constexpr OperatorTraits traits = {.autocast = CastPolicy::Widen};
  static constexpr Form form = Form::Reduce;

  static TensorType infer(const Tensor& x, int64_t dim, KeepDim keepdim, OptionalDType dtype) {
    return Sum::infer(x, dim, keepdim, dtype);
  }

  /// For each element, the product of the others. Dividing the whole would fail on zeros.
  static Tensor others(const Tensor& x, int64_t dim) {
    const auto before = [](const Tensor& rows) { return cumprod(pad(rows, {1, -1}, 1), -1); };
    const Tensor rows = transpose(x, dim, -1);
    return transpose(before(rows) * flip(before(flip(rows, -1)), -1), dim, -1);
  }

  static Tensor backward(const Tensor& grad, const Tensor& x, int64_t dim, KeepDim keepdim) {
    if (x.dim() == 0) return grad;
    return ReducedDims(x, dim, keepdim).restore(grad) * others(widen(x), dim);
  }

  static void vjp(Tape& tape, const Tensor& x, int64_t dim, KeepDim keepdim,
                  OptionalDType /*dtype*/) {
    tape.gradient(x, backward, x, dim, keepdim);
  }

  static Expr lower(Lowering& loop, const Index& at, const Tensor& x, int64_t dim, KeepDim keepdim,
                    OptionalDType /*dtype*/) {
    return ReducedDims(x, dim, keepdim).reduce(loop, at, x, Reduction::Mul);
  }
};

struct ProdOfAll {
  static constexpr std::string_view schema =
      "aten::prod(Tensor self, *, ScalarType? dtype=None) -> Tensor";
  static constexpr OperatorTraits traits = {.autocast = CastPolicy::Widen};
  static Tensor body(const Tensor& x, OptionalDType dtype) {
    return prod(flatten(x), 0, KeepDim::No, dtype);
  }
};

/// Unlike other reductions, these reduce nothing if given an empty list.
template <Tensor (*combine)(const Tensor&, const Dims&, KeepDim, OptionalDType)>
struct Truth {
  static Tensor body(const Tensor& x, const OptionalDims& dims, KeepDim keepdim) {
    const Tensor truth =
        dims && dims->empty() ? x != 0 : combine(x, dims.value_or(Dims()), keepdim, DType::Bool);
    return x.dtype() == DType::UInt8 ? to(truth, DType::UInt8) : truth;
  }
};

struct Any : Truth<sum> {
  static constexpr std::string_view schema =
      "aten::any.dims(Tensor self, int[]? dim=None, bool keepdim=False) -> Tensor";
  static constexpr OperatorTraits traits = {.kind = OpKind::AnyOrAll};
};

Tensor none_is_zero(const Tensor& x, const Dims& dims, KeepDim keepdim, OptionalDType dtype) {
  return ~sum(logical_not(x), dims, keepdim, dtype);
}

struct All : Truth<none_is_zero> {
  static constexpr std::string_view schema =
      "aten::all.dims(Tensor self, int[]? dim=None, bool keepdim=False) -> Tensor";
  static constexpr OperatorTraits traits = {.kind = OpKind::AnyOrAll};
};

/// Where `x` attains `extreme`, which is NaN if any element is.
Tensor attains(const Tensor& x, const Tensor& extreme) {
  return is_floating(x.dtype()) ? (x == extreme) | isnan(x) : x == extreme;
}

template <Reduction reduction>
struct Extreme {
  static constexpr Form form = Form::Reduce;

  static TensorType infer(const Tensor& x, const Dims& dims, KeepDim keepdim) {
    const ReducedDims reduced(x, dims, keepdim);
    reduced.check_not_empty();
    return contiguous_type(x.dtype(), reduced.result_sizes());
  }

  static Tensor backward(const Tensor& grad, const Tensor& x, const Tensor& y, const Dims& dims,
                         KeepDim keepdim) {
    const ReducedDims reduced(x, dims, keepdim);
    const Tensor chosen = attains(x, reduced.restore(y));
    return where(chosen, reduced.restore(grad) / sum(chosen, dims, KeepDim::Yes), 0);
  }

  static void vjp(Tape& tape, const Tensor& x, const Dims& dims, KeepDim keepdim) {
    tape.gradient(x, backward, x, tape.result(), dims, keepdim);
  }

  static Expr lower(Lowering& loop, const Index& at, const Tensor& x, const Dims& dims,
                    KeepDim keepdim) {
    return ReducedDims(x, dims, keepdim).reduce(loop, at, x, reduction);
  }
};

struct Amax : Extreme<Reduction::Max> {
  static constexpr std::string_view schema =
      "aten::amax(Tensor self, int[1] dim=[], bool keepdim=False) -> Tensor";
  static constexpr OperatorTraits traits = {.kind = OpKind::Amax};
};

struct Amin : Extreme<Reduction::Min> {
  static constexpr std::string_view schema =
      "aten::amin(Tensor self, int[1] dim=[], bool keepdim=False) -> Tensor";
  static constexpr OperatorTraits traits = {.kind = OpKind::Amin};
};

struct Peak {
  static constexpr std::string_view schema =
      "prims::peak(Tensor self, int[] dim, bool keepdim) -> Tensor";
  static constexpr OperatorTraits traits = {.kind = OpKind::Peak};
  static constexpr Form form = Form::Reduce;
  static constexpr bool differentiable = false;

  static TensorType infer(const Tensor& x, const Dims& dims, KeepDim keepdim) {
    return contiguous_type(x.dtype(), ReducedDims(x, dims, keepdim).result_sizes());
  }

  static Expr lower(Lowering& loop, const Index& at, const Tensor& x, const Dims& dims,
                    KeepDim keepdim) {
    return Amax::lower(loop, at, x, dims, keepdim);
  }
};

struct MaxOfAll {
  static constexpr std::string_view schema = "aten::max(Tensor self) -> Tensor";
  static Tensor body(const Tensor& x) { return amax(x); }
};

struct MinOfAll {
  static constexpr std::string_view schema = "aten::min(Tensor self) -> Tensor";
  static Tensor body(const Tensor& x) { return amin(x); }
};

/// The first position along a wrapped dimension at which `x` attains `extreme`, which broadcasts to
/// it. Made of other operators, it would cost eager mode two int64 for each element.
struct FirstAttained {
  static constexpr std::string_view schema =
      "prims::first_attained(Tensor self, Tensor extreme, int dim, bool keepdim) -> Tensor";
  static constexpr OperatorTraits traits = {.kind = OpKind::FirstAttained};
  static constexpr Form form = Form::Reduce;
  static constexpr bool differentiable = false;

  static TensorType infer(const Tensor& x, const Tensor& extreme, int64_t dim, KeepDim keepdim) {
    if (x.dim() > 0) need_dim(x, dim);
    need_broadcast(extreme, x.sizes());
    return contiguous_type(DType::Int64, ReducedDims(x, dim, keepdim).result_sizes());
  }

  static Expr lower(Lowering& loop, const Index& at, const Tensor& x, const Tensor& extreme,
                    int64_t dim, KeepDim keepdim) {
    const Index source = ReducedDims(x, dim, keepdim).source_of(loop, at);
    const DType wide = compute_dtype(x.dtype());
    const Expr value = cast(loop.load(x, source), wide);
    Expr is_extreme = value == load_broadcast(loop, extreme, source, wide);
    if (is_floating(wide)) is_extreme = is_extreme | apply(Op::Ne, value, value);
    const Expr position = loop.builder().value(source.empty() ? 0 : source[dim], DType::Int64);
    return loop.reduce(Reduction::Min,
                       select(is_extreme, position, like(position, extent_of(x, dim))));
  }
};

template <class Values>
struct WithIndices {
  static std::array<Tensor, 2> body(const Tensor& x, int64_t dim, KeepDim keepdim) {
    dim = wrap_dim(dim, x.dim());
    const Tensor values = call<Values>(x, dim, keepdim);
    const Tensor extreme = ReducedDims(x, dim, keepdim).restore(values);
    return {values, call<FirstAttained>(x, extreme, dim, keepdim)};
  }

  static void vjp(Tape& tape, const Tensor& x, int64_t dim, KeepDim keepdim) {
    dim = wrap_dim(dim, x.dim());
    const auto backward = [reduced = ReducedDims(x, dim, keepdim), sizes = x.sizes(), dim](
                              const Tensor& grad, const Tensor& indices) {
      const Tensor spread = expand(reduced.restore(grad), sizes);
      return where(positions_along(spread, dim) == reduced.restore(indices), spread, 0);
    };
    tape.gradient(x, backward, tape.results()[1]);
  }
};

struct Max : WithIndices<Amax> {
  static constexpr std::string_view schema =
      "aten::max.dim(Tensor self, int dim, bool keepdim=False) -> (Tensor values, Tensor indices)";
};

struct Min : WithIndices<Amin> {
  static constexpr std::string_view schema =
      "aten::min.dim(Tensor self, int dim, bool keepdim=False) -> (Tensor values, Tensor indices)";
};

template <class Pair>
struct IndexOf {
  static Tensor body(const Tensor& x, std::optional<int64_t> dim, KeepDim keepdim) {
    if (dim) return call<Pair>(detach(x), *dim, keepdim)[1];
    const Tensor index = call<Pair>(flatten(detach(x)), 0, KeepDim::No)[1];
    return keepdim == KeepDim::Yes ? view(index, Shape(x.dim(), 1)) : index;
  }
};

struct Argmax : IndexOf<Max> {
  static constexpr std::string_view schema =
      "aten::argmax(Tensor self, int? dim=None, bool keepdim=False) -> Tensor";
};

struct Argmin : IndexOf<Min> {
  static constexpr std::string_view schema =
      "aten::argmin(Tensor self, int? dim=None, bool keepdim=False) -> Tensor";
};

OptionalDims none_if_empty(const Dims& dims) { return dims.empty() ? OptionalDims() : dims; }

template <Tensor (*truth)(const Tensor&, const Dims&, KeepDim)>
void add_truth(Catalog& catalog, std::string_view name) {
  catalog.add(fmt::format("aten::{}(Tensor self) -> Tensor", name),
              [](const Tensor& x) { return truth(x, {}, KeepDim::No); });
  catalog.add(fmt::format("aten::{}.dim(Tensor self, int dim, bool keepdim=False) -> Tensor", name),
              [](const Tensor& x, int64_t dim, KeepDim keepdim) { return truth(x, dim, keepdim); });
}

Dims one_or_all(OptionalDim dim) { return dim ? Dims(*dim) : Dims(); }

Tensor nansum(const Tensor& x, const OptionalDims& dims, KeepDim keepdim, OptionalDType dtype) {
  return sum(masked_fill(x, isnan(x), 0), dims.value_or(Dims()), keepdim, dtype);
}

Tensor sum_to_size(const Tensor& x, const Shape& sizes) {
  const int64_t added = x.dim() - std::ssize(sizes);
  if (added < 0) fail<ShapeError>("sizes {} do not broadcast to {}.", sizes, x.sizes());
  Dims dims = dim_range(0, added);
  for (int64_t d = added; d < x.dim(); ++d) {
    const SymBool is_kept = sizes[d - added] == x.size(d);
    if (surely(is_kept)) continue;
    if (surely(sizes[d - added] == 1)) {
      dims.push_back(d);
    } else if (!expect(is_kept)) {
      fail<ShapeError>("sizes {} do not broadcast to {}.", sizes, x.sizes());
    }
  }
  return dims.empty() ? x : view(sum(x, dims, KeepDim::Yes), sizes);
}

Tensor nanmean(const Tensor& x, const OptionalDims& dims, KeepDim keepdim, OptionalDType dtype) {
  check_floating(x);
  const Tensor input = to(x, dtype.value_or(x.dtype()));
  check_floating(input);
  const Tensor count = sum(~isnan(x), dims.value_or(Dims()), keepdim);
  return to(nansum(widen(input), dims, keepdim, {}) / count, input.dtype());
}

}  // namespace

Tensor sum(const Tensor& x, const Dims& dims, KeepDim keepdim, OptionalDType dtype) {
  return call<Sum>(x, dims, keepdim, dtype);
}

Tensor prod(const Tensor& x, std::optional<int64_t> dim, KeepDim keepdim, OptionalDType dtype) {
  if (dim) return call<Prod>(x, *dim, keepdim, dtype);
  const Tensor product = call<ProdOfAll>(x, dtype);
  return keepdim == KeepDim::Yes ? view(product, Shape(x.dim(), 1)) : product;
}

Tensor any(const Tensor& x, const Dims& dims, KeepDim keepdim) {
  return call<Any>(x, none_if_empty(dims), keepdim);
}
Tensor all(const Tensor& x, const Dims& dims, KeepDim keepdim) {
  return call<All>(x, none_if_empty(dims), keepdim);
}

Tensor amax(const Tensor& x, const Dims& dims, KeepDim keepdim) {
  return call<Amax>(x, dims, keepdim);
}
Tensor amin(const Tensor& x, const Dims& dims, KeepDim keepdim) {
  return call<Amin>(x, dims, keepdim);
}
Tensor max(const Tensor& x) { return call<MaxOfAll>(x); }
Tensor min(const Tensor& x) { return call<MinOfAll>(x); }

ValuesAndIndices max(const Tensor& x, int64_t dim, KeepDim keepdim) {
  const auto [values, indices] = call<Max>(x, dim, keepdim);
  return {.values = values, .indices = indices};
}

ValuesAndIndices min(const Tensor& x, int64_t dim, KeepDim keepdim) {
  const auto [values, indices] = call<Min>(x, dim, keepdim);
  return {.values = values, .indices = indices};
}

Tensor argmax(const Tensor& x, std::optional<int64_t> dim, KeepDim keepdim) {
  return call<Argmax>(x, dim, keepdim);
}
Tensor argmin(const Tensor& x, std::optional<int64_t> dim, KeepDim keepdim) {
  return call<Argmin>(x, dim, keepdim);
}

Tensor detail::peak_of(const Tensor& x, const Dims& dims, KeepDim keepdim) {
  return call<Peak>(x, dims, keepdim);
}

void detail::register_reduction(Registry& registry) {
  registry.add<Peak, FirstAttained>();
  registry.add<Sum, Prod, ProdOfAll, Any, All, Amax, Amin, MaxOfAll, MinOfAll, Max, Min, Argmax,
               Argmin>();

  Catalog catalog(registry);
  catalog.add("aten::sum(Tensor self, *, ScalarType? dtype=None) -> Tensor",
              [](const Tensor& x, OptionalDType dtype) { return sum(x, {}, KeepDim::No, dtype); });
  catalog.add(
      "aten::nansum(Tensor self, int[1]? dim=None, bool keepdim=False, *, ScalarType? dtype=None) "
      "-> Tensor",
      nansum);
  catalog.add("aten::sum_to_size(Tensor self, SymInt[] size) -> Tensor", sum_to_size);
  catalog.add("aten::trace(Tensor self) -> Tensor",
              [](const Tensor& x) {
                check_rank(x, "the input", 2, 2);
                return sum(diagonal(x));
              },
              {.autocast = CastPolicy::Widen});
  catalog.add("aten::count_nonzero(Tensor self, int? dim=None) -> Tensor",
              [](const Tensor& x, OptionalDim dim) { return sum(x != 0, one_or_all(dim)); });
  catalog.add("aten::count_nonzero.dim_IntList(Tensor self, int[] dim) -> Tensor",
              [](const Tensor& x, const Dims& dims) { return sum(x != 0, dims); });
  catalog.add(
      "aten::aminmax(Tensor self, *, int? dim=None, bool keepdim=False) "
      "-> (Tensor min, Tensor max)",
      [](const Tensor& x, OptionalDim dim, KeepDim keepdim) {
        return Tensors{amin(x, one_or_all(dim), keepdim), amax(x, one_or_all(dim), keepdim)};
      });
  add_truth<any>(catalog, "any");
  add_truth<all>(catalog, "all");
  catalog.add(
      "aten::nanmean(Tensor self, int[1]? dim=None, bool keepdim=False, *, ScalarType? dtype=None) "
      "-> Tensor",
      nanmean);
}

}  // namespace taper
