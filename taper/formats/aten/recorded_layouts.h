#pragma once

// Whether `reshape` and its kin copy depends on the layout of their argument. If a write follows,
// so do the values, and the tensor needs the layout that it had in PyTorch.

#include <optional>

#include "taper/core/tensor/tensor_type.h"
#include "taper/formats/aten/graph.h"

namespace taper::detail::aten {

/// For `Name::order`. Nothing if the layout has gaps or overlaps.
TAPER_API std::optional<Dims> dense_order_of(const TensorType& layout);

/// A call that gives the tensor its recorded order, under the name of `result`.
Call call_with_order(const Name& tensor, Name result, const Call& neighbour);

/// The graph with such a call after each result that needs one. Nothing if none does.
std::optional<Graph> with_layouts_for_writes(const Graph& graph);

}  // namespace taper::detail::aten
