"""Space-filling tables of runs."""

import itertools
import os
import re
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd

from fourierop.errors import InputError, require_whole
from fourierop.files import PathLike
from fourierop.io.formats import open_files
from fourierop.io.formats.text.headings import axis_of, spread_fields
from fourierop.io.writing import SAMPLE, require_table, write_table
from fourierop.memory import require_memory

FILE, DEFAULT_FILE = "file", f"run_{SAMPLE}.csv"
DIGITS = 6  # of a range, so that a value that is typed into a solver is the table's own
CANDIDATES, PLACES = 8, 64  # tried for each run of an extended plan, and then for each of its coordinates
SWEEPS, WORK = 8, 1 << 28  # the most passes over those coordinates, and the most values of the kernel in them all


@dataclass(frozen=True)
class Range:
    low: float
    high: float
    logarithmic: bool

    @classmethod
    def of(cls, name: str, given: Sequence[float | str]) -> Self:
        try:
            (low, high), scale = map(float, given[:2]), list(given[2:])
        except (TypeError, ValueError, KeyError):
            low, high, scale = np.nan, np.nan, []
        if isinstance(given, str) or not -np.inf < low < high < np.inf or scale not in ([], ["log"]):
            raise InputError(
                f"The range of {name!r} is a lower and a higher number, and then 'log' if you wish, not {given!r}."
            )
        if scale and low <= 0:
            raise InputError(f"The logarithmic range of {name!r} must lie above zero. Raise {low:g}, or drop 'log'.")
        return cls(low, high, bool(scale))

    def shares(self, values: np.ndarray) -> np.ndarray:
        if self.logarithmic:
            return np.log(values.clip(min=1e-300) / self.low) / np.log(self.high / self.low)
        return (values - self.low) / (self.high - self.low)

    def values(self, shares: np.ndarray) -> np.ndarray:
        low, high = self.low, self.high
        exact = low * (high / low) ** shares if self.logarithmic else low + (high - low) * shares
        sizes = np.minimum(exact if self.logarithmic else np.full_like(exact, np.inf), high - low)
        decimals = DIGITS - 1 - np.floor(np.log10(sizes)).astype(int)
        return np.clip(list(map(round, exact.tolist(), decimals.tolist())), low, high)


def plan(
    params: Mapping[str, Sequence[float | str]],
    runs: int,
    out: PathLike | None = None,
    *,
    extend: PathLike | pd.DataFrame | None = None,
    file: str | None = None,
    seed: int = 0,
) -> pd.DataFrame:
    """A table of `runs` cases that fill the ranges evenly, indexed by their labels. It is also written to `out`.

    `params` maps names to `(low, high)` or `(low, high, "log")`. A name may carry a unit, as in "power [W]"; these
    are kept in the table's `attrs["units"]`. The column "file" says where each run's results belong, by the pattern
    `file`. The rows of a plan to `extend` stay and count among the `runs`, and the new ones fill their gaps.
    """
    require_whole(runs=(runs, 1), seed=(seed, 0))
    require_memory("This plan", 100 * runs * CANDIDATES * len(params), "Ask for fewer runs.")
    if out is not None:
        require_table(out)
    ranges, units = _ranges(params)
    earlier = pd.DataFrame({name: np.empty(0) for name in ranges}) if extend is None else _earlier(extend, out)
    units = _require_extensible(earlier, ranges, units, runs)
    taken = np.column_stack([each.shares(earlier[name].to_numpy(float)) for name, each in ranges.items()])
    shares = _points(runs - len(earlier), taken[(abs(taken - 0.5) <= 0.5 + 1e-9).all(axis=1)], seed)

    pattern = _pattern(file, earlier)
    if FILE not in earlier:
        earlier = earlier.assign(**{FILE: [pattern.replace(SAMPLE, str(label)) for label in earlier.index]})
    used = {*map(str, earlier.index), *earlier[FILE]}
    free = (n for n in map(str, itertools.count(len(earlier) + 1)) if used.isdisjoint([n, pattern.replace(SAMPLE, n)]))
    labels = list(itertools.islice(free, len(shares)))
    columns = {name: each.values(column) for (name, each), column in zip(ranges.items(), shares.T, strict=True)}
    new = pd.DataFrame(columns | {FILE: [pattern.replace(SAMPLE, label) for label in labels]}, labels)
    table = (pd.concat([earlier, new]) if len(earlier) else new).rename_axis("sample")
    table.attrs = {"units": units}
    if out is not None:
        write_table(out, {name: table[name].to_numpy() for name in table}, list(map(str, table.index)), units)
    return table


def read_plan(path: PathLike, rename: Sequence[str] | None = None) -> pd.DataFrame:
    """A table with a row for each run, as `plan` returns one. The files that it names need not exist."""
    file, *others = open_files(path, rename=rename, follow=False)
    columns = {name: each.load().ravel() for name, each in file.arrays.items() if set(each.axes or ()) <= {"sample"}}
    if others or not columns or len(columns) < len(file.arrays) or len({*map(len, columns.values())}) > 1:
        raise InputError(f"{path} is no plan. That is one table, with a row for each run and a column for each number.")
    rows = len(next(iter(columns.values())))
    texts = {name: each for name, each in file.texts.items() if len(each) == rows and name not in columns}
    table = pd.DataFrame(columns | texts, file.labels or [str(row + 1) for row in range(rows)])
    table = table.drop(columns=[name for name in table if axis_of(name, ()) == "sample"])
    table.attrs = {"units": {name: unit for name, unit in file.units.items() if name in table}}
    return table


def _points(count: int, taken: np.ndarray, seed: int) -> np.ndarray:
    """Points of the unit cube that, with those `taken`, have a low centred discrepancy."""
    from scipy.stats import qmc  # slow to load, and not needed to read a plan

    if not len(taken):
        return qmc.LatinHypercube(taken.shape[1], optimization="random-cd", seed=seed).random(count)
    total, rng = len(taken) + count, np.random.default_rng(seed)
    pool = qmc.Sobol(taken.shape[1], seed=seed).random_base2(max(10, (CANDIDATES * total).bit_length()))
    # What a point adds to the squared discrepancy of n points is, but for a factor, its crowding less n times its pull.
    crowding = _kernel(pool, pool).prod(axis=1) / 2 + sum(_kernel(pool, each).prod(axis=1) for each in taken)
    points, pull = np.vstack([taken, pool[:count]]), _pull(pool).prod(axis=1)
    for row in range(len(taken), total):
        points[row] = pool[best := (crowding - (row + 1) * pull).argmin()]
        crowding += _kernel(pool, points[row]).prod(axis=1)
        crowding[best] = np.inf

    # Then each of their coordinates moves to its best place, given all the others.
    moves = list(itertools.product(range(len(taken), total), range(taken.shape[1])))
    for row, axis in moves * min(SWEEPS, WORK // (len(moves) * total * PLACES)):
        places = np.append(points[row, axis], (np.arange(PLACES) + rng.random(PLACES)) / PLACES)
        others, rest = np.delete(points, row, axis=0), np.arange(taken.shape[1]) != axis
        held = points[row, rest]
        added = _kernel(places[:, None], others[:, axis]) @ _kernel(held, others[:, rest]).prod(axis=1)
        added += _kernel(places, places) * _kernel(held, held).prod() / 2 - total * _pull(places) * _pull(held).prod()
        points[row, axis] = places[added.argmin()]
    return points[len(taken) :]


def _kernel(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    """The centred discrepancy's factor for each coordinate."""
    return np.asarray(1 + (abs(one - 0.5) + abs(other - 0.5) - abs(one - other)) / 2)


def _pull(points: np.ndarray) -> np.ndarray:
    """The kernel's mean over the unit interval."""
    return np.asarray(1 + (abs(points - 0.5) - (points - 0.5) ** 2) / 2)


def _ranges(params: Mapping[str, Sequence[float | str]]) -> tuple[dict[str, Range], dict[str, str]]:
    if not isinstance(params, Mapping) or not params:
        raise InputError("Give each parameter's range by its name, as in {'power': (2, 10), 'k': (5, 60, 'log')}.")
    ranges: dict[str, Range] = {}
    units: dict[str, str] = {}
    for heading, given in params.items():
        if not (match := re.fullmatch(r"\s*([^\W\d][\w.-]*)\s*(?:\[([^\[\],;\n]+)\])?\s*", str(heading))):
            raise InputError(f"{heading!r} cannot head a column. Give one word, and a unit if you wish: 'power [W]'.")
        if (name := match[1]) in ranges or name == FILE or axis_of(name, ()):
            fault = "is given twice" if name in ranges else "would be read as a table's labels, files, points or times"
            raise InputError(f"The parameter {name!r} {fault}. Rename it, as in {name}_value.")
        ranges[name] = Range.of(name, given)
        units |= {name: match[2].strip()} if match[2] else {}
    for numbered in spread_fields(ranges).values():
        raise InputError(f"The columns {', '.join(numbered)} would be read as one field's points. Name them by words.")
    return ranges, units


def _earlier(extend: PathLike | pd.DataFrame, out: PathLike | None) -> pd.DataFrame:
    if isinstance(extend, pd.DataFrame):
        return extend
    table, home = read_plan(extend), Path(extend).resolve().parent
    if out is not None and FILE in table and (new := Path(out).resolve().parent) != home:
        table[FILE] = [Path(os.path.relpath(home / name, new)).as_posix() for name in table[FILE]]
    return table


def _require_extensible(
    earlier: pd.DataFrame, ranges: Mapping[str, Range], units: Mapping[str, str], runs: int
) -> dict[str, str]:
    """Returns the units of both."""
    theirs = earlier.attrs.get("units", {})
    numbers = earlier.select_dtypes("number")
    if runs <= len(earlier):
        raise InputError(f"The earlier plan has {len(earlier)} runs, which count among the {runs}. Ask for more.")
    for name in ranges:
        if name not in numbers or not np.isfinite(numbers[name]).all():
            raise InputError(f"The earlier plan needs a number for {name!r} in every row. Add the values it had.")
        if name in units and theirs.get(name, units[name]) != units[name]:
            raise InputError(f"The earlier plan has {name!r} in {theirs[name]}. Give its range in that unit.")
    if blank := [name for name in numbers if name not in ranges]:
        warnings.warn(
            f"The new rows leave {', '.join(blank)} blank. If it is a parameter, give its range.", stacklevel=3
        )
    return {**theirs, **units}


def _pattern(file: str | None, earlier: pd.DataFrame) -> str:
    """By default, the one that the earlier rows follow."""
    if file is None and FILE in earlier and len(earlier):
        start, label, end = str(earlier[FILE].iloc[-1]).rpartition(str(earlier.index[-1]))
        return start + SAMPLE + end if label else DEFAULT_FILE
    if file is not None and (SAMPLE not in file or not re.fullmatch(r"[\w./{][^,;\t\r\n]*", file)):
        raise InputError(f"Name the runs' files by a plain path that holds {SAMPLE}, as in {DEFAULT_FILE}.")
    return file or DEFAULT_FILE
