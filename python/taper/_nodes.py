"""What the nodes of Dynamo's graphs are, and how PyTorch runs them."""

import enum
import operator
import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import torch
from torch._ops import HigherOrderOperator, OpOverload, OpOverloadPacket
from torch.fx import GraphModule, Node
from torch.fx.node import map_arg


class Kind(enum.Enum):
    OPERATORS = enum.auto()
    """All that it does passes through PyTorch's dispatcher."""
    HIGHER_ORDER = enum.auto()
    SETTING = enum.auto()
    """It changes a setting whose effect a recording shows, such as the grad mode."""
    BARRIER = enum.auto()
    """It changes a setting that the boundary must be under too."""
    COLLECTIVE = enum.auto()
    """It belongs to a process group of PyTorch's, so running it there is no fallback."""
    OPAQUE = enum.auto()
    """It may do anything to its arguments, so only PyTorch can run it."""
    ENTANGLED = enum.auto()
    """It changes what other nodes mean, or needs to see their history."""


_SETTINGS = {
    "_set_grad_enabled",
    "_enter_autocast",
    "_exit_autocast",
    "set_autocast_enabled",
    "set_autocast_dtype",
    "set_autocast_cache_enabled",
    "autocast_increment_nesting",
    "autocast_decrement_nesting",
    "clear_autocast_cache",
    "_backend_from_string",
    "_sdpa_kernel",
    "_log_api_usage_once",
    "set_inplace_requires_grad_allowed",
}
_BARRIERS = {"_enter_inference_mode", "_exit_inference_mode"}
_COLLECTIVE_NAMESPACES = {
    "_c10d_functional",
    "_c10d_functional_autograd",
    "_dtensor",
    "device_mesh",
}
_OPERATOR_MODULES = {
    "_operator",
    "builtins",
    "math",
    "taper._transforms",
    "torch",
    "torch._C._fft",
    "torch._C._linalg",
    "torch._C._nn",
    "torch._C._special",
    "torch._dynamo.utils",  # NumPy's functions, and sizes.
    "torch._refs",
    "torch._tensor",
    "torch.functional",
    "torch.masked._ops",
    "torch.nn.functional",
    "torch.nn.grad",
    "torch.nn.init",
    "torch.signal.windows.windows",
}
_OTHER_OPERATORS = {"_get_data_attr", "_assert"}
_ENTANGLED_MODULES = re.compile(r"torch\.(_C|_functorch|autograd|amp|_dynamo)(\.|$)")
_ENTANGLED_NAMES = re.compile(r"backward|retain_grad|register_.*hook|setattr|grad|grad_fn|_version")
_TORCH_FOLDER = f"{Path(torch.__file__).parent}{os.sep}"


def all_nodes(root: GraphModule) -> Iterator[Node]:
    """Those of a graph and of its subgraphs."""
    for module in root.modules():
        if isinstance(module, GraphModule):
            yield from module.graph.nodes


def is_lowered(node: Node) -> bool:
    """Whether a node is from AOTAutograd, and so is not a call that the user wrote."""
    return "val" in node.meta and "example_value" not in node.meta


def example_of(node: Node, default: Any = None) -> Any:
    """The fake value that a node had when it was captured."""
    return node.meta.get("val" if is_lowered(node) else "example_value", default)


def kind_of(node: Node) -> Kind:
    target = node.target
    if node.op == "call_module":
        return Kind.ENTANGLED
    if isinstance(target, HigherOrderOperator):
        return Kind.HIGHER_ORDER
    if isinstance(target, (OpOverload, OpOverloadPacket)):
        is_collective = str(target).partition(".")[0] in _COLLECTIVE_NAMESPACES
        return Kind.COLLECTIVE if is_collective else Kind.OPERATORS
    name = str(node.args[1]) if target is getattr else name_of(node).rpartition(".")[2]
    module = _module_of(node)
    if module not in _OPERATOR_MODULES and module.partition(".")[0] != "torch":
        return Kind.OPAQUE
    if name in _SETTINGS:
        return Kind.SETTING
    if name in _BARRIERS:
        return Kind.BARRIER
    if _ENTANGLED_NAMES.fullmatch(name):
        return Kind.ENTANGLED
    if name == "requires_grad_":
        return Kind.OPAQUE
    if module in _OPERATOR_MODULES or name in _OTHER_OPERATORS:
        return Kind.OPERATORS
    return Kind.ENTANGLED if _ENTANGLED_MODULES.match(module) else Kind.OPAQUE


def _module_of(node: Node) -> str:
    owner = getattr(node.target, "__objclass__", None)
    if node.op == "call_method" or owner is torch._C.TensorBase:
        return "torch._tensor"
    return getattr(node.target, "__module__", None) or ""


def name_of(node: Node) -> str:
    if isinstance(node.target, str):
        return f"Tensor.{node.target}" if node.op == "call_method" else node.target
    name = getattr(node.target, "__name__", None) or type(node.target).__name__
    return f"{_module_of(node)}.{name}".lstrip(".")


def location_of(node: Node) -> str:
    """The user's innermost line that led to a node. For an input, that of its first use."""
    if node.op == "placeholder":
        return next(filter(None, map(location_of, node.users)), "")
    lines = source_lines(node)
    lines = [line for line in lines if not line[0].startswith(_TORCH_FOLDER)] or lines
    return "{}:{}".format(*lines[-1]) if lines else ""


def source_lines(node: Node) -> list[tuple[str, int]]:
    """The calls that led to a node, outermost first."""
    frames = re.findall(r'^\s*File "(.*)", line (\d+), in ', node.stack_trace or "", re.MULTILINE)
    return [(file, int(line)) for file, line in frames]


def needs_gradient(node: Node) -> bool:
    """A recording's own fakes never require one, but Dynamo's do."""
    return any(tensor.requires_grad for tensor in tensors_in(node.meta.get("example_value")))


def execute(module: GraphModule, node: Node, values: Mapping[Node, Any]) -> Any:
    """Runs one node in PyTorch."""
    args: Any = map_arg(node.args, values.__getitem__)
    kwargs: Any = map_arg(node.kwargs, values.__getitem__)
    if not isinstance(node.target, str):
        return node.target(*args, **kwargs)
    if node.op == "get_attr":
        return operator.attrgetter(node.target)(module)
    return getattr(args[0], node.target)(*args[1:], **kwargs)


def leaves(value: Any) -> list[Any]:
    if isinstance(value, (tuple, list)):
        return [leaf for item in value for leaf in leaves(item)]
    return [value]


def tensors_in(value: Any) -> list[torch.Tensor]:
    return [leaf for leaf in leaves(value) if isinstance(leaf, torch.Tensor)]


def rebuild(example: Any, items: Iterator[Any]) -> Any:
    """The reverse of `leaves`, with the structure of `example`."""
    if not isinstance(example, (tuple, list)):
        return next(items)
    make = getattr(example, "_make", type(example))
    return make([rebuild(item, items) for item in example])
