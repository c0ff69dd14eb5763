"""Save a Dataset as a file that describes itself."""

import io
import json
import zipfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from fourierop.data.dataset import Dataset
from fourierop.data.fields import Field, row_chunks
from fourierop.errors import InputError
from fourierop.files import PathLike, writing
from fourierop.io.formats import own


def write(dataset: Dataset, path: PathLike) -> None:
    """Write `dataset` to a .npz, .h5 or .hdf5 file, which `read` takes with no further arguments.

    Arrays keep their plain names, with the times as "t", so NumPy and h5py open the file too.
    """
    arrays, description = own.describe(dataset)
    write_arrays(path, arrays, {own.KEY: json.dumps(description, default=_plain)})


def write_arrays(path: PathLike, arrays: Mapping[str, Field], texts: Mapping[str, str] | None = None) -> None:
    """Write a .npz or HDF5 file, whole or not at all."""
    require_format(path)
    writer = _write_npz if Path(path).suffix.lower() == ".npz" else _write_hdf5
    with writing(path) as scratch:
        writer(scratch, arrays, texts or {})


def require_format(path: PathLike) -> None:
    if Path(path).suffix.lower() not in (".npz", ".h5", ".hdf5"):
        raise InputError(f"Cannot tell how to write {path}: end its name in .npz, .h5 or .hdf5.")


def _plain(value: Any) -> Any:
    return np.asarray(value, np.float64).tolist()


def _blocks(field: Field) -> Iterator[tuple[slice | tuple[()], np.ndarray]]:
    """A field in pieces, so that a streamed one is never held whole."""
    if not field.shape:
        yield (), field[()]
        return
    for rows in row_chunks(field):
        yield slice(rows[0], rows[-1] + 1), field[rows]


def _write_npz(path: Path, arrays: Mapping[str, Field], texts: Mapping[str, str]) -> None:
    """Not `numpy.savez`, which holds each array whole and refuses some names, such as "file"."""
    with zipfile.ZipFile(path, "w") as archive:
        for name, field in {**arrays, **{name: np.array(text) for name, text in texts.items()}}.items():
            header = {"descr": np.lib.format.dtype_to_descr(field.dtype), "fortran_order": False, "shape": field.shape}
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array_header_1_0(member, header)
                for _, block in _blocks(field):
                    member.write(block.tobytes())


def _write_hdf5(path: Path, arrays: Mapping[str, Field], texts: Mapping[str, str]) -> None:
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
