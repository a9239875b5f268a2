"""Gradients inside a graph, nested compile regions, `map` and `flex_attention`."""

import pytest
import torch
from compare import assert_like_eager, compiled, leaf
from test_fallback import falls_back, reverse
from torch import nn, randn
from torch._higher_order_ops import map as map_rows
from torch.nn.attention.flex_attention import AuxRequest, create_block_mask, flex_attention

traces_autograd = torch._dynamo.config.patch(trace_autograd_ops=True)


@traces_autograd
def test_a_loss_on_forces_trains_the_potential():
    potential = nn.Sequential(nn.Linear(3, 8), nn.SiLU(), nn.Linear(8, 8), nn.Tanh())

    def forces(potential, positions):
        energy = potential(positions).square().sum()
        return energy, -torch.autograd.grad(energy, positions, create_graph=True)[0]

    calls = [lambda n=n: (potential, leaf(n, 3)) for n in (5, 9)]
    assert_like_eager(forces, *calls, dynamic=True)


@traces_autograd
def test_a_backward_pass_inside_the_function():
    def step(weight, x):
        loss = (x @ weight).sin().sum()
        loss.backward()
        return loss.detach()

    weight, x = leaf(3, 2), randn(4, 3)
    twin = weight.detach().requires_grad_()
    for _ in range(2):
        torch.testing.assert_close(compiled(step)(weight, x), step(twin, x))
        torch.testing.assert_close(weight.grad, twin.grad)


def test_nested_compile_regions():
    @torch.compiler.nested_compile_region
    def block(x, weight):
        return (x @ weight).tanh() + x

    def function(x, first, second):
        return block(block(x, first), second).sum(0)

    calls = [lambda n=n: (leaf(n, 4), leaf(4, 4), leaf(4, 4)) for n in (3, 6)]
    assert_like_eager(function, *calls, order=2, dynamic=True)


def test_a_fallback_in_a_region_costs_only_its_call():
    @torch.compiler.nested_compile_region
    def block(x):
        return reverse(x.sin())

    def function(x):
        return block(block(x))

    falls_back(function, lambda: (leaf(4),), mentions="reverse")
    run, x = compiled(function, fallback=True), leaf(4)
    run(x)
    with torch.profiler.profile() as profile:
        run(x)
    assert "aten::sin" not in {event.name for event in profile.events()}


def mapped(rows, scales, weight):
    def body(pair, weight):
        return (pair[0] @ weight).sin() * pair[1], pair[0].sum()

    return map_rows(body, [rows, scales], weight)


def test_map():
    calls = [lambda n=n: (leaf(n, 4), leaf(n), leaf(4, 2)) for n in (3, 5)]
    assert_like_eager(mapped, *calls, dynamic=True)


def test_a_long_map_is_not_unrolled():
    falls_back(mapped, lambda: (randn(65, 4), randn(65), randn(4, 2)), mentions="map over more")


@pytest.mark.filterwarnings("ignore:flex_attention called without")
def test_flex_attention():
    slopes, table = randn(4), randn(2, 32)
    documents = torch.arange(32) // 5

    def score_mod(score, batch, head, query, key):
        return score.tanh() + slopes[head] * (query - key) + table[1, key] * batch

    def mask_mod(batch, head, query, key):
        return (query > key) & (documents[query] == documents[key])  # It masks some rows whole.

    def attend(query, key, value, mask):
        request = AuxRequest(lse=True)
        heads = (tensor.transpose(1, 2) for tensor in (query, key, value))
        result, aux = flex_attention(*heads, score_mod, mask, enable_gqa=True, return_aux=request)
        return result, aux.lse

    run = compiled(attend)
    for length in (7, 12, 20):
        mask = create_block_mask(mask_mod, None, None, length, length, device="cpu")
        inputs = randn(2, length, 4, 8), randn(2, length, 2, 8), randn(2, length, 2, 6), mask
        torch.testing.assert_close(run(*inputs), attend(*inputs), check_stride=True)
