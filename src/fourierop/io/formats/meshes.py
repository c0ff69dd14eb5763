"""A mesh file's frames as its contents: a grid where it is a lattice, and otherwise a mesh."""

import copy
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from fourierop.errors import InputError
from fourierop.io.formats.blocks import SHAPES, Arrays, Block, tagged
from fourierop.io.stored import Contents, Stored
from fourierop.mesh.cells import NODES
from fourierop.mesh.mesh import BOUNDARY, CELLS, Mesh

_SHAPE_OF = {number: shape for shape, (_, numbers) in SHAPES.items() for number in numbers}
_TIMES = ("TimeValue", "TIME", "Time", "time")
_latest: list[tuple[Block, Mesh]] = []  # runs often share a mesh, which is then built once


def contents(kind: str, path: Path, frames: Sequence[Block], times: Sequence[float | None]) -> Contents:
    first = frames[0]
    for frame, time in zip(frames[1:], times[1:], strict=True):
        lines = all(np.array_equal(a[1], b[1]) for a, b in zip(first.lines, frame.lines, strict=False))
        if not lines or frame.points.shape != first.points.shape or not frame.matches(first, "types", "nodes"):
            raise InputError(
                f"The mesh of {path} changes at time {time:g}, but a run needs one mesh. Resample its frames onto "
                "one, or read a single frame's file."
            )
    file = Contents(kind, named_axes=bool(first.lines))
    (_add_grid if first.lines else _add_mesh)(file, frames, path)
    for name, (values, lead) in _series([frame.numbers for frame in frames]).items():
        shape = values.shape[len(lead) :]
        values = values.reshape(values.shape[: len(lead)] + ((-1,) if math.prod(shape) > 1 else ()))
        if lead and (values == values[0]).all():
            values, lead = values[0], ()
        if name not in file.arrays:
            file.add(name, Stored.of(values, (*lead, "channel")[: values.ndim] or None))
    if len(frames) > 1:
        file.arrays = {name: stored for name, stored in file.arrays.items() if name not in _TIMES or stored.rank > 1}
        file.coordinates["time"] = "time" if "time" not in file.arrays else "t-coordinate"
        file.add(file.coordinates["time"], Stored.of(np.array(times, float), ("time",)))
    elif name := next((name for name in _TIMES if name in first.numbers), ""):
        file.coordinates["time"] = name
    return file


def _series(frames: Sequence[Arrays]) -> dict[str, tuple[np.ndarray, tuple[str, ...]]]:
    """Each array with its leading axes. One that only the first frame has is constant; other gaps are NaN."""
    found: dict[str, tuple[np.ndarray, tuple[str, ...]]] = {}
    for name, like in {name: values for frame in frames for name, values in frame.items()}.items():
        if any(name in frame for frame in frames[1:]):
            gap = np.broadcast_to(np.nan, like.shape)
            found[name] = np.stack([frame.get(name, gap) for frame in frames]), ("time",)
        else:
            found[name] = like, ()
    return found


def _add(file: Contents, frames: Sequence[Arrays], axes: dict[str, int], prefix: str = "") -> None:
    """Arrays whose rows run through these axes, the first of them fastest."""
    for name, (values, lead) in _series(frames).items():
        if values.shape[len(lead)] != np.prod(list(axes.values())):
            raise ValueError(f"{name!r} has {values.shape[len(lead)]} values, which do not fit the mesh")
        values = values.reshape(*values.shape[: len(lead)], *list(axes.values())[::-1], -1)
        values = values.transpose(*range(len(lead)), *range(len(lead), values.ndim - 1)[::-1], -1)
        values = values[..., 0] if values.shape[-1] == 1 else values
        file.add(
            f"{prefix}{name}" if name in file.arrays else name,
            Stored.of(values, (*lead, *axes, "channel")[: values.ndim]),
        )


def _add_grid(file: Contents, frames: Sequence[Block], path: Path) -> None:
    nodes = {"xyz"[axis]: line for axis, line in frames[0].lines if len(line) > 1}
    point_data, cell_data = [frame.point_data for frame in frames], [frame.cell_data for frame in frames]
    suffix = "_cell" if any(point_data) else ""
    centres = {f"{name}{suffix}": (line[1:] + line[:-1]) / 2 for name, line in nodes.items() if len(line) > 2}
    for data, lines in ((point_data, nodes), (cell_data, centres)):
        if any(data):
            _add(file, data, {name: len(line) for name, line in lines.items()}, "cell/")
            for name, line in lines.items():
                file.coordinates[name] = f"{name}-coordinate" if name in file.arrays else name
                file.add(file.coordinates[name], Stored.of(line, (name,)))
    for name, stored in file.arrays.items():
        if suffix and name not in centres and {*centres} & {*(stored.axes or ())}:
            axes = tuple(axis.removesuffix(suffix) for axis in stored.axes or ())
            shape = tuple(n + (axis in centres) for axis, n in zip(stored.axes or (), stored.shape, strict=True))
            opened = partial(_at_nodes, stored, shape)
            file.unlisted[f"point/{name.removeprefix('cell/')}"] = Stored(shape, np.dtype(float), opened, axes)


@contextmanager
def _at_nodes(stored: Stored, shape: tuple[int, ...]) -> Iterator[np.ndarray]:
    """The mean of the cells around each node."""
    values = stored.load().astype(float)
    for axis in np.flatnonzero(np.not_equal(shape, stored.shape)):
        cells = np.arange(stored.shape[axis])
        values = (values.take(np.r_[0, cells], axis) + values.take(np.r_[cells, -1], axis)) / 2
    yield values


def _add_mesh(file: Contents, frames: Sequence[Block], path: Path) -> None:
    first = frames[0]
    if len(first.nodes) and not 0 <= first.nodes.min() <= first.nodes.max() < len(first.points):
        raise ValueError("its cells name nodes that it lacks")
    if not all(frame.matches(first, "points") for frame in frames[1:]):
        frames = [replace(frame, point_data={"position": frame.points} | frame.point_data) for frame in frames]
    if (cells := _cells(first)) is None:
        frames = [_cloud(frame, any(frame.point_data for frame in frames)) for frame in frames]
        lost = {name for name in first.cell_data if name not in frames[0].point_data}
        file.unusable |= dict.fromkeys(lost, "values on polyhedra or other unusual cells: export them as point data")
    _add(file, [frame.point_data for frame in frames], {"point": len(frames[0].points)})
    _add(file, [frame.cell_data for frame in frames], {"cell": len(frames[0].types)}, "cell/")
    file.mesh = _mesh(_marked(frames), cells, path)


def _cells(block: Block) -> list[tuple[str, np.ndarray]] | None:
    """Runs of cells of one type, under meshio's names. None if some are of a type that a Mesh does not have."""
    sizes, cells = np.diff(block.offsets), []
    starts = np.flatnonzero(np.diff(block.types.astype(int), prepend=-1) | np.diff(sizes, prepend=-1))
    for start, stop in zip(starts, [*starts[1:], len(sizes)], strict=False):
        shape, size = _SHAPE_OF.get(int(block.types[start]), ""), int(sizes[start])
        kind = shape if shape == "polygon" or NODES.get(shape) == size else f"{shape}{size}"
        if (kind not in NODES and kind != "polygon") or (block.types[start] == 4 and size > 2):
            return None
        cells.append((kind, block.nodes[block.offsets[start] : block.offsets[stop]].reshape(-1, size)))
    return cells


def _cloud(block: Block, of_nodes: bool) -> Block:
    """Its nodes, or else its cells' centres, without the cells."""
    if of_nodes or not block.cell_data:
        return Block(points=block.points, point_data=block.point_data, boundaries=block.boundaries)
    starts = block.offsets[:-1]
    touching = {
        name: np.logical_or.reduceat(np.isin(block.nodes, each), starts) for name, each in block.boundaries.items()
    }
    return Block(points=block.centres, point_data=block.cell_data, boundaries=touching)


def _marked(frames: Sequence[Block]) -> Block:
    """The first frame, with the sets that its constant arrays mark."""

    def constant(arrays: Sequence[Arrays]) -> Arrays:
        first = arrays[0]
        return {k: v for k, v in first.items() if all(np.array_equal(each.get(k, v), v) for each in arrays[1:])}

    block = frames[0]
    boundaries, regions = tagged(constant([frame.point_data for frame in frames])), {}
    facets = block.ranks < block.ranks.max(initial=0)
    for name, cells in tagged(constant([frame.cell_data for frame in frames])).items():
        if (cells & facets).any():
            boundaries[name] = block.nodes_of(cells & facets)
        if (cells & ~facets).any():
            regions[name] = cells & ~facets
    boundaries |= block.boundaries
    boundaries = {f"{name}_1" if name in (BOUNDARY, CELLS, "") else name: each for name, each in boundaries.items()}
    return replace(block, boundaries=boundaries, regions=regions | block.regions, point_data={}, cell_data={})


def _mesh(block: Block, cells: list[tuple[str, np.ndarray]] | None, path: Path) -> Mesh:
    def same(a: Arrays, b: Arrays) -> bool:
        return a.keys() == b.keys() and all(np.array_equal(a[name], b[name]) for name in a)

    for known, mesh in _latest:
        sets = same(known.boundaries, block.boundaries) and same(known.regions, block.regions)
        if sets and known.matches(block, "points", "types", "nodes"):
            mesh = copy.copy(mesh)
            mesh.name = str(path)
            return mesh
    mesh = Mesh(block.points, cells or None, boundaries=block.boundaries, regions=block.regions, name=str(path))
    _latest[:] = [(block, mesh)]
    return mesh
