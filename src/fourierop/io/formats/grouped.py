"""HDF5 with one numbered group for each run, such as 0000/data or run_7/u: the groups become the sample axis.

Groups with names such as step_7 are frames.
"""

import re

import h5py
import numpy as np

from fourierop.io.formats import h5arrays, natural_order, numbered
from fourierop.io.stored import Contents, Stored


def _runs(root: h5py.File) -> list[str]:
    names = [name for name in root if re.fullmatch(r"\D*\d+", name) and root.get(name, getclass=True) is h5py.Group]
    return sorted(names, key=natural_order)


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
            file.add(name, h5arrays.stacked([h5arrays.stored(each) for each in found.values()]))
            h5arrays.add_unit(file, name, first.attrs)
    for name, value in root[runs[0]].attrs.items():
        if np.ndim(value) == 0 and name not in file.arrays and all(name in root[run].attrs for run in runs):
            file.add(name, Stored.of([root[run].attrs[name] for run in runs]))
    fields = [name for name, stored in file.arrays.items() if stored.rank > 1]
    for name in sorted(set(root) - set(runs)):
        item = root[name]
        for dataset in h5arrays.datasets(item).values() if isinstance(item, h5py.Group) else [item]:
            file.add(dataset.name[1:], h5arrays.stored(dataset))
            h5arrays.add_unit(file, dataset.name[1:], dataset.attrs)
    if numbered.counts_frames(runs[0]):
        file.format = "HDF5, a group for each frame"
        numbered.as_frames(file, fields, [float(re.sub(r"\D", "", run)) for run in runs])
    else:
        file.labels = runs
    return file
