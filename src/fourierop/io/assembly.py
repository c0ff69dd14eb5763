"""The chosen arrays of one resolution as a Dataset, with the `reading` that a model keeps of it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fourierop.data.dataset import Dataset, Trajectories
from fourierop.data.fields import Field, for_each, is_shared
from fourierop.errors import InputError
from fourierop.grid import Grid
from fourierop.io import masks, times
from fourierop.io.arrangement import Arrangement
from fourierop.io.chosen import Chosen
from fourierop.io.domain import Domain, repeats
from fourierop.io.flags import Axes
from fourierop.io.meshes import OnMeshes, walls_on_meshes
from fourierop.io.parameters import each_sample
from fourierop.io.stored import Stored
from fourierop.io.trained import Trained
from fourierop.io.units import axis_of
from fourierop.io.views import View, settle


@dataclass
class _Fields:
    """The fields' values on their domain, and what `reading` keeps of it."""

    domain: Grid | Sequence[Grid]
    values: dict[str, Any]
    mask: Field | None
    walls: Mapping[str, Any] | None
    reading: dict[str, Any]


def _on_grid(
    chosen: Chosen, arrangement: Arrangement, views: dict[str, View], grid: Grid, whole: Grid, steps: Mapping[str, int]
) -> _Fields:
    roles, trained = chosen.roles, chosen.trained
    data = settle(views)
    mask, input_mask = data.get(roles.mask or ""), None
    if mask is not None and any(f.role == "output" and f.array == chosen.fields[-1].array for f in chosen.fields):
        if is_shared(mask):
            mask = mask[np.arange(1)]  # the model keeps it
        else:
            input_mask = masks.from_inputs(mask, arrangement, steps)
    if trained and trained.schema.mask and mask is None:
        if trained.mask is None or grid != trained.grid:  # the model's own mask serves on its own grid only
            raise trained.missing_mask(chosen.files)
        mask = trained.mask
    reading = {
        "repeated": [
            name for name, axis in whole.items() if axis.distinct < axis.points and repeats(arrangement, name, True)
        ],
        **({"input_mask": input_mask} if input_mask else {}),
        "stride": list(steps.values()),
        "unstrided": whole.to_json() if whole != grid else None,
    }
    walls = roles.walls if roles.walls_given or any("dirichlet" in axis.ends for axis in grid) else None
    return _Fields(grid, data, mask, walls, reading)


def _on_meshes(chosen: Chosen, arrangement: OnMeshes, views: dict[str, View]) -> _Fields:
    meshes, faces = arrangement.meshes, chosen.roles.faces
    shared = len(set(meshes)) == 1
    data: dict[str, Any] = {}
    for field in chosen.fields:
        view = views[field.name]
        runs = arrangement.each_run(field, view, faces.get(field.name)) if field.space else view.load()
        data[field.name] = np.asarray(runs) if shared else runs
    walls = walls_on_meshes(chosen.roles.walls)
    return _Fields(meshes[0] if shared else meshes, data, data.get(chosen.roles.mask or ""), walls, {})


def assemble(
    chosen: Chosen,
    arrangement: Arrangement,
    domain: Domain,
    source: str,
    solved: bool | None,
    labels: Sequence[str] | None,
) -> Dataset:
    roles, trained = chosen.roles, chosen.trained
    steps: dict[str, int] = {}
    if isinstance(arrangement, OnMeshes):
        domain.require_unset()
    else:
        grid, whole, steps = domain.grids(arrangement, trained)
        arrangement.shape = {name: arrangement.shape[name] or axis.points for name, axis in whole.items()}
    components = {name: each.components for name, each in trained.variables.items()} if trained else {}
    views = {field.name: arrangement.view(field, steps, components.get(field.name)) for field in chosen.fields}
    time, numbers = _times_and_numbers(chosen, arrangement, views)
    durations = times.durations(chosen.times, arrangement)
    if trained:
        trained.require_durations(durations)
    elif chosen.fields and (unused := [f for f in arrangement.files if f not in arrangement.used and not f.texts]):
        raise InputError(f"{unused[0].path} holds none of the arrays named, only {', '.join(unused[0].arrays)}.")

    if isinstance(arrangement, OnMeshes):
        fields = _on_meshes(chosen, arrangement, views)
    else:
        fields = _on_grid(chosen, arrangement, views, grid, whole, steps)
    data = fields.values
    if not roles.outputs and not roles.trajectory and isinstance(fields.domain, Grid):
        data |= {name: for_each(data[name], [*numbers.values(), time]) for name in roles.inputs}
    axes = {
        name: ("sample", *view.order, *["channel"][: len(view.shape) - len(view.order) - 1])
        for name, view in views.items()
        if name in (*roles.inputs, *roles.outputs, *roles.trajectory)
    } | {name: ("sample", "time")[: values.ndim] for name, values in numbers.items()}
    given: dict[str, Field] = {name: data[name] for name in roles.inputs} | numbers
    # A stepper's schedules may end before or after the frames that it starts from.
    frames = 0 if time is None else time.shape[-1]
    timed = [name for name in given if "time" in axes[name]] if trained and roles.trajectory and not solved else []
    lengths = {name: (numbers[name] if name in numbers else views[name]).shape[1] for name in timed}
    schedules = {name: given.pop(name) for name in timed if not max(2, frames - 1) <= lengths[name] <= frames}
    names = {*given, *roles.outputs, *roles.trajectory}
    common: dict[str, Any] = {
        "time": time,
        "params": {name: values for name, values in given.items() if name in numbers},
        "inputs": {name: values for name, values in given.items() if name not in numbers},
        "outputs": {name: data[name] for name in roles.outputs},
        "axes": {name: each for name, each in axes.items() if name in names},
        "face": {name: each for name, each in roles.faces.items() if name in names},
        "mask": fields.mask,
        "walls": fields.walls,
        "symmetries": roles.symmetries or (),
        "units": _units(chosen, arrangement, time is not None),
    }
    states = {name: data[name] for name in roles.trajectory}
    counts = [len(v) if isinstance(v, list) else v.shape[0] for v in (*data.values(), *numbers.values())]
    if labels and len(labels) == max([1, *counts, *(() if time is None else time.shape[:1]), arrangement.samples]):
        common["labels"] = labels
    dataset = Trajectories(fields.domain, states, **common) if states else Dataset(fields.domain, **common)
    if trained:
        _attach(dataset, schedules, trained, chosen.times.parts[0].stored if chosen.times else None)
        trained.schema.require_inputs(dataset.schema)
    layouts = {field.array: field.parts[0].axes for field in chosen.fields}
    dataset.reading = {
        "summary": _summary(layouts, source),
        "axes": {name: list(each) for name, each in layouts.items()},
        "axes_from": source,
        "descending": arrangement.descending,
        "meshes": not trained or trained.follows_meshes,
        "time": chosen.times.name if chosen.times and time is not None else None,
        "frames": dataset.time[0].tolist() if dataset.frames and dataset.time is not None else None,
        "durations": (trained.reading.get("durations", {}) if trained else {}) | durations,
        "mask": roles.mask,
        **fields.reading,
        "domains": domain.extents,
    }
    return dataset


def _times_and_numbers(
    chosen: Chosen, arrangement: Arrangement, views: Mapping[str, View]
) -> tuple[np.ndarray | None, dict[str, np.ndarray]]:
    trained, time = chosen.trained, None
    results = [field for field in chosen.fields if field.role in ("output", "trajectory")]
    if framed := [field for field in results if "time" in views[field.name].order]:
        if len(framed) < len(results) or len({(views[f.name].shape[1], str(f.pick)) for f in framed}) > 1:
            listed = ", ".join(f"{field.name!r} is {views[field.name].shape}" for field in results)
            raise InputError(f"The outputs must have the same frames, but {listed}. Pick frames alike, as in u[-1].")
        if trained and not (trained.schema.time or trained.schema.step):
            raise InputError(
                f"{framed[0].name!r} has a time axis, but the model was trained without time. Check --axes."
            )
        time = times.of_frames(chosen.times, framed[0], arrangement, trained)
    frames = time.shape[1] if time is not None else chosen.evidence().frames
    forcing = trained.schema.forcing if trained else {}
    lengths = (frames, frames - 1) if frames and not trained else ()
    numbers = {
        each.name: each_sample(each, arrangement, None if each.name in forcing else lengths) for each in chosen.params
    }
    samples = max([1, *map(len, numbers.values())]) if arrangement.samples < 2 and not results else arrangement.samples
    schedules = {name: views[name].shape[1] for name in chosen.roles.inputs if "time" in views[name].order}
    schedules |= {name: values.shape[1] for name, values in numbers.items() if values.ndim == 2}
    if time is None and (schedules or forcing):
        time = times.of_schedules(chosen.times, schedules, arrangement, samples, trained)
        time = np.broadcast_to(time, (samples, time.shape[1]))
    picks = any("time" in field.parts[0].axes for field in chosen.fields)
    if time is None and (trained.schema.time if trained else chosen.roles.time and not picks):
        time = times.asked(chosen.times, arrangement, samples, bool(results), trained)
    for name in numbers.keys() & forcing.keys():
        if numbers[name].ndim == 1 and time is not None:  # one number holds throughout
            numbers[name] = numbers[name][:, None].repeat(max(time.shape[1], 2), 1)
    return time, numbers


def _attach(data: Dataset, schedules: Mapping[str, Field], trained: Trained, stored_times: Stored | None) -> None:
    """Add schedules of another length than the frames. The model checks that they last for the steps it is asked."""
    if schedules and stored_times and stored_times.size > 1 and not trained.schema.time:
        from fourierop.surrogate.schedules import require_spacing

        require_spacing(np.squeeze(stored_times.load()), trained.schema.step or 1.0)
    for name, values in schedules.items():
        if values.shape[0] not in (1, len(data)):
            raise InputError(
                f"{name!r} has {values.shape[0]} schedules for {len(data)} runs. Give one, or one for each."
            )
        values = for_each(values, [np.empty(len(data))])
        if name in trained.schema.params:
            data.params[name] = np.asarray(values)
        else:
            data.inputs[name] = values
        data.schema = replace(data.schema, inputs=data.schema.inputs | {name: trained.schema.inputs[name]})


def _units(chosen: Chosen, arrangement: Arrangement, timed: bool) -> dict[str, str]:
    """They are the same in all files by now."""
    said = {name: unit for file in chosen.files for name, unit in file.units.items()}
    said |= {axis: unit for name, unit in said.items() if (axis := axis_of(name))}
    space = ("x", "y", "z") if isinstance(arrangement, OnMeshes) else arrangement.space
    found = {axis: said.get(axis) or said.get(arrangement.stored_name(axis)) for axis in space}
    if timed:
        found["time"] = said.get(chosen.times.array if chosen.times else "time") or said.get("time")
    for each in (*chosen.fields, *chosen.params):
        grouped = (unit for name, unit in said.items() if name.endswith(f"/{each.array}"))
        found[each.name] = None if each.role == "mask" else said.get(each.array) or next(grouped, None)
    return {name: unit for name, unit in found.items() if unit}


def _summary(layouts: Mapping[str, Axes], source: str) -> str:
    groups: dict[Axes, list[str]] = {}
    for name, axes in layouts.items():
        groups.setdefault(axes, []).append(name)
    listed = "; ".join(f"{', '.join(names)} as ({', '.join(axes)})" for axes, names in groups.items())
    why = {
        "given": "",
        "file": ", as the file declares",
        "training": ", as in training",
        "shapes": ", going by the shapes (--axes sets another reading)",
    }
    return f"Read {listed or 'no field'}{why[source]}."
