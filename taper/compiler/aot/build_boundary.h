#pragma once

#include "taper/compiler/trace/trace.h"
#include "taper/runtime/boundary.h"

namespace taper::detail {

/// Records what a traced function leaves behind. See runtime::Boundary.
class BoundaryBuilder {
 public:
  /// Needs a session of `trace`, whose function has just returned `results`.
  BoundaryBuilder(Trace& trace, const FlatValues& results);

  /// Call once, when the trace can meet no more inputs. `symbols` are those known after a run. Adds
  /// the objects that the result refers to to `environment`.
  runtime::Boundary finish(const Trace& trace, const std::vector<Scalar>& symbols,
                           runtime::Environment& environment);

  /// One value per storage that the function made and that leaves it.
  Tensors output_values;
  std::vector<std::shared_ptr<FunctionalStorage>> output_storages;
  /// The ends of the function's history, in the trace.
  Edges input_edges;
  Edges output_edges;
  /// The proxies that have `output_edges`.
  Tensors differentiable_outputs;

 private:
  using Reference = runtime::Boundary::Reference;
  using Wrapping = runtime::Boundary::Wrapping;

  /// What is not yet data of a proxy, as it was when the function returned.
  struct Snapshot {
    explicit Snapshot(const Tensor& proxy);

    TensorType type;
    SymInt storage_bytes;
    std::shared_ptr<const WrapperSubclass> wrapper;
    std::shared_ptr<const FunctionOverride> function_override;
  };

  void record_change(Trace& trace, const Input& input, size_t index);
  void record_grad(Trace& trace, const Tensor& proxy, Reference owner);
  Reference export_tensor(Trace& trace, const Tensor& tensor);
  std::optional<Wrapping> export_wrapping(Trace& trace, const Tensor& proxy);
  void export_former_leaf(const Tensor& proxy, Reference owner);
  /// Returns whether the history comes from the program's backward pass.
  bool export_history(const Tensor& proxy, Reference owner);

  runtime::Boundary boundary_;
  /// One for each of the boundary's changes, and of the tensors that it makes.
  std::vector<Snapshot> changed_;
  std::vector<Snapshot> made_;
  SmallVector<Scalar, 2> result_scalars_;

  // Only while recording.
  ValueMap<Reference> known_;
  std::unordered_map<const Storage*, Reference> storages_;
  Tensors made_proxies_;
};

}  // namespace taper::detail
