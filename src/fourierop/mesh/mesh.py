"""A domain given by nodes and cells."""

import copy
import hashlib
from collections.abc import Callable, Mapping, Sequence
from itertools import combinations, groupby
from typing import TYPE_CHECKING, NoReturn, Self, cast

import numpy as np
from numpy.typing import ArrayLike

from fourierop.errors import InputError
from fourierop.grid import Axis, Grid
from fourierop.mesh.cells import NODES, reference, spans
from fourierop.mesh.clouds import estimated_cells
from fourierop.mesh.topology import Topology

if TYPE_CHECKING:
    from torch import Tensor

CELLS, BOUNDARY = "cells", "boundary"  # the parts that every mesh has, beside its nodes
Cells = ArrayLike | Mapping[str, ArrayLike] | Sequence[tuple[str, ArrayLike]]
Selection = ArrayLike | Callable[[np.ndarray], ArrayLike]
_USUAL = {
    1: ("line", "line3"),
    2: ("line", "triangle", "quad", "triangle6", "quad8", "quad9"),
    3: ("line", "triangle", "tetra", "pyramid", "wedge", "hexahedron", "tetra10", "pyramid13", "wedge15"),
}
_USUAL[3] += ("hexahedron20", "hexahedron27")


class Mesh(Grid):
    """Nodes as (node, dimension), and the cells that join them. As a `Grid`, it is one axis that numbers the nodes.

    `cells` is a (cell, corner) array, a dict of them by meshio's names of types, or a list of (type, array) blocks;
    cells are numbered in the order given. Without cells, the points are a cloud, whose weights and walls are estimated.
    `boundaries` name sets of nodes: by numbers, booleans, facets or a function of the points. `regions` name sets of
    cells: by numbers, booleans or a function of their centres. `name` is for messages.

    A coordinate that is constant is dropped from `points`, and kept in `stored_points`. Points that are a tensor
    which requires a gradient are also kept as `tensor`.
    """

    def __init__(
        self,
        points: ArrayLike,
        cells: Cells | None = None,
        *,
        boundaries: Mapping[str, Selection] | None = None,
        regions: Mapping[str, Selection] | None = None,
        name: str | None = None,
    ) -> None:
        self.name = name
        stored = self._coordinates(points)
        super().__init__(point=Axis(len(stored)))
        extent = np.array([np.ptp(line) for line in stored.T])
        if not extent.any():
            self.refuse("has all its nodes at one place. Check their coordinates.")
        self._varying = np.flatnonzero(extent > 1e-9 * extent.max())
        self._place(stored, points)
        self.cells, self.cell_numbers = self._grouped(cells)
        self.cloud = set(self.cells) <= {"vertex"}
        if self.cloud:
            self.cells, self.cell_numbers = {}, {}
        self.cell_count = sum(map(len, self.cells.values()))
        filling = estimated_cells(self.points) if self.cloud else self.cells
        numbers = {kind: np.arange(len(each)) for kind, each in filling.items()} if self.cloud else self.cell_numbers
        if max(reference(kind, nodes.shape[1]).rank for kind, nodes in filling.items()) > self.dimension:
            self.refuse(f"has cells of type {', '.join(self.cells)}, but its nodes span only {self.dimension}D.")
        self.topology = Topology(self.points, filling, numbers, estimated=self.cloud)
        self._measure(self.topology.sizes)
        self.boundaries = {
            str(key): self._selected(f"boundary {key!r}", given(self.points) if callable(given) else given, self.size)
            for key, given in (boundaries or {}).items()
        }
        self.regions = {
            str(key): self._selected(
                f"region {key!r}", given(self.centres) if callable(given) else given, self.cell_count
            )
            for key, given in (regions or {}).items()
        }
        for key, nodes in self.boundaries.items():
            if key in (CELLS, "") or (key == BOUNDARY and not np.array_equal(nodes, self.topology.boundary)):
                self.refuse(f"names a part of its boundary {key!r}, which has a meaning of its own. Rename it.")

    def refuse(self, fault: str) -> NoReturn:
        """Raises an InputError whose message starts with this mesh's name."""
        raise InputError(f"The mesh {f'of {self.name} ' if self.name else ''}{fault}")

    def _coordinates(self, points: ArrayLike) -> np.ndarray:
        try:
            stored = np.array(points.detach().cpu().numpy() if hasattr(points, "detach") else points, dtype=np.float64)
        except (TypeError, ValueError):
            self.refuse("needs its points as one array of numbers, of shape (node, dimension).")
        stored = stored[:, None] if stored.ndim == 1 else stored
        if stored.ndim != 2 or len(stored) < 2 or not 1 <= stored.shape[1] <= 3:
            self.refuse(f"needs at least 2 points as (node, dimension), in 1 to 3 dimensions, not {stored.shape}.")
        if not np.isfinite(stored).all():
            node = np.argwhere(~np.isfinite(stored))[0, 0]
            self.refuse(f"has a coordinate that is NaN or infinite, at node {node}. Mend the node, or remove it.")
        return stored

    def _place(self, stored: np.ndarray, given: ArrayLike) -> None:
        self.stored_points, self.dimension = stored, len(self._varying)
        self.points = stored if self.dimension == stored.shape[1] else np.ascontiguousarray(stored[:, self._varying])
        self.tensor: Tensor | None = None
        if getattr(given, "requires_grad", False):
            tensor = cast("Tensor", given)
            tensor = tensor[:, None] if tensor.ndim == 1 else tensor
            self.tensor = tensor if tensor.shape[1] == self.dimension else tensor[:, self._varying]
        self._digest = b""

    def _grouped(self, cells: Cells | None) -> tuple[dict[str, np.ndarray], dict[str, np.ndarray]]:
        """The cells of each type, and their numbers. Polygons of several sizes are "polygon5", "polygon6" and so on."""
        blocks: list[tuple[str, np.ndarray]] = []
        for kind, rows in _blocks(cells):
            ragged = isinstance(rows, list | tuple) and all(hasattr(row, "__len__") for row in rows)
            runs = [list(run) for _, run in groupby(cast(list, rows), len)] if ragged else [rows]
            for nodes in (np.asarray(run) for run in runs if np.size(run)):
                if nodes.ndim != 2:
                    self.refuse(f"needs its cells as node numbers of shape (cell, corner), not {nodes.shape}.")
                nodes = self._numbers("cells", nodes, self.size)
                blocks.append((self._checked_type(kind or self._usual_type(nodes), nodes.shape[1]), nodes))
        one_size = len({kind for kind, _ in blocks if kind.startswith("polygon")}) == 1
        grouped: dict[str, list[tuple[np.ndarray, np.ndarray]]] = {}
        count = 0
        for kind, nodes in blocks:
            kind = "polygon" if one_size and kind.startswith("polygon") else kind
            grouped.setdefault(kind, []).append((nodes, np.arange(count, count := count + len(nodes))))
        return (
            {kind: np.concatenate([nodes for nodes, _ in each]) for kind, each in grouped.items()},
            {kind: np.concatenate([numbers for _, numbers in each]) for kind, each in grouped.items()},
        )

    def _usual_type(self, nodes: np.ndarray) -> str:
        kind = next((kind for kind in _USUAL[self.dimension] if NODES[kind] == nodes.shape[1]), None)
        if kind is None:
            self.refuse(f"has cells of {nodes.shape[1]} nodes. Name their type, as in {{'polygon': cells}}.")
        if kind == "tetra":  # or quadrilaterals, if all are nearly flat and their corners run round them
            some = nodes[:: len(nodes) // 1000 + 1]
            a, b = (np.array(spans(self.points, some[:, half])) for half in ([0, 1, 2], [0, 2, 3]))
            if ((a * b).sum(0) >= 0.8 * np.linalg.norm(a, axis=0) * np.linalg.norm(b, axis=0)).all():
                return "quad"
        return kind

    def _checked_type(self, kind: str, nodes: int) -> str:
        if kind.rstrip("0123456789") == "polygon" and nodes >= 3:
            return f"polygon{nodes}"
        if kind not in NODES:
            self.refuse(f"has cells of type {kind!r} with {nodes} nodes. Convert them to: {', '.join(NODES)}, polygon.")
        if NODES[kind] != nodes:
            self.refuse(f"has cells of type {kind!r} with {nodes} nodes each, but that type has {NODES[kind]}.")
        return kind

    def _numbers(self, what: str, given: np.ndarray, count: int) -> np.ndarray:
        if given.dtype.kind not in "iu" and (given.dtype.kind != "f" or (given != given.round()).any()):
            self.refuse(f"needs whole numbers for its {what}.")
        if given.size and (given.min() < 0 or given.max() >= count):
            wrong = given.min() if given.min() < 0 else given.max()
            self.refuse(f"has the number {wrong} in its {what}, outside 0 to {count - 1}. Numbering starts at 0.")
        return given.astype(np.int64, copy=False)

    def _selected(self, what: str, given: ArrayLike, count: int) -> np.ndarray:
        given = np.asarray(given)
        if given.dtype == bool and given.shape != (count,):
            self.refuse(f"needs {count} booleans for its {what}, not an array of shape {given.shape}.")
        return np.flatnonzero(given) if given.dtype == bool else np.unique(self._numbers(what, given, count))

    def _measure(self, sizes: np.ndarray) -> None:
        topology = self.topology
        self.surface = topology.rank < self.dimension  # or a curve
        self.cell_volumes = np.abs(sizes)
        self.volume = float(self.cell_volumes.sum())
        if self.volume <= 1e-12 * max(np.ptp(line) for line in self.points.T) ** topology.rank:
            self.refuse("has no volume: all its cells are flat. Check the cells and their type.")
        if not self.surface and not self.cloud:
            wrong = np.r_[np.flatnonzero(sizes * topology.sign < -1e-4 * self.volume / len(sizes)), topology.junctions]
            if len(wrong):
                self.refuse(f"is tangled: cell {wrong[0]} is inverted or doubled, and overlaps another. Remesh it.")

    @property
    def centres(self) -> np.ndarray:
        """Each cell's centre."""
        centres = np.zeros((self.topology.cell_count, self.dimension))
        for group in self.topology.groups:
            centres[group.numbers] = group.shape.shares @ self.points[group.nodes]
        return centres

    @property
    def blocks(self) -> list[tuple[str, np.ndarray]]:
        """The cells as (type, array) blocks, in the order of their numbers."""
        return _ordered(self.cells, self.cell_numbers)

    def weights(self) -> np.ndarray:
        """Each node's share of the volume; they sum to 1."""
        each = [
            np.bincount(g.nodes.ravel(), np.outer(self.cell_volumes[g.numbers], g.shape.shares).ravel(), self.size)
            for g in self.topology.solid
        ]
        return np.sum(each, axis=0) / self.volume

    def nodes_of(self, boundary: str) -> np.ndarray:
        """The sorted nodes of a named boundary, or of the whole "boundary"."""
        if boundary != BOUNDARY and boundary not in self.boundaries:
            self.refuse(f"has no boundary {boundary!r}. It has: {', '.join([BOUNDARY, *self.boundaries])}.")
        return self.topology.boundary if boundary == BOUNDARY else self.boundaries[boundary]

    def facets_of(self, boundary: str) -> tuple[np.ndarray, np.ndarray]:
        """The walls' facets that lie in a boundary, and its nodes that are on none of them."""
        own, twin, walls = self.nodes_of(boundary), self.topology.twin, self.topology.walls
        facets = walls[np.isin(walls, twin[own]).all(1)]
        return facets, own[~np.isin(twin[own], facets)]

    def simplices_of(self, boundary: str) -> np.ndarray:
        """Those that make up a boundary. Off the walls, they are the cells' sides shrunk onto its nodes."""
        facets, loose = self.facets_of(boundary)
        if not len(loose):
            return facets
        simplices, width = self.topology.simplices()[0], facets.shape[1]
        simplices = simplices[np.isin(simplices, loose).any(1)]
        sides = np.concatenate([simplices[:, side] for side in combinations(range(width + 1), width)])
        within = np.isin(sides, self.nodes_of(boundary))
        sides = np.where(within, sides, np.where(within, sides, -1).max(1, keepdims=True))[within.sum(1) > 1]
        return np.r_[facets, np.unique(np.sort(sides), axis=0), np.setdiff1d(loose, sides)[:, None].repeat(width, 1)]

    def coordinates(self, at: ArrayLike) -> np.ndarray:
        """Other points as (point, dimension). They may have the coordinate that `points` dropped."""
        at, stored = np.asarray(at, np.float64), self.stored_points
        at = at[:, None] if at.ndim == 1 and self.dimension == 1 else np.atleast_2d(at)
        if at.ndim != 2 or at.shape[1] not in (self.dimension, stored.shape[1]) or not np.isfinite(at).all():
            self.refuse(f"needs finite points of shape (point, {self.dimension}), not these of shape {at.shape}.")
        if at.shape[1] == self.dimension:
            return at
        off = np.abs(np.delete(at - stored[0], self._varying, 1)).max(1) > 1e-6 * np.abs(stored).max()
        if off.any():
            self.refuse(f"is flat, and point {off.argmax()}, at {at[off.argmax()].tolist()}, lies outside its plane.")
        return at[:, self._varying]

    def count(self, part: str | None = None) -> int:
        """The number of values on the nodes (None), on the "cells" or on a boundary."""
        return self.size if part is None else self.cell_count if part == CELLS else len(self.nodes_of(part))

    def moved(self, points: ArrayLike) -> Self:
        """The same cells, boundaries and regions on other nodes, shaped like `points` or like `stored_points`."""
        stored = self._coordinates(points)
        if stored.shape not in (self.points.shape, self.stored_points.shape):
            self.refuse(f"has points of shape {self.points.shape}, and cannot move to ones of shape {stored.shape}.")
        if stored.shape != self.stored_points.shape:
            stored, varying = self.stored_points.copy(), stored
            stored[:, self._varying] = varying
        if any(np.ptp(line) > 1e-6 * np.ptp(stored, axis=0).max() for line in np.delete(stored, self._varying, 1).T):
            self.refuse("is flat, and its nodes cannot leave their plane. Make a new Mesh of them.")
        mesh = copy.copy(self)
        mesh._place(stored, points)
        mesh._measure(self.topology.measures(mesh.points))
        return mesh

    def arrays(self) -> dict[str, np.ndarray]:
        """Everything but the name, for a file."""
        sets = {"cells": self.cells, "boundaries": self.boundaries, "regions": self.regions}
        sets["numbers"] = self.cell_numbers if len(self.cells) > 1 else {}
        named = {f"{kind}.{key}": array for kind, each in sets.items() for key, array in each.items()}
        return {"points": self.stored_points, **named}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray], name: str | None = None) -> Self:
        cells, numbers, boundaries, regions = (
            {key.removeprefix(start): np.asarray(arrays[key]) for key in arrays if key.startswith(start)}
            for start in ("cells.", "numbers.", "boundaries.", "regions.")
        )
        blocks = _ordered(cells, numbers) if numbers else cells
        return cls(arrays["points"], blocks, boundaries=boundaries, regions=regions, name=name)

    @property
    def digest(self) -> bytes:
        if not self._digest:
            content = hashlib.sha256()
            for key, array in sorted(self.arrays().items()):
                content.update(f"{key}{array.shape}".encode())
                content.update(np.ascontiguousarray(array).data)
            self._digest = content.digest()
        return self._digest

    def __eq__(self, other: object) -> bool:
        return self is other or (isinstance(other, Mesh) and self.digest == other.digest)

    def __hash__(self) -> int:
        return hash(self.digest)

    def __repr__(self) -> str:
        cells = "".join(f", {len(nodes)} {kind}" for kind, nodes in self.cells.items())
        return f"Mesh({self.size} nodes in {self.dimension}D{cells})"


def _blocks(cells: Cells | None) -> list[tuple[str, ArrayLike]]:
    """(type, rows) pairs, with an empty type where none is given."""
    if isinstance(cells, Mapping):
        return list(cells.items())
    if isinstance(cells, list | tuple) and all(
        isinstance(block, list | tuple) and len(block) == 2 and isinstance(block[0], str) for block in cells
    ):
        return cast(list, cells)
    return [] if cells is None else [("", cast(ArrayLike, cells))]


def _ordered(cells: Mapping[str, np.ndarray], numbers: Mapping[str, np.ndarray]) -> list[tuple[str, np.ndarray]]:
    runs: list[tuple[int, str, np.ndarray]] = []
    for kind, nodes in cells.items():
        breaks = np.flatnonzero(np.diff(numbers[kind]) != 1) + 1
        runs += zip(numbers[kind][np.r_[0, breaks]], [kind] * (len(breaks) + 1), np.split(nodes, breaks), strict=True)
    return [(kind, nodes) for _, kind, nodes in sorted(runs)]
