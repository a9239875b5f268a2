import os
import subprocess
from pathlib import Path


def run(*command):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def test_a_project_builds_against_the_package_after_it_is_moved(tmp_path):
    run("cmake", "--install", os.environ["TAPER_BUILD_DIR"], "--prefix", tmp_path / "installed")
    prefix = (tmp_path / "installed").rename(tmp_path / "moved here")

    source, build = Path(__file__).with_name("consumer"), tmp_path / "build"
    run("cmake", "-G", "Ninja", "-S", source, "-B", build, f"-DCMAKE_PREFIX_PATH={prefix}")
    run("cmake", "--build", build)
    assert run(build / "consumer") == "6\n"
