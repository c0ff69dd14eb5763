"""What a layer does between two stages: the transforms along all axes but the last, and the mixing of each mode."""

import math
from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import numpy as np

from fourierop.kernels.encoding import PERIODS
from fourierop.kernels.modes import Mixer
from fourierop.kernels.program import LINE, Layout, Phase, Program, View
from fourierop.layers.modes import Pairing, Plan
from fourierop.layers.transforms import InTurns, Map, Matrix

SHORTEST_PIECE = 48  # points


class Functions(NamedTuple):
    """Their values as (..., point, function), and with a `period` a last axis for the channels' turns."""

    values: View
    period: int = 1

    def analyse(self, phase: Phase, out: View, field: View) -> None:
        at = -2 - (self.period > 1)
        phase.sum_over_points(out, self.values.swapaxes(at, at + 1), field, period=self.period)

    def synthesise(self, phase: Phase, out: View, coefficients: View, add: View | None = None) -> None:
        phase.product(out, self.values, coefficients, add, self.period)


class Mixing(ABC):
    """The stages loop over `rows` of `points`: the lines along the last axis, or the pieces of a lone axis."""

    analyses: list[Functions]  # of each axis
    syntheses: list[Functions]

    def __init__(self, layout: Layout, pairing: Pairing, batch: int, shape: tuple[int, ...], width: int) -> None:
        self.layout, self.pairing, self.batch, self.shape, self.width = layout, pairing, batch, shape, width
        self.pairs = [(count, 1 + paired) for count, paired in zip(pairing.counts, pairing.paired, strict=True)]
        self.mixer, self.mixed = Mixer(layout, pairing, batch, width), self.spectrum()
        # Level n has the points of the axes before n, and the functions of the others. A stage reads the last level
        # while it writes it, so there are two of that.
        self.levels = [self._level(n) for n in range(1, len(shape))]
        self.back = [*self.levels[:-1], self._level(len(self.levels))] if self.levels else []
        self.rows, self.points, self.pieces = (batch, *shape[:-1]), shape[-1], None
        if len(shape) == 1 and (count := _pieces(batch, self.points, layout.chunks)) > 1:
            self.rows, self.points = (batch, count), self.points // count
            self.pieces = layout.buffer(batch, count, math.prod(self.pairs[0]), width)

    @abstractmethod
    def read(self, program: Program) -> None:
        """Take any tensors that hold the functions."""

    def functions(self, program: Program) -> list[Functions]:
        """Of the stages' analysis and synthesis."""
        self.read(program)
        both = [self.analyses[-1], self.syntheses[-1]]
        if self.pieces is None:
            return both
        at = both[0].values.ndim - 2 - (both[0].period > 1)
        return [
            Functions(values.reshape(*values.shape[:at], -1, self.points, *values.shape[at + 1 :]), period)
            for values, period in both
        ]

    def analysed(self, spectrum: View) -> View:
        """(*rows, function, channel): where a stage leaves what is to become the spectrum."""
        if self.pieces is not None:
            return self.pieces
        return self.levels[-1] if self.levels else self._first_level(spectrum)

    def forward(self, program: Program, layer: Any, spectrum: View) -> View:
        """Returns the coefficients for the next stage's synthesis."""
        self._gather(program, self.analyses, spectrum)
        self.mixer.mix(program.phase(*self.pairing.counts), layer, spectrum, self.mixed)
        return self._scatter(program, self.syntheses, self.mixed)

    def backward(self, program: Program, layer: Any, d_layer: Any, spectrum: View) -> View:
        """From the gradient that is to become `mixed` to that of what was analysed. It overwrites the spectrum."""
        self._gather(program, self.syntheses, self.mixed)
        self.mixer.mix_back(program.phase(*self.pairing.counts), layer, d_layer, spectrum, self.mixed)
        return self._scatter(program, self.analyses, spectrum)

    def spectrum(self) -> View:
        first, *others = self.pairing.counts
        line = self.batch * self.width
        stored = self.layout.buffer(*others, first, 2**self.pairing.pairs, line + LINE)[..., :line]
        return np.moveaxis(stored, -3, 0)

    def _level(self, n: int) -> View:
        """(sample, *points, function, *pairs, channel), stored so that the lines along axis n − 1 are contiguous."""
        sizes, line = [math.prod(pair) for pair in self.pairs[n:]], self.shape[n - 1] * self.width
        # A spare line of the cache keeps the stride from being a power of two, whose rows would evict each other.
        stored = self.layout.buffer(self.batch, *self.shape[: n - 1], *sizes[1:], sizes[0], line + LINE)[..., :line]
        lines = np.moveaxis(stored.reshape(*stored.shape[:-1], -1, self.width), [-2, -3], [n, n + 1])
        return lines.reshape(*lines.shape[: n + 2], *(size for pair in self.pairs[n + 1 :] for size in pair), -1)

    def _first_level(self, spectrum: View) -> View:
        axes = len(self.pairs)
        split = spectrum.reshape(*spectrum.shape[:axes], *(parts for _, parts in self.pairs), self.batch, self.width)
        ordered = split.transpose(2 * axes, *(n + axes * part for n in range(axes) for part in (0, 1)), 2 * axes + 1)
        return ordered.reshape(self.batch, -1, *ordered.shape[3:])

    def _lines(self, levels: list[View], axis: int) -> tuple[View, View]:
        """The functions along an axis, and its points, as matrices with all other axes as loops."""
        functions, points = levels[axis], levels[axis + 1]
        points = points.reshape(*points.shape[: axis + 2], *functions.shape[axis + 2 :])
        return np.moveaxis(functions, 1 + axis, -2), np.moveaxis(points, 1 + axis, -2)

    def _gather(self, program: Program, functions: list[Functions], spectrum: View) -> None:
        if self.pieces is not None:
            out = self._first_level(spectrum)[:, :, None]
            program.phase(*out.shape[:2]).product(out, self.layout.ones(1, 1), self.pieces.swapaxes(1, 2))
        for axis in reversed(range(len(self.levels))):
            out, field = self._lines([self._first_level(spectrum), *self.levels], axis)
            functions[axis].analyse(program.phase(*out.shape[:-2]), out, field)

    def _scatter(self, program: Program, functions: list[Functions], spectrum: View) -> View:
        levels = [self._first_level(spectrum), *self.back]
        for axis in range(len(self.levels)):
            coefficients, out = self._lines(levels, axis)
            functions[axis].synthesise(program.phase(*out.shape[:-2]), out, coefficients)
        return levels[-1] if self.pieces is None else levels[-1][:, None]


def _pieces(batch: int, points: int, chunks: int) -> int:
    """Into how many equal pieces to cut each sample, so that few samples keep all the threads busy."""
    counts = [n for n in range(1, chunks + 1) if n == 1 or (points % n == 0 and points >= n * SHORTEST_PIECE)]
    return min(counts, key=lambda n: math.ceil(batch * n / chunks) / n)


class OnGrid(Mixing):
    def __init__(self, layout: Layout, plan: Plan, pairing: Pairing, batch: int, points: int, width: int) -> None:
        super().__init__(layout, pairing, batch, plan.shape, width)
        self.analyses, self.syntheses = (
            [self._functions(each, *pair, to_points) for each, pair in zip(maps, self.pairs, strict=True)]
            for maps, to_points in ((plan.analyses, False), (plan.syntheses, True))
        )

    def read(self, program: Program) -> None:
        """They are constants."""

    def _functions(self, transform: Map, count: int, parts: int, to_points: bool) -> Functions:
        """In the order of the modes, with each sine beside its cosine."""
        plain = transform.both if isinstance(transform, InTurns) else transform
        assert isinstance(plain, Matrix)
        values = plain.matrix.numpy() if to_points else plain.matrix.numpy().T
        if not isinstance(transform, InTurns):
            return Functions(self.layout.constant(values.reshape(-1, parts, count).mT.reshape(len(values), -1)))
        period = min(each for each in PERIODS if each >= 2 * transform.turn)
        halves = values.reshape(-1, 2, count).mT
        return Functions(self.layout.constant(halves[..., np.arange(period) // transform.turn % 2]), period)


class OnMesh(Mixing):
    """Each sample brings its own functions."""

    def __init__(self, layout: Layout, pairing: Pairing, batch: int, points: int, width: int) -> None:
        super().__init__(layout, pairing, batch, (points,), width)

    def read(self, program: Program) -> None:
        shape = (self.batch, *self.shape, self.pairing.wavevectors)
        self.analyses, self.syntheses = [Functions(program.tensor(*shape))], [Functions(program.tensor(*shape))]
