// What follows from the order of elements: medians, quantiles, searches and running extremes.

#include <algorithm>
#include <cmath>

#include "taper/ops/catalog.h"
#include "taper/ops/preconditions.h"
#include "taper/ops/reduction/reduced_dims.h"

namespace taper::detail::by_name {
namespace {

Tensors listed(const ValuesAndIndices& pair) { return {pair.values, pair.indices}; }

Tensor searchsorted(const Tensor& sequence, const Operand& values, bool out_int32, bool right,
                    std::optional<std::string_view> side, const Tensor& sorter) {
  if (side && side != "right" && (side != "left" || right)) {
    fail<ValueError>("side is '{}', but must be 'right', or 'left' without right=True.", *side);
  }
  const DType dtype = Operands(sequence, values).common_dtype();
  const Tensor wanted =
      values.is_tensor() ? values.tensor() : scalar_tensor(values.scalar(), dtype);
  const Tensor sorted = sorter.defined() ? gather(sequence, -1, sorter) : sequence;
  return to(insertion_points(sorted, wanted, right || side == "right"),
            out_int32 ? DType::Int32 : DType::Int64);
}

Tensor isin(const Operand& elements, const Operand& tests, bool /*assume_unique*/, bool invert) {
  const Operand spread = elements.is_tensor() ? unsqueeze(elements.tensor(), -1) : elements;
  const Tensor found = any(eq(spread, tests.is_tensor() ? flatten(tests.tensor()) : tests), -1);
  return invert ? ~found : found;
}

/// The elements of `x` at `positions`, which has size 1 along `dim`, and those positions.
Tensors picked(const Tensor& x, int64_t dim, const Tensor& positions, KeepDim keepdim) {
  const Tensor values = gather(x, dim, positions);
  if (keepdim == KeepDim::Yes) return {values, positions};
  return {squeeze(values, dim), squeeze(positions, dim)};
}

/// The lower of the two middle elements. Unless NaN is skipped, the first NaN is the median.
template <bool skips_nan>
Tensors median_along(const Tensor& x, int64_t dim, KeepDim keepdim) {
  ReducedDims(x, dim, keepdim).check_not_empty();
  const Tensor numbers = sum(~isnan(x), dim, KeepDim::Yes);
  Tensor rank = floor_divide(clamp(numbers - 1, 0), 2);
  if (!skips_nan) rank = where(numbers < extent_of(x, dim), numbers, rank);
  return picked(x, dim, gather(argsort(x, dim), dim, rank), keepdim);
}

template <bool skips_nan>
struct MedianOfAll {
  static constexpr std::string_view schema =
      skips_nan ? std::string_view("aten::nanmedian(Tensor self) -> Tensor")
                : std::string_view("aten::median(Tensor self) -> Tensor");
  static Tensor body(const Tensor& x) {
    // The median of nothing is NaN.
    const Tensor filler = to(full({1 - min(x.numel(), 1)}, not_a_number), x.dtype());
    return median_along<skips_nan>(cat({flatten(x), filler}), 0, KeepDim::No).front();
  }
  /// Equal elements share the gradient.
  static Tensor backward(const Tensor& grad, const Tensor& x, const Tensor& y) {
    const Tensor chosen = (x == y) | (isnan(x) & isnan(y));
    return where(chosen, grad / sum(chosen), 0);
  }
  static void vjp(Tape& tape, const Tensor& x) { tape.gradient(x, backward, x, tape.result()); }
};

Tensors kthvalue(const Tensor& x, const SymInt& k, int64_t dim, KeepDim keepdim) {
  if (!expect(k >= 1, Fault::Index)) fail<IndexError>("k is {}, but counts from 1.", k);
  const Tensor smallest = topk(detach(x), k, dim, Order::Ascending).indices;
  return picked(x, dim, x.dim() == 0 ? smallest : fresh(narrow(smallest, dim, k - 1, 1)), keepdim);
}

/// The elements of the sorted `rows` at fractional `ranks`.
Tensor at_ranks(const Tensor& rows, const Tensor& ranks, std::string_view interpolation) {
  const auto at = [&](const Tensor& whole) { return gather(rows, -1, to(whole, DType::Int64)); };
  if (interpolation == "lower") return at(floor(ranks));
  if (interpolation == "higher") return at(ceil(ranks));
  if (interpolation == "nearest") return at(round(ranks));
  const Tensor below = at(floor(ranks));
  if (interpolation == "midpoint") return lerp(below, at(ceil(ranks)), 0.5);
  if (interpolation == "linear") return lerp(below, at(ceil(ranks)), frac(ranks));
  fail<ValueError>("interpolation is '{}', but must be linear, lower, higher, midpoint or nearest.",
                   interpolation);
}

template <bool skips_nan>
Tensor quantile(const Tensor& x, const Operand& q, OptionalDim dim, KeepDim keepdim,
                std::string_view interpolation) {
  check_floating(x);
  const Tensor levels = widen_to(q, x.dtype());
  check_rank(levels, "q", 0, 1);
  require((levels >= 0) & (levels <= 1), Requirement::UnitInterval);
  const ReducedDims reduced(x, dim ? Dims(*dim) : Dims(), keepdim);
  reduced.check_not_empty();
  const Tensor rows = sort(widen(dim ? with_rank(movedim(x, *dim, -1), 1) : flatten(x))).values;
  const Tensor numbers = sum(~isnan(rows), -1, KeepDim::Yes);
  Tensor ranks = flatten(levels) * clamp(numbers - 1, 0);
  if (!skips_nan) ranks = where(numbers < rows.size(-1), rows.size(-1) - 1, ranks);
  const Tensor values = movedim(at_ranks(rows, ranks, interpolation), -1, 0);
  return to(reshape(values, joined(levels.sizes(), reduced.result_sizes())), x.dtype());
}

template <bool skips_nan>
void add_medians(Catalog& catalog) {
  const std::string name = skips_nan ? "aten::nan" : "aten::";
  catalog.registry().add<MedianOfAll<skips_nan>>();
  catalog.add(name +
                  "median.dim(Tensor self, int dim, bool keepdim=False) "
                  "-> (Tensor values, Tensor indices)",
              median_along<skips_nan>);
  catalog.add(name +
                  "quantile(Tensor self, Tensor q, int? dim=None, bool keepdim=False, *, "
                  "str interpolation=\"linear\") -> Tensor",
              quantile<skips_nan>);
}

/// The largest or smallest element so far along a wrapped dimension.
struct RunningExtreme {
  static constexpr std::string_view schema =
      "prims::running_extreme(Tensor self, int dim, int reduction) -> Tensor";
  static constexpr Form form = Form::Write;
  static constexpr bool differentiable = false;

  static TensorType infer(const Tensor& x, int64_t dim, loop::Reduction reduction) {
    need_dim(x, dim);
    need(reduction == loop::Reduction::Min || reduction == loop::Reduction::Max, "an extreme");
    return contiguous_type(x.dtype(), x.sizes());
  }
  static void lower(Lowering& loop, const Tensor& x, int64_t dim, loop::Reduction reduction) {
    loop.write({.extents = x.sizes(), .serial = dim}, [=](Lowering& inner, const Index& at) {
      const Expr value = cast(inner.load(x, at), compute_dtype(x.dtype()));
      return Lowering::Store{at, cast(inner.scan(reduction, value), x.dtype())};
    });
  }
};

/// The last of equal extremes gives the index and takes the gradient.
template <loop::Reduction reduction>
Tensors running_extreme(const Tensor& x, int64_t dim) {
  dim = wrap_dim(dim, x.dim());
  if (x.dim() == 0) return {clone(x), zeros({}, DType::Int64)};
  const Tensor sets_record = (x == call<RunningExtreme>(detach(x), dim, reduction)) | isnan(x);
  const Tensor positions = call<RunningExtreme>(where(sets_record, positions_along(x, dim), 0), dim,
                                                loop::Reduction::Max);
  return {gather(x, dim, positions), positions};
}

/// Along the last dimension of a float64 tensor.
struct RunningLogSum {
  static constexpr std::string_view schema = "prims::running_log_sum(Tensor rows) -> Tensor";
  static constexpr Form form = Form::Host;

  static TensorTypes infer(const Tensor& rows) {
    need_dim(rows, 0);
    return {contiguous_type(DType::Float64, rows.sizes())};
  }
  static void run(const Results& results, const Tensor& rows) {
    auto* const out = results.front().data_ptr<double>();
    const int64_t length = rows.size(-1).value();
    for (int64_t i = 0; const double term : rows.to_vector<double>()) {
      const double total = i % length == 0 ? -infinity : out[i - 1];
      const double gap = term == total ? 0 : std::abs(term - total);
      out[i++] = std::max(term, total) + std::log1p(std::exp(-gap));
    }
  }
  static void vjp(Tape& tape, const Tensor& x);
};

/// The same for any floating dtype, in which the gradient takes its steps.
struct RowLogSums {
  static constexpr std::string_view schema = "prims::row_log_sums(Tensor rows) -> Tensor";

  static Tensor body(const Tensor& rows) {
    return to(call<RunningLogSum>(to(rows, DType::Float64)).front(), rows.dtype());
  }
  /// Sums in logarithms too, the positive and the negative terms apart.
  static Tensor backward(const Tensor& grad, const Tensor& x, const Tensor& y) {
    const auto part = [&](const Tensor& terms) {
      const Tensor logs =
          where(terms > 0, log(where(terms > 0, terms, 1)), -largest_finite(y.dtype()));
      return exp(flip(call<RowLogSums>(flip(logs - y, -1)), -1) + x);
    };
    return part(grad) - part(-grad);
  }
  static void vjp(Tape& tape, const Tensor& x) { tape.gradient(x, backward, x, tape.result()); }
};

void RunningLogSum::vjp(Tape& tape, const Tensor& x) { RowLogSums::vjp(tape, x); }

Tensor logcumsumexp(const Tensor& x, int64_t dim) {
  check_floating(x);
  const Tensor rows = transpose(with_rank(x, 1), dim, -1);
  return view(contiguous(transpose(call<RowLogSums>(rows), dim, -1)), x.sizes());
}

/// The first element of each run of equal ones, each element's run, and the runs' lengths.
Tensors runs_of(const Tensor& vector) {
  const Tensor differs = slice(vector, 0, 1) != slice(vector, 0, 0, -1);
  const Tensor starts_run = narrow(pad(differs, {1, 0}, true), 0, 0, vector.size(0));
  const Tensor starts = squeeze(nonzero(starts_run), 1);
  const Tensor ends = slice(pad(starts, {0, 1}, vector.size(0)), 0, 1);
  return {index_select(vector, 0, starts), cumsum(starts_run, 0) - 1, ends - starts};
}

Tensors unique_results(const Tensors& runs, const Shape& sizes, bool has_inverse, bool has_counts) {
  return {runs[0], has_inverse ? view(runs[1], sizes) : zeros({0}, DType::Int64),
          has_counts ? runs[2] : zeros({0}, DType::Int64)};
}

Tensors unique_sorted(const Tensor& x, bool /*sorted*/, bool has_inverse, bool has_counts) {
  const auto [values, origins] = sort(flatten(x));
  Tensors runs = runs_of(values);
  runs[1] = scatter(zeros_like(origins), 0, origins, runs[1]);
  return unique_results(runs, x.sizes(), has_inverse, has_counts);
}

Tensors unique_consecutive(const Tensor& x, bool has_inverse, bool has_counts, OptionalDim dim) {
  if (dim && x.dim() != 1) fail<ValueError>("comparing whole slices along dim is unsupported.");
  return unique_results(runs_of(flatten(x)), x.sizes(), has_inverse, has_counts);
}

void add_searches(Catalog& catalog) {
  catalog.add(
      "aten::searchsorted.Tensor(Tensor sorted_sequence, Tensor self, *, bool out_int32=False, "
      "bool right=False, str? side=None, Tensor? sorter=None) -> Tensor",
      searchsorted);
  catalog.add(
      "aten::bucketize.Tensor(Tensor self, Tensor boundaries, *, bool out_int32=False, "
      "bool right=False) -> Tensor",
      [](const Operand& values, const Tensor& boundaries, bool out_int32, bool right) {
        check_rank(boundaries, "the tensor of boundaries", 1, 1);
        return searchsorted(boundaries, values, out_int32, right, {}, {});
      });
  const auto add_isin = [&](std::string_view start) {
    catalog.add(
        fmt::format("aten::isin.{}, *, bool assume_unique=False, bool invert=False) -> Tensor",
                    start),
        isin);
  };
  add_isin("Tensor_Tensor(Tensor elements, Tensor test_elements");
  add_isin("Tensor_Scalar(Tensor elements, Scalar test_element");
  add_isin("Scalar_Tensor(Scalar element, Tensor test_elements");
  catalog.add(
      "aten::_unique2(Tensor self, bool sorted=True, bool return_inverse=False, "
      "bool return_counts=False) -> (Tensor, Tensor, Tensor)",
      unique_sorted);
  catalog.add(
      "aten::unique_consecutive(Tensor self, bool return_inverse=False, bool return_counts=False, "
      "int? dim=None) -> (Tensor, Tensor, Tensor)",
      unique_consecutive);
}

}  // namespace

void add_order(Catalog& catalog) {
  catalog.add(
      "aten::sort.stable(Tensor self, *, bool? stable, int dim=-1, bool descending=False) "
      "-> (Tensor values, Tensor indices)",
      [](const Tensor& x, std::optional<bool>, int64_t dim, Order order) {
        return listed(sort(x, dim, order));
      });
  catalog.add(
      "aten::argsort.stable(Tensor self, *, bool stable, int dim=-1, bool descending=False) "
      "-> Tensor",
      [](const Tensor& x, bool, int64_t dim, Order order) { return argsort(x, dim, order); });
  catalog.add("aten::msort(Tensor self) -> Tensor",
              [](const Tensor& x) { return sort(x, 0).values; });
  catalog.add("aten::randperm(SymInt n, *, ScalarType? dtype=4) -> Tensor",
              [](const SymInt& count, OptionalDType dtype) {
                check_fits(count - 1, dtype.value_or(DType::Int64));
                return to(argsort(rand({count}, DType::Float64)), dtype.value_or(DType::Int64));
              });
  catalog.add(
      "aten::kthvalue(Tensor self, SymInt k, int dim=-1, bool keepdim=False) "
      "-> (Tensor values, Tensor indices)",
      kthvalue);
  add_medians<false>(catalog);
  add_medians<true>(catalog);
  catalog.registry().add<RunningExtreme, RunningLogSum, RowLogSums>();
  catalog.add("aten::cummax(Tensor self, int dim) -> (Tensor values, Tensor indices)",
              running_extreme<loop::Reduction::Max>);
  catalog.add("aten::cummin(Tensor self, int dim) -> (Tensor values, Tensor indices)",
              running_extreme<loop::Reduction::Min>);
  catalog.add("aten::logcumsumexp(Tensor self, int dim) -> Tensor", logcumsumexp);
  add_searches(catalog);
}

}  // namespace taper::detail::by_name
