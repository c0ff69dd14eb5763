"""Writing programs for the interpreter.

A program is a series of phases. A phase runs its instructions for every index of its loops, which the threads share,
and within that for one tile of points after another, so that what they pass on stays in the cache. Operands are NumPy
views of stand-ins, whose values are never touched: NumPy does the slicing, and so keeps every address in its array.
"""

import math
from array import array
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from fourierop.kernels import encoding as e
from fourierop.kernels import runtime

View = np.ndarray
LINE = 16  # values in a line of the cache
ABSOLUTE, WORKSPACE, SCRATCH, TENSORS = range(4)  # the slots


class Home(NamedTuple):
    """Where a stand-in's values are when the program runs."""

    array: View
    slot: int
    shift: int  # from an address in the stand-in to the offset in the slot
    chunk_step: int


class Layout:
    """The memory of programs that run one after another: a workspace that lasts, and the tensors of each call."""

    def __init__(self, chunks: int) -> None:
        self.chunks, self.workspace, self.scratch = chunks, 0, 0
        self.homes: dict[int, Home] = {}
        self.constants: list[View] = []
        self.one = self.constant(np.ones(1))

    def stand_in(self, shape: Sequence[int], slot: int, offset: int = 0, chunk_step: int = 0) -> View:
        values = np.empty(shape, np.float32)
        self.homes[id(values)] = Home(values, slot, 4 * offset - values.ctypes.data, 4 * chunk_step)
        return values

    def constant(self, values: np.ndarray) -> View:
        self.constants.append(own := np.array(values, np.float32, order="C"))
        self.homes[id(own)] = Home(own, ABSOLUTE, 0, 0)
        return own

    def ones(self, *shape: int) -> View:
        return np.broadcast_to(self.one, shape)

    def buffer(self, *shape: int) -> View:
        start, self.workspace = self.workspace, self.workspace + _lines(shape)
        return self.stand_in(shape, WORKSPACE, start)

    def for_each_chunk(self, *shape: int) -> tuple[View, View]:
        """A buffer as the chunk that owns it sees it, and all of them as (chunk, value)."""
        start, every = self.workspace, self.buffer(self.chunks, _lines(shape))
        return self.stand_in(shape, WORKSPACE, start, _lines(shape)), every[:, : math.prod(shape)]

    @property
    def size(self) -> int:
        return self.workspace + self.scratch

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.homes.clear()  # the stand-ins hold address space


class Program:
    def __init__(self, layout: Layout) -> None:
        self.layout = layout
        self.shapes: list[tuple[int, ...]] = []
        self.phases, self.code = 0, array("q")

    def tensor(self, *shape: int) -> View:
        """The next of the tensors that `run` takes."""
        self.shapes.append(shape)
        return self.layout.stand_in(shape, TENSORS + len(self.shapes) - 1)

    def phase(self, *loops: int, points: int = 1, tile: int = 1) -> "Phase":
        self.phases += 1
        return Phase(self, loops, points, min(tile, points))

    @contextmanager
    def at_start(self) -> Iterator[None]:
        """Phases written within this come before all the others."""
        later, self.code = self.code, array("q")
        yield
        self.code += later

    def run(self, memory: np.ndarray, tensors: Sequence[Tensor]) -> None:
        layout = self.layout
        if memory.nbytes < 4 * layout.size or [each.shape for each in tensors] != self.shapes:
            raise ValueError(f"The kernels expected {self.shapes}, not {[tuple(each.shape) for each in tensors]}.")
        if not all(each.dtype is torch.float32 and each.is_cpu and each.is_contiguous() for each in tensors):
            raise ValueError("The kernels take only contiguous float32 tensors on the CPU.")
        flags, start = array("q", bytes(8 * self.phases * (1 + layout.chunks))), memory.ctypes.data
        header = [self.code.buffer_info()[0], self.phases, layout.chunks, runtime.yield_address()]
        slots = [0, start, start + 4 * layout.workspace, *map(Tensor.data_ptr, tensors)]
        run = array("q", [*header, flags.buffer_info()[0], 0, *slots])
        runtime.launch(run.buffer_info()[0], layout.chunks)


class Phase:
    """Operands are (*loops, row, column), and broadcast. Along the points, one that is only a tile long stays put."""

    def __init__(self, program: Program, loops: tuple[int, ...], points: int, tile: int) -> None:
        self.layout, self.code, self.loops = program.layout, program.code, loops
        self.points, self.tile, self._start, self._scratch = points, tile, len(program.code), 0
        self.code.extend([0, math.prod(loops), points, tile, *loops[::-1], *[1] * (e.MOST_LOOPS - len(loops))])
        _require(len(loops) <= e.MOST_LOOPS)

    def scratch(self, *shape: int) -> View:
        """Memory of each chunk's own, for as long as the phase lasts."""
        layout, start = self.layout, self._scratch
        self._scratch += layout.chunks * _lines(shape)
        layout.scratch = max(layout.scratch, self._scratch)
        return layout.stand_in(shape, SCRATCH, start, _lines(shape))

    def product(self, out: View, a: View, b: View, add: View | None = None, period: int = 1) -> None:
        """out = a b + add. With a `period`, `a` has a last axis of that length, which the columns take in turns."""
        self._product(out, a, b, add, period, e.BY_ROWS)

    def sum_over_points(self, out: View, a: View, b: View, add: View | None = None, period: int = 1) -> None:
        """A `product` whose inner dimension is the points."""
        self._product(out, a, b, add, period, e.BY_INNER)

    def _product(self, out: View, a: View, b: View, add: View | None, period: int, tiled: int) -> None:
        if period > 1:
            _require(period in e.PERIODS and a.shape[-1] == period and a.strides[-1] == 4)
            a = a[..., 0]
        (rows, columns), inner = out.shape[-2:], b.shape[-2]
        operands = [(out, "rc"), (a, "ri"), (b, "ic"), (add, "rc")]
        self._write(e.PRODUCT, rows, inner, columns, operands, tiled, period)

    def gelu(self, out: View, x: View) -> None:
        self._elementwise(e.GELU, out, x, None, None)

    def gelu_back(self, out: View, x: View, gradient: View, d_x: View) -> None:
        """out = gelu(x), and then d_x = gradient gelu′(x)."""
        self._elementwise(e.GELU_BACK, out, x, gradient, d_x)

    def adam(self, gradient: View, first: View, second: View, numbers: View) -> None:
        """Update the moments, and turn the gradient into the move. The `numbers` are β₁, β₂, ε and the rate."""
        _require(numbers.shape == (4,) and numbers.strides == (4,))
        self._elementwise(e.ADAM, gradient, first, second, np.broadcast_to(numbers[:1], gradient.shape), whole=3)

    def _elementwise(self, operation: int, out: View, *others: View | None, whole: int = 4) -> None:
        views, (rows, columns) = [out, *others], out.shape[-2:]
        for view in views[:whole]:
            _require(
                view is None
                or (view.shape[-2] >= min(rows, self.tile) and view[(0,) * (view.ndim - 2)].flags.c_contiguous)
            )
            _require(view is None or self.points > 1 or view.shape[-2] == rows)
        operands = [(view, "rc" if n < whole else "r-") for n, view in enumerate(views)]
        self._write(operation, rows, 1, columns, operands)

    def scaled(self, out: View, factors: View, x: View, add: View | None = None) -> None:
        """out = factors x + add, with one factor for each row."""
        self._write(e.SCALED, out.shape[-2], 1, out.shape[-1], [(out, "rc"), (factors, "ri"), (x, "rc"), (add, "rc")])

    def dots(self, out: View, a: View, b: View, add: View | None = None) -> None:
        """out = Σ a b + add along each row."""
        self._write(e.DOTS, out.shape[-2], 1, a.shape[-1], [(out, "ri"), (a, "rc"), (b, "rc"), (add, "ri")])

    def transposed(self, out: View, a: View) -> None:
        _require(a.strides[-1] == 4 or a.shape[-1] == 1)
        self._write(e.TRANSPOSED, out.shape[-2], 1, out.shape[-1], [(out, "rc"), (a, "Cr"), (None, ""), (None, "")])

    def _write(
        self,
        operation: int,
        rows: int,
        inner: int,
        columns: int,
        operands: Sequence[tuple[View | None, str]],
        tiled: int = e.BY_ROWS,
        period: int = 1,
    ) -> None:
        """Each operand comes with a letter for each of its axes: rows, inner, or columns, which must be adjacent."""
        tiled = tiled if self.points > 1 else e.UNTILED
        sizes = {"r": rows, "i": inner, "c": columns, "C": columns, "-": columns}
        along = {e.UNTILED: "", e.BY_ROWS: "r", e.BY_INNER: "i"}[tiled]
        words = [operation, rows, inner, columns, period, tiled]
        for view, letters in operands:
            if view is None:
                # The null address, with the steps of `out`: a sum over the points adds to that after its first tile.
                words += [0] * e.ROW_STEP + words[e.OPERANDS + e.ROW_STEP :][:2] + [0] * e.MOST_LOOPS
                continue
            home = self.layout.homes[id(view if view.base is None else view.base)]  # a copy has none
            shape = (1,) * (len(self.loops) + 2 - view.ndim) + view.shape
            steps = (0,) * (len(shape) - view.ndim) + view.strides
            steps = tuple([step * (size > 1) for size, step in zip(shape, steps, strict=True)])
            _require(all(size in (1, loop) for size, loop in zip(shape[:-2], self.loops, strict=True)))
            point_step = 0
            for letter, size, step in zip(letters, shape[-2:], steps[-2:], strict=True):
                if letter == along:
                    _require(size in (1, self.tile, self.points))
                    point_step = step * (size == self.points)
                else:
                    _require(size == sizes[letter] or (size == 1 and letter != "c"))
                    _require(letter != "c" or size == 1 or step == 4)
            words += [home.slot, view.ctypes.data + home.shift, home.chunk_step, point_step, *steps[-2:]]
            words += [*steps[-3::-1], *[0] * (e.MOST_LOOPS - len(self.loops))]
        self.code.extend(words)
        self.code[self._start + e.COUNT] += 1


def _lines(shape: Sequence[int]) -> int:
    return -(-math.prod(shape) // LINE) * LINE


def _require(condition: bool) -> None:
    if not condition:
        raise ValueError("An operand's shape or strides do not suit its instruction.")
