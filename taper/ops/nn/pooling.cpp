#include "taper/ops/nn/pooling.h"

#include <algorithm>
#include <limits>

#include "taper/ops/creation/creation.h"
#include "taper/ops/indexing/indexing.h"
#include "taper/ops/indexing/selection.h"
#include "taper/ops/nn/spatial.h"
#include "taper/ops/pointwise/infix.h"
#include "taper/ops/pointwise/ternary.h"
#include "taper/ops/reduction/reduction.h"

namespace taper {
using namespace detail;
namespace {

using Divisor = std::optional<int64_t>;

/// A pooling kernel that is known to fit its input.
struct Pool {
  Shape kernel;
  Sliding sliding;
  /// The dimensions of `windows` that run along the kernel.
  Dims inside;
  MemoryFormat format;

  Pool(const Tensor& x, int64_t rank, const Dims& kernel_size, const MaxPoolOptions& options)
      : inside(dim_range(-rank, 0)), format(pooled_format(x, rank)) {
    check_spatial(x, rank);
    if (x.dtype() == DType::Bool) fail<DTypeError>("cannot pool bools. Convert them with to().");
    const Dims sizes = per_dimension(kernel_size, rank, "kernel_size", 1);
    kernel = Shape(sizes.begin(), sizes.end());
    sliding.stride =
        options.stride.empty() ? sizes : per_dimension(options.stride, rank, "stride", 1);
    sliding.before = sliding.after = per_dimension(options.padding, rank, "padding", 0);
    sliding.dilation = per_dimension(options.dilation, rank, "dilation", 1);
    for (int64_t d = 0; d < rank; ++d) {
      if (sliding.before[d] > sizes[d] / 2) {
        fail<ValueError>("padding {} must be at most half of kernel_size {}.", sliding.before,
                         sizes);
      }
      if (!options.ceil_mode) continue;
      // Enough to round the count up, but not for a window to start past the input.
      const SymInt rounding = SymInt(sliding.before[d]) + sliding.stride[d];
      sliding.after[d] = min(rounding, sliding.reach(d, kernel[d])).value() - 1;
    }
    sliding.places(spatial_sizes(x, rank), kernel);
  }

  Tensor windows(const Tensor& x, const Scalar& fill) const {
    return sliding.windows(x, kernel, fill);
  }
};

Scalar lowest(DType dtype) {
  if (is_floating(dtype)) return -std::numeric_limits<double>::infinity();
  if (is_integer(dtype) && !dtype_traits(dtype).is_signed) return 0;
  return std::numeric_limits<int64_t>::min() >> (64 - (8 * itemsize(dtype)));
}

/// For each window, the row-major position among the spatial dimensions of the element that takes
/// its gradient. A window of nothing but padding gets the position after the last.
Tensor chosen_positions(const Pool& pool, const Tensor& x) {
  const Shape sizes = spatial_sizes(x, pool.sliding.rank());
  const SymInt count = numel(sizes);
  const Tensor values = pool.windows(x, lowest(x.dtype()));
  const Tensor positions = pool.windows(view(arange(count), sizes), count);
  return position_of_largest(values, positions, pool.inside, count);
}

Tensor max_pool_backward(const Pool& pool, const Tensor& grad, const Tensor& x) {
  const int64_t first = x.dim() - pool.sliding.rank();
  const SymInt count = numel(spatial_sizes(x, pool.sliding.rank()));
  const Tensor positions = chosen_positions(pool, detach(x));
  const Tensor is_element = positions < count;
  Selection chosen = {.sizes = grad.sizes(),
                      .axes = dim_range(0, first),
                      .positions = {where(is_element, positions, 0)}};
  chosen.axes.push_back(Selection::looked_up);
  const Shape flat = joined(sizes_between(x, 0, first), {count});
  const Tensor terms = where(is_element, widen(grad), 0);
  const Tensor sums =
      put(zeros(flat, terms.dtype()), {.selection = chosen, .values = terms, .accumulate = true});
  return contiguous(view(sums, x.sizes()), pool.format);
}

constexpr std::array<std::string_view, 3> max_pool_schemas = {
    "aten::max_pool1d(Tensor self, int[1] kernel_size, int[1] stride=[], int[1] padding=[0], "
    "int[1] dilation=[1], bool ceil_mode=False) -> Tensor",
    "aten::max_pool2d(Tensor self, int[2] kernel_size, int[2] stride=[], int[2] padding=0, "
    "int[2] dilation=1, bool ceil_mode=False) -> Tensor",
    "aten::max_pool3d(Tensor self, int[3] kernel_size, int[3] stride=[], int[3] padding=0, "
    "int[3] dilation=1, bool ceil_mode=False) -> Tensor"};

template <int rank>
struct MaxPool {
  static constexpr std::string_view schema = max_pool_schemas[rank - 1];
  static constexpr OperatorTraits traits = pooling_traits(rank);

  static Tensor body(const Tensor& x, const Dims& kernel_size, const Dims& stride,
                     const Dims& padding, const Dims& dilation, bool ceil_mode) {
    const Pool pool(x, rank, kernel_size, {stride, padding, dilation, ceil_mode});
    return contiguous(amax(pool.windows(x, lowest(x.dtype())), pool.inside), pool.format);
  }

  // Saves only the input, so that the result may be changed in place.
  static void vjp(Tape& tape, const Tensor& x, const Dims& kernel_size, const Dims& stride,
                  const Dims& padding, const Dims& dilation, bool ceil_mode) {
    const Pool pool(x, rank, kernel_size, {stride, padding, dilation, ceil_mode});
    const auto rule = [pool](const Tensor& grad, const Tensor& saved) {
      return max_pool_backward(pool, grad, saved);
    };
    tape.gradient(x, rule, x);
  }
};

constexpr std::array<std::string_view, 3> indexed_pool_schemas = {
    "aten::max_pool1d_with_indices(Tensor self, int[1] kernel_size, int[1] stride=[], "
    "int[1] padding=[0], int[1] dilation=[1], bool ceil_mode=False) -> (Tensor, Tensor)",
    "aten::max_pool2d_with_indices(Tensor self, int[2] kernel_size, int[2] stride=[], "
    "int[2] padding=0, int[2] dilation=1, bool ceil_mode=False) -> (Tensor, Tensor)",
    "aten::max_pool3d_with_indices(Tensor self, int[3] kernel_size, int[3] stride=[], "
    "int[3] padding=0, int[3] dilation=1, bool ceil_mode=False) -> (Tensor, Tensor)"};

template <int rank>
struct MaxPoolWithIndices {
  static constexpr std::string_view schema = indexed_pool_schemas[rank - 1];
  static std::array<Tensor, 2> body(const Tensor& x, const Dims& kernel_size, const Dims& stride,
                                    const Dims& padding, const Dims& dilation, bool ceil_mode) {
    const Pool pool(x, rank, kernel_size, {stride, padding, dilation, ceil_mode});
    return {call<MaxPool<rank>>(x, kernel_size, stride, padding, dilation, ceil_mode),
            contiguous(chosen_positions(pool, detach(x)), pool.format)};
  }
};

struct MaxPoolBackward {
  static constexpr std::string_view schema =
      "aten::max_pool2d_with_indices_backward(Tensor grad_output, Tensor self, int[2] kernel_size, "
      "int[2] stride, int[2] padding, int[2] dilation, bool ceil_mode, Tensor indices) -> Tensor";
  static Tensor body(const Tensor& grad, const Tensor& x, const Dims& /*kernel_size*/,
                     const Dims& /*stride*/, const Dims& /*padding*/, const Dims& /*dilation*/,
                     bool /*ceil_mode*/, const Tensor& indices) {
    const Tensor terms = flatten(widen(grad), -2);
    const Tensor sums =
        scatter_add(flatten(zeros(x.sizes(), terms.dtype()), -2), -1, flatten(indices, -2), terms);
    return contiguous(to(view(sums, x.sizes()), x.dtype()), pooled_format(x, 2));
  }
  static Tensor at_chosen(const Tensor& grad, const Tensor& indices) {
    return reshape(gather(flatten(grad, -2), -1, flatten(indices, -2)), indices.sizes());
  }
  static void vjp(Tape& tape, const Tensor& grad, const Tensor& x, const Dims& /*kernel_size*/,
                  const Dims& /*stride*/, const Dims& /*padding*/, const Dims& /*dilation*/,
                  bool /*ceil_mode*/, const Tensor& indices) {
    tape.gradient(grad, at_chosen, indices);
    tape.gradient(x, zero_gradient);
  }
};

/// What to divide the windows' `sums` by. Whatever `ceil_mode` adds never counts.
Operand window_counts(const Pool& pool, const Tensor& x, const Tensor& sums,
                      const AvgPoolOptions& options) {
  if (options.divisor_override) return *options.divisor_override;
  const Sliding& sliding = pool.sliding;
  const bool is_padded = std::ranges::max(sliding.before) > 0;
  if (!options.ceil_mode && (options.count_include_pad || !is_padded)) return numel(pool.kernel);
  Tensor counts;
  for (int64_t d = 0; d < sliding.rank(); ++d) {
    const int64_t dim = x.dim() - sliding.rank() + d;
    const int64_t margin = options.count_include_pad ? sliding.before[d] : 0;
    const Tensor start = (positions_along(sums, dim) * sliding.stride[d]) - sliding.before[d];
    const Tensor end = clamp(start + pool.kernel[d], std::nullopt, x.size(dim) + margin);
    const Tensor length = end - clamp(start, -margin);
    counts = counts.defined() ? counts * length : length;
  }
  return counts;
}

Tensor average(const Tensor& x, int64_t rank, const Dims& kernel_size,
               const AvgPoolOptions& options) {
  const Pool pool(
      x, rank, kernel_size,
      {.stride = options.stride, .padding = options.padding, .ceil_mode = options.ceil_mode});
  if (options.divisor_override == 0) fail<ValueError>("divisor_override must not be zero.");
  const Tensor sums = sum(pool.windows(widen(x), 0), pool.inside);
  const Operand counts = window_counts(pool, x, sums, options);
  const Tensor means =
      is_floating(x.dtype()) ? div(sums, counts) : div(sums, counts, Rounding::Trunc);
  return contiguous(to(means, x.dtype()), pool.format);
}

struct AvgPool1d {
  static constexpr std::string_view schema =
      "aten::avg_pool1d(Tensor self, int[1] kernel_size, int[1] stride=[], int[1] padding=[0], "
      "bool ceil_mode=False, bool count_include_pad=True) -> Tensor";

  static Tensor body(const Tensor& x, const Dims& kernel_size, const Dims& stride,
                     const Dims& padding, bool ceil_mode, bool count_include_pad) {
    return average(x, 1, kernel_size, {stride, padding, ceil_mode, count_include_pad});
  }
};

constexpr std::array<std::string_view, 2> avg_pool_schemas = {
    "aten::avg_pool2d(Tensor self, int[2] kernel_size, int[2] stride=[], int[2] padding=0, "
    "bool ceil_mode=False, bool count_include_pad=True, int? divisor_override=None) -> Tensor",
    "aten::avg_pool3d(Tensor self, int[3] kernel_size, int[3] stride=[], int[3] padding=0, "
    "bool ceil_mode=False, bool count_include_pad=True, int? divisor_override=None) -> Tensor"};

template <int rank>
struct AvgPool {
  static constexpr std::string_view schema = avg_pool_schemas[rank - 2];
  static constexpr OperatorTraits traits = pooling_traits(rank);

  static Tensor body(const Tensor& x, const Dims& kernel_size, const Dims& stride,
                     const Dims& padding, bool ceil_mode, bool count_include_pad, Divisor divisor) {
    return average(x, rank, kernel_size, {stride, padding, ceil_mode, count_include_pad, divisor});
  }
};

struct AvgPoolBackward {
  static constexpr std::string_view schema =
      "aten::avg_pool2d_backward(Tensor grad_output, Tensor self, int[2] kernel_size, "
      "int[2] stride, int[2] padding, bool ceil_mode, bool count_include_pad, "
      "int? divisor_override) -> Tensor";
  static Tensor body(const Tensor& grad, const Tensor& x, const Dims& kernel_size,
                     const Dims& stride, const Dims& padding, bool ceil_mode,
                     bool count_include_pad, Divisor divisor) {
    const Pool pool(x, 2, kernel_size,
                    {.stride = stride, .padding = padding, .ceil_mode = ceil_mode});
    check_floating(grad, "the gradient");
    const Tensor shares =
        div(widen(grad),
            window_counts(pool, x, grad, {stride, padding, ceil_mode, count_include_pad, divisor}));
    const Shape sizes = pool.windows(x, 0).sizes();
    if (!expect_equal(grad.sizes(), Shape(sizes.begin(), sizes.end() - 2))) {
      fail<ShapeError>("the gradient {} does not have the sizes of the result.", grad.sizes());
    }
    const Tensor terms = expand(unsqueeze(unsqueeze(shares, -1), -1), sizes);
    return clone(to(pool.sliding.add_windows(terms, spatial_sizes(x, 2)), x.dtype()), pool.format);
  }
};

template <int rank>
Tensor max_pool(const Tensor& x, const Dims& kernel_size, const MaxPoolOptions& options) {
  return call<MaxPool<rank>>(x, kernel_size, options.stride, options.padding, options.dilation,
                             options.ceil_mode);
}

template <class Definition, class... Rest>
Tensor avg_pool(const Tensor& x, const Dims& kernel_size, const AvgPoolOptions& options,
                const Rest&... rest) {
  return call<Definition>(x, kernel_size, options.stride, options.padding, options.ceil_mode,
                          options.count_include_pad, rest...);
}

}  // namespace

Tensor max_pool1d(const Tensor& x, const Dims& kernel_size, const MaxPoolOptions& options) {
  return max_pool<1>(x, kernel_size, options);
}
Tensor max_pool2d(const Tensor& x, const Dims& kernel_size, const MaxPoolOptions& options) {
  return max_pool<2>(x, kernel_size, options);
}
Tensor max_pool3d(const Tensor& x, const Dims& kernel_size, const MaxPoolOptions& options) {
  return max_pool<3>(x, kernel_size, options);
}

Tensor avg_pool1d(const Tensor& x, const Dims& kernel_size, const AvgPoolOptions& options) {
  if (options.divisor_override) {
    fail<ValueError>("avg_pool1d: divisor_override needs two or three dimensions.");
  }
  return avg_pool<AvgPool1d>(x, kernel_size, options);
}
Tensor avg_pool2d(const Tensor& x, const Dims& kernel_size, const AvgPoolOptions& options) {
  return avg_pool<AvgPool<2>>(x, kernel_size, options, options.divisor_override);
}
Tensor avg_pool3d(const Tensor& x, const Dims& kernel_size, const AvgPoolOptions& options) {
  return avg_pool<AvgPool<3>>(x, kernel_size, options, options.divisor_override);
}

void detail::register_pooling(Registry& registry) {
  registry.add<MaxPool<1>, MaxPool<2>, MaxPool<3>>();
  registry.add<MaxPoolWithIndices<1>, MaxPoolWithIndices<2>, MaxPoolWithIndices<3>>();
  registry.add<MaxPoolBackward, AvgPoolBackward>();
  registry.add<AvgPool1d, AvgPool<2>, AvgPool<3>>();
}

}  // namespace taper
