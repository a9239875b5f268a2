"""The command, the demo and the C API on the simulator, and ptxas on the kernels that they make."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file
from torch import nn
from torch.export import Dim

from bench.torch_worker import save_export
from bench.workloads import WORKLOADS
from tests.c.test_api import CASES, models  # noqa: F401
from tests.formats.exported.support import expect_same, export, save, succeed, taper
from tests.models.catalog import MODELS

IS_LONG = os.environ.get("TAPER_LONG_TESTS") == "1"
only_long = pytest.mark.skipif(not IS_LONG, reason="needs TAPER_LONG_TESTS=1")
CUDA = ("--device", "cuda")


@pytest.fixture(autouse=True)
def kernels(tmp_path, monkeypatch):
    """Where the simulator keeps the PTX that it is given."""
    torch.manual_seed(0)
    folder = tmp_path / "kernels"
    folder.mkdir()
    monkeypatch.setenv("TAPER_SIMULATOR_PTX_FOLDER", str(folder))
    monkeypatch.chdir(tmp_path)
    return folder


def assemble(kernels):
    """Expects ptxas to accept each, and returns the names of those that spill registers."""
    ptxas = shutil.which("ptxas", path=f"{os.environ.get('CUDA_HOME')}/bin:{os.environ['PATH']}")
    if ptxas is None:
        pytest.skip("there is no ptxas")
    files = sorted(kernels.iterdir())
    assert files
    spilling = []
    for file in files:
        command = [ptxas, "-arch=sm_90", "--warn-on-spills", file, "-o", os.devnull]
        result = subprocess.run(command, capture_output=True, text=True)
        assert result.returncode == 0, result.stderr
        spilling += [file] * ("spill" in result.stderr)
    return spilling


class Regression(nn.Module):
    """Has a buffer that it updates, a constant, and tensors that it makes itself."""

    def __init__(self):
        super().__init__()
        self.net = nn.Sequential(nn.Linear(3, 8), nn.BatchNorm1d(8), nn.Tanh(), nn.Linear(8, 2))
        self.weights = torch.tensor([1.0, 2.0])

    def forward(self, x, labels):
        logits = self.net(x) * self.weights + torch.arange(2)
        return nn.functional.cross_entropy(logits, labels)


@pytest.fixture
def regression():
    model, inputs = Regression(), {"x": torch.randn(16, 3), "labels": torch.randint(2, (16,))}
    rows = Dim("rows")
    export(Path("model.pt2"), model, inputs, {name: {0: rows} for name in inputs})
    return model, inputs


def test_an_export_agrees_with_pytorch_at_another_size(regression):
    model, inputs = regression
    expect_same(Path("model.pt2"), model, {name: x[:5] for name, x in inputs.items()}, *CUDA)
    assert json.loads(succeed("bench", "model.pt2", "--seconds", 0, "--json", *CUDA))["step_ms"] > 0


def test_the_command_trains_and_resumes_as_on_the_cpu(regression):
    data = save("data.safetensors", regression[1])
    train = ("train", "model.pt2", "--data", data, "--batch-size", 8, "--optimizer", "sgd")
    train += ("--momentum", 0.5, "--lr", 0.1, "--clip", 1)
    succeed(*train, "--out", "cpu.safetensors", "--steps", 8)
    succeed(*train, "--out", "gpu.safetensors", "--steps", 4, *CUDA)
    assert "from step 4" in succeed(
        *train, "--out", "gpu.safetensors", "--steps", 8, "--resume", *CUDA
    )
    torch.testing.assert_close(load_file("gpu.safetensors"), load_file("cpu.safetensors"))


def test_the_command_reports_a_bad_label_and_a_missing_gpu(regression, monkeypatch):
    bad = save("bad.safetensors", regression[1] | {"labels": torch.full([16], 2)})
    on_cpu = taper("run", "model.pt2", "--inputs", bad, "--out", "out.safetensors")
    on_gpu = taper("run", "model.pt2", "--inputs", bad, "--out", "out.safetensors", *CUDA)
    assert (on_gpu.returncode, on_gpu.stderr) == (1, on_cpu.stderr)
    assert not Path("out.safetensors").exists()
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    refused = taper("run", "model.pt2", *CUDA)
    assert refused.returncode == 1
    assert "the driver sees no GPU" in refused.stderr


def test_the_c_api_does_all_that_it_does_on_the_cpu(models):  # noqa: F811
    for case in set(CASES) - {"no_gpu"}:
        result = subprocess.run(
            ["c_driver", case, "cuda"], cwd=models, capture_output=True, text=True
        )
        assert (result.returncode, result.stdout, result.stderr) == (0, "passed\n", ""), case


@pytest.mark.parametrize("name", MODELS if IS_LONG else ["gpt2"])
def test_a_small_model_of_each_family(name, kernels):
    model, inputs = MODELS[name].build(pretrained=False)
    expect_same(export(Path("model.pt2"), model, inputs), model, inputs, *CUDA)
    assemble(kernels)


@only_long
def test_the_demo_has_the_loss_of_the_cpu():
    Path("text").write_text("a line that repeats itself\n" * 50)
    demo = ["gpt", "text", "--steps=2", "--batch-size=1", "--sample-bytes=2", "--checkpoint=run"]
    on_cpu, on_gpu = (
        float(
            re.findall(
                r"validation loss (\S+)", subprocess.check_output([*demo, *device], text=True)
            )[0]
        )
        for device in ((), CUDA)
    )
    assert on_gpu == pytest.approx(on_cpu, abs=1e-3)


@only_long
def test_ptxas_accepts_every_kernel_of_the_device_tests(kernels):
    quick = {name: value for name, value in os.environ.items() if name != "TAPER_LONG_TESTS"}
    for program in Path(os.environ["TAPER_BUILD_DIR"]).glob("bin/cuda_*_tests"):
        if program.name != "cuda_simulator_tests":  # Some of its PTX is wrong on purpose.
            subprocess.run([program], check=True, env=quick)
    assemble(kernels)


def test_the_kernels_of_the_benchmark_spill_no_registers(kernels):
    runs = [("chunk-cat", "256")]
    for name in ("gpt-train", "mlp-train", "potential-infer"):
        instance = WORKLOADS[name].build()
        Path(name).mkdir()
        save_export(instance, name)
        runs.append(("exported", name, *instance.wrt))
    for words in [*runs, *[("bfloat16-gpt", "gpt-train")] * IS_LONG]:
        subprocess.run(["gpu_bench", "launch", "1", *words], check=True)
    assert assemble(kernels) == []
