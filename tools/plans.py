"""Prints the plans, kernels and machine code of the twelve workloads and of the operator table.

The output repeats exactly on one machine, so a refactoring that should not change what the compiler
generates can be checked with `diff`. Machine code is shown as the digest of each object file.
"""

import argparse
import hashlib
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import redirect_stdout
from pathlib import Path

from bench.torch_worker import export
from bench.workloads import WORKLOADS

TABLE = "operator-table"
TABLE_TESTS = "*Table.compiled_agrees_with_eager/*:*Table.marked_sizes_agree_with_eager*"
THREADS = 2
LOG_ENTRY = re.compile(r"^\[taper kernels\] .*\n((?:  .*\n)*)", re.M)


def distinct_plans(log: str) -> Iterator[str]:
    """Sorted and without their headings, so the order and the names of tests do not matter."""
    for plan, count in sorted(Counter(LOG_ENTRY.findall(log)).items()):
        yield f"plan, compiled {count} times\n{plan}"


def machine_code(cache: Path) -> Iterator[str]:
    """An entry's name and checksum depend on the library's build, and only its object does not."""
    entries = (path.read_bytes() for path in cache.glob("kernels/*/*"))
    objects = (entry[entry.index(b"\x7fELF") :] for entry in entries)
    for digest, size in sorted({(hashlib.sha256(code).hexdigest(), len(code)) for code in objects}):
        yield f"machine code {digest[:24]}, {size} bytes\n"


def compiled_by(command: Sequence[object], cache: Path) -> str:
    shutil.rmtree(cache, ignore_errors=True)
    settings = {name: value for name, value in os.environ.items() if not name.startswith("TAPER_")}
    settings |= {
        "TAPER_LOG": "kernels",
        "TAPER_CACHE_DIR": str(cache),
        "OMP_NUM_THREADS": str(THREADS),
    }
    words = [str(word) for word in command]
    result = subprocess.run(
        words, env=settings, input="", capture_output=True, text=True, check=False
    )
    if result.returncode != 0:
        sys.exit(f"{words[0]} failed:\n{result.stdout}{LOG_ENTRY.sub('', result.stderr)}")
    plans, code = list(distinct_plans(result.stderr)), list(machine_code(cache))
    if not plans or not code:
        sys.exit(f"{words[0]} logged no plan, or left no machine code in {cache}")
    return "".join(plans + code)


def exported(workload: str, folder: Path) -> list[str]:
    """Exports a workload unless `folder` has it, and returns the names to differentiate."""
    record = folder / "export.json"
    if not record.exists():
        folder.mkdir(parents=True, exist_ok=True)
        unfinished = record.with_suffix(".part")
        with unfinished.open("w") as file, redirect_stdout(file):
            export(workload, str(folder))
        unfinished.rename(record)
    return list(json.loads(record.read_text())["wrt"])


def print_part(part: str, programs: Path, folder: Path) -> None:
    command: list[object]
    if part == TABLE:
        command = [programs / "ops_tests", "--gtest_brief=1", f"--gtest_filter={TABLE_TESTS}"]
    else:
        command = [programs / "suite_bench", THREADS, "exported", folder, *exported(part, folder)]
    print(f"== {part}\n{compiled_by(command, folder / 'cache')}", flush=True)


def main() -> None:
    parts = [*WORKLOADS, TABLE]
    parser = argparse.ArgumentParser(prog="./dev plans", description=__doc__)
    parser.add_argument("parts", nargs="*", choices=parts, metavar="PART", help=", ".join(parts))
    parser.add_argument("--build", type=Path, required=True, help="another checkout's build folder")
    parser.add_argument(
        "--keep", type=Path, metavar="FOLDER", help="for the exports, to reuse, and the objects"
    )
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = (args.keep or Path(scratch)).resolve()
        for part in args.parts or parts:
            print_part(part, args.build / "bin", folder / part)


if __name__ == "__main__":
    main()
