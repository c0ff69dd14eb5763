"""The general integral operator, with a learned kernel of low rank."""

import math
import operator
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from fourierop.data.scattered import COORDINATES, coordinate_names
from fourierop.errors import InputError
from fourierop.grid import Grid
from fourierop.layers.constants import constant
from fourierop.layers.modes import Pairing, each_axis
from fourierop.layers.spectral import SpectralWeights, gate
from fourierop.layers.stack import Layer
from fourierop.layers.volumes import volumes
from fourierop.models.network import Seen
from fourierop.models.skeleton import Skeleton, dense, with_ones

MODES = {1: 32, 2: 6, 3: 4, 4: 3}  # on each axis, by the number of axes
POINTS_A_CELL = 8  # of the lattice that measures the density of scattered points
MOST_NODES = {1: 32, 2: 16, 3: 8}


class Factors(nn.Module):
    """φ and ψ: one small network of a point's place and of the input there."""

    def __init__(self, dimensions: int, places: int, in_channels: int, rank: int) -> None:
        super().__init__()
        features = max(rank, 32)
        self.waves = nn.Linear(places, features)
        reach = rank ** (1 / dimensions)
        nn.init.uniform_(self.waves.weight, -reach, reach)
        nn.init.uniform_(self.waves.bias, -1, 1)
        self.hidden = nn.Linear(features, features)
        self.given = nn.Parameter(torch.zeros(features, in_channels))
        self.both = nn.Linear(features, 2 * rank)
        with torch.no_grad():  # as in an orthonormal basis, analysis starts as the transpose of synthesis
            self.both.weight.copy_(nn.init.orthogonal_(torch.empty(rank, features)).repeat(2, 1))
            self.both.bias.zero_()

    def forward(self, places: Tensor, x: Tensor) -> tuple[Tensor, ...]:
        waves = (math.pi * dense(self.waves, places)).sin()
        bent = functional.gelu(dense(self.hidden, waves) + x @ self.given.T.to(x.dtype))
        return dense(self.both, waves + bent).chunk(2, dim=-1)


class KernelOperator(Skeleton):
    """Each layer is ∫ k(x, y) v(y) dy with k = Σ φᵣ(x, a(x)) Rᵣ ψᵣ(y, a(y)), where a is the network's input.

    The rank is the product of `modes` over the axes, and the cost is linear in the points. On a grid that numbers
    scattered points, `coordinates` holds the channel, the least and the greatest value of each coordinate, and `mask`
    is the channel, if any, that is 0 on the points which only fill up a sample.
    """

    kind = "kernel"
    takes_basis = False
    takes_scattered_points = True

    def __init__(
        self,
        grid: Grid,
        in_channels: int,
        out_channels: int,
        modes: int | Sequence[int] | None = None,
        width: int = 32,
        depth: int = 4,
        *,
        projection: int = 64,
        scalars: int = 0,
        coordinates: Sequence[tuple[int, float, float]] = (),
        mask: int | None = None,
    ) -> None:
        counts = each_axis(grid, "modes", MODES[grid.ndim] if modes is None else modes)
        settings = {"modes": counts, "width": width, "depth": depth, "projection": projection}
        super().__init__(grid, in_channels, out_channels, scalars, **settings, coordinates=coordinates, mask=mask)
        if grid.scattered and (len(coordinates) not in MOST_NODES or grid.axes[0].boundary != "free"):
            raise InputError(
                f"Scattered points need the boundary 'free' and one to three coordinates, not {len(coordinates)}. "
                f"Give those as input fields, each called one of {', '.join(COORDINATES)}."
            )
        self.takes_linear_part = self.takes_coarse_grids = not grid.scattered  # both go by the points' order
        dimensions, pairing = len(coordinates) or grid.ndim, Pairing([math.prod(counts)], [False])
        places = dimensions + sum(axis.periodic for axis in grid)
        self.nodes = int(np.clip((grid.size / POINTS_A_CELL) ** (1 / dimensions), 2, MOST_NODES.get(dimensions, 2)))
        self.factors = Factors(dimensions, places, in_channels, pairing.wavevectors)
        self.build(pairing, lambda: SpectralWeights(pairing, width))

    @classmethod
    def preferences(cls, grid: Grid, usual: dict[str, Any]) -> dict[str, Any]:
        batch = min(16, max(8, 4096 // grid.size))
        return super().preferences(grid, usual) | {"modes": MODES[grid.ndim], "depth": 3, "batch": batch}

    @classmethod
    def sized(
        cls, grid: Grid, in_channels: int, out_channels: int, scalars: int, seen: Seen | None = None, **size: Any
    ) -> Self:
        if seen is not None and seen.masked:
            size["mask"] = seen.fields.shape[-1] - 1
        if seen is not None and grid.scattered:
            points = seen.fields[seen.fields[..., -1] != 0] if seen.masked else seen.fields.flatten(0, 1)
            channels = [i for i, name in enumerate(seen.names) if name in coordinate_names(seen.names)]
            ranges = [(i, *map(float, points[:, i].aminmax())) for i in channels]
            size["coordinates"] = [(i, low, high) for i, low, high in ranges if high > low]  # a plane may store its z
        return super().sized(grid, in_channels, out_channels, scalars, seen, **size)

    def layers(self, x: Tensor, scalars: Tensor | None, grid: Grid) -> Tensor:
        shape, x, mask = x.shape[1:-1], x.flatten(1, -2), self.settings["mask"]
        kept = torch.ones_like(x[..., :1]) if mask is None else x[..., mask, None]
        if grid.scattered:
            places = torch.stack([(x[..., i] - a) / (b - a) for i, a, b in self.settings["coordinates"]], dim=-1)
            weights = volumes(places, (kept > 0).to(x.dtype), self.nodes)
        else:
            points = tuple([operator.index(n) for n in shape])
            places, weights = constant(x, _places, grid, points), constant(x, _weights, grid, points) * kept
        synthesis, analysis = self.factors(places, x)
        analysis = (analysis * weights).mT

        def integral(layer: Layer, v: Tensor) -> Tensor:
            amplitudes = gate(layer.lifted(analysis @ v).transpose(0, 1)[:, None], layer.factors)
            return synthesis @ self.spectral[layer.number](amplitudes)[:, 0].transpose(0, 1)

        return self.stack(scalars, x)(with_ones(x), integral).unflatten(1, shape)


def _places(grid: Grid, points: tuple[int, ...]) -> np.ndarray:
    """(point, place): fractions of each axis, or a point on a circle of that length where the axis is periodic."""
    columns: list[np.ndarray] = []
    for axis, unit in zip(grid, np.meshgrid(*(a.unit for a in grid.resized(points)), indexing="ij"), strict=True):
        columns += [f(2 * np.pi * unit) / (2 * np.pi) for f in (np.cos, np.sin)] if axis.periodic else [unit]
    return np.stack(columns, axis=-1).reshape(-1, len(columns))


def _weights(grid: Grid, points: tuple[int, ...]) -> np.ndarray:
    return grid.resized(points).weights().reshape(-1, 1)
