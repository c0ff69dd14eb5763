"""A first idea of what to learn from files that do not say, from their names and shapes. Only `inspect` uses it."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from fourierop.errors import InputError
from fourierop.io import coordinates, flags
from fourierop.io.guessing import FEW
from fourierop.io.roles import varies
from fourierop.io.selection import unpicked
from fourierop.io.stored import Contents, Stored

# The usual names, each of which must be one word of an array's name.
_SOLUTIONS = re.compile(
    r"[uvw]|[uv][xyz]|sol|solutions?|out|outputs?|targets?|snapshots?|t|temp|temperature|p|pressure|velocity|vorticity|vm|mises"
    r"|stress|strain|displacement|c|concentration"
)
_GIVEN = re.compile(
    r"a|f|k|in|inputs?|coeff?|coefficient|source|force|forcing|load|control|power|sdf|dist|distance|perm|permeability"
    r"|conductivity|porosity|thickness|initial"
)
_STARTS = re.compile(r"a|in|inputs?|initial")
_RESULTS = re.compile(r"\w?(max|min|mean|avg|out|rms|tot)|peak|total|average|drag|lift|cd|cl|loss|efficiency|nusselt")
_NUMBERING = re.compile(
    r"(vtk_?original_?)?((run|case|sample|design|node|point|cell|element)s?[ _.]?)?(ids?|no|number|label|index)?"
)
_COORDINATES = re.compile(r"[xyz](-coordinate)?|coord(inate)?s?|points|nodes|pos(itions)?|vertices|xyz?", re.IGNORECASE)
_LATER = re.compile(r"(?<![a-z])(test|val|valid|validation)(?![a-z])", re.IGNORECASE)


class NothingToLearn(InputError):
    """The files hold results, but nothing that they could depend on. `roles` reads them as they are."""

    def __init__(self, roles: dict[str, Any]) -> None:
        super().__init__(
            f"Nothing in the files says what {', '.join(roles['outputs'])} depends on. Add a table with a row for each "
            "run, or mark a value in the files' names, as in 'nu_{nu}.csv', and name it with --param. If this is a "
            "course in time, name the field with --trajectory."
        )
        self.roles = roles


def proposed_roles(files: Sequence[Contents], given: Mapping[str, Any]) -> dict[str, Any]:
    """Options for `read`, from the arrays that `given` does not name."""
    inputs, wanted = flags.names(given.get("inputs")), flags.names(given.get("outputs"))
    named = {*map(unpicked, [*inputs, *flags.names(given.get("params"))]), *flags.names(given.get("mask"))}
    time = given.get("time") or coordinates.time_name(files, named)
    times = next((stored for file in files if time and (stored := file.find(time))), None)
    holder = {name: file for file in reversed(files) for name in file.arrays}
    arrays = {name: holder[name].arrays[name] for file in files for name in file.arrays}
    asked = [name for name in arrays if any(arrays[name] is holder[name].find(unpicked(each)) for each in wanted)]
    arrays = {
        name: stored
        for name, stored in arrays.items()
        if name in asked or not (name in named or stored is times or _is_aside(name, holder[name]))
    }
    mask = "mask" if arrays.pop("mask", None) else None
    fields = {name: stored for name, stored in arrays.items() if _is_field(stored, holder[name])}
    if not fields:
        return {}
    leader = max(fields, key=lambda name: (fields[name].rank, fields[name].size))
    lead, count = fields[leader], 0 if times is None else times.shape[-1] if times.rank > 1 else times.size
    frames = _length(lead, "time") if lead.axes else count if count in lead.shape[1:] and lead.rank > 1 else 1
    runs = sum(_length(file.arrays[leader], "sample") for file in files if leader in file.arrays)
    numbers = _numbers(files, {k: v for k, v in arrays.items() if k not in asked}, fields, lead, runs, frames)
    fields = {name: stored for name, stored in fields.items() if name not in map(unpicked, numbers)}
    results = [] if wanted else [name for name in numbers if _says(_RESULTS, name)]
    params = [name for name in numbers if name not in results]

    fullest = [name for name, stored in fields.items() if _is_as_full(stored, lead)]
    shapes = len({file.mesh or _points(file) for file in files} - {None}) > 1
    driven = bool(params or named or shapes or len(fullest) < len(fields) or frames > 1)
    if not driven and len(fields) == 1:  # such as an inlet's Umax
        params, results, driven = results, [], bool(results)
    outputs = asked if wanted else _outputs(fullest, driven, listed=bool(lead.axes) or frames > 1)
    others = [name for name in fields if name not in outputs]
    gaps = next((name for name in outputs if name in fields and _has_gaps(fields[name])), None)
    roles = {"params": params, "mask": mask or (gaps and f"{gaps}.finite"), "inputs": others}
    # A fixed field beside the frames is likeliest their start, unless its name says otherwise.
    starts = [name for name in others if name not in fullest and not _is_forcing(name, fields[name], frames)]
    if frames > 1 and not (inputs or wanted or starts):
        return roles | {"trajectory": outputs, "outputs": results}
    roles |= {"outputs": outputs + results, "time": time if count > 1 and count in (*lead.shape, runs) else None}
    if not (driven or others or roles["time"]):
        raise NothingToLearn(roles)
    return roles


def _numbers(
    files: Sequence[Contents],
    arrays: Mapping[str, Stored],
    fields: Mapping[str, Stored],
    lead: Stored,
    runs: int,
    frames: int,
) -> list[str]:
    """What varies, and has a number for each run or frame: arrays, and the columns of a table without names."""
    counts, found = {1, runs, *(() if lead.axes else lead.shape)}, []
    for name, stored in arrays.items():
        if frames > 1 and _is_schedule(stored, lead, frames):
            found += [name] * varies(files, name)
        elif _is_table(stored, lead, runs):
            found += [f"{name}[{column}]" for column in range(stored.shape[1])]
        elif name not in fields and (
            stored.size in counts or stored.axes == ("sample",) or stored.rank == 1 < len(files)
        ):
            found += [name] * varies(files, name)
    return found


def _outputs(names: list[str], driven: bool, listed: bool) -> list[str]:
    """What a solver `listed` is a result, unless its name says otherwise. Of bare arrays, the last one is."""
    possible = [name for name in names if not _says(_GIVEN, name)] or names[-1:]
    solved = [name for name in possible if _says(_SOLUTIONS, name)]
    if listed or (driven and not solved and possible == names):
        return possible
    if solved and (driven or solved != names):
        return solved
    return [name for name in possible if name.rpartition("/")[2].lower() in ("u", "y")][:1] or possible[-1:]


def _says(words: re.Pattern[str], name: str) -> bool:
    parts = re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name.rpartition("/")[2])
    return any(words.fullmatch(part.lower()) for part in parts)


def _is_aside(name: str, file: Contents) -> bool:
    """Coordinates, the numbers of runs and nodes, a mesh's markers, and arrays that are held back for a test."""
    stored, short = file.arrays[name], name.rpartition("/")[2].lower().removesuffix("-coordinate")
    if stored.axes == (name,) or name in file.coordinates.values() or _NUMBERING.fullmatch(short):
        return True
    if file.mesh and any(
        name in (each, each.rpartition("_")[0]) for each in (*file.mesh.boundaries, *file.mesh.regions)
    ):
        return True
    if _LATER.search(name) and _LATER.sub("train", name) in file.arrays:
        return True
    if short in ("x", "y", "z") and stored.axes:
        return (
            file.points is not None
            or (coordinates.may_locate(stored) and bool(coordinates.lines(stored)))
            or stored.size == 1
        )
    if (
        file.points is not None
        and stored.size == file.points.size
        and stored.shape[-2:] in (file.points.shape[1:], file.points.shape[:0:-1])
    ):
        return bool(np.isin(stored.load(), file.points).all())
    return short in ("x", "y", "z") and coordinates.may_locate(stored) and bool(coordinates.lines(stored))


def field_names(files: Sequence[Contents]) -> set[str]:
    """The arrays that may be fields, before their points are known."""
    return {name for file in files for name in file.arrays if not _COORDINATES.fullmatch(name.rpartition("/")[2])}


def partial_inputs(files: Sequence[Contents], roles: Mapping[str, Any]) -> dict[str, Stored]:
    """The inputs with unnamed axes that lack one of a steady output's."""
    arrays = {name: stored for name, stored in files[0].arrays.items() if stored.axes is None}
    shape = max((arrays[name].shape for name in roles.get("outputs", ()) if name in arrays), key=len, default=())
    shapes = [shape[:axis] + shape[axis + 1 :] for axis in range(1, len(shape)) if len(shape) > 2 and shape[axis] > FEW]
    found = {name: arrays[name] for name in roles.get("inputs", ()) if name in arrays and arrays[name].shape in shapes}
    return {} if roles.get("time") or len(files) > 1 else found


def later_names(files: Sequence[Contents]) -> list[str]:
    """The values of --rename that put a file's test arrays in place of its training arrays."""
    names = {name: _LATER.sub("train", name) for file in files for name in file.arrays if "test" in name.lower()}
    return [f"{name}={other}" for name, other in names.items() if other != name and other in files[0].arrays]


def _is_field(stored: Stored, file: Contents) -> bool:
    if stored.axes is not None:
        return bool(flags.spatial(stored.axes))
    line = file.find("x")
    return stored.rank > 1 or (
        line is not None and 1 < stored.size == line.size and all(s.rank < 2 for s in file.arrays.values())
    )


def _is_as_full(stored: Stored, lead: Stored) -> bool:
    """Whether it has the leading field's runs, frames and dimensions, whatever their components."""
    if stored.axes and lead.axes:
        ours, theirs = (
            (len(flags.spatial(s.axes or ())), _length(s, "time"), _length(s, "sample")) for s in (stored, lead)
        )
        return ours == theirs
    vector = len(lead.shape) > 3 and lead.shape[-1] <= 3
    return stored.shape == lead.shape or (vector and lead.shape[:-1] in (stored.shape, stored.shape[:-1]))


def _length(stored: Stored, axis: str) -> int:
    return dict(zip(stored.axes or ["sample"], stored.shape, strict=False)).get(axis, 1)


def _points(file: Contents) -> bytes | None:
    return None if file.points is None else np.sort(file.points[0], axis=0).tobytes()


def _is_schedule(stored: Stored, lead: Stored, frames: int) -> bool:
    if stored.axes is not None:
        return "time" in stored.axes and {*stored.axes} <= {"sample", "time"}
    return lead.rank > 2 and stored.shape in ((lead.shape[0], frames), (lead.shape[0], frames - 1))


def _is_forcing(name: str, stored: Stored, frames: int) -> bool:
    timed = "time" in stored.axes if stored.axes else stored.rank > 2 and stored.shape[1] == frames - 1
    return timed or (_says(_GIVEN, name) and not _says(_STARTS, name))


def _is_table(stored: Stored, lead: Stored, runs: int) -> bool:
    """Whether it has a row of a few parameters for each of the leading field's samples."""
    if len(stored.shape) != 2 or stored is lead or flags.spatial(stored.axes or ()):
        return False
    rows, columns = stored.shape
    return 1 < rows == runs and 1 < columns <= FEW and columns not in lead.shape[1:]


def _has_gaps(stored: Stored) -> bool:
    """Whether every run, or the only one, lacks many values, as in a hole. A few gaps are a fault."""
    gaps = np.isnan(next(stored.blocks()))
    rows = gaps.reshape(len(gaps) if stored.axes is None or stored.axes[0] == "sample" else 1, -1)
    return bool(rows.any(1).all() and not rows.all(1).any())


def proposed_patterns(paths: Sequence[str]) -> list[str]:
    """The paths, with one pattern in place of those whose names hold a time or a parameter."""
    split = {path: re.split(r"((?<![\d.])\d+(?:\.\d+)?(?:e[+-]?\d+)?)", Path(path).as_posix()) for path in paths}
    groups: dict[tuple[str, ...], list[str]] = {}
    for path, parts in split.items():
        groups.setdefault(tuple(parts[::2]), []).append(path)
    found = []
    for members in groups.values():
        parts = list(split[members[0]])
        for place in range(1, len(parts), 2):
            if len(values := {split[path][place] for path in members}) > 1:
                parts[place] = f"{{{_captured(parts[place - 1], sorted(map(float, values)))}}}"
        marks = [part for part in parts[1::2] if part.startswith("{")]
        telling = {*marks} - {"{sample}"} and len({*marks}) == len(marks) and not re.search(r"[{}*?\[]", members[0])
        found += ["".join(parts)] if telling else members
    return found


def _captured(before: str, values: list[float]) -> str:
    word = (re.findall(r"([^\W\d_]+)[_=. -]?$", before) or [""])[0]
    counts = all(value.is_integer() for value in values) and values[-1] - values[0] < 2 * len(values)
    if word.lower() in ("step", "timestep", "time", "frame", "iter", "iteration") or word == "t":
        return "time"
    if not word:  # OpenFOAM names a folder after each time
        return "time" if before.endswith("/") and (not counts or "postProcessing" in before) else "sample"
    numbered = counts and not before.endswith("=")
    return (
        "sample" if numbered or _NUMBERING.fullmatch(word.lower()) or word.lower() in ("sim", "job", "seed") else word
    )
