"""The kept modes of a whole grid, and how their coefficients are arranged for mixing."""

import itertools
import math
import operator
from collections.abc import Sequence
from functools import lru_cache, reduce
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor

from fourierop.bases import BASES, Mixed
from fourierop.bases.fourier import padded
from fourierop.errors import InputError, require_choice
from fourierop.grid import Axis, Grid
from fourierop.layers.constants import constant
from fourierop.layers.transforms import FFT, InTurns, Map, Matrix, matrix, transforms

T = TypeVar("T")


def each_axis(grid: Grid, what: str, value: T | Sequence[T]) -> tuple[T, ...]:
    """One value for every axis, or a sequence with one for each."""
    values: tuple[Any, ...] = tuple(value) if isinstance(value, Sequence) and not isinstance(value, str) else (value,)
    if len(values) not in (1, grid.ndim):
        raise InputError(f"Give one value of {what} for all axes, or {grid.ndim}, not {len(values)}.")
    return values * (grid.ndim // len(values))


class Modes:
    """A basis, a number of modes and a padding for each axis. Nothing here depends on the number of points."""

    def __init__(self, bases: Sequence[str], counts: Sequence[int], padding: Sequence[float]) -> None:
        for name, count, fraction in zip(bases, counts, padding, strict=True):
            require_choice("basis", name, BASES)
            if count < 1 or not 0 <= fraction <= 4:
                raise InputError(f"Modes must be at least 1 and padding from 0 to 4, not {count} and {fraction}.")
            if fraction and not BASES[name].paired:
                raise InputError(f"Padding goes with the basis 'fourier', not {name!r}.")
        self.bases = tuple(BASES[name] for name in bases)
        self.counts, self.padding = tuple(map(int, counts)), tuple(padding)
        mixed = [dim for dim, basis in enumerate(self.bases) if isinstance(basis, Mixed)]
        self.turns = {dim: 2**n for n, dim in enumerate(mixed)}
        self.classes = 2 ** len(mixed)  # channels this far apart take the same functions

    @property
    def sizes(self) -> list[int]:
        """The number of functions on each axis."""
        return [basis.size(count) for basis, count in zip(self.bases, self.counts, strict=True)]

    def axes(self, grid: Grid) -> list[Axis]:
        """The axes that the layers work on, margins included."""
        return [padded(a, p) if b.paired else a for a, b, p in zip(grid, self.bases, self.padding, strict=True)]

    def limits(self, grid: Grid) -> list[int]:
        return [basis.limit(axis) for basis, axis in zip(self.bases, self.axes(grid), strict=True)]

    def on(self, grid: Grid, like: Tensor, points: Sequence[int] | None = None) -> "Plan":
        """The transforms for the grid, or for the same domain with other numbers of points."""
        # `index` makes a compiler fix these sizes, since the matrices depend on them.
        shape = grid.shape if points is None else tuple([operator.index(n) for n in points])
        if not torch.compiler.is_compiling():
            return _plan(self, grid, shape, like.dtype, like.device)
        # A compiler cannot follow NumPy, and takes only tensors as constants.
        analyses, syntheses = [
            [Matrix(constant(like, _matrix, self, grid, shape, dim, which)) for dim in range(len(shape))]
            for which in (0, 1)
        ]
        return self.plan(analyses, syntheses)

    def plan(self, analyses: Sequence[Map], syntheses: Sequence[Map]) -> "Plan":
        analyses, syntheses = [
            [InTurns(each, self.turns[dim], back) if dim in self.turns else each for dim, each in enumerate(maps)]
            for maps, back in ((analyses, False), (syntheses, True))
        ]
        return Plan(analyses, syntheses, tuple([analysis.lengths[0] for analysis in analyses]))

    def synthesis(self, grid: Grid, dim: int) -> np.ndarray:
        """One axis's functions on the grid's own points, as (point, function)."""
        return _matrix(self, grid, grid.shape, dim, 1)[: grid.shape[dim]]

    def pairing(self) -> "Pairing":
        return Pairing(self.counts, [basis.paired for basis in self.bases])


class Plan:
    """The transforms for one grid, dtype and device. Fields are (batch, *points, channel)."""

    def __init__(self, analyses: Sequence[Map], syntheses: Sequence[Map], shape: tuple[int, ...]) -> None:
        self.analyses, self.syntheses, self.shape = analyses, syntheses, shape
        self.by_matrices = not any(isinstance(each, FFT) for each in analyses)

    def padded(self, values: Tensor) -> Tensor:
        """Add the margins, as zeros."""
        margins = [side for n, full in zip(values.shape[1:-1], self.shape, strict=True) for side in (full - n, 0)]
        return torch.nn.functional.pad(values, [0, 0, *reversed(margins)]) if any(margins) else values

    def cropped(self, values: Tensor, points: Sequence[int]) -> Tensor:
        return values if self.shape == tuple(points) else values[(slice(None), *map(slice, points))]

    def analyse(self, values: Tensor) -> Tensor:
        for dim, analysis in reversed(list(enumerate(self.analyses, 1))):
            values = analysis.along(values, dim)
        return values

    def synthesise(self, coefficients: Tensor) -> Tensor:
        for dim, synthesis in enumerate(self.syntheses, 1):
            coefficients = synthesis.along(coefficients, dim)
        return coefficients


def _matrix(modes: Modes, grid: Grid, shape: tuple[int, ...], dim: int, which: int) -> np.ndarray:
    return matrix(modes.bases[dim], modes.axes(grid.resized(shape))[dim], modes.counts[dim], which)


@lru_cache(maxsize=32)
def _plan(modes: Modes, grid: Grid, shape: tuple[int, ...], dtype: torch.dtype, device: torch.device) -> Plan:
    axes, like = modes.axes(grid.resized(shape)), torch.empty(0, dtype=dtype, device=device)
    pairs = [transforms(b, a, m, like) for b, a, m in zip(modes.bases, axes, modes.counts, strict=True)]
    return modes.plan([a for a, _ in pairs], [s for _, s in pairs])


class Pairing:
    """Turns products of cosines and sines into the complex amplitudes of wavevectors, held as real pairs.

    Only then is a product with one matrix for each wavevector a convolution. Amplitudes are
    (wavevector, part, batch, channel), with a real and an imaginary part, or one part where no axis is Fourier.
    Wavevectors run over the axes' modes, and then over the signs of all Fourier axes but the last.
    """

    def __init__(self, counts: Sequence[int], paired: Sequence[bool]) -> None:
        self.counts, self.paired = tuple(counts), tuple(paired)
        self.pairs = sum(paired)
        self.parts = 2 if self.pairs else 1
        self.signs = 2 ** max(0, self.pairs - 1)
        self.wavevectors = math.prod(counts) * self.signs
        self._sizes = [n * (1 + pair) for n, pair in zip(counts, paired, strict=True)]
        self._split = [size for n, pair in zip(counts, paired, strict=True) for size in (1 + pair, n)]
        d = len(counts)
        self._order = [*range(2, 2 * d + 1, 2), *range(1, 2 * d, 2), 0, 2 * d + 1]
        self._undo = [self._order.index(dim) for dim in range(2 * d + 2)]
        self._ordered = [self._split[dim - 1] for dim in self._order[:-2]]

    def gather(self, coefficients: Tensor) -> Tensor:
        channels = coefficients.shape[-1]
        values = coefficients.reshape(-1, *self._split, channels).permute(self._order)
        if self.pairs > 1:
            values = self._combine(values.reshape(self.wavevectors // self.signs, 2**self.pairs, -1), inverse=False)
        return values.reshape(self.wavevectors, self.parts, -1, channels)

    def scatter(self, amplitudes: Tensor) -> Tensor:
        channels = amplitudes.shape[-1]
        if self.pairs > 1:
            amplitudes = amplitudes.reshape(self.wavevectors // self.signs, 2**self.pairs, -1)
            amplitudes = self._combine(amplitudes, inverse=True)
        return amplitudes.reshape(*self._ordered, -1, channels).permute(self._undo).reshape(-1, *self._sizes, channels)

    def _combine(self, values: Tensor, inverse: bool) -> Tensor:
        return Matrix(_recombination(self.pairs, inverse, values))(values)


def times_i(amplitudes: Tensor) -> Tensor:
    """Multiply by the imaginary unit. The second part is the sine's coefficient, which is minus the imaginary part."""
    return amplitudes.flip(1) * constant(amplitudes, _signs_of_parts)


def _signs_of_parts() -> np.ndarray:
    return np.array([1.0, -1.0]).reshape(2, 1, 1)


def _recombination(pairs: int, inverse: bool, like: Tensor) -> Tensor:
    return constant(like, signs_from_products, pairs, inverse)


def signs_from_products(pairs: int, inverse: bool) -> np.ndarray:
    """cos(a ± b) and sin(a ± b) from the four products, and likewise for more axes."""
    rows = []
    for signs in itertools.product((1, -1), repeat=pairs - 1):
        amplitude = reduce(np.kron, (np.array([1, 1j * sign]) for sign in (*signs, 1)))
        rows += [amplitude.real, amplitude.imag]
    matrix = np.array(rows)
    return matrix.T / 2 ** (pairs - 1) if inverse else matrix
