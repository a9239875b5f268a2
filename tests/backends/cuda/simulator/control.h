// What a test can ask of the simulator. A real driver has none of it, so it is found by name.
#pragma once

#include <dlfcn.h>

#include <cstdint>
#include <string>

namespace simulator {

/// Totals since the process began. Work is counted when it is submitted, and the instructions and
/// sectors of a kernel when it runs, so synchronize before reading those.
struct Counts {
  int64_t launches = 0;  ///< Of kernels, outside graphs and captures.
  int64_t graph_launches = 0;
  int64_t graph_instantiations = 0;
  int64_t graph_updates = 0;  ///< Of a whole executable graph or of one node.
  int64_t modules = 0;
  int64_t allocations = 0;
  int64_t pinned_allocations = 0;
  int64_t frees = 0;             ///< Of device memory.
  int64_t synchronizations = 0;  ///< Calls that wait for the device, such as most copies from it.
  int64_t copies_to_device = 0;  ///< Copies and memsets are those outside graphs and captures.
  int64_t copies_to_host = 0;
  int64_t copies_on_device = 0;
  int64_t memsets = 0;
  int64_t kernels_run = 0;  ///< Those in graphs too.
  int64_t thread_instructions = 0;
  /// The 32-byte sectors of global memory that each instruction of each warp touches. No cache is
  /// modelled. An atomic operation both reads and writes.
  int64_t sectors_read = 0;
  int64_t sectors_written = 0;
  /// The same, but a sector counts once in a block, as if its L1 cache merged the requests.
  int64_t block_sectors_read = 0;
  int64_t block_sectors_written = 0;
};

/// Each starts from the environment variable that is named beside it.
struct Settings {
  int64_t multiprocessors = 4;         ///< TAPER_SIMULATOR_MULTIPROCESSORS
  int64_t memory_bytes = 1L << 30;     ///< TAPER_SIMULATOR_MEMORY_BYTES
  int64_t global_races = 0;            ///< TAPER_SIMULATOR_GLOBAL_RACES: 1 looks for them too.
  int64_t steps_per_block = 1L << 30;  ///< TAPER_SIMULATOR_STEPS_PER_BLOCK: more is a hang.
  int64_t driver_version = 13000;      ///< TAPER_SIMULATOR_DRIVER_VERSION
  int64_t compute_capability = 90;     ///< TAPER_SIMULATOR_COMPUTE_CAPABILITY
};

struct Control {
  Counts counts;
  Settings settings;
  std::string report;  ///< The cause of the last error.
};

/// The simulator's state, or null if `libcuda.so.1` is a real driver or is missing. Use it only
/// while no other thread is in the driver.
inline Control* control() {
  void* library = dlopen("libcuda.so.1", RTLD_NOW);
  void* find = library ? dlsym(library, "simulator_control") : nullptr;
  return find ? reinterpret_cast<Control* (*)()>(find)() : nullptr;
}

}  // namespace simulator
