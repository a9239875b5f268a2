#pragma once

// How dispatch reaches a device other than the CPU.

#include <memory>

#include "taper/tensor/operator.h"
#include "taper/tensor/tensor_impl.h"

namespace taper::detail {

/// Takes the calls that have passed every slot. Their tensors are real, and all on this device.
class DeviceRuntime {
 public:
  DeviceRuntime() = default;
  DeviceRuntime(const DeviceRuntime&) = delete;
  DeviceRuntime& operator=(const DeviceRuntime&) = delete;
  virtual ~DeviceRuntime() = default;

  /// Whether to be given this composite whole.
  virtual bool keeps(const Operator& op, Arguments arguments) = 0;
  /// Runs a primitive, which may be a view or a mutation, or a composite that it keeps.
  virtual Results run(const Operator& op, Arguments arguments) = 0;

  /// Copies from and to the CPU. The result is laid out as a clone would be.
  virtual Tensor upload(const Tensor& tensor) = 0;
  virtual Tensor download(const Tensor& tensor) = 0;
};

/// Defined by the lazy device, so that users call no `init()`.
DeviceRuntime& runtime_of(Device device);

/// `prims::transfer(x, device)`: a copy on another device. It is never in a graph.
const Operator& transfer_operator();
Tensor run_transfer(Arguments arguments);

/// The arguments of a call that has tensors of several devices, all on one. As in PyTorch, a CPU
/// tensor without dimensions counts as a number, and `copy_` crosses. Else it throws DeviceError.
ArgumentList gather_on_one_device(const Operator& op, Arguments arguments);

/// Thrown when a trace meets another device than the CPU, for which it has no programs.
class DeviceInTrace : public TraceError {
 public:
  explicit DeviceInTrace(Device device, std::weak_ptr<Storage> storage = {});

  /// That of the captured tensor, if there was one.
  std::weak_ptr<Storage> storage;
};

}  // namespace taper::detail
