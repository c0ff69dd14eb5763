"""VTK's XML files, through PyVista. Each holds one run at one time, and a .pvd lists a run's frames."""

from functools import lru_cache, partial
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pyvista as pv
from vtkmodules.vtkCommonCore import vtkDataArray

from fourierop.errors import InputError
from fourierop.io.writers import Files
from fourierop.io.writers.runs import Array, Domain, Probes, Runs
from fourierop.mesh.mesh import Mesh

_CELLS = {
    **{kind: kind.upper() for kind in ("vertex", "line", "triangle", "quad", "polygon")},
    **{kind: kind.upper() for kind in ("tetra", "pyramid", "wedge", "hexahedron")},
    "line3": "QUADRATIC_EDGE",
    "triangle6": "QUADRATIC_TRIANGLE",
    "quad8": "QUADRATIC_QUAD",
    "quad9": "BIQUADRATIC_QUAD",
    "tetra10": "QUADRATIC_TETRA",
    "pyramid13": "QUADRATIC_PYRAMID",
    "wedge15": "QUADRATIC_WEDGE",
    "wedge18": "BIQUADRATIC_QUADRATIC_WEDGE",
    "hexahedron20": "QUADRATIC_HEXAHEDRON",
    "hexahedron27": "TRIQUADRATIC_HEXAHEDRON",
}


def files(runs: Runs, path: Path) -> Files:
    """Frames go into a folder of the file's name, beside NAME.pvd."""
    if len(runs) > 1:
        raise InputError(
            f"A VTK file holds one run, and there are {len(runs)}. Put {{sample}} in its name, as in "
            f"'{path.with_suffix('') / ('{sample}' + path.suffix)}'."
        )
    runs, suffix = runs.real(), _suffix(runs.domains[0], path)
    times = np.zeros(1) if runs.time is None else np.atleast_1d(runs.time[0])
    framed = any("time" in array.axes for array in runs.arrays.values())
    if not framed and path.suffix.lower() != ".pvd":
        return [(path, partial(_Frames(runs, suffix).write, 0))]
    frames = _Frames(runs, suffix)
    pieces = [Path(path.stem, f"{path.stem}_{frame:04d}{suffix}") for frame in range(len(times) if framed else 1)]
    return [
        *((path.parent / piece, partial(frames.write, frame)) for frame, piece in enumerate(pieces)),
        (path.with_suffix(".pvd"), partial(_write_collection, pieces, times)),
    ]


def _suffix(domain: Domain, path: Path) -> str:
    if isinstance(domain, Probes | Mesh):
        fitting, room = [".vtu"], len(domain.names) <= 3
    else:
        fitting = [".vti"] * all(axis.even for axis in domain) + [".vtr", ".vtu"]
        room = domain.ndim <= 3 and not domain.scattered
    if not room:
        raise InputError(f"VTK needs coordinates on at most three axes. Write {path.with_suffix('.nc')} instead.")
    if path.suffix.lower() not in (*fitting, ".pvd"):
        raise InputError(f"A {path.suffix} file cannot hold these points. End the name in {' or '.join(fitting)}.")
    return fitting[0] if path.suffix.lower() == ".pvd" else path.suffix.lower()


class _Frames:
    def __init__(self, runs: Runs, suffix: str) -> None:
        self.runs, self.suffix = runs, suffix

    def write(self, frame: int, path: Path) -> None:
        runs, domain = self.runs, self.runs.domains[0]
        shape = _shape(domain, self.suffix)
        if isinstance(domain, Mesh):  # its named sets, as ones among zeros
            for store, sets in ((shape.point_data, domain.boundaries), (shape.cell_data, domain.regions)):
                for name in sorted(sets.keys() - runs.arrays.keys()):
                    store[name] = np.bincount(sets[name], minlength=store.valid_array_len or 0).astype(np.uint8)
        for name, array, values in _values(self):
            if "time" in array.axes:  # a schedule of intervals has nothing for the last frame
                values = values[frame] if frame < len(values) else np.full(values.shape[1:], np.nan)
            values = values if "channel" in array.axes else values[..., None]
            values = values.astype(np.uint8) if values.dtype == bool else values
            on_cells = isinstance(domain, Mesh) and array.space != domain.names and not array.face
            store = shape.field_data if not array.space else shape.cell_data if on_cells else shape.point_data
            values = _on_all_points(domain, array, values) if array.space and not on_cells else np.atleast_2d(values)
            store[name] = np.ascontiguousarray(values if "channel" in array.axes else values[:, 0])
            if name in runs.units:
                store.VTKObject.GetArray(name).GetInformation().Set(vtkDataArray.UNITS_LABEL(), runs.units[name])
        if runs.time is not None:
            shape.field_data["TimeValue"] = np.atleast_1d(runs.time[0])[frame : frame + 1]
            if "time" in runs.units:
                information = shape.GetFieldData().GetArray("TimeValue").GetInformation()
                information.Set(vtkDataArray.UNITS_LABEL(), runs.units["time"])
        path.touch()  # VTK only logs a failure, where Python says why
        shape.save(path)
        with path.open("rb") as written:
            written.seek(max(0, path.stat().st_size - 32))
            if b"</VTKFile>" not in written.read():
                raise OSError("it was cut short")


@lru_cache(maxsize=1)
def _values(frames: _Frames) -> list[tuple[str, Array, np.ndarray]]:
    """Read once for all of a run's frames."""
    return list(frames.runs.shown(0))


def _shape(domain: Domain, suffix: str) -> pv.DataSet:
    if isinstance(domain, Probes | Mesh):
        points = domain.points if isinstance(domain, Probes) else domain.stored_points
        blocks = domain.blocks if isinstance(domain, Mesh) else []
        blocks = blocks or [("vertex", np.arange(len(points))[:, None])]
        cells = [np.insert(nodes, 0, nodes.shape[1], axis=1).ravel() for _, nodes in blocks]
        kinds = [pv.CellType[_CELLS["polygon" if kind.startswith("polygon") else kind]] for kind, _ in blocks]
        types = np.repeat(kinds, [len(nodes) for _, nodes in blocks]).astype(np.uint8)
        return pv.UnstructuredGrid(np.concatenate(cells), types, np.pad(points, [(0, 0), (0, 3 - points.shape[1])]))
    lines = [axis.nodes for axis in domain] + [np.zeros(1)] * (3 - domain.ndim)
    if suffix == ".vti":
        spacing = [np.ptp(line) / (len(line) - 1) if len(line) > 1 else 1.0 for line in lines]
        return pv.ImageData(dimensions=list(map(len, lines)), spacing=spacing, origin=[line[0] for line in lines])
    grid = pv.RectilinearGrid(*lines)
    return grid if suffix == ".vtr" else grid.cast_to_unstructured_grid()


def _on_all_points(domain: Domain, array: Array, values: np.ndarray) -> np.ndarray:
    """(point, channel) in VTK's order. Values are NaN off their face, and constant along other axes that they lack."""
    if isinstance(domain, Probes) or (isinstance(domain, Mesh) and not array.face):
        return values
    index: list[slice | np.ndarray] = [slice(None)] * domain.ndim
    if array.face and isinstance(domain, Mesh):
        index[0] = domain.nodes_of(array.face)
    else:
        values = values.reshape(*(axis.points if name in array.space else 1 for name, axis in domain.items()), -1)
        if array.face:
            name, _, end = array.face.partition(":")
            index[domain.index(name)] = slice(1) if end == "start" else slice(-1, None)
    whole = np.empty((*domain.shape, values.shape[-1]), values.dtype)
    if array.face:
        whole = np.full(whole.shape, np.nan)
    whole[tuple(index)] = values
    return whole.reshape(domain.size, -1, order="F")


def _write_collection(pieces: list[Path], times: np.ndarray, path: Path) -> None:
    root = ElementTree.Element("VTKFile", type="Collection", version="0.1")
    collection = ElementTree.SubElement(root, "Collection")
    for piece, time in zip(pieces, times, strict=False):
        ElementTree.SubElement(collection, "DataSet", timestep=repr(float(time)), part="0", file=piece.as_posix())
    ElementTree.indent(root)
    ElementTree.ElementTree(root).write(path, encoding="utf-8", xml_declaration=True)
