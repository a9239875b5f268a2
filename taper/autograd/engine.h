#pragma once

#include <optional>
#include <unordered_set>

#include "taper/autograd/grad_node.h"
#include "taper/core/base/export.h"

namespace taper::detail {

struct BackwardPass {
  Edges roots;
  /// One gradient per root. An undefined one contributes nothing.
  Tensors seeds;
  Conditions seed_conditions;
  /// Where to collect gradients. Without this, they are added to the leaves' `grad()`.
  std::optional<Edges> targets;
  /// The pass ends at these nodes as if they were leaves without hooks, because it is one part of
  /// a larger pass that will run them.
  std::unordered_set<const GradNode*> stops;
  bool retain_graph = false;
  bool create_graph = false;
  /// If a gradient rule throws, the pass makes up a gradient and goes on, to learn what the
  /// remaining rules need.
  bool skips_failures = false;
};

/// Returns one gradient per target, undefined where none arrived.
TAPER_API Tensors run_backward(const BackwardPass& pass);
/// The same for a pass that may be traced, whose gradients may have conditions.
Tensors run_backward(const BackwardPass& pass, Conditions& conditions);

/// Every node that the edges lead to, each before the nodes that lead to it.
std::vector<GradNode*> reachable_nodes(const Edges& starts,
                                       const std::unordered_set<const GradNode*>& stops = {});

/// Sums `grad` over the dimensions along which a tensor of `type` was broadcast, and converts it.
/// `source` is what gave it.
Tensor fit_gradient(Tensor grad, const TensorType& type, std::string_view source);

using GradReceivers = std::vector<std::shared_ptr<AutogradState>>;

/// If not null, this thread's backward passes append each tensor whose `grad()` they add to. Set it
/// with a ScopedValue.
GradReceivers*& current_grad_receivers();

/// State that a hook or a saved tensor attaches to the running backward pass, and that lives as
/// long as the pass.
class PassState {
 public:
  PassState() = default;
  PassState(const PassState&) = delete;
  PassState& operator=(const PassState&) = delete;
  virtual ~PassState() = default;

  /// A gradient has been added to some tensor's `grad()`, right after that tensor's hooks ran.
  virtual void after_accumulation() {}
  /// The pass has run every node, without an error.
  virtual void finish() {}
};

/// The state of `owner` in this thread's innermost pass, which `make` gives on first use.
TAPER_API PassState& pass_state(const void* owner,
                                const std::function<std::unique_ptr<PassState>()>& make);

/// Whether that pass adds to the leaves' `grad()`, instead of collecting gradients for its caller.
TAPER_API bool pass_accumulates();

/// How many backward passes are running on this thread.
TAPER_API int backward_depth();

/// A sequence number above that of every node so far, and below that of every later one.
uint64_t present_sequence();
/// The sequence number of the node whose gradient this thread is computing, or zero.
uint64_t running_sequence();

/// Whether the history from `start` passes through any of `targets`, other than at its start.
bool leads_to(const Edge& start, const Edges& targets);

}  // namespace taper::detail
