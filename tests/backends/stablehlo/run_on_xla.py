"""Runs each STEM.mlir of a folder on XLA's CPU client, from STEM.inputs to STEM.results.

It needs the environment of environment-xla.yml.
"""

import sys
from pathlib import Path

import jax
import jax.extend.backend as xla
import numpy as np
from safetensors.numpy import load_file, save_file

jax.config.update("jax_enable_x64", True)  # Indices are int64.
client = xla.get_backend("cpu")


def run(text, inputs):
    program = client.compile_and_load(text, client.devices()[:1], xla.get_compile_options(1, 1))
    return program.execute(inputs)  # Both are lists of jax.numpy arrays.


for module in sorted(Path(sys.argv[1]).glob("*.mlir")):
    print(module.name, file=sys.stderr)
    named = load_file(module.with_suffix(".inputs"))
    inputs = [jax.numpy.array(named[f"arg{i}"]) for i in range(len(named))]
    outputs = run(module.read_text(), inputs)
    results = {f"result{i}": np.array(y, order="C") for i, y in enumerate(outputs)}
    results["donated"] = np.array(sum(x.is_deleted() for x in inputs))
    save_file(results, module.with_suffix(".results"))
