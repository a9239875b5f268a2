"""Exports a model, runs it with the `taper` command, and compares the results with PyTorch's."""

import copy
import subprocess

import torch
from safetensors.torch import load_file, save_file
from torch.utils import _pytree as pytree


def taper(*arguments, **options):
    command = ["taper", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, **options)


def succeed(*arguments):
    result = taper(*arguments)
    assert (result.returncode, result.stderr) == (0, ""), result.stderr
    return result.stdout


def export(path, model, inputs, dynamic_shapes=None, core_aten=False):
    program = torch.export.export(model, (), copy.deepcopy(inputs), dynamic_shapes=dynamic_shapes)
    torch.export.save(program.run_decompositions() if core_aten else program, path)
    return path


def by_name(inputs):
    """The tensors in nested inputs, under the names that Taper gives them."""

    def name(path):
        return ".".join(str(key.key if hasattr(key, "key") else key.idx) for key in path)

    leaves = pytree.tree_leaves_with_path(inputs)
    return {name(path): leaf for path, leaf in leaves if isinstance(leaf, torch.Tensor)}


def save(path, tensors):
    save_file({name: t.detach().contiguous().clone() for name, t in tensors.items()}, path)
    return path


def results_of_pytorch(model, inputs):
    inputs = copy.deepcopy(inputs)
    sources = {name: t for name, t in by_name(inputs).items() if t.is_floating_point()}
    for tensor in sources.values():
        tensor.requires_grad_()
    outputs = pytree.tree_leaves(model(**inputs))
    results = {f"output.{i}": torch.as_tensor(t) for i, t in enumerate(outputs) if t is not None}
    parameters = model.named_parameters(remove_duplicate=False)
    sources |= {name: t for name, t in parameters if t.requires_grad}
    found = torch.autograd.grad(outputs[0].sum(), [*sources.values()], materialize_grads=True)
    results |= {f"grad.{name}": t for name, t in zip(sources, found, strict=True)}
    return {name: t.detach() for name, t in results.items()}


def expect_same(path, model, inputs, *options):
    """Compares the outputs, and the gradients of the first."""
    given, out = save(path.with_suffix(".inputs"), by_name(inputs)), path.with_suffix(".results")
    succeed("run", path, "--inputs", given, "--grads", "--out", out, *options)
    torch.testing.assert_close(load_file(out), results_of_pytorch(model, inputs))
