"""An output on another grid or at given points, with its Dirichlet values kept."""

from dataclasses import replace
from typing import Any

import numpy as np
from torch import Tensor

from fourierop.batch import Batch
from fourierop.grid import Grid
from fourierop.physics.resampling import coordinates, resample
from fourierop.physics.walls import Walls, pin
from fourierop.schema import Variable
from fourierop.support import Support


def moved(variable: Variable, values: Tensor, batch: Batch, at: Any, walls: Walls) -> tuple[Variable, Tensor]:
    """The values there, and the variable that they then are. One that lacks axes ignores the places along those."""
    lines, support = coordinates(batch.grid, at), variable.support
    if (own := support.grid(batch.grid)) is None:
        return variable, values
    target = support.grid(at) if isinstance(at, Grid) else np.stack(support.own(lines), axis=1)
    found = resample(values.reshape(-1, *own.shape, values.shape[-1]), own, target).unflatten(0, values.shape[:2])
    found = pin(walls, found, batch, at.mesh() if walls and isinstance(at, Grid) else lines)
    return replace(variable, support=Support((True,) * (found.ndim - 3))), found
