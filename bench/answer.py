"""How a Python process answers turns.py. It measures as turns.cpp does."""

import json
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path

WARMUP_STEPS = 3
FEWEST_STEPS_PER_TURN = 3
SHORTEST_TURN_S = 0.1

Step = Callable[[], object]


def peak_rss_mb() -> float:
    """`getrusage` would include the parent's peak."""
    words = Path("/proc/self/status").read_text().split()
    return int(words[words.index("VmHWM:") + 1]) / 1024


def median_seconds(step: Step) -> float:
    samples: list[float] = []
    deadline = time.perf_counter() + SHORTEST_TURN_S
    while len(samples) < FEWEST_STEPS_PER_TURN or time.perf_counter() < deadline:
        start = time.perf_counter()
        step()
        samples.append(time.perf_counter() - start)
    return statistics.median(samples)


def serve(make_step: Callable[[], Step]) -> None:
    """The first call includes `make_step`."""
    start = time.perf_counter()
    step = make_step()
    step()
    first_call = time.perf_counter() - start
    for _ in range(WARMUP_STEPS):
        step()
    print(json.dumps({"first_call_s": first_call, "peak_rss_mb": peak_rss_mb()}), flush=True)
    for _request in sys.stdin:
        step()  # The other systems have had the caches.
        figures = {"step_ms": 1e3 * median_seconds(step), "peak_rss_mb": peak_rss_mb()}
        print(json.dumps(figures), flush=True)
