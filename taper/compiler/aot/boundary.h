#pragma once

#include <optional>

#include "taper/compiler/aot/differentiable.h"
#include "taper/compiler/aot/flat_values.h"
#include "taper/compiler/aot/frame.h"
#include "taper/compiler/aot/type_formula.h"
#include "taper/compiler/trace/outside_history.h"

namespace taper::detail {

/// What a function leaves behind besides values, recorded once and restored after each run: which
/// results alias what, their histories, and changes to the inputs' layouts, histories and `grad()`.
///
/// Every tensor that leaves the trace is rebuilt with the storage, layout, base and history that
/// its proxy has, so whatever the caller does next behaves as it would have in eager mode.
class Boundary {
 public:
  /// Needs a session of `trace`, whose function has just returned `results`.
  Boundary(Trace& trace, const FlatValues& results);

  /// One value per storage that the function made and that leaves it.
  Tensors output_values;
  std::vector<std::shared_ptr<FunctionalStorage>> output_storages;
  /// The ends of the function's history, in the trace.
  Edges input_edges;
  Edges output_edges;
  /// The proxies that have `output_edges`.
  Tensors differentiable_outputs;

  /// Whether the result would differ if two inputs were one tensor.
  bool depends_on_identity() const;

  /// Call once the trace can meet no more inputs. `symbols` are those known after a run.
  void link(const Trace& trace, const std::vector<Scalar>& symbols);

  /// Checks what can fail before anything is written, and returns the inputs' real edges.
  Edges before_run(const Frame& frame) const;
  /// Takes `edges` from `before_run`, and fills the empty `results`.
  void after_run(Frame& frame, DifferentiableProgram& program,
                 const DifferentiableProgram::Run& run, Edges& edges, FlatValues& results) const;

 private:
  /// An input, or a tensor that the function made.
  struct Reference {
    bool is_input = true;
    size_t index = 0;
  };

  /// What makes a tensor a wrapper subclass.
  struct Wrapping {
    std::shared_ptr<const WrapperSubclass> subclass;
    std::vector<Reference> inner;
    std::optional<size_t> ragged_source;
    SymInt storage_bytes;
    std::optional<size_t> storage_bytes_slot;

    SymInt bytes_in(const Frame& frame) const {
      return storage_bytes_slot ? frame.slots[*storage_bytes_slot] : storage_bytes;
    }
  };

  enum class History : uint8_t { Unchanged, None, Leaf, Result };

  struct Made {
    /// An input with the same storage, or else a position in `output_values`. For a wrapper, the
    /// first tensor with the same storage, which may be itself.
    Reference storage;
    TypeFormula layout;
    std::optional<Wrapping> wrapping;
    std::shared_ptr<Interceptor> function_override;
    /// It is the first tensor on the storage of an output, and has that output's type.
    bool is_output_itself = false;
    std::optional<Reference> base;
    ViewOrigin view_origin = ViewOrigin::Operator;
    History history = History::None;
  };

  struct Change {
    size_t input = 0;
    TypeFormula layout;
    std::optional<Wrapping> wrapping;
    History history = History::Unchanged;
    bool loses_base = false;
    bool renews_leaf = false;
  };

  struct NewLeaf {
    Reference owner;
    /// The function detached it again, but histories made in between still lead to its `grad()`.
    bool is_former = false;
  };

  void record_change(Trace& trace, const Input& input, size_t index);
  void record_grad(Trace& trace, const Tensor& proxy, Reference owner);
  Reference export_tensor(Trace& trace, const Tensor& tensor);
  std::optional<Wrapping> export_wrapping(Trace& trace, const Tensor& proxy);
  void export_former_leaf(const Tensor& proxy, Reference owner);
  History export_history(const Tensor& proxy, Reference owner);

  const Tensor& at(const Frame& frame, Reference reference) const;
  Results inner_tensors_of(const Wrapping& wrapping, const Frame& frame) const;
  static void apply(const Change& change, const Frame& frame);
  Tensor rebuild_wrapper(const Made& made, const Frame& frame) const;
  void rebuild(Frame& frame, const Results& outputs) const;

  size_t input_count_ = 0;
  /// Fills a frame's slots anew after a run, when the sizes that depend on data are known. Empty
  /// if it would add nothing.
  std::optional<Evaluator> evaluator_;
  std::vector<Change> changes_;
  std::vector<Made> made_;
  /// Who owns each of `input_edges`: inputs as they came, then leaves that the function made.
  std::vector<size_t> differentiated_inputs_;
  std::vector<NewLeaf> new_leaves_;
  /// Who takes each of `output_edges`. Bases come first, so their views start out up to date.
  std::vector<Reference> history_takers_;
  std::vector<std::pair<Reference, std::optional<Reference>>> grads_;
  /// Owners of gradients that may not exist, with the bool that decides.
  std::vector<std::pair<Reference, Reference>> grad_conditions_;
  OutsideHistory outside_history_;

  std::vector<Reference> result_tensors_;
  FlatValues result_numbers_;
  std::vector<size_t> result_scalar_slots_;

  // Only while recording.
  ValueMap<Reference> known_;
  std::unordered_map<const Storage*, Reference> storages_;
  Tensors made_proxies_;
};

}  // namespace taper::detail
