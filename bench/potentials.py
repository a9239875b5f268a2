"""Times the real MACE, NequIP and Allegro models in Taper and in PyTorch, and prints Markdown.

A SPEC is FAMILY:DTYPE:CELLS[:CHANNELS]. The families are mace, nequip, nequip-parity and allegro,
and the system is CELLS^3 unit cells of silicon. docs/performance.md gives the method.
"""

import argparse
import json
import statistics
import subprocess
import sys
from collections.abc import Iterable
from typing import Any

import numpy as np
from safetensors.numpy import load_file

from bench.arena import Arena
from bench.turns import Timing, cpu_name, first_call_of, positive

FAMILIES = ("mace", "nequip", "allegro")
SPECS = [f"{f}:{rest}" for f in FAMILIES for rest in ("float32:2", "float64:2", "float32:4")]
SECTIONS = ("forces", "routes", "training", "scaling")
PEERS = ("eager", "inductor")


class PotentialArena(Arena):
    """The processes of one model, which it exports first."""

    def __init__(self, spec: str, args: argparse.Namespace) -> None:
        super().__init__(spec, args.threads)
        self.rounds = args.rounds
        self.peers = PEERS if args.inductor else PEERS[:1]
        self.facts = self.ask(self.peer("export", self.folder))

    def peer(self, *words: object) -> list[object]:
        module = ["-W", "ignore", "-m", "bench.potential_worker"]
        return [sys.executable, *module, self.threads, self.name, *words]

    def taper(self, job: str, *words: object, threads: int | None = None) -> list[object]:
        return ["potential_bench", threads or self.threads, job, self.folder, *words]

    def settings(self, system: str) -> dict[str, str]:
        """Inductor keeps its usual cache, since it takes minutes for each model."""
        return {k: v for k, v in super().settings(system).items() if k != "TORCHINDUCTOR_CACHE_DIR"}

    @staticmethod
    def ask(command: list[object]) -> dict[str, Any]:
        words = [str(word) for word in command]
        return dict(json.loads(subprocess.run(words, check=True, stdout=subprocess.PIPE).stdout))

    def race(self, commands: dict[str, list[object]], job: str = "") -> dict[str, Timing]:
        """With the peers too, if they have a `job`."""
        peers = {peer: self.peer(job, peer) for peer in self.peers if job}
        self.start(peers | commands)
        self.take_turns(self.rounds)
        if self.failures:
            sys.exit("\n".join(self.failures))
        return self.contest.timings


def ratio(slow: Timing, fast: Timing) -> float:
    return statistics.median(slow.ratios_to(fast))


def lead(timings: dict[str, Timing], system: str) -> float:
    return min(ratio(timings[peer], timings[system]) for peer in PEERS if peer in timings)


def against_peers(timings: dict[str, Timing]) -> dict[str, str]:
    steps = {f"{name}, ms": f"{timings[name].median_ms:.1f}" for name in timings if name in PEERS}
    own = {
        "Taper, ms": f"{timings['Taper'].median_ms:.2f}",
        "lead": f"{lead(timings, 'Taper'):.1f}",
    }
    return steps | own


def forces(arena: PotentialArena) -> dict[str, str]:
    cold = first_call_of(arena.taper("forces"), arena.settings("Taper")).first_call_s
    share = arena.ask(arena.taper("report"))["arithmetic_share"]
    found, wanted = (
        load_file(arena.folder / f"{n}.safetensors")["gradient"] for n in ("found", "wanted")
    )
    timings = arena.race({"Taper": arena.taper("forces")}, "forces")
    return against_peers(timings) | {
        "arithmetic": f"{share:.0%}",
        "cold call, s": f"{cold:.2f}",
        "peak MB": f"{timings['Taper'].peak_rss_mb:.0f}",
        "force error": f"{np.linalg.norm(found - wanted) / np.linalg.norm(wanted):.0e}",
    }


def routes(arena: PotentialArena) -> dict[str, str]:
    commands = {
        "Taper": arena.taper("forces"),
        "Taper, changing": arena.taper("changing", arena.facts["others"]),
        "Taper, compile": arena.peer("forces", "taper"),
    }
    timings = arena.race(commands, "forces")
    changing = timings["Taper, changing"]
    return {
        "changing sizes over fixed": f"{ratio(changing, timings['Taper']):.2f}",
        "their allocations when warm": f"{changing.system_allocations}",
        "lead through `torch.compile`": f"{lead(timings, 'Taper, compile'):.1f}",
    }


def training(arena: PotentialArena) -> dict[str, str]:
    cold = first_call_of(arena.taper("training"), arena.settings("Taper")).first_call_s
    timings = arena.race({"Taper": arena.taper("training")}, "training")
    return against_peers(timings) | {"cold call, s": f"{cold:.2f}"}


def scaling(arena: PotentialArena) -> dict[str, str]:
    commands = {"Taper": arena.taper("forces"), "Taper, alone": arena.taper("forces", threads=1)}
    timings = arena.race(commands)
    return {
        "Taper, ms": f"{timings['Taper'].median_ms:.1f}",
        "peak MB": f"{timings['Taper'].peak_rss_mb:.0f}",
        "over one thread": f"{ratio(timings['Taper, alone'], timings['Taper']):.2f}",
    }


def print_row(cells: Iterable[object]) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench potentials", description=__doc__)
    parser.add_argument("specs", nargs="*", metavar="SPEC")
    parser.add_argument("--section", action="append", choices=SECTIONS, help="all by default")
    parser.add_argument("--inductor", action="store_true", help="takes minutes for each model")
    parser.add_argument("--threads", type=positive, default=2)
    parser.add_argument("--rounds", type=positive, default=9)
    args = parser.parse_args()
    small = [f"{family}:float32:2" for family in FAMILIES[:2]]
    sections = {
        "forces": (forces, SPECS),
        "routes": (routes, small),
        "training": (training, small),
        "scaling": (scaling, [f"{f}:float32:{cells}" for f in FAMILIES[:2] for cells in (4, 8)]),
    }
    print(f"{cpu_name()}, {args.threads} threads")
    for section in args.section or SECTIONS:
        measure, specs = sections[section]
        print(f"\n## {section.capitalize()}\n")
        for number, spec in enumerate(args.specs or specs):
            with PotentialArena(spec, args) as arena:
                row = {"model": spec, "atoms": arena.facts["atoms"], "edges": arena.facts["edges"]}
                row |= measure(arena)
            if number == 0:
                print_row(row)
                print_row(["---"] + ["---:"] * (len(row) - 1))
            print_row(row.values())


if __name__ == "__main__":
    main()
