"""Read a later file the way that a model's training data was read."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from fourierop.data.dataset import Dataset, Trajectories
from fourierop.data.fields import for_each
from fourierop.errors import InputError, require_choice
from fourierop.grid import Axis, Grid
from fourierop.io import coordinates, ragged, spellings
from fourierop.io.arrangement import Arrangement
from fourierop.io.axes import as_given
from fourierop.io.formats import Paths, open_files
from fourierop.io.roles import declared
from fourierop.io.scalars import each_sample, frame_times
from fourierop.io.selection import Part, Selection, holds, listing, parsed, select
from fourierop.io.spellings import Axes, spatial
from fourierop.io.stored import Contents, Stored
from fourierop.io.views import settle


def read_like(
    paths: Paths,
    reading: Mapping[str, Any] | None,
    grid: Grid,
    *,
    inputs: Mapping[str, int],
    outputs: Mapping[str, int],
    params: Sequence[str],
    time: bool,
    mask: bool,
    trajectory: bool = False,
    values: Mapping[str, Any] | None = None,
    axes: Any = None,
    stride: Any = None,
) -> Dataset:
    """Read what a model on `grid` needs, in any format and at any resolution.

    `reading` is the training data's `Dataset.reading`, if it came from a file. `inputs` and `outputs` map names to
    numbers of components (0 for a scalar field); with `trajectory`, the outputs are the fields that evolve.
    `values` holds numbers for "time" and for parameters, and replaces the file's.
    """
    reading, values = reading or {}, dict(values or {})
    for name in values:
        require_choice("value", name, [*params, *(["time"] if time or trajectory else [])])
    files = open_files(paths, grid.names)
    wanted = dict.fromkeys(outputs, "trajectory" if trajectory else "output")
    wanted |= {name: "input" for name in inputs if name not in outputs}
    components = {**inputs, **outputs}
    _name_lone_array(files, list(wanted))
    fields = [select(files, name, role) for name, role in wanted.items()]
    mask_name = find_mask(files, reading) if mask else None
    if mask and not mask_name and not grid.scattered:  # on a cloud, every point that such a file holds is real
        raise InputError(
            f"The model was trained with the mask {reading.get('mask') or 'mask'!r}, which is not in {listing(files)}. "
            "Add an array 'mask' that is 1 on the cells that count."
        )
    fields += [select(files, mask_name, "mask")] if mask_name else []
    scalars = [select(files, name, "parameter") for name in params if name not in values]
    taken = {*reading.get("axes", ()), *params, *(selection.array for selection in fields)}
    times = _times(files, reading, taken, values) if time or trajectory else None

    given = spellings.axes(axes)
    for field in fields:
        for part in field.parts:
            layout = as_given(field, part, given) or part.stored.axes
            if layout is None:
                layout = _as_in_training(field, part, reading, grid.names, components.get(field.name, 0), times, time)
            elif not given:
                layout = _with_samples_as_in_training(layout, reading.get("axes", {}).get(field.array, ()))
            part.axes = _with_model_names(field, part, layout, grid.names)
        if field.pick not in (None, 0) and any("time" not in part.axes for part in field.parts):
            raise InputError(f"{field.name!r} picks frames, but {field.array!r} has no time axis. Check --axes.")

    if mask and grid.scattered and (added := ragged.fill_up(fields, always_masked=True)):
        fields, mask_name = fields + added, ragged.MASK
    arrangement = Arrangement(files, fields, grid.names, taken) if fields else None
    numbers = {name: np.asarray(values[name], np.float64) for name in params if name in values}
    numbers |= {selection.name: each_sample(selection, arrangement) for selection in scalars}
    numbers = {name: numbers[name] for name in params}
    samples = max((number.size for number in numbers.values()), default=1)
    views, framed = {}, None
    if arrangement:
        grid, steps = _grid(arrangement, reading, grid, stride)
        views = {field.name: arrangement.view(field, steps, components.get(field.name, 0)) for field in fields}
        framed = fields[0] if "time" in views[fields[0].name].order else None
        samples = arrangement.samples if outputs or (wanted and arrangement.samples > 1) else samples

    when = None
    if arrangement and framed:
        if not time and not trajectory:
            raise InputError(f"{framed.name!r} has a time axis, but the model was trained without time. Check --axes.")
        when = _frame_times(times, framed, arrangement, reading)
    elif time:
        when = _times_asked(times, arrangement, reading, samples, bool(outputs), files)
    data = settle(views)
    if not outputs:
        data |= {name: for_each(data[name], [*numbers.values(), when]) for name in inputs}
    common: dict[str, Any] = {
        "time": when,
        "params": numbers,
        "inputs": {name: data[name] for name in inputs if name not in outputs},
        "mask": data[mask_name] if mask_name else None,
    }
    results = {name: data[name] for name in outputs}
    return Trajectories(grid, results, **common) if trajectory else Dataset(grid, outputs=results, **common)


def _name_lone_array(files: Sequence[Contents], names: Sequence[str]) -> None:
    """A bare array is named after its file, so for a model with one field it can only be that field."""
    if len(names) == 1 and len(files) == 1 and files[0].bare and not holds(files, names[0].partition("[")[0]):
        files[0].arrays = {names[0].partition("[")[0]: next(iter(files[0].arrays.values()))}


def find_mask(files: Sequence[Contents], reading: Mapping[str, Any]) -> str | None:
    """The name under which these files give the model's mask, if they do."""
    for name in (declared(files).get("mask"), reading.get("mask"), "mask", reading.get("input_mask")):
        if name and holds(files, parsed(files, name)[0]):
            return name
    return None


def _times(
    files: Sequence[Contents], reading: Mapping[str, Any], taken: set[str], values: Mapping[str, Any]
) -> Selection | None:
    if "time" in values and "time" not in taken:
        given = np.asarray(values["time"], np.float64)
        stored = Stored.of(given, ("time",) if given.size > 1 else None)
        return Selection("time", "time", "time", None, [Part(Contents("given", path="the arguments"), stored)])
    name = reading.get("time")
    name = name if name and holds(files, name) else coordinates.time_name(files, taken)
    return select(files, name, "time") if name else None


def _as_in_training(
    field: Selection,
    part: Part,
    reading: Mapping[str, Any],
    space: Axes,
    components: int,
    times: Selection | None,
    timed: bool,
) -> Axes:
    """The first layout that fits of training's and the library's own, each also without its time or sample axis."""
    vector = components > 0 and not isinstance(field.pick, slice)
    framed = field.needs_time or (field.role == "output" and timed)
    layouts = [("sample", *["time"] * framed, *space, *["channel"] * vector)]
    if trained := reading.get("axes", {}).get(field.array):
        # A layout that training's file declared belongs to its format, so a file without one is likelier to be plain.
        layouts.insert(reading["axes_from"] == "file", tuple(trained))
    shape = part.stored.shape
    frames = times.parts[0].stored.size if times else None
    one_run = field.needs_time and frames in shape
    for spared in [(), *([("sample",)] if one_run else []), ("time",), ("sample",), ("sample", "time")]:
        for layout in layouts:
            if len(kept := tuple(axis for axis in layout if axis not in spared)) == len(shape):
                return kept
            if not spared and not vector and shape[len(kept) :] == (1,):
                return (*kept, "channel")
    raise InputError(
        f"{field.array!r} in {part.file.path} has shape {shape}, but the model reads it as ({', '.join(layouts[0])}). "
        "Store it so, or name its axes with --axes."
    )


def _with_samples_as_in_training(axes: Axes, trained: Sequence[str]) -> Axes:
    """Training may have been told that a file's named axis, such as its time, counts the samples."""
    if "sample" in trained and "sample" not in axes and len(axes) == len(trained):
        others = [axis for axis in axes if axis not in trained]
        if len(others) == 1:
            return tuple("sample" if axis in others else axis for axis in axes)
    return axes


def _with_model_names(field: Selection, part: Part, axes: Axes, space: Axes) -> Axes:
    """Spatial axes that the model calls otherwise pair up with the model's in order."""
    others = [axis for axis in spatial(axes) if axis not in space]
    if others and len(spatial(axes)) != len(space):
        raise InputError(
            f"{field.array!r} in {part.file.path} has the axes {', '.join(axes)}, but the model's spatial axes are "
            f"{', '.join(space)}. Name them with --axes."
        )
    renamed = dict(zip(others, (axis for axis in space if axis not in axes), strict=False))
    return tuple(renamed.get(axis, axis) for axis in axes)


def _grid(arrangement: Arrangement, reading: Mapping[str, Any], grid: Grid, stride: Any) -> tuple[Grid, dict[str, int]]:
    whole = Grid.from_json(reading["unstrided"]) if reading.get("unstrided") else grid
    shape = tuple(arrangement.shape.values())
    if stride is None and shape == whole.shape:  # a file of another resolution is taken as it is
        stride = reading.get("stride")
    steps = spellings.strides(stride, grid.names)
    axes = {}
    for (name, trained), points in zip(grid.items(), shape, strict=True):
        rows, domain = arrangement.nodes(name), reading.get("domains", {}).get(name, [trained.start, trained.stop])
        if rows is not None and domain:
            axis = _on_domain(name, rows, domain, trained)
        else:
            axis = trained if points in (1, trained.points) else whole[name].resized(points)
        axis = coordinates.strided(name, axis, steps[name])
        alike = axis.points == trained.points and coordinates.same(trained.nodes, axis.nodes)
        axes[name] = trained if alike else axis
    return Grid(**axes), steps


def _on_domain(name: str, rows: np.ndarray, domain: Sequence[float], trained: Axis) -> Axis:
    if len(rows) > 1:
        raise InputError(f"The coordinates of axis {name!r} differ between samples or files: give one grid at a time.")
    x, (start, stop) = rows[0], domain
    if not coordinates.spans(x, domain):
        raise InputError(
            f"The file's axis {name!r} runs from {x[0]:g} to {x[-1]:g}, but the model was trained on [{start:g}, "
            f"{stop:g}]. A model holds for its own domain only: convert the units, or train on this domain."
        )
    axis = Axis.at(np.clip(x, start, stop), trained.boundary, (start, stop))
    return coordinates.rescaled(axis, (trained.start, trained.stop))


def _frame_times(
    times: Selection | None, field: Selection, arrangement: Arrangement, reading: Mapping[str, Any]
) -> np.ndarray:
    """The times of the file's frames, or training's where it has none."""
    single = all("time" not in part.axes for part in field.parts)
    if single and times and times.parts[0].stored.size not in (1, arrangement.samples):
        times = None  # they belong to frames that this file does not hold
    found = frame_times(times, field, arrangement)
    trained = np.array(reading.get("frames") or [])
    if times or not reading.get("time"):
        if times or field.role == "trajectory" or reading.get("frames"):
            return found
    elif len(trained) == found.shape[1] or single:
        return np.broadcast_to(trained[: found.shape[1]], found.shape)
    elif field.role == "trajectory" and len(trained) > 1:
        return np.broadcast_to(trained[0] + (trained[1] - trained[0]) * np.arange(found.shape[1]), found.shape)
    raise InputError(f"The {found.shape[1]} frames of {field.name!r} need their times: store them as 't'.")


def _times_asked(
    times: Selection | None,
    arrangement: Arrangement | None,
    reading: Mapping[str, Any],
    samples: int,
    has_outputs: bool,
    files: Sequence[Contents],
) -> np.ndarray:
    """One time for each sample; or, to predict frames, (sample, frame)."""
    trained = None if has_outputs else reading.get("frames")
    if times is None:
        if not trained:
            name = reading.get("time") or "t"
            raise InputError(f"The model needs a time: give --time NUMBER, or add {name!r} to {listing(files)}.")
        return np.broadcast_to(trained, (samples, len(trained)))
    stored = times.parts[0].stored
    if stored.axes:
        frames = "time" in stored.axes
    else:
        total = sum(part.stored.size for part in times.parts)
        frames = bool(trained) or (not reading and samples > 1 and stored.size > 1 and total != samples)
        frames = frames or (samples == 1 and stored.size > 1 and arrangement is not None)
    if has_outputs or not frames:
        each = each_sample(times, arrangement)
        return np.broadcast_to(each[:, None], (max(samples, len(each)), 1)) if trained else each
    tables = [np.atleast_2d(np.squeeze(part.stored.load())) for part in times.parts]
    if arrangement and len(tables) > 1:
        parts = arrangement.beside(times)
        tables = [np.atleast_2d(np.squeeze(part.stored.load())) for part in parts]
        counts = [arrangement.counts.get(part.file, 1) for part in parts]
        tables = [np.repeat(t, n, axis=0) if len(t) == 1 else t for t, n in zip(tables, counts, strict=True)]
    if len({table.shape[1:] for table in tables}) > 1 or len(table := np.concatenate(tables)) not in (1, samples):
        raise InputError(f"The times {times.name!r} must be (frame,) or (sample, frame), for {samples} samples.")
    return np.broadcast_to(table, (samples, table.shape[1]))
