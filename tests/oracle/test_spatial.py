"""Compares convolution, pooling and normalization with PyTorch's, over random settings."""

import os
import random

import pytest
import torch
from torch import nn
from torch.nn import functional

CALLS = int(os.environ.get("TAPER_SPATIAL_CALLS", "18"))  # Of each kind.
TOLERANCES = {torch.float32: 1e-4, torch.float64: 1e-10}


def draw(low, high, count):
    return [random.randint(low, high) for _ in range(count)]


def coin():
    return random.random() < 0.5


# Each of these gives the sizes of the operands other than the input, the input's channels, and
# PyTorch's keyword arguments.


def conv(rank):
    groups, inputs, outputs = random.randint(1, 3), *random.choices([1, 2, 3, 17], k=2)
    sizes = {"weight": [groups * outputs, inputs, *draw(1, 3, rank)]}
    if coin():
        sizes["bias"] = [groups * outputs]
    lists = {"stride": draw(1, 3, rank), "padding": draw(0, 3, rank), "dilation": draw(1, 3, rank)}
    if random.random() < 0.2:
        lists |= {"stride": 1, "padding": "same"}
    return sizes, groups * inputs, lists | {"groups": groups}


def conv_transpose(rank):
    sizes, channels, settings = conv(rank)
    sizes["weight"][:2] = channels, sizes["weight"][0] // settings["groups"]
    settings |= {"stride": draw(1, 3, rank), "padding": draw(0, 2, rank)}
    limits = map(max, settings["stride"], settings["dilation"])
    return sizes, channels, settings | {"output_padding": [random.randrange(n) for n in limits]}


def window(rank):
    kernel = draw(1, 4, rank)
    padding = [random.randint(0, size // 2) for size in kernel]
    stride = draw(1, 3, rank)
    return {"kernel_size": kernel, "stride": stride, "padding": padding, "ceil_mode": coin()}


def max_pool(rank):
    return {}, 3, window(rank) | {"dilation": draw(1, 2, rank)}


def avg_pool(rank):
    divisor = {"divisor_override": 5} if rank > 1 and random.random() < 0.2 else {}
    return {}, 3, window(rank) | {"count_include_pad": coin()} | divisor


def adaptive_avg_pool(rank):
    return {}, 3, {"output_size": draw(1, 6, rank)}


def adaptive_max_pool(rank):
    return adaptive_avg_pool(rank)


def group_norm(_rank):
    sizes = {name: [6] for name in ("weight", "bias") if coin()}
    return sizes, 6, {"num_groups": random.choice([1, 2, 3])}


def random_call(kind, index):
    """The driver's inputs and PyTorch's results, or None if PyTorch refuses the settings."""
    rank, dtype = 1 + index % 3, list(TOLERANCES)[index % 2]
    sizes, channels, settings = kind(rank)
    batch = draw(1, 3, 1) if kind is group_norm or random.random() < 0.8 else []
    sizes["x"] = [*batch, channels, *draw(1, 9, rank)]
    operands = {name: torch.randn(shape).double() for name, shape in sizes.items()}
    if kind in (max_pool, adaptive_max_pool):
        operands["x"].round_()  # Makes ties.
    others = {name: tensor.requires_grad_() for name, tensor in operands.items()}
    function = getattr(functional, kind.__name__ + ("" if kind is group_norm else f"{rank}d"))
    try:
        y = function(others.pop("x"), **others, **settings)
    except RuntimeError:
        return None
    # For a window of nothing but padding, PyTorch writes a gradient out of bounds.
    if y.numel() == 0 or y.isinf().any():
        return None
    tangent = torch.randn(y.shape).double()
    y.backward(tangent)

    if settings.get("padding") == "same":
        settings |= {"padding": 0, "same": True}
    settings |= {"rank": rank, "compiled": index % 5 == 0}
    settings |= {f"{name}_channels_last": coin() for name in operands if len(sizes[name]) > 1}
    inputs = {n: t.detach().to(dtype) for n, t in (operands | {"tangent": tangent}).items()}
    results = {name: tensor.grad for name, tensor in operands.items()} | {"y": y.detach()}
    return inputs, settings, {name: tensor.to(dtype) for name, tensor in results.items()}


@pytest.mark.filterwarnings("ignore:Using padding='same'")
@pytest.mark.parametrize(
    "kind",
    [conv, conv_transpose, max_pool, avg_pool, adaptive_avg_pool, adaptive_max_pool, group_norm],
)
def test_values_and_gradients_are_the_same(taper, kind):
    random.seed(0)
    torch.manual_seed(0)
    calls: list = []
    while len(calls) < CALLS:
        if call := random_call(kind, len(calls)):
            calls.append(call)
    tensors = {
        f"{index}.{name}": torch.as_tensor(value)
        for index, (inputs, settings, _) in enumerate(calls)
        for name, value in (inputs | settings).items()
    }

    actual = taper("call_spatial_operators", tensors, kind=kind.__name__, count=CALLS)
    for index, (inputs, settings, results) in enumerate(calls):
        for name, expected in results.items():
            where = f"{name} for {list(inputs['x'].shape)} and {settings}"
            tolerance = TOLERANCES[expected.dtype]
            torch.testing.assert_close(
                {where: actual[f"{index}.{name}"]},
                {where: expected},
                rtol=tolerance,
                atol=tolerance,
            )


def test_a_convolutional_network_trains_to_the_same_state(taper):
    torch.manual_seed(0)
    model = nn.Sequential(
        nn.Conv2d(3, 8, 3, padding=1, bias=False),
        nn.BatchNorm2d(8),
        nn.ReLU(),
        nn.MaxPool2d(2),
        nn.ConvTranspose2d(8, 4, 2, stride=2),
        nn.GroupNorm(2, 4),
        nn.RMSNorm(8),
        nn.AdaptiveAvgPool2d(3),
    )
    images = torch.randn(3, 4, 3, 8, 8)
    actual = taper("train_conv_net", model.state_dict() | {"images": images})

    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for batch in images:
        optimizer.zero_grad()
        model(batch).sin().mean().backward()
        optimizer.step()
    torch.testing.assert_close(actual, model.state_dict() | {"output": model.eval()(images[0])})
