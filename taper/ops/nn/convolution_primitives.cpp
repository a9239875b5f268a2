#include "taper/ops/nn/convolution_primitives.h"

#include "taper/ops/creation/creation.h"
#include "taper/ops/indexing/selection.h"
#include "taper/ops/linalg/matmul.h"
#include "taper/ops/pointwise/infix.h"
#include "taper/ops/preconditions.h"

namespace taper::detail {
namespace {

using Part = ConvolutionPart;

/// The three parts as matrices, one for each group, for which `output = weight @ input`.
class Matrices {
 public:
  Matrices(const ConvolutionSpec& convolution, const Shape& weight_sizes, const Shape& output_sizes)
      : sliding_(convolution.sliding),
        groups_(convolution.groups),
        kernel_(weight_sizes.begin() + 2, weight_sizes.end()),
        places_(output_sizes.begin() + 1, output_sizes.end()),
        filters_(weight_sizes[0] / groups_),
        channels_(weight_sizes[1]) {
    places_.front() = output_sizes[0];
  }

  Tensor of_weight(const Tensor& weight) const {
    return reshape(weight, {groups_, filters_, taps()});
  }

  Tensor of_output(const Tensor& output) const {
    return view(clone(transpose(output, 0, 1), MemoryFormat::Contiguous),
                {groups_, filters_, numel(places_)});
  }

  /// Each column holds what the kernel covers at one place.
  Tensor of_input(const Tensor& input) const {
    const int64_t rank = sliding_.rank();
    Dims order = dim_range(rank + 1, (2 * rank) + 2);
    order.front() = 1;
    order.push_back(0);
    for (const int64_t dim : dim_range(2, rank + 2)) order.push_back(dim);
    return view(
        clone(permute(sliding_.windows(input, kernel_, 0), order), MemoryFormat::Contiguous),
        {groups_, taps(), numel(places_)});
  }

  Tensor to_output(const Tensor& matrices) const {
    return transpose(view(matrices, joined({filters_ * groups_}, places_)), 0, 1);
  }

  /// The transpose of `of_input`: adds each column to the elements that it covers.
  Tensor to_input(const Tensor& matrices, const Shape& sizes) const {
    const int64_t rank = sliding_.rank();
    const Tensor block = view(matrices, joined(joined({channels_ * groups_}, kernel_), places_));
    Selection covered = {.sizes = block.sizes(), .axes = {rank + 1, 0}};
    Shape padded = sizes;
    for (int64_t d = 0; d < rank; ++d) {
      padded[2 + d] += SymInt(sliding_.before[d]) + sliding_.after[d];
      covered.axes.push_back(Selection::looked_up);
      covered.positions.push_back((positions_along(block, 1 + d) * sliding_.dilation[d]) +
                                  (positions_along(block, rank + 2 + d) * sliding_.stride[d]));
    }
    Tensor sums = put(zeros(padded, block.dtype()),
                      {.selection = covered, .values = block, .accumulate = true});
    for (int64_t d = 0; d < rank; ++d) sums = narrow(sums, 2 + d, sliding_.before[d], sizes[2 + d]);
    return sums;
  }

 private:
  SymInt taps() const { return channels_ * numel(kernel_); }

  Sliding sliding_;
  int64_t groups_;
  Shape kernel_;
  Shape places_;     // The batch, then the output's spatial sizes.
  SymInt filters_;   // In one group.
  SymInt channels_;  // In one group.
};

template <Part part>
Tensor decompose(const ConvolutionSpec& convolution, const Tensor& a, const Tensor& b,
                 const Shape& sizes) {
  if constexpr (part == Part::Output) {
    const Matrices matrices(convolution, b.sizes(), sizes);
    const Tensor weight = matrices.of_weight(b);
    return matrices.to_output(matmul(weight, matrices.of_input(a)));
  } else if constexpr (part == Part::Input) {
    const Matrices matrices(convolution, b.sizes(), a.sizes());
    const Tensor weight = transpose(matrices.of_weight(b), 1, 2);
    return matrices.to_input(matmul(weight, matrices.of_output(a)), sizes);
  } else {
    const Matrices matrices(convolution, sizes, b.sizes());
    const Tensor input = transpose(matrices.of_input(a), 1, 2);
    return view(matmul(matrices.of_output(b), input), sizes);
  }
}

using Method = Tensor (ConvolutionSpec::*)(const Tensor&, const Tensor&, const Shape&) const;
enum class GradientGoes : bool { First, Second };

template <Part part>
void record_gradients(Tape& tape, const ConvolutionSpec& convolution, const Tensor& a,
                      const Tensor& b) {
  // The gradient of `x` is `method` of the result's gradient and the other operand.
  const auto record = [&](const Tensor& x, Method method, GradientGoes goes, const Tensor& other) {
    const auto rule = [convolution, method, goes, sizes = x.sizes()](const Tensor& grad,
                                                                     const Tensor& saved) {
      return goes == GradientGoes::First ? (convolution.*method)(grad, saved, sizes)
                                         : (convolution.*method)(saved, grad, sizes);
    };
    tape.gradient(x, rule, other);
  };
  if constexpr (part == Part::Output) {
    record(a, &ConvolutionSpec::input, GradientGoes::First, b);
    record(b, &ConvolutionSpec::weight, GradientGoes::Second, a);
  } else if constexpr (part == Part::Input) {
    record(a, &ConvolutionSpec::output, GradientGoes::First, b);
    record(b, &ConvolutionSpec::weight, GradientGoes::First, a);
  } else {
    record(a, &ConvolutionSpec::input, GradientGoes::Second, b);
    record(b, &ConvolutionSpec::output, GradientGoes::Second, a);
  }
}

void need_agreement(const ConvolutionSpec& convolution, const Shape& input, const Shape& weight,
                    const Shape& output) {
  const Sliding& sliding = convolution.sliding;
  const size_t rank = sliding.stride.size();
  need(rank > 0 && sliding.before.size() == rank && sliding.after.size() == rank &&
           sliding.dilation.size() == rank && input.size() == rank + 2 &&
           weight.size() == rank + 2 && output.size() == rank + 2,
       "settings and sizes for each spatial dimension");
  need(convolution.groups > 0, "a group");
  need((input[0] == output[0]) & (input[1] == weight[1] * convolution.groups) &
           (output[1] == weight[0]) & (weight[0] % convolution.groups == 0),
       "batches and channels that agree");
  for (int64_t d = 0; d < sliding.rank(); ++d) {
    need(sliding.stride[d] > 0 && sliding.dilation[d] > 0 && sliding.before[d] >= 0 &&
             sliding.after[d] >= 0,
         "positive steps, and padding that is not negative");
    const SymInt room =
        input[2 + d] + sliding.before[d] + sliding.after[d] - sliding.reach(d, weight[2 + d]);
    need((weight[2 + d] > 0) & (room >= 0) & (output[2 + d] == (room / sliding.stride[d]) + 1),
         "an output element for each place of the kernel");
  }
}

template <Part part>
void need_agreement(const ConvolutionSpec& convolution, const Tensor& a, const Tensor& b,
                    const Shape& sizes) {
  need(a.dtype() == b.dtype(), "operands of one dtype");
  for (const SymInt& size : sizes) need(size >= 0, "sizes that are not negative");
  if (part == Part::Input) need_agreement(convolution, sizes, b.sizes(), a.sizes());
  if (part == Part::Weight) need_agreement(convolution, a.sizes(), sizes, b.sizes());
  if (part == Part::Output) need_agreement(convolution, a.sizes(), b.sizes(), sizes);
}

constexpr std::array<std::string_view, 3> schemas = {
    "prims::convolution_input(Tensor output, Tensor weight, SymInt[] size, int[] stride, "
    "int[] before, int[] after, int[] dilation, int groups, MemoryFormat format) -> Tensor",
    "prims::convolution_weight(Tensor input, Tensor output, SymInt[] size, int[] stride, "
    "int[] before, int[] after, int[] dilation, int groups, MemoryFormat format) -> Tensor",
    "prims::convolution_output(Tensor input, Tensor weight, SymInt[] size, int[] stride, "
    "int[] before, int[] after, int[] dilation, int groups, MemoryFormat format) -> Tensor"};

template <Part part>
struct ConvolutionPrimitive {
  static constexpr std::string_view schema = schemas[static_cast<size_t>(part)];
  static constexpr OperatorTraits traits = {.linearity = Linearity::Bilinear};

  static TensorType infer(const Tensor& a, const Tensor& b, const Shape& sizes, const Dims& stride,
                          const Dims& before, const Dims& after, const Dims& dilation,
                          int64_t groups, MemoryFormat format) {
    need_agreement<part>({{stride, before, after, dilation}, groups, format}, a, b, sizes);
    return type_like(contiguous_type(a.dtype(), sizes), a.dtype(), format);
  }

  static Tensor body(const Tensor& a, const Tensor& b, const Shape& sizes, const Dims& stride,
                     const Dims& before, const Dims& after, const Dims& dilation, int64_t groups,
                     MemoryFormat format) {
    const ConvolutionSpec convolution{{stride, before, after, dilation}, groups, format};
    need_agreement<part>(convolution, a, b, sizes);
    return clone(decompose<part>(convolution, a, b, sizes), format);
  }

  static void vjp(Tape& tape, const Tensor& a, const Tensor& b, const Shape& /*sizes*/,
                  const Dims& stride, const Dims& before, const Dims& after, const Dims& dilation,
                  int64_t groups, MemoryFormat format) {
    record_gradients<part>(tape, {{stride, before, after, dilation}, groups, format}, a, b);
  }
};

template <Part part>
Tensor convolve(const ConvolutionSpec& convolution, const Tensor& a, const Tensor& b,
                const Shape& sizes) {
  const auto& [stride, before, after, dilation] = convolution.sliding;
  return call<ConvolutionPrimitive<part>>(a, b, sizes, stride, before, after, dilation,
                                          convolution.groups, convolution.format);
}

}  // namespace

Tensor ConvolutionSpec::output(const Tensor& input, const Tensor& weight,
                               const Shape& sizes) const {
  return convolve<Part::Output>(*this, input, weight, sizes);
}
Tensor ConvolutionSpec::input(const Tensor& output, const Tensor& weight,
                              const Shape& sizes) const {
  return convolve<Part::Input>(*this, output, weight, sizes);
}
Tensor ConvolutionSpec::weight(const Tensor& input, const Tensor& output,
                               const Shape& sizes) const {
  return convolve<Part::Weight>(*this, input, output, sizes);
}

ConvolutionSpec ConvolutionSpec::of(Arguments arguments) {
  return {.sliding = {.stride = unbox<Dims>(arguments[3]),
                      .before = unbox<Dims>(arguments[4]),
                      .after = unbox<Dims>(arguments[5]),
                      .dilation = unbox<Dims>(arguments[6])},
          .groups = unbox<int64_t>(arguments[7]),
          .format = unbox<MemoryFormat>(arguments[8])};
}

template <Part part>
const Operator& convolution_operator() {
  return operator_of<ConvolutionPrimitive<part>>();
}
template const Operator& convolution_operator<Part::Input>();
template const Operator& convolution_operator<Part::Weight>();
template const Operator& convolution_operator<Part::Output>();

void register_convolution_primitives(Registry& registry) {
  registry.add<ConvolutionPrimitive<Part::Input>, ConvolutionPrimitive<Part::Weight>,
               ConvolutionPrimitive<Part::Output>>();
}

}  // namespace taper::detail
