"""PDEArena's HDF5 layout: one group, named for its split, with coordinates and parameters for each sample."""

import h5py

from fourierop.io.formats import h5arrays
from fourierop.io.stored import Contents

_STEPS = ("dt", "dx", "dy", "dz")  # they repeat what the coordinates say


def recognises(root: h5py.File) -> bool:
    return len(root) == 1 and any(f"{split}/t" in root and f"{split}/x" in root for split in ("train", "valid", "test"))


def load(root: h5py.File) -> Contents:
    arrays = h5arrays.datasets(root[next(iter(root))])
    space = tuple(name for name in "xyz" if name in arrays)
    shape = (*arrays["t"].shape, *(arrays[name].shape[-1] for name in space))
    file = Contents("PDEArena", declared={"trajectory": [], "params": []})
    for name, dataset in arrays.items():
        evolves = arrays["t"].ndim == 2 and dataset.shape == shape
        file.add(name, h5arrays.stored(dataset, ("sample", "time", *space) if evolves else None))
        if evolves:
            file.declared["trajectory"].append(name)
        elif arrays["t"].ndim == 2 and dataset.shape == shape[:1] and name not in _STEPS:
            file.declared["params"].append(name)
    return file
