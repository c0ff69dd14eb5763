"""The one writer, of data sets and of a model's answers. The file's suffix chooses the format."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from importlib import import_module
from pathlib import Path

import numpy as np

from fourierop.data.dataset import Dataset
from fourierop.data.fields import Field
from fourierop.errors import InputError
from fourierop.extras import require_extra
from fourierop.files import PathLike, writing
from fourierop.io.writers import Files, safe_name
from fourierop.io.writers.arrays import write_hdf5, write_npz
from fourierop.io.writers.runs import Array, Probes, Runs

SAMPLE = "{sample}"
_SUFFIXES = {
    "arrays": (".npz", ".h5", ".hdf5", ".nc"),
    "tables": (".csv", ".xlsx"),
    "vtk": (".vtu", ".vti", ".vtr", ".pvd"),
}
_MODULES = {suffix: module for module, suffixes in _SUFFIXES.items() for suffix in suffixes}


def write(dataset: Dataset, path: PathLike) -> None:
    """Write `dataset` in the format of the suffix. A `{sample}` in the path gives each run a file, named by its label.

    `read` takes a .npz, HDF5 or NetCDF file with no further arguments. Its arrays keep their plain names, with the
    times as "t", so other programs open it too. CSV, .xlsx and VTK hold values, coordinates and units, but no roles.
    """
    write_files(planned(Runs.of(dataset), path))


def write_arrays(path: PathLike, arrays: Mapping[str, Field]) -> None:
    """Write bare arrays to a .npz or HDF5 file, whole or not at all."""
    with writing(path) as scratch:
        (write_npz if Path(path).suffix.lower() == ".npz" else write_hdf5)(scratch, arrays, {})


def write_table(
    path: PathLike, columns: Mapping[str, np.ndarray], labels: Sequence[str], units: Mapping[str, str]
) -> None:
    """Write numbers and texts, one of each for each run."""
    require_table(path)
    arrays = {
        name: Array([np.array(each, values.dtype) for each in values], ("sample",)) for name, values in columns.items()
    }
    nowhere = Probes(np.empty((0, 0)), ())
    write_files(planned(Runs([nowhere] * len(labels), arrays, labels=labels, units=units), path))


def require_table(path: PathLike) -> None:
    if Path(path).suffix.lower() not in _SUFFIXES["tables"]:
        raise InputError(f"{path} will hold a table: end its name in {' or '.join(_SUFFIXES['tables'])}.")
    require_format(path)


def require_format(path: PathLike) -> str:
    """The module that writes it."""
    if (suffix := Path(path).suffix.lower()) not in _MODULES:
        raise InputError(f"Cannot tell how to write {path}: end its name in one of {', '.join(_MODULES)}.")
    if _MODULES[suffix] == "vtk":
        require_extra("vtk", f"Writing {path}", "pyvista")
    if suffix == ".xlsx":
        require_extra("excel", f"Writing {path}", "openpyxl")
    return _MODULES[suffix]


def planned(runs: Runs, path: PathLike) -> Files:
    """All the files that stand for these runs. Whatever cannot be written is refused here, before any is."""
    module, pattern, path = require_format(path), os.fspath(path), Path(path)
    files = import_module(f"fourierop.io.writers.{module}").files
    numbers = {name: array for name, array in runs.arrays.items() if not array.space}
    fields = {name: array for name, array in runs.arrays.items() if array.space}
    if SAMPLE not in pattern:
        found: Files = files(runs, path)
        owners = ["two tables"] * len(found)
    else:
        # Each run's numbers would be a CSV file of one row; they go into the table of runs instead.
        apart = path.suffix.lower() == ".csv" and bool(fields)
        each_run, found, owners = replace(runs, arrays=fields) if apart else runs, [], []
        for number in range(len(runs)):
            label = runs.label(number)
            one = replace(each_run.taken([number]), labels=[label])
            found += files(one, Path(pattern.replace(SAMPLE, safe_name(label))))
            owners += [f"run {label!r}"] * (len(found) - len(owners))
        if numbers and (apart or module == "vtk"):
            first = next(each for each in reversed([path, *path.parents]) if SAMPLE in each.name)
            start = first.name.partition(SAMPLE)[0]
            table = first.with_name(f"{start}runs.csv" if not start else f"runs_of_{start.rstrip('_-. ')}.csv")
            found += planned(replace(runs, arrays=numbers, mask=None), table)
            owners += ["the table of runs"] * (len(found) - len(owners))
    taken: dict[str, str] = {}
    for (file, _), owner in zip(found, owners, strict=True):
        if (key := str(file).casefold()) in taken:  # some file systems ignore case
            raise InputError(
                f"{file} would be written for {taken[key]} and for {owner}. Give them names that differ in their "
                "letters or digits, or write one .npz, .h5 or .nc file."
            )
        taken[key] = owner
    return found


def write_files(files: Files) -> None:
    """Each is written whole or not at all."""
    for path, content in files:
        with writing(path) as scratch:
            content(scratch)
