"""Sizes and numbers that change between calls or depend on data."""

import math

import numpy as np
import pytest
import torch
import torch.nn.functional as F  # noqa: N812
from compare import assert_like_eager, compiled, leaf
from torch import nn, randn

import taper


def rows(*counts, width=3):
    return [lambda count=count: (leaf(count, width),) for count in counts]


@pytest.fixture
def programs(monkeypatch):
    """Each of Taper's programs, as it is made."""
    made = []

    def make(*arguments):
        made.append(taper._native.CompiledGraph(*arguments))
        return made[-1]

    monkeypatch.setattr(taper._plan, "CompiledGraph", make)
    return made


def test_one_program_serves_every_size(programs):
    def function(x, y):
        return (x @ y.t()).softmax(-1).view(-1) / x.shape[0]

    calls = [lambda n=n: (leaf(n, 4), leaf(n + 1, 4)) for n in (5, 9, 2, 17)]
    assert_like_eager(function, *calls, dynamic=True)
    assert [program.compile_count() for program in programs] == [1]


def test_a_size_becomes_dynamic_once_it_has_changed(programs):
    assert_like_eager(lambda x: x.cumsum(0), *rows(4, 6, 7, 30))
    assert [program.compile_count() for program in programs] == [1, 1]


def test_arithmetic_on_sizes_is_pythons():
    def function(x):
        n = x.shape[0]
        padded = F.pad(x, (0, 0, -n % 4, (3 - n) // 2 + n))
        return padded * n**-0.5, x[: math.ceil(n / 3)] + max(n, 6), x.numel() - 1, n / 4, x.shape

    assert_like_eager(function, *rows(5, 8, 11), dynamic=True)


def test_slices_and_broadcasts_follow_each_size():
    assert_like_eager(
        lambda x: (x[3:8] * 2, x[-6:].sum(0), x.squeeze(0) + 1), *rows(12, 7, 2, 1, 0), dynamic=True
    )


def test_sizes_computed_inside_a_function_of_pytorchs():
    def function(weight, x):
        unused = dict.fromkeys(["in_proj_bias", "bias_k", "bias_v", "out_proj_bias"])
        return F.multi_head_attention_forward(
            *(x, x, x, 8, 2, weight),
            **unused,
            add_zero_attn=False,
            dropout_p=0.0,
            out_proj_weight=weight[:8],
        )

    calls = [lambda n=n: (leaf(24, 8) / 4, leaf(n, n - 2, 8)) for n in (5, 7)]
    assert_like_eager(function, *calls, dynamic=True)


def test_numbers_are_arguments_not_constants(programs):
    def function(x, bound, shift):
        return F.leaky_relu(x * bound, bound).clamp(max=2 * bound) + shift

    calls = [lambda n=n: (leaf(9), 0.3 * n, 3 - 2 * n) for n in range(1, 6)]
    assert_like_eager(function, *calls)
    assert sum(program.compile_count() for program in programs) <= 3


def test_sizes_and_numbers_from_data():
    def function(x):
        kept = x[x > 0]
        count = (x < 0).sum().item()
        return kept.exp(), x.new_ones(count + 1) * kept.shape[0], x.nonzero(), count

    assert_like_eager(function, *rows(4, 4), lambda: (-leaf(4, 3).abs(),))


def test_a_check_of_data_is_made_on_every_call():
    def function(x, count):
        n = count.item()
        torch._check(n >= 2)
        torch._check(n <= x.shape[0])
        return x[:n] * 2

    run, x = compiled(function), randn(6)
    assert torch.equal(run(x, torch.tensor(3)), x[:3] * 2)
    with pytest.raises(RuntimeError, match=r"check|assert"):
        run(x, torch.tensor(1))


def test_cond():
    def function(x, w):
        return torch.cond(x.sum() > 0, lambda x: (x * w).sin(), lambda x: x.exp(), (x,))

    assert_like_eager(function, lambda: (leaf(3) + 5, leaf(3)), lambda: (leaf(3) - 5, leaf(3)))


def test_while_loop():
    def function(x):
        return torch.while_loop(lambda n, x: x.sum() < 50, lambda n, x: (n + 1, x * 2), (0, x))

    run = compiled(function)
    for start, steps in [(1.0, 5), (7.0, 2), (40.0, 0)]:
        count, x = run(torch.full((2,), start))
        assert (count, x.tolist()) == (steps, [start * 2**steps] * 2)


@pytest.mark.parametrize(
    ("function", "good", "bad", "error"),
    [
        (lambda i: torch.arange(5.0)[i], -5, 5, IndexError),
        (lambda i: F.embedding(i, torch.ones(5, 2)), 4, -1, IndexError),
        (lambda i: 7 // i + 7 % i, -2, 0, RuntimeError),
    ],
    ids=["index", "embedding", "division"],
)
def test_bad_values_raise_and_spoil_nothing(function, good, bad, error):
    run, values = compiled(function), torch.full((100_000,), good)
    run(values)
    with pytest.raises(error) as raised:
        run(torch.cat([values[1:], torch.tensor([bad])]))
    assert not isinstance(raised.value, taper.UnsupportedError)
    assert torch.equal(run(values), function(values))


def test_special_values_and_narrow_types_are_exact():
    def function(x, small):
        wide = x.bfloat16() + 300
        rounded = (wide - 300, x.half().float() - x)
        return 0 - x, x * 0, x - x, 1 - x, x.relu(), *rounded, (small * 5).long(), small // -3

    x = torch.tensor([math.nan, math.inf, -0.0, 0.0, 0.7, -1.3]).repeat(7)
    small = torch.tensor([-128, -7, 7, 100], dtype=torch.int8).repeat(11)
    for actual, expected in zip(compiled(function)(x, small), function(x, small), strict=True):
        torch.testing.assert_close(actual, expected, rtol=0, atol=0, equal_nan=True)
        assert torch.equal(actual.nan_to_num().signbit(), expected.nan_to_num().signbit())


def test_indexed_assignments():
    def function(x):
        y = x * 1
        y[0] = 1.5
        y[:, 1] = x[:, 2]
        y[y > 1] = x.shape[0]
        y[[0, 1], [1, 2]] += 1
        return y

    assert_like_eager(function, *rows(4, 6), dynamic=True)


def test_numpy_code():
    assert_like_eager(lambda x: torch.from_numpy(np.sin(x.numpy()) + 1), lambda: (randn(3),))


def test_empty_tensors():
    def function(x, y):
        return torch.cat([x, y], 1), x.sum(1), x.mean(1), x * 2, x.t()

    assert_like_eager(function, lambda: (leaf(3, 0), leaf(3, 2)))


def test_random_numbers_follow_pytorchs_seed():
    function = compiled(lambda x: torch.stack([torch.rand_like(x), torch.rand_like(x)]))
    draws = []
    for _ in range(2):
        torch.manual_seed(7)
        draws.append(torch.cat([function(torch.empty(50)), function(torch.empty(50))]))
    assert torch.equal(*draws)
    assert len(draws[0].unique()) == 200


def test_a_graph_that_draws_nothing_leaves_the_generator_alone():
    x, state = randn(3), torch.get_rng_state()
    compiled(lambda x: F.dropout(x, training=False) + 1)(x)
    assert torch.equal(torch.get_rng_state(), state)


@pytest.mark.parametrize("dtype", [torch.float64, torch.float16])
def test_the_default_dtype(dtype):
    def function(x, n):
        made = torch.full((2,), 0.1) + x, torch.arange(0.5, 2), torch.tensor(0.1) * 3
        ends = torch.linspace(x[0].float() * 0, 1, 3)
        compared = n > 2048.5, n * 2**13 + 1 == 2.0**24, torch.isin(n, 2048.0)
        return *made, ends, *compared, n / 3, x * (n * 0.1), torch.where(n > 2048, 0.1, 0.2)

    torch.set_default_dtype(dtype)
    try:
        assert_like_eager(function, lambda: (randn(2), torch.tensor([2048, 2049])), tolerance=0)
        with pytest.warns(taper.FallbackWarning, match="ldexp"):
            assert_like_eager(lambda n: n.ldexp(n), lambda: (torch.arange(3),), fallback=True)
    finally:
        torch.set_default_dtype(torch.float32)


def test_autocast_outside_and_inside_the_graph():
    def function(layer, x):
        y = F.layer_norm(layer(x).relu(), (8,))
        with torch.autocast("cpu", enabled=False):
            exact = x @ x.t()
        return y, exact, torch.tensordot(x, x, ([1], [1])), F.mse_loss(y, x)

    def inside(layer, x):
        with torch.autocast("cpu", torch.float16):
            return function(layer, x)

    def build():
        return nn.Linear(8, 8), leaf(4, 8)

    assert_like_eager(inside, build, tolerance=1e-2)
    with torch.autocast("cpu"):
        assert_like_eager(function, build, order=0, tolerance=3e-2)
