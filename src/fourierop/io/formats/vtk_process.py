"""The program that reads files with PyVista. It runs apart, since VTK prints and can crash on damaged files.

It takes one path a line, as JSON. It answers with a line of JSON, followed by the bytes of the arrays that the line
describes. It imports nothing of fourierop, so that it starts quickly.
"""

import json
import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pyvista as pv
from vtkmodules.util.numpy_support import vtk_to_numpy
from vtkmodules.vtkCommonCore import vtkDataArray, vtkOutputWindow, vtkStringOutputWindow

# Legacy readers only warn where a file ends too soon.
_FAULT = re.compile(r"^(?:ERROR:.*\n(?:vtk\w+ \(\w+\): )?(.*)|.*?((?:Error reading|Unexpected E|Premature).*))", re.M)


def frames(path: Path) -> Iterator[dict[str, Any]]:
    """The blocks at each of the file's times."""
    with _with_last_line_ended(path) as whole:
        reader = _reader(whole)
        times = list(reader.time_values) if isinstance(reader, pv.TimeReader) else []
        for step, time in enumerate(times or [None]):
            if len(times) > 1 and isinstance(reader, pv.TimeReader):
                reader.set_active_time_point(step)
            yield {"time": time, "blocks": list(_blocks(reader.read(), ""))}


class _XdmfReader(pv.XdmfReader):
    @property
    def time_values(self) -> list[float]:
        with suppress(TypeError):  # which PyVista raises for a file without times
            return super().time_values
        return [0.0]


@contextmanager
def _with_last_line_ended(path: Path) -> Iterator[Path]:
    """If a legacy text file breaks off within a number, VTK silently leaves the other values uninitialised."""
    text = path.read_bytes() if path.suffix.lower() == ".vtk" else b""
    if not re.search(rb"(?im)^ascii", text[:1000]) or text[-1:].isspace():
        yield path
        return
    with TemporaryDirectory() as folder:
        Path(folder, path.name).write_bytes(text + b"\n")
        yield Path(folder, path.name)


def _reader(path: Path) -> pv.BaseReader:
    if path.is_dir() or path.suffix.lower() in (".foam", ".openfoam"):
        case = path if path.is_dir() else path.parent
        foam = pv.POpenFOAMReader(case / "system" / "controlDict" if path.is_dir() else path)
        if len(list(case.glob("processor0/[0-9]*"))) > len(list(case.glob("[0-9]*"))):
            foam.case_type = "decomposed"
        foam.cell_to_point_creation = False
        foam.reader.SetReadZones(True)
        foam.enable_all_patch_arrays()
        return foam
    if path.suffix.lower() in (".e", ".exo", ".ex2", ".exii"):
        exodus = pv.ExodusIIReader(path)
        source = exodus.reader
        source.SetSqueezePoints(False)  # every block keeps the file's numbering of nodes
        source.SetApplyDisplacements(False)
        source.SetGenerateObjectIdCellArray(False)
        for kind in (source.NODAL, source.ELEM_BLOCK, source.GLOBAL):
            source.SetAllArrayStatus(kind, 1)
        for kind in (source.NODE_SET, source.SIDE_SET):
            for number in range(source.GetNumberOfObjects(kind)):
                source.SetObjectStatus(kind, number, 1)
        return exodus
    if path.suffix.lower() in (".xdmf", ".xmf"):
        return _XdmfReader(path)
    return pv.EnSightReader(path) if path.suffix.lower() == ".encas" else pv.get_reader(path)


def _blocks(data: Any, name: str) -> Iterator[dict[str, Any]]:
    if isinstance(data, pv.MultiBlock):
        for number in range(data.n_blocks):
            yield from _blocks(data[number], f"{name}/{data.get_block_name(number) or number}".lstrip("/"))
    elif isinstance(data, pv.PartitionedDataSet):
        for part in data:
            yield from _blocks(part, name)
    elif data is not None and data.GetNumberOfPoints():
        block: dict[str, Any] = {"name": name, "numbers": _arrays(data.GetFieldData())}
        block["units"] = _units(data)
        if lines := _lines(data):
            block["lines"] = lines
        else:
            data = data if isinstance(data, pv.UnstructuredGrid) else data.cast_to_unstructured_grid()
            cells = data.GetCells()
            block["points"] = vtk_to_numpy(data.GetPoints().GetData())
            if data.GetNumberOfCells():
                block["types"] = np.asarray(data.celltypes)
                block["offsets"] = vtk_to_numpy(cells.GetOffsetsArray())
                block["nodes"] = vtk_to_numpy(cells.GetConnectivityArray())
        yield block | {"point_data": _arrays(data.GetPointData()), "cell_data": _arrays(data.GetCellData())}


def _arrays(attributes: Any) -> dict[str, np.ndarray]:
    found = (attributes.GetArray(number) for number in range(attributes.GetNumberOfArrays()))
    return {each.GetName() or "values": vtk_to_numpy(each).copy() for each in found if each is not None}


def _units(data: Any) -> dict[str, str]:
    groups = data.GetFieldData(), data.GetPointData(), data.GetCellData()
    arrays = (group.GetArray(number) for group in groups for number in range(group.GetNumberOfArrays()))
    found = {each.GetName(): each.GetInformation().Get(vtkDataArray.UNITS_LABEL()) for each in arrays if each}
    return {name: unit for name, unit in found.items() if name and unit}


def _lines(data: Any) -> list[tuple[int, np.ndarray]]:
    """For each index of a structured block, the coordinate that it runs along and its values. Empty if it is curved."""
    if isinstance(data, pv.RectilinearGrid):
        return list(enumerate(map(np.asarray, (data.x, data.y, data.z))))
    if not isinstance(data, pv.ImageData | pv.StructuredGrid):
        return []
    points = np.asarray(data.points).reshape(*data.dimensions[::-1], 3).transpose(2, 1, 0, 3)
    edges = [points[:, 0, 0], points[0, :, 0], points[0, 0, :]]
    along = [int(np.ptp(edge, axis=0).argmax()) for edge in edges]
    lattice = np.broadcast_to(points[0, 0, 0], points.shape).copy()
    for index, (edge, axis) in enumerate(zip(edges, along, strict=True)):
        if len(edge) > 1:
            np.moveaxis(lattice[..., axis], index, -1)[...] = edge[:, axis]
    steps = [np.abs(np.diff(edge[:, axis])).min() for edge, axis in zip(edges, along, strict=True) if len(edge) > 1]
    if not steps or np.abs(lattice - points).max() >= 2e-3 * min(steps):
        return []
    return [(axis, edge[:, axis]) for edge, axis in zip(edges, along, strict=True)]


def _answer(path: Path) -> list[bytes | memoryview]:
    arrays: list[np.ndarray] = []

    def described(array: np.ndarray) -> list[Any] | dict[str, Any]:
        arrays.append(np.ascontiguousarray(array))
        return {"": [array.dtype.str, array.shape]}

    vtkOutputWindow.SetInstance(log := vtkStringOutputWindow())
    try:
        answer: dict[str, Any] = {"frames": list(frames(path))}
    except Exception as error:  # on damaged bytes, the readers raise every kind
        answer = {"fault": str(error) or type(error).__name__}
    if fault := _FAULT.search(log.GetOutput() or ""):
        answer = {"fault": fault[1] or fault[2] or "VTK reports an error"}
    line = json.dumps(answer, default=described).encode() + b"\n"
    return [line, *(array.reshape(-1).view(np.uint8).data for array in arrays)]


if __name__ == "__main__":
    with os.fdopen(os.dup(1), "wb") as answers:
        os.dup2(2, 1)  # what the readers print must not mix with the answers
        for request in sys.stdin:
            answers.writelines(_answer(Path(json.loads(request))))
            answers.flush()
