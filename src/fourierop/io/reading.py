"""Users' files as a Dataset. docs/data.md describes the formats and the options."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from fourierop.data.dataset import Dataset, Trajectories
from fourierop.data.fields import for_each, is_shared
from fourierop.errors import InputError
from fourierop.grid import Axis, Grid
from fourierop.io import coordinates, masks, ragged, spellings
from fourierop.io.arrangement import Arrangement
from fourierop.io.axes import label
from fourierop.io.formats import Paths, natural_order, open_files
from fourierop.io.guessing import Evidence
from fourierop.io.rereading import read_like
from fourierop.io.roles import Roles, completed, declared
from fourierop.io.scalars import each_sample, frame_times
from fourierop.io.selection import Selection, select
from fourierop.io.spellings import Axes, spatial
from fourierop.io.stored import Contents
from fourierop.io.views import View, settle

__all__ = ["read", "read_like"]

Names = str | Sequence[str] | None


def read(
    paths: Paths,
    *,
    inputs: Names = (),
    outputs: Names = (),
    time: str | None = None,
    params: Names = (),
    trajectory: Names = (),
    mask: str | None = None,
    axes: Any = None,
    boundary: Any = None,
    placement: Any = None,
    extent: Any = None,
    stride: Any = 1,
    walls: Any = None,
    symmetries: Names = None,
    solved: bool = True,
) -> Dataset:
    """Read one file or several: arrays of one name are joined by sample, and the others stand side by side.

    `inputs`, `outputs`, `time`, `params` and `mask` name the files' arrays; "u[0]" and "u[1:]" pick frames. Naming
    `trajectory` fields instead of outputs gives `Trajectories`. `axes` says what the arrays' axes hold, as in
    "sample,time,x,y,channel" or `{"u": "x,time"}`. `boundary`, `placement`, `extent` and `stride` take one value, one
    for each spatial axis, or a dict by axis. What is left out comes from the file, and `reading["summary"]` of the
    result says how it was read. Large HDF5 and .npy arrays stay on disk. Cases not yet `solved` need no outputs.
    """
    given_axes = spellings.axes(axes)
    files = open_files(paths, spellings.space_in(given_axes))
    if not files:
        raise InputError("Give at least one data file.")
    named = Roles(
        inputs=spellings.names(inputs),
        outputs=spellings.names(outputs),
        trajectory=spellings.names(trajectory),
        params=spellings.names(params),
        time=time,
        mask=mask,
        walls=None if walls is None else spellings.walls(walls),
        symmetries=None if symmetries is None else spellings.names(symmetries),
    )
    roles = completed(named, files, solved)
    listed = {"output": roles.outputs, "trajectory": roles.trajectory, "input": roles.inputs}
    fields = [select(files, name, role) for role, names in listed.items() for name in names]
    if not fields and (own := files[0].grid) is not None:  # cases of parameters alone, not yet solved
        wanted: dict[str, Any] = {"params": roles.params, "time": bool(roles.time), "mask": bool(roles.mask)}
        cases = read_like(paths, None, own, inputs={}, outputs={}, **wanted)
        cases.walls, cases.symmetries = roles.walls or {}, tuple(roles.symmetries or ())
        return cases
    fields += [select(files, roles.mask, "mask")] if roles.mask else []
    scalars = [select(files, name, "parameter") for name in roles.params]
    taken = {selection.array for selection in (*fields, *scalars)}
    time_name = roles.time or coordinates.time_name(files, taken)
    times = select(files, time_name, "time") if time_name else None

    source = label(fields, given_axes, _evidence(files, taken, times, scalars))
    _require_time_axes(fields)
    if added := ragged.fill_up(fields):
        fields, roles = fields + added, replace(roles, mask=ragged.MASK)
    arrangement = Arrangement(files, fields, _space(fields, given_axes), taken)
    space = arrangement.space
    steps = spellings.strides(stride, space)
    whole, domains = _grid(arrangement, boundary, placement, extent, steps)
    grid = Grid(**{name: coordinates.strided(name, axis, steps[name]) for name, axis in whole.items()})
    views = {field.name: arrangement.view(field, steps) for field in fields}

    framed = [field for field in fields if "time" in views[field.name].order]
    _require_same_frames(framed, [*roles.outputs, *roles.trajectory], views)
    if framed:
        values = frame_times(times, framed[0], arrangement)
    elif times and roles.time and not any("time" in field.parts[0].axes for field in fields):
        values = _times_without_frames(times, arrangement, has_outputs=bool(roles.outputs))
    else:
        values = None
    numbers = {selection.name: each_sample(selection, arrangement) for selection in scalars}
    _require_matching_files(arrangement)

    data = settle(views)
    input_mask = None
    if roles.mask and fields[-1].array in {field.array for field in fields if field.role == "output"}:
        if is_shared(data[roles.mask]):
            data[roles.mask] = data[roles.mask][np.arange(1)]  # the model keeps it
        else:
            input_mask = masks.from_inputs(data[roles.mask], arrangement, steps)
    if not roles.outputs and not roles.trajectory:
        data |= {name: for_each(data[name], [*numbers.values(), values]) for name in roles.inputs}
    has_walls = any("dirichlet" in axis.ends for axis in grid)
    common: dict[str, Any] = {
        "time": values,
        "params": numbers,
        "inputs": {name: data[name] for name in roles.inputs},
        "mask": data[roles.mask] if roles.mask else None,
        "walls": roles.walls if has_walls or walls else None,
        "symmetries": roles.symmetries,
    }
    if roles.trajectory:
        dataset: Dataset = Trajectories(grid, {name: data[name] for name in roles.trajectory}, **common)
    else:
        dataset = Dataset(grid, outputs={name: data[name] for name in roles.outputs}, **common)
    layouts = {field.array: field.parts[0].axes for field in fields}
    dataset.reading = {
        "summary": _summary(layouts, source),
        "axes": {name: list(each) for name, each in layouts.items()},
        "axes_from": source,
        "time": time_name if values is not None else None,
        "frames": values[0].tolist() if framed and values is not None else None,
        "mask": roles.mask,
        **({"input_mask": input_mask} if input_mask else {}),
        "stride": list(steps.values()),
        "unstrided": whole.to_json() if whole != grid else None,
        "domains": domains,
    }
    return dataset


def _evidence(
    files: Sequence[Contents], taken: set[str], times: Selection | None, scalars: Sequence[Selection]
) -> Evidence:
    """The lengths that can tell unnamed axes apart."""
    found = {}
    for name in ("x", "y", "z"):
        arrays = (stored for file in files if (stored := coordinates.coordinate_array(file, name, taken)))
        if (stored := next(arrays, None)) and (lines := coordinates.lines(stored)):
            # A mesh shows which axis a coordinate runs along: MATLAB's meshgrid puts y first.
            found[name] = (lines[1] if min(stored.shape) > 1 else 0, lines[0].shape[1])
    frames = [n for n in times.parts[0].stored.shape if n > 1] if times else []
    # Only a lone file's parameters count the samples of that file's fields.
    counts = [s.parts[0].stored.size for s in scalars if len(files) == 1 and s.pick is None]
    return Evidence(
        {name: length for name, (_, length) in sorted(found.items(), key=lambda item: item[1][0])},
        frames[-1] if frames else None,
        next((count for count in counts if count > 1), None),
    )


def _space(fields: Sequence[Selection], given: Mapping[str, Axes]) -> Axes:
    """The grid's axes: in the order that the user gave; x, y, z where the file names them so; or else as stored."""
    stored = max((spatial(part.axes) for field in fields for part in field.parts), key=len)
    if not stored:
        raise InputError(f"{fields[0].name!r} has no spatial axis. Name a field, or say which axis it is with --axes.")
    if set(wanted := spatial(given.get("", ()))) == set(stored):
        return wanted
    lead = fields[0].parts[0]
    return tuple(sorted(stored)) if lead.stored.axes and not lead.file.grid and set(stored) <= set("xyz") else stored


def _require_time_axes(fields: Sequence[Selection]) -> None:
    for field in fields:
        for part in field.parts:
            if field.needs_time and "time" not in part.axes:
                raise InputError(
                    f"{field.name!r} needs a time axis, but {field.array!r} {part.stored.shape} is read as "
                    f"{','.join(part.axes)}. Name that axis time in --axes, or give a fixed field as a plain --input."
                )


def _require_same_frames(framed: Sequence[Selection], results: Sequence[str], views: Mapping[str, View]) -> None:
    kept = {(views[field.name].shape[1], str(field.pick)) for field in framed}
    if framed and (len(framed) < len(results) or len(kept) > 1):
        listed = ", ".join(f"{name!r} is {views[name].shape}" for name in results)
        raise InputError(f"The outputs must have the same frames, but {listed}. Pick frames alike, as in u[-1].")


def _require_matching_files(arrangement: Arrangement) -> None:
    if unused := [file for file in arrangement.files if file not in arrangement.used]:
        raise InputError(f"{unused[0].path} holds none of the arrays named, only {', '.join(unused[0].arrays)}.")
    runs = [part.file.path for part in arrangement.fields[0].parts]
    if len(arrangement.files) == len(runs) + 1 and runs == sorted(runs) != sorted(runs, key=natural_order):
        raise InputError(
            "The files are in the shell's order (10 before 2), so they may not match the rows of the other file. "
            "Quote the pattern, as in 'run*.csv', to have them in numerical order."
        )


def _times_without_frames(times: Selection, arrangement: Arrangement, has_outputs: bool) -> np.ndarray:
    stored = times.parts[0].stored
    if not has_outputs and "time" in (stored.axes or ()):  # questions for a model, saved by `write`
        values = np.concatenate([np.atleast_2d(part.stored.load()) for part in times.parts])
        return np.broadcast_to(values, (arrangement.samples, values.shape[1]))
    return each_sample(times, arrangement)


def _grid(
    arrangement: Arrangement, boundary: Any, placement: Any, extent: Any, steps: Mapping[str, int]
) -> tuple[Grid, dict[str, list[float]]]:
    """The grid before striding, and the domains in the file's own units where `extent` replaces them."""
    space, lead = arrangement.space, arrangement.fields[0].parts[0]
    renamed = dict(zip(lead.axes, lead.stored.axes or lead.axes, strict=True))
    said = declared(arrangement.files).get("boundary", {})
    kinds = {name: said.get(renamed.get(name, name), "free") for name in space} | spellings.boundaries(boundary, space)
    places, extents = spellings.placements(placement, space), spellings.extents(extent, space)
    axes, domains = {}, {}
    for name in space:
        kind, place, ends = kinds[name], places.get(name), extents.get(name)
        rows = arrangement.nodes(name)
        if rows is not None and len(rows) > 1 and ends is None:
            raise InputError(
                f"The coordinates of axis {name!r} differ between samples or files. Resample them to one grid; or, if "
                "only the length differs, set a common --extent and give the length as a --param."
            )
        own = lead.file.grid
        if own is not None and renamed.get(name) in own.names and (rows is None or len(rows) == 1):
            axis = own[renamed[name]]
            moved = (kind == "periodic") != axis.periodic and axis.placement == "ends"
            axis = replace(axis, boundary=kind, placement=place or (None if moved else axis.placement))
        else:
            if kind == "periodic" and place is None and _repeats_first_point(arrangement, name):
                place = "ends"
            points, step = arrangement.shape[name], steps[name]
            if kind == "free" and place is None and rows is None and step > 1 and points % step == 0:
                place = "left"  # nothing says where the points sit, and only so does the stride keep them even
            axis = Axis(points, boundary=kind, placement=place)
            if rows is not None and len(rows) == 1:
                axis = coordinates.axis_through(rows[0], axis.boundary, place)
        if ends and rows is not None and len(rows) == 1 and not place and coordinates.spans(rows[0], ends):
            axis = Axis.at(np.clip(rows[0], *ends), kind, ends)
        elif ends:
            if rows is not None:
                domains[name] = [axis.start, axis.stop] if len(rows) == 1 else []
            axis = coordinates.rescaled(axis, ends)
        axes[name] = axis
    return Grid(**axes), domains


def _repeats_first_point(arrangement: Arrangement, axis: str) -> bool:
    """Whether a periodic axis stores its end twice, which decides both its length and the strides that fit."""
    view = arrangement.view(arrangement.fields[0], {})
    samples = np.arange(min(view.shape[0], 8))
    values = view[samples, np.full_like(samples, view.shape[1] // 2)] if "time" in view.order else view[samples]
    lines = np.moveaxis(values, 1 + arrangement.space.index(axis), 0)
    seam, *beside = (np.nansum(np.abs(lines[i].astype(np.float64) - lines[i - 1])) for i in (0, 1, -1))
    return bool(seam < 1e-3 * min(beside))


def _summary(layouts: Mapping[str, Axes], source: str) -> str:
    groups: dict[Axes, list[str]] = {}
    for name, axes in layouts.items():
        groups.setdefault(axes, []).append(name)
    listed = "; ".join(f"{', '.join(names)} as ({', '.join(axes)})" for axes, names in groups.items())
    why = {
        "given": "",
        "file": ", as the file declares",
        "shapes": ", going by the shapes (--axes sets another reading)",
    }
    return f"Read {listed}{why[source]}."
