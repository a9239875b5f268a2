#include "taper/core/tensor/device.h"

#include <array>
#include <deque>
#include <ostream>
#include <utility>

#include "taper/core/base/fail.h"
#include "taper/core/base/mutex.h"
#include "taper/core/tensor/capture.h"
#include "taper/core/tensor/definition.h"
#include "taper/core/tensor/device_runtime.h"

namespace taper {
namespace detail {
namespace {

struct DeviceEntry {
  const char* name = nullptr;
  DeviceRuntime* runtime = nullptr;
  DeviceMemory* memory = nullptr;
};

// Constant initialization, so that devices may install themselves while the library loads.
constinit std::array<DeviceEntry, 256> devices = {{{"cpu"}, {"lazy"}, {"cuda"}}};

DeviceEntry& entry_of(Device device) { return devices[static_cast<uint8_t>(device)]; }

[[noreturn]] void fail_for_missing(Device device) {
  fail<DeviceError>("this build of Taper has no device {}", device);
}

struct Transfer {
  static constexpr std::string_view schema = "prims::transfer(Tensor self, int device) -> Tensor";
  static constexpr Form form = Form::Map;

  static TensorType infer(const Tensor& x, Device device) {
    if (!has_memory(device) && Capture::current() != nullptr) throw DeviceInTrace(device);
    return on_device(type_like(type_of(x), x.dtype()), device);
  }

  static void vjp(Tape& tape, const Tensor& x, Device /*device*/) {
    tape.gradient(x, [from = x.device()](const Tensor& grad) { return grad.to(from); });
  }

  static loop::Expr lower(Lowering& loop, const Index& at, const Tensor& x, Device /*device*/) {
    return loop.load(x, at);
  }
};

[[noreturn]] void fail_for_mixed_devices(const Tensor& a, const Tensor& b) {
  fail<DeviceError>(
      "the tensors must be on one device, but {} is on {} and {} is on {}. Move one with "
      "to(device).",
      to_string(type_of(a)), a.device(), to_string(type_of(b)), b.device());
}

}  // namespace

void DeviceRuntime::run_in_place(const Operator& /*op*/, Arguments /*arguments*/) {
  broken_invariant("only a device with memory runs in place");
}

void install_device(Device device, DeviceRuntime& runtime, DeviceMemory* memory) {
  entry_of(device).runtime = &runtime;
  entry_of(device).memory = memory;
}

Device name_new_device(std::string name) {
  static Mutex mutex;
  const std::scoped_lock lock(mutex);
  auto* const unused = std::ranges::find(devices, nullptr, &DeviceEntry::name);
  if (unused == devices.end()) fail<DeviceError>("there are {} devices already", devices.size());
  static std::deque<std::string> names;
  unused->name = names.emplace_back(std::move(name)).c_str();
  return static_cast<Device>(unused - devices.begin());
}

DeviceRuntime& runtime_of(Device device) {
  if (entry_of(device).runtime == nullptr) fail_for_missing(device);
  return *entry_of(device).runtime;
}

bool has_memory(Device device) { return entry_of(device).memory != nullptr; }

DeviceMemory& memory_of(Device device) {
  if (!has_memory(device)) fail_for_missing(device);
  return *entry_of(device).memory;
}

TensorTypes result_types(const Operator& op, Arguments arguments) {
  TensorTypes types = op.infer(arguments);
  if (&op == &transfer_operator()) return types;
  for (TensorType& type : types) type.device = dispatch_state().default_device;
  return types;
}

const Operator& transfer_operator() { return operator_of<Transfer>(); }

Tensor run_transfer(Arguments arguments) {
  const Tensor& x = arguments[0].tensor();
  const auto device = unbox<Device>(arguments[1]);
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
  const bool is_copy = op.traits.kind == OpKind::CopyInto;
  return map_tensors(arguments, [&](const Tensor& x) {
    const bool is_number = x.device() == Device::Cpu && x.dim() == 0;
    if (x.device() != leader.device() && !is_number && !is_copy) fail_for_mixed_devices(leader, x);
    return x.to(leader.device());
  });
}

DeviceInTrace::DeviceInTrace(Device device, std::weak_ptr<Storage> storage)
    : TraceError(fmt::format("a traced function uses the {} device, whose tensors cannot be "
                             "captured. Move them with to(Device::Cpu).",
                             device)),
      storage(std::move(storage)) {}

}  // namespace detail

Device Tensor::device() const { return impl().storage->device; }

Tensor Tensor::to(Device device) const {
  if (device == this->device()) return *this;
  return detail::call<detail::Transfer>(*this, device);
}

std::string to_string(Device device) {
  const char* name = detail::entry_of(device).name;
  return name != nullptr ? name : std::to_string(static_cast<int>(device));
}

void synchronize(Device device) {
  if (detail::has_memory(device)) detail::memory_of(device).synchronize();
}

std::ostream& operator<<(std::ostream& out, Device device) { return out << to_string(device); }

Device default_device() { return detail::dispatch_state().default_device; }

DefaultDevice::DefaultDevice(Device device) : previous_(default_device()) {
  if (!detail::has_memory(device) && detail::Capture::current() != nullptr)
    throw detail::DeviceInTrace(device);
  detail::dispatch_state().default_device = device;
}

DefaultDevice::~DefaultDevice() { detail::dispatch_state().default_device = previous_; }

}  // namespace taper
