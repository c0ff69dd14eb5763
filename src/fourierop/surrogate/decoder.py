"""From standardised channels to an output on its own support, which meets its constraints."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from fourierop.batch import Batch
from fourierop.grid import Grid
from fourierop.layers.constants import constant
from fourierop.physics.envelope import Envelope, variables
from fourierop.physics.walls import LAYER, Walls, fade, fade_on_mesh, lift, on_face
from fourierop.support import Support
from fourierop.surrogate.scale import TINY, Scale


@dataclass(frozen=True)
class Decoder:
    """One output: base + size × (linear part + gain × envelope × network), where the base holds the walls' values.

    That sum is the output's logarithm if it is `logged`. `scale` stays the physical one, in which errors are judged.
    """

    scale: Scale
    walls: Walls = ()
    envelope: str | None = None  # replaces the fade towards the walls
    gain: float = 1.0  # the size of what the network has left to learn
    persistent: bool = False  # a time stepper that starts from its last frame
    conserved: bool = False
    layer: float = LAYER
    extreme: tuple[str, int] | None = (
        None  # for a number that is a field's greatest or least value: the field, and 1 or −1
    )
    positive: bool = False
    logged: Scale | None = None

    @property
    def working(self) -> Scale:
        """The scale that the model's parts work in."""
        return self.logged or self.scale

    def base(self, batch: Batch) -> Tensor | float:
        if self.walls:
            return lift(self.walls, batch)
        offset = self.scale.offset
        return offset[0] if len(offset) == 1 else self.scale.offsets(batch.like.new_empty(0, dtype=torch.float64))

    def factor(self, batch: Batch, envelope: Envelope | None, like: Tensor) -> Tensor | float:
        """What multiplies the network's output."""
        if envelope is not None:
            return self.gain * envelope(variables(batch)).to(like.dtype)
        return self._fade(batch, like, self.gain) if self.walls else self.gain

    def _fade(self, batch: Batch, like: Tensor, gain: float = 1.0) -> Tensor:
        if batch.nodes:
            return gain * fade_on_mesh(self.walls, batch, self.layer).to(like.dtype)
        return constant(like, _fade, batch.grid, self.walls, self.layer, gain)

    def summed(self, standard: Tensor, base: Tensor | float, latest: Tensor | None, batch: Batch) -> Tensor:
        """The output, or its logarithm, before its sign is kept.

        `standard` has the dtype that the result should have, and `latest` is a state's last frame.
        """
        base = base.to(standard.dtype) if isinstance(base, Tensor) else base
        latest = None if latest is None else self.working.transformed(latest.to(standard.dtype))
        if logged := self.logged:
            base = logged.transformed(base + torch.zeros_like(standard)) if self.walls else logged.offsets(standard)
        values = standard * self.working.sizes(standard)
        if latest is not None and self.persistent:
            values = values + (latest - base)
        if self.walls:
            values = values * (self._fade(batch, values) > 0)
        if isinstance(base, Tensor) or base:
            values = values + base
        if latest is not None and self.conserved and not logged:
            values = self._with_integral_of(latest, values, batch)
        return batch.masked(values)

    def physical(
        self, summed: Tensor, base: Tensor | float, latest: Tensor | None, batch: Batch, learning: bool
    ) -> Tensor:
        """In `learning`, a value that is raised to zero keeps its gradient, or it could never return."""
        if not self.positive:
            return summed
        logarithm = self.working.logarithm
        values = summed if logarithm is None else logarithm.inverse(summed)
        values = values - values.detach().clamp(max=0) if learning else values.clamp(min=0)
        inside = self._fade(batch, values) > 0 if self.walls else None
        if inside is not None:
            values = torch.where(inside, values, base.to(values.dtype) if isinstance(base, Tensor) else base)
        values = batch.masked(values)
        if latest is not None and self.conserved:  # by a factor, as a term could make a value negative
            free, nowhere = values if inside is None else values * inside, Support.nowhere(batch.grid)
            lost = head(nowhere, latest.to(values.dtype) - values, batch)
            share = head(nowhere, free, batch) + TINY * self.scale.sizes(values)
            values = values + free * (lost / share.clamp(min=torch.finfo(values.dtype).tiny)).clamp(min=-1)
        return values

    def rate(self, values: Tensor) -> Tensor:
        """The change of these values in standard units, for a unit change of what the model's parts give."""
        if (logarithm := self.working.logarithm) is None:
            return torch.ones_like(values)
        return (values + logarithm.shift * logarithm.unit) / self.scale.sizes(values) * self.working.sizes(values)

    def _with_integral_of(self, latest: Tensor, values: Tensor, batch: Batch) -> Tensor:
        room = batch.masked(self._fade(batch, values))
        lost, nowhere = latest - values, Support.nowhere(batch.grid)
        return values + room * (head(nowhere, lost, batch) / head(nowhere, room, batch).clamp(min=1e-30))


def extreme(batch: Batch, field: str, sign: int) -> Tensor:
    """An output's greatest value, or with −1 its least, in the shape of a number."""
    values = sign * batch.outputs[field]
    if (counted := batch.on(field).counted(values)) is not None:
        values = torch.where(counted, values, -torch.inf)
    return sign * values.amax(tuple(range(2, values.ndim)), keepdim=True)


def head(support: Support, values: Tensor, batch: Batch) -> Tensor:
    """From the whole domain to a support: the values on its face, and their mean along any other axis that it lacks."""
    if support.whole:
        return values
    grid, weights = (
        batch.grid,
        batch.nodes["volumes"].to(values.dtype) if batch.nodes else constant(values, _weights, batch.grid),
    )
    values, weights = batch.masked(values), batch.masked(weights)
    if support.face:
        values, weights = on_face(values, grid, *support.face), weights.narrow(2 + support.face[0], -support.face[1], 1)
    lacks = tuple(dim for dim, on in enumerate(support.along, 2) if not on)
    return (weights * values).sum(lacks, True) / weights.sum(lacks, True).clamp(min=1e-30)


def _weights(grid: Grid) -> np.ndarray:
    return grid.weights()[None, None, ..., None]


def _fade(grid: Grid, walls: Walls, layer: float, gain: float) -> np.ndarray:
    return gain * fade(grid, walls, layer)[None, None, ..., None]
