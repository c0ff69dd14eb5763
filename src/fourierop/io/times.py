"""The times of the frames or of the samples."""

from collections.abc import Mapping
from contextlib import suppress

import numpy as np

from fourierop.errors import InputError
from fourierop.io.arrangement import Arrangement, frames_of
from fourierop.io.parameters import each_sample
from fourierop.io.selection import Part, Selection, listing
from fourierop.io.trained import Trained


def of_frames(
    times: Selection | None, field: Selection, arrangement: Arrangement, trained: Trained | None
) -> np.ndarray:
    """(sample, frame), for the frames that `field` keeps. Files without times get training's, or count their frames."""
    if trained and times and field.role == "trajectory" and trained.schema.forcing:
        table, frames = _rows(times, arrangement, arrangement.samples), field.parts[0].length("time") or 1
        if table.shape[1] > frames and field.pick is None:  # a schedule goes on after the state's last frame
            return table[:, :frames]
    single = all("time" not in part.axes for part in field.parts)
    if single and times and times.parts[0].stored.size not in (1, arrangement.samples):
        times = None  # they belong to frames that this file does not hold
    found = _stored(times, field, arrangement)
    if times or not trained:
        return found
    known, count = np.array(trained.reading.get("frames") or []), found.shape[1]
    if len(known) == count or (single and len(known)):
        return np.broadcast_to(known[:count], found.shape)
    if trained.schema.step:
        return np.broadcast_to((*known, 0)[0] + trained.schema.step * np.arange(count), found.shape)
    if len(known) and not trained.reading.get("time"):
        return found
    raise InputError(f"The {count} frames of {field.name!r} need their times: store them as 't'.")


def of_schedules(
    times: Selection | None, lengths: Mapping[str, int], arrangement: Arrangement, samples: int, trained: Trained | None
) -> np.ndarray:
    """(sample, frame), where only inputs and parameters have frames."""
    if times:
        return _rows(times, arrangement, samples)
    if not trained:
        return np.arange(max(lengths.values()), dtype=np.float64)[None]
    forcing, known = trained.schema.forcing, trained.reading.get("frames") or []
    counts = [count + (forcing[name].timing == "intervals") for name, count in lengths.items() if name in forcing]
    if not counts and not known:
        raise InputError("Give a schedule with a value for each frame, or the frames' times with --time.")
    return (*known, 0)[0] + (trained.schema.step or 1.0) * np.arange(min(counts, default=len(known)))[None]


def asked(
    times: Selection | None, arrangement: Arrangement, samples: int, solved: bool, trained: Trained | None
) -> np.ndarray:
    """One time for each sample; or, for cases whose frames are yet to be predicted, (sample, frame)."""
    reading = trained.reading if trained else {}
    known = None if solved else reading.get("frames")
    if times is None:
        if not known:
            name = reading.get("time") or "t"
            raise InputError(
                f"The model needs a time: give --time NUMBER, or add {name!r} to {listing(arrangement.files)}."
            )
        return np.broadcast_to(known, (samples, len(known)))
    stored = times.parts[0].stored
    if stored.axes or not trained:
        frames = "time" in (stored.axes or ())
    else:
        total = sum(part.stored.size for part in times.parts)
        frames = bool(known) or (not reading and samples > 1 and stored.size > 1 and total != samples)
        frames = frames or (samples == 1 and stored.size > 1 and bool(arrangement.fields))
    if frames and not solved:
        return _rows(times, arrangement, samples)
    each = each_sample(times, arrangement)
    return np.broadcast_to(each[:, None], (max(samples, len(each)), 1)) if known else each


def durations(times: Selection | None, arrangement: Arrangement) -> dict[str, list[float]]:
    """For each field of picked frames, the least and the most time from the start to its last one.

    The start is the first frame that an input picks, or else the file's first.
    """
    picked = [each for each in arrangement.fields if each.pick is not None and "time" in each.parts[0].axes]
    picked = [each for each in picked if each.role == "input" or (each.role == "output" and isinstance(each.pick, int))]
    if times and picked:
        with suppress(InputError):  # the times need not be those of these frames
            first = next((each for each in picked if each.role == "input"), picked[0].picking(0))
            start = _stored(times, first, arrangement)[:, 0]
            spans = {each.name: _stored(times, each, arrangement)[:, -1] - start for each in picked}
            return {name: [float(span.min()), float(span.max())] for name, span in spans.items()}
    return {}


def _stored(times: Selection | None, field: Selection, arrangement: Arrangement) -> np.ndarray:
    parts = arrangement.beside(times) if times else []
    rows: list[np.ndarray] = []
    start = 0
    for number, lead in enumerate(field.parts):
        frames, samples = lead.length("time") or 1, lead.length("sample") or arrangement.counts[lead.file]
        if not times:
            values = np.arange(frames, dtype=np.float64)
        elif len(parts) == len(field.parts):
            values = _table(times, parts[number], samples, frames)
        else:
            values = _table(times, parts[0], arrangement.samples, frames)[start : start + samples]
        rows.append(np.broadcast_to(values, (samples, frames))[:, frames_of(field, frames)])
        start += samples
    return np.concatenate(rows)


def _table(times: Selection, part: Part, samples: int, frames: int) -> np.ndarray:
    values = np.squeeze(part.stored.load().astype(np.float64))
    if values.shape == (frames, samples) and (samples != frames or part.stored.axes == ("time", "sample")):
        values = values.T
    if frames == 1 and values.size in (1, samples):
        values = values.reshape(-1, 1)
    elif values.shape not in ((frames,), (samples, frames)):
        raise InputError(
            f"The times {times.name!r} in {part.file.path} have shape {part.stored.shape}, but there are {frames} "
            f"frames: give ({frames},) or {samples, frames}. Check --axes, or name the times with --time."
        )
    return np.broadcast_to(values, (samples, frames))


def _rows(times: Selection, arrangement: Arrangement, samples: int) -> np.ndarray:
    """(sample, frame), with as many frames as the files have times."""
    parts = arrangement.beside(times)
    tables = [np.atleast_2d(np.squeeze(part.stored.load().astype(np.float64))) for part in parts]
    if len(tables) > 1:
        counts = [arrangement.counts.get(part.file, 1) for part in parts]
        tables = [np.repeat(t, n, axis=0) if len(t) == 1 else t for t, n in zip(tables, counts, strict=True)]
    if len({table.shape[1:] for table in tables}) > 1 or len(table := np.concatenate(tables)) not in (1, samples):
        raise InputError(f"The times {times.name!r} must be (frame,) or (sample, frame), for {samples} samples.")
    return np.broadcast_to(table, (samples, table.shape[1]))
