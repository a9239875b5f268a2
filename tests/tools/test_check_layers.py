import subprocess
import sys

import pytest

from tools import check_layers

CLEAN = {
    "taper/taper.h": '#include "taper/core/tensor/tensor.h"\n',
    "taper/core/tensor/tensor.h": '#include <string_view>\n#include "taper/core/base/error.h"\n',
    "taper/core/tensor/tensor.cpp": '#include <unistd.h>\n#include "taper/core/base/fail.h"\n',
    "taper/core/base/error.h": "",
    "taper/core/base/fail.h": "#include <fmt/format.h>\n",
}


def check(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    command = [sys.executable, check_layers.__file__, root]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    return result.returncode, result.stdout


def test_a_clean_tree_passes(tmp_path):
    assert check(tmp_path, CLEAN) == (0, "")


@pytest.mark.parametrize(
    ("file", "text", "complaint"),
    [
        (
            "taper/core/base/a.cpp",
            '\n#include "taper/core/tensor/tensor.h"',
            "a.cpp:2: core/base includes",
        ),
        ("taper/core/base/a.h", "#  include <taper/formats/io/file.h>", "not depend on formats/io"),
        ("taper/runtime/a.h", '#include "taper/backends/cpu/a.h"', "not depend on backends/cpu"),
        (
            "taper/compiler/aot/a.h",
            '#include "taper/backends/cpu/a.h"',
            "not depend on backends/cpu",
        ),
        ("taper/core/base/a.h", '#include "../io/file.h"', "is not"),
        ("taper/core/base/a.h", '#include "taper/taper.h"', "is not"),
        ("taper/misc/a.h", "", "is in no part"),
        (
            "taper/core/base/error.h",
            '#include "taper/core/base/fail.h"',
            "dependency <fmt/format.h>",
        ),
    ],
)
def test_a_violation_is_caught(tmp_path, file, text, complaint):
    status, output = check(tmp_path, CLEAN | {file: text})
    assert status == 1
    assert complaint in output
