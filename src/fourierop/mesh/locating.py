"""Values at any points inside a mesh."""

import numpy as np
import scipy
from numpy.typing import ArrayLike

from fourierop.mesh.mesh import CELLS, Mesh
from fourierop.mesh.nearest import closest
from fourierop.mesh.topology import chunks

SLACK = 0.1  # a point may lie this share of a cell's size outside it, since flat facets cut across a curved wall


def interpolation(mesh: Mesh, at: ArrayLike, part: str | None = None) -> "scipy.sparse.csr_array":
    """The matrix from values on the nodes (None), the "cells" or a boundary to the points `at`, as (point, dimension).

    Values on nodes are linear between neighbouring nodes, and those on cells are constant in each.
    """
    at = mesh.coordinates(at)
    if not mesh.count(part):
        mesh.refuse(f"has nothing in its {part!r} to interpolate from.")
    if part is None or part == CELLS:
        simplices, cells = mesh.topology.simplices()
    else:
        simplices = mesh.simplices_of(part)
    scale = np.ptp(mesh.points, axis=0).max()
    origin = mesh.points.min(0)
    rows, weights, gap = _located((mesh.points - origin) / scale, simplices, (at - origin) / scale)
    if (outside := np.flatnonzero(np.isinf(gap))).size:
        place = ", ".join(f"{x:g}" for x in at[outside[0]])
        mesh.refuse(
            f"does not hold point {outside[0]}, at ({place}){f', on {part!r}' if part not in (None, CELLS) else ''}. "
            f"{outside.size} of the {len(at)} points lie outside: remove them, or check their unit of length."
        )
    columns = simplices[rows]
    if part == CELLS:
        columns, weights = cells[rows, None], np.ones((len(at), 1))
    elif part is not None:
        own = mesh.nodes_of(part)
        column = np.zeros(mesh.size, np.int64)
        column[mesh.topology.twin[own]] = column[own] = np.arange(len(own))
        columns = column[columns]
    starts = np.arange(len(at) + 1) * columns.shape[1]
    return scipy.sparse.csr_array((weights.ravel(), columns.ravel(), starts), (len(at), mesh.count(part)))


def _located(points: np.ndarray, simplices: np.ndarray, at: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each point's nearest simplex, its corners' weights there, and the distance: infinite if beyond the slack."""
    corners = points[simplices]
    centres = corners.mean(1)
    size = np.linalg.norm(corners - centres[:, None], axis=2).max(1)
    slack = SLACK * size + 1e-6  # files round their coordinates
    rows, weights, gap = np.zeros(len(at), np.int64), np.zeros((len(at), simplices.shape[1])), np.full(len(at), np.inf)

    def attempt(point: np.ndarray, simplex: np.ndarray) -> None:
        shares, distance = _weights(at[point], corners[simplex])
        order = np.argsort(distance)
        best = order[np.unique(point[order], return_index=True)[1]]
        best = best[(distance[best] <= slack[simplex[best]]) & (distance[best] < gap[point[best]])]
        rows[point[best]], weights[point[best]], gap[point[best]] = simplex[best], shares[best], distance[best]

    # Most points lie in a simplex whose centre is among the nearest. The rest try all that could reach them.
    tree = scipy.spatial.KDTree(centres)
    for tries in ([1], [*range(2, min(8, len(centres)) + 1)] or [1]):
        for point in _left(gap):
            attempt(point.repeat(len(tries)), tree.query(at[point], tries)[1].ravel())
    reach = size + slack
    grade = np.floor(np.log2(reach))
    for members in (np.flatnonzero(grade == each) for each in np.unique(grade) if _left(gap)):
        tree = scipy.spatial.KDTree(centres[members])
        for point in _left(gap):
            pairs = scipy.spatial.KDTree(at[point]).sparse_distance_matrix(
                tree, reach[members].max(), output_type="ndarray"
            )
            attempt(point[pairs["i"]], members[pairs["j"]])
    return rows, weights, gap


def _left(gap: np.ndarray) -> list[np.ndarray]:
    """The points that lie in no simplex so far, a few at a time."""
    left = np.flatnonzero(gap > 1e-12)
    return [left[rows] for rows in chunks(len(left), 8)]


def _weights(at: np.ndarray, corners: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The weights of (simplex, corner, dimension) at the place nearest to each point, and the distance to it."""
    if corners.shape[1] < 4:
        each, way = closest(at.T, list(corners.transpose(1, 2, 0)))
        return np.stack(each, 1), np.linalg.norm(way, axis=0)
    weights, distance = np.zeros((len(at), 4)), np.full(len(at), np.inf)
    volumes = np.zeros((len(at), 4))
    for corner in range(4):  # a tetrahedron's nearest place is the point itself, or on a face
        face = np.delete(np.arange(4), corner)
        a, b, c = (corners[:, other] - at for other in face)
        volumes[:, corner] = (-1) ** corner * (np.cross(a, b) * c).sum(1)
        shares, way = _weights(at, corners[:, face])
        nearer = way < distance
        weights[nearer], distance[nearer] = np.insert(shares[nearer], corner, 0, axis=1), way[nearer]
    total = volumes.sum(1, keepdims=True)
    inside = (volumes * total >= 0).all(1) & (np.abs(total[:, 0]) > 1e-9 * np.ptp(corners, axis=1).prod(1) + 1e-30)
    weights[inside], distance[inside] = volumes[inside] / total[inside], 0
    return weights, distance
