"""Runs the piecewise example as a user would."""

import re
import subprocess

import pytest


def test_compiled_pieces_and_eager_attention_give_eager_loss_and_gradients():
    stdout = subprocess.run(["piecewise"], capture_output=True, text=True, check=True).stdout
    pieces = re.findall(r"submod_\d+: (\w+), (\d+) nodes, on (.*)", stdout)
    assert [how for how, _, _ in pieces] == ["compiled", "eager", "compiled", "eager", "compiled"]
    assert all(nodes == "1" for how, nodes, _ in pieces if how == "eager")
    assert {"tokens", "blocks.0.qkv.weight"} <= set(pieces[0][2].split(", "))
    assert "targets" in pieces[-1][2].split(", ")

    eager, piecewise = (float(loss) for loss in re.findall(r"loss (\S+)", stdout))
    assert piecewise == pytest.approx(eager, rel=1e-5)
    (difference,) = re.findall(r"gradients of 28 parameters differ by at most (\S+)", stdout)
    assert float(difference) < 1e-4
