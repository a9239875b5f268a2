"""Linear algebra in exported graphs: as Core ATen, and with PyTorch's gradients in the graph."""

import pytest
import torch
from safetensors.torch import load_file
from torch import linalg, nn
from torch.fx.experimental.proxy_tensor import make_fx

from tests.formats.exported.support import expect_same, export, save, succeed


def energy(x):
    a = x + 3 * torch.eye(4)
    parts = [linalg.det(a), linalg.slogdet(a)[1], linalg.eigvalsh(a @ a.T), linalg.svdvals(a)]
    parts += [linalg.solve_ex(a, x)[0], linalg.cholesky_ex(a @ a.T)[0], linalg.inv_ex(a)[0]]
    return sum(part.square().mean() for part in parts)


class Energy(nn.Module):
    def forward(self, x):
        return energy(x)


def test_core_aten_agrees(tmp_path):
    inputs = {"x": torch.rand(4, 4, dtype=torch.float64)}
    expect_same(export(tmp_path / "energy.pt2", Energy(), inputs, core_aten=True), Energy(), inputs)


@pytest.mark.parametrize("transposed", [False, True])
def test_a_traced_gradient_of_a_determinant_agrees(tmp_path, transposed):
    """Which matrix PyTorch factors follows the example's strides, and a caller's may differ."""

    def forces(x):
        x = x.detach().requires_grad_()
        return torch.autograd.grad(linalg.det(x) + linalg.slogdet(x)[1], x)[0]

    x = torch.rand(4, 4, dtype=torch.float64)
    example = x.T if transposed else x
    program = torch.export.export(make_fx(forces)(example), (example,))
    torch.export.save(program, tmp_path / "forces.pt2")
    (name,) = program.graph_signature.user_inputs
    given = save(tmp_path / "inputs", {name: x})
    succeed("run", tmp_path / "forces.pt2", "--inputs", given, "--out", tmp_path / "results")
    torch.testing.assert_close(load_file(tmp_path / "results")["output.0"], forces(x))
