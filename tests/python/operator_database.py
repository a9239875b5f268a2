"""Holds the backend to the samples with which PyTorch tests its own operators.

A case is an operator in one dtype. It agrees with eager mode, or is one of the refusals that
operator_refusals.txt lists. As a program, this runs the cases and then brings that list and the
manual's table up to date. It writes nothing for a case that differs, and fails.
"""

import argparse
import collections
import copy
import enum
import functools
import multiprocessing
import random
import re
import sys
import types
import unittest
import warnings
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import torch
from compare import compiled, gradients, tensors_of
from torch import Tensor
from torch._dynamo.exc import BackendCompilerFailed, TorchDynamoException
from torch.utils._pytree import tree_leaves, tree_map_only

import taper

REFUSALS = Path(__file__).with_name("operator_refusals.txt")
MANUAL = Path(__file__).parents[2] / "docs" / "pytorch.md"
TABLE = re.compile(r"^\| Dtype \| Tolerance \|.*?\n(?=\n)", re.MULTILINE | re.DOTALL)

TOLERANCES = {
    "float32": "5e-4",
    "float64": "1e-7",
    "int64": "1e-5",
    "bfloat16": "5e-2",
    "complex64": "1e-5",
}
SAMPLES = 3
# The tolerance of these is below the rounding errors of some of PyTorch's own results.
WIDER = {torch.bfloat16: torch.float64, torch.complex64: torch.complex128}

# Their results are random, uninitialized or free to differ among ties.
NOT_REPEATABLE = re.compile(
    "rand|empty|dropout|bernoulli|multinomial|normal(?!ize)|uniform|cauchy|exponential|geometric|"
    "rrelu|fractional|lowrank|resize|jiterator|unpool|topk"
)
# A result that depends on the phases of their complex vectors has no gradient.
ARBITRARY_PHASES = {"linalg.eig", "linalg.eigh", "linalg.svd", "svd"}


class Case(NamedTuple):
    operator: str
    dtype: str


class Verdict(enum.Enum):
    AGREES = "agrees"
    REFUSED = "is refused"
    DIFFERS = "differs"


@functools.cache
def operators():
    # The database needs this package only for a base class.
    sys.modules.setdefault("expecttest", types.SimpleNamespace(TestCase=unittest.TestCase))
    # Importing it would otherwise lock PyTorch's settings for the other tests.
    with mock.patch("torch.backends.disable_global_flags"):
        from torch.testing._internal.common_methods_invocations import op_db
    return {op.full_name: op for op in op_db if not NOT_REPEATABLE.search(op.name)}


def all_cases():
    return [
        Case(name, dtype)
        for name, op in sorted(operators().items())
        for dtype in TOLERANCES
        if op.supports_dtype(getattr(torch, dtype), "cpu")
    ]


def read_refusals():
    rows = (line.split() for line in REFUSALS.read_text().splitlines() if line[0] != "#")
    return {Case(name, dtype) for name, *dtypes in rows for dtype in dtypes}


def write_refusals(refusals):
    rows = collections.defaultdict(list)
    for name, dtype in sorted(refusals):
        rows[name].append(dtype)
    lines = [f"{name} {' '.join(dtypes)}\n" for name, dtypes in rows.items()]
    heading = "# What Taper or Dynamo refuses without fallback. operator_database.py writes this.\n"
    REFUSALS.write_text(heading + "".join(lines))


def table_of(refusals):
    """The manual's table, given that all other cases agree."""
    counts = collections.Counter((case.dtype, case in refusals) for case in all_cases())
    rows = [("Dtype", "Tolerance", "Agree", "Refused"), ("---",) * 4]
    rows += [(d, within, counts[d, False], counts[d, True]) for d, within in TOLERANCES.items()]
    return "".join(f"| {' | '.join(map(str, row))} |\n" for row in rows)


def samples_of(case):
    """The same ones in every run, whichever other cases it has."""
    op, dtype = operators()[case.operator], getattr(torch, case.dtype)
    differentiable = op.supports_autograd and dtype in op.supported_backward_dtypes("cpu")
    # Each sample seeds the generators, and those of other devices are slow to seed.
    with mock.patch("torch.manual_seed", torch.default_generator.manual_seed):
        torch.manual_seed(0)
        samples = list(op.sample_inputs("cpu", dtype, requires_grad=differentiable))
    chosen = random.Random(" ".join(case)).sample(samples, min(SAMPLES, len(samples)))
    return [(sample.input, sample.args, sample.kwargs) for sample in chosen]


def outcome(function, samples, convert=lambda tensor: tensor):
    """The results, and then the gradients."""

    def own_copy(tensor):
        """Samples share tensors, and some operators write to theirs."""
        # Only a deep copy keeps gaps in the strides, and sparse tensors have neither.
        own = (
            copy.deepcopy(tensor.detach())
            if tensor.layout == torch.strided
            else tensor.detach().clone()
        )
        return convert(own).requires_grad_(tensor.requires_grad)

    samples = tree_map_only(Tensor, own_copy, samples)
    results = tree_leaves(function(samples))
    leaves = [t for t in tensors_of(samples) if t.requires_grad]
    return results + gradients(tensors_of(results), leaves)


def widen(tensor):
    return tensor.to(WIDER.get(tensor.dtype, tensor.dtype))


def is_as_accurate(ours, theirs, exact):
    return (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape) and bool(
        (ours - exact).abs().sum() <= (theirs - exact).abs().sum()
    )


def without_phases(op):
    def call(*arguments, **keywords):
        results, rank = op(*arguments, **keywords), arguments[0].dim()
        return [y.abs() if y.is_complex() and y.dim() == rank else y for y in results]

    return call


def caller_of(case):
    """One graph serves all samples, as compiling is most of the cost."""
    op = operators()[case.operator].op
    if case.operator in ARBITRARY_PHASES:
        op = without_phases(op)
    torch._dynamo.reset()
    return lambda samples: [op(first, *others, **keywords) for first, others, keywords in samples]


def fails_by_dynamo_alone(case):
    """Dynamo adds checks of its own to a graph, and some of them are false."""
    call, samples = caller_of(case), samples_of(case)
    outcome(call, samples)
    try:
        outcome(torch.compile(call, backend="eager", fullgraph=True), samples)
    except RuntimeError:
        return True
    return False


def compare(case):
    call, samples = caller_of(case), samples_of(case)
    # Dynamo times its guards for a log, which takes longer than generating the kernels.
    with mock.patch("torch._dynamo.guards.profile_guard_manager", return_value=0.0):
        actual = outcome(compiled(call), samples)
    tolerance = float(TOLERANCES[case.dtype])
    for i, (ours, theirs) in enumerate(zip(actual, outcome(call, samples), strict=True)):
        try:
            torch.testing.assert_close(ours, theirs, rtol=tolerance, atol=tolerance, equal_nan=True)
        except AssertionError:
            is_narrow = isinstance(theirs, Tensor) and theirs.dtype in WIDER
            if not is_narrow or not is_as_accurate(ours, theirs, outcome(call, samples, widen)[i]):
                raise


def is_refusal(case, error):
    if isinstance(error, (taper.UnsupportedError, TorchDynamoException)):
        return True
    return isinstance(error, RuntimeError) and fails_by_dynamo_alone(case)


def judge(case):
    """The verdict on a case, and its reason."""
    with warnings.catch_warnings(action="ignore"):
        try:
            compare(case)
        except Exception as error:
            cause = error.inner_exception if isinstance(error, BackendCompilerFailed) else error
            reason = f"{type(cause).__name__}: {' '.join(str(cause).split())[:200]}"
            return Verdict.REFUSED if is_refusal(case, cause) else Verdict.DIFFERS, reason
    return Verdict.AGREES, ""


def surprise(case, verdict, reason, refusals):
    """A line about a verdict that the list of refusals does not predict."""
    expected = Verdict.REFUSED if case in refusals else Verdict.AGREES
    return None if verdict is expected else f"{' in '.join(case)} {verdict.value}. {reason}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="run only operators that match it")
    pattern = parser.parse_args().pattern
    cases = [case for case in all_cases() if re.search(pattern, case.operator)]
    refusals, differences = read_refusals() & set(all_cases()), 0
    # Nothing has been computed yet, so no thread pool crosses the fork.
    with multiprocessing.get_context("fork").Pool(None, torch.set_num_threads, [1]) as pool:
        for case, (verdict, reason) in zip(cases, pool.imap(judge, cases, 8), strict=True):
            if line := surprise(case, verdict, reason, refusals):
                print(line, flush=True)
                if verdict is Verdict.DIFFERS:
                    differences += 1
                else:
                    refusals ^= {case}
    write_refusals(refusals)
    MANUAL.write_text(TABLE.sub(table_of(refusals), MANUAL.read_text()))
    print(f"{len(cases)} cases ran, and {differences} differ")
    return differences != 0


if __name__ == "__main__":
    sys.exit(main())
