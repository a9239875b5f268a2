import subprocess

import pytest
from safetensors import safe_open
from safetensors.torch import load_file, save_file


@pytest.fixture
def taper(tmp_path):
    """Runs a case of driver.cpp on some tensors, and returns its tensors."""

    def run(case, tensors, **settings):
        source, result = tmp_path / "in.safetensors", tmp_path / "out.safetensors"
        metadata = {key: str(value) for key, value in settings.items()}
        save_file(tensors, source, metadata)
        subprocess.run(["oracle_driver", case, source, result], check=True)
        with safe_open(result, "pt") as file:
            assert (file.metadata() or {}) == metadata
        return load_file(result)

    return run
