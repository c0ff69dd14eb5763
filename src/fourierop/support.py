"""Where a variable's values sit in its domain."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self, TypeVar

import numpy as np

from fourierop.errors import InputError, require_choice
from fourierop.grid import Grid
from fourierop.mesh.mesh import BOUNDARY, CELLS, Mesh

ENDS = ("start", "stop")
T = TypeVar("T")


@dataclass(frozen=True)
class Support:
    """The whole domain, some of its axes, one of its faces, or nowhere: a number. It holds for any resolution.

    `along` says for each axis whether the values vary along it. `face` is the axis and the end (0 or 1) that they sit
    on. Along any other axis that they lack, an input is constant and an output is a mean. A mesh has one axis, and
    values sit on its nodes, or on a `part`: its "cells", or the nodes of the boundary of that name.
    """

    along: tuple[bool, ...]
    face: tuple[int, int] | None = None
    part: str | None = None

    def __post_init__(self) -> None:
        vars(self).update(along=tuple(map(bool, self.along)), face=self.face and tuple(self.face))

    @classmethod
    def everywhere(cls, grid: Grid) -> Self:
        return cls((True,) * grid.ndim)

    @classmethod
    def nowhere(cls, grid: Grid) -> Self:
        return cls((False,) * grid.ndim)

    @classmethod
    def of(cls, grid: Grid, axes: Sequence[str] | None = None, face: str | None = None) -> Self:
        """From the names of its axes, by default all but the face's, and a face such as "y:start"."""
        if isinstance(grid, Mesh) and face is not None:
            require_choice("boundary of the mesh", face, [BOUNDARY, *grid.boundaries])
            return cls((True,), part=face)
        if isinstance(grid, Mesh) and axes is not None and list(axes) == ["cell"]:
            return cls((True,), part=CELLS)
        wall = None
        if face is not None:
            name, _, end = (word.strip() for word in str(face).partition(":"))
            if end not in ENDS:
                raise InputError(f"A face is an axis and one of its ends, as in 'y:start' or 'x:stop', not {face!r}.")
            wall = grid.index(name), ENDS.index(end)
            if grid[name].periodic or grid.scattered or name in (axes or ()):
                raise InputError(f"Nothing can sit on the face {face!r}: it is periodic, or the values vary across it.")
            axes = [each for each in grid.names if each != name] if axes is None else axes
        axes = grid.names if axes is None else axes
        for name in axes:
            require_choice("axis", name, grid.names)
        if list(axes) != [name for name in grid.names if name in axes]:
            raise InputError(f"Give the axes {', '.join(axes)} in the grid's order, {', '.join(grid.names)}.")
        return cls(tuple(name in axes for name in grid.names), wall)

    @property
    def whole(self) -> bool:
        return all(self.along)

    @property
    def ndim(self) -> int:
        return sum(self.along)

    def own(self, each_axis: Sequence[T]) -> tuple[T, ...]:
        """Of one item for each axis of the domain, those of its own axes."""
        return tuple(item for item, on in zip(each_axis, self.along, strict=True) if on)

    def points(self, domain: Grid) -> tuple[int, ...]:
        """The domain's numbers of points, as its values count them."""
        return (domain.count(self.part),) if isinstance(domain, Mesh) else domain.shape

    def spread(self, own: Sequence[int]) -> tuple[int, ...]:
        """Its own numbers of points, with 1 on the axes that it lacks."""
        points = iter(own)
        return tuple(next(points) if on else 1 for on in self.along)

    def grid(self, domain: Grid) -> Grid | None:
        """Its own axes; None for a number."""
        return Grid(**dict(self.own(list(domain.items())))) if self.ndim else None

    def face_name(self, domain: Grid) -> str | None:
        if self.part not in (None, CELLS):
            return self.part
        return self.face and f"{domain.names[self.face[0]]}:{ENDS[self.face[1]]}"

    def weights(self, domain: Grid) -> np.ndarray:
        """The weights of error norms, with mean 1: equal along even axes, as errors are usually quoted."""
        lines = (
            axis.weights * axis.points if on and not axis.even else np.ones(axis.points if on else 1)
            for axis, on in zip(domain, self.along, strict=True)
        )
        return np.asarray(math.prod(np.ix_(*lines)))
