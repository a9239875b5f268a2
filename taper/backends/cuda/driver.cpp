#include "taper/backends/cuda/driver.h"

#include <dlfcn.h>
#include <pthread.h>

#include <atomic>

#include "taper/core/base/fail.h"
#include "taper/core/tensor/device.h"

namespace taper::detail::cuda {
namespace {

// What the generated PTX needs.
constexpr int oldest_driver = 12010;
constexpr int oldest_gpu = 80;

std::atomic<bool> was_forked = false;

class DriverLibrary {
 public:
  // It is never closed, as the driver starts threads.
  DriverLibrary() : handle_(dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL)) {
    if (handle_ == nullptr) {
      fail<DeviceError>("CUDA is not available: NVIDIA's driver is not installed ({}).", dlerror());
    }
  }

  template <class Function>
  void bind(Function*& function, const char* name) const {
    function = reinterpret_cast<Function*>(dlsym(handle_, name));
    if (function == nullptr)
      fail<DeviceError>("CUDA is not available: the driver has no {}. Update it.", name);
  }

  template <class... Arguments>
  Status call(const char* name, Arguments... arguments) const {
    Status (*function)(Arguments...) = nullptr;
    bind(function, name);
    return function(arguments...);
  }

 private:
  void* handle_;
};

Driver bind_entry_points(const DriverLibrary& library) {
  Driver api{};
  library.bind(api.get_error_name, "cuGetErrorName");
  library.bind(api.get_error_string, "cuGetErrorString");
  library.bind(api.ctx_get_current, "cuCtxGetCurrent");
  library.bind(api.ctx_set_current, "cuCtxSetCurrent");
  library.bind(api.mem_alloc, "cuMemAlloc_v2");
  library.bind(api.mem_free, "cuMemFree_v2");
  library.bind(api.mem_get_info, "cuMemGetInfo_v2");
  library.bind(api.mem_host_alloc, "cuMemHostAlloc");
  library.bind(api.memcpy_to_device, "cuMemcpyHtoDAsync_v2");
  library.bind(api.memcpy_to_host, "cuMemcpyDtoHAsync_v2");
  library.bind(api.memcpy_on_device, "cuMemcpyDtoDAsync_v2");
  library.bind(api.memset, "cuMemsetD8Async");
  library.bind(api.module_load, "cuModuleLoadDataEx");
  library.bind(api.module_get_function, "cuModuleGetFunction");
  library.bind(api.func_set_attribute, "cuFuncSetAttribute");
  library.bind(api.launch_kernel, "cuLaunchKernel");
  library.bind(api.stream_create, "cuStreamCreate");
  library.bind(api.stream_synchronize, "cuStreamSynchronize");
  library.bind(api.event_create, "cuEventCreate");
  library.bind(api.event_record, "cuEventRecord");
  library.bind(api.event_synchronize, "cuEventSynchronize");
  library.bind(api.stream_begin_capture, "cuStreamBeginCapture_v2");
  library.bind(api.stream_get_capture_info, "cuStreamGetCaptureInfo_v2");
  library.bind(api.stream_end_capture, "cuStreamEndCapture");
  library.bind(api.graph_get_nodes, "cuGraphGetNodes");
  library.bind(api.graph_destroy, "cuGraphDestroy");
  library.bind(api.graph_instantiate, "cuGraphInstantiateWithFlags");
  library.bind(api.graph_exec_destroy, "cuGraphExecDestroy");
  library.bind(api.graph_exec_update, "cuGraphExecUpdate_v2");
  library.bind(api.graph_exec_set_kernel, "cuGraphExecKernelNodeSetParams_v2");
  library.bind(api.graph_launch, "cuGraphLaunch");
  return api;
}

std::string describe_status(const Driver& api, Status status) {
  const char* name = nullptr;
  const char* text = nullptr;
  if (api.get_error_name(status, &name) != Status::Success ||
      api.get_error_string(status, &text) != Status::Success) {
    return fmt::format("error {}", static_cast<int>(status));
  }
  return fmt::format("{} ({})", text, name);
}

class OpenDriver {
 public:
  OpenDriver() {
    check_version();
    api = bind_entry_points(library_);
    const Status status = library_.call("cuInit", 0U);
    pthread_atfork(nullptr, nullptr, [] { was_forked = true; });
    if (status == Status::NoDevice) {
      fail<DeviceError>(
          "CUDA is not available: the driver sees no GPU. Check nvidia-smi and "
          "CUDA_VISIBLE_DEVICES.");
    }
    require(status);
    require(library_.call("cuDeviceGet", &device_, 0));
    describe_gpu();
    require(library_.call("cuDevicePrimaryCtxRetain", &gpu.context, device_));
  }

  Driver api{};
  Gpu gpu;

 private:
  void require(Status status) const {
    if (status != Status::Success)
      fail<DeviceError>("CUDA is not available: {}.", describe_status(api, status));
  }

  void check_version() {
    int& version = gpu.driver_version;
    if (library_.call("cuDriverGetVersion", &version) == Status::StubLibrary) {
      fail<DeviceError>(
          "CUDA is not available: libcuda.so.1 is the toolkit's stub, and not the driver.");
    }
    if (version < oldest_driver) {
      fail<DeviceError>(
          "CUDA is not available: the driver is for CUDA {}.{}, and Taper needs 12.1, which came "
          "with driver 530. Update it.",
          version / 1000, version % 1000 / 10);
    }
  }

  void describe_gpu() {
    // From `CUdevice_attribute`.
    constexpr int multiprocessors = 16;
    constexpr int major_version = 75;
    constexpr int minor_version = 76;
    constexpr int opt_in_shared_bytes = 97;
    const auto attribute = [&](int which) {
      int value = 0;
      require(library_.call("cuDeviceGetAttribute", &value, which, device_));
      return value;
    };
    std::array<char, 256> name = {};
    require(library_.call("cuDeviceGetName", name.data(), int{name.size() - 1}, device_));
    gpu.name = name.data();
    gpu.compute_capability = (10 * attribute(major_version)) + attribute(minor_version);
    gpu.multiprocessors = attribute(multiprocessors);
    gpu.max_shared_bytes = attribute(opt_in_shared_bytes);
    if (gpu.compute_capability < oldest_gpu) {
      fail<DeviceError>(
          "CUDA is not available: {} has compute capability {}.{}, and Taper needs 8.0 or later.",
          gpu.name, gpu.compute_capability / 10, gpu.compute_capability % 10);
    }
  }

  DriverLibrary library_;
  int device_ = 0;
};

const OpenDriver& open_driver() {
  if (is_forked_child()) [[unlikely]] {
    fail<DeviceError>(
        "CUDA is not available in a process that was forked after its parent used the GPU. Fork "
        "before the first use, or start a new program.");
  }
  static const OpenDriver opened;
  return opened;
}

}  // namespace

const Driver& driver() { return open_driver().api; }

const Gpu& gpu() { return open_driver().gpu; }

bool is_forked_child() { return was_forked.load(std::memory_order_relaxed); }

void fail_in_driver(Status status, std::string_view action) {
  const std::string message =
      fmt::format("CUDA could not {}: {}.", action, describe_status(driver(), status));
  if (status == Status::OutOfMemory) throw OutOfMemoryError(message);
  throw DeviceError(message);
}

ContextScope::ContextScope() {
  const OpenDriver& opened = open_driver();
  ContextHandle current = nullptr;
  check(opened.api.ctx_get_current(&current), "read the thread's context");
  if (current == opened.gpu.context) return;
  check(opened.api.ctx_set_current(opened.gpu.context), "set the thread's context");
  hosts_ = current;
}

ContextScope::~ContextScope() {
  if (hosts_ != nullptr) driver().ctx_set_current(hosts_);
}

}  // namespace taper::detail::cuda
