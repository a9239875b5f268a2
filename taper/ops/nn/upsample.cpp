// Images at other resolutions: PyTorch's `interpolate`.

#include <algorithm>
#include <cmath>
#include "taper/ops/catalog.h"
#include "taper/ops/nn/interpolation.h"
#include "taper/ops/nn/spatial.h"

namespace taper {
using namespace detail;
using namespace interpolation;
namespace {

using OptionalScale = std::optional<double>;

/// Resizes one dimension.
struct Resizing {
  int64_t dim;
  SymInt from;
  SymInt size;
  OptionalScale scale;
  bool align_corners;

  /// The distance between results, in input elements.
  SymFloat step() const {
    if (align_corners) return SymFloat((from - 1) * min(size - 1, 1)) / SymFloat(max(size - 1, 1));
    return scale > 0 ? 1 / *scale : SymFloat(from) / SymFloat(size);
  }

  Tensor positions(const Tensor& coordinates) const {
    return clamp(to(coordinates, DType::Int64), 0, from - 1);
  }

  Tensor spread(const Tensor& weights, const Tensor& x) const {
    return view(weights, joined(weights.sizes(), Shape(x.dim() - 1 - dim, 1)));
  }

  /// An unchanged size makes most filters copy, whatever the scale. Without one they come to that.
  bool keeps_size() const { return scale ? static_cast<bool>(from == size) : always(from == size); }

  // PyTorch has two kernels for nearest neighbours. Their rounding picks the pixel where a centre
  // falls on an edge, so each is followed step by step.

  Tensor pixelwise_centers(Filter filter) const {
    const Tensor at = arange(size, DType::Float32);
    if (filter == Filter::NearestExact) return (at + 0.5) * step();
    if (!scale) return at * step();
    // It ignores the scale where the size stays or doubles.
    const Tensor ignores_scale = scalar_tensor((size == from) | (size == 2 * from));
    return where(ignores_scale, at * (SymFloat(from) / SymFloat(size)), at * step());
  }

  Tensor general_centers(Filter filter, DType image) const {
    const DType dtype = image == DType::Float64 ? image : DType::Float32;
    if (filter == Filter::Nearest) return to(arange(size, dtype) * step(), DType::Float32);
    // It takes off a half in a fused multiply-add, and adds it again.
    const Tensor product = (arange(size, DType::Float64) + 0.5) * scalar_tensor(step(), dtype);
    return to(to(product - 0.5, dtype) + 0.5, DType::Float32);
  }

  Tensor nearest(const Tensor& x, Filter filter, const SymBool& is_pixelwise) const {
    const auto pixelwise = [&] { return pixelwise_centers(filter); };
    const auto general = [&] { return general_centers(filter, x.dtype()); };
    const Tensor centers = always(is_pixelwise) ? pixelwise()
                           : always(!is_pixelwise)
                               ? general()
                               : where(scalar_tensor(is_pixelwise), pixelwise(), general());
    return index_select(x, dim, positions(centers));
  }

  Tensor interpolated(const Tensor& x, Filter filter) const {
    if (filter == Filter::Linear && keeps_size()) return x;
    const Tensor at = arange(size, x.dtype());
    Tensor centers = align_corners ? at * step() : ((at + 0.5) * step()) - 0.5;
    if (filter == Filter::Linear) centers = clamp(centers, 0);
    Tensor total;
    for (const auto& [coordinate, weight] : taps_around(centers, filter)) {
      const Tensor term = index_select(x, dim, positions(coordinate)) * spread(weight, x);
      total = total.defined() ? total + term : term;
    }
    return total;
  }

  /// When it shrinks, the filter widens to cover every element.
  Tensor antialiased(const Tensor& x, Filter filter) const {
    if (keeps_size()) return x;
    const double width = std::max(step().value(), 1.0);
    const double reach = filter == Filter::SmoothLinear ? width : 2 * width;
    const Tensor centers = unsqueeze((arange(size, x.dtype()) + 0.5) * step(), 1);
    const Tensor covered =
        clamp(trunc(centers - reach + 0.5), 0) + arange(std::ceil((2 * reach) + 1), x.dtype());
    const Tensor distance = abs(covered - centers + 0.5) / width;
    Tensor weights = filter == Filter::SmoothLinear
                         ? relu(1 - distance)
                         : where(distance < 1, cubic_within_one(distance, -0.5),
                                 cubic_beyond_one(clamp(distance, std::nullopt, 2), -0.5));
    weights = where(covered < from, weights, 0);
    weights = spread(weights / sum(weights, 1, KeepDim::Yes), x);
    Tensors indices(dim);
    indices.push_back(positions(covered));
    return sum(where(weights == 0, 0, index(x, indices) * weights), dim + 1);
  }
};

/// Whether PyTorch copies the nearest pixels with its kernel for all channels at once.
SymBool copies_whole_pixels(const Tensor& x, const Shape& sizes) {
  const MemoryFormat format = nearest_format(x);
  const bool is_channels_last = format != MemoryFormat::Contiguous && x.is_contiguous(format);
  const SymBool has_wide_pixels = is_channels_last ? x.size(1) > 3 : SymBool(false);
  return sizes.size() == 2 ? has_wide_pixels | (sizes[0] + sizes[1] <= 128) : has_wide_pixels;
}

Tensor upsample(const Tensor& x, Filter filter, const Shape& sizes, bool align_corners,
                const std::vector<OptionalScale>& scales) {
  const auto rank = std::ssize(scales);
  check_rank(x, "the input", rank + 2, rank + 2);
  check_spatial(x, rank);
  if (std::ssize(sizes) != rank) fail<ValueError>("output_size {} must be {} sizes.", sizes, rank);
  const bool is_nearest = filter == Filter::Nearest || filter == Filter::NearestExact;
  if (!is_nearest && !is_floating(x.dtype())) {
    fail<DTypeError>("interpolating {} is unsupported. Convert it with to().", x.dtype());
  }
  Tensor y = widen(x);
  for (int64_t d = rank; d-- > 0;) {
    if (!expect(sizes[d] > 0)) fail<ShapeError>("output_size {} must be positive.", sizes);
    const Resizing resizing = {2 + d, x.size(2 + d), sizes[d], scales[d], align_corners};
    y = is_nearest ? resizing.nearest(y, filter, copies_whole_pixels(x, sizes))
        : filter >= Filter::SmoothLinear ? resizing.antialiased(y, filter)
                                         : resizing.interpolated(y, filter);
  }
  return y.is_same(x) ? clone(x, nearest_format(x))
                      : contiguous(to(y, x.dtype()), nearest_format(x));
}

/// The `vec` overloads take either sizes or a list of factors.
Tensor upsample_by_either(const Tensor& x, Filter filter, int64_t rank, Arguments arguments) {
  const bool align_corners = arguments.size() == 4 && unbox<bool>(arguments[2]);
  if (arguments[1].is_none() == arguments.back().is_none()) {
    fail<ValueError>("needs either output_size or scale_factors.");
  }
  if (arguments.back().is_none()) {
    return upsample(x, filter, arguments[1].list(), align_corners,
                    std::vector<OptionalScale>(rank));
  }
  const Floats& factors = arguments.back().floats();
  if (std::ssize(factors) != rank) fail<ValueError>("needs {} scale factors.", rank);
  Shape sizes;
  std::vector<OptionalScale> scales;
  for (int64_t d = 0; d < rank; ++d) {
    const double scale = factors[d];
    const SymInt from = x.size(2 + d);
    const auto whole = [](double value) { return number_for(value, DType::Int64).to_int(); };
    // Whole factors and their inverses leave a symbolic size symbolic.
    int exponent = 0;
    sizes.push_back(scale == std::floor(scale) ? from * whole(scale)
                    : std::frexp(scale, &exponent) == 0.5
                        ? from / whole(1 / scale)
                        : whole((SymFloat(from) * scale).value()));
    scales.emplace_back(scale);
  }
  return upsample(x, filter, sizes, align_corners, scales);
}

void add_upsampling(Registry& registry, std::string_view name, Filter filter, int64_t rank) {
  const bool aligns = filter != Filter::Nearest && filter != Filter::NearestExact;
  const std::string_view align = aligns ? "bool align_corners, " : "";
  constexpr std::array scale_parameters = {
      "float? scales=None", "float? scales_h=None, float? scales_w=None",
      "float? scales_d=None, float? scales_h=None, float? scales_w=None"};

  Operator& by_sizes = new_operator(
      Schema::parse(fmt::format("aten::{}(Tensor self, SymInt[{}] output_size, {}{}) -> Tensor",
                                name, rank, align, scale_parameters.at(rank - 1))));
  by_sizes.body = [=](Arguments arguments) -> Results {
    std::vector<OptionalScale> scales;
    for (const Argument& scale : arguments.last(rank))
      scales.push_back(unbox<OptionalScale>(scale));
    return {upsample(arguments[0].tensor(), filter, arguments[1].list(),
                     aligns && unbox<bool>(arguments[2]), scales)};
  };
  registry.insert(by_sizes);

  Operator& by_either = new_operator(Schema::parse(fmt::format(
      "aten::{}.vec(Tensor input, SymInt[]? output_size, {}float[]? scale_factors) -> Tensor", name,
      align)));
  by_either.body = [=](Arguments arguments) -> Results {
    return {upsample_by_either(arguments[0].tensor(), filter, rank, arguments)};
  };
  registry.insert(by_either);
}

}  // namespace

void detail::register_upsample(Registry& registry) {
  for (int rank = 1; rank <= 3; ++rank) {
    add_upsampling(registry, fmt::format("upsample_nearest{}d", rank), Filter::Nearest, rank);
    add_upsampling(registry, fmt::format("_upsample_nearest_exact{}d", rank), Filter::NearestExact,
                   rank);
  }
  add_upsampling(registry, "upsample_linear1d", Filter::Linear, 1);
  add_upsampling(registry, "upsample_bilinear2d", Filter::Linear, 2);
  add_upsampling(registry, "upsample_trilinear3d", Filter::Linear, 3);
  add_upsampling(registry, "upsample_bicubic2d", Filter::Cubic, 2);
  add_upsampling(registry, "_upsample_bilinear2d_aa", Filter::SmoothLinear, 2);
  add_upsampling(registry, "_upsample_bicubic2d_aa", Filter::SmoothCubic, 2);
}

}  // namespace taper
