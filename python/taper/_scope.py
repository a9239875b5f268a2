"""Names the fake values of a graph, and writes calls in terms of those names."""

import functools
import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import sympy  # type: ignore[import-untyped]
import torch
from torch._subclasses.fake_tensor import FakeTensor
from torch.fx import Node

from taper._memory import DTYPES, constant, foreign_part
from taper._native import Call, Foreign, Graph, Name
from taper._nodes import leaves, tensors_in
from taper._report import FallbackReason
from taper._source import as_written
from taper._steps import Place, Step, Trait, Value

SYMBOLIC = (torch.SymInt, torch.SymFloat, torch.SymBool)
# Anything else is a constant.
_NAMED = (torch.Tensor, *SYMBOLIC)

_MEMORY_FORMATS = (
    torch.contiguous_format,
    torch.preserve_format,
    torch.channels_last,
    torch.channels_last_3d,
)

# By the name of SymPy's class. Those of the first table take any number of arguments.
_FOLDS = {
    "Add": "operator.add",
    "Mul": "operator.mul",
    "Max": "torch.sym_max",
    "Min": "torch.sym_min",
    "And": "operator.and_",
    "Or": "operator.or_",
}
_FUNCTIONS = {
    "Abs": "operator.abs",
    "BitwiseFn_bitwise_and": "operator.and_",
    "BitwiseFn_bitwise_or": "operator.or_",
    "CeilToInt": "math.ceil",
    "CleanDiv": "operator.floordiv",
    "Equality": "operator.eq",
    "FloatPow": "operator.pow",
    "FloatTrueDiv": "operator.truediv",
    "FloorDiv": "operator.floordiv",
    "FloorToInt": "math.floor",
    "GreaterThan": "operator.ge",
    "Identity": "operator.pos",
    "IntTrueDiv": "operator.truediv",
    "LessThan": "operator.le",
    "Mod": "operator.mod",
    "Not": "torch.sym_not",
    "OpaqueUnaryFn_sqrt": "math.sqrt",
    "Pow": "operator.pow",
    "PowByNatural": "operator.pow",
    "PythonMod": "operator.mod",
    "RoundToInt": "builtins.round",
    "StrictGreaterThan": "operator.gt",
    "StrictLessThan": "operator.lt",
    "ToFloat": "torch.sym_float",
    "TruncToInt": "math.trunc",
    "Unequality": "operator.ne",
}


def _type_of(number: Any) -> type:
    return number.node.pytype  # type: ignore[no-any-return]


def _constant_of(expression: sympy.Basic) -> bool | int | float | None:
    if expression in (sympy.true, sympy.false):
        return bool(expression)
    if expression.is_Integer:
        return int(expression)
    return float(expression) if expression.is_Number else None


def _settled(leaf: Any) -> Any:
    """A plain number for a symbolic one that can have only one value."""
    if isinstance(leaf, SYMBOLIC) and (number := _constant_of(leaf.node.expr)) is not None:
        return _type_of(leaf)(number)
    return leaf


class Scope:
    """The steps of one graph so far."""

    def __init__(self) -> None:
        self.steps: dict[Node, Step] = {}
        self.fakes: dict[Node, Any] = {}
        self.hooked: dict[Node, torch.Tensor] = {}
        """For each node that registers a hook, the tensor."""
        self._numbers = itertools.count()
        self._made_here: set[int] = set()
        self._made_elsewhere: set[int] = set()
        self._private: set[torch.UntypedStorage] = set()

    def new_name(self, node: Node) -> Name:
        return Name(f"{node.name}#{next(self._numbers)}")

    def add(self, step: Step) -> None:
        """Adds a step whose value is known. One that Taper does not run gets its names here."""
        items = [_settled(leaf) for leaf in leaves(step.fake)]
        tensors = {id(item) for item in items if isinstance(item, torch.Tensor)}
        if step.place is Place.TAPER:
            self._made_here |= tensors - self._made_elsewhere
        else:
            step.calls = []
            step.uses = dict.fromkeys(step.node.all_input_nodes)
            step.leaves = [self.new_name(step.node) if isinstance(x, _NAMED) else x for x in items]
            if step.place is Place.PYTORCH:
                self._made_elsewhere |= self._made_here
                self._made_here = set()
                self._private = set()
            self._made_elsewhere |= tensors
        self.steps[step.node] = step
        self.fakes[step.node] = step.fake

    def give_back_since(self, fake: torch.Tensor) -> bool:
        """Leaves to PyTorch all steps from the one that made a tensor, if one did.

        A hook among those steps takes along the making of its own tensor.
        """
        span: list[Step] = []
        unmade = {id(fake)}
        steps = [*self.steps.values()]
        makers = {id(x): step for step in reversed(steps) for x in tensors_in(step.fake)}
        while unmade:
            step = steps.pop()
            span.append(step)
            if step.node in self.hooked:
                unmade.add(id(self.hooked[step.node]))
            made = {key for key in unmade if makers[key] is step}
            if made and step.place in (Place.INPUT, Place.PROLOGUE):
                return False
            unmade -= made
        for step in reversed(span):
            if step.place is Place.TAPER:
                step.place = Place.PYTORCH
                self.add(step)
        return True

    def is_input(self, fake: torch.Tensor) -> bool:
        given = (Place.INPUT, Place.PROLOGUE)
        return any(step.fake is fake and step.place in given for step in self.steps.values())

    def is_from_outside(self, fake: torch.Tensor) -> bool:
        """Whether a tensor was made before the current run of steps in Taper."""
        return id(fake) in self._made_elsewhere

    def is_private(self, fake: torch.Tensor) -> bool:
        """Whether the current run of steps in Taper is sure to have allocated a tensor's memory."""
        return not foreign_part(fake) and fake.untyped_storage() in self._private

    def note_results(
        self, made: Sequence[torch.Tensor], given: Sequence[torch.Tensor], *, may_alias: bool
    ) -> None:
        """Taper's strides need not be PyTorch's, so a copy among the fakes may be a view there."""
        shared = [tensor for tensor in given if not self.is_private(tensor)]
        if (shared and may_alias) or any(map(foreign_part, (*made, *shared))):
            return
        storages = {tensor.untyped_storage() for tensor in made}
        self._private |= storages - {tensor.untyped_storage() for tensor in shared}


def _record_layout(name: Name, fake: torch.Tensor) -> None:
    """Tells Taper the layout that the tensor has for the example, without adding a guard."""
    if fake.layout != torch.strided or fake.is_nested or fake.dim() < 2:
        return
    numbers: list[Any] = [*fake.shape, *fake.stride()]
    hints: list[Any] = [n.node.hint if isinstance(n, torch.SymInt) else n for n in numbers]
    if all(isinstance(hint, int) for hint in hints):
        name.record_layout(hints[: fake.dim()], hints[fake.dim() :])


class Writer:
    """Writes the calls of one step.

    It finds values through the node's own arguments: where PyTorch returns a tensor as it is,
    Taper may have to copy, so what is one fake may have several names.
    """

    def __init__(self, scope: Scope, step: Step) -> None:
        self.scope = scope
        self.step = step
        # The fakes stay alive, so that their ids are not used again.
        self.tensors: dict[int, tuple[Name, torch.Tensor]] = {}
        self.numbers: list[tuple[Name, Any]] = []
        for node in step.node.all_input_nodes:
            step.uses[node] = None
            for name, fake in self._named_in(scope.steps[node]):
                self._bind(name, fake)

    def refuse(self, what: str) -> None:
        step = self.step
        step.fallback_reasons.append(FallbackReason(as_written(what, step.node), step.location))

    def emit(
        self, target: str, arguments: Sequence[Value], keywords: dict[str, Value], result: Value
    ) -> None:
        call = Call(target, arguments, keywords, result, self.step.location)
        self.step.calls.append((call, torch.is_grad_enabled()))
        if torch.is_grad_enabled():
            self.step.traits |= Trait.DIFFERENTIATES

    def name_results(self, result: Any) -> Value:
        if isinstance(result, (tuple, list)):
            return [self.name_results(item) for item in result]
        if not isinstance(result, _NAMED):
            return None
        name = self.scope.new_name(self.step.node)
        # Under float32, Taper's own dtypes are eager mode's, which those of fakes need not be.
        dtype = DTYPES.get(result.dtype) if isinstance(result, torch.Tensor) else None
        if dtype is not None and torch.get_default_dtype() != torch.float32:
            name = Name(name.text, dtype)
        if isinstance(result, torch.Tensor):
            _record_layout(name, result)
        self._bind(name, result)
        return name

    def finish(self) -> None:
        """Finds the names of the step's own value."""
        for leaf in map(_settled, leaves(self.step.fake)):
            value = self._find(leaf) if isinstance(leaf, _NAMED) else leaf
            if isinstance(value, Foreign):
                self.refuse("a value that no ATen operator gives")
            self.step.leaves.append(value)

    def keywords(self, keywords: Mapping[str, Any]) -> dict[str, Value]:
        return {name: self.value(item) for name, item in keywords.items()}

    def values(self, items: Sequence[Any]) -> list[Value]:
        return [self.value(item) for item in items]

    def value(self, item: Any) -> Value:
        item = _settled(item)
        if isinstance(item, torch.Tensor):
            if part := foreign_part(item):
                return Foreign(part)
            if not isinstance(item, FakeTensor):
                return constant(item)
            found = self._find(item)
            if isinstance(found, Name) and not DTYPES[item.dtype].is_native:
                found = Name(found.text, DTYPES[item.dtype])  # Not every operator takes it.
            return self._read(found, item.shape)
        if isinstance(item, SYMBOLIC):
            return self._read(self._find(item), (item,))
        if isinstance(item, (tuple, list)):
            return self.values(item)
        if item is None or isinstance(item, (bool, int, float, complex, str, Graph)):
            return item
        if isinstance(item, torch.dtype):
            return DTYPES.get(item) or Foreign(f"the dtype {item}")
        if isinstance(item, torch.memory_format):
            return _MEMORY_FORMATS.index(item)
        if isinstance(item, torch.device):
            return item.type
        if isinstance(item, torch.layout):
            return str(item).removeprefix("torch.")
        return Foreign(f"a {type(item).__name__}")

    @staticmethod
    def _named_in(step: Step) -> Iterator[tuple[Name, Any]]:
        pairs = zip(step.leaves, leaves(step.fake), strict=True)
        return ((name, fake) for name, fake in pairs if isinstance(name, Name))

    def _bind(self, name: Name, fake: Any) -> None:
        if isinstance(fake, torch.Tensor):
            self.tensors[id(fake)] = (name, fake)
        else:
            self.numbers.append((name, fake))

    def _read(self, value: Value, sizes: Sequence[Any]) -> Value:
        if isinstance(value, Name):
            self.step.reads.setdefault(value.text, sizes)
        return value

    def _find(self, fake: Any) -> Value:
        if isinstance(fake, torch.Tensor):
            known = self.tensors.get(id(fake))
            return known[0] if known else Foreign("a tensor that no ATen operator gave")
        for name, number in self.numbers:
            if number is fake:
                return name
        value = self._number(fake.node.expr)
        # SymPy drops a factor of 1.0, and so the type.
        is_float = _type_of(fake) is float
        return self._apply("torch.sym_float", [value]) if is_float else value

    def _number(self, expression: sympy.Basic) -> Value:
        if (number := _constant_of(expression)) is not None:
            return number
        nearby = itertools.chain(self.numbers, self.tensors.values())
        if found := self._number_among(expression, nearby):
            return found
        kind = type(expression).__name__
        if kind in _FOLDS or kind in _FUNCTIONS:
            parts = [self._number(part) for part in expression.args]
            if kind in _FUNCTIONS:
                return self._apply(_FUNCTIONS[kind], parts)
            return functools.reduce(lambda a, b: self._apply(_FOLDS[kind], [a, b]), parts)
        for step in self.scope.steps.values():
            if found := self._number_among(expression, self._named_in(step)):
                self.step.uses[step.node] = None
                return found
        return Foreign(f"the function {kind} of sizes")

    def _number_among(
        self, expression: sympy.Basic, candidates: Iterator[tuple[Name, Any]]
    ) -> Value:
        def matches(number: Any) -> bool:
            return isinstance(number, SYMBOLIC) and number.node.expr == expression

        for name, fake in candidates:
            if matches(fake):
                return self._read(name, (fake,))
            if isinstance(fake, torch.Tensor) and not foreign_part(fake):
                for dim, size in enumerate(fake.shape):
                    if matches(size):
                        return self._apply("aten.sym_size.int", [self._read(name, fake.shape), dim])
        return None

    def _apply(self, target: str, arguments: list[Value]) -> Value:
        for argument in arguments:
            if isinstance(argument, Foreign):
                return argument
        name = self.scope.new_name(self.step.node)
        self.emit(target, arguments, {}, name)
        return name
