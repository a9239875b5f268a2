"""Files with the operators that PyTorch's tracing and decompositions leave."""

import pytest
import torch
from torch import nn
from torch.fx.experimental.proxy_tensor import make_fx
from torch.nn import functional

from tests.formats.exported.support import expect_same, export, save, succeed, taper


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


class Function(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


def test_forces_that_the_file_computes_have_a_gradient(tmp_path):
    def forces(x):
        energy = (
            functional.softplus(x[1:] - x[0]).tanh() * functional.celu(x[:-1]).softmax(1)
        ).sum()
        return torch.autograd.grad(energy, x, create_graph=True)[0] * x

    traced = make_fx(forces, tracing_mode="symbolic")(torch.randn(4, 3, requires_grad=True))
    model, rows = Function(traced), {"x": {0: torch.export.Dim.AUTO}}
    path = export(tmp_path / "forces.pt2", model, {"x": torch.randn(4, 3)}, rows)
    expect_same(path, Function(forces), {"x": torch.randn(6, 3)})


@pytest.mark.parametrize("core_aten", [False, True])
def test_experts_lists_and_dead_code(tmp_path, core_aten):
    weights = torch.randn(3, 8, 8, dtype=torch.bfloat16)

    def function(x):
        torch.fft.rfft(x.to_sparse().to_dense()).abs()
        chosen, order = x[:, :3].argmax(1).sort()
        ends = torch.histc(chosen.float(), 3, 0, 2).cumsum(0, dtype=torch.int32)
        scaled = torch._foreach_addcmul([x, x], [x, x], [x, x.sin()], [2, 3])
        torch._foreach_lerp_(scaled, [x, x], 0.25)
        paired = functional.bilinear(x, x[:, :2], weights[:, :, :2].double())
        experts = functional.grouped_mm(x[order].bfloat16(), weights, offs=ends)
        return scaled[0] * scaled[1] * paired[:, :1], experts

    model, inputs = Function(function), {"x": torch.randn(8, 8, dtype=torch.float64)}
    expect_same(export(tmp_path / "m.pt2", model, inputs, core_aten=core_aten), model, inputs)


@pytest.mark.parametrize("core_aten", [False, True])
def test_finite_differences_and_other_rare_calls(tmp_path, core_aten):
    def function(x):
        places = torch.tensor([0, 0.5, 2, 2.25])
        uneven = torch.gradient(x, spacing=[places], dim=1, edge_order=2)[0]
        even = torch.gradient(x, spacing=[2.0, 0.5], edge_order=2)
        table = x.detach().clone()
        rows = functional.embedding(torch.tensor([2, 0, 2]), table, max_norm=0.5)
        resized = x.detach().clone().resize_(2, 3)
        return uneven * even[0] * even[1], *torch.gradient(x), rows, table, resized

    model, inputs = Function(function), {"x": torch.randn(3, 4)}
    expect_same(export(tmp_path / "m.pt2", model, inputs, core_aten=core_aten), model, inputs)


@pytest.mark.parametrize("core_aten", [False, True])
def test_random_draws_load(tmp_path, core_aten):
    def function(x):
        fills = [x.clone().cauchy_(), x.clone().log_normal_(), x.clone().random_(5)]
        draws = [torch.normal(x, x), functional.gumbel_softmax(x), torch.poisson(x)]
        return (
            *fills,
            *draws,
            functional.rrelu(-x, training=True),
            x.clone().uniform_(),
            x.clone().normal_(),
        )

    inputs = {"x": torch.rand(2, 3)}
    succeed("run", export(tmp_path / "m.pt2", Function(function), inputs, core_aten=core_aten))


def test_an_operator_that_is_ordered_by_a_token_runs(tmp_path):
    def function(x):
        torch.ops.aten._assert_async.msg(x.sum() > 0, "the sum is positive")
        return x * 2

    effects = torch._higher_order_ops.effects
    ordered = torch.ops.aten._assert_async.msg
    handle = effects._register_effectful_op(ordered, effects._EffectType.ORDERED)
    try:
        path = export(tmp_path / "m.pt2", Function(function), {"x": torch.ones(2)}, core_aten=True)
        assert "with_effects" in str(torch.export.load(path).graph)
    finally:
        handle.destroy()
    expect_same(path, Function(function), {"x": torch.ones(2)})
    given = save(tmp_path / "negative", {"x": -torch.ones(2)})
    assert "the sum is positive" in taper("run", path, "--inputs", given).stderr


def test_a_tensor_says_where_to_split(tmp_path):
    def function(x):
        pieces = x.tensor_split((x[:2] > 0).sum(1).cumsum(0), 1)
        return pieces[1].sin(), pieces[2]

    model, inputs = Function(function), {"x": torch.tensor([[1.0, -1, -2, -3], [1, 2, -1, -1]])}
    expect_same(export(tmp_path / "m.pt2", model, inputs), model, inputs)
