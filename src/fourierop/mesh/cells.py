"""The types of cell, in VTK's order of nodes, and how each splits into simplices."""

from dataclasses import dataclass
from functools import cache
from itertools import combinations
from typing import TYPE_CHECKING, TypeVar

import numpy as np
import scipy

if TYPE_CHECKING:
    from torch import Tensor

Array = TypeVar("Array", np.ndarray, "Tensor")

# A shape's corners, by their coordinates, and its faces, by the corners around each.
_SHAPES = {
    "line": ("0 2", "0 1"),
    "triangle": ("00 20 02", "01 12 20"),
    "quad": ("00 20 22 02", "01 12 23 30"),
    "pixel": ("00 20 02 22", "01 13 32 20"),
    "tetra": ("000 200 020 002", "021 013 123 203"),
    "pyramid": ("000 200 220 020 112", "0321 014 124 234 304"),
    "wedge": ("000 200 020 002 202 022", "021 345 0143 1254 2035"),
    "hexahedron": ("000 200 220 020 002 202 222 022", "0321 4567 0154 1265 2376 3047"),
    "voxel": ("000 200 020 220 002 202 022 222", "0231 4576 0154 1375 3267 2046"),
}
# The nodes that second-order cells add, in order, each by the corners that it lies between.
_MIDDLES = {
    "line": "01",
    "triangle": "01 12 20 012",
    "quad": "01 12 23 30 0123",
    "tetra": "01 12 20 03 13 23",
    "pyramid": "01 12 23 30 04 14 24 34 0123",
    "wedge": "01 12 20 34 45 53 03 14 25 0143 1254 2035",
    "hexahedron": "01 12 23 30 45 56 67 74 04 15 26 37 0374 1265 0154 3267 0123 4567 01234567",
}
_SECOND_ORDER = {
    "line": (3,),
    "triangle": (6, 7),
    "quad": (8, 9),
    "tetra": (10,),
    "pyramid": (13, 14),
    "wedge": (15, 18),
    "hexahedron": (20, 27),
}
NODES = (
    {"vertex": 1}
    | {shape: len(corners.split()) for shape, (corners, _) in _SHAPES.items()}
    | {f"{shape}{nodes}": nodes for shape, counts in _SECOND_ORDER.items() for nodes in counts}
)


@dataclass(frozen=True)
class Reference:
    """A type of cell, in its own numbering of nodes. Simplices are oriented like the cell, and faces outward."""

    rank: int  # its own dimension
    shares: np.ndarray  # of the volume, for each node
    simplices: np.ndarray
    faces: tuple[np.ndarray, ...] = ()  # the corners around each
    facets: tuple[np.ndarray, ...] = ()  # each face's simplices


@cache
def reference(kind: str, nodes: int) -> Reference:
    shape, ring = kind.rstrip("0123456789"), np.arange(nodes)
    if shape == "vertex":
        return Reference(0, np.ones(1), ring[None])
    if shape == "polygon":
        edges = np.c_[ring, np.roll(ring, -1)]
        fan = np.c_[np.zeros(nodes - 2, int), edges[1:-1]]
        return Reference(2, np.full(nodes, 1 / nodes), fan, tuple(edges), tuple(edges[:, None]))
    corners, faces = ([np.array([*map(int, word)]) for word in text.split()] for text in _SHAPES[shape])
    between = [[corner] for corner in range(len(corners))]
    between = (between + [[*map(int, word)] for word in _MIDDLES.get(shape, "").split()])[:nodes]
    places = np.array([np.array(corners)[each].mean(0) for each in between])
    rank, centre = places.shape[1], places.mean(0)
    simplices = _triangulation(places)
    sides = np.concatenate([simplices[:, side] for side in combinations(range(rank + 1), rank)])
    facets = []
    for face in faces:
        own = sides[np.array([set(each) <= set(face) for each in between])[sides].all(1)]
        facets.append(np.where(np.linalg.det(places[own] - centre)[:, None] > 0, own, own[:, ::-1]))
    shares = np.array([len(each) for each in between])  # the trapezoidal rule, on a product of lines
    return Reference(rank, shares / shares.sum(), simplices, tuple(faces), tuple(facets))


def _triangulation(places: np.ndarray) -> np.ndarray:
    """Delaunay's, as the underside of the lifted points. Uneven heights settle its ties without flat simplices."""
    heights = (places**2).sum(1) + 1e-3 * np.random.default_rng(0).random(len(places))
    hull = scipy.spatial.ConvexHull(np.r_[np.c_[places, heights], [[*places.mean(0), 100]]])
    simplices = np.sort(hull.simplices[hull.equations[:, -2] < -1e-6])
    inverted = np.linalg.det(places[simplices[:, 1:]] - places[simplices[:, :1]]) < 0
    simplices[inverted, :2] = simplices[inverted, 1::-1]
    return simplices


def spans(points: Array, simplices: np.ndarray) -> list[Array]:
    """The components of each simplex's oriented measure: a signed volume, a vector along a line, or an area vector."""
    first, *others = np.moveaxis(simplices, -1, 0)
    origin = [line[first] for line in points.T]
    a, *more = ([line[other] - start for line, start in zip(points.T, origin, strict=True)] for other in others)
    if not more:
        return a
    b = more[0]
    area = [(a[i] * b[j] - a[j] * b[i]) / 2 for i, j in ([(0, 1)] if len(a) == 2 else [(1, 2), (2, 0), (0, 1)])]
    return area if len(more) == 1 else [(area[0] * more[1][0] + area[1] * more[1][1] + area[2] * more[1][2]) / 3]


def measures(points: Array, simplices: np.ndarray) -> Array:
    """Of cells given as (cell, simplex, corner). Signed where they fill their space; a concave one is right too."""
    first, *others = spans(points, simplices)
    if not others:
        return first.sum(-1)
    square, along = first**2, first * first.sum(-1)[:, None]
    for part in others:
        square, along = square + part**2, along + part * part.sum(-1)[:, None]
    return ((square + 1e-300) ** 0.5 * (2 * (along >= 0) - 1)).sum(-1)
