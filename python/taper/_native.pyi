import enum
from collections.abc import Callable, Sequence
from typing import Any, Protocol

from taper._steps import Value

type Number = bool | int | float

class DType(enum.Enum):
    """Its members have the names of PyTorch's dtypes."""

    float32 = ...

    @property
    def is_native(self) -> bool: ...

class ViewOrigin(enum.Enum):
    OPERATOR = ...
    NO_GRAD = ...
    CUSTOM_FUNCTION = ...

class Edge:
    """Where a tensor's gradient goes. It keeps the history alive, but not the tensor."""

    def is_same(self, other: Edge, /) -> bool: ...

class Memory:
    """A storage. Several of these objects may stand for one, and then have one `id`."""

    @staticmethod
    def borrow(owner: object, address: int, size: int, /) -> Memory:
        """Keeps `owner` alive for as long as any tensor uses the memory."""
    def move(self, address: int, size: int, /) -> None: ...
    @property
    def id(self) -> int: ...
    @property
    def address(self) -> int: ...
    @property
    def size(self) -> int: ...
    @property
    def version(self) -> int:
        """Zero until something is written."""

class Tensor:
    def __init__(
        self,
        memory: Memory,
        dtype: DType,
        sizes: Sequence[int],
        strides: Sequence[int],
        offset: int,
        is_conjugate: bool,
        /,
    ) -> None: ...
    def to_dlpack(self) -> object: ...
    def track(self, is_leaf: bool, /) -> Edge:
        """Gives it a history that stands for the one it has in PyTorch."""
    def set_base(self, base: Tensor, /) -> None: ...
    @property
    def id(self) -> int: ...
    @property
    def memory(self) -> Memory: ...
    @property
    def dtype(self) -> DType: ...
    @property
    def sizes(self) -> list[int]: ...
    @property
    def strides(self) -> list[int]: ...
    @property
    def offset(self) -> int: ...
    @property
    def is_conjugate(self) -> bool: ...
    @property
    def fills_memory(self) -> bool: ...
    @property
    def may_overlap_itself(self) -> bool: ...
    @property
    def base(self) -> Tensor | None: ...
    @property
    def view_origin(self) -> ViewOrigin: ...
    @property
    def edge(self) -> Edge | None: ...

class SavedValue:
    """A value that a backward pass will read."""

    def take(self) -> Tensor:
        """Taper forgets the value, and a backward pass fails until `put`."""
    def put(self, tensor: Tensor, /) -> None:
        """It must have the dtype, sizes and strides of the one that was taken."""
    @property
    def memory_id(self) -> int: ...
    @property
    def memory_size(self) -> int: ...

class Watch:
    """Notices any write to a tensor's elements, or to all its memory, from now on."""

    def __init__(self, tensor: Tensor, whole_memory: bool, /) -> None: ...
    def may_have_changed(self) -> bool: ...

# These three do for a whole call what _boundary.py does tensor by tensor, in the common case.

def borrow_all(
    arguments: list[Any], tensor_type: type, dtypes: dict[Any, DType], differentiable: bool, /
) -> tuple[list[Any], list[Any], list[Edge]]:
    """Returns Taper's arguments, PyTorch's that require a gradient, and the edges of those."""

def take_fresh(
    outputs: list[Any], inputs: list[Any], from_dlpack: Callable[[Any], Any], /
) -> tuple[list[Any], list[Any], list[Edge]] | None:
    """Returns PyTorch's outputs, those of them that have a history, and the edges of those.

    None, unless no input has been written to and each output is all of a memory of its own.
    """

def shared_among(
    saved: Sequence[SavedValue], ours: list[Any], theirs: list[Any], /
) -> list[tuple[Memory, list[Any], Any]]:
    """Each saved memory that holds some of `ours`, with their counterparts and what it borrows."""

# These four are those of taper/formats/aten/graph.h.

class Name:
    def __init__(self, text: str, dtype: DType = ..., /) -> None: ...
    def record_layout(self, sizes: list[int], strides: list[int], /) -> None: ...
    @property
    def text(self) -> str: ...

class Foreign:
    def __init__(self, description: str, /) -> None: ...

class Call:
    def __init__(
        self,
        target: str,
        arguments: Sequence[Value],
        keywords: dict[str, Value],
        result: Value,
        location: str,
        /,
    ) -> None: ...
    def unsupported(self) -> list[str]: ...

class Graph:
    def __init__(
        self,
        inputs: Sequence[str],
        calls: Sequence[Call],
        outputs: Sequence[Value],
        default_dtype: DType,
        /,
    ) -> None: ...

class NotTraceableError(RuntimeError):
    """Tracing failed, so nothing has been written."""

class Generator(Protocol):
    def draw_seed(self) -> int:
        """Called before the first random operator of a run."""
    def note_draws(self, seed: int, count: int, /) -> None:
        """Called after a run that has drawn."""

class CompiledGraph:
    def __init__(
        self,
        graph: Graph,
        marks: Sequence[Sequence[tuple[str, int] | None]],
        grad_enabled: bool,
        /,
    ) -> None:
        """A mark is the name and the least value of a size or an integer that may change."""
    def run(
        self, inputs: list[Tensor | Number], threads: int, generator: Generator, /
    ) -> tuple[list[Tensor | Number], list[SavedValue]]:
        """Returns the outputs, and the values that their backward pass will read."""
    def take_as_weights(self, positions: Sequence[int], /) -> None:
        """Freezes the inputs at these positions among the tensors, in programs yet to be made."""
    def compile_count(self) -> int: ...

def gradients(
    roots: Sequence[Edge],
    seeds: Sequence[Tensor],
    targets: Sequence[Edge],
    retain_graph: bool,
    create_graph: bool,
    threads: int,
    generator: Generator,
    /,
) -> tuple[list[Tensor | None], list[SavedValue]]:
    """Returns a gradient per target, and the values that their own backward pass will read."""
