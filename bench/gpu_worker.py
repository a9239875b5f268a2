"""PyTorch's side of the timings of gpu-check. gpu_bench.cpp is Taper's."""

import argparse
import json
import math
import sys
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from bench.answer import Step, serve
from bench.torch_gpt import Gpt
from bench.torch_worker import save_export
from bench.workloads import WORKLOADS, Instance

CHUNKS = 7
Work = Callable[[], Sequence[Tensor]]


def build(workload: str, is_small: bool) -> Instance:
    chosen = WORKLOADS[workload]
    if is_small and workload == "gpt-train":
        chosen = replace(
            chosen,
            make_model=partial(Gpt, layers=1, width=32),
            make_inputs=lambda: {
                name: torch.randint(256, (2, 16)) for name in ("tokens", "targets")
            },
        )
    return chosen.build()


def model_step(options: argparse.Namespace) -> Work:
    instance = build(options.workload, options.small)
    model = instance.model.to(options.device)
    inputs = {
        name: x.detach().to(options.device).requires_grad_(x.requires_grad)
        for name, x in instance.inputs.items()
    }
    named = dict(model.named_parameters()) | inputs
    sources = [named[name] for name in instance.wrt]
    forward: Callable[..., Any] = model
    if options.system != "eager":
        mode = None if options.system == "inductor" else options.system
        forward = torch.compile(model, fullgraph=True, dynamic=False, mode=mode)
    has_graphs = options.system == "reduce-overhead"
    arguments = tuple(inputs.values())

    def step() -> Sequence[Tensor]:
        if has_graphs:
            torch.compiler.cudagraph_mark_step_begin()  # type: ignore[no-untyped-call]
        if options.bfloat16:
            with torch.autocast(options.device, torch.bfloat16):
                output = forward(*arguments)
        else:
            output = forward(*arguments)
        if not sources:
            return output if isinstance(output, tuple) else (output,)
        return (output, *torch.autograd.grad(output, sources))

    return step


def chunk_cat_step(options: argparse.Namespace) -> Work:
    parameters = Gpt(width=int(options.workload)).parameters()
    tensors = [torch.ones_like(parameter, device=options.device) for parameter in parameters]
    if options.system == "chunk-cat":
        return lambda: (torch._chunk_cat(tensors, 0, CHUNKS),)

    def padded(x: Tensor) -> Tensor:
        missing = -x.size(0) % CHUNKS
        return functional.pad(x, (0, 0) * (x.dim() - 1) + (0, missing)) if missing else x

    return lambda: (torch.cat([padded(x).view(CHUNKS, -1) for x in tensors], 1),)


def print_norms(results: Sequence[Tensor]) -> None:
    first, *rest = (float(x.detach().double().square().sum()) for x in results)
    print("norms:", math.sqrt(first), math.sqrt(sum(rest)), file=sys.stderr, flush=True)


def print_profile(step: Step) -> None:
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        step()
    table = profile.key_averages().table("self_device_time_total", 40, max_name_column_width=90)
    print(table, file=sys.stderr, flush=True)


def take_turns(options: argparse.Namespace) -> None:
    # Both sides compute float32 products and convolutions in float32.
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = False
    work = (chunk_cat_step if options.workload.isdigit() else model_step)(options)
    is_first = True

    def step() -> None:
        nonlocal is_first
        if is_first:
            is_first = False
            print_norms(work())
            return
        for _ in range(options.calls):
            work()
        if options.device == "cuda":
            torch.cuda.synchronize()

    serve(lambda: step)
    if options.device == "cuda":
        options.calls = 1
        print_profile(step)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workload", help="a name in workloads.py, or a width for chunk_cat")
    parser.add_argument("--export", type=Path, help="write the model and its inputs to this folder")
    systems = ["eager", "inductor", "reduce-overhead", "chunk-cat", "pad-then-concatenate"]
    parser.add_argument("--system", choices=systems, default="eager")
    parser.add_argument("--calls", type=int, default=1, help="between waits for the GPU")
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--bfloat16", action="store_true")
    parser.add_argument("--small", action="store_true", help="a GPT that the simulator can run")
    options = parser.parse_args()
    if options.export:
        instance = build(options.workload, options.small)
        save_export(instance, options.export)
        print(json.dumps(list(instance.wrt)))
    else:
        take_turns(options)


if __name__ == "__main__":
    main()
