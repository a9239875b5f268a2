"""Gives PyTorch its say in what Taper saves for a backward pass.

Each class here yields tensors for `save_for_backward`, and is given them again once PyTorch has
unpacked them.
"""

import threading
import weakref
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor

from taper import _native
from taper._memory import TORCH_DTYPES, Block, Blocks, plain
from taper._native import DType, Memory, SavedValue

type Shared = list[tuple[Memory, list[Tensor], torch.UntypedStorage | None]]
"""Each saved memory that holds inputs or outputs, with those and the storage that it borrows."""


def pack_hook() -> Callable[[Tensor], Any] | None:
    """That of the innermost `saved_tensors_hooks`."""
    hooks = torch._C._autograd._top_saved_tensors_default_hooks(False)
    return None if hooks is None else hooks[0]


def is_checkpoints(hook: Callable[[Tensor], Any]) -> bool:
    return getattr(hook, "_checkpoint_internal", False)


class Kept:
    """Taper keeps the values. PyTorch only checks that those which it can reach stay the same."""

    __slots__ = ("_blocks",)

    def __init__(self, blocks: Sequence[tuple[Block, int]] = ()) -> None:
        """Each block comes with the number of PyTorch's tensors that lie in it."""
        self._blocks = blocks

    @classmethod
    def save(cls, shared: Shared) -> tuple[Self, list[Tensor]]:
        blocks, watched = [], []
        for memory, tensors, storage in shared:
            blocks.append((Block(memory, [], storage), len(tensors)))
            watched += tensors
        return cls(blocks), watched

    def restore(self, unpacked: Sequence[Tensor], blocks: Blocks | None) -> None:
        """Makes the values ready to be read until `release`, and tells `blocks` of them."""
        start = 0
        for block, count in self._blocks:
            block.follow_storage()
            if blocks is not None:
                tensors = list(unpacked[start : start + count])
                blocks.add(Block(block.memory, tensors, block.storage))
                start += count

    def release(self, *, create_graph: bool) -> None:
        pass


class _Layout(NamedTuple):
    dtype: DType
    sizes: list[int]
    strides: list[int]


class Packed:
    """The user's hooks get every value, and Taper reads only what they give back."""

    def __init__(self, values: list[SavedValue], layouts: list[_Layout]) -> None:
        self._values = values
        self._layouts = layouts
        self._in_use = threading.Lock()

    @classmethod
    def save(cls, values: list[SavedValue], shared: Shared) -> tuple[Self, list[Tensor]]:
        blocks = Blocks()
        for memory, tensors, storage in shared:
            blocks.add(Block(memory, list(tensors), storage))
        taken = [value.take() for value in values]
        layouts = [_Layout(x.dtype, x.sizes, x.strides) for x in taken]
        # Hooks often tell parameters from activations, so they get the very tensor if there is one.
        found = [blocks.find(x) for x in taken]
        return cls(values, layouts), [
            blocks.take(ours) if theirs is None else theirs
            for ours, theirs in zip(taken, found, strict=True)
        ]

    def restore(self, unpacked: Sequence[Tensor], blocks: Blocks | None) -> None:
        blocks = blocks or Blocks()
        restored = []
        for tensor, layout in zip(unpacked, self._layouts, strict=True):
            borrowed = blocks.borrow(_in_layout(tensor, layout))
            restored.append(_native.Tensor(borrowed.memory, *layout, borrowed.offset, False))
        self._in_use.acquire()
        for value, ours in zip(self._values, restored, strict=True):
            value.put(ours)

    def release(self, *, create_graph: bool) -> None:
        # A higher derivative may read them without unpacking them again.
        if not create_graph:
            for value in self._values:
                value.take()
        self._in_use.release()


def _in_layout(tensor: Tensor, layout: _Layout) -> Tensor:
    """Backward passes are compiled for the layouts that were saved."""
    dtype, sizes, strides = TORCH_DTYPES[layout.dtype], layout.sizes, layout.strides
    if list(tensor.shape) != sizes:
        raise RuntimeError(
            f"an unpack hook gave a tensor of sizes {list(tensor.shape)} for one of sizes {sizes}"
        )
    tensor = plain(tensor)
    steps = zip(sizes, tensor.stride(), strides, strict=True)
    if tensor.is_cpu and tensor.dtype == dtype and all(n == 1 or a == b for n, a, b in steps):
        return tensor
    copy = torch.empty_strided(sizes, strides, dtype=dtype, device="cpu")
    distinct = tuple(slice(None if stride else 1) for stride in strides)
    copy[distinct] = tensor.detach()[distinct]
    return copy


class Tickets[T]:
    """A checkpoint drops what is saved, and takes it from a second call in the backward pass.

    That call may run another program, as when sizes have become dynamic in between, and so save
    other values. Hence each call saves just an empty tensor, which owns its whole history.
    """

    def __init__(self) -> None:
        self._owned: weakref.WeakKeyDictionary[
            torch.UntypedStorage, tuple[T, object, list[tuple[Tensor, int]]]
        ] = weakref.WeakKeyDictionary()

    def issue(self, history: T, signature: object, watched: list[Tensor]) -> Tensor:
        ticket = torch.empty(0, dtype=torch.uint8, device="cpu")
        # With its history, an output would own the ticket that owns it.
        versions = [(tensor.detach(), tensor._version) for tensor in watched]
        self._owned[ticket.untyped_storage()] = (history, signature, versions)
        return ticket

    def redeem(self, ticket: Tensor, signature: object) -> tuple[T, list[Tensor]]:
        owned = self._owned.get(ticket.untyped_storage())
        if owned is None or owned[1] != signature:
            raise RuntimeError(
                "a checkpointed function made other compiled calls when it ran again for the "
                "backward pass. It must not depend on state that changes in between."
            )
        history, _, versions = owned
        if any(tensor._version != version for tensor, version in versions):
            raise RuntimeError(
                "a tensor that a compiled call saved for its gradient has been modified by an "
                "inplace operation in the checkpointed function"
            )
        return history, [tensor for tensor, _ in versions]
