"""What is written: named arrays over runs, from a data set or from a model's answers."""

import itertools
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from fourierop.data.dataset import Dataset, Trajectories
from fourierop.data.fields import Field, Rows
from fourierop.errors import InputError
from fourierop.grid import POINT, Grid
from fourierop.io.flags import Axes
from fourierop.mesh.mesh import Mesh


@dataclass(frozen=True, eq=False)
class Probes:
    """Some points of a domain, as (point, axis), and the axes' names."""

    points: np.ndarray
    names: Sequence[str]


Domain = Grid | Probes


@dataclass(frozen=True)
class Array:
    """`values` is a list where the runs' shapes differ. `role` is a keyword of `read`, or empty."""

    values: Field | list[np.ndarray]
    axes: Axes
    role: str = ""
    face: str | None = None

    @property
    def space(self) -> Axes:
        return tuple(axis for axis in self.axes if axis not in ("sample", "time", "channel"))

    def run(self, number: int) -> np.ndarray:
        return self.values[number] if isinstance(self.values, list) else self.values[np.array([number])][0]

    def stacked(self) -> Field:
        return np.stack(self.values) if isinstance(self.values, list) else self.values

    def taken(self, numbers: np.ndarray) -> Self:
        """These runs, which share a domain. Values on disk stay there."""
        if isinstance(self.values, list):
            return replace(self, values=[self.values[number] for number in numbers])
        rows = Rows(self.values, numbers)
        rows.shape = (len(numbers), *self.run(numbers[0]).shape)
        return replace(self, values=rows)


@dataclass(frozen=True)
class Runs:
    """`time` is (run,) or (run, frame), and `mask` is (run or 1, *points). `problem` holds walls and symmetries."""

    domains: Sequence[Domain]
    arrays: Mapping[str, Array]
    time: np.ndarray | None = None
    mask: Field | None = None
    labels: Sequence[str] = ()
    units: Mapping[str, str] = field(default_factory=dict)
    problem: Mapping[str, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, data: Dataset) -> Self:
        if both := set(data.outputs) & {*data.inputs, *data.params}:
            raise InputError(f"A file holds one array of each name, and {both.pop()!r} is taken. Rename one.")
        variables, faces = data.schema.inputs | data.schema.outputs, data.declarations()["face"]
        states = data.states if isinstance(data, Trajectories) else []
        named: dict[str, Mapping[str, Field]] = {"inputs": data.inputs, "outputs": data.outputs, "params": data.params}
        arrays = {
            name: Array(
                values, data.axes_of(variables[name]), "trajectory" if name in states else role, faces.get(name)
            )
            for role, each in named.items()
            for name, values in each.items()
        }
        labels = [] if data.labels is None else data.labels.tolist()
        problem = {"walls": data.walls, "symmetries": data.symmetries}
        return cls(grids_of(data), arrays, data.time, data.mask, labels, data.schema.units, problem)

    def __len__(self) -> int:
        return len(self.domains)

    def label(self, number: int) -> str:
        return self.labels[number] if self.labels else str(number)

    def taken(self, numbers: Sequence[int]) -> Self:
        """These runs, which share a domain."""
        rows, mask = np.array(numbers), self.mask
        return replace(
            self,
            domains=[self.domains[row] for row in rows],
            arrays={name: array.taken(rows) for name, array in self.arrays.items()},
            time=None if self.time is None else self.time[rows],
            mask=mask if mask is None or mask.shape[0] == 1 else Array(mask, ()).taken(rows).stacked(),
            labels=[self.labels[row] for row in rows] if self.labels else (),
        )

    def stretches(self) -> list[Self]:
        """The runs in their order, split wherever the domain changes."""
        groups = [list(runs) for _, runs in itertools.groupby(range(len(self)), self.domains.__getitem__)]
        return [self] if len(groups) == 1 else [self.taken(runs) for runs in groups]

    def real(self) -> Self:
        """With NAME_real and NAME_imag in place of each complex array, for formats that have no such type."""
        parts: list[tuple[str, Array]] = []
        units = dict(self.units)
        for name, array in self.arrays.items():
            if (array.values[0] if isinstance(array.values, list) else array.values).dtype.kind != "c":
                parts.append((name, array))
                continue
            whole = [array.run(number) for number in range(len(self))]
            for part, function in (("real", np.real), ("imag", np.imag)):
                parts.append((f"{name}_{part}", replace(array, values=list(map(function, whole)))))
                units |= {f"{name}_{part}": units[name]} if name in units else {}
        for name, count in Counter(name for name, _ in parts).items():
            if count > 1:
                raise InputError(f"A complex array's part is written as {name!r}, which is taken. Rename one.")
        return replace(self, arrays=dict(parts), units=units)

    def shown(self, number: int) -> Iterator[tuple[str, Array, np.ndarray]]:
        """One run's arrays as a viewer should get them: masked cells are NaN, and the mask is one more array."""
        if self.mask is None:
            yield from ((name, array, array.run(number)) for name, array in self.arrays.items())
            return
        kept, space = self.mask[np.array([number % self.mask.shape[0]])][0] != 0, space_of(self.domains[number])
        for name, array in self.arrays.items():
            values = array.run(number)
            if array.space == space and not array.face:
                values = np.where(kept[..., None] if "channel" in array.axes else kept, values, np.nan)
            yield name, array, values
        yield self.unused("mask"), Array([], ("sample", *space)), kept.astype(np.uint8)

    def unused(self, name: str) -> str:
        while name in self.arrays:
            name += "_"
        return name

    def coordinate_names(self, names: Sequence[str]) -> list[str]:
        """As with neuraloperator's output y, an array may have an axis's name; `read` knows the other spelling too."""
        return [f"{name}-coordinate" for name in names] if self.arrays.keys() & set(names) else list(names)


def grids_of(data: Dataset) -> list[Grid]:
    return [data.grids[number] for number in data.grid_of]


def space_of(domain: Domain) -> Axes:
    return (POINT,) if isinstance(domain, Probes) else domain.names


def positions(domain: Domain, space: Axes, face: str | None = None) -> dict[str, np.ndarray]:
    """The coordinates of an array's values, flattened in their order."""
    if not space:
        return {}
    if isinstance(domain, Probes):
        return dict(zip(domain.names, domain.points.T, strict=True))
    if isinstance(domain, Mesh):
        points = domain.stored_points[domain.nodes_of(face)] if face else domain.stored_points
        if space != domain.names and not face:
            points = np.concatenate([points[nodes].mean(1) for _, nodes in domain.blocks])
        return dict(zip("xyz", points.T, strict=False))
    lines = np.meshgrid(*(domain[name].nodes for name in space), indexing="ij")
    return {name: line.ravel() for name, line in zip(space, lines, strict=True)}
