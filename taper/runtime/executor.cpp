#include "taper/runtime/executor.h"

#include <algorithm>

#include "taper/core/base/fail.h"
#include "taper/core/base/float_environment.h"
#include "taper/core/tensor/tensor_impl.h"
#include "taper/runtime/call_step.h"

namespace taper::detail::runtime {
namespace {

void copy_elements(const Tensor& to, const Tensor& from) {
  const TensorImpl& source = *from.handle();
  const TensorImpl& target = *to.handle();
  copy_bytes({address_of(target), target.type.device}, {address_of(source), source.type.device},
             span(source.type).value() * itemsize(source.type.dtype));
}

/// With the same strides.
Tensor copy_to(Device device, const Tensor& tensor) {
  const TensorType& type = tensor.handle()->type;
  if (type.device == device) return tensor;
  Tensor copy = allocate_tensor({type.dtype, type.sizes, type.strides, 0, device});
  copy_elements(copy, tensor);
  return copy;
}

}  // namespace

TensorType SlotType::evaluate(std::span<const Word> slots) const {
  TensorType type;  // Braces would clear all of it first, at more cost than the rest.
  type.dtype = dtype;
  type.device = device;
  for (const auto& [size, stride] : sizes_and_strides) {
    type.sizes.emplace_back(slots[size]);
    type.strides.emplace_back(slots[stride]);
  }
  return type;
}

Executor::Executor(CompiledGraph graph)
    : graph_(std::move(graph)), backend_(backend_of(graph_.device)) {
  for (const Step& step : graph_.steps) {
    LoadedStep& loaded = steps_.emplace_back();
    if (const auto* kernel = std::get_if<KernelStep>(&step)) loaded.kernel = backend_.load(*kernel);
    const auto* call = std::get_if<CallStep>(&step);
    if (call != nullptr && call->uses_library) loaded.library = backend_.find_library(*call->op);
  }
  for (const size_t input : graph_.frozen_inputs) frozen_inputs_[input];
  for (const CompiledGraph& folded : graph_.folded)
    folded_ =
        std::make_unique<FoldedValues>(std::make_unique<Executor>(folded), graph_.folded_inputs);
  runner_ = backend_.make_runner(graph_);
}

void Executor::evaluate(Frame& frame) const {
  ensure(frame.slots.size() == graph_.symbol_count, "a program is given a value for each symbol");
  frame.slots.reserve(graph_.formulas.slot_count);
  frame.slots.resize(graph_.formulas.slot_count);
  graph_.formulas.run(frame.slots);
  frame.addresses.reserve(graph_.input_count + graph_.outputs.size() + graph_.blocks.size());
}

void Executor::run_steps(Frame& frame) const {
  SmallVector<Allocation, 1> memory;
  if (uses_guard_pages()) {
    for (const CompiledGraph::Block& block : graph_.blocks) {
      frame.addresses.push_back(
          memory.emplace_back(frame.slots[block.bytes], graph_.device).data());
    }
  } else if (!graph_.blocks.empty()) {
    std::byte* arena = memory.emplace_back(frame.slots[graph_.arena_bytes], graph_.device).data();
    for (const CompiledGraph::Block& block : graph_.blocks)
      frame.addresses.push_back(arena + frame.slots[block.offset]);
  }
  try {
    if (runner_ == nullptr || frame.is_eager || current_timeline() != nullptr)
      return run_in_turn(frame, 0, steps_.size());
    runner_->run(frame, [&](size_t first, size_t end) { run_in_turn(frame, first, end); });
  } catch (...) {
    frame.collectives.clear();  // They use the arena until they are over.
    throw;
  }
}

void Executor::run_in_turn(Frame& frame, size_t first, size_t end) const {
  std::optional<RunTimer> timer;
  std::vector<double> launch_times;
  if (current_timeline() != nullptr) [[unlikely]] {
    backend_.synchronize();
    timer.emplace(graph_.labels, std::span<const Word>(frame.slots.data(), graph_.symbol_count));
    frame.launch_times = &launch_times;
  }
  for (size_t i = first; i < end; ++i) {
    const Step& step = graph_.steps[i];
    if (steps_[i].kernel != nullptr) {
      steps_[i].kernel->run(frame);
    } else if (const auto* call = std::get_if<CallStep>(&step)) {
      run_call(*call, steps_[i].library, graph_.device, frame);
    } else if (const auto& work = frame.collectives[std::get<WaitStep>(step).collective]) {
      work->wait();
    }
    if (!timer) continue;
    backend_.synchronize();
    const auto* kernel = std::get_if<KernelStep>(&step);
    timer->end_steps(kernel != nullptr ? kernel->launches.size() : 1, launch_times);
    launch_times.clear();
  }
  frame.launch_times = nullptr;
}

Tensors Executor::with_folded(std::span<const Tensor> inputs) const {
  Tensors all(inputs.begin(), inputs.end());
  std::ranges::move(folded_->get(inputs), std::back_inserter(all));
  return all;
}

Results Executor::run(std::span<const Tensor> inputs, std::span<const Word> symbols) const {
  Tensors all_inputs;
  if (folded_ != nullptr) inputs = all_inputs = with_folded(inputs);
  ensure(inputs.size() == graph_.input_count, "a program is given a tensor for each input");
  const DefaultFloatEnvironment environment;
  const auto is_there = [&](const Tensor& x) { return x.handle()->type.device == graph_.device; };
  const auto stays = [&](const SlotType& type) { return type.device == graph_.device; };
  if (std::ranges::all_of(inputs, is_there) && std::ranges::all_of(graph_.outputs, stays))
    return run_on_device(inputs, symbols);
  return run_across_devices(inputs, symbols);
}

Results Executor::run_on_device(std::span<const Tensor> inputs,
                                std::span<const Word> symbols) const {
  Frame frame;
  for (const Word value : symbols) frame.slots.push_back(value);
  evaluate(frame);
  for (const Tensor& input : inputs) frame.addresses.push_back(address_of(*input.handle()));
  if (!frozen_inputs_.empty() || !graph_.repeated_inputs.empty())
    frame.packed_forms.resize(graph_.input_count);
  for (const size_t input : graph_.repeated_inputs)
    frame.packed_forms[input] = std::make_shared<PackedForms>(/*capacity=*/2);  // Each direction.
  for (auto& [input, frozen] : frozen_inputs_)
    frame.packed_forms[input] = frozen.forms_of(inputs[input]);
  Results results;
  results.reserve(graph_.outputs.size());
  for (const SlotType& output : graph_.outputs) {
    TensorType type = output.evaluate(frame.slots);
    type.device = graph_.device;
    frame.addresses.push_back(
        address_of(*results.emplace_back(allocate_tensor(std::move(type))).handle()));
  }
  run_steps(frame);
  return results;
}

Results Executor::run_across_devices(std::span<const Tensor> inputs,
                                     std::span<const Word> symbols) const {
  Tensors moved;
  for (const Tensor& input : inputs) moved.push_back(copy_to(graph_.device, input));
  Results results = run_on_device(moved, symbols);
  for (const size_t i : graph_.written_inputs) {
    if (moved[i].handle() != inputs[i].handle()) copy_elements(inputs[i], moved[i]);
  }
  for (size_t i = 0; i < results.size(); ++i)
    results[i] = copy_to(graph_.outputs[i].device, results[i]);
  return results;
}

}  // namespace taper::detail::runtime
