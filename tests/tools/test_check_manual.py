from pathlib import Path

import pytest

from tools import check_manual

SOURCES = {
    "tests/a_test.cpp": """
TEST(A, b) {
  int x = first(
      1, 2);  // 3
  EXPECT_EQ(x, 3);
  x = second(x);
  // x = commented(x);
}
""",
    "tests/b_test.cpp": "elsewhere();\n",
    "tests/test_a.py": "def test():\n    for x in xs:\n        use(x)\n    finish()\n",
    "examples/a/main.f90": "  call step(x)\n",
    "bench/a.cpp": "untested();\n",
    "docs/other.md": "# The `other` page\n\n```sh\n# comment\n```\n",
}


def block(language, code):
    return f"```{language}\n{code}\n```\n"


def table(*cells):
    return "| Python | C++ |\n| --- | --- |\n" + "".join(f"| `py` | {cell} |\n" for cell in cells)


def faults(root, readme):
    for name, text in (SOURCES | {"README.md": readme}).items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    return list(check_manual.faults(root))


def test_the_manual_has_no_faults():
    found = list(check_manual.faults(Path(__file__).parents[2]))
    assert not found, "\n".join(found)


@pytest.mark.parametrize(
    "page",
    [
        block("cpp", "int x = first(1, 2);  // 3\n\nx = second(x);"),
        block("python", "for x in xs:\n    use(x)\nfinish()"),
        block("fortran", "call step(x)"),
        block("text", "[&](anything)"),
        table("`first(1, 2)`", "`EXPECT_EQ`, `x, 3`", "`second(x)`"),
        "[a](docs/other.md#the-other-page), `[&](int x)`, [b](https://example.org)",
    ],
)
def test_a_sound_page_passes(tmp_path, page):
    assert faults(tmp_path, page) == []


@pytest.mark.parametrize(
    ("page", "complaint"),
    [
        (block("cpp", "int x = first(1, 2);  // 4"), "has this in it:\n    int x"),
        (block("cpp", "int x = first(1, 2);  // 3\nx = second(x);"), "has this in it"),
        (block("cpp", "x = second(x);\n\nint x = first(1, 2);  // 3"), "before it in it:\n    int"),
        (block("cpp", "x = second(x);\n\nelsewhere();"), "before it in it:\n    elsewhere"),
        (block("cpp", "x = second(x);\n\nx = second(x);"), "before it"),
        (block("cpp", "x = commented(x);"), "commented"),
        (block("cpp", "x = second(x)"), "second"),
        (block("cpp", "untested();"), "untested"),
        (block("c", "elsewhere();"), "elsewhere"),
        (block("c++", "elsewhere();"), 'is marked "c++"'),
        (block("", "elsewhere();"), 'is marked ""'),
        (block("python", "for x in xs:\n    use(x)\n    finish()"), "for x"),
        (table("`first(1, 2)`", "`commented(x)`"), "commented"),
        (table("`irst(1, 2)`"), "irst"),
        ("[a](docs/none.md)", "there is no docs/none.md"),
        ("[a](docs/other.md#comment)", "other.md has no heading #comment"),
        ("[a](#none)", "README.md has no heading #none"),
    ],
)
def test_a_fault_is_caught(tmp_path, page, complaint):
    [fault] = faults(tmp_path, "# Title\n\n" + page)
    assert fault.startswith("README.md:3: ")
    assert complaint in fault
