"""Checks that the samples in README.md and docs/ are tested, and that their links lead somewhere.

docs/testing.md explains the rules.
"""

import argparse
import re
import sys
import textwrap
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

# The tests build and run what is in these.
TESTED_FOLDERS = ("tests", "examples", "taper")
SOURCE_PATTERNS = {
    "c": ("*.c", "*.h"),
    "cmake": ("CMakeLists.txt",),
    "cpp": ("*.cpp", "*.h"),
    "fortran": ("*.f90",),
    "python": ("*.py",),
}
NOT_CODE = ("sh", "text")

BLOCK = re.compile(r"^ *```(.*)\n((?s:.*?))^ *```$", re.MULTILINE)
TABLE_THAT_ENDS_IN_CPP = re.compile(r"^\|.*\| C\+\+ \|\n\| ---.*\n((?:\|.*\n)+)", re.MULTILINE)


class Sample(NamedTuple):
    """Pieces of code that one source must hold in this order, with anything between them."""

    line: int
    language: str
    pieces: list[str]
    is_whole_lines: bool


def line_at(text: str, position: int) -> int:
    return text.count("\n", 0, position) + 1


def samples(page: str) -> Iterator[Sample]:
    for block in BLOCK.finditer(page):
        if block[1] not in NOT_CODE:
            paragraphs = re.split(r"\n\s*\n", block[2].strip("\n"))
            yield Sample(line_at(page, block.start()), block[1], paragraphs, is_whole_lines=True)
    for table in TABLE_THAT_ENDS_IN_CPP.finditer(page):
        cells = (row.rsplit(" | ", 1)[-1] for row in table[1].splitlines())
        spans = [span for cell in cells for span in re.findall(r"`(.+?)`", cell)]
        yield Sample(line_at(page, table.start()), "cpp", spans, is_whole_lines=False)


@cache
def pattern_of(piece: str, language: str, is_whole_lines: bool) -> re.Pattern[str]:
    if language == "python":
        first, *rest = map(re.escape, textwrap.dedent(piece).splitlines())
        return re.compile(r"\n\1".join([f"^( *){first}", *rest]) + "$", re.MULTILINE)
    # A formatter breaks lines elsewhere once they are indented.
    code = r"\s*".join(map(re.escape, re.findall(r"\w+|\S", piece)))
    if is_whole_lines:
        return re.compile(f"^ *{code}$", re.MULTILINE)
    return re.compile(rf"(?<!\w){code}(?!\w)")


def count_held(source: str, sample: Sample) -> int:
    """How many of the sample's pieces, from the first on, the source holds."""
    if not sample.is_whole_lines:
        source = re.sub(r"//.*", "", source)
    position = 0
    for count, piece in enumerate(sample.pieces):
        # Looking for words is far quicker than the pattern.
        if not all(word in source for word in re.findall(r"\w+", piece)):
            return count
        match = pattern_of(piece, sample.language, sample.is_whole_lines).search(source, position)
        if match is None:
            return count
        position = match.end()
    return len(sample.pieces)


@cache
def sources(root: Path, language: str) -> Sequence[str]:
    return [
        path.read_text(encoding="utf-8")
        for folder in TESTED_FOLDERS
        for pattern in SOURCE_PATTERNS[language]
        for path in (root / folder).rglob(pattern)
    ]


def untested_samples(root: Path, page: str) -> Iterator[tuple[int, str]]:
    for sample in samples(page):
        if sample.language not in SOURCE_PATTERNS:
            known = ", ".join([*SOURCE_PATTERNS, *NOT_CODE])
            yield sample.line, f'a block is marked "{sample.language}", which is none of {known}'
            continue
        held = max((count_held(text, sample) for text in sources(root, sample.language)), default=0)
        if held < len(sample.pieces):
            where = "after the parts before it " if held else ""
            missing = textwrap.indent(sample.pieces[held], "    ")
            yield sample.line, f"no tested source has this {where}in it:\n{missing}"


def anchors(page: str) -> set[str]:
    headings = re.findall(r"^#+ (.*)", BLOCK.sub("", page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def broken_links(path: Path, page: str) -> Iterator[tuple[int, str]]:
    # A lambda looks like a link, so code is blanked out.
    prose = re.sub(r"(?s)```.*?```|`[^`\n]*`", lambda code: "\n" * code[0].count("\n"), page)
    for link in re.finditer(r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)", prose):
        target = path.parent / link[1] if link[1] else path
        if not target.exists():
            yield line_at(prose, link.start()), f"there is no {link[1]}"
        elif link[2] and link[2] not in anchors(target.read_text(encoding="utf-8")):
            yield line_at(prose, link.start()), f"{target.name} has no heading #{link[2]}"


def faults(root: Path) -> Iterator[str]:
    for path in [root / "README.md", *sorted(root.glob("docs/**/*.md"))]:
        page = path.read_text(encoding="utf-8")
        for line, fault in [*untested_samples(root, page), *broken_links(path, page)]:
            yield f"{path.relative_to(root)}:{line}: {fault}"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("root", nargs="?", type=Path, default=Path(__file__).parents[1])
    found = list(faults(parser.parse_args().root))
    for fault in found:
        print(fault)
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
