"""Runs a recorded graph: each run of Taper's steps as one program, and the rest in PyTorch."""

import itertools
from collections.abc import Sequence
from typing import Any

import torch
from torch.fx import GraphModule, Node
from torch.fx.node import map_arg

from taper._boundary import call_program
from taper._draws import run_noting_draws
from taper._native import CompiledGraph, Name, NotTraceableError
from taper._nodes import execute, leaves, rebuild
from taper._options import Options
from taper._report import FallbackReason, report
from taper._steps import Place, Recording, Step, Trait, assemble, traits_of
from taper._weights import Weights

type Values = dict[Node, Any]

_LOOKUPS = (torch.embedding, torch.nn.functional.embedding, torch.nn.functional.embedding_bag)


def _mark(number: Any) -> tuple[str, int] | None:
    """Lets Taper know which sizes Dynamo expects to change, and which of them are equal."""
    if not isinstance(number, torch.SymInt) or number.node.expr.is_number:
        return None
    assert number.node.shape_env is not None
    least = number.node.shape_env.bound_sympy(number.node.expr).lower
    return (str(number.node.expr), int(min(least, 2))) if least >= 0 else None


def _names_of(step: Step) -> list[str | None]:
    return [leaf.text if isinstance(leaf, Name) else None for leaf in step.leaves]


def _is_whole(step: Step) -> bool:
    return len(step.leaves) == 1 and not isinstance(step.fake, (tuple, list))


class _InPyTorch:
    def __init__(self, module: GraphModule, steps: Sequence[Step]) -> None:
        self.module = module
        self.nodes = [step.node for step in steps]

    def __call__(self, values: Values) -> None:
        for node in self.nodes:
            values[node] = execute(self.module, node, values)


class _Fallback(_InPyTorch):
    """Steps that Taper might run in another graph of the same function."""

    def __call__(self, values: Values) -> None:
        run_noting_draws(super().__call__, values)


class _InTaper:
    def __init__(
        self, module: GraphModule, recording: Recording, steps: Sequence[Step], options: Options
    ) -> None:
        self.fallback = options.fallback
        self.in_pytorch = _Fallback(module, steps)
        self.settings = _InPyTorch(module, [s for s in steps if s.place is Place.SETTING])
        self.traits = traits_of(steps)

        inside = set(self.in_pytorch.nodes)
        used = {node for step in steps for node in step.uses} - inside
        # A checkpoint may pair this graph with its dynamic twin, so both need one order of inputs.
        ordered = [node for node in recording.steps if node in used]
        ordered.sort(key=lambda node: node.name if node.op == "placeholder" else "")
        self.sources = [(node, _names_of(recording.steps[node])) for node in ordered]
        wanted = set(recording.output.all_input_nodes).union(
            *(step.uses for step in recording.steps.values() if step.node not in inside)
        )
        self.results = [s for s in steps if s.node in wanted and s.place is Place.TAPER]

        given = dict.fromkeys(name for _, names in self.sources for name in names)
        first_reads = {n: sizes for step in reversed(steps) for n, sizes in step.reads.items()}
        reads = {name: first_reads[name] for name in given if name in first_reads}
        self.inputs = list(reads)
        # Most values are one tensor or number, and need no taking apart or putting together.
        whole = {names[0]: node for node, names in self.sources if _is_whole(recording.steps[node])}
        self.whole_inputs = [whole[name] for name in self.inputs if name in whole]
        made = (name for step in self.results for name in _names_of(step) if name not in given)
        self.outputs = list(dict.fromkeys(filter(None, made)))
        self.is_direct = (
            len(self.whole_inputs) == len(self.inputs)
            and all(map(_is_whole, self.results))
            and [_names_of(step)[0] for step in self.results] == self.outputs
        )
        grad_enabled = Trait.DIFFERENTIATES in self.traits
        graph = assemble(self.inputs, steps, list(map(Name, self.outputs)), grad_enabled)
        marks = [[_mark(size) for size in sizes] for sizes in reads.values()]
        self.program: CompiledGraph | None = CompiledGraph(graph, marks, grad_enabled)
        self.weights = None
        if options.freeze and not grad_enabled:
            computed_with = {n for s in steps if s.node.target not in _LOOKUPS for n in s.reads}
            tables = {i for i, name in enumerate(self.inputs) if name not in computed_with}
            addresses_storage = Trait.ADDRESSES_STORAGE in self.traits
            self.weights = Weights(self.program, tables, addresses_storage=addresses_storage)

    def __call__(self, values: Values) -> None:
        program = self.program
        if program is None:
            return self.in_pytorch(values)
        try:
            if self.is_direct:
                arguments = [values[node] for node in self.whole_inputs]
                outputs = call_program(program, arguments, self.traits, self.weights)
                for step, output in zip(self.results, outputs, strict=True):
                    values[step.node] = output
            else:
                self._call_by_names(program, values)
        except NotTraceableError as error:
            reasons = [FallbackReason(str(error))]
        else:
            return self.settings(values)
        report(reasons, "PyTorch runs that part of the graph", fallback=self.fallback)
        self.program = None
        return self.in_pytorch(values)

    def _call_by_names(self, program: CompiledGraph, values: Values) -> None:
        named: dict[str | None, Any] = {}
        for node, names in self.sources:
            value = values[node]
            if isinstance(value, (tuple, list)):
                named.update(zip(names, leaves(value), strict=True))
            else:
                named[names[0]] = value
        arguments = [named[name] for name in self.inputs]
        outputs = call_program(program, arguments, self.traits, self.weights)
        named.update(zip(self.outputs, outputs, strict=True))
        for step in self.results:
            items = (named[x.text] if isinstance(x, Name) else x for x in step.leaves)
            values[step.node] = rebuild(step.fake, items)


class Plan:
    """The callable that replaces a graph."""

    def __init__(self, module: GraphModule, recording: Recording, options: Options) -> None:
        self._returned = recording.output.args[0]
        steps = recording.steps.values()
        self._inputs = [step.node for step in steps if step.place is Place.INPUT]

        groups = [[step for step in steps if step.place is Place.PROLOGUE]]
        body = (step for step in steps if step.place not in (Place.INPUT, Place.PROLOGUE))
        for in_pytorch, run in itertools.groupby(body, lambda step: step.place is Place.PYTORCH):
            group = list(run)
            groups += [[step] for step in group] if in_pytorch else [group]

        self._parts: list[tuple[_InPyTorch | _InTaper, list[Node]]] = []
        needed = set(recording.output.all_input_nodes)
        for group in filter(None, reversed(groups)):
            touched = {node for step in group for node in (step.node, *step.uses)}
            dead = [n for n in touched - needed if recording.steps[n].place is not Place.INPUT]
            needed |= touched
            if group[0].place is Place.PYTORCH:
                self._parts.append((_Fallback(module, group), dead))
            elif Trait.COMPUTES in traits_of(group):
                self._parts.append((_InTaper(module, recording, group, options), dead))
            else:
                self._parts.append((_InPyTorch(module, group), dead))
        self._parts.reverse()

    def __call__(self, *inputs: Any) -> Any:
        values = dict(zip(self._inputs, inputs, strict=True))
        for part, dead in self._parts:
            part(values)
            for node in dead:
                values.pop(node, None)
        return map_arg(self._returned, values.__getitem__)
