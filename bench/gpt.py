"""Times the GPT's step in Taper, PyTorch eager and PyTorch Inductor, and checks Taper's memory.

Each system is a process of its own, which starts from empty compile caches. They then take short
turns, so that a slow spell of the machine hits all of them, and the ratios are medians over the
rounds of turns.
"""

import argparse
import statistics
import sys
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack
from importlib.metadata import version

from bench.results import TAPER
from bench.turns import KEEP_FREED_MEMORY, Timing, Worker, WorkerError, cpu_name, positive

TAPER_MODES = {
    TAPER: "static",
    f"{TAPER}, dynamic sizes": "dynamic",
    f"{TAPER}, lazy device": "lazy",
    f"{TAPER}, bfloat16 autocast": "bfloat16",
}
TORCH_BACKENDS = {"PyTorch eager": "eager", "PyTorch Inductor": "inductor"}
WORKLOADS = {
    "gradients": "Forward and backward",
    "training": "Forward, backward and AdamW",
}


def start(system: str, cache: str, workload: str, threads: int, *rest: object) -> Worker:
    if system in TAPER_MODES:
        command = ["gpt_bench", TAPER_MODES[system], workload, threads, *rest]
        return Worker(command, {"TAPER_CACHE_DIR": cache})
    words = [threads, "gpt", workload, TORCH_BACKENDS[system]]
    settings = {"TORCHINDUCTOR_CACHE_DIR": cache, **KEEP_FREED_MEMORY}
    return Worker([sys.executable, "-m", "bench.torch_worker", *words], settings)


def time_in_turns(
    workload: str, args: argparse.Namespace
) -> tuple[dict[str, Timing], dict[str, float]]:
    """Returns the timings from a warm cache, and the first calls from an empty one."""
    cold_calls = {}
    workers = {}
    with ExitStack() as stack:
        for system in TAPER_MODES | TORCH_BACKENDS:
            print(f"{workload}: starting {system}", file=sys.stderr)
            cache = stack.enter_context(tempfile.TemporaryDirectory())
            with start(system, cache, workload, args.threads) as cold:
                cold_calls[system] = cold.wait_until_warm().first_call_s
            workers[system] = stack.enter_context(start(system, cache, workload, args.threads))
            workers[system].wait_until_warm()
        print(f"{workload}: {args.rounds} rounds", file=sys.stderr)
        for _ in range(args.rounds):
            for worker in workers.values():
                worker.take_turn()
    return {system: worker.timing for system, worker in workers.items()}, cold_calls


def print_table(rows: Sequence[Sequence[str]]) -> None:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    print()
    for name, *cells in rows:
        print(name.ljust(widths[0]), *map(str.rjust, cells, widths[1:]), sep="   ", flush=True)


def report_time(title: str, timings: dict[str, Timing], cold_calls: dict[str, float]) -> None:
    rows = [[title, "step, ms", "/ Taper", "quartiles", "cold call, s", "warm call, s", "peak MB"]]
    leads = []
    for system, timing in timings.items():
        low, ratio, high = statistics.quantiles(timing.ratios_to(timings[TAPER]))
        if system in TORCH_BACKENDS:
            leads.append(ratio)
        rows.append(
            [
                system,
                f"{timing.median_ms:.1f}",
                f"{ratio:.2f}",
                f"{low:.2f}-{high:.2f}",
                f"{cold_calls[system]:.2f}",
                f"{timing.first_call_s:.2f}",
                f"{timing.peak_rss_mb:.0f}",
            ]
        )
    print_table(rows)
    print(f"Taper is {min(leads):.2f} times as fast as the faster peer.", flush=True)


def report_memory(steps: int, threads: int) -> None:
    print(f"memory, {steps} steps: {TAPER}", file=sys.stderr)
    with (
        tempfile.TemporaryDirectory() as cache,
        start(TAPER, cache, "memory", threads, steps) as worker,
    ):
        figures = worker.answer()
    rows = [["Taper's memory", "resident MB", "in use MB", "cached MB", "system allocations"]]
    for title, moment in (("warmed up", "before"), (f"{steps} training steps later", "after")):
        memory = figures[moment]
        megabytes = (f"{memory[key]:.1f}" for key in ("rss_mb", "in_use_mb", "cached_mb"))
        rows.append([title, *megabytes, str(memory["system_allocations"])])
    print_table(rows)


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench gpt", description=__doc__)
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
            report_time(WORKLOADS[workload], *time_in_turns(workload, args))


if __name__ == "__main__":
    try:
        main()
    except WorkerError as error:
        sys.exit(str(error))
