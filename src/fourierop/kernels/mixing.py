"""What a layer does between two stages: the transforms along all axes but the last, and the mixing of each mode."""

import math
from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import numpy as np

from fourierop.kernels.encoding import PERIODS
from fourierop.kernels.program import LINE, Layout, Phase, Program, View
from fourierop.layers.modes import Pairing, Plan, signs_from_products
from fourierop.layers.transforms import InTurns, Map, Matrix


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
    """A spectrum is (*mode, component, sample × channel), with a component for each product of cosines and sines."""

    rows: tuple[int, ...]  # the samples, and the points of the axes that the stages do not transform
    points: int

    def __init__(self, layout: Layout, pairing: Pairing, batch: int, width: int) -> None:
        self.layout, self.pairing, self.batch, self.width = layout, pairing, batch, width
        self.mixed = self.spectrum()

    def spectrum(self) -> View:
        first, *others = self.pairing.counts
        line = self.batch * self.width
        stored = self.layout.buffer(*others, first, 2**self.pairing.pairs, line + LINE)[..., :line]
        return np.moveaxis(stored, -3, 0)

    @abstractmethod
    def functions(self, program: Program) -> tuple[Functions, Functions]:
        """Of the stages' analysis and synthesis."""

    @abstractmethod
    def analysed(self, spectrum: View) -> View:
        """(*rows, function, channel): where a stage leaves what is to become the spectrum."""

    @abstractmethod
    def forward(self, program: Program, layer: Any, spectrum: View) -> View:
        """Returns the coefficients for the next stage's synthesis."""

    @abstractmethod
    def backward(self, program: Program, layer: Any, d_layer: Any, spectrum: View) -> View:
        """From the gradient that is to become `mixed` to that of what was analysed. It overwrites the spectrum."""

    def _by_sample(self, values: View) -> View:
        return values.reshape(*values.shape[:-1], self.batch, self.width)

    def _by_sign(self, values: View) -> View:
        """From (wavevector, ...) to (sign, *mode, ...)."""
        return np.moveaxis(values.reshape(*self.pairing.counts, -1, *values.shape[1:]), len(self.pairing.counts), 0)

    def _recombinations(self, gated: bool) -> tuple[View, View]:
        """From components to amplitudes, and those times i for a gate; and back from the products with both weights."""
        pairing = self.pairing
        times_i = np.kron(np.eye(pairing.signs), [[0, 1], [-1, 0]])
        there, back = (signs_from_products(pairing.pairs, inverse) for inverse in (False, True))
        there = np.vstack([there, times_i @ there]) if gated else there
        return self.layout.constant(there), self.layout.constant(np.hstack([back, back @ times_i]))

    def _amplitudes(self, phase: Phase, spectrum: View, factors: View | None) -> tuple[Any, Any]:
        """Before the gate, (turn by i, sign, part, ..., sample, channel), and after it, (sign, ..., row, channel)."""
        pairing, shape = self.pairing, (self.pairing.signs, self.pairing.parts, self.batch, self.width)
        if pairing.pairs:
            there = self._recombinations(factors is not None)[0]
            before = phase.scratch(len(there) // 2**pairing.pairs, *shape)
            phase.product(before.reshape(len(there), -1), there, spectrum)
        else:
            before = self._by_sample(spectrum[..., 0, :])[None, None, None]
        if factors is None:
            return before, before[0].reshape(pairing.signs, -1, self.width) if pairing.pairs else before[0, 0]
        after, factors = phase.scratch(*shape), self._by_sign(factors)
        for sign, part, turn in np.ndindex(*shape[:2], pairing.parts):
            out = after[sign, part]
            phase.scaled(out, factors[sign, ..., turn, :, :], before[turn, sign, part], out if turn else None)
        return before, after.reshape(pairing.signs, -1, self.width)

    def _mix(self, phase: Phase, layer: Any, spectrum: View, mixed: View) -> None:
        pairing, amplitudes = self.pairing, self._amplitudes(phase, spectrum, layer.factors)[1]
        weights = [self._by_sign(weight) for weight in layer.mixing[: pairing.parts]]
        if not pairing.pairs:
            return phase.product(self._by_sample(mixed[..., 0, :]), amplitudes[0], weights[0][0])
        products = phase.scratch(2, *amplitudes.shape)
        for which, sign in np.ndindex(products.shape[:2]):
            phase.product(products[which, sign], amplitudes[sign], weights[which][sign])
        phase.product(mixed, self._recombinations(False)[1], products.reshape(4 * pairing.signs, -1))

    def _mix_back(self, phase: Phase, layer: Any, d_layer: Any, spectrum: View, d_mixed: View) -> None:
        """Leaves the spectrum's gradient in its place."""
        pairing, factors = self.pairing, layer.factors
        shape, learning = (pairing.signs, pairing.parts, self.batch, self.width), d_layer.weight is not None
        if pairing.pairs:
            there, back = self._recombinations(factors is not None)
            d_products = phase.scratch(2, pairing.signs, 2 * self.batch, self.width)
            phase.product(d_products.reshape(4 * pairing.signs, -1), back.T, d_mixed)
            d_before = phase.scratch(len(there) // 2**pairing.pairs, *shape)
        else:
            d_products = self._by_sample(d_mixed[..., 0, :])[None, None]
            d_before = self._by_sample(spectrum[..., 0, :])[None, None, None]
        if learning:
            before, after = self._amplitudes(phase, spectrum, factors)
        d_after = d_before[0] if factors is None else phase.scratch(*shape)
        d_rows = d_after.reshape(pairing.signs, -1, self.width) if pairing.pairs else d_after[0]
        turned = phase.scratch(self.width, self.width)
        for sign, which in np.ndindex(shape[:2]):
            if learning:
                phase.product(self._by_sign(d_layer.mixing[which])[sign], after[sign].mT, d_products[which, sign])
            phase.transposed(turned, self._by_sign(layer.mixing[which])[sign])
            phase.product(d_rows[sign], d_products[which, sign], turned, d_rows[sign] if which else None)
        for sign, turn, part in np.ndindex(*shape[:2], pairing.parts) if factors is not None else ():
            if learning:
                out = self._by_sign(d_layer.factors)[sign, ..., turn, :, :]
                phase.dots(out, d_after[sign, part], before[turn, sign, part], out if part else None)
            phase.scaled(d_before[turn, sign, part], self._by_sign(factors)[sign, ..., turn, :, :], d_after[sign, part])
        if pairing.pairs:
            phase.product(spectrum, there.T, d_before.reshape(len(there), -1))


class OnGrid(Mixing):
    def __init__(self, layout: Layout, plan: Plan, pairing: Pairing, batch: int, points: int, width: int) -> None:
        super().__init__(layout, pairing, batch, width)
        self.rows, self.points, self.shape = (batch, *plan.shape[:-1]), plan.shape[-1], plan.shape
        self.pairs = [(count, 1 + paired) for count, paired in zip(pairing.counts, pairing.paired, strict=True)]
        self.analyses, self.syntheses = (
            [self._functions(each, *pair, to_points) for each, pair in zip(maps, self.pairs, strict=True)]
            for maps, to_points in ((plan.analyses, False), (plan.syntheses, True))
        )
        # Level n has the points of the axes before n, and the functions of the others. A stage reads the last level
        # while it writes it, so there are two of that.
        self.levels = [self._level(n) for n in range(1, len(self.shape))]
        self.back = [*self.levels[:-1], self._level(len(self.levels))] if self.levels else []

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

    def functions(self, program: Program) -> tuple[Functions, Functions]:
        return self.analyses[-1], self.syntheses[-1]

    def analysed(self, spectrum: View) -> View:
        return self.levels[-1] if self.levels else self._first_level(spectrum)

    def _lines(self, levels: list[View], axis: int) -> tuple[View, View]:
        """The functions along an axis, and its points, as matrices with all other axes as loops."""
        functions, points = levels[axis], levels[axis + 1]
        points = points.reshape(*points.shape[: axis + 2], *functions.shape[axis + 2 :])
        return np.moveaxis(functions, 1 + axis, -2), np.moveaxis(points, 1 + axis, -2)

    def _gather(self, program: Program, functions: list[Functions], spectrum: View) -> None:
        for axis in reversed(range(len(self.levels))):
            out, field = self._lines([self._first_level(spectrum), *self.levels], axis)
            functions[axis].analyse(program.phase(*out.shape[:-2]), out, field)

    def _scatter(self, program: Program, functions: list[Functions], spectrum: View) -> View:
        levels = [self._first_level(spectrum), *self.back]
        for axis in range(len(self.levels)):
            coefficients, out = self._lines(levels, axis)
            functions[axis].synthesise(program.phase(*out.shape[:-2]), out, coefficients)
        return levels[-1]

    def forward(self, program: Program, layer: Any, spectrum: View) -> View:
        self._gather(program, self.analyses, spectrum)
        self._mix(program.phase(*self.pairing.counts), layer, spectrum, self.mixed)
        return self._scatter(program, self.syntheses, self.mixed)

    def backward(self, program: Program, layer: Any, d_layer: Any, spectrum: View) -> View:
        self._gather(program, self.syntheses, self.mixed)
        self._mix_back(program.phase(*self.pairing.counts), layer, d_layer, spectrum, self.mixed)
        return self._scatter(program, self.analyses, spectrum)


class OnMesh(Mixing):
    """Each sample brings its own functions, whose analysis and synthesis the programs take as tensors."""

    def __init__(self, layout: Layout, pairing: Pairing, batch: int, points: int, width: int) -> None:
        super().__init__(layout, pairing, batch, width)
        self.rows, self.points = (batch,), points

    def functions(self, program: Program) -> tuple[Functions, Functions]:
        shape = (self.batch, self.points, self.pairing.wavevectors)
        return Functions(program.tensor(*shape)), Functions(program.tensor(*shape))

    def analysed(self, spectrum: View) -> View:
        return self._by_sample(spectrum[:, 0]).swapaxes(0, 1)

    def forward(self, program: Program, layer: Any, spectrum: View) -> View:
        self._mix(program.phase(*self.pairing.counts), layer, spectrum, self.mixed)
        return self.analysed(self.mixed)

    def backward(self, program: Program, layer: Any, d_layer: Any, spectrum: View) -> View:
        self._mix_back(program.phase(*self.pairing.counts), layer, d_layer, spectrum, self.mixed)
        return self.analysed(spectrum)
