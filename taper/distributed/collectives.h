#pragma once

// Collectives return new tensors, are differentiable and can be compiled. Every member of the group
// must make the same calls in the same order, with equal dtypes and sizes.
//
// In eager mode a call only starts the exchange, and returns a pending tensor. Views of that stay
// pending, and any other use waits.

#include <string>

#include "taper/core/base/export.h"
#include "taper/core/tensor/tensor.h"
#include "taper/distributed/group.h"

TAPER_API_BEGIN

namespace taper::distributed {

/// Sum and Mean have gradients, and Mean needs a floating dtype.
enum class ReduceOp : uint8_t { Sum, Mean, Max, Min };

std::string to_string(ReduceOp op);

/// Combines the members' tensors element by element.
[[nodiscard]] Tensor all_reduce(const Tensor& x, ReduceOp op = ReduceOp::Sum,
                                const Group& group = Group::world());

/// Joins the members' tensors along `dim`.
[[nodiscard]] Tensor all_gather(const Tensor& x, int64_t dim = 0,
                                const Group& group = Group::world());

/// This rank's part of `all_reduce(x, op)`, which is cut evenly along `dim`.
[[nodiscard]] Tensor reduce_scatter(const Tensor& x, ReduceOp op = ReduceOp::Sum, int64_t dim = 0,
                                    const Group& group = Group::world());

/// The tensor of the member whose rank in the group is `root`.
[[nodiscard]] Tensor broadcast(const Tensor& x, int64_t root = 0,
                               const Group& group = Group::world());

/// Cuts `x` evenly along its first dimension, and joins this rank's part from each member.
[[nodiscard]] Tensor all_to_all(const Tensor& x, const Group& group = Group::world());

/// Waits for a pending tensor, makes it a plain one and returns it. Any other stays as it is.
Tensor wait_tensor(const Tensor& x);

/// Whether `x` is a collective's result, or a view of one, that nothing has waited for yet.
bool is_pending(const Tensor& x);

}  // namespace taper::distributed

TAPER_API_END
