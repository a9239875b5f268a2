#pragma once

// How dispatch and the allocator reach a device. Devices implement `Backend` (runtime/backend.h),
// and get all of this from `register_backend`.

#include <memory>

#include "taper/core/tensor/operator.h"
#include "taper/core/tensor/tensor_impl.h"

namespace taper::detail {

/// Takes the calls that have passed every slot. Their tensors are real, and all on this device.
class DeviceRuntime {
 public:
  DeviceRuntime() = default;
  DeviceRuntime(const DeviceRuntime&) = delete;
  DeviceRuntime& operator=(const DeviceRuntime&) = delete;
  virtual ~DeviceRuntime() = default;

  /// Whether the device runs this composite itself, instead of its decomposition. The composite has
  /// a shape rule. On a device with memory, the tensors may be fake.
  virtual bool keeps(const Operator& op, Arguments arguments) = 0;
  /// Runs a primitive, or a composite that it keeps. A device without memory, as the lazy one, is
  /// also given the views and mutations.
  virtual Results run(const Operator& op, Arguments arguments) = 0;
  /// Runs a Map or Write primitive whose result replaces the elements of its first argument. That
  /// has the result's sizes and dtype, and overlaps neither itself nor another argument. Only for a
  /// device with memory.
  virtual void run_in_place(const Operator& op, Arguments arguments);

  /// Copies from and to the CPU. The result is laid out as a clone would be.
  virtual Tensor upload(const Tensor& tensor) = 0;
  virtual Tensor download(const Tensor& tensor) = 0;
};

/// Neither is ever destroyed. `memory` may be null.
void install_device(Device device, DeviceRuntime& runtime, DeviceMemory* memory);
/// A number for a device other than the built-in ones.
Device name_new_device(std::string name);

/// Throws DeviceError if there is no such device.
DeviceRuntime& runtime_of(Device device);

/// `prims::transfer(x, device)`: a copy on another device. In a graph it is a plain copy, since the
/// whole graph runs on one device.
const Operator& transfer_operator();
Tensor run_transfer(Arguments arguments);

/// The types of a call's results: those of the shape rule, on the device of the running call.
TensorTypes result_types(const Operator& op, Arguments arguments);

/// Moves the arguments of a call that mixes devices to one device. As in PyTorch, a CPU tensor
/// without dimensions counts as a number, and `copy_` may span two devices. Any other mix throws
/// DeviceError.
ArgumentList gather_on_one_device(const Operator& op, Arguments arguments);

/// Thrown when a trace meets a device without memory, for which it has no programs.
class DeviceInTrace : public TraceError {
 public:
  explicit DeviceInTrace(Device device, std::weak_ptr<Storage> storage = {});

  /// The storage of the captured tensor, if there was one.
  std::weak_ptr<Storage> storage;
};

}  // namespace taper::detail
