"""What the tests of each route share."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
BUILD = Path(os.environ["TAPER_BUILD_DIR"])
CONSUMER = Path(__file__).with_name("consumer")
FITTED_LINE = "3.000 2.000\n"
OLDEST_GCC = 12


def run(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def build_setting(name):
    return re.search(rf"^{name}:\w+=(.*)", (BUILD / "CMakeCache.txt").read_text(), re.M)[1]


def system_compiler(name):
    compiler = shutil.which(name, path=os.defpath) or pytest.skip(f"the system has no {name}")
    if int(run(compiler, "-dumpversion").split(".")[0]) < OLDEST_GCC:
        pytest.skip(f"the system's {name} is too old")
    return compiler


def build_project(source, folder, *definitions):
    run("cmake", "-G", "Ninja", "-S", source, "-B", folder, *(f"-D{d}" for d in definitions))
    run("cmake", "--build", folder)
    return folder
