"""Times Taper beside PyTorch and ONNX Runtime, and holds each figure to its target.

It prints Markdown, and saves that, the raw figures and a chart as it goes. docs/performance.md
gives the method. The defaults take about a quarter of an hour on two cores.
"""

import argparse
import os
import sys
import time
from collections.abc import Callable, Sequence
from functools import partial
from importlib.metadata import version
from pathlib import Path

from bench import results as names
from bench.arena import Arena
from bench.chart import draw
from bench.results import Results
from bench.tables import report
from bench.turns import Worker, cpu_name, positive

WORKLOAD_SECTIONS = {
    "native": "the workloads in Taper and PyTorch eager, as in each of the next four",
    "inductor": "the workloads in Inductor",
    "torch-compile": "the workloads in Taper as a backend of torch.compile",
    "onnx": "inference in ONNX Runtime",
    "products": "the transformers' matrix products alone",
}
SECTIONS = WORKLOAD_SECTIONS | {
    "eager": "Taper's eager mode",
    "layers": "compile time against depth",
}
ROOT = Path(__file__).resolve().parents[1]


def start_onnx(arena: Arena, python: Path) -> None:
    export = arena.torch("export-onnx", arena.name, arena.folder, python=python)
    with arena.attempt(names.ONNX):
        with Worker(export, {}) as exporter:
            exporter.answer()
        command = [python, "-m", "bench.onnx_worker", arena.threads, arena.folder]
        arena.start({names.ONNX: command})


def start_products(arena: Arena, products: Sequence[str]) -> None:
    size = names.LARGE_SIZE
    arena.start(
        {
            names.TORCH_PRODUCTS: arena.torch("products", *products),
            names.TAPER_PRODUCTS: arena.native("products", *products),
            names.ONEDNN_PRODUCTS: arena.native("onednn-products", *products),
            names.LARGE_PRODUCT: arena.native("onednn-products", f"{size} {size} {size} 0 0"),
        }
    )


def start_workload(args: argparse.Namespace, arena: Arena) -> None:
    workload, sections = arena.name, args.section
    untimed = {names.EAGER: arena.torch("workload", workload, "eager")}
    if "torch-compile" in sections:
        untimed[names.THROUGH_TORCH] = arena.torch("workload", workload, "taper")
        if workload in names.INFERENCE_WORKLOADS:
            untimed[names.FROZEN_THROUGH_TORCH] = arena.torch("workload", workload, "frozen-taper")
    with Worker(arena.torch("export", workload, arena.folder), {}) as exporter:
        arena.start(untimed)
        exported = exporter.answer()
    arena.contest.flop = exported["flop"]
    if "products" in sections and workload in names.PRODUCT_WORKLOADS:
        start_products(arena, exported["products"])
    if "onnx" in sections and workload in names.INFERENCE_WORKLOADS:
        start_onnx(arena, args.onnx_env / "bin/python")
    if "inductor" in sections:
        arena.start({names.INDUCTOR: arena.torch("workload", workload, "inductor")})
    native = arena.native("exported", arena.folder, *exported["wrt"])
    arena.time_first_calls(native)
    arena.start({names.TAPER: native})


def start_additions(arena: Arena) -> None:
    words = ("additions", names.ADDITIONS_PER_STEP)
    arena.start({names.TAPER: arena.native(*words), names.EAGER: arena.torch(*words)})


def start_eager_gpt(arena: Arena) -> None:
    arena.start(
        {
            names.TAPER: arena.native("eager-gpt", 4, 8, 128),
            names.EAGER: arena.torch("workload", "gpt-train", "eager"),
        }
    )


def start_layers(layers: int, arena: Arena) -> None:
    # A small batch, so that the first call is mostly compiling.
    command = arena.native("compiled-gpt", layers, 1, 32)
    arena.time_first_calls(command)
    arena.start({names.TAPER: command})


def plan(args: argparse.Namespace) -> dict[str, Callable[[Arena], None]]:
    sections = args.section
    contests: dict[str, Callable[[Arena], None]] = {}
    if set(sections) & WORKLOAD_SECTIONS.keys():
        contests |= dict.fromkeys(args.workload, partial(start_workload, args))
    if "eager" in sections:
        contests |= {names.ADDITIONS: start_additions, names.EAGER_GPT: start_eager_gpt}
    if "layers" in sections:
        for layers in (names.FEW_LAYERS, names.MANY_LAYERS):
            contests[names.layers_contest(layers)] = partial(start_layers, layers)
    return contests


def save(results: Results, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    results.save(folder / "results.json")
    (folder / "results.md").write_text(report(results))
    (folder / "speed.svg").write_text(draw(results))


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="./dev bench",
        description=__doc__,
        epilog="sections:\n" + "\n".join(f"  {name:15}{text}" for name, text in SECTIONS.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("--section", choices=SECTIONS, nargs="+", action="extend", help="default: all")
    add("--workload", choices=names.STEP_TARGETS, nargs="+", action="extend", help="default: all")
    add("--threads", type=positive, default=2, help="default: %(default)s")
    add("--rounds", type=positive, default=9, help="default: %(default)s")
    add("--out", type=Path, default=ROOT / "build/bench-results", help="default: %(default)s")
    add("--onnx-env", type=Path, default=Path(sys.prefix, "envs/onnx"), help="default: %(default)s")
    add("--update", action="store_true", help="keep the saved rows that are not measured again")
    add("--report", action="store_true", help="measure nothing, and show the saved results")
    args = parser.parse_args()
    if (args.update or args.report) and not (args.out / "results.json").exists():
        parser.error(f"there are no results in {args.out}")
    args.section = args.section or [*(WORKLOAD_SECTIONS if args.workload else SECTIONS)]
    args.workload = args.workload or [*names.STEP_TARGETS]
    return args


def main() -> int:
    args = parse_arguments()
    results = Results(
        f"{cpu_name()}, {args.threads} threads on {os.process_cpu_count()} cores, float32, "
        f"PyTorch {version('torch')}"
    )
    if args.update or args.report:
        saved = Results.load(args.out / "results.json")
        if not args.report and saved.machine != results.machine:
            sys.exit(f"the saved results are of another setting: {saved.machine}")
        results = saved
    contests = {} if args.report else plan(args)

    failures = []
    start = time.monotonic()
    for name, start_systems in contests.items():
        print(f"{time.monotonic() - start:4.0f} s  {name}", file=sys.stderr)
        with Arena(name, args.threads) as arena:
            with arena.attempt(names.TAPER):
                start_systems(arena)
            arena.take_turns(args.rounds)
        failures += arena.failures
        results.contests[name] = arena.contest
        save(results, args.out)
    save(results, args.out)
    print(report(results), end="")
    print(f"{time.monotonic() - start:4.0f} s  saved in {args.out}", file=sys.stderr)
    for failure in failures:
        print(f"failed: {failure}", file=sys.stderr)
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
