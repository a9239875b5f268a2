#include "taper/compiler/aot/eager.h"

#include "taper/compiler/aot/call_reader.h"
#include "taper/compiler/aot/emit.h"
#include "taper/compiler/schedule/schedule.h"
#include "taper/core/base/process_end.h"
#include "taper/core/tensor/device_runtime.h"
#include "taper/core/tensor/dispatch.h"
#include "taper/core/tensor/real_mode.h"
#include "taper/core/tensor/recent_calls.h"
#include "taper/ops/view/copy.h"
#include "taper/runtime/call_step.h"

namespace taper::detail {
namespace {

using runtime::Executor;

constexpr size_t max_cached_programs = 16384;

RawTensor raw_tensor(const Tensor& tensor) { return {address_of(tensor.impl()), type_of(tensor)}; }

RawTensors raw_operands(Arguments arguments) {
  RawTensors operands;
  for_each_tensor(arguments, [&](const Tensor& tensor) { operands.push_back(raw_tensor(tensor)); });
  return operands;
}

RawTensors raw_results(const Results& results) {
  RawTensors raw;
  for (const Tensor& result : results) raw.push_back(raw_tensor(result));
  return raw;
}

class EagerRuntime final : public DeviceRuntime {
 public:
  EagerRuntime(Device device, Backend& backend) : device_(device), backend_(backend) {}

  bool keeps(const Operator& op, Arguments arguments) override {
    return backend_.library_for(op, arguments) != nullptr;
  }

  Results run(const Operator& op, Arguments arguments) override {
    Results results;
    for (TensorType& type : op.infer(arguments)) {
      type.device = device_;
      results.push_back(allocate_tensor(std::move(type)));
    }
    if (const Library* library = backend_.library_for(op, arguments)) {
      const RawTensors operands = raw_operands(arguments);
      if (op.form == Form::Host ||
          std::ranges::all_of(operands, library->can_read, &RawTensor::type)) {
        run_as_step(op, arguments,
                    [&] { library->run(operands, raw_results(results), arguments); });
        return results;
      }
    }
    if (op.form != Form::Host) {
      run_as_program(op, arguments, &results);
    } else if (device_ == Device::Cpu) {
      run_as_step(op, arguments, [&] { op.run(results, arguments); });
    } else {
      run_as_step(op, arguments, [&] {
        runtime::call_on_host(op, raw_operands(arguments), raw_results(results), arguments,
                              device_);
      });
    }
    return results;
  }

  void run_in_place(const Operator& op, Arguments arguments) override {
    run_as_program(op, arguments, nullptr);
  }

  Tensor upload(const Tensor& tensor) override { return copy_to(device_, tensor); }
  Tensor download(const Tensor& tensor) override { return copy_to(Device::Cpu, tensor); }

 private:
  static Tensor copy_to(Device device, const Tensor& tensor) {
    const RealMode real;
    const TensorType type = type_like(type_of(tensor), tensor.dtype());
    const Tensor dense = identical(without_offset(type_of(tensor)), type)
                             ? tensor
                             : convert(make_tensor(type_of(tensor), tensor.impl().storage),
                                       type.dtype, type.strides);
    Tensor copy = allocate_tensor(on_device(type, device));
    const Storage& storage = *copy.impl().storage;
    copy_bytes({storage.data, device}, {address_of(dense.impl()), type.device},
               storage.bytes.value());
    return copy;
  }

  /// Runs a call that has no program around it, which a profile counts as a step of its own.
  template <class Run>
  void run_as_step(const Operator& op, Arguments arguments, const Run& run) {
    if (current_timeline() == nullptr) [[likely]] {
      return run();
    }
    const Node node{&op, {arguments.begin(), arguments.end()}};
    const ProgramLabels labels = ProgramLabels::of({schedule::label_call(node)}, {});
    backend_.synchronize();
    RunTimer timer(std::make_shared<const ProgramLabels>(labels), {});
    run();
    backend_.synchronize();
    timer.end_steps();
  }

  /// `results` are allocated, or null to replace the elements of the first argument.
  void run_as_program(const Operator& op, Arguments arguments, const Results* results) {
    CallReader<false> call(op, arguments, results);
    const Engine engine = device_ == Device::Cpu ? current_engine() : Engine::MachineCode;
    call.key.push_back(static_cast<int64_t>(engine));
    call.key.push_back(is_process_ending());
    const std::shared_ptr<const Executor> program = programs_.find_or_make(call.key, [&] {
      const CallReader<true> symbolic(op, arguments, results);
      return std::make_shared<const Executor>(
          emit(schedule::make_plan(symbolic.graph, device_), engine));
    });
    program->evaluate(call.frame);
    if (results != nullptr && results->size() == 1) {
      const auto make_repetition = [&] { return repetition_of(program, call.frame); };
      remember_call(op, arguments, type_of(results->front()), std::cref(make_repetition));
    }
    call.frame.is_eager = true;
    program->run_steps(call.frame);
  }

  static Repetition repetition_of(std::shared_ptr<const Executor> program,
                                  const runtime::Frame& first) {
    return [program = std::move(program), engine = current_engine(),
            slots = SmallVector<Word, 8>(first.slots.begin(), first.slots.end())](
               std::span<std::byte* const> addresses) {
      if (current_engine() != engine || is_process_ending()) return false;
      runtime::Frame frame;
      frame.is_eager = true;
      for (const Word value : slots) frame.slots.push_back(value);
      for (std::byte* address : addresses) frame.addresses.push_back(address);
      program->run_steps(frame);
      return true;
    };
  }

  Device device_;
  Backend& backend_;
  SharedCache<Executor> programs_{max_cached_programs};
};

}  // namespace

void register_backend(Device device, Backend& backend) {
  install_device(device, *new EagerRuntime(device, backend), &backend);
}

Device register_backend(std::string name, Backend& backend) {
  const Device device = name_new_device(std::move(name));
  register_backend(device, backend);
  return device;
}

}  // namespace taper::detail
