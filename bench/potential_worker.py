"""PyTorch's side of potentials.py.

usage: python -m bench.potential_worker THREADS SPEC export FOLDER
       python -m bench.potential_worker THREADS SPEC forces eager|inductor|taper
       python -m bench.potential_worker THREADS SPEC training eager|inductor
"""

import contextlib
import json
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import save_file
from torch import Tensor
from torch.fx.experimental.proxy_tensor import make_fx

from bench.answer import Step, serve
from bench.potential_models import SURPLUSES, Potential, Spec, silicon

Function = Callable[..., Any]
DYNAMIC_DIMS = {"pos": 0, "shifts": 0, "edges": 1, "types": 0}


def with_forces(energy_of: Function) -> Function:
    def step(pos: Tensor, strain: Tensor, *rest: Tensor) -> tuple[Tensor, ...]:
        sources = pos.detach().requires_grad_(), strain.detach().requires_grad_()
        energy = energy_of(*sources, *rest)
        return energy.detach(), *torch.autograd.grad(energy, sources)

    return step


def through_inductor(step: Function, inputs: list[Tensor]) -> Function:
    """Compiles the whole traced step for fixed sizes, as the packages' own compilers do."""
    table: Any = torch._decomp.core_aten_decompositions()
    graph = make_fx(step, table, _error_on_data_dependent_ops=False)(*inputs)
    return torch.no_grad()(torch.compile(graph, dynamic=False, fullgraph=True))


def forces_step(model: Potential, inputs: list[Tensor], backend: str) -> Step:
    model.eval().requires_grad_(False)
    step = with_forces(model)
    if backend == "inductor":
        step = through_inductor(step, inputs)
    elif backend == "taper":
        options: dict[str, Any] = {"fallback": False}
        step = with_forces(torch.compile(model, backend="taper", dynamic=False, options=options))
    return lambda: step(*inputs)


def training_step(model: Potential, inputs: list[Tensor], backend: str) -> Step:
    """The step of potential_bench.cpp."""
    names = [name for name, weight in model.named_parameters() if weight.numel() > 0]
    weights = [model.get_parameter(name) for name in names]
    optimizer = torch.optim.AdamW(weights, fused=True)

    def gradients_of(*tensors: Tensor) -> tuple[Tensor | None, ...]:
        own = [weight.detach().requires_grad_() for weight in tensors[: len(names)]]
        pos, *rest = tensors[len(names) :]
        pos = pos.detach().requires_grad_()
        energy = torch.func.functional_call(model, dict(zip(names, own, strict=True)), (pos, *rest))
        (slope,) = torch.autograd.grad(energy, pos, create_graph=True)
        loss = slope.square().mean() + 1e-3 * energy.square()
        return torch.autograd.grad(loss, own, allow_unused=True)

    arguments = [*(weight.detach() for weight in weights), *inputs]
    function = through_inductor(gradients_of, arguments) if backend == "inductor" else gradients_of

    def step() -> None:
        for weight, gradient in zip(weights, function(*arguments), strict=True):
            weight.grad = None if gradient is None else gradient.contiguous()
        optimizer.step()

    return step


def export(spec: Spec, model: Potential, folder: Path) -> dict[str, int]:
    system = silicon(spec)
    auto = torch.export.Dim.AUTO
    shapes = [{DYNAMIC_DIMS[name]: auto} if name in DYNAMIC_DIMS else {} for name in system]
    program = torch.export.export(model, tuple(system.values()), dynamic_shapes=shapes)
    torch.export.save(program, folder / "model.pt2")
    others = [silicon(spec, seed, surplus) for seed, surplus in enumerate(SURPLUSES, start=1)]
    for number, one in enumerate([system, *others]):
        save_file(one, folder / f"system-{number}.safetensors")
    gradient = with_forces(model.requires_grad_(False))(*system.values())[1]
    save_file({"gradient": gradient}, folder / "wanted.safetensors")
    return {"atoms": len(system["pos"]), "edges": len(system["shifts"]), "others": len(others)}


def main(threads: str, text: str, job: str, word: str) -> None:
    torch.set_num_threads(int(threads))
    spec = Spec.parse(text)
    with contextlib.redirect_stdout(sys.stderr):  # The packages print as they load.
        model = Potential(spec)
    if job == "export":
        print(json.dumps(export(spec, model, Path(word))))
    else:
        make_step = forces_step if job == "forces" else training_step
        serve(lambda: make_step(model, list(silicon(spec).values()), word))


if __name__ == "__main__":
    main(*sys.argv[1:])
