"""What `predict` and `rollout` share: the points at which they answer, and the file that they write."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from fourierop.cli import options
from fourierop.data.dataset import Dataset
from fourierop.errors import InputError
from fourierop.grid import Grid
from fourierop.io.writing import write_arrays
from fourierop.memory import require_memory
from fourierop.schema import Schema


def places(data: Dataset, points: str | None, at: list[str] | None, frames: int) -> Grid | np.ndarray | None:
    """The grid of `--points`, or the (point, axis) of `--at`."""
    if points and at:
        raise InputError("Give --points or --at, not both.")
    if points:
        grid: Grid = options.resized(data.grid, points)
        require_memory("The result", 8 * data.samples * frames * grid.size, "Ask for fewer --points.")
        return grid
    if not at:
        return None
    try:
        rows = np.vstack([_rows(Path(text)) if Path(text).is_file() else text.split(",") for text in at])
        return rows.astype(float).reshape(len(rows), data.grid.ndim)
    except (ValueError, EOFError) as error:
        raise InputError(
            f"--at takes one number for each axis, as in {','.join(data.grid.names).upper()}, or a file that exists "
            "and holds one such point a row, with no header."
        ) from error


def _rows(path: Path) -> Any:
    rows = np.load(path) if path.suffix == ".npy" else np.loadtxt(path, delimiter=",", ndmin=2, encoding="utf-8-sig")
    return np.asarray(rows, float).reshape(len(rows), -1)


def write(
    out: Path, fields: Mapping[str, np.ndarray], schema: Schema, where: Grid | np.ndarray, times: Any, framed: bool
) -> str:
    """Write a model's answers with their coordinates and times, and say what was written."""
    coordinates = {name: axis.nodes for name, axis in where.items()} if isinstance(where, Grid) else {"points": where}
    if times is not None and np.ndim(times) == 2 and (times == times[0]).all():
        times = times[0]
    coordinates |= {} if times is None else {"t": times}
    if coordinates.keys() & fields.keys():  # as with neuraloperator's output y; `read` knows this spelling too
        coordinates = {f"{name}-coordinate": values for name, values in coordinates.items()}
    write_arrays(out, coordinates | dict(fields))

    def axes(name: str) -> str:
        variable = schema.outputs.get(name) or schema.outputs[name.rpartition("_")[0]]  # else one of its bounds
        space = variable.support.own(where.names) if isinstance(where, Grid) else ("point",)[: variable.support.ndim]
        return ", ".join(["sample", *["time"] * framed, *space, *["channel"] * bool(variable.components)])

    return f"Wrote {out}: {'; '.join(f'{name} {values.shape} as ({axes(name)})' for name, values in fields.items())}."
