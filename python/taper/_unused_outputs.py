"""Gives no gradient to an input that only unused outputs depend on, as in eager mode.

AOTAutograd's one backward graph takes zeros for such outputs, and an optimizer would step and decay
a parameter whose gradient is zeros.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from torch import Tensor
from torch.autograd.graph import get_gradient_edge
from torch.fx import GraphModule, Node

from taper._nodes import tensors_in

type Gradients = Sequence[Tensor | None]


def inputs_behind_outputs(graph: GraphModule) -> list[set[int]]:
    """For each output, the positions of the inputs that its gradient may reach."""
    inputs = graph.graph.find_nodes(op="placeholder")
    edges = [[get_gradient_edge(x).node for x in _examples(node)] for node in inputs]

    def behind(output: Node) -> set[int]:
        # The graph does not show what was written in place, and the history may skip a region.
        nodes = _reachable([output], lambda node: node.all_input_nodes)
        history = _reachable(
            [get_gradient_edge(x).node for x in _examples(output)],
            lambda node: [earlier for earlier, _ in node.next_functions if earlier is not None],
        )
        return {
            i for i, x in enumerate(inputs) if edges[i] and (x in nodes or history & {*edges[i]})
        }

    outputs = graph.graph.output_node().args[0]
    assert isinstance(outputs, Sequence)
    return [behind(x) if isinstance(x, Node) and _examples(x) else set() for x in outputs]


def without_unused_gradients(
    function: Callable[..., Any], behind: list[set[int]]
) -> Callable[..., Any]:
    """`behind` is what `inputs_behind_outputs` gave for the function's graph."""
    everything = set().union(*behind)
    if all(inputs in (everything, set()) for inputs in behind):
        return function

    def call(*inputs: Any) -> Any:
        edges = {i: get_gradient_edge(inputs[i])[:2] for i in everything}
        outputs = function(*inputs)
        node = None
        reached: dict[int, set[Any]] = {}
        for output, own in zip(outputs, behind, strict=True):
            if (
                own
                and _is_compiled(output.grad_fn)
                and (output.grad_fn, output.output_nr) not in edges.values()
            ):
                node = output.grad_fn
                reached.setdefault(output.output_nr, set()).update(edges[i] for i in own)
        if node is not None:
            node.register_hook(_dropping_hook(node.next_functions, reached, set(edges.values())))
        return outputs

    return call


def _dropping_hook(
    targets: Sequence[Any], reached: dict[int, set[Any]], known: set[Any]
) -> Callable[[Gradients, Gradients], Gradients]:
    def hook(gradients: Gradients, tangents: Gradients) -> Gradients:
        # A result of the node that is no output, such as the base of some, may reach any input.
        used = [reached.get(i, known) for i, tangent in enumerate(tangents) if tangent is not None]
        unused = known.difference(*used)
        return tuple(None if to in unused else g for g, to in zip(gradients, targets, strict=True))

    return hook


def _is_compiled(node: Any) -> bool:
    return node is not None and node.name() == "CompiledFunctionBackward"


def _examples(node: Node) -> list[Tensor]:
    return [x for x in tensors_in(node.meta.get("example_value")) if x.requires_grad]


def _reachable[T](starts: list[T], earlier_than: Callable[[T], Iterable[T]]) -> set[T]:
    found = set(starts)
    while starts:
        new = set(earlier_than(starts.pop())) - found
        found |= new
        starts += new
    return found
