"""OpenFOAM's probes, and its sampled sets in the raw format. A file's name says which fields it holds."""

import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import numpy as np

from fourierop.errors import InputError
from fourierop.io.formats.text import headings
from fourierop.io.formats.text.solvers import Text, add_times, at_points, join_components
from fourierop.io.stored import Contents, Stored

_PROBE = re.compile(r"(?m)^[ \t]*#\s*Probe\s+(\d+)\s+\(([^()\n]*)\)")
_OLD_PROBES = re.compile(r"(?m)^#\s*x\s(.*)\s+#\s*y\s(.*)\s+#\s*z\s(.*)\s+#\s*Time")
_NOT_FOUND = -1e37  # OpenFOAM writes its lowest number for a probe outside the mesh
_SCALARS = "p p_rgh T k epsilon omega nut nuTilda alphat rho mu nu h e Ma Co Q yPlus magU pMean TMean pPrime2Mean"
_COMPONENTS = {
    **dict.fromkeys(_SCALARS.split(), 1),
    **dict.fromkeys(["U", "UMean", "Urel", "D", "vorticity", "wallShearStress", "grad(p)", "grad(T)"], 3),
    **dict.fromkeys(["R", "UPrime2Mean", "turbulenceProperties:R"], 6),
    "grad(U)": 9,
}
_SIZES = (1, 3, 6, 9)

Columns = list[tuple[str, int]]  # each field with its number of components


def recognises(head: str, path: Path) -> bool:
    if _PROBE.search(head) or _OLD_PROBES.search(head):
        return True
    return path.suffix.lower() == ".xy" and re.match(r"(?:\s*#.*)*\s*[-+]?\.?\d", head) is not None


def load(path: Path) -> Contents:
    data = Text.of(path)
    with path.open(encoding="utf-8-sig", errors="replace") as stream:
        comments = "".join(islice(stream, len(data.text) - len(data.text.lstrip())))
    if _PROBE.search(comments) or _OLD_PROBES.search(comments):
        return _probes(data, comments)
    return _set(data, comments)


def _probes(data: Text, comments: str) -> Contents:
    path = data.path
    if old := _OLD_PROBES.search(comments):
        places = Text(path, "\n".join(old.groups())).rows().T
    else:
        numbers, texts = zip(*_PROBE.findall(comments), strict=True)
        places = Text(path, "\n".join(texts)).rows(3)
        # Probes outside the mesh may have no column.
        if listed := re.search(r"(?m)^#\s*(?:Probe|Time)((?:[ \t]+\d+)+)\s*$", comments):
            places = places[np.isin(numbers, listed[1].split())]
    first = re.search(r"\(([^()]*)\)", data.text)
    size = len(first[1].split()) if first else 1
    rows = Text(path, data.text.replace("(", " ").replace(")", " ")).rows(1 + size * len(places))
    # A run that was restarted repeats some times, and its later values stand.
    rows = rows[::-1][np.unique(rows[::-1, 0], return_index=True)[1]]
    values = rows[:, 1:].reshape(len(rows), len(places), size)
    inside = ~(values <= _NOT_FOUND).all((0, 2))
    if not inside.any():
        raise InputError(f"All the probes of {path} lie outside the mesh. Check their probeLocations.")
    values, places = np.where(values <= _NOT_FOUND, np.nan, values)[:, inside], places[inside]
    name = path.stem if path.suffix.lower() in (".txt", ".dat", ".csv", ".tsv", ".xy") else path.name
    values = values[..., 0] if size == 1 else values
    if len(places) > 1:
        return at_points("OpenFOAM probes", dict(zip("xyz", places.T, strict=True)), {name: values}, rows[:, 0])
    file = Contents("OpenFOAM probes")
    file.add(name, Stored.of(values[:, 0], ("time", "channel")[: values.ndim - 1]))
    add_times(file, rows[:, 0])
    return file


def _set(data: Text, comments: str) -> Contents:
    rows = data.rows()
    named = [line.strip("# \t").split() for line in comments.split("\n")]
    named = [names for names in named if len(names) == rows.shape[1] == len(set(names))]
    header = next((names for names in named if names[0] in ("distance", "x", "y", "z")), None)
    if header:
        fields = {name: column[None] for name, column in zip(header, rows.T, strict=True)}
        axes = {axis: name for name in header if (axis := headings.axis_of(name, ())) in ("x", "y", "z")}
        positions = {axis: fields.pop(name)[0] for axis, name in (axes or {"x": header[0]}).items()}
    else:
        columns = _named_by_file(data.path, rows)
        starts = rows.shape[1] - np.cumsum([size for _, size in columns[::-1]])[::-1]
        places, *parts = np.split(rows, starts, axis=1)
        positions = dict(zip("xyz", places.T, strict=False))
        fields = {
            name: part[None, :, 0] if size == 1 else part[None]
            for (name, size), part in zip(columns, parts, strict=True)
        }
    file = at_points("OpenFOAM set", positions, fields, np.zeros(0))
    join_components(file)
    return file


def _named_by_file(path: Path, rows: np.ndarray) -> Columns:
    """line_p_U.xy has one coordinate or three, then p and U. The names of sets and fields may have underscores too."""
    words = re.findall(r"p_rgh|[^_]+", path.stem)
    known = next((i for i, word in enumerate(words) if i and word in _COMPONENTS), len(words) - 1)
    steps = np.diff(rows[:, 0])
    coordinates = (1, 3) if (steps >= 0).all() or (steps <= 0).all() else (3,)
    readings = (
        columns
        for start in range(1, known + 1)
        for count in coordinates
        for columns in _readings(words[start:], rows.shape[1] - count)
    )
    if len(found := list(islice(readings, 2))) == 1:
        return found[0]
    raise InputError(
        f"What are the {rows.shape[1]} columns of {path}? Its name does not settle them. Name each, as in "
        "--columns x,U_x,U_y,U_z."
    )


def _readings(names: list[str], width: int, least: int = 1) -> Iterator[Columns]:
    """The ways that these fields fill so many columns. OpenFOAM writes scalars first, then vectors and tensors."""
    if not names:
        yield from [[]] if width == 0 else []
        return
    if not names[0][0].isalpha() or width < len(names):
        return
    for size in [_COMPONENTS[names[0]]] if names[0] in _COMPONENTS else [n for n in _SIZES if n >= least]:
        yield from ([(names[0], size), *rest] for rest in _readings(names[1:], width - size, size))
