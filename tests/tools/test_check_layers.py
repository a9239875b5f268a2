import subprocess
import sys

import pytest

from tools import check_layers

CLEAN = {
    "taper/taper.h": '#include "taper/tensor/tensor.h"\n',
    "taper/tensor/tensor.h": '#include <string_view>\n#include "taper/base/error.h"\n',
    "taper/tensor/tensor.cpp": '#include <unistd.h>\n#include "taper/base/fail.h"\n',
    "taper/base/error.h": "",
    "taper/base/fail.h": "#include <fmt/format.h>\n",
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
        ("taper/base/a.cpp", '\n#include "taper/tensor/tensor.h"', "a.cpp:2: base includes"),
        ("taper/base/a.h", "#  include <taper/io/file.h>", "later layer io"),
        ("taper/base/a.h", '#include "../io/file.h"', "is not"),
        ("taper/base/a.h", '#include "taper/taper.h"', "is not"),
        ("taper/misc/a.h", "", "is in no layer"),
        ("taper/base/error.h", '#include "taper/base/fail.h"', "dependency <fmt/format.h>"),
    ],
)
def test_a_violation_is_caught(tmp_path, file, text, complaint):
    status, output = check(tmp_path, CLEAN | {file: text})
    assert status == 1
    assert complaint in output
