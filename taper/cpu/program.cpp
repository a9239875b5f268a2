#include "taper/cpu/program.h"

#include "taper/base/fail.h"
#include "taper/base/float_environment.h"
#include "taper/cpu/streaming.h"
#include "taper/ops/matmul.h"
#include "taper/schedule/layout.h"
#include "taper/tensor/tensor_impl.h"

namespace taper::detail::cpu {
namespace {

using schedule::Launch;

// For each launch, in order.
std::vector<KernelStep::Code> prepare_code(const schedule::Plan& plan, Engine engine) {
  std::vector<loop::Kernel> kernels;
  for (const schedule::Step& step : plan.steps) {
    if (const auto* launch = std::get_if<Launch>(&step))
      kernels.push_back(with_streaming(*launch, plan, last_cache_bytes()));
  }
  std::vector<KernelStep::Code> code;
  if (engine == Engine::MachineCode) {
    for (auto& compiled : compile_kernels(kernels)) code.emplace_back(std::move(compiled));
    return code;
  }
  for (loop::Kernel& kernel : kernels) code.emplace_back(loop::Interpreter(std::move(kernel)));
  return code;
}

std::shared_ptr<const ProgramLabels> labels_of(const schedule::Plan& plan) {
  ProgramLabels labels{plan.symbols};
  for (const schedule::Step& step : plan.steps) {
    if (const schedule::StepLabel* label = label_of(step)) labels.steps.push_back(*label);
  }
  return std::make_shared<const ProgramLabels>(std::move(labels));
}

/// The inputs that products take several times as their right factor, as an unrolled loop's
/// weights.
std::vector<size_t> inputs_worth_packing(const schedule::Plan& plan) {
  constexpr int fewest_uses = 4;
  std::vector<int> uses(plan.input_count);
  std::vector<bool> has_other_use(plan.input_count);
  for (const schedule::Step& step : plan.steps) {
    const auto* call = std::get_if<schedule::Call>(&step);
    for (size_t i = 0; call != nullptr && i < call->operands.size(); ++i) {
      const schedule::BufferId buffer = call->operands[i].buffer;
      const schedule::BufferId owner = plan.buffers[buffer].owner;
      if (std::cmp_greater_equal(owner, plan.input_count)) continue;
      // A later state of the input has the same address, and a convolution would take it as frozen.
      if (buffer != owner || call->op != &matmul_operator()) has_other_use[owner] = true;
      if (i == 1 && schedule::same_count(call->operands[i].type, plan.buffers[owner].type))
        ++uses[owner];
    }
  }
  std::vector<size_t> inputs;
  for (size_t i = 0; i < uses.size(); ++i) {
    if (uses[i] >= fewest_uses && !has_other_use[i]) inputs.push_back(i);
  }
  return inputs;
}

}  // namespace

Engine& current_engine() {
  thread_local Engine engine = Engine::MachineCode;
  return engine;
}

Program::Program(const schedule::Plan& plan, Engine engine)
    : input_count_(plan.input_count),
      symbol_count_(plan.symbols.size()),
      evaluator_(plan.symbols),
      labels_(labels_of(plan)),
      repeated_inputs_(inputs_worth_packing(plan)) {
  FrameLayout layout(plan, evaluator_);
  for (const TensorType& type : plan.outputs) outputs_.emplace_back(type, layout);
  arena_bytes_ = layout.slot_of(plan.arena_bytes);

  std::vector<KernelStep::Code> code = prepare_code(plan, engine);
  auto next_code = code.begin();
  const auto joins_next = [&](size_t i) {
    return i + 1 < plan.steps.size() &&
           schedule::are_pieces_of_one_buffer(plan.steps[i], plan.steps[i + 1], plan);
  };
  const auto kernel_step = [&](const schedule::Step& step) {
    return KernelStep(std::get<Launch>(step), std::move(*next_code++), layout);
  };
  for (size_t i = 0; i < plan.steps.size(); ++i) {
    const schedule::Step& step = plan.steps[i];
    if (joins_next(i)) {
      PiecewiseStep whole;
      whole.pieces.push_back(kernel_step(step));
      while (joins_next(i)) whole.pieces.push_back(kernel_step(plan.steps[++i]));
      steps_.emplace_back(std::move(whole));
    } else if (std::holds_alternative<Launch>(step)) {
      steps_.emplace_back(kernel_step(step));
    } else if (const auto* call = std::get_if<schedule::Call>(&step)) {
      steps_.emplace_back(CallStep(*call, layout));
    } else if (const auto* wait = std::get_if<schedule::Wait>(&step)) {
      steps_.emplace_back(WaitStep{wait->collective});
    }
  }
  blocks_ = layout.blocks();
}

void Program::freeze(size_t input) { frozen_inputs_[input]; }

void Program::evaluate(Frame& frame) const {
  ensure(frame.slots.size() == symbol_count_, "a program is given a value for each symbol");
  frame.slots.reserve(evaluator_.slot_count());
  frame.slots.resize(evaluator_.slot_count());
  evaluator_.run(frame.slots);
  frame.addresses.reserve(input_count_ + outputs_.size() + blocks_.size());
}

void Program::run_steps(Frame& frame) const {
  SmallVector<Allocation, 1> memory;
  if (uses_guard_pages()) {
    for (const FrameLayout::Block& block : blocks_) {
      frame.addresses.push_back(memory.emplace_back(frame.slots[block.bytes]).data());
    }
  } else if (!blocks_.empty()) {
    std::byte* arena = memory.emplace_back(frame.slots[arena_bytes_]).data();
    for (const FrameLayout::Block& block : blocks_) {
      frame.addresses.push_back(arena + frame.slots[block.offset]);
    }
  }
  std::optional<RunTimer> timer;
  if (current_timeline() != nullptr) [[unlikely]] {
    timer.emplace(labels_, std::span<const Word>(frame.slots.data(), symbol_count_));
  }
  try {
    for (const auto& step : steps_) {
      std::visit([&](const auto& one) { one.run(frame); }, step);
      if (!timer) continue;
      const auto* whole = std::get_if<PiecewiseStep>(&step);
      timer->end_steps(whole != nullptr ? whole->pieces.size() : 1);
    }
  } catch (...) {
    frame.collectives.clear();  // They use the arena until they are over.
    throw;
  }
}

Results Program::run(std::span<const Tensor> inputs, std::span<const Word> symbols) const {
  ensure(inputs.size() == input_count_, "a program is given a tensor for each input");
  const DefaultFloatEnvironment environment;
  Frame frame;
  for (const Word value : symbols) frame.slots.push_back(value);
  evaluate(frame);
  for (const Tensor& input : inputs) frame.addresses.push_back(address_of(*input.handle()));
  if (!frozen_inputs_.empty() || !repeated_inputs_.empty()) frame.packed_forms.resize(input_count_);
  for (const size_t input : repeated_inputs_)
    frame.packed_forms[input] = std::make_shared<PackedForms>(/*capacity=*/2);  // Each direction.
  for (auto& [input, frozen] : frozen_inputs_)
    frame.packed_forms[input] = frozen.forms_of(inputs[input]);
  Results results;
  results.reserve(outputs_.size());
  for (const FrameType& type : outputs_) {
    frame.addresses.push_back(
        address_of(*results.emplace_back(allocate_tensor(type.in(frame))).handle()));
  }
  run_steps(frame);
  return results;
}

}  // namespace taper::detail::cpu
