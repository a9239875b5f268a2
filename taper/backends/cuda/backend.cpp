// An NVIDIA GPU as a device.

#include "taper/backends/cuda/allocator.h"
#include "taper/backends/cuda/codegen/generator.h"
#include "taper/backends/cuda/codegen/target.h"
#include "taper/backends/cuda/cuda.h"
#include "taper/backends/cuda/graph_runner.h"
#include "taper/backends/cuda/kernel_step.h"
#include "taper/backends/cuda/library.h"
#include "taper/backends/cuda/recorder.h"
#include "taper/backends/cuda/stream.h"
#include "taper/compiler/aot/eager.h"
#include "taper/runtime/call_step.h"

namespace taper {
namespace detail::cuda {
namespace {

class CudaBackend final : public Backend {
 public:
  CudaBackend() { register_backend(Device::Cuda, *this); }

  std::byte* allocate(size_t bytes) override {
    return CachingAllocator::instance().allocate(bytes);
  }

  void deallocate(std::byte* data, size_t /*bytes*/) noexcept override {
    CachingAllocator::instance().deallocate(data);
  }

  void copy(std::byte* to, const std::byte* from, size_t bytes, CopyKind kind) override {
    const StreamLock lock;
    Stream& stream = Stream::of(lock);
    if (kind == CopyKind::ToDevice) return stream.upload(to, from, bytes);
    if (kind == CopyKind::ToHost) return stream.download(to, from, bytes);
    with_stream([&](StreamHandle handle) {
      check(driver().memcpy_on_device(to, from, bytes, handle), "copy on the GPU");
    });
  }

  void synchronize() override {
    const StreamLock lock;
    Stream::of(lock).wait();
  }

  const TargetInfo& target() const override { return gpu_target; }

  const Library* find_library(const Operator& op) const override { return cuda::find_library(op); }

  std::vector<KernelCode> generate(const schedule::Plan& plan,
                                   std::span<const LaunchGroup> groups) override {
    return generate_kernels(plan, groups);
  }

  std::unique_ptr<LoadedKernel> load(const runtime::KernelStep& step) override {
    return load_kernel_step(step);
  }

  std::unique_ptr<StepRunner> make_runner(const runtime::CompiledGraph& graph) override {
    // An eager call's kernel serves all layouts, so it waits to see which module it needs.
    if (graph.steps.size() > 1) preload_modules(graph);
    if (uses_guard_pages() || are_launches_blocking()) return nullptr;
    return make_graph_runner(graph);
  }
};

// Registers itself when the library is loaded. The driver is opened only on first use.
// NOLINTNEXTLINE(bugprone-throwing-static-initialization)
CudaBackend cuda_backend;

}  // namespace
}  // namespace detail::cuda

bool cuda::is_available() {
  try {
    detail::cuda::gpu();
    return true;
  } catch (const DeviceError&) {
    return false;
  }
}

std::string cuda::get_device_name() { return detail::cuda::gpu().name; }

MemoryStats cuda::memory_stats() { return detail::cuda::CachingAllocator::instance().stats(); }

void cuda::empty_cache() {
  if (const MemoryStats now = memory_stats(); now.in_use_bytes + now.cached_bytes == 0) return;
  const detail::cuda::StreamLock lock;
  detail::cuda::release_scratch();
  detail::cuda::CachingAllocator::instance().empty_cache();
}

int64_t cuda::fallback_count() { return detail::runtime::host_fallback_count(); }

}  // namespace taper
