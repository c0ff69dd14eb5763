"""An angle bracket in three dimensions."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from fourierop.grid import Grid
from fourierop.mesh.mesh import Mesh
from fourierop.problems.builtin import ANY, Parameter, Range
from fourierop.problems.elasticity import hexahedra, respond
from fourierop.problems.part import Part, Template, namespace
from fourierop.problems.problem import Arrays, Case

HEIGHT = 50.0  # of the arm's underside above the clamp
FLARE = 0.8  # how much thicker and wider the foot is than the leg, which keeps the peak off the clamp's edges


@dataclass(kw_only=True)
class Bracket(Part):
    """A leg that stands on the boundary "clamp" at z = 0, and bends into an arm along x, whose end is "load".

    The dimensions are the thicknesses of the `leg`, the `bend` and the `tip`, the inner radius `fillet`, the `width`
    and the arm's `reach`. The `force` points down, turned by `pitch` degrees towards x and by `yaw` degrees towards y.
    The outputs are `displacement`, the von Mises `stress`, `mass` and `compliance`. The defaults are aluminium, in
    mm, N, MPa and g. The elements are hexahedra with incompatible modes.
    """

    young: float = 70_000.0
    density: float = 2.7e-3
    force: float = 500.0
    pitch: Parameter = (-30.0, 30.0)
    yaw: Parameter = (-30.0, 30.0)

    least: ClassVar[Mapping[str, float]] = {"poisson": 0, "pitch": ANY, "yaw": ANY}
    dimensions: ClassVar[Mapping[str, Range]] = {
        "leg": (8.0, 14.0),
        "bend": (8.0, 16.0),
        "tip": (4.0, 10.0),
        "fillet": (4.0, 14.0),
        "width": (18.0, 30.0),
        "reach": (45.0, 70.0),
    }
    points = 5500

    def draw(self, grid: Grid, rng: np.random.Generator) -> Case:
        return Case(mesh=self._drawn_mesh(grid, rng, (1.0, 1.2)), params=self._drawn(rng, "pitch", "yaw"))

    def memory(self, grid: Grid) -> int:
        return int(40_000 * grid.size + 30 * grid.size ** (5 / 3))

    def solve(
        self,
        grid: Grid,
        inputs: Mapping[str, Any] | None = None,
        time: Any = None,
        params: Mapping[str, Any] | None = None,
    ) -> Arrays:
        mesh = self._checked(grid, inputs, "hexahedron", 3)
        samples = max(map(np.size, (params or {}).values()), default=1)
        pitch, yaw = np.radians(self._params(params, samples, "pitch", "yaw"))
        directions = np.stack([np.sin(pitch) * np.cos(yaw), np.sin(yaw), -np.cos(pitch) * np.cos(yaw)], 1)
        response = respond(mesh, hexahedra(mesh), self.poisson, self.force * directions)
        return {
            "displacement": response.displacement / self.young,
            "stress": response.stress,
            "mass": np.full(samples, self.density * mesh.volume),
            "compliance": response.compliance / self.young,
        }

    def _template(self, dimensions: Mapping[str, float], points: float) -> Template:
        """A block of cells is swept along the leg, the bend and the arm, with at least `points` nodes."""
        scale, fillet = (points / 5500) ** (1 / 3), dimensions["fillet"]
        through, across = 1 + max(2, round(6 * scale)), 1 + max(2, round(scale * (6 + dimensions["width"] / 4)))
        lengths = np.array([HEIGHT - fillet, 22 + fillet, dimensions["reach"] - fillet])  # cells crowd in the bend
        counts = np.ceil(lengths / lengths.sum() * (points / (through * across) - 1)).astype(int)
        along = np.interp(np.arange(counts.sum() + 1), np.r_[0, counts.cumsum()], range(4))
        lattice = np.meshgrid(along, np.linspace(-0.5, 0.5, across), np.linspace(0, 1, through), indexing="ij")
        number = np.arange(lattice[0].size).reshape(lattice[0].shape)
        face = [number[:, :-1, :-1], number[:, 1:, :-1], number[:, 1:, 1:], number[:, :-1, 1:]]
        cells = np.stack([each[:-1] for each in face] + [each[1:] for each in face], -1).reshape(-1, 8)

        def nodes(others: Mapping[str, Any]) -> Any:
            return _swept({**dimensions, **others}, *(namespace(others).asarray(each.ravel()) for each in lattice))

        walls = {"clamp": number[0].ravel(), "load": number[-1].ravel()}
        walls["fillet"] = number[counts[0] : counts[0] + counts[1] + 1, :, 0].ravel()
        return Template(Mesh(nodes({}), {"hexahedron": cells}, boundaries=walls), nodes)


def _swept(dimensions: Mapping[str, Any], along: Any, across: Any, through: Any) -> Any:
    """`along` runs from 0 to 1 up the leg, to 2 round the bend and to 3 along the arm; `through` is 0 on the inside."""
    xp = namespace(dimensions)
    leg, bend, tip, fillet, width, reach = (dimensions[name] for name in Bracket.dimensions)
    up, turned, out = ((along - start).clip(0, 1) for start in range(3))
    up, out = up * (1.3 - 0.3 * up), out * (0.6 + 0.4 * out)  # finer towards the bend
    flare, angle = 1 + FLARE * (1 - up) ** 3, turned * np.pi / 2
    thickness = leg * flare + (bend - leg) * xp.sin(angle) ** 2 + (tip - bend) * out**2 * (2 - out)
    radius = fillet + through * thickness
    x = fillet - radius * xp.cos(angle) + (reach - fillet) * out
    return xp.stack([x, across * width * flare, (HEIGHT - fillet) * up + radius * xp.sin(angle)], -1)
