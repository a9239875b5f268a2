"""The manual's Python samples, and those that are whole programs."""

import os
import subprocess
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file, save_file
from torch import nn

HERE = Path(__file__).parent


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(*command):
    result = subprocess.run(command, check=False, stdout=subprocess.PIPE, text=True)
    assert result.returncode == 0, result.stdout
    return result.stdout


def test_the_first_program_builds_and_prints_what_the_page_shows(tmp_path):
    run("cmake", "--install", os.environ["TAPER_BUILD_DIR"], "--prefix", tmp_path / "taper")
    prefix = f"-DCMAKE_PREFIX_PATH={tmp_path / 'taper'}"
    run("cmake", "-G", "Ninja", "-S", HERE / "first_program", "-B", "build", prefix)
    run("cmake", "--build", "build")
    page = (HERE.parents[1] / "docs/getting-started.md").read_text()
    assert f"```text\n{run('build/fit')}```" in page

    model = nn.Sequential(nn.Linear(1, 32), nn.SiLU(), nn.Linear(32, 1))
    model.load_state_dict(load_file("sine.safetensors"))
    x = torch.linspace(-3, 3, 10).unsqueeze(1)
    torch.testing.assert_close(model(x), x.sin(), atol=0.1, rtol=0)


class Potential(nn.Module):
    def __init__(self):
        super().__init__()
        self.atom = nn.Linear(3, 4)

    def forward(self, positions):
        return self.atom(positions - positions.mean(0)).tanh().sum()


def test_an_exported_potential_gives_forces_for_any_number_of_atoms():
    model, positions = Potential(), torch.randn(5, 3)
    shapes = {"positions": {0: torch.export.Dim("atoms")}}
    program = torch.export.export(model.eval(), (positions,), dynamic_shapes=shapes)
    torch.export.save(program, "potential.pt2")

    systems = {"exported": positions, "larger": torch.randn(9, 3)}
    save_file(systems, "positions.safetensors")
    run("manual_potential")
    forces = {name: -torch.func.grad(model)(x) for name, x in systems.items()}
    torch.testing.assert_close(load_file("forces.safetensors"), forces)


def test_the_backend():
    model = eager = Potential()
    model = torch.compile(model, backend="taper")
    positions = torch.randn(5, 3)
    torch.testing.assert_close(model(positions), eager(positions))
