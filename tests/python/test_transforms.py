"""`vmap` and `torch.func` inside a compiled function, and batched gradients from outside."""

import pytest
import torch
from torch import func

import taper
from tests.python.compare import assert_like_eager, compiled, leaf


def energy(x):
    return (x.tanh() * x.softmax(-1)).exp().prod(-1).sum()


def attend(x):
    at = torch.arange(x.shape[-2])
    mask = torch.vmap(torch.vmap(lambda q, k: q >= k, (None, 0)), (0, None))(at, at)
    return torch.nn.functional.scaled_dot_product_attention(x, x, x, mask)


def pulled_back_later(x):
    y, pull_back = func.vjp(torch.exp, x)
    return pull_back(y * x)


FUNCTIONS = {
    "mask": attend,
    "vmap": torch.vmap(lambda row: row @ row, in_dims=1),
    "grad": func.grad(energy),
    "vjp": pulled_back_later,
    "jvp": lambda x: func.jvp(energy, (x,), (x * 2,)),
    "vmap of jacrev": torch.vmap(func.jacrev(energy)),
    "jacrev twice": func.jacrev(func.jacrev(lambda x: x.sin().exp().sum())),
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_transform_compiles_with_its_gradients(name):
    assert_like_eager(lambda x: FUNCTIONS[name](x * 2), lambda: (leaf(3, 2),), tolerance=1e-4)


def test_forward_mode_over_constants_falls_back_for_that_call_only():
    function = func.hessian(lambda x: x.sin().exp().sum())
    with pytest.warns(taper.FallbackWarning, match="between compiled parts"):
        assert_like_eager(lambda x: function(x * 2), lambda: (leaf(3),), fallback=True)


def test_a_transform_follows_dynamic_sizes():
    builders = [lambda: (leaf(3, 2),), lambda: (leaf(5, 4),)]
    assert_like_eager(torch.vmap(func.grad(energy)), *builders, dynamic=True)


def test_a_transform_runs_without_gradients():
    x = leaf(3, 2)
    with torch.no_grad():
        torch.testing.assert_close(compiled(func.grad(energy))(x), func.grad(energy)(x))


def test_per_sample_gradients_of_a_module():
    model = torch.nn.Sequential(torch.nn.Linear(2, 4), torch.nn.ReLU(), torch.nn.Linear(4, 1))
    per_sample = torch.vmap(
        func.grad(lambda weights, x: func.functional_call(model, weights, x).square().sum()),
        in_dims=(None, 0),
    )
    arguments = dict(model.named_parameters()), torch.randn(5, 2)
    torch.testing.assert_close(compiled(per_sample)(*arguments), per_sample(*arguments))


@pytest.mark.parametrize("create_graph", [False, True])
def test_a_batch_of_gradients_comes_from_outside(create_graph):
    def derivatives(function):
        hessian = torch.autograd.functional.hessian(function, x, create_graph, vectorize=True)
        return hessian, torch.autograd.grad(hessian.sum(), x) if create_graph else None

    x = leaf(3, 2, dtype=torch.float64)
    torch.testing.assert_close(derivatives(compiled(energy)), derivatives(energy))


def test_a_batch_of_gradients_needs_no_retained_graph():
    def rows(function):
        return torch.autograd.grad(function(x), x, torch.eye(3), is_grads_batched=True)

    x = leaf(3)
    torch.testing.assert_close(rows(compiled(lambda x: x.exp())), rows(torch.exp))
