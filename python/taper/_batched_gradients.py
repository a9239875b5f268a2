"""Backward passes for a batch of gradients, as `is_grads_batched` and `vectorize` ask for."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor
from torch._C._functorch import is_legacy_batchedtensor

type Gradients = Sequence[Tensor | None]


def is_batched(seeds: Gradients) -> bool:
    return any(seed is not None and is_legacy_batchedtensor(seed) for seed in seeds)


def run_for_each(backward: Callable[[Gradients, bool], Gradients], seeds: Gradients) -> Gradients:
    """Calls `backward` with each sample's seeds, and whether another call will follow."""
    level = torch._C._vmapmode_increment_nesting() - 1
    torch._C._vmapmode_decrement_nesting()
    # The size matters only for a seed that has no batch.
    first = next(seed for seed in seeds if seed is not None and is_legacy_batchedtensor(seed))
    count = len(torch._remove_batch_dim(first, level, 0, 0))
    batches = [x if x is None else torch._remove_batch_dim(x, level, count, 0) for x in seeds]
    samples = [
        backward([x if x is None else x[i] for x in batches], i + 1 < count) for i in range(count)
    ]
    if not samples:
        empty = backward([x if x is None else x.new_zeros(x.shape[1:]) for x in batches], False)
        return [x if x is None else torch._add_batch_dim(x[None][:0], 0, level) for x in empty]
    return [
        None if parts[0] is None else torch._add_batch_dim(torch.stack(parts), 0, level)
        for parts in zip(*samples, strict=True)
    ]
