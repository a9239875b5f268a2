// Modules, their kernels, and launches.

#include <algorithm>
#include <cstdio>
#include <cstring>
#include <utility>

#include "tests/backends/cuda/simulator/driver/entry.h"

namespace simulator {
namespace {

// From `CUjit_option`.
constexpr int info_log_option = 3, error_log_option = 5, error_log_size_option = 6;

// From `CUfunction_attribute`.
constexpr int max_dynamic_shared_attribute = 8, shared_carveout_attribute = 9;

int function_attribute(const Function& function, int attribute) {
  const Kernel& kernel = *function.kernel;
  switch (attribute) {
    case 0: return kernel.max_threads;          // MAX_THREADS_PER_BLOCK
    case 1: return kernel.static_shared_bytes;  // SHARED_SIZE_BYTES
    case 2: return 0;                           // CONST_SIZE_BYTES
    case 3: return kernel.local_bytes;          // LOCAL_SIZE_BYTES
    case 4: return 32;                          // NUM_REGS, which only ptxas can know.
    case 5: return kernel.target;               // PTX_VERSION
    case 6: return 90;                          // BINARY_VERSION
    case max_dynamic_shared_attribute: return function.max_dynamic_shared_bytes;
    case shared_carveout_attribute: return function.shared_carveout;
    default: fail(Result::InvalidValue, "function attribute ", attribute, " is not simulated");
  }
}

void check_geometry(const Function& function, const LaunchParameters& given) {
  const Kernel& kernel = *function.kernel;
  auto refuse_launch = [&](const auto&... why) {
    fail(Result::InvalidValue, "cannot launch ", kernel.name, ": ", why...);
  };
  const Dim3 &grid = given.grid, &block = given.block;
  if (grid.volume() == 0 || grid.x > 0x7fff'ffff || grid.y > 65535 || grid.z > 65535) {
    refuse_launch("a grid cannot be ", grid.x, " by ", grid.y, " by ", grid.z);
  }
  if (block.volume() == 0 || block.z > 64 ||
      block.volume() > std::min<uint64_t>(kernel.max_threads, max_block_threads) ||
      kernel.required_block.value_or(block) != block) {
    refuse_launch("its block cannot be ", block.x, " by ", block.y, " by ", block.z);
  }
  if (std::cmp_greater(given.dynamic_shared_bytes, function.max_dynamic_shared_bytes)) {
    refuse_launch(given.dynamic_shared_bytes, " bytes of dynamic shared memory are more than its ",
                  function.max_dynamic_shared_bytes);
  }
}

// `extra` lists pairs of a key and a value: 1 for the buffer and 2 for its size.
std::vector<std::byte> packed_arguments(void** extra, const Kernel& kernel) {
  const std::byte* buffer = nullptr;
  size_t bytes = 0;
  for (; extra[0]; extra += 2) {
    auto key = reinterpret_cast<uintptr_t>(extra[0]);
    if (key == 1) buffer = static_cast<const std::byte*>(extra[1]);
    if (key == 2) bytes = *static_cast<const size_t*>(extra[1]);
  }
  if (!buffer || bytes != kernel.parameter_bytes) {
    fail(Result::InvalidValue, kernel.name, " takes ", kernel.parameter_bytes,
         " bytes of parameters, not ", bytes);
  }
  return {buffer, buffer + bytes};
}

std::vector<std::byte> copy_arguments(const LaunchParameters& given, const Kernel& kernel) {
  if (kernel.parameters.empty()) return {};
  if ((given.parameters == nullptr) == (given.extra == nullptr)) {
    fail(Result::InvalidValue, "the arguments must be given in exactly one way");
  }
  if (given.extra) return packed_arguments(given.extra, kernel);
  std::vector<std::byte> bytes(kernel.parameter_bytes);
  for (size_t i = 0; i < kernel.parameters.size(); ++i) {
    const Kernel::Parameter& parameter = kernel.parameters[i];
    std::memcpy(bytes.data() + parameter.offset, given.parameters[i], parameter.bytes);
  }
  return bytes;
}

}  // namespace

Launch make_launch(Context& context, const LaunchParameters& given) {
  const Function& function = context.functions.at(given.function);
  check_geometry(function, given);
  return {function.kernel, given.grid, given.block, given.dynamic_shared_bytes,
          copy_arguments(given, *function.kernel)};
}

// NOLINTBEGIN(readability-identifier-naming)
SIMULATOR_ENTRY cuModuleLoadDataEx(Module** module, const char* ptx, unsigned option_count,
                                   const int* options, void** values) {
  auto option = [&](int wanted) {
    const int* found = std::find(options, options + option_count, wanted);
    return found == options + option_count ? nullptr : values[found - options];
  };
  for (int log : {info_log_option, error_log_option}) {
    if (option(log) && option(log + 1)) *static_cast<char*>(option(log)) = 0;
  }
  return enter_context([&](Context& context) {
    try {
      auto loaded = std::make_shared<Module>(load_module(&out(ptx), context.memory));
      for (const auto& [name, function] : loaded->functions) context.functions.add(function);
      out(module) = context.modules.add(loaded);
      ++context.control.counts.modules;
    } catch (const Failure& failure) {
      if (auto* log = static_cast<char*>(option(error_log_option))) {
        auto size =
            static_cast<unsigned>(reinterpret_cast<uintptr_t>(option(error_log_size_option)));
        std::snprintf(log, size, "%s", failure.message.c_str());
      } else {
        std::fprintf(stderr, "CUDA simulator: %s\n", failure.message.c_str());
      }
      throw;
    }
  });
}

SIMULATOR_ENTRY cuModuleLoadData(Module** module, const char* ptx) {
  return cuModuleLoadDataEx(module, ptx, 0, nullptr, nullptr);
}

SIMULATOR_ENTRY cuModuleUnload(Module* handle) {
  return enter_context([&](Context& context) {
    Module& module = context.modules.at(handle);
    context.check_safe_beside_captures("cuModuleUnload");
    context.wait_for_all();
    unload_module(module, context.memory);
    for (const auto& [name, function] : module.functions) context.functions.remove(function.get());
    context.modules.remove(handle);
  });
}

SIMULATOR_ENTRY cuModuleGetFunction(Function** function, Module* module, const char* name) {
  return enter_context([&](Context& context) {
    const auto& functions = context.modules.at(module).functions;
    auto found = functions.find(&out(name));
    if (found == functions.end()) fail(Result::NotFound, "the module has no kernel ", name);
    out(function) = found->second.get();
  });
}

SIMULATOR_ENTRY cuModuleGetGlobal_v2(uint64_t* address, size_t* bytes, Module* module,
                                     const char* name) {
  return enter_context([&](Context& context) {
    const auto& variables = context.modules.at(module).variables;
    auto found = variables.find(&out(name));
    if (found == variables.end()) fail(Result::NotFound, "the module has no variable ", name);
    if (address) *address = found->second.address;
    if (bytes) *bytes = found->second.bytes;
  });
}

SIMULATOR_ENTRY cuFuncGetAttribute(int* value, int attribute, Function* function) {
  return enter_context([&](Context& context) {
    out(value) = function_attribute(context.functions.at(function), attribute);
  });
}

SIMULATOR_ENTRY cuFuncSetAttribute(Function* handle, int attribute, int value) {
  return enter_context([&](Context& context) {
    Function& function = context.functions.at(handle);
    int room = max_shared_bytes - static_cast<int>(function.kernel->static_shared_bytes);
    if (attribute == max_dynamic_shared_attribute && value >= 0 && value <= room) {
      function.max_dynamic_shared_bytes = value;
    } else if (attribute == shared_carveout_attribute && value >= -1 && value <= 100) {
      function.shared_carveout = value;
    } else {
      fail(Result::InvalidValue, "function attribute ", attribute, " cannot be ", value);
    }
  });
}

// Registers are left out of this.
SIMULATOR_ENTRY cuOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, Function* function,
                                                            int threads, size_t dynamic_bytes) {
  return enter_context([&](Context& context) {
    if (threads <= 0) fail(Result::InvalidValue, "a block must have threads");
    size_t shared = static_shared_start +
                    context.functions.at(function).kernel->static_shared_bytes + dynamic_bytes;
    int warps = (threads + warp_size - 1) / warp_size;
    out(blocks) = std::min({multiprocessor_blocks, multiprocessor_threads / warp_size / warps,
                            static_cast<int>(multiprocessor_shared_bytes / shared)});
  });
}

SIMULATOR_ENTRY cuLaunchKernel(Function* function, unsigned grid_x, unsigned grid_y,
                               unsigned grid_z, unsigned block_x, unsigned block_y,
                               unsigned block_z, unsigned dynamic_shared_bytes, Stream* stream,
                               void** parameters, void** extra) {
  LaunchParameters given{function,
                         {grid_x, grid_y, grid_z},
                         {block_x, block_y, block_z},
                         dynamic_shared_bytes,
                         parameters,
                         extra};
  return enter_context([&](Context& context) {
    context.control.counts.launches +=
        context.submit(context.stream(stream), make_launch(context, given));
  });
}
// NOLINTEND(readability-identifier-naming)

}  // namespace simulator
