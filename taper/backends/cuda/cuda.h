#pragma once

// The CUDA device. See docs/cuda.md.

#include <cstdint>
#include <string>

#include "taper/core/base/export.h"
#include "taper/core/tensor/allocator.h"

TAPER_API_BEGIN

namespace taper::cuda {

/// Whether there is a driver and a GPU that Taper can use. If not, using `Device::Cuda` throws a
/// DeviceError that says why.
bool is_available();

/// As in "NVIDIA H100 80GB HBM3".
std::string get_device_name();

/// Of Taper's memory on the GPU.
MemoryStats memory_stats();

/// Gives cached memory back to the driver.
void empty_cache();

/// How many calls of the process had no routine on their device, and so were copied to the CPU and
/// back. TAPER_LOG=fallbacks names them.
int64_t fallback_count();

}  // namespace taper::cuda

TAPER_API_END
