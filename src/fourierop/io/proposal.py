"""A first idea of what to learn from files that do not say. Only `inspect` uses it, and asks the user to check."""

from collections.abc import Mapping, Sequence
from typing import Any

from fourierop.io import coordinates, flags
from fourierop.io.guessing import FEW
from fourierop.io.roles import varies
from fourierop.io.selection import unpicked
from fourierop.io.stored import Contents, Stored

_RESULTS = ("u", "sol", "solution", "out", "output", "outputs", "target", "targets")


def proposed_roles(files: Sequence[Contents], given: Mapping[str, Any]) -> dict[str, Any]:
    """Options for `read`, from the arrays that `given` does not name."""
    inputs = flags.names(given.get("inputs"))
    named = {*map(unpicked, [*inputs, *flags.names(given.get("params"))]), given.get("mask")}
    time = given.get("time") or coordinates.time_name(files, {name for name in named if name})
    times = next((stored for file in files if time and (stored := file.find(time))), None)
    arrays = {
        name: stored
        for file in files
        for name, stored in file.arrays.items()
        if name not in named and not (time and stored is file.find(time)) and not _is_coordinate(name, stored)
    }
    mask = "mask" if arrays.pop("mask", None) else None
    fields = {name: stored for name, stored in arrays.items() if _is_field(stored)}
    if not fields:
        return {}
    lead = max(fields.values(), key=lambda stored: (stored.rank, stored.size))
    tables = {name: fields.pop(name) for name in list(fields) if _is_table(fields[name], lead)}
    counts = {1, *lead.shape} if not lead.axes else {1, lead.shape[0]}
    scalars = [name for name, stored in arrays.items() if not _is_field(stored) and stored.size in counts]
    params = [name for name in scalars if varies(files, name)]
    params += [f"{name}[{column}]" for name, stored in tables.items() for column in range(stored.shape[1])]
    roles: dict[str, Any] = {"params": params, "mask": mask}

    fullest = [name for name, stored in fields.items() if stored.shape == lead.shape]
    frames = times.shape[-1] if times and times.rank > 1 else times.size if times else 0
    evolves = "time" in lead.axes if lead.axes else frames > 1 and frames in lead.shape[1:] and lead.rank > 1
    wanted = [file.find(unpicked(name)) for name in flags.names(given.get("outputs")) for file in files]
    if not inputs and not wanted and len(fullest) == len(fields) and (evolves or (len(fields) == 1 and not params)):
        return roles | {"trajectory": fullest}
    choices = (
        [name for name, stored in fields.items() if any(stored is each for each in wanted)],
        fullest if len(fullest) < len(fields) and evolves else [],
        [name for name in fields if name.rpartition("/")[2].lower() in _RESULTS],
        [name for name in fields if name.rpartition("/")[2].lower() == "y"],  # unless it is a coordinate of points
        fullest[-1:],
    )
    outputs = next(filter(None, choices))
    others = [name for name in fields if name not in outputs]
    return roles | {"inputs": others, "outputs": outputs, "time": time if frames > 1 and frames in lead.shape else None}


def _is_field(stored: Stored) -> bool:
    return stored.rank > 1 if stored.axes is None else bool(flags.spatial(stored.axes))


def _is_table(stored: Stored, lead: Stored) -> bool:
    """Whether it has a row of a few parameters for each of the leading field's samples."""
    rows, *columns = stored.shape
    return rows == lead.shape[0] and len(columns) == 1 and columns[0] <= FEW and columns[0] not in lead.shape[1:]


def _is_coordinate(name: str, stored: Stored) -> bool:
    usual = name.rpartition("/")[2].lower().removesuffix("-coordinate") in ("x", "y", "z")
    return stored.axes == (name,) or (usual and coordinates.may_locate(stored) and bool(coordinates.lines(stored)))
