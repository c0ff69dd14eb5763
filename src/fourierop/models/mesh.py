"""The Fourier neural operator with its basis at a mesh's nodes."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from fourierop.grid import Grid
from fourierop.kernels import network as kernels
from fourierop.kernels.integrals import OnMesh
from fourierop.layers.modes import Pairing
from fourierop.layers.spectral import SpectralWeights, gate, mix
from fourierop.layers.stack import Layer
from fourierop.models.network import Seen
from fourierop.models.skeleton import Skeleton, with_ones

MEASURES = 2  # the last channels: each point's share of the boundary, and of the volume
TOTAL = 0.4  # of each measure over a usual mesh; more makes the first steps unsteady
LEAST_SPREAD = 0.05  # a channel that hardly varied in training is magnified no more for it


class MeshFNO(Skeleton):
    """Layers v ← v + gelu(K v + W v), where K integrates over the volume and along the boundary.

    Synthesis is the cosines of a box at the nodes, and analysis their transpose times the nodes' measures. The input's
    last channels are each point's place in the box, from −1 to 1 on each axis of `modes`, and its two measures.
    """

    kind = "mesh"
    takes_basis = takes_linear_part = takes_coarse_grids = False
    takes_scattered_points = residual = True
    centres: Tensor
    factors: Tensor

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
        self.wavenumbers = within_ellipse(modes)
        self.pairing = Pairing([len(self.wavenumbers)], [False])
        self.build(self.pairing, lambda: SpectralWeights(self.pairing, width))
        self.register_buffer("centres", torch.zeros(in_channels))
        self.register_buffer("factors", torch.ones(in_channels))

    @classmethod
    def preferences(cls, grid: Grid, usual: dict[str, Any]) -> dict[str, Any]:
        return super().preferences(grid, usual) | {
            "depth": 5,
            "batch": 8,
            "learning_rate": 0.6 * usual["learning_rate"],
        }

    def start_from(self, seen: Seen) -> None:
        """Standardise the channels, and scale the measures: a thin part fills little of its box."""
        values, measures = seen.fields[..., :-MEASURES], seen.fields[..., -MEASURES:]
        spread, self.centres[:-MEASURES] = torch.std_mean(values[measures[..., -1] > 0], dim=0, correction=0)
        totals = measures.sum(1).mean(0)
        self.factors.copy_(torch.cat([1 / spread.clamp(min=LEAST_SPREAD), torch.where(totals > 0, TOTAL / totals, 1)]))

    def layers(self, x: Tensor, scalars: Tensor | None, grid: Grid) -> Tensor:
        basis = waves(x[..., -MEASURES - self.wavenumbers.shape[1] : -MEASURES], self.wavenumbers)
        x = (x - self.centres.to(x.dtype)) * self.factors.to(x.dtype)
        weighted = basis * x[..., -MEASURES:].sum(-1, keepdim=True)

        def integral(layer: Layer, v: Tensor) -> Tensor:
            amplitudes = gate((weighted.mT @ v).transpose(0, 1)[:, None], layer.factors)
            return basis @ mix(amplitudes, *layer.mixing)[:, 0].transpose(0, 1)

        # The measures shrink as a mesh is refined, so they must not be read as values.
        v = with_ones(functional.pad(x[..., :-MEASURES], (0, MEASURES)))
        fusion = kernels.Fusion(OnMesh, (self.pairing,), (weighted, basis))
        return kernels.run(self.stack(scalars, x), v, integral, fusion)


def within_ellipse(modes: Sequence[int]) -> np.ndarray:
    """(mode, axis): the wavenumbers below `modes`, without the corners, which cost much and resolve little."""
    every = np.indices(modes).reshape(len(modes), -1).T
    return every[np.square(every / np.subtract(modes, 0.5)).sum(1) <= 1]


def cosines(places: Tensor, modes: Sequence[int]) -> Tensor:
    """`waves` with every wavenumber below `modes`."""
    return waves(places, np.indices(modes).reshape(len(modes), -1).T)


def waves(places: Tensor, wavenumbers: np.ndarray) -> Tensor:
    """(sample, point, mode): products of cosines, each of mean square 1 over the box."""
    basis = places.new_ones(())
    for axis, own in enumerate(wavenumbers.T):
        k = np.arange(own.max() + 1)
        line = ((places[..., axis, None] + 1) * places.new_tensor(math.pi / 2 * k)).cos()
        basis = basis * (line @ places.new_tensor((k[:, None] == own) * np.where(own, math.sqrt(2), 1)))
    return basis
