"""The systems that are timed side by side on one workload."""

import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from bench import results as names
from bench.results import Contest
from bench.turns import KEEP_FREED_MEMORY, Worker, WorkerError, first_call_of

WARM_CALLS = 3


class Arena(ExitStack):
    """The processes of one contest, and a folder for their files and caches."""

    def __init__(self, name: str, threads: int) -> None:
        super().__init__()
        self.name = name
        self.threads = threads
        self.contest = Contest()
        self.failures: list[str] = []
        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory()))
        self._workers: dict[str, Worker] = {}

    @contextmanager
    def attempt(self, system: str) -> Iterator[None]:
        """A system that fails costs only its own figures."""
        try:
            yield
        except (WorkerError, OSError) as error:
            self.failures.append(f"{self.name}, {system}: {error}")
            print(self.failures[-1], file=sys.stderr)
            self._workers.pop(system, None)

    def native(self, *words: object) -> list[object]:
        return ["suite_bench", self.threads, *words]

    def torch(self, *words: object, python: Path | str = sys.executable) -> list[object]:
        quiet = ["-W", "ignore::DeprecationWarning"]
        return [python, *quiet, "-m", "bench.torch_worker", self.threads, *words]

    def settings(self, system: str) -> dict[str, str]:
        cache = str(self.folder / system.replace(" ", "-").replace("'", ""))
        caches = {"TAPER_CACHE_DIR": cache, "TORCHINDUCTOR_CACHE_DIR": cache}
        return caches if system.startswith(names.TAPER) else caches | KEEP_FREED_MEMORY

    def start(self, commands: dict[str, list[object]]) -> None:
        """Side by side, so a system whose first call counts must start alone."""
        for system, command in commands.items():
            with self.attempt(system):
                self._workers[system] = self.enter_context(Worker(command, self.settings(system)))
        for system in [system for system in commands if system in self._workers]:
            with self.attempt(system):
                self._workers[system].wait_until_warm()

    def time_first_calls(self, command: list[object]) -> None:
        settings = self.settings(names.TAPER)
        self.contest.cold = first_call_of(command, settings)
        for _ in range(WARM_CALLS):
            self.contest.warm_calls_s.append(first_call_of(command, settings).first_call_s)

    def take_turns(self, rounds: int) -> None:
        for _ in range(rounds):
            for system, worker in list(self._workers.items()):
                with self.attempt(system):
                    worker.take_turn()
        self.contest.timings = {system: worker.timing for system, worker in self._workers.items()}
