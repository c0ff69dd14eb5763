"""What each column of a table is: a label, a time, a coordinate or values."""

from dataclasses import dataclass, field

import numpy as np

from fourierop.errors import InputError
from fourierop.grid import POINT
from fourierop.io.formats.text import headings
from fourierop.io.formats.text.headings import Heading
from fourierop.io.formats.text.table import Table
from fourierop.io.stored import Hints

NODE = "node"
_MOST_COMPONENTS = 9
_LABELS = ("name", "label", "design", "design_point", "design point", "dp")  # in a table of runs


@dataclass
class Columns:
    table: Table
    headings: list[Heading]
    axes: dict[str, int] = field(default_factory=dict)  # "sample", "time", NODE or a spatial axis -> its column
    plain: dict[str, int] = field(default_factory=dict)
    swept: dict[str, list[int]] = field(default_factory=dict)  # a column for each time or set of parameters
    spread: dict[str, dict[str, tuple[float, ...]]] = field(default_factory=dict)  # those of `plain` that are numbered
    of_points: bool = False  # each row is a point, and not a run

    @property
    def space(self) -> list[str]:
        return [axis for axis in self.axes if axis not in ("sample", "time", NODE)]

    def key(self, axis: str) -> np.ndarray:
        """The values of a column that says where its row belongs."""
        name = self.headings[self.axes[axis]].name
        try:
            values = self.table.numbers(self.axes[axis])
        except InputError as error:
            raise InputError(f"The column {name!r} of {self.table} holds {error}.") from None
        if not (finite := np.isfinite(values) & np.isreal(values)).all():
            raise InputError(f"Line {self.table.frame.index[finite.argmin()]} of {self.table} has no {name}.")
        return values


def classified(table: Table, header: list[str], hints: Hints) -> Columns:
    found = Columns(table, headings.parsed(header))
    seen: dict[Heading, int] = {}
    for i, heading in enumerate(found.headings):
        if not heading.name:
            continue
        if (first := seen.setdefault(heading, i)) != i:
            if not table.frame[first].equals(table.frame[i]):  # Fluent repeats the coordinates
                raise InputError(f"{table} has several columns called {header[i].strip()!r}. Give each its own name.")
        elif heading.settings:
            found.swept.setdefault(heading.name, []).append(i)
        else:
            found.plain[heading.name] = i
    found.spread = headings.spread_fields(found.plain)
    numbered = {name for points in found.spread.values() for name in points}
    for name, i in found.plain.items():
        called = hints.renames.get(name, name)
        axis = None if called in numbered else headings.axis_of(called, hints.space)
        axis = NODE if called not in numbered and not axis and headings.is_node_number(called) else axis
        if i < table.coordinates and axis != "time":
            axis = axis or called.lower()
        if called in hints.params and axis not in ("sample", "time"):
            continue
        if axis and (axis not in found.axes or called.lower() in ("t", "time", "sample", POINT)):
            found.axes[axis] = i
    found.of_points = _lists_points(found, hints)
    if not found.of_points:
        found.axes = {axis: i for axis, i in found.axes.items() if axis in ("sample", "time")}
        named = (i for name, i in found.plain.items() if name.lower() in _LABELS and table.frame[i].is_unique)
        if "sample" not in found.axes and (label := next(named, None)) is not None:
            found.axes["sample"] = label
    taken = set(found.axes.values())
    found.plain = {name: i for name, i in found.plain.items() if i not in taken}
    return found


def _lists_points(found: Columns, hints: Hints) -> bool:
    """A table of runs may have parameters called x and y, and a table of points numbered components."""
    table, axes = found.table, found.axes
    if not found.space and POINT not in hints.space and (NODE not in axes or found.spread):
        return False
    wide = any(len(each) > _MOST_COMPONENTS or not headings.counts(each.values()) for each in found.spread.values())
    if "sample" in axes:
        if table.frame[[axes[a] for a in ("sample", "time") if a in axes]].head(100_000).duplicated().any():
            return True
        if len(table.frame) > 100_000:
            return not wide
        if found.headings[axes["sample"]].name.lower() not in ("id", "number") or found.spread:
            return False
        axes.setdefault(NODE, axes.pop("sample"))
    files = [i for name, i in found.plain.items() if name.lower() in ("file", "filename", "path")]
    if files and table.frame[files[0]].is_unique:
        return False
    marked = table.coordinates or found.swept or (found.space and NODE in axes)
    return bool(marked or not wide)
