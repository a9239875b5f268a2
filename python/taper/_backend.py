"""The function that Dynamo calls with each graph."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from torch.fx import GraphModule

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

    The one option is "fallback": whether PyTorch may run what Taper cannot. `mode` chooses among
    Inductor's settings, and has no effect.
    """
    fallback = _read_fallback(options or {})
    try:
        recording = record_graph(graph, example_inputs)
    except WholeGraphError as error:
        report([error.gap], "PyTorch runs the whole graph", fallback=fallback)
        return graph.forward
    report(recording.gaps(), "PyTorch runs these between compiled parts", fallback=fallback)
    return Plan(graph, recording, fallback=fallback)


def _read_fallback(options: Mapping[str, object]) -> bool:
    if unknown := [repr(name) for name in options if name != "fallback"]:
        raise ValueError(f"Taper has no option {', '.join(unknown)}. Its only one is 'fallback'.")
    fallback = options.get("fallback", True)
    if not isinstance(fallback, bool):
        raise TypeError(f"the option 'fallback' must be True or False, not {fallback!r}")
    return fallback
