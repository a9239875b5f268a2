"""The function that Dynamo calls with each graph."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from torch.fx import GraphModule

from taper._draws import repeat_draws_in_checkpoints, run_noting_draws
from taper._options import Options
from taper._plan import Plan
from taper._record import record_graph
from taper._report import WholeGraphError, report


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
    fallback = chosen.fallback
    try:
        recording = record_graph(graph, example_inputs)
    except WholeGraphError as error:
        report([error.reason], "PyTorch runs the whole graph", fallback=fallback)
        repeat_draws_in_checkpoints(graph)
        return functools.partial(run_noting_draws, graph.forward)
    report(
        recording.fallback_reasons(), "PyTorch runs these between compiled parts", fallback=fallback
    )
    repeat_draws_in_checkpoints(graph)
    return Plan(graph, recording, chosen)
