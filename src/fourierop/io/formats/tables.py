"""CSV in three layouts: one sample a row; a long table with one point a row; and one such table for each run."""

import math
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from fourierop.errors import InputError
from fourierop.grid import POINT
from fourierop.io.formats import cells, dimensions, natural_order
from fourierop.io.stored import Contents, Stored

# u_3, u3, u[3], u(3,4), u_3_4 and u_0.25: a field's name, then the point's indices or coordinates.
_POINT = r"-?\d+(?:\.\d+)?"
_COLUMN = re.compile(rf"(.*?)[_ .\[(@=]*({_POINT}(?:(?:_|, ?|\]\[){_POINT})*)[\])]?")
_FEWEST_POINTS = 4  # fewer numbered columns, such as p1 and p2, stay separate
_SUMMARIES = {"total", "totals", "sum", "mean", "average", "min", "max"}


def load(path: Path, space: Sequence[str]) -> Contents:
    table = cells.read(path)
    file = Contents("CSV")
    if table.header is None:
        try:
            values = np.stack([table.numbers(i) for i in range(len(table.columns))], axis=1)
        except InputError as error:
            raise InputError(f"{path} has no header, and holds {error}.") from None
        file.add(path.stem, Stored.of(values[:, 0] if values.shape[1] == 1 else values))
        file.bare = True
        return file
    if repeated := [name for name in table.header if name and table.header.count(name) > 1]:
        raise InputError(f"{path} has several columns called {repeated[0]!r}. Give each its own name.")
    columns = {name: i for i, name in enumerate(table.header) if name}
    axes: dict[str, str] = {}  # axis -> column
    for name in columns:
        axis = name if name in space else name.lower() if name.lower() in dimensions.SPATIAL else dimensions.role(name)
        if POINT in space and axis not in ("sample", "time", POINT):
            continue  # the coordinates of scattered points are fields like any other
        if axis and axis != "channel" and (axis not in axes or name in ("t", "time", "sample")):
            axes[axis] = name
    numbers = {}
    for name, i in columns.items():
        try:
            if name != axes.get("sample"):
                numbers[name] = table.numbers(i)
        except InputError as error:
            if name in axes.values():
                raise InputError(f"The column {name!r} of {path} holds {error}.") from None
            file.unusable[name] = str(error)
    keys = {axis: numbers[name] for axis, name in axes.items() if axis != "sample"}
    if "sample" in axes:
        keys["sample"] = _sample_numbers(table, columns[axes["sample"]])
    groups = _groups(list(columns))
    if POINT in space:
        keys[POINT], groups = _point_numbers(keys, len(table.lines)), {}
    if set(keys) - {"sample", "time"} and not groups:
        _long(file, table, keys, {name: v for name, v in numbers.items() if name not in axes.values()})
    else:
        _wide(file, table, keys, {name: v for name, v in numbers.items() if name != axes.get("time")}, groups)
    for name, value in table.notes.items():
        if name not in file.arrays and name not in file.unusable:
            file.add(name, Stored.of(value))
    return file


def _sample_numbers(table: cells.Table, column: int) -> np.ndarray:
    """Samples are ordered by their labels, as numbers where all are."""
    labels = [label.strip() for label in table.columns[column]]
    for label, line in zip(labels, table.lines, strict=True):
        if not label or label.lower() in _SUMMARIES:
            raise InputError(f"Line {line} of {table.path} has the sample {label!r}. Label each row, and drop totals.")
    try:
        return table.numbers(column)
    except InputError:
        rank = {label: i for i, label in enumerate(sorted(set(labels), key=natural_order))}
        return np.array([rank[label] for label in labels], np.float64)


def _point_numbers(keys: dict[str, np.ndarray], rows: int) -> np.ndarray:
    """Each row's place within its sample and time, by the column of point labels if there is one."""
    within = [keys.get(axis, np.zeros(rows)) for axis in ("time", "sample")]
    order = np.lexsort([keys.get(POINT, np.arange(rows)), *within])
    starts = np.append(True, np.diff(np.array(within)[:, order]).any(axis=0))
    numbers = np.empty(rows)
    numbers[order] = np.arange(rows) - np.maximum.accumulate(np.arange(rows) * starts)
    return numbers


def _groups(names: Sequence[str]) -> dict[str, dict[str, tuple[float, ...]]]:
    """For each field that is spread over columns, the point that each column holds."""
    groups: dict[str, dict[str, tuple[float, ...]]] = {}
    for name in names:
        if match := _COLUMN.fullmatch(name):
            groups.setdefault(match[1], {})[name] = tuple(map(float, re.findall(_POINT, match[2])))
    return {field: points for field, points in groups.items() if len(points) >= _FEWEST_POINTS}


class _Lattice:
    """Where each row belongs in an array with one axis for each key."""

    def __init__(self, table: cells.Table, keys: dict[str, np.ndarray]) -> None:
        self.axes = tuple(sorted(keys, key=lambda a: (a != "sample", a != "time", a if a in "xyz" else "~")))
        for axis, key in keys.items():
            if not np.isfinite(key).all():
                raise InputError(f"Line {table.lines[np.isfinite(key).argmin()]} of {table.path} has no {axis}.")
        found = [np.unique(keys[axis], return_inverse=True) for axis in self.axes]
        self.values = {axis: values for axis, (values, _) in zip(self.axes, found, strict=True)}
        self.shape = tuple(len(values) for values in self.values.values())
        if math.prod(self.shape) > 4 * len(table.lines):
            sizes = ", ".join(f"{n} of {axis}" for axis, n in zip(self.axes, self.shape, strict=True))
            raise InputError(
                f"The {len(table.lines)} rows of {table.path} do not fill a grid: their distinct values are {sizes}. "
                "Interpolate all samples to the same points and times."
            )
        self.places = np.ravel_multi_index([index for _, index in found], self.shape)
        order = np.argsort(self.places, kind="stable")
        if len(twice := np.flatnonzero(np.diff(self.places[order]) == 0)):
            first, second = (table.lines[order[twice[0] + i]] for i in (0, 1))
            raise InputError(
                f"Lines {first} and {second} of {table.path} have the same {', '.join(self.axes)}. Remove one, or add "
                "a column that tells them apart: call it sample, t, x, y or z, or name a coordinate in --axes."
            )

    def filled(self, values: np.ndarray) -> np.ndarray:
        """The rows' values in place, with NaN where there is no row."""
        out = np.full((math.prod(self.shape), *values.shape[1:]), np.nan)
        out[self.places] = values
        return out.reshape(*self.shape, *values.shape[1:])

    def stored(self, values: np.ndarray) -> Stored:
        """A column without the axes along which it only repeats: parameters and fixed fields fill every row."""
        array, present = self.filled(values), self.filled(np.ones(len(values))) == 1
        points = tuple(i for i, axis in enumerate(self.axes) if axis != "sample")
        frames = tuple(i for i, axis in enumerate(self.axes) if axis == "time")
        for along in (points, frames):
            low, high = np.fmin.reduce(array, along, keepdims=True), np.fmax.reduce(array, along, keepdims=True)
            same = ((array == low) | np.isnan(low) | (~present & (along == points))) & ((low == high) | np.isnan(low))
            if along and same.all():
                return Stored.of(low.squeeze(along), tuple(a for i, a in enumerate(self.axes) if i not in along))
        return Stored.of(array, self.axes)


def _lattice(file: Contents, table: cells.Table, keys: dict[str, np.ndarray]) -> _Lattice:
    """Also stores the coordinates and the times, which may be one for each sample or each sample's own frames."""
    time = keys.get("time")
    if time is not None:
        pairs, place = np.unique([keys.get("sample", np.zeros(len(time))), time], axis=1, return_inverse=True)
        _, first, counts = np.unique(pairs[0], return_index=True, return_counts=True)
        if np.isfinite(pairs).all() and counts.min() == counts.max():
            times = pairs[1].reshape(len(counts), -1)
            if counts[0] == 1:
                file.add("t", Stored.of(times[:, 0], ("sample",)))
                keys = {axis: key for axis, key in keys.items() if axis != "time"}
            elif (times != times[0]).any():
                file.add("t", Stored.of(times, ("sample", "time")))
                keys = keys | {"time": (place.ravel() - np.repeat(first, counts)[place.ravel()]).astype(np.float64)}
    lattice = _Lattice(table, keys)
    for axis, values in lattice.values.items():
        if axis != "sample" and not (axis == "time" and "t" in file.arrays):
            file.add("t" if axis == "time" else axis, Stored.of(values, (axis,)))
    return lattice


def _long(file: Contents, table: cells.Table, keys: dict[str, np.ndarray], columns: dict[str, np.ndarray]) -> None:
    # Exports of a plane or a line often keep the other coordinates as constant columns.
    keys = {axis: key for axis, key in keys.items() if axis in ("sample", "time") or (key != key[0]).any()}
    if not set(keys) - {"sample", "time"}:
        raise InputError(f"{table.path} holds a single point. It may be cut short: export it again.")
    lattice = _lattice(file, table, keys)
    file.format, file.named_axes = "CSV, one point a row", True
    for name, values in columns.items():
        file.add(name, lattice.stored(values))
    if POINT in keys and "mask" not in columns and math.prod(lattice.shape) > len(table.lines):
        file.add("mask", Stored.of(lattice.filled(np.ones(len(table.lines))) == 1, lattice.axes))
        file.declared["mask"] = "mask"


def _wide(
    file: Contents,
    table: cells.Table,
    keys: dict[str, np.ndarray],
    columns: dict[str, np.ndarray],
    groups: dict[str, dict[str, tuple[float, ...]]],
) -> None:
    rows = np.arange(len(table.lines), dtype=np.float64)
    lattice = _lattice(file, table, {"sample": keys.get("sample", rows)} | {a: keys[a] for a in keys if a == "time"})
    file.format = "CSV, one sample a row"
    for field, points in groups.items():
        name = table.path.stem if field in ("", "x", "col") and len(groups) == 1 else field
        file.bare = name != field and len(points) == len(columns)
        if faults := [file.unusable.pop(column) for column in points if column in file.unusable]:
            file.unusable[name] = faults[0]
        else:
            values = _spread(file, name, points, columns)
            axes = (*lattice.axes, *"xyzw"[: values.ndim - 1])
            array = lattice.filled(values)
            if "time" in axes and (array == array[:, :1]).all():
                array, axes = array[:, 0], tuple(axis for axis in axes if axis != "time")
            file.add(name, Stored.of(array, axes))
    for name, values in columns.items():
        if not any(name in points for points in groups.values()):
            # With no fields and no sample column, the rows may as well be the points of one run.
            file.add(name, lattice.stored(values) if groups or "sample" in keys else Stored.of(values))


def _spread(
    file: Contents, name: str, points: dict[str, tuple[float, ...]], columns: dict[str, np.ndarray]
) -> np.ndarray:
    """A field's columns as (row, *points). Labels that are not whole numbers are coordinates."""
    labels = [np.unique(each) for each in zip(*points.values(), strict=False)]
    shape = tuple(map(len, labels))
    whole = [bool((each == np.round(each)).all()) for each in labels]
    gaps = any(is_whole and len(set(np.diff(each))) > 1 for is_whole, each in zip(whole, labels, strict=True))
    if gaps or len(set(points.values())) != len(points) or len(points) != math.prod(shape) or len(shape) > 4:
        raise InputError(f"The columns of {name!r}, from {next(iter(points))}, skip or repeat a point. Give each once.")
    for axis, is_whole, each in zip("xyzw", whole, labels, strict=False):
        if not is_whole:
            file.add(axis, Stored.of(each, (axis,)))
    return np.stack([columns[column] for column in sorted(points, key=points.__getitem__)], 1).reshape(-1, *shape)
