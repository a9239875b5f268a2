"""The installed folder and its archive, used from C++, C, Fortran and a shell."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
import torch
from routes import (
    BUILD,
    CONSUMER,
    FITTED_LINE,
    ROOT,
    build_project,
    build_setting,
    run,
    system_compiler,
)
from safetensors.torch import load_file, save_file

from examples.dynamics import potential

VERSION = build_setting("CMAKE_PROJECT_VERSION")


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("package")
    run("cmake", "--install", BUILD, "--prefix", folder / "installed")
    yield (folder / "installed").rename(folder / "moved hère")
    shutil.rmtree(folder)


def train_with(prefix, folder, *definitions):
    build_project(CONSUMER, folder, f"CMAKE_PREFIX_PATH={prefix}", *definitions)
    return run(folder / "consumer")


def test_a_project_trains_with_the_moved_package(prefix, tmp_path):
    assert train_with(prefix, tmp_path, f"TAPER_VERSION={VERSION}") == FITTED_LINE


def test_a_project_trains_on_two_ranks(prefix, tmp_path):
    build_project(CONSUMER, tmp_path, f"CMAKE_PREFIX_PATH={prefix}", "ON_RANKS=ON")
    assert run("mpirun", "--oversubscribe", "-n", "2", tmp_path / "ranks") == FITTED_LINE


def test_the_systems_compiler_trains_with_the_archive(tmp_path, monkeypatch):
    compiler = system_compiler("g++")
    run("cpack", "--config", BUILD / "CPackConfig.cmake", "-B", tmp_path / "packed")
    (archive,) = tmp_path.glob(f"packed/taper-{VERSION}-linux-x86_64.tar.gz")
    shutil.unpack_archive(archive, tmp_path, filter="data")
    shutil.rmtree(tmp_path / "packed")
    (prefix,) = tmp_path.iterdir()
    monkeypatch.setenv("COMPILER_PATH", os.defpath)  # Its own linker, not the environment's.
    assert train_with(prefix, tmp_path / "build", f"CMAKE_CXX_COMPILER={compiler}") == FITTED_LINE
    assert_needs_only(prefix, tmp_path / "build/consumer")
    shutil.rmtree(prefix)


def assert_needs_only(prefix, program):
    libraries = re.findall(r"=> (.*?)(?: \(0x|$)", run("ldd", program), re.M)
    assert any("libtaper" in library for library in libraries)
    for library in libraries:
        assert library.startswith((str(prefix), "/lib", "/usr/lib"))


def test_the_package_needs_nothing_from_the_environment(prefix):
    assert_needs_only(prefix, prefix / "bin/taper")
    package = "".join(file.read_text() for file in prefix.glob("lib*/cmake/taper/*"))
    assert "libtaper.so" in package
    assert str(ROOT) not in package
    assert str(Path(build_setting("XXHASH_LIBRARY")).parent) not in package


def test_z3_is_opened_only_to_validate(prefix, tmp_path):
    class Positive(torch.nn.Module):
        def forward(self, x):
            kept = x[x > 0]
            torch._check(kept.size(0) > 1)  # Something to prove.
            return kept[1:].sum()

    torch.export.save(torch.export.export(Positive(), (torch.ones(8),)), tmp_path / "line.pt2")

    def run_line(validates):
        settings = {**os.environ, "TAPER_VALIDATE_SHAPES": validates, "LD_DEBUG": "libs"}
        command = [prefix / "bin/taper", "run", "line.pt2", "--out", "loss"]
        return subprocess.run(command, cwd=tmp_path, env=settings, capture_output=True, text=True)

    plain, validated = run_line("0"), run_line("1")
    assert plain.returncode == validated.returncode == 0
    assert "libz3" not in plain.stderr
    assert re.search(r"calling init: .*/taper/libz3", validated.stderr)

    (module,) = prefix.glob("lib*/libtaper_z3.so")
    hidden = module.rename(tmp_path / "hidden")
    try:
        plain, validated = run_line("0"), run_line("1")
    finally:
        hidden.rename(module)
    assert plain.returncode == 0
    assert validated.returncode == 1
    assert "TAPER_VALIDATE_SHAPES=1 needs libtaper_z3.so" in validated.stderr


def test_lapack_is_opened_only_for_matrices_that_need_it(prefix, tmp_path):
    class Inverse(torch.nn.Module):
        def forward(self, x):
            return torch.linalg.inv(x + 100 * torch.eye(len(x)))

    def libraries_for(rows):
        program = torch.export.export(Inverse(), (torch.ones(rows, rows),))
        torch.export.save(program, tmp_path / "inverse.pt2")
        settings = {**os.environ, "LD_DEBUG": "libs"}
        command = [prefix / "bin/taper", "run", "inverse.pt2", "--out", "inverse"]
        done = subprocess.run(command, cwd=tmp_path, env=settings, capture_output=True, text=True)
        assert done.returncode == 0
        return done.stderr

    assert "libtaper_lapack" not in libraries_for(3)
    assert re.search(r"calling init: .*/libtaper_lapack", libraries_for(20))
    (module,) = prefix.glob("lib*/libtaper_lapack.so")
    assert run("nm", "-D", "--defined-only", "-j", module).split() == ["taper_lapack_module"]


def test_another_minor_version_is_refused(prefix, tmp_path):
    with pytest.raises(AssertionError, match=f"version: {VERSION}"):
        train_with(prefix, tmp_path, "TAPER_VERSION=0.0")


def test_the_headers_include_only_each_other_and_the_standards(prefix):
    headers = {h.relative_to(prefix / "include").as_posix(): h for h in prefix.rglob("*.h")}
    assert {"taper/taper.h", "taper/c/api.h"} < headers.keys()
    for header in headers.values():
        for name in re.findall(r'#include [<"](.+?)[>"]', header.read_text()):
            assert name in headers or re.fullmatch(r"[a-z_]+|stdint\.h", name), header


class Line(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.line = torch.nn.Linear(1, 1)

    def forward(self, x):
        return (self.line(x) - (3 * x + 2)).square().mean()


@pytest.mark.parametrize("flags", [[], ["--parallel", "fsdp"]])
def test_the_command_trains(prefix, tmp_path, flags):
    x = torch.linspace(-1, 1, 8).unsqueeze(1)
    torch.export.save(torch.export.export(Line(), (x,)), tmp_path / "line.pt2")
    save_file({"x": x}, tmp_path / "data")
    options = "train line.pt2 --data data --out fitted --optimizer sgd --lr 0.5 --steps 50"
    run(prefix / "bin/taper", *options.split(), *flags, cwd=tmp_path)
    fitted = {name: tensor.item() for name, tensor in load_file(tmp_path / "fitted").items()}
    assert fitted == pytest.approx({"line.weight": 3, "line.bias": 2}, abs=1e-4)


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    path = tmp_path_factory.mktemp("potential") / "potential.pt2"
    return potential.export(path), path


def test_the_manuals_c_program_prints_energy_and_force(prefix, exported, tmp_path, monkeypatch):
    model, path = exported
    monkeypatch.setenv("CC", system_compiler("gcc"))
    monkeypatch.setenv("COMPILER_PATH", os.defpath)
    build = build_project(CONSUMER.with_name("forces"), tmp_path, f"CMAKE_PREFIX_PATH={prefix}")
    printed = re.findall(r"-?\d+\.\d+", run(build / "forces", cwd=path.parent))

    x = torch.tensor([[0, 0, 0], [1.5, 0, 0]], dtype=torch.float64, requires_grad=True)
    (energy := model(x)).backward()
    assert [*map(float, printed)] == pytest.approx([energy.item(), -x.grad[0, 0].item()], abs=1e-6)


@pytest.fixture(scope="module")
def dynamics(prefix, tmp_path_factory):
    compiler = shutil.which("gfortran") or pytest.skip("there is no gfortran")
    flags = "-std=f2018 -Wall -Werror -fcheck=all -ffpe-trap=invalid,zero,overflow"
    build = build_project(
        ROOT / "examples/dynamics",
        tmp_path_factory.mktemp("dynamics"),
        f"CMAKE_PREFIX_PATH={prefix}",
        f"CMAKE_Fortran_COMPILER={compiler}",
        f"CMAKE_Fortran_FLAGS={flags}",
    )
    return build / "dynamics"


def test_fortran_dynamics_conserve_energy(dynamics, exported):
    def simulate(steps):
        rows = run(dynamics, exported[1], str(steps)).splitlines()[1:]
        _, potential, kinetic, _ = np.loadtxt(rows, unpack=True)
        total = potential + kinetic
        return abs(total - total[0]).max(), kinetic.max()

    (coarse, _), (fine, kinetic) = simulate(1000), simulate(4000)
    assert kinetic > 10
    assert fine < kinetic / 1000
    # The integrator's error falls with the square of the step, and that of a wrong force stays.
    assert fine < coarse / 8


def test_fortran_reports_an_error(dynamics):
    result = subprocess.run([dynamics, "missing.pt2"], capture_output=True, text=True)
    assert result.returncode == 1
    assert re.fullmatch(r"dynamics: cannot read missing\.pt2: .*\n", result.stderr)
