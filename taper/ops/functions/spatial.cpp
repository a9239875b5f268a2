#include "taper/ops/functions/spatial.h"

#include <array>
#include <cmath>

#include "taper/ops/nn/spatial.h"
#include "taper/ops/ops.h"

namespace taper {
namespace {

using detail::call_named;
using detail::fail;

/// The operator for a mode other than `Area`.
std::string upsampling_name(const InterpolateOptions& options, int64_t rank) {
  const auto needs = [&](int64_t wanted, std::string_view filter) {
    if (rank != wanted) {
      fail<ShapeError>(
          "interpolate: {} needs {} spatial dimensions after batch and channels, not {}.", filter,
          wanted, rank);
    }
    return options.antialias ? fmt::format("_upsample_{}{}d_aa.vec", filter, rank)
                             : fmt::format("upsample_{}{}d.vec", filter, rank);
  };
  switch (options.mode) {
    case Interpolation::Nearest: return needs(rank, "nearest");
    case Interpolation::NearestExact: return fmt::format("_upsample_nearest_exact{}d.vec", rank);
    case Interpolation::Linear: return needs(1, "linear");
    case Interpolation::Bilinear: return needs(2, "bilinear");
    case Interpolation::Bicubic: return needs(2, "bicubic");
    case Interpolation::Trilinear: return needs(3, "trilinear");
    default: fail<ValueError>("interpolate: the mode is unknown.");
  }
}

template <class List>
List one_for_each(const List& values, int64_t rank) {
  if (values.size() == 1) return List(rank, values.front());
  if (!values.empty() && std::ssize(values) != rank) {
    fail<ValueError>("interpolate: {} sizes or factors do not fit {} spatial dimensions.",
                     values.size(), rank);
  }
  return values;
}

ValuesAndIndices indexed_max_pool(std::string_view name, const Tensor& x, const Dims& kernel_size,
                                  const MaxPoolOptions& options) {
  return detail::call_named_pair<ValuesAndIndices>(
      name, {x, kernel_size, options.stride, options.padding, options.dilation, options.ceil_mode});
}

ValuesAndIndices indexed_adaptive_pool(int64_t rank, const Tensor& x, const Shape& sizes) {
  return detail::call_named_pair<ValuesAndIndices>(
      fmt::format("adaptive_max_pool{}d", rank),
      {x, sizes.size() == 1 ? Shape(rank, sizes.front()) : sizes});
}

Tensor lp_pool(int64_t rank, const Tensor& x, double p, const Dims& kernel_size,
               const LPPoolOptions& options) {
  if (p == 0) fail<ValueError>("lp_pool{}d: the power must not be zero.", rank);
  if (std::isinf(p)) {
    const double sign = p > 0 ? 1 : -1;
    const auto pool = std::array{max_pool1d, max_pool2d, max_pool3d}[rank - 1];
    return pool(abs(x) * sign, kernel_size,
                {.stride = options.stride, .ceil_mode = options.ceil_mode}) *
           sign;
  }
  const auto pool = std::array{avg_pool1d, avg_pool2d, avg_pool3d}[rank - 1];
  const Tensor means =
      pool(pow(x, p), kernel_size, {.stride = options.stride, .ceil_mode = options.ceil_mode});
  const Dims kernel = detail::per_dimension(kernel_size, rank, "kernel_size", 1);
  // The root's slope at zero is infinite. `where` keeps it from a window of zeros.
  return pow(where(means == 0, 0, means) * numel({kernel.begin(), kernel.end()}), 1 / p);
}

}  // namespace

Tensor pad(const Tensor& x, const Shape& widths, PadMode mode) {
  constexpr auto names =
      std::to_array<std::string_view>({"constant", "reflect", "replicate", "circular"});
  return call_named("pad", {x, widths, names.at(static_cast<size_t>(mode)), {}});
}

Tensor interpolate(const Tensor& x, const InterpolateOptions& options) {
  using enum Interpolation;
  const int64_t rank = x.dim() - 2;
  if (rank < 1 || rank > 3) {
    fail<ShapeError>(
        "interpolate: the input {} must have 1 to 3 spatial dimensions after batch and channels.",
        x.sizes());
  }
  if (options.size.empty() == options.scale_factor.empty()) {
    fail<ValueError>("interpolate: needs either size or scale_factor.");
  }
  const bool has_filter =
      options.mode != Nearest && options.mode != NearestExact && options.mode != Area;
  if (options.align_corners && !has_filter) {
    fail<ValueError>("interpolate: only the linear and cubic modes take align_corners.");
  }
  if (options.antialias && options.mode != Bilinear && options.mode != Bicubic) {
    fail<ValueError>("interpolate: only the modes Bilinear and Bicubic take antialias.");
  }
  Shape sizes = one_for_each(options.size, rank);
  const detail::Floats factors = one_for_each(options.scale_factor, rank);
  if (options.mode == Area) {
    for (int64_t d = 0; d < std::ssize(factors); ++d) {
      const double size = (SymFloat(x.size(2 + d)) * factors[d]).value();
      detail::check_fits(size, DType::Int64);
      sizes.push_back(static_cast<int64_t>(size));
    }
    return std::array{adaptive_avg_pool1d, adaptive_avg_pool2d, adaptive_avg_pool3d}[rank - 1](
        x, sizes);
  }
  const std::string name = upsampling_name(options, rank);
  const detail::Argument size = sizes.empty() ? detail::Argument() : sizes;
  const detail::Argument scale = sizes.empty() ? factors : detail::Argument();
  return has_filter ? call_named(name, {x, size, options.align_corners, scale})
                    : call_named(name, {x, size, scale});
}

ValuesAndIndices max_pool1d_with_indices(const Tensor& x, const Dims& kernel_size,
                                         const MaxPoolOptions& options) {
  return indexed_max_pool("max_pool1d_with_indices", x, kernel_size, options);
}
ValuesAndIndices max_pool2d_with_indices(const Tensor& x, const Dims& kernel_size,
                                         const MaxPoolOptions& options) {
  return indexed_max_pool("max_pool2d_with_indices", x, kernel_size, options);
}
ValuesAndIndices max_pool3d_with_indices(const Tensor& x, const Dims& kernel_size,
                                         const MaxPoolOptions& options) {
  return indexed_max_pool("max_pool3d_with_indices", x, kernel_size, options);
}

ValuesAndIndices adaptive_max_pool1d_with_indices(const Tensor& x, const Shape& output_size) {
  return indexed_adaptive_pool(1, x, output_size);
}
ValuesAndIndices adaptive_max_pool2d_with_indices(const Tensor& x, const Shape& output_size) {
  return indexed_adaptive_pool(2, x, output_size);
}
ValuesAndIndices adaptive_max_pool3d_with_indices(const Tensor& x, const Shape& output_size) {
  return indexed_adaptive_pool(3, x, output_size);
}

Tensor lp_pool1d(const Tensor& x, double p, const Dims& kernel_size, const LPPoolOptions& options) {
  return lp_pool(1, x, p, kernel_size, options);
}
Tensor lp_pool2d(const Tensor& x, double p, const Dims& kernel_size, const LPPoolOptions& options) {
  return lp_pool(2, x, p, kernel_size, options);
}
Tensor lp_pool3d(const Tensor& x, double p, const Dims& kernel_size, const LPPoolOptions& options) {
  return lp_pool(3, x, p, kernel_size, options);
}

}  // namespace taper
