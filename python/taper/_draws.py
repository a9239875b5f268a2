"""Ties random operators to PyTorch's generator, so that code which runs twice draws the same.

A compiled part takes one seed for all its operators. Its numbers thus depend on where the parts
begin and end, and a reentrant checkpoint runs two graphs, without gradients and with them.
"""

import collections
from collections.abc import Callable
from typing import Any

import torch
from torch.fx import GraphModule
from torch.utils.checkpoint import checkpoint, noop_context_fn

from taper._report import UnsupportedError
from taper._saved import pack_hook

_MOST_SEEDS = 4096

# For the latest seeds that may come again: how many operators Taper ran from each. It is none where
# PyTorch drew from that state of the generator.
_counts: collections.OrderedDict[int, set[int]] = collections.OrderedDict()


def draw_seed(generator: torch.Generator | None = None) -> int:
    return int(torch.randint(2**63 - 1, (), device="cpu", generator=generator))


def note_draws(seed: int, count: int) -> None:
    """Raises if a backward pass repeats a seed, but not the draws."""
    if _is_in_backward() and count not in _counts.get(seed, [count]):
        raise UnsupportedError(
            "a checkpoint would draw other random numbers for the backward pass than it did at "
            "first, because PyTorch runs more of the compiled function in one of the two runs. "
            "With use_reentrant=False, both runs are compiled alike."
        )
    if _may_run_again():
        _counts[seed] = {count, *_counts.pop(seed, ())}
        if len(_counts) > _MOST_SEEDS:
            _counts.popitem(last=False)


def run_noting_draws[T](action: Callable[..., T], *arguments: Any) -> T:
    """For what PyTorch runs in Taper's place."""
    if not (_may_run_again() or _is_in_backward()):
        return action(*arguments)
    before = torch.get_rng_state()
    result = action(*arguments)
    if not torch.equal(torch.get_rng_state(), before):
        note_draws(draw_seed(torch.Generator("cpu").set_state(before)), 0)
    return result


def _is_in_backward() -> bool:
    return torch._C._current_graph_task_id() != -1


def _may_run_again() -> bool:
    """One kind of checkpoint is a custom Function, and the other sets hooks."""
    return is_in_function() or pack_hook() is not None


def is_in_function() -> bool:
    """Whether the forward method of a custom Function is running."""
    return not torch._C._is_fwd_grad_enabled() and not torch.is_inference_mode_enabled()


def repeat_draws_in_checkpoints(root: GraphModule) -> None:
    """Dynamo's node for a checkpoint leaves that to the compiler, even where PyTorch runs it."""
    tagged = torch.ops.higher_order.tag_activation_checkpoint
    for module in root.modules():
        if isinstance(module, GraphModule):
            nodes = [node for node in module.graph.nodes if node.target is tagged]
            for node in nodes:
                node.target = _checkpoint
            if nodes:
                module.recompile()


def _checkpoint(body: GraphModule, *operands: Any, **settings: Any) -> Any:
    settings |= {
        "use_reentrant": False,
        "preserve_rng_state": True,
        "early_stop": False,  # The body enters and leaves contexts by plain calls.
        "context_fn": body.meta.get("_checkpoint_context_fn", noop_context_fn),
    }
    return checkpoint(body, *operands, **settings)
