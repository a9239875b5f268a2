"""Holds every registered operator to PyTorch's schema, autocast policy and `requires_grad`."""

import functools
import itertools
import json
import subprocess

import pytest
import torch
from taper._native import Call
from torch.utils._pytree import tree_leaves, tree_map_only

# The importer answers these keywords itself, and refuses a value that it cannot follow.
IMPORTERS = {"device", "generator", "implicit", "layout", "memory_format", "pin_memory"}
# A parameter of the first type also takes arguments of the second.
WIDER = {("Tensor", "number"), ("Tensor", "int"), ("Tensor", "float"), ("number", "float")}
FORMATS = [torch.contiguous_format, torch.preserve_format, torch.channels_last]


@functools.cache
def aten():
    found = {}
    for name in torch._C._dispatch_get_all_op_names():
        if name.startswith("aten::"):
            packet, _, overload = name.removeprefix("aten::").partition(".")
            found[name] = getattr(getattr(torch.ops.aten, packet), overload or "default")
    return found


def decoded(item):
    if item.keys() == {"float"}:
        return float(item["float"])
    if item.keys() == {"re", "im"}:
        return torch.complex(item["re"], item["im"])
    if item.keys() == {"dtype"}:
        return getattr(torch, item["dtype"])
    if item.keys() == {"dtype", "sizes", "values"}:
        values = torch.tensor(item["values"], dtype=torch.float64)
        return values.to(getattr(torch, item["dtype"])).view(item["sizes"])
    return item


@pytest.fixture(scope="module")
def described():
    lines = subprocess.check_output(["oracle_operators"], text=True).splitlines()
    return [json.loads(line, object_hook=decoded) for line in lines]


@pytest.fixture(scope="module")
def names(described):
    return {line["name"]: line for line in described if "name" in line}


def takes(ours, theirs):
    """Whether our parameter takes all that ATen's does, and means the same when it is left out."""
    types = [str(p.real_type).replace("SymInt", "int") for p in (ours, theirs)]
    items = tuple(t.removeprefix("Optional[").removesuffix("]") for t in types)
    fits = types[0] == types[1] or (items in WIDER and ("[" in types[0] or "[" not in types[1]))
    defaults = [(p.has_default_value(), p.default_value) for p in (ours, theirs)]
    return (
        fits
        and (ours.name, ours.N, ours.is_write) == (theirs.name, theirs.N, theirs.is_write)
        and (theirs.kwarg_only or not ours.kwarg_only)
        and (not theirs.has_default_value() or defaults[0] == defaults[1])
    )


def binds_alike(ours, theirs):
    own = {p.name for p in ours.arguments}
    known = {p.name for p in theirs.arguments}
    left_out = IMPORTERS - own
    wanted = [p for p in theirs.arguments if not (p.kwarg_only and p.name in left_out)]
    # One operator may serve a shorter overload too.
    given = list(ours.arguments)
    extra = [p for p in given if p.name not in known]
    positional = [p.name for p in theirs.arguments if not p.kwarg_only]
    return (
        [p.name for p in given[: len(positional)]] == positional
        and all(p.has_default_value() for p in extra)
        and len(given) - len(extra) == len(wanted)
        and all(map(takes, [p for p in given if p.name in known], wanted))
        and [r.real_type for r in ours.returns] == [r.real_type for r in theirs.returns]
    )


def test_each_name_is_atens_and_binds_its_arguments_alike(names):
    assert len(names) > 1000
    assert [name for name in names if name not in aten()] == []
    different = {
        line["signature"]: str(aten()[name]._schema)
        for name, line in names.items()
        if not binds_alike(torch._C.parse_schema(line["signature"]), aten()[name]._schema)
    }
    assert different == {}, "\n".join(f"{name}: {text}" for name, text in different.items())


def inputs_of(op):
    """What a form has in common with its functional operator."""
    options = any(p.name == "pin_memory" for p in op._schema.arguments)
    left_out = {"dtype", "device", "layout", "pin_memory"} if options else set()
    kept = [p for p in op._schema.arguments if not p.is_out and p.name not in left_out]
    return op._opname.removesuffix("_"), *sorted(str(p.real_type) for p in kept)


def test_each_operator_has_the_in_place_and_out_forms_that_python_can_call(names):
    known = {inputs_of(aten()[name]) for name in names}
    missing = [
        name
        for name, op in aten().items()
        if op._schema.is_mutable
        and torch.Tag.generated not in op.tags
        and inputs_of(op) in known
        # A known operator is refused for its missing arguments, and so with a longer text.
        and Call(str(op), [], {}, None, "").unsupported() == [str(op)]
    ]
    assert missing == [], " ".join(missing)


def arguments_for(op, call):
    """The call's arguments as `op` takes them, or None if they are for another overload."""
    given = list(call["arguments"].items())
    parameters = [p for p in op._schema.arguments if p.name in call["arguments"]]
    if len(parameters) != len(given):
        return None
    arguments = dict(given)
    for p in parameters:
        value, kind = arguments[p.name], str(p.real_type)
        is_tensor = isinstance(value, torch.Tensor)
        if value is not None and "List" not in kind and is_tensor != ("Tensor" in kind):
            return None
        if value is not None and "MemoryFormat" in kind:
            arguments[p.name] = FORMATS[value]
        elif value is not None and kind in ("bool", "Optional[bool]"):
            arguments[p.name] = bool(value)
        elif isinstance(value, list) and len(value) == 1 and p.N:
            arguments[p.name] = value * p.N
    return arguments


def has_history(y):
    """None if PyTorch has only a stand-in for a derivative, which throws."""
    return None if y.grad_fn and "NotImplemented" in y.grad_fn.name() else y.requires_grad


def outcome(op, arguments, floats=torch.float32, tracked=-1, autocast=False):
    """As in operators.cpp."""
    positions = itertools.count()

    def prepared(x):
        if not x.is_floating_point():
            return x.clone()
        return x.to(floats).clone().requires_grad_(next(positions) == tracked).clone()

    arguments = tree_map_only(torch.Tensor, prepared, arguments)
    try:
        with torch.autocast("cpu", torch.bfloat16, enabled=autocast):
            results = op(**arguments)
    except (RuntimeError, IndexError, ValueError):
        return None
    return [
        None if y is None else [str(y.dtype).removeprefix("torch."), has_history(y)]
        for y in (tree_leaves(results) if op._schema.returns else [])
    ]


@pytest.fixture(scope="module")
def calls(described, names):
    """Each call, under each name of its operator that takes its arguments."""
    synonyms = {}
    for name, line in names.items():
        synonyms.setdefault(line["means"], []).append(name)
    found = []
    for call in (line for line in described if "call" in line):
        for name in synonyms[call["call"]]:
            arguments = arguments_for(aten()[name], call)
            if arguments is not None and outcome(aten()[name], arguments) is not None:
                found.append((name, arguments, call))
    return found


def test_the_calls_reach_every_operator_that_pytorch_casts(names, calls):
    has_kernel = torch._C._dispatch_has_kernel_for_dispatch_key
    cast = {name for name in names if has_kernel(name, "AutocastCPU")}
    assert len(cast) > 50
    assert cast - {name for name, _, _ in calls} == set()


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("mode", "settings"),
    [
        ("plain", {}),
        ("autocast", {"autocast": True}),
        ("autocast_narrow", {"autocast": True, "floats": torch.bfloat16}),
    ],
)
def test_results_have_pytorchs_dtypes(calls, mode, settings):
    assert len(calls) > 600
    different = {}
    for name, arguments, call in calls:
        expected = outcome(aten()[name], arguments, **settings)
        if expected is not None and call[mode] != expected:
            different[name] = f"{call[mode]} instead of {expected}"
    assert different == {}, "\n".join(f"{name}: {text}" for name, text in different.items())


@pytest.mark.filterwarnings("ignore")
def test_results_require_a_gradient_where_pytorchs_do(calls):
    different = {}
    for name, arguments, call in calls:
        # Further arguments of a backward operator may only give sizes.
        for position, actual in enumerate(call["tracked"][: 1 if "_backward" in name else None]):
            expected = outcome(aten()[name], arguments, tracked=position)
            if expected is None or any(y and y[1] is None for y in expected):
                continue  # PyTorch would throw.
            # PyTorch gives all results one history, though statistics do not depend on a weight.
            count = None if position == 0 else 1
            if actual is None or actual[:count] != expected[:count]:
                different[f"{name} of tensor {position}"] = f"{actual} instead of {expected}"
    assert different == {}, "\n".join(f"{name}: {text}" for name, text in different.items())
