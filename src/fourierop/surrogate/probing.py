"""An output on another grid or at given points, with its Dirichlet values kept."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from fourierop.batch import Batch
from fourierop.grid import Grid
from fourierop.mesh.geometry import indices
from fourierop.mesh.locating import interpolation
from fourierop.mesh.mesh import Mesh
from fourierop.physics.resampling import coordinates, resample
from fourierop.physics.walls import Walls, pin
from fourierop.schema import Variable
from fourierop.support import CELLS, Support


def moved(
    variable: Variable, values: Tensor, batch: Batch, domain: Grid, at: Any, walls: Walls
) -> tuple[Variable, Tensor]:
    """The values `at` those places or else on their own, and the variable that they then are.

    One that lacks axes ignores the places along those.
    """
    if isinstance(domain, Mesh):
        return variable, _on_mesh(variable.support, values, domain, at)
    if at is None:
        return variable, values
    lines, support = coordinates(batch.grid, at), variable.support
    if (own := support.grid(batch.grid)) is None:
        return variable, values
    target = support.grid(at) if isinstance(at, Grid) else np.stack(support.own(lines), axis=1)
    found = resample(values.reshape(-1, *own.shape, values.shape[-1]), own, target).unflatten(0, values.shape[:2])
    found = pin(walls, found, batch, at.mesh() if walls and isinstance(at, Grid) else lines)
    return replace(variable, support=Support((True,) * (found.ndim - 3))), found


def _on_mesh(support: Support, values: Tensor, mesh: Mesh, at: Any) -> Tensor:
    if not support.ndim:
        return values
    if values.shape[2] != mesh.count(support.part) or support.part:
        values = values[:, :, torch.as_tensor(indices(mesh, support.part), device=values.device)]
    if at is None or support.part not in (None, CELLS):  # a boundary holds no inner points
        return values
    weights = interpolation(mesh, at.points if isinstance(at, Mesh) else at, support.part).tocoo()
    rows, columns = (
        torch.as_tensor(each, dtype=torch.int64, device=values.device) for each in (weights.row, weights.col)
    )
    terms = values[:, :, columns] * values.new_tensor(weights.data)[:, None]
    return values.new_zeros(*values.shape[:2], weights.shape[0], values.shape[3]).index_add(2, rows, terms)
