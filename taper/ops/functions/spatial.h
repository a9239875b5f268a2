#pragma once

// More functions of [batch, channels, spatial dimensions...]. A list holds a number for each
// spatial dimension, or one for all.

#include <cstdint>
#include <vector>

#include "taper/core/base/export.h"
#include "taper/ops/functions/by_name.h"
#include "taper/ops/nn/pooling.h"
#include "taper/ops/reduction/reduction.h"

TAPER_API_BEGIN

namespace taper {

enum class PadMode : uint8_t {
  Constant,   // Zeros.
  Reflect,    // The mirror image, without the edge itself.
  Replicate,  // The edge.
  Circular,   // The other end.
};

/// `pad` with the input's own elements, which needs a pair of widths for each spatial dimension.
Tensor pad(const Tensor& x, const Shape& widths, PadMode mode);

/// `Linear`, `Bilinear` and `Trilinear` are for one, two and three spatial dimensions, and
/// `Bicubic` is for two. `Area` is adaptive average pooling.
enum class Interpolation : uint8_t {
  Nearest,
  NearestExact,
  Linear,
  Bilinear,
  Bicubic,
  Trilinear,
  Area
};

struct InterpolateOptions {
  /// Exactly one of these two is given.
  Shape size;
  std::vector<double> scale_factor;
  Interpolation mode = Interpolation::Nearest;
  /// Aligns the centres of the corner pixels, and not their outer edges. For the linear and cubic
  /// modes.
  bool align_corners = false;
  /// Widens the filter when shrinking. For `Bilinear` and `Bicubic`.
  bool antialias = false;
};

/// Resizes, as in `interpolate(x, {.scale_factor = {2}, .mode = Interpolation::Bilinear})`.
Tensor interpolate(const Tensor& x, const InterpolateOptions& options);

enum class GridSampleMode : uint8_t { Bilinear, Nearest, Bicubic };
enum class GridPadding : uint8_t { Zeros, Border, Reflection };

struct GridSampleOptions {
  GridSampleMode mode = GridSampleMode::Bilinear;
  GridPadding padding_mode = GridPadding::Zeros;
  bool align_corners = false;
};

/// Samples images or volumes at the points of `grid`, [batch, places..., 2 or 3]. A point's
/// coordinates run from -1 to 1, and start with that of the last dimension.
inline Tensor grid_sample(const Tensor& x, const Tensor& grid,
                          const GridSampleOptions& options = {}) {
  return detail::call_named("grid_sampler",
                            {x, grid, options.mode, options.padding_mode, options.align_corners});
}
/// The grid that applies the affine maps `theta`, [batch, 2, 3] or [batch, 3, 4], to images of
/// `sizes`.
inline Tensor affine_grid(const Tensor& theta, const Shape& sizes, bool align_corners = false) {
  return detail::call_named("affine_grid_generator", {theta, sizes, align_corners});
}

/// Moves channels into square blocks of pixels with a side of `factor`.
inline Tensor pixel_shuffle(const Tensor& x, int64_t factor) {
  return detail::call_named("pixel_shuffle", {x, factor});
}
/// Its inverse.
inline Tensor pixel_unshuffle(const Tensor& x, int64_t factor) {
  return detail::call_named("pixel_unshuffle", {x, factor});
}
/// Interleaves `groups` runs of channels.
inline Tensor channel_shuffle(const Tensor& x, const SymInt& groups) {
  return detail::call_named("channel_shuffle", {x, groups});
}

/// These mean what they do for a convolution.
struct PatchOptions {
  Dims dilation = 1;
  Dims padding = 0;
  Dims stride = 1;
};

/// The patches of images as the columns of [batch, channels * kernel elements, patches]. This is
/// torch.nn.functional's `unfold`, a name that `Tensor::unfold` has taken.
inline Tensor im2col(const Tensor& x, const Dims& kernel_size, const PatchOptions& options = {}) {
  return detail::call_named("im2col",
                            {x, kernel_size, options.dilation, options.padding, options.stride});
}
/// Adds such columns up into images of the two spatial sizes `output_size`.
inline Tensor fold(const Tensor& x, const Shape& output_size, const Dims& kernel_size,
                   const PatchOptions& options = {}) {
  return detail::call_named(
      "col2im", {x, output_size, kernel_size, options.dilation, options.padding, options.stride});
}

// Max pooling, with each chosen element's row-major position among the spatial dimensions.
ValuesAndIndices max_pool1d_with_indices(const Tensor& x, const Dims& kernel_size,
                                         const MaxPoolOptions& options = {});
ValuesAndIndices max_pool2d_with_indices(const Tensor& x, const Dims& kernel_size,
                                         const MaxPoolOptions& options = {});
ValuesAndIndices max_pool3d_with_indices(const Tensor& x, const Dims& kernel_size,
                                         const MaxPoolOptions& options = {});
ValuesAndIndices adaptive_max_pool1d_with_indices(const Tensor& x, const Shape& output_size);
ValuesAndIndices adaptive_max_pool2d_with_indices(const Tensor& x, const Shape& output_size);
ValuesAndIndices adaptive_max_pool3d_with_indices(const Tensor& x, const Shape& output_size);

/// As in MaxPoolOptions.
struct LPPoolOptions {
  Dims stride;
  bool ceil_mode = false;
};

// `pow(sum(pow(x, p)), 1 / p)` over each window.
Tensor lp_pool1d(const Tensor& x, double p, const Dims& kernel_size,
                 const LPPoolOptions& options = {});
Tensor lp_pool2d(const Tensor& x, double p, const Dims& kernel_size,
                 const LPPoolOptions& options = {});
Tensor lp_pool3d(const Tensor& x, double p, const Dims& kernel_size,
                 const LPPoolOptions& options = {});

}  // namespace taper

TAPER_API_END
