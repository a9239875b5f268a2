"""What Taper lacks runs in PyTorch, or is refused."""

import warnings

import pytest
import torch
from compare import assert_like_eager, compiled, leaf
from torch import Tensor, randn
from torch.nn.attention import SDPBackend, sdpa_kernel

import taper


@torch.library.custom_op("tests::reverse", mutates_args=())
def reverse(x: Tensor) -> Tensor:
    return x.flip(0)


reverse.register_fake(torch.empty_like)
reverse.register_autograd(lambda _, grad: grad.flip(0))


@torch.library.custom_op("tests::negate_", mutates_args=["x"])
def negate_(x: Tensor) -> None:
    x.neg_()


def falls_back(function, *builders, mentions, **settings):
    with pytest.warns(taper.FallbackWarning, match=mentions):
        assert_like_eager(function, *builders, fallback=True, **settings)


def test_only_the_missing_operator_runs_in_pytorch():
    def function(x):
        values, positions = x.sin().max(1)
        return reverse(values).exp() + positions, x.cos()

    falls_back(function, lambda: (leaf(4, 3),), mentions="tests.reverse", order=2)
    run, x = compiled(function, fallback=True), randn(4, 3)
    run(x)
    with torch.profiler.profile() as profile:
        run(x)
    names = {event.name for event in profile.events()}
    assert "aten::flip" in names
    assert names.isdisjoint(["aten::sin", "aten::max", "aten::exp", "aten::cos"])


def test_each_missing_operator_is_reported_once_with_its_line():
    def first(x):
        return reverse(reverse(x) + 1)

    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", taper.FallbackWarning)
        for function in (first, first, lambda x: reverse(x * 2)):
            compiled(function, fallback=True)(randn(3))
    (message,) = [str(w.message) for w in caught if w.category is taper.FallbackWarning]
    assert f"tests.reverse.default at {__file__}:{first.__code__.co_firstlineno + 1}" in message


def test_without_fallback_one_error_lists_everything():
    def function(x):
        negate_(x)
        return reverse(x)

    x = torch.ones(3)
    with pytest.raises(Exception, match=r"(?s)unsupported.*tests\.negate_.*tests\.reverse"):
        compiled(function)(x)
    assert x.tolist() == [1, 1, 1]


def loop(x):
    return torch.while_loop(lambda i, x: i < 2, lambda i, x: (i + 1, x.sin()), (torch.tensor(0), x))


def sample(x):
    return torch.nn.functional.grid_sample(x.half(), x.half(), align_corners=False)


def scatter(x):
    return x.sin().as_strided_scatter(x[0, 0, 0], [2], [1])


@pytest.mark.parametrize(
    ("function", "name"),
    [
        (loop, "torch.while_loop with a gradient"),
        (sample, "torch.nn.functional.grid_sample of torch.float16"),
        (scatter, "Tensor.as_strided_scatter with gradients enabled"),
    ],
)
def test_a_report_names_what_the_user_wrote_and_their_line(function, name):
    line = function.__code__.co_firstlineno + 1
    with pytest.raises(Exception, match=f"Taper:\n  {name} at {__file__}:{line}\n"):
        compiled(function)(leaf(1, 2, 2, 2))


def test_writes_and_views_cross_a_split():
    def function(x):
        y = x * 2
        row = y[0]
        negate_(y[:, 1])
        x.add_(row)
        row.mul_(x[1])
        return y, row

    falls_back(function, lambda: (randn(3, 4),), mentions="negate_")


def test_gradients_of_views_cross_a_split():
    def function(x):
        y = x * 2
        row, column = y[0], y[:, 1]
        scale = reverse(x[1])
        row.mul_(scale)
        y.t_()
        return column.sin(), y + 1

    falls_back(function, lambda: (leaf(3, 4),), mentions="reverse", order=2)


def test_sizes_and_grad_modes_cross_a_split():
    def function(x):
        y = torch.cat([x, x]).sin()
        with torch.no_grad():
            constant = reverse(y * 2) + 1
        return (y * constant).view(2, x.shape[0], -1), y.shape

    calls = [lambda n=n: (leaf(n, 3),) for n in (4, 7)]
    falls_back(function, *calls, mentions="reverse", dynamic=True)


def test_a_negated_view_stays_in_pytorch():
    def function(x):
        mirrored = torch.fft.rfft(x.tanh()).conj()
        return mirrored.imag * 2, mirrored.abs().log1p()

    falls_back(function, lambda: (leaf(8),), mentions="negated view")


def test_an_operator_without_a_rule_for_a_dtype_stays_in_pytorch():
    def function(x, u):
        return torch.complex(x, x).logcumsumexp(0).exp(), u == 1

    build = lambda: (leaf(8), torch.ones(2, dtype=torch.uint16))  # noqa: E731
    falls_back(function, build, mentions="with the dtype complex64")


def test_what_taper_would_answer_otherwise_stays_in_pytorch():
    falls_back(
        lambda x, y: x.as_strided_scatter(y, [2], [2]),
        lambda: (leaf(5), leaf(2)),
        mentions="as_strided_scatter",
    )
    falls_back(lambda x: x.kthvalue(9), lambda: (torch.randint(3, (4, 20)),), mentions="kthvalue")


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_sampling_a_grid_of_narrow_floats_stays_in_pytorch(dtype):
    falls_back(
        lambda x, grid: torch.nn.functional.grid_sample(x, grid, align_corners=False),
        lambda: (leaf(1, 2, 5, 5, dtype=dtype), leaf(1, 9, 9, 2, dtype=dtype)),
        mentions="torch.nn.functional.grid_sample of",
    )


def test_a_new_leaf_is_made_by_pytorch():
    def function(x):
        weight = x.new_ones(3, requires_grad=True)
        return weight, (weight * x).sum()

    with pytest.warns(taper.FallbackWarning, match="making a leaf"):
        weight, loss = compiled(function, fallback=True)(x := randn(3))
    loss.backward()
    assert torch.equal(weight.grad, x)


def test_a_gradient_taken_inside_the_function():
    def forces(x):
        positions = (x * 2).requires_grad_()
        return torch.autograd.grad(positions.sin().sum(), positions)[0] * 3

    x = randn(3)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", category=taper.FallbackWarning)
        result = compiled(forces, fallback=True, fullgraph=False)(x)
    torch.testing.assert_close(result, 3 * (x * 2).cos())


def test_settings_survive_a_recording_that_stops_halfway():
    def function(x):
        y = x * 2
        with torch.autocast("cpu"), torch.no_grad(), sdpa_kernel(SDPBackend.MATH):
            z = reverse(y)
            y.register_hook(torch.neg)
        return y + z

    with pytest.raises(Exception, match="unsupported in Taper"):
        compiled(function)(leaf(3))
    assert torch.is_grad_enabled()
    assert torch.backends.cuda.flash_sdp_enabled()
    assert not torch.is_autocast_enabled("cpu")
    assert taper._record._autocast_depth() == 0


class Reverse(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x * 2

    @staticmethod
    def backward(ctx, grad):
        return reverse(grad)


def test_a_function_whose_backward_is_missing_runs_in_pytorch():
    falls_back(lambda x: Reverse.apply(x.sin()).exp(), lambda: (leaf(4),), mentions="reverse")


@torch.compiler.allow_in_graph
def opaque(x):
    y = x * 2
    if y.requires_grad:
        y.register_hook(torch.neg)
    return y


def test_code_that_dynamo_has_not_entered_runs_in_pytorch():
    falls_back(lambda x: opaque(x.sin()).exp(), lambda: (leaf(4),), mentions="opaque")


def test_a_hook_is_not_split_from_the_uses_of_its_tensor():
    def function(x):
        early = x.exp().sin()
        y = early * 2
        early.register_hook(lambda grad: grad * grad)
        before = reverse(y * 3)
        y.register_hook(lambda grad: grad * grad)
        return (before + y).tanh() + early

    falls_back(function, lambda: (leaf(4),), mentions="(?s)between compiled parts.*register_hook")
    run, x = compiled(function, fallback=True), leaf(4)
    run(x)
    with torch.profiler.profile() as profile:
        run(x)
    assert {event.name for event in profile.events()}.isdisjoint(["aten::exp", "aten::tanh"])


@pytest.mark.parametrize("transform", [torch.vmap, torch.func.grad], ids=["vmap", "grad"])
def test_a_transform_of_an_untraced_function_runs_in_pytorch(transform):
    function = transform(torch.compiler.allow_in_graph(lambda x: x.sin().sum()))
    falls_back(lambda x: function(x) + 1, lambda: (randn(2, 3),), mentions="whole graph")


def test_an_error_while_tracing_is_left_for_pytorch_to_raise():
    def function(x):
        x[1:].copy_(x[:-1])  # Fake tensors do not notice the overlap.
        return x

    with pytest.raises(taper.UnsupportedError, match="unsupported"):
        compiled(function)(randn(4))
    with pytest.warns(taper.FallbackWarning), pytest.raises(RuntimeError, match="single memory"):
        compiled(function, fallback=True)(randn(4))


@pytest.mark.parametrize(
    ("options", "message"),
    [({"fall_back": False}, "no option 'fall_back'"), ({"fallback": "no"}, "True or False")],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(Exception, match=message):
        torch.compile(lambda x: x + 1, backend="taper", options=options)(randn(2))
