"""Tables with one point a row, as grids where the points form a lattice and as lists otherwise."""

import math
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from fourierop.errors import InputError
from fourierop.grid import POINT
from fourierop.io.formats import dimensions
from fourierop.io.formats.text import headings, rows
from fourierop.io.formats.text.columns import NODE, Columns
from fourierop.io.formats.text.filling import (
    SPARSEST,
    labelled,
    no_positions,
    one_unit,
    put,
    put_axis,
    put_texts,
    require_dense,
    require_once,
    timed,
    values_of,
)
from fourierop.io.formats.text.rows import Key, Lattice
from fourierop.io.stored import Contents, Stored


@dataclass
class _Field:
    """Values with an axis of rows first, and then these `axes`."""

    name: str
    values: np.ndarray
    axes: tuple[str, ...]
    unit: str
    listed: bool = True


def of_points(file: Contents, columns: Columns, as_listed: bool) -> Contents:
    """With `as_listed`, the points stay a list even if they form a lattice."""
    table = columns.table
    if file.format == "CSV":
        file.format = headings.program([each.name for each in columns.headings[:50]])
    seams = file.format in ("COMSOL", "ParaView", "Fluent")
    file.format, file.named_axes = f"{file.format}, one point a row", True
    keys = labelled(file, columns)
    fields = _with_vectors(file, _plain_fields(file, columns, keys) + _swept_fields(file, columns), seams)
    places = {
        axis: columns.key(axis) for axis in columns.axes if axis != "sample" and (axis != NODE or not columns.space)
    }
    if NODE in columns.axes and columns.space and table.frame[columns.axes[NODE]].dtype.kind in "fiu":
        places[NODE] = columns.key(NODE)
    if _Rows(columns, table.lines, places, fields, as_listed, seams).fill(file, keys):
        return file
    run = keys["sample"]
    for number, own in enumerate(
        np.split(np.argsort(run.place, kind="stable"), np.cumsum(np.bincount(run.place))[:-1])
    ):
        section = replace(
            file,
            arrays=dict(file.arrays),
            labels=[run.values[number]],
            texts={name: texts[number : number + 1] for name, texts in file.texts.items()},
            unlisted={},
            forms={},
            coordinates={},
            units=dict(file.units),
            sections=[],
        )
        section.arrays.pop("t", None)
        parts = [replace(field, values=field.values[own]) for field in fields]
        _Rows(columns, table.lines[own], {a: x[own] for a, x in places.items()}, parts, as_listed, seams).fill(
            section, {}
        )
        file.sections.append(section)
    file.arrays = dict(file.sections[0].arrays)
    return file


def _plain_fields(file: Contents, columns: Columns, keys: dict[str, Key]) -> list[_Field]:
    fields = []
    for name, i in columns.plain.items():
        if (values := values_of(file, columns.table, name, [i])) is not None:
            fields.append(_Field(name, values[:, 0], (), columns.headings[i].unit))
        elif keys:
            put_texts(file, columns.table, name, i, keys["sample"])
    return fields


def _swept_fields(file: Contents, columns: Columns) -> list[_Field]:
    """Columns such as "T @ t=0.5, k=2" are frames and runs. Also stores their times and parameters."""
    table, numbers = columns.table, [i for each in columns.swept.values() for i in each]
    if not numbers:
        return []
    said = [{name: value for name, value, _ in columns.headings[i].settings} for i in numbers]
    units = {name: unit for i in numbers for name, _, unit in columns.headings[i].settings if unit}
    if len({frozenset(each) for each in said}) > 1 or len({*units.items()}) < len(
        {(name, unit) for i in numbers for name, _, unit in columns.headings[i].settings if unit}
    ):
        raise InputError(
            f"The headings of {table} differ in the names or units after their @. Export one study a file."
        )
    settings = {name: np.array([each[name] for each in said]) for name in said[0]}
    clock = next((name for name in settings if name == "t" or name.lower() == "time"), None)
    time, keys = settings.pop(clock or "", None), {}
    if settings:
        run = rows.combined(*(rows.ranked(values).place for values in settings.values()))
        first = np.unique(run, return_index=True)[1]
        keys["sample"] = Key(run, first)
        file.labels = [",".join(f"{name}={values[i]:.12g}" for name, values in settings.items()) for i in first]
        file.labels = file.labels if len(first) > 1 else None  # one run goes by its file
        for name, values in settings.items():
            put(file, name, [Stored.of(values[first], ("sample",))], units.get(name, ""))
    if time is not None:
        frames, times = rows.frames(keys.get("sample"), time)
        keys |= frames
        put(file, "t", [times], units.get(clock or "", ""))
    if both := {*keys, *["time"] * bool(clock)} & {*columns.axes}:
        raise InputError(f"{table} gives the {both.pop()} both in a column and in headings. Keep one of them.")
    require_dense(table, Lattice(keys, len(numbers)))
    fields, start = [], 0
    for name, own in columns.swept.items():
        span, start = slice(start, start + len(own)), start + len(own)
        lattice = Lattice({axis: Key(key.place[span], key.values) for axis, key in keys.items()}, len(own))
        if len(lattice.twice) or name in columns.plain:
            raise InputError(f"{table} has several columns of {name!r} for one time and run. Give each its own name.")
        if (block := values_of(file, table, name, own)) is not None:
            array = np.moveaxis(lattice.filled(block.T), -1, 0)
            fields.append(_Field(name, array, lattice.axes, one_unit(columns, name, own)))
    return fields


def _with_vectors(file: Contents, fields: list[_Field], by_program: bool) -> list[_Field]:
    """Either a vector or its components are listed, and the other can be named."""
    named = {field.name: field for field in fields}
    for name, members in headings.vectors([*named, *file.unusable]).items():
        if faults := [file.unusable[member] for member in members if member in file.unusable]:
            file.unusable |= {} if name in named else {name: faults[0]}
            continue
        parts = [named[member] for member in members]
        if name in named or len({(part.axes, part.unit) for part in parts}) > 1:
            continue
        # T_0 and T_1 are as likely to be two fields, or two parameters.
        listed = by_program or len(parts) > 3 or not all(headings.is_numbered(member) for member in members)
        for part in parts:
            part.listed = not listed
        values = np.stack([part.values for part in parts], -1)
        fields.append(_Field(name, values, (*parts[0].axes, "channel"), parts[0].unit, listed))
    return fields


@dataclass
class _Rows:
    """The rows of a table of points, or those of one of its runs."""

    columns: Columns
    lines: np.ndarray
    places: dict[str, np.ndarray]  # the columns of times, coordinates and node numbers
    fields: list[_Field]
    as_listed: bool
    seams: bool  # the table's program lists a point once for each domain that touches it

    def fill(self, file: Contents, keys: dict[str, Key]) -> bool:
        """Store the fields, unless the runs have different points."""
        table, count = self.columns.table, len(self.lines)
        keys = timed(file, self.columns, keys, self.places.get("time"))
        space = self.columns.space  # COMSOL's r comes before its z
        if not table.coordinates:
            space = sorted(space, key=lambda axis: axis if axis in ("x", "y", "z") else "~")
        size = max((np.ptp(self.places[axis]) for axis in space), default=0)
        lines = {axis: rows.snapped(self.places[axis], size, Lattice(keys, count).size) for axis in space}
        # Exports of a plane or a line often keep the other coordinates as constant columns.
        lines = {axis: key for axis, key in lines.items() if len(key.values) > 1}
        if space and not lines and not self.as_listed:
            raise InputError(f"{table} holds a single point. It may be cut short: export it again.")
        lattice = Lattice(keys | lines, count)
        if lines and not self.as_listed and lattice.size <= SPARSEST * count and not _resolutions(lattice, lines):
            for axis, key in lines.items():
                put_axis(file, self.columns, axis, Stored.of(key.values, (axis,)))
        else:
            lattice = Lattice(keys | {POINT: self._listed(keys, lines)}, count)
            if "sample" in keys and (lattice.size > SPARSEST * count or not lattice.full):
                return False
            require_dense(table, lattice)
            self._put_positions(file, lattice, space)
        if not (self.seams and 2 * np.count_nonzero(lattice.counts > 1) < np.count_nonzero(lattice.counts)):
            require_once(table, lattice, self.lines, [*keys, *lines])
        absent = None if lattice.full else lattice.counts.reshape(lattice.shape) == 0
        for field in self.fields:
            array, axes = lattice.filled(field.values), (*lattice.axes, *field.axes)
            order = sorted(range(len(axes)), key=lambda i: (axes[i] != "sample", axes[i] != "time"))
            holes = None if absent is None else absent.reshape(absent.shape + (1,) * len(field.axes)).transpose(order)
            forms = rows.forms(array.transpose(order), tuple(axes[i] for i in order), holes)
            put(file, field.name, forms, field.unit, field.listed)
        return True

    def _listed(self, keys: dict[str, Key], lines: dict[str, Key]) -> Key:
        """A point is known by its position, or else by its number, or else by its place within its frame."""
        count, node = len(self.lines), self.places.get(NODE)
        frame = rows.combined(np.zeros(count, np.int64), *(key.place for key in keys.values()))
        if lines:
            order = np.arange(count) if node is None else np.argsort(node, kind="stable")
            index = np.empty(count, np.int64)
            index[order] = rows.combined(*(key.place[order] for key in lines.values()))
            if not self.as_listed or (index.max() + 1) * (frame.max() + 1) == count:
                return Key(index, np.arange(index.max() + 1))
        elif node is not None:
            return rows.ranked(node)
        order = np.lexsort([np.arange(count) if node is None else node, frame])
        index = np.empty(count, np.int64)
        index[order] = pd.Series(frame[order]).groupby(frame[order]).cumcount()
        return Key(index, np.arange(index.max() + 1))

    def _put_positions(self, file: Contents, lattice: Lattice, space: list[str]) -> None:
        free = [axis for axis in "xyz" if axis not in space]
        for axis in sorted(space, key=lambda axis: axis in dimensions.SPATIAL and axis.startswith("lat")):
            absent = lattice.counts.reshape(lattice.shape) == 0
            forms = rows.forms(lattice.filled(self.places[axis]), lattice.axes, absent)
            stored = next(form for form in forms if POINT in (form.axes or ()))
            if "time" in (stored.axes or ()) and not self.as_listed:  # by rounding alone
                at = lattice.axes.index("time")
                stored = Stored.of(np.fmin.reduce(stored.load(), at), lattice.axes[:at] + lattice.axes[at + 1 :])
            put_axis(file, self.columns, axis, stored)
            if axis not in ("x", "y", "z") and free:
                file.coordinates[free.pop(0)] = axis
        if not space:
            file.question = no_positions(self.columns.table) if not self.as_listed else ""


def _resolutions(lattice: Lattice, lines: dict[str, Key]) -> bool:
    """Whether the gaps are those between runs that each have an even grid of their own on the whole domain."""
    if "sample" not in lattice.axes or lattice.full:
        return False
    for run in lattice.counts.reshape(lattice.shape) > 0:
        run = run.any(0) if "time" in lattice.axes else run
        used = [run.any(tuple(j for j in range(run.ndim) if j != i)) for i in range(run.ndim)]
        steps = [np.diff(key.values[kept]) for key, kept in zip(lines.values(), used, strict=True)]
        if run.sum() < math.prod(kept.sum() for kept in used) or not all(kept[0] and kept[-1] for kept in used):
            return False
        if any(np.ptp(step) > 0.01 * step.min() for step in steps):
            return False
    return True
