"""Smooth changes of a mesh's shape that need no model of its geometry."""

import math
from typing import Any

import numpy as np
import torch
from scipy import sparse
from scipy.sparse.linalg import eigsh, splu
from torch import Tensor

from fourierop.design.variables import EDGE
from fourierop.errors import InputError, require_whole
from fourierop.mesh.cells import measures
from fourierop.mesh.curvature import normals, sizes
from fourierop.mesh.mesh import BOUNDARY, Mesh, Selection

SQUEEZE = 0.25  # the least share of its volume that any part of a cell keeps
MARGIN = 0.95  # of each limit: where the search is asked to stop, short of where it is made to
SLIDING = 1e8  # the stiffness of a wall across itself


class Morph:
    """The wall `moving` goes in and out along its normals, in its smoothest `modes`, and no node further than `limit`.

    `moving` is a boundary's name or a selection of nodes; by default it is every wall that has no name. Other named
    boundaries stay, other walls slide within themselves, the inner nodes follow smoothly, and no cell is inverted.
    """

    def __init__(
        self, mesh: Mesh, moving: str | Selection = BOUNDARY, *, limit: float, modes: int | None = None
    ) -> None:
        if not isinstance(mesh, Mesh) or mesh.surface or mesh.dimension == 1:
            raise InputError("A morph moves the walls of a 2D or 3D fo.Mesh. For any other shape, use fo.Dimensions.")
        if not 0 < limit < math.inf:
            raise InputError(f"The limit is the furthest that a node may move, so it must be above zero, not {limit}.")
        modes = {2: 9, 3: 16}[mesh.dimension] if modes is None else modes
        require_whole(modes=(modes, 1))
        self.mesh, self.limit, self._points = mesh, limit, torch.tensor(mesh.points)
        self._simplices = mesh.topology.twin[mesh.topology.simplices()[0]]
        volumes = measures(mesh.points, self._simplices[:, None])
        self._simplices, volumes = (each[volumes > 1e-9 * volumes.mean()] for each in (self._simplices, volumes))
        self._volumes = torch.tensor(volumes)
        self._modes = torch.tensor(limit / EDGE * _modes(mesh, self._simplices, *_chosen(mesh, moving), modes))
        self.box = torch.tensor([[-EDGE], [EDGE]], dtype=torch.float64).expand(2, len(self._modes))

    def draw(self, count: int, rng: np.random.Generator) -> Tensor:
        """From the mesh as it is to ever larger changes."""
        return torch.tensor(rng.uniform(-1, 1, (count, len(self._modes))) * np.linspace(0, 1, count)[:, None])

    def dimensions(self, place: Tensor) -> dict[str, Tensor]:
        return {}

    def nodes(self, place: Tensor) -> Tensor:
        """For one design's coordinates. A change that would pass a limit is scaled down to it."""
        shift = torch.tensordot(place, self._modes, 1)
        shift = shift / (shift.norm(dim=1).max() / self.limit).clamp(min=1)
        with torch.no_grad():
            share = 1.0
            while self._kept(share * shift) < SQUEEZE:
                share *= MARGIN
        return self._points + share * shift

    def _kept(self, shift: Tensor) -> Tensor:
        return (measures(self._points + shift, self._simplices[:, None]) / self._volumes).min()

    def excess(self, place: Tensor) -> Tensor:
        shift = torch.tensordot(place, self._modes, 1)
        return torch.stack([shift.norm(dim=1).max() / self.limit - 1, SQUEEZE / MARGIN - self._kept(shift)])


def _chosen(mesh: Mesh, moving: Any) -> tuple[np.ndarray, np.ndarray]:
    """Which nodes may move on the wall, and which are held."""
    if not isinstance(moving, str):
        named = mesh.boundaries | {"moving": moving}
        mesh, moving = Mesh(mesh.stored_points, mesh.blocks or None, boundaries=named, name=mesh.name), "moving"
    chosen, held = np.zeros((2, mesh.size), bool)
    chosen[mesh.topology.twin[mesh.nodes_of(moving)]] = True
    for name, nodes in mesh.boundaries.items():
        own = mesh.topology.twin[nodes]
        held[own] |= name != moving and (moving == BOUNDARY or not chosen[own].all())
    return chosen, held


def _modes(mesh: Mesh, simplices: np.ndarray, chosen: np.ndarray, held: np.ndarray, count: int) -> np.ndarray:
    """(mode, node, axis): the wall's lowest vibrations along its normals, of height 1 or less, carried inside."""
    points, walls, dimension = mesh.points, mesh.topology.walls, mesh.dimension
    moves = chosen[walls].all(1)
    outward, areas = (each(torch.tensor(points), walls).numpy() for each in (normals, sizes))
    direction, across = np.zeros(points.shape), np.zeros((mesh.size, dimension, dimension))
    np.add.at(direction, walls[moves], (outward * areas[:, None])[moves, None])
    np.add.at(across, walls[~moves], (outward[:, :, None] * outward[:, None])[~moves, None])
    direction /= np.linalg.norm(direction, axis=1, keepdims=True) + 1e-300
    # Where another wall meets the moving one at an angle, the rim slides along it. Where it runs on smoothly, it stays.
    direction[:] = np.linalg.solve(np.eye(dimension) + SLIDING * across, direction[..., None])[..., 0]
    driven = np.flatnonzero(~held & (np.linalg.norm(direction, axis=1) > 0.7))
    if len(driven) < 2:
        mesh.refuse("has no free wall where it is to move. Name a wall's nodes that are in no other named boundary.")
    heights = _vibrations(points, walls[moves], areas[moves], driven, count)

    # Small cells are stiffer, so they move as a whole and the large ones give way.
    stiffness = sparse.kron(_laplacian(points, simplices, np.ones(len(simplices))), np.eye(dimension), "csr")
    sliding = sparse.bsr_array((across, np.arange(mesh.size), np.arange(mesh.size + 1)))
    stiffness = stiffness + sparse.diags_array(stiffness.diagonal()) @ (
        SLIDING * sliding + 1e-12 * sparse.eye_array(points.size)
    )
    follows = np.isin(np.arange(mesh.size), simplices) & ~held
    follows[walls[moves]] = False
    free = np.flatnonzero(follows.repeat(dimension))
    shifts: np.ndarray = np.zeros((mesh.size, dimension, heights.shape[1]))
    shifts[driven] = direction[driven, :, None] * heights[:, None]
    shifts = shifts.reshape(points.size, -1)
    if len(free):
        rows = stiffness.tocsr()[free]
        factors = splu(rows[:, free].tocsc(), "MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True})
        shifts[free] = -factors.solve(rows @ shifts)
    return shifts.T.reshape(-1, *points.shape)[:, mesh.topology.twin]


def _vibrations(points: np.ndarray, facets: np.ndarray, areas: np.ndarray, free: np.ndarray, count: int) -> np.ndarray:
    """(free node, mode), lower as they get shorter, so that all tilt the wall about equally."""
    stiffness = _laplacian(points, facets, areas)[free][:, free].tocsc()
    mass = sparse.diags_array(np.bincount(facets.ravel(), areas.repeat(facets.shape[1]))[free]).tocsc()
    below = -1 / np.ptp(points, axis=0).max() ** 2
    start = np.random.default_rng(0).random(len(free))
    squares, shapes = eigsh(stiffness, min(count, len(free) - 1), mass, below, v0=start)
    order = squares.argsort()
    squares, shapes = squares[order], shapes[:, order] / np.abs(shapes[:, order]).max(0)
    return shapes / np.sqrt(np.maximum(1, squares / (squares[len(squares) // 3] - below)))


def _laplacian(points: np.ndarray, simplices: np.ndarray, weights: np.ndarray) -> sparse.csr_array:
    """Of linear elements, with these weights in place of their sizes."""
    width = simplices.shape[1]
    edges, differences = points[simplices[:, 1:]] - points[simplices[:, :1]], np.eye(width)[1:] - np.eye(width)[0]
    entries = weights[:, None, None] * differences.T @ np.linalg.pinv(edges @ edges.mT, hermitian=True) @ differences
    rows, columns = simplices.repeat(width, 1).ravel(), np.tile(simplices, width).ravel()
    return sparse.csr_array((entries.ravel(), (rows, columns)), shape=(len(points), len(points)))
