import numpy as np
import pytest
from scipy.spatial import ConvexHull

from fourierop import Axis, Grid, InputError, Mesh
from fourierop.mesh.geometry import geometry
from fourierop.mesh.locating import interpolation

SQUARE = [[0, 0], [1, 0], [1, 1], [0, 1]]
VTK = [
    *[("Triangle", "triangle"), ("Quad", "quad"), ("Pixel", "pixel"), ("Tetra", "tetra"), ("Voxel", "voxel")],
    *[("Hexahedron", "hexahedron"), ("Wedge", "wedge"), ("Pyramid", "pyramid"), ("QuadraticEdge", "line3")],
    *[("QuadraticTriangle", "triangle6"), ("BiQuadraticTriangle", "triangle7"), ("QuadraticQuad", "quad8")],
    *[("BiQuadraticQuad", "quad9"), ("QuadraticTetra", "tetra10"), ("QuadraticHexahedron", "hexahedron20")],
    *[("TriQuadraticHexahedron", "hexahedron27"), ("QuadraticWedge", "wedge15")],
    ("BiQuadraticQuadraticWedge", "wedge18"),
]


@pytest.mark.parametrize(("vtk", "kind"), VTK)
def test_each_type_of_cell_has_vtks_order_of_nodes(vtk, kind):
    cell = getattr(pytest.importorskip("vtkmodules.vtkCommonDataModel"), f"vtk{vtk}")()
    points = np.reshape(cell.GetParametricCoords(), (-1, 3))
    mesh = Mesh(points, {kind: [np.arange(len(points))]})
    if mesh.dimension == 1:
        assert (mesh.volume, mesh.count("boundary")) == (1, 2)
        return
    hull, sides = ConvexHull(mesh.points), mesh.dimension * 2
    assert mesh.volume == pytest.approx(hull.volume)
    found = geometry(mesh, [0] * mesh.dimension, [1] * mesh.dimension)
    assert found["areas"].sum() * sides == pytest.approx(hull.area)
    at = np.r_[mesh.points, np.random.default_rng(0).dirichlet(np.full(len(points), 0.3), 30) @ mesh.points]
    matrix = interpolation(mesh, at)
    np.testing.assert_allclose(matrix @ mesh.points, at, atol=1e-9)
    np.testing.assert_allclose(matrix.toarray()[: len(points)], np.eye(len(points)), atol=1e-9)


def test_mixed_cells_keep_their_order_and_survive_a_file(tmp_path):
    points = np.c_[[*SQUARE, [2, 0], [2, 1], [1.5, 0.5]], np.full(7, 3)]
    blocks = [("triangle", [[0, 1, 2]]), ("line", [[0, 3]]), ("polygon", [[1, 6, 4, 5, 2]]), ("triangle", [[0, 3, 2]])]
    mesh = Mesh(points, blocks, boundaries={"left": [[3, 0]]}, regions={"far": lambda x: x[:, 0] > 1})
    assert mesh.cell_volumes == pytest.approx([0.5, 0, 0.75, 0.5])
    assert [mesh.count(part) for part in (None, "cells", "left", "boundary")] == [7, 4, 2, 7]
    assert (mesh.dimension, mesh.regions["far"].tolist()) == (2, [2])
    np.savez(tmp_path / "mesh.npz", **mesh.arrays())
    again = Mesh.from_arrays(np.load(tmp_path / "mesh.npz"))
    assert [(kind, nodes.tolist()) for kind, nodes in again.blocks] == blocks
    assert len({mesh, again}) == 1
    assert Grid(point=Axis(7)) != mesh != (moved := mesh.moved(2 * mesh.points))
    assert (moved.volume, moved.topology) == (7, mesh.topology)
    assert (moved.stored_points[:, 2] == 3).all()


def test_four_corners_in_3d_are_tetrahedra_unless_flat(shapes):
    points, cells = shapes.box(6)
    assert list(Mesh(np.c_[points, points.prod(1)], cells).cells) == ["quad"]
    assert list(shapes.ball(50).cells) == ["tetra"]


@pytest.mark.parametrize("dimension", [2, 3])
def test_doubled_and_unused_nodes_make_no_walls(shapes, dimension):
    points, cells = shapes.box(3, dimension)
    apart = np.r_[points[cells.ravel()], np.full((1, dimension), 0.5)]
    mesh = Mesh(apart, np.arange(cells.size).reshape(cells.shape))
    assert mesh.nodes_of("boundary").tolist() == np.flatnonzero((apart % 1 == 0).any(1)).tolist()
    assert mesh.weights()[-1] == 0
    whole, split = (geometry(each, [0] * dimension, [1] * dimension) for each in (Mesh(points, cells), mesh))
    np.testing.assert_allclose(split["features"][:-1], whole["features"][cells.ravel()], atol=1e-5)
    assert split["areas"].sum() == pytest.approx(1)


def test_collapsed_and_flat_cells_change_nothing():
    points = [*SQUARE, [0.5, 0]]
    mesh = Mesh(points, {"quad": [[0, 1, 2, 2]], "triangle": [[0, 2, 3], [0, 3, 3], [0, 4, 1]]})
    found = geometry(mesh, [0, 0], [1, 1])
    assert (mesh.volume, found["areas"].sum()) == pytest.approx((1, 1))
    assert found["features"][4, 2:4].tolist() == pytest.approx([0, -1])


def test_a_fold_is_refused(shapes):
    points, cells = shapes.box(4)
    mesh = Mesh(points, np.r_[cells[:, :3], cells[:, [0, 2, 3]]], name="part.vtu")
    points[12] += 0.3
    with pytest.raises(InputError, match=r"part\.vtu is tangled"):
        mesh.moved(points)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"points": [*SQUARE[:3], [np.nan, 1]]}, "NaN or infinite, at node 3"),
        ({"points": np.ones((4, 2))}, "one place"),
        ({"points": np.eye(4)}, "1 to 3 dimensions"),
        ({"points": [[0, 0], [1, 1], [2, 2], [3, 3]]}, "no volume"),
        ({"cells": [[1, 2, 3, 4]]}, "number 4 in its cells"),
        ({"cells": [[0, 1, 2.5]]}, "whole numbers"),
        ({"cells": [[0, 1, 2], [0, 1, 2], [0, 2, 3]]}, "tangled"),
        ({"cells": [0, 1, 2]}, "shape"),
        ({"cells": {"tetra": [[0, 1, 2, 3]]}}, "span only 2D"),
        ({"cells": {"quad": [[0, 1, 2]]}}, "that type has 4"),
        ({"cells": {"blob": [[0, 1, 2]]}}, "Convert them"),
        ({"boundaries": {"top": [True]}}, "4 booleans"),
        ({"boundaries": {"cells": [0]}}, "Rename"),
        ({"regions": {"steel": [-1]}}, "number -1 in its region 'steel'"),
    ],
)
def test_bad_input_names_the_file(change, message):
    with pytest.raises(InputError, match=rf"part\.vtu .*{message}"):
        Mesh(**{"points": SQUARE, "cells": [[0, 1, 2, 3]], "name": "part.vtu"} | change)


def test_a_cloud_finds_its_hole(shapes):
    mesh = shapes.disc(10, hole=0.2)
    cloud = Mesh(mesh.points)
    assert (cloud.cell_count, cloud.volume) == (0, pytest.approx(mesh.volume, rel=0.005))
    assert cloud.nodes_of("boundary").tolist() == mesh.nodes_of("boundary").tolist()


@pytest.mark.parametrize("dimension", [2, 3])
def test_a_lattice_or_a_random_cloud_has_no_inner_walls(shapes, dimension):
    points, cells = shapes.box(7, dimension)
    cloud, order = Mesh(points), np.random.default_rng(0).permutation(len(points))
    assert cloud.volume == pytest.approx(1)
    assert cloud.nodes_of("boundary").tolist() == Mesh(points, cells).nodes_of("boundary").tolist()
    np.testing.assert_allclose(Mesh(points[order]).weights(), cloud.weights()[order])
    random = Mesh(np.random.default_rng(0).random((3000, dimension)))
    assert np.abs(random.points[random.nodes_of("boundary")] - 0.5).max(1).min() > 0.35


def test_a_stretched_lattice_is_solid(shapes):
    assert Mesh(shapes.box(20)[0] * [1, 0.02]).volume == pytest.approx(0.02)


def test_a_cloud_on_a_surface_or_a_curve_is_weighted_by_area(shapes):
    u, v = 2 * np.pi * np.random.default_rng(0).random((2, 3000))
    ring = np.c_[np.cos(u), np.sin(u)]
    torus = Mesh(np.c_[ring * (2 + np.cos(v))[:, None], np.sin(v)])
    assert torus.volume == pytest.approx(8 * np.pi**2, rel=0.05)
    assert Mesh(ring[:200]).volume == pytest.approx(2 * np.pi, rel=0.05)
    assert Mesh(np.c_[ring, u][:500]).volume == pytest.approx(8**0.5 * np.pi, rel=0.05)
    sphere = Mesh(shapes.directions(1000))
    assert sphere.volume == pytest.approx(4 * np.pi, rel=0.01)
    np.testing.assert_allclose(geometry(sphere, [-1] * 3, [1] * 3)["features"][:, -4:-1], sphere.points, atol=0.03)
