"""Cells for points that come without any."""

from itertools import combinations

import numpy as np
import scipy

from fourierop.mesh.topology import components

GAP = 1.6  # an empty ball with this many times the radius of a point's neighbourhood is outside the domain
SIMPLICES = ("vertex", "line", "triangle", "tetra")


def estimated_cells(points: np.ndarray) -> dict[str, np.ndarray]:
    """Delaunay's simplices, without those that span a gap; or those of their sides that follow a surface or curve."""
    places, nodes = np.unique(points, axis=0, return_index=True)  # sorted, so that the numbering settles no tie
    count, dimension = places.shape
    if dimension == 1 or count <= dimension + 1:
        simplices = np.lib.stride_tricks.sliding_window_view(np.arange(count), min(dimension + 1, count))
    else:
        places = (places - places.mean(0)) / np.ptp(places, axis=0).max()
        # Bulged and shaken a little: straight walls and lattices otherwise give flat simplices that do not fit.
        places = places * (1 - 1e-3 * (places**2).sum(1, keepdims=True))
        simplices = _filling(places + 1e-8 * np.random.default_rng(0).standard_normal(places.shape))
    return {SIMPLICES[simplices.shape[1] - 1]: nodes[simplices]}


def _filling(places: np.ndarray) -> np.ndarray:
    count, dimension = places.shape
    simplices, tree = scipy.spatial.Delaunay(places).simplices, scipy.spatial.KDTree(places)
    distances, neighbours = tree.query(places, min(8 * dimension - 7, count))
    spacing = distances[:, -1]
    stretch = _balls(places[simplices])[1] / spacing[simplices].mean(1)
    if np.median(stretch) > GAP and (rank := _rank(places, neighbours)) < dimension:
        sides = np.concatenate([np.sort(simplices)[:, side] for side in combinations(range(dimension + 1), rank + 1)])
        sides = np.unique(sides, axis=0)
        centres, radii = _balls(places[sides])
        small = radii < spacing[sides].mean(1)
        sides = sides[small][tree.query(centres[small])[0] >= radii[small] * (1 - 1e-10)]  # Gabriel's: an empty ball
        if len(np.unique(sides)) > 0.9 * count:
            return sides
    least = np.full(count, np.inf)
    np.minimum.at(least, simplices, stretch[:, None])
    least = least[simplices]  # every point keeps a simplex, and where all are stretched, that is no gap
    return simplices[stretch <= np.maximum(GAP, np.maximum(least.max(1), 1.5 * least.min(1)))]


def _balls(corners: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The centre and radius of the smallest sphere through each simplex's corners."""
    way, directions = np.zeros_like(corners[:, 0]), list[np.ndarray]()
    for edge in (corners[:, 1:] - corners[:, :1]).swapaxes(0, 1):  # each corner moves the centre in a new direction
        new = edge
        for direction in directions:
            new = new - direction * np.vecdot(new, direction)[:, None]
        length = np.linalg.norm(new, axis=1, keepdims=True) + 1e-30
        directions.append(new / length)
        way = way + directions[-1] * np.vecdot(edge, edge / 2 - way)[:, None] / length
    return corners[:, 0] + way, np.linalg.norm(way, axis=1)


def _rank(places: np.ndarray, neighbours: np.ndarray) -> int:
    """The dimension of most neighbourhoods, if they form a few sheets: many are the layers of a stretched lattice."""
    around = places[neighbours[:: len(places) // 2000 + 1]]
    widths = np.linalg.svd(around - around.mean(1, keepdims=True), compute_uv=False)
    sheets = components(len(places), neighbours[:, 0].repeat(neighbours.shape[1]), neighbours.ravel())
    large = np.bincount(sheets) > len(places) / 6
    flat = np.mean(widths[:, 1:] < 0.3 * widths[:, :-1], axis=0) > 0.7
    return int(flat.argmax()) + 1 if flat.any() and large[sheets].mean() > 0.5 else places.shape[1]
