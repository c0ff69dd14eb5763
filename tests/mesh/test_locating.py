import numpy as np
import pytest

from fourierop import InputError, Mesh
from fourierop.mesh.locating import interpolation


@pytest.mark.parametrize("dimension", [2, 3])
def test_points_are_found_in_stretched_and_graded_cells(shapes, dimension):
    points, cells = shapes.box(40 if dimension == 2 else 5, dimension)
    stretch = np.array([1, 0.01, 1][:dimension])
    mesh = Mesh(points**3 * stretch, cells)
    at = np.random.default_rng(0).random((200, dimension)) ** 2 * stretch
    np.testing.assert_allclose(interpolation(mesh, at) @ mesh.points, at, atol=1e-10)
    corners = mesh.points[cells[interpolation(mesh, at, "cells").indices]]
    assert ((corners.min(1) <= at + 1e-12) & (at <= corners.max(1) + 1e-12)).all()


def test_a_curved_wall_is_inside_and_a_hole_is_not(shapes):
    mesh, angle = shapes.disc(8, hole=0.2), np.linspace(0, 6, 50)
    at = 0.5 + 0.5 * np.c_[np.cos(angle), np.sin(angle)]
    np.testing.assert_allclose(interpolation(mesh, at) @ mesh.points, at, atol=1e-3)
    wall = mesh.points[mesh.nodes_of("boundary")]
    np.testing.assert_allclose(interpolation(mesh, at, "boundary") @ wall, at, atol=1e-3)
    with pytest.raises(InputError, match=r"point 1, at \(0.5, 0.68\)"):
        interpolation(mesh, [[0.5, 0.9], [0.5, 0.68]])


def test_points_are_found_on_a_surface(shapes):
    mesh, at = shapes.sphere(500), shapes.directions(33) / 2 + 0.5
    np.testing.assert_allclose(interpolation(mesh, at) @ mesh.points, at, atol=5e-3)
    with pytest.raises(InputError, match="outside"):
        interpolation(mesh, [[0.5, 0.5, 0.9]])
