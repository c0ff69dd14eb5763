"""Variables with named dimensions and the attributes of the CF conventions, as NetCDF and Zarr hold them.

Values are unpacked here, since xarray knows neither default fill values nor valid ranges.
"""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import xarray

from fourierop.io.flags import spatial
from fourierop.io.formats import dimensions, h5arrays
from fourierop.io.stored import Contents, Stored

Opener = Callable[[str], AbstractContextManager[xarray.Dataset]]  # of a group, undecoded

# What NetCDF leaves in cells that were never written. Bytes have no such value.
_DEFAULT_FILLS = {"i2": -32767, "u2": 65535, "i4": -2147483647, "u4": 4294967295}
_DEFAULT_FILLS |= {"i8": -9223372036854775806, "u8": 18446744073709551614}
_FLOAT_FILL = 9.969209968386869e36
_SINCE = re.compile(r"\s*(\w+)\s+since\s+\S", re.I)


def contents(kind: str, opener: Opener, groups: Sequence[str]) -> Contents:
    file = Contents(kind, named_axes=True)
    seen: dict[str, dict[str, str]] = {}
    for group in groups:
        prefix = f"{group}/" if group else ""
        with opener(group) as data:
            labels = seen[group] = _labels(data, seen.get(group.rpartition("/")[0], {}))
            if "sample" not in labels.values():
                located = {name for name in labels if name in data.variables and data[name].dtype.kind == "f"}
                unclear = {name for name in spatial(list(labels.values())) if name.lower() not in dimensions.SPATIAL}
                file.doubtful |= unclear - located - {name for name in unclear if file.find(name) and group}
            for key, variable in data.variables.items():
                name, axes = f"{prefix}{key}", [labels[str(each)] for each in variable.dims]
                if axes[:1] == ["sample"] and (texts := _texts(variable)):
                    file.texts[name] = texts
                    file.labels = texts if key == variable.dims[0] else file.labels
                # A spatial axis of one point says nothing.
                kept = [n > 1 or not spatial([axis]) for axis, n in zip(axes, variable.shape, strict=True)]
                shape = tuple(n for n, keep in zip(variable.shape, kept, strict=True) if keep or not n)
                opened = partial(_variable, opener, group, str(key), kept)
                stored = Stored(shape, variable.dtype, opened, tuple(np.array(axes, object)[kept]))
                if variable.dtype.kind in "fiu" and (key not in data.dims or "scale_factor" in variable.attrs):
                    stored = stored.mapped(partial(_unpacked, _attributes(kind, variable)))
                file.add(name, stored)
                h5arrays.add_unit(file, name, variable.attrs)
                if labels.get(str(key)) == "time":
                    file.coordinates["time"] = name
                elif axes == ["time"] and _is_time(variable):
                    file.coordinates.setdefault("time", name)
            h5arrays.add_numbers(file, data.attrs)
    if file.coordinates.get("time") in file.units:
        file.units["time"] = file.units[file.coordinates["time"]]
    return file


def _is_time(variable: xarray.Variable) -> bool:
    marks = variable.attrs
    return bool(_SINCE.match(str(marks.get("units", "")))) or marks.get("axis") == "T"


def _labels(data: xarray.Dataset, inherited: Mapping[str, str]) -> dict[str, str]:
    """Each dimension's role, or else its name."""
    labels = dict(inherited)
    timed = [str(each.dims[0]) for each in data.variables.values() if each.ndim == 1 and _is_time(each)]
    # A dimension that is named for time comes first: a forecast's reference times have such units too.
    for name in sorted(map(str, data.dims), key=lambda name: dimensions.role(name) is None):
        role = dimensions.role(name) or ("time" if name in timed else None)
        if name not in labels:
            labels[name] = role if role == "channel" or (role and role not in labels.values()) else name
    return labels


def _texts(variable: xarray.Variable) -> list[str]:
    """A text for each sample. NetCDF 3 keeps them as rows of characters."""
    if variable.dtype == "S1" and variable.ndim == 2:
        return [b"".join(row).decode(errors="replace").strip() for row in variable.values]
    return h5arrays.texts(variable.values) if variable.dtype.kind in "OUST" and variable.ndim == 1 else []


def _attributes(kind: str, variable: xarray.Variable) -> dict[str, Any]:
    attributes, code = dict(variable.attrs), variable.dtype.str[1:]
    if kind == "NetCDF":
        attributes.setdefault("_FillValue", _FLOAT_FILL if code in ("f4", "f8") else _DEFAULT_FILLS.get(code, np.nan))
    elif np.all(attributes.get("_FillValue") == 0):  # Zarr's default, which marks nothing as missing
        del attributes["_FillValue"]
    return attributes


def _unpacked(attributes: Mapping[str, Any], stored: np.ndarray) -> np.ndarray:
    """The values that the stored numbers stand for, with NaN for missing ones."""
    missing = np.zeros(stored.shape, bool)
    for mark in (np.ravel(attributes.get(key, [])) for key in ("_FillValue", "missing_value")):
        if mark.dtype.kind in "fiu" and mark.size:
            missing |= np.isin(stored, mark.astype(stored.dtype) if stored.dtype.kind == "f" else mark)
    unsigned = stored.dtype.kind == "i" and str(attributes.get("_Unsigned")).lower() == "true"
    packed = stored.astype(f"u{stored.itemsize}") if unsigned else stored
    scaling = [np.ravel(attributes[key]) for key in ("scale_factor", "add_offset") if key in attributes]
    values = packed.astype(np.result_type(packed, np.float32, *scaling))
    if scaling:
        values *= np.ravel(attributes.get("scale_factor", 1))[0]
        values += np.ravel(attributes.get("add_offset", 0))[0]
    limits = attributes.get("valid_range", [attributes.get("valid_min"), attributes.get("valid_max")])
    for limit, beyond in zip(limits, (np.less, np.greater), strict=False):
        if (limit := np.ravel(limit)[0]) is None or isinstance(limit, str):
            continue
        if limit.dtype.kind == "f":  # beside packed integers, it speaks of the unpacked values
            compared = packed if packed.dtype.kind == "f" else values
            missing |= beyond(compared, limit.astype(compared.dtype))
        else:
            missing |= beyond(packed, limit.astype(packed.dtype) if unsigned else limit)
    return np.where(missing, np.nan, values)


@dataclass
class _Kept:
    """A variable without some of its one-point axes."""

    variable: xarray.Variable
    kept: Sequence[bool]

    def __getitem__(self, index: tuple[slice, ...]) -> np.ndarray:
        parts = iter(index)
        return self.variable[tuple(next(parts) if keep else 0 for keep in self.kept)].values


@contextmanager
def _variable(opener: Opener, group: str, name: str, kept: Sequence[bool]) -> Iterator[_Kept]:
    with opener(group) as data:
        yield _Kept(data.variables[name], kept)
