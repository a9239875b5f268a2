"""Checks the library's includes.

A layer includes only itself and earlier layers, and nothing that taper/taper.h reaches includes a
dependency, so that users need only a C++ compiler.
"""

import argparse
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

LAYERS = (
    "base",
    "symbolic",
    "loop",
    "tensor",
    "ops",
    "autograd",
    "runtime",
    "graph",
    "trace",
    "fx",
    "schedule",
    "compile",
    "cpu",
    "debug",
    "aten",
    "nn",
    "subclasses",
    "optim",
    "io",
    "pt2",
    "stablehlo",
    "lazy",
    "c",
    "distributed",
)
UMBRELLA = "taper/taper.h"
OTHER_ENTRIES = ("taper/distributed/distributed.h",)


class Include(NamedTuple):
    place: str
    target: str
    is_quoted: bool


def includes(root: Path, file: str) -> Iterator[Include]:
    for number, line in enumerate((root / file).read_text(encoding="utf-8").splitlines(), start=1):
        if match := re.match(r'\s*#\s*include\s*([<"])(.+?)[>"]', line):
            yield Include(f"{file}:{number}", match[2], is_quoted=match[1] == '"')


def layer_of(file: str) -> str | None:
    match = re.fullmatch(r"taper/(\w+)/[\w/]+\.\w+", file)
    return match[1] if match and match[1] in LAYERS else None


def order_violations(root: Path) -> Iterator[str]:
    for path in sorted([*root.glob("taper/**/*.h"), *root.glob("taper/**/*.cpp")]):
        file = path.relative_to(root).as_posix()
        if file == UMBRELLA:
            continue
        layer = layer_of(file)
        if layer is None:
            yield f"{file}: is in no layer; move it, or add its folder to tools/check_layers.py"
            continue
        for place, target, is_quoted in includes(root, file):
            if not is_quoted and not target.startswith("taper/"):
                continue
            used = layer_of(target)
            if used is None:
                yield f'{place}: includes "{target}", which is not "taper/LAYER/FILE"'
            elif LAYERS.index(used) > LAYERS.index(layer):
                yield f'{place}: {layer} includes "{target}" of the later layer {used}'


def leaked_dependencies(root: Path) -> Iterator[str]:
    reached = [UMBRELLA, *(file for file in OTHER_ENTRIES if (root / file).is_file())]
    for file in reached:
        for place, target, _ in includes(root, file):
            if target.startswith("taper/"):
                if target not in reached and (root / target).is_file():
                    reached.append(target)
            elif not re.fullmatch(r"[a-z_]+", target):  # As only the standard's headers are named.
                yield f"{place}: a public header includes the dependency <{target}>"


def violations(root: Path) -> list[str]:
    return [*order_violations(root), *leaked_dependencies(root)]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("root", nargs="?", type=Path, default=Path(__file__).parents[1])
    found = violations(parser.parse_args().root)
    for violation in found:
        print(violation)
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
