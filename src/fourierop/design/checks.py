"""The solver's runs of designs."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor

from fourierop.active.runs import Runs
from fourierop.active.solver import Command, Solver
from fourierop.data.dataset import Dataset
from fourierop.data.subsets import joined, subset
from fourierop.design.space import MESH, Space
from fourierop.files import PathLike
from fourierop.mesh.mesh import Mesh
from fourierop.problems.problem import Problem


class Checks:
    """Each mesh has `Runs` of its own, in a folder of its own, as two shapes may share all their inputs."""

    def __init__(self, space: Space, solver: Solver, folder: PathLike | None, walls: Mapping[str, Any] | None) -> None:
        self._space, self._folder, self._walls = space, folder, walls
        self._solver = Command(solver) if isinstance(solver, str | list | tuple) else solver
        self._runs: dict[Mesh | None, Runs] = {None: Runs(solver, folder, space.schema.outputs)}
        self.last_failure = ""

    @property
    def calls(self) -> int:
        return sum(runs.calls for runs in self._runs.values())

    def solved(self, place: Tensor) -> Dataset | None:
        """The design with the solver's outputs for every sample, or None if one failed."""
        space = self._space
        case = {name: values[0].numpy() for name, values in space.cases(space.values(place[None])).items()}
        cases, parts = space.for_solver(case, self._walls), []
        mesh = cases.grid if isinstance(cases.grid, Mesh) else None
        if mesh is not None and mesh not in self._runs:
            dimensions = {name: case[name][0] for name in (space.body.names if space.body else ())}
            folder = None if self._folder is None else Path(self._folder, mesh.digest.hex()[:16])
            self._runs[mesh] = Runs(self._told(mesh, dimensions), folder, space.schema.outputs)
        for number in range(space.samples):
            if (run := self._runs[mesh].solve(subset(cases, [number]))) is None:
                self.last_failure = self._runs[mesh].last_failure
                return None
            parts.append(run)
        return joined(parts)

    def _told(self, mesh: Mesh, dimensions: Mapping[str, np.ndarray]) -> Solver:
        """The solver, with the mesh and its dimensions in each case. A problem gets the mesh as its grid."""
        solver: Any = self._solver
        if isinstance(solver, Problem):
            return solver
        shape = {f"{MESH}.{k}": v for k, v in mesh.arrays().items()} if isinstance(solver, Command) else {MESH: mesh}
        return lambda case: solver({**case, **dimensions, **shape})
