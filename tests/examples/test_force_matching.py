"""Runs the force-matching example as a user would."""

import re
import subprocess


def test_one_compiled_step_lowers_the_force_error():
    stdout = subprocess.run(["force_matching"], capture_output=True, text=True, check=True).stdout
    errors = [float(error) for error in re.findall(r"force error (\S+)", stdout)]
    assert errors[-1] < errors[1] < errors[0]
    assert errors[-1] < errors[0] / 50
    assert stdout.endswith("programs compiled for the step: 1\n")
