from itertools import product

import numpy as np
import pytest
from scipy.spatial import ConvexHull, Delaunay

from fourierop import Mesh


class Shapes:
    """Meshes in the unit box. Round ones are centred in it, with radius 1/2."""

    @staticmethod
    def box(n, dimension=2):
        """Points, and quadrilaterals or hexahedra."""
        points = np.array(list(product(np.linspace(0, 1, n + 1), repeat=dimension)))
        number = np.arange(len(points)).reshape((n + 1,) * dimension)
        corners = [(0, 0), (1, 0), (1, 1), (0, 1)]
        corners = corners if dimension == 2 else [(*corner, z) for z in (0, 1) for corner in corners]
        return points, np.stack([number[tuple(slice(i, i + n) for i in at)].ravel() for at in corners], 1)

    @staticmethod
    def disc(n, hole=0.0):
        """With `n` rings of unevenly spaced nodes, and cells that run either way round."""
        rng, rings = np.random.default_rng(0), []
        for radius in np.linspace(hole, 0.5, n + 1):
            count = max(1, round(2 * np.pi * radius * n / (0.5 - hole)))
            angle = 2 * np.pi * (np.arange(count) + 0.3 * rng.random(count)) / count
            rings.append(radius * np.c_[np.cos(angle), np.sin(angle)])
        points = np.concatenate(rings)
        cells = rng.permuted(Delaunay(points).simplices, axis=1)
        return Mesh(points + 0.5, cells[cells.max(1) >= len(rings[0])])

    @staticmethod
    def directions(count):
        z, angle = (2 * np.arange(count) + 1) / count - 1, np.pi * (1 + 5**0.5) * np.arange(count)
        return np.c_[np.sqrt(1 - z**2) * np.cos(angle), np.sqrt(1 - z**2) * np.sin(angle), z]

    def sphere(self, count):
        points = self.directions(count)
        return Mesh(points / 2 + 0.5, ConvexHull(points).simplices)

    def ball(self, count):
        points = np.r_[self.directions(count), 0.85 * self.directions(301), 0.5 * self.directions(60)]
        points *= 1 + 1e-6 * np.random.default_rng(0).random((len(points), 1))
        return Mesh(points / 2 + 0.5, Delaunay(points).simplices)


@pytest.fixture
def shapes():
    return Shapes()
