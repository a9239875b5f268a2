"""Runs every linter, and fails if any of them complains."""

import argparse
import hashlib
import json
import os
import re
import shlex
import subprocess
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
CPP_FOLDERS = ("taper", "cli", "python", "tests", "examples", "bench")


@dataclass(frozen=True)
class Source:
    """An entry of compile_commands.json."""

    file: str
    directory: str
    command: str

    def parts(self) -> set[Path]:
        """The files of a bundle, which lies in the build folder; otherwise the file itself."""
        path = Path(self.file)
        if not path.name.startswith("unity_"):
            return {path.resolve()}
        included = re.findall(r'#include "(.*)"', path.read_text())
        return {(path.parent / name).resolve() for name in included}


class ClangTidy:
    """Skips each source that has passed before with the same text, flags and checks."""

    def __init__(self, build: Path) -> None:
        self.build = build
        self.passed = build / "tidy-passed"
        self.passed.mkdir(exist_ok=True)
        version = subprocess.check_output(["clang-tidy", "--version"])
        self.settings = version + (ROOT / ".clang-tidy").read_bytes()

    def sources(self) -> list[Source]:
        entries = json.loads((self.build / "compile_commands.json").read_text())
        return [Source(e["file"], e["directory"], e["command"]) for e in entries]

    def stamp(self, source: Source) -> Path:
        words = shlex.split(source.command)
        output = words.index("-o")
        # Comments and macros stay in, because checks read them too.
        words[output : output + 2] = ["-E", "-fdirectives-only"]
        text = subprocess.run(words, cwd=source.directory, capture_output=True, check=False).stdout
        digest = hashlib.sha256(self.settings + source.command.encode() + text)
        return self.passed / digest.hexdigest()

    def complaints(self, source: Source) -> str:
        stamp = self.stamp(source)
        if stamp.exists():
            return ""
        command = ["clang-tidy", "--quiet", "-p", str(self.build), source.file]
        result = subprocess.run(command, capture_output=True, text=True, check=False)
        if result.returncode != 0:
            return result.stdout or f"clang-tidy failed on {source.file}\n{result.stderr}"
        stamp.touch()
        return ""

    def check(self, files: Sequence[Path]) -> bool:
        sources = [source for source in self.sources() if not source.parts().isdisjoint(files)]
        print(f"clang-tidy: {len(sources)} sources", flush=True)
        clean = True
        with ThreadPoolExecutor(os.process_cpu_count()) as pool:
            for complaints in pool.map(self.complaints, sources):
                print(complaints, end="", flush=True)
                clean = clean and not complaints
        return clean


def passes(*command: str | Path) -> bool:
    return subprocess.run(command, cwd=ROOT, stdin=subprocess.DEVNULL, check=False).returncode == 0


def cpp_files(paths: Sequence[Path]) -> list[Path]:
    found = (file for path in paths for file in (path, *path.rglob("*")))
    return sorted(file.resolve() for file in found if file.suffix in (".h", ".c", ".cpp"))


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev lint", description=__doc__)
    parser.add_argument("--build", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("paths", nargs="*", type=Path, help="check only this C++; default: all")
    args = parser.parse_args()
    if missing := [str(path) for path in args.paths if not path.exists()]:
        parser.error(f"no such file or folder: {', '.join(missing)}")
    files = cpp_files(args.paths or [ROOT / folder for folder in CPP_FOLDERS])

    results = {
        "layer order": passes(sys.executable, "tools/check_layers.py"),
        "clang-format": passes("clang-format", "--dry-run", "--Werror", *files),
        "clang-tidy": ClangTidy(args.build).check(files),
    }
    if not args.paths:
        results["ruff format"] = passes("ruff", "format", "--check", "--quiet")
        results["ruff check"] = passes("ruff", "check", "--quiet")
        results["mypy"] = passes("mypy", "--no-error-summary")
    failed = [name for name, passed in results.items() if not passed]
    print(f"lint failed: {', '.join(failed)}" if failed else "lint passed")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
