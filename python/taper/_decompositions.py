"""Spells out the operators that Taper lacks and that only AOTAutograd's graphs have."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor
from torch._decomp import core_aten_decompositions, get_decompositions
from torch._ops import OpOverload

aten = torch.ops.aten


def decomposition_of(op: OpOverload) -> Callable[..., Any] | None:
    return _table().get(op)


@functools.cache
def _table() -> Mapping[Any, Callable[..., Any]]:
    norms = [aten.native_layer_norm_backward, aten.native_group_norm_backward]
    return {
        **core_aten_decompositions(),
        **get_decompositions(norms),
        torch.ops.prims.convert_element_type.default: lambda x, dtype: x.to(dtype, copy=True),
        aten._jagged_to_padded_dense_forward.default: _jagged_to_padded,
        aten._padded_dense_to_jagged_forward.default: _padded_to_jagged,
    }


def _jagged_to_padded(
    values: Tensor, offsets: Sequence[Tensor], max_lengths: Sequence[int], padding_value: float = 0
) -> Tensor:
    (bounds,), (length,) = offsets, max_lengths
    rows = bounds[:-1, None] + torch.arange(length, device=values.device)
    padding = values.new_full([1, *values.shape[1:]], padding_value)
    return torch.cat([values, padding])[torch.where(rows < bounds[1:, None], rows, values.size(0))]


def _padded_to_jagged(dense: Tensor, offsets: Sequence[Tensor], total: int | None = None) -> Any:
    if total is None:
        return NotImplemented
    (bounds,) = offsets
    rows = torch.arange(total, device=dense.device)
    batch = torch.searchsorted(bounds, rows, right=True) - 1
    return dense[batch, rows - bounds[batch]]
