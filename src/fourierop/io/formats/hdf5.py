"""HDF5 files: the layouts of known projects, or else every dataset under its path."""

from pathlib import Path

import h5py

from fourierop.io.formats import fenics, grouped, h5arrays, numbered, own, pdearena, pdebench, well
from fourierop.io.stored import Contents


def load(path: Path) -> Contents:
    with h5py.File(path, "r") as root:
        if own.KEY in root.attrs:
            return own.apply(_plain(root), root.attrs[own.KEY], path)
        if well.recognises(root):
            return well.load(root)
        if pdearena.recognises(root):
            return pdearena.load(root)
        if fenics.recognises(root):
            return fenics.load(root, path)
        file = grouped.load(root) if grouped.recognises(root) else numbered.gathered(_plain(root), root)
        h5arrays.add_numbers(file, root.attrs)
        return pdebench.labelled(file, root)


def _plain(root: h5py.File) -> Contents:
    file = Contents("HDF5")
    for name, dataset in h5arrays.datasets(root).items():
        file.add(name, h5arrays.stored(dataset))
        h5arrays.add_unit(file, name, dataset.attrs)
    return file
