"""What the networks share that work on the modes of a grid."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

from fourierop.bases import default_basis
from fourierop.errors import InputError
from fourierop.grid import Axis, Grid
from fourierop.layers.modes import Modes, Plan, each_axis
from fourierop.layers.spectral import gate
from fourierop.layers.stack import Layer, Stack
from fourierop.models.skeleton import Skeleton, with_ones

PADDING = 0.125  # for a Fourier basis on an axis that is not periodic


class Spectral(Skeleton, ABC):
    """K v is an analysis, a mixing of each mode's channels, and a synthesis. `FNO` describes the arguments."""

    def __init__(
        self,
        grid: Grid,
        in_channels: int,
        out_channels: int,
        modes: int | Sequence[int] = 12,
        width: int = 32,
        depth: int = 4,
        *,
        projection: int = 128,
        scalars: int = 0,
        basis: str | Sequence[str] | None = None,
        padding: float | Sequence[float] | None = None,
    ) -> None:
        bases: tuple[str, ...] = each_axis(grid, "basis", basis or [default_basis(axis) for axis in grid])
        if padding is None:
            padding = [PADDING * (b == "fourier" and not a.periodic) for a, b in zip(grid, bases, strict=True)]
        kept = Modes(bases, each_axis(grid, "modes", modes), each_axis(grid, "padding", padding))
        settings: dict[str, Any] = {"modes": kept.counts, "width": width, "depth": depth, "projection": projection}
        super().__init__(grid, in_channels, out_channels, scalars, **settings, basis=bases, padding=kept.padding)
        if width % kept.classes:
            raise InputError(f"With the basis 'mixed', the width must be a multiple of {kept.classes}, not {width}.")
        self.modes, self.pairing = kept, kept.pairing()
        self.assemble(width)

    @classmethod
    def basis_for(cls, axis: Axis) -> str:
        return "fourier" if axis.periodic else "mixed"

    @abstractmethod
    def assemble(self, width: int) -> None:
        """`build` the weights."""

    def require_trainable(self, grid: Grid) -> None:
        for (name, axis), modes, limit in zip(grid.items(), self.modes.counts, self.modes.limits(grid), strict=True):
            if modes > limit:
                raise InputError(
                    f"The {axis.points} points of axis {name!r} carry at most {limit} modes, not {modes}. "
                    f"Set modes to {limit} or fewer, or train on a finer grid."
                )

    def layers(self, x: Tensor, scalars: Tensor | None, grid: Grid) -> Tensor:
        points = x.shape[1:-1]
        plan = self.modes.on(grid, x, points)
        v = plan.padded(with_ones(x))  # in this order, so that the lifted margin is zero
        y = self.run(self.stack(scalars, x), v.flatten(1, -2), plan)
        return plan.cropped(y.unflatten(1, plan.shape), points)

    def run(self, stack: Stack, v: Tensor, plan: Plan) -> Tensor:
        return stack(v, partial(self.integral, plan))

    def mixed(self, layer: Layer, amplitudes: Tensor) -> Tensor:
        return self.spectral[layer.number](amplitudes)

    def integral(self, plan: Plan, layer: Layer, v: Tensor) -> Tensor:
        """The first layer transforms only the few input channels, and lifts their amplitudes."""
        if layer.lift is not None and (classes := self.modes.classes) > 1:  # each analyses its own copy of the input
            v = v[..., None].expand(*v.shape, classes).flatten(-2)
            own = torch.eye(classes, dtype=v.dtype, device=v.device).repeat(len(layer.lift) // classes, 1)
            layer = layer._replace(lift=(layer.lift[:, :, None] * own[:, None]).flatten(1))
        amplitudes = layer.lifted(self.pairing.gather(plan.analyse(v.unflatten(1, plan.shape))).contiguous())
        return plan.synthesise(self.pairing.scatter(self.mixed(layer, gate(amplitudes, layer.factors)))).flatten(1, -2)
