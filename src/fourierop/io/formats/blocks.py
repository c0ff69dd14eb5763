"""The blocks of a mesh file at one time, and how they join into one."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Self

import numpy as np
import scipy

from fourierop.errors import InputError

# VTK's numbers for each shape, of any order, and the shape's dimension.
SHAPES = {
    "vertex": (0, (0, 1, 2)),
    "line": (1, (3, 4, 21, 35, 68)),
    "triangle": (2, (5, 22, 34, 69)),
    "strip": (2, (6,)),
    "polygon": (2, (7,)),
    "pixel": (2, (8,)),
    "quad": (2, (9, 23, 28, 70)),
    "tetra": (3, (10, 24, 71)),
    "voxel": (3, (11,)),
    "hexahedron": (3, (12, 25, 29, 72)),
    "wedge": (3, (13, 26, 32, 73)),
    "pyramid": (3, (14, 27)),
}
_RANKS = np.full(256, 3)
for _rank, _types in SHAPES.values():
    _RANKS[list(_types)] = _rank
_TAG = re.compile(r"tag(?!e)|marker|region|material|mat_?id|physical|domain|block|part_?id|zone|group|boundary|entity")
_MOST_TAGS = 100

Arrays = dict[str, np.ndarray]


@dataclass
class Block:
    """Cells as VTK holds them: cell i has the type `types[i]`, and the nodes `nodes[offsets[i]:offsets[i + 1]]`."""

    name: str = ""
    points: np.ndarray = field(default_factory=partial(np.zeros, (0, 3)))
    types: np.ndarray = field(default_factory=partial(np.zeros, 0, int))
    offsets: np.ndarray = field(default_factory=partial(np.zeros, 1, int))
    nodes: np.ndarray = field(default_factory=partial(np.zeros, 0, int))
    lines: Sequence[tuple[int, np.ndarray]] = ()  # in their place for a lattice: each index's axis and coordinates
    point_data: Arrays = field(default_factory=dict)
    cell_data: Arrays = field(default_factory=dict)
    numbers: Arrays = field(default_factory=dict)
    boundaries: Arrays = field(default_factory=dict)
    regions: Arrays = field(default_factory=dict)

    @property
    def ranks(self) -> np.ndarray:
        return _RANKS[self.types]

    @property
    def centres(self) -> np.ndarray:
        """The mean of each cell's nodes."""
        sums = np.add.reduceat(self.points[self.nodes].astype(float), self.offsets[:-1])
        return sums / np.diff(self.offsets)[:, None]

    def nodes_of(self, cells: np.ndarray) -> np.ndarray:
        """The nodes of the cells that these booleans choose."""
        return self.nodes[np.repeat(cells, np.diff(self.offsets))]

    def only(self, cells: np.ndarray) -> Self:
        """Without the other cells, and with all its nodes."""
        offsets = np.r_[0, np.cumsum(np.diff(self.offsets)[cells])]
        data = {name: values[cells] for name, values in self.cell_data.items()}
        return replace(self, types=self.types[cells], offsets=offsets, nodes=self.nodes_of(cells), cell_data=data)

    def matches(self, other: "Block", *parts: str) -> bool:
        return all(np.array_equal(getattr(self, part), getattr(other, part)) for part in parts)


def tagged(arrays: Arrays, any_name: bool = False) -> Arrays:
    """The sets that arrays mark, as booleans: the ones among zeros, and each value of whole numbers named as tags."""
    sets = {}
    for name, values in arrays.items():
        if values.ndim != 1 or not len(values) or name.startswith("vtk"):
            continue
        named = any_name or (values.dtype.kind in "iu" and _TAG.search(name.lower()))
        is_tag = named and (values == values.round()).all()
        if values.max() == 1 and values.min() == 0 and ((values == 0) | (values == 1)).all():
            sets[name] = values == 1
        if is_tag and len(tags := np.unique(values)) <= _MOST_TAGS:
            sets |= {f"{name}_{int(tag)}": values == tag for tag in tags}
    return sets


def joined(blocks: Sequence[Block], path: Path, pieces: bool = False) -> Block:
    """Blocks of the highest dimension as one, each a region of it. The others, and sets, become its boundaries."""
    if not blocks:
        raise ValueError("it has no points")
    blocks = [_without_ghosts(block) for block in blocks]
    if len(blocks) == 1 and not pieces:
        return blocks[0]
    if all(block.lines for block in blocks) and (whole := _tiled(blocks)):
        return whole
    blocks = [_unstructured(block) for block in blocks]
    rank = max(block.ranks.max(initial=0) for block in blocks)
    parts: list[Block] = []
    sets: list[Block] = []
    for block in blocks:
        if block.ranks.max(initial=0) < rank or re.match(r"(Node Sets|Side Sets|zones|lagrangian)/", block.name):
            sets.append(block)
        elif twin := next((part for part in parts if part.matches(block, "nodes", "points")), None):
            twin.point_data |= block.point_data  # XDMF repeats the mesh for each field
            twin.cell_data |= block.cell_data
        else:
            parts.append(block)
    whole = _welded(parts, pieces)
    if len(parts) > 1 and len({part.name for part in parts}) > 1:
        ends = np.cumsum([0, *(len(part.types) for part in parts)])
        for part, start, stop in zip(parts, ends, ends[1:], strict=False):
            if not re.fullmatch(r"(Block-)?\d*", _label(part)):  # a piece of a parallel run has only a number
                _extend(whole.regions, _label(part), np.arange(start, stop))
    _add_sets(whole, [block for block in sets if not block.name.startswith("lagrangian/")], path)
    return whole


def _label(block: Block) -> str:
    return re.sub(r"^Unnamed (\w+) ID: (\d+).*", r"\1_\2", block.name.rpartition("/")[2]).strip()


def _extend(sets: Arrays, name: str, members: np.ndarray) -> None:
    sets[name] = np.union1d(sets.get(name, members), members)


def _without_ghosts(block: Block) -> Block:
    """Pieces of a parallel run repeat their neighbours' cells."""
    block.point_data.pop("vtkGhostType", None)
    ghosts = block.cell_data.pop("vtkGhostType", None)
    return block if ghosts is None or block.lines or not (ghosts & 1).any() else block.only(ghosts & 1 == 0)


def _tiled(blocks: Sequence[Block]) -> Block | None:
    """Lattices that are all the same one, with the arrays of each."""
    first = blocks[0]
    for block in blocks[1:]:
        if not all(np.array_equal(a[1], b[1]) for a, b in zip(first.lines, block.lines, strict=True)):
            return None
    for block in blocks[1:]:
        first.point_data |= block.point_data
        first.cell_data |= block.cell_data
    return first


def _unstructured(block: Block) -> Block:
    """A lattice as lines, pixels or voxels. One-point axes lie at 0 unless they are the usual ones."""
    if not block.lines:
        return block
    shape = [len(line) for _, line in block.lines]
    points = np.zeros((*shape[::-1], 3))
    for index, (axis, line) in sorted(enumerate(block.lines), key=lambda each: len(each[1][1])):
        np.moveaxis(points[..., axis], 2 - index, -1)[...] = line
    numbers = np.arange(np.prod(shape)).reshape([n for n in shape[::-1] if n > 1])
    corners = [
        numbers[tuple(slice(1, None) if far else slice(-1) for far in corner)].ravel()
        for corner in np.ndindex((2,) * numbers.ndim)
    ]
    types, offsets = np.full(len(corners[0]), (1, 3, 8, 11)[numbers.ndim]), np.arange(len(corners[0]) + 1)
    nodes = np.stack(corners, 1).ravel()
    return replace(
        block, lines=(), points=points.reshape(-1, 3), types=types, offsets=offsets * len(corners), nodes=nodes
    )


def _stacked(arrays: Sequence[Arrays], counts: Sequence[int]) -> Arrays:
    """Each array over all blocks, with NaN in those that lack it."""
    likes = {name: values for each in arrays for name, values in each.items()}
    return {
        name: np.concatenate(
            [
                each[name] if name in each else np.full((count, *like.shape[1:]), np.nan)
                for each, count in zip(arrays, counts, strict=True)
            ]
        )
        for name, like in likes.items()
    }


def _welded(parts: Sequence[Block], pieces: bool) -> Block:
    """Nodes at one place become the first of them, unless the blocks already share one list of nodes."""
    whole = Block(
        points=parts[0].points,
        types=np.concatenate([part.types for part in parts]),
        offsets=np.r_[0, np.cumsum(np.concatenate([np.diff(part.offsets) for part in parts]))],
        nodes=np.concatenate([part.nodes for part in parts]),
        point_data={name: values for part in parts for name, values in part.point_data.items()},
        cell_data=_stacked([part.cell_data for part in parts], [len(part.types) for part in parts]),
        numbers={name: values for part in parts for name, values in part.numbers.items()},
    )
    if not pieces and all(part.matches(parts[0], "points") for part in parts[1:]):
        return whole
    counts = [len(part.points) for part in parts]
    points = np.concatenate([part.points for part in parts])
    _, firsts, places = np.unique(points, axis=0, return_index=True, return_inverse=True)
    kept = np.sort(firsts)
    nodes = np.concatenate([part.nodes + start for part, start in zip(parts, np.cumsum([0, *counts]), strict=False)])
    data = {name: values[kept] for name, values in _stacked([part.point_data for part in parts], counts).items()}
    return replace(
        whole, points=points[kept], nodes=np.searchsorted(kept, firsts)[places.ravel()[nodes]], point_data=data
    )


def _add_sets(whole: Block, sets: Sequence[Block], path: Path) -> None:
    tree = None
    for block in sets:
        numbers = np.arange(len(block.points))
        if not block.matches(whole, "points"):
            tree = tree or scipy.spatial.KDTree(whole.points)
            distances, numbers = tree.query(block.points)
            if distances.max() > 1e-6 * np.ptp(whole.points, axis=0).max():
                continue  # a probe or a cut, and no part of the mesh
        if block.name.startswith("zones/cellZones/"):
            whole.regions[_label(block)] = scipy.spatial.KDTree(whole.centres).query(block.centres)[1]
            continue
        if block.nodes.max(initial=0) >= len(numbers):
            raise InputError(f"The set {_label(block)!r} of {path} names nodes that the file lacks. Export it again.")
        _extend(whole.boundaries, _label(block), numbers[block.nodes] if len(block.nodes) else numbers)
        # FEniCS keeps the tags of facets in a block of their own, under the block's name.
        tags = {name: values for name, values in block.cell_data.items() if name == _label(block)}
        for name, cells in tagged(tags, any_name=True).items():
            _extend(whole.boundaries, name, numbers[block.nodes_of(cells)])
