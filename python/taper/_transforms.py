"""Folds each use of `vmap` or `torch.func` in a graph from Dynamo into one node.

Dynamo spells a transform as calls that open a level, wrap tensors, unwrap them and close the level.
As one node, it takes and gives plain tensors, and a recording sees the ordinary operators that
PyTorch's transform makes of it.
"""

import operator
import re
from collections.abc import Iterator, Sequence
from typing import Any

from torch._C import _functorch
from torch.fx import Graph, GraphModule, Node

from taper._nodes import Kind, kind_of, name_of, tensors_in

_PLUMBING = re.compile(
    r"torch\.(_C\._functorch|_functorch\.(predispatch|eager_transforms))\..*"
    r"|.*\.(_saved_tensors_hooks_(dis|en)able|_set_fwd_grad_enabled|_maybe_load_decompositions)"
)


def fold_transforms(module: GraphModule) -> None:
    """Leaves a transform as it is if anything but operators is inside it."""
    if _functorch.get_dynamic_layer_stack_depth() > 0:
        return
    spans = [span for span in _spans(list(module.graph.nodes)) if _can_fold(span)]
    for span in spans:
        _fold(module.graph, span)
    if spans:
        module.recompile()


def _is_plumbing(node: Node) -> bool:
    return node.op == "call_function" and _PLUMBING.fullmatch(name_of(node)) is not None


def _spans(nodes: Sequence[Node]) -> Iterator[list[Node]]:
    """The shortest runs of nodes outside which no level is open and no tensor is wrapped."""
    positions = {node: i for i, node in enumerate(nodes)}
    span: list[Node] = []
    depth = last_use = 0
    hooks_are_off = False
    for i, node in enumerate(nodes):
        name = name_of(node) if _is_plumbing(node) else ""
        if not span and not name:
            continue
        span.append(node)
        depth += name.endswith("_increment_nesting") - name.endswith("_decrement_nesting")
        # An inner transform ends by turning them off again.
        if "_saved_tensors_hooks_" in name:
            hooks_are_off = name.endswith("disable")
        # The function that `vjp` returns uses such tensors after their level has closed.
        examples = tensors_in(node.meta.get("example_value"))
        if any(map(_functorch.is_functorch_wrapped_tensor, examples)):
            last_use = max([last_use, *(positions[user] for user in node.users)])
        is_open = depth > 0 or hooks_are_off or name.endswith("lazy_load_decompositions")
        if not is_open and last_use <= i:
            yield span
            span = []


def _can_fold(span: Sequence[Node]) -> bool:
    def is_plain(node: Node) -> bool:
        is_call = node.op in ("call_function", "call_method")
        return is_call and kind_of(node) in (Kind.OPERATORS, Kind.SETTING)

    has_sizes_from_data = any("unbacked_bindings" in node.meta for node in span)
    return not has_sizes_from_data and all(_is_plumbing(node) or is_plain(node) for node in span)


def _fold(graph: Graph, span: Sequence[Node]) -> None:
    inside = set(span)
    inputs = list(dict.fromkeys(x for n in span for x in n.all_input_nodes if x not in inside))
    outputs = [node for node in span if not inside.issuperset(node.users)]
    body = Graph()
    copies = {source: body.placeholder(source.name) for source in inputs}
    for node in span:
        copies[node] = body.node_copy(node, copies.__getitem__)
    body.output(tuple(copies[node] for node in outputs))

    with graph.inserting_before(span[0]):
        call = graph.call_function(_as_function(GraphModule({}, body)), tuple(inputs))
        call.stack_trace = span[-1].stack_trace
        call.meta["example_value"] = tuple(node.meta.get("example_value") for node in outputs)
        for i, node in enumerate(outputs):
            item = graph.call_function(operator.getitem, (call, i))
            item.meta = dict(node.meta)
            node.replace_all_uses_with(item, lambda user: user not in inside)
    for node in reversed(span):
        graph.erase_node(node)


def _as_function(body: GraphModule) -> Any:
    def transform(*inputs: Any) -> Any:
        try:
            return body.forward(*inputs)
        finally:
            # After an error, the calls that would have closed the levels do not run.
            _functorch.pop_dynamic_layer_stack_and_undo_to_depth(0)

    return transform
