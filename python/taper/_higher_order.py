"""Records the nodes that carry subgraphs: custom Functions, hooks, checkpoints and control flow."""

import types
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch._guards import TracingContext
from torch.fx import GraphModule, Node
from torch.fx.experimental.symbolic_shapes import guard_or_false
from torch.fx.node import map_arg

from taper._flex_attention import flex_attention
from taper._layouts import laid_out_like
from taper._native import Call, Graph, Name
from taper._nodes import Kind, example_of, kind_of, needs_gradient
from taper._operators import OperatorRecorder
from taper._report import WholeGraphError
from taper._scope import Writer
from taper._source import written_name
from taper._steps import Place, Recording, Trait, Value, assemble, traits_of

type Recorder = Callable[[GraphModule, Sequence[Any]], Recording]

_MOST_UNROLLED_ROWS = 64

_GRAD_MODE_NAMES = {
    "_set_grad_enabled",
    "ctx_factory",  # In the wrapper that a context manager makes as a decorator.
    "enable_grad",
    "inference_mode",
    "is_grad_enabled",
    "no_grad",
    "set_grad_enabled",
}


def record_higher_order(writer: Writer, record: Recorder) -> Any:
    """Writes the call for the writer's node, and returns the node's fake value."""
    return _HigherOrder(writer, record).write()


def _backward_may_depend_on_grad_mode() -> bool:
    """Dynamo traces a Function's backward under `no_grad`, so a `no_grad` in it leaves no mark.

    This looks for one in all the code that Dynamo has entered since it met the first Function.
    """
    from_first_function: list[types.CodeType] = []
    has_met_one = False
    for code in TracingContext.get().traced_code:
        if "fwd_trace_helper" in code.co_qualname:
            has_met_one = True
        elif has_met_one:
            from_first_function.append(code)
    return not has_met_one or any(
        not _GRAD_MODE_NAMES.isdisjoint(code.co_names + code.co_freevars)
        for code in from_first_function
    )


def _stand_in(value: Any) -> Any:
    """Another fake like `value`, for a subgraph's input."""
    return torch.empty_like(value) if isinstance(value, torch.Tensor) else value


class _HigherOrder:
    def __init__(self, writer: Writer, record: Recorder) -> None:
        self.writer = writer
        self.record = record
        self.node = writer.step.node
        self.op: Any = self.node.target
        self.args: Any = map_arg(self.node.args, writer.scope.fakes.__getitem__)
        self.kwargs: Any = map_arg(self.node.kwargs, writer.scope.fakes.__getitem__)

    def write(self) -> Any:
        self.writer.step.traits |= Trait.COMPUTES
        match self.op.name():
            case "autograd_function_apply":
                return self.function()
            case "register_hook":
                return self.hook()
            case "tag_activation_checkpoint":
                return self.checkpoint()
            case "cond":
                return self.control_flow(range(1, 3), self.args[3])
            case "while_loop" if not needs_gradient(self.node):
                return self.control_flow(range(2), [*self.args[2], *self.args[3]])
            case "while_loop":
                return self.refuse(" with a gradient")
            case "map_impl":
                return self.map()
            case "flex_attention" if not torch.is_autocast_enabled("cpu"):
                return self.flex_attention()
        return self.refuse()

    def refuse(self, detail: str = "") -> Any:
        self.writer.refuse(written_name(self.node) + detail)
        return self.op(*self.args, **self.kwargs)

    def flex_attention(self) -> Any:
        def parts() -> Any:
            results = flex_attention(*self.args, **self.kwargs)
            return tuple(map(laid_out_like, results, example_of(self.node)))

        return OperatorRecorder(self.writer).run(parts)

    def map(self) -> Any:
        body, mapped, operands = self.args
        count = mapped[0].size(0)
        if not guard_or_false(count <= _MOST_UNROLLED_ROWS):
            return self.refuse(f" over more than {_MOST_UNROLLED_ROWS} rows")
        graph, _ = self.subgraph(body, [*(tensor[0] for tensor in mapped), *operands])
        return self.emit([graph, mapped, operands], {}, self.op(*self.args, **self.kwargs))

    def function(self) -> Any:
        forward, backward, *operands = self.args
        with torch.no_grad():
            forward_graph, (results, saved) = self.subgraph(forward, operands)
            inputs = [*map(_stand_in, results), *saved]
            backward_graph = self.backward_subgraph(backward, inputs)
        if _backward_may_depend_on_grad_mode():
            self.writer.step.traits |= Trait.FIRST_ORDER_ONLY
        keywords = {k: self.kwargs.get(k, []) for k in ("non_differentiable_idx", "dirty_idx")}
        return self.emit([forward_graph, backward_graph, *operands], keywords, results)

    def hook(self) -> Any:
        tensor, body, *operands = self.args
        graph = self.backward_subgraph(body, [_stand_in(tensor), *operands])
        self.emit([tensor, graph, *operands], {}, None)
        # A hook must see the gradient from every use, and those before a split are out of reach.
        step = self.writer.step
        scope = self.writer.scope
        if scope.is_from_outside(tensor):
            self.writer.refuse("Tensor.register_hook on a tensor from outside the compiled part")
        if step.fallback_reasons and not scope.give_back_since(tensor):
            raise WholeGraphError(step.fallback_reasons[0])
        step.traits |= Trait.HOOKS
        scope.hooked[self.node] = tensor
        return tensor

    def checkpoint(self) -> Any:
        body, *operands = self.args
        graph, results = self.subgraph(body, operands)
        return self.emit([graph, *operands], {}, results)

    def control_flow(self, positions: range, operands: Sequence[Any]) -> Any:
        arguments = list(self.args)
        for position in positions:
            arguments[position], _ = self.subgraph(arguments[position], operands)
        return self.emit(arguments, self.kwargs, self.op(*self.args, **self.kwargs))

    def emit(self, args: Sequence[Any], kwargs: dict[str, Any], results: Any) -> Any:
        writer, target = self.writer, f"higher_order.{self.op.name()}"
        arguments, keywords = writer.values(args), writer.keywords(kwargs)
        if not writer.step.fallback_reasons:
            for reason in Call(target, arguments, keywords, None, "").unsupported():
                writer.refuse(reason)
        writer.emit(target, arguments, keywords, writer.name_results(results))
        return results

    def subgraph(self, module: GraphModule, inputs: Sequence[Any]) -> tuple[Graph, Any]:
        """The graph, and its fake results."""
        recording = self.record(module, inputs)
        returned = recording.output.args[0]
        results = map_arg(returned, lambda node: recording.steps[node].fake)
        return self.close(recording, torch.is_grad_enabled()), results

    def backward_subgraph(self, module: GraphModule, inputs: Sequence[Any]) -> Graph:
        """A graph that runs in the grad mode of the backward pass, and outside autocast."""
        with torch.autocast("cpu", enabled=False):
            recording = self.record(module, inputs)
        if len({mode for step in recording.steps.values() for _, mode in step.calls}) > 1:
            self.writer.step.traits |= Trait.FIRST_ORDER_ONLY
        return self.close(recording, None)

    def close(self, recording: Recording, grad_enabled: bool | None) -> Graph:
        steps = recording.steps.values()
        self.writer.step.fallback_reasons += recording.fallback_reasons()
        self.writer.step.traits |= traits_of(steps)
        inputs = []
        for step in steps:
            if step.place is Place.INPUT:
                (leaf,) = step.leaves
                inputs.append(leaf.text if isinstance(leaf, Name) else step.node.name)
            elif step.place is Place.PROLOGUE and not isinstance(step.fake, GraphModule):
                self.writer.refuse("a module's attribute inside a subgraph")
            elif step.place is Place.PYTORCH and kind_of(step.node) is Kind.COLLECTIVE:
                self.writer.refuse(f"a collective inside {written_name(self.node)}")

        def value_of(returned: Any) -> Value:
            if isinstance(returned, (tuple, list)):
                return [value_of(item) for item in returned]
            step = recording.steps[returned] if isinstance(returned, Node) else None
            if step is not None and isinstance(step.fake, (tuple, list)):
                return list(step.leaves)
            leaf = returned if step is None else step.leaves[0]
            return leaf if isinstance(leaf, Name) else self.writer.value(leaf)

        outputs = value_of(recording.output.args[0])
        listed = outputs if isinstance(outputs, list) else [outputs]
        return assemble(inputs, steps, listed, grad_enabled)
