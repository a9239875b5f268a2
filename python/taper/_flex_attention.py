"""`flex_attention` in plain operators. Like eager mode, it computes every score."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from taper._nodes import leaves


def flex_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    score_mod: Callable[..., Tensor],
    block_mask: Sequence[Any],
    scale: float,
    _kernel_options: object,
    score_operands: Sequence[Any] = (),
    mask_operands: Sequence[Any] = (),
) -> tuple[Tensor, Tensor, Tensor]:
    """The result, and each row's log-sum-exp and largest score, both for the base 2."""
    group = query.size(1) // key.size(1)
    if group != 1:
        key, value = key.repeat_interleave(group, 1), value.repeat_interleave(group, 1)
    wide = torch.promote_types(query.dtype, torch.float32)
    scores = query.to(wide) @ key.to(wide).transpose(-2, -1) * scale

    positions = [torch.arange(size, device=scores.device) for size in scores.shape]
    mask_mod = block_mask[-1]
    with _IndexByTensors():
        kept = _at_each_position(lambda _, *at: mask_mod(*at, *mask_operands))(scores, *positions)
        scores = _at_each_position(lambda *at: score_mod(*at, *score_operands))(scores, *positions)
    scores = torch.where(kept, scores.to(wide), -math.inf)

    weights = torch.ops.aten._safe_softmax.default(scores, -1)
    result = weights.to(query.dtype) @ value.to(query.dtype)
    return result, scores.logsumexp(-1) / math.log(2), scores.amax(-1) / math.log(2)


def _at_each_position(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """`function` takes one score, then its batch, head, query and key."""
    for dim in reversed(range(4)):
        function = torch.vmap(function, (0, *(0 if i == dim else None for i in range(4))))
    return function


class _IndexByTensors(TorchFunctionMode):
    """Indexing reads a tensor of no dimensions as a number, which `vmap` cannot follow."""

    def __torch_function__(
        self, func: Any, types: Any, args: Sequence[Any] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        if func is Tensor.__getitem__:
            table, indices = args[0], leaves(args[1])
            if all(isinstance(index, (Tensor, int, torch.SymInt)) for index in indices):
                indices = [
                    i if isinstance(i, Tensor) else table.new_full((), i, dtype=torch.int64)
                    for i in indices
                ]
                return torch.ops.aten.index.Tensor(table, indices)
        return func(*args, **(kwargs or {}))
