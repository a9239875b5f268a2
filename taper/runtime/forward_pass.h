#pragma once

#include "taper/runtime/segmented_program.h"

namespace taper::detail {

/// A copy with the same strides, gaps and all.
Tensor copy_in_same_layout(const Tensor& real);

namespace runtime {

/// A compiled graph, and what each run of it saves for a backward pass. A backward pass is one too,
/// since it may be differentiated in turn.
struct ForwardPass {
  struct Saved {
    enum class From : uint8_t { Input, CopyOfInput, Output };
    From from = From::Input;
    size_t position = 0;
  };

  struct Run {
    Results outputs;
    Results saved;
    /// Those that it was given, then those that it read from tensors.
    Words symbols;
  };

  Run run(std::span<const Tensor> inputs, std::span<const Word> symbols) const;

  SegmentedProgram graph;
  /// The inputs that the graph takes.
  std::vector<size_t> graph_inputs;
  /// The graph's further outputs are only saved.
  size_t output_count = 0;
  std::vector<Saved> saved;
  /// Empty if nothing is saved.
  std::vector<size_t> written_inputs;
};

}  // namespace runtime
}  // namespace taper::detail
