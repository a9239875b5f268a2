#pragma once

#include <optional>

#include "taper/runtime/call_frame.h"
#include "taper/runtime/environment.h"
#include "taper/runtime/flat_values.h"
#include "taper/runtime/forward_pass.h"
#include "taper/runtime/outside_history.h"
#include "taper/runtime/type_formula.h"

namespace taper::detail::runtime {

/// What a function leaves behind besides values, recorded once and restored after each run: which
/// results alias what, their histories, and changes to the inputs' layouts, histories and `grad()`.
///
/// Every tensor that leaves the trace is rebuilt with the storage, layout, base and history that
/// its proxy had, so whatever the caller does next behaves as it would have in eager mode. See
/// docs/aliasing.md.
struct Boundary {
  /// An input, or a tensor that the function made.
  struct Reference {
    bool is_input = true;
    size_t index = 0;
  };

  /// What makes a tensor a wrapper subclass.
  struct Wrapping {
    /// In the Environment.
    size_t subclass = 0;
    std::vector<Reference> inner;
    std::optional<size_t> ragged_source;
    /// The slot, if there is one, counts instead.
    int64_t storage_bytes = 0;
    std::optional<size_t> storage_bytes_slot;
  };

  struct Made {
    /// An input with the same storage, or else an output of the graph. For a wrapper, the first
    /// tensor with the same storage, which may be itself.
    Reference storage;
    TypeFormula layout;
    std::optional<Wrapping> wrapping;
    /// In the Environment.
    std::optional<size_t> function_override;
    /// It is the first tensor on the storage of an output, and has that output's type.
    bool is_output_itself = false;
    std::optional<Reference> base;
    ViewOrigin view_origin = ViewOrigin::Operator;
  };

  struct Change {
    size_t input = 0;
    TypeFormula layout;
    std::optional<Wrapping> wrapping;
    bool loses_history = false;
    bool loses_base = false;
    bool renews_leaf = false;
  };

  struct NewLeaf {
    Reference owner;
    /// The function detached it again, but histories made in between still lead to its `grad()`.
    bool is_former = false;
  };

  /// Checks what can fail before anything is written, and returns the inputs' real edges.
  Edges before_run(const CallFrame& frame) const;
  /// Takes `edges` from `before_run`, and fills the empty `results`.
  void after_run(const Environment& environment, CallFrame& frame, const ForwardPass::Run& run,
                 Edges& edges, FlatValues& results) const;

  /// Whether the result would differ if two inputs were one tensor.
  bool depends_on_identity() const {
    return !changes.empty() || !grads.empty() || !outside_history.targets.empty();
  }

  size_t input_count = 0;
  /// Fills a frame's slots anew after a run, when the sizes that depend on data are known. Nothing
  /// if it would add nothing.
  std::optional<Formulas> formulas;
  std::vector<Change> changes;
  std::vector<Made> made;

  /// Where the backward pass leads: to inputs as they came, then to leaves that the function made.
  std::vector<size_t> differentiated_inputs;
  std::vector<NewLeaf> new_leaves;
  /// Where it starts. Bases come first, so their views start out up to date.
  std::vector<Reference> history_takers;
  std::vector<std::pair<Reference, std::optional<Reference>>> grads;
  /// Owners of gradients that may not exist, with the bool that decides.
  std::vector<std::pair<Reference, Reference>> grad_conditions;
  OutsideHistory outside_history;

  std::vector<Reference> result_tensors;
  /// With their slots.
  std::vector<std::pair<DType, size_t>> result_scalars;
  SmallVector<int64_t, 4> result_constants;
};

}  // namespace taper::detail::runtime
