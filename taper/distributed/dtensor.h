#pragma once

// Tensors that are spread over a mesh. Every operator takes them, and gives what it would for the
// whole tensors. All ranks of the mesh must make the same calls.

#include <optional>

#include "taper/distributed/mesh.h"
#include "taper/distributed/placement.h"
#include "taper/tensor/subclass.h"

namespace taper::distributed {

/// The subclass of such a tensor, which has the whole tensor's sizes and wraps this rank's part.
class DTensor final : public WrapperSubclass {
 public:
  /// Whether a view needed elements of other ranks, and so shares no memory with its base.
  enum class Gathered : bool { No, Yes };

  DTensor(DeviceMesh mesh, Placements placements, Gathered gathered = Gathered::No)
      : mesh_(std::move(mesh)), placements_(std::move(placements)), gathered_(gathered) {}

  const DeviceMesh& mesh() const { return mesh_; }
  const Placements& placements() const { return placements_; }
  bool is_gathered_view() const { return gathered_ == Gathered::Yes; }

  std::string name() const override;
  bool equals(const Subclass& other) const override;
  std::vector<std::string> inner_names() const override { return {"local"}; }
  std::optional<Tensors> dispatch(const OperatorCall& call) const override;
  std::optional<Tensors> rewrite(const OperatorCall& call) const override;
  Tensor plain_values(const Tensor& x) const override;
  Tensor traced_tangent(const Tensor& output) const override;
  Tensor coerce_tangent(const Tensor& tangent, const WrapperSubclass* expected) const override;

 private:
  DeviceMesh mesh_;
  Placements placements_;
  Gathered gathered_;
};

/// Spreads the tensor of the mesh's first rank. The result is a leaf with memory of its own, which
/// requires a gradient if `whole` does.
Tensor distribute_tensor(const Tensor& whole, const DeviceMesh& mesh, const Placements& placements);

// Gradients flow through the rest.

/// Makes a DTensor of each rank's part, without any exchange. Uneven shards need the whole `sizes`.
Tensor from_local(const Tensor& local, const DeviceMesh& mesh, const Placements& placements,
                  const std::optional<Shape>& sizes = {});

/// This rank's part, which shares the DTensor's memory.
Tensor to_local(const Tensor& x);

Tensor redistribute(const Tensor& x, const Placements& placements);

/// The whole tensor, on every rank. A plain tensor is returned as it is.
Tensor full_tensor(const Tensor& x);

}  // namespace taper::distributed
