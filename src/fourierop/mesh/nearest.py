"""The nearest place on a set of points, segments or triangles."""

from collections.abc import Sequence

import numpy as np
import scipy

from fourierop.mesh.cells import Array
from fourierop.mesh.topology import chunks

TINY = 1e-30
# Added to a position before it is looked up, so that a tie in a symmetric mesh is not settled by the numbering.
NUDGE = 1e-9 * np.array([1.0, 0.618, 0.274])


def closest(at: Array, corners: Sequence[Array]) -> tuple[list[Array], Array]:
    """The corners' weights at a simplex's nearest place, and the way from there to `at`. Coordinates come first."""
    way = at - corners[0]
    if len(corners) == 1:
        return [0 * way[0] + 1], way
    a = corners[1] - corners[0]
    aa, wa = (a * a).sum(0), (way * a).sum(0)
    s = (wa / (aa + TINY)).clip(0, 1)
    if len(corners) == 2:
        return [1 - s, s], way - s * a
    b = corners[2] - corners[0]
    ab, bb, wb = (a * b).sum(0), (b * b).sum(0), (way * b).sum(0)
    across = ((wb - wa + aa - ab) / (aa + bb - 2 * ab + TINY)).clip(0, 1)
    gram = aa * bb * (1 + 1e-13) - ab * ab + TINY
    u, v = (wa * bb - wb * ab) / gram, (wb * aa - wa * ab) / gram
    inside = (u >= 0) & (v >= 0) & (u + v <= 1)
    t = 0 * s
    for p, q in ((t, (wb / (bb + TINY)).clip(0, 1)), (1 - across, across), (u * inside, v * inside)):
        # The change in the squared distance, in a form that does not cancel between close candidates.
        change = (p - s) * ((p + s) * aa + (q + t) * ab - 2 * wa) + (q - t) * ((p + s) * ab + (q + t) * bb - 2 * wb)
        s, t = s + (p - s) * (change < 0), t + (q - t) * (change < 0)
    return [1 - s - t, s, t], way - s * a - t * b


def nearest(points: np.ndarray, simplices: np.ndarray, at: np.ndarray, workers: int) -> np.ndarray:
    """For each of `at`, the row of the nearest simplex. Coordinates are of order one.

    The candidates are those with the nearest centres in each class of size, lest small simplices hide a large one.
    """
    corners = points[simplices]
    centres, size, owners = _pieces(corners)
    grade = np.minimum(np.log2(size.max() / size) // 2, 2)
    classes = [np.flatnonzero(grade == each) for each in np.unique(grade)]
    trees = [(owners[members], scipy.spatial.KDTree(centres[members], leafsize=32)) for members in classes]
    tries, corners = (1, 3, 8)[simplices.shape[1] - 1], np.ascontiguousarray(corners.transpose(1, 2, 0))
    found = np.empty(len(at), np.int64)
    for rows in chunks(len(at), tries):
        here = at[rows] + NUDGE[: at.shape[1]]
        candidates = np.concatenate(
            [
                members[tree.query(here, min(tries, tree.n), workers=workers)[1].reshape(len(here), -1).T]
                for members, tree in trees
            ]
        )
        way = closest(here.T[:, None], list(corners.take(candidates, axis=2)))[1]
        found[rows] = candidates[(way * way).sum(0).argmin(0), np.arange(len(here))]
    return found


def _pieces(corners: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The centres, sizes and simplices of compact pieces: a long thin triangle is cut along its longest edge."""
    centres, rows = corners.mean(1), np.arange(len(corners))
    edges = np.roll(corners, -1, axis=1) - corners
    lengths = np.linalg.norm(edges, axis=2) + TINY
    longest, size = lengths.argmax(1), lengths.max(1)
    if corners.shape[1] < 3:
        return centres, size, rows
    width = np.linalg.norm(np.cross(edges[:, 0], edges[:, 1]), axis=1) / size
    count = np.clip(size / (1.5 * width + TINY), 1, 32).astype(int)
    start, edge = corners[rows, longest], edges[rows, longest]
    start = centres - edge * (np.vecdot(centres - start, edge) / size**2)[:, None]
    owners = rows.repeat(count)
    along = (np.arange(len(owners)) - (count.cumsum() - count)[owners] + 0.5) / count[owners]
    return start[owners] + along[:, None] * edge[owners], (size / count)[owners], owners
