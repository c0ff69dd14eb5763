"""A mesh as flat shapes to colour: its cells in a plane, its lines, or what faces the eye of a body in 3D."""

from typing import NamedTuple

import numpy as np

from fourierop.mesh.mesh import CELLS, Mesh

SIDES = {"": (-60.0, 28.0), ", from the other side": (120.0, -28.0)}  # azimuth and elevation, in degrees


class Drawing(NamedTuple):
    """`shapes` are (shape, corner, axis), and their rows of `picks` number their values. Far ones come first."""

    names: list[str]
    shapes: np.ndarray
    picks: np.ndarray
    where: str = ""


def drawings(mesh: Mesh, part: str | None) -> list[Drawing]:
    """Of values on the nodes (None), the "cells" or a boundary."""
    corners, picks = polygons(mesh, part)
    if mesh.dimension == 1:
        places = mesh.centres[: mesh.cell_count] if part == CELLS else mesh.points[_nodes(mesh, part)]
        order = places[:, 0].argsort()[:, None]
        return [Drawing(["x"], places[order], order)]
    if mesh.dimension == 2:
        return [Drawing(["x", "y"], corners, picks)]
    found = []
    for where, angles in SIDES.items():
        around, up = np.radians(angles)
        eye = np.array([np.cos(around) * np.cos(up), np.sin(around) * np.cos(up), np.sin(up)])
        right = np.array([-np.sin(around), np.cos(around), 0])
        order = (corners.mean(axis=1) @ eye).argsort()
        found.append(Drawing(["", ""], corners[order] @ np.c_[right, np.cross(eye, right)], picks[order], where))
    return found


def _nodes(mesh: Mesh, part: str | None) -> np.ndarray:
    return np.arange(mesh.size) if part is None else mesh.nodes_of(part)


def polygons(mesh: Mesh, part: str | None) -> tuple[np.ndarray, np.ndarray]:
    """Points, lines or triangles in space, and the numbers of their values."""
    topology = mesh.topology
    simplices, owners = (topology.walls, topology.owners) if topology.rank == 3 else topology.simplices()
    if part == CELLS:
        return mesh.points[simplices], owners[:, None]
    nodes = _nodes(mesh, part)
    if part is not None:
        simplices = mesh.simplices_of(part)
        simplices = simplices[np.isin(simplices, nodes).all(axis=1)]
    if mesh.cloud or not len(simplices) or (simplices[:, 0] == simplices[:, -1]).any():
        simplices = nodes[:, None]
    return mesh.points[simplices], nodes.searchsorted(simplices)
