"""Runs each STEM.mlir of a folder on XLA's CPU client, from STEM.inputs to STEM.results.

It needs the environment of environment-xla.yml.
"""

import sys
from pathlib import Path

import jax
import numpy as np
from jax.extend.backend import get_backend, get_compile_options
from safetensors.numpy import load_file, save_file

jax.config.update("jax_enable_x64", True)
client = get_backend("cpu")
for module in sorted(Path(sys.argv[1]).glob("*.mlir")):
    print(module.name, file=sys.stderr)
    program = client.compile_and_load(
        module.read_text(), client.devices()[:1], get_compile_options(1, 1)
    )
    named = load_file(module.with_suffix(".inputs"))
    inputs = [jax.numpy.array(named[f"arg{i}"]) for i in range(len(named))]
    results = {f"result{i}": np.array(y, order="C") for i, y in enumerate(program.execute(inputs))}
    results["donated"] = np.array(sum(x.is_deleted() for x in inputs))
    save_file(results, module.with_suffix(".results"))
