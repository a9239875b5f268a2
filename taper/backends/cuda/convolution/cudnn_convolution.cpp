#include "taper/backends/cuda/convolution/cudnn_convolution.h"

#include "taper/backends/cuda/launch.h"
#include "taper/core/base/fail.h"
#include "taper/core/base/shared_cache.h"

namespace taper::detail::cuda::cudnn {
namespace {

using Ints = SmallVector<int, 5>;

// The repeatable algorithms for gradients can ask for many times the memory of their tensors.
constexpr size_t max_workspace_bytes = size_t{1} << 30;

struct Session : Api {
  void* handle = nullptr;

  void check(int status, std::string_view action) const {
    if (status == 0) return;
    fail<DeviceError>(
        "cuDNN could not {}: {}. With TAPER_CUDA_VENDOR_LIBRARIES=0, Taper does without it.",
        action, error_string(status));
  }

  Descriptor make(int (*create_one)(void**), int (*destroy)(void*)) const {
    void* descriptor = nullptr;
    check(create_one(&descriptor), "make a descriptor");
    return {descriptor, destroy};
  }
};

std::optional<Session> open_session() {
  std::optional<VendorLibrary> library = VendorLibrary::open("libcudnn.so.9");
  if (!library) return std::nullopt;
  Session api{};
  library->bind(api.create, "cudnnCreate");
  library->bind(api.set_stream, "cudnnSetStream");
  library->bind(api.error_string, "cudnnGetErrorString");
  library->bind(api.cuda_version, "cudnnGetCudartVersion");
  library->bind(api.create_tensor, "cudnnCreateTensorDescriptor");
  library->bind(api.set_tensor, "cudnnSetTensorNdDescriptor");
  library->bind(api.destroy_tensor, "cudnnDestroyTensorDescriptor");
  library->bind(api.create_filter, "cudnnCreateFilterDescriptor");
  library->bind(api.set_filter, "cudnnSetFilterNdDescriptor");
  library->bind(api.destroy_filter, "cudnnDestroyFilterDescriptor");
  library->bind(api.create_convolution, "cudnnCreateConvolutionDescriptor");
  library->bind(api.set_convolution, "cudnnSetConvolutionNdDescriptor");
  library->bind(api.set_groups, "cudnnSetConvolutionGroupCount");
  library->bind(api.set_math, "cudnnSetConvolutionMathType");
  library->bind(api.destroy_convolution, "cudnnDestroyConvolutionDescriptor");
  library->bind(api.input.workspace_bytes, "cudnnGetConvolutionBackwardDataWorkspaceSize");
  library->bind(api.input.run, "cudnnConvolutionBackwardData");
  library->bind(api.weight.workspace_bytes, "cudnnGetConvolutionBackwardFilterWorkspaceSize");
  library->bind(api.weight.run, "cudnnConvolutionBackwardFilter");
  library->bind(api.output.workspace_bytes, "cudnnGetConvolutionForwardWorkspaceSize");
  library->bind(api.output.run, "cudnnConvolutionForward");
  if (!library->is_complete()) return std::nullopt;
  // cuDNN opens cuBLASLt by name in the middle of a call, and aborts if it cannot.
  const auto major = static_cast<int>(api.cuda_version() / 1000);
  if (major > gpu().driver_version / 1000 ||
      !VendorLibrary::open(fmt::format("libcublasLt.so.{}", major))) {
    return std::nullopt;
  }
  api.check(api.create(&api.handle), "start");
  return api;
}

const std::optional<Session>& find_session() {
  const StreamLock lock;
  static const std::optional<Session> opened = open_session();
  return opened;
}

const Session& session() {
  const std::optional<Session>& opened = find_session();
  if (!opened) fail<DeviceError>("this program was compiled to use cuDNN 9, which is not present.");
  return *opened;
}

Math math_for(DType dtype) {
  if (compute_dtype(dtype) != dtype) return Math::TensorCores;
  return dtype == DType::Float32 && !allows_tf32() ? Math::MultiplyAdd : Math::Default;
}

/// cuDNN wants two spatial dimensions at least, so a single one gets `filler` before it.
Ints as_ints(const Dims& values, int64_t leading, int filler) {
  Ints ints;
  for (int64_t d = 0; d < std::ssize(values); ++d) {
    if (d == leading && std::ssize(values) == leading + 1) ints.push_back(filler);
    ints.push_back(static_cast<int>(values[d]));
  }
  return ints;
}

Descriptor describe_tensor(DType dtype, const Dims& dims, Format format) {
  const Ints sizes = as_ints(dims, 2, 1);
  Ints strides = sizes;
  int stride = 1;
  const auto lay = [&](size_t d) { strides[d] = std::exchange(stride, stride * sizes[d]); };
  if (format == Format::ChannelsLast) lay(1);
  for (size_t d = sizes.size() - 1; d >= 2; --d) lay(d);
  if (format == Format::ChannelsFirst) lay(1);
  lay(0);

  const Session& api = session();
  Descriptor tensor = api.make(api.create_tensor, api.destroy_tensor);
  api.check(api.set_tensor(tensor.get(), data_type<DataType>(dtype), static_cast<int>(sizes.size()),
                           sizes.data(), strides.data()),
            "describe a tensor");
  return tensor;
}

Descriptor describe_filter(DType dtype, const Dims& dims, Format format) {
  const Ints sizes = as_ints(dims, 2, 1);
  const Session& api = session();
  Descriptor filter = api.make(api.create_filter, api.destroy_filter);
  api.check(api.set_filter(filter.get(), data_type<DataType>(dtype), format,
                           static_cast<int>(sizes.size()), sizes.data()),
            "describe a weight");
  return filter;
}

Descriptor describe_convolution(DType dtype, const ConvolutionSpec& spec) {
  constexpr std::string_view action = "describe a convolution";
  const Ints padding = as_ints(spec.sliding.before, 0, 0);
  const Ints stride = as_ints(spec.sliding.stride, 0, 1);
  const Ints dilation = as_ints(spec.sliding.dilation, 0, 1);
  const Session& api = session();
  Descriptor convolution = api.make(api.create_convolution, api.destroy_convolution);
  api.check(api.set_convolution(convolution.get(), static_cast<int>(stride.size()), padding.data(),
                                stride.data(), dilation.data(), Mode::CrossCorrelation,
                                data_type<DataType>(compute_dtype(dtype))),
            action);
  api.check(api.set_groups(convolution.get(), static_cast<int>(spec.groups)), action);
  api.check(api.set_math(convolution.get(), math_for(dtype)), action);
  return convolution;
}

}  // namespace

bool is_present() { return find_session().has_value(); }

std::shared_ptr<const Plan> Plan::find(const Problem& problem, Format format) {
  const auto& [stride, before, after, dilation] = problem.spec.sliding;
  CacheKey key = {static_cast<int64_t>(problem.part), static_cast<int64_t>(problem.dtype),
                  static_cast<int64_t>(format), problem.spec.groups};
  for (const Dims* list : {&problem.input, &problem.weight, &stride, &before, &dilation}) {
    for (const int64_t word : *list) key.push_back(word);
  }
  constexpr size_t capacity = 4096;
  static SharedCache<Plan> plans(capacity);
  const StreamLock lock;
  std::shared_ptr<const Plan> plan =
      plans.find_or_make(key, [&] { return std::make_shared<const Plan>(problem, format); });
  return plan->algorithm_ ? plan : nullptr;
}

Plan::Plan(const Problem& problem, Format format)
    : part_(problem.part),
      dtype_(problem.dtype),
      input_(describe_tensor(dtype_, problem.input, format)),
      weight_(describe_filter(dtype_, problem.weight, format)),
      output_(describe_tensor(dtype_, problem.output, format)),
      convolution_(describe_convolution(dtype_, problem.spec)) {
  switch (part_) {
    case ConvolutionPart::Input:
      functions_ = session().input;
      layouts_ = {weight_.get(), output_.get(), input_.get()};
      break;
    case ConvolutionPart::Weight:
      functions_ = session().weight;
      layouts_ = {input_.get(), output_.get(), weight_.get()};
      break;
    case ConvolutionPart::Output:
      functions_ = session().output;
      layouts_ = {input_.get(), weight_.get(), output_.get()};
      break;
  }
  choose_algorithm();
}

// Winograd's and Fourier's are left out: they are less exact, and spread a NaN to its neighbours.
void Plan::choose_algorithm() {
  for (const Algorithm algorithm : {Algorithm::Repeatable, Algorithm::Plain}) {
    size_t bytes = 0;
    if (functions_.workspace_bytes(session().handle, layouts_[0], layouts_[1], convolution_.get(),
                                   layouts_[2], algorithm, &bytes) != 0) {
      continue;
    }
    if (algorithm_ && bytes >= workspace_bytes_) return;
    algorithm_ = algorithm;
    workspace_bytes_ = bytes;
    if (bytes <= max_workspace_bytes) return;
  }
}

void Plan::run(const std::byte* a, const std::byte* b, std::byte* result) const {
  if (part_ == ConvolutionPart::Input) std::swap(a, b);
  const Session& api = session();
  const auto [one, zero] = unit_scales(dtype_);
  const Scratch workspace(workspace_bytes_);
  with_stream([&](StreamHandle stream) {
    api.check(api.set_stream(api.handle, stream), "take the stream");
    api.check(
        functions_.run(api.handle, one, layouts_[0], a, layouts_[1], b, convolution_.get(),
                       *algorithm_, workspace.data(), workspace_bytes_, zero, layouts_[2], result),
        "convolve");
  });
}

}  // namespace taper::detail::cuda::cudnn
