"""What a data file holds, and a `train` command for it."""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from fourierop.data.dataset import Dataset, Trajectories
from fourierop.data.spectrum import suggest_modes
from fourierop.errors import InputError
from fourierop.io import flags, patterns, points, series
from fourierop.io.boundaries import suggest_boundaries
from fourierop.io.clues import clues, place_of
from fourierop.io.command import train_command, wall_flags
from fourierop.io.flags import BadOption
from fourierop.io.formats import Paths, listed, open_files
from fourierop.io.guessing import UnclearAxes, axes_flags
from fourierop.io.proposal import (
    NothingToLearn,
    field_names,
    later_names,
    partial_inputs,
    proposed_patterns,
    proposed_roles,
)
from fourierop.io.reading import read
from fourierop.io.roles import declared
from fourierop.io.stored import Contents
from fourierop.memory import memory_limit
from fourierop.mesh.mesh import Mesh


def inspect(paths: Paths, **options: Any) -> dict[str, Any]:
    """Describe data files as plain values that JSON can hold. The options are those of `read`.

    "arrays" is always filled. If the arrays do not make a data set, "problem" says why and "dataset" is None; where
    only the axes are unclear, "alternatives" has a command for each reading. "notes" lists what was assumed.
    A file that cannot be opened, a wrong name and a misspelt option raise InputError.
    """
    options = {key: value for key, value in options.items() if value not in (None, (), [])}
    files = _opened(paths, options)
    if not files:
        raise InputError("Give at least one data file.")
    names = dict.fromkeys(name for file in files for name in file.arrays)
    result: dict[str, Any] = {
        "files": [{"path": file.path, "format": file.format, "mesh": file.mesh and repr(file.mesh)} for file in files],
        "arrays": [_array(name, files) for name in names],
        "skipped": {name: what for file in files for name, what in file.unusable.items()},
        **dict.fromkeys(("dataset", "boundary", "walls", "modes", "problem", "command")),
        "alternatives": [],
        "notes": [],
    }
    said, notes = declared(files), result["notes"]
    settled = {"outputs", "trajectory"} & {*said} or "trajectory" in options or {"inputs", "outputs"} <= {*options}
    try:
        if settled or files[0].own:
            dataset = read(paths, **options)
        else:
            paths = _with_patterns(paths, files, notes)
            dataset = _read_as_guessed(paths, options, notes)
    except BadOption:
        raise
    except NothingToLearn as error:
        with suppress(InputError):
            result["dataset"] = described(read(paths, **error.roles | options))
        return result | {"problem": str(error)}
    except UnclearAxes as error:
        commands = [train_command(paths, options | {"axes": each}) for each in error.flags]
        return result | {"problem": str(error), "alternatives": commands}
    except InputError as error:
        return result | {"problem": str(error)}
    assert dataset.reading is not None
    if not any(each.support.whole for each in dataset.schema.outputs.values()):
        return result | {
            "dataset": described(dataset),
            "command": train_command(paths, options) if dataset.outputs else None,
        }

    if isinstance(dataset.grid, Mesh):
        return result | {"dataset": described(dataset), "command": train_command(paths, options)}
    if dataset.reading["axes_from"] == "shapes" and not {"axes", "face"} & {*options}:
        options["axes"] = axes_flags({name: tuple(axes) for name, axes in dataset.reading["axes"].items()})
    if dataset.grid.scattered:  # such points have neither ends nor modes
        return result | {"dataset": described(dataset), "command": train_command(paths, options | {"model": "kernel"})}
    suggestion = suggest_boundaries(dataset)
    kinds = list(suggestion.boundary.values())
    if "boundary" in options:
        options["boundary"] = flags.boundaries(options["boundary"], dataset.grid.names)
    elif "boundary" not in said and set(kinds) != {"free"}:
        tried: dict[str, Any] = {"walls": suggestion.walls or None} | options
        tried["boundary"] = kinds[0] if len(set(kinds)) == 1 else ",".join(kinds)
        try:
            dataset, options = read(paths, **tried), tried
        except InputError as error:
            result["notes"].append(f"The suggested boundaries are left out of the command. {error}")
    return result | {
        "dataset": described(dataset),
        "boundary": suggestion.boundary,
        "walls": suggestion.walls,
        "modes": list(suggest_modes(dataset)),
        "command": train_command(paths, options),
    }


def _opened(paths: Paths, options: Mapping[str, Any]) -> list[Contents]:
    space = flags.space_in(flags.axes(options.get("axes")))
    return open_files(
        paths, space, options.get("rename"), columns=options.get("columns"), params=flags.names(options.get("params"))
    )


def _with_patterns(paths: Paths, files: Sequence[Contents], notes: list[str]) -> Paths:
    matched = [path for given in listed(paths) for path in patterns.matches(given)]
    if any(file.captured for file in files) or {*matched} != {file.path for file in files}:
        return paths
    proposed = proposed_patterns(matched)
    found = [path for given in proposed for path in patterns.matches(given)]
    if len(proposed) == len(matched) or sorted(found) != sorted(matched):
        return paths
    marked = [each for each in proposed if each not in matched]
    notes.append(f"The numbers in the files' names are taken as in {' and '.join(marked)}.")
    return proposed


def _read_as_guessed(paths: Paths, options: dict[str, Any], notes: list[str]) -> Dataset:
    """Fills `options` with roles, from the names and shapes and then from the values. `notes` gets each guess."""
    given, axes, files = dict(options), flags.axes(options.get("axes")), _opened(paths, options)
    if renames := later_names(files):
        notes.append(f"To score the test arrays, give `evaluate` {' '.join(f'--rename {each}' for each in renames)}.")
    if "axes" not in given:
        files = points.locate(files, field_names(files), axes)
    files = series.gathered(files, ())
    options |= proposed_roles(files, given) | given
    place = len(notes)
    try:
        partial = {} if {"axes", "face", "inputs"} & {*given} else partial_inputs(files, options)
        whole: dict[str, Any] = {"inputs": [n for n in flags.names(options.get("inputs")) if n not in partial]}
        dataset = read(paths, **options | whole)
        found = [clue for name, stored in partial.items() if (clue := place_of(name, stored.load(), dataset))]
        if partial:
            for change, reason in found:
                options |= {key: options.get(key, {}) | value for key, value in change.items()}
                notes.append(reason)
            dataset = read(paths, **options)
        while clue := next((each for each in clues(dataset, options) if not each[0].keys() & given.keys()), None):
            options |= clue[0]
            notes.append(clue[1])
            dataset = read(paths, **options)
    finally:
        notes.insert(place, _guesses(options, given))
    return dataset


def _guesses(options: Mapping[str, Any], given: Mapping[str, Any]) -> str:
    roles = {"trajectory": "stepped in time", "outputs": "output", "inputs": "input", "params": "parameter"}
    guessed = [
        f"{', '.join(options[key])} ({role})" for key, role in roles.items() if options.get(key) and key not in given
    ]
    said = f"The files do not give the roles, so these are guessed: {'; '.join(guessed)}; check them in the command."
    if options.get("params") and "params" not in given:
        said += " A number that the solver computed belongs under --output, not --param."
    return said if guessed else "The files do not give the roles: check them in the command."


def _array(name: str, files: Sequence[Contents]) -> dict[str, Any]:
    """The shape is the first file's; the range and the count of missing values cover all files."""
    arrays = [file.arrays[name] for file in files if name in file.arrays]
    low, high, missing = math.inf, -math.inf, 0
    fits = all(each.outermost is not None or 2 * each.nbytes < memory_limit() for each in arrays)
    for block in (block for each in arrays if fits for block in each.blocks()):
        finite = np.isfinite(block)
        kept = block.real if finite.all() else block.real[finite]
        missing += block.size - kept.size
        if kept.size:
            low, high = min(low, float(kept.min())), max(high, float(kept.max()))
    return {
        "name": name,
        "shape": list(arrays[0].shape),
        "dtype": arrays[0].dtype.name,
        "axes": list(arrays[0].axes) if arrays[0].axes else None,
        "unit": next((file.units[name] for file in files if file.units.get(name)), None),
        "files": len(arrays),
        "min": low if low <= high else None,
        "max": high if low <= high else None,
        "missing": missing if fits else None,
    }


def described(dataset: Dataset) -> dict[str, Any]:
    """A data set that `read` made, as plain values."""
    assert dataset.reading is not None
    meshes = [grid for grid in dataset.grids if isinstance(grid, Mesh)]
    return {
        "summary": dataset.reading["summary"],
        "samples": dataset.samples,
        "frames": dataset.frames,
        "grid": [
            {"name": name, "points": axis.points, "start": axis.start, "stop": axis.stop}
            | {"boundary": flags.spelled(axis.boundary), "placement": axis.placement if axis.even else "uneven"}
            for name, axis in dataset.grid.items()
            if not meshes
        ],
        "other_grids": [list(grid.shape) for grid in dataset.grids[1:] if not meshes],
        "meshes": _meshes(meshes) if meshes else None,
        "labels": [] if dataset.labels is None else dataset.labels.tolist(),
        "units": dataset.schema.units,
        "schedules": list(dataset.schema.forcing),
        "states": dataset.states if isinstance(dataset, Trajectories) else [],
        "faces": dataset.declarations()["face"],
        "inputs": list(dataset.inputs),
        "outputs": list(dataset.outputs),
        "trajectory": isinstance(dataset, Trajectories),
        "time": None if dataset.time is None else [float(dataset.time.min()), float(dataset.time.max())],
        "params": list(dataset.params),
        "mask": dataset.reading["mask"],
        "walls": list(wall_flags(dataset.walls)),
    }


def _meshes(meshes: Sequence[Mesh]) -> dict[str, Any]:
    return {
        "count": len(meshes),
        "nodes": [min(mesh.size for mesh in meshes), max(mesh.size for mesh in meshes)],
        "dimension": meshes[0].dimension,
        **{
            part: list(dict.fromkeys(name for mesh in meshes for name in getattr(mesh, part)))
            for part in ("cells", "boundaries", "regions")
        },
    }
