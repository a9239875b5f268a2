"""Exports the energy of a cluster of atoms, for any number of them: python potential.py FILE.pt2"""

import argparse
from pathlib import Path

import torch
from torch import Tensor, nn


class Potential(nn.Module):
    """Lennard-Jones pairs, plus a small untrained network on each atom's neighbourhood."""

    def __init__(self) -> None:
        super().__init__()
        self.shells = nn.Buffer(torch.linspace(1.0, 2.5, 8))
        self.network = nn.Sequential(nn.Linear(8, 16), nn.Tanh(), nn.Linear(16, 1))

    def forward(self, positions: Tensor) -> Tensor:
        itself = torch.eye(positions.size(0), dtype=positions.dtype)
        # An atom is put at 1 from itself, as the square root has no gradient at 0.
        squares = (positions[:, None] - positions).square().sum(-1) + itself
        pairs = 2 * (squares**-6 - squares**-3)
        in_shells = torch.exp(-4 * (squares.sqrt()[..., None] - self.shells).square())
        neighbourhoods = (in_shells * (1 - itself)[..., None]).sum(1)
        energy: Tensor = pairs.sum() + self.network(neighbourhoods / 8).sum()
        return energy


def export(path: Path) -> Potential:
    torch.manual_seed(0)
    potential = Potential().double()
    sample = torch.rand(5, 3, dtype=torch.float64)
    shapes = {"positions": {0: torch.export.Dim("atoms")}}
    torch.export.save(torch.export.export(potential, (sample,), dynamic_shapes=shapes), path)
    return potential


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("path", type=Path)
    export(parser.parse_args().path)
