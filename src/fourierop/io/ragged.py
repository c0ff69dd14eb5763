"""Files whose numbers of scattered points differ: the shorter ones are filled up, and a mask marks the real points."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fourierop.data.scattered import filled
from fourierop.grid import POINT
from fourierop.io.selection import Part, Selection
from fourierop.io.stored import Stored

MASK = "mask"


def fill_up(fields: Sequence[Selection], always_masked: bool = False) -> list[Selection]:
    """Give all files' parts the same number of points. Returns the mask that this calls for, unless there is one."""
    fields = [field for field in fields if POINT in field.space]
    if not fields:
        return []
    counts = {part.file: n for field in reversed(fields) for part in field.parts if (n := part.length(POINT))}
    most = max(counts.values(), default=0)
    # Separate files of inputs and of outputs that disagree are a mistake, which `Arrangement` reports.
    ragged = len({part.length(POINT) for part in fields[0].parts}) > 1 and _paired(fields, counts)
    if not counts or not (ragged or always_masked):
        return []
    for part in (part for field in fields for part in field.parts if ragged):
        if part.length(POINT) == counts.get(part.file, most) < most:
            values = filled(part.stored.load(), part.axes.index(POINT), most)
            part.stored = replace(Stored.of(values), axes=part.stored.axes)
            part.file.grid = part.file.grid and part.file.grid.resized([most])
    if any(field.role == "mask" for field in fields):
        return []
    parts = [Part(p.file, Stored.of(np.arange(most) < counts.get(p.file, most)), (POINT,)) for p in fields[0].parts]
    return [Selection(MASK, "mask", MASK, None, parts, (POINT,))]


def _paired(fields: Sequence[Selection], counts: dict) -> bool:
    return len({tuple(counts.get(part.file) for part in field.parts) for field in fields}) == 1
