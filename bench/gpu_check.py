"""Tests Taper on this machine's GPU, and times it beside PyTorch. It goes on after any failure."""

import argparse
import os
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from bench import gpu_tests
from bench.gpu_jobs import ARCHIVE, append, run, taper_settings
from bench.gpu_timings import Comparison
from bench.turns import positive

PARTS = ["tests", "sanitizer", "timings", "profiles"]
EXTRA_PARTS = ["kernels", "libraries"]
WORKLOADS = ["gpt-train", "gpt-train-bfloat16", "mlp-train", "potential-infer", "chunk-cat"]
PEERS = ["eager", "inductor", "reduce-overhead"]


def parse_options() -> argparse.Namespace:
    def names(text: str) -> list[str]:
        return [name for name in text.split(",") if name]

    parser = argparse.ArgumentParser(prog="run", description=__doc__)
    add = parser.add_argument
    add(
        "parts",
        nargs="*",
        help=f"by default {PARTS}; also {EXTRA_PARTS}",
    )
    add("--out", type=Path, default=Path("gpu-check-logs"), help="the folder for the logs")
    add("--seconds", type=positive, default=450, help="the limit for the whole run")
    add("--programs", default="*", help="a pattern for the test programs, such as *device*")
    add("--filter", default="*", help="a GoogleTest filter for their tests")
    add(
        "--workloads",
        type=names,
        default=WORKLOADS,
        help=f"{','.join(WORKLOADS)} or others of ./dev bench",
    )
    add("--peers", type=names, default=PEERS, help=f"of {','.join(PEERS)}; empty for none")
    add("--calls", type=positive, default=20, help="timed calls between waits for the GPU")
    add("--rehearse", action="store_true", help="for the simulator: small, with PyTorch on the CPU")
    options = parser.parse_args()
    if unknown := set(options.parts) - {*PARTS, *EXTRA_PARTS}:
        parser.error(f"there is no part {unknown.pop()}")
    options.parts = options.parts or PARTS
    if "timings" not in options.parts:
        options.peers = []
    if options.rehearse:
        options.parts = [part for part in options.parts if part != "sanitizer"]
        options.peers, options.calls = options.peers[:1], 1
    return options


class Check:
    def __init__(self, options: argparse.Namespace, scratch: Path) -> None:
        self.options, self.start = options, time.monotonic()
        self.end = self.start + options.seconds
        self.problems: list[str] = []
        self.shards: list[gpu_tests.Shard] = []
        wants_workloads = {"timings", "profiles", "kernels"} & set(options.parts)
        workloads = options.workloads if wants_workloads else []
        self.comparisons = [Comparison(name, options, scratch) for name in workloads]

    def note(self, text: str) -> None:
        print(f"{time.monotonic() - self.start:4.0f} s  {text}", flush=True)

    def find_tests(self) -> None:
        try:
            if "sanitizer" in self.options.parts:
                self.shards += gpu_tests.sanitized_shards(self.end)
            if "tests" in self.options.parts:
                for program in sorted((ARCHIVE / "bin").glob(self.options.programs)):
                    if program.name.endswith("_tests"):
                        self.shards += gpu_tests.plain_shards(
                            program, self.options.filter, self.end
                        )
        except RuntimeError as error:
            self.problems.append(f"FAILED {error}")

    def test_and_compile(self) -> None:
        """Nothing is timed yet, so all of this runs at once."""
        deadline = self.start + self.options.seconds * (0.65 if self.comparisons else 1)
        cores = len(os.sched_getaffinity(0))
        with (
            ThreadPoolExecutor(max(cores // 3, 1)) as compilers,
            ThreadPoolExecutor(max(cores * 3 // 4, 1)) as testers,
        ):
            jobs = [compilers.submit(each.prepare, deadline) for each in self.comparisons]
            self.find_tests()
            log = self.options.out / "tests.log"
            jobs += [testers.submit(shard.run, log, deadline) for shard in self.shards]
        self.problems += [f"FAILED {job.exception()!r}" for job in jobs if job.exception()]

    def run(self) -> list[str]:
        parts, out = self.options.parts, self.options.out
        self.test_and_compile()
        summary = [*self.problems, *gpu_tests.summary_of(self.shards)]
        self.note("tested and compiled\n" + "\n".join(summary))
        for comparison in self.comparisons:
            comparison.measure(self.end)
            summary += comparison.summary()
            self.note("\n".join(comparison.summary()))
        with ThreadPoolExecutor(len(self.comparisons) + 1) as pool:
            for comparison in self.comparisons:
                pool.submit(comparison.finish, out, self.end)
        for comparison in self.comparisons:
            if comparison.taper_words and "profiles" in parts:
                comparison.profile(out, self.end)
            if comparison.taper_words and "kernels" in parts:
                comparison.count_kernels(out, self.end)
        if "libraries" in parts:
            command = [ARCHIVE / "bin/cuda_library_bench", *["--quick"] * self.options.rehearse]
            outcome = run(command, taper_settings(), self.end)
            append(out / "libraries.log", outcome.problem, outcome.output)
            summary.append(
                f"libraries: {outcome.problem and 'FAILED, '}{outcome.problem or 'timed'}"
            )
        return summary


def main() -> int:
    options = parse_options()
    options.out.mkdir(parents=True, exist_ok=True)
    for name in ("tests", "timings", "profiles", *EXTRA_PARTS):
        (options.out / f"{name}.log").unlink(missing_ok=True)
    query = ["nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader"]
    found = run(query, {}, time.monotonic() + 20)
    machine = "nvidia-smi found no GPU" if found.problem else found.output.strip()
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        os.environ.setdefault("TAPER_CACHE_DIR", scratch)
        check = Check(options, Path(scratch))
        summary = "\n".join([machine, *check.run()])
        check.note(f"done; the logs are in {options.out}\n")
    (options.out / "summary.txt").write_text(summary + "\n")
    print(summary)
    return 1 if "FAILED" in summary else 0


if __name__ == "__main__":
    sys.exit(main())
