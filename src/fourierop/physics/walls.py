"""Values held at "dirichlet" ends. docs/boundaries.md gives the method."""

import math
import numbers
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from fourierop.batch import Batch
from fourierop.errors import InputError, require_choice
from fourierop.grid import Grid
from fourierop.layers.constants import constant
from fourierop.physics import norms
from fourierop.physics.stencils import evaluate_often
from fourierop.schema import Schema
from fourierop.support import Support

LAYER = 0.3  # the share of the length over which a new model's network fades towards a wall


@dataclass(frozen=True)
class Wall:
    dim: int
    end: int  # 0 at the axis's start, 1 at its stop
    value: float | str  # a number, or the parameter or input field that holds it
    rank: int = 0  # where walls meet, those of the highest rank share the corner
    parts: tuple[float, ...] = ()  # a factor for each channel, where a real value holds a complex field
    boundary: str | None = None  # on a mesh its name, in place of `dim` and `end`

    def is_field(self, batch: Batch) -> bool:
        return self.value in batch.schema.fields

    def of(self, field: Tensor, grid: Grid) -> Tensor:
        return field if self.boundary else on_face(field, grid, self.dim, self.end)

    def given(self, batch: Batch) -> Tensor | float:
        """What it must hold, in a shape that broadcasts against an output. Of a schedule, the latest value counts."""
        values: Tensor | float
        if isinstance(self.value, str):
            values = batch.inputs[self.value][:, -1:].double()
            if batch.mask_of(values) is not None:  # masked cells may hold anything, which must not travel
                values = batch.masked(values, norms.mean(values, batch))
            values = self.of(values, batch.grid)
        else:
            values = self.value
        if not self.parts:
            return values
        parts = constant(batch.like.new_empty(0, dtype=torch.float64), np.array, self.parts)
        return values * parts.reshape(*[1] * (batch.grid.ndim + 2), -1)


Walls = tuple[Wall, ...]


def on_face(field: Tensor, grid: Grid, dim: int, end: int) -> Tensor:
    """A field's values at one end of an axis, extrapolated if no points lie there. The axis stays, with length 1."""
    axis, dim = grid.axes[dim], 2 + dim
    if field.shape[dim] == 1:
        return field
    if axis.stores(end):
        return field.narrow(dim, end * (axis.points - 1), 1)
    return evaluate_often(field, dim, axis, (axis.stop if end else axis.start,))


def declared(grid: Grid, schema: Schema, stated: Mapping[str, Any]) -> dict[str, Walls]:
    """Each output's walls from `Dataset.walls`: zero at every dirichlet end of a field, unless stated otherwise."""
    if schema.enclosure is not None:
        return _declared_on_meshes(grid, schema, stated)
    held = {name: [e for e in (0, 1) if axis.ends[e] == "dirichlet"] for name, axis in grid.items()}
    held = {name: ends for name, ends in held.items() if ends}
    fields = [name for name, variable in schema.outputs.items() if variable.support.whole]
    for name in stated:
        require_choice("output in walls", name, fields)
    if not held and any(value is not None for value in stated.values()):
        raise InputError("Wall values need an axis whose boundary is 'dirichlet'. Set that, or leave them out.")
    walls: dict[str, Walls] = dict.fromkeys(schema.outputs, ())
    for name in fields:
        by_axis = stated.get(name, 0.0)
        by_axis = by_axis if isinstance(by_axis, Mapping) else dict.fromkeys(held, by_axis)
        for axis in by_axis:
            require_choice("dirichlet axis", axis, held)
        walls[name] = tuple(
            _wall(grid, schema, name, (grid.index(axis), end), value)
            for axis, ends in held.items()
            for end, value in _each_end(by_axis.get(axis, 0.0), ends)
            if value is not None
        )
    return walls


def _declared_on_meshes(mesh: Grid, schema: Schema, stated: Mapping[str, Any]) -> dict[str, Walls]:
    """Nothing is held unless it is stated, by the boundary's name."""
    assert schema.enclosure is not None
    walls: dict[str, Walls] = dict.fromkeys(schema.outputs, ())
    for name, values in stated.items():
        require_choice("output on nodes", name, [k for k, v in schema.outputs.items() if v.support == Support((True,))])
        if not isinstance(values, Mapping):
            raise InputError(f"On a mesh, give each Dirichlet value by its boundary, as in --wall {name}:NAME=0.")
        for boundary in values:
            require_choice("boundary of the meshes", boundary, schema.enclosure.boundaries)
        held = {boundary: _each_end(value, [0])[0][1] for boundary, value in values.items() if value is not None}
        walls[name] = tuple(replace(_wall(mesh, schema, name, (0, 0), v), boundary=k) for k, v in held.items())
    return walls


def _each_end(values: Any, ends: list[int]) -> list[tuple[int, Any]]:
    values = list(values) if isinstance(values, list | tuple) else [values]
    if len(values) not in (1, 2):
        raise InputError(f"An axis has two ends, not {len(values)}. For each sample's own value, name a parameter.")
    return [(end, values[-end]) for end in ends]


def _wall(grid: Grid, schema: Schema, name: str, face: tuple[int, int], value: Any) -> Wall:
    output, source = schema.outputs[name], None
    if isinstance(value, str):
        sources = [each for each in schema.inputs if each not in schema.states or schema.history == 1]
        require_choice("parameter or input for a wall", value, sources)
        source = schema.inputs[value]
        if source.support.face not in (None, face):
            raise InputError(
                f"{value!r} sits on the face {source.support.face_name(grid)}, so it cannot hold another wall of "
                f"{name!r}. Give each end its own value, as in --wall {name}:{grid.names[face[0]]}={value},0."
            )
        if source.channels not in (1, output.channels) or source.complex > output.complex:
            raise InputError(f"{value!r} cannot hold the walls of {name!r}: their numbers of components differ.")
    elif isinstance(value, numbers.Real) and math.isfinite(value):
        value = float(value)
    else:
        raise InputError("A wall's value is a number, or the name of the parameter or input field that holds it.")
    real = output.complex and value != 0 and not (source and source.complex)
    return Wall(*face, value, parts=(1.0, 0.0) * max(1, output.components) * real)


def lift(walls: Walls, batch: Batch) -> Tensor | float:
    """The walls' values carried across the domain, in float64 and in a shape that broadcasts against the output."""
    first, grid = walls[0], batch.grid
    if not (isinstance(first.value, str) or first.parts) and all(wall.value == first.value for wall in walls):
        return first.value
    like = batch.like.new_empty(0, dtype=torch.float64)
    values = [wall.given(batch) for wall in walls]
    if batch.nodes:  # inverse distances, as on a grid
        nearness = 1 / _distances_on_mesh(walls, batch).double().clamp(min=1e-100)
        return sum(share * value for share, value in zip(nearness / nearness.sum(0), values, strict=True))
    if any(wall.is_field(batch) for wall in walls) and any(wall.dim != first.dim for wall in walls):
        smooth = _transfinite(walls, values, grid, like)
        values = [value + (smooth - wall.of(smooth, grid)) for wall, value in zip(walls, values, strict=True)]
    shares = constant(like, _shares, grid, walls)
    return sum(shares[number] * value for number, value in enumerate(values))


def _transfinite(walls: Walls, values: Sequence[Tensor | float], grid: Grid, like: Tensor) -> Tensor:
    """Coons's interpolation, axis by axis. It has no kink at corners, and is exact where the walls agree there."""
    total = like.new_zeros([1] * (grid.ndim + 3))
    for dim in sorted({wall.dim for wall in walls}):
        ends = [(wall, value) for wall, value in zip(walls, values, strict=True) if wall.dim == dim]
        missing = [value - wall.of(total, grid) for wall, value in ends]
        total = total + missing[0]
        if len(ends) == 2:
            total = total + constant(like, _along, grid, dim) * (missing[1] - missing[0])
    return total


def _along(grid: Grid, dim: int) -> np.ndarray:
    return grid.axes[dim].unit.reshape(-1, *[1] * (grid.ndim - dim))


def pin(walls: Walls, values: Tensor, batch: Batch, coordinates: Sequence[np.ndarray]) -> Tensor:
    """Restore the numbers on the walls after interpolation to these coordinates, which broadcast as the points do."""
    for wall in sorted(walls, key=lambda wall: wall.rank):
        if not wall.is_field(batch):
            axis = batch.grid.axes[wall.dim]
            on = np.abs(coordinates[wall.dim] - (axis.stop if wall.end else axis.start)) <= 1e-12 * axis.length
            held = torch.as_tensor(wall.given(batch), dtype=values.dtype, device=values.device)
            held = held.reshape(len(held), *[1] * (values.ndim - 2), -1) if held.ndim else held
            values = torch.where(torch.as_tensor(on[..., None], device=values.device), held, values)
    return values


def fade(grid: Grid, walls: Walls, layer: float = LAYER) -> np.ndarray:
    """(*points): zero on the walls, and near one away from them."""
    return np.prod(np.tanh(_distances(grid, walls) / layer), axis=0)


def fade_on_mesh(walls: Walls, batch: Batch, layer: float) -> Tensor:
    fading = (_distances_on_mesh(walls, batch) / layer).tanh().prod(dim=0) if walls else 1
    return fading * torch.ones_like(batch.nodes["volumes"])


def _distances_on_mesh(walls: Walls, batch: Batch) -> Tensor:
    return torch.stack([batch.nodes[f"distance:{wall.boundary}"] for wall in walls])


def _distances(grid: Grid, walls: Walls) -> np.ndarray:
    units = np.meshgrid(*(axis.unit for axis in grid), indexing="ij", sparse=True)
    each = [np.broadcast_to(np.abs(units[wall.dim] - wall.end), grid.shape) for wall in walls]
    return np.array(each).reshape(len(walls), *grid.shape)


def _shares(grid: Grid, walls: Walls) -> np.ndarray:
    """Inverse-distance weights, which stay bounded where two walls disagree at a corner."""
    distances = _distances(grid, walls)
    ranks = (distances == 0) * np.reshape([1 + wall.rank for wall in walls], (-1, *[1] * grid.ndim))
    with np.errstate(divide="ignore"):
        weights = np.where(ranks.any(axis=0), ranks == ranks.max(axis=0), 1 / distances)
    return (weights / weights.sum(axis=0))[:, None, None, ..., None]
