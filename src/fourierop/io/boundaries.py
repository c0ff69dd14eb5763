"""The boundary kinds and wall values that a data set's outputs suggest."""

from dataclasses import dataclass

import numpy as np

from fourierop.data.dataset import Dataset
from fourierop.data.fields import CHUNK_VALUES
from fourierop.grid import Axis

_HELD = 2e-3  # of a field's variation: how closely a wall must keep its value

Wall = float | str | None  # a number, the name of the array that holds it, or None where the field is not held


@dataclass(frozen=True)
class Suggestion:
    boundary: dict[str, str]  # by axis, spelled as --boundary takes it
    walls: list[str]  # values of --wall


def suggest_boundaries(dataset: Dataset) -> Suggestion:
    count = min(dataset.examples, int(np.clip(CHUNK_VALUES // dataset.grid.size // 4, 4, 256)))
    fields, given = _examples(dataset, count)
    boundary: dict[str, str] = {}
    walls: dict[str, dict[str, list[Wall]]] = {name: {} for name in fields}
    for number, (name, axis) in enumerate(dataset.grid.items(), 1):
        lines = {field: np.moveaxis(values, number, 0) for field, values in fields.items()}
        sides = {field: _without_corners(u, dataset.grid.ndim) for field, u in lines.items()}
        held = {field: [_wall(u, end, number, axis, given) for end in (0, -1)] for field, u in sides.items()}
        if axis.points < 6:
            kinds = ["free", "free"]
        elif all(wall is None for ends in held.values() for wall in ends) and all(map(_wraps, lines.values())):
            kinds = ["periodic", "periodic"]
        else:
            kinds = [
                "dirichlet"
                if any(ends[end] is not None for ends in held.values())
                else "neumann"
                if all(_level(u[::step], axis.nodes[::step], wall) for u in lines.values())
                else "free"
                for end, step, wall in ((0, 1, axis.start), (-1, -1, axis.stop))
            ]
        boundary[name] = kinds[0] if kinds[0] == kinds[1] else ":".join(kinds)
        if "dirichlet" in kinds:
            for field, ends in held.items():
                walls[field][name] = [ends[i] for i in range(2) if kinds[i] == "dirichlet"]
    return Suggestion(boundary, [flag for field, by_axis in walls.items() for flag in _flags(field, by_axis)])


def _examples(dataset: Dataset, count: int) -> tuple[dict[str, np.ndarray], dict[str, np.ndarray]]:
    """Some examples' output fields, with NaN on masked cells, and the fixed inputs that their walls may follow."""
    runs, frames, grid = np.flatnonzero(dataset.grid_of == 0), dataset.output_frames or 1, dataset.grid
    drawn = np.sort(np.random.default_rng(0).permutation(len(runs) * frames)[:count])
    index = (runs[drawn // frames], drawn % frames)[: 1 + bool(dataset.output_frames)]
    kept, fields, given = dataset.mask_of(index[0]), {}, {}
    for name, variable in dataset.schema.outputs.items():
        if variable.support.whole:
            fields[name] = dataset.outputs[name][index].real.astype(np.float64)
            if kept is not None:
                fields[name][~kept] = np.nan
    for name, variable in sorted(dataset.schema.inputs.items(), key=lambda item: item[1].support.ndim):
        if not variable.timing and not variable.complex:
            values = (dataset.inputs | dataset.params)[name][index[0]]
            points = variable.support.spread(variable.support.own(grid.shape))
            given[name] = values.reshape(len(drawn), *points, *[-1] * bool(variable.components))
    return fields, given


def _without_corners(lines: np.ndarray, dimensions: int) -> np.ndarray:
    """A corner can follow only one of its walls. `lines` is (point, sample, *other points[, component])."""
    lines = lines.copy()
    for dim in range(2, 1 + dimensions):
        if lines.shape[dim] > 2:
            lines.swapaxes(0, dim)[[0, -1]] = np.nan
    return lines


def _size(values: np.ndarray) -> float:
    """The root mean square of the cells that count; NaN, which fails every comparison, if none do."""
    kept = values[np.isfinite(values)]
    return float(np.sqrt(np.mean(kept**2))) if kept.size else np.nan


def _variation(u: np.ndarray) -> float:
    return _size(u - np.nanmean(u))


def _wall(u: np.ndarray, end: int, number: int, axis: Axis, given: dict[str, np.ndarray]) -> Wall:
    """What the field equals at one end of its first axis, if anything."""
    if axis.unit[end] not in (0, 1) or not np.isfinite(u[end]).any():
        return None
    limit = _HELD * _variation(u)
    # A field that has died away before the end, as a pulse has, says nothing about the wall.
    if not _size(u[end] - u[1 if end == 0 else -2]) > 1e-4 * limit:
        return None
    if _size(u[end]) < limit:
        return 0.0
    if u.shape[1] > 1 and _variation(u[end]) < limit:
        return float(f"{np.nanmedian(u[end]):.7g}")
    sources = {k: v.reshape(-1, *[1] * (u.ndim - 2)) for k, v in given.items() if v.size == len(v)}
    sources |= {k: np.take(v, end, number) for k, v in given.items() if v.ndim == u.ndim}
    fitting = (name for name, v in sources.items() if v.shape[-1] in (1, u.shape[-1]) and _size(u[end] - v) < limit)
    return next(fitting, None)


def _wraps(u: np.ndarray) -> bool:
    """Whether the field runs across the seam as smoothly as beside it."""
    if _size(u[0] - u[-1]) < 1e-3 * _size(u[1] - u[0]):
        u = u[:-1]  # the end is stored twice
    around = np.concatenate([u[-4:], u[:4]])
    slope, bend = ([_size(each) for each in np.diff(around, n, axis=0)] for n in (1, 2))
    smooth = slope[3] <= 1.5 * max(slope[2], slope[4]) and max(bend[2:4]) <= 1.5 * max(bend[1], bend[4])
    smooth &= slope[3] < 0.8 * _size(u - u[0])  # noise and constants look alike everywhere, so they show nothing
    # Walls that are held only roughly meet smoothly too, but the field is quiet there.
    return smooth and (u.shape[1] < 8 or _size(u[0] - u[0].mean(axis=0)) >= 0.4 * _size(u - u.mean(axis=1)[:, None]))


def _level(u: np.ndarray, x: np.ndarray, wall: float) -> bool:
    """Whether the slope, continued from the first two steps to the wall, vanishes there."""
    slopes, middles = [(u[i + 1] - u[i]) / (x[i + 1] - x[i]) for i in (0, 1)], (x[:2] + x[1:3]) / 2
    at_wall = slopes[0] + (slopes[1] - slopes[0]) * (wall - middles[0]) / (middles[1] - middles[0])
    return _size(at_wall) < 0.15 * _size(slopes[1])


def _flags(field: str, by_axis: dict[str, list[Wall]]) -> list[str]:
    def spelled(wall: Wall) -> str:
        return "none" if wall is None else wall if isinstance(wall, str) else f"{wall:.7g}"

    values = {wall for ends in by_axis.values() for wall in ends}
    if len(values) <= 1:
        return [f"{field}={spelled(wall)}" for wall in values - {0.0}]
    return [f"{field}:{axis}={','.join(map(spelled, ends))}" for axis, ends in by_axis.items()]
