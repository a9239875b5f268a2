"""Turns a graph from Dynamo into steps, by running it on fake tensors.

`make_fx` would give the same operators. But it drops hooks and custom gradients, and does not tell
which node each operator came from, which is what lets PyTorch run a node exactly as written.
"""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch._dispatch.python import enable_python_dispatcher
from torch._guards import TracingContext
from torch._subclasses.fake_tensor import FakeTensor, FakeTensorMode
from torch.autograd.forward_ad import _set_fwd_grad_enabled
from torch.fx import GraphModule, Node
from torch.fx.experimental.symbolic_shapes import is_nested_int, rebind_unbacked
from torch.fx.node import map_arg
from torch.nn.attention import _cur_sdpa_kernel_backends, sdpa_kernel

from taper._higher_order import record_higher_order
from taper._memory import foreign_part
from taper._nodes import (
    Kind,
    all_nodes,
    example_of,
    execute,
    kind_of,
    leaves,
    location_of,
    name_of,
    tensors_in,
)
from taper._operators import OperatorRecorder
from taper._report import FallbackReason, WholeGraphError
from taper._scope import SYMBOLIC, Scope, Writer
from taper._source import written_name
from taper._steps import Place, Recording, Step
from taper._transforms import fold_transforms


def record_graph(module: GraphModule, example_inputs: Sequence[Any]) -> Recording:
    """Raises WholeGraphError if no part of the graph can be given to Taper."""
    fold_transforms(module)
    _refuse_entangled(module)
    mode = _fake_mode()
    assert mode.shape_env is not None
    placeholders = module.graph.find_nodes(op="placeholder")
    inputs = [_fake_of(*pair) for pair in zip(example_inputs, placeholders, strict=True)]
    with (
        mode,
        mode.shape_env.ignore_fresh_unbacked_symbols(),
        enable_python_dispatcher(),
        # The caller may be a custom Function, which is not to be taken for one in the graph.
        _set_fwd_grad_enabled(True),
        sdpa_kernel(_cur_sdpa_kernel_backends(with_priority=True)),  # Only to restore them.
    ):
        return _record(module, inputs)


def _fake_mode() -> FakeTensorMode:
    mode = TracingContext.get().fake_mode
    assert mode is not None
    return mode


def _refuse_entangled(root: GraphModule) -> None:
    # Before anything runs, as such a node may leave PyTorch in a state that cannot be undone.
    for node in all_nodes(root):
        if node.op.startswith("call_") and kind_of(node) is Kind.ENTANGLED:
            raise WholeGraphError(FallbackReason(written_name(node), location_of(node)))


def _fake_of(value: Any, node: Node) -> Any:
    if not isinstance(value, torch.Tensor):
        return value
    if type(value) not in (torch.Tensor, torch.nn.Parameter, FakeTensor):
        what = f"the tensor subclass {type(value).__name__}"
        raise WholeGraphError(FallbackReason(what, location_of(node)))
    fake = value if isinstance(value, FakeTensor) else _fake_mode().from_tensor(value)
    # Taper has its own autograd, so a history would only cost time.
    return fake.detach() if fake.requires_grad else fake


@contextlib.contextmanager
def _settings_restored() -> Iterator[None]:
    """A graph may leave them changed, and a recording may stop halfway."""
    autocast = torch.autocast("cpu", enabled=torch.is_autocast_enabled("cpu"))
    with torch.set_grad_enabled(torch.is_grad_enabled()), autocast:
        depth = _autocast_depth()
        try:
            yield
        finally:
            for _ in range(depth, _autocast_depth()):
                torch.autocast_decrement_nesting()


def _autocast_depth() -> int:
    torch.autocast_increment_nesting()
    return torch.autocast_decrement_nesting()


def _record(module: GraphModule, inputs: Sequence[Any]) -> Recording:
    scope = Scope()
    for node, fake in zip(module.graph.find_nodes(op="placeholder"), inputs, strict=True):
        # A number may have any value that Dynamo has allowed for.
        value = fake if isinstance(fake, torch.Tensor) else example_of(node, fake)
        scope.add(Step(node, Place.INPUT, fake=value))
    with _settings_restored():
        for node in module.graph.nodes:
            if node.op not in ("placeholder", "output"):
                scope.add(_record_or_give_up(module, scope, node))
    return Recording(scope.steps, module.graph.output_node())


def _record_or_give_up(module: GraphModule, scope: Scope, node: Node) -> Step:
    try:
        return _record_node(module, scope, node)
    except WholeGraphError:
        raise
    except Exception as error:
        cause = str(error).partition("\n")[0]
        what = (
            f"{written_name(node)}, which could not be recorded ({type(error).__name__}: {cause})"
        )
        raise WholeGraphError(FallbackReason(what, location_of(node))) from error


def _record_node(module: GraphModule, scope: Scope, node: Node) -> Step:
    if node.op == "get_attr":
        return Step(node, Place.PROLOGUE, fake=_fake_of(execute(module, node, {}), node))
    if _unwraps_number(node):
        return Step(node, Place.PROLOGUE, fake=node.meta["example_value"])
    if _reads_ragged_size(node, scope):
        return Step(node, Place.PROLOGUE, fake=execute(module, node, scope.fakes))
    kind = kind_of(node)
    if kind is Kind.COLLECTIVE:
        return Step(node, Place.PYTORCH, location_of(node), execute(module, node, scope.fakes))
    if kind is Kind.SETTING:
        return Step(node, Place.SETTING, fake=execute(module, node, scope.fakes))
    if kind is Kind.BARRIER:
        return Step(node, Place.PYTORCH, fake=_switch_inference_mode(module, node, scope))

    step = Step(node, Place.TAPER, location_of(node))
    writer = Writer(scope, step)
    if kind is Kind.HIGHER_ORDER:
        step.fake = record_higher_order(writer, _record)
    elif obstacle := (written_name(node) if kind is Kind.OPAQUE else _foreign_input(writer)):
        writer.refuse(obstacle)
        step.fake = execute(module, node, scope.fakes)
    else:
        step.fake = OperatorRecorder(writer).run(lambda: _call(module, node, scope))
        if not step.calls and _acts_unseen(step):
            writer.refuse(written_name(node))

    for tensor in tensors_in(step.fake):
        if tensor.requires_grad:
            writer.refuse(f"{written_name(node)} making a leaf that requires a gradient")
            tensor.detach_()
    if "unbacked_bindings" in node.meta:
        rebind_unbacked(_fake_mode().shape_env, node, step.fake)
    if not step.fallback_reasons:
        writer.finish()
    if step.fallback_reasons:
        step.place = Place.PYTORCH
    return step


def _switch_inference_mode(module: GraphModule, node: Node, scope: Scope) -> Any:
    """To a recording it is a grad mode, which is easier to restore."""
    (argument,) = node.args
    if isinstance(argument, bool):
        return torch.set_grad_enabled(not argument)
    return execute(module, node, scope.fakes)


def _call(module: GraphModule, node: Node, scope: Scope) -> Any:
    """Runs a node, through the ATen operators that Taper needs to see."""
    args: Any = map_arg(node.args, scope.fakes.__getitem__)
    if str(node.target) == "prims.fma.default":  # Dynamo's spelling of `addcmul_`.
        return args[0] * args[1] + args[2]
    if node.op == "call_method" and node.target == "contiguous":
        # Taper's strides need not be PyTorch's.
        return torch.ops.aten.contiguous.default(args[0], **node.kwargs)
    if str(node.target).startswith("aten.shallow_copy_data_") and args[0] is args[1]:
        # `Module.to` gives each parameter its own data again, if that has nothing to convert.
        return torch.ops.aten.alias.default(args[0])
    result = execute(module, node, scope.fakes)
    if node.target in (torch._check, torch._assert) and not isinstance(args[0], torch.Tensor):
        torch.ops.aten._assert_scalar.default(args[0], "a condition given to torch._check")
    return result


def _acts_unseen(step: Step) -> bool:
    """Whether a node that has called no operator did more than look something up."""
    name = name_of(step.node)
    if name.startswith("_operator.") or name == "builtins.getattr":
        return False
    plain = (torch.Tensor, bool, int, float, complex, torch.dtype, torch.device, *SYMBOLIC)
    is_in_place = name.endswith("_") and not name.endswith("__")
    return is_in_place or not all(isinstance(leaf, plain) for leaf in leaves(step.fake))


def _foreign_input(writer: Writer) -> str | None:
    """What keeps a node's operators from being seen. Other foreign tensors show in the calls."""
    for _, fake in writer.tensors.values():
        if type(fake) is not FakeTensor or fake.is_neg() or not fake.is_cpu:
            return f"{written_name(writer.step.node)} on {foreign_part(fake)}"
    return None


def _reads_ragged_size(node: Node, scope: Scope) -> bool:
    """At run time a jagged tensor's ragged size is a token, as is a stride made from it."""
    sources = [scope.steps[source] for source in node.all_input_nodes]
    return any(is_nested_int(step.fake) for step in sources) and all(
        step.place in (Place.INPUT, Place.PROLOGUE) and isinstance(step.fake, torch.SymInt)
        for step in sources
    )


def _unwraps_number(node: Node) -> bool:
    """Dynamo passes a float that has changed as a tensor, and reads it with `item`."""
    if node.op != "call_method" or node.target != "item" or not isinstance(node.args[0], Node):
        return False
    argument = node.args[0].meta.get("grapharg")
    return argument is not None and argument.pass_arg_as_tensor and not argument.is_tensor
