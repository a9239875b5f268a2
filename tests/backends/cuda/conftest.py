import os
from pathlib import Path

import pytest


@pytest.fixture(autouse=True)
def simulator(monkeypatch):
    folder = Path(os.environ["TAPER_BUILD_DIR"]) / "cuda-simulator"
    monkeypatch.setenv("LD_LIBRARY_PATH", str(folder), prepend=os.pathsep)
