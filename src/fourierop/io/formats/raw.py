"""Parts of an array that lies in a file as plain bytes.

They are read, not memory-mapped: a map counts every page near a wanted value against the process, which for a
stride or one frame of each sample can be most of the file.
"""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from io import BufferedReader
from pathlib import Path

import numpy as np

from fourierop.io.flags import Axes
from fourierop.io.stored import Stored

_BUFFER = 1 << 20  # bytes that are read at once in order to keep some of them


def stored(path: Path, offset: int, shape: tuple[int, ...], dtype: np.dtype, axes: Axes | None = None) -> Stored:
    """The C-ordered array that starts `offset` bytes into a file."""
    return Stored(shape, dtype, partial(_opened, path.absolute(), offset, shape, dtype), axes, outermost=0)


@contextmanager
def _opened(path: Path, offset: int, shape: tuple[int, ...], dtype: np.dtype) -> Iterator["_Raw"]:
    with path.open("rb") as stream:
        yield _Raw(stream, offset, shape, dtype)


@dataclass
class _Raw:
    stream: BufferedReader
    offset: int
    shape: tuple[int, ...]
    dtype: np.dtype

    def __getitem__(self, index: tuple[slice, ...]) -> np.ndarray:
        kept = [range(n)[part] for n, part in zip(self.shape, index, strict=True)]
        out = np.empty([len(each) for each in kept], self.dtype)
        self._fill(out, self.offset, self.shape, kept)
        return out

    def _fill(self, out: np.ndarray, offset: int, shape: tuple[int, ...], kept: list[range]) -> None:
        if out.shape == shape:
            return self._read(offset, out)
        rows, row_bytes = kept[0], math.prod(shape[1:]) * self.dtype.itemsize
        start, span = offset + rows[0] * row_bytes, (rows[-1] - rows[0] + 1, *shape[1:])
        if out.shape == span:
            self._read(start, out)
        elif len(rows) == 1:
            self._fill(out[0], start, shape[1:], kept[1:])
        elif span[0] * row_bytes <= _BUFFER:
            self._read(start, block := np.empty(span, self.dtype))
            out[...] = block[:: rows.step, *(slice(each[0], each[-1] + 1, each.step) for each in kept[1:])]
        else:
            for half in (slice(len(rows) // 2), slice(len(rows) // 2, None)):
                self._fill(out[half], offset, shape, [rows[half], *kept[1:]])

    def _read(self, offset: int, out: np.ndarray) -> None:
        self.stream.seek(offset)
        if self.stream.readinto(out.reshape(-1).view(np.uint8).data) != out.nbytes:
            raise EOFError(f"too few bytes for shape {self.shape}")
