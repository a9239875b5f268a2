// Pooling to a given size. Both kinds take one dimension at a time, starting with the last.

#include "taper/ops/catalog.h"
#include "taper/ops/nn/spatial.h"

namespace taper {
using namespace detail;
namespace {

/// `count` windows over `size` elements. Window `i` holds each element that overlaps the `i`th of
/// `count` equal parts.
struct Spread {
  Tensor lengths;
  // These have a row for each window. A window repeats its first position to fill the row.
  Tensor positions;
  Tensor is_inside;

  Spread(const SymInt& size, const SymInt& count) {
    const Tensor parts = unsqueeze(arange(count), 1);
    const Tensor start = div(parts * size, count, Rounding::Floor);
    const Tensor end = div(((parts + 1) * size) + (count - 1), count, Rounding::Floor);
    const Tensor reached = start + arange((size / count) + 2);
    lengths = squeeze(end - start, 1);
    is_inside = reached < end;
    positions = where(is_inside, reached, start);
  }

  /// Replaces the last dimension of `x` by the two of `positions`.
  Tensor windows(const Tensor& x) const {
    Tensors indices(x.dim() - 1);
    indices.push_back(positions);
    return index(x, indices);
  }
};

Tensor spread_means(const Tensor& x, const SymInt& count) {
  const SymInt size = x.size(-1);
  if (count == 0) return clone(narrow(x, -1, 0, 0));
  if (always(size % count == 0)) return mean(unflatten(x, -1, {count, size / count}), -1);
  const Spread spread(size, count);
  return sum(where(spread.is_inside, spread.windows(x), 0), -1) / spread.lengths;
}

/// Where along the last dimension each of `count` windows has its largest element.
Tensor spread_peaks(const Tensor& x, const SymInt& count) {
  if (count == 0) return zeros_like(narrow(x, -1, 0, 0), DType::Int64);
  const Spread spread(x.size(-1), count);
  return position_of_largest(spread.windows(detach(x)), spread.positions, -1, x.size(-1));
}

/// Checks the arguments, and gives a size for each spatial dimension.
Shape pooled_sizes(const Tensor& x, int64_t rank, const Shape& output_size) {
  check_spatial(x, rank);
  check_floating(x);
  if (output_size.size() != 1 && std::ssize(output_size) != rank) {
    fail<ValueError>("output_size {} must be one number, or one for each of {} dimensions.",
                     output_size, rank);
  }
  check_sizes(output_size);
  return output_size.size() == 1 ? Shape(rank, output_size.front()) : output_size;
}

constexpr std::array<std::string_view, 3> adaptive_avg_schemas = {
    "aten::adaptive_avg_pool1d(Tensor self, int[1] output_size) -> Tensor",
    "aten::adaptive_avg_pool2d(Tensor self, SymInt[2] output_size) -> Tensor",
    "aten::adaptive_avg_pool3d(Tensor self, SymInt[3] output_size) -> Tensor"};

template <int rank>
struct AdaptiveAvgPool {
  static constexpr std::string_view schema = adaptive_avg_schemas[rank - 1];
  static constexpr OperatorTraits traits = pooling_traits(rank);

  static Tensor body(const Tensor& x, const Shape& output_size) {
    const Shape sizes = pooled_sizes(x, rank, output_size);
    if (identical(sizes, Shape(rank, 1))) return mean(x, dim_range(-rank, 0), KeepDim::Yes);
    Tensor means = widen(x);
    for (int64_t dim = -1; dim >= -rank; --dim) {
      means = transpose(spread_means(transpose(means, dim, -1), sizes[rank + dim]), dim, -1);
    }
    return contiguous(to(means, x.dtype()), pooled_format(x, rank));
  }
};

struct AdaptiveAvgPoolBackward {
  static constexpr std::string_view schema =
      "aten::_adaptive_avg_pool2d_backward(Tensor grad_output, Tensor self) -> Tensor";

  /// The transpose of `spread_means` over `size` elements.
  static Tensor spread_back(const Tensor& grad, const SymInt& size) {
    Shape sizes = grad.sizes();
    sizes.back() = size;
    if (surely(grad.size(-1) == 0)) return zeros(sizes, grad.dtype());
    const Spread spread(size, grad.size(-1));
    const Tensor shares = where(spread.is_inside, unsqueeze(grad / spread.lengths, -1), 0);
    return index_add(zeros(sizes, grad.dtype()), -1, flatten(spread.positions),
                     flatten(shares, -2));
  }

  static Tensor body(const Tensor& grad, const Tensor& x) {
    check_spatial(x, 2);
    check_floating(grad, "the gradient");
    if (grad.dim() != x.dim()) {
      fail<ShapeError>("the gradient {} must have as many dimensions as the input {}.",
                       grad.sizes(), x.sizes());
    }
    const Tensor columns = transpose(spread_back(widen(grad), x.size(-1)), -2, -1);
    const Tensor sums = transpose(spread_back(columns, x.size(-2)), -2, -1);
    return contiguous(to(sums, x.dtype()), pooled_format(x, 2));
  }
};

constexpr std::array<std::string_view, 3> adaptive_max_schemas = {
    "aten::adaptive_max_pool1d(Tensor self, int[1] output_size) -> (Tensor, Tensor)",
    "aten::adaptive_max_pool2d(Tensor self, int[2] output_size) -> (Tensor, Tensor)",
    "aten::adaptive_max_pool3d(Tensor self, int[3] output_size) -> (Tensor, Tensor)"};

/// Also gives each result's row-major position among the spatial dimensions.
template <int rank>
struct AdaptiveMaxPool {
  static constexpr std::string_view schema = adaptive_max_schemas[rank - 1];
  static constexpr OperatorTraits traits = pooling_traits(rank);

  static std::array<Tensor, 2> body(const Tensor& x, const Shape& output_size) {
    const Shape sizes = pooled_sizes(x, rank, output_size);
    const Shape spatial = spatial_sizes(x, rank);
    Tensor values = widen(x);
    Tensor origins = expand(view(arange(numel(spatial)), spatial), x.sizes());
    for (int64_t dim = -1; dim >= -rank; --dim) {
      const Tensor peaks =
          transpose(spread_peaks(transpose(values, dim, -1), sizes[rank + dim]), dim, -1);
      values = gather(values, dim, peaks);
      origins = gather(origins, dim, peaks);
    }
    const MemoryFormat format = pooled_format(x, rank);
    return {contiguous(to(values, x.dtype()), format), contiguous(origins, format)};
  }
};

}  // namespace

Tensor adaptive_avg_pool1d(const Tensor& x, const Shape& output_size) {
  return call<AdaptiveAvgPool<1>>(x, output_size);
}
Tensor adaptive_avg_pool2d(const Tensor& x, const Shape& output_size) {
  return call<AdaptiveAvgPool<2>>(x, output_size);
}
Tensor adaptive_avg_pool3d(const Tensor& x, const Shape& output_size) {
  return call<AdaptiveAvgPool<3>>(x, output_size);
}

Tensor adaptive_max_pool1d(const Tensor& x, const Shape& output_size) {
  return call<AdaptiveMaxPool<1>>(x, output_size)[0];
}
Tensor adaptive_max_pool2d(const Tensor& x, const Shape& output_size) {
  return call<AdaptiveMaxPool<2>>(x, output_size)[0];
}
Tensor adaptive_max_pool3d(const Tensor& x, const Shape& output_size) {
  return call<AdaptiveMaxPool<3>>(x, output_size)[0];
}

void detail::register_adaptive_pooling(Registry& registry) {
  registry.add<AdaptiveAvgPool<1>, AdaptiveAvgPool<2>, AdaptiveAvgPool<3>>();
  registry.add<AdaptiveAvgPoolBackward>();
  registry.add<AdaptiveMaxPool<1>, AdaptiveMaxPool<2>, AdaptiveMaxPool<3>>();

  Catalog catalog(registry);
  // No synonym, since autocast widens only the other name.
  catalog.add("aten::_adaptive_avg_pool3d(Tensor self, SymInt[3] output_size) -> Tensor",
              adaptive_avg_pool3d);
}

}  // namespace taper
