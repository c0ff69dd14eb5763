"""The HDF5 half of an XDMF file from FEniCS: a mesh, and a numbered dataset for each frame."""

import warnings
from dataclasses import replace
from pathlib import Path

import h5py
import numpy as np

from fourierop.errors import InputError
from fourierop.io.formats import h5arrays, numbered, vtk
from fourierop.io.stored import Contents, Stored
from fourierop.mesh.mesh import Mesh

_HOMES = ("Mesh/0/mesh", "Mesh/mesh", "Mesh/Grid")


def recognises(root: h5py.File) -> bool:
    return any(f"{home}/geometry" in root and f"{home}/topology" in root for home in _HOMES)


def load(root: h5py.File, path: Path) -> Contents:
    if path.with_suffix(".xdmf").exists():  # which has the fields' names and times
        return vtk.load(path.with_suffix(".xdmf"))
    home = root[next(home for home in _HOMES if f"{home}/geometry" in root)]
    points, cells = home["geometry"][()], home["topology"][()]
    file = Contents("FEniCS HDF5")
    try:
        file.mesh = Mesh(points, cells, name=str(path))
    except InputError as error:  # only the XDMF half names the cells' type
        warnings.warn(f"{error} Its nodes are read as a cloud of points.", stacklevel=2)
        file.mesh = Mesh(points, name=str(path))
    places = {len(cells): "cell"} if not file.mesh.cloud else {}
    places[len(points)] = "point"
    # DOLFINx names a frame for its time, with an underscore for the decimal point.
    datasets = {
        "{}/{}".format(name.rpartition("/")[0], name.rpartition("/")[2].replace("_", ".")): dataset
        for name, dataset in h5arrays.datasets(root).items()
        if not name.startswith("Mesh")
    }
    for stem, members in numbered.families(datasets).items():
        name, parts = stem.removeprefix("Function/"), [h5arrays.stored(datasets[each]) for each in members]
        shape = parts[0].shape
        if any(part.shape != shape for part in parts) or not shape or shape[0] not in places:
            file.unusable[name] = "several fields, or ones on another mesh: keep the .xdmf file beside it"
            continue
        axes = (places[shape[0]], "channel")[: len(shape)]
        if len(parts) == 1:
            file.add(name, replace(parts[0], axes=axes))
        else:
            file.add(name, replace(h5arrays.stacked(parts), axes=("time", *axes)))
            file.add("time", Stored.of(np.array(list(members.values())), ("time",)))
            file.declared.setdefault("trajectory", []).append(name)
    return file
