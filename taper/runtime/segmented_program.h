#pragma once

// Any graph, compiled: segments without control flow, and the steps that steer between them.

#include <memory>
#include <variant>
#include <vector>

#include "taper/core/symbolic/shape_env.h"
#include "taper/runtime/executable.h"
#include "taper/runtime/expressions.h"

namespace taper::detail::runtime {

struct SegmentStep {
  size_t segment = 0;
};

/// Reads a number from its operand, which becomes the next symbol.
struct ItemStep {
  std::string name;
  Range range;
};

struct CheckStep {
  Expressions holds;
  Fault fault = Fault::Value;
  /// Without symbols, it is false, and the origin's name is the whole message.
  ExpressionText condition;
  GuardOrigin origin;
};

/// Runs a region on the step's operands.
struct RegionCall {
  size_t region = 0;
  /// The region's symbols, from those known at the step.
  Expressions symbols;
};

struct CondStep {
  Expressions predicate;
  RegionCall if_true;
  RegionCall if_false;
};

struct LoopStep {
  RegionCall condition;
  RegionCall body;
  /// Gives results in memory of their own after no iteration.
  RegionCall copy;
};

/// The whole graph, a branch, or a part of a loop. Its numbers are positions among the tensors of
/// one run, of which the first are the inputs.
struct Region {
  struct Step {
    std::variant<SegmentStep, ItemStep, CheckStep, CondStep, LoopStep> action;
    std::vector<size_t> operands;
    std::vector<size_t> results;
    /// What no later step reads.
    std::vector<size_t> expired;
  };

  /// All there is, if it has no control flow.
  std::optional<size_t> only_segment;
  std::vector<Step> steps;
  std::vector<size_t> outputs;
  size_t tensor_count = 0;
};

/// Any number of threads may run it at once.
struct SegmentedProgram {
  /// As `Executable::run`. It appends the values of the symbols that the graph's nodes define.
  Results run(std::span<const Tensor> inputs, Words& symbols) const;

  /// The last is the whole graph.
  std::vector<Region> regions;
  /// Executors, unless the user's passes or back end have made something else.
  std::vector<std::unique_ptr<Executable>> segments;
};

}  // namespace taper::detail::runtime
