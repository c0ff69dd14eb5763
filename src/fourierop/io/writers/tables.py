"""CSV files and workbooks: one long table for each support, with a row for each run, time and point."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from fourierop.errors import InputError
from fourierop.io.writers import Files, safe_name
from fourierop.io.writers.runs import Array, Runs, positions, space_of
from fourierop.mesh.mesh import Mesh

SHEET_ROWS = 2**20


def files(runs: Runs, path: Path) -> Files:
    """In CSV, the first table has the name given, and the others stand beside it as NAME.TABLE.csv."""
    tables = by_support(runs.real())
    if path.suffix.lower() == ".csv":
        paths = [path, *(path.with_suffix(f".{name}{path.suffix}") for name in list(tables)[1:])]
        return [(where, partial(_write_csv, table)) for where, table in zip(paths, tables.values(), strict=True)]
    if any(sum(map(len, _rows(table))) >= SHEET_ROWS for table in tables.values()):
        raise InputError(
            f"A sheet holds {SHEET_ROWS} rows, too few for {path}. Write .csv, or a file for each run, as in "
            f"'{path.with_suffix('') / '{sample}.xlsx'}'."
        )
    return [(path, partial(_write_workbook, tables))]


def by_support(runs: Runs) -> dict[str, Runs]:
    """The arrays that share their rows, by a name for their table. The fullest come first."""
    whole, frames = space_of(runs.domains[0]), runs.time.shape[-1] if runs.time is not None else 0

    def place(array: Array) -> str:
        if array.face or not array.space:
            return safe_name(array.face or "runs")
        return (
            "fields"
            if array.space == whole
            else "cells"
            if isinstance(runs.domains[0], Mesh)
            else "_".join(array.space)
        )

    def fullness(array: Array) -> tuple[int | bool, ...]:
        return place(array) == "fields", len(array.space), "time" in array.axes

    groups: dict[str, dict[str, Array]] = {}
    for name, array in sorted(runs.arrays.items(), key=lambda item: fullness(item[1]), reverse=True):
        when = "" if "time" not in array.axes else "_frames" if len(array.run(0)) == frames else "_intervals"
        groups.setdefault(place(array) + when, {})[name] = array
    masked = next((name for name in groups if name.startswith("fields")), None)
    return {
        name: replace(runs, arrays=each, mask=runs.mask if name == masked else None) for name, each in groups.items()
    }


def _rows(table: Runs) -> Iterator[pd.DataFrame]:
    """One piece for each run."""
    first = next(iter(table.arrays.values()))
    for number, domain in enumerate(table.domains):
        where, times = positions(domain, first.space, first.face), None if table.time is None else table.time[number]
        points = len(next(iter(where.values()))) if where else 1
        frames = len(first.run(number)) if "time" in first.axes else 1
        columns = {table.unused("sample"): np.full(frames * points, table.label(number), object)}
        if times is not None and ("time" in first.axes or not times.ndim):
            columns[_header(table, table.unused("t"), "time")] = np.atleast_1d(times)[:frames].repeat(points)
        for name, (axis, line) in zip(table.coordinate_names(list(where)), where.items(), strict=True):
            columns[_header(table, name, axis)] = np.tile(line, frames)
        for name, array, values in table.shown(number):
            values = values.astype(np.uint8) if values.dtype == bool else values
            values = values.reshape(-1, points, values.shape[-1] if "channel" in array.axes else 1)
            for i, column in enumerate(np.broadcast_to(values, (frames, *values.shape[1:])).T):
                columns[_header(table, f"{name}:{i}" if "channel" in array.axes else name, name)] = column.T.ravel()
        yield pd.DataFrame(columns)


def _header(table: Runs, name: str, unit_of: str) -> str:
    return f"{name} [{table.units[unit_of]}]" if unit_of in table.units else name


def _inert(text: str) -> str:
    """With an apostrophe wherever a spreadsheet, whichever separator it expects, would find a formula."""
    if re.fullmatch(r"[+-]?[\d.]+([eE][+-]?\d+)?", text):
        return text
    return re.sub(r'(^|[,;\t\r\n])(?=[\s"]*[=+\-@])', r"\1'", text)


def _write_csv(table: Runs, path: Path) -> None:
    with path.open("w", encoding="utf-8", newline="") as stream:
        for number, rows in enumerate(_rows(table)):
            rows[rows.columns[0]] = _inert(table.label(number))
            for name in rows.columns[1:]:
                if rows[name].dtype.kind == "O":
                    rows[name] = rows[name].map(lambda cell: _inert(cell) if isinstance(cell, str) else cell)
            rows.to_csv(stream, header=not number and list(map(_inert, rows.columns)), index=False, lineterminator="\n")


def _write_workbook(tables: dict[str, Runs], path: Path) -> None:
    import openpyxl
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE, Cell

    def cells(values: Iterable[str | float]) -> Iterator[Cell | float | None]:
        for value in values:
            if isinstance(value, str):
                cell = openpyxl.cell.WriteOnlyCell(sheet, ILLEGAL_CHARACTERS_RE.sub(" ", value))
                cell.data_type = "s"  # even if it starts with "="
                yield cell
            else:
                yield value if np.isfinite(value) else None

    book = openpyxl.Workbook(write_only=True)
    for name, table in tables.items():
        sheet = book.create_sheet(name[:28])
        for number, rows in enumerate(_rows(table)):
            for row in ([] if number else [rows.columns]) + list(rows.itertuples(index=False, name=None)):
                sheet.append(list(cells(row)))
    book.save(path)
