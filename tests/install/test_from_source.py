"""FetchContent and pip, on a git repository of the working tree."""

import shutil
import sys
import venv
from pathlib import Path

import pytest
from routes import CONSUMER, FITTED_LINE, ROOT, build_project, build_setting, run

BUILD_TYPE = build_setting("CMAKE_BUILD_TYPE")
FLAGS = f"CMAKE_CXX_FLAGS_{BUILD_TYPE.upper()}"
AS_THE_CHECKOUT = [
    f"{name}={build_setting(name)}"
    for name in ("CMAKE_BUILD_TYPE", FLAGS, "CMAKE_COMPILE_WARNING_AS_ERROR", "CMAKE_LINKER_TYPE")
]
PIP_OPTIONS = [
    *("--no-index", "--no-deps", "--no-build-isolation", "--no-cache-dir"),
    f"-Ccmake.build-type={BUILD_TYPE}",
    *(f"-Ccmake.define.{definition}" for definition in AS_THE_CHECKOUT[1:]),
]


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    repository = tmp_path_factory.mktemp("repository") / "taper.git"
    run("git", "init", "--bare", "--initial-branch=main", repository)
    git = ("git", "--git-dir", repository, "--work-tree", ROOT)
    run(*git, "add", "--all", cwd=ROOT)
    author = ("-c", "user.name=Test", "-c", "user.email=test@example.org")
    run(*git, *author, "commit", "--no-gpg-sign", "--message", "The working tree")
    return repository.as_uri()


@pytest.fixture(autouse=True)
def reusing_objects(monkeypatch, tmp_path):
    launcher = Path(__file__).with_name("reuse_object.py")
    monkeypatch.setenv("CMAKE_CXX_COMPILER_LAUNCHER", f"{sys.executable};{launcher}")
    yield
    shutil.rmtree(tmp_path)


def test_fetch_content(url, tmp_path):
    build_project(CONSUMER, tmp_path, f"TAPER_URL={url}", *AS_THE_CHECKOUT)
    assert run(tmp_path / "consumer") == FITTED_LINE


def install_and_train(folder, requirement):
    venv.create(folder, system_site_packages=True, symlinks=True)
    python = folder / "bin/python"
    run(python, "-m", "pip", "install", *PIP_OPTIONS, requirement)
    (native,) = folder.glob("lib/*/site-packages/taper/_native*.so")
    assert f"=> {native.parent}/libtaper" in run("ldd", native)
    return run(python, CONSUMER / "train.py", cwd=folder)


def test_pip_from_git(url, tmp_path):
    assert install_and_train(tmp_path, f"git+{url}") == FITTED_LINE


def test_a_wheel_outlives_its_sources(url, tmp_path):
    run("git", "clone", url, tmp_path / "clone")
    run(sys.executable, "-m", "pip", "wheel", *PIP_OPTIONS, "./clone", cwd=tmp_path)
    shutil.rmtree(tmp_path / "clone")
    (wheel,) = tmp_path.glob("taper_ml-*.whl")
    assert install_and_train(tmp_path / "environment", wheel) == FITTED_LINE
