"""VTK in all its kinds, XDMF, EnSight, Exodus and OpenFOAM cases, which PyVista reads in a process of its own."""

import atexit
import json
import os
import re
import subprocess
import sys
import threading
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import scipy.io

from fourierop.extras import require_extra
from fourierop.io.formats import meshes
from fourierop.io.formats.blocks import Block, joined
from fourierop.io.stored import Contents

_FORMATS = {
    **dict.fromkeys([".xdmf", ".xmf"], "XDMF"),
    **dict.fromkeys([".case", ".encas"], "EnSight"),
    **dict.fromkeys([".e", ".exo", ".ex2", ".exii"], "Exodus"),
    **dict.fromkeys([".foam", ".openfoam"], "OpenFOAM"),
}
_VARIABLE = re.compile(r"(?m)^(?:scalar|vector|tensor \w+) per (node|element):.*?(\S+)[ \t]+([^\s/]\S*)\s*$")
_TURN = threading.Lock()


def load(path: Path) -> Contents:
    kind = "OpenFOAM" if path.is_dir() else _FORMATS.get(path.suffix.lower(), "VTK")
    require_extra("vtk", f"Reading {path}", "pyvista")
    if kind == "Exodus":
        _require_whole_netcdf(path)
    frames = _frames(path)
    if kind == "EnSight":
        _require_whole_variables(path, frames)
    units = {name: unit for frame in frames for each in frame["blocks"] for name, unit in each.pop("units").items()}
    # Each piece of a partitioned file repeats the nodes that it shares with its neighbours.
    pieces = path.suffix.lower() in (".pvtu", ".pvtp", ".pvtk") or (kind == "OpenFOAM" and _decomposed(path))
    blocks = [joined([Block(**each) for each in frame["blocks"]], path, pieces) for frame in frames]
    if kind == "Exodus":  # which repeats a number's whole history at each time
        for step, block in enumerate(blocks):
            block.numbers = {name: each[step] for name, each in block.numbers.items() if len(each) == len(blocks)}
            block.numbers = {name: each for name, each in block.numbers.items() if not name.startswith("mode_shape")}
            block.numbers.pop("ElementBlockIds", None)
    file = meshes.contents(kind, path, blocks, [frame["time"] for frame in frames])
    file.units |= units | ({"time": units["TimeValue"]} if "TimeValue" in units else {})
    return file


def _require_whole_netcdf(path: Path) -> None:
    """The NetCDF library reads zeros past the end of a classic file, where SciPy raises an error."""
    with path.open("rb") as stream:
        if stream.read(4) in (b"CDF\x01", b"CDF\x02"):
            stream.seek(0)
            scipy.io.netcdf_file(stream, mmap=False).close()


def _require_whole_variables(path: Path, frames: list[dict[str, Any]]) -> None:
    """VTK's reader of EnSight makes up the values that a variable's file lacks."""
    for place, name, pattern in _VARIABLE.findall(path.read_text(errors="replace")):
        key = "point_data" if place == "node" else "cell_data"
        parts = [[block[key][name].size for block in frame["blocks"] if name in block[key]] for frame in frames]
        values, count = min((sum(sizes), len(sizes)) for sizes in parts)
        for file in path.parent.glob(pattern.strip('"').replace("*", "[0-9]")):
            text = file.read_bytes()
            is_text = b"\0" not in text[:1000]
            # Each part has three lines of heading, which take 164 bytes in a binary file.
            short = len(text.split()) < values + 3 * count if is_text else len(text) < 80 + 4 * values + 164 * count
            if (short and b"partial" not in text) or not text:
                raise EOFError(f"{file.name} has too few values")


def _decomposed(path: Path) -> bool:
    return ((path if path.is_dir() else path.parent) / "processor0").is_dir()


@cache
def _process(owner: int) -> subprocess.Popen[bytes]:
    """One for each `owner`, so that a forked program does not share its parent's."""
    program = [sys.executable, "-P", str(Path(__file__).with_name("vtk_process.py"))]
    process = subprocess.Popen(program, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
    atexit.register(_end, process)
    return process


def _end(process: subprocess.Popen[bytes]) -> None:
    with process:
        process.kill()


def _frames(path: Path) -> list[dict[str, Any]]:
    def filled(entry: dict[str, Any]) -> dict[str, Any] | np.ndarray:
        if "" not in entry:
            return entry
        array = np.empty(entry[""][1], entry[""][0])
        if answers.readinto(array.reshape(-1).view(np.uint8).data) != array.nbytes:
            raise EOFError("VTK's reader stopped")
        return array

    with _TURN:
        if _process(os.getpid()).poll() is not None:
            _process.cache_clear()
        process = _process(os.getpid())
        assert process.stdin is not None
        answers: Any = process.stdout
        try:
            os.write(process.stdin.fileno(), json.dumps(str(path.absolute())).encode() + b"\n")
            if not (line := answers.readline()):
                raise EOFError("VTK's reader stopped")
            answer = json.loads(line, object_hook=filled)
        except BaseException:  # an interrupt too: half an answer must not meet the next question
            _end(process)
            raise
    if "fault" in answer:
        raise ValueError(answer["fault"])
    return answer["frames"]
