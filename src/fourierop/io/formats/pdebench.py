"""PDEBench's layouts, which are known by the names of their arrays."""

import re
from dataclasses import replace
from pathlib import Path

import h5py

from fourierop.io.stored import Contents, Stored


def labelled(file: Contents, root: h5py.File) -> Contents:
    """Name the axes of a file in one of these layouts; any other file is returned as it is."""
    if "x-coordinate" in file.arrays:
        _flat(file)
    elif {"data", "grid/x", "grid/t"} <= set(file.arrays):
        _grouped(file, root)
    elif {"velocity", "particles", "force", "t"} <= set(file.arrays):
        _incompressible(file)
    if file.declared:
        file.format = "PDEBench"
    return file


def _flat(file: Contents) -> None:
    size = {name: file.arrays[key].size for name in "xyz" if (key := f"{name}-coordinate") in file.arrays}
    space, points = tuple(size), tuple(size.values())
    static: list[str] = []
    evolving: list[str] = []
    steady: list[str] = []
    for name, stored in file.arrays.items():
        if stored.shape[1:] == points:
            axes, role = ("sample", *space), static
        elif stored.shape[2:] == points and stored.shape[1] == 1:  # Darcy flow
            axes, role = ("sample", "channel", *space), steady
        elif stored.shape[2:] == points:
            axes, role = ("sample", "time", *space), evolving
        else:
            continue
        file.arrays[name] = replace(stored, axes=axes)
        role.append(name)
    if evolving and (times := file.arrays.get("t-coordinate")):
        frames = file.arrays[evolving[0]].shape[1]
        if times.size == frames + 1:  # the solver's loop writes one time more than it stores frames
            file.arrays["t-coordinate"] = Stored.of(times.load().ravel()[:frames])
    if evolving or steady:
        file.declared = {"inputs": static, **({"trajectory": evolving} if evolving else {"outputs": steady})}
        file.declared["params"] = [name for name, stored in file.arrays.items() if not stored.shape]


def _grouped(file: Contents, root: h5py.File) -> None:
    data = file.arrays["data"]
    size = {name: file.arrays[key].shape[-1] for name in "xyz" if (key := f"grid/{name}") in file.arrays}
    # Diffusion-reaction alone is stored (T, Y, X, C). On a square grid only its name shows that.
    title = f"{Path(root.filename).name} {root[next(iter(root))].attrs.get('config', '')}"
    for space in (tuple(size), tuple(size)[::-1])[:: -1 if re.search("diff.?react", title) else 1]:
        if data.shape[2:-1] == tuple(size[name] for name in space):
            file.arrays["data"] = replace(data, axes=("sample", "time", *space, "channel"))
            file.declared = {"trajectory": ["data"]}
            return


def _incompressible(file: Contents) -> None:
    """It has no coordinates, and times for each sample."""
    evolving = ("sample", "time", "x", "y", "channel")
    layout = {"velocity": evolving, "particles": evolving, "force": ("sample", *evolving[2:]), "t": evolving[:2]}
    if all(len(file.arrays[name].shape) == len(axes) for name, axes in layout.items()):
        file.arrays |= {name: replace(file.arrays[name], axes=axes) for name, axes in layout.items()}
        file.declared = {"inputs": ["force"], "trajectory": ["velocity", "particles"]}
