"""Files that each hold one frame, gathered into runs."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from fourierop.errors import InputError
from fourierop.io import coordinates, patterns
from fourierop.io.flags import spatial
from fourierop.io.stored import STREAM_INSTEAD, Contents, Stored
from fourierop.memory import require_memory

_BRACES = "Mark the time in the pattern, as in 'step_{time}.csv' or 'run_{sample}/step_{time}.csv'."


def gathered(files: Sequence[Contents], evolving: Collection[str]) -> list[Contents]:
    """Files are frames if their pattern captures {time}, or if they hold one frame of a field that is `evolving`."""
    kinds: dict[frozenset[str], list[Contents]] = {}
    for file in files:
        if "time" in file.captured or any(_is_frame(file, name) for name in evolving):
            kinds.setdefault(frozenset(file.arrays), []).append(file)
    runs: dict[Contents, Contents | None] = {}
    for frames in kinds.values():
        if len(frames) == 1 and "time" not in frames[0].captured:
            continue
        groups: dict[tuple[tuple[str, str], ...], list[Contents]] = {}
        for file in frames:
            groups.setdefault(tuple((k, v) for k, v in file.captured.items() if k != "time"), []).append(file)
        clock = coordinates.time_name(frames[:1], evolving)
        values = [
            {name: [_frame(file, name) for file in each] for name in frames[0].arrays} for each in groups.values()
        ]
        changing = {name for run in values for name, each in run.items() if not _alike(each)} | {*evolving}
        for group, arrays in zip(groups.values(), values, strict=True):
            runs |= dict.fromkeys(group)
            runs[group[0]] = _run(group, arrays, changing, clock)
    return [run for file in files if (run := runs.get(file, file))]


def _is_frame(file: Contents, name: str) -> bool:
    if (stored := file.find(name)) is None or file.grid:
        return False
    if stored.axes is None:
        clock = coordinates.time_name([file], [name])
        return bool(clock and (time := file.find(clock)) and time.size == 1)
    return all(n == 1 for axis, n in zip(stored.axes, stored.shape, strict=True) if axis in ("time", "sample"))


def _frame(file: Contents, name: str) -> Stored:
    """An array in memory, without its axes of one time and one sample."""
    stored = file.arrays[name]
    values, axes = stored.load(), stored.axes
    if axes is None:
        return Stored.of(values.reshape(()), ()) if values.size == 1 else Stored.of(values)
    dropped = tuple(i for i, axis in enumerate(axes) if axis in ("time", "sample"))
    if any(values.shape[i] > 1 for i in dropped):
        raise InputError(f"{file.path} holds several frames or runs of {name!r}. Write * in place of {{time}}.")
    return Stored.of(values.squeeze(dropped), tuple(axis for i, axis in enumerate(axes) if i not in dropped))


def _alike(frames: Sequence[Stored]) -> bool:
    first = frames[0].load()
    return all(np.array_equal(each.load(), first, equal_nan=True) for each in frames[1:])


def _times(files: Sequence[Contents], own: Sequence[Stored]) -> np.ndarray:
    """The files' own times come first, since a number in a name often counts steps."""
    if own and all(each.size == 1 for each in own):
        times = np.array([each.load().item() for each in own], np.float64)
        if len(set(times)) == len(times):
            return times
    if all("time" in file.captured for file in files):
        found = [patterns.number(file.captured["time"]) for file in files]
    else:  # OpenFOAM names a folder after each time
        found = [patterns.number(Path(file.path).parent.name) for file in files]
        if None in found:
            raise InputError(f"{files[0].path} holds one frame, and the files' times are absent or repeat. {_BRACES}")
    seen: dict[float | None, Contents] = {}
    for time, file in zip(found, files, strict=True):
        if seen.setdefault(time, file) is not file:
            raise InputError(f"{seen[time].path} and {file.path} are both at the time {time:g} of one run. {_BRACES}")
    return np.array(found, np.float64)


def _run(files: list[Contents], arrays: dict[str, list[Stored]], changing: set[str], clock: str | None) -> Contents:
    first = files[0]
    times = _times(files, arrays.pop(clock or "", []))
    if "time" not in first.captured and any(len(key) > 1 for key in patterns.varying([file.path for file in files])):
        raise InputError(f"{first.path} holds one frame, and the names do not say which run it belongs to. {_BRACES}")
    order = np.argsort(times)
    require_memory(
        "Gathering frames", sum(each.nbytes for frames in arrays.values() for each in frames), STREAM_INSTEAD
    )
    for file in files:
        if file.mesh != first.mesh or not np.array_equal(file.points, first.points):  # type: ignore[arg-type]
            raise InputError(f"{file.path} has other points than {first.path}. A run's frames must share their mesh.")
    run = replace(first, arrays={clock or "t": Stored.of(times[order], ("time",))})
    for name, frames in arrays.items():
        axes, values = frames[0].axes, [frames[i].load() for i in order]
        line = frames[0].rank == 1 and (axes == (name,) or (not spatial(axes or ()) and name.lower() in "xyz"))
        for i, each in zip(order, values, strict=True):
            if each.shape != frames[0].shape or (line and not coordinates.same(frames[0].load(), each)):
                raise InputError(f"{name!r} has other points in {files[i].path} than in {first.path}. Resample it.")
        timed = name in changing and not line
        stacked = Stored.of(np.stack(values), None if axes is None else ("time", *axes)) if timed else frames[0]
        run.arrays[name] = stacked
    return run
