"""Reading options, from the command line's spellings or from Python values to one form."""

import numbers
from collections.abc import Mapping, Sequence
from typing import Any

from fourierop.errors import InputError
from fourierop.grid import BOUNDARIES, PLACEMENTS

Axes = tuple[str, ...]
ROLES = ("sample", "time", "channel")  # any other axis is spatial


class BadOption(InputError):
    """The fault lies in what was asked for, such as a wrong name, and not in the data."""


def names(value: str | Sequence[str] | None) -> list[str]:
    listed = [value] if isinstance(value, str) else list(value or ())
    if not all(isinstance(name, str) for name in listed):
        raise BadOption("Name the file's arrays with strings, as in inputs='a' or inputs=['a', 'b'].")
    return list(dict.fromkeys(listed))


def spatial(axes: Sequence[str]) -> Axes:
    return tuple(axis for axis in axes if axis not in ROLES)


def space_in(given: Mapping[str, Axes]) -> Axes:
    """Every spatial axis that `--axes` names."""
    return spatial([axis for each in given.values() for axis in each])


def spelled(value: Any, separator: str = ":") -> str:
    """A value, or a pair of them, as a flag takes it."""
    if isinstance(value, tuple | list):
        return separator.join(map(spelled, value))
    return "none" if value is None else str(value)


def axes(value: Any) -> dict[str, Axes]:
    """Axis names by field; the key "" holds those for every other field."""
    if isinstance(value, Mapping):
        return {field: _axis_names(listed, not field) for field, listed in value.items()}
    entries = [value] if isinstance(value, str) else list(value or ())
    general = [entry for entry in entries if "=" not in entry]
    result = {
        field: _axis_names(listed, False) for field, _, listed in (e.rpartition("=") for e in entries if "=" in e)
    }
    return result | ({"": _axis_names(",".join(general), True)} if general else {})


def _axis_names(value: str | Sequence[str], general: bool) -> Axes:
    listed = [name.strip() for name in (value.split(",") if isinstance(value, str) else value)]
    # Taken as spatial, these would train a wrong model without a word.
    synonyms = {"t": "time", "samples": "sample", "batch": "sample", "channels": "channel"}
    listed = [name.lower() if name.lower() in ROLES else synonyms.get(name, name) for name in listed]
    once = [name for name in listed if name != "channel"]
    if not all(listed) or len(set(once)) < len(once) or not general <= len(spatial(listed)) <= 4:
        raise BadOption(
            f"--axes {','.join(listed)} must name each axis once: sample, time and channel where there are such, "
            "and one to four spatial axes, as in sample,time,x,y."
        )
    return tuple(listed)


def faces(value: Any) -> dict[str, str]:
    """`["flux=y:start"]` as `{"flux": "y:start"}`."""
    pairs = value.items() if isinstance(value, Mapping) else (text.rpartition("=")[::2] for text in names(value))
    found = {name: str(face).replace(" ", "") for name, face in pairs}
    for name, face in found.items():
        if not name or not face or face.partition(":")[1:] not in (("", ""), (":", "start"), (":", "stop")):
            raise bad_face(name, face)
    return found


def bad_face(name: str, face: str) -> BadOption:
    return BadOption(f"--face takes NAME=AXIS:END, as in flux=y:start, or NAME=BOUNDARY on a mesh, not {name}={face}.")


def columns(value: Any) -> list[str]:
    """Names for the columns of a table, where an empty one leaves its column out."""
    return [name.strip() for name in (value.split(",") if isinstance(value, str) else value or ())]


def renames(value: Any) -> dict[str, str]:
    """`["f_test=f_train"]` as `{"f_test": "f_train"}`."""
    found = dict(value) if isinstance(value, Mapping) else dict(text.rpartition("=")[::2] for text in names(value))
    if not all(found) or not all(found.values()) or len(set(found.values())) < len(found):
        raise BadOption(f"--rename takes OLD=NEW, as in f_test=f_train, with each new name once, not {value!r}.")
    return found


def boundaries(value: Any, space: Axes) -> dict[str, Any]:
    if len(space) == 1 and isinstance(value, tuple | list) and len(value) == 2:
        value = [value]  # one axis's two ends
    kinds = _each_axis("--boundary", value, space)
    _require_among("--boundary", [end for kind in kinds.values() for end in spelled(kind).split(":")], BOUNDARIES)
    return {name: tuple(kind.split(":")) if ":" in kind else kind for name, kind in kinds.items()}


def placements(value: Any, space: Axes) -> dict[str, str]:
    places = _each_axis("--placement", value, space)
    _require_among("--placement", [place for place in places.values() if place is not None], PLACEMENTS)
    return places


def _require_among(flag: str, values: Sequence[str], choices: Sequence[str]) -> None:
    if unknown := [value for value in values if value not in choices]:
        raise BadOption(f"Unknown {flag} {unknown[0]!r}. Choose from: {', '.join(choices)}.")


def is_interval(value: Any) -> bool:
    return isinstance(value, tuple | list) and all(isinstance(end, numbers.Real) for end in value)


def extents(value: Any, space: Axes) -> dict[str, tuple[float, float]]:
    result = {}
    for name, ends in _each_axis("--extent", [value] if is_interval(value) else value, space).items():
        try:
            start, stop = map(float, ends.split(":") if isinstance(ends, str) else ends)
        except (TypeError, ValueError):
            raise BadOption(f"--extent takes START:STOP for each axis, as in 0:1,0:2, not {ends!r}.") from None
        result[name] = (start, stop)
    return result


def strides(value: Any, space: Axes) -> dict[str, int]:
    given = _each_axis("--stride", value, space)
    if not all(str(step).isdecimal() and int(step) > 0 for step in given.values()):
        raise BadOption(f"--stride takes whole numbers from 1 up, as in 2 or 2,4, not {value!r}.")
    return {name: int(given.get(name, 1)) for name in space}


def _each_axis(flag: str, value: Any, space: Axes) -> dict[str, Any]:
    """One value for all axes, one for each in order, or some by name ("y=periodic")."""
    if value is None:
        return {}
    if isinstance(value, str):
        value = [part.strip() for part in value.split(",")]
        if all("=" in part for part in value):
            value = dict(part.split("=", 1) for part in value)
    if isinstance(value, Mapping):
        if unknown := [name for name in value if name not in space]:
            raise BadOption(f"{flag} names the axis {unknown[0]!r}, but the spatial axes are {', '.join(space)}.")
        return dict(value)
    listed = list(value) if isinstance(value, tuple | list) else [value]
    if len(listed) not in (1, len(space)):
        raise BadOption(f"{flag} has {len(listed)} values: give one, or one for each axis ({', '.join(space)}).")
    return dict(zip(space, listed * len(space), strict=False))


def walls(value: Any) -> dict[str, Any]:
    """`["u=300", "v:x=0,T_right", "p=none"]` as `{"u": 300.0, "v": {"x": (0.0, "T_right")}, "p": None}`."""
    if isinstance(value, Mapping):
        return dict(value)
    result: dict[str, Any] = {}
    for text in names(value):
        target, _, listed = text.partition("=")
        field, _, axis = target.rpartition(":") if ":" in target.rpartition("]")[2] else (target, "", "")
        ends = tuple(_wall_value(end.strip()) for end in listed.split(","))
        if not field or "" in ends or len(ends) > (2 if axis else 1):
            raise BadOption(f"--wall takes FIELD=VALUE or FIELD:AXIS=START,STOP, as in u:x=0,300, not {text!r}.")
        if field in result and not (axis and isinstance(result[field], dict)):
            raise BadOption(f"--wall names {field!r} twice: give one value for all its walls, or one flag an axis.")
        if axis:
            result.setdefault(field, {})[axis] = (ends[0], ends[-1])
        else:
            result[field] = ends[0]
    return result


def _wall_value(text: str) -> float | str | None:
    try:
        return float(text)
    except ValueError:
        return None if text.lower() == "none" else text
