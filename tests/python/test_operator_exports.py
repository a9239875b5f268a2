"""PyTorch's operator database as `.pt2` files, in the default form and as Core ATen.

The `taper` command must give each file's results and gradients, or refuse one that is listed here.
A seeded few operators run by default. TAPER_LONG_TESTS=1 runs them all, and TAPER_TEST_PATTERN
those that match it.
"""

import os
import random
import re

import operator_database as database
import pytest
import torch
from compare import tensors_of
from safetensors.torch import load_file
from torch import Tensor
from torch.utils._pytree import tree_map_only

from tests.formats.exported.support import taper

DTYPE = "float32"
TOLERANCE = float(database.TOLERANCES[DTYPE])
QUICK_COUNT = 4

# Each with a word of Taper's reason.
REFUSED = {
    "chalf": "unsupported",
    "masked.norm": "has no gradient",  # Its sample counts the nonzero elements.
    "nn.functional.batch_norm": "must be [batch, channels",  # Its sample is an empty vector.
}


class Calls(torch.nn.Module):
    """Gives a weighted sum of an operator's results for some samples, and then those results."""

    def __init__(self, operator, samples):
        super().__init__()
        self.call = database.caller_of(operator)
        self.samples = lambda: samples  # Export must not take them for constants.

    def forward(self, given):
        tensors = iter(given)

        def next_input(sample):
            # The command asks for every input's gradient, and some operators write to a statistic.
            return next(tensors) if sample.requires_grad else next(tensors).detach().clone()

        results = tensors_of(self.call(tree_map_only(Tensor, next_input, self.samples())))
        # The command's file of results holds few complex dtypes.
        results = [torch.stack([y.real, y.imag]) if y.is_complex() else y for y in results]
        floats = [y.flatten() for y in results if y.is_floating_point()]
        values = torch.cat([torch.ones(1), *floats])
        return values * torch.arange(values.shape[0]).cos(), *results


def results_of(model, inputs):
    """Under the command's names."""
    given = [x.clone().requires_grad_(x.is_floating_point() or x.is_complex()) for x in inputs]
    outputs = model([x.clone() for x in given])
    results = {f"output.{i}": y.detach() for i, y in enumerate(outputs)}
    if outputs[0].requires_grad:
        sources = {f"grad.given.{i}": x for i, x in enumerate(given) if x.requires_grad}
        results |= torch.autograd.grad(outputs[0].sum(), sources, materialize_grads=True)
    return results


def check_file(name, program, model, inputs, path):
    wanted, out = results_of(model, inputs), path.with_suffix(".results")
    flags = ["--grads"] if any(key.startswith("grad.") for key in wanted) else []
    done = taper("run", path, "--out", out, "--threads", 1, *flags)
    if name in REFUSED and done.returncode == 1:
        assert REFUSED[name] in done.stderr
        return
    assert done.returncode == 0, done.stderr
    found = {key: x for key, x in load_file(out).items() if key in wanted}
    within = {"rtol": TOLERANCE, "atol": TOLERANCE, "equal_nan": True}
    try:
        torch.testing.assert_close(found, wanted, **within)
    except AssertionError:
        # A decomposition need not have its operator's gradient, and the file holds only the former.
        torch.testing.assert_close(found, results_of(program.module(), inputs), **within)


def chosen_operators():
    names = [case.operator for case in database.all_cases() if case.dtype == DTYPE]
    if pattern := os.environ.get("TAPER_TEST_PATTERN"):
        return [name for name in names if re.search(pattern, name)]
    if os.environ.get("TAPER_LONG_TESTS") == "1":
        return names
    return random.Random(int(os.environ.get("TAPER_TEST_SEED", "0"))).sample(names, QUICK_COUNT)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", chosen_operators())
def test_both_forms_agree_unless_listed_as_refused(name, tmp_path):
    case = database.Case(name, DTYPE)
    samples = database.samples_of(case)[:1]
    model, inputs = Calls(case, samples), [x.detach().clone() for x in tensors_of(samples)]
    for form in ("default", "core"):
        try:
            if form == "default":
                program = torch.export.export(model, ([x.clone() for x in inputs],))
            else:
                program = program.run_decompositions()
            torch.export.save(program, path := tmp_path / f"{form}.pt2")
        except Exception as error:
            pytest.skip(f"PyTorch cannot export the {form} form: {str(error)[:100]}")
        check_file(name, program, model, inputs, path)
