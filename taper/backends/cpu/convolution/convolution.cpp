// Convolutions and their gradients. oneDNN runs those with too few channels for tiles.

#include "taper/ops/nn/convolution_primitives.h"

#include <algorithm>
#include <cstring>

#include "taper/backends/cpu/convolution/indirection_table.h"
#include "taper/backends/cpu/convolution/onednn_convolution.h"
#include "taper/backends/cpu/convolution/pointwise_convolution.h"
#include "taper/backends/cpu/convolution/tiled_convolution.h"
#include "taper/backends/cpu/convolution/winograd.h"
#include "taper/backends/cpu/library.h"
#include "taper/backends/cpu/parallel.h"
#include "taper/core/base/shared_cache.h"
#include "taper/core/symbolic/algebra.h"

namespace taper::detail::cpu {
namespace convolution {
namespace {

using Part = ConvolutionPart;

constexpr double work_per_multiply_add = 0.25;
// oneDNN computes offsets from these in 32 bits.
constexpr int64_t max_step = 1 << 12;

/// Whether each group has enough channels and filters, for all values of the symbols.
bool fills_tiles(const Shape& weight, int64_t groups) {
  return weight.size() >= 2 && always(weight[1] >= fewest_tiled_channels) &&
         always(weight[0] >= SymInt(fewest_tiled_channels) * groups);
}

/// This is asked before the shape rule has checked the arguments.
template <Part result>
bool takes(Arguments arguments) {
  if (arguments[0].tensor().dtype() == DType::Float64) {
    return fills_tiles(
        result == Part::Weight ? unbox<Shape>(arguments[2]) : arguments[1].tensor().sizes(),
        ConvolutionSpec::of(arguments).groups);
  }
  const Sliding sliding = ConvolutionSpec::of(arguments).sliding;
  const auto is_small = [](const Dims& steps) {
    return std::ranges::all_of(steps, [](int64_t step) { return step <= max_step; });
  };
  return arguments[0].tensor().dtype() == DType::Float32 && is_small(sliding.stride) &&
         is_small(sliding.before) && is_small(sliding.after) && is_small(sliding.dilation);
}

int64_t count_of(const RawTensor& tensor) { return numel(tensor.type.sizes).value(); }

void convolve(Part result, const ConvolutionSpec& convolution, const RawTensor& input,
              const RawTensor& weight, const RawTensor& output) {
  if (try_pointwise(result, convolution, input, weight, output)) return;
  const int64_t taps = count_of(weight) / weight.type.sizes[0].value();
  const int threads = threads_for(static_cast<double>(count_of(output)) *
                                  static_cast<double>(taps) * work_per_multiply_add);
  if (!fills_tiles(weight.type.sizes, convolution.groups))
    return convolve_with_onednn(result, convolution, input, weight, output, threads);
  if (try_winograd(result, convolution, input, weight, output, threads)) return;
  const DType dtype = weight.type.dtype;
  convolve_on_tiles(Tiles::of(dtype), IndirectGemm::of(dtype, listed_for(result)), result,
                    convolution, input, weight, output, threads);
}

template <Part result>
void run(const RawTensors& operands, const RawTensors& results, Arguments arguments) {
  const RawTensor& a = operands.front();
  const RawTensor& b = operands.back();
  const RawTensor& computed = results.front();
  if (count_of(computed) == 0) return;
  if (count_of(a) == 0 || count_of(b) == 0) {
    std::memset(computed.data, 0, count_of(computed) * itemsize(computed.type.dtype));
    return;
  }
  const ConvolutionSpec convolution = ConvolutionSpec::of(arguments);
  switch (result) {
    case Part::Input: return convolve(result, convolution, computed, b, a);
    case Part::Weight: return convolve(result, convolution, a, computed, b);
    case Part::Output: return convolve(result, convolution, a, b, computed);
  }
}

template <Part result>
constexpr Library library_for() noexcept {
  return {.op = &convolution_operator<result>,
          .takes = &takes<result>,
          .can_read = &has_image_format,
          .run = &run<result>};
}

}  // namespace
}  // namespace convolution

const Library convolution_input_library = convolution::library_for<ConvolutionPart::Input>();
const Library convolution_output_library = convolution::library_for<ConvolutionPart::Output>();
const Library convolution_weight_library = convolution::library_for<ConvolutionPart::Weight>();

}  // namespace taper::detail::cpu
