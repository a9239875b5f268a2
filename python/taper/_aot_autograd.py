"""Has PyTorch's AOTAutograd lower what only PyTorch can trace, and compiles the plain graphs.

A wrapper subclass defines its operators, and the type of its tangents, in Python. So flattening
the inputs is not enough: the backward graph has to come from PyTorch as well.
"""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch._dynamo.backends.common import aot_autograd
from torch._dynamo.exc import RestartAnalysis
from torch._functorch import config
from torch._functorch.partitioners import min_cut_rematerialization_partition
from torch._guards import TracingContext
from torch.fx import GraphModule, Node
from torch.utils._python_dispatch import is_traceable_wrapper_subclass

from taper._draws import is_in_function
from taper._nodes import all_nodes, location_of, tensors_in
from taper._options import Options
from taper._report import FallbackReason, FallbackWarning, UnsupportedError, WholeGraphError
from taper._unused_outputs import inputs_behind_outputs, without_unused_gradients

type Compiler = Callable[[GraphModule, Sequence[Any], Options], Callable[..., Any]]

_SETTINGS = {
    "backward_pass_autocast": "off",  # As in eager mode, where `backward` is called outside it.
    # Dynamo can still take the backward graph's guards, and a refusal comes before the first step.
    "force_non_lazy_backward_lowering": True,
}


def reason_to_lower(graph: GraphModule) -> FallbackReason | None:
    """The first thing in a graph that only AOTAutograd can trace."""
    for node in all_nodes(graph):
        if what := _needs_lowering(node):
            return FallbackReason(what, location_of(node))
    return None


def _needs_lowering(node: Node) -> str | None:
    if node.target is torch.autograd.grad:
        return "torch.autograd.grad"
    for tensor in tensors_in(node.meta.get("example_value")):
        if is_traceable_wrapper_subclass(tensor):
            return f"the tensor subclass {type(tensor).__name__}"
    return None


def compile_lowered(
    graph: GraphModule,
    example_inputs: Sequence[Any],
    options: Options,
    reason: FallbackReason,
    compile_plain: Compiler,
) -> Callable[..., Any]:
    """Raises WholeGraphError if AOTAutograd cannot trace the graph."""
    training = dataclasses.replace(options, freeze=False)

    def inference(module: GraphModule, inputs: Sequence[Any]) -> Callable[..., Any]:
        with torch.no_grad():
            return _boxed(compile_plain(module, inputs, options))

    def forward(module: GraphModule, inputs: Sequence[Any]) -> Callable[..., Any]:
        _keep_saved_tensors()
        return _boxed(compile_plain(module, inputs, training))

    def backward(module: GraphModule, inputs: Sequence[Any]) -> Callable[..., Any]:
        return _boxed(_first_order_only(compile_plain(module, inputs, training), reason))

    lower = aot_autograd(
        fw_compiler=forward,
        bw_compiler=backward,
        inference_compiler=inference,
        partition_fn=min_cut_rematerialization_partition,
        keep_inference_input_mutations=True,
    )
    try:
        behind = inputs_behind_outputs(graph)
        with config.patch(_SETTINGS):
            return without_unused_gradients(lower(graph, example_inputs), behind)
    except (RestartAnalysis, UnsupportedError, FallbackWarning, WholeGraphError):
        raise
    except Exception as error:
        cause = str(error).partition("\n")[0]
        what = f"{reason.what}, which could not be traced ({type(error).__name__}: {cause})"
        raise WholeGraphError(reason._replace(what=what)) from error


def _keep_saved_tensors() -> None:
    """Taper never overwrites them, and PyTorch forbids `retain_graph` if it has offered any."""
    metadata = TracingContext.get().fw_metadata
    if metadata is not None and metadata.bw_donated_idxs:
        metadata.bw_donated_idxs.clear()


def _boxed(function: Callable[..., Any]) -> Callable[..., Any]:
    """AOTAutograd passes one list."""

    def call(arguments: list[Any]) -> Any:
        return function(*arguments)

    call._boxed_call = True  # type: ignore[attr-defined]
    return call


def _first_order_only(backward: Callable[..., Any], reason: FallbackReason) -> Callable[..., Any]:
    """PyTorch's own error is raised by a node that `autograd.grad` may skip, leaving out terms."""

    def call(*arguments: Any) -> Any:
        # With `create_graph`, the graph usually runs in the forward method of that node.
        if torch.is_grad_enabled() or is_in_function():
            raise UnsupportedError(
                f"create_graph is unsupported for a compiled graph with {reason}, as PyTorch "
                "traces only its first derivative. Run that code under torch.compiler.disable."
            )
        return backward(*arguments)

    return call
