"""HDF5 datasets that differ only in a number, such as u_0, u_1 or T/0.5, T/1.0, as one array of runs or frames."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence

import h5py
import numpy as np

from fourierop.io.formats import h5arrays
from fourierop.io.stored import Contents, Stored

_NUMBERED = re.compile(r"(.*?)(\d+(?:\.\d+)?(?:e[-+]\d+)?)((?:/\D+)?)")
_FRAMES = re.compile(
    r"(?i)(?:^|[/_ -])(?:(?-i:t)|times?|(?:time_?)?steps?|frames?|iter\w*?|cycle)[/_ =-]*\d"
)  # T is a field
_FEWEST = 4  # u1, u2 and u3 are components


def counts_frames(name: str) -> bool:
    return bool(_FRAMES.search(name))


def families(names: Iterable[str]) -> dict[str, dict[str, float]]:
    """For each name without its number, the full names in the order of their numbers."""
    found = defaultdict(list)
    for name in names:
        if parts := _NUMBERED.fullmatch(name):
            found[f"{parts[1].rstrip('/_ =-')}{parts[3]}".lstrip("/") or "data"].append((float(parts[2]), name))
    return {stem: {name: number for number, name in sorted(each)} for stem, each in found.items()}


def gathered(file: Contents, root: h5py.File) -> Contents:
    """The file with an array for each family, in place of its members."""
    framed: dict[tuple[float, ...], list[str]] = defaultdict(list)
    found = families(file.arrays)
    # Numbers such as p1 to p5 are separate parameters, unless fields are numbered alike.
    numberings = {tuple(members.values()) for members in found.values() if file.arrays[next(iter(members))].rank}
    for stem, members in found.items():
        parts, first = [file.arrays[name] for name in members], next(iter(members))
        alike = tuple(members.values()) in numberings and len({part.shape for part in parts}) == 1
        if len(parts) < _FEWEST or stem in file.arrays or not alike:
            continue
        file.add(stem, h5arrays.stacked(parts))
        file.unlisted |= {name: file.arrays.pop(name) for name in members}
        if first in file.units:
            file.units[stem] = file.units[first]
        key = next((key for key in ("time", "t", "Time", "timestamp") if key in root[first].attrs), None)
        if parts[0].rank and (key or counts_frames(first)):
            times = [np.ravel(root[name].attrs[key])[0] for name in members] if key else members.values()
            framed[tuple(map(float, times))].append(stem)
    if len(framed) == 1:
        numbers, names = framed.popitem()
        as_frames(file, names, numbers)
    return file


def as_frames(file: Contents, names: Sequence[str], numbers: Sequence[float]) -> None:
    """These arrays' first axis is time. The numbers serve for times where the file has none."""
    file.declared["trajectory"] = [name for name in names if name.rpartition("/")[2].lower() not in ("x", "y", "z")]
    if not any(file.find(name) for name in ("t", "time", "times", "Time")):
        file.add("time", Stored.of(np.array(numbers), ("time",)))
