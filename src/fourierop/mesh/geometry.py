"""What a model is told of a mesh's shape: dimensionless, and differentiable with respect to the nodes.

The points are the nodes, followed with `centres` by the cells' centres.
"""

from collections.abc import Collection, Sequence

import numpy as np
import scipy
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from fourierop.mesh.cells import measures
from fourierop.mesh.curvature import normals, sizes, smoothed, summed, unit
from fourierop.mesh.mesh import CELLS, Mesh
from fourierop.mesh.nearest import NUDGE, TINY, closest, nearest
from fourierop.mesh.topology import CHUNK

CLOSE, NEAR, FAR = 0.012, 0.04, 0.15  # the features' lengths of decay, in lengths of the box's longest side
NOWHERE = 1.0  # the distance to a wall that does not exist


def feature_count(
    dimension: int, surface: bool, boundaries: Collection[str] = (), regions: Collection[str] = ()
) -> int:
    of_walls = 6 + 3 * dimension + dimension * (dimension + 1) // 2
    return of_walls + surface * (dimension + 1) + 2 * len(boundaries) + len(regions)


def mirror_signs(count: int, dimension: int, surface: bool, axis: int) -> np.ndarray:
    """What a mirror on this axis multiplies each of `count` features by."""
    normal, (i, j) = np.where(np.arange(dimension) == axis, -1, 1), np.triu_indices(dimension)
    signs = np.r_[1, 1, normal, normal, 1, 1, normal, 1, 1, normal[i] * normal[j], normal[: dimension * surface]]
    return np.pad(signs, (0, count - len(signs)), constant_values=1)


def geometry(
    mesh: Mesh,
    low: ArrayLike,
    high: ArrayLike,
    boundaries: Sequence[str] = (),
    regions: Sequence[str] = (),
    centres: bool = False,
    parts: Sequence[str | None] = (),
) -> dict[str, Tensor]:
    """Tensors of (point, channel) for a mesh in the box from `low` to `high`, whose longest side is the unit of length.

    "places" are fractions of the box on each axis. "volumes" are shares of its volume (on a surface or a curve, plain
    areas or lengths), and "areas" are shares of its boundary. "distance:NAME" is the distance to each of `boundaries`.
    "weights:PART" are the quadrature weights of each of `parts`, and "weights:" those of the nodes.

    "features" hold the nearest wall's distance, and its outward normal and curvature under three decays with it;
    a surface's own normal and curvature; each boundary's distance and decay; and each region's share.
    """
    low, sides = np.asarray(low, np.float64).copy(), np.asarray(high, np.float64) - np.asarray(low, np.float64)
    if sides.shape != (mesh.dimension,):
        mesh.refuse(f"is in {mesh.dimension}D, but the model's meshes are in {sides.size}D.")
    longest, topology = sides.max(), mesh.topology
    sides, rank = sides / longest, topology.rank
    nodes = (_nodes(mesh) - torch.from_numpy(low)) / longest
    points = torch.cat([nodes, _on_cells(mesh, nodes)]) if centres and mesh.cell_count else nodes
    # A box of a surface or a curve counts as a square or a unit of length.
    box_volume = 1.0 if mesh.surface else sides.prod()
    box_area = 2 * rank if mesh.surface else 2 * (box_volume / sides).sum()
    cell_volumes = _cell_volumes(mesh) / longest**rank
    volumes = _on_nodes(mesh, cell_volumes[:, None])[:, 0]

    def padded(values: Tensor) -> Tensor:
        return torch.nn.functional.pad(values, (0, len(points) - len(values)))

    found = {
        "places": points / torch.from_numpy(sides),
        "volumes": padded(volumes) / box_volume,
        "areas": padded(_areas(mesh, nodes, topology.walls)) / box_area,
    }
    features = _wall_features(mesh, nodes, points)
    if mesh.surface:
        simplices = topology.twin[topology.simplices()[0]]
        own = spread(mesh, smoothed(nodes, simplices, normals(nodes, simplices))[topology.twin], None, centres)
        features += [own[:, :-1], torch.asinh(own[:, -1:] / 4)]
    for name in boundaries:
        distance = _distance(nodes, points, mesh.simplices_of(name), mesh.nodes_of(name))[0]
        found[f"distance:{name}"] = distance
        features += [2 * distance, torch.exp(-distance / NEAR)]
    for name in regions:
        if name not in mesh.regions:
            mesh.refuse(f"has no region {name!r}. It has: {', '.join(mesh.regions) or 'none'}.")
        inside = summed(nodes.new_ones(len(mesh.regions[name]), 1), mesh.regions[name], mesh.cell_count)
        features.append(spread(mesh, inside, CELLS, centres))
    found |= {"features": torch.cat(features, 1), "weights:": found["volumes"]}
    for part in filter(None, parts):
        if part == CELLS:
            if not centres:
                raise ValueError("Weights of cells sit on their centres: pass centres=True.")
            weights = cell_volumes[: mesh.cell_count] / box_volume  # a cloud's estimated cells hold no values
            found[f"weights:{part}"] = summed(weights, indices(mesh, part), len(points))
        else:
            facets, loose = mesh.facets_of(part)
            # Off the walls' facets, as on an interface or an edge, the spacing of the nodes gives their weights.
            weights = summed((volumes[loose] + TINY) ** (1 - 1 / rank), loose, mesh.size)
            found[f"weights:{part}"] = padded(_areas(mesh, nodes, facets) + weights) / box_area
    device = "cpu" if mesh.tensor is None else mesh.tensor.device
    return {key: values.reshape(len(points), -1).to(device, torch.float32) for key, values in found.items()}


def indices(mesh: Mesh, part: str | None) -> np.ndarray:
    """The points that the values of the nodes (None), the "cells" or a boundary sit on."""
    if part is None:
        return np.arange(mesh.size)
    return mesh.size + np.arange(mesh.cell_count) if part == CELLS else mesh.nodes_of(part)


def spread(mesh: Mesh, values: Tensor, part: str | None, centres: bool = False) -> Tensor:
    """Takes (..., `mesh.count(part)`, channel) to all the points: by averages between nodes and cells, and from a
    boundary by its nearest node.
    """
    if values.shape[-2] != mesh.count(part) or not mesh.count(part):
        mesh.refuse(f"has {mesh.count(part)} places for values on {part or 'nodes'!r}, and got {values.shape[-2]}.")
    if part == CELLS:
        weights = (_cell_volumes(mesh)[:, None] / mesh.volume + TINY).to(values)
        nodal = _on_nodes(mesh, values * weights) / _on_nodes(mesh, weights).clamp(min=TINY / 100)
        return torch.cat([nodal, values], -2) if centres else nodal
    if part is not None:
        at = np.r_[mesh.points, mesh.centres[: mesh.cell_count]] if centres else mesh.points
        own = mesh.nodes_of(part)
        nudged = at + NUDGE[: mesh.dimension] * np.ptp(at, axis=0).max()
        source = scipy.spatial.KDTree(mesh.points[own]).query(nudged)[1]
        source[own] = np.arange(len(own))
        return values[..., source, :]
    return torch.cat([values, _on_cells(mesh, values)], -2) if centres and mesh.cell_count else values


def _nodes(mesh: Mesh) -> Tensor:
    """The checked coordinates, with the gradient of `mesh.tensor`."""
    nodes = torch.from_numpy(mesh.points)
    return nodes if mesh.tensor is None else nodes + (mesh.tensor - mesh.tensor.detach()).cpu()


def _cell_volumes(mesh: Mesh) -> Tensor:
    if mesh.tensor is None:
        return torch.from_numpy(mesh.cell_volumes)
    nodes, solid = _nodes(mesh), mesh.topology.solid
    volumes = torch.cat([measures(nodes, group.nodes[:, group.shape.simplices]).abs() for group in solid])
    return summed(volumes, np.concatenate([group.numbers for group in solid]), mesh.topology.cell_count)


def _on_nodes(mesh: Mesh, values: Tensor) -> Tensor:
    """Shares out each cell's (..., cell, channel) among its nodes."""
    total = values.new_zeros(*values.shape[:-2], mesh.size, values.shape[-1])
    for group in mesh.topology.groups:
        own = values[..., group.numbers, :]
        for nodes, share in zip(group.nodes.T, group.shape.shares, strict=True):
            total = total.index_add(-2, torch.tensor(nodes, device=values.device), own, alpha=share)
    return total


def _on_cells(mesh: Mesh, values: Tensor) -> Tensor:
    """Each cell's mean of (..., node, channel)."""
    means = values.new_zeros(*values.shape[:-2], mesh.topology.cell_count, values.shape[-1])
    for group in mesh.topology.groups:
        shares = zip(group.nodes.T, group.shape.shares, strict=True)
        means[..., group.numbers, :] = sum(values[..., nodes, :] * share for nodes, share in shares)
    return means


def _areas(mesh: Mesh, nodes: Tensor, facets: np.ndarray) -> Tensor:
    """Each node's share of these facets of the walls. Doubled nodes divide theirs."""
    width, twin = facets.shape[1], mesh.topology.twin
    areas = summed(sizes(nodes, facets).repeat_interleave(width) / width, facets.ravel(), mesh.size)
    return areas[twin] / torch.from_numpy(np.bincount(twin)[twin])


def _distance(nodes: Tensor, points: Tensor, facets: np.ndarray, on: np.ndarray) -> tuple[Tensor, np.ndarray, Tensor]:
    """From each point to the facets, which hold the nodes `on`; and the nearest place's corners and their weights."""
    if not len(facets):
        return points.new_full((len(points), 1), NOWHERE), np.zeros((0, len(points)), int), points.new_zeros(0, 1)
    workers = torch.get_num_threads() if len(points) > CHUNK else 1
    corners = facets.T[:, nearest(nodes.detach().numpy(), facets, points.detach().numpy(), workers)]
    weights, way = closest(points.T, [nodes[corner].T for corner in corners])
    distance = torch.linalg.vector_norm(way.T, dim=1, keepdim=True)
    return distance.index_fill(0, torch.from_numpy(on), 0), corners, torch.stack(weights)


def _wall_features(mesh: Mesh, nodes: Tensor, points: Tensor) -> list[Tensor]:
    topology, walls = mesh.topology, mesh.topology.walls
    distance, corners, weights = _distance(nodes, points, walls, topology.boundary)
    if not len(walls):
        return [4 * distance, points.new_zeros(len(points), feature_count(mesh.dimension, False) - 1)]
    if mesh.surface or topology.rank == 1:  # an edge or an end faces away from its cell
        away, along = nodes[walls[:, 0]] - _on_cells(mesh, nodes)[topology.owners], nodes[walls[:, -1]]
        along = unit(along - nodes[walls[:, 0]])
        outward = unit(away - along * (away * along).sum(1, keepdim=True))
    else:
        outward = normals(nodes, walls)
    wall = (smoothed(nodes, walls, outward)[corners] * weights[..., None]).sum(0)
    normal, curvature = wall[:, :-1], torch.asinh(wall[:, -1:] / 4)
    close, near, far = (torch.exp(-distance / length) for length in (CLOSE, NEAR, FAR))
    i, j = torch.triu_indices(mesh.dimension, mesh.dimension)
    products = normal[:, i] * normal[:, j] * near  # which, unlike the normal, agree on both sides of a thin wall
    first = [4 * distance, near, normal * near, normal * far, curvature * near]
    return [*first, close, normal * close, curvature * close, curvature * far, products]
