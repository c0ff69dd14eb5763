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
    """The file with an array for each family, beside its members."""
    framed: dict[tuple[float, ...], list[str]] = defaultdict(list)
    for stem, members in families(list(file.arrays)).items():
        parts, first = [file.arrays[name] for name in members], next(iter(members))
        if len(parts) < _FEWEST or stem in file.arrays or len({part.shape for part in parts}) > 1:
            continue
        file.add(stem, h5arrays.stacked(parts))
        if first in file.units:
            file.units[stem] = file.units[first]
        key = next((key for key in ("time", "t", "Time", "timestamp") if key in root[first].attrs), None)
        if key and parts[0].rank:
            framed[tuple(float(np.ravel(root[name].attrs[key])[0]) for name in members)].append(stem)
        elif counts_frames(first) and parts[0].rank:
            framed[tuple(members.values())].append(stem)
    if len(framed) == 1:
        ((times, names),) = framed.items()
        as_frames(file, names, times)
    return file


def as_frames(file: Contents, names: Sequence[str], numbers: Sequence[float]) -> None:
    """These arrays' first axis is time. The numbers serve for times where the file has none."""
    file.declared["trajectory"] = [name for name in names if name.rpartition("/")[2].lower() not in ("x", "y", "z")]
    if not any(file.find(name) for name in ("t", "time", "times", "Time")):
        file.add("time", Stored.of(np.array(numbers), ("time",)))
