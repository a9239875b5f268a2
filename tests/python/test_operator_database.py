"""PyTorch's operator database. Each case must agree with eager mode, or be a listed refusal.

A seeded slice runs by default: TAPER_TEST_SEED chooses the cases, and TAPER_TEST_OPERATORS their
number. TAPER_LONG_TESTS=1 runs them all.
"""

import os
import random

import operator_database as database
import torch
from taper._native import Call

ADVICE = "If the change is meant, tests/python/operator_database.py updates the list and the table."


def chosen_cases():
    cases = database.all_cases()
    if os.environ.get("TAPER_LONG_TESTS") == "1":
        return cases
    chooser = random.Random(int(os.environ.get("TAPER_TEST_SEED", "0")))
    return chooser.sample(
        cases, min(len(cases), int(os.environ.get("TAPER_TEST_OPERATORS", "100")))
    )


def test_each_case_agrees_unless_it_is_listed_as_refused():
    refusals = database.read_refusals()
    lines = [database.surprise(case, *database.judge(case), refusals) for case in chosen_cases()]
    surprises = [line for line in lines if line]
    assert not surprises, "\n".join([*surprises, ADVICE])


def test_the_manuals_table_counts_the_listed_refusals():
    refusals = database.read_refusals()
    assert refusals <= set(database.all_cases()), ADVICE
    shown = database.TABLE.findall(database.MANUAL.read_text())
    assert shown == [database.table_of(refusals)], ADVICE


def test_all_of_core_aten_is_known():
    core = []
    for name in torch._C._dispatch_get_all_op_names():
        if name.startswith("aten::"):
            packet, _, overload = name.removeprefix("aten::").partition(".")
            op = getattr(getattr(torch.ops.aten, packet), overload or "default")
            core += [str(op)] if torch.Tag.core in op.tags else []
    assert len(core) > 180
    # A known operator is refused for its missing arguments, and so with a longer text.
    unknown = {name for name in core if Call(name, [], {}, None, "").unsupported() == [name]}
    assert not unknown
