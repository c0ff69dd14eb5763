"""The linear part: a kernel k(x, y) in the basis, which may depend on time and parameters."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from fourierop.grid import Grid
from fourierop.layers.constants import constant
from fourierop.layers.modes import Modes, Pairing, Plan, times_i
from fourierop.surrogate.interpolation import regridded

MARGIN = 0.02  # how far past their spans the scalars are followed; polynomials explode beyond


class LinearPart(nn.Module):
    """Maps each mode to itself along periodic axes, so it commutes with shifts; along others too, unless `dense`.

    The kernel is expanded in products of Chebyshev polynomials of the scalars, one for each row of `degrees`; the
    first scalar is raised to `power` beforehand. A constant term varies along periodic axes only with `position`.
    One that is `regridded` works on its own points along axes with ends, and interpolates from and to any others.
    A `window` gives each scalar's range where that is not [0, 1], as after fine-tuning on a wider one.
    """

    weight: Tensor  # (wavevector, term × input, output)

    def __init__(
        self,
        grid: Grid,
        in_channels: int,
        out_channels: int,
        *,
        bases: Sequence[str],
        modes: Sequence[int],
        dense: bool,
        position: bool,
        degrees: Sequence[Sequence[int]],
        power: float,
        regridded: bool = False,
        window: Sequence[Sequence[float]] = (),
    ) -> None:
        super().__init__()
        self.settings = {"bases": bases, "modes": modes, "dense": dense, "position": position, "regridded": regridded}
        self.settings |= {"in_channels": in_channels, "out_channels": out_channels, "degrees": degrees, "power": power}
        self.settings["window"], self.window = window, tuple(zip(*window, strict=True))
        self.grid, self.modes, self.power = grid, Modes(bases, modes, [0.0] * grid.ndim), power
        self.degrees = tuple(map(tuple, degrees))
        mixed = [dim for dim, axis in enumerate(grid) if dense and not axis.periodic]
        apart = [dim for dim in range(grid.ndim) if dim not in mixed]
        self.pairing = Pairing([modes[dim] for dim in apart], [grid.axes[dim].periodic for dim in apart])
        self._order = [0, *(1 + dim for dim in apart + mixed), 1 + grid.ndim]
        self._undo = [self._order.index(dim) for dim in range(grid.ndim + 2)]
        self._mixed = [modes[dim] for dim in mixed]
        self._uniform = tuple((modes[dim], grid.axes[dim].periodic and not position) for dim in apart)
        self.inputs = (in_channels * math.prod(self._mixed) + 1) * self.pairing.parts
        shape = (self.pairing.wavevectors, len(degrees) * self.inputs, out_channels * math.prod(self._mixed))
        self.register_buffer("weight", torch.zeros(shape))

    def amplitudes(self, plan: Plan, fields: Tensor) -> Tensor:
        """(wavevector, part, sample, channel), where the modes of dense axes count as channels."""
        return self.pairing.gather(plan.analyse(fields).permute(self._order).flatten(-1 - len(self._mixed)))

    def design(self, plan: Plan, fields: Tensor, units: Tensor | None) -> Tensor:
        """(wavevector, part × sample, term × input): what `weight` multiplies."""
        ones = constant(fields, _constant_term, self._uniform, self.pairing.parts, self.pairing.signs)
        design = ones.expand(-1, -1, fields.shape[0], 1)
        if self.settings["in_channels"]:
            design = torch.cat([self.amplitudes(plan, fields), design], dim=-1)
        if self.pairing.parts == 2:
            design = torch.cat([design, times_i(design)], dim=-1)
        if units is not None and len(self.degrees) > 1:
            design = (self._terms(units).to(design.dtype)[:, :, None] * design[..., None, :]).flatten(-2)
        return design.flatten(1, 2)

    def forward(self, fields: Tensor, units: Tensor | None, grid: Grid) -> Tensor:
        if not self.settings["regridded"] or grid == self.grid:
            return self.applied(fields, units, grid)
        own = Grid(**{name: axis if axis.periodic else self.grid[name] for name, axis in grid.items()})
        return regridded(self.applied(regridded(fields, grid, own), units, own), own, grid)

    def applied(self, fields: Tensor, units: Tensor | None, grid: Grid) -> Tensor:
        """With the transforms of this very grid."""
        plan = self.modes.on(grid, fields)
        return self.synthesised(plan, torch.bmm(self.design(plan, fields, units), self.weight.to(fields.dtype)))

    def synthesised(self, plan: Plan, amplitudes: Tensor) -> Tensor:
        coefficients = self.pairing.scatter(amplitudes.unflatten(1, (self.pairing.parts, -1)))
        return plan.synthesise(coefficients.unflatten(-1, (*self._mixed, -1)).permute(self._undo))

    def _terms(self, units: Tensor) -> Tensor:
        if self.window:
            low, high = (constant(units, np.array, ends) for ends in self.window)
            units = (units - low) / (high - low)
        x = ((units + MARGIN) / (1 + 2 * MARGIN)).clamp(0, 1)
        if self.power != 1:  # a time from its start: a root follows early decay, and a square starts from rest
            first = (units[:, :1] / (1 + MARGIN)).clamp(1e-30, 1) ** self.power
            x = torch.cat([first, x[:, 1:]], dim=1)
        angles = (2 * x - 1).clamp(-1 + 1e-14, 1 - 1e-14).acos()
        return (angles[:, None] * constant(units, np.array, self.degrees)).cos().prod(dim=-1)


def _constant_term(uniform: tuple[tuple[int, bool], ...], parts: int, signs: int) -> np.ndarray:
    lines = [np.eye(modes)[0] if only_mean else np.ones(modes) for modes, only_mean in uniform]
    present = np.repeat(np.ravel(math.prod(np.ix_(*lines))), signs)
    return np.outer(present, np.arange(parts) == 0)[..., None, None]
