"""Find the table among a text's titles and comments, and have pandas read it."""

import csv
import io
import re
import warnings
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple, TextIO

import numpy as np
import pandas as pd

from fourierop.errors import InputError
from fourierop.io.formats import dimensions
from fourierop.io.formats.text import headings
from fourierop.io.formats.text.table import MISSING, THOUSANDS, Table, is_number

MOST_COLUMNS = 1_000_000
_HEAD_ROWS, _HEAD_CELLS = 60, 200_000  # how much of the data shows its form
_WIDE = 1000  # columns
_JUDGED = 40  # cells at each end of a row that show whether it is data
# A spreadsheet's errors, such as #DIV/0! and a cell of ####, start as comments do.
_COMMENT = re.compile(r'[ \t"]*(?!#N/A|#[A-Z/0]+[!?]|#{3,}"?[,;\t|])(?:#|%|//|```)')
_HASH_LABEL = re.compile(r'"?#\w+"?[,;\t|] *"?[-+.]?\d')  # a row that starts with "#2"

Opener = Callable[[], TextIO]


class NoTable(InputError):
    pass


class Row(NamedTuple):
    line: int  # from 1, as editors count
    text: str
    cells: list[str]


@dataclass
class _Form:
    separator: str  # a space stands for any white space
    header: list[str] | None
    heading: Row | None
    data: list[Row]  # the first rows
    width: int
    numeric: list[int]  # of the columns at the ends

    @property
    def labelled(self) -> bool:
        return 0 not in self.numeric or bool(self.header and dimensions.role(self.header[0].strip()) == "sample")


def opened(path: Path) -> TextIO:
    return path.open(encoding="utf-8-sig", errors="replace")


def read(path: Path, text: str | None = None) -> Table:
    """`text` is that of one of the file's sheets, as CSV."""
    opener: Opener = partial(opened, path) if text is None else partial(io.StringIO, text)
    with opener() as stream:
        lines = list(_head(stream))
    form = _form(path, lines, "," if text else _separator(lines), bool(text))
    decimal = _decimal(form)
    options = {
        "sep": r"\s+" if form.separator == " " else form.separator,
        "header": None,
        "decimal": decimal or ".",
        "dtype": _label_types(form) if decimal else str,
        "na_values": MISSING,
        "keep_default_na": False,
        "skipinitialspace": any(" " in row.text for row in form.data),
        "skip_blank_lines": False,
        "low_memory": form.width < _WIDE,  # pandas' pieces would be a few rows each
    }
    frame = _in_one_block(opener, form) if form.width >= _WIDE and decimal == "." else None
    if frame is None and (frame := _as_it_is(opener, form, options)) is None:
        frame = _line_by_line(path, opener, form, options)
    notes = [line for line in lines[: form.data[0].line - 1] if _COMMENT.match(line)]
    notes = [line for line in notes if not form.heading or line != form.heading.text]
    return Table(path, frame, form.header, notes=notes, decimal=decimal)


def _head(stream: TextIO) -> Iterator[str]:
    rows = size = 0
    for line in stream:
        yield line.rstrip("\n")
        if not _is_comment(line) and re.search(r'(?:^|[\s,;|"])[-+]?\.?\d', line[:1000]):
            rows, size = rows + 1, size + len(line)
        if rows > 5 * _HEAD_ROWS or (size > 5 * _HEAD_CELLS and rows > 4):
            return


def _is_comment(line: str) -> bool:
    return _COMMENT.match(line) is not None and not _HASH_LABEL.match(line)


def _cells(line: str, separator: str) -> list[str]:
    if '"' not in line:
        return line.split(separator.strip(" ") or None)
    return next(csv.reader([line.strip(" \n")], delimiter=separator, skipinitialspace=True))


def _separator(lines: list[str]) -> str:
    # pandas' own guess rests on the first line, so a title or decimal commas mislead it. Commas come last for the same.
    last = [line.strip(" ") for line in lines if not _is_comment(line) and re.search(r"\d", line)][-_HEAD_ROWS:]
    last = [re.sub(r'"[^"]*"', "0", line) for line in last]
    separator = next((mark for mark in ";\t|," if 2 * sum(mark in line for line in last) > len(last)), " ")
    if separator == "\t" and all(re.search(r"\d +[-+]?\d", line) and not re.search(r"\d:\d", line) for line in last):
        separator = " "  # OpenFOAM mixes them
    if separator == "," and all(re.fullmatch(r"\S+( +[-+]?\d[^\s,]*(,\d[^\s,]*)?)+", line) for line in last):
        separator = " " if not any(re.search(r", |,\S*,|\.", line) for line in last) else separator
    return separator


def _form(path: Path, lines: list[str], separator: str, in_sheet: bool) -> _Form:
    rows = [Row(n, line, _cells(line, separator)) for n, line in enumerate(lines, 1)]
    rows = [row for row in rows if any(map(str.strip, row.cells))]
    body = [row for row in rows if not _is_comment(row.text)]
    typical = body[len(body) // 2 :][-_HEAD_ROWS:]
    width = int(np.median([len(row.cells) for row in body[-_HEAD_ROWS:]])) if body else 0
    width = Counter(len(row.cells) for row in typical[::-1]).most_common(1)[0][0] if len(typical) > 2 else width
    if width > MOST_COLUMNS:
        raise InputError(f"{path} has {width:,} columns, and {MOST_COLUMNS:,} can be read. Save it as .npy or HDF5.")
    ends = [i for i in range(width) if i < _JUDGED or i >= width - _JUDGED]
    numeric = [i for i in ends if any(i < len(row.cells) and is_number(row.cells[i]) for row in typical)]
    start = next((i for i, row in enumerate(body) if _is_data(row.cells, width, numeric)), None)
    if start is None:
        raise NoTable(f"{path} holds no table of numbers. Save it as CSV in UTF-8, with a header and rows of numbers.")
    data = body[start:]
    filled = max(max(i for i, cell in enumerate(row.cells, 1) if cell.strip()) for row in data[:_HEAD_ROWS])
    filled = min(filled, width)
    above = [row for row in rows if row.line < data[0].line]
    heading, header = _header(above, separator, filled)
    if heading and header:
        # A damaged first row looks unlike data, but only rows without digits, such as units, may be passed over.
        between = [row for row in body[:start] if row.line > heading.line]
        data = [row for row in between if any(map(is_number, row.cells)) and not _is_units(row)] + data
        if units := next((row.cells for row in between if _is_units(row) and len(row.cells) >= len(header)), None):
            units = [unit.strip(" []") if unit.strip()[:1] != "(" else unit.strip()[1:-1] for unit in units]
            header = [
                f"{name} [{u}]" if u.strip("-= ") and not name.rstrip().endswith(("]", ")")) else name
                for name, u in zip(header, units, strict=False)
            ]
    elif _is_numbering(data[0].cells) and data[1:] and not (in_sheet and _are_alike(data)):
        heading, *data = data
        header = [f"_{cell.strip()}" if cell else "" for cell in heading.cells]
    return _Form(separator, header, heading, data, len(header) if header else filled, numeric)


def _is_data(cells: list[str], width: int, numeric: list[int]) -> bool:
    """As wide as the table, with numbers where it has them, which a title such as "Run,7" is not."""
    if len(cells) < width:
        return False
    filled = [cells[i] for i in numeric if cells[i].strip() not in MISSING or is_number(cells[i])]
    return 2 * sum(map(is_number, filled)) > len(filled)


def _is_numbering(cells: list[str]) -> bool:
    """Whether a row is pandas' default header, 0,1,2,..., perhaps after an unnamed index column."""
    labels = [cell.strip() for cell in (cells if cells[0] else cells[1:])]
    return len(labels) > 2 and labels == list(map(str, range(len(labels))))


def _are_alike(rows: list[Row]) -> bool:
    """Whether all hold whole numbers alone, so that one of 0,1,2,... does not stand out as a header."""
    return all(cell.lstrip("-").isdecimal() for row in rows for cell in row.cells)


def _is_units(row: Row) -> bool:
    """Units in brackets, a rule, or the usual units without brackets, which few would take for names."""
    cells = [cell.strip() for cell in row.cells[:_JUDGED] if cell.strip()]
    if all(re.fullmatch(r"\[.*\]|\(.*\)|[-=:]+", cell) for cell in cells):
        return True
    unit = r"-|1|%|[mkMGµuc]?(?:m|s|Pa|N|W|J|g|Hz)|K|(?:°|deg ?)[CF]?|bar|rad|psi|min"
    return all(re.fullmatch(rf"(?:{unit})(?:\^?[23])?(?:[/*.]\S+)?", cell) for cell in cells)


def _header(above: list[Row], separator: str, width: int) -> tuple[Row | None, list[str] | None]:
    """The nearest row above the data that names its columns, passing over a row of units."""
    found = []
    for row in sorted(above, key=lambda row: (_is_comment(row.text), -row.line)):
        commented = _is_comment(row.text)
        text = (
            re.sub(r'^ *("?)[ #%/]+', r"\1", row.text) if commented else row.text
        )  # as numpy.savetxt and COMSOL write it
        for cells in _splittings(text, separator, commented):
            while len(cells) > width and not cells[-1].strip():
                cells.pop()
            names = [cell for cell in cells if cell.strip(" -=")]
            fewest = max(width - 1, min(width, 1 + bool(cells and cells[0].strip())))  # pandas' index has no name
            exact = commented or separator == " "
            if len(cells) < width or (exact and len(cells) > width) or len(names) < fewest:
                continue
            if not (commented and any("=" in cell.partition("@")[0] for cell in cells)):
                found.append((row, cells, (_is_units(row), any(map(is_number, cells[:_JUDGED])))))
                break
    best = min(found, key=lambda each: (_is_comment(each[0].text), each[2]), default=None)
    return (best[0], best[1]) if best else (None, None)


def _splittings(text: str, separator: str, commented: bool) -> Iterator[list[str]]:
    """Ways to divide a header, since programs do not quote names that hold the separator."""
    if separator != " ":
        yield _rejoined(_cells(text, separator), separator)
    if separator == " " or (commented and separator == "\t"):
        name = r"\S+(?: \(\S*\)| \[[^\]]*\])?"
        if " @ " in text:
            starts = [match.start() for match in re.finditer(rf"(?<!\S){name} @ ", text)] or [len(text)]
            swept = [text[a:b] for a, b in zip(starts, [*starts[1:], len(text)], strict=True)]
            yield re.findall(name, text[: starts[0]]) + swept
        yield _cells(text, " ") if '"' in text else re.findall(name, text)
        yield re.split(r"\s{2,}|\t", text.strip())


def _rejoined(cells: Sequence[str], separator: str) -> list[str]:
    """Mend "T (K) @ t=0, k=1" and "u(3,4)", which the separator has cut."""
    names: list[str] = []
    for cell in cells:
        setting = names and "@" in names[-1] and "@" not in cell and "=" in cell
        if setting or (names and names[-1].count("(") > names[-1].count(")")):
            names[-1] += "," + cell
        else:
            names.append(cell)
    return names


def _decimal(form: _Form) -> str:
    """The decimal mark that the first rows show; empty where a spreadsheet may have written thousands."""
    cells = "\n".join("\n".join(row.cells[: 25 * _JUDGED]) for row in form.data)

    def shown(mark: str, unless: str = THOUSANDS + " *$") -> bool:
        number = rf"^ *(?!{unless})[-+−]?\d*[{mark}]\d+(?:[eEdD][-+]?\d+)? *$"
        return mark in cells and re.search(number, cells, re.MULTILINE) is not None

    if shown("."):
        return "."
    if shown(",") or (form.separator == ";" and shown(",", "$")):
        return ","
    return "" if form.separator == ";" else "."


def _label_columns(form: _Form) -> list[int]:
    names = [each.name for each in headings.parsed((form.header or [])[:_JUDGED])]
    return [i for i, name in enumerate(names) if dimensions.role(name) == "sample"]


def _label_types(form: _Form) -> dict[int, type]:
    """Labels such as 007 and 1.10 stay text. Plain whole numbers are read as such, which is twice as fast."""
    cells = {i: "\n".join(cell for row in form.data for cell in row.cells[i : i + 1]) for i in _label_columns(form)}
    return {i: str for i, text in cells.items() if re.search(r"\.|\b0\d", text)}


def _parsed(stream: TextIO, options: dict) -> pd.DataFrame:
    with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
        return pd.read_csv(stream, **options)


def _in_one_block(opener: Opener, form: _Form) -> pd.DataFrame | None:
    """A wide table of plain numbers and labels, or None. pandas spends longer on each column than on its cells."""
    labels: dict[int, list[str]] = {i: [] for i in [*_label_columns(form), *[0] * form.labelled]}
    lines: list[int] = []

    def label(column: int, cell: str) -> float:
        labels[column].append(cell)
        return 0

    def rows(stream: TextIO) -> Iterator[str]:
        for n, line in enumerate(stream, 1):
            if n >= form.data[0].line and line.strip():
                lines.append(n)
                yield line

    converters: dict = {i: partial(label, i) for i in labels}
    with opener() as stream:
        try:
            values = np.loadtxt(
                rows(stream),
                delimiter=form.separator.strip(" ") or None,
                comments=None,
                quotechar='"',
                ndmin=2,
                converters=converters,
            )
        except ValueError:
            return None
    if values.shape != (len(lines), form.width) or any(_is_comment(f"{cell},0") for cell in labels.get(0, ())):
        return None
    frame = pd.DataFrame(values, lines, copy=False)
    for i, cells in labels.items():
        frame[i] = cells
    return frame


def _as_it_is(opener: Opener, form: _Form, options: dict) -> pd.DataFrame | None:
    """The whole table in one call, or None if some line may be other than a row of it."""
    with opener() as stream:
        for _ in range(form.data[0].line - 1):
            stream.readline()
        try:
            frame = _parsed(stream, options)
        except pd.errors.ParserError:
            return None
    frame.index += form.data[0].line
    if frame.shape[1] < form.width or frame.iloc[:, form.width :].notna().to_numpy().any():
        return None
    if len(gaps := frame.index[frame[form.width - 1].isna()]):
        empty = gaps[frame.loc[gaps].isna().all(axis=1)]
        if len(empty) < len(gaps) and not _all_as_wide(opener, form, set(gaps.difference(empty))):
            return None
        frame = frame.drop(empty) if len(empty) else frame
    if frame[0].dtype.kind not in "fiu":
        repeated = form.heading.cells[0].strip() if form.heading else None
        firsts = map(str, frame[0].dropna().unique())
        if any(_COMMENT.match(cell) or cell.strip() in (repeated, "") for cell in firsts):
            return None
    return frame.iloc[:, : form.width] if frame.shape[1] > form.width else frame


def _all_as_wide(opener: Opener, form: _Form, lines: set[int]) -> bool:
    """pandas fills up a short row, which is how a file that was cut short ends."""
    with opener() as stream:
        return all(len(_cells(line, form.separator)) >= form.width for n, line in enumerate(stream, 1) if n in lines)


def _line_by_line(path: Path, opener: Opener, form: _Form, options: dict) -> pd.DataFrame:
    """The table without the comments, empty rows and repeated headers within it."""
    kept = {}
    with opener() as stream:
        for n, line in enumerate(stream, 1):
            if n < form.data[0].line or (_is_comment(line) if form.labelled else _COMMENT.match(line)):
                continue
            cells = _cells(line.rstrip("\n"), form.separator)
            if not any(map(str.strip, cells)) or (form.heading and cells == form.heading.cells):
                continue
            if len(cells) < form.width or any(map(str.strip, cells[form.width :])):
                raise InputError(
                    f"Line {n} of {path} has {len(cells)} cells, but the table has {form.width}. Mend that line."
                )
            if line.count('"') % 2:
                raise InputError(f"Line {n} of {path} opens a quote that it does not close. Keep each row on one line.")
            kept[n] = line
    frame = _parsed(io.StringIO("".join(kept.values())), options | {"usecols": range(form.width)})
    return frame.set_axis(list(kept))
