import pytest


@pytest.fixture(autouse=True)
def without_the_settings_of_dev(monkeypatch):
    """A user has the environment's tools on the PATH, and nothing else."""
    for name in ("CC", "CXX", "CMAKE_PREFIX_PATH", "PYTHONPATH"):
        monkeypatch.delenv(name, raising=False)
