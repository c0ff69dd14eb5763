"""Times and parameters, gathered from the files into one row for each sample."""

import numpy as np

from fourierop.errors import InputError
from fourierop.io.arrangement import Arrangement, frames_of
from fourierop.io.selection import Part, Selection


def each_sample(selection: Selection, arrangement: Arrangement | None) -> np.ndarray:
    """One number for each sample, or one for all. A pick, as in "p[2]", takes a column of a table."""
    parts = arrangement.beside(selection) if arrangement else selection.parts
    rows = []
    for part in parts:
        values = part.stored.load().astype(np.float64)
        if selection.pick is not None:
            columns = values.shape[-1] if values.ndim else 0
            if not isinstance(selection.pick, int) or not -columns <= selection.pick < columns:
                raise InputError(f"{selection.name!r} must pick one of {columns} columns, numbered from 0.")
            values = values[..., selection.pick]
        count = arrangement.counts.get(part.file) if arrangement else None
        varies = selection.role == "parameter" and set(part.stored.axes or ()) - {"sample", "channel"}
        if varies or np.squeeze(values).ndim > 1 or (len(parts) > 1 and count and values.size not in (1, count)):
            raise InputError(
                f"The {selection.role} {selection.name!r} has shape {part.stored.shape} in {part.file.path}: it needs "
                f"one number for each sample, or one for all. Give a field as --input, and a table's first column "
                f"as {selection.array}[0]."
            )
        rows.append(np.resize(values, count) if count and len(parts) > 1 else values.ravel())
    return np.concatenate(rows)


def frame_times(time: Selection | None, field: Selection, arrangement: Arrangement) -> np.ndarray:
    """The times of the frames that `field` keeps, (sample, frame); their numbers if the files have no times."""
    parts = arrangement.beside(time) if time else []
    rows: list[np.ndarray] = []
    for number, lead in enumerate(field.parts):
        frames, samples = lead.length("time") or 1, lead.length("sample") or arrangement.counts[lead.file]
        if not time:
            values = np.arange(frames, dtype=np.float64)
        elif len(parts) == len(field.parts):
            values = _table(time, parts[number], samples, frames)
        else:
            start = sum(map(len, rows))
            values = _table(time, parts[0], arrangement.samples, frames)[start : start + samples]
        rows.append(np.broadcast_to(values, (samples, frames))[:, frames_of(field, frames)])
    return np.concatenate(rows)


def _table(time: Selection, part: Part, samples: int, frames: int) -> np.ndarray:
    values = np.squeeze(part.stored.load().astype(np.float64))
    if values.shape == (frames, samples) and (samples != frames or part.stored.axes == ("time", "sample")):
        values = values.T
    if frames == 1 and values.size in (1, samples):
        values = values.reshape(-1, 1)
    elif values.shape not in ((frames,), (samples, frames)):
        raise InputError(
            f"The times {time.name!r} in {part.file.path} have shape {part.stored.shape}, but there are {frames} "
            f"frames: give ({frames},) or {samples, frames}. Check --axes, or name the times with --time."
        )
    return np.broadcast_to(values, (samples, frames))
