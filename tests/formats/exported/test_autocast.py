"""Holds the autocast policy to PyTorch's, through models that have autocast regions."""

import pytest
import torch
import torch.nn.functional as F  # noqa: N812
from safetensors.torch import load_file
from torch import nn

from tests.formats.exported.support import expect_same, export, succeed


def calls(x):
    """Operators of each policy, and their neighbours that have none, on a 4 x 4 matrix."""
    row, batch, volume = x[0], x.view(2, 2, 4), x.view(1, 2, 2, 2, 2)
    image, labels, chances = x.view(1, 1, 4, 4), torch.arange(4), x.sigmoid()
    square = x + 9 * torch.eye(4, dtype=x.dtype)
    yield from (x @ x, x.mm(x), batch.bmm(batch.mT), x.addmm(x, x), F.linear(x, x, row))
    yield from (torch.baddbmm(x[0, :2], batch, batch.mT), torch.addbmm(x[0, :2], batch, batch.mT))
    yield from (x.mv(row), row.dot(row), row.outer(row), torch.linalg.vecdot(x, x), x.inner(x))
    yield from (torch.einsum("ij,jk", x, x), torch.einsum("ij,ij->ij", x, x), x.kron(x))
    yield from (torch.tensordot(x, x, 1), torch.linalg.multi_dot([x, x, x]), x.matrix_power(2))
    yield from (F.conv1d(batch, batch), F.conv2d(image, image), F.conv3d(volume, volume))
    yield from (F.conv_transpose2d(image, image), F.prelu(x, row))
    yield F.scaled_dot_product_attention(image, image, image)
    yield from (F.cross_entropy(x, labels), F.nll_loss(x, labels), F.mse_loss(x, x.T))
    yield from (F.l1_loss(x, x.T), F.smooth_l1_loss(x, x.T), F.huber_loss(x, x.T))
    yield from (F.binary_cross_entropy(chances, chances), F.kl_div(x, chances, reduction="sum"))
    yield from (F.binary_cross_entropy_with_logits(x, chances), F.soft_margin_loss(x, x))
    yield from (
        F.poisson_nll_loss(x, x),
        F.hinge_embedding_loss(x, x),
        F.multi_margin_loss(x, labels),
    )
    yield from (F.margin_ranking_loss(x, x, x), F.triplet_margin_loss(x, x.T, -x))
    yield from (x.prod(), x.prod(0), x.trace(), torch.cdist(x, x.T), x.sum(), x.exp(), x.softmax(0))
    yield from (torch.linalg.inv(square), torch.linalg.solve(square, x), F.layer_norm(x, [4]))
    yield from (F.avg_pool3d(volume, 2), F.max_pool3d(volume, 2), F.max_pool2d(image, 2))
    yield from (F.adaptive_avg_pool3d(volume, 2), F.adaptive_max_pool3d(volume, 1))
    yield from (F.pad(batch, (1, 1), mode) for mode in ("constant", "reflect", "replicate"))
    yield F.grid_sample(image, x.view(1, 2, 4, 2), align_corners=False)
    yield from (torch.cat([x, x @ x]), torch.stack([x, x]), x.index_copy(0, labels, x @ x))
    yield F.affine_grid(batch[:, :, :3], [2, 1, 2, 2], align_corners=False) + 1
    yield torch.rnn_tanh_cell(x, x, x, x)


class Calls(nn.Module):
    def __init__(self, dtype):
        super().__init__()
        self.dtype = dtype

    def forward(self, x):
        narrow = x.to(self.dtype)
        with torch.autocast("cpu", self.dtype):
            return [*calls(x), *calls(narrow)]


def test_each_operator_has_the_dtype_that_pytorch_gives_it(tmp_path):
    torch.manual_seed(0)
    model, x, out = Calls(torch.bfloat16), torch.randn(4, 4), tmp_path / "out"
    succeed("run", export(tmp_path / "model.pt2", model, {"x": x}), "--out", out)
    expected = {f"output.{i}": y for i, y in enumerate(model(x))}
    results = load_file(out)
    assert {k: y.dtype for k, y in results.items()} == {k: y.dtype for k, y in expected.items()}
    torch.testing.assert_close(results, expected, rtol=0.02, atol=0.02)


class Nested(nn.Module):
    def __init__(self, dtype):
        super().__init__()
        self.dtype, self.first, self.second = dtype, nn.Linear(4, 4, False), nn.Linear(4, 4)

    def forward(self, x):
        with torch.autocast("cpu", self.dtype):
            y = self.first(x).relu()
            with torch.autocast("cpu", enabled=False):
                z = self.second(y.float())
        return z * z, y


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_nested_regions_and_their_gradients(tmp_path, dtype):
    torch.manual_seed(0)
    model, inputs = Nested(dtype), {"x": torch.randn(3, 4)}
    expect_same(export(tmp_path / "model.pt2", model, inputs), model, inputs)
