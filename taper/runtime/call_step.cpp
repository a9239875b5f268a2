#include "taper/runtime/call_step.h"

#include <atomic>

#include "taper/core/base/fail.h"
#include "taper/core/base/log.h"
#include "taper/core/base/process_end.h"
#include "taper/core/tensor/dispatch.h"
#include "taper/core/tensor/tensor_impl.h"
#include "taper/ops/view/copy.h"

namespace taper::detail::runtime {
namespace {

std::atomic<int64_t> fallback_count = 0;

size_t bytes_of(const RawTensor& tensor) {
  return span(tensor.type).value() * itemsize(tensor.type.dtype);
}

TensorType host_type(const RawTensor& tensor) {
  return {tensor.type.dtype, tensor.type.sizes, tensor.type.strides};
}

Tensor borrow(const RawTensor& tensor) {
  auto storage = std::make_shared<Storage>();
  storage->data = tensor.data;
  storage->bytes = static_cast<int64_t>(bytes_of(tensor));
  storage->is_borrowed = true;
  return make_tensor(host_type(tensor), std::move(storage));
}

/// The arguments and results of a call, as tensors on the CPU.
struct HostCall {
  HostCall(const RawTensors& operands, const RawTensors& raw_results, Arguments given,
           Device device) {
    const auto place = [&](const RawTensor& raw) {
      return device == Device::Cpu ? borrow(raw) : allocate_tensor(host_type(raw));
    };
    const RawTensor* next = operands.begin();
    arguments = map_tensors(given, [&](const Tensor&) {
      const RawTensor& raw = *next++;
      Tensor tensor = place(raw);
      if (device != Device::Cpu)
        copy_bytes({address_of(*tensor.handle()), Device::Cpu}, {raw.data, device}, bytes_of(raw));
      return tensor;
    });
    for (const RawTensor& raw : raw_results) results.push_back(place(raw));
  }

  ArgumentList arguments;
  Results results;
};

template <class Run>
void naming_errors(const Operator& op, const Run& run) {
  try {
    run();
  } catch (Error& error) {
    error.set_operator(op.schema.name);
    throw;
  }
}

RawTensors tensors_at(const std::vector<Place>& places, const Frame& frame) {
  RawTensors tensors;
  for (const auto& [address, byte_offset, type] : places) {
    tensors.emplace_back(
        frame.addresses[address] + frame.slots[byte_offset], type.evaluate(frame.slots),
        address < frame.packed_forms.size() ? frame.packed_forms[address].get() : nullptr);
  }
  return tensors;
}

ArgumentList evaluate_arguments(const CallStep& call, const Frame& frame) {
  ArgumentList arguments = call.arguments;
  for (const auto& [position, slots] : call.run_time_arguments) {
    if (const auto* scalar = call.arguments[position].get_if<Scalar>()) {
      arguments[position] = Scalar(scalar->dtype(), SymValue(frame.slots[slots.front()]));
      continue;
    }
    Shape list;
    for (const size_t slot : slots) list.emplace_back(frame.slots[slot]);
    arguments[position] = list;
  }
  return arguments;
}

void run_with(const CallStep& call, const Library* library, Device device, Frame& frame,
              Arguments arguments) {
  const RawTensors operands = tensors_at(call.operands, frame);
  const RawTensors results = tensors_at(call.results, frame);
  const Operator& op = *call.op;
  if (library != nullptr && !(device == Device::Cpu && is_process_ending()))
    return library->run(operands, results, arguments);
  if (op.start != nullptr && device == Device::Cpu) {
    const HostCall host(operands, results, arguments, device);
    return naming_errors(
        op, [&] { frame.collectives.push_back(op.start(host.results, host.arguments)); });
  }
  call_on_host(op, operands, results, arguments, device);
  if (op.start != nullptr) frame.collectives.emplace_back();
}

}  // namespace

void run_call(const CallStep& call, const Library* library, Device device, Frame& frame) {
  if (call.run_time_arguments.empty())
    return run_with(call, library, device, frame, call.arguments);
  run_with(call, library, device, frame, evaluate_arguments(call, frame));
}

void call_on_host(const Operator& op, const RawTensors& operands, const RawTensors& results,
                  Arguments arguments, Device device) {
  const HostCall host(operands, results, arguments, device);
  if (op.form == Form::Host) {
    const ScopedValue on_cpu(dispatch_state().default_device, Device::Cpu);
    naming_errors(op, [&] { op.run(host.results, host.arguments); });
  } else {
    const ScopedValue plain(dispatch_state(), {.grad_enabled = false});
    const Results values = dispatch(op, host.arguments);
    for (size_t i = 0; i < values.size(); ++i) copy_(host.results[i], values[i]);
  }
  // Reading a number has to wait for the device anyway.
  if (device == Device::Cpu || results.empty()) return;
  for (size_t i = 0; i < results.size(); ++i) {
    copy_bytes({results[i].data, device}, {address_of(*host.results[i].handle()), Device::Cpu},
               bytes_of(results[i]));
  }
  ++fallback_count;
  if (is_logged(LogTopic::Fallbacks)) {
    write_log(LogTopic::Fallbacks, fmt::format("{} has no routine on {}, and ran on the CPU",
                                               op.schema.qualified_name(), device));
  }
}

int64_t host_fallback_count() { return fallback_count; }

}  // namespace taper::detail::runtime
