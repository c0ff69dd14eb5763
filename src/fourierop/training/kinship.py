"""Which runs are not independent of one another: copies, near copies, and pieces of one longer run."""

import itertools
import math
from collections.abc import Iterable
from functools import lru_cache
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from fourierop.data.dataset import Dataset, Trajectories
from fourierop.data.fields import Field, chunks
from fourierop.mesh.mesh import Mesh
from fourierop.schema import Variable

SKETCH, PROBES = 32, 4096  # numbers that stand for a field, and the most values that they are made from
NEAR = 0.2  # a near copy is closer than this share of the distance to the next run
MOST_COPIES = 32  # near ones of a run; a larger cluster is a family of runs
SAME = 1e-5  # of the runs' spread: rounding
MANY_FIELDS = 10  # with fewer distinct input fields, the user's next question is about the parameters
MOST_FRAMES = 1 << 16  # of all runs, that are searched for overlaps

Pairs = tuple[np.ndarray, np.ndarray]


class Kinship:
    """`links` joins runs that share data, and `groups` numbers the connected runs in order of their first.

    `blank` marks runs whose outputs are zero where others are not, which says nothing of a model.
    """

    def __init__(self, data: Dataset) -> None:
        runs, count = np.arange(data.samples), data.samples
        fields = _joined(_sketch(data, field, data.schema.inputs[k], runs) for k, field in data.inputs.items())
        fields = _joined([fields, _outlines(data)])
        numbers = _joined(_evened(values).reshape(count, -1) for values in data.params.values())
        last = (runs, np.full(count, (data.output_frames or 1) - 1))[: 1 + bool(data.output_frames)]
        results = {name: _sketch(data, field, data.schema.outputs[name], *last) for name, field in data.outputs.items()}
        if isinstance(data, Trajectories):
            pairs = _overlaps(data, _joined([fields, numbers]))
        else:
            pairs = [_copies(fields)] if fields.size else []
            if not pairs or _groups(_graph(pairs, count)).max() + 1 < MANY_FIELDS:
                pairs = [_copies(given)] if (given := _joined([fields, numbers])).size else []
            pairs += _chains(data)
        self.links = _graph(pairs, count)
        self.groups = _groups(self.links)
        sizes = np.linalg.norm(np.hstack(list(results.values())), axis=1) if results else np.ones(count)
        self.blank = sizes < SAME * sizes.mean()

    def in_order(self) -> np.ndarray:
        """The runs as they follow one another in the longer run that they were cut from, or the reverse."""
        order = csgraph.reverse_cuthill_mckee(self.links, symmetric_mode=True)
        return order if order[0] < order[-1] else order[::-1]


def _sketch(data: Dataset, field: Field, variable: Variable, *index: np.ndarray) -> np.ndarray:
    """(row, SKETCH): a random projection of each field, which keeps the distances between them, on any of the grids."""
    rows, shape = np.empty((len(index[0]), SKETCH)), field.shape[len(index) :]
    if isinstance(data.grid, Mesh) and len(data.grids) > 1:  # no two share a point
        each = (field[tuple(part[row : row + 1] for part in index)].real for row in range(len(rows)))
        return np.array([_quantiles(values.ravel(), SKETCH) for values in each])
    cells, projection = _projection(math.prod(shape))
    first = len(shape) - len(variable.shape(data.grid.shape))  # of the axes of points
    for number, grid in enumerate(data.grids):
        places: list[Any] = list(np.unravel_index(cells, shape)) if shape else []
        for dim, (usual, own) in enumerate(variable.support.own(list(zip(data.grid, grid, strict=True))), first):
            if own != usual:
                places[dim] = np.interp(usual.unit, own.unit, np.arange(own.points)).round().astype(int)[places[dim]]
        for part in chunks(np.flatnonzero(data.grid_of[index[0]] == number), math.prod(shape)):
            values = field[tuple(each[part] for each in index)][(slice(None), *places)].reshape(len(part), -1)
            if variable.support.whole and (mask := data.mask_of(index[0][part])) is not None:
                values = np.where(mask[(slice(None), *places[first : first + grid.ndim])], values, 0)
            rows[part] = values.real @ projection + (values.imag @ projection[::-1] if variable.complex else 0)
    return rows


def _outlines(data: Dataset) -> np.ndarray:
    """(run, SKETCH): how each run's nodes are spread along a few directions, if it has a mesh."""
    meshes = [mesh for mesh in data.grids if isinstance(mesh, Mesh)]
    directions = np.random.default_rng(0).normal(size=(3, 4))
    found = [_quantiles(mesh.points @ directions[: mesh.dimension], SKETCH // 4).ravel() for mesh in meshes]
    return np.array(found)[data.grid_of] if found else np.zeros((0, 0))


def _quantiles(values: np.ndarray, count: int) -> np.ndarray:
    return np.sort(values, axis=0)[np.linspace(0, len(values) - 1, count).astype(int)]


@lru_cache(maxsize=8)
def _projection(size: int) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(0)
    cells = np.sort(rng.choice(size, min(size, PROBES), replace=False))
    return cells, rng.normal(size=(len(cells), SKETCH))


def _evened(values: np.ndarray) -> np.ndarray:
    """A parameter on a scale where its values spread evenly enough: by its logarithm if it spans decades."""
    return np.log(values) if 0 < 10 * values.min() <= values.max() else values


def _joined(parts: Iterable[np.ndarray]) -> np.ndarray:
    """Side by side, each with a spread of 1 about its mean. Those that never change are left out."""
    centred = [(part - part.mean(0), np.abs(part).max()) for part in parts if part.size]
    spreads = [(part, math.sqrt(np.square(part).sum(1).mean()), size) for part, size in centred]
    varied = [part / spread for part, spread, size in spreads if spread > 1e-12 * size]
    return np.hstack(varied) if varied else np.zeros((0, 0))


def _nearest(points: np.ndarray, among: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The distances and numbers of each point's `count` nearest, in order. A tree gains nothing in this many axes."""
    squares, found = np.square(among).sum(1), []
    for part in chunks(np.arange(len(points)), len(among)):
        near = np.argpartition(squares - 2 * points[part] @ among.T, count - 1, axis=1)[:, :count]
        distances = np.linalg.norm(points[part, None] - among[near], axis=-1)
        order = distances.argsort(axis=1, kind="stable")
        found.append([np.take_along_axis(each, order, 1) for each in (distances, near)])
    return np.concatenate([each[0] for each in found]), np.concatenate([each[1] for each in found])


def _copies(places: np.ndarray) -> Pairs:
    """Equal rows, and those that lie far closer together than to any other."""
    _, firsts, owners = np.unique((places / SAME).round(), axis=0, return_index=True, return_inverse=True)
    distinct, rows = places[firsts], np.arange(len(places))
    most = min(MOST_COPIES, len(distinct) // 3)
    distances, near = _nearest(distinct, distinct, min(most + 2, len(distinct)))  # each is its own nearest
    jumps = distances[:, :-1] < NEAR * distances[:, 1:]
    one, place = np.nonzero(np.logical_or.accumulate(jumps[:, ::-1], axis=1)[:, ::-1])
    return np.append(rows, firsts[one]), np.append(firsts[owners.ravel()], firsts[near[one, place]])


def _overlaps(data: Trajectories, settings: np.ndarray) -> list[Pairs]:
    """Trajectories that are copies, or of which one starts within another and then follows it to its end."""
    count, length = data.samples, data.frames or 1
    searched = np.arange(length) if count * length <= MOST_FRAMES else np.array([0, length - 1])
    index = np.repeat(np.arange(count), len(searched)), np.tile(searched, count)
    states = _joined(_sketch(data, data.outputs[name], data.schema.outputs[name], *index) for name in data.states)
    if count < 2 or not states.size:
        return []
    states = states.reshape(count, len(searched), -1)
    pairs = [_copies(ends)] if (ends := _joined([states[:, 0], states[:, -1], settings])).size else []
    if settings.size and not data.schema.forcing:  # windows of one run have other parts of its schedule
        states = np.concatenate([states, np.repeat(settings[:, None], len(searched), 1)], axis=-1)
    if len(searched) < length:
        return pairs
    # Within about half a frame, since windows may take every second frame or so from different starts.
    reach = np.minimum(0.6 * np.linalg.norm(np.diff(states, axis=1), axis=-1), NEAR / 2)
    inner = states[:, 1:].reshape(count * (length - 1), -1)
    distances, near = _nearest(states[:, 0], inner, min(len(inner), 4 * MOST_COPIES))
    later, (earlier, before) = np.broadcast_to(np.arange(count)[:, None], near.shape), np.divmod(near, length - 1)
    starts_within = distances < reach[earlier, before]
    later, earlier, before = later[starts_within], earlier[starts_within], before[starts_within]
    follows = np.linalg.norm(states[earlier, -1] - states[later, length - 2 - before], axis=-1) < reach[earlier, -1]
    return [*pairs, (later[follows], earlier[follows])]


def _chains(data: Dataset) -> list[Pairs]:
    """Samples cut from longer runs, which show by inputs that are frames of other samples' outputs."""
    runs, frames = np.arange(data.samples), min(data.output_frames or 1, max(1, MOST_FRAMES // data.samples))
    index = (np.repeat(runs, frames), np.tile(np.arange(data.output_frames or 1)[-frames:], data.samples))[
        : 1 + bool(data.output_frames)
    ]
    for (given, field), (name, result) in itertools.product(data.inputs.items(), data.outputs.items()):
        if field.shape[1:] != result.shape[len(index) :] or data.samples < 4:
            continue
        starts = _sketch(data, field, data.schema.inputs[given], runs)
        later = _sketch(data, result, data.schema.outputs[name], *index)
        spread = math.sqrt(np.square(starts - starts.mean(0)).sum(1).mean())
        distances, near = (each[:, 0] for each in _nearest(later, starts, 1))
        moved = np.linalg.norm(later - starts[index[0]], axis=1)
        goes_on = distances < np.minimum(SAME * spread, NEAR * moved)
        if len(np.unique(index[0][goes_on])) > data.samples / 4:
            # Pairs that start at neighbouring frames form separate chains, which their nearness joins.
            gaps, beside = _nearest(starts, starts, 3)
            one, place = np.nonzero(gaps < np.minimum(moved[frames - 1 :: frames], NEAR * spread)[:, None])
            return [(index[0][goes_on], near[goes_on]), (one, beside[one, place])]
    return []


def _graph(pairs: list[Pairs], count: int) -> sparse.csr_matrix:
    one, other = (np.concatenate([np.arange(count), *(pair[side] for pair in pairs)]) for side in (0, 1))
    links = sparse.csr_matrix((np.ones(len(one)), (one, other)), shape=(count, count))
    return links + links.T


def _groups(links: sparse.csr_matrix) -> np.ndarray:
    return csgraph.connected_components(links, directed=False)[1].astype(np.int64)
