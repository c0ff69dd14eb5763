"""MATLAB's .mat files: v5 (also called v6 and v7) through SciPy, and v7.3, which is HDF5 with every axis reversed."""

import math
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import scipy.io

from fourierop.io.formats import h5arrays
from fourierop.io.stored import STREAM_INSTEAD, Contents, Stored
from fourierop.memory import require_memory

_NOT_A_MATRIX = "a cell array, text or a sparse matrix: save it as a full numeric array"


def load(path: Path) -> Contents:
    # The header's text may name another version, so the bytes decide.
    return _version_73(path) if h5py.is_hdf5(path) else _version_5(path)


def _version_5(path: Path) -> Contents:
    require_memory(
        f"Loading {path}", sum(4 * math.prod(shape) for _, shape, _ in scipy.io.whosmat(path)), STREAM_INSTEAD
    )
    file = Contents("MATLAB v5")
    for name, value in scipy.io.loadmat(path).items():
        if not name.startswith("__"):
            _add(file, name, value)
    return file


def _add(file: Contents, name: str, value: Any) -> None:
    if isinstance(value, np.ndarray) and value.dtype.names and value.size == 1:  # a struct
        for member in value.dtype.names:
            _add(file, f"{name}/{member}", value[member].item())
    elif isinstance(value, np.ndarray) and value.dtype.kind in "fiubc":
        file.add(name, Stored.of(value))
    else:
        file.unusable[name] = _NOT_A_MATRIX


def _version_73(path: Path) -> Contents:
    file = Contents("MATLAB v7.3")
    with h5py.File(path, "r") as root:
        for name, dataset in h5arrays.datasets(root).items():
            if name.startswith("#"):  # the members of cell arrays
                continue
            kind = h5arrays.texts(dataset.attrs.get("MATLAB_class", "double"))[0]
            if kind in ("char", "cell", "string") or "MATLAB_sparse" in dataset.parent.attrs:
                file.unusable[name] = _NOT_A_MATRIX
            elif dataset.attrs.get("MATLAB_empty"):
                file.unusable[name] = "no values"
            else:
                stored = h5arrays.stored(dataset).transposed()
                file.add(name, stored.mapped(lambda z: z["real"] + 1j * z["imag"]) if dataset.dtype.names else stored)
    return file
