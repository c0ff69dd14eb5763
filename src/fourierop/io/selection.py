"""From the names that a user asks for to the arrays of the files."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from fourierop.io.flags import Axes, BadOption
from fourierop.io.stored import Contents, Stored

_PICK = re.compile(r"(.+)\[(-?\d+|(?:-?\d+)?:(?:-?\d+)?(?::[1-9]\d*)?)\]")
_DERIVED: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "real": np.real,
    "imag": np.imag,
    "finite": np.isfinite,
    "zero": np.logical_not,
    "positive": lambda values: values > 0,
    "negative": lambda values: values < 0,
}


@dataclass
class Part:
    """One file's array for a name; `axes` is filled in once they are known."""

    file: Contents
    stored: Stored
    axes: Axes = ()

    def length(self, axis: str) -> int | None:
        return self.stored.shape[self.axes.index(axis)] if axis in self.axes else None


@dataclass
class Selection:
    """A name as it was asked for, such as "u[0]": the array "u" in every file that has it, and the pick 0."""

    name: str
    role: str  # "input", "output", "trajectory", "mask", "parameter" or "time"
    array: str
    pick: int | slice | None
    parts: list[Part]
    space: Axes = ()  # the grid's axes that it lies along, once those are known

    def picking(self, frame: int) -> "Selection":
        return replace(self, pick=frame)

    @property
    def needs_time(self) -> bool:
        return self.pick is not None or self.role == "trajectory"

    @property
    def static(self) -> bool:
        return self.pick is None and self.role in ("input", "mask")


def unpicked(name: str) -> str:
    return match[1] if (match := _PICK.fullmatch(name)) else name


def holds(files: Sequence[Contents], name: str) -> bool:
    return any(file.find(name) for file in files)


def parsed(files: Sequence[Contents], name: str) -> tuple[str, int | slice | None, str | None]:
    """The array, the pick and the derived quantity in a name such as "u.real[0]"."""
    array, pick, derived = name, None, None
    if not holds(files, array) and (match := _PICK.fullmatch(array)):
        array, text = match.groups()
        pick = slice(*(int(end) if end else None for end in text.split(":"))) if ":" in text else int(text)
    if not holds(files, array) and "." in array and array.rpartition(".")[2] in _DERIVED:
        array, _, derived = array.rpartition(".")
    return array, pick, derived


def select(files: Sequence[Contents], name: str, role: str, complex: bool = False) -> Selection:
    """An imaginary part that is only rounding noise is dropped, unless the values are known to be `complex`."""
    array, pick, derived = parsed(files, name)
    for file in files:
        if array in file.unusable:
            raise BadOption(f"{array!r} in {file.path} holds {file.unusable[array]}.")
    found = [(file, stored) for file in files if (stored := file.find(array))]
    waves = [(file, stored) for file, stored in found if stored.dtype.kind == "c"]
    if waves and not (derived or complex) and all(not file.grid and _is_real(stored) for file, stored in waves):
        derived = "real"
    parts = [Part(file, stored.mapped(_DERIVED[derived]) if derived else stored) for file, stored in found]
    if not parts:
        raise BadOption(f"There is no {role} {array!r} in {listing(files)}.")
    return Selection(name, role, array, pick, parts)


def listing(files: Sequence[Contents]) -> str:
    """The files and their arrays, for a message."""
    if not files:
        return "the data, since no file was given"
    entries = [f"{name} {stored.shape}" for file in files for name, stored in file.arrays.items()]
    entries = list(dict.fromkeys(entries + [f"{name} (not numbers)" for file in files for name in file.unusable]))
    shown = ", ".join(entries[:30]) + (f" and {len(entries) - 30} more" if len(entries) > 30 else "")
    return f"{files[0].path}, which holds {shown}" if len(files) == 1 else f"the {len(files)} files, which hold {shown}"


def _is_real(stored: Stored) -> bool:
    sizes = [
        [np.abs(part[np.isfinite(part)]).max(initial=0) for part in (block.real, block.imag)]
        for block in stored.blocks()
    ]
    real, imaginary = np.max(sizes, axis=0)
    return bool(imaginary <= 1e-5 * real)
