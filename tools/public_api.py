"""Writes taper/public_api.txt, the list of public declarations, from the headers.

A test compares the two, so each change to the public surface shows in the diff of that file.
"""

import argparse
import json
import re
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[1]
LIST = ROOT / "taper/public_api.txt"
ENTRIES = ("taper/taper.h", "taper/c/api.h", "taper/distributed/distributed.h")
TITLE = "# Taper's public declarations, each after its namespace. `./dev api` writes this file."

RECORDS = {"CXXRecordDecl", "ClassTemplatePartialSpecializationDecl"}
TEMPLATES = {"ClassTemplateDecl", "FunctionTemplateDecl", "FriendDecl"}
FUNCTIONS = {
    "FunctionDecl",
    "CXXMethodDecl",
    "CXXConstructorDecl",
    "CXXDestructorDecl",
    "CXXConversionDecl",
}

Node = dict[str, Any]
"""Of Clang's syntax tree."""


def clang(root: Path, source: bytes, *options: str) -> bytes:
    command = ["clang++-22", "-std=c++20", "-w", f"-I{root}", *options, "-xc++", "-"]
    return subprocess.run(command, input=source, stdout=subprocess.PIPE, check=True).stdout


def children(node: Node) -> list[Node]:
    return [child for child in node.get("inner", []) if child and not child.get("isImplicit")]


def declared_by(node: Node) -> Node:
    """The class or function of a template or a friend declaration; otherwise the node itself."""
    if node["kind"] not in TEMPLATES:
        return node
    inner = (child for child in children(node) if child["kind"] in RECORDS | FUNCTIONS | TEMPLATES)
    return next(map(declared_by, inner), node)


def body_of(function: Node) -> Node | None:
    return next((child for child in children(function) if child["kind"] == "CompoundStmt"), None)


def members(record: Node) -> Iterator[tuple[str, Node]]:
    """Those that users can name or override, with their access."""
    access = "private" if record["tagUsed"] == "class" else "public"
    for child in children(record):
        if child["kind"] == "AccessSpecDecl":
            access = child["access"]
        elif child["kind"] == "FriendDecl":
            if declared_by(child) is not child:
                yield "public", child
        elif child["kind"].endswith("Decl") and (access != "private" or child.get("virtual")):
            yield access, child


class Headers:
    """What Clang makes of the public headers."""

    def __init__(self, root: Path = ROOT, entries: tuple[str, ...] = ENTRIES) -> None:
        includes = "".join(f'#include "{entry}"\n' for entry in entries)
        # As one text, so that a position is just an offset.
        self._source = clang(root, includes.encode(), "-E", "-P")
        dump = ("-Xclang", "-ast-dump=json", "-Xclang", "-ast-dump-filter=taper")
        trees = clang(root, self._source, "-fsyntax-only", *dump)
        self._nodes: list[Node] = json.loads(b"[" + trees.replace(b"\n}\n{", b"},{") + b"]")

    def listing(self) -> str:
        """Sorted, so that it does not matter which header declares what."""
        entries = sorted(set(self._entries(self._nodes, "")))
        return "\n".join([TITLE, *(text for _, _, text in entries)]) + "\n"

    def library_functions(self) -> set[str]:
        """The symbols of all functions that the headers leave for a library to define."""
        symbols = set()
        pending = list(self._nodes)
        defined_later = set()
        while pending:
            node = pending.pop()
            if node["kind"] in ("NamespaceDecl", "CXXRecordDecl"):
                pending += children(node)
            elif node["kind"] in FUNCTIONS and "mangledName" in node:
                marks = ("pure", "explicitlyDeleted", "explicitlyDefaulted")
                if body_of(node) or any(mark in node for mark in marks):
                    defined_later.add(node["mangledName"])
                symbols.add(node["mangledName"])
        return symbols - defined_later

    def _entries(self, nodes: list[Node], scope: str) -> Iterator[tuple[str, str, str]]:
        for node in nodes:
            if node["kind"] == "NamespaceDecl":
                if node["name"] != "detail":
                    inner = f"{scope}::{node['name']}".removeprefix("::")
                    yield from self._entries(children(node), inner)
            elif node["kind"].endswith("Decl") and (lines := list(self._lines(node))):
                yield scope, node.get("name", ""), f"{scope or 'C'}: " + "\n".join(lines)

    def _lines(self, node: Node) -> Iterator[str]:
        declared = declared_by(node)
        is_defined_outside_its_scope = "parentDeclContextId" in node
        if is_defined_outside_its_scope or node["kind"] == "StaticAssertDecl":
            return
        begin, last = node["range"]["begin"]["offset"], node["range"]["end"]
        body = body_of(declared) if declared["kind"] in FUNCTIONS else None
        end = body["range"]["begin"]["offset"] if body else last["offset"] + last["tokLen"]
        text = " ".join(self._source[begin:end].decode().split())
        text = re.sub(r"= defaul$", "= default", text)  # Clang's range can end within the word.
        if declared["kind"] == "TypedefDecl" and "{" in text:
            return  # The struct or enum has an entry of its own.
        if declared["kind"] == "CXXConstructorDecl":
            head, initializers, _ = text.replace(" noexcept : ", " : ").partition(") : ")
            yield head + ")" if initializers else text
        elif declared["kind"] not in RECORDS:
            yield text.partition(" = [")[0] if declared["kind"] == "VarTemplateDecl" else text
        elif declared.get("completeDefinition"):
            yield text.partition(" {")[0]
            for access, member in members(declared):
                prefix = "" if access == "public" else f"{access}: "
                yield from (f"    {prefix}{line}" for line in self._lines(member))


def main() -> None:
    argparse.ArgumentParser(prog="./dev api", description=__doc__).parse_args()
    LIST.write_text(Headers().listing())


if __name__ == "__main__":
    main()
