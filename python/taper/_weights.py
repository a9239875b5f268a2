"""Reuses Taper's wrapper for an unchanged frozen parameter, so its packed copy stays cached."""

from collections.abc import Collection
from typing import Any, NamedTuple

from torch import Tensor
from torch.nn import Parameter

from taper import _native
from taper._memory import Blocks


class _Frozen(NamedTuple):
    identity: int
    state: object
    watch: _native.Watch | None
    borrowed: _native.Tensor

    def is_current(self, state: object) -> bool:
        # Fused optimizers, collectives, `.data` and NumPy all write without a new version.
        return self.state == state and self.watch is not None and not self.watch.may_have_changed()


class Weights:
    def __init__(
        self, program: _native.CompiledGraph, unpacked: Collection[int], *, addresses_storage: bool
    ) -> None:
        """`unpacked` are the positions of arguments that are not worth watching."""
        self._program = program
        self._unpacked = unpacked
        self._addresses_storage = addresses_storage
        self._positions: list[int] | None = None
        self._borrowed: dict[int, _Frozen] = {}

    def with_borrowed(self, arguments: list[Any]) -> list[Any]:
        """Replaces each parameter by a borrowed tensor, the last call's if nothing has changed."""
        if self._positions is None:
            self._positions = self._choose(arguments)
        replaced = arguments.copy()
        for position in self._positions:
            x = arguments[position]
            # The borrowed tensor keeps the storage alive, so its address cannot be reused.
            state = (x.is_inference() or x._version, x.data_ptr(), x.shape, x.stride())
            known = self._borrowed.get(position)
            # Layers that take turns at one graph would never come to use their watches.
            if known is not None and known.identity != id(x):
                known = self._borrowed[position] = _Frozen(id(x), state, None, Blocks().borrow(x))
            elif known is None or not known.is_current(state):
                ours = Blocks().borrow(x)
                watch = _native.Watch(ours, self._addresses_storage)
                known = self._borrowed[position] = _Frozen(id(x), state, watch, ours)
            replaced[position] = known.borrowed
        return replaced

    def _choose(self, arguments: list[Any]) -> list[int]:
        tensors = [i for i, x in enumerate(arguments) if isinstance(x, Tensor)]
        chosen = {
            among_tensors: position
            for among_tensors, position in enumerate(tensors)
            if isinstance(arguments[position], Parameter) and position not in self._unpacked
        }
        self._program.take_as_weights(list(chosen))
        return list(chosen.values())
