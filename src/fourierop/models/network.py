"""What `fit` and a saved file need of any network."""

from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor, nn

from fourierop.bases import default_basis
from fourierop.errors import InputError
from fourierop.grid import Axis, Grid

MOST_LAYERS = 1000  # far more than can be trained; each takes memory to build, however narrow it is


class Seen(NamedTuple):
    """Training examples in standard units, for a network that starts from what the data looks like."""

    names: list[str]  # the input field of each leading channel
    masked: bool  # whether the last channel of `fields` is the mask
    fields: Tensor
    targets: Tensor


class Network(nn.Module):
    """Maps (batch, *points, in_channels) to (batch, *points, out_channels), on any number of points.

    `forward(x, scalars=None, grid=None)` takes (batch, scalars) where the network is steered by them, and a grid
    where the points are not the constructor's grid at another size. `settings` are the constructor's other arguments.
    """

    kind: ClassVar[str]
    takes_linear_part = True  # false where one beside it would break a promise, such as causality
    takes_closed_form = True  # false where a Gaussian process beside it would do so
    takes_coarse_grids = True  # whether training gains from starting on them
    takes_scattered_points: ClassVar[bool] = False
    takes_basis: ClassVar[bool] = True
    output: nn.Linear  # the last layer, which `fit` zeroes where the network only corrects something else

    def __init__(self, grid: Grid, in_channels: int, out_channels: int, scalars: int, **settings: Any) -> None:
        super().__init__()
        self.grid, self.in_channels, self.out_channels, self.scalars = grid, in_channels, out_channels, scalars
        self.settings = {"in_channels": in_channels, "out_channels": out_channels, "scalars": scalars, **settings}
        if grid.scattered and not self.takes_scattered_points:
            raise InputError(
                f"The axis {grid.names[0]!r} only numbers scattered points, which the model {self.kind!r} cannot take. "
                "Use the default model on a fo.Mesh or the model 'kernel', or give the axis another name if the "
                "points lie in order along a line."
            )
        for name in ("in_channels", "out_channels", "modes", "width", "depth", "projection"):
            if np.min(self.settings.get(name, 1)) < 1:
                raise InputError(f"{name} must be at least 1, not {self.settings[name]}.")
        if self.settings.get("depth", 1) > MOST_LAYERS:
            raise InputError(f"depth must be at most {MOST_LAYERS}, not {self.settings['depth']}. 4 to 8 is usual.")

    @classmethod
    def basis_for(cls, axis: Axis) -> str:
        return default_basis(axis)

    @classmethod
    def preferences(cls, grid: Grid, usual: dict[str, Any]) -> dict[str, Any]:
        """Where its default recipe differs from the `usual` one, which is tuned for the plain FNO."""
        return {} if cls.takes_basis else {"basis": None}

    @classmethod
    def sized(
        cls, grid: Grid, in_channels: int, out_channels: int, scalars: int, seen: Seen | None = None, **size: Any
    ) -> Self:
        """The network that `fit` builds, where `size` is the recipe's modes, width, depth and basis."""
        if not cls.takes_basis and size.pop("basis", None):
            raise InputError(f"The model {cls.kind!r} has no basis to choose. Leave it out.")
        network = cls(grid, in_channels, out_channels, scalars=scalars, **size)
        if seen is not None:
            network.start_from(seen)
        return network

    def start_from(self, seen: Seen) -> None:
        """Adapt the first weights to the training data."""

    @classmethod
    def wants_position(cls, axis: Axis) -> bool:
        """Whether it gets a channel for the position along this axis, unless the recipe or the data says otherwise."""
        return not axis.periodic

    def forward(self, x: Tensor, scalars: Tensor | None = None, grid: Grid | None = None) -> Tensor:
        self.check(x, scalars)
        device, grid = x.device.type, self.grid if grid is None else grid
        if not torch.is_autocast_enabled(device) or x.dtype == torch.float64:
            return self.layers(x.to(self.output.weight.dtype), scalars, grid)
        with torch.autocast(device, enabled=False):  # one dtype throughout, as some layers work in place
            return self.layers(x.to(torch.get_autocast_dtype(device)), scalars, grid)

    def layers(self, x: Tensor, scalars: Tensor | None, grid: Grid) -> Tensor:
        """`forward`, in the dtype of `x`. The grid may have other numbers of points than `x`."""
        raise NotImplementedError

    def check(self, x: Tensor, scalars: Tensor | None) -> None:
        if x.ndim != self.grid.ndim + 2 or x.shape[-1] != self.in_channels:
            raise InputError(
                f"The input has shape {tuple(x.shape)}, but this network takes "
                f"(batch, {', '.join(self.grid.names)}, {self.in_channels}), with the channels last."
            )
        if (0 if scalars is None else scalars.shape[-1]) != self.scalars:
            raise InputError(f"This network was built with scalars={self.scalars}: pass that many for each sample.")

    def require_trainable(self, grid: Grid) -> None:
        """Refuse to train weights that this grid cannot tell apart."""
