"""What a solver is given, and the run that its answer makes. A time stepper's case has its first states as inputs."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from fourierop.data.dataset import Dataset, Trajectories
from fourierop.data.subsets import subset
from fourierop.errors import InputError
from fourierop.grid import Grid
from fourierop.mesh.mesh import CELLS, Mesh
from fourierop.schema import Variable


def unsolved(data: Dataset) -> Dataset:
    """The cases of these runs."""
    runs = np.arange(len(data))
    if not isinstance(data, Trajectories):
        return subset(data, runs, outputs=False)
    first = {name: [data.outputs[name][run, 0 * run][0] for run in runs[:, None]] for name in data.states}
    variables = {name: replace(data.schema.outputs[name], timing=None) for name in first} | data.schema.fields
    more = data.declarations() | declared(variables, data.grid)
    return Dataset(
        [data.grids[each] for each in data.grid_of],
        first | data.inputs,
        None,
        data.time,
        data.params,
        mask=data.mask,
        **more,
    )


def case_of(one: Dataset) -> dict[str, Any]:
    """The first sample's "mesh", inputs, parameters, "time" and "mask". Copies, as a solver may work in place."""
    one, first = unsolved(one), np.zeros(1, int)
    more = {name: values for name, values in (("time", one.time), ("mask", one.mask)) if values is not None}
    case = {name: values[first][0] for name, values in {**one.inputs, **one.params, **more}.items()}
    if isinstance(mesh := one.grids[one.grid_of[0]], Mesh) and case.setdefault("mesh", mesh) is not mesh:
        raise InputError("A solver gets the mesh as 'mesh', which also names an input here. Rename that.")
    return case


def as_candidates(given: Dataset | Sequence[Mesh]) -> Dataset:
    if isinstance(given, Dataset):
        return given
    if isinstance(given, list | tuple) and given and all(isinstance(each, Mesh) for each in given):
        return Dataset(given)
    raise InputError("Give the candidates as a Dataset of inputs, times and parameters, as Trajectories, or as meshes.")


def declared(variables: Mapping[str, Variable], grid: Grid) -> dict[str, Any]:
    """The `axes` and `face` with which a data set reads arrays as these variables."""
    axes = {
        name: [
            "sample",
            *["time"] * bool(v.timing),
            *v.support.own(["cell"] if v.support.part == CELLS else grid.names),
            *["channel"] * bool(v.components),
        ]
        for name, v in variables.items()
    }
    return {"axes": axes, "face": {name: face for name, v in variables.items() if (face := v.support.face_name(grid))}}


def run_of(one: Dataset, answer: Any, wanted: Mapping[str, Variable]) -> Dataset:
    """The case with the outputs in a solver's `answer`: those `wanted`, or else all that are not the case itself."""
    if not isinstance(answer, Mapping) or not answer:
        raise InputError("The solver must return its outputs by name, as in {'u': array}.")
    case = case_of(one)
    states = [k for k in one.inputs if k in answer and np.shape(answer[k]) == (one.frames, *case[k].shape)]
    names = list(wanted or (name for name in answer if name not in case or name in states))
    if not names or not set(names) <= set(answer):
        raise InputError(f"The solver gave {list(answer)}, not the outputs{f' {names}' * bool(names)}.")
    outputs, variables = {name: np.array(answer[name])[None] for name in names}, dict(one.schema.fields)
    for name, variable in wanted.items():
        framed = bool(one.frames and (variable.timing or not one.schema.forcing))
        shape = (*[one.frames] * framed, *variable.shape(variable.support.points(one.grid)))
        if outputs[name].shape[1:] != shape:
            times = ", with a frame for every time, the first too" * framed
            raise InputError(f"The solver's {name!r} has shape {outputs[name].shape[1:]}, not {shape}{times}.")
        if np.iscomplexobj(outputs[name]) and not variable.complex:
            raise InputError(f"The solver's {name!r} is complex, and the earlier runs' is real.")
        outputs[name] = outputs[name] + np.complex64(0) if variable.complex else outputs[name]
        variables[name] = replace(variable, timing="frames" if framed else None)
    for name in set(one.inputs) & set(answer) - {*states, *wanted}:
        if one.frames and np.ndim(answer[name]) > case[name].ndim:
            raise InputError(f"The solver's {name!r} needs a frame for each of the {one.frames} times, the first too.")
    # From the very first frame that was given, so that the run keeps its case's key.
    evolving = {k: np.concatenate([case[k][None, None], outputs.pop(k)[:, 1:]], 1) for k in states if k in outputs}
    variables |= {name: replace(variables[name], timing="frames") for name in evolving}
    more = one.declarations() | declared(variables, one.grid)
    more["mask"] = one.mask_of(np.zeros(1, int))
    inputs = {name: field for name, field in one.inputs.items() if name not in evolving}
    if evolving:
        return Trajectories(one.grid, evolving, one.time, one.params, inputs=inputs, outputs=outputs, **more)
    return Dataset(one.grid, inputs, outputs, one.time, one.params, **more)
