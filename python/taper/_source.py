"""Names a node by what the user wrote, where Dynamo's graph has PyTorch's internals."""

import re
from typing import Any

from torch._ops import HigherOrderOperator, OpOverload, OpOverloadPacket
from torch.fx import Node
from torch.overrides import resolve_name

from taper._nodes import is_lowered, name_of

# The first pattern that is found in an internal name gives the public one.
_PUBLIC_NAMES = {
    r"^torch\..*(vmap|batch_dim|lazy_load_decompositions)": "torch.vmap",
    r"^torch\..*(_jvp_|fwd_grad|dual)": "forward-mode differentiation",
    r"^torch\..*(functorch|saved_tensors_hooks_(dis|en)able)": "a torch.func transform",
    r"^torch\..*accumulate_grad": "Tensor.backward",
    r"^higher_order\.autograd_function_apply": "an autograd.Function",
    r"^higher_order\.tag_activation_checkpoint": "torch.utils.checkpoint",
    r"^higher_order\.register_hook": "Tensor.register_hook",
    r"^higher_order\.map_impl": "map",
    r"^higher_order\.cond": "torch.cond",
    r"^higher_order\.while_loop": "torch.while_loop",
}
_OPERATOR = re.compile(r"\b(aten|prims)\.\w+\.\w+")


def written_name(node: Node) -> str:
    if not is_lowered(node):
        return _public_name(node.target, name_of(node))
    for key, prefix in (("source_fn_stack", ""), ("fwd_source_fn_stack", "the gradient of ")):
        if stack := node.meta.get(key):
            target = stack[-1][1]
            if isinstance(target, str):
                return f"{prefix}Tensor.{target}"
            return prefix + _public_name(target, f"{target.__module__}.{target.__name__}")
    return _public_name(node.target, name_of(node))


def as_written(reason: str, node: Node) -> str:
    """Puts the call that the user wrote in place of the ATen operator that it led to."""
    return _OPERATOR.sub(lambda _: written_name(node), reason)


def _public_name(target: Any, name: str) -> str:
    if isinstance(target, (OpOverload, OpOverloadPacket)):
        return str(target)
    if isinstance(target, HigherOrderOperator):
        name = f"higher_order.{target.name()}"  # type: ignore[no-untyped-call]
    elif name.startswith("taper._transforms."):
        return "a torch.func transform"
    elif not name.startswith("torch."):
        return name.replace("_operator.", "operator.", 1) if name.startswith("_op") else name
    elif name.startswith("torch.nn.modules."):
        return f"torch.nn.{target.__name__}"
    elif resolved := resolve_name(target):
        return str(resolved).replace("torch.Tensor.", "Tensor.")
    for pattern, public in _PUBLIC_NAMES.items():
        if re.search(pattern, name):
            return public
    return name.removeprefix("higher_order.")
