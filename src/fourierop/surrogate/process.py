"""A Gaussian process from a case's scalars and principal coordinates to the principal patterns of each output."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from fourierop.grid import Grid
from fourierop.physics.stencils import evaluate_often
from fourierop.surrogate.interpolation import regridded


def _matern(squares: Tensor) -> Tensor:
    r = (5 * squares + 1e-30).sqrt()
    return (1 + r + r * r / 3) * (-r).exp()


KERNELS: dict[str, Callable[[Tensor], Tensor]] = {
    "Matérn": _matern,
    "Gaussian": lambda squares: (-squares / 2).exp(),
    "rational": lambda squares: 1 / (1 + squares / 2),
}


class Kernel(NamedTuple):
    """1 + (1 + Σ slope · a · b) · K(Σ (rate · (a − b))²), with one rate and one slope for each coordinate.

    Each coordinate is first bent by its warp, which lets a parameter act by its logarithm or the reverse.
    """

    kind: str
    rates: Tensor
    slopes: Tensor
    warps: Tensor

    def __call__(self, a: Tensor, b: Tensor) -> Tensor:
        a, b = self._warped(a), self._warped(b)
        x, y = a * self.rates, b * self.rates
        squares = (x.square().sum(1, keepdim=True) + y.square().sum(1) - 2 * x @ y.T).clamp(min=0)
        return 1 + (1 + (a * self.slopes) @ b.T) * KERNELS[self.kind](squares)

    def own(self, a: Tensor) -> Tensor:
        """Each case with itself."""
        return 2 + (self._warped(a).square() * self.slopes).sum(1)

    def _warped(self, z: Tensor) -> Tensor:
        warps = torch.where(self.warps.abs() < 1e-4, 1e-4, self.warps)
        return torch.where(self.warps == 0, z, ((warps * z).exp() - 1) / warps)


class Regressor(nn.Module):
    """One output: `patterns[0]` plus kernel(case, centres) · weights · `patterns[1:]`.

    `noise` is each centre's variance. `scatter` is the size of the errors where the posterior's deviation is 1.
    """

    scales: Tensor  # the kernel's rates, slopes and warps
    noise: Tensor
    weights: Tensor
    patterns: Tensor
    scatter: Tensor

    def __init__(self, kind: str, centres: int, coordinates: int, rank: int, values: int) -> None:
        super().__init__()
        self.settings = {"kind": kind, "rank": rank, "values": values}
        for name, shape in {"scales": (3, coordinates), "noise": (centres,), "weights": (centres, rank)}.items():
            self.register_buffer(name, torch.zeros(shape, dtype=torch.float64))
        self.register_buffer("patterns", torch.zeros(1 + rank, values))
        self.register_buffer("scatter", torch.zeros(values))

    @property
    def kernel(self) -> Kernel:
        return Kernel(str(self.settings["kind"]), *self.scales.double())

    def forward(self, z: Tensor, centres: Tensor) -> Tensor:
        amplitudes = (self.kernel(z, centres) @ self.weights.double()).to(self.patterns.dtype)
        return torch.addmm(self.patterns[:1], amplitudes, self.patterns[1:])

    def factor(self, centres: Tensor) -> Tensor:
        """The Cholesky factor of the centres' covariance."""
        return torch.linalg.cholesky_ex(self.kernel(centres, centres) + self.noise.double().diag())[0]


class GaussianProcess(nn.Module):
    """Takes and gives what a `LinearPart` does. It works on its own grid, and interpolates from and to any other.

    The input channels come in groups of these `sizes`, one for each field. A group's coordinates are those along its
    `ranks` principal directions, and the size of what these leave. A pass gives the frames
    `ahead`.
    """

    centres: Tensor

    def __init__(
        self,
        grid: Grid,
        scalars: int,
        sizes: Sequence[int],
        ranks: Sequence[int],
        ahead: int,
        centres: int,
        outputs: Sequence[Mapping[str, Any]],
    ) -> None:
        super().__init__()
        self.grid, self.sizes, self.ranks, self.ahead = grid, list(sizes), list(ranks), ahead
        self._sizes = {"scalars": scalars, "sizes": self.sizes, "ranks": self.ranks, "ahead": ahead, "centres": centres}
        count = scalars + sum(rank + 1 for rank in ranks if rank)
        self.register_buffer("centres", torch.zeros(centres, count, dtype=torch.float64))
        for group, (size, rank) in enumerate(zip(sizes, ranks, strict=True)):  # the mean, then the directions
            self.register_buffer(f"shapes{group}", torch.zeros(1 + rank, grid.size * size if rank else 0))
        self.register_buffer("spreads", torch.ones(len(sizes), dtype=torch.float64))
        self.spreads: Tensor
        self.regressors = nn.ModuleList(Regressor(centres=centres, coordinates=count, **each) for each in outputs)

    @property
    def outputs(self) -> list[Regressor]:
        return [each for each in self.regressors if isinstance(each, Regressor)]

    @property
    def settings(self) -> dict[str, Any]:
        return self._sizes | {"outputs": [each.settings for each in self.outputs]}

    def coordinates(self, fields: Tensor, units: Tensor | None, grid: Grid) -> Tensor:
        """(sample, coordinate) in float64, about zero and of order one."""
        parts = [] if units is None else [units.double() - 0.5]
        if parts and len(known := self.centres[:, : parts[0].shape[1]].double()):  # the slopes must not run away
            parts = [parts[0].maximum(known.amin(0) - 1).minimum(known.amax(0) + 1)]
        groups = _moved(fields, grid, self.grid).split(self.sizes, dim=-1) if any(self.ranks) else ()
        for group, values in enumerate(groups):
            if self.ranks[group]:
                shapes = self.get_buffer(f"shapes{group}").double()
                centred = values.flatten(1).double() - shapes[0]
                along = centred @ shapes[1:].T
                rest = ((centred - along @ shapes[1:]).square().sum(1, keepdim=True) + 1e-30).sqrt()
                parts.append(torch.cat([along, rest], dim=1) / self.spreads[group])
        return torch.cat(parts, dim=1)

    def forward(self, fields: Tensor, units: Tensor | None, grid: Grid) -> Tensor:
        z = self.coordinates(fields, units, grid)
        return self._channels([each(z, self.centres.double()) for each in self.outputs], grid).to(fields.dtype)

    def deviation(self, fields: Tensor, units: Tensor | None, grid: Grid) -> Tensor:
        """Of the posterior, in the shape of the answer."""
        z, found = self.coordinates(fields, units, grid), []
        for each, factor in zip(self.outputs, self._factors, strict=True):
            known = torch.linalg.solve_triangular(factor.to(z), each.kernel(self.centres, z), upper=False)
            variance = (each.kernel.own(z) - known.square().sum(0)).clamp(min=0) + each.noise.min()
            found.append(variance.sqrt()[:, None].to(each.scatter.dtype) * each.scatter)
        return self._channels(found, grid).abs()

    def correlations(self, z: Tensor) -> Tensor:
        """Between the errors at these coordinates under the posterior, as the mean over the outputs."""
        total = z.new_zeros(len(z), len(z))
        for each, factor in zip(self.outputs, self._factors, strict=True):
            known = torch.linalg.solve_triangular(factor.to(z), each.kernel(self.centres, z), upper=False)
            covariance = each.kernel(z, z) - known.T @ known
            covariance.diagonal().clamp_(min=0).add_(each.noise.min())
            scales = covariance.diagonal().rsqrt()
            total += (covariance * scales * scales[:, None]).clamp(-1, 1)
        return total / len(self.outputs)

    def recalled(self, usual: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The fields, units and answers at its centres. Fields that never varied are taken from the `usual` case."""
        counts = [rank + 1 if rank else 0 for rank in self.ranks]
        scalars, *groups = self.centres.split([self.centres.shape[1] - sum(counts), *counts], dim=1)
        fields, first = usual.repeat(len(scalars), *[1] * usual.ndim), 0
        for group, (z, size) in enumerate(zip(groups, self.sizes, strict=True)):
            if self.ranks[group]:
                shapes = self.get_buffer(f"shapes{group}").double()
                values = shapes[0] + self.spreads[group] * z[:, :-1] @ shapes[1:]
                fields[..., first : first + size] = values.reshape(*fields.shape[:-1], size)
            first += size
        answers = [each(self.centres, self.centres) for each in self.outputs]
        return fields, scalars + 0.5, self._channels(answers, self.grid)

    @cached_property
    def _factors(self) -> list[Tensor]:
        return [each.factor(self.centres) for each in self.outputs]

    def _channels(self, outputs: Sequence[Tensor], grid: Grid) -> Tensor:
        shaped = [
            each.reshape(-1, *self.grid.shape, self.ahead, each.shape[1] // (self.grid.size * self.ahead))
            for each in outputs
        ]
        return _moved(torch.cat(shaped, dim=-1).flatten(-2), self.grid, grid)


def _moved(values: Tensor, source: Grid, target: Grid) -> Tensor:
    if source == target or source.scattered:
        return values
    for dim, (old, new) in enumerate(zip(source, target, strict=True), 1):
        if old.periodic and old != new:
            values = evaluate_often(values, dim, old, tuple(new.nodes.tolist()))
    return regridded(values, source, target)
