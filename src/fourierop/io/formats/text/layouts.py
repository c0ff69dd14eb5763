"""A table's columns as arrays: one array without names, one run a row, or one point a row."""

import math

import numpy as np
import pandas as pd

from fourierop.errors import InputError
from fourierop.grid import POINT
from fourierop.io.formats.text import headings, rows
from fourierop.io.formats.text.columns import Columns, classified
from fourierop.io.formats.text.filling import (
    labelled,
    no_positions,
    one_unit,
    put,
    put_texts,
    require_dense,
    require_once,
    timed,
    values_of,
)
from fourierop.io.formats.text.points import of_points
from fourierop.io.formats.text.rows import Key, Lattice
from fourierop.io.formats.text.table import Table
from fourierop.io.stored import Contents, Hints, Stored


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
            put(file, name, [Stored.of(value)], unit)
    if columns.of_points:
        return of_points(file, columns, POINT in hints.space)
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


def _runs(file: Contents, columns: Columns, stem: str) -> Contents:
    table, count = columns.table, len(columns.table.frame)
    keys = labelled(file, columns) or {"sample": Key(np.arange(count), np.arange(count))}
    lattice = Lattice(timed(file, columns, keys, columns.key("time") if "time" in columns.axes else None), count)
    require_dense(table, lattice)
    require_once(table, lattice, table.lines, [*lattice.axes])
    file.format += ", one sample a row"
    singles = dict(columns.plain)
    for field, points in columns.spread.items():
        name = stem if field in ("", "x", "col") and len(columns.spread) == 1 else field
        file.bare = name != field and len(points) == len(columns.plain)
        numbers = [singles.pop(column) for column in sorted(points, key=points.__getitem__)]
        shape = _points_in_names(file, name, points)
        if (values := values_of(file, table, name, numbers)) is not None:
            array, axes = lattice.filled(values.reshape(count, *shape)), (*lattice.axes, *"xyzw"[: len(shape)])
            forms = [each for each in rows.forms(array, axes) if "x" in (each.axes or ())]
            put(file, name, forms, one_unit(columns, name, numbers))
    for name, i in singles.items():
        if name in columns.spread:
            raise InputError(f"{table} has a column {name!r} beside {next(iter(columns.spread[name]))!r}. Rename it.")
        if (values := values_of(file, table, name, [i])) is None:
            put_texts(file, table, name, i, keys["sample"])
        elif columns.spread or file.labels:
            put(file, name, rows.forms(lattice.filled(values[:, 0]), lattice.axes), columns.headings[i].unit)
        else:  # the rows may as well be frames, or the points of one run
            put(file, name, [Stored.of(values[:, 0])], columns.headings[i].unit)
            file.question = no_positions(table)
    return file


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
