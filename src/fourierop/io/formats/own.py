"""The description that `write` adds to a .npz or HDF5 file: one JSON text under the name `KEY`."""

import itertools
import json
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from fourierop.data.dataset import Dataset, Trajectories
from fourierop.data.fields import Field
from fourierop.data.subsets import subset
from fourierop.errors import InputError
from fourierop.grid import Grid
from fourierop.io.stored import Contents

KEY = "fourierop"
VERSION = 2


def describe(dataset: Dataset) -> tuple[dict[str, Field], dict[str, Any]]:
    """The arrays to store, and their description. It has version 1 wherever that can say everything."""
    if len(dataset.grids) == 1:
        return _describe(dataset)
    stretches = itertools.groupby(range(len(dataset)), lambda run: dataset.grid_of[run])
    sections = [_describe(subset(dataset, list(runs))) for _, runs in stretches]
    arrays = {f"{number}/{name}": v for number, (each, _) in enumerate(sections) for name, v in each.items()}
    return arrays, {"version": VERSION, "sections": [said for _, said in sections]}


def _describe(dataset: Dataset) -> tuple[dict[str, Field], dict[str, Any]]:
    names = Counter([*dataset.inputs, *dataset.outputs, *dataset.params, KEY])
    if (repeated := names.most_common(1)[0])[1] > 1:
        raise InputError(f"A file holds one array of each name, and {repeated[0]!r} is taken. Rename one.")
    space = dataset.grid.names
    arrays: dict[str, Field] = {**dataset.inputs, **dataset.outputs, **dataset.params}
    variables = dataset.schema.inputs | dataset.schema.outputs
    axes = {name: dataset.axes_of(each) for name, each in variables.items()}

    def add(name: str, values: Field, along: tuple[str, ...]) -> str:
        while name in arrays:
            name += "_"
        arrays[name], axes[name] = values, along
        return name

    time = mask = None
    if dataset.time is not None:
        shared = dataset.frames and (dataset.time == dataset.time[0]).all()
        along = ("time",) if shared else ("sample", "time")[: dataset.time.ndim]
        time = add("t", dataset.time[0] if shared else dataset.time, along)
    if dataset.mask is not None:
        shared = dataset.mask.shape[0] == 1
        values = dataset.mask[np.arange(1)][0] if shared else dataset.mask
        mask = add("mask", values, space if shared else ("sample", *space))
    for name, axis in dataset.grid.items():
        if name not in arrays:  # for readers other than this library, which takes the grid from the description
            add(name, axis.nodes, (name,))
    states = dataset.states if isinstance(dataset, Trajectories) else []
    results = {"trajectory": states, "outputs": [name for name in dataset.outputs if name not in states]}
    labels = [] if dataset.labels is None else dataset.labels.tolist()
    newer = {"face": dataset.declarations()["face"], "labels": labels, "units": dataset.schema.units}
    plain = all(not each.complex and (each.support.whole or each.role == "parameter") for each in variables.values())
    plain &= not (dataset.schema.forcing or all(results.values()) or any(newer.values()))
    return arrays, {
        "version": 1 if plain else VERSION,
        **({} if plain else newer),
        "grid": dataset.grid.to_json(),
        "axes": axes,
        "inputs": list(dataset.inputs),
        **({role: names for role, names in results.items() if names} or {"outputs": []}),
        "params": list(dataset.params),
        "time": time,
        "mask": mask,
        "walls": dataset.walls,
        "symmetries": dataset.symmetries,
    }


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
    sections = [Contents(file.format) for _ in said["sections"]]
    for key, stored in file.arrays.items():
        number, _, name = key.partition("/")
        sections[int(number)].arrays[name] = stored
    return replace(file, sections=[_apply(*each, path) for each in zip(sections, said["sections"], strict=True)])


def _apply(file: Contents, said: dict[str, Any], path: Path) -> Contents:
    grid = Grid.from_json(said["grid"])
    for name, axes in said["axes"].items():
        if name in file.arrays:
            shape = file.arrays[name].shape
            size = dict(zip(axes, shape, strict=False))
            if len(shape) != len(axes) or any(size.get(a, axis.points) != axis.points for a, axis in grid.items()):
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
    declared = said | {"walls": walls, "boundary": {name: axis.boundary for name, axis in grid.items()}}
    file.labels, file.units = said.get("labels") or None, said.get("units", {})
    times = {"time": said["time"]} if said["time"] else {}
    return replace(
        file, format=f"fourierop {file.format}", declared=declared, named_axes=True, coordinates=times, grid=grid
    )
