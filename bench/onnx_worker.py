"""ONNX Runtime's side of suite.py. It runs in an environment of its own."""

import sys
from pathlib import Path

import numpy
import onnxruntime  # type: ignore[import-not-found]

from bench.answer import Step, serve


def make_step(threads: int, folder: Path) -> Step:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(
        folder / "model.onnx", options, providers=["CPUExecutionProvider"]
    )
    inputs = dict(numpy.load(folder / "inputs.npz"))
    return lambda: session.run(None, inputs)


if __name__ == "__main__":
    serve(lambda: make_step(int(sys.argv[1]), Path(sys.argv[2])))
