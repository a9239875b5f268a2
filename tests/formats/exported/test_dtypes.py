"""Complex numbers, 8-bit floats and wide unsigned integers in exports and in files of tensors."""

import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from torch import nn
from torch.export import Dim

from tests.formats.exported.support import expect_same, export, save, succeed

NAMES = ["complex64", "uint16", "uint32", "uint64", "float8_e4m3fn", "float8_e5m2"]
# The safetensors package cannot yet give these to PyTorch.
NEWER_NAMES = ["float8_e4m3fnuz", "float8_e5m2fnuz", "float8_e8m0fnu"]


class Filter(nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = nn.Parameter(torch.randn(2, 3, dtype=torch.complex64))

    def forward(self, x):
        spectrum = torch.fft.rfft(x)
        low = spectrum[:, :3] * self.weight.conj() * 0.5j
        return torch.fft.irfft(low, n=x.shape[1]).square(), spectrum.conj().imag, low.conj()


@pytest.mark.parametrize("core_aten", [False, True])
def test_a_model_with_complex_weights_takes_other_lengths(tmp_path, core_aten):
    model, shapes = Filter(), {"x": {1: Dim.AUTO}}
    path = export(tmp_path / "m.pt2", model, {"x": torch.ones(2, 12)}, shapes, core_aten)
    given, out = save(tmp_path / "x", {"x": (x := torch.randn(2, 17))}), tmp_path / "out"
    succeed("run", path, "--inputs", given, "--grads", "--out", out)
    found, outputs = load_file(out), model(x)
    expected = {f"output.{i}": y for i, y in enumerate(outputs)}
    expected["grad.weight"] = torch.autograd.grad(outputs[0].sum(), model.weight)[0]
    torch.testing.assert_close({name: found[name] for name in expected}, expected)


class Scaled(nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = nn.Buffer(torch.randn(3, 3).to(torch.float8_e4m3fn))
        self.picks = nn.Buffer(torch.tensor([2, 0], dtype=torch.uint16))

    def forward(self, x):
        return (x @ self.weight.T.float())[self.picks.long()]


def test_a_model_may_store_its_weights_in_8_bits(tmp_path):
    model, inputs = Scaled(), {"x": torch.randn(3, 3)}
    expect_same(export(tmp_path / "m.pt2", model, inputs), model, inputs)


class Copies(nn.Module):
    def forward(self, arrays):
        return [array.clone() for array in arrays]


def expect_copies(path, file, expected):
    succeed("run", path, "--inputs", file, "--out", out := path.with_suffix(".out"))
    for i, theirs in enumerate(expected):
        ours = load_file(out)[f"output.{i}"]
        assert (ours.dtype, ours.tolist()) == (theirs.dtype, theirs.tolist())


def test_each_format_holds_them(tmp_path):
    values = torch.tensor([[1, 2], [4, 200]])
    tensors = [values.to(getattr(torch, name)) for name in NAMES]
    tensors[0] = (tensors[0] * (1 + 2j)).conj()
    path = export(tmp_path / "m.pt2", Copies(), {"arrays": [t.clone() for t in tensors]})
    named, file = {f"arrays.{i}": t for i, t in enumerate(tensors)}, tmp_path / "inputs"
    expect_copies(path, save(file, named), tensors)
    for is_zipped in (True, False):
        torch.save(named, file, _use_new_zipfile_serialization=is_zipped)
        expect_copies(path, file, tensors)


class Floats(nn.Module):
    def forward(self, arrays):
        return [array.float() for array in arrays]


def test_torch_save_holds_the_newer_8_bit_floats(tmp_path):
    tensors = [torch.tensor([0.3, 100]).to(getattr(torch, name)) for name in NEWER_NAMES]
    path = export(tmp_path / "m.pt2", Floats(), {"arrays": tensors})
    torch.save({f"arrays.{i}": t for i, t in enumerate(tensors)}, tmp_path / "a.pt")
    expect_copies(path, tmp_path / "a.pt", [t.float() for t in tensors])


class Pairs(nn.Module):
    def forward(self, arrays):
        return [torch.view_as_real(array) for array in arrays]


def test_complex_arrays_of_numpy_in_either_byte_order(tmp_path):
    numbers = np.array([[1 + 2j, -3j], [0.5, 7 - 1j]])
    arrays = [numbers.astype(code) for code in ("<c8", ">c8", "<c16", ">c16")]
    tensors = [torch.from_numpy(a.astype(a.dtype.newbyteorder("="))) for a in arrays]
    path = export(tmp_path / "m.pt2", Pairs(), {"arrays": tensors})
    np.savez(tmp_path / "a.npz", *arrays)
    expect_copies(path, tmp_path / "a.npz", map(torch.view_as_real, tensors))
