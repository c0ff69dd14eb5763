"""Numbers and schedules, gathered from the files into one row for each sample."""

import numpy as np

from fourierop.errors import InputError
from fourierop.io.arrangement import Arrangement
from fourierop.io.selection import Part, Selection


def each_sample(selection: Selection, arrangement: Arrangement, lengths: tuple[int, ...] | None = ()) -> np.ndarray:
    """(sample or 1,), or (sample or 1, frame) for a schedule of one of these `lengths`; None allows any length."""
    parts, rows = arrangement.beside(selection), []
    for part in parts:
        count = arrangement.counts.get(part.file) if len(parts) > 1 else arrangement.samples
        values = _rows(selection, part, count or None, lengths)
        if values is None or (len(parts) > 1 and count and len(values) not in (1, count)):
            schedule = f" A schedule has {' or '.join(map(str, lengths))} values for each." if lengths else ""
            raise InputError(
                f"The {selection.role} {selection.name!r} has shape {part.stored.shape} in {part.file.path}: it needs "
                f"one number for each sample, or one for all.{schedule} Give a field as --input, and a table's first "
                f"column as {selection.array}[0]."
            )
        rows.append(np.broadcast_to(values, (count, *values.shape[1:])) if count and len(parts) > 1 else values)
    if len({row.shape[1:] for row in rows}) > 1:
        raise InputError(f"The files differ in how many frames {selection.name!r} has. Give schedules of one length.")
    values = np.concatenate(rows)
    return values[arrangement.window] if len(parts) == 1 and len(values) == arrangement.total else values


def _rows(selection: Selection, part: Part, count: int | None, lengths: tuple[int, ...] | None) -> np.ndarray | None:
    """A pick, as in "p[2]", takes a column of a table."""
    if part.stored.dtype.kind == "c":
        raise InputError(f"{selection.name!r} is complex. Name its parts: {selection.name}.real and .imag.")
    values, axes = part.stored.load().astype(np.float64), part.axes
    if selection.pick is not None:
        columns = values.shape[-1] if values.ndim else 0
        if not isinstance(selection.pick, int) or not -columns <= selection.pick < columns:
            raise InputError(f"{selection.name!r} must pick one of {columns} columns, numbered from 0.")
        values, axes = values[..., selection.pick], axes[:-1]
    if selection.role == "parameter" and set(axes) - {"sample", "time", "channel"}:
        return None
    if selection.role == "parameter" and "time" in axes:
        values = np.moveaxis(values, axes.index("time"), -1)
        return values.reshape(-1, values.shape[-1])
    table = np.atleast_2d(np.squeeze(values))
    if len(table) == 1 and (axes or table.size in (1, count) or not (lengths is None or table.size in lengths)):
        return table[0]
    for each in (table, table.T):
        fits = len(each) in (1, count or len(each)) and (lengths is None or each.shape[1] in lengths)
        if fits and each.ndim == 2 and not axes:
            return each
    return None
