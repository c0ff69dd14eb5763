"""Scattered points and mesh nodes: a grid whose one axis numbers them, with their coordinates among the inputs."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from fourierop.data.dataset import Dataset, Trajectories
from fourierop.data.fields import Field
from fourierop.errors import InputError
from fourierop.grid import POINT, Axis, Grid
from fourierop.mesh.mesh import Mesh
from fourierop.schema import Schema, Variable

COORDINATES = ("x", "y", "z", "xy", "xyz", "coordinates", "coords", "nodes", "points", "pos", "position")


def coordinate_names(inputs: Iterable[str]) -> list[str]:
    """The inputs that say where each point is, going by their names."""
    return [name for name in inputs if name.rpartition("/")[2].lower() in COORDINATES]


def scattered(
    inputs: Mapping[str, Sequence[Any]],
    outputs: Mapping[str, Sequence[Any]],
    time: Any = None,
    params: Mapping[str, Any] | None = None,
) -> Dataset:
    """A `Dataset` on scattered points, which `fit` reads as clouds. Each field lists one (point[, component]) a sample.

    The coordinates are inputs called x, y and z, or one vector field such as xy. Points come in any order. Where
    their number differs between samples, the shorter samples are filled up and masked.
    """
    if not isinstance(inputs, Mapping) or not coordinate_names(inputs):
        raise InputError(f"Give the points' coordinates as inputs, each called one of {', '.join(COORDINATES)}.")
    given = [{name: [np.asarray(v) for v in values] for name, values in each.items()} for each in (inputs, outputs)]
    lead = coordinate_names(inputs)[0]
    counts = [len(np.atleast_1d(values)) for values in given[0][lead]]
    for name, arrays in [*given[0].items(), *given[1].items()]:
        if not arrays or len(arrays) != len(counts):
            raise InputError(
                f"{name!r} has {len(arrays)} samples and {lead!r} {len(counts)}. Give each one array a sample."
            )
        for sample, (values, count) in enumerate(zip(arrays, counts, strict=True)):
            if values.shape != (wanted := (count, *arrays[0].shape[1:])):
                raise InputError(
                    f"{name!r} has shape {values.shape} in sample {sample}, not {wanted}. "
                    "Give one array of shape (point,) or (point, component) for each sample."
                )
    most = max(counts)
    fields = ({name: np.stack([filled(v, 0, most) for v in arrays]) for name, arrays in each.items()} for each in given)
    mask = np.arange(most) < np.array(counts)[:, None]
    return Dataset(
        Grid(**{POINT: Axis(most)}), next(fields), next(fields), time, params, mask=None if mask.all() else mask
    )


def for_model(model: object, data: Dataset) -> Dataset:
    """As clouds, if the points are scattered and this kind of model, or the one with this schema, works on meshes."""
    wanted = model.enclosure and model.enclosure.coordinates if isinstance(model, Schema) else model in ("fno", "mesh")
    if not (wanted and isinstance(data, Dataset) and data.grid.scattered) or isinstance(data.grid, Mesh):
        return data
    if not (names := coordinate_names(data.inputs)):
        raise InputError(f"Give the points' coordinates as inputs, each called one of {', '.join(COORDINATES)}.")
    if any(data.schema.inputs[name].timing for name in names):
        raise InputError("A cloud's points cannot move in time. Use the model 'kernel'.")
    runs = range(len(data))
    inputs, outputs = (
        {name: [_own(data, field, variables[name], run) for run in runs] for name, field in fields.items()}
        for fields, variables in ((data.inputs, data.schema.inputs), (data.outputs, data.schema.outputs))
    )
    clouds = [Mesh(np.column_stack([inputs[name][run] for name in names])) for run in runs]
    more: dict[str, Any] = data.declarations() | {"labels": data.labels}
    if isinstance(data, Trajectories):
        states = {name: outputs.pop(name) for name in data.states}
        found: Dataset = Trajectories(clouds, states, data.time, data.params, inputs=inputs, outputs=outputs, **more)
    else:
        found = Dataset(clouds, inputs, outputs, data.time, data.params, **more)
    found.reading = data.reading
    return found


def _own(data: Dataset, field: Field, variable: Variable, run: int) -> np.ndarray:
    """A run's values without the filling."""
    values, mask = field[np.array([run])][0], data.mask_of(np.array([run]))
    return values if mask is None or not variable.support.ndim else values.compress(mask[0], int(bool(variable.timing)))


def holds_its_points(data: Dataset) -> bool:
    """Whether these runs lie on clouds, whose coordinates are also among the inputs."""
    names, first = coordinate_names(data.inputs), np.zeros(1, int)
    mesh = data.grids[data.grid_of[0]]
    if not (names and isinstance(mesh, Mesh) and mesh.cloud):
        return False
    given = np.concatenate([data.inputs[name][first][0].T.ravel() for name in names])
    return np.array_equal(given, mesh.stored_points.T.ravel())


def filled(values: np.ndarray, dim: int, points: int) -> np.ndarray:
    """Add zeros along `dim` up to this many points."""
    return np.pad(values, [(0, points - n if each == dim else 0) for each, n in enumerate(values.shape)])
