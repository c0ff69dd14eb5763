"""Where each row of a table belongs: its run, its frame and its point."""

import math
import re
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from fourierop.errors import InputError
from fourierop.io.formats.text.table import Table, number
from fourierop.io.patterns import natural_order
from fourierop.io.points import lines_of
from fourierop.io.stored import Stored

_SUMMARIES = {"total", "totals", "sum", "mean", "average", "min", "max"}


class Key(NamedTuple):
    """Each row's place along one axis, and the value at each place."""

    place: np.ndarray
    values: np.ndarray


def ranked(column: np.ndarray) -> Key:
    return Key(*pd.factorize(column, sort=True))


def snapped(column: np.ndarray, size: float, repeats: int = 1) -> Key:
    """Coordinates that differ only by rounding share a place, as all do that are close beside the domain's `size`.

    It is quicker if the column `repeats` itself, as where all frames list their points in one order.
    """
    if (
        repeats > 1
        and len(column) % repeats == 0
        and (column.reshape(repeats, -1) == column[: len(column) // repeats]).all()
    ):
        index, values = snapped(column[: len(column) // repeats], size)
        return Key(np.tile(index.astype(np.int32), repeats), values)
    index, values = ranked(column)
    if np.ptp(values) <= 1e-9 * size:
        return Key(np.zeros_like(index), values[:1])
    lines, line = lines_of(values, np.bincount(index))
    return Key(index if len(lines) == len(values) else line[index], lines)


def combined(*indices: np.ndarray) -> np.ndarray:
    """A number for each distinct combination, in the order in which they first occur."""
    index = np.zeros(len(indices[0]), np.int64)
    for each in indices:
        index = pd.factorize(index * (int(each.max()) + 1) + each)[0]
    return index


def runs(table: Table, column: int) -> Key:
    """In the table's order, or in that of their labels where the runs' rows are mixed."""
    cells = np.asarray(table.frame[column])
    starts = np.flatnonzero(np.append(True, cells[1:] != cells[:-1]))  # of stretches of rows with one label
    index, cells = pd.factorize(cells[starts], use_na_sentinel=False)
    labels = ["" if pd.isna(cell) else re.sub(r"^'(?=\s*[=+\-@])", "", str(cell).strip()) for cell in cells]
    labels = [unicodedata.normalize("NFC", label) for label in labels]
    for place, label in enumerate(labels):
        if not label or label.lower() in _SUMMARIES:
            line = table.frame.index[starts[np.argmax(index == place)]]
            raise InputError(f"Line {line} of {table} has the sample {label!r}. Label each row, and drop totals.")
    values = [None if label.isdecimal() else number(label) for label in labels]
    if all(
        label.isdecimal() or (isinstance(v, float) and v.is_integer()) for label, v in zip(labels, values, strict=True)
    ):
        labels = [label if value is None else f"{value:.0f}" for label, value in zip(labels, values, strict=True)]
    merged, names = pd.factorize(np.array(labels, object))
    index, lengths = merged[index], np.diff(starts, append=len(table.frame))
    if (np.diff(index) >= 0).all():
        return Key(index.repeat(lengths), names)
    numbers = [number(name) for name in names]
    keys: list = numbers if all(isinstance(each, float) for each in numbers) else list(map(natural_order, names))
    order = sorted(range(len(names)), key=keys.__getitem__)
    return Key(np.argsort(order)[index].repeat(lengths), names[order])


def frames(run: Key | None, time: np.ndarray) -> tuple[dict[str, Key], Stored]:
    """The time axis, unless each run has a single time, and the times, which may be each run's own."""
    shared = ranked(time)
    owner = run.place if run else np.zeros(len(time), np.int64)
    place, pairs = ranked(owner * len(shared.values) + shared.place)
    counts = np.bincount(pairs // len(shared.values))
    if counts.min() == counts.max():
        times = shared.values[pairs % len(shared.values)].reshape(len(counts), -1)
        if counts[0] == 1:
            return {}, Stored.of(times[:, 0], ("sample",))
        if len(shared.values) > counts[0]:
            return {"time": Key(place % counts[0], times[0])}, Stored.of(times, ("sample", "time"))
    return {"time": shared}, Stored.of(shared.values, ("time",))


@dataclass
class Lattice:
    """An array with one axis for each key, and each row's place in it."""

    keys: Mapping[str, Key]
    rows: int

    @property
    def axes(self) -> tuple[str, ...]:
        return tuple(self.keys)

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(len(key.values) for key in self.keys.values())

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @cached_property
    def places(self) -> np.ndarray:
        places = np.zeros(self.rows, np.int64)
        for key in self.keys.values():
            places *= len(key.values)
            places += key.place
        return places

    @cached_property
    def _in_order(self) -> bool:
        return self.size == self.rows and bool((self.places[1:] > self.places[:-1]).all())

    @cached_property
    def counts(self) -> np.ndarray:
        """Of the rows at each place."""
        return np.broadcast_to(1, self.size) if self._in_order else np.bincount(self.places, minlength=self.size)

    @cached_property
    def full(self) -> bool:
        return bool(self.counts.all())

    @cached_property
    def twice(self) -> np.ndarray:
        """The first rows that share a place."""
        if (self.size == self.rows and self.full) or self.counts.max() == 1:
            return np.arange(0)
        return np.flatnonzero(self.places == self.places[np.argmax(self.counts[self.places] > 1)])[:2]

    def filled(self, values: np.ndarray) -> np.ndarray:
        """The rows' values in place: NaN where there is no row, and the mean where there are several."""
        if not self._in_order:
            out = np.empty((self.size, *values.shape[1:]), values.dtype)
            if not self.full:
                out.fill(np.nan)
            if len(self.twice):
                out[self.places] = 0
                np.add.at(out, self.places, (values.T / self.counts[self.places]).T)
            else:
                out[self.places] = values
            values = out
        return values.reshape((*self.shape, *values.shape[1:]))


def forms(array: np.ndarray, axes: tuple[str, ...], absent: np.ndarray | None = None) -> list[Stored]:
    """An array without the axes along which it only repeats, as parameters and fixed fields do, and then with them."""
    space = tuple(i for i, axis in enumerate(axes) if axis not in ("sample", "time", "channel"))
    time = tuple(i for i, axis in enumerate(axes) if axis == "time")
    found = []
    for along in filter(None, dict.fromkeys([time + space, space, time])):
        start = array[tuple(slice(None if i in along else 1) for i in range(array.ndim))]
        if np.fmin.reduce(start, None) != np.fmax.reduce(start, None) and not np.isnan(start).all():
            continue  # which settles it for most arrays, without a pass over them
        value = array[tuple(slice(1 if i in along else None) for i in range(array.ndim))]
        value = np.fmin.reduce(array, along, keepdims=True) if np.isnan(value).any() else value
        same = (array == value) | np.isnan(value) if np.isnan(value).any() else array == value
        if absent is not None and along != time:
            same |= absent.reshape(absent.shape + (1,) * (array.ndim - absent.ndim))
        if same.all():
            found.append(Stored.of(value.squeeze(along), tuple(a for i, a in enumerate(axes) if i not in along)))
    return [*found, Stored.of(array, axes)]
