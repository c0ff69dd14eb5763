"""Files of named arrays: .npz, HDF5 and NetCDF."""

import io
import json
import zipfile
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from fourierop.data.fields import Field, row_chunks
from fourierop.errors import InputError
from fourierop.io.formats import own
from fourierop.io.writers import Files
from fourierop.io.writers.runs import Runs


def files(runs: Runs, path: Path) -> Files:
    netcdf = path.suffix.lower() == ".nc"
    sections, description = own.describe(runs.real() if netcdf else runs)
    texts = {own.KEY: json.dumps(description, default=_plain)} if description else {}
    if netcdf:
        if name := next((name for each in sections.values() for name in each.arrays if "/" in name), None):
            raise InputError(f"NetCDF takes no '/' in a name such as {name!r}. Write .h5 or .npz, or rename it.")
        return [(path, partial(write_netcdf, sections=sections, texts=texts))]
    arrays = {prefix + name: values for prefix, each in sections.items() for name, values in each.arrays.items()}
    return [(path, partial(write_npz if path.suffix.lower() == ".npz" else write_hdf5, arrays=arrays, texts=texts))]


def _plain(value: Any) -> Any:
    return np.asarray(value, np.float64).tolist()


def _blocks(field: Field) -> Iterator[tuple[slice | tuple[()], np.ndarray]]:
    """A field in pieces, so that a streamed one is never held whole."""
    if not field.shape:
        yield (), field[()]
        return
    for rows in row_chunks(field):
        yield slice(rows[0], rows[-1] + 1), field[rows]


def write_npz(path: Path, arrays: Mapping[str, Field], texts: Mapping[str, str]) -> None:
    """Not `numpy.savez`, which holds each array whole and refuses some names, such as "file"."""
    with zipfile.ZipFile(path, "w") as archive:
        for name, field in {**arrays, **{name: np.array(text) for name, text in texts.items()}}.items():
            header = {"descr": np.lib.format.dtype_to_descr(field.dtype), "fortran_order": False, "shape": field.shape}
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array_header_1_0(member, header)
                for _, block in _blocks(field):
                    member.write(block.tobytes())


def write_hdf5(path: Path, arrays: Mapping[str, Field], texts: Mapping[str, str]) -> None:
    import h5py

    with _DeferredErrors(path, "w+") as stream:
        with h5py.File(stream, "w") as file:
            for name, field in arrays.items():
                array = file.create_dataset(name, field.shape, field.dtype)
                for rows, block in _blocks(field):
                    array[rows] = block
                    stream.raise_error()
            file.attrs.update(texts)
        stream.raise_error()


def write_netcdf(path: Path, sections: Mapping[str, own.Section], texts: Mapping[str, str]) -> None:
    """Each section is a group. Not through xarray, which would hold each array whole."""
    import h5netcdf
    import h5py

    with _DeferredErrors(path, "w+") as stream:
        with h5netcdf.File(stream, "w") as file:
            for prefix, section in sections.items():
                group = file.create_group(prefix.rstrip("/")) if prefix else file
                for name, field in section.arrays.items():
                    dimensions = section.dimensions(name)
                    for dimension, size in zip(dimensions, field.shape, strict=True):
                        if dimension not in group.dimensions:
                            group.dimensions[dimension] = size
                    variable = group.create_variable(name, dimensions, "i1" if field.dtype == bool else field.dtype)
                    variable.attrs.update(section.attributes(name))
                    for rows, block in _blocks(field):
                        variable[rows] = block
                        stream.raise_error()
                if section.runs.labels and "sample" not in section.arrays:
                    labels = np.array(section.runs.labels, object)
                    group.create_variable("sample", ("sample",), h5py.string_dtype(), data=labels)
            file.attrs.update(texts)
        stream.raise_error()


class _DeferredErrors(io.FileIO):
    """Hides failed writes from HDF5, which could then not close the file, and would crash the process at its exit."""

    error: OSError | None = None

    def write(self, content: Any) -> int:
        left = whole = memoryview(content).cast("B")
        try:
            while left and not self.error:
                left = left[super().write(left) :]
        except OSError as error:
            self.error = error
        return len(whole)

    def truncate(self, size: int | None = None) -> int:
        try:
            return super().truncate(size)
        except OSError as error:
            self.error = self.error or error
            return size or 0

    def raise_error(self) -> None:
        if self.error:
            raise self.error
