"""The workloads: seeded float32 models with fixed inputs."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Literal

import torch
from torch import Tensor, nn

from bench import torch_models as models
from bench.torch_gpt import Gpt, random_bytes
from bench.torch_models import KERNEL_COLS, KERNEL_ROWS

Inputs = dict[str, Tensor]
"""Forward's arguments by name, in positional order."""


@dataclass(frozen=True)
class Instance:
    """A built workload. `wrt` names the tensors to differentiate; it may be empty."""

    model: nn.Module
    inputs: Inputs
    wrt: dict[str, Tensor]


@dataclass(frozen=True)
class Workload:
    """`train` differentiates every parameter; `infer` none, and runs in eval mode.

    Either kind also differentiates the inputs named in `grad_inputs`.
    """

    kind: Literal["train", "infer"]
    make_model: Callable[[], nn.Module]
    make_inputs: Callable[[], Inputs]
    grad_inputs: tuple[str, ...] = ()

    def build(self) -> Instance:
        training = self.kind == "train"
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(0)
            model = self.make_model().train(training).requires_grad_(training)
            _perturb_norms(model)
            inputs = self.make_inputs()
        wrt: dict[str, Tensor] = dict(model.named_parameters()) if training else {}
        wrt |= {name: inputs[name].requires_grad_() for name in self.grad_inputs}
        return Instance(model, inputs, wrt)


@torch.no_grad()
def _perturb_norms(model: nn.Module) -> None:
    """Move norm layers off their identity defaults, which a compiler could fold away."""
    for module in model.modules():
        if isinstance(module, nn.LayerNorm | nn.RMSNorm | nn.BatchNorm2d):
            for tensor in (*module.parameters(), *module.buffers()):
                if tensor.is_floating_point():
                    tensor.add_(torch.empty_like(tensor).uniform_(-0.1, 0.1))


def _normal(*shape: int, names: tuple[str, ...]) -> Callable[[], Inputs]:
    return lambda: {name: torch.randn(shape) for name in names}


def _matrices(*names: str) -> Callable[[], Inputs]:
    return _normal(KERNEL_ROWS, KERNEL_COLS, names=names)


def _byte_batch() -> Inputs:
    return {"tokens": random_bytes(), "targets": random_bytes()}


def _labelled_images() -> Inputs:
    return {"images": torch.randn(16, 3, 32, 32), "labels": torch.randint(10, (16,))}


def _padded_batch() -> Inputs:
    mask = torch.arange(128) < torch.tensor([128, 100, 77, 40])[:, None]
    return {"tokens": torch.randint(1, 30522, (4, 128)) * mask, "mask": mask}


def _atoms(side: int = 5, neighbours: int = 16) -> Inputs:
    """A jittered cubic lattice, each atom joined to its nearest: 2,000 edges."""
    axis = 2.0 * torch.arange(side)
    lattice = torch.cartesian_prod(axis, axis, axis)
    positions = lattice + 0.2 * torch.randn_like(lattice)
    distances = (positions[:, None] - positions).norm(dim=-1)
    src = distances.argsort(dim=1)[:, 1 : neighbours + 1].flatten()
    dst = torch.arange(len(positions)).repeat_interleave(neighbours)
    return {
        "positions": positions,
        "species": torch.randint(10, (len(positions),)),
        "edges": torch.stack((src, dst)),
    }


def _labelled_logits() -> Inputs:
    targets = torch.randint(KERNEL_COLS, (KERNEL_ROWS,))
    return {"logits": torch.randn(KERNEL_ROWS, KERNEL_COLS), "targets": targets}


WORKLOADS: dict[str, Workload] = {
    "gpt-train": Workload("train", Gpt, _byte_batch),
    "llama-train": Workload("train", models.Llama, _byte_batch),
    "resnet-train": Workload("train", models.ResNetClassifier, _labelled_images),
    "resnet-infer": Workload(
        "infer",
        partial(models.ResNet18, classes=1000, small_images=False),
        _normal(1, 3, 224, 224, names=("images",)),
    ),
    "bert-infer": Workload("infer", models.Bert, _padded_batch),
    "mlp-train": Workload("train", models.Mlp, _normal(32, 64, names=("x", "target"))),
    "lstm-train": Workload(
        "train", models.UnrolledLstm, _normal(32, 16, 128, names=("sequence", "target"))
    ),
    "potential-infer": Workload("infer", models.Potential, _atoms, ("positions",)),
    "softmax": Workload("train", models.SoftmaxKernel, _matrices("x", "cotangent"), ("x",)),
    "layernorm": Workload("train", models.LayerNormKernel, _matrices("x", "cotangent"), ("x",)),
    "swiglu": Workload(
        "train", models.SwiGluKernel, _matrices("gate", "up", "cotangent"), ("gate", "up")
    ),
    "cross-entropy": Workload("train", models.CrossEntropyKernel, _labelled_logits, ("logits",)),
}
