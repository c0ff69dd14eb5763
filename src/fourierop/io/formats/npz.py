"""NumPy's .npz and .npy files. Only headers are read until an array is asked for, and nothing is unpickled."""

import math
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import IO

import numpy as np

from fourierop.io.formats import own, raw
from fourierop.io.stored import Contents, Stored


def load(path: Path) -> Contents:
    return _archive(path) if path.suffix.lower() == ".npz" else _single(path)


def _header(stream: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype]:
    if np.lib.format.read_magic(stream) == (1, 0):
        return np.lib.format.read_array_header_1_0(stream)
    return np.lib.format.read_array_header_2_0(stream)


def _single(path: Path) -> Contents:
    with path.open("rb") as stream:
        shape, fortran, dtype = _header(stream)
        offset = stream.tell()
    if not dtype.hasobject and path.stat().st_size < offset + math.prod(shape) * dtype.itemsize:
        raise EOFError(f"too few bytes for shape {shape}")
    file = Contents("npy", bare=True)
    stored = raw.stored(path, offset, shape[::-1] if fortran else shape, dtype)
    file.add(path.stem, stored.transposed() if fortran else stored)
    return file


def _archive(path: Path) -> Contents:
    file = Contents("npz")
    with zipfile.ZipFile(path) as archive:
        members = [member for member in archive.namelist() if member.endswith(".npy")]
        for member in members:
            with archive.open(member) as stream:
                shape, _, dtype = _header(stream)
            file.add(member.removesuffix(".npy"), Stored(shape, dtype, partial(_member, path.absolute(), member)))
    if f"{own.KEY}.npy" not in members:
        return file
    with _member(path, f"{own.KEY}.npy") as text:
        return own.apply(file, text.item(), path)


@contextmanager
def _member(path: Path, member: str) -> Iterator[np.ndarray]:
    with zipfile.ZipFile(path) as archive, archive.open(member) as stream:
        yield np.lib.format.read_array(stream, allow_pickle=False)
