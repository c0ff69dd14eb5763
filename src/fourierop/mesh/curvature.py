"""The normal and curvature of a wall or a surface, smoothed over a length that the mesh's spacing does not set."""

import numpy as np
import scipy
import torch
from torch import Tensor

from fourierop.mesh.cells import spans
from fourierop.mesh.nearest import NUDGE, TINY
from fourierop.mesh.topology import chunks

RADIUS = 0.04  # of the smoothing kernel, in lengths of the box's longest side


def unit(vectors: Tensor) -> Tensor:
    return vectors * (vectors.square().sum(-1, keepdim=True) + TINY).rsqrt()


def summed(values: Tensor, rows: np.ndarray, count: int) -> Tensor:
    """Adds each of `values` to its row of a new tensor."""
    return values.new_zeros(count, *values.shape[1:]).index_add(0, torch.from_numpy(rows), values)


def sizes(points: Tensor, simplices: np.ndarray) -> Tensor:
    """Of points, segments or triangles."""
    if simplices.shape[1] == 1:
        return points.new_ones(len(simplices))
    return torch.linalg.vector_norm(torch.stack(spans(points, simplices), -1), dim=-1)


def normals(points: Tensor, simplices: np.ndarray) -> Tensor:
    """The unit normals of oriented segments in 2D or triangles in 3D. A curve in 3D has none, and gets zeros."""
    if simplices.shape[1] < points.shape[1]:
        return points.new_zeros(len(simplices), 3)
    vector = spans(points, simplices)
    return unit(torch.stack(vector if len(vector) == 3 else [vector[1], -vector[0]], -1))


def smoothed(points: Tensor, simplices: np.ndarray, normal: Tensor) -> Tensor:
    """At each node of these simplices, the mean normal and curvature around it, as (node, dimension + 1).

    The curvature is the sum of the principal ones, positive where convex: the rate at which area grows along the
    normal. A corner adds only its angle to that mean, however fine the mesh.
    """
    nodes, local = np.unique(simplices, return_inverse=True)
    local, width, dimension = local.reshape(simplices.shape), simplices.shape[1], points.shape[1]
    places = points[nodes]
    corners, share = places[local], sizes(places, local)[:, None] / width
    if width == 3:
        growth = torch.linalg.cross(normal[:, None], corners.roll(1, 1) - corners.roll(-1, 1)) / 2
    else:
        growth = unit(corners - corners.flip(1))
    each = torch.cat([torch.cat([share, share * normal], 1)[:, None].expand(-1, width, -1), growth], 2)
    area, vector, growth = summed(each.flatten(0, 1), local.ravel(), len(nodes)).split([1, dimension, dimension], 1)
    facing = unit(vector)
    moments = torch.cat([area, vector, (growth * facing).sum(1, keepdim=True), area * places], 1)
    cluster = _clusters(places.detach().numpy(), facing.detach().numpy())
    moments, centres = summed(moments, cluster, cluster.max() + 1).split([dimension + 2, dimension], 1)
    centres, faces = centres / (moments[:, :1] + TINY), unit(moments[:, 1:-1])
    tree = scipy.spatial.KDTree(centres.detach().numpy())

    def around(places: Tensor, facing: Tensor) -> Tensor:
        pairs = scipy.spatial.KDTree(places.detach().numpy()).sparse_distance_matrix(
            tree, RADIUS, output_type="ndarray"
        )
        i, j = (torch.from_numpy(pairs[side].astype(np.int64)) for side in "ij")
        way = places.index_select(0, i) - centres.index_select(0, j)
        opposed = (facing.index_select(0, i) * faces.index_select(0, j)).sum(1).clamp(max=0)  # a thin wall's far side
        kernel = (1 - way.square().sum(1) / RADIUS**2).square() * (1 - opposed.square())
        return summed(kernel[:, None] * moments.index_select(0, j), i.numpy(), len(places))

    total = torch.cat([around(places[rows], facing[rows]) for rows in chunks(len(nodes), 8)])
    return summed(total[:, 1:] / (total[:, :1] + TINY), nodes, len(points))


def _clusters(places: np.ndarray, facing: np.ndarray) -> np.ndarray:
    """Labels nodes that are close and face alike, so that the kernel's cost for a node is bounded."""
    boxes = np.floor(places * (4 / RADIUS) + 0.3819).astype(np.int64)  # shifted off round coordinates
    side = (np.c_[facing, -facing] * np.tile(1 + 1e5 * NUDGE[: facing.shape[1]], 2)).argmax(1)
    return np.unique(6 * (boxes @ (2 ** (19 * np.arange(boxes.shape[1])))) + side, return_inverse=True)[1]
