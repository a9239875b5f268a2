#include "taper/ops/nn/convolution.h"

#include <algorithm>

#include "taper/ops/nn/convolution_primitives.h"
#include "taper/ops/pointwise/infix.h"
#include "taper/ops/reduction/reduction.h"
#include "taper/ops/view/rearrange.h"

namespace taper {
using namespace detail;
namespace {

enum class Transposed : bool { No, Yes };

void check_weight(const Tensor& weight, int64_t rank, int64_t groups) {
  if (weight.dim() != rank + 2) {
    fail<ShapeError>("the weight {} must have two dimensions of channels and {} of the kernel.",
                     weight.sizes(), rank);
  }
  if (groups < 1) fail<ValueError>("groups is {}, but must be at least 1.", groups);
  if (!expect(weight.size(0) % groups == 0)) {
    fail<ShapeError>("the first size of the weight {} must be a multiple of the {} groups.",
                     weight.sizes(), groups);
  }
  for (const SymInt& size : spatial_sizes(weight, rank)) {
    if (!expect(size != 0)) fail<ShapeError>("the weight {} has an empty kernel.", weight.sizes());
  }
}

void check_operands(const Tensor& x, const Tensor& weight, const Tensor& bias, int64_t rank,
                    int64_t groups, Transposed transposed) {
  check_spatial(x, rank);
  check_weight(weight, rank, groups);
  SymInt in = weight.size(1) * groups;
  SymInt out = weight.size(0);
  if (transposed == Transposed::Yes) std::swap(in, out);
  if (!expect(x.size(-rank - 1) == in)) {
    fail<ShapeError>(
        "input {} has {} channels, but weight {} with groups={} takes {}. Weights are {}, and "
        "channels come before the spatial dimensions.",
        x.sizes(), x.size(-rank - 1), weight.sizes(), groups, in,
        transposed == Transposed::Yes ? "[in, out / groups, ...]" : "[out, in / groups, ...]");
  }
  check_same_dtype(x, "the input", weight, "the weight");
  if (x.dtype() == DType::Bool) fail<DTypeError>("cannot convolve bools. Convert them with to().");
  if (!bias.defined()) return;
  check_same_dtype(x, "the input", bias, "the bias");
  if (bias.dim() != 1 || !expect(bias.size(0) == out)) {
    fail<ShapeError>("the bias {} must have one element for each of the {} output channels.",
                     bias.sizes(), out);
  }
}

Sliding make_sliding(int64_t rank, const Dims& stride, const Dims& padding, const Dims& dilation) {
  const Dims widths = per_dimension(padding, rank, "padding", 0);
  return {.stride = per_dimension(stride, rank, "stride", 1),
          .before = widths,
          .after = widths,
          .dilation = per_dimension(dilation, rank, "dilation", 1)};
}

ConvolutionSpec make_convolution(const Tensor& x, const Tensor& weight, Sliding sliding,
                                 int64_t groups) {
  const MemoryFormat format = nearest_format(x);
  return {.sliding = std::move(sliding),
          .groups = groups,
          .format = format == MemoryFormat::Contiguous ? nearest_format(weight) : format};
}

/// Runs `product` on a batch and in the type of the arithmetic, then adds the bias.
template <class Product>
Tensor convolve(const Tensor& x, const Tensor& weight, const Tensor& bias, const Product& product) {
  const bool is_batched = x.dim() == weight.dim();
  const Tensor batch = widen(is_batched ? x : unsqueeze(x, 0));
  Tensor y = product(batch, widen(weight));
  if (bias.defined()) y = y + along_channels(bias, y);
  return to(is_batched ? y : squeeze(y, 0), x.dtype());
}

Tensor plain_product(const Tensor& x, const Tensor& weight, const Sliding& sliding,
                     int64_t groups) {
  const int64_t rank = sliding.rank();
  Shape sizes = {x.size(0), weight.size(0)};
  for (const SymInt& count : sliding.places(spatial_sizes(x, rank), spatial_sizes(weight, rank))) {
    sizes.push_back(count);
  }
  return make_convolution(x, weight, sliding, groups).output(x, weight, sizes);
}

Tensor transposed_product(const Tensor& x, const Tensor& weight, Sliding sliding,
                          const Dims& output_padding, int64_t groups) {
  Shape sizes = {x.size(0), weight.size(1) * groups};
  Shape added(2 * sliding.rank(), 0);  // As widths for `pad`.
  for (int64_t d = 0; d < sliding.rank(); ++d) {
    if (output_padding[d] >= std::max(sliding.stride[d], sliding.dilation[d])) {
      fail<ValueError>("output_padding {} must be less than either stride {} or dilation {}.",
                       output_padding, sliding.stride, sliding.dilation);
    }
    const SymInt size = ((x.size(2 + d) - 1) * sliding.stride[d]) +
                        sliding.reach(d, weight.size(2 + d)) + output_padding[d] -
                        (SymInt(sliding.before[d]) * 2);
    if (!expect(size >= 1)) {
      fail<ShapeError>("padding {} leaves nothing of the result for input {} and weight {}.",
                       sliding.before, x.sizes(), weight.sizes());
    }
    sizes.push_back(size);
    // The kernel must take as many places in the result as its operand has elements. Output
    // padding first stands in for padding, and then may add places, which get zeros.
    const int64_t beyond = output_padding[d] - sliding.before[d];
    sliding.after[d] = std::max<int64_t>(-beyond, 0);
    added[(2 * (sliding.rank() - d)) - 1] = std::max<int64_t>(beyond, 0) / sliding.stride[d];
  }
  const Tensor operand = identical(added, Shape(added.size(), 0)) ? x : pad(x, added);
  return make_convolution(x, weight, sliding, groups).input(operand, weight, sizes);
}

Tensor plain(const Tensor& x, const Tensor& weight, const Tensor& bias, const Sliding& sliding,
             int64_t groups) {
  check_operands(x, weight, bias, sliding.rank(), groups, Transposed::No);
  return convolve(x, weight, bias, [&](const Tensor& batch, const Tensor& kernel) {
    return plain_product(batch, kernel, sliding, groups);
  });
}

Tensor transposed(const Tensor& x, const Tensor& weight, const Tensor& bias, const Sliding& sliding,
                  const Dims& output_padding, int64_t groups) {
  check_operands(x, weight, bias, sliding.rank(), groups, Transposed::Yes);
  const Dims extra = per_dimension(output_padding, sliding.rank(), "output_padding", 0);
  return convolve(x, weight, bias, [&](const Tensor& batch, const Tensor& kernel) {
    return transposed_product(batch, kernel, sliding, extra, groups);
  });
}

constexpr std::array<std::string_view, 3> conv_schemas = {
    "aten::conv1d(Tensor input, Tensor weight, Tensor? bias=None, SymInt[1] stride=[1], "
    "SymInt[1] padding=[0], SymInt[1] dilation=[1], SymInt groups=1) -> Tensor",
    "aten::conv2d(Tensor input, Tensor weight, Tensor? bias=None, SymInt[2] stride=[1, 1], "
    "SymInt[2] padding=[0, 0], SymInt[2] dilation=[1, 1], SymInt groups=1) -> Tensor",
    "aten::conv3d(Tensor input, Tensor weight, Tensor? bias=None, SymInt[3] stride=[1, 1, 1], "
    "SymInt[3] padding=[0, 0, 0], SymInt[3] dilation=[1, 1, 1], SymInt groups=1) -> Tensor"};

template <int rank>
struct Conv {
  static constexpr std::string_view schema = conv_schemas[rank - 1];
  static constexpr OperatorTraits traits = {.autocast = CastPolicy::Narrow};

  static Tensor body(const Tensor& x, const Tensor& weight, const Tensor& bias, const Dims& stride,
                     const Dims& padding, const Dims& dilation, int64_t groups) {
    return plain(x, weight, bias, make_sliding(rank, stride, padding, dilation), groups);
  }
};

constexpr std::array<std::string_view, 3> named_padding_schemas = {
    "aten::conv1d.padding(Tensor input, Tensor weight, Tensor? bias=None, SymInt[1] stride=[1], "
    "str padding=\"valid\", SymInt[1] dilation=[1], SymInt groups=1) -> Tensor",
    "aten::conv2d.padding(Tensor input, Tensor weight, Tensor? bias=None, SymInt[2] stride=[1, 1], "
    "str padding=\"valid\", SymInt[2] dilation=[1, 1], SymInt groups=1) -> Tensor",
    "aten::conv3d.padding(Tensor input, Tensor weight, Tensor? bias=None, "
    "SymInt[3] stride=[1, 1, 1], str padding=\"valid\", SymInt[3] dilation=[1, 1, 1], "
    "SymInt groups=1) -> Tensor"};

/// Pads so that the kernel takes a place for each element. An odd total has more at the end.
void pad_to_same_size(Sliding& sliding, const Tensor& weight) {
  for (int64_t d = 0; d < sliding.rank(); ++d) {
    if (sliding.stride[d] != 1) {
      fail<ValueError>("same padding needs a stride of 1, not {}.", sliding.stride);
    }
    const int64_t total = sliding.reach(d, weight.size(2 + d)).value() - 1;
    sliding.before[d] = total / 2;
    sliding.after[d] = total - sliding.before[d];
  }
}

template <int rank>
struct ConvWithNamedPadding {
  static constexpr std::string_view schema = named_padding_schemas[rank - 1];
  static constexpr OperatorTraits traits = {.autocast = CastPolicy::Narrow};

  static Tensor body(const Tensor& x, const Tensor& weight, const Tensor& bias, const Dims& stride,
                     std::string_view padding, const Dims& dilation, int64_t groups) {
    Sliding sliding = make_sliding(rank, stride, 0, dilation);
    if (padding == "same") {
      check_weight(weight, rank, groups);
      pad_to_same_size(sliding, weight);
    } else if (padding != "valid") {
      fail<ValueError>("padding is '{}', but must be 'same' or 'valid'.", padding);
    }
    return plain(x, weight, bias, sliding, groups);
  }
};

constexpr std::array<std::string_view, 3> transpose_schemas = {
    "aten::conv_transpose1d(Tensor input, Tensor weight, Tensor? bias=None, SymInt[1] stride=[1], "
    "SymInt[1] padding=[0], SymInt[1] output_padding=[0], SymInt groups=1, "
    "SymInt[1] dilation=[1]) -> Tensor",
    "aten::conv_transpose2d.input(Tensor input, Tensor weight, Tensor? bias=None, "
    "SymInt[2] stride=[1, 1], SymInt[2] padding=[0, 0], SymInt[2] output_padding=[0, 0], "
    "SymInt groups=1, SymInt[2] dilation=[1, 1]) -> Tensor",
    "aten::conv_transpose3d.input(Tensor input, Tensor weight, Tensor? bias=None, "
    "SymInt[3] stride=[1, 1, 1], SymInt[3] padding=[0, 0, 0], SymInt[3] output_padding=[0, 0, 0], "
    "SymInt groups=1, SymInt[3] dilation=[1, 1, 1]) -> Tensor"};

template <int rank>
struct ConvTranspose {
  static constexpr std::string_view schema = transpose_schemas[rank - 1];
  static constexpr OperatorTraits traits = {.autocast = CastPolicy::Narrow};

  static Tensor body(const Tensor& x, const Tensor& weight, const Tensor& bias, const Dims& stride,
                     const Dims& padding, const Dims& output_padding, int64_t groups,
                     const Dims& dilation) {
    return transposed(x, weight, bias, make_sliding(rank, stride, padding, dilation),
                      output_padding, groups);
  }
};

/// For an operator that takes its number of spatial dimensions from the weight.
Sliding sliding_of(const Tensor& weight, const Dims& stride, const Dims& padding,
                   const Dims& dilation) {
  if (weight.dim() < 3 || weight.dim() > 5) {
    fail<ShapeError>("the weight {} must have from three to five dimensions.", weight.sizes());
  }
  return make_sliding(weight.dim() - 2, stride, padding, dilation);
}

struct Convolution {
  static constexpr std::string_view schema =
      "aten::convolution(Tensor input, Tensor weight, Tensor? bias, SymInt[] stride, "
      "SymInt[] padding, SymInt[] dilation, bool transposed, SymInt[] output_padding, "
      "SymInt groups) -> Tensor";
  static constexpr OperatorTraits traits = {.kind = OpKind::Convolution};
  static Tensor body(const Tensor& x, const Tensor& weight, const Tensor& bias, const Dims& stride,
                     const Dims& padding, const Dims& dilation, Transposed kind,
                     const Dims& output_padding, int64_t groups) {
    const Sliding sliding = sliding_of(weight, stride, padding, dilation);
    return kind == Transposed::No ? plain(x, weight, bias, sliding, groups)
                                  : transposed(x, weight, bias, sliding, output_padding, groups);
  }
};

struct ConvolutionBackward {
  static constexpr std::string_view schema =
      "aten::convolution_backward(Tensor grad_output, Tensor input, Tensor weight, "
      "SymInt[]? bias_sizes, SymInt[] stride, SymInt[] padding, SymInt[] dilation, "
      "bool transposed, SymInt[] output_padding, SymInt groups, bool[3] output_mask) "
      "-> (Tensor, Tensor, Tensor)";

  /// The widths that take `x` to the number of places that the kernel has in `image`. Output
  /// padding may have added some.
  static Shape missing_places(const Tensor& x, const Tensor& image, const Tensor& weight,
                              const Sliding& sliding, Transposed kind) {
    const int64_t rank = sliding.rank();
    const Shape places = sliding.places(spatial_sizes(image, rank), spatial_sizes(weight, rank));
    Shape widths;
    for (int64_t d = rank; d-- > 0;) {
      widths.push_back(0);
      widths.push_back(places[d] - x.size(2 + d));
      if (!expect(kind == Transposed::Yes ? widths.back() >= 0 : widths.back() == 0)) {
        fail<ShapeError>("the gradient does not have the sizes of the result.");
      }
    }
    return widths;
  }

  static std::array<Tensor, 3> body(const Tensor& grad, const Tensor& x, const Tensor& weight,
                                    const std::optional<Shape>& /*bias_sizes*/, const Dims& stride,
                                    const Dims& padding, const Dims& dilation, Transposed kind,
                                    const Dims& /*output_padding*/, int64_t groups,
                                    const Dims& wanted) {
    const Sliding sliding = sliding_of(weight, stride, padding, dilation);
    const bool is_plain = kind == Transposed::No;
    check_operands(x, weight, {}, sliding.rank(), groups, kind);
    check_operands(grad, weight, {}, sliding.rank(), groups, Transposed{is_plain});
    if (wanted.size() != 3 || x.dim() != weight.dim() || grad.dim() != x.dim() ||
        !expect(grad.size(0) == x.size(0))) {
      fail<ShapeError>("needs three flags, and one batch in {} and {}.", x.sizes(), grad.sizes());
    }
    // A transposed convolution exchanges the roles of its input and its result.
    const Tensor image = widen(is_plain ? x : grad);
    Tensor responses = widen(is_plain ? grad : x);
    const Shape widths = missing_places(responses, image, weight, sliding, kind);
    if (!is_plain) responses = pad(responses, widths);
    const ConvolutionSpec convolution = make_convolution(x, weight, sliding, groups);
    std::array<Tensor, 3> grads;
    if (wanted[0] != 0) {
      grads[0] = is_plain ? convolution.input(responses, widen(weight), x.sizes())
                          : convolution.output(image, widen(weight), responses.sizes());
      for (int64_t d = 2; d < x.dim(); ++d) grads[0] = narrow(grads[0], d, 0, x.size(d));
      grads[0] =
          is_plain ? contiguous(grads[0], convolution.format) : clone(grads[0], convolution.format);
    }
    if (wanted[1] != 0) grads[1] = convolution.weight(image, responses, weight.sizes());
    if (wanted[2] != 0) grads[2] = sum(transpose(grad, 0, 1), dim_range(1, grad.dim()));
    for (Tensor& part : grads) part = part.defined() ? to(part, x.dtype()) : part;
    return grads;
  }
};

template <int rank>
Tensor conv(const Tensor& x, const Tensor& weight, const Tensor& bias, const ConvOptions& options) {
  if (!options.same_padding) {
    return call<Conv<rank>>(x, weight, bias, options.stride, options.padding, options.dilation,
                            options.groups);
  }
  if (std::ranges::count(options.padding, 0) != std::ssize(options.padding)) {
    fail<ValueError>("conv{}d: same_padding excludes padding {}.", rank, options.padding);
  }
  return call<ConvWithNamedPadding<rank>>(x, weight, bias, options.stride, "same", options.dilation,
                                          options.groups);
}

template <int rank>
Tensor conv_transpose(const Tensor& x, const Tensor& weight, const Tensor& bias,
                      const ConvTransposeOptions& options) {
  return call<ConvTranspose<rank>>(x, weight, bias, options.stride, options.padding,
                                   options.output_padding, options.groups, options.dilation);
}

}  // namespace

Tensor conv1d(const Tensor& x, const Tensor& weight, const Tensor& bias,
              const ConvOptions& options) {
  return conv<1>(x, weight, bias, options);
}
Tensor conv2d(const Tensor& x, const Tensor& weight, const Tensor& bias,
              const ConvOptions& options) {
  return conv<2>(x, weight, bias, options);
}
Tensor conv3d(const Tensor& x, const Tensor& weight, const Tensor& bias,
              const ConvOptions& options) {
  return conv<3>(x, weight, bias, options);
}

Tensor conv_transpose1d(const Tensor& x, const Tensor& weight, const Tensor& bias,
                        const ConvTransposeOptions& options) {
  return conv_transpose<1>(x, weight, bias, options);
}
Tensor conv_transpose2d(const Tensor& x, const Tensor& weight, const Tensor& bias,
                        const ConvTransposeOptions& options) {
  return conv_transpose<2>(x, weight, bias, options);
}
Tensor conv_transpose3d(const Tensor& x, const Tensor& weight, const Tensor& bias,
                        const ConvTransposeOptions& options) {
  return conv_transpose<3>(x, weight, bias, options);
}

void detail::register_convolution(Registry& registry) {
  registry.add<Conv<1>, Conv<2>, Conv<3>, Convolution, ConvolutionBackward>();
  registry.add<ConvWithNamedPadding<1>, ConvWithNamedPadding<2>, ConvWithNamedPadding<3>>();
  registry.add<ConvTranspose<1>, ConvTranspose<2>, ConvTranspose<3>>();
}

}  // namespace taper
