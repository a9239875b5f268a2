"""What recording makes of Dynamo's nodes."""

import enum
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch.fx import Node

from taper._memory import DTYPES
from taper._native import Call, DType, Foreign, Graph, Name, Tensor
from taper._report import FallbackReason

type Value = (
    Name
    | Tensor
    | bool
    | int
    | float
    | complex
    | DType
    | str
    | list[Value]
    | Graph
    | Foreign
    | None
)


class Place(enum.Enum):
    INPUT = enum.auto()
    PROLOGUE = enum.auto()
    """It depends on no other step, so PyTorch runs it first."""
    TAPER = enum.auto()
    PYTORCH = enum.auto()
    SETTING = enum.auto()
    """The calls after it allow for it, so PyTorch may run it after them."""


class Trait(enum.Flag):
    """What the boundary must know about some calls."""

    NONE = 0
    COMPUTES = enum.auto()
    DIFFERENTIATES = enum.auto()
    WRITES = enum.auto()
    """To memory that may be an input's."""
    ADDRESSES_STORAGE = enum.auto()
    HOOKS = enum.auto()
    FIRST_ORDER_ONLY = enum.auto()


@dataclass(eq=False)
class Step:
    """One node as calls of ATen operators."""

    node: Node
    place: Place
    location: str = ""
    fake: Any = None
    """Its value while recording."""
    leaves: list[Any] = field(default_factory=list)
    """For each leaf of `fake`: a Name, or the leaf itself if it is a constant."""
    calls: list[tuple[Call, bool]] = field(default_factory=list)
    """Each with its grad mode."""
    reads: dict[str, Sequence[Any]] = field(default_factory=dict)
    """The names that the calls read, each with its tensor's sizes or, in a tuple, its number."""
    uses: dict[Node, None] = field(default_factory=dict)
    """The nodes that it needs, in order."""
    traits: Trait = Trait.NONE
    fallback_reasons: list[FallbackReason] = field(default_factory=list)


@dataclass
class Recording:
    steps: dict[Node, Step]
    output: Node

    def fallback_reasons(self) -> list[FallbackReason]:
        return [reason for step in self.steps.values() for reason in step.fallback_reasons]


def traits_of(steps: Iterable[Step]) -> Trait:
    traits = Trait.NONE
    for step in steps:
        traits |= step.traits
    return traits


def assemble(
    inputs: Sequence[str],
    steps: Iterable[Step],
    outputs: Sequence[Value],
    grad_enabled: bool | None,
) -> Graph:
    """The graph of `steps`, to be run in the given grad mode. With None it never sets the mode."""
    calls = []
    for step in steps:
        for call, mode in step.calls:
            if grad_enabled is not None and mode != grad_enabled:
                calls.append(Call("torch._set_grad_enabled", [mode], {}, None, step.location))
                grad_enabled = mode
            calls.append(call)
    return Graph(inputs, calls, outputs, DTYPES[torch.get_default_dtype()])
