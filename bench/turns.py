"""Systems as processes of their own, which take turns. turns.cpp and answer.py are their side."""

import argparse
import contextlib
import json
import os
import platform
import signal
import statistics
import subprocess
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any, Self

# By default glibc returns large blocks to the system, and PyTorch pays page faults on every step.
KEEP_FREED_MEMORY = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": "4000000000"}


@dataclass
class Timing:
    """What one process has answered."""

    first_call_s: float = 0
    peak_rss_mb: float = 0
    system_allocations: int = 0
    step_ms: list[float] = field(default_factory=list)

    @property
    def median_ms(self) -> float:
        return statistics.median(self.step_ms)

    def ratios_to(self, other: Self) -> list[float]:
        """This step over the other's, for each round."""
        return [own / others for own, others in zip(self.step_ms, other.step_ms, strict=True)]


class WorkerError(Exception):
    pass


class Worker:
    """Is suspended between its turns, since idle OpenMP threads spin for 0.2 s."""

    def __init__(
        self, command: Sequence[object], settings: Mapping[str, str], errors: IO[str] | None = None
    ) -> None:
        self.timing = Timing()
        self._command = [str(word) for word in command]
        pipe = subprocess.PIPE
        self._process = subprocess.Popen(
            self._command,
            env={**os.environ, **settings},
            stdin=pipe,
            stdout=pipe,
            stderr=errors,
            text=True,
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_exception: object) -> None:
        self.kill()
        self.finish(1)

    def kill(self) -> None:
        self._process.kill()

    def finish(self, seconds: float) -> None:
        """Ends its input, and gives it that long to end by itself."""
        self._process.send_signal(signal.SIGCONT)
        with contextlib.suppress(subprocess.TimeoutExpired, ValueError):
            self._process.communicate(timeout=max(seconds, 0))

    def answer(self) -> dict[str, Any]:
        assert self._process.stdout is not None
        line = self._process.stdout.readline()
        if not line:
            raise WorkerError(f"{' '.join(self._command[:6])} ended with {self._process.wait()}")
        self._process.send_signal(signal.SIGSTOP)
        return dict(json.loads(line))

    def wait_until_warm(self) -> Timing:
        self.timing = Timing(**self.answer())
        return self.timing

    def take_turn(self) -> None:
        self._process.send_signal(signal.SIGCONT)
        if self._process.poll() is None:
            print(file=self._process.stdin, flush=True)
        figures = self.answer()
        self.timing.step_ms.append(figures["step_ms"])
        self.timing.peak_rss_mb = figures["peak_rss_mb"]
        self.timing.system_allocations = figures.get("system_allocations", 0)


def first_call_of(command: Sequence[object], settings: Mapping[str, str]) -> Timing:
    with Worker(command, settings) as worker:
        return worker.wait_until_warm()


def cpu_name() -> str:
    for line in Path("/proc/cpuinfo").read_text().splitlines():
        if line.startswith("model name"):
            return line.partition(":")[2].strip()
    return platform.machine()


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)
