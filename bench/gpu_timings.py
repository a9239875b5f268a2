"""The timings of gpu-check. Systems compile side by side, and then have the GPU in turn."""

import argparse
import contextlib
import csv
import json
import math
import re
import shutil
import sys
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

from bench.gpu_jobs import ARCHIVE, append, run, taper_settings
from bench.turns import Worker, WorkerError

GPU_BENCH = ARCHIVE / "bin/gpu_bench"
PYTORCH = [sys.executable, "-m", "bench.gpu_worker"]
ROUNDS = 3
SECONDS_FOR_A_PROFILE = 40


class System:
    """A process that takes turns. After a failure it only has a `problem`."""

    def __init__(
        self, name: str, command: Sequence[object], settings: Mapping[str, str], log: Path
    ) -> None:
        self.name, self.log, self.problem = name, log, ""
        with log.open("w") as file:
            self.worker = Worker(command, settings, errors=file)

    @contextlib.contextmanager
    def until(self, deadline: float) -> Iterator[None]:
        timer = threading.Timer(deadline - time.monotonic(), self.worker.kill)
        timer.start()
        try:
            yield
        except (WorkerError, OSError, ValueError):
            last_line = (self.log.read_text(errors="replace").strip().splitlines() or ["failed"])[
                -1
            ]
            self.problem = "timed out" if time.monotonic() >= deadline else last_line[:150]
        finally:
            timer.cancel()

    def norms(self) -> list[float]:
        found = re.search(r"^norms: (\S+) (\S+)", self.log.read_text(errors="replace"), re.M)
        return [float(norm) for norm in found.groups()] if found else []


class Comparison:
    """One workload on Taper, which comes first, and on its peers."""

    def __init__(self, name: str, options: argparse.Namespace, scratch: Path) -> None:
        self.name, self.options, self.folder = name, options, scratch / name
        self.folder.mkdir()
        self.systems: list[System] = []
        self.taper_words: list[object] = []
        self.problem = ""

    def prepare(self, deadline: float) -> None:
        """Returns once every system is warm."""
        with ThreadPoolExecutor(8) as pool:
            started = (
                self._start_chunk_cat(pool, deadline)
                if self.name == "chunk-cat"
                else self._start_model(pool, deadline)
            )
        self.systems = [future.result() for future in started]

    def _start(
        self, name: str, command: Sequence[object], settings: Mapping[str, str], deadline: float
    ) -> System:
        system = System(name, command, settings, self.folder / f"{name}.log")
        with system.until(deadline):
            system.worker.wait_until_warm()
        return system

    def _start_taper(self, name: str, words: Sequence[object], deadline: float) -> System:
        command = [GPU_BENCH, "serve", self.options.calls, *words]
        return self._start(name, command, self._taper_settings(), deadline)

    def _start_pytorch(self, system: str, words: Sequence[object], deadline: float) -> System:
        command = [*PYTORCH, *words, "--system", system, "--calls", self.options.calls]
        if self.options.rehearse:
            command += ["--device", "cpu", "--small"]
        settings = {
            "TORCHINDUCTOR_CACHE_DIR": str(self.folder / system),
            "TORCHINDUCTOR_COMPILE_THREADS": "1",
            "OMP_NUM_THREADS": "2",
        }
        return self._start(f"pytorch {system}", command, settings, deadline)

    def _start_model(self, pool: ThreadPoolExecutor, deadline: float) -> list[Future[System]]:
        workload = self.name.removesuffix("-bfloat16")
        is_autocast = workload != self.name
        words = [workload, *["--bfloat16"] * is_autocast]
        peers = [
            pool.submit(self._start_pytorch, peer, words, deadline) for peer in self.options.peers
        ]
        small = ["--small"] * self.options.rehearse
        export = run(
            [*PYTORCH, workload, "--export", self.folder, *small],
            {"OMP_NUM_THREADS": "2"},
            deadline,
        )
        names = re.search(r"^\[.*\]$", export.output, re.M)
        if export.problem or not names:
            self.problem = f"the export {export.problem}: {export.output[-300:]}"
            return peers
        exported = ["exported", self.folder, *json.loads(names[0])]
        self.taper_words = ["bfloat16-gpt", self.folder] if is_autocast else exported
        return [pool.submit(self._start_taper, "taper", self.taper_words, deadline), *peers]

    def _start_chunk_cat(self, pool: ThreadPoolExecutor, deadline: float) -> list[Future[System]]:
        width = 16 if self.options.rehearse else 1024
        self.taper_words = ["chunk-cat", width]
        ways = ["chunk-cat", "pad-then-concatenate"]
        started = [
            pool.submit(self._start_taper, f"taper {way}", [way, width], deadline) for way in ways
        ]
        if self.options.peers:
            started += [pool.submit(self._start_pytorch, way, [width], deadline) for way in ways]
        return started

    def measure(self, deadline: float) -> None:
        for _ in range(ROUNDS):
            for system in self.systems:
                if not system.problem:
                    with system.until(deadline):
                        system.worker.take_turn()

    def finish(self, out: Path, deadline: float) -> None:
        """PyTorch prints its profile as it ends."""
        for system in self.systems:
            with system.worker:
                system.worker.finish(min(SECONDS_FOR_A_PROFILE, deadline - time.monotonic()))
            append(
                out / "timings.log",
                f"{self.name}, {system.name}",
                system.log.read_text(errors="replace"),
            )

    def profile(self, out: Path, deadline: float) -> None:
        deadline = min(deadline, time.monotonic() + SECONDS_FOR_A_PROFILE)
        command = [GPU_BENCH, "profile", self.options.calls, *self.taper_words]
        outcome = run(command, self._taper_settings(), deadline)
        append(out / "profiles.log", f"{self.name} {outcome.problem}", outcome.output)

    def count_kernels(self, out: Path, deadline: float) -> None:
        """Nsight Compute gives each kernel's own time, without its launch, and its traffic."""
        metrics = {
            "gpu__time_duration.sum": "ns",
            "lts__t_bytes.sum": "L2 bytes",
            "launch__registers_per_thread": "registers",
        }
        command = [shutil.which("ncu") or "/usr/local/cuda/bin/ncu", "--csv", "--page=raw"]
        command += ["--print-units=base", "--clock-control=none", "--cache-control=none"]
        command += ["--metrics=" + ",".join(metrics)]
        outcome = run(
            [*command, GPU_BENCH, "launch", 1, *self.taper_words], self._taper_settings(), deadline
        )
        table = csv.DictReader(line for line in outcome.output.splitlines() if line.startswith('"'))
        lines = [
            "".join(f"{row.get(metric)!s:>12} {unit}" for metric, unit in metrics.items())
            + f"  {row.get('Grid Size')} x {row.get('Block Size')}  {row.get('Kernel Name')!s:.70}"
            for row in table
            if row.get("ID")
        ]
        append(
            out / "kernels.log",
            f"{self.name} {outcome.problem}",
            "\n".join(lines) or outcome.output,
        )

    def _taper_settings(self) -> dict[str, str]:
        """The caches start empty, as PyTorch's do."""
        caches = {name: str(self.folder / name) for name in ("TAPER_CACHE_DIR", "CUDA_CACHE_PATH")}
        return taper_settings() | caches

    def summary(self) -> list[str]:
        lines = [f"{self.name}: " + (f"FAILED {self.problem}" if self.problem else "")]
        first = self.systems[0] if self.systems else None
        for system in self.systems:
            timing = system.worker.timing
            if system.problem or not timing.step_ms:
                lines.append(f"  {system.name:30} FAILED {system.problem}")
                continue
            line = f"  {system.name:30}{1e3 * timing.median_ms / self.options.calls:10.1f} us"
            line += f"  first call {timing.first_call_s:5.1f} s"
            if first and first is not system and first.worker.timing.step_ms:
                line += f"  {timing.median_ms / first.worker.timing.median_ms:5.2f} times the first"
                tolerance = 2e-2 if self.name.endswith("bfloat16") else 1e-3
                pairs = zip(first.norms(), system.norms(), strict=False)
                if not all(math.isclose(a, b, rel_tol=tolerance) for a, b in pairs):
                    line += f"  FAILED: the norms are {system.norms()}, not {first.norms()}"
            lines.append(line)
        return lines
