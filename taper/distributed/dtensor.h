#pragma once

// Tensors that are spread over a mesh. Every operator takes them, and gives what it would for the
// whole tensors. All ranks of the mesh must make the same calls.

#include <optional>

#include "taper/core/base/export.h"
#include "taper/core/tensor/subclass.h"
#include "taper/distributed/mesh.h"
#include "taper/distributed/placement.h"
#include "taper/nn/state_dict.h"

namespace taper::detail {
struct Storage;
}

TAPER_API_BEGIN

namespace taper::distributed {

/// The subclass of such a tensor, which has the whole tensor's sizes and wraps this rank's part.
class DTensor final : public WrapperSubclass, public taper::detail::SpansRanks {
 public:
  DTensor(DeviceMesh mesh, Placements placements)
      : mesh_(std::move(mesh)), placements_(std::move(placements)) {}

  const DeviceMesh& mesh() const { return mesh_; }
  const Placements& placements() const { return placements_; }

  std::string name() const override;
  bool equals(const Subclass& other) const override;
  std::vector<std::string> inner_names() const override { return {"local"}; }
  std::optional<Tensors> dispatch(const OperatorCall& call) const override;
  std::optional<Tensors> rewrite(const OperatorCall& call) const override;
  Tensor plain_values(const Tensor& x) const override;
  void settle() const override;
  Tensor traced_tangent(const Tensor& output) const override;
  Tensor coerce_tangent(const Tensor& tangent, const WrapperSubclass* expected) const override;

 private:
  /// What a view was copied from, because it needed elements of other ranks.
  struct Source {
    std::weak_ptr<const detail::Storage> storage;
    uint64_t version = 0;
  };

  Tensor view_of(const OperatorCall& call) const;

  DeviceMesh mesh_;
  Placements placements_;
  std::optional<Source> copied_from_;
};

/// Spreads the tensor of the mesh's first rank. The result is a leaf with memory of its own, which
/// requires a gradient if `whole` does.
Tensor distribute_tensor(const Tensor& whole, const DeviceMesh& mesh, const Placements& placements);

// Gradients flow through the rest.

/// Makes a DTensor of each rank's part, without any exchange. Uneven shards need the whole `sizes`.
Tensor from_local(const Tensor& local, const DeviceMesh& mesh, const Placements& placements,
                  const std::optional<Shape>& sizes = {});

/// This rank's part, which shares the DTensor's memory. Its gradient is taken to lie as it does, so
/// pass Partial for Replicate where the ranks go on to compute different things from it.
Tensor to_local(const Tensor& x, const std::optional<Placements>& grad_placements = {});

/// `x` itself if it has those placements, and otherwise a copy.
Tensor redistribute(const Tensor& x, const Placements& placements);

/// The whole tensor, on every rank. A plain tensor is returned as it is.
Tensor full_tensor(const Tensor& x);

}  // namespace taper::distributed

TAPER_API_END
