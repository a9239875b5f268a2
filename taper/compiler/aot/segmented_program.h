#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "taper/compiler/graph/graph.h"
#include "taper/runtime/executable.h"

namespace taper::detail {

using Words = SmallVector<Word, 16>;

/// Compiles a graph that has no control nodes.
using SegmentCompiler = std::function<std::unique_ptr<Executable>(const Graph&)>;

/// Any graph, ready to run: compiled segments, and between them its control nodes. Any number of
/// threads may run it at once.
class SegmentedProgram {
 public:
  explicit SegmentedProgram(const Graph& graph);
  SegmentedProgram(const Graph& graph, const SegmentCompiler& compile);

  /// The graph's symbols, then those that its nodes define.
  const std::vector<Scalar>& symbols() const { return symbols_; }

  /// As `Executable::run`. It appends the values of the symbols that the graph's nodes define.
  Results run(std::span<const Tensor> inputs, Words& symbols) const;

 private:
  using Action = std::function<Results(std::span<const Tensor> operands, Words& symbols)>;
  /// Positions among the tensors of one run, of which the first are the inputs.
  using Slots = std::vector<size_t>;

  struct Step {
    Action action;
    Slots operands;
    Slots results;
    /// What no later step reads.
    Slots expired;
  };

  void add_steps(const Graph& graph, const SegmentCompiler& compile);
  void plan_expiry();

  std::vector<Scalar> symbols_;
  /// All there is, for a graph without control nodes.
  std::unique_ptr<Executable> whole_;
  std::vector<Step> steps_;
  Slots outputs_;
  size_t slot_count_ = 0;
};

}  // namespace taper::detail
