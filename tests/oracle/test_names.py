"""Repeats the rows of names/ in PyTorch: C++ functions, layers, optimizers and schedules."""

import math
import re
import subprocess
from pathlib import Path

import pytest
import torch
from safetensors import safe_open
from torch import nn
from torch.nn import functional
from torch.optim import lr_scheduler

ROOT = Path(__file__).parents[2]
WORDS = {"true": "True", "false": "False", "INFINITY": "inf", "NAN": "nan", "KeepDim::Yes": "True"}
CHOICES = {
    "NearestExact": "nearest-exact",
    "LeakyReLU": "leaky_relu",
    "FanOut": "fan_out",
    "StrongWolfe": "strong_wolfe",
    "Absolute": "abs",
}

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def as_python(code):
    code = re.sub(r"KeepDim::Yes|\w+", lambda word: WORDS.get(word[0], word[0]), code)
    code = re.sub(
        r"\b[A-Z]\w+::([A-Z]\w+)", lambda name: repr(CHOICES.get(name[1], name[1].lower())), code
    )
    # From the innermost braces outward.
    while braces := re.search(r"\{([^{}]*)\}", code):
        inside = braces[1]
        is_options = inside.startswith(".")
        python = re.sub(r"(^|, )\.(\w+) = ", r"\1\2=", inside) if is_options else f"({inside},)"
        code = code[: braces.start()] + python + code[braces.end() :]
    return code.replace("::", ".")


def valley(w):
    joined = torch.cat([w[0], w[1].flatten()])
    return (3 * (joined[1:] - joined[:-1] ** 2) ** 2 + (1 - joined[:-1]) ** 2).sum()


def starting_point():
    values = [-1.25, 1.0], [[0.5], [-0.75], [2.0]]
    return [torch.tensor(part, dtype=torch.float64, requires_grad=True) for part in values]


def trained(algorithm, **options):
    w = starting_point()
    optimizer = algorithm(w, **options)

    def closure():
        optimizer.zero_grad()
        loss = valley(w)
        loss.backward()
        return loss.detach()

    for _ in range(5):
        optimizer.step(closure)
    return [part.detach() for part in w]


def rates(make_scheduler):
    optimizer = torch.optim.SGD(starting_point(), lr=2.0)
    scheduler = make_scheduler(optimizer)
    seen = []
    for _ in range(12):
        seen.append(optimizer.param_groups[0]["lr"])
        scheduler.step()
    return torch.tensor(seen, dtype=torch.float64)


def plateau_rates(metrics, **options):
    optimizer = torch.optim.SGD(starting_point(), lr=2.0)
    scheduler = lr_scheduler.ReduceLROnPlateau(optimizer, **options)
    seen = []
    for metric in metrics:
        scheduler.step(metric)
        seen.append(optimizer.param_groups[0]["lr"])
    assert seen[-1] < 2, "the rate should fall"
    return torch.tensor(seen, dtype=torch.float64)


NAMES = {name: getattr(torch.Tensor, name) for name in dir(torch.Tensor)}
for source in (lr_scheduler, torch, functional):
    NAMES |= vars(source)
NAMES |= {"nn": nn, "inf": math.inf, "nan": math.nan, "calculate_gain": nn.init.calculate_gain}
NAMES |= {"trained": trained, "rates": rates, "plateau_rates": plateau_rates}


def under(prefix, tensors):
    return {n.removeprefix(prefix): x for n, x in tensors.items() if n.startswith(prefix)}


def flattened(result):
    if isinstance(result, torch.Tensor):
        return [result]
    return [x for part in result if part is not None for x in flattened(part)]


def results_of(result, leaves):
    """As Table::put_results."""
    outputs = flattened(result)
    found = {str(i): x.detach() for i, x in enumerate(outputs)}
    if terms := [x.sin().sum() for x in outputs if x.requires_grad]:
        grads = torch.autograd.grad(sum(terms), list(leaves.values()), allow_unused=True)
        found |= {f"grad.{n}": g for n, g in zip(leaves, grads, strict=True) if g is not None}
    return found


def assert_same(actual, expected):
    assert actual.keys() == expected.keys()
    torch.testing.assert_close(actual, expected, equal_nan=True)


def assert_alike(actual, expected, what="the draws"):
    """Kolmogorov and Smirnov's test, which equal distributions fail once in 100,000 times."""
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype), what
    a, b = actual.flatten().sort().values, expected.flatten().sort().values
    both = torch.cat([a, b])
    gaps = torch.searchsorted(a, both, right=True) - torch.searchsorted(b, both, right=True)
    assert gaps.abs().max() <= 2.5 * math.sqrt(2 * len(a)), what


def check_layer(tensors, scope, leaves, layer, call, order):
    samples = under("samples.", tensors)
    fresh = [eval(as_python(layer), scope) for _ in range(24)]
    for name, actual in samples.items():
        assert_alike(actual, torch.stack([one.state_dict()[name] for one in fresh]), name)

    module = fresh[0].double()
    assert order.split() == [name for name, _ in module.named_parameters()]
    assert samples.keys() == module.state_dict().keys()
    module.load_state_dict(under("before.", tensors))
    leaves = leaves | dict(module.named_parameters())
    for mode in ("train", "eval"):
        result = eval(as_python(call), scope | {"m": module.train(mode == "train")})
        assert_same(under(f"{mode}.", tensors), results_of(result, leaves))
    assert_same(under("after.", tensors), dict(module.state_dict()))


@pytest.mark.parametrize("family", ["functions", "layers", "optimizers"])
def test_each_row_gives_what_pytorch_gives(family, tmp_path):
    subprocess.run(["oracle_names", family, tmp_path / "rows"], check=True)
    with safe_open(tmp_path / "rows", "pt") as file:
        rows, tensors = file.metadata(), {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    inputs = under("input.", tensors)
    leaves = {name: inputs[name].requires_grad_() for name in rows.pop("leaves").split()}
    scope = NAMES | inputs
    torch.manual_seed(0)

    failures = []
    for number in range(len(rows)):
        kind, code, *rest = rows[str(number)].split("\n")
        own = under(f"{number}.", tensors)
        try:
            if kind == "same":
                assert_same(own, results_of(eval(as_python(code), scope), leaves))
            elif kind == "alike":
                assert_alike(own["0"], eval(as_python(code), scope))
            else:
                check_layer(own, scope, leaves, code, *rest)
        except Exception as error:
            failures.append(f"{code}: {error!r}")
    assert rows
    assert not failures, "\n".join(failures)


def test_each_function_and_thin_layer_has_a_row():
    def text(pattern):
        return "".join(path.read_text() for path in ROOT.glob(pattern))

    by_name = re.findall(r"^inline .*?(\w+)\(", text("taper/ops/functions/*.h"), re.M)
    layers = text("taper/nn/thin_layer_list.h")
    classes = re.findall(r"^TAPER_LAYER\w*\(\s*(\w+)", layers, re.M)
    assert {"hardswish", "ELU"} < {*by_name, *classes}
    rows = text("tests/oracle/names/*.cpp")
    # The layers' rows reach the functions that those call.
    used = set(re.findall(r"\w+", rows + layers + text("taper/nn/losses.h")))
    assert set(by_name) <= used
    assert set(classes) <= set(re.findall(r"nn::(\w+)\(", rows))
