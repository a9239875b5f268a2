"""Times FFTs, factorizations and a Fourier neural operator beside PyTorch, and prints Markdown.

A SPEC is OPERATION:SIZES, as in svd:4096x3x3. docs/performance.md gives the method.
"""

import argparse
import statistics
import sys

import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import load_file, save_file

from bench import tables
from bench.arena import Arena
from bench.results import EAGER, TAPER
from bench.turns import cpu_name, positive

TRANSFORMS = [
    "fft:256",
    "fft:1048576",
    "fft:512x1024",
    "rfft:512x1000",
    "rfft2:1024x1024",
    "rfft2:256x64x64",
    "irfft2:256x64x33",
    "rfftn:96x96x96",
]
FACTORIZATIONS = [
    f"{name}:{sizes}"
    for name in ("solve", "cholesky", "qr", "eigh", "svd", "inv", "det")
    for sizes in ("16x16", "512x512", "4096x3x3", "128x32x32")
]
TRAINING = ["fno:8x3x64x64"]
SECTIONS = {
    "Transforms": (TRANSFORMS, 1.0),
    "Factorizations": (FACTORIZATIONS, 1.0),
    "Training": (TRAINING, 1.5),
}
HEADER = ["Case", "Taper, µs", "Eager, µs", "Lead", "Quartiles", "Difference"]
RIGHT_SIDES = 4


def inputs_of(operation: str, sizes: list[int]) -> dict[str, NDArray[np.float64]]:
    """A complex input has its parts in a further dimension."""
    draw = np.random.default_rng(0).standard_normal
    if operation in ("fft", "irfft2"):
        return {"pairs": draw([*sizes, 2])}
    if operation.startswith("rfft"):
        return {"x": draw(sizes)}
    if operation == "fno":
        return {"x": draw(sizes), "y": draw([sizes[0], 1, *sizes[2:]])}
    # Near the identity, so that a determinant neither overflows nor vanishes.
    x = np.eye(sizes[-1]) + draw(sizes) / (3 * np.sqrt(sizes[-1]))
    if operation in ("cholesky", "eigh"):
        return {"x": x @ x.mT + 0.1 * np.eye(sizes[-1])}
    return {"x": x, "y": draw([*sizes[:-1], RIGHT_SIDES])}


def measure(spec: str, target: float, args: argparse.Namespace) -> tables.Row:
    operation, _, sizes = spec.partition(":")
    inputs = inputs_of(operation, [int(size) for size in sizes.split("x")])
    with Arena(spec, args.threads) as arena:
        folder, words = arena.folder, [args.threads, operation, arena.folder]
        save_file({name: x.astype(args.dtype) for name, x in inputs.items()}, folder / "inputs")
        # One after the other, since PyTorch's process exports the model that Taper's loads.
        arena.start({EAGER: [sys.executable, "-m", "bench.numerics_worker", *words]})
        arena.start({TAPER: ["numerics_bench", *words]})
        arena.take_turns(args.rounds)
        if arena.failures:
            sys.exit(1)
        found, wanted = (load_file(folder / name)["result"] for name in ("found", "wanted"))
    own, peers = (arena.contest.timings[system] for system in (TAPER, EAGER))
    ratios = peers.ratios_to(own)
    return [
        f"`{spec}`",
        *(tables.number(1e3 * timing.median_ms) for timing in (own, peers)),
        tables.at_least(statistics.median(ratios), target),
        tables.quartiles(ratios),
        f"{np.linalg.norm(found - wanted) / np.linalg.norm(wanted):.0e}",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench numerics", description=__doc__)
    parser.add_argument("specs", nargs="*", metavar="SPEC")
    parser.add_argument("--dtype", choices=("float32", "float64"), default="float32")
    parser.add_argument("--threads", type=positive, default=2)
    parser.add_argument("--rounds", type=positive, default=5)
    args = parser.parse_args()
    operations = {
        title: {spec.partition(":")[0] for spec in specs} for title, (specs, _) in SECTIONS.items()
    }
    for spec in args.specs:
        if not any(spec.partition(":")[0] in known for known in operations.values()):
            parser.error(f"{spec} has no known operation")
    print(f"{cpu_name()}, {args.threads} threads, {args.dtype}")
    for title, (specs, target) in SECTIONS.items():
        chosen = [s for s in args.specs or specs if s.partition(":")[0] in operations[title]]
        rows = [measure(spec, target, args) for spec in chosen]
        print(tables.table(f"{title} (target {target:g})", HEADER, rows), end="", flush=True)


if __name__ == "__main__":
    main()
