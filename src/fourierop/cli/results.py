"""What `predict` and `rollout` share: the points at which they answer, and the files that they write."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from fourierop.cli import options
from fourierop.data.dataset import Dataset
from fourierop.errors import InputError
from fourierop.grid import POINT, Grid
from fourierop.io.formats import open_files
from fourierop.io.writers.runs import Array, Probes, Runs, grids_of
from fourierop.io.writing import planned, write_files
from fourierop.memory import require_memory
from fourierop.mesh.mesh import Mesh
from fourierop.schema import Schema


def places(data: Dataset, points: str | None, at: list[str] | None, frames: int) -> Grid | np.ndarray | None:
    """The grid of `--points`, or the (point, axis) of `--at`."""
    if points and at:
        raise InputError("Give --points or --at, not both.")
    if points and isinstance(data.grid, Mesh):
        raise InputError("--points sets the size of a grid, and these runs lie on meshes. Give points with --at.")
    if points:
        grid: Grid = options.resized(data.grid, points)
        require_memory("The result", 8 * data.samples * frames * grid.size, "Ask for fewer --points.")
        return grid
    if not at:
        return None
    try:
        rows = np.vstack([_rows(Path(text)) if Path(text).is_file() else text.split(",") for text in at])
        return rows.astype(float).reshape(len(rows), len(_axes(data.grid, rows)))
    except (ValueError, EOFError) as error:
        raise InputError(
            f"--at takes one number for each axis, as in {','.join(_axes(data.grid)).upper()}, or a file that exists "
            "and holds one such point a row, with no header."
        ) from error


def _rows(path: Path) -> Any:
    rows = np.load(path) if path.suffix == ".npy" else np.loadtxt(path, delimiter=",", ndmin=2, encoding="utf-8-sig")
    return np.asarray(rows, float).reshape(len(rows), -1)


def _axes(grid: Grid, rows: np.ndarray | None = None) -> Sequence[str]:
    """The coordinates of a point. On a flat mesh, the constant one may be given or left out."""
    if not isinstance(grid, Mesh):
        return grid.names
    stored = "xyz"[: grid.stored_points.shape[1]]
    if rows is not None and rows.shape[1] == len(stored):
        return stored
    return [stored[axis] for axis in np.sort(np.argsort(-np.ptp(grid.stored_points, axis=0))[: grid.dimension])]


def answers(
    fields: Mapping[str, np.ndarray | list[np.ndarray]],
    schema: Schema,
    data: Dataset,
    where: Grid | np.ndarray | None,
    times: np.ndarray | None,
    framed: bool,
) -> Runs:
    """A model's outputs and their bands, with the coordinates, labels and units that belong to them."""
    arrays, units = {}, {**data.schema.units, **schema.units}
    for name, values in fields.items():
        output = name if name in schema.outputs else name.rpartition("_")[0]  # else one of its bounds
        variable = replace(schema.outputs[output], timing="frames" if framed else None)
        axes, face = data.axes_of(variable), variable.support.face_name(data.grid)
        if isinstance(where, np.ndarray) and Array(values, axes).space:
            axes, face = ("sample", *["time"] * framed, POINT, *["channel"] * bool(variable.components)), None
        arrays[name] = Array(values, axes, "outputs" if name == output else "", face)
        units |= {name: units[output]} if output in units else {}
    domain = Probes(where, _axes(data.grid, where)) if isinstance(where, np.ndarray) else where
    units = {name: unit for name, unit in units.items() if name in arrays or name not in schema.inputs}
    labels = [] if data.labels is None else data.labels.tolist()
    return Runs(grids_of(data) if domain is None else [domain] * len(data), arrays, times, data.mask, labels, units)


def write(runs: Runs, out: Path, overwrite: bool, data: Sequence[Path] = (), others: Sequence[Path] = ()) -> str:
    """Write the files, and say what they hold. None may be among the `data` files or the `others` that were read."""
    files = planned(runs, out)
    paths = [path for path, _ in files]
    sources = [*others, *(Path(file.path) for file in open_files(data))] if any(map(Path.exists, paths)) else []
    known = {_identity(path): [path] for path in sources if path.exists()}
    for path in paths:
        options.require_writable(path, overwrite, known.get(_identity(path), []) if path.exists() else [])
    write_files(files)

    def held(name: str, array: Array) -> str:
        shape = "" if isinstance(array.values, list) else f" {array.values.shape}"
        return f"{name}{f' [{runs.units[name]}]' if name in runs.units else ''}{shape} as ({', '.join(array.axes)})"

    listed = ", ".join(map(str, paths)) if len(paths) < 5 else f"{len(paths)} files, {paths[0]} to {paths[-1]}"
    return f"Wrote {listed}: {'; '.join(held(*each) for each in runs.arrays.items())}."


def _identity(path: Path) -> tuple[int, int]:
    found = path.stat()
    return found.st_dev, found.st_ino
