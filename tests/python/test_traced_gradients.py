"""Graphs that hold a backward pass, as `make_fx` records it."""

import pytest
import torch
from compare import assert_like_eager, compiled, tensors_of
from taper._native import Call
from torch._dynamo.exc import BackendCompilerFailed
from torch.fx.experimental.proxy_tensor import make_fx
from torch.nn import functional

aten = torch.ops.aten
CLASSES = torch.tensor([2, 0])
BAGS = torch.tensor([1, 0, 1, 1]), torch.tensor([0, 0, 3])


def activations(x):
    plain = (
        functional.sigmoid,
        functional.tanh,
        functional.relu,
        functional.softplus,
        functional.leaky_relu,
        functional.elu,
        functional.celu,
        functional.hardtanh,
    )
    further = (
        functional.hardswish,
        functional.hardshrink,
        functional.softshrink,
        functional.logsigmoid,
        functional.rrelu,
        functional.glu,
        functional.selu,
    )
    return [
        *(function(3 * x) for function in plain + further),
        functional.elu_(x * 2, 0.5),
        functional.leaky_relu_(x * 2, 0.1),
        x.softmax(0),
        x.log_softmax(1),
        functional.prelu(x, x[0]),
    ]


def views(x):
    scattered = x.masked_scatter(torch.tensor([True, False, False, True]), x.cos())
    return x[:, 1], x[:, 1::2], x[-1:], x.diagonal(1), x.unfold(1, 2, 1), scattered


def losses(x):
    target = torch.linspace(-1, 0.75, 8, dtype=x.dtype).view(2, 4)
    distances = (
        functional.mse_loss,
        functional.huber_loss,
        functional.smooth_l1_loss,
        functional.soft_margin_loss,
    )
    return [
        *(function(x, target) for function in distances),
        functional.binary_cross_entropy(x.sigmoid(), target.sigmoid(), reduction="none"),
        functional.cross_entropy(x, CLASSES, target[0].exp()),
        functional.nll_loss(
            x.view(1, 4, 2, 1), CLASSES.view(1, 2, 1), ignore_index=0, reduction="none"
        ),
    ]


def images(x):
    line, volume = x.flatten(2), x.view(1, 1, 2, 3, 4)
    return [
        *(functional.pad(x, (1, 2, 0, 1), mode) for mode in ("reflect", "replicate")),
        functional.pad(line, (2, 1), "reflect"),
        functional.pad(volume, (1, 0, 0, 1, 1, 1), "replicate"),
        *(
            functional.interpolate(x, (5, 3), mode=mode)
            for mode in ("nearest", "bilinear", "bicubic")
        ),
        functional.interpolate(x, (2, 2), mode="bilinear", antialias=True),
        functional.interpolate(line, scale_factor=2, mode="nearest-exact"),
        functional.interpolate(volume, (3, 2, 2), mode="trilinear", align_corners=True),
    ]


def pooling(x):
    volume = x.view(1, 1, 2, 3, 4)
    samples = torch.full((1, 2, 2), 0.3, dtype=x.dtype)
    return [
        functional.avg_pool3d(volume, 2, 1, 1),
        functional.max_pool3d(volume, 2, 1),
        functional.adaptive_avg_pool3d(volume, (1, 2, 3)),
        functional.adaptive_max_pool2d(x, (2, 3)),
        functional.adaptive_max_pool3d(volume, (1, 2, 3)),
        functional.fractional_max_pool2d(x, 2, (2, 2), _random_samples=samples),
        functional.max_unpool2d(*functional.max_pool2d(x, 2, return_indices=True), 2),
    ]


def layers(x):
    mean, variance = torch.zeros(4, dtype=x.dtype), torch.full((4,), 2, dtype=x.dtype)
    rows = torch.cat([x, x.cos()])
    return [
        functional.batch_norm(rows, None, None, x[0], x[1], training=True),
        functional.batch_norm(rows, mean, variance),
        functional.bilinear(x, x[:, :2], torch.stack([x.T, x.T.sin()])),
        aten._weight_norm_interface(x, x[:, :1].exp())[0],
    ]


def without_second_derivatives(x):
    heads = torch.stack([x, x.sin()])[None]
    lengths = torch.tensor([1, 3])
    return [
        functional.silu(x),
        functional.mish(x),
        functional.hardsigmoid(3 * x),
        x.sigmoid().logit(),
        torch.cdist(x, heads.cos(), 3),
        functional.pdist(x.T),
        functional.grid_sample(heads, x.view(1, 2, 2, 2).tanh(), align_corners=False),
        functional.multi_margin_loss(x, CLASSES),
        functional.multilabel_margin_loss(x, torch.tensor([[1, 3, -1, 0], [2, -1, 0, 0]])),
        functional.scaled_dot_product_attention(heads, heads.cos(), heads * 2, is_causal=True),
        *(functional.embedding_bag(BAGS[0], x, BAGS[1], mode=mode) for mode in ("mean", "max")),
        functional.embedding_bag(BAGS[0], x, BAGS[1], mode="sum", per_sample_weights=x[0]),
        torch.segment_reduce(x.T, "prod", lengths=lengths),
        aten._batch_norm_with_update(x.T, x[:, 0], x[:, 1], *x.new_ones(2, 2), 0.1, 1e-5)[0],
    ]


def expect_pytorchs_parameter_names(graph):
    """A `.pt2` file names every argument."""
    for op in {node.target for node in graph.nodes if hasattr(node.target, "_schema")}:
        names = dict.fromkeys(p.name for p in op._schema.arguments)
        assert Call(str(op), [], names, None, "").unsupported() == []


@pytest.mark.parametrize(
    "family", [activations, views, losses, images, pooling, layers, without_second_derivatives]
)
def test_a_traced_backward_pass_and_its_own_gradient(family):
    sizes = (1, 2, 3, 4) if family in (images, pooling) else (2, 4)
    goes_on = family is not without_second_derivatives

    def slopes(x):
        x = x.detach().requires_grad_() if not goes_on else x
        options = {"retain_graph": True, "create_graph": goes_on}
        return [torch.autograd.grad(y, x, y.cos(), **options)[0] for y in tensors_of(family(x))]

    def arguments():
        return (torch.randn(sizes, dtype=torch.float64, requires_grad=goes_on),)

    traced = make_fx(slopes)(*arguments())
    assert any("backward" in str(node.target) for node in traced.graph.nodes)
    expect_pytorchs_parameter_names(traced.graph)
    assert_like_eager(traced, arguments, tolerance=1e-7)


def test_a_traced_backward_pass_of_complex_numbers():
    def slopes(z):
        results = z.tanh(), z.sigmoid(), *views(z)
        return [torch.autograd.grad(y, z, y.cos(), create_graph=True)[0] for y in results]

    def arguments():
        return (torch.randn(2, 4, dtype=torch.complex128, requires_grad=True),)

    traced = make_fx(slopes)(*arguments())
    assert aten.tanh_backward.default in {node.target for node in traced.graph.nodes}
    assert_like_eager(traced, arguments, tolerance=1e-7)


@pytest.mark.parametrize(
    "function",
    [lambda z: aten.gelu_backward(z, z), lambda z: torch._foreach_round([z])],
    ids=["backward", "foreach"],
)
def test_a_formula_for_real_numbers_refuses_complex_ones(function):
    with pytest.raises(BackendCompilerFailed, match="with the dtype complex64"):
        compiled(function)(torch.ones(2, dtype=torch.complex64))
