"""PyTorch's side of suite.py and gpt.py: it exports a workload, or takes turns."""

import json
import math
import sys
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode

from bench.answer import Step, serve
from bench.torch_gpt import Gpt, random_bytes
from bench.workloads import WORKLOADS, Instance


def build(workload: str) -> Instance:
    instance = WORKLOADS[workload].build()
    torch.set_grad_enabled(bool(instance.wrt))
    return instance


def step_of(forward: Callable[..., Any], instance: Instance) -> Step:
    inputs, sources = tuple(instance.inputs.values()), tuple(instance.wrt.values())
    if sources:
        return lambda: torch.autograd.grad(forward(*inputs), sources)
    return lambda: forward(*inputs)


def forward_of(instance: Instance, backend: str) -> Callable[..., Any]:
    if backend == "eager":
        return instance.model
    options: dict[str, Any] = {}
    if backend.endswith("taper"):
        backend, options = "taper", {"fallback": False, "freeze": backend == "frozen-taper"}
    elif not instance.wrt:
        from torch._inductor import config

        # Dynamo reads this flag too, so an option would come too late.
        config.freezing = True
        options = {"max_autotune": True}
    return torch.compile(
        instance.model, backend=backend, fullgraph=True, dynamic=False, options=options or None
    )


def serve_workload(workload: str, backend: str) -> None:
    instance = build(workload)
    serve(lambda: step_of(forward_of(instance, backend), instance))


def serve_gpt(workload: str, backend: str) -> None:
    """The step of gpt_bench.cpp, which leaves its gradients in the parameters."""
    torch.manual_seed(0)
    model = Gpt()
    tokens, targets = random_bytes(), random_bytes()
    forward = model if backend == "eager" else torch.compile(model, fullgraph=True, dynamic=False)
    # The fused kernel is PyTorch's fastest AdamW on a CPU.
    optimizer = torch.optim.AdamW(model.parameters(), fused=True)

    def step() -> None:
        optimizer.zero_grad()
        forward(tokens, targets).backward()
        if workload == "training":
            optimizer.step()

    serve(lambda: step)


class ProductLog(TorchDispatchMode):
    """Lists a step's products of two matrices, and counts their work with that of attention."""

    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.products: list[str] = []
        self.flop = 0

    def __torch_dispatch__(
        self, func: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        name = func.overloadpacket.__name__
        if name in ("mm", "addmm"):
            left, right = args[-2:]
            sizes = (*left.shape, right.shape[1])
            transposed = (int(factor.stride(1) != 1) for factor in (left, right))
            self.products.append(" ".join(map(str, (*sizes, *transposed))))
            self.flop += 2 * math.prod(sizes)
        elif name == "_scaled_dot_product_flash_attention_for_cpu":
            query, key = args[:2]
            # Two products, and two more for the gradients of each.
            self.flop += (6 if query.requires_grad else 2) * 2 * query.numel() * key.shape[-2]
        return func(*args, **(kwargs or {}))


def save_export(instance: Instance, folder: str | Path) -> None:
    from safetensors.torch import save_file

    program = torch.export.export(instance.model, tuple(instance.inputs.values()))
    torch.export.save(program, Path(folder, "model.pt2"))
    inputs = {name: tensor.detach().contiguous() for name, tensor in instance.inputs.items()}
    save_file(inputs, Path(folder, "inputs.safetensors"))


def export(workload: str, folder: str) -> None:
    instance = build(workload)
    save_export(instance, folder)
    log = ProductLog()
    with log:
        step_of(instance.model, instance)()
    print(json.dumps({"wrt": list(instance.wrt), "products": log.products, "flop": log.flop}))


def export_onnx(workload: str, folder: str) -> None:
    """Runs in the environment of ONNX Runtime."""
    import numpy

    instance = build(workload)
    torch.onnx.export(
        instance.model,
        tuple(instance.inputs.values()),
        Path(folder, "model.onnx"),
        input_names=list(instance.inputs),
        opset_version=20,
        dynamo=False,
    )
    arrays: dict[str, Any] = {name: tensor.numpy() for name, tensor in instance.inputs.items()}
    numpy.savez(Path(folder, "inputs.npz"), **arrays)
    print(json.dumps({}))


def serve_products(*words: str) -> None:
    """The words are those of suite_bench.cpp."""

    def factor(rows: int, columns: int, is_transposed: int) -> Tensor:
        return torch.randn(columns, rows).T if is_transposed else torch.randn(rows, columns)

    @cache
    def factors(word: str) -> tuple[Tensor, Tensor]:
        m, k, n, left, right = map(int, word.split())
        return factor(m, k, left), factor(k, n, right)

    products = [factors(word) for word in words]

    def step() -> None:
        for left, right in products:
            torch.mm(left, right)

    serve(lambda: step)


def serve_additions(count: str) -> None:
    a, b = torch.randn(4), torch.randn(4)

    def step() -> None:
        for _ in range(int(count)):
            _sum = a + b

    serve(lambda: step)


MODES: dict[str, Callable[..., None]] = {
    "workload": serve_workload,
    "gpt": serve_gpt,
    "export": export,
    "export-onnx": export_onnx,
    "products": serve_products,
    "additions": serve_additions,
}

if __name__ == "__main__":
    threads, mode, *words = sys.argv[1:]
    torch.set_num_threads(int(threads))
    MODES[mode](*words)
