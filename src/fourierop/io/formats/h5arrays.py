"""The datasets and attributes of an HDF5 group as stored arrays, for the formats that build on HDF5."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from fourierop.io.flags import Axes
from fourierop.io.stored import Contents, Stored


def stored(dataset: h5py.Dataset, axes: Axes | None = None) -> Stored:
    opened = partial(_opened, Path(dataset.file.filename).absolute(), dataset.name)
    return Stored((0,) if dataset.shape is None else dataset.shape, dataset.dtype, opened, axes, outermost=0)


def stacked(parts: Sequence[Stored]) -> Stored:
    """Arrays of one shape as one, with a new first axis."""
    dtype = np.result_type(*{part.dtype for part in parts})
    return Stored((len(parts), *parts[0].shape), dtype, partial(nullcontext, _Stack(parts)), outermost=0)


@dataclass
class _Stack:
    parts: Sequence[Stored]

    def __getitem__(self, index: tuple[slice, ...]) -> np.ndarray:
        blocks = []
        for part in self.parts[index[0]]:
            with part.open() as array:
                blocks.append(array[index[1:]])
        return np.stack(blocks)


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


def add_unit(file: Contents, name: str, attributes: Any) -> None:
    unit = next((texts(attributes[key]) for key in ("units", "unit", "Units", "Unit") if key in attributes), [])
    if len(unit) == 1 and unit[0].strip():
        file.units[name] = unit[0].strip()


def texts(attribute: Any) -> list[str]:
    """An attribute that is a string or a list of them, as text or as bytes."""
    return [text.decode(errors="replace") if isinstance(text, bytes) else str(text) for text in np.ravel(attribute)]
