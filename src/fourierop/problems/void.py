"""A square with a void of random shape, under tension."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, ClassVar

import numpy as np
from scipy.sparse import csr_array
from scipy.spatial import Delaunay

from fourierop.grid import Grid
from fourierop.mesh.mesh import Mesh
from fourierop.problems.builtin import Range
from fourierop.problems.elasticity import quadratic_triangles, respond
from fourierop.problems.part import Part, Template, namespace
from fourierop.problems.problem import Arrays, Case

HARMONICS = range(1, 5)
GRADING = 0.09  # the distance from the void at which cells are twice as large


@dataclass(kw_only=True)
class Void(Part):
    """Plane strain in the unit square, from its mesh to the von Mises `stress` at the nodes.

    The boundary "clamp" below is held, and "load" above is pulled with a unit traction. Around the centre (`x`, `y`),
    the boundary "void" has the radius 0.25 + 0.1 tanh(`size` + Σ `cos`k cos kθ + `sin`k sin kθ). The solver puts
    quadratic elements on the mesh's triangles, curved along the void. The clamp's two ends are weakly singular.
    """

    least: ClassVar[Mapping[str, float]] = {"poisson": 0}
    dimensions: ClassVar[Mapping[str, Range]] = {
        "x": (0.47, 0.53),
        "y": (0.47, 0.53),
        "size": (-0.8, 0.8),
        **{f"{wave}{k}": (-0.8 / k, 0.8 / k) for k in HARMONICS for wave in ("cos", "sin")},
    }
    points = 850

    def draw(self, grid: Grid, rng: np.random.Generator) -> Case:
        return Case(mesh=self._drawn_mesh(grid, rng, (0.85, 1.25)))

    def memory(self, grid: Grid) -> int:
        return 40_000 * grid.size

    def solve(
        self,
        grid: Grid,
        inputs: Mapping[str, Any] | None = None,
        time: Any = None,
        params: Mapping[str, Any] | None = None,
    ) -> Arrays:
        mesh = self._checked(grid, inputs, "triangle", 2)
        self._params(params, 1)
        force = np.array([[0, np.ptp(mesh.points[mesh.nodes_of("load"), 0])]])
        return {"stress": respond(mesh, quadratic_triangles(mesh, "void"), self.poisson, force).stress}

    def _template(self, dimensions: Mapping[str, float], points: float) -> Template:
        mesh = _meshed(dimensions, _finest(points))
        centre = np.array([dimensions["x"], dimensions["y"]])
        rays = mesh.points - centre
        angles, distances = np.arctan2(rays[:, 1], rays[:, 0]), np.hypot(*rays.T)
        outer = distances / np.maximum(rays / (1 - centre), -rays / centre).max(1)
        follows = ((outer - distances) / (outer - _radius(dimensions, angles)))[:, None]  # 1 on the void, 0 outside
        rest = mesh.points - follows * _outline(dimensions, angles)

        def nodes(others: Mapping[str, Any]) -> Any:
            xp = namespace(others)
            return xp.asarray(rest) + xp.asarray(follows) * _outline({**dimensions, **others}, xp.asarray(angles))

        return Template(mesh, nodes)


def _finest(points: float) -> float:
    """The cells' size at the void, for about this many nodes: they go as 1/h² inside and as 1/h on the walls."""
    inside, walls = 0.168, 1.3
    return float((walls + np.sqrt(walls**2 + 4 * inside * points)) / (2 * points))


def _radius(dimensions: Mapping[str, Any], angles: Any) -> Any:
    xp = namespace(dimensions)
    waves = (dimensions[f"cos{k}"] * xp.cos(k * angles) + dimensions[f"sin{k}"] * xp.sin(k * angles) for k in HARMONICS)
    return 0.25 + 0.1 * xp.tanh(dimensions["size"] + sum(waves))


def _outline(dimensions: Mapping[str, Any], angles: Any, offset: float = 0.0) -> Any:
    xp, radius = namespace(dimensions), _radius(dimensions, angles) + offset
    return xp.stack([dimensions["x"] + radius * xp.cos(angles), dimensions["y"] + radius * xp.sin(angles)], -1)


def _meshed(dimensions: Mapping[str, float], finest: float) -> Mesh:
    """Rings of nodes around the void, ever further apart, are cut off by the square, joined, and smoothed."""

    def gap(points: np.ndarray) -> np.ndarray:
        x, y = (points - [dimensions["x"], dimensions["y"]]).T
        return np.hypot(x, y) - _radius(dimensions, np.arctan2(y, x))

    def spaced(line: np.ndarray) -> np.ndarray:
        """How far along this finely drawn line its nodes lie, without its end."""
        cells = np.r_[0, np.cumsum(np.hypot(*np.diff(line, axis=0).T) / (finest * (1 + gap(line[1:]) / GRADING)))]
        return np.interp(np.linspace(0, cells[-1], max(2, round(cells[-1])), endpoint=False), cells, along)

    along, corners = np.linspace(0, 1, 400), np.array([[0.0, 0], [1, 0], [1, 1], [0, 1], [0, 0]])
    sides = [a + spaced(a + along[:, None] * (b - a))[:, None] * (b - a) for a, b in pairwise(corners)]
    rings, offset = [], 0.0
    while offset < 0.6:
        size, start = finest * (1 + offset / GRADING), offset / finest
        turns = spaced(_outline(dimensions, 2 * np.pi * along + start, offset))
        ring = _outline(dimensions, 2 * np.pi * turns + start, offset)
        rings.append(ring[np.abs(ring - 0.5).max(1) < 0.5 - 0.55 * size * (offset > 0)])
        offset += 0.87 * size * (1 + finest / GRADING / 2)
    points, on_void = np.concatenate([rings[0], *sides, *rings[1:]]), len(rings[0])
    fixed = on_void + sum(map(len, sides))

    def joined() -> np.ndarray:
        cells = Delaunay(points).simplices
        void = cells.max(1) < on_void
        a, b = (points[np.sort(cells)[:, k]] - points[cells.min(1)] for k in (1, 2))
        turn = a[:, 0] * b[:, 1] - a[:, 1] * b[:, 0]  # the void's nodes run anticlockwise, so its own triangles do
        return cells[np.where(void, -turn, np.abs(turn)) > 1e-9 * finest**2]

    for _ in range(2):
        cells = joined()
        links = csr_array((np.ones(cells.size), (cells.ravel(), np.roll(cells, 1, 1).ravel())))[fixed:]
        for _ in range(2):
            points[fixed:] = links @ points / links.sum(1)[:, None]
    walls = {"clamp": points[:, 1] == 0, "load": points[:, 1] == 1, "void": np.arange(on_void)}
    return Mesh(points, {"triangle": joined()}, boundaries=walls)
