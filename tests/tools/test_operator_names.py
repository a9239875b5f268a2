"""Keeps the library from depending on operators' names, which a rename would silently defeat."""

import re
from pathlib import Path

import pytest

LIBRARY = Path(__file__).resolve().parents[2] / "taper"

NAME = r"(schema(\(\))?(\.|->)(name|overload|name_space|qualified_name\(\))|\bcall\.name\(\))"
USES_A_NAME = re.compile(
    "|".join(
        [
            NAME + r'\s*[=!]=\s*"',
            NAME + r"\.(starts_with|ends_with|contains|find)\(",
            r"(contains|is_one_of)\(\s*" + NAME,
            r'([=!]=|find\(|named\()\s*"(aten|prims)::',
        ]
    )
)
# These look only at namespaces, and at the word "default" that stands for no overload.
ALLOWED = {"core/tensor/operator.cpp", "ops/custom_schema.cpp"}


@pytest.mark.parametrize(
    "code",
    [
        'node.op->schema.name == "random"',
        'call.schema().qualified_name() !=\n "prims::matmul"',
        'call.name().starts_with("correlation_")',
        "names.contains(call.name())",
        'name == "aten::view"',
        'Registry::instance().find("aten::cat")',
    ],
)
def test_a_use_of_a_name_is_found(code):
    assert USES_A_NAME.search(code)


def test_the_library_goes_by_traits():
    sources = [path for path in LIBRARY.rglob("*") if path.suffix in (".h", ".cpp")]
    assert sources
    found = [
        f"{path}: {match[0]}"
        for path in sources
        if path.relative_to(LIBRARY).as_posix() not in ALLOWED
        for match in USES_A_NAME.finditer(path.read_text())
    ]
    assert found == [], "Declare a trait instead; see taper/core/tensor/operator_traits.h"
