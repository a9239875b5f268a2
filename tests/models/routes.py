"""The ways to run a model. Each gives its outputs and gradients, named as `taper run` does."""

import subprocess
import tempfile
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

type Tensors = dict[str, Tensor]

TOLERANCE = 1e-3


def eager(model: nn.Module, inputs: Tensors, run=None) -> Tensors:
    inputs = {name: x.detach().requires_grad_(x.is_floating_point()) for name, x in inputs.items()}
    leaves = {
        name: x for name, x in (*model.named_parameters(), *inputs.items()) if x.requires_grad
    }
    outputs = (model if run is None else run)(**inputs)
    gradients = torch.autograd.grad(outputs[0].sum(), leaves, materialize_grads=True)
    results = {f"output.{i}": output.detach() for i, output in enumerate(outputs)}
    return results | {f"grad.{name}": gradient for name, gradient in gradients.items()}


def compiled(model: nn.Module, inputs: Tensors) -> Tensors:
    run = torch.compile(model, backend="taper", fullgraph=True, options={"fallback": False})
    return eager(model, inputs, run)


def exported(model: nn.Module, inputs: Tensors) -> Tensors:
    with tempfile.TemporaryDirectory() as folder:
        program, given, out = (Path(folder) / name for name in ("model.pt2", "in", "out"))
        torch.export.save(torch.export.export(model, (), inputs), program)
        save_file(inputs, given)
        command = ["taper", "run", program, "--inputs", given, "--grads", "--out", out]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        return {name: x.clone() for name, x in load_file(out).items()}


ROUTES = {"compiled": compiled, "exported": exported}


def worst_error(actual: Tensors, expected: Tensors) -> tuple[float, str]:
    """The greatest distance relative to a tensor's norm, and that tensor's name.

    A gradient that is zero but for rounding, as that of a bias on the keys, is held to a
    ten-thousandth of the greatest.
    """
    floor = 1e-4 * max(x.norm().item() for name, x in expected.items() if name.startswith("grad."))

    def error(name: str) -> float:
        a, b = actual[name], expected[name]
        if (a.shape, a.dtype) != (b.shape, b.dtype) or not a.isfinite().all():
            return float("inf")
        return (a - b).norm().item() / max(b.norm().item(), floor if "grad." in name else 1e-30)

    return max((error(name), name) for name in expected)
