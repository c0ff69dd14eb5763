"""The datasets and attributes of an HDF5 group as stored arrays, for the formats that build on HDF5."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from fourierop.io.flags import Axes
from fourierop.io.formats import raw
from fourierop.io.stored import Contents, Stored


def stored(dataset: h5py.Dataset, axes: Axes | None = None) -> Stored:
    path = Path(dataset.file.filename)
    if _is_raw(dataset):  # scattered samples are read several times faster without the HDF5 library
        return raw.stored(path, dataset.id.get_offset(), dataset.shape, dataset.dtype, axes)
    opened = partial(_opened, path.absolute(), dataset.name)
    return Stored((0,) if dataset.shape is None else dataset.shape, dataset.dtype, opened, axes, outermost=0)


def _is_raw(dataset: h5py.Dataset) -> bool:
    """Whether the file holds the values in one piece, exactly as NumPy would."""
    return (
        dataset.dtype.kind == "f"
        and dataset.id.get_type() == h5py.h5t.py_create(dataset.dtype)
        and dataset.id.get_storage_size() > 0
        and dataset.id.get_offset() is not None
    )


@contextmanager
def _opened(path: Path, name: str) -> Iterator[h5py.Dataset]:
    with h5py.File(path, "r") as file:
        yield file[name]


def datasets(group: h5py.Group) -> dict[str, h5py.Dataset]:
    """Every dataset below a group, by its path from there."""
    found: dict[str, h5py.Dataset] = {}
    group.visititems(lambda name, item: found.update({name: item}) if isinstance(item, h5py.Dataset) else None)
    return found


def add_numbers(file: Contents, attributes: Any) -> None:
    """Attributes that are single numbers, which is how many solvers record a run's parameters."""
    for name, value in attributes.items():
        if name not in file.arrays and np.size(value) == 1 and np.asarray(value).dtype.kind in "fiu":
            file.add(name, Stored.of(np.reshape(value, ())))


def texts(attribute: Any) -> list[str]:
    """An attribute that is a string or a list of them, as text or as bytes."""
    return [text.decode() if isinstance(text, bytes) else str(text) for text in np.ravel(attribute)]
