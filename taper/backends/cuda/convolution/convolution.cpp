// Convolutions and their gradients through cuDNN. Without it, the operators' bodies turn them into
// loops and products.

#include <algorithm>

#include "taper/backends/cpu/convolution/indirection_table.h"
#include "taper/backends/cuda/convolution/cudnn_convolution.h"
#include "taper/backends/cuda/convolution/transposed_copy.h"
#include "taper/backends/cuda/launch.h"
#include "taper/backends/cuda/library.h"
#include "taper/backends/cuda/tiles/batch.h"
#include "taper/core/base/fail.h"
#include "taper/core/symbolic/algebra.h"

namespace taper::detail::cuda {
namespace {

using cudnn::Format;
using Part = ConvolutionPart;

// cuDNN computes offsets from these in 32 bits.
constexpr int64_t max_step = 1 << 12;

/// This is asked before the shape rule has checked the arguments.
bool takes_convolution(Arguments arguments) {
  const Tensor& a = arguments[0].tensor();
  const Sliding sliding = ConvolutionSpec::of(arguments).sliding;
  const auto is_small = [](const Dims& steps) {
    return std::ranges::all_of(steps, [](int64_t step) { return step <= max_step; });
  };
  const auto is_huge = [](const Shape& sizes) { return always(numel(sizes) > max_extent); };
  return is_floating(a.dtype()) && sliding.rank() <= 3 && sliding.before == sliding.after &&
         is_small(sliding.stride) && is_small(sliding.before) && is_small(sliding.dilation) &&
         !is_huge(a.sizes()) && !is_huge(arguments[1].tensor().sizes()) &&
         !is_huge(unbox<Shape>(arguments[2])) && cudnn::is_present();
}

int64_t count_of(const RawTensor& tensor) { return numel(tensor.type.sizes).value(); }

Dims sizes_of(const RawTensor& tensor) {
  Dims sizes;
  for (const SymInt& size : tensor.type.sizes) sizes.push_back(size.value());
  return sizes;
}

Format format_of(const RawTensor& tensor) {
  return cpu::has_format(tensor.type, MemoryFormat::Contiguous) ? Format::ChannelsFirst
                                                                : Format::ChannelsLast;
}

/// A tensor's place in the format of a call, which is scratch memory unless it lies so already.
class Formatted {
 public:
  Formatted(const RawTensor& tensor, Format format)
      : tensor_(tensor),
        count_(tensor.type.sizes[0].value()),
        rows_(tensor.type.sizes[1].value()),
        columns_(count_of(tensor) / count_ / rows_),
        copy_(needs_copy(format) ? count_of(tensor) * itemsize(tensor.type.dtype) : 0) {
    if (format_of(tensor) == format) {
      columns_ *= std::exchange(rows_, 1);
    } else if (format == Format::ChannelsFirst) {
      std::swap(rows_, columns_);
    }
  }

  std::byte* data() const { return copy_.data() != nullptr ? copy_.data() : tensor_.data; }

  void read() const {
    if (data() != tensor_.data)
      copy_transposed(data(), tensor_.data, tensor_.type.dtype, count_, rows_, columns_);
  }

  void write() const {
    if (data() != tensor_.data)
      copy_transposed(tensor_.data, data(), tensor_.type.dtype, count_, columns_, rows_);
  }

 private:
  bool needs_copy(Format format) const {
    return reinterpret_cast<uintptr_t>(tensor_.data) % vector_bytes != 0 ||
           (format_of(tensor_) != format && rows_ > 1 && columns_ > 1);
  }

  const RawTensor& tensor_;
  // The tensor as matrices, whose transposes have the format.
  int64_t count_;
  int64_t rows_;
  int64_t columns_;
  Scratch copy_;
};

cudnn::Problem problem_of(Part part, const RawTensor& a, const RawTensor& b,
                          const RawTensor& result, Arguments arguments) {
  return {.part = part,
          .spec = ConvolutionSpec::of(arguments),
          .dtype = result.type.dtype,
          .input = sizes_of(part == Part::Input ? result : a),
          .weight = sizes_of(part == Part::Weight ? result : b),
          .output = sizes_of(part == Part::Output ? result : (part == Part::Input ? a : b))};
}

template <Part part>
void convolve(const RawTensors& operands, const RawTensors& results, Arguments arguments) {
  const RawTensor& a = operands.front();
  const RawTensor& b = operands.back();
  const RawTensor& result = results.front();
  if (count_of(result) == 0) return;
  if (count_of(a) == 0 || count_of(b) == 0) {
    return with_stream([&](StreamHandle stream) {
      check(driver().memset(result.data, 0, count_of(result) * itemsize(result.type.dtype), stream),
            "clear memory");
    });
  }
  check_extents("the number of elements in a convolution of dynamic sizes",
                {count_of(a), count_of(b), count_of(result)});

  const cudnn::Problem problem = problem_of(part, a, b, result, arguments);
  // The first operand is an input or an output, so it costs most to copy.
  const Format given = format_of(a);
  for (const Format format :
       {given, given == Format::ChannelsFirst ? Format::ChannelsLast : Format::ChannelsFirst}) {
    const std::shared_ptr<const cudnn::Plan> plan = cudnn::Plan::find(problem, format);
    if (plan == nullptr) continue;
    const Formatted first(a, format);
    const Formatted second(b, format);
    const Formatted computed(result, format);
    first.read();
    second.read();
    plan->run(first.data(), second.data(), computed.data());
    return computed.write();
  }
  fail<DeviceError>(
      "cuDNN has no kernel for a convolution of {} {} and {}. With TAPER_CUDA_VENDOR_LIBRARIES=0, "
      "Taper does without it.",
      problem.dtype, a.type.sizes, b.type.sizes);
}

template <Part part>
constexpr Library convolution_library() noexcept {
  return {.op = &convolution_operator<part>,
          .takes = &takes_convolution,
          .can_read = &cpu::has_image_format,
          .run = &convolve<part>};
}

}  // namespace

const Library convolution_input_library = convolution_library<Part::Input>();
const Library convolution_output_library = convolution_library<Part::Output>();
const Library convolution_weight_library = convolution_library<Part::Weight>();

}  // namespace taper::detail::cuda
