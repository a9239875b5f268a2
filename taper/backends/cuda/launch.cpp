#include "taper/backends/cuda/launch.h"

#include <xxhash.h>

#include <map>
#include <mutex>
#include <vector>

#include "taper/backends/cuda/recorder.h"
#include "taper/backends/cuda/stream.h"
#include "taper/core/base/fail.h"

namespace taper::detail::cuda {
namespace {

ModuleHandle compile_in_driver(const std::string& ptx) {
  std::array options = {5, 6};  // CU_JIT_ERROR_LOG_BUFFER, and its size.
  std::array<char, 2048> log = {};
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  std::array<void*, 2> values = {log.data(), reinterpret_cast<void*>(log.size() - 1)};
  ModuleHandle module = nullptr;
  const Status status =
      driver().module_load(&module, ptx.c_str(), options.size(), options.data(), values.data());
  check(status, log[0] == '\0' ? "load a kernel" : fmt::format("load a kernel ({})", log.data()));
  return module;
}

/// Threads load different texts at once. The driver keeps its machine code on disk.
ModuleHandle shared_module(const std::string& ptx) {
  struct Entry {
    std::mutex mutex;
    ModuleHandle module = nullptr;
  };
  static std::mutex mutex;
  static std::map<std::pair<uint64_t, uint64_t>, Entry> entries;

  const XXH128_hash_t digest = XXH3_128bits(ptx.data(), ptx.size());
  std::unique_lock table_lock(mutex);
  Entry& entry = entries[{digest.low64, digest.high64}];
  table_lock.unlock();
  const std::scoped_lock lock(entry.mutex);
  if (entry.module == nullptr) entry.module = compile_in_driver(ptx);
  return entry.module;
}

/// A buffer for each depth of nesting. All work is in order, so each routine can use the same ones.
struct ScratchStack {
  std::vector<Allocation> buffers;
  size_t depth = 0;
  uint64_t version = 0;
} scratch_stack;

}  // namespace

FunctionHandle load_kernel(const std::string& ptx, const char* entry, uint32_t shared_bytes) {
  constexpr int max_dynamic_shared_bytes = 8;  // From `CUfunction_attribute`.
  const ContextScope context;
  FunctionHandle kernel = nullptr;
  check(driver().module_get_function(&kernel, shared_module(ptx), entry), "find a kernel");
  if (shared_bytes > 0) {
    check(driver().func_set_attribute(kernel, max_dynamic_shared_bytes,
                                      static_cast<int>(shared_bytes)),
          "give a kernel its shared memory");
  }
  return kernel;
}

Recorder*& current_recorder() {
  static Recorder* recorder = nullptr;
  return recorder;
}

void launch_on(StreamHandle stream, FunctionHandle kernel, const LaunchShape& shape,
               const std::byte* parameter) {
  void* argument = const_cast<std::byte*>(parameter);  // NOLINT(*-const-cast): it is only read.
  const auto [x, y, z] = shape.blocks;
  check(driver().launch_kernel(kernel, x, y, z, shape.threads, 1, 1, shape.shared_bytes, stream,
                               &argument, nullptr),
        "launch a kernel");
}

void launch(FunctionHandle kernel, const LaunchShape& shape, std::span<const std::byte> parameter) {
  const StreamLock lock;
  if (Recorder* recorder = current_recorder())
    return recorder->add_launch(kernel, shape, parameter);
  Stream& stream = Stream::of(lock);
  stream.failures().note_work(/*has_checks=*/false);
  launch_on(stream.handle(), kernel, shape, parameter.data());
}

void with_stream(const std::function<void(StreamHandle)>& enqueue) {
  const StreamLock lock;
  if (Recorder* recorder = current_recorder()) return recorder->add_opaque(enqueue);
  Stream& stream = Stream::of(lock);
  stream.failures().note_work(/*has_checks=*/false);
  enqueue(stream.handle());
}

Scratch::Scratch(size_t bytes) {
  auto& [buffers, depth, version] = scratch_stack;
  if (bytes > 0 && uses_guard_pages()) {
    guarded_ = Allocation(bytes, Device::Cuda);
    data_ = guarded_.data();
  } else if (bytes > 0) {
    if (buffers.size() <= depth) buffers.resize(depth + 1);
    Allocation& buffer = buffers[depth];
    if (buffer.size() < bytes) {
      // With room to spare, sizes that creep up seldom move it.
      const size_t room = std::max(bytes, buffer.size() + (buffer.size() / 4));
      ++version;
      buffer = {};
      buffer = Allocation(room, Device::Cuda);
    }
    data_ = buffer.data();
  }
  ++depth;
}

Scratch::~Scratch() { --scratch_stack.depth; }

uint64_t scratch_version() { return scratch_stack.version; }

void release_scratch() {
  if (scratch_stack.buffers.empty()) return;
  ++scratch_stack.version;
  scratch_stack.buffers.clear();
}

}  // namespace taper::detail::cuda
