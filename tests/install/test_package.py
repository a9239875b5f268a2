import os
import shutil
import subprocess
from pathlib import Path

import pytest

OLDEST_GCC = 12


def run(*command):
    result = subprocess.run(command, check=False, stdout=subprocess.PIPE, text=True)
    assert result.returncode == 0, result.stdout
    return result.stdout


@pytest.mark.parametrize("path", [None, os.defpath], ids=["same compiler", "system compiler"])
def test_a_project_builds_against_the_package_after_it_is_moved(tmp_path, monkeypatch, path):
    if path is not None:
        compiler = shutil.which("g++", path=path) or pytest.skip("the system has no g++")
        if int(run(compiler, "-dumpversion").split(".")[0]) < OLDEST_GCC:
            pytest.skip("the system's g++ is too old for the headers")
        monkeypatch.setenv("CXX", compiler)
        monkeypatch.setenv("COMPILER_PATH", path)  # Its own linker, not the environment's.

    run("cmake", "--install", os.environ["TAPER_BUILD_DIR"], "--prefix", tmp_path / "installed")
    prefix = (tmp_path / "installed").rename(tmp_path / "moved here")

    source, build = Path(__file__).with_name("consumer"), tmp_path / "build"
    run("cmake", "-G", "Ninja", "-S", source, "-B", build, f"-DCMAKE_PREFIX_PATH={prefix}")
    run("cmake", "--build", build)
    assert run(build / "consumer") == "6\n"
