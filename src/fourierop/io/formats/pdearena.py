"""PDEArena's HDF5 layout: one group, named for its split, with coordinates and parameters for each sample."""

import h5py
import numpy as np

from fourierop.io.formats import h5arrays
from fourierop.io.stored import Contents

_SPLITS = ("train", "valid", "test")
_MAXWELL = ("d_field", "h_field")  # it has neither coordinates nor times


def recognises(root: h5py.File) -> bool:
    marks = (("t", "x"), _MAXWELL)
    return len(root) == 1 and any(all(f"{split}/{n}" in root for n in names) for split in _SPLITS for names in marks)


def load(root: h5py.File) -> Contents:
    arrays = h5arrays.datasets(root[next(iter(root))])
    file = Contents("PDEArena", declared={"trajectory": [], "params": []})
    if "t" not in arrays:
        file.declared["trajectory"] = list(_MAXWELL)
        for name, dataset in arrays.items():
            axes = ("sample", "time", "x", "y", "z", "channel")
            file.add(name, h5arrays.stored(dataset, axes if dataset.ndim == len(axes) else None))
        return file
    space = tuple(name for name in "xyz" if name in arrays)
    shape = (*arrays["t"].shape, *(arrays[name].shape[-1] for name in space))
    # Kuramoto-Sivashinsky's runs differ in their length. They then share the unit interval, and `dx` is a parameter.
    stretched = [name for name in space if f"d{name}" in arrays and np.ptp(arrays[f"d{name}"][()]) > 0]
    repeated = {"dt", *(f"d{name}" for name in "xyz" if name not in stretched)}  # the coordinates say the same
    for name, dataset in arrays.items():
        evolves = arrays["t"].ndim == 2 and dataset.shape == shape
        if name not in stretched:
            file.add(name, h5arrays.stored(dataset, ("sample", "time", *space) if evolves else None))
        if evolves:
            file.declared["trajectory"].append(name)
        elif arrays["t"].ndim == 2 and dataset.shape == shape[:1] and name not in repeated:
            file.declared["params"].append(name)
    return file
