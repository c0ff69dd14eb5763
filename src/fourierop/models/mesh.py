"""The Fourier neural operator with its basis at a mesh's nodes."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from fourierop.grid import Grid
from fourierop.layers.conditioning import Steering
from fourierop.layers.modes import Pairing
from fourierop.layers.spectral import SpectralWeights, gate
from fourierop.models.skeleton import Skeleton

MODES = {1: 16, 2: 6, 3: 4}  # on each axis, by the number of axes
MEASURES = 2  # the last channels: each point's share of the boundary, and of the volume


class MeshFNO(Skeleton):
    """Synthesis is the cosines of a box at the nodes, and analysis their transpose times the nodes' volumes.

    A second integral runs along the boundary. The input's last channels are each point's place in the box, from −1 to
    1 on each axis of `modes`, and its two measures.
    """

    kind = "mesh"
    takes_basis = takes_linear_part = takes_coarse_grids = False
    takes_scattered_points = True

    def __init__(
        self,
        grid: Grid,
        in_channels: int,
        out_channels: int,
        modes: Sequence[int],
        width: int = 48,
        depth: int = 5,
        *,
        projection: int = 64,
        scalars: int = 0,
    ) -> None:
        settings = {"modes": tuple(modes), "width": width, "depth": depth, "projection": projection}
        super().__init__(grid, in_channels, out_channels, scalars, **settings)
        pairing = Pairing([math.prod(modes)], [False])
        self.build(pairing, lambda: SpectralWeights(pairing, width))
        self.along_walls = nn.ModuleList(nn.Linear(width, width, bias=False) for _ in range(depth))

    @classmethod
    def preferences(cls, grid: Grid, usual: dict[str, Any]) -> dict[str, Any]:
        chosen = {"modes": MODES[getattr(grid, "dimension", 2)], "width": 48, "depth": 5, "batch": 4}
        return super().preferences(grid, usual) | chosen | {"learning_rate": usual["learning_rate"] / 2}

    def layers(self, x: Tensor, scalars: Tensor | None, grid: Grid) -> Tensor:
        modes = self.settings["modes"]
        places, areas, volumes = x[..., -MEASURES - len(modes) :].split([len(modes), 1, 1], dim=-1)
        basis = cosines(places, modes)
        analysis = torch.cat([basis * volumes, basis * areas], dim=-1).mT

        def integral(layer: int, v: Tensor, steer: Steering) -> Tensor:
            inside, along = (analysis @ v).chunk(2, dim=1)
            amplitudes = (inside + along @ self.along_walls[layer].weight.T.to(v.dtype)).transpose(0, 1)[:, None]
            amplitudes = amplitudes if steer.modes is None else gate(amplitudes, steer.modes)
            return basis @ self.spectral[layer](amplitudes)[:, 0].transpose(0, 1)

        # The measures shrink as a mesh is refined, so they must not be read as values.
        return self.stack(nn.functional.pad(x[..., :-MEASURES], (0, MEASURES)), scalars, integral)


def cosines(places: Tensor, modes: Sequence[int]) -> Tensor:
    """(sample, point, mode), each of mean square 1 over the box."""
    basis = torch.ones_like(places[..., :1])
    for axis, count in enumerate(modes):
        k = torch.arange(count, dtype=places.dtype, device=places.device)
        line = (math.pi / 2 * (places[..., axis, None] + 1) * k).cos() * torch.where(k > 0, math.sqrt(2), 1)
        basis = (basis[..., None] * line[..., None, :]).flatten(-2)
    return basis
