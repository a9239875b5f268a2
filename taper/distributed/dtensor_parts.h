#pragma once

// Taking DTensors apart and putting them together, below autograd.

#include "taper/core/tensor/tensor_type.h"
#include "taper/distributed/dtensor.h"

namespace taper::detail {

inline std::shared_ptr<const distributed::DTensor> dtensor_of(const Tensor& x) {
  return subclass_of<distributed::DTensor>(x);
}

/// The inner tensor of a DTensor, and a plain tensor itself.
Tensor local_of(const Tensor& x);

/// How `x` lies on a mesh that has the dimensions of its own, in their order. Along the others it
/// is replicated, as a plain tensor is along all.
distributed::Placements placements_on(const distributed::DeviceMesh& mesh, const Tensor& x);

/// This rank's part of `x` under those placements.
Tensor local_under(const Tensor& x, const distributed::DeviceMesh& mesh,
                   const distributed::Placements& placements);

/// `local`, dense and with its dimensions in the order of the whole tensor's. It then has each view
/// that the whole has, and suits each operator that the whole does.
Tensor laid_out_as(const Tensor& local, const TensorType& whole);

/// A DTensor of the dense type `whole`.
Tensor make_dtensor(const Tensor& local, const distributed::DeviceMesh& mesh,
                    const distributed::Placements& placements, const TensorType& whole);

}  // namespace taper::detail
