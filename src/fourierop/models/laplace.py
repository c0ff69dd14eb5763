"""The Laplace neural operator (Cao et al., arXiv 2303.10528)."""

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from fourierop.errors import InputError
from fourierop.grid import Axis, Grid
from fourierop.layers.causal import Poles, propagators
from fourierop.layers.modes import Pairing, each_axis
from fourierop.layers.stack import Layer
from fourierop.models.network import Seen
from fourierop.models.skeleton import Skeleton, with_ones
from fourierop.physics.stencils import evaluate


class LaplaceOperator(Skeleton):
    """Each layer convolves with Σ βₙ exp(μₙt) from rest, over `modes` learned stable poles and their conjugates.

    The grid's one axis is the time. No output depends on a later input. Scalars scale the residues.
    """

    kind = "laplace"
    takes_basis = takes_linear_part = takes_closed_form = False
    takes_coarse_grids = False  # coarsening would smear later inputs into earlier ones

    def __init__(
        self,
        grid: Grid,
        in_channels: int,
        out_channels: int,
        modes: int | Sequence[int] = 8,
        width: int = 32,
        depth: int = 4,
        *,
        projection: int = 64,
        scalars: int = 0,
    ) -> None:
        if grid.ndim != 1 or grid.axes[0].periodic:
            raise InputError(
                "The model 'laplace' takes signals in time: a grid of one axis that is not periodic. "
                "For fields in space, choose 'fno', with the time as an input or in steps."
            )
        (poles,) = each_axis(grid, "modes", modes)
        super().__init__(
            grid, in_channels, out_channels, scalars, modes=poles, width=width, depth=depth, projection=projection
        )
        self.build(Pairing([poles], [True]), lambda: Poles(poles, width))

    @classmethod
    def preferences(cls, grid: Grid, usual: dict[str, Any]) -> dict[str, Any]:
        return super().preferences(grid, usual) | {"modes": 8, "depth": 6, "batch": min(16, usual["batch"])}

    @classmethod
    def wants_position(cls, axis: Axis) -> bool:
        return False  # most systems respond alike at any time

    @torch.no_grad()
    def start_from(self, seen: Seen) -> None:
        """Spread the poles over the frequencies of the outputs. Training moves a pole, but not far."""
        (axis,) = self.grid
        signals = evaluate(seen.targets, 1, axis, np.linspace(axis.nodes[0], axis.nodes[-1], axis.points))
        tapered = signals * torch.hann_window(axis.points + 2)[1:-1, None]
        power = torch.fft.rfft(tapered, 2 * axis.points, dim=1).abs().square().mean((0, 2))  # by half waves
        shares = np.append(0, (power.double() + 1e-30).sqrt().numpy().cumsum())
        for layer in self._layers():
            count = len(layer.half_waves)
            drawn = shares[-1] * (torch.arange(count) + torch.rand(count)).numpy() / count
            layer.half_waves.copy_(torch.tensor(np.interp(drawn, shares, np.arange(len(shares)) - 0.5)))
            layer.log_decay.copy_((1 + layer.half_waves.abs() / count).log())

    def layers(self, x: Tensor, scalars: Tensor | None, grid: Grid) -> Tensor:
        axis = grid.axes[0].resized(operator.index(x.shape[1]))
        poles = [layer.poles() for layer in self._layers()]
        # On even points the matrices are small, and one pass makes them for all layers. On others, memory comes first.
        shared = [level.chunk(len(poles)) for level in propagators(torch.cat(poles, dim=1), axis)] if axis.even else []

        def integral(layer: Layer, v: Tensor) -> Tensor:
            levels = [each[layer.number] for each in shared] or propagators(poles[layer.number], axis)
            return self.spectral[layer.number](layer.lifted(v), axis, levels, layer.factors)

        return self.stack(scalars, x)(with_ones(x), integral)

    def _layers(self) -> list[Poles]:
        return [layer for layer in self.spectral if isinstance(layer, Poles)]
