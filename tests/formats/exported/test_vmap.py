"""Exports keep `vmap` and `jvp` as calls that open and close them."""

import torch
from torch import nn

from tests.formats.exported.support import expect_same, export


class Transformed(nn.Module):
    def __init__(self):
        super().__init__()
        self.inner = nn.Linear(3, 3)

    def forward(self, x):
        return torch.vmap(lambda row: self.inner(row).tanh() * row.sum())(x)


class Masked(nn.Module):
    def forward(self, x):
        at = torch.arange(x.shape[-2])
        mask = torch.vmap(torch.vmap(lambda q, k: q >= k, (None, 0)), (0, None))(at, at)
        return nn.functional.scaled_dot_product_attention(x, x, x, mask)


class Tangents(Transformed):
    def forward(self, x):
        value, tangent = torch.func.jvp(lambda x: self.inner(x).tanh(), (x,), (x * 2,))
        return value * tangent


def test_vmap_serves_any_batch_size(tmp_path):
    model, shapes = Transformed(), {"x": {0: torch.export.Dim.DYNAMIC}}
    path = export(tmp_path / "model.pt2", model, {"x": torch.randn(4, 3)}, shapes)
    expect_same(path, model, {"x": torch.randn(6, 3)})


def test_nested_vmaps_build_a_mask(tmp_path):
    model, inputs = Masked(), {"x": torch.randn(1, 2, 4, 8)}
    expect_same(export(tmp_path / "model.pt2", model, inputs), model, inputs)


def test_jvp_has_gradients(tmp_path):
    model, inputs = Tangents(), {"x": torch.randn(4, 3)}
    expect_same(export(tmp_path / "model.pt2", model, inputs), model, inputs)
