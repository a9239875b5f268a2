"""Gradients across the boundary, custom Functions, hooks and checkpoints."""

import pytest
import torch
from compare import assert_like_eager, compiled, leaf
from torch import nn, randn
from torch.autograd import Function
from torch.autograd.function import once_differentiable
from torch.utils.checkpoint import checkpoint

import taper


def test_derivatives_of_the_third_order():
    assert_like_eager(
        lambda x, w: ((x @ w).tanh() * x.sum(), w.sin()),
        lambda: (leaf(2, 3, dtype=torch.float64).exp(), leaf(3, 3, dtype=torch.float64)),
        order=3,
        tolerance=1e-10,
    )


def test_second_derivatives_agree_with_finite_differences():
    function = compiled(lambda x: x.softmax(0) * x)
    assert torch.autograd.gradgradcheck(function, [leaf(3, dtype=torch.float64)])


@pytest.mark.parametrize(
    "seed",
    [
        lambda: randn(5, 4, 3, 2).permute(3, 2, 1, 0),
        lambda: randn(5).expand(2, 3, 4, 5),
        lambda: randn(2, 3, 4, 5).contiguous(memory_format=torch.channels_last),
        lambda: randn(2, 3, 4, 11)[..., 1::2],
        lambda: randn(2, 3, 4, 5)._neg_view(),
    ],
    ids=["transposed", "broadcast", "channels last", "spaced", "negated"],
)
def test_a_gradient_may_come_in_any_layout(seed):
    def function(x):
        return x.flatten().sigmoid().view(x.shape)

    x, given = leaf(2, 3, 4, 5), seed()
    before = given.clone()
    actual, expected = (torch.autograd.grad(f(x), x, given) for f in (compiled(function), function))
    torch.testing.assert_close(actual, expected)
    assert torch.equal(given, before)


def test_an_unused_output_adds_nothing_to_the_gradient():
    x, y = torch.zeros(2, requires_grad=True), leaf(2)
    compiled(lambda x, y: (x * 2, x.sqrt() * y))(x, y)[0].sum().backward()
    assert x.grad.tolist() == [2, 2]
    assert y.grad is None


@pytest.mark.parametrize("size", [2, 1 << 15], ids=["small", "large"])
def test_only_the_inputs_that_are_asked_for_get_a_gradient(size):
    a, b, c = (leaf(size) for _ in range(3))
    function = compiled(lambda a, b, c: (a * b * c).sum())
    function(a, b, c).backward(inputs=[b])
    assert a.grad is None
    assert c.grad is None
    torch.testing.assert_close(b.grad, a * c)
    torch.testing.assert_close(torch.autograd.grad(function(a, b, c), [c, a]), (a * b, b * c))


def test_gradients_do_not_share_memory():
    a, b = leaf(3), leaf(3)
    function = compiled(torch.add)
    for _ in range(2):
        function(a, b).backward(torch.ones(3))
    a.grad.zero_()
    assert b.grad.tolist() == [2] * 3


def test_a_graph_is_freed_unless_it_is_retained():
    x = leaf(3)
    loss = compiled(lambda x: x.exp().sum())(x)
    loss.backward(retain_graph=True)
    loss.backward()
    torch.testing.assert_close(x.grad, 2 * x.exp())
    with pytest.raises(RuntimeError, match="second time"):
        loss.backward()


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_calls_without_gradients(mode):
    def function(x, state):
        return state.add_(x)[1:], x * 2

    with mode():
        assert_like_eager(function, lambda: (leaf(3), randn(3)), order=0)


def test_inference_mode_inside_the_graph():
    def function(x):
        with torch.inference_mode():
            constant = x * 2
        return constant, x + constant

    assert_like_eager(function, lambda: (leaf(3),))
    assert [y.is_inference() for y in compiled(function)(leaf(3))] == [True, False]


def test_a_write_through_data_to_a_saved_tensor_is_refused():
    def function(x):
        y = x.exp()
        y.data.mul_(2)
        return y

    y = compiled(function)(leaf(3))
    with pytest.raises(RuntimeError, match="modified by an in-place operation"):
        y.sum().backward()


def test_a_graph_may_switch_gradients_on_and_leave_them_so():
    def function(x):
        before = x * 2
        torch.set_grad_enabled(True)
        return before, x * 3

    x = leaf(2)
    with torch.no_grad():
        outputs = compiled(function)(x)
        assert torch.is_grad_enabled()
    assert [y.requires_grad for y in outputs] == [False, True]


class Cube(Function):
    """Its gradient is deliberately not that of its forward pass."""

    @staticmethod
    def forward(ctx, x, factor):
        ctx.save_for_backward(x)
        ctx.factor = factor
        return x**3

    @staticmethod
    def backward(ctx, grad):
        (x,) = ctx.saved_tensors
        return ctx.factor * grad * x.sin(), None


class Exponential(Function):
    @staticmethod
    def forward(ctx, x):
        result, positions = x.exp(), x.argmax()
        ctx.save_for_backward(result)
        ctx.mark_non_differentiable(positions)
        return result, positions

    @staticmethod
    def backward(ctx, grad, _):
        return 2 * grad * ctx.saved_tensors[0]


class HalveGradient(Function):
    @staticmethod
    def forward(ctx, x):
        return x

    @staticmethod
    def backward(ctx, grad):
        return grad / 2


class DoubleInPlace(Function):
    @staticmethod
    def forward(ctx, x):
        ctx.mark_dirty(x)
        x.mul_(2)
        return x

    @staticmethod
    def backward(ctx, grad):
        return grad * 5


@pytest.mark.parametrize(
    "function",
    [
        lambda x: Cube.apply(x * 2, 1.5),
        lambda x: Exponential.apply(x),
        lambda x: (HalveGradient.apply(x), HalveGradient.apply(x)[1:], x * x),
        lambda x: (lambda y: (y, HalveGradient.apply(y)))(x.sin()),
        lambda x: DoubleInPlace.apply(x.sin()).cos(),
    ],
    ids=["saves input", "saves output", "view of input", "view of output", "in place"],
)
def test_a_custom_function_keeps_its_gradient_to_the_second_order(function):
    assert_like_eager(function, lambda: (leaf(4),), order=2)


def test_a_custom_function_with_sizes_that_change():
    calls = [lambda n=n: (leaf(n, 2),) for n in (3, 5)]
    assert_like_eager(lambda x: Cube.apply(x, x.shape[0]), *calls, dynamic=True)


class OnceDifferentiable(Cube):
    backward = staticmethod(once_differentiable(Cube.backward))


class PartlyConstant(Cube):
    @staticmethod
    def backward(ctx, grad):
        (x,) = ctx.saved_tensors
        with torch.no_grad():
            constant = x.cos()
        return grad * x * constant, None


@pytest.mark.parametrize("function", [OnceDifferentiable, PartlyConstant])
def test_a_backward_that_switches_gradients_off_has_no_second_derivative(function):
    assert_like_eager(lambda x: function.apply(x, 2), lambda: (leaf(4),))
    x = leaf(4)
    y = compiled(lambda x: function.apply(x, 2))(x)
    with pytest.raises(taper.UnsupportedError, match="create_graph is unsupported"):
        torch.autograd.grad(y.sum(), x, create_graph=True)


def test_a_hook_sees_the_gradient_from_every_use():
    def function(x, scale):
        y = x.sin()
        before = y * y
        y.register_hook(lambda grad: grad * grad * scale)
        part = y[1:]
        part.register_hook(lambda grad: -grad)
        return before + y, y, part

    assert_like_eager(function, lambda: (leaf(4), randn(4)), order=2)


def test_hooks_on_inputs_and_outputs_run_in_pytorch():
    x, seen = leaf(2), []
    x.register_hook(lambda grad: seen.append(grad.tolist()))
    y = compiled(lambda x: x * 3)(x)
    y.register_hook(lambda grad: grad * 2)
    y.sum().backward()
    assert seen == [[6, 6]]


@pytest.mark.parametrize("reentrant", [False, True])
def test_a_checkpoint_inside_the_graph(reentrant):
    def function(layer, x):
        return checkpoint(lambda x: layer(x).tanh(), x * 2, use_reentrant=reentrant).sin()

    layer, x = nn.Linear(3, 3), leaf(2, 3)
    results = []
    for run in (function, compiled(function)):
        layer.zero_grad()
        run(layer, x).sum().backward()
        results.append([parameter.grad for parameter in layer.parameters()])
    torch.testing.assert_close(*results)


def test_second_derivatives_through_a_checkpoint():
    def function(x):
        return checkpoint(lambda x: (x.sin() * x, x.exp()), x, use_reentrant=False)

    assert_like_eager(function, lambda: (leaf(3),), order=2)


def test_forward_mode_is_left_to_pytorch():
    function, x = compiled(torch.sin, fallback=True), randn(3)
    function(x)
    forward_ad = torch.autograd.forward_ad
    with forward_ad.dual_level(), pytest.warns(taper.FallbackWarning, match="forward-mode"):
        tangent = forward_ad.unpack_dual(function(forward_ad.make_dual(x, torch.ones(3)))).tangent
    torch.testing.assert_close(tangent, x.cos())


def look_up(table, ids):
    return nn.functional.embedding(ids, table, sparse=True)


@pytest.mark.parametrize(
    "function",
    [
        look_up,
        lambda table, ids: nn.functional.embedding_bag(ids[None], table, sparse=True),
        lambda table, ids: table.gather(0, ids[:, None], sparse_grad=True),
        lambda table, ids: look_up(table * 2, ids),
        lambda table, ids: checkpoint(look_up, table, ids, use_reentrant=False),
    ],
    ids=["embedding", "bag", "gather", "computed table", "in a checkpoint"],
)
def test_a_sparse_gradient_stays_sparse(function):
    def loss(table, ids):
        return function(table, ids).sin().sum()

    table, ids = leaf(5, 3), torch.tensor([1, 1, 3])
    with pytest.warns(taper.FallbackWarning, match="sparse gradient"):
        (ours,) = torch.autograd.grad(compiled(loss, fallback=True)(table, ids), table)
    assert ours.is_sparse
    torch.testing.assert_close(ours, torch.autograd.grad(loss(table, ids), table)[0])


def test_a_sparse_lookup_without_a_gradient_is_compiled():
    assert_like_eager(look_up, lambda: (randn(5, 3), torch.tensor([1, 4])))
    with torch.no_grad():
        assert_like_eager(look_up, lambda: (leaf(5, 3), torch.tensor([1, 4])), order=0)
