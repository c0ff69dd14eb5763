"""Values at listed points: where those lie, and the grid that they form if they are a lattice."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

import numpy as np

from fourierop.data.scattered import COORDINATES
from fourierop.grid import POINT
from fourierop.io import coordinates
from fourierop.io.flags import Axes, spatial
from fourierop.io.guessing import FEW
from fourierop.io.stored import Contents, Stored

CELL = "cell"
_VECTORS = (*COORDINATES[3:], "coord", "positions", "vertices")
_ROUNDING = 1e-3  # of the smallest step between a lattice's lines


def locate(files: Sequence[Contents], wanted: Collection[str], given: Mapping[str, Axes]) -> list[Contents]:
    """Set the `points` of files whose `wanted` arrays lie at listed points. A file of coordinates alone drops out."""
    own = {file: _positions(file, wanted) for file in files}
    bare = [file for file in files if own[file] is not None and not any(map(file.find, wanted))]
    holders = [file for file in files if own[file] is not None]
    shared = holders[0] if len(holders) == 1 else None
    named = {axis for axes in given.values() for axis in spatial(axes)}
    for file in files:
        source = file if own[file] is not None else shared
        if source is None or (points := own[source]) is None or file.grid:
            continue
        for name, stored in file.arrays.items():
            if stored.axes is None and not named:
                file.arrays[name] = replace(stored, axes=_layout(stored.shape, points.shape[1], file))
        fields = [each for name in wanted if (each := file.find(name))]
        if any({POINT, CELL} & {*(named if s.axes is None else s.axes)} for s in fields):
            file.points, file.mesh, file.units = points, source.mesh, source.units | file.units
        elif file is source and (file.mesh or not fields):
            file.points = points
    others = [file for file in files if file is not shared]
    if shared in bare and not shared.mesh and all(file.points is None for file in others):
        shared.points = None if any(file.find(name) for file in others for name in wanted) else shared.points
    used = shared in bare and any(file.points is not None for file in others)
    return [file for file in files if not (used and file is shared)]


def _positions(file: Contents, taken: Collection[str]) -> np.ndarray | None:
    """(sample or 1, point, dimension)."""
    if file.mesh:
        return file.mesh.stored_points[None]
    lines = [stored for axis in "xyz" if (stored := coordinates.coordinate_array(file, axis, taken))]
    if lines and all(POINT in (each.axes or ()) and "time" not in (each.axes or ()) for each in lines):
        rows = [np.moveaxis(each.load(), (each.axes or ()).index(POINT), -1) for each in lines]
        return np.stack(np.broadcast_arrays(*(row.reshape(-1, row.shape[-1]) for row in rows)), -1).astype(np.float64)
    if len(lines) > 1 and all(each.axes is None and each.rank == 1 and each.size == lines[0].size for each in lines):
        columns = np.stack([each.load().ravel() for each in lines], -1).astype(np.float64)
        steps = np.diff(columns, axis=0)
        return None if ((steps > 0).all(0) | (steps < 0).all(0)).all() else columns[None]
    for name, stored in file.arrays.items():
        named = name.rpartition("/")[2].lower() in _VECTORS and name not in taken and coordinates.may_locate(stored)
        if named and len(stored.shape) in (2, 3) and 1 < min(stored.shape[-2:]) <= 3 < max(stored.shape[-2:]):
            values = stored.load().astype(np.float64).reshape(-1, *stored.shape[-2:])
            return values if values.shape[2] <= 3 else values.swapaxes(1, 2)
    return None


def _layout(shape: tuple[int, ...], points: int, file: Contents) -> Axes | None:
    """The axes of an array that has a value at each point, going by its shape."""
    if points not in shape or shape[-2:] == (points, points) != shape:
        return None
    place = len(shape) - 1 - shape[::-1].index(points)
    clock = file.find(coordinates.time_name([file], ()) or "")
    axes = [
        POINT if i == place else "channel" if n == 1 or (i > place and n <= FEW) else "" for i, n in enumerate(shape)
    ]
    left = [i for i, axis in enumerate(axes) if not axis]
    if timed := [
        i for i in left if clock and shape[i] == clock.shape[-1 if clock.rank > 1 else np.argmax(clock.shape)]
    ]:
        axes[timed[-1]] = "time"
    for role in ("sample", "time"):
        if "" in axes and role not in axes:
            axes[axes.index("")] = role
    return None if "" in axes else tuple(axes)


def to_grids(files: Sequence[Contents], wanted: Collection[str], any_domain: bool) -> None:
    """Where all files' points are lattices on one domain, put their arrays on the axes x, y and z."""
    listed = [file for file in files if file.points is not None]
    sites = {site for file in listed for name in wanted if (s := file.find(name)) for site in spatial(s.axes or ())}
    marked = {file.mesh for file in listed if file.mesh and (file.mesh.boundaries or file.mesh.regions)}
    # A grid would lose the regions that tell runs apart.
    if len(sites) > 1 or any(file.own for file in listed) or len(marked) > len({mesh.size for mesh in marked}):
        return
    site, lattices = next(iter(sites), POINT), []
    for file in listed:
        if (lattice := _lattice_of(file, site)) is None:
            return
        lattices.append(lattice)
    first = lattices[0][0] if lattices else {}
    for lines, _ in () if any_domain else lattices:
        if list(lines) != list(first) or not all(_one_domain(lines[axis], first[axis]) for axis in lines):
            return
    for file, (lines, order) in zip(listed, lattices, strict=True):
        arrays = {axis: Stored.of(x, (axis,)) for axis, x in lines.items()}
        for name, stored in file.arrays.items():
            axes = stored.axes or ()
            if site in axes and name not in arrays and (name in wanted or name.lower() not in ("x", "y", "z")):
                at = axes.index(site)
                shape = (*stored.shape[:at], *map(len, lines.values()), *stored.shape[at + 1 :])
                values = stored.load().take(order, at).reshape(shape)
                arrays[name] = Stored.of(values, (*axes[:at], *lines, *axes[at + 1 :]))
            elif not {POINT, CELL} & {*axes}:
                arrays.setdefault(name, stored)
        file.arrays, file.named_axes, file.mesh, file.points = arrays, True, None, None


def _one_domain(x: np.ndarray, other: np.ndarray) -> bool:
    if len(x) == len(other):
        return coordinates.same(x, other)
    return bool(np.abs(x[[0, -1]] - other[[0, -1]]).max() <= _ROUNDING * np.ptp(x))


def _lattice_of(file: Contents, site: str) -> tuple[dict[str, np.ndarray], np.ndarray] | None:
    assert file.points is not None
    points = file.points[0]
    if (file.points != points).any():
        return None
    if mesh := file.mesh:
        # Cells may leave a hole or a slit between nodes that are all there.
        if not mesh.cloud and not math.isclose(mesh.volume, np.ptp(mesh.points, axis=0).prod(), rel_tol=1e-4):
            return None
        if site == CELL:
            varies = np.ptp(points, axis=0) > 1e-9 * np.ptp(points, axis=0).max()
            points = np.zeros((mesh.cell_count, points.shape[1]))
            points[:, varies] = mesh.centres
    return lattice(points)


def lattice(points: np.ndarray) -> tuple[dict[str, np.ndarray], np.ndarray] | None:
    """The lines of the lattice that these points fill, but for axes of one point, and the points' order on it."""
    lines, indices, size = {}, [], np.ptp(points, axis=0).max()
    for axis, x in zip("xyz", points.T, strict=False):
        if np.ptp(x) <= 1e-9 * size:
            continue
        values, index, counts = np.unique(x, return_inverse=True, return_counts=True)
        lines[axis], line = lines_of(values, counts)
        indices.append(line[index])
    shape = [len(x) for x in lines.values()]
    if not lines or math.prod(shape) != len(points):
        return None
    places = np.ravel_multi_index(indices, shape)
    return (lines, np.argsort(places)) if np.bincount(places).max() == 1 else None


def lines_of(values: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The lines that increasing coordinates stand for, to rounding, and each one's line. Each occurs `counts` times."""
    gaps = np.diff(values)
    # Rounding shows as a leap in the sizes of the gaps, below which they are small beside the whole length too.
    sizes = np.unique(np.append(gaps, 0))
    leaps = np.flatnonzero((sizes[:-1] <= _ROUNDING * sizes[1:]) & (sizes[:-1] <= 2e-5 * np.ptp(values)))
    line = np.append(0, np.cumsum(gaps > sizes[leaps[-1]]))
    totals = np.bincount(line, counts)
    return values[np.searchsorted(np.cumsum(counts), np.cumsum(totals) - (totals + 1) // 2, "right")], line


def from_grid(file: Contents, wanted: Collection[str]) -> None:
    """List a grid's points, for a run whose fellows, or whose model, lie on meshes."""
    spaces = [spatial(stored.axes or ()) for name in wanted if (stored := file.find(name))]
    space = sorted(max(spaces, key=len, default=()) if spaces else [a for a in "xyz" if a in file.arrays])
    lines = [coordinates.coordinate_array(file, axis, wanted) for axis in space]
    if (
        file.points is not None
        or not space
        or not all(line and line.axes == (a,) for a, line in zip(space, lines, strict=True))
    ):
        return
    places = np.meshgrid(*(line.load().astype(np.float64) for line in lines if line), indexing="ij")
    file.points = np.stack(places, -1).reshape(1, -1, len(space))
    for name, stored in file.arrays.items():
        if {*space} <= {*(axes := stored.axes or ())}:
            values = np.moveaxis(stored.load(), [axes.index(axis) for axis in space], range(len(space)))
            others = (axis for axis in axes if axis not in space)
            file.arrays[name] = Stored.of(values.reshape(-1, *values.shape[len(space) :]), (POINT, *others))


def as_arrays(file: Contents) -> None:
    """A mesh's nodes as the arrays x, y and z, for a model that takes them as inputs."""
    for axis, x in zip("xyz", file.mesh.stored_points.T if file.mesh else (), strict=False):
        file.arrays.setdefault(axis, Stored.of(x, (POINT,)))
