"""A seeded slice of the samples with which PyTorch tests its own operators.

Taper may refuse an operator, but never disagree with PyTorch. Another slice is one variable away:
TAPER_TEST_SEED chooses the operators, and TAPER_TEST_OPERATORS their number.
"""

import os
import random
import re
import sys
import types
import unittest
from unittest import mock

import pytest
import torch
from compare import compiled, gradients
from taper._native import Call
from torch import Tensor
from torch.utils._pytree import tree_leaves, tree_map_only

SEED = int(os.environ.get("TAPER_TEST_SEED", "0"))
COUNT = int(os.environ.get("TAPER_TEST_OPERATORS", "100"))
TOLERANCES = {torch.float32: 5e-4, torch.float64: 1e-7, torch.int64: 1e-5}

# Their results are random, uninitialized or free to differ among ties.
NOT_REPEATABLE = re.compile(
    "rand|empty|dropout|bernoulli|multinomial|normal(?!ize)|uniform|cauchy|exponential|geometric|"
    "rrelu|fractional|lowrank|resize|jiterator|unpool|topk"
)


@pytest.fixture(scope="module")
def database():
    # The database needs this package only for a base class.
    sys.modules.setdefault("expecttest", types.SimpleNamespace(TestCase=unittest.TestCase))
    # Importing it would otherwise lock PyTorch's settings for the other tests.
    with mock.patch("torch.backends.disable_global_flags"):
        from torch.testing._internal.common_methods_invocations import op_db
    return [op for op in op_db if not NOT_REPEATABLE.search(op.name)]


def outcome(function, sample):
    arguments = tree_map_only(
        Tensor,
        lambda t: t.detach().requires_grad_(t.requires_grad),
        (sample.input, sample.args, sample.kwargs),
    )
    results = tree_leaves(function(*arguments))
    leaves = [t for t in tree_leaves(arguments) if isinstance(t, Tensor) and t.requires_grad]
    return results, gradients([t for t in results if isinstance(t, Tensor)], leaves)


def runs(op, dtype, chooser):
    """Whether Taper runs a sample of the operator. Raises AssertionError if it does so wrongly."""

    def call(first, others, keywords):
        return op.op(first, *others, **keywords)

    differentiable = op.supports_autograd and dtype in op.supported_backward_dtypes("cpu")
    sample = chooser.choice(list(op.sample_inputs("cpu", dtype, requires_grad=differentiable)))
    torch._dynamo.reset()
    try:
        expected, actual = outcome(call, sample), outcome(compiled(call), sample)
    except torch._dynamo.exc.BackendCompilerFailed as error:
        if not isinstance(error.inner_exception, NotImplementedError):
            raise
        return False
    except (torch._dynamo.exc.TorchDynamoException, NotImplementedError):
        return False
    tolerance = TOLERANCES[dtype]
    torch.testing.assert_close(
        actual,
        expected,
        rtol=tolerance,
        atol=tolerance,
        equal_nan=True,
        msg=lambda difference: f"{op.full_name} of {sample.summary()}: {difference}",
    )
    return True


@pytest.mark.filterwarnings("ignore")
def test_no_operator_disagrees_with_pytorch(database):
    chooser = random.Random(SEED)
    pairs = [(op, dtype) for op in database for dtype in TOLERANCES]
    pairs = chooser.sample([(op, d) for op, d in pairs if op.supports_dtype(d, "cpu")], COUNT)
    refused = [op.full_name for op, dtype in pairs if not runs(op, dtype, chooser)]
    assert len(refused) < COUNT / 2, refused


def test_all_of_core_aten_is_known_but_for_complex_numbers():
    core = []
    for name in torch._C._dispatch_get_all_op_names():
        if name.startswith("aten::"):
            packet, _, overload = name.removeprefix("aten::").partition(".")
            op = getattr(getattr(torch.ops.aten, packet), overload or "default")
            core += [str(op)] if torch.Tag.core in op.tags else []
    assert len(core) > 180
    # A known operator is refused for its missing arguments, and so with a longer text.
    unknown = {name for name in core if Call(name, [], {}, None, "").unsupported() == [name]}
    assert unknown == {"aten._fft_c2r.default", "aten._fft_r2c.default"}
