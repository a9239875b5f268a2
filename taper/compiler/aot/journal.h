#pragma once

#include <string>
#include <utility>
#include <vector>

#include "taper/compiler/aot/guard_text.h"
#include "taper/compiler/schedule/plan.h"
#include "taper/runtime/timeline.h"

namespace taper::detail {

/// What happened when one program was compiled and profiled, for `explain`.
struct Journal {
  struct Listing {
    std::string title;
    size_t node_count = 0;
    std::string text;
  };

  struct Kernels {
    std::string title;
    schedule::Plan plan;
    /// These identify the plan's runs in a timeline.
    std::shared_ptr<const ProgramLabels> labels;
  };

  struct Saved {
    /// As in the backward graph.
    std::string name;
    /// The node that computes it. Empty for an input.
    std::string source;
    TensorType type;
    /// False for an input or a result that the caller has anyway.
    bool takes_memory = false;
  };

  /// Counts the time since the last lap towards `stage`, or towards nothing if that is empty.
  void lap(std::string_view stage);

  std::string label;
  std::vector<Listing> graphs;
  std::vector<Kernels> plans;
  std::vector<Saved> saved;
  std::vector<GuardGroup> guards;
  std::vector<std::string> recompile_reasons;
  std::vector<std::pair<std::string, double>> stage_seconds;
  /// Each is of one forward pass and its backward pass.
  std::vector<Timeline> profile_runs;
  bool has_backward = false;
  /// Why the backward pass could not be compiled or run.
  std::string backward_error;

  double lap_start = seconds_now();
};

}  // namespace taper::detail
