"""Times the GPT's step in Taper, PyTorch eager and PyTorch Inductor, and checks Taper's memory.

Each measurement is a process of its own. The systems take turns, so that a slow spell of the
machine hits all of them. The first round starts from empty compile caches, and later rounds from
what it left. The defaults take about six minutes.
"""

import argparse
import json
import os
import platform
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

TAPER = "Taper"
SYSTEMS = {
    TAPER: ["gpt_bench"],
    "PyTorch eager": [sys.executable, "-m", "bench.torch_bench", "eager"],
    "PyTorch Inductor": [sys.executable, "-m", "bench.torch_bench", "inductor"],
}
WORKLOADS = {
    "gradients": "Forward and backward",
    "training": "Forward, backward and AdamW",
}
# By default glibc returns large blocks to the system, and PyTorch pays page faults on every step.
KEEP_FREED_MEMORY = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": "4000000000"}


@dataclass(frozen=True)
class Timing:
    first_call_s: float
    step_ms: float
    peak_rss_mb: float


def run(system: str, cache: Path, *arguments: object) -> dict[str, Any]:
    if system == TAPER:
        settings = {"TAPER_CACHE_DIR": str(cache)}
    else:
        settings = {"TORCHINDUCTOR_CACHE_DIR": str(cache), **KEEP_FREED_MEMORY}
    command = [*SYSTEMS[system], *map(str, arguments)]
    result = subprocess.run(command, env=os.environ | settings, stdout=subprocess.PIPE, check=False)
    if result.returncode != 0:
        sys.exit(f"{' '.join(command)} failed with status {result.returncode}")
    return dict(json.loads(result.stdout.splitlines()[-1]))


def time_in_turns(workload: str, args: argparse.Namespace) -> dict[str, list[Timing]]:
    timings: dict[str, list[Timing]] = {system: [] for system in SYSTEMS}
    with tempfile.TemporaryDirectory() as caches:
        for turn in range(1, args.rounds + 1):
            for system, rounds in timings.items():
                print(f"{workload}, round {turn} of {args.rounds}: {system}", file=sys.stderr)
                cache = Path(caches, system.split()[-1])
                rounds.append(Timing(**run(system, cache, workload, args.threads, args.seconds)))
    return timings


def print_table(rows: Sequence[Sequence[str]]) -> None:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    print()
    for name, *cells in rows:
        print(name.ljust(widths[0]), *map(str.rjust, cells, widths[1:]), sep="   ", flush=True)


def report_time(title: str, timings: dict[str, list[Timing]]) -> None:
    step = {name: statistics.median(t.step_ms for t in rounds) for name, rounds in timings.items()}
    rows = [[title, "step, ms", "range", "/ Taper", "cold call, s", "warm call, s", "peak MB"]]
    for system, rounds in timings.items():
        cold, *warm = rounds
        rows.append(
            [
                system,
                f"{step[system]:.1f}",
                f"{min(t.step_ms for t in rounds):.0f}-{max(t.step_ms for t in rounds):.0f}",
                f"{step[system] / step[TAPER]:.2f}",
                f"{cold.first_call_s:.2f}",
                f"{statistics.median(t.first_call_s for t in warm):.2f}" if warm else "-",
                f"{max(t.peak_rss_mb for t in rounds):.0f}",
            ]
        )
    print_table(rows)
    best_peer = min(ms for system, ms in step.items() if system != TAPER)
    print(f"Taper is {best_peer / step[TAPER]:.2f} times as fast as the faster peer.", flush=True)


def report_memory(steps: int, threads: int) -> None:
    print(f"memory, {steps} steps: {TAPER}", file=sys.stderr)
    with tempfile.TemporaryDirectory() as cache:
        figures = run(TAPER, Path(cache), "memory", threads, steps)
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
    add("--rounds", type=positive, default=3, help="default: %(default)s")
    add("--seconds", type=float, default=3, help="timed in each round; default: %(default)s")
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
