"""Exports the models of driver.c and driver.f90, and runs their cases."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
import torch
from torch import nn
from torch.export import Dim

API = Path(__file__).parents[2] / "taper/c"
CASES = subprocess.check_output(["c_driver"], text=True).split()


class Springs(nn.Module):
    def __init__(self):
        super().__init__()
        self.stiffness = nn.Parameter(torch.tensor([1.0, 2.0], dtype=torch.float64))

    def forward(self, x, scale, picks):
        return {"energy": (self.stiffness * x * x).sum() * scale, "picked": x[picks], "none": None}


class Views(nn.Module):
    def forward(self, x):
        return x + 10, x.t(), x[1], x[x > 2]


class Writes(nn.Module):
    def __init__(self):
        super().__init__()
        self.total = nn.Buffer(torch.zeros(2))

    def forward(self, x, calls):
        calls.add_(1)
        self.total.add_(x)
        return self.total * x


class Loop(nn.Module):
    def forward(self, x):
        return torch.while_loop(lambda x: x.sum() < 20, lambda x: (x * x,), (x,))[0]


class Root(nn.Module):
    def forward(self, x):
        return torch.where(x > 0, x.sqrt() / x, 0), x.argmax()


class Identity(nn.Module):
    def forward(self, *tensors):
        return [tensor.clone() for tensor in tensors]


class Huge(nn.Module):
    def forward(self, x):
        return x.expand(2**60).clone()


class Deep(nn.Module):
    def forward(self, x):
        return x.reshape([1] * 17)


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")

    def export(model, *inputs, shapes=None):
        program = torch.export.export(model, inputs, dynamic_shapes=shapes)
        torch.export.save(program, folder / f"{type(model).__name__.lower()}.pt2")

    x, scale = torch.ones(3, 2, dtype=torch.float64), torch.ones((), dtype=torch.float64)
    export(Springs(), x, scale, torch.tensor([0]), shapes=({0: Dim("rows")}, None, None))
    export(Views(), torch.ones(2, 2))
    export(Writes(), torch.ones(2), torch.tensor(0))
    export(Loop(), torch.full([1], 2.0))
    export(Root(), torch.ones(3))
    names = "bool uint8 int8 int16 int32 int64 float16 bfloat16 float32 float64"
    names += " complex64 complex128 uint16 uint32 uint64 float8_e4m3fn float8_e5m2 float8_e4m3fnuz"
    names += " float8_e5m2fnuz float8_e8m0fnu"
    export(Identity(), *(torch.ones(1, dtype=getattr(torch, name)) for name in names.split()))
    export(Huge(), torch.ones(1))
    export(Deep(), torch.ones(1))
    return folder


@pytest.mark.parametrize("case", CASES)
def test_from_c(models, case):
    result = subprocess.run(["c_driver", case], cwd=models, capture_output=True, text=True)
    assert (result.returncode, result.stdout, result.stderr) == (0, "passed\n", "")


def test_from_fortran(models):
    compiler = shutil.which("gfortran") or pytest.skip("there is no gfortran")
    library = Path(os.environ["TAPER_BUILD_DIR"]) / "taper"
    sources = [API / "api.f90", Path(__file__).with_name("driver.f90")]
    linking = [library / "libtaper.so", f"-Wl,-rpath,{library}"]
    subprocess.run([compiler, "-std=f2018", *sources, *linking], cwd=models, check=True)
    assert subprocess.check_output(["./a.out"], cwd=models, text=True) == "passed\n"


def test_fortran_has_the_names_and_constants_of_c():
    c, fortran = ((API / name).read_text() for name in ("api.h", "api.f90"))
    constant = r"(TAPER_\w+) = (\d+)"
    assert re.findall(constant, c) == re.findall(constant, fortran) != []
    public = " ".join(re.findall(r"^  public :: (.*)", fortran, re.M)).replace(",", "").split()
    assert set() < set(re.findall(r"(taper_\w+)\(", c)) < set(public)
