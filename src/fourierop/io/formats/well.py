"""The Well's HDF5 layout, in which attributes say which axes each array has."""

import h5py

from fourierop.io.flags import Axes
from fourierop.io.formats.h5arrays import stored, texts
from fourierop.io.stored import Contents


def recognises(root: h5py.File) -> bool:
    return "dimensions" in root and any(f"t{order}_fields" in root for order in range(3))


def load(root: h5py.File) -> Contents:
    file = Contents("The Well", declared={"inputs": [], "trajectory": [], "params": [], "boundary": {}})
    dimensions = root["dimensions"]
    space = texts(dimensions.attrs.get("spatial_dims", [name for name in dimensions if name != "time"]))
    for name, dataset in dimensions.items():
        file.add(name, stored(dataset))
    for order in range(3):
        for name, dataset in _members(root, f"t{order}_fields"):
            lead = _leading_axes(dataset, default=True)
            # A constant axis is stored with length 1 or not at all; a tensor has two component axes or one.
            varying = dataset.attrs.get("dim_varying", [True] * len(space))
            all_stored = dataset.ndim - len(lead) - order >= len(space)
            axes = (*lead, *(axis for axis, varies in zip(space, varying, strict=True) if varies or all_stored))
            if not len(axes) <= dataset.ndim <= len(axes) + order:
                file.unusable[name] = f"shape {dataset.shape}, though its attributes declare ({', '.join(axes)})"
                continue
            file.add(name, stored(dataset, (*axes, *["channel"] * (dataset.ndim - len(axes)))))
            file.declared["trajectory" if "time" in lead else "inputs"].append(name)
    for name, dataset in _members(root, "scalars"):
        lead = _leading_axes(dataset, default=False)
        file.add(name, stored(dataset, lead if len(lead) == dataset.ndim else None))
        if "time" not in lead:
            file.declared["params"].append(name)
    # A "wall" holds some fields and not others, and does not say which, so it stays "free" like an open end.
    for condition in root.get("boundary_conditions", {}).values():
        if texts(condition.attrs["bc_type"])[0].lower() == "periodic":
            file.declared["boundary"] |= dict.fromkeys(texts(condition.attrs["associated_dims"]), "periodic")
    return file


def _members(root: h5py.File, group: str) -> list[tuple[str, h5py.Dataset]]:
    if group not in root:
        return []
    return [(name, root[group][name]) for name in texts(root[group].attrs.get("field_names", list(root[group])))]


def _leading_axes(dataset: h5py.Dataset, default: bool) -> Axes:
    return tuple(axis for axis in ("sample", "time") if dataset.attrs.get(f"{axis}_varying", default))
