#pragma once

// The operators that no user calls, but that PyTorch leaves in a graph: those that its dispatcher
// and its decompositions substitute, and those of backward passes. Their bodies run above dispatch,
// as the graph itself does, so they may use autograd. Only the importer knows them.

#include "taper/ops/registry.h"

namespace taper::detail::aten {

const Registry& inner_operators();

/// `has_rule_for`, which also knows the inner operators. Most of those are for native dtypes only.
bool accepts_dtype(const Operator& op, DType dtype);

/// With slopes that broadcast against `x`.
Tensor prelu_of_each(const Tensor& x, const Tensor& slopes);

void register_backward_operators(Registry& registry);
void register_chunked_loss(Registry& registry);
void register_fused_layers(Registry& registry);
void register_numerical_gradient(Registry& registry);

}  // namespace taper::detail::aten
