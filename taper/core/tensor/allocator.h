#pragma once

#include <cstddef>
#include <cstdint>

#include "taper/core/base/export.h"
#include "taper/core/tensor/device.h"

TAPER_API_BEGIN

namespace taper {

struct MemoryStats {
  int64_t in_use_bytes = 0;
  int64_t peak_in_use_bytes = 0;
  /// Freed, and kept for reuse.
  int64_t cached_bytes = 0;
  /// How often the cache had to ask the system. Constant in a steady loop.
  int64_t system_allocations = 0;
};

MemoryStats memory_stats();

/// Gives cached memory back to the system.
void empty_cache();

namespace detail {

enum class CopyKind : uint8_t { ToDevice, ToHost, WithinDevice };

/// The part of a device (runtime/backend.h) that tensors need. Only the device may read or write
/// through its addresses.
class DeviceMemory {
 public:
  DeviceMemory() = default;
  DeviceMemory(const DeviceMemory&) = delete;
  DeviceMemory& operator=(const DeviceMemory&) = delete;
  virtual ~DeviceMemory() = default;

  /// Not null even for no bytes. Throws OutOfMemoryError.
  virtual std::byte* allocate(size_t bytes) = 0;
  virtual void deallocate(std::byte* data, size_t bytes) noexcept = 0;
  /// Runs after all earlier work on the device. On return, a destination on the host is filled, and
  /// a source on the host may be changed.
  virtual void copy(std::byte* to, const std::byte* from, size_t bytes, CopyKind kind) = 0;
  /// Waits for all earlier work, and throws its error.
  virtual void synchronize() = 0;
};

/// False for the lazy device, whose tensors have no addresses.
bool has_memory(Device device);
/// Throws DeviceError for a device without memory.
DeviceMemory& memory_of(Device device);

struct DeviceAddress {
  std::byte* address = nullptr;
  Device device = Device::Cpu;
};

/// The two are on one device, or one of them is on the CPU.
void copy_bytes(DeviceAddress to, DeviceAddress from, size_t bytes);

/// The CPU's caching allocator.
std::byte* allocate_on_host(size_t bytes);
void free_on_host(std::byte* data, size_t bytes) noexcept;

/// Uninitialized memory from a device's caching allocator, aligned for any vector.
class Allocation {
 public:
  Allocation() = default;
  /// Throws OutOfMemoryError.
  explicit Allocation(size_t bytes, Device device = Device::Cpu);
  Allocation(Allocation&& other) noexcept;
  Allocation& operator=(Allocation&& other) noexcept;
  ~Allocation();

  std::byte* data() const { return data_; }
  size_t size() const { return size_; }

 private:
  std::byte* data_ = nullptr;
  size_t size_ = 0;
  Device device_ = Device::Cpu;
};

/// With TAPER_GUARD_PAGES=1, each allocation ends exactly at a page that cannot be touched, and is
/// aligned only as far as its size is. Sanitizers cannot see into generated code; this can.
bool uses_guard_pages();

}  // namespace detail
}  // namespace taper

TAPER_API_END
