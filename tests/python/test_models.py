"""Small random models from transformers. tests/models/pretrained.py runs the real ones."""

import pytest

from tests.models.catalog import MODELS
from tests.models.routes import TOLERANCE, compiled, eager, worst_error


@pytest.mark.parametrize("name", MODELS)
def test_outputs_and_gradients(name):
    model, inputs = MODELS[name].build(pretrained=False)
    error, where = worst_error(compiled(model, inputs), eager(model, inputs))
    assert error < TOLERANCE, where
