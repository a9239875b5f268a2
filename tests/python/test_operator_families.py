"""Lists of tensors, fused layers and special functions, against eager PyTorch."""

import copy

import pytest
import torch
from compare import assert_like_eager, compiled, leaf
from torch import nn, special

import taper

aten = torch.ops.aten


def test_foreach_operators_of_every_form():
    def function(a, b):
        xs, ys = [a, b], [a.cos() + 2, b.exp()]
        written = torch._foreach_clone(xs)
        torch._foreach_addcdiv_(written, xs, ys, [0.5, 2])
        torch._foreach_maximum_(written, -0.25)
        torch._foreach_sub_(written, ys, alpha=3)
        return [
            written,
            torch._foreach_sin(xs),
            aten._foreach_max(xs),
            torch._foreach_norm(xs, 3, torch.float64),
            torch._foreach_add(xs, [1, 2.5]),
            torch._foreach_mul(xs, b[0]),
            torch._foreach_minimum(xs, ys),
            torch._foreach_lerp(xs, ys, 0.25),
            torch._foreach_pow(ys, xs),
            aten._foreach_pow.ScalarAndTensor(2, xs),
            torch._foreach_addcmul(xs, xs, ys, value=2),
        ]

    assert_like_eager(function, lambda: (torch.randn(2, 3), torch.randn(4)))
    assert_like_eager(lambda *xs: torch._foreach_mul(xs, xs[::-1]), lambda: (leaf(3), leaf(3)))


@pytest.mark.filterwarnings("ignore:.*record function")
def test_an_optimizer_that_works_on_lists():
    def step(model, optimizer):
        nn.utils.clip_grad_norm_(list(model.parameters()), 0.5, foreach=True)
        optimizer.step()

    models = [model := nn.Linear(3, 2), copy.deepcopy(model)]
    for model, run in zip(models, [step, compiled(step, fullgraph=False)], strict=True):
        optimizer = torch.optim.AdamW(model.parameters(), 0.1, foreach=True)
        for _ in range(2):
            model(torch.ones(3)).square().sum().backward()
            run(model, optimizer)
    torch.testing.assert_close(*(model.state_dict() for model in models))


def test_moving_a_module_runs_in_taper_only_if_it_changes_nothing():
    layer, x = nn.Linear(4, 4), torch.randn(2, 4)
    assert_like_eager(lambda layer, x: layer.to(torch.float32)(x), lambda: (layer, x))

    def rebind(x, other):
        x.data = other
        return x + 1

    with pytest.warns(taper.FallbackWarning):
        assert torch.equal(compiled(rebind, fallback=True)(x, torch.ones(2, 4)), x + 1)
    assert torch.equal(x, torch.ones(2, 4))


@pytest.mark.parametrize("norm_first", [False, True])
@torch.no_grad()
def test_the_fused_encoder_layer(norm_first):
    activation = "gelu" if norm_first else "relu"
    layer = nn.TransformerEncoderLayer(8, 2, 16, 0, activation, batch_first=True).eval()
    layer.norm_first = norm_first
    for parameter in layer.parameters():
        parameter.normal_(std=0.5)
    attention = layer.self_attn
    projections = (
        attention.in_proj_weight,
        attention.in_proj_bias,
        *attention.out_proj.parameters(),
    )
    padding = torch.tensor([[False, False, True], [True, True, True]])

    def function(x):
        hidden = torch.ones(3, 3, dtype=torch.bool).triu(1)
        return [
            layer(x),
            layer(x, hidden),
            aten._native_multi_head_attention(x, x, x, 8, 2, *projections, padding, True, True, 1),
            aten._native_multi_head_attention(
                x, -x, x.sin(), 8, 2, *projections, None, True, False
            ),
        ]

    assert_like_eager(function, lambda: (torch.randn(2, 3, 8),))


def test_special_functions_over_their_whole_range():
    ends = torch.tensor([0, torch.inf, -torch.inf, torch.nan], dtype=torch.float64)
    sizes = torch.logspace(-8, 2.5, 60, dtype=torch.float64)
    orders = torch.tensor([0, 0.01, 0.5, 1, 2, 3.5, 30, 300, 5e4, 2e6, 1e10], dtype=torch.float64)

    def function(x, a):
        near = a + a.sqrt() * torch.linspace(-4, 4, 9)
        return [
            special.spherical_bessel_j0(x),
            special.modified_bessel_k0(x),
            special.scaled_modified_bessel_k1(x),
            special.zeta(a[:7], x),
            *(f(a, y) for f in (torch.igamma, torch.igammac) for y in (x, near)),
            special.legendre_polynomial_p(x.sin(), a[:8]),
            special.chebyshev_polynomial_u(x.cos(), a[:8]),
        ]

    arguments = torch.cat([ends, sizes, -sizes]), orders[:, None]
    expected = function(*arguments)
    torch.testing.assert_close(
        compiled(function)(*arguments), expected, rtol=1e-7, atol=1e-9, equal_nan=True
    )


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32, torch.float64])
def test_the_next_float_is_exact(dtype):
    x = torch.tensor([0.0, -0.0, 1, -1, 1e-40, torch.inf, -torch.inf, torch.nan], dtype=dtype)
    actual, expected = (f(x[:, None], x) for f in (compiled(torch.nextafter), torch.nextafter))
    torch.testing.assert_close(actual, expected, rtol=0, atol=0, equal_nan=True)
    assert torch.equal(actual[:-1, :-1].signbit(), expected[:-1, :-1].signbit())


def test_values_on_the_edges_of_bins_are_counted_as_in_pytorch():
    def function(x):
        return [torch.histc(x, bins, 0, top) for bins, top in ((49, 49), (22, 11), (128, 127))] + [
            torch.histc(x / 10, 30, 0, 3)
        ]

    assert_like_eager(function, lambda: (torch.arange(128.0),), tolerance=0)


@pytest.mark.parametrize("reduction", ["mean", "sum", "none"])
def test_a_linear_cross_entropy_in_chunks(reduction):
    options = nn.LinearCrossEntropyOptions(batch_chunk_size=3, allow_retain_graph=True)
    classes, shares = torch.tensor([1, 4, -100, 0, 2, 2, 3]), torch.rand(7, 5).softmax(1)
    weight = torch.rand(5)
    targets = [classes] if reduction == "none" else [classes, shares]  # What PyTorch chunks.

    def function(x, matrix, bias):
        settings = {"linear_bias": bias, "reduction": reduction, "options": options}
        return [
            nn.functional.linear_cross_entropy(x, matrix, target, weight=factors, **settings)
            for target in targets
            for factors in (None, weight)
        ]

    assert_like_eager(function, lambda: (leaf(7, 4), leaf(5, 4), leaf(5)))


def test_hashes_are_pytorchs():
    def function(x):
        inputs = x, x.bfloat16(), (9 * x).int(), x > 0
        forms = [torch.hash_tensor(x[0, 0]), torch.hash_tensor(x, 0, keepdim=True)]
        return forms + [torch.hash_tensor(y, dims) for y in inputs for dims in (-1, (0, 1))]

    x = torch.randn(3, 5)
    assert [y.tolist() for y in compiled(function)(x)] == [y.tolist() for y in function(x)]


@pytest.mark.parametrize(("channels", "filters"), [(32, 40), (3, 32), (33, 1), (1, 5)])
def test_a_convolution_of_one_tap_over_many_pixels(channels, filters):
    def function(x, weight):
        flipped = weight.transpose(0, 1).contiguous()
        return nn.functional.conv2d(x, weight), nn.functional.conv_transpose2d(x, flipped)

    def arguments():
        return leaf(3, channels, 15, 19), leaf(filters, channels, 1, 1)

    assert_like_eager(function, arguments, tolerance=2e-4)
