import warnings

import pytest
import torch

import taper


@pytest.fixture(autouse=True)
def fresh_process(monkeypatch):
    """Forgets what has been compiled and reported, and lets no fallback pass unnoticed."""
    torch._dynamo.reset()
    torch.manual_seed(0)
    monkeypatch.setattr(taper._report, "_reported", set())
    with warnings.catch_warnings():
        warnings.simplefilter("error", taper.FallbackWarning)
        yield
