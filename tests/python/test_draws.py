"""Random operators, wherever PyTorch goes back to an earlier state of its generator."""

import functools
import warnings

import pytest
import torch
import torch.nn.functional as F  # noqa: N812
from compare import compiled, leaf
from torch.utils.checkpoint import checkpoint

import taper


def drop(x):
    """Its gradient is its result."""
    return F.dropout(F.dropout(x.exp(), 0.25), 0.2)


def drop_with_fallback(x):
    return drop(x) * torch.ones(1).chalf().real.float()


def checkpointed(function, reentrant):
    return lambda x: checkpoint(function, x, use_reentrant=reentrant)


def result_with_right_gradient(function):
    torch.manual_seed(1)
    x = leaf(2000)
    y = function(x)
    state = torch.get_rng_state()
    y.sum().backward()
    assert torch.equal(torch.get_rng_state(), state)
    assert 0.55 < (y != 0).float().mean() < 0.65
    torch.testing.assert_close(x.grad, y)
    return y


@pytest.mark.parametrize("reentrant", [False, True])
def test_a_checkpoint_changes_neither_the_mask_nor_its_gradient(reentrant):
    around = checkpointed(compiled(drop), reentrant)
    inside = compiled(checkpointed(drop, reentrant))
    functions = [around, checkpointed(around, True), checkpointed(around, False), inside]
    results = [result_with_right_gradient(function) for function in functions]
    torch.testing.assert_close(results, [result_with_right_gradient(compiled(drop))] * 4)


@torch.compiler.allow_in_graph
def untraced_copy(x):
    """Under `vmap`, it leaves the whole graph to PyTorch."""
    return x.clone()


def in_whole_graph(x):
    y = checkpoint(drop, x, use_reentrant=False)
    return torch.vmap(untraced_copy)(y)


@pytest.mark.parametrize(
    "function",
    [
        checkpointed(drop_with_fallback, False),
        checkpointed(drop_with_fallback, True),
        checkpointed(checkpointed(drop_with_fallback, False), False),
        in_whole_graph,
    ],
    ids=["plain", "reentrant", "nested", "whole graph"],
)
def test_a_checkpoint_that_pytorch_runs_keeps_its_mask(function):
    with pytest.warns(taper.FallbackWarning):
        result_with_right_gradient(compiled(function, fallback=True))


@pytest.mark.parametrize("reentrant", [False, True])
def test_a_checkpoint_around_several_parts(reentrant):
    def function(x):
        return F.dropout(drop_with_fallback(x), 0.01)

    with pytest.warns(taper.FallbackWarning):
        result_with_right_gradient(checkpointed(compiled(function, fallback=True), reentrant))


def split_by_gradients(x):
    y = F.dropout(x.exp(), 0.25)
    return F.dropout(y.as_strided_scatter(y[:0], [0], [1]), 0.2)


def whole_with_gradients(x):
    y = drop(x)
    return torch.vmap(untraced_copy)(y) if y.requires_grad else y


@pytest.mark.parametrize("function", [split_by_gradients, whole_with_gradients])
def test_a_mask_that_cannot_be_drawn_again_is_refused(function):
    run = checkpointed(compiled(function, fallback=True), True)
    with warnings.catch_warnings(action="ignore", category=taper.FallbackWarning):
        y = run(leaf(2000))
        with pytest.raises(taper.UnsupportedError, match="other random numbers"):
            y.sum().backward()


def repeats(draw, x):
    """Pairs of equal draws, with the generator's state restored in each of PyTorch's ways."""
    state = torch.get_rng_state()
    first = draw(x)
    torch.set_rng_state(state)
    second = draw(x)
    with torch.random.fork_rng():
        third = draw(x)
    fourth = draw(x)
    torch.manual_seed(3)
    fifth = draw(x)
    torch.manual_seed(3)
    return torch.stack([first, second, third, fourth, fifth, draw(x)])


@pytest.mark.parametrize(
    "make",
    [
        lambda: functools.partial(repeats, compiled(lambda x: torch.rand_like(x))),
        lambda: compiled(lambda x: repeats(torch.rand_like, x), fallback=True, fullgraph=False),
    ],
    ids=["outside", "inside"],
)
def test_draws_follow_the_state_of_the_generator(make):
    with warnings.catch_warnings(action="ignore", category=taper.FallbackWarning):
        draws = make()(torch.empty(20))
    assert torch.equal(draws[::2], draws[1::2])
    assert len(draws.unique()) == 60
