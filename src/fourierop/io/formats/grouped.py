"""HDF5 with one numbered group for each run, such as 0000/data or run_7/u: the groups become the sample axis."""

import re
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial

import h5py
import numpy as np

from fourierop.io.formats import h5arrays, natural_order
from fourierop.io.stored import Contents, Stored


def _runs(root: h5py.File) -> list[str]:
    numbered = [name for name in root if re.fullmatch(r"\D*\d+", name) and root.get(name, getclass=True) is h5py.Group]
    return sorted(numbered, key=natural_order)


def recognises(root: h5py.File) -> bool:
    return len({name.rstrip("0123456789") for name in _runs(root)}) == 1


def load(root: h5py.File) -> Contents:
    runs = _runs(root)
    file = Contents("HDF5, a group for each run")
    for name, first in h5arrays.datasets(root[runs[0]]).items():
        found = {f"{run}/{name}": root.get(f"{run}/{name}") for run in runs}
        if odd := next((path for path, each in found.items() if getattr(each, "shape", ...) != first.shape), None):
            file.unusable[name] = f"arrays of unequal shapes: {runs[0]}/{name} is {first.shape}, but {odd} is not"
        else:
            parts = [h5arrays.stored(each) for each in found.values()]
            dtype = np.result_type(*{part.dtype for part in parts})
            opened = partial(nullcontext, _Stack(parts))
            file.add(name, Stored((len(runs), *parts[0].shape), dtype, opened, outermost=0))
    for name, value in root[runs[0]].attrs.items():
        if np.ndim(value) == 0 and name not in file.arrays and all(name in root[run].attrs for run in runs):
            file.add(name, Stored.of([root[run].attrs[name] for run in runs]))
    for name in sorted(set(root) - set(runs)):
        item = root[name]
        for dataset in h5arrays.datasets(item).values() if isinstance(item, h5py.Group) else [item]:
            file.add(dataset.name[1:], h5arrays.stored(dataset))
    return file


@dataclass
class _Stack:
    runs: list[Stored]

    def __getitem__(self, index: tuple[slice, ...]) -> np.ndarray:
        blocks = []
        for run in self.runs[index[0]]:
            with run.open() as array:
                blocks.append(array[index[1:]])
        return np.stack(blocks)
