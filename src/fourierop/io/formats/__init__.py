"""One module for each file format. Each has `load(path) -> Contents`, and is imported only when it is needed."""

import glob
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

from fourierop.errors import InputError
from fourierop.files import PathLike
from fourierop.io.stored import Contents, Stored

Paths = PathLike | Sequence[PathLike]

_SUFFIXES = {
    "npz": (".npz", ".npy"),
    "pt": (".pt", ".pth"),
    "matlab": (".mat",),
    "hdf5": (".h5", ".hdf5", ".hdf", ".he5"),
    "netcdf": (".nc", ".nc4", ".cdf"),
    "tables": (".csv", ".tsv", ".txt", ".dat"),
}
_MODULES = {suffix: module for module, suffixes in _SUFFIXES.items() for suffix in suffixes}


def open_files(paths: Paths, space: Sequence[str] = ()) -> list[Contents]:
    """Open paths, patterns and NAME=PATH alike. `space` names columns of tables that hold coordinates."""
    files = []
    for given in listed(paths):
        name, pattern = given.split("=", 1) if "=" in given and not _matches(given) else ("", given)
        if not (matches := _matches(pattern)):
            raise InputError(f"There is no file {given}.")
        for path in matches:
            file = _open(Path(path), space)
            if name and len(file.arrays) != 1:
                raise InputError(f"{name}= names a file's only array, but {path} holds {', '.join(file.arrays)}.")
            if name:
                file.arrays, file.bare = {name: next(iter(file.arrays.values()))}, False
            files += file.sections or [file]
    return files


def listed(paths: Paths) -> list[str]:
    return [os.fspath(path) for path in ([paths] if isinstance(paths, str | os.PathLike) else paths)]


def natural_order(text: str) -> list[Any]:
    """A sort key that puts run2 before run10."""
    return [int(part) if i % 2 else part for i, part in enumerate(re.split(r"(\d+)", text))]


def _matches(pattern: str) -> list[str]:
    return [pattern] if os.path.exists(pattern) else sorted(glob.glob(pattern), key=natural_order)


def _open(path: Path, space: Sequence[str]) -> Contents:
    if path.is_dir():
        raise InputError(f"{path} is a folder. Name the files in it, as in {path / '*.npz'}.")
    module = _MODULES.get(path.suffix.lower())
    with _readable(path):
        with path.open("rb") as stream:
            start = stream.read(2)
        if not start:
            raise InputError(f"{path} is empty. Export or copy it again.")
        if path.suffix in (".pkl", ".pickle") or (module != "pt" and re.fullmatch(rb"\x80[\x02-\x05]", start)):
            raise InputError(f"{path} is a pickle, which can run code and is never loaded. Save it with numpy.savez.")
        if module is None:
            raise InputError(f"Cannot tell the format of {path}: its name must end in one of {', '.join(_MODULES)}.")
        load = import_module(f"{__name__}.{module}").load
        file: Contents = load(path, space) if module == "tables" else load(path)
    if not file.arrays:
        reasons = "".join(f" {name!r} holds {what}." for name, what in list(file.unusable.items())[:3])
        raise InputError(f"{path} holds no arrays of numbers.{reasons}")
    for each in (file, *file.sections):
        each.path = str(path)
        each.arrays = {name: replace(s, open=partial(_guarded, path, s)) for name, s in each.arrays.items()}
    return file


@contextmanager
def _guarded(path: Path, stored: Stored) -> Iterator[Any]:
    with _readable(path), stored.open() as array:
        yield array


@contextmanager
def _readable(path: Path) -> Iterator[None]:
    try:
        yield
    except (InputError, MemoryError):
        raise
    except PermissionError as error:
        raise InputError(f"Cannot read {path}: permission denied.") from error
    except Exception as error:  # on damaged bytes, the libraries raise every kind
        cause = (str(error).strip().splitlines() or [type(error).__name__])[0].split(". ")[0][:150]
        raise InputError(
            f"Cannot read {path}: it is cut short, damaged or not a {path.suffix} file ({cause}). "
            "Export or copy it again."
        ) from error
