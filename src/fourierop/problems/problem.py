"""What a problem must offer, for `generate` to make data from it."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from fourierop.errors import InputError
from fourierop.grid import Grid
from fourierop.mesh.mesh import Mesh

Arrays = dict[str, np.ndarray]


@dataclass(frozen=True)
class Case:
    """What a solver is given. `Problem.draw` returns one; `Problem.sample` stacks them on a leading sample axis.

    Where the shape changes from case to case, each brings its own `mesh`, and is solved alone on that.
    """

    inputs: Mapping[str, Any] = field(default_factory=dict)
    time: Any = None
    params: Mapping[str, Any] = field(default_factory=dict)
    mesh: Mesh | None = None


class Problem(ABC):
    """An equation, its solver, and the inputs that matter. A subclass writes `grid`, `draw` and `solve`."""

    points = 64  # on each axis, where the caller names no number
    trajectory = False  # outputs are frames to step through; an input of an output's name is its first frame
    batch = 16  # samples for one call of `solve`
    threadsafe = False  # whether several calls of `solve` may run at once
    dtype = "float64"  # of the stored fields

    @abstractmethod
    def grid(self, points: int) -> Grid:
        """The domain, with this many points on each axis."""

    @abstractmethod
    def draw(self, grid: Grid, rng: np.random.Generator) -> Case:
        """One random case: fields of shape (*points), a time or a list of them, and a number for each parameter.

        A schedule has a frame axis first. Take the same numbers from `rng` whatever the grid, and a seed means the same
        function at any resolution.
        """

    @abstractmethod
    def solve(
        self, grid: Grid, inputs: Mapping[str, Any], time: Any = None, params: Mapping[str, Any] | None = None
    ) -> Arrays:
        """The outputs for a batch. Fields are (sample, *points); each parameter is (sample,).

        A `time` of shape (sample,) gives outputs (sample, *points); (sample, frame) gives (sample, frame, *points).
        """

    def symmetries(self, grid: Grid) -> tuple[str, ...]:
        """The changes that turn a run on this grid into another valid run, as `Dataset` spells them."""
        return ()

    def memory(self, grid: Grid) -> int:
        """Roughly the bytes that solving one sample takes, so that a job too large is refused before it starts."""
        return 64 * grid.size

    def sample(self, grid: Grid, numbers: Iterable[int], seed: int = 0) -> Case:
        """The cases with these numbers. Each has a random stream of its own, so it does not depend on the others."""
        cases = [self.draw(grid, np.random.default_rng([seed, number])) for number in numbers]
        if not cases or not all(isinstance(case, Case) for case in cases):
            raise InputError("Ask for at least one sample, and have `draw` return a Case(inputs, time, params).")
        if any(case.mesh != cases[0].mesh for case in cases):
            raise InputError("These cases have different meshes, so they cannot be stacked. Ask for one at a time.")
        return Case(
            {name: np.stack([case.inputs[name] for case in cases]) for name in cases[0].inputs},
            None if cases[0].time is None else np.array([case.time for case in cases], np.float64),
            {name: np.array([case.params[name] for case in cases], np.float64) for name in cases[0].params},
            cases[0].mesh,
        )
