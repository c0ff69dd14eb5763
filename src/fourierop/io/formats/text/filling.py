"""What all layouts share: putting a table's columns, labels and times into `Contents`."""

import numpy as np
import pandas as pd

from fourierop.errors import InputError
from fourierop.io.formats.text import rows
from fourierop.io.formats.text.columns import Columns
from fourierop.io.formats.text.rows import Key, Lattice
from fourierop.io.formats.text.table import Table
from fourierop.io.stored import Contents, Stored

SPARSEST = 4  # a lattice has at most this many places for each row


def put(file: Contents, name: str, forms: list[Stored], unit: str, listed: bool = True) -> None:
    (file.arrays if listed else file.unlisted)[name] = forms[0]
    if len(forms) > 1:
        file.forms[name] = forms
    if unit:
        file.units[name] = unit


def put_axis(file: Contents, columns: Columns, axis: str, stored: Stored) -> None:
    """Under the axis's name, and under the column's own for those who ask for that."""
    heading, name = columns.headings[columns.axes[axis]], "t" if axis == "time" else axis
    unit = heading.unit or ("" if axis == "time" else columns.table.length_unit)
    put(file, name, [stored], unit)
    if heading.name != name:
        put(file, heading.name, [stored], unit, listed=False)


def values_of(file: Contents, table: Table, name: str, numbers: list[int]) -> np.ndarray | None:
    """(row, column), or None if the columns hold text."""
    try:
        return table.block(numbers)
    except InputError as error:
        file.unusable[name] = str(error)
        return None


def labelled(file: Contents, columns: Columns) -> dict[str, Key]:
    if "sample" not in columns.axes:
        return {}
    run = rows.runs(columns.table, columns.axes["sample"])
    file.labels = list(run.values)
    file.texts[columns.headings[columns.axes["sample"]].name] = list(run.values)
    return {"sample": run}


def timed(file: Contents, columns: Columns, keys: dict[str, Key], time: np.ndarray | None) -> dict[str, Key]:
    if time is None:
        return keys
    frames, times = rows.frames(keys.get("sample"), time)
    put_axis(file, columns, "time", times)
    return keys | frames


def require_once(table: Table, lattice: Lattice, lines: np.ndarray, names: list[str]) -> None:
    if len(lattice.twice):
        first, second = lines[lattice.twice]
        raise InputError(
            f"Lines {first} and {second} of {table} have the same {', '.join(names) or 'point'}. Remove one, or add "
            "a column that tells them apart: call it sample, t, x, y or z, or name a coordinate in --axes."
        )


def require_dense(table: Table, lattice: Lattice) -> None:
    if lattice.size > SPARSEST * lattice.rows:
        sizes = ", ".join(f"{n} of {axis}" for axis, n in zip(lattice.axes, lattice.shape, strict=True))
        raise InputError(
            f"The {lattice.rows} rows of {table} do not fill a grid: their distinct values are {sizes}. "
            "Give each run as many frames as the others, and all its frames the same points."
        )


def no_positions(table: Table) -> str:
    return (
        f"No column of {table} says where its rows lie. Call the coordinates x, y and z, or name their columns in "
        "--axes. If the rows are evenly spaced points in order, give --axes x."
    )


def put_texts(file: Contents, table: Table, name: str, column: int, run: Key) -> None:
    """A column of text may name each run, or its file."""
    index, cells = pd.factorize(table.frame[column], use_na_sentinel=False)
    each = np.zeros(len(run.values), np.int64)
    each[run.place] = index
    if (each[run.place] == index).all():
        file.texts[name] = ["" if pd.isna(cell) else str(cell).strip() for cell in cells[each]]


def one_unit(columns: Columns, name: str, numbers: list[int]) -> str:
    if len(units := {columns.headings[i].unit for i in numbers} - {""}) > 1:
        raise InputError(
            f"The columns of {name!r} in {columns.table} are in {' and '.join(sorted(units))}. Use one unit."
        )
    return "".join(units)
