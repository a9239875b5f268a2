#pragma once

#include <cstdint>
#include <iosfwd>
#include <string>

#include "taper/core/base/error.h"
#include "taper/core/base/export.h"

TAPER_API_BEGIN

namespace taper {

/// Where a tensor's elements are. See docs/lazy.md.
enum class Device : uint8_t {
  Cpu,
  Lazy,  // Records operators, and runs them as one program when a step ends or a value is read.
  Cuda,
};

/// As in "cpu".
std::string to_string(Device device);
std::ostream& operator<<(std::ostream& out, Device device);

/// Tensors of several devices in one call, or something that a device cannot do.
class DeviceError : public Error {
  using Error::Error;
};

/// Waits until the device has done all the work that it was given, and throws that work's error.
void synchronize(Device device);

/// Where operators that take no tensor, such as `zeros`, put their results on this thread.
Device default_device();

/// Sets that until the end of the scope.
class DefaultDevice {
 public:
  explicit DefaultDevice(Device device);
  DefaultDevice(const DefaultDevice&) = delete;
  DefaultDevice& operator=(const DefaultDevice&) = delete;
  ~DefaultDevice();

 private:
  Device previous_;
};

}  // namespace taper

TAPER_API_END
