"""Hooks on what is saved for a backward pass, and checkpoints around compiled calls."""

import gc
import weakref
from unittest import mock

import pytest
import torch
from compare import assert_like_eager, compiled, gradients, leaf
from torch import nn, randn
from torch.autograd.graph import save_on_cpu, saved_tensors_hooks
from torch.utils.checkpoint import checkpoint


def block(x, w):
    return ((x @ w).tanh() @ w.t()).exp()


def derivatives(outputs, inputs):
    """Of the second order, and twice of the first."""
    first = gradients([outputs], inputs, create_graph=True)
    return first, gradients(first, inputs, retain_graph=True), gradients([outputs], inputs)


def same(x):
    return x


HOOKS = {
    "as it is": lambda: saved_tensors_hooks(torch.Tensor.detach, same),
    "on the CPU": save_on_cpu,
    "as lists": lambda: saved_tensors_hooks(torch.Tensor.tolist, torch.tensor),
    "widened": lambda: saved_tensors_hooks(lambda x: x.detach().double(), same),
    "transposed": lambda: saved_tensors_hooks(lambda x: x.detach().t().contiguous(), torch.t),
}


@pytest.mark.parametrize(
    "view", [lambda x: x[1:4, 2:], lambda x: x[1, 2:].expand(3, 4)], ids=["gaps", "broadcast"]
)
def test_hooks_may_give_a_value_back_in_any_form(view):
    x, w, run = leaf(5, 6), leaf(4, 2), compiled(block)
    expected = derivatives(block(view(x), w), [x, w])
    for name, hooks in HOOKS.items():
        with hooks():
            actual = derivatives(run(view(x), w), [x, w])
        torch.testing.assert_close(actual, expected, rtol=1e-4, atol=1e-4, msg=name)


def test_the_backward_pass_reads_only_what_the_hooks_give():
    x, w, seen = leaf(3, 4), nn.Parameter(randn(4, 2)), []
    expected = gradients([block(x, w)], [x, w])

    def pack(tensor):
        seen.append(tensor)
        return tensor.clone()

    with saved_tensors_hooks(pack, same):
        y = compiled(block)(x, w)
    assert any(tensor is w for tensor in seen)
    assert any(tensor.shape == (3, 2) for tensor in seen)
    for tensor in [*seen, x, w, y]:
        tensor.detach().fill_(torch.nan)
    torch.testing.assert_close(gradients([y], [x, w]), expected)


def test_an_unpack_hook_must_keep_the_sizes():
    with saved_tensors_hooks(torch.Tensor.detach, lambda x: x[1:]):
        y = compiled(torch.sin)(leaf(3))
    with pytest.raises(RuntimeError, match=r"sizes \[2\] for one of sizes \[3\]"):
        y.sum().backward()


@pytest.mark.parametrize("context", [save_on_cpu, HOOKS["as lists"]])
def test_hooks_with_writes_and_views(context):
    def function(x, y):
        z = x.mul_(y).exp()
        return z, z[1:], x[0]

    with context():
        assert_like_eager(function, lambda: (leaf(3).clone(), leaf(3)), order=2)


def checkpointed(function):
    return lambda *inputs: checkpoint(function, *inputs, use_reentrant=False)


@pytest.mark.parametrize("keep", [checkpointed, HOOKS["as lists"]()])
def test_nothing_else_holds_what_has_been_given_up(keep):
    """Taper's hold on the memory of an input shows in the life of its storage."""
    x, storages, run = leaf(3), [], compiled(torch.sin)

    def function(x):
        y = x * 2
        storages.append(weakref.ref(y.untyped_storage()))
        return run(y)

    function(x)
    if keep is checkpointed:
        y = keep(function)(x)
    else:
        with keep:
            y = function(x)
    gc.collect()
    assert storages[1]() is None
    y.sum().backward(retain_graph=True)
    assert all(storage() is None for storage in storages[1:])
    torch.testing.assert_close(x.grad, 2 * (2 * x).cos())


def test_derivatives_through_a_checkpoint():
    x, w, run = leaf(3, 4), leaf(4, 2), compiled(block)

    def twice(function):
        return lambda x, w: function(function(x, w).sin(), w)

    def with_forces(function):
        return lambda x, w: gradients([function(x, w)], [x], create_graph=True)[0]

    for wrap in (twice, with_forces, checkpointed):
        actual = derivatives(checkpointed(wrap(run))(x, w), [x, w])
        expected = derivatives(wrap(block)(x, w), [x, w])
        torch.testing.assert_close(actual, expected, rtol=1e-3, atol=1e-3)


def test_sizes_may_become_dynamic_before_a_checkpoint_runs_again():
    def function(a, b, c):
        rows = c.shape[0]
        return (a.view(rows, -1).exp() / rows * b).sin() - c * c

    run = checkpointed(compiled(function))
    calls = [[leaf(rows, 3) for _ in range(3)] for rows in (2, 4, 5)]
    outputs = [run(*inputs) for inputs in calls]
    for inputs, y in zip(calls, outputs, strict=True):
        torch.testing.assert_close(gradients([y], inputs), gradients([function(*inputs)], inputs))


def test_a_checkpoint_that_does_something_else_the_second_time_is_refused():
    run, x = compiled(torch.sin), leaf(4)
    size = mock.Mock(side_effect=[2, 3])
    y = checkpointed(lambda x: run(x[: size()]))(x)
    with pytest.raises(RuntimeError, match="other compiled calls"):
        y.sum().backward()


def test_a_write_to_a_saved_output_in_a_checkpoint_is_refused():
    run = compiled(torch.exp)
    y = checkpointed(lambda x: run(x).add_(1).sin())(leaf(3))
    with pytest.raises(RuntimeError, match="modified by an inplace"):
        y.sum().backward()
