"""The reading of unnamed axes where the shapes and the file leave only one; a refusal where they leave several."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from fourierop.errors import InputError
from fourierop.io.flags import Axes, spatial
from fourierop.io.selection import Selection

FEW = 6  # the longest axis that is taken for a vector's components without being named so

Reading = dict[str, Axes]  # by array


@dataclass(frozen=True)
class Evidence:
    """The lengths of the file's other arrays, which an axis may match."""

    coordinates: dict[str, int]
    frames: int | None
    samples: int | None
    time_named: bool = False  # by the user, as one time for each sample must be


class UnclearAxes(InputError):
    """`flags` holds, for each possible reading, the values of --axes that choose it."""

    def __init__(self, message: str, flags: list[list[str]]) -> None:
        super().__init__(message)
        self.flags = flags


def guess(fields: Sequence[Selection], evidence: Evidence) -> Reading:
    shapes = {field.array: field.parts[0].stored.shape for field in fields}
    timed = {field.array for field in fields if field.needs_time}
    inputs = {field.array for field in fields if field.static} - timed
    outputs = {field.array for field in fields if field.role == "output" and field.pick is None} - timed
    stepped = {field.array for field in fields if field.role == "trajectory"}
    # Arrays of one shape and role are read alike, which keeps the combinations few.
    kind = {name: (shape, name in timed, name in inputs, name in outputs) for name, shape in shapes.items()}
    options = {each: list(_plausible(*each, evidence, bool(stepped))) for each in kind.values()}
    combined = (dict(zip(options, choice, strict=True)) for choice in itertools.product(*options.values()))

    def consistent(reading: Reading) -> bool:
        frames = {name: size.get("time") for name, size in zip(reading, _sizes(reading, shapes), strict=True)}
        count = next((frames[name] for name in stepped), evidence.frames) or 0
        numbers = [name for name in outputs if not spatial(reading[name])]
        count = count or max((frames[name] or 0 for name in outputs if name not in numbers), default=0)
        return (
            len(set(_grids(reading, shapes))) == 1
            and len({frames[name] is None for name in outputs | stepped}) <= 1
            and all(frames[name] in (None, count, count - 1) for name in inputs)
            and all(frames[name] in (None, count) for name in numbers)
        )

    readings = [{name: choice[kind[name]] for name in shapes} for choice in combined]
    readings = _likeliest(list(filter(consistent, readings)), shapes, evidence, bool(timed), inputs, outputs)
    if len(readings) == 1 and not evidence.frames:
        # An axis without coordinates before those that have them may be time, which must not pass for space.
        first, *rest = max(map(spatial, readings[0].values()), key=len)
        untimed = not any("time" in axes for axes in readings[0].values())
        if untimed and len(rest) > 1 and first not in evidence.coordinates and {*rest} <= {*evidence.coordinates}:
            readings.insert(0, {k: tuple("time" if a == first else a for a in v) for k, v in readings[0].items()})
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


def _plausible(
    shape: tuple[int, ...], timed: bool, given: bool, result: bool, evidence: Evidence, stepped: bool
) -> Iterator[Axes]:
    """The layouts in common use that this shape could have, the plainest first."""
    for sample, time, channel in itertools.product(("first", "last", ""), ("", "first", "last"), ("", "last", "first")):
        places = {"sample": sample, "time": time, "channel": channel}
        first = [role for role, place in places.items() if place == "first"]
        last = [role for role in ("time", "channel", "sample") if places[role] == "last"]
        points = shape[len(first) : max(0, len(shape) - len(last))]
        if not 1 <= len(points) <= 4 or min(points) < 2 or (timed and not time):
            continue
        axes = (*first, *_spatial_names(points, evidence.coordinates), *last)
        size = dict(zip(axes, shape, strict=True))
        if size.get("channel", 1) > FEW or size.get("time", 2) < 2:
            continue
        located = all(evidence.coordinates.get(name) == size[name] for name in spatial(axes))
        if given and time and not stepped:
            unlikely = size["time"] <= FEW or (evidence.time_named and not (located and len(points) > 1))
            if not sample or (size["sample"] == evidence.frames and unlikely):
                continue  # the times are likelier to be the samples' own
        one_run = len(shape) == 1 + timed or (time and size["time"] == evidence.frames)
        if sample == "first" or located or (not sample and one_run):
            yield axes
    for roles in ((), ("sample",), ("sample", "time"), ("time",)) if result else ():
        if len(roles) == sum(n > 1 for n in shape):
            yield number_axes(shape, roles)


def number_axes(shape: Sequence[int], roles: Axes) -> Axes:
    """The axes of an array that lies nowhere in the domain, whose longer axes have these roles."""
    left = iter(roles)
    return tuple(next(left) if n > 1 else "channel" for n in shape)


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
    sizes = _sizes(reading, shapes)
    return [tuple(size[name] for name in space) for size in sizes if (space := spatial(list(size)))]


def _likeliest(
    readings: list[Reading],
    shapes: dict[str, tuple[int, ...]],
    evidence: Evidence,
    timed: bool,
    inputs: set[str],
    outputs: set[str],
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
        shared = all("sample" in axes or not ("time" in axes or name in outputs) for name, axes in reading.items())
        return len(counts | {evidence.samples or min(counts)}) == 1 and (shared or counts == {1})

    def located(reading: Reading) -> list[bool]:
        return [
            {evidence.coordinates.get(a)} == lengths(reading, a) for a in max(map(spatial, reading.values()), key=len)
        ]

    def has_the_frames(reading: Reading) -> bool:
        others = {name: axes for name, axes in reading.items() if name not in inputs}  # those were checked before
        return bool(lengths(reading, "time")) and lengths(others, "time") <= {evidence.frames} and bool(evidence.frames)

    def square(reading: Reading) -> bool:
        return len(set(_grids(reading, shapes)[0])) == 1

    def plain(reading: Reading, *tail: str) -> bool:
        return all(axes in (p := ("sample", *spatial(axes)), (*p, *tail)) for axes in reading.values() if spatial(axes))

    def few_frames_last(reading: Reading) -> bool:
        return any(axes[-1] == "time" and shapes[name][-1] <= FEW for name, axes in reading.items())

    def laid_out_alike(reading: Reading) -> int:
        """An input of a result's very shape has its frames, unless they come last, as components usually do."""
        framed = {shapes[k]: v for k, v in reading.items() if k not in inputs and "time" in v[:-1]}
        return sum(reading[name] == framed.get(shapes[name]) for name in inputs) if evidence.frames else 0

    keep(samples_agree)
    keep(lambda r: sum(bool(spatial(axes)) for axes in r.values()))
    keep(lambda r: sum(located(r)) + has_the_frames(r))
    keep(laid_out_alike)
    keep(lambda r: -sum("time" in r[name] for name in inputs))
    keep(lambda r: len({axes.index("time") for axes in r.values() if {"sample", "time"} <= {*axes}}) <= 1)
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
    others = [f"{name}={','.join(axes)}" for name, axes in reading.items() if axes not in implied and spatial(axes)]
    return [",".join(fullest), *others]


def _in_words(reading: Reading, shapes: dict[str, tuple[int, ...]]) -> str:
    size = max(_sizes(reading, shapes), key=len)
    counted = {"sample": "sample", "time": "frame", "channel": "component"}
    words = [f"{size[axis]} {noun}{'s' * (size[axis] != 1)}" for axis, noun in counted.items() if axis in size]
    return ", ".join([*words, " x ".join(map(str, _grids(reading, shapes)[0])) + " points"])
