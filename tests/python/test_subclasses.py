"""PyTorch's wrapper subclasses, which AOTAutograd lowers to plain graphs."""

import subprocess
import sys
from pathlib import Path

import pytest
import torch
from compare import compiled, leaf
from test_fallback import reverse
from torch import nn, randn
from torch._dynamo.utils import counters
from torch.autograd import forward_ad
from torch.nn import functional
from torch.testing._internal.two_tensor import TwoTensor
from torch.utils.checkpoint import checkpoint

import taper


def two(*sizes):
    return TwoTensor(randn(sizes), randn(sizes)).requires_grad_()


def jagged(*lengths, features=(4,)):
    rows = [randn(length, *features) for length in lengths]
    return torch.nested.nested_tensor(rows, layout=torch.jagged, requires_grad=True)


def inner(tensor):
    if isinstance(tensor, TwoTensor):
        return [tensor.a, tensor.b]
    return [tensor.values(), tensor.offsets()] if tensor.is_nested else [tensor]


def assert_trains_like_eager(function, *inputs, parameters=(), **settings):
    def observe(run, x):
        y = run(x)
        gradients = torch.autograd.grad(y, [x, *parameters], y.detach().cos())
        return [inner(tensor) for tensor in (y, *gradients)]

    run = compiled(function, **settings)
    for x in inputs:
        torch.testing.assert_close(observe(run, x), observe(function, x), rtol=2e-5, atol=2e-5)


def test_one_graph_serves_two_tensors_of_any_size():
    weight = two(4, 4)

    def function(x):
        hidden = functional.layer_norm(functional.silu(x @ weight), [4])
        return hidden.softmax(-1).view(2 * x.size(0), -1)

    counters.clear()
    assert_trains_like_eager(function, two(3, 4), two(7, 4), parameters=[weight], dynamic=True)
    assert counters["stats"]["unique_graphs"] == 1


def test_an_input_of_an_unused_output_gets_no_gradient():
    x, used, written, unused = jagged(2, 3), leaf(4), leaf(4), leaf(4)

    def function(x):
        y = x * used
        y.mul_(written)
        return y, x * unused

    def gradients(run, which):
        y = run(x)[which]
        found = torch.autograd.grad(y, [used, written, unused], y.detach(), allow_unused=True)
        return [None if gradient is None else inner(gradient) for gradient in found]

    run = compiled(function)
    for which in (0, 1):
        torch.testing.assert_close(gradients(run, which), gradients(function, which))


def test_a_checkpoint_under_autocast():
    weight = leaf(4, 4)

    def function(x):
        with torch.autocast("cpu"):
            return checkpoint(lambda x: (x @ weight).relu(), x, use_reentrant=False).float()

    assert_trains_like_eager(function, two(3, 4))


def test_a_backward_pass_uses_the_mask_of_its_forward_pass():
    x = jagged(20, 30)
    y = compiled(lambda x: functional.dropout(x.exp(), 0.5))(x).values()
    assert 0 < y.count_nonzero() < y.numel()
    torch.testing.assert_close(torch.autograd.grad(y.sum(), x)[0].values(), y)


def test_a_number_that_changes():
    run, x = compiled(lambda x, scale: (x * scale).sin()), two(3)
    for scale in (0.5, 1.5, 2.5):
        torch.testing.assert_close(inner(run(x, scale)), inner((x * scale).sin()))


def test_taper_runs_both_passes():
    run, x = compiled(lambda x: x.sin().exp()), two(5)
    run(x).backward(seed := two(5).detach())
    with torch.profiler.profile() as profile:
        run(x).backward(seed)
    assert {event.name for event in profile.events()}.isdisjoint(["aten::sin", "aten::cos"])


def test_writes_reach_the_inner_tensors_and_views_stay_views():
    def function(x):
        x.mul_(2)
        return x[1], x + 1

    x = two(3, 2).detach()
    before = x.clone()
    row, total = compiled(function)(x)
    row.zero_()
    expected = function(before)
    expected[0].zero_()
    torch.testing.assert_close([inner(x), inner(total)], [inner(before), inner(expected[1])])


def test_a_subclass_that_is_made_inside():
    def function(x):
        return TwoTensor(x.sin(), x.cos()) * 2

    x = randn(3)
    torch.testing.assert_close(inner(compiled(function)(x)), inner(function(x)))


def test_jagged_layers_of_any_lengths():
    model = nn.Sequential(nn.Linear(4, 6), nn.GELU(), nn.LayerNorm(6), nn.Linear(6, 2))
    inputs = jagged(2, 3, 4), jagged(5, 0, 1, 7, 2)
    assert_trains_like_eager(model, *inputs, parameters=[*model.parameters()], dynamic=True)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x * torch.arange(x.size(0)).view(-1, 1, 1).expand(-1, 1, 4),
        lambda x: x.softmax(1),
        lambda x: x.to_padded_tensor(-1.0),
        lambda x: x.unflatten(-1, [2, 2]).transpose(1, 2) * 2,
    ],
    ids=["broadcast", "softmax", "padded", "heads"],
)
def test_the_ragged_dimension(function):
    assert_trains_like_eager(function, jagged(2, 3, 4), jagged(5, 1, 7, 2), dynamic=True)


def test_reducing_the_ragged_dimension():
    def function(x):
        return x.sum(1), x.mean(1), x.amax(1)

    run = compiled(function, dynamic=True)
    for x in (jagged(2, 3, 4).detach(), jagged(5, 1, 7, 2).detach()):
        torch.testing.assert_close(run(x), function(x))


def test_a_backward_pass_may_be_repeated_but_not_differentiated():
    x = jagged(2, 3)
    loss = compiled(lambda x: (x * 2).sin().values().sum())(x)
    for _ in range(2):
        (gradient,) = torch.autograd.grad(loss, x, retain_graph=True)
        torch.testing.assert_close(gradient.values(), 2 * (x * 2).cos().values())
    with pytest.raises(taper.UnsupportedError, match=f"create_graph.*NestedTensor at {__file__}"):
        torch.autograd.grad(loss, x, create_graph=True)


def test_a_missing_operator_costs_only_its_call():
    def function(x):
        return reverse(x.sin()).exp()

    line = f"{__file__}:{function.__code__.co_firstlineno + 1}"
    with pytest.warns(taper.FallbackWarning, match=f"between compiled parts:\n.*reverse.* {line}"):
        assert_trains_like_eager(function, two(4), fallback=True)
    torch._dynamo.reset()
    with pytest.raises(Exception, match=f"unsupported in Taper:\n.*reverse.* {line}"):
        compiled(function)(two(4))


def test_forward_mode_is_not_lost_in_a_lowered_graph():
    run, x = compiled(lambda x, y: (x.sin(), y.cos()), fallback=True), randn(3)
    run(x, y := two(3).detach())
    with forward_ad.dual_level(), pytest.warns(taper.FallbackWarning, match="forward-mode"):
        tangent = forward_ad.unpack_dual(run(forward_ad.make_dual(x, x), y)[0]).tangent
    torch.testing.assert_close(tangent, x.cos() * x)


def test_a_tangent_that_cannot_become_plain_is_refused():
    y = compiled(torch.sin)(leaf(3))
    with pytest.raises(taper.UnsupportedError, match="is a TwoTensor"):
        y.backward(two(3).detach())


def test_two_ranks(tmp_path):
    script = Path(__file__).with_name("tensor_parallel.py")
    ranks = [
        subprocess.Popen([sys.executable, script, str(rank), tmp_path / "store"]) for rank in (0, 1)
    ]
    try:
        assert [rank.wait(timeout=900) for rank in ranks] == [0, 0]
    finally:
        for rank in ranks:
            rank.kill()
