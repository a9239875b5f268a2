"""Runs exported StableHLO on XLA, and compares the results with Taper's and with PyTorch's."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file
from torch import nn

from tests.formats.exported.support import export, results_of_pytorch, succeed, taper

XLA_PYTHON = Path(os.environ.get("TAPER_XLA_ENV", Path(sys.prefix) / "envs/xla")) / "bin/python"
needs_xla = pytest.mark.skipif(not XLA_PYTHON.exists(), reason="./dev test installs XLA")


def run_on_xla(folder):
    script = Path(__file__).with_name("run_on_xla.py")
    settings = {"XLA_FLAGS": "--xla_backend_optimization_level=0", "JAX_PLATFORMS": "cpu"}
    result = subprocess.run(
        [XLA_PYTHON, "-I", script, folder],
        env=os.environ | settings,
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stderr[-3000:]


def compare(stem):
    """Returns how many buffers XLA took over, and how many results there were to compare."""
    results = load_file(stem.with_suffix(".results"))
    expected = load_file(stem.with_suffix(".expected"))
    torch.testing.assert_close(
        {name: results[name] for name in expected},
        expected,
        rtol=1e-5,
        atol=1e-5,
        equal_nan=True,
        msg=lambda text: f"{stem.name}: {text}",
    )
    return results["donated"].item(), len(expected)


@pytest.fixture(scope="module")
def steps(tmp_path_factory):
    folder = tmp_path_factory.mktemp("steps")
    subprocess.run(["xla_driver", folder], check=True)
    run_on_xla(folder)
    return folder


@needs_xla
def test_a_gpt_step_gives_the_loss_and_donates_the_weights_and_the_optimizers_state(steps):
    tensors = 4 * 28  # Each parameter has two means and a count.
    assert compare(steps / "gpt") == (tensors, 1 + tensors)


@needs_xla
def test_a_convolutional_step_with_batch_norm_and_dropout(steps):
    tensors = 2 * 8 + 3  # Each parameter has a momentum, and the norm has three buffers.
    assert compare(steps / "convnet") == (tensors, 1 + tensors)
    assert (steps / "convnet.mlir").read_text().count("stablehlo.convolution") == 5


@needs_xla
def test_a_lazy_step(steps):
    assert compare(steps / "lazy") == (8 + 3, 8 + 1)


@needs_xla
def test_branches_and_loops(steps):
    assert compare(steps / "control") == (0, 4)


@needs_xla
def test_the_operator_table_with_its_gradients(tmp_path):
    settings = {"TAPER_STABLEHLO_DIR": str(tmp_path)}
    command = ["ops_tests", "--gtest_filter=*stablehlo*"]
    subprocess.run(command, env=os.environ | settings, check=True, stdout=subprocess.DEVNULL)
    run_on_xla(tmp_path)
    assert sum(compare(module)[1] for module in tmp_path.glob("*.mlir")) > 700


class Classifier(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv, self.norm, self.head = nn.Conv1d(2, 4, 3), nn.LayerNorm(4), nn.Linear(4, 3)

    def forward(self, x):
        return self.head(self.norm(nn.functional.gelu(self.conv(x)).mean(-1))).softmax(-1)[:, 0]


@needs_xla
def test_the_command_exports_a_model_with_its_gradients(tmp_path):
    model, inputs, stem = Classifier(), {"x": torch.randn(5, 2, 7)}, tmp_path / "model"
    path = export(stem.with_suffix(".pt2"), model, inputs)
    files = ["--stablehlo", stem.with_suffix(".mlir"), "--out", stem.with_suffix(".inputs")]
    legend = dict(
        line.split(": ") for line in succeed("export", path, "--grads", *files).splitlines()
    )
    assert (legend["arg0"], legend["arg1"]) == ("x", "conv.weight")
    run_on_xla(tmp_path)
    results = load_file(stem.with_suffix(".results"))
    named = {meaning: results[name] for name, meaning in legend.items() if name in results}
    torch.testing.assert_close(named, results_of_pytorch(model, inputs))


class Factoring(nn.Module):
    def forward(self, x):
        return torch.linalg.cholesky(x)


def test_the_command_refuses_an_operator_by_name_and_keeps_its_files(tmp_path):
    path, out = export(tmp_path / "model.pt2", Factoring(), {"x": torch.eye(2)}), tmp_path / "out"
    out.write_text("kept")
    for arguments, status, message in [
        (["--stablehlo", out], 1, "prims::cholesky has no StableHLO form"),
        (["--stablehlo", path], 1, "would replace a file that is read"),
        (["--stablehlo", out, "--out", out], 1, "name one file"),
        ([], 2, "--stablehlo is required"),
    ]:
        result = taper("export", path, *arguments)
        assert result.returncode == status
        assert message in result.stderr
    assert out.read_text() == "kept"
