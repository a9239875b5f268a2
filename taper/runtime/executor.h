#pragma once

#include <map>
#include <vector>

#include "taper/runtime/backend.h"
#include "taper/runtime/executable.h"
#include "taper/runtime/folded_values.h"
#include "taper/runtime/frozen_input.h"

namespace taper::detail::runtime {

/// A CompiledGraph, loaded on its device.
class Executor final : public Executable {
 public:
  explicit Executor(CompiledGraph graph);

  const CompiledGraph& graph() const { return graph_; }

  Results run(std::span<const Tensor> inputs, std::span<const Word> symbols) const override;

  // The two halves of a run, for a caller that has the outputs' memory.

  /// Fills the slots that follow the symbols' values.
  void evaluate(Frame& frame) const;
  /// The frame holds all slots, and the addresses of the inputs and the outputs.
  void run_steps(Frame& frame) const;

 private:
  /// Neither is set for a wait, or for a call on the host.
  struct LoadedStep {
    std::unique_ptr<LoadedKernel> kernel;
    const Library* library = nullptr;
  };

  Results run_on_device(std::span<const Tensor> inputs, std::span<const Word> symbols) const;
  Results run_across_devices(std::span<const Tensor> inputs, std::span<const Word> symbols) const;
  void run_in_turn(Frame& frame, size_t first, size_t end) const;

  /// The caller's inputs, and then the results of the folded graph.
  Tensors with_folded(std::span<const Tensor> inputs) const;

  CompiledGraph graph_;
  Backend& backend_;
  std::vector<LoadedStep> steps_;
  std::unique_ptr<StepRunner> runner_;
  mutable std::map<size_t, FrozenInput> frozen_inputs_;
  std::unique_ptr<FoldedValues> folded_;
};

}  // namespace taper::detail::runtime
