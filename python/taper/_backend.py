"""The function that Dynamo calls with each graph."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch._higher_order_ops.passes.inline_invoke_subgraph import inline_invoke_subgraph
from torch.fx import GraphModule

from taper._aot_autograd import compile_lowered, reason_to_lower
from taper._draws import repeat_draws_in_checkpoints, run_noting_draws
from taper._nodes import all_nodes
from taper._options import Options
from taper._plan import Plan
from taper._record import record_graph
from taper._report import FallbackReason, WholeGraphError, report


def backend(
    graph: GraphModule,
    example_inputs: Sequence[Any],
    *,
    options: Mapping[str, object] | None = None,
    mode: str | None = None,
) -> Callable[..., Any]:
    """Compiles a graph from Dynamo. Use it as `torch.compile(model, backend="taper")`.

    The option "fallback" lets PyTorch run what Taper cannot, and "freeze" keeps packed copies of
    the parameters for inference. `mode` chooses among Inductor's settings, and has no effect.
    """
    chosen = Options.read(options or {})
    _inline_regions(graph)
    try:
        if reason := reason_to_lower(graph):
            compiled = compile_lowered(graph, example_inputs, chosen, reason, _compile_plain)
        else:
            compiled = _compile_plain(graph, example_inputs, chosen)
    except WholeGraphError as error:
        compiled = _in_pytorch(graph, error.reason, chosen)
    repeat_draws_in_checkpoints(graph)

    def call(*inputs: Any) -> Any:
        # Its state lies outside a tensor's memory, and Dynamo does not guard on it.
        if torch.autograd.forward_ad._current_level >= 0:
            reasons = [FallbackReason("forward-mode differentiation")]
            report(reasons, "PyTorch runs the whole graph", fallback=chosen.fallback)
            return graph(*inputs)
        return compiled(*inputs)

    return call


def _inline_regions(root: GraphModule) -> None:
    """Taper would inline them anyway, and this way a fallback inside one costs only its call."""
    if any(node.target is torch.ops.higher_order.invoke_subgraph for node in all_nodes(root)):
        inline_invoke_subgraph(root)
        for module in root.modules():
            if isinstance(module, GraphModule):
                module.recompile()


def _compile_plain(graph: GraphModule, inputs: Sequence[Any], options: Options) -> Plan:
    recording = record_graph(graph, inputs)
    consequence = "PyTorch runs these between compiled parts"
    report(recording.fallback_reasons(), consequence, fallback=options.fallback)
    return Plan(graph, recording, options)


def _in_pytorch(graph: GraphModule, reason: FallbackReason, options: Options) -> Callable[..., Any]:
    report([reason], "PyTorch runs the whole graph", fallback=options.fallback)
    return functools.partial(run_noting_draws, graph)
