"""The tests of gpu-check, in shards: plainly, and under compute-sanitizer."""

import re
import shutil
from dataclasses import dataclass, field
from pathlib import Path

from bench.gpu_jobs import ARCHIVE, append, run, taper_settings

TESTS_PER_SHARD = 12
MOST_SHARDS = 8

# The tool, the program, its tests, and whether to trade graphs for exact bounds on each tensor.
SANITIZED = [
    ("memcheck", "cuda_device_tests", "CudaTraining.*:Cuda.views*:CudaErrors.*compiled*", "1"),
    ("memcheck", "cuda_device_tests", "CudaGraphs.results*:CudaGraphs.opaque*", "0"),
    ("racecheck", "cuda_device_tests", "CudaTraining.a_gpt*", "1"),
    ("memcheck", "cuda_library_tests", "CudaAttention.any*:CudaMatmul.each*", "1"),
    ("racecheck", "cuda_library_tests", "CudaAttention.any*:CudaMatmul.each*", "1"),
    ("synccheck", "cuda_device_tests", "CudaTraining.a_gpt*", "1"),
]


@dataclass
class Shard:
    """Some tests of one program. `group` names it in the summary."""

    group: str
    command: list[object]
    tests: list[str]
    settings: dict[str, str] = field(default_factory=dict)
    passed: int = 0
    skipped: int = 0
    failures: list[str] = field(default_factory=list)

    def run(self, log: Path, deadline: float) -> None:
        """A crash or a fault of the GPU ends a process, and a new one takes the tests after it."""
        left = self.tests
        while left:
            command = [*self.command, "--gtest_fail_fast", "--gtest_filter=" + ":".join(left)]
            outcome = run(command, taper_settings() | self.settings, deadline)
            heading = f"{self.group}: {outcome.problem or 'passed'} in {outcome.seconds:.0f} s"
            append(log, heading, outcome.output[-400_000:])
            problem = self._count(outcome.output, left, is_faulty=outcome.status != 0)
            if outcome.status is None:
                self.failures.append(f"timed out with {len(left)} tests left, at {problem}")
                return
            if outcome.status == 0:
                return
            if problem not in left:
                self.failures.append(f"a process {outcome.problem}")
                return
            self.failures.append(problem)
            left.remove(problem)

    def _count(self, output: str, left: list[str], is_faulty: bool) -> str:
        """Takes the tests that are over out of `left`, and returns the one that went wrong."""
        culprit = ""
        for verdict, name in re.findall(
            r"^\[ *(RUN|OK|SKIPPED|FAILED) *\] ([^\s,]+)", output, re.M
        ):
            if verdict == "RUN":
                culprit = name
            elif verdict == "FAILED" and is_faulty:
                break
            elif name == culprit and name in left:
                left.remove(name)
                self.passed += verdict == "OK"
                self.skipped += verdict == "SKIPPED"
                culprit = ""
        return culprit


def tests_of(program: Path, pattern: str, deadline: float) -> list[str]:
    listing = run(
        [program, "--gtest_list_tests", f"--gtest_filter={pattern}"], taper_settings(), deadline
    )
    if listing.problem:
        raise RuntimeError(f"{program.name} {listing.problem}: {listing.output[-500:]}")
    names, suite = [], ""
    for line in listing.output.splitlines():
        word = line.partition("#")[0].strip()
        if line.startswith("  "):
            names.append(suite + word)
        else:
            suite = word
    return names


def plain_shards(program: Path, pattern: str, deadline: float) -> list[Shard]:
    tests = tests_of(program, pattern, deadline)
    count = min(MOST_SHARDS, -(-len(tests) // TESTS_PER_SHARD))
    return [Shard(program.name, [program], tests[i::count]) for i in range(count)]


def sanitized_shards(deadline: float) -> list[Shard]:
    sanitizer = shutil.which("compute-sanitizer") or "/usr/local/cuda/bin/compute-sanitizer"
    shards = []
    for tool, name, pattern, guard_pages in SANITIZED:
        program = ARCHIVE / "bin" / name
        options = [
            "--tool",
            tool,
            "--error-exitcode=3",
            "--report-api-errors=no",
            "--print-limit=20",
        ]
        tests = tests_of(program, pattern, deadline)
        settings = {"TAPER_GUARD_PAGES": guard_pages}
        shards.append(Shard(tool, [sanitizer, *options, program], tests, settings))
    return shards


def summary_of(shards: list[Shard]) -> list[str]:
    lines = []
    for group in dict.fromkeys(shard.group for shard in shards):
        own = [shard for shard in shards if shard.group == group]
        failures = [failure for shard in own for failure in shard.failures]
        passed, skipped = sum(s.passed for s in own), sum(s.skipped for s in own)
        lines.append(f"{group}: {passed} passed, {skipped} skipped, {len(failures)} failed")
        lines += [f"  FAILED {failure:.120}" for failure in failures[:8]]
    return lines
