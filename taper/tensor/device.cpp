#include "taper/tensor/device.h"

#include <ostream>
#include <utility>

#include "taper/base/fail.h"
#include "taper/tensor/capture.h"
#include "taper/tensor/definition.h"
#include "taper/tensor/device_runtime.h"

namespace taper {
namespace detail {
namespace {

struct Transfer {
  static constexpr std::string_view schema = "prims::transfer(Tensor self, int device) -> Tensor";
  static constexpr Form form = Form::Host;

  static TensorType infer(const Tensor& x, Device /*device*/) {
    return type_like(type_of(x), x.dtype());
  }

  static void vjp(Tape& tape, const Tensor& x, Device /*device*/) {
    tape.gradient(x, [from = x.device()](const Tensor& grad) { return grad.to(from); });
  }

  static void run(const Results& /*results*/, const Tensor& /*x*/, Device /*device*/) {
    broken_invariant("dispatch makes transfers itself");
  }
};

[[noreturn]] void fail_for_mixed_devices(const Tensor& a, const Tensor& b) {
  fail<DeviceError>(
      "the tensors must be on one device, but {} is on {} and {} is on {}. Move one with "
      "to(device).",
      to_string(type_of(a)), a.device(), to_string(type_of(b)), b.device());
}

}  // namespace

const Operator& transfer_operator() { return operator_of<Transfer>(); }

Tensor run_transfer(Arguments arguments) {
  const Tensor& x = arguments[0].tensor();
  const auto device = unbox<Device>(arguments[1]);
  if (is_fake(x)) {
    Tensor copy = make_fake(Transfer::infer(x, device));
    copy.handle()->storage->device = device;
    return copy;
  }
  const Tensor on_cpu = x.device() == Device::Cpu ? x : runtime_of(x.device()).download(x);
  return device == Device::Cpu ? on_cpu : runtime_of(device).upload(on_cpu);
}

ArgumentList gather_on_one_device(const Operator& op, Arguments arguments) {
  // What is written cannot move, so it decides.
  Tensor leader;
  for (size_t i = 0; i < arguments.size(); ++i) {
    if (!op.schema.parameters[i].is_written) continue;
    for_each_tensor(arguments.subspan(i, 1), [&](const Tensor& written) {
      if (!leader.defined()) leader = written;
      if (written.device() != leader.device()) fail_for_mixed_devices(leader, written);
    });
  }
  for_each_tensor(arguments, [&](const Tensor& x) {
    if (!leader.defined() && x.device() != Device::Cpu) leader = x;
  });
  const bool is_copy = op.schema.name_space == "aten" && op.schema.name == "copy_";
  return map_tensors(arguments, [&](const Tensor& x) {
    const bool is_number = x.device() == Device::Cpu && x.dim() == 0;
    if (x.device() != leader.device() && !is_number && !is_copy) fail_for_mixed_devices(leader, x);
    return x.to(leader.device());
  });
}

DeviceInTrace::DeviceInTrace(Device device, std::weak_ptr<Storage> storage)
    : TraceError(fmt::format("a traced function uses the {} device, but only tensors on the CPU "
                             "can be captured. Move them with to(Device::Cpu).",
                             device)),
      storage(std::move(storage)) {}

}  // namespace detail

Device Tensor::device() const { return impl().storage->device; }

Tensor Tensor::to(Device device) const {
  if (device == this->device()) return *this;
  if (detail::Capture::current() != nullptr) throw detail::DeviceInTrace(device);
  return detail::call<detail::Transfer>(*this, device);
}

std::string to_string(Device device) { return device == Device::Cpu ? "cpu" : "lazy"; }

std::ostream& operator<<(std::ostream& out, Device device) { return out << to_string(device); }

Device default_device() { return detail::dispatch_state().default_device; }

DefaultDevice::DefaultDevice(Device device) : previous_(default_device()) {
  if (device != Device::Cpu && detail::Capture::current() != nullptr)
    throw detail::DeviceInTrace(device);
  detail::dispatch_state().default_device = device;
}

DefaultDevice::~DefaultDevice() { detail::dispatch_state().default_device = previous_; }

}  // namespace taper
