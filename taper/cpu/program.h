#pragma once

#include <map>
#include <variant>
#include <vector>

#include "taper/cpu/call_step.h"
#include "taper/cpu/frozen_input.h"
#include "taper/cpu/kernel_step.h"
#include "taper/cpu/timeline.h"
#include "taper/tensor/backend.h"

namespace taper::detail::cpu {

enum class Engine : uint8_t { MachineCode, Interpreter };

/// What runs the kernels of this thread's eager calls, and of the graphs that it compiles. A test
/// that needs very many kernels sets it with a ScopedValue.
Engine& current_engine();

/// A plan that is ready to run.
class Program final : public Executable {
 public:
  Program(const schedule::Plan& plan, Engine engine);

  /// Lets libraries keep what they pack of an input that the plan does not write. Call it before
  /// any run.
  void freeze(size_t input);

  Results run(std::span<const Tensor> inputs, std::span<const Word> symbols) const override;

  // The two halves of a run, for a caller that allocates the outputs.

  /// Fills the slots that follow the symbols' values.
  void evaluate(Frame& frame) const;
  /// The frame holds all slots, and the addresses of the inputs and the outputs.
  void run_steps(Frame& frame) const;

  /// What the runs of this program have in a timeline.
  const std::shared_ptr<const ProgramLabels>& labels() const { return labels_; }

 private:
  size_t input_count_;
  size_t symbol_count_;
  Evaluator evaluator_;
  std::vector<FrameType> outputs_;
  size_t arena_bytes_ = 0;  // A slot.
  std::vector<FrameLayout::Block> blocks_;
  std::vector<std::variant<KernelStep, PiecewiseStep, CallStep, WaitStep>> steps_;
  std::shared_ptr<const ProgramLabels> labels_;
  /// What is packed of these lasts for one run, unless they are frozen.
  std::vector<size_t> repeated_inputs_;
  mutable std::map<size_t, FrozenInput> frozen_inputs_;
};

}  // namespace taper::detail::cpu
