"""What the readers of solvers' own text formats share: numbers in bulk, and columns as fields."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from fourierop.errors import InputError
from fourierop.io.formats.text import headings
from fourierop.io.stored import STREAM_INSTEAD, Contents, Stored
from fourierop.memory import require_memory

_PIECE = re.compile(r"(?s).{1,2000000}\S*")  # bounds the memory that words take before they are numbers


@dataclass
class Text:
    """A part of a file, which knows its place for messages."""

    path: Path
    text: str
    line: int = 1

    @classmethod
    def of(cls, path: Path) -> Self:
        """The whole file, with blank lines for those that are comments."""
        require_memory(f"Reading {path}", 4 * path.stat().st_size, STREAM_INSTEAD)
        return cls(path, re.sub(r"(?m)^[ \t]*#.*", "", path.read_text(encoding="utf-8-sig", errors="replace")))

    def split(self, starts: list[int]) -> list["Text"]:
        """The parts that start at these places."""
        parts, line = [], self.line
        for start, stop in zip([0, *starts], [*starts, None], strict=True):
            parts.append(Text(self.path, self.text[start:stop], line))
            line += parts[-1].text.count("\n")
        return parts[1:]

    def numbers(self) -> np.ndarray:
        """All its words. As in Fortran, an exponent may have a D or no letter, and 3*0.5 is 0.5 three times."""
        return np.concatenate([np.zeros(0), *(self._numbers(piece[0]) for piece in _PIECE.finditer(self.text))])

    def _numbers(self, piece: str) -> np.ndarray:
        try:
            return np.array(piece.split(), np.float64)
        except ValueError:
            words = re.sub(r"(?<=[\d.])(?:[dD]|(?=[-+]\d{3}\b))", "e", piece).replace("−", "-").split()
        counts = np.ones(len(words), np.int64)
        for place in [place for place, word in enumerate(words) if "*" in word]:
            if match := re.fullmatch(r"(\d{1,12})\*(.+)", words[place]):
                counts[place], words[place] = int(match[1]), match[2]
        require_memory(f"Reading {self.path}", 8 * int(counts.sum()), "Check its repeat counts, such as 3*0.5.")
        try:
            return np.array(words, np.float64).repeat(counts)
        except ValueError:
            word = next(given for given, word in zip(piece.split(), words, strict=True) if not _is_float(word))
        line = next(n for n, text in enumerate(self.text.split("\n"), self.line) if word in text.split())
        raise InputError(f"Line {line} of {self.path} holds {word[:40]!r}, which is not a number. Mend that line.")

    def rows(self, width: int = 0) -> np.ndarray:
        """(row, column), by default as wide as the first line. A row may be wrapped, but starts a line."""
        values = self.numbers()
        counts = np.array([len(line.split()) for line in self.text.split("\n")])
        if not len(values):
            raise InputError(f"{self.path} has no rows of numbers after line {self.line}. Export it again.")
        lines = np.flatnonzero(counts)
        counts, width = counts[lines], width or int(counts[lines[0]])
        wrapped = counts[: np.searchsorted(counts.cumsum(), width) + 1]
        wrong = np.flatnonzero(counts != np.resize(wrapped, len(counts))) if wrapped.sum() == width else [0]
        if len(wrong) or len(values) != counts.sum() or len(values) % width:
            at = wrong[0] if len(wrong) else -1
            raise InputError(
                f"Line {self.line + lines[at]} of {self.path} has {counts[at]} numbers, but a row has {width}. "
                "Mend that line, or export the file again if it is cut short."
            )
        return values.reshape(-1, width)


def _is_float(word: str) -> bool:
    try:
        float(word)
    except ValueError:
        return False
    return True


def at_points(
    kind: str, positions: Mapping[str, np.ndarray], fields: Mapping[str, np.ndarray], times: np.ndarray
) -> Contents:
    """`fields` are (time, point[, component]). `times` may be empty, if there is one frame."""
    file, timed = Contents(kind), len(times) > 1
    for axis, x in positions.items():
        file.add(axis, Stored.of(x, ("point",)))
    for name, values in fields.items():
        axes = ("time", "point", "channel")[: values.ndim]
        file.add(name, Stored.of(values, axes) if timed else Stored.of(values[0], axes[1:]))
    add_times(file, times)
    return file


def add_times(file: Contents, times: np.ndarray) -> None:
    if len(times):
        file.coordinates["time"] = name = "time" if "time" not in file.arrays else "t-coordinate"
        file.add(name, Stored.of(times, ("time",)) if len(times) > 1 else Stored.of(times[0]))


def join_components(file: Contents) -> None:
    """Columns such as U.U1 and U.U2 become one field. Each can still be named alone."""
    for field, names in headings.vectors(file.arrays).items():
        parts = [file.arrays[name] for name in names]
        layouts = {(part.axes, file.units.get(name)) for name, part in zip(names, parts, strict=True)}
        if field in file.arrays or len(layouts) > 1 or not (axes := parts[0].axes) or "channel" in axes:
            continue
        file.add(field, Stored.of(np.stack([part.load() for part in parts], -1), (*axes, "channel")))
        file.unlisted |= {name: file.arrays.pop(name) for name in names}
        if names[0] in file.units:
            file.units[field] = file.units[names[0]]
