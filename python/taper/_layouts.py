"""Gives the result of a decomposition the layout of the operator that it stands for."""

import torch
from torch import Tensor


def laid_out_like(result: Tensor, example: Tensor) -> Tensor:
    """The graph's later views were traced for the strides of `example`."""
    if str(result.stride()) == str(example.stride()):  # Comparing the numbers would add guards.
        return result
    order = example.dim_order()
    packed: Tensor = torch.ops.aten.contiguous.default(result.permute(order))
    return packed.permute([order.index(dim) for dim in range(len(order))])
