"""One analysis, all layers on the coefficients, one synthesis (Poli et al., arXiv 2211.14453)."""

import math
from typing import Any

import torch
from torch import Tensor, nn

from fourierop.errors import InputError
from fourierop.grid import Axis, Grid
from fourierop.layers.spectral import SpectralWeights, gate
from fourierop.layers.stack import Layer
from fourierop.layers.transforms import Matrix
from fourierop.models.network import Seen
from fourierop.models.skeleton import with_ones
from fourierop.models.spectral import Spectral


class TransformOnce(Spectral):
    """The layers of an `FNO` with coefficients in the place of points, so that a step hardly grows with the grid.

    The output holds the kept modes only. The activation does not join modes as it does on the grid, so each layer
    also mixes them along each axis. Shifting the input does not shift the output.
    """

    kind = "transform-once"
    takes_coarse_grids = False  # they would save next to nothing
    centre: Tensor
    spread: Tensor
    amplitude: Tensor

    def assemble(self, width: int) -> None:
        if self.modes.classes > 1:
            raise InputError(f"The model {self.kind!r} needs one basis for all channels: choose 'cosine', not 'mixed'.")
        self.build(self.pairing, lambda: SpectralWeights(self.pairing, width))
        self.sizes = self.modes.sizes
        depth, size = self.settings["depth"], math.prod(self.sizes)
        self.across = nn.ParameterList(_cosines(n).repeat(depth, 1, 1) for n in self.sizes)
        self.exchange = nn.Parameter(0.5 * torch.randn(depth, width, width) / width**0.5)
        self.bias = nn.Parameter(torch.zeros(depth, size, width))
        # What each coefficient is like in the training data. Without these, the rough modes would drown.
        self.register_buffer("centre", torch.zeros(size, self.in_channels))
        self.register_buffer("spread", torch.ones(size, self.in_channels))
        self.register_buffer("amplitude", torch.ones(size, 1))

    @classmethod
    def basis_for(cls, axis: Axis) -> str:
        """No pointwise path makes up for a basis that vanishes at a wall; the decoder holds the walls anyway."""
        return "fourier" if axis.periodic else "cosine"

    @classmethod
    def preferences(cls, grid: Grid, usual: dict[str, Any]) -> dict[str, Any]:
        return {"depth": 3, "batch": max(16, usual["batch"]), "slopes": 0.0}  # slopes would need the grid

    @classmethod
    def wants_position(cls, axis: Axis) -> bool:
        return False  # each mode has its own bias

    @torch.no_grad()
    def start_from(self, seen: Seen) -> None:
        both, channels = self._analysed(torch.cat([seen.fields, seen.targets], -1), self.grid), seen.fields.shape[-1]
        self.centre[:, :channels] = both.mean(0)[:, :channels]
        self.spread[:, :channels] = _tempered(both.var(0, correction=0))[:, :channels]
        self.amplitude.copy_(_tempered(both[..., channels:].square().mean((0, 2))[:, None]))
        self.output.weight.mul_(0.1)  # a field adds up all its coefficients
        self.output.bias.zero_()

    def coefficients(self, x: Tensor, scalars: Tensor | None, grid: Grid) -> Tensor:
        """The output as (batch, *functions, out_channels), which `modes` turns into fields."""
        given = (self._analysed(x, grid) - self.centre.to(x.dtype)) / self.spread.to(x.dtype)
        found = self.stack(scalars, x)(with_ones(given), self._integral)
        return (found * self.amplitude.to(x.dtype)).unflatten(1, self.sizes)

    def layers(self, x: Tensor, scalars: Tensor | None, grid: Grid) -> Tensor:
        plan = self.modes.on(grid, x, x.shape[1:-1])
        return plan.cropped(plan.synthesise(self.coefficients(x, scalars, grid)), x.shape[1:-1])

    def _analysed(self, x: Tensor, grid: Grid) -> Tensor:
        plan = self.modes.on(grid, x, x.shape[1:-1])
        return plan.analyse(plan.padded(x)).flatten(1, -2)

    def _integral(self, layer: Layer, v: Tensor) -> Tensor:
        n, v = layer.number, layer.lifted(v)
        own = self.pairing.scatter(self.mixed(layer, gate(self.pairing.gather(v), layer.factors))).flatten(1, -2)
        others = v.unflatten(1, self.sizes)
        for dim, matrices in enumerate(self.across, 1):
            others = Matrix(matrices[n].to(v.dtype)).along(others, dim)
        return own + others.flatten(1, -2) @ self.exchange[n].to(v.dtype) + self.bias[n].to(v.dtype)


def _cosines(size: int) -> Tensor:
    """An orthogonal matrix that spreads each mode over all the others."""
    k = torch.arange(size) + 0.5
    return (math.pi * k.outer(k) / size).cos() * (2 / size) ** 0.5


def _tempered(variances: Tensor) -> Tensor:
    """Scales that go part of the way from the largest deviation to each mode's own, so that noise stays small."""
    largest = variances.amax(0, keepdim=True)
    largest = torch.where(largest > 1e-10, largest, 1)
    return (largest * (variances / largest + 1e-8) ** 0.25).sqrt()
