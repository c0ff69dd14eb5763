"""Arrays of samples, in memory or on disk."""

import math
import sys
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Protocol, runtime_checkable

import numpy as np

from fourierop.errors import InputError

CHUNK_VALUES = 1 << 22  # how much of a field a pass over the data holds at once


@runtime_checkable
class Field(Protocol):
    """A NumPy array, or a view of a file that reads only what is asked of it.

    It is indexed as NumPy is, by integer arrays of equal length on its leading axes: `field[samples]` or
    `field[samples, frames]`, in any order and with repeats.
    """

    @property
    def shape(self) -> tuple[int, ...]: ...

    @property
    def dtype(self) -> np.dtype: ...

    def __getitem__(self, index: Any, /) -> np.ndarray: ...


class Rows:
    """Some samples of a field that stays on disk."""

    lazy = True

    def __init__(self, field: Field, samples: np.ndarray) -> None:
        self.field, self.samples = field, samples
        self.shape, self.dtype = (len(samples), *field.shape[1:]), field.dtype

    def __getitem__(self, index: Any, /) -> np.ndarray:
        first, *rest = index if isinstance(index, tuple) else (index,)
        return self.field[(self.samples[first], *rest)]


class Ragged:
    """Runs on several grids: sample i is row `rows[i]` of `parts[owners[i]]`. `shape` is as on the first grid.

    The samples that are read together must share a grid.
    """

    lazy = True

    def __init__(self, parts: Sequence[Field], owners: np.ndarray, rows: np.ndarray) -> None:
        self.parts, self.owners, self.rows = parts, owners, rows
        self.shape, self.dtype = (len(owners), *parts[0].shape[1:]), np.result_type(*(part.dtype for part in parts))

    def __getitem__(self, index: Any, /) -> np.ndarray:
        first, *rest = index if isinstance(index, tuple) else (index,)
        if len(owners := np.unique(self.owners[first])) != 1:
            raise InputError("These runs lie on different grids, so they do not form one array. Take one at a time.")
        return self.parts[owners[0]][(self.rows[first], *rest)]


def as_field(name: str, values: Any, real: bool = True) -> Field:
    """Accept arrays, tensors, lists and views of files; refuse what is not numbers."""
    torch = sys.modules.get("torch")
    if torch is not None and isinstance(values, torch.Tensor):
        values = values.detach().cpu().resolve_conj()
        values = (values.float() if values.dtype == torch.bfloat16 else values).numpy()
    if isinstance(values, np.ma.MaskedArray):
        values = np.ma.filled(values.astype(np.result_type(values.dtype, np.float32)), np.nan)
    if not getattr(values, "lazy", False):
        try:
            values = np.asarray(values)
        except ValueError as error:
            raise InputError(f"{name!r} is ragged: give every sample the same number of points.") from error
    if values.dtype.kind not in ("fiub" if real else "fiubc"):
        remedy = "give its real and imaginary parts apart" if values.dtype.kind == "c" else "convert it"
        raise InputError(f"{name!r} holds {values.dtype} values, not real numbers: {remedy}.")
    return values


def for_each(field: Field, numbers: Iterable[np.ndarray | None]) -> Field:
    """A lone sample, such as a shared mesh, repeated for each of the cases that these parameters or times list."""
    samples = max((len(values) for values in numbers if values is not None and values.ndim), default=1)
    return np.broadcast_to(field[np.arange(1)], (samples, *field.shape[1:])) if field.shape[0] == 1 < samples else field


def chunks(indices: np.ndarray, values_each: int) -> Iterator[np.ndarray]:
    """Split sample numbers into runs that are small enough to hold in memory."""
    size = max(1, CHUNK_VALUES // max(1, values_each))
    for start in range(0, len(indices), size):
        yield indices[start : start + size]


def row_chunks(field: Field) -> Iterator[np.ndarray]:
    """`chunks` of all a field's samples."""
    return chunks(np.arange(field.shape[0]), math.prod(field.shape[1:]))


def is_shared(field: Field) -> bool:
    """Whether all samples are the same."""
    first = field[np.arange(1)]
    return all(np.array_equal(field[rows], first.repeat(len(rows), 0), equal_nan=True) for rows in row_chunks(field))
