"""A text file's table as named columns, past the titles, comments and empty rows around it."""

import csv
import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from fourierop.errors import InputError
from fourierop.io.stored import STREAM_INSTEAD
from fourierop.memory import require_memory

_NUMBER = r"[-+−]?(?:(?:\d[\d.,]*|[.,]\d+)(?:[eEdD][-+]?\d+)?|nan|inf|infinity)"
_MISSING = {"", "na", "n/a", "#n/a", "null", "none"}
_UNIT = r"\s*(?:\[[^\]]*[^\]\d,][^\]]*\]|\([^)]*[^)\d,][^)]*\))$"
_GROUPED = r"[1-9]\d{0,2}[.,]\d{3}"
_NOTE = r"([A-Za-z_]\w*)\s*=\s*([-+]?\d*\.?\d+(?:[eE][-+]?\d+)?)(?![\w.]|,\d)"
# A spreadsheet's errors, such as #DIV/0! and a cell of ####, start as comments do.
_COMMENT = re.compile(r'[ \t"]*(?!#N/A|#[A-Z/0]+[!?]|#{3,}"?[,;\t|])(?:#|%|//)')
_BYTES_IN_MEMORY = 15  # for each byte of the file, while its cells are strings

Row = tuple[int, list[str]]  # a line's number, from 1 as editors count, and its cells


@dataclass
class Table:
    path: Path
    header: list[str] | None
    columns: list[tuple[str, ...]]
    lines: list[int]
    notes: dict[str, float]  # from comments such as "# nu = 0.01"
    semicolons: bool

    def numbers(self, column: int) -> np.ndarray:
        """A column's values, with NaN for empty cells."""
        cells = self.columns[column]
        if self._is_doubtful(column):
            line, cell = next(each for each in zip(self.lines, cells, strict=True) if _any(_GROUPED, each[1]))
            raise InputError(
                f"{cell!r} on line {line}, which may have a thousands separator: write numbers without one, and "
                "with a decimal point throughout"
            )
        try:
            return np.array(cells, dtype=np.float64)
        except ValueError:
            return np.array([_number(*each) for each in zip(cells, self.lines, strict=True)])

    def _is_doubtful(self, column: int) -> bool:
        """Whether it has a number such as 2,050 or 2.050, and the table does not show which mark is decimal."""
        commas, points = self._marks[","], self._marks["."]
        if not commas and not self.semicolons:
            return False
        text = "\n".join(self.columns[column])
        if not _any(_GROUPED, text):
            return False
        if commas and points:
            return True
        if commas:  # semicolons are the mark of a spreadsheet that writes decimal commas
            return commas == "unclear" and not self.semicolons
        return points == "unclear" and _any(r"\d+", text)

    @cached_property
    def _marks(self) -> dict[str, str | None]:
        """For comma and point: "decimal" if a number shows that it is, "unclear" if none does, None if unused."""
        text = "\n".join("\n".join(column) for column in self.columns)
        marks: dict[str, str | None] = {",": None, ".": None}
        for mark in marks:
            number = rf"\d*[{mark}]\d+(?:[eE][-+]?\d+)?"
            if mark in text and _any(number, text):
                marks[mark] = "decimal" if _any(rf"(?!{_GROUPED} *$){number}", text) else "unclear"
        return marks


def _any(number: str, cells: str) -> bool:
    """Whether one of these cells, each on its own line, is such a number."""
    return re.search(rf"^ *[-+−]?{number} *$", cells, re.MULTILINE) is not None


def _number(cell: str, line: int) -> float:
    text = cell.strip().lower().replace("−", "-")
    if text in _MISSING:
        return np.nan
    if not _is_number(text):
        raise InputError(f"{cell!r} on line {line}, which is not a number")
    try:
        return float(text.replace(",", ".").replace("d", "e"))  # "d" is Fortran's exponent
    except ValueError:
        raise InputError(f"{cell!r} on line {line}: write numbers without thousands separators") from None


def read(path: Path) -> Table:
    require_memory(f"Reading {path}", _BYTES_IN_MEMORY * path.stat().st_size, STREAM_INSTEAD)
    text = path.read_text(encoding="utf-8-sig", errors="replace").split("\n")
    delimiter = _delimiter([line for line in text[-200:] if not _is_comment(line)])
    rows = [(n, cells) for n, line in enumerate(text, 1) if any(map(str.strip, cells := _split(line, delimiter)))]
    comments = {n for n, _ in rows if _is_comment(text[n - 1])}
    body = [row for row in rows if row[0] not in comments]
    width = int(np.median([len(cells) for _, cells in body[-51:]])) if body else 0
    start = next((i for i, (_, cells) in enumerate(body) if _is_data(cells, width)), None)
    if start is None:
        raise InputError(
            f"{path} holds no table of numbers. Save it as CSV in UTF-8, with a header and rows of numbers."
        )
    heading = _header([row for row in rows if row[0] < body[start][0]], body[start:], comments)
    if heading:
        after, header = heading
        # A damaged first row looks unlike data, but only a row of units may be passed over.
        data = [row for row in body[:start] if row[0] > after and _names(row[1])]
        data += [row for row in body[start:] if row[1] != header]
    elif _is_numbering(body[start][1]) and body[start + 1 :]:
        header, data = [f"_{cell}" if cell else "" for cell in body[start][1]], body[start + 1 :]
    else:
        header, data = None, body[start:]
    width = len(header) if header else _filled_width(data)
    for n, cells in data:
        if len(cells) < width or any(map(str.strip, cells[width:])):
            raise InputError(f"Line {n} of {path} has {len(cells)} cells, but the table has {width}. Mend that line.")
    notes = re.findall(_NOTE, "\n".join(text[n - 1] for n in sorted(comments) if n < data[0][0]))
    columns = list(zip(*(cells[:width] for _, cells in data), strict=True))
    names = header and _without_units([name.strip() for name in header])
    return Table(path, names, columns, [n for n, _ in data], {k: float(v) for k, v in notes}, delimiter == ";")


def _is_comment(line: str) -> bool:
    return _COMMENT.match(line) is not None


def _is_number(cell: str) -> bool:
    return re.fullmatch(_NUMBER, cell.strip(), re.IGNORECASE) is not None


def _delimiter(lines: list[str]) -> str | None:
    """The first separator that most lines have, commas last since they may be decimal; None for spaces."""
    lines = [line.strip(" ") for line in lines if re.search(r"\d", line)]
    return next((mark for mark in ";\t|," if 2 * sum(mark in line for line in lines) > len(lines)), None)


def _split(line: str, delimiter: str | None) -> list[str]:
    if '"' not in line:
        return line.split(delimiter)
    return next(csv.reader([line.strip()], delimiter=delimiter or " ", skipinitialspace=True))


def _is_data(cells: list[str], width: int) -> bool:
    """Mostly numbers and as wide as the table, which a title such as "Run,7" is not."""
    numbers = sum(map(_is_number, cells))
    words = sum(cell.strip().lower() not in _MISSING for cell in cells) - numbers
    return len(cells) >= width and (numbers > words or (numbers == words > 0 and 2 * numbers == width))


def _is_numbering(cells: list[str]) -> bool:
    """Whether a row is pandas' default header, 0,1,2,..., perhaps after an unnamed index column."""
    labels = [cell.strip() for cell in (cells if cells[0] else cells[1:])]
    return len(labels) > 2 and labels == list(map(str, range(len(labels))))


def _filled_width(data: list[Row]) -> int:
    """The number of columns, without the empty one that a separator at the end of each line makes."""
    return max(next(i for i in range(len(cells), 0, -1) if cells[i - 1].strip()) for _, cells in data)


def _names(cells: list[str]) -> list[str]:
    return [cell for cell in cells if re.sub(_UNIT, "", cell).strip(" -=")]


def _header(above: list[Row], data: list[Row], comments: set[int]) -> Row | None:
    """The nearest row above the data that names its columns, passing over a row of units."""
    width = _filled_width(data[:50])
    for number, cells in sorted(above, key=lambda row: (row[0] in comments, -row[0])):
        if number in comments:  # as numpy.savetxt writes it
            first = cells[0].lstrip(" \t#%/")
            cells = [first, *cells[1:]] if first or len(cells) == width else cells[1:]
            if len(cells) != width or "=" in "".join(cells):
                continue
        while len(cells) > width and not cells[-1].strip():
            cells = cells[:-1]
        if len(cells) >= width and len(_names(cells)) >= max(width - 1, min(width, 2)):
            return number, cells
    return None


def _without_units(names: list[str]) -> list[str]:
    plain = [re.sub(_UNIT, "", name) for name in names]
    return [short if plain.count(short) == 1 else name for short, name in zip(plain, names, strict=True)]
