"""One module for each file format. Each has `load(path) -> Contents`, and is imported only when it is needed."""

import os
import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

from fourierop.errors import InputError
from fourierop.files import PathLike
from fourierop.io import flags, patterns
from fourierop.io.patterns import natural_order as natural_order
from fourierop.io.selection import listing
from fourierop.io.stored import Contents, Hints, Stored

Paths = PathLike | Sequence[PathLike]

_SUFFIXES = {
    "npz": (".npz", ".npy"),
    "pt": (".pt", ".pth"),
    "matlab": (".mat",),
    "hdf5": (".h5", ".hdf5", ".hdf", ".he5"),
    "netcdf": (".nc", ".nc4", ".cdf"),
    "zarr": (".zarr",),
    "gmsh": (".msh",),
    "vtk": (
        *(".vtk", ".vtu", ".vtp", ".vti", ".vtr", ".vts", ".vtm", ".vtmb", ".vtkhdf", ".pvd", ".series"),
        *(".pvtk", ".pvtu", ".pvtp", ".pvti", ".pvtr", ".pvts", ".xdmf", ".xmf", ".case", ".encas"),
        *(".e", ".exo", ".ex2", ".exii", ".foam", ".openfoam"),
    ),
    "text": (".csv", ".tsv", ".txt", ".dat", ".xlsx", ".xlsm", ".tec", ".plt", ".tp", ".rpt", ".xy", ".raw"),
}
_MODULES = {suffix: module for module, suffixes in _SUFFIXES.items() for suffix in suffixes}


def open_files(
    paths: Paths,
    space: Sequence[str] = (),
    rename: Any = None,
    follow: bool = True,
    columns: Any = None,
    params: Collection[str] = (),
) -> list[Contents]:
    """Open paths, patterns and NAME=PATH alike. `space` names columns of tables that hold coordinates.

    `columns` names those of tables that have no header, and `params` those that are parameters.
    With `follow`, the files that a table's column names are opened too, unless they are among the others.
    """
    files, names = [], flags.renames(rename)
    hints = Hints(space, flags.columns(columns), params, names)
    for given in listed(paths):
        name, pattern = given.split("=", 1) if "=" in given and not patterns.matches(given) else ("", given)
        if not (matches := patterns.matches(pattern)):
            raise InputError(f"There is no file {given}.")
        for path, captured in matches.items():
            file = _open(Path(path), hints)
            if name and len(file.arrays) != 1:
                raise InputError(f"{name}= names a file's only array, but {path} holds {', '.join(file.arrays)}.")
            if name:
                file.rename({next(iter(file.arrays)): name})
                file.bare = False
            for each in file.sections or [file]:
                each.captured = captured
                for key in captured.keys() - {"sample", "time"} - each.arrays.keys():
                    each.add(key, Stored.of(float(captured[key])))
                files.append(each)
    given_names = {Path(file.path).name for file in files}
    for named in [path for table in files for path in _named_in(table, given_names)] if follow else ():
        file = _open(named, hints)
        files += file.sections or [file]
    if absent := [name for name in names if not any(file.find(name) or name in file.texts for file in files)]:
        raise flags.BadOption(f"--rename names {absent[0]!r}, which is not in {listing(files)}.")
    for file in files if names else ():
        found = {name: file.find(name) for name in names}
        file.rename(names | {key: names[n] for n, s in found.items() for key, each in file.arrays.items() if each is s})
    # A field may be uniform in one file, as a first frame often is.
    for name in {name for file in files for name in file.forms}:
        axes = [*{axis for file in files if (stored := file.find(name)) for axis in stored.axes or ()}]
        for file in files:
            file.widen(name, bool(flags.spatial(axes)), "time" in axes)
    return files


def listed(paths: Paths) -> list[str]:
    return [os.fspath(path) for path in ([paths] if isinstance(paths, str | os.PathLike) else paths)]


def _named_in(table: Contents, given: Collection[str]) -> Iterator[Path]:
    """The files beside a table that its columns name. A plan whose runs are all unsolved has none."""
    for column, texts in table.texts.items():
        folder = Path(table.path).parent
        paths = [folder / text.strip().replace("\\", "/") for text in texts]
        if not any((path.suffix.lower() in _MODULES and path.exists()) or (path / "system").is_dir() for path in paths):
            continue
        if any(path.name in given for path in paths):
            continue
        if missing := [row for row, path in enumerate(paths) if not (texts[row].strip() and path.exists())]:
            shown = ", ".join(f"{texts[row] or 'nothing'} (row {row + 1})" for row in missing[:5])
            raise InputError(
                f"The column {column!r} of {table.path} names {len(missing)} missing file(s): {shown}. "
                "Add them, or remove their rows."
            )
        table.texts[column] = [str(path) for path in paths]
        yield from dict.fromkeys(paths)


def _module(path: Path) -> str | None:
    """A folder is known by what it holds, and a file by its suffix."""
    if not path.is_dir():
        return _MODULES.get(path.suffix.lower()) or ("text" if _is_probes(path) else None)
    if path.suffix.lower() == ".zarr" or any((path / name).exists() for name in ("zarr.json", ".zgroup", ".zarray")):
        return "zarr"
    if (path / "system" / "controlDict").exists() or (path / "constant" / "polyMesh").is_dir():
        return "vtk"
    raise InputError(f"{path} is a folder. Name the files in it, as in {path / '*.npz'}.")


def _is_probes(path: Path) -> bool:
    """OpenFOAM names such a file after its field, as in p or alpha.water."""
    with _readable(path), path.open(encoding="utf-8-sig", errors="replace") as stream:
        return bool(import_module(f"{__name__}.text.openfoam").recognises(stream.read(16384), path))


def _open(path: Path, hints: Hints) -> Contents:
    module = _module(path)
    with _readable(path):
        if path.is_file() and path.suffix.lower() not in (".foam", ".openfoam"):  # which only mark a case's folder
            with path.open("rb") as stream:
                start = stream.read(2)
            if not start:
                raise InputError(f"{path} is empty. Export or copy it again.")
            if path.suffix in (".pkl", ".pickle") or (module != "pt" and re.fullmatch(rb"\x80[\x02-\x05]", start)):
                raise InputError(
                    f"{path} is a pickle, which can run code and is never loaded. Save it with numpy.savez."
                )
        if module is None:
            raise InputError(f"Cannot tell the format of {path}: its name must end in one of {', '.join(_MODULES)}.")
        load = import_module(f"{__name__}.{module}").load
        file: Contents = load(path, hints) if module == "text" else load(path)
    if not file.arrays and not file.texts and file.mesh is None:
        reasons = "".join(f" {name!r} holds {what}." for name, what in list(file.unusable.items())[:3])
        raise InputError(f"{path} holds no arrays of numbers.{reasons}")
    for each in (file, *file.sections):
        each.path = str(path)
        for arrays in (each.arrays, each.unlisted):
            arrays |= {name: replace(s, open=partial(_guarded, path, s)) for name, s in arrays.items()}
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
