"""One unit for each name: the model's, or else that of the first file to give one."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import TYPE_CHECKING, NoReturn

import numpy as np

from fourierop.errors import InputError
from fourierop.io import coordinates
from fourierop.io.stored import Contents

if TYPE_CHECKING:
    import pint

_SPELLINGS = {
    r"(?:°|º|deg(?:rees?)?[ _]?|^(?=.$))([CF])\b": r"deg\1",
    r"(?:°|deg(?:rees?)?[ _]?)K\b|Kelvin": "K",
    r"Celsius": "degC",
    r"degrees?_?(?:north|east|N|E)\b|°": "degree",
    r"(?<=[A-Za-z])\.(?=[A-Za-z])|·": "*",
    r"(?<=[A-Za-z])(-?\d)\b": r"^\1",  # CF's m s-1
    r"^-$": "1",
}


def unify(files: Sequence[Contents], wanted: Mapping[str, str]) -> None:
    """Convert the files' arrays in place. An array that cannot be converted is refused when it is read."""
    targets = {name: (unit, "the model") for name, unit in wanted.items()}
    for file in files:
        time = coordinates.time_name([file], ())
        said = {name: unit for name, unit in file.units.items() if unit}
        if time and (unit := said.get(time) or said.get("time")):
            said |= {time: unit, "time": unit}
        file.units = dict(said)
        scales = np.ones(3)
        for name, unit in said.items():
            key = "time" if name == time else axis_of(name) or name
            if key in ("y", "z") and key not in targets and (file.mesh or "point" in _axes(file, name)):
                key = "x"  # distances need one unit for all coordinates
            target, origin = targets.setdefault(key, (unit, file.path))
            if unit == target:
                continue
            try:
                scale, offset = conversion(unit, target)
            except ValueError:
                fault = (
                    f"{name!r} is in {unit} in {file.path}, but in {target} in {origin}, and one cannot be converted "
                    "to the other. Correct the unit, or use --rename if these are different quantities."
                )
                if name not in file.arrays:
                    raise InputError(fault) from None
                file.arrays[name] = replace(file.arrays[name], open=partial(_refuse, fault))
                continue
            file.units[name] = target
            if name in file.arrays and (scale, offset) != (1, 0):
                file.arrays[name] = file.arrays[name].mapped(partial(_converted, scale, offset))
            if axis := axis_of(name):
                scales["xyz".index(axis)] = scale
                if file.grid and axis in file.grid.names:
                    file.grid = coordinates.scaled(file.grid, axis, scale)
        if file.mesh and (scales != 1).any():
            lone = len({axis_of(name) for name in said} - {None}) == 1  # it then stands for all coordinates
            points = file.mesh.stored_points
            file.mesh = file.mesh.moved(points * (scales.prod() if lone else scales[: points.shape[1]]))


def axis_of(name: str) -> str | None:
    axis = name.lower().removesuffix("-coordinate")
    return axis if axis in ("x", "y", "z") else None


def _axes(file: Contents, name: str) -> tuple[str, ...]:
    return (file.arrays[name].axes or ()) if name in file.arrays else ()


def _refuse(fault: str) -> NoReturn:
    raise InputError(fault)


def _converted(scale: float, offset: float, values: np.ndarray) -> np.ndarray:
    return values.astype(np.result_type(values, np.float64)) * scale + offset


@cache
def conversion(unit: str, target: str) -> tuple[float, float]:
    """The factor and the offset from one unit to another. Raises ValueError if there are none."""
    (ours, _, start), (theirs, _, origin) = (text.partition(" since ") for text in (unit, target))
    try:
        quantity = _registry().Quantity(np.array([0.0, 1e6]), _spelled(ours))
        offset, far = quantity.to(_spelled(theirs)).magnitude
    except Exception as error:  # pint's parser raises every kind
        raise ValueError(unit) from error
    if start and origin and start != origin:
        import pandas as pd

        dates = [pd.to_datetime(date, utc=True).as_unit("us") for date in (start, origin)]
        shift = (dates[0] - dates[1]).total_seconds() * conversion("s", theirs)[0]
        return float(far / 1e6), float(shift)
    return float(f"{(far - offset) / 1e6:.15g}"), float(f"{offset:.14g}")


def _spelled(unit: str) -> str:
    for pattern, replacement in _SPELLINGS.items():
        unit = re.sub(pattern, replacement, unit.strip())
    if len(unit) > 80 or re.search(r"\d[\s)]*(\^|\*\*)", unit):
        raise ValueError(unit)  # pint would compute a power of numbers, however large
    return unit


@cache
def _registry() -> "pint.UnitRegistry":
    import pint

    return pint.UnitRegistry()
