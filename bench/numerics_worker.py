"""PyTorch's side of numerics.py.

usage: python -m bench.numerics_worker THREADS OPERATION FOLDER
"""

import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor, nn
from torch.nn import functional

from bench.answer import serve

WIDTH = 32
MODES = 12
LAYERS = 4

# Which of several results is free of arbitrary signs.
COMPARED = {"qr": "R", "eigh": "eigenvalues", "svd": "S"}


class SpectralConvolution(nn.Module):
    """Mixes the channels of the lowest frequencies, and drops all others."""

    def __init__(self) -> None:
        super().__init__()
        # As pairs, since PyTorch's fused optimizer takes no complex numbers.
        self.low = nn.Parameter(torch.randn(WIDTH, WIDTH, MODES, MODES, 2) / WIDTH)
        self.high = nn.Parameter(torch.randn(WIDTH, WIDTH, MODES, MODES, 2) / WIDTH)

    def forward(self, x: Tensor) -> Tensor:
        spectrum = torch.fft.rfft2(x)
        mixed = torch.zeros_like(spectrum)
        for rows, pairs in ((slice(MODES), self.low), (slice(-MODES, None), self.high)):
            kept, weight = spectrum[:, :, rows, :MODES], torch.view_as_complex(pairs)
            mixed[:, :, rows, :MODES] = torch.einsum("bixy,ioxy->boxy", kept, weight)
        y: Tensor = torch.fft.irfft2(mixed, x.shape[-2:])
        return y


class FourierOperator(nn.Module):
    """Gives the loss of a two-dimensional Fourier neural operator."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.lift = nn.Conv2d(channels, WIDTH, 1)
        self.spectral = nn.ModuleList(SpectralConvolution() for _ in range(LAYERS))
        self.local = nn.ModuleList(nn.Conv2d(WIDTH, WIDTH, 1) for _ in range(LAYERS))
        self.project = nn.Sequential(
            nn.Conv2d(WIDTH, 4 * WIDTH, 1), nn.GELU(), nn.Conv2d(4 * WIDTH, 1, 1)
        )

    def forward(self, x: Tensor, y: Tensor) -> Tensor:
        x = self.lift(x)
        for spectral, local in zip(self.spectral, self.local, strict=True):
            x = functional.gelu(spectral(x) + local(x))
        return functional.mse_loss(self.project(x), y)


def training_step(x: Tensor, y: Tensor, folder: Path) -> Callable[[], Tensor]:
    """The step of numerics_bench.cpp, for which it exports the model."""
    torch.manual_seed(0)
    model = FourierOperator(x.shape[1]).to(x.dtype)
    torch.export.save(torch.export.export(model, (x, y)), folder / "model.pt2")
    optimizer = torch.optim.AdamW(model.parameters(), fused=True)

    def step() -> Tensor:
        optimizer.zero_grad()
        loss: Tensor = model(x, y)
        torch.autograd.backward(loss)
        optimizer.step()
        return loss.detach()

    return step


def step_of(operation: str, folder: Path) -> Callable[[], Tensor]:
    inputs = {name: x.clone() for name, x in load_file(folder / "inputs").items()}
    x = torch.view_as_complex(inputs["pairs"]) if "pairs" in inputs else inputs["x"]
    if operation == "fno":
        return training_step(x, inputs["y"], folder)
    function = getattr(torch.fft if "fft" in operation else torch.linalg, operation)
    return partial(function, x, inputs["y"]) if operation == "solve" else partial(function, x)


def main(threads: str, operation: str, folder: str) -> None:
    torch.set_num_threads(int(threads))
    step = step_of(operation, Path(folder))
    step()
    result = getattr(step(), COMPARED[operation]) if operation in COMPARED else step()
    result = torch.view_as_real(result) if result.is_complex() else result
    save_file({"result": result.contiguous()}, Path(folder) / "wanted")
    serve(lambda: step)


if __name__ == "__main__":
    main(*sys.argv[1:])
