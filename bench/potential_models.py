"""MACE, NequIP and Allegro from their own packages, with random weights, on crystals of silicon."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

CUTOFF = 5.0
MEAN_NEIGHBOURS = 28.0
# How many atoms the systems of changing size have more than the crystal.
SURPLUSES = (-4, 1, -2, 3, 0, -3, 4, -1, 2)


@dataclass(frozen=True)
class Spec:
    """As in "mace:float32:2", or "mace:float32:2:128" for another number of channels."""

    family: str
    dtype: torch.dtype
    cells: int
    channels: int

    @classmethod
    def parse(cls, text: str) -> "Spec":
        family, dtype, cells, channels = (text + ":32").split(":")[:4]
        return cls(family, getattr(torch, dtype), int(cells), int(channels))


def silicon(spec: Spec, seed: int = 0, surplus: int = 0) -> dict[str, Tensor]:
    """A rattled periodic crystal, with vacancies or interstitials, and its neighbour list."""
    from ase.build import bulk
    from matscipy.neighbours import neighbour_list

    atoms = bulk("Si", cubic=True).repeat(spec.cells)
    if surplus < 0:
        atoms = atoms[:surplus]
    extra = atoms[: 8 * max(surplus, 0) : 8]
    extra.translate(atoms.cell[0] / spec.cells / 2)
    atoms += extra
    atoms.rattle(0.15, seed=seed)
    first, second, shifts = neighbour_list("ijS", atoms, CUTOFF)
    return {
        "pos": torch.tensor(atoms.positions, dtype=spec.dtype),
        "strain": torch.zeros(3, 3, dtype=spec.dtype),
        "cell": torch.tensor(np.array(atoms.cell), dtype=spec.dtype),
        "shifts": torch.tensor(shifts, dtype=spec.dtype),
        "edges": torch.tensor(np.stack([first, second])).long(),
        "types": torch.arange(len(atoms)) % 2,
    }


def mace(spec: Spec) -> Any:
    import e3nn
    from e3nn import o3
    from mace import modules

    e3nn.set_optimization_defaults(jit_mode="eager")
    block = modules.interaction_classes["RealAgnosticResidualInteractionBlock"]
    return modules.ScaleShiftMACE(
        r_max=CUTOFF,
        num_bessel=8,
        num_polynomial_cutoff=5,
        max_ell=3,
        num_interactions=2,
        correlation=3,
        interaction_cls=block,
        interaction_cls_first=block,
        num_elements=2,
        atomic_numbers=[1, 8],
        hidden_irreps=o3.Irreps(f"{spec.channels}x0e + {spec.channels}x1o"),
        MLP_irreps=o3.Irreps("16x0e"),
        gate=nn.functional.silu,
        atomic_energies=np.array([-1.0, -3.0]),
        avg_num_neighbors=MEAN_NEIGHBOURS,
        atomic_inter_scale=1.5,
        atomic_inter_shift=0.1,
    )


def nequip_family(spec: Spec) -> Any:
    from allegro.model import AllegroModel
    from nequip.model import NequIPGNNModel
    from nequip.utils.global_state import set_global_state

    set_global_state()
    shared = {
        "seed": 0,
        "model_dtype": str(spec.dtype).removeprefix("torch."),
        "type_names": ["H", "O"],
        "r_max": CUTOFF,
        "l_max": 2,
        "avg_num_neighbors": MEAN_NEIGHBOURS,
        "do_derivatives": False,
    }
    torch.set_default_dtype(spec.dtype)
    if spec.family == "allegro":
        embedding = {"_target_": "allegro.nn.TwoBodyBesselScalarEmbed", "num_bessels": 8}
        return AllegroModel(radial_chemical_embed=embedding, **shared)
    has_parity = spec.family == "nequip-parity"
    return NequIPGNNModel(
        num_features=spec.channels, num_layers=3, radial_mlp_width=64, parity=has_parity, **shared
    )


class Potential(nn.Module):
    """The energy, whose gradients are minus the forces and the virial."""

    def __init__(self, spec: Spec) -> None:
        super().__init__()
        torch.manual_seed(0)
        torch.set_default_dtype(spec.dtype)
        self.is_mace = spec.family == "mace"
        self.net = mace(spec) if self.is_mace else nequip_family(spec)

    def forward(
        self,
        pos: Tensor,
        strain: Tensor,
        cell: Tensor,
        shifts: Tensor,
        edges: Tensor,
        types: Tensor,
    ) -> Tensor:
        deformation = torch.eye(3, dtype=pos.dtype) + strain
        pos, cell = pos @ deformation, cell @ deformation
        energies: Tensor
        if self.is_mace:
            data = {
                "positions": pos,
                "cell": cell,
                "shifts": shifts @ cell,
                "unit_shifts": shifts,
                "edge_index": edges,
                "node_attrs": nn.functional.one_hot(types, 2).to(pos.dtype),
                "batch": torch.zeros_like(types),
                "ptr": torch.zeros(2, dtype=torch.int64),
            }
            energies = self.net(data, compute_force=False)["energy"]
        else:
            data = {
                "pos": pos,
                "cell": cell.view(1, 3, 3),
                "edge_cell_shift": shifts,
                "edge_index": edges,
                "atom_types": types,
            }
            energies = self.net(data)["total_energy"]
        return energies.sum()
