#pragma once

// Which elements of a distributed tensor each rank has, and how to change that.

#include "taper/distributed/mesh.h"
#include "taper/distributed/placement.h"

namespace taper::detail {

/// A box within a tensor.
struct Block {
  Shape starts;
  Shape sizes;

  /// A view of those elements.
  Tensor of(const Tensor& whole) const;
};

/// What this rank has of a tensor with these sizes. Only the first `mesh_dims` placements count.
Block local_block(const Shape& sizes, const distributed::DeviceMesh& mesh,
                  const distributed::Placements& placements, size_t mesh_dims = SIZE_MAX);

/// The length of the longest of the pieces that a Shard cuts.
inline SymInt longest_piece(const SymInt& size, int64_t ranks) {
  return (size + ranks - 1) / ranks;
}

/// `x` with zeros appended along `dim`, up to `size`.
Tensor padded_to(const Tensor& x, int64_t dim, const SymInt& size);

/// `placements` with each dimension wrapped. Throws unless they suit the mesh and the rank.
distributed::Placements checked_placements(distributed::Placements placements,
                                           const distributed::DeviceMesh& mesh, int64_t rank);

/// With Replicate for each Partial, which is how a gradient lies.
distributed::Placements without_partial(distributed::Placements placements);

/// Turns this rank's part of a tensor with these sizes into its part under other placements.
Tensor rearranged(Tensor local, const Shape& sizes, const distributed::DeviceMesh& mesh,
                  const distributed::Placements& from, const distributed::Placements& to);

}  // namespace taper::detail
