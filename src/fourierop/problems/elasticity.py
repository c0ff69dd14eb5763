"""Linear elasticity for a Young's modulus of 1, on scikit-fem's elements. In 2D it is plane strain."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from scipy.linalg import solveh_banded
from scipy.sparse import coo_array, csr_array
from scipy.sparse.csgraph import reverse_cuthill_mckee
from scipy.sparse.linalg import splu

from fourierop.mesh.mesh import Mesh

if TYPE_CHECKING:
    from skfem import Basis

_CORNERS = [(0, 0, 0), (1, 0, 0), (1, 1, 0), (0, 1, 0), (0, 0, 1), (1, 0, 1), (1, 1, 1), (0, 1, 1)]


class Response(NamedTuple):
    """For each load: `displacement` and the von Mises `stress` at the mesh's nodes, and the load's work."""

    displacement: np.ndarray
    stress: np.ndarray
    compliance: np.ndarray


def quadratic_triangles(mesh: Mesh, curved: str) -> "Basis":
    """Edges of the `curved` boundary bend to follow their neighbours, as a polygon's corners would raise the stress."""
    import skfem  # slow to import

    flat = skfem.MeshTri(mesh.points.T.copy(), mesh.cells["triangle"].T.copy())
    edges = _facets(flat, mesh, curved)
    a, b = flat.facets[:, edges]
    chord = mesh.points[b] - mesh.points[a]
    length = np.linalg.norm(chord, axis=1, keepdims=True)
    turn, span = np.zeros((mesh.size, 2)), np.zeros((mesh.size, 1))
    np.add.at(turn, np.r_[a, b], np.r_[chord / length, -chord / length])
    np.add.at(span, np.r_[a, b], np.r_[length, length] / 2)
    bent = skfem.MeshTri2.from_mesh(flat)
    bent.doflocs[:, mesh.size + edges] -= (length**2 / 16 * (turn[a] / span[a] + turn[b] / span[b])).T
    return skfem.Basis(bent, skfem.ElementTriP2(), intorder=2)


def hexahedra(mesh: Mesh) -> "Basis":
    import skfem

    order = [_CORNERS.index(tuple(corner)) for corner in skfem.ElementHex1.doflocs]
    cells = mesh.cells["hexahedron"][:, order]
    return skfem.Basis(skfem.MeshHex(mesh.points.T.copy(), cells.T.copy()), skfem.ElementHex1(), intorder=3)


def respond(mesh: Mesh, basis: "Basis", poisson: float, forces: np.ndarray) -> Response:
    """The boundary "clamp" is held, and each of the `forces`, (load, axis), is spread evenly over "load"."""
    dimension, nodes = mesh.dimension, basis.element_dofs.T
    lame, shear = poisson / ((1 + poisson) * (1 - 2 * poisson)), 1 / (2 + 2 * poisson)
    gradients = _gradients(basis)
    matrices = _stiffness(gradients, basis.dx, lame, shear)
    own = nodes.shape[1] * dimension  # the rest belong to one cell each, and are condensed
    inner = -np.linalg.solve(matrices[:, own:, own:], matrices[:, own:, :own])
    matrices = matrices[:, :own, :own] + matrices[:, :own, own:] @ inner

    face = basis.boundary(_facets(basis.mesh, mesh, "load"))
    integrals = [(np.asarray(function) * face.dx).sum(1) for (function,) in face.basis]
    shares = np.bincount(face.element_dofs.ravel(), np.ravel(integrals), basis.N) / face.dx.sum()
    loads = shares[:, None, None] * forces.T
    moved = _displacements(matrices, nodes, basis.get_dofs(_facets(basis.mesh, mesh, "clamp")).all(), loads)

    local = moved[nodes].reshape(len(nodes), own, -1)
    local = np.concatenate([local, inner @ local], 1).reshape(len(nodes), gradients.shape[2], -1)
    slopes = (gradients.swapaxes(2, 3) @ local[:, None]).reshape(*basis.dx.shape, -1)
    slopes = _at_corners(basis, slopes, mesh.size).reshape(mesh.size, dimension, dimension, -1)
    strain = (slopes + slopes.swapaxes(1, 2)) / 2
    deviation = (strain**2).sum((1, 2)) - np.trace(strain, axis1=1, axis2=2) ** 2 / 3
    stress = shear * np.sqrt(6 * deviation.clip(min=0))
    return Response(moved[: mesh.size].transpose(2, 0, 1), stress.T, (loads * moved).sum((0, 1)))


def _facets(elements: "Basis", mesh: Mesh, boundary: str) -> np.ndarray:
    outer = elements.boundary_facets()
    facets = outer[np.isin(elements.facets[:, outer], mesh.nodes_of(boundary)).all(0)]
    if not len(facets):
        mesh.refuse(f"has no whole face in its boundary {boundary!r}. Name all the nodes of that wall.")
    return facets


def _gradients(basis: "Basis") -> np.ndarray:
    """(cell, point, function, axis). Hexahedra gain Wilson's incompatible modes, without which they lock in bending."""
    gradients = np.array([function.grad for (function,) in basis.basis])
    if basis.mesh.dim() == 3:
        modes = basis.mapping.invDF(basis.X) * (basis.X[:, None, None] - 0.5)
        modes -= (modes * basis.dx).sum(-1, keepdims=True) / basis.dx.sum(-1, keepdims=True)  # for the patch test
        gradients = np.concatenate([gradients, modes])
    return np.ascontiguousarray(gradients.transpose(2, 3, 0, 1))


def _stiffness(gradients: np.ndarray, weights: np.ndarray, lame: float, shear: float) -> np.ndarray:
    """Each cell's matrix, by one product: several times as fast as scikit-fem's loop over pairs of functions."""
    cells, points, functions, dimension = gradients.shape
    flat = gradients.reshape(cells, points, -1)
    pairs = ((flat * weights[..., None]).mT @ flat).reshape(cells, functions, dimension, functions, dimension)
    matrices = lame * pairs + shear * pairs.swapaxes(2, 4)
    dots = shear * sum(pairs[:, :, axis, :, axis] for axis in range(dimension))
    for axis in range(dimension):
        matrices[:, :, axis, :, axis] += dots
    return matrices.reshape(cells, functions * dimension, -1)


def _displacements(matrices: np.ndarray, nodes: np.ndarray, held: np.ndarray, loads: np.ndarray) -> np.ndarray:
    """By a sparse factorisation in 2D. A slender solid is much faster by Cholesky's on its band."""
    count, dimension, _ = loads.shape
    links = csr_array((np.ones(nodes.size), (nodes.ravel(), np.arange(len(nodes)).repeat(nodes.shape[1]))))
    orders = np.arange(count), reverse_cuthill_mckee((links @ links.T).tocsr(), symmetric_mode=True)
    order = min(orders, key=lambda each: np.ptp(np.argsort(each)[nodes], axis=1).max())
    free = order[~np.isin(order, held)]
    place = np.full(count, -1)
    place[free] = np.arange(len(free))
    unknowns = (place[nodes][..., None] * dimension + np.arange(dimension)).reshape(len(nodes), -1)
    rows, columns = np.broadcast_arrays(unknowns[:, :, None], unknowns[:, None])
    size = len(free) * dimension
    right = loads[free].reshape(size, -1)
    kept = (columns >= 0) & (rows >= (0 if dimension == 2 else columns))
    rows, columns, entries = rows[kept], columns[kept], matrices[kept]
    if dimension == 2:
        matrix = coo_array((entries, (rows, columns))).tocsc()
        solved = splu(matrix, "MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True}).solve(right)
    else:
        width = (rows - columns).max() + 1
        band = np.bincount(columns * width + rows - columns, entries, size * width).reshape(size, -1).T
        solved = solveh_banded(band, right, overwrite_ab=True, lower=True, check_finite=False)
    moved = np.zeros_like(loads)
    moved[free] = solved.reshape(len(free), dimension, -1)
    return moved


def _at_corners(basis: "Basis", values: np.ndarray, count: int) -> np.ndarray:
    """From (cell, point, value): each cell extrapolates to its corners, and the cells at a node are averaged."""
    import skfem

    corners = basis.mesh.t
    linear = skfem.ElementHex1() if basis.mesh.dim() == 3 else skfem.ElementTriP1()
    spread = np.linalg.pinv(np.array([linear.lbasis(basis.X, corner)[0] for corner in range(len(corners))]).T)
    total = np.zeros((count, values.shape[-1]))
    np.add.at(total, corners.T, spread @ values)
    return total / np.bincount(corners.ravel(), minlength=count)[:, None]
