"""Commands of gpu-check, which run side by side, each with a deadline and a log."""

import contextlib
import os
import signal
import subprocess
import sysconfig
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

ARCHIVE = Path(__file__).resolve().parents[1]


@dataclass(frozen=True)
class Outcome:
    status: int | None
    """None if it ran out of time."""
    output: str
    seconds: float

    @property
    def problem(self) -> str:
        if self.status is None:
            return "timed out"
        return f"ended with {self.status}" if self.status else ""


def taper_settings() -> dict[str, str]:
    """PyTorch must not get these, as it has its own OpenMP and C++ libraries."""
    beside_pytorch = sorted(Path(sysconfig.get_path("purelib")).glob("nvidia/*/lib"))
    folders = [ARCHIVE / "lib", os.environ.get("LD_LIBRARY_PATH"), *beside_pytorch]
    return {
        "LD_LIBRARY_PATH": ":".join(str(folder) for folder in folders if folder),
        "OMP_WAIT_POLICY": "passive",
    }


def run(command: Sequence[object], settings: Mapping[str, str], deadline: float) -> Outcome:
    """`deadline` is on the monotonic clock. What has been printed by then is kept."""
    start = time.monotonic()
    if start >= deadline:
        return Outcome(None, "", 0)
    try:
        process = subprocess.Popen(
            [str(word) for word in command],
            env={**os.environ, **settings},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            errors="replace",
            start_new_session=True,
        )
    except OSError as error:
        return Outcome(127, str(error), 0)
    try:
        output = process.communicate(timeout=deadline - start)[0]
        return Outcome(process.returncode, output, time.monotonic() - start)
    except subprocess.TimeoutExpired:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        return Outcome(None, process.communicate()[0], time.monotonic() - start)


def append(log: Path, heading: str, text: str) -> None:
    with log.open("a") as file:
        file.write(f"\n===== {heading}\n{text}\n")
