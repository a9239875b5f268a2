"""How the benchmarks take turns and judge their figures. Nothing here depends on a real time."""

import sys
from xml.etree import ElementTree

import pytest

from bench import results as names
from bench.chart import draw
from bench.results import Contest, Results
from bench.suite import ROOT, Arena
from bench.tables import report
from bench.turns import Timing


def results_of(steps_ms):
    timings = {system: Timing(step_ms=times) for system, times in steps_ms.items()}
    return Results("A machine", {"gpt-train": Contest(timings, flop=10**9)})


def test_the_lead_is_over_the_faster_peer_round_by_round_and_a_miss_is_marked():
    results = results_of(
        {
            names.TAPER: [10.0, 40.0, 20.0],
            names.EAGER: [15.0, 60.0, 50.0],
            names.INDUCTOR: [30.0, 90.0, 60.0],
        }
    )
    assert "| gpt-train | 20.0 | 50.0 | 60.0 | 1.50 **missed** | 2 |" in report(results)
    assert "1.50" in [label.text for label in ElementTree.fromstring(draw(results))]


def test_there_is_no_lead_without_inductor():
    results = results_of({names.TAPER: [10.0], names.EAGER: [50.0]})
    assert "| gpt-train | 10.0 | 50.0 | - | - | 2 |" in report(results)


def test_equal_products_take_the_librarys_share_out_of_the_lead(tmp_path):
    steps_ms = {names.TAPER: 100, names.EAGER: 300, names.INDUCTOR: 250, names.LARGE_PRODUCT: 1}
    steps_ms |= {names.TAPER_PRODUCTS: 70, names.ONEDNN_PRODUCTS: 80, names.TORCH_PRODUCTS: 190}
    results_of({system: [float(ms)] for system, ms in steps_ms.items()}).save(tmp_path / "saved")
    text = report(Results.load(tmp_path / "saved"))
    assert "| gpt-train | 70.0 | 80.0 | 190 | 2.50 | 1.30 |" in text


@pytest.mark.parametrize("broken", [[sys.executable, "-c", "exit(3)"], ["no-such-benchmark"]])
def test_a_system_that_fails_costs_only_its_own_figures(broken, monkeypatch):
    monkeypatch.chdir(ROOT)
    working = [sys.executable, "-c", "from bench.answer import serve; serve(lambda: int)"]
    with Arena("a contest", threads=1) as arena:
        arena.start({"broken": broken, "working": working})
        arena.take_turns(2)
    assert [len(timing.step_ms) for timing in arena.contest.timings.values()] == [2]
    assert [failure.split(":")[0] for failure in arena.failures] == ["a contest, broken"]
