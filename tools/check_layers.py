"""Checks the library's includes.

A part includes only itself and the parts that it depends on, and nothing that taper/taper.h
reaches includes a dependency, so that users need only a C++ compiler.
"""

import argparse
import functools
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

# Each part, after the parts that it may include. It may also include what those depend on.
DEPENDENCIES = {
    "core/base": [],
    "core/symbolic": ["core/base"],
    "core/loop": ["core/symbolic"],
    "core/tensor": ["core/loop"],
    "ops": ["core/tensor"],
    "autograd": ["ops"],
    "runtime": ["autograd"],
    "compiler/graph": ["autograd"],
    "compiler/trace": ["compiler/graph", "runtime"],
    "compiler/fx": ["compiler/trace"],
    "compiler/schedule": ["compiler/graph", "runtime"],
    "compiler/aot": ["compiler/fx", "compiler/schedule"],
    "compiler/debug": ["compiler/aot"],
    "backends/cpu": ["compiler/aot"],
    "backends/cuda": ["backends/cpu"],
    "backends/stablehlo": ["compiler/aot"],
    "backends/lazy": ["backends/stablehlo"],
    "nn": ["compiler/fx"],
    "optim": ["nn"],
    "data": ["nn"],
    "subclasses": ["nn"],
    "formats/aten": ["compiler/aot"],
    "formats/io": ["optim", "backends/cpu"],
    "formats/pt2": ["formats/aten", "formats/io"],
    "c": ["formats/pt2"],
    "distributed": ["formats/io", "subclasses"],
}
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


def part_of(file: str) -> str | None:
    if ".." in file:
        return None
    return next((part for part in DEPENDENCIES if file.startswith(f"taper/{part}/")), None)


@functools.cache
def reach(part: str) -> frozenset[str]:
    """A part and all that it depends on. A cycle would overflow the stack."""
    return frozenset([part]).union(*map(reach, DEPENDENCIES[part]))


def dependency_violations(root: Path) -> Iterator[str]:
    for path in sorted([*root.glob("taper/**/*.h"), *root.glob("taper/**/*.cpp")]):
        file = path.relative_to(root).as_posix()
        if file == UMBRELLA:
            continue
        part = part_of(file)
        if part is None:
            yield f"{file}: is in no part; move it, or add its folder to tools/check_layers.py"
            continue
        for place, target, is_quoted in includes(root, file):
            if not is_quoted and not target.startswith("taper/"):
                continue
            used = part_of(target)
            if used is None:
                yield f'{place}: includes "{target}", which is not "taper/PART/FILE"'
            elif used not in reach(part):
                yield f'{place}: {part} includes "{target}", but does not depend on {used}'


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
    return [*dependency_violations(root), *leaked_dependencies(root)]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("root", nargs="?", type=Path, default=Path(__file__).parents[1])
    found = violations(parser.parse_args().root)
    for violation in found:
        print(violation)
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
