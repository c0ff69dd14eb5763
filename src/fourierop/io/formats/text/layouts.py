"""A table's columns as arrays: one array without names, one run a row, or one point a row."""

import math
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from fourierop.errors import InputError
from fourierop.grid import POINT
from fourierop.io.formats import dimensions
from fourierop.io.formats.text import headings, rows
from fourierop.io.formats.text.columns import NODE, Columns, classified
from fourierop.io.formats.text.rows import Key, Lattice
from fourierop.io.formats.text.table import Table
from fourierop.io.stored import Contents, Hints, Stored

_SPARSEST = 4  # a lattice has at most this many places for each row


def contents(table: Table, hints: Hints, stem: str = "") -> Contents:
    """`stem` names an array that the table does not."""
    file, stem = Contents(table.format), stem or table.path.stem
    if table.header is None and len(hints.columns) != table.frame.shape[1]:
        return _bare(file, table, stem)
    file.given_columns = table.header is None
    columns = classified(table, table.header or list(hints.columns), hints)
    for name, value, unit in headings.noted(table.notes, table.decimal):
        if name in columns.plain or name in columns.swept or name in columns.spread or name in columns.space:
            continue
        if isinstance(value, str):
            file.unusable[name] = f"{value!r} in a comment, which is not a plain number"
        else:
            _put(file, name, [Stored.of(value)], unit)
    if columns.of_points:
        return _points(file, columns, POINT in hints.space)
    if columns.swept:
        raise InputError(
            f"{table} has a column of {next(iter(columns.swept))!r} for each time or run, but none says where its rows "
            "lie. Call the coordinates x, y and z, or name their columns in --axes."
        )
    return _runs(file, columns, stem)


def _bare(file: Contents, table: Table, name: str) -> Contents:
    count, width = table.frame.shape
    try:
        values = table.block(list(range(width)))
    except InputError as error:
        raise InputError(f"{table} has no header, and holds {error}. Name its columns with --columns.") from None
    file.add(name, Stored.of(values[:, 0] if width == 1 else values))
    file.bare = True
    steps = np.diff(values[:, 0].real)
    ordered = steps.any() and ((steps >= 0).all() or (steps <= 0).all() or 2 * len(pd.unique(values[:, 0])) <= count)
    if 1 < width < count and (
        width <= 3 or (width <= 8 and count >= 25 * width) or (width <= 12 < 2 * count and ordered)
    ):
        example = ",".join([*"xy"[: 1 + (width > 2)], *(f"u{i or ''}" for i in range(width - 1 - (width > 2)))])
        file.question = (
            f"{table} has no header. If each row is a point, name the {width} columns, as in --columns {example}. "
            "If each row is a run, give --axes sample,x."
        )
    return file


def _put(file: Contents, name: str, forms: list[Stored], unit: str, listed: bool = True) -> None:
    (file.arrays if listed else file.unlisted)[name] = forms[0]
    if len(forms) > 1:
        file.forms[name] = forms
    if unit:
        file.units[name] = unit


def _put_axis(file: Contents, columns: Columns, axis: str, stored: Stored) -> None:
    """Under the axis's name, and under the column's own for those who ask for that."""
    heading, name = columns.headings[columns.axes[axis]], "t" if axis == "time" else axis
    unit = heading.unit or ("" if axis == "time" else columns.table.length_unit)
    _put(file, name, [stored], unit)
    if heading.name != name:
        _put(file, heading.name, [stored], unit, listed=False)


def _values(file: Contents, table: Table, name: str, numbers: list[int]) -> np.ndarray | None:
    """(row, column), or None if the columns hold text."""
    try:
        return table.block(numbers)
    except InputError as error:
        file.unusable[name] = str(error)
        return None


def _labelled(file: Contents, columns: Columns) -> dict[str, Key]:
    if "sample" not in columns.axes:
        return {}
    run = rows.runs(columns.table, columns.axes["sample"])
    file.labels = list(run.values)
    file.texts[columns.headings[columns.axes["sample"]].name] = list(run.values)
    return {"sample": run}


def _timed(file: Contents, columns: Columns, keys: dict[str, Key], time: np.ndarray | None) -> dict[str, Key]:
    if time is None:
        return keys
    frames, times = rows.frames(keys.get("sample"), time)
    _put_axis(file, columns, "time", times)
    return keys | frames


def _require_once(table: Table, lattice: Lattice, lines: np.ndarray, names: list[str]) -> None:
    if len(lattice.twice):
        first, second = lines[lattice.twice]
        raise InputError(
            f"Lines {first} and {second} of {table} have the same {', '.join(names) or 'point'}. Remove one, or add "
            "a column that tells them apart: call it sample, t, x, y or z, or name a coordinate in --axes."
        )


def _require_dense(table: Table, lattice: Lattice) -> None:
    if lattice.size > _SPARSEST * lattice.rows:
        sizes = ", ".join(f"{n} of {axis}" for axis, n in zip(lattice.axes, lattice.shape, strict=True))
        raise InputError(
            f"The {lattice.rows} rows of {table} do not fill a grid: their distinct values are {sizes}. "
            "Give each run as many frames as the others, and all its frames the same points."
        )


def _runs(file: Contents, columns: Columns, stem: str) -> Contents:
    table, count = columns.table, len(columns.table.frame)
    keys = _labelled(file, columns) or {"sample": Key(np.arange(count), np.arange(count))}
    lattice = Lattice(_timed(file, columns, keys, columns.key("time") if "time" in columns.axes else None), count)
    _require_dense(table, lattice)
    _require_once(table, lattice, table.lines, [*lattice.axes])
    file.format += ", one sample a row"
    singles = dict(columns.plain)
    for field, points in columns.spread.items():
        name = stem if field in ("", "x", "col") and len(columns.spread) == 1 else field
        file.bare = name != field and len(points) == len(columns.plain)
        numbers = [singles.pop(column) for column in sorted(points, key=points.__getitem__)]
        shape = _points_in_names(file, name, points)
        if (values := _values(file, table, name, numbers)) is not None:
            array, axes = lattice.filled(values.reshape(count, *shape)), (*lattice.axes, *"xyzw"[: len(shape)])
            forms = [each for each in rows.forms(array, axes) if "x" in (each.axes or ())]
            _put(file, name, forms, _one_unit(columns, name, numbers))
    for name, i in singles.items():
        if name in columns.spread:
            raise InputError(f"{table} has a column {name!r} beside {next(iter(columns.spread[name]))!r}. Rename it.")
        if (values := _values(file, table, name, [i])) is None:
            _put_texts(file, table, name, i, keys["sample"])
        elif columns.spread or file.labels:
            _put(file, name, rows.forms(lattice.filled(values[:, 0]), lattice.axes), columns.headings[i].unit)
        else:  # the rows may as well be frames, or the points of one run
            _put(file, name, [Stored.of(values[:, 0])], columns.headings[i].unit)
            file.question = _no_positions(table)
    return file


def _no_positions(table: Table) -> str:
    return (
        f"No column of {table} says where its rows lie. Call the coordinates x, y and z, or name their columns in "
        "--axes. If the rows are evenly spaced points in order, give --axes x."
    )


def _put_texts(file: Contents, table: Table, name: str, column: int, run: Key) -> None:
    """A column of text may name each run, or its file."""
    index, cells = pd.factorize(table.frame[column], use_na_sentinel=False)
    each = np.zeros(len(run.values), np.int64)
    each[run.index] = index
    if (each[run.index] == index).all():
        file.texts[name] = ["" if pd.isna(cell) else str(cell).strip() for cell in cells[each]]


def _one_unit(columns: Columns, name: str, numbers: list[int]) -> str:
    if len(units := {columns.headings[i].unit for i in numbers} - {""}) > 1:
        raise InputError(
            f"The columns of {name!r} in {columns.table} are in {' and '.join(sorted(units))}. Use one unit."
        )
    return "".join(units)


def _points_in_names(file: Contents, name: str, points: dict[str, tuple[float, ...]]) -> tuple[int, ...]:
    """The shape of a field that has a column for each point. Numbers that are not whole are coordinates."""
    labels = [np.unique(each) for each in zip(*points.values(), strict=False)]
    shape = tuple(map(len, labels))
    whole = [bool((each == np.round(each)).all()) for each in labels]
    gaps = any(is_whole and len(set(np.diff(each))) > 1 for is_whole, each in zip(whole, labels, strict=True))
    if gaps or len(set(points.values())) != len(points) or len(points) != math.prod(shape) or len(shape) > 4:
        raise InputError(f"The columns of {name!r}, from {next(iter(points))}, skip or repeat a point. Give each once.")
    for axis, is_whole, each in zip("xyzw", whole, labels, strict=False):
        if not is_whole:
            if axis in file.arrays and not np.array_equal(file.arrays[axis].load(), each):
                raise InputError(f"The columns of {name!r} lie at other points than those before. Use the same points.")
            file.add(axis, Stored.of(each, (axis,)))
    return shape


@dataclass
class _Field:
    """Values with an axis of rows first, and then these `axes`."""

    name: str
    values: np.ndarray
    axes: tuple[str, ...]
    unit: str
    listed: bool = True


def _points(file: Contents, columns: Columns, as_listed: bool) -> Contents:
    """With `as_listed`, the points stay a list even if they form a lattice."""
    table = columns.table
    if file.format == "CSV":
        file.format = headings.program([each.name for each in columns.headings[:50]])
    seams = file.format in ("COMSOL", "ParaView", "Fluent")
    file.format, file.named_axes = f"{file.format}, one point a row", True
    keys = _labelled(file, columns)
    fields = _with_vectors(_plain_fields(file, columns, keys) + _swept_fields(file, columns), seams)
    places = {
        axis: columns.key(axis) for axis in columns.axes if axis != "sample" and (axis != NODE or not columns.space)
    }
    if NODE in columns.axes and columns.space and table.frame[columns.axes[NODE]].dtype.kind in "fiu":
        places[NODE] = columns.key(NODE)
    if _Rows(columns, table.lines, places, fields, as_listed, seams).fill(file, keys):
        return file
    run = keys["sample"]
    for number, own in enumerate(
        np.split(np.argsort(run.index, kind="stable"), np.cumsum(np.bincount(run.index))[:-1])
    ):
        section = replace(
            file,
            arrays=dict(file.arrays),
            labels=[run.values[number]],
            texts={name: texts[number : number + 1] for name, texts in file.texts.items()},
            **{name: {} for name in ("unlisted", "forms", "coordinates")},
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
        if (values := _values(file, columns.table, name, [i])) is not None:
            fields.append(_Field(name, values[:, 0], (), columns.headings[i].unit))
        elif keys:
            _put_texts(file, columns.table, name, i, keys["sample"])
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
        run = rows.combined(*(rows.ranked(values).index for values in settings.values()))
        first = np.unique(run, return_index=True)[1]
        keys["sample"] = Key(run, first)
        file.labels = [",".join(f"{name}={values[i]:.12g}" for name, values in settings.items()) for i in first]
        file.labels = file.labels if len(first) > 1 else None  # one run goes by its file
        for name, values in settings.items():
            _put(file, name, [Stored.of(values[first], ("sample",))], units.get(name, ""))
    if time is not None:
        frames, times = rows.frames(keys.get("sample"), time)
        keys |= frames
        _put(file, "t", [times], units.get(clock or "", ""))
    if both := {*keys, *["time"] * bool(clock)} & {*columns.axes}:
        raise InputError(f"{table} gives the {both.pop()} both in a column and in headings. Keep one of them.")
    _require_dense(table, Lattice(keys, len(numbers)))
    fields, start = [], 0
    for name, own in columns.swept.items():
        span, start = slice(start, start + len(own)), start + len(own)
        lattice = Lattice({axis: Key(key.index[span], key.values) for axis, key in keys.items()}, len(own))
        if len(lattice.twice) or name in columns.plain:
            raise InputError(f"{table} has several columns of {name!r} for one time and run. Give each its own name.")
        if (values := _values(file, table, name, own)) is not None:
            array = np.moveaxis(lattice.filled(values.T), -1, 0)
            fields.append(_Field(name, array, lattice.axes, _one_unit(columns, name, own)))
    return fields


def _with_vectors(fields: list[_Field], by_program: bool) -> list[_Field]:
    """Either a vector or its components are listed, and the other can be named."""
    named = {field.name: field for field in fields}
    for name, members in headings.vectors(named).items():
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
        keys = _timed(file, self.columns, keys, self.places.get("time"))
        space = sorted(self.columns.space, key=lambda axis: axis if {*self.columns.space} <= {*"xyz"} else "")
        size = max((np.ptp(self.places[axis]) for axis in space), default=0)
        lines = {axis: rows.snapped(self.places[axis], size) for axis in space}
        # Exports of a plane or a line often keep the other coordinates as constant columns.
        lines = {axis: key for axis, key in lines.items() if len(key.values) > 1}
        if space and not lines and not self.as_listed:
            raise InputError(f"{table} holds a single point. It may be cut short: export it again.")
        lattice = Lattice(keys | lines, count)
        if lines and not self.as_listed and lattice.size <= _SPARSEST * count and not _resolutions(lattice, lines):
            for axis, key in lines.items():
                _put_axis(file, self.columns, axis, Stored.of(key.values, (axis,)))
        else:
            lattice = Lattice(keys | {POINT: self._listed(keys, lines)}, count)
            if "sample" in keys and (lattice.size > _SPARSEST * count or not lattice.counts.all()):
                return False
            _require_dense(table, lattice)
            self._put_positions(file, lattice, space)
        if not (self.seams and 2 * np.count_nonzero(lattice.counts > 1) < np.count_nonzero(lattice.counts)):
            _require_once(table, lattice, self.lines, [*keys, *lines])
        absent = None if lattice.counts.all() else lattice.counts.reshape(lattice.shape) == 0
        for field in self.fields:
            array, axes = lattice.filled(field.values), (*lattice.axes, *field.axes)
            order = sorted(range(len(axes)), key=lambda i: (axes[i] != "sample", axes[i] != "time"))
            holes = None if absent is None else absent.reshape(absent.shape + (1,) * len(field.axes)).transpose(order)
            forms = rows.forms(array.transpose(order), tuple(axes[i] for i in order), holes)
            _put(file, field.name, forms, field.unit, field.listed)
        return True

    def _listed(self, keys: dict[str, Key], lines: dict[str, Key]) -> Key:
        """A point is known by its position, or else by its number, or else by its place within its frame."""
        count, node = len(self.lines), self.places.get(NODE)
        frame = rows.combined(np.zeros(count, np.int64), *(key.index for key in keys.values()))
        if lines:
            order = np.arange(count) if node is None else np.argsort(node, kind="stable")
            index = np.empty(count, np.int64)
            index[order] = rows.combined(*(key.index[order] for key in lines.values()))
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
            _put_axis(file, self.columns, axis, stored)
            if axis not in ("x", "y", "z") and free:
                file.coordinates[free.pop(0)] = axis
        if not space:
            file.question = _no_positions(self.columns.table) if not self.as_listed else ""


def _resolutions(lattice: Lattice, lines: dict[str, Key]) -> bool:
    """Whether the gaps are those between runs that each have an even grid of their own on the whole domain."""
    if "sample" not in lattice.axes or lattice.counts.all():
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
