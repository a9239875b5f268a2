#pragma once

#include <memory>
#include <vector>

#include "taper/backends/cuda/launch.h"

namespace taper::detail::cuda {

/// The work of some steps, recorded as a CUDA graph. Use it only with a StreamLock.
class StepGraph {
 public:
  /// Gives the stream the work of one step. They count from zero.
  using RunStep = std::function<void(size_t step)>;

  /// Records the steps, and does not run them. It takes over the driver's executable graph from
  /// `spare` if that has the same nodes, which is much cheaper than making one. `spare` may be
  /// null.
  StepGraph(StreamHandle stream, size_t step_count, const RunStep& run_step,
            std::unique_ptr<StepGraph> spare);

  /// Whether the step has work that `update` cannot reach.
  bool is_opaque(size_t step) const { return steps_[step].opaque_end != 0; }

  /// Gives the nodes of these steps what `run_step` would launch now. False, with nothing changed,
  /// if that would take other nodes.
  bool update(std::span<const size_t> steps, const RunStep& run_step);

  void launch(StreamHandle stream) const;

 private:
  class Capture;
  class LaunchList;

  struct Step {
    std::vector<NodeHandle> launches;
    /// How many nodes the graph had after the step's last opaque work, plus one. Else zero.
    size_t opaque_end = 0;
  };

  struct Destroy {
    void operator()(GraphHandle graph) const;
    void operator()(GraphExecHandle executable) const;
  };

  bool take_over(StepGraph& spare);

  std::vector<Step> steps_;
  std::unique_ptr<OpaqueGraph, Destroy> graph_;  // Whose nodes name those of the executable.
  std::unique_ptr<OpaqueGraphExec, Destroy> executable_;
};

}  // namespace taper::detail::cuda
