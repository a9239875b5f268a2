// The driver itself, its device and the device's context.

#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "tests/backends/cuda/simulator/driver/entry.h"

namespace simulator {
namespace {

// An H100's, by their numbers in `CUdevice_attribute`.
std::optional<int64_t> device_attribute(int attribute, const Settings& settings) {
  switch (attribute) {
    case 1:                                            // MAX_THREADS_PER_BLOCK
    case 2:                                            // MAX_BLOCK_DIM_X
    case 3: return max_block_threads;                  // MAX_BLOCK_DIM_Y
    case 4: return 64;                                 // MAX_BLOCK_DIM_Z
    case 5: return 0x7fff'ffff;                        // MAX_GRID_DIM_X
    case 6:                                            // MAX_GRID_DIM_Y
    case 7: return 65535;                              // MAX_GRID_DIM_Z
    case 8: return default_shared_bytes;               // MAX_SHARED_MEMORY_PER_BLOCK
    case 9: return 65536;                              // TOTAL_CONSTANT_MEMORY
    case 10: return warp_size;                         // WARP_SIZE
    case 12: return 65536;                             // MAX_REGISTERS_PER_BLOCK
    case 13: return 1'980'000;                         // CLOCK_RATE
    case 16: return settings.multiprocessors;          // MULTIPROCESSOR_COUNT
    case 17:                                           // KERNEL_EXEC_TIMEOUT
    case 18: return 0;                                 // INTEGRATED
    case 19: return 1;                                 // CAN_MAP_HOST_MEMORY
    case 20: return 0;                                 // COMPUTE_MODE
    case 31: return 1;                                 // CONCURRENT_KERNELS
    case 36: return 2'619'000;                         // MEMORY_CLOCK_RATE
    case 37: return 5120;                              // GLOBAL_MEMORY_BUS_WIDTH
    case 38: return 50 << 20;                          // L2_CACHE_SIZE
    case 39: return multiprocessor_threads;            // MAX_THREADS_PER_MULTIPROCESSOR
    case 40: return 3;                                 // ASYNC_ENGINE_COUNT
    case 41: return 1;                                 // UNIFIED_ADDRESSING
    case 75: return settings.compute_capability / 10;  // COMPUTE_CAPABILITY_MAJOR
    case 76: return settings.compute_capability % 10;  // COMPUTE_CAPABILITY_MINOR
    case 81: return multiprocessor_shared_bytes;       // MAX_SHARED_MEMORY_PER_MULTIPROCESSOR
    case 82: return 65536;                             // MAX_REGISTERS_PER_MULTIPROCESSOR
    case 97: return max_shared_bytes;                  // MAX_SHARED_MEMORY_PER_BLOCK_OPTIN
    case 106: return multiprocessor_blocks;            // MAX_BLOCKS_PER_MULTIPROCESSOR
    case 111: return static_shared_start;              // RESERVED_SHARED_MEMORY_PER_BLOCK
    default: return std::nullopt;
  }
}

Result enter_device(int device, const std::function<void(Driver&)>& body) {
  return enter_driver([&](Driver& state) {
    if (device != 0) fail(Result::InvalidDevice, "there is no device ", device);
    body(state);
  });
}

void push_context(Driver* context) {
  if (context != &driver()) fail(Result::InvalidContext, "there is no such context");
  context_stack().push_back(context);
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming)
SIMULATOR_ENTRY cuInit(unsigned flags) {
  return enter([&] {
    if (flags != 0) fail(Result::InvalidValue, "the flags must be zero");
    const char* visible = std::getenv("CUDA_VISIBLE_DEVICES");
    if (visible && visible[0] != '0' && !std::string_view(visible).starts_with("GPU-")) {
      fail(Result::NoDevice, "CUDA_VISIBLE_DEVICES hides the device");
    }
    driver().is_initialized = true;
  });
}

SIMULATOR_ENTRY cuDriverGetVersion(int* version) {
  return enter([&] { out(version) = static_cast<int>(driver().control.settings.driver_version); });
}

SIMULATOR_ENTRY cuDeviceGetCount(int* count) {
  return enter_driver([&](Driver&) { out(count) = 1; });
}

SIMULATOR_ENTRY cuDeviceGet(int* device, int ordinal) {
  return enter_device(ordinal, [&](Driver&) { out(device) = ordinal; });
}

SIMULATOR_ENTRY cuDeviceGetName(char* name, int length, int device) {
  return enter_device(device,
                      [&](Driver&) { std::snprintf(&out(name), length, "Simulated H100"); });
}

SIMULATOR_ENTRY cuDeviceTotalMem_v2(size_t* bytes, int device) {
  return enter_device(device,
                      [&](Driver& state) { out(bytes) = state.control.settings.memory_bytes; });
}

SIMULATOR_ENTRY cuDeviceGetAttribute(int* value, int attribute, int device) {
  return enter_device(device, [&](Driver& state) {
    std::optional<int64_t> known = device_attribute(attribute, state.control.settings);
    if (!known) fail(Result::InvalidValue, "device attribute ", attribute, " is not simulated");
    out(value) = static_cast<int>(*known);
  });
}

SIMULATOR_ENTRY cuDevicePrimaryCtxRetain(Driver** context, int device) {
  return enter_device(device, [&](Driver& state) {
    out(context) = &state;
    if (!state.context) state.context = std::make_unique<Context>(state.control);
    ++state.references;
  });
}

SIMULATOR_ENTRY cuDevicePrimaryCtxRelease_v2(int device) {
  return enter_device(device, [&](Driver& state) {
    if (state.references == 0) fail(Result::InvalidContext, "the context is not retained");
    if (--state.references == 0) state.context.reset();
  });
}

SIMULATOR_ENTRY cuDevicePrimaryCtxReset_v2(int device) {
  return enter_device(device, [&](Driver& state) { state.context.reset(); });
}

SIMULATOR_ENTRY cuDevicePrimaryCtxGetState(int device, unsigned* flags, int* active) {
  return enter_device(device, [&](Driver& state) {
    out(flags) = 0;
    out(active) = state.context != nullptr;
  });
}

SIMULATOR_ENTRY cuCtxSetCurrent(Driver* context) {
  return enter_driver([&](Driver&) {
    if (!context_stack().empty()) context_stack().pop_back();
    if (context) push_context(context);
  });
}

SIMULATOR_ENTRY cuCtxGetCurrent(Driver** context) {
  return enter_driver(
      [&](Driver& state) { out(context) = context_stack().empty() ? nullptr : &state; });
}

SIMULATOR_ENTRY cuCtxPushCurrent_v2(Driver* context) {
  return enter_driver([&](Driver&) { push_context(context); });
}

SIMULATOR_ENTRY cuCtxPopCurrent_v2(Driver** context) {
  return enter_driver([&](Driver& state) {
    if (context_stack().empty()) fail(Result::InvalidContext, "this thread has no current context");
    context_stack().pop_back();
    if (context) *context = &state;
  });
}

SIMULATOR_ENTRY cuCtxGetDevice(int* device) {
  return enter_context([&](Context&) { out(device) = 0; });
}

SIMULATOR_ENTRY cuCtxSynchronize() {
  return enter_context([&](Context& context) {
    for (const auto& [handle, stream] : context.streams) {
      if (!stream->capture) continue;
      stream->capture->invalidate(Result::CaptureUnsupported,
                                  "the context was synchronized while a stream captures");
    }
    context.wait_for_all();
  });
}
// NOLINTEND(readability-identifier-naming)

}  // namespace simulator
