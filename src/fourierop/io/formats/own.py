"""The description that `write` adds to a .npz, HDF5 or NetCDF file: one JSON text under the name `KEY`."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from fourierop.data.fields import Field
from fourierop.errors import InputError
from fourierop.grid import POINT, Grid
from fourierop.io.flags import Axes
from fourierop.io.stored import STREAM_INSTEAD, Contents, Stored
from fourierop.io.writers.runs import Probes, Runs, space_of
from fourierop.memory import require_memory
from fourierop.mesh.mesh import Mesh

KEY = "fourierop"
VERSION = 2


def describe(runs: Runs) -> tuple[dict[str, "Section"], dict[str, Any] | None]:
    """The sections by the prefix of their arrays' names, and their description.

    It has version 1 wherever that can say everything. Answers that their arrays describe in full go without one.
    """
    if KEY in runs.arrays:
        raise InputError(f"A file holds one array of each name, and {KEY!r} is taken. Rename one.")
    sections = [Section(each) for each in runs.stretches()]
    if len(sections) > 1:
        said = {"version": VERSION, "sections": [each.description() for each in sections]}
        return {f"{number}/": each for number, each in enumerate(sections)}, said
    wanted = runs.problem or runs.labels or runs.units or sections[0].mesh
    return {"": sections[0]}, sections[0].description() if wanted else None


class Section:
    """The arrays that stand for runs on one domain, with their `axes`."""

    def __init__(self, runs: Runs) -> None:
        self.runs, self.domain = runs, runs.domains[0]
        self.arrays: dict[str, Field] = {name: array.stacked() for name, array in runs.arrays.items()}
        self.axes = {name: array.axes for name, array in runs.arrays.items()}
        self.units = dict(runs.units)
        self.time = self.mask = self.mesh = None
        space = space_of(self.domain)
        if runs.time is not None:
            shared = runs.time.ndim == 2 and (runs.time == runs.time[0]).all()
            along = ("time",) if shared else ("sample", "time")[: runs.time.ndim]
            self.time = self._add("t", runs.time[0] if shared else runs.time, along, "time")
        if runs.mask is not None:
            shared = runs.mask.shape[0] == 1
            values = runs.mask[np.arange(1)][0] if shared else runs.mask
            self.mask = self._add("mask", values, space if shared else ("sample", *space))
        if isinstance(self.domain, Probes):
            self._add("points", self.domain.points, (POINT, "channel"))
        elif isinstance(self.domain, Mesh):
            self.mesh = "mesh."
            while any(name.startswith(self.mesh) for name in self.arrays):
                self.mesh = f"_{self.mesh}"
            self.arrays |= {self.mesh + name: values for name, values in self.domain.arrays().items()}
        else:  # for readers other than this library, which takes the grid from the description
            for name, (axis, line) in zip(runs.coordinate_names(space), self.domain.items(), strict=True):
                self._add(name, line.nodes, (axis,), axis)

    def _add(self, name: str, values: Field, along: Axes, unit_of: str = "") -> str:
        while name in self.arrays:
            name += "_"
        self.arrays[name], self.axes[name] = values, along
        self.units |= {name: self.units[unit_of]} if unit_of in self.units else {}
        return name

    def description(self) -> dict[str, Any]:
        runs, arrays = self.runs, self.runs.arrays
        named = {
            role: [name for name, array in arrays.items() if array.role == role]
            for role in ("inputs", "trajectory", "outputs", "params")
        }
        results = {role: names for role in ("trajectory", "outputs") if (names := named.pop(role))}
        newer = {
            "face": {name: array.face for name, array in arrays.items() if array.face},
            "labels": list(runs.labels),
            "units": dict(runs.units),
            **({"mesh": self.mesh} if self.mesh else {}),
        }
        plain = len(results) < 2 and not any(newer.values())
        for name, array in arrays.items():
            plain &= self.arrays[name].dtype.kind != "c"
            plain &= array.role == "params" or array.space == space_of(self.domain)
            plain &= array.role not in named or "time" not in array.axes
        return {
            "version": 1 if plain else VERSION,
            **({} if plain else newer),
            "grid": None if isinstance(self.domain, Probes | Mesh) else self.domain.to_json(),
            "axes": self.axes,
            **named,
            **(results or {"outputs": []}),
            "time": self.time,
            "mask": self.mask,
            "walls": runs.problem.get("walls", {}),
            "symmetries": runs.problem.get("symmetries", ()),
        }

    def dimensions(self, name: str) -> list[str]:
        """NetCDF's names for an array's axes. Those of one name have one length, and no field has such a name."""
        shape, array = self.arrays[name].shape, self.runs.arrays.get(name)
        if name not in self.axes:
            own = [f"{name.replace('.', '_')}_{i}" for i in range(len(shape))]
            return [POINT, own[1]] if name == f"{self.mesh}points" else own
        names = {"channel": f"channel{shape[-1]}" if self._other_vectors(name) else "channel"}
        if self.time and "time" in self.axes[name]:
            whole = shape[self.axes[name].index("time")] == self.arrays[self.time].shape[-1]
            names["time"] = "interval" if not whole else self.time if self.axes[self.time] == ("time",) else "time"
        if self.mesh and array and array.face:
            names[array.space[0]] = f"{array.face}_{POINT}"
        if not self.mesh:
            names |= zip(space_of(self.domain), self.runs.coordinate_names(space_of(self.domain)), strict=True)
        return [names.get(axis, axis) for axis in self.axes[name]]

    def _other_vectors(self, name: str) -> bool:
        first = next((each for each, axes in self.axes.items() if "channel" in axes), name)
        return self.arrays[first].shape[-1] != self.arrays[name].shape[-1]

    def attributes(self, name: str) -> dict[str, str]:
        """As the CF conventions name them."""
        return ({"units": self.units[name]} if name in self.units else {}) | (
            {"axis": "T"} if name == self.time else {}
        )


def apply(file: Contents, text: str, path: Path) -> Contents:
    """Add a file's description to its contents."""
    said = json.loads(text)
    if said["version"] > VERSION:
        raise InputError(
            f"{path} has data format version {said['version']}, and this fourierop reads up to {VERSION}. "
            "Upgrade fourierop."
        )
    if "sections" not in said:
        return _apply(file, said, path)
    if path.suffix.lower() == ".npz":  # opening it anew for each of thousands of arrays would take quadratic time
        require_memory(f"Loading {path}", sum(each.nbytes for each in file.arrays.values()), STREAM_INSTEAD)
        with np.load(path) as archive:
            file.arrays = {name: Stored.of(archive[name]) for name in file.arrays}
    sections = [Contents(file.format) for _ in said["sections"]]
    for key, stored in file.arrays.items():
        number, _, name = key.partition("/")
        sections[int(number)].arrays[name] = stored
    return replace(file, sections=[_apply(*each, path) for each in zip(sections, said["sections"], strict=True)])


def _apply(file: Contents, said: dict[str, Any], path: Path) -> Contents:
    mesh = None
    if prefix := said.get("mesh"):
        names = [name for name in file.arrays if name.startswith(prefix)]
        mesh = Mesh.from_arrays({name.removeprefix(prefix): file.arrays.pop(name).load() for name in names}, str(path))
    if path.suffix.lower() == ".nc":  # HDF5 shows its dimensions as further arrays
        file.arrays, file.unusable = {name: each for name, each in file.arrays.items() if name in said["axes"]}, {}
    grid = Grid.from_json(said["grid"]) if said["grid"] else None
    lengths = {name: axis.points for name, axis in grid.items()} if grid else {}
    for name, axes in said["axes"].items():
        if name in file.arrays:
            shape = file.arrays[name].shape
            size = dict(zip(axes, shape, strict=False))
            if len(shape) != len(axes) or any(size.get(axis, n) != n for axis, n in lengths.items()):
                raise InputError(
                    f"{name!r} in {path} has shape {shape}, which no longer fits the file's description. "
                    f"Save the changed arrays without the entry {KEY!r}."
                )
            file.arrays[name] = replace(file.arrays[name], axes=tuple(axes))
    walls = {
        name: {axis: tuple(v) if isinstance(v, list) else v for axis, v in wall.items()}
        if isinstance(wall, dict)
        else wall
        for name, wall in said["walls"].items()
    }
    file.unusable.pop(KEY, None)
    file.mesh = mesh
    declared = said | {"walls": walls, "boundary": {name: axis.boundary for name, axis in grid.items()} if grid else {}}
    file.labels, file.units = said.get("labels") or None, said.get("units", {})
    times = {"time": said["time"]} if said["time"] else {}
    return replace(
        file, format=f"fourierop {file.format}", declared=declared, named_axes=True, coordinates=times, grid=grid
    )
