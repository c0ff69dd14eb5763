"""What the problems whose shape changes share."""

from abc import abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import numpy as np

from fourierop.errors import InputError, require_choice, require_whole
from fourierop.grid import Grid
from fourierop.mesh.mesh import Mesh
from fourierop.problems.builtin import BuiltIn, Range

if TYPE_CHECKING:
    from torch import Tensor


FEWEST = 100  # nodes that can show a shape


class Template(NamedTuple):
    """A mesh, and the differentiable function that places its nodes for other dimensions, given as torch scalars."""

    mesh: Mesh
    nodes: Callable[[Mapping[str, "Tensor"]], "Tensor"]


@dataclass(kw_only=True)
class Part(BuiltIn):
    """An elastic part, meshed anew for each draw of its `dimensions`. `points` is about the number of nodes."""

    poisson: float = 0.3

    dimensions: ClassVar[Mapping[str, Range]]

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.poisson >= 0.5:
            raise InputError(f"Poisson's ratio must be below 0.5, not {self.poisson}.")

    @abstractmethod
    def _template(self, dimensions: Mapping[str, float], points: float) -> Template: ...

    def template(self, points: int | None = None, **dimensions: float) -> Template:
        """The part with these dimensions; any other is in the middle of its range."""
        points = self.points if points is None else points
        require_whole(points=(points, 2))
        for name, value in dimensions.items():
            require_choice("dimension", name, self.dimensions)
            low, high = self.dimensions[name]
            if not low - 1e-9 <= value <= high + 1e-9:
                raise InputError(f"The dimension {name!r} must be from {low:g} to {high:g}, not {value}.")
        middle = {name: (low + high) / 2 for name, (low, high) in self.dimensions.items()}
        return self._template(middle | dimensions, max(points, FEWEST))

    def grid(self, points: int) -> Mesh:
        return self.template(points).mesh

    def _drawn_mesh(self, grid: Grid, rng: np.random.Generator, fineness: Range) -> Mesh:
        dimensions = {name: rng.uniform(*ends) for name, ends in self.dimensions.items()}
        return self._template(dimensions, grid.size * rng.uniform(*fineness)).mesh

    def _checked(self, grid: Grid, inputs: Mapping[str, Any] | None, kind: str, dimension: int) -> Mesh:
        if not isinstance(grid, Mesh) or set(grid.cells) != {kind} or grid.dimension != dimension:
            raise InputError(f"This problem is solved on a {dimension}D mesh of {kind} cells, as `template` gives.")
        if inputs:
            raise InputError(f"This problem takes no input fields, so leave out {', '.join(map(repr, inputs))}.")
        return grid


def namespace(values: Mapping[str, Any]) -> Any:
    """NumPy or torch, as suits these numbers, so that making data does not wait for torch to load."""
    if all(isinstance(value, int | float | np.number) for value in values.values()):
        return np
    import torch

    return torch
