#include "taper/ops/reduction/histogram.h"

#include <cmath>

#include "taper/ops/catalog.h"
#include "taper/ops/named_call.h"
#include "taper/ops/reduction/search.h"
#include "taper/ops/requirement.h"

namespace taper {
using namespace detail;
namespace {

using GivenRange = std::optional<std::array<double, 2>>;
using OptionalFloats = std::optional<Floats>;

/// The outer edges of a histogram of the floating vector `values`, in its dtype. Equal ones move
/// apart, each by `margin`.
std::array<Tensor, 2> outer_edges(const Tensor& values, const GivenRange& range, double margin) {
  Tensor low;
  Tensor high;
  if (range) {
    const auto [first, last] = *range;
    if (!std::isfinite(first) || !std::isfinite(last) || first > last) {
      fail<ValueError>("the range [{}, {}] must be finite and ascending.", first, last);
    }
    low = scalar_tensor(first, DType::Float64);
    high = scalar_tensor(last, DType::Float64);
  } else {
    require(isfinite(values), Requirement::FiniteRange);
    // Without values, the padding makes it [0, 1].
    const Tensor least = to(amin(pad(values, {0, 1}, infinity)), DType::Float64);
    const Tensor most = to(amax(pad(values, {0, 1}, -infinity)), DType::Float64);
    low = where(least > most, 0, least);
    high = where(least > most, 1, most);
  }
  return {to(where(low == high, low - margin, low), values.dtype()),
          to(where(low == high, high + margin, high), values.dtype())};
}

void check_bin_count(const SymInt& bins) {
  if (!expect(bins > 0, Fault::Value)) fail<ValueError>("needs at least one bin, not {}.", bins);
}

/// The total of the `weights` at each of `count` positions, of those that are `inside`.
Tensor totals_at(const Tensor& positions, const Tensor& inside, const Tensor& weights,
                 const SymInt& count) {
  const Tensor terms = weights.defined() ? where(inside, weights, 0) : to(inside, DType::Int64);
  return index_add(zeros({count}, terms.dtype()), 0, clamp(positions, 0, count - 1), terms);
}

Tensor equal_bin_counts(const Tensor& x, int64_t bins, double least, double most) {
  check_bin_count(bins);
  // Models from a GPU count integers.
  const Tensor values = to(flatten(detach(x)), is_integer(x.dtype()) ? DType::Float64 : x.dtype());
  check_floating(values);
  const auto [low, high] =
      outer_edges(values, least == most ? GivenRange() : GivenRange({least, most}), 1);
  // Rounded step by step as in PyTorch, since that decides the bin of a value on an edge.
  const Tensor positions = to((values - low) * bins / (high - low), DType::Int64);
  return to(totals_at(positions, (values >= low) & (values <= high), {}, bins), x.dtype());
}

/// [points, coordinates].
Tensor points_of(const Tensor& x) {
  check_floating(x);
  check_rank(x, "the input", 2);
  return flatten(detach(x), 0, -2);
}

Tensors equal_bin_edges(const Tensor& x, const Shape& bins, const OptionalFloats& range,
                        const Tensor& /*weight*/, bool /*density*/) {
  const Tensor points = points_of(x);
  if (!expect(points.size(1) == std::ssize(bins)) || (range && range->size() != 2 * bins.size())) {
    fail<ValueError>("needs a number of bins, and two ends if any, for each of {} coordinates.",
                     points.size(1));
  }
  Tensors edges;
  for (int64_t d = 0; d < std::ssize(bins); ++d) {
    check_bin_count(bins[d]);
    const GivenRange ends =
        range ? GivenRange({(*range)[2 * d], (*range)[(2 * d) + 1]}) : GivenRange();
    const auto [low, high] = outer_edges(select(points, 1, d), ends, 0.5);
    const Tensor shares = linspace(0, 1, bins[d] + 1, DType::Float64);
    edges.push_back(to(lerp(to(low, DType::Float64), to(high, DType::Float64), shares), x.dtype()));
  }
  return edges;
}

Tensor counts_between(const Tensor& x, const Tensors& edges, const Tensor& weight, bool density) {
  const Tensor points = points_of(x);
  if (!expect(points.size(1) == std::ssize(edges))) {
    fail<ValueError>("needs edges for each of {} coordinates.", points.size(1));
  }
  if (weight.defined() && !expect_equal(weight.sizes(), sizes_between(x, 0, x.dim() - 1))) {
    fail<ShapeError>("the weight {} must have an element for each point.", weight.sizes());
  }
  Tensor positions = zeros({points.size(0)}, DType::Int64);
  Tensor inside = ones({points.size(0)}, DType::Bool);
  Tensor volumes = ones({}, x.dtype());
  Shape sizes;
  for (int64_t d = 0; d < std::ssize(edges); ++d) {
    check_rank(edges[d], "the tensor of edges", 1, 1);
    check_same_dtype(x, "the input", edges[d], "the tensor of edges");
    const Tensor ends = detach(edges[d]);
    const SymInt bins = ends.size(0) - 1;
    check_bin_count(bins);
    const Tensor values = select(points, 1, d);
    inside = inside & (values >= ends[0]) & (values <= ends[-1]);
    positions = (positions * bins) + clamp(insertion_points(ends, values, true) - 1, 0, bins - 1);
    volumes = unsqueeze(volumes, -1) * (narrow(ends, 0, 1, bins) - narrow(ends, 0, 0, bins));
    sizes.push_back(bins);
  }
  const Tensor terms = weight.defined() ? flatten(detach(weight)) : weight;
  const Tensor totals =
      to(view(totals_at(positions, inside, terms, numel(sizes)), sizes), x.dtype());
  return density ? totals / sum(totals) / volumes : totals;
}

Tensor counts_in_equal_bins(const Tensor& x, const Shape& bins, const OptionalFloats& range,
                            const Tensor& weight, bool density) {
  return counts_between(x, equal_bin_edges(x, bins, range, weight, density), weight, density);
}

Tensor as_points(const Tensor& x) { return unsqueeze(flatten(x), 1); }

Tensors histogram_between(const Tensor& x, const Tensor& edges, const Tensor& weight,
                          bool density) {
  const Tensor terms = weight.defined() ? flatten(weight) : weight;
  return {counts_between(as_points(x), {edges}, terms, density), clone(detach(edges))};
}

Tensors histogram_in_equal_bins(const Tensor& x, int64_t bins, const OptionalFloats& range,
                                const Tensor& weight, bool density) {
  const Tensors edges = equal_bin_edges(as_points(x), {bins}, range, weight, density);
  return histogram_between(x, edges.front(), weight, density);
}

Tensors most_frequent(const Tensor& x, int64_t dim, KeepDim keepdim) {
  dim = wrap_dim(dim, x.dim());
  if (x.dim() == 0) return {clone(x), zeros({}, DType::Int64)};
  const SymInt size = x.size(dim);
  if (!expect(size > 0, Fault::Index)) fail<IndexError>("dimension {} is empty.", dim);
  const auto [sorted, origins] = sort(transpose(detach(x), dim, -1));
  const Tensor differs = narrow(sorted, -1, 1, size - 1) != narrow(sorted, -1, 0, size - 1);
  const Tensor runs = cumsum(pad(differs, {1, 0}), -1);
  const Tensor lengths = scatter_add(zeros_like(runs), -1, runs, ones_like(runs));
  const Tensor last = gather(cumsum(lengths, -1), -1, argmax(lengths, -1, KeepDim::Yes)) - 1;
  const Tensor indices = contiguous(transpose(gather(origins, -1, last), dim, -1));
  const Tensor values = gather(x, dim, indices);
  if (keepdim == KeepDim::Yes) return {values, indices};
  return {squeeze(values, dim), squeeze(indices, dim)};
}

}  // namespace

Tensor histc(const Tensor& x, int64_t bins, double min, double max) {
  return call_aten("histc", {x, bins, min, max})[0];
}

Histogram histogram(const Tensor& x, const Tensor& bin_edges, const HistogramOptions& options) {
  const Results results =
      call_aten("histogram.bins_tensor", {x, bin_edges, options.weight, options.density});
  return {results[0], results[1]};
}

Histogram histogram(const Tensor& x, int64_t bins, GivenRange range,
                    const HistogramOptions& options) {
  const Argument ends = range ? Argument(Floats(range->begin(), range->end())) : Argument();
  const Results results =
      call_aten("histogram.bin_ct", {x, bins, ends, options.weight, options.density});
  return {results[0], results[1]};
}

ValuesAndIndices mode(const Tensor& x, int64_t dim, KeepDim keepdim) {
  const Results results = call_aten("mode", {x, dim, keepdim});
  return {results[0], results[1]};
}

void detail::register_histogram(Registry& registry) {
  Catalog catalog(registry);
  catalog.add("aten::histc(Tensor self, int bins=100, Scalar min=0, Scalar max=0) -> Tensor",
              equal_bin_counts);
  const auto add = [&](std::string_view start, std::string_view returns, auto body) {
    catalog.add(
        fmt::format("aten::{}, Tensor? weight=None, bool density=False) -> {}", start, returns),
        body);
  };
  constexpr std::string_view both = "(Tensor hist, Tensor bin_edges)";
  add("histogram.bins_tensor(Tensor self, Tensor bins, *", both, histogram_between);
  add("histogram.bin_ct(Tensor self, int bins=100, *, float[]? range=None", both,
      histogram_in_equal_bins);
  add("_histogramdd_bin_edges(Tensor self, int[] bins, *, float[]? range=None", "Tensor[]",
      equal_bin_edges);
  add("_histogramdd_from_bin_cts(Tensor self, int[] bins, *, float[]? range=None", "Tensor",
      counts_in_equal_bins);
  add("_histogramdd_from_bin_tensors(Tensor self, Tensor[] bins, *", "Tensor", counts_between);
  catalog.add(
      "aten::mode(Tensor self, int dim=-1, bool keepdim=False) -> (Tensor values, Tensor indices)",
      most_frequent);
}

}  // namespace taper
