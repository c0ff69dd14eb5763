import numpy as np
import pytest
import torch
from scipy.spatial import ConvexHull, Delaunay

from fourierop import InputError, Mesh
from fourierop.mesh.geometry import CLOSE, FAR, NEAR, feature_count, geometry, indices, spread


def boxed(mesh, *args, **options):
    return geometry(mesh, [0] * mesh.dimension, [1] * mesh.dimension, *args, **options)


def round_error(mesh, hole=None):
    """Each feature's root mean square error on a disc, an annulus or a ball."""
    way = mesh.points - 0.5
    radius = np.linalg.norm(way, axis=1, keepdims=True)
    inner = radius < (0.5 + hole) / 2 if hole else np.zeros_like(radius, bool)
    wall = np.where(inner, -(hole or 0), 0.5)
    distance, normal = np.abs(radius - np.abs(wall)), np.sign(wall) * way / (radius + 1e-12)
    near, far, curvature = np.exp(-distance / NEAR), np.exp(-distance / FAR), (mesh.dimension - 1) / wall
    exact = np.c_[4 * distance, near, normal * near, normal * far, np.arcsinh(curvature / 4) * near]
    close, bend, (i, j) = np.exp(-distance / CLOSE), np.arcsinh(curvature / 4), np.triu_indices(mesh.dimension)
    exact = np.c_[exact, close, normal * close, bend * close, bend * far, normal[:, i] * normal[:, j] * near]
    return np.sqrt(mesh.weights() @ (boxed(mesh)["features"].numpy() - exact) ** 2)


@pytest.mark.parametrize("hole", [0.0, 0.2])
def test_features_converge_on_a_disc_and_an_annulus(shapes, hole):
    coarse, fine = (round_error(shapes.disc(n, hole), hole).max() for n in (7, 29))
    assert fine < min(coarse / 3, 0.002)


def test_features_converge_on_a_ball(shapes):
    coarse, fine = (round_error(shapes.ball(n)).max() for n in (800, 12800))
    assert fine < min(coarse / 3, 0.005)


def test_features_converge_at_a_corner(shapes):
    def corner(n):
        points, cells = shapes.box(n)
        return boxed(Mesh(points, cells))["features"].reshape(n + 1, n + 1, -1)[:: n // 40, :: n // 40]

    coarse, fine, finest = map(corner, (40, 80, 160))
    assert (fine - finest).abs().max() < (coarse - finest).abs().max() / 3
    assert finest.abs().max() < 3


def test_a_thin_walls_sides_keep_their_own_normals(shapes):
    points, cells = shapes.box(20)
    features = boxed(Mesh(points * [1, 0.01], cells))["features"].reshape(21, 21, -1)
    np.testing.assert_allclose(features[10, [0, -1], 2:4], [[0, -1], [0, 1]], atol=1e-6)


def test_a_closed_surface_or_curve_has_its_own_normal_and_curvature(shapes):
    angle = np.linspace(2 * np.pi, 0, 200, endpoint=False)
    circle = Mesh(np.c_[np.cos(angle), np.sin(angle)] / 2 + 0.5, np.c_[np.arange(200), np.roll(np.arange(200), 1)])
    for mesh in (shapes.sphere(3000), circle):
        found, dimension = boxed(mesh), mesh.dimension
        assert found["features"].shape[1] == feature_count(dimension, mesh.surface, (), ())
        assert (found["volumes"].sum(), found["areas"].sum()) == pytest.approx((np.pi, 0), rel=0.005)
        np.testing.assert_allclose(found["features"][:, -1 - dimension : -1], 2 * mesh.points - 1, atol=0.03)
        assert found["features"][:, -1].mean() == pytest.approx(np.arcsinh((dimension - 1) / 2), rel=0.01)


def test_an_open_surfaces_walls_are_its_edges(shapes):
    points, cells = shapes.box(10)
    features = boxed(Mesh(np.c_[points * [0.6, 1], 0.8 * points[:, 0]], cells))["features"].reshape(11, 11, -1)
    np.testing.assert_allclose(features[10, 5, :5], [0, 1, 0.6, 0, 0.8], atol=1e-6)
    assert features[3, 5, 0] == pytest.approx(4 * 0.3)


@pytest.mark.parametrize("dimension", [2, 3])
def test_numbering_and_units_change_nothing(shapes, dimension):
    points, cells = shapes.box(10 if dimension == 3 else 50, dimension)
    rng, named = np.random.default_rng(0), {"left": lambda x: x[:, 0] == x[:, 0].min()}
    order = rng.permutation(len(points))
    other = Mesh(1e3 * points[order] - 70, rng.permutation(np.argsort(order)[cells]), boundaries=named)
    found = geometry(other, [-70] * dimension, [930] * dimension, ["left"], parts=["left"])
    for key, values in boxed(Mesh(points, cells, boundaries=named), ["left"], parts=["left"]).items():
        np.testing.assert_allclose(found[key], values[order], atol=1e-5, err_msg=key)


@pytest.mark.parametrize("dimension", [2, 3])
def test_named_parts_have_true_distances_and_weights(shapes, dimension):
    points, cells = shapes.box(4, dimension)
    named = {"left": points[:, 0] == 0, "middle": points[:, 0] == 0.5, "corner": [0]}
    mesh = Mesh(points, cells, boundaries=named, regions={"half": lambda x: x[:, 0] < 0.5})
    found = boxed(mesh, list(named), ["half"], centres=True, parts=["cells", *named])
    x = found["places"][:, :1]
    assert found["features"].shape == (mesh.size + mesh.cell_count, feature_count(dimension, False, named, ["half"]))
    for name, exact in zip(named, (x, (x - 0.5).abs(), found["places"].norm(dim=1, keepdim=True)), strict=True):
        np.testing.assert_allclose(found[f"distance:{name}"], exact, atol=1e-6)
        assert not found[f"distance:{name}"][indices(mesh, name)].any()
    for part in (None, "cells", *named):
        assert found[f"weights:{part or ''}"][:, 0].nonzero()[:, 0].tolist() == indices(mesh, part).tolist()
    assert found["weights:left"].sum() == pytest.approx(1 / (2 * dimension))
    assert [(found[key] * x).sum() for key in ("volumes", "weights:cells")] == pytest.approx([0.5, 0.5])
    np.testing.assert_allclose(found["features"][:, -1:], (1 - (x - 0.5).sign()) / 2, atol=1e-6)
    with pytest.raises(InputError, match="no boundary 'right'"):
        boxed(mesh, ["right"])


def test_spread_takes_any_part_to_all_points(shapes):
    points, cells = shapes.box(4)
    mesh = Mesh(points, cells, boundaries={"left": points[:, 0] == 0})
    places = boxed(mesh, centres=True)["places"]
    inside = ((places > 0) & (places < 1)).all(1)
    for part in (None, "cells"):
        values = spread(mesh, places[indices(mesh, part)].expand(2, 3, -1, -1), part, True)
        np.testing.assert_allclose(values[1, 2, inside], places[inside], atol=1e-6)
    np.testing.assert_allclose(spread(mesh, places[indices(mesh, "left")], "left"), points * [0, 1])


@pytest.mark.parametrize("shape", ["annulus", "ball", "sphere", "sheet"])
def test_gradients_match_differences(shapes, shape):
    points, cells = shapes.box(30)
    mesh = {
        "annulus": lambda: shapes.disc(12, 0.2),
        "ball": lambda: shapes.ball(100),
        "sphere": lambda: shapes.sphere(300),
        "sheet": lambda: Mesh(np.c_[points, points.prod(1)], cells),
    }[shape]()
    rng = np.random.default_rng(0)
    start = mesh.points + 1e-3 * rng.random(mesh.points.shape) * (shape != "ball")
    mesh = Mesh(start, mesh.cells, boundaries={"low": start[:, 1] < 0.3}, regions={"some": np.arange(50)})

    def everything(nodes):
        found = boxed(mesh.moved(nodes), ["low"], ["some"], centres=True, parts=["cells", "low"])
        return torch.cat(list(found.values()), 1).double()

    step, direction = 1e-4, np.sin(3 * start[:, ::-1] + 1)
    ahead, here, behind = (everything(start + each * direction) for each in (step, 0, -step))
    slope = (ahead - behind) / (2 * step)
    smooth = (ahead - 2 * here + behind).abs() < 1e-6  # away from the kinks where the nearest wall changes
    assert smooth.double().mean() > 0.97
    nodes = torch.tensor(start, requires_grad=True)
    found, weights = everything(nodes), smooth * slope.sign()
    for channel in range(found.shape[1]):
        (gradient,) = torch.autograd.grad(found[:, channel] @ weights[:, channel], nodes, retain_graph=True)
        expected = float(slope[:, channel] @ weights[:, channel])
        assert (gradient.numpy() * direction).sum() == pytest.approx(expected, rel=0.02, abs=1e-4), channel


def test_a_small_hole_hides_no_coarse_wall():
    angle = np.linspace(0, 2 * np.pi, 60, endpoint=False)
    rim = 0.02 * np.c_[np.cos(angle), np.sin(angle)] + [0.2, 0.1]
    points = np.r_[rim, [[0, 0], [1, 0], [1, 1], [0, 1], [0.2, 0.02]]]
    cells = Delaunay(points).simplices
    assert boxed(Mesh(points, cells[cells.max(1) >= 60]))["features"][-1, 0] == pytest.approx(4 * 0.02)


def test_distances_are_true_beside_long_thin_facets():
    points = np.random.default_rng(0).random((600, 3))
    cells = Delaunay(points)
    planes = ConvexHull(points).equations
    exact = -(points @ planes[:, :3].T + planes[:, 3]).max(1)
    np.testing.assert_allclose(boxed(Mesh(points, cells.simplices))["features"][:, 0] / 4, exact, atol=2e-3)
