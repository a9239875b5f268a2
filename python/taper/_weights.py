"""Frozen parameters. A program keeps its packed copy of one while it is given the same loan."""

from typing import Any

from torch import Tensor
from torch.nn import Parameter

from taper import _native


def _can_freeze(argument: Any) -> bool:
    # A tensor from inference mode has no version, which would tell of a write.
    return isinstance(argument, Parameter) and not argument.is_inference()


class Weights:
    def __init__(self, program: _native.Program) -> None:
        self._program = program
        self._positions: list[int] | None = None
        self._loans: dict[int, tuple[object, _native.Tensor]] = {}

    def reuse_loans(self, arguments: list[Any], inputs: list[Any]) -> None:
        """Replaces each fresh loan in `inputs` whose parameter is as it was in the last call."""
        if self._positions is None:
            tensors = [x for x in arguments if isinstance(x, Tensor)]
            self._program.take_as_weights([i for i, x in enumerate(tensors) if _can_freeze(x)])
            self._positions = [i for i, x in enumerate(arguments) if _can_freeze(x)]
        for position in self._positions:
            x = arguments[position]
            # The loan keeps the storage alive, so no other can come to have its address.
            state = (id(x), x._version, x.data_ptr(), x.shape, x.stride())
            earlier_state, loan = self._loans.get(position, (None, None))
            if state == earlier_state:
                inputs[position] = loan
            else:
                self._loans[position] = (state, inputs[position])
