"""Find a file's coordinates, and make grid axes of them."""

import math
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from fourierop.errors import InputError
from fourierop.grid import POINT, Axis, Grid
from fourierop.io.stored import Contents, Stored

TIME_NAMES = ("t", "time", "times", "tt", "t-coordinate", "Time")
_LARGEST = 1 << 25  # values; a larger array is a field, whatever its name
_TOLERANCE = 2e-3  # of a step: files round their coordinates


def time_name(files: Sequence[Contents], taken: Collection[str]) -> str | None:
    """The array that holds the files' times, going by its name."""
    names = [*(file.coordinates["time"] for file in files if "time" in file.coordinates), *TIME_NAMES]
    found = ((name, stored) for name in names if name not in taken for file in files if (stored := file.find(name)))
    return next((name for name, stored in found if sum(n > 1 for n in stored.shape) <= 2), None)


def coordinate_array(file: Contents, axis: str, taken: Collection[str]) -> Stored | None:
    names = (file.coordinates.get(axis, axis), f"{axis}-coordinate", axis.upper())
    found = (stored for name in names if name not in taken and (stored := file.find(name)))
    return next(filter(may_locate, found), None)


def may_locate(stored: Stored) -> bool:
    return 1 < stored.size <= _LARGEST and stored.dtype.kind in "fiu"


def lines(stored: Stored) -> tuple[np.ndarray, int] | None:
    """The distinct lines of coordinates in an array, and the axis that they run along; None if it is a field.

    A vector, a mesh and a copy for each sample all give one line.
    """
    values = stored.load().astype(np.float64)
    for axis in reversed(range(values.ndim)):
        rows = np.moveaxis(values, axis, -1).reshape(-1, values.shape[axis])
        if rows.shape[1] > 1 and (len(rows) == 1 or (np.diff(rows) > 0).all() or (np.diff(rows) < 0).all()):
            return (rows[:1] if len(rows) == 1 or all(same(row, rows[0]) for row in rows[1:]) else rows), axis
    return None


def mesh_order(file: Contents, names: Sequence[str], taken: Collection[str]) -> dict[str, int]:
    """These axes with their lengths, in the order that the file's meshes show; empty if it has no such meshes."""
    meshes = {name: coordinate_array(file, name, taken) for name in names}
    found = {name: lines(mesh) for name, mesh in meshes.items() if mesh and mesh.rank >= len(names) > 1}
    places = {each[1]: (name, each[0].shape[1]) for name, each in found.items() if each}
    return dict(places[place] for place in sorted(places)) if len(places) == len(names) else {}


def same(x: np.ndarray, y: np.ndarray) -> bool:
    return x.shape == y.shape and bool(np.abs(x - y).max() <= _TOLERANCE * np.abs(np.diff(x)).min())


def axis_through(x: np.ndarray, boundary: Any, placement: str | None) -> Axis:
    """The axis through increasing coordinates. Round numbers show where the domain ends if they stop short of it."""
    before, after = x[1] - x[0], x[-1] - x[-2]
    step = (x[-1] - x[0]) / (len(x) - 1)
    if _is_even(x):
        before = after = step
    options = {
        "ends": (x[0], x[-1]),
        "left": (x[0], x[-1] + step),
        "centres": (x[0] - before / 2, x[-1] + after / 2),
    }
    decade = 10.0 ** math.floor(math.log10(len(x) * step * 1.001) - 1)
    rounded = {kind: [_rounded(end, decade, step) for end in ends] for kind, ends in options.items()}
    is_round = {kind: None not in ends for kind, ends in rounded.items()}
    if placement is None:
        if rounded["centres"][0] == 0 or (is_round["centres"] and not is_round["ends"] and not is_round["left"]):
            placement = "centres"
        elif boundary == "periodic" or (boundary == "free" and is_round["left"] and not is_round["ends"]):
            placement = "left"
        else:
            placement = "ends"
    pairs = zip(options[placement], rounded[placement], strict=True)
    start, stop = (end if near is None else near for end, near in pairs)
    return Axis.at(np.clip(x, start, stop), boundary, (start, stop))


def _is_even(x: np.ndarray) -> bool:
    return same(np.linspace(x[0], x[-1], len(x)), x)


def _rounded(value: float, decade: float, step: float) -> float | None:
    """The round number, or multiple of π/2, that `value` stands for."""
    nearby = (float(f"{round(value / decade) * decade:.12g}"), round(value / (math.pi / 2)) * math.pi / 2)
    return next((near + 0.0 for near in nearby if abs(near - value) < _TOLERANCE * step / 4), None)


def spans(x: np.ndarray, extent: Sequence[float]) -> bool:
    """Whether the points lie in this domain and come within a step of both its ends."""
    gaps = np.array([(x[0] - extent[0]) / (x[1] - x[0]), (extent[1] - x[-1]) / (x[-1] - x[-2])])
    return bool(((gaps > -_TOLERANCE) & (gaps < (1.01 if _is_even(x) else 2))).all())


def rescaled(axis: Axis, extent: tuple[float, float]) -> Axis:
    """The same points, as fractions of the length, on another domain."""
    start, stop = extent
    nodes = None if axis.even else tuple(np.clip(start + (stop - start) * axis.unit, start, stop))
    return replace(axis, start=start, stop=stop, coordinates=nodes)


def scaled(grid: Grid, name: str, factor: float) -> Grid:
    """The grid with one axis in another unit."""
    axis = grid[name]
    return Grid(**dict(grid.items()) | {name: rescaled(axis, (axis.start * factor, axis.stop * factor))})


def strided(name: str, axis: Axis, step: int) -> Axis:
    """Every `step`th point, on the same domain."""
    if step == 1:
        return axis
    if step >= axis.points:
        raise InputError(f"--stride {step} leaves one of the {axis.points} points of axis {name!r}: use a smaller one.")
    if name == POINT:
        return replace(axis, points=-(-axis.points // step))
    gaps = axis.points - (axis.placement == "ends")
    drops_wall = axis.placement == "ends" and axis.ends[1] != "free"
    if axis.even and gaps % step and (axis.periodic or drops_wall):
        fitting = ", ".join(str(n) for n in range(1, min(gaps // 2, 32) + 1) if gaps % n == 0)
        harm = "leaves uneven points" if axis.periodic else "drops the point on the wall"
        raise InputError(f"--stride {step} {harm} on axis {name!r} ({axis.points} points). These fit: {fitting}.")
    return Axis.at(axis.nodes[::step], axis.boundary, (axis.start, axis.stop))
