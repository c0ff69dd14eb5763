"""The reading of unnamed axes where the shapes and the file leave only one; a refusal where they leave several."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from fourierop.errors import InputError
from fourierop.io.selection import Selection
from fourierop.io.spellings import Axes, spatial

FEW = 6  # the longest axis that is taken for a vector's components without being named so

Reading = dict[str, Axes]  # by array


@dataclass(frozen=True)
class Evidence:
    """The lengths of the file's other arrays, which an axis may match."""

    coordinates: dict[str, int]
    frames: int | None
    samples: int | None


class UnclearAxes(InputError):
    """`flags` holds, for each possible reading, the values of --axes that choose it."""

    def __init__(self, message: str, flags: list[list[str]]) -> None:
        super().__init__(message)
        self.flags = flags


def guess(fields: Sequence[Selection], evidence: Evidence) -> Reading:
    shapes = {field.array: field.parts[0].stored.shape for field in fields}
    timed = {field.array for field in fields if field.needs_time}
    static = {field.array for field in fields if field.static} - timed
    # Arrays of one shape and role are read alike, which keeps the combinations few.
    kind = {name: (shape, name in timed, name in static) for name, shape in shapes.items()}
    options = {each: list(_plausible(*each, evidence)) for each in kind.values()}
    combined = (dict(zip(options, choice, strict=True)) for choice in itertools.product(*options.values()))
    readings = [{name: choice[kind[name]] for name in shapes} for choice in combined]
    readings = _likeliest([r for r in readings if len(set(_grids(r, shapes))) == 1], shapes, evidence, bool(timed))
    if len(readings) == 1:
        return readings[0]
    listed = " and ".join(f"{name!r} {shape}" for name, shape in shapes.items())
    if not readings:
        raise InputError(
            f"No reading of {listed} gives one grid{' and a time axis' if timed else ''}. Fields must share their "
            "points. Name the axes with --axes, as in --axes sample,time,x,y,channel, or --axes NAME=... for one field."
        )
    flags = [axes_flags(reading) for reading in readings]
    lines = [
        f"  {' '.join(f'--axes {flag}' for flag in each)}   ({_in_words(reading, shapes)})"
        for each, reading in zip(flags, readings, strict=True)
    ]
    raise UnclearAxes(f"The axes of {listed} can be read in several ways. Choose one:\n" + "\n".join(lines[:8]), flags)


def _plausible(shape: tuple[int, ...], timed: bool, static: bool, evidence: Evidence) -> Iterator[Axes]:
    """The layouts in common use that this shape could have, the plainest first."""
    for sample, time, channel in itertools.product(("first", "last", ""), ("", "first", "last"), ("", "last", "first")):
        places = {"sample": sample, "time": time, "channel": channel}
        first = [role for role, place in places.items() if place == "first"]
        last = [role for role in ("time", "channel", "sample") if places[role] == "last"]
        points = shape[len(first) : max(0, len(shape) - len(last))]
        if not 1 <= len(points) <= 4 or min(points) < 2 or (static if time else timed):
            continue
        axes = (*first, *_spatial_names(points, evidence.coordinates), *last)
        size = dict(zip(axes, shape, strict=True))
        if size.get("channel", 1) > FEW or size.get("time", 2) < 2:
            continue
        located = all(evidence.coordinates.get(name) == size[name] for name in spatial(axes))
        one_run = len(shape) == 1 + timed or (time and size["time"] == evidence.frames)
        if sample == "first" or located or (not sample and one_run):
            yield axes


def _spatial_names(points: Sequence[int], coordinates: dict[str, int]) -> list[str]:
    unused = dict(coordinates)
    names = []
    for length in points:
        names.append(next((name for name, n in unused.items() if n == length), ""))
        unused.pop(names[-1], None)
    spare = (name for name in "xyzw" if name not in names)
    return [name or next(spare) for name in names]


def _sizes(reading: Reading, shapes: dict[str, tuple[int, ...]]) -> list[dict[str, int]]:
    return [dict(zip(axes, shapes[name], strict=True)) for name, axes in reading.items()]


def _grids(reading: Reading, shapes: dict[str, tuple[int, ...]]) -> list[tuple[int, ...]]:
    return [tuple(size[name] for name in spatial(list(size))) for size in _sizes(reading, shapes)]


def _likeliest(
    readings: list[Reading], shapes: dict[str, tuple[int, ...]], evidence: Evidence, timed: bool
) -> list[Reading]:
    """Narrow the readings by each kind of support in turn, the strongest first."""

    def keep(support: Callable[[Reading], int]) -> None:
        best = max(map(support, readings), default=0)
        readings[:] = [reading for reading in readings if support(reading) == best]

    def lengths(reading: Reading, axis: str) -> set[int]:
        return {size[axis] for size in _sizes(reading, shapes) if axis in size}

    def samples_agree(reading: Reading) -> bool:
        counts = lengths(reading, "sample") or {1}
        # A field without samples is shared by all of them, which one with frames cannot be.
        shared = all("sample" in axes or "time" not in axes for axes in reading.values())
        return len(counts | {evidence.samples or min(counts)}) == 1 and (shared or counts == {1})

    def located(reading: Reading) -> list[bool]:
        return [{evidence.coordinates.get(a)} == lengths(reading, a) for a in spatial(next(iter(reading.values())))]

    def square(reading: Reading) -> bool:
        return len(set(_grids(reading, shapes)[0])) == 1

    def plain(reading: Reading, *tail: str) -> bool:
        return all(axes in (p := ("sample", *spatial(axes)), (*p, *tail)) for axes in reading.values())

    def few_frames_last(reading: Reading) -> bool:
        return any(axes[-1] == "time" and shapes[name][-1] <= FEW for name, axes in reading.items())

    keep(samples_agree)
    keep(lambda r: sum(located(r)) + (lengths(r, "time") == {evidence.frames}))
    keep(lambda r: plain(r) and square(r))
    keep(lambda r: all(located(r)))
    if timed:
        keep(lambda r: square(r) and len(_grids(r, shapes)[0]) > 1 and not few_frames_last(r))
    if len({_grids(reading, shapes)[0] for reading in readings}) == 1:
        keep(lambda r: plain(r, "channel"))
        # A short first axis counts samples, rather than the components of a lone sample.
        keep(lambda r: sum("sample" in axes for axes in r.values()))
    return readings


def axes_flags(reading: Reading) -> list[str]:
    """One flag for the fullest layout, and one more for each array that it would not reach by dropping time."""
    fullest = max(reading.values(), key=len)
    implied = (fullest, tuple(axis for axis in fullest if axis != "time"), ("sample", *spatial(fullest)))
    others = [f"{name}={','.join(axes)}" for name, axes in reading.items() if axes not in implied]
    return [",".join(fullest), *others]


def _in_words(reading: Reading, shapes: dict[str, tuple[int, ...]]) -> str:
    size = max(_sizes(reading, shapes), key=len)
    counted = {"sample": "sample", "time": "frame", "channel": "component"}
    words = [f"{size[axis]} {noun}{'s' * (size[axis] != 1)}" for axis, noun in counted.items() if axis in size]
    return ", ".join([*words, " x ".join(map(str, _grids(reading, shapes)[0])) + " points"])
