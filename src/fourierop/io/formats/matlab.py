"""MATLAB's .mat files: v5 (also called v6 and v7) through SciPy, and v7.3, which is HDF5 with every axis reversed.

A struct's member is `data/u`. The entries of a cell array or struct array are stacked along a new first axis.
"""

import math
import warnings
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import scipy.io

from fourierop.io.formats import h5arrays
from fourierop.io.stored import STREAM_INSTEAD, Contents, Stored
from fourierop.memory import require_memory

_NUMERIC = {"double", "single", "logical", *(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64))}
_OBJECT = "a MATLAB object, such as a table or a string: save its numbers as an array, as table2array does"
_SPARSE = "a sparse matrix: save it as a full one"


class _Unusable(str):
    """What a variable holds in place of numbers."""


Value = Stored | str | dict[str, "Value"] | list["Value"]  # numbers, text, a struct, or entries


def load(path: Path) -> Contents:
    if h5py.is_hdf5(path):  # the header's text may name another version, so the bytes decide
        with h5py.File(path, "r") as root:
            file = Contents("MATLAB v7.3")
            variables = {name: _value_73(item) for name, item in root.items() if not name.startswith("#")}
    else:
        file, variables = Contents("MATLAB v5"), _variables_5(path)
    for name, value in variables.items():
        _add(file, name, value)
    return file


def _add(file: Contents, name: str, value: Value) -> None:
    if isinstance(value, Stored):
        file.add(name, value)
    elif isinstance(value, str):
        file.unusable[name] = value if isinstance(value, _Unusable) else "text, not numbers"
    elif isinstance(value, dict):
        for member, each in value.items():
            _add(file, f"{name}/{member}", each)
    elif value and all(type(each) is str for each in value):
        file.texts[name], file.unusable[name] = list(map(str, value)), "text, not numbers"
    else:
        _add(file, name, _stacked(value))


def _stacked(entries: Sequence[Value]) -> Value:
    entries = [_stacked(each) if isinstance(each, list) else each for each in entries]
    structs = [each for each in entries if isinstance(each, dict)]
    if structs and len(structs) == len(entries):
        return {member: [each.get(member, "") for each in structs] for member in structs[0]}
    parts = [_squeezed(each) for each in entries if isinstance(each, Stored)]
    if not parts or len(parts) < len(entries):
        return _Unusable("a cell array or struct array whose entries are not all numbers")
    if odd := next((number for number, part in enumerate(parts) if part.shape != parts[0].shape), None):
        return _Unusable(
            f"entries of unequal shapes: the first is {parts[0].shape}, but number {odd + 1} is {parts[odd].shape}. "
            "Remove any failed run, or save one file for each"
        )
    return h5arrays.stacked(parts)


def _squeezed(stored: Stored) -> Stored:
    """A vector or a number without the axes of length 1 that MATLAB adds."""
    return stored if stored.rank > 1 else Stored.of(np.squeeze(stored.load()))


def _variables_5(path: Path) -> dict[str, Value]:
    size = path.stat().st_size
    with suppress(TypeError):  # which `whosmat` raises for an object
        size = max(size, sum(4 * math.prod(shape) for _, shape, _ in scipy.io.whosmat(path)))
    require_memory(f"Loading {path}", size, STREAM_INSTEAD)
    with warnings.catch_warnings(action="ignore"):  # that several objects share the name None
        saved = scipy.io.loadmat(path)
    variables = {name: _value_5(value) for name, value in saved.items() if not name.startswith("__")}
    if isinstance(unnamed := saved.get("None"), scipy.io.matlab.MatlabOpaque):
        variables[h5arrays.texts(unnamed[0][0])[0]] = variables.pop("None")
    return variables


def _value_5(value: Any) -> Value:
    if not isinstance(value, np.ndarray):
        return _Unusable(_SPARSE)
    if type(value) is not np.ndarray:
        return _Unusable(_OBJECT)
    if value.dtype.names:
        entries: list[Value] = [{n: _value_5(each[n]) for n in value.dtype.names} for each in value.ravel("F")]
        return entries[0] if len(entries) == 1 else entries
    if value.dtype.hasobject:
        return [_value_5(each) for each in value.ravel("F")]
    return "".join(value.ravel()) if value.dtype.kind == "U" else Stored.of(value)


def _value_73(item: h5py.Group | h5py.Dataset) -> Value:
    kind = h5arrays.texts(item.attrs.get("MATLAB_class", "struct" if isinstance(item, h5py.Group) else "double"))[0]
    if "MATLAB_sparse" in item.attrs:
        return _Unusable(_SPARSE)
    if item.attrs.get("MATLAB_empty"):
        return Stored.of(np.zeros((0, 0)))
    if kind not in {*_NUMERIC, "struct", "cell", "char"}:
        return _Unusable(_OBJECT)
    if isinstance(item, h5py.Group):
        return {name: _value_73(member) for name, member in item.items()}
    if h5py.check_ref_dtype(item.dtype):  # a cell array, or one member of a struct array
        return [_value_73(item.file[reference]) for reference in item[()].ravel()]
    if kind == "char":
        return "".join(map(chr, item[()].T.ravel()))
    stored = h5arrays.stored(item).transposed()
    return stored.mapped(lambda z: z["real"] + 1j * z["imag"]) if item.dtype.names else stored
