"""Times the GPT's step in Taper, PyTorch eager and PyTorch Inductor, and checks Taper's memory.

Each system is a process of its own, which starts from empty compile caches. They then take short
turns, so that a slow spell of the machine hits all of them, and the ratios are medians over the
rounds of turns. The defaults take about twelve minutes on two cores.
"""

import argparse
import json
import os
import platform
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from importlib.metadata import version
from pathlib import Path
from typing import Any

TAPER = "Taper"
SYSTEMS = {
    TAPER: ["gpt_bench", "static"],
    f"{TAPER}, dynamic sizes": ["gpt_bench", "dynamic"],
    "PyTorch eager": [sys.executable, "-m", "bench.torch_bench", "eager"],
    "PyTorch Inductor": [sys.executable, "-m", "bench.torch_bench", "inductor"],
}
WORKLOADS = {
    "gradients": "Forward and backward",
    "training": "Forward, backward and AdamW",
}
# By default glibc returns large blocks to the system, and PyTorch pays page faults on every step.
KEEP_FREED_MEMORY = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": "4000000000"}
# OpenMP's threads spin for 0.2 s after their last work.
PAUSE_S = 0.25


@dataclass
class Timing:
    cold_call_s: float
    warm_call_s: float = 0
    peak_rss_mb: float = 0
    step_ms: list[float] = field(default_factory=list)


def start(system: str, cache: Path, *arguments: object) -> subprocess.Popen[str]:
    if system.startswith(TAPER):
        settings = {"TAPER_CACHE_DIR": str(cache)}
    else:
        settings = {"TORCHINDUCTOR_CACHE_DIR": str(cache), **KEEP_FREED_MEMORY}
    command = [*SYSTEMS[system], *map(str, arguments)]
    pipe = subprocess.PIPE
    return subprocess.Popen(command, env=os.environ | settings, stdin=pipe, stdout=pipe, text=True)


def answer(process: subprocess.Popen[str]) -> dict[str, Any]:
    assert process.stdout is not None
    line = process.stdout.readline()
    if not line:
        sys.exit(f"{process.args!r} failed with status {process.wait()}")
    return dict(json.loads(line))


def take_turn(process: subprocess.Popen[str], timing: Timing) -> None:
    time.sleep(PAUSE_S)
    print(file=process.stdin, flush=True)
    figures = answer(process)
    timing.step_ms.append(figures["step_ms"])
    timing.peak_rss_mb = figures["peak_rss_mb"]


def time_in_turns(workload: str, args: argparse.Namespace) -> dict[str, Timing]:
    timings: dict[str, Timing] = {}
    with ExitStack() as stack:
        processes = {}
        for system in SYSTEMS:
            print(f"{workload}: starting {system}", file=sys.stderr)
            cache = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            with start(system, cache, workload, args.threads) as cold:
                timings[system] = Timing(answer(cold)["first_call_s"])
            processes[system] = stack.enter_context(start(system, cache, workload, args.threads))
            timings[system].warm_call_s = answer(processes[system])["first_call_s"]
        print(f"{workload}: {args.rounds} rounds", file=sys.stderr)
        for _ in range(args.rounds):
            for system, process in processes.items():
                take_turn(process, timings[system])
    return timings


def print_table(rows: Sequence[Sequence[str]]) -> None:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    print()
    for name, *cells in rows:
        print(name.ljust(widths[0]), *map(str.rjust, cells, widths[1:]), sep="   ", flush=True)


def report_time(title: str, timings: dict[str, Timing]) -> None:
    rows = [[title, "step, ms", "/ Taper", "quartiles", "cold call, s", "warm call, s", "peak MB"]]
    leads = []
    for system, timing in timings.items():
        pairs = zip(timing.step_ms, timings[TAPER].step_ms, strict=True)
        low, ratio, high = statistics.quantiles(own / tapers for own, tapers in pairs)
        if not system.startswith(TAPER):
            leads.append(ratio)
        rows.append(
            [
                system,
                f"{statistics.median(timing.step_ms):.1f}",
                f"{ratio:.2f}",
                f"{low:.2f}-{high:.2f}",
                f"{timing.cold_call_s:.2f}",
                f"{timing.warm_call_s:.2f}",
                f"{timing.peak_rss_mb:.0f}",
            ]
        )
    print_table(rows)
    print(f"Taper is {min(leads):.2f} times as fast as the faster peer.", flush=True)


def report_memory(steps: int, threads: int) -> None:
    print(f"memory, {steps} steps: {TAPER}", file=sys.stderr)
    with (
        tempfile.TemporaryDirectory() as cache,
        start(TAPER, Path(cache), "memory", threads, steps) as process,
    ):
        figures = answer(process)
    rows = [["Taper's memory", "resident MB", "in use MB", "cached MB", "system allocations"]]
    for title, moment in (("warmed up", "before"), (f"{steps} training steps later", "after")):
        memory = figures[moment]
        megabytes = (f"{memory[key]:.1f}" for key in ("rss_mb", "in_use_mb", "cached_mb"))
        rows.append([title, *megabytes, str(memory["system_allocations"])])
    print_table(rows)


def cpu_name() -> str:
    for line in Path("/proc/cpuinfo").read_text().splitlines():
        if line.startswith("model name"):
            return line.partition(":")[2].strip()
    return platform.machine()


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__)
    add = parser.add_argument
    add("--workload", choices=[*WORKLOADS, "memory"], action="append", help="default: all")
    add("--threads", type=positive, default=2, help="default: %(default)s")
    add("--rounds", type=positive, default=20, help="default: %(default)s")
    add("--memory-steps", type=positive, default=1000, help="default: %(default)s")
    args = parser.parse_args()

    print(f"{cpu_name()}, {args.threads} threads, PyTorch {version('torch')}")
    print("GPT of 4 layers and width 256, on 8 x 128 bytes in float32", flush=True)
    for workload in args.workload or [*WORKLOADS, "memory"]:
        if workload == "memory":
            report_memory(args.memory_steps, args.threads)
        else:
            report_time(WORKLOADS[workload], time_in_turns(workload, args))


if __name__ == "__main__":
    main()
