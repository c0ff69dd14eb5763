"""Stored arrays as fields: transposed, strided, flipped and joined only as they are read."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from fourierop.data.fields import Field, chunks
from fourierop.io.flags import Axes
from fourierop.io.stored import STREAM_INSTEAD, Stored
from fourierop.memory import require_memory

STREAM_ABOVE = 256 * 2**20  # bytes, of all fields together


@dataclass(frozen=True)
class Piece:
    """One file's share of a field: the positions kept along each stored axis, and how many samples they make."""

    stored: Stored
    axes: Axes
    kept: tuple[range, ...]
    samples: int

    @property
    def streams(self) -> bool:
        """Whether one example can be read without passing over the others."""
        if self.stored.outermost is None:
            return False
        if "sample" in self.axes and self.samples > 1:
            return self.axes[self.stored.outermost] == "sample"
        return True

    def index(self, **limits: slice) -> tuple[slice, ...]:
        """Forward slices of the stored array, for some of the kept positions on the axes named."""
        index = list(self._whole)
        for axis, limit in limits.items():
            if axis in self.axes:
                number = self.axes.index(axis)
                index[number] = _forward(self.kept[number][limit])
        return tuple(index)

    @cached_property
    def _whole(self) -> list[slice]:
        return [_forward(each) for each in self.kept]


def _forward(kept: range) -> slice:
    first, last = (kept[0], kept[-1]) if kept.step > 0 else (kept[-1], kept[0])
    return slice(first, last + 1, abs(kept.step))


class View:
    """A field of shape (sample, [frame,] *points[, component]) whose values stay in their files.

    `order` names the axes between sample and component. An axis that a piece lacks is repeated, and all its
    "channel" axes merge into the components.
    """

    lazy = True

    def __init__(self, pieces: Sequence[Piece], order: Axes, sizes: Sequence[int], components: int) -> None:
        self.pieces, self.order = pieces, order
        self._starts = np.cumsum([0, *(piece.samples for piece in pieces)])
        self._block = (*sizes, max(1, components))
        self.shape = (int(self._starts[-1]), *sizes, *([components] if components else []))
        self.dtype = np.result_type(*(piece.stored.dtype for piece in pieces)).newbyteorder("=")

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    def __getitem__(self, index: Any, /) -> np.ndarray:
        index = index if isinstance(index, tuple) else (index,)
        if len(index) > 1 + ("time" in self.order):
            raise IndexError("A streamed field is indexed by samples and frames only.")
        wanted = np.broadcast_arrays(*(np.arange(n)[part] for n, part in zip(self.shape, index, strict=False)))
        samples, *frames = (np.ravel(part) for part in wanted)
        out = np.empty((len(samples), *self._block[len(frames) :]), self.dtype)
        owners = np.searchsorted(self._starts, samples, side="right") - 1
        for owner in np.unique(owners):
            rows = np.flatnonzero(owners == owner)
            local = samples[rows] - self._starts[owner]
            out[rows] = self._gather(self.pieces[owner], local, frames[0][rows] if frames else None)
        return out.reshape((*wanted[0].shape, *self.shape[len(index) :]))

    def load(self) -> np.ndarray:
        out = np.empty((self.shape[0], *self._block), self.dtype)
        for start, piece in zip(self._starts, self.pieces, strict=False):
            every = np.arange(piece.samples)
            with piece.stored.open() as array:
                for run in chunks(every, piece.stored.size // piece.samples) if piece.streams else [every]:
                    first, stop = int(run[0]), int(run[-1]) + 1
                    block = np.asarray(array[piece.index(sample=slice(first, stop))])
                    out[start + first : start + stop] = self._arranged(piece, block)
        return out.reshape(self.shape)

    def _gather(self, piece: Piece, samples: np.ndarray, frames: np.ndarray | None) -> np.ndarray:
        """One read for each run of neighbours; all else is done once, as a batch's cost is mostly Python's."""
        if "sample" not in piece.axes:
            samples = np.zeros_like(samples)
        by_frame = frames is not None and "time" in piece.axes
        # One key more than there are frames, so that no run passes from one sample into the next.
        keys = self.shape[1] + 1 if by_frame else 1
        wanted, places = np.unique(samples * keys + frames if by_frame else samples, return_inverse=True)
        firsts = np.flatnonzero(np.diff(wanted, prepend=-2) > 1)
        blocks = []
        with piece.stored.open() as array:
            for key, count in zip(wanted[firsts].tolist(), np.diff(firsts, append=len(wanted)).tolist(), strict=True):
                sample, frame = divmod(key, keys)
                if by_frame:
                    index = piece.index(sample=slice(sample, sample + 1), time=slice(frame, frame + count))
                else:
                    index = piece.index(sample=slice(sample, sample + count))
                blocks.append(np.asarray(array[index]))
        if len(blocks) > 1:
            blocks = [np.concatenate(blocks, piece.axes.index("time" if by_frame else "sample"))]
        block = self._arranged(piece, blocks[0])
        return (block if frames is None else block[0] if by_frame else block[:, 0])[places]

    def _arranged(self, piece: Piece, block: np.ndarray) -> np.ndarray:
        """A block as (sample, *order, component), with length 1 on the axes that the piece lacks."""
        block = block[tuple(slice(None, None, 1 if each.step > 0 else -1) for each in piece.kept)]
        order = ("sample", *self.order, "channel")
        lengths = [math.prod(n for axis, n in zip(piece.axes, block.shape, strict=True) if axis == o) for o in order]
        return block.transpose(sorted(range(block.ndim), key=lambda i: order.index(piece.axes[i]))).reshape(lengths)


def settle(views: dict[str, View]) -> dict[str, Field]:
    """Load small data. Of large data, load only the fields whose layout does not let them stream."""
    large = sum(view.nbytes for view in views.values()) > STREAM_ABOVE
    loaded = {name: view for name, view in views.items() if not (large and all(p.streams for p in view.pieces))}
    whole = [p.stored for view in loaded.values() for p in view.pieces if not p.streams]
    scratch = max((stored.nbytes for stored in whole), default=0)
    require_memory(
        f"Loading {', '.join(map(repr, loaded))}",
        scratch + sum(view.nbytes for view in loaded.values()),
        STREAM_INSTEAD,
    )
    return {name: view.load() if name in loaded else view for name, view in views.items()}
