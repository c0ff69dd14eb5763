"""What a data file holds, and a `train` command for it."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from fourierop.data.dataset import Dataset, Trajectories
from fourierop.data.spectrum import suggest_modes
from fourierop.errors import InputError
from fourierop.io import flags
from fourierop.io.boundaries import suggest_boundaries
from fourierop.io.command import train_command, wall_flags
from fourierop.io.flags import BadOption
from fourierop.io.formats import Paths, open_files
from fourierop.io.guessing import UnclearAxes, axes_flags
from fourierop.io.proposal import proposed_roles
from fourierop.io.reading import read
from fourierop.io.roles import declared
from fourierop.io.stored import Contents
from fourierop.memory import memory_limit


def inspect(paths: Paths, **options: Any) -> dict[str, Any]:
    """Describe data files as plain values that JSON can hold. The options are those of `read`.

    "arrays" is always filled. If the arrays do not make a data set, "problem" says why and "dataset" is None; where
    only the axes are unclear, "alternatives" has a command for each reading. "notes" lists what was assumed.
    A file that cannot be opened, a wrong name and a misspelt option raise InputError.
    """
    options = {key: value for key, value in options.items() if value not in (None, (), [])}
    files = open_files(paths, flags.space_in(flags.axes(options.get("axes"))))
    if not files:
        raise InputError("Give at least one data file.")
    names = dict.fromkeys(name for file in files for name in file.arrays)
    result: dict[str, Any] = {
        "files": [{"path": file.path, "format": file.format} for file in files],
        "arrays": [_array(name, files) for name in names],
        "skipped": {name: what for file in files for name, what in file.unusable.items()},
        **dict.fromkeys(("dataset", "boundary", "walls", "modes", "problem", "command")),
        "alternatives": [],
        "notes": [],
    }
    said = declared(files)
    settled = {"outputs", "trajectory"} & {*said} or "trajectory" in options or {"inputs", "outputs"} <= {*options}
    if not settled and files[0].grid is None:
        options = proposed_roles(files, options) | options
        result["notes"].append("The file does not say which fields are inputs and outputs: check them in the command.")
    try:
        dataset = read(paths, **options)
    except BadOption:
        raise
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
        "files": len(arrays),
        "min": low if low <= high else None,
        "max": high if low <= high else None,
        "missing": missing if fits else None,
    }


def described(dataset: Dataset) -> dict[str, Any]:
    """A data set that `read` made, as plain values."""
    assert dataset.reading is not None
    return {
        "summary": dataset.reading["summary"],
        "samples": dataset.samples,
        "frames": dataset.frames,
        "grid": [
            {"name": name, "points": axis.points, "start": axis.start, "stop": axis.stop}
            | {"boundary": flags.spelled(axis.boundary), "placement": axis.placement if axis.even else "uneven"}
            for name, axis in dataset.grid.items()
        ],
        "other_grids": [list(grid.shape) for grid in dataset.grids[1:]],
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
