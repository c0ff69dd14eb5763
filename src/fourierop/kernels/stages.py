"""A network's forward and backward programs.

Between two mixings of modes, a stage finishes one layer and starts the next on a tile of points: synthesis, activation,
analysis and the pointwise product. Each layer's sum is kept. The backward pass recomputes the activation from it, and
overwrites it with its gradient.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from fourierop.kernels.integrals import Mixing
from fourierop.kernels.program import Phase, Program, View

TILE_VALUES = 3072  # in the widest array of a tile, so that a stage's few stay in the first-level cache
TILE_ROWS = 24  # every processor's tiles of registers divide this
FEW_OUTPUTS = 4  # up to here, a sum along each row is faster than a product


class Stages(ABC):
    """`forward` takes the input, the mixing's own tensors, the stack's, and the output.

    `backward` takes the output's gradient in its place, and then the gradients of the input and of the stack's
    tensors, each if it is wanted. `shapes` holds the shape of each of those in its place.
    """

    def __init__(self, mixing: Mixing, shapes: Any, inputs: int, for_input: bool, for_weights: bool) -> None:
        self.mixing, self.layout, self.shapes, self.keeps = mixing, mixing.layout, shapes, for_input or for_weights
        self.rows, self.points, self.width, self.depth = mixing.rows, mixing.points, mixing.width, len(shapes.layers)
        self.hidden, self.outputs = shapes.projection[0][0], shapes.projection[2][0]
        self.spectra = self.each(self.depth, mixing.spectrum)
        self.shares: list[tuple[View, View, View]] = []
        self.forward, self.backward = Program(self.layout), Program(self.layout)

        x, stack, y = self._start(self.forward, inputs)
        hidden, hidden_bias, output, output_bias = stack.projection
        by_hidden, by_output = self.transposed([hidden, output])
        phase, last = self.layers(x, stack)
        wide = phase.scratch(phase.tile, self.hidden)
        phase.product(wide, last, by_hidden, hidden_bias)
        phase.gelu(wide, wide)
        if self.outputs > FEW_OUTPUTS:
            phase.product(y, wide, by_output, output_bias)
        for n in range(self.outputs * (self.outputs <= FEW_OUTPUTS)):
            phase.dots(y[..., n : n + 1], wide, output[n], output_bias[n : n + 1])
        if not self.keeps:
            return

        x, stack, d_y = self._start(self.backward, inputs)
        d_x = self._field(inputs) if for_input else None
        d_stack = self._stack() if for_weights else shapes.holding([None] * len(shapes.tensors()))
        phase = self.phase(last=True)
        wide, d_wide = (phase.scratch(phase.tile, self.hidden) for _ in range(2))
        phase.product(wide, last, by_hidden, stack.projection[1])
        phase.product(d_wide, d_y, stack.projection[2])
        phase.gelu_back(wide, wide, d_wide, d_wide)
        self.learn(phase, d_y, wide, *d_stack.projection[2:])
        self.learn(phase, d_wide, last, *d_stack.projection[:2])
        phase.product(last, d_wide, stack.projection[0])
        self.layers_back(phase, x, d_x, stack, d_stack)
        self._add_up()

    @abstractmethod
    def layers(self, x: View, stack: Any) -> tuple[Phase, View]:
        """Returns the last phase, and what the projection reads in it."""

    @abstractmethod
    def layers_back(self, phase: Phase, x: View, d_x: View | None, stack: Any, d_stack: Any) -> None:
        """Goes on from a phase that has overwritten what the projection read with its gradient."""

    def _start(self, program: Program, inputs: int) -> tuple[View, Any, View]:
        self.program = program
        x = self._field(inputs)
        self.analysis, self.synthesis = self.mixing.functions(program)
        return x, self._stack(), self._field(self.outputs)

    def _field(self, channels: int) -> View:
        tensor = self.program.tensor(self.rows[0], math.prod(self.rows[1:]) * self.points, channels)
        return tensor.reshape(*self.rows, self.points, channels)

    def _stack(self) -> Any:
        return self.shapes.holding([self.program.tensor(*shape) for shape in self.shapes.tensors()])

    def each(self, count: int, make: Callable[[], View]) -> list[View]:
        """A buffer for each layer, or one for all where no backward pass follows."""
        return [make() for _ in range(count)] if self.keeps else [make()] * count

    def fields(self, count: int) -> list[View]:
        return self.each(count, lambda: self.layout.buffer(*self.rows, self.points, self.width))

    def by_rows(self, values: View) -> View:
        """Steered weights, with an axis for each loop over a sample's rows."""
        return values[(slice(None), *[None] * (len(self.rows) - 1))] if values.ndim == 3 else values

    def phase(self, last: bool = False) -> Phase:
        most = TILE_ROWS * max(2, TILE_VALUES // max(self.width, self.hidden * last) // TILE_ROWS)
        even = math.ceil(self.points / math.ceil(self.points / most) / (TILE_ROWS // 2)) * (TILE_ROWS // 2)
        return self.program.phase(*self.rows, points=self.points, tile=even)

    def transposed(self, weights: Sequence[View]) -> list[View]:
        copies = [self.layout.buffer(*weight.mT.shape) for weight in weights]
        for loops in sorted({weight.shape[:-2] for weight in weights}):
            phase = self.program.phase(*loops)
            for weight, copy in zip(weights, copies, strict=True):
                if weight.shape[:-2] == loops:
                    phase.transposed(copy, weight)
        return [self.by_rows(copy) for copy in copies]

    def learn(self, phase: Phase, d_out: View, values: View, d_weight: View | None, d_bias: View | None = None) -> None:
        """Add a tile's part to the gradients of a pointwise layer. Each chunk sums its own, to keep the order fixed."""
        for total, left, right in [(d_weight, d_out.mT, values), (d_bias, self.layout.ones(1, 1), d_out)]:
            if total is not None:
                own, every = self.layout.for_each_chunk(*np.atleast_2d(total).shape)
                self.shares.append((total.reshape(1, -1), own.reshape(1, -1), every))
                phase.sum_over_points(self.by_rows(own), left, right, self.by_rows(own))

    def _add_up(self) -> None:
        phase, ones = self.program.phase(), self.layout.ones(1, 1)
        for total, _, every in self.shares:
            phase.product(total, ones, every)
        with self.program.at_start():
            phase = self.program.phase(self.layout.chunks)
            for _, own, _ in self.shares:
                phase.product(own, ones, own[:0])  # an empty sum is zero


class Classical(Stages):
    """A layer's buffer first carries its pointwise term, and then holds its sum."""

    def layers(self, x: View, stack: Any) -> tuple[Phase, View]:
        mixing, layers, self.sums = self.mixing, stack.layers, self.fields(self.depth)
        lift, *weights = self.transposed([layers[0].lift, *(layer.weight for layer in layers)])
        self._analyse_lifted(x, lift)
        for n, layer in enumerate(layers):
            coefficients = mixing.forward(self.program, layer, self.spectra[n])
            phase = self.phase(last=n + 1 == self.depth)
            v = phase.scratch(phase.tile, self.width)
            total = self.sums[n] if self.keeps else v
            if not n:  # so few channels are cheaper to multiply than to carry
                phase.product(total, x, weights[0], self.by_rows(layer.bias))
            self.synthesis.synthesise(phase, total, coefficients, self.sums[n] if n else total)
            if n + 1 < self.depth:
                phase.gelu(v, total)
                self.analysis.analyse(phase, mixing.analysed(self.spectra[n + 1]), v)
                phase.product(self.sums[n + 1], v, weights[n + 1], self.by_rows(layers[n + 1].bias))
        return phase, total

    def _analyse_lifted(self, x: View, lift: View) -> None:
        """Where all channels take the same functions, analyse the input's few, and lift their coefficients."""
        out, self.few = self.mixing.analysed(self.spectra[0]), None
        if self.analysis.period == 1:
            phase, self.few = self.program.phase(*self.rows), self.layout.buffer(*out.shape[:-1], len(lift))
            self.analysis.analyse(phase, self.few, x)
            phase.product(out, self.few, lift)
        else:
            phase = self.phase()
            phase.product(v := phase.scratch(phase.tile, self.width), x, lift)
            self.analysis.analyse(phase, out, v)

    def layers_back(self, phase: Phase, x: View, d_x: View | None, stack: Any, d_stack: Any) -> None:
        mixing = self.mixing
        for n in reversed(range(self.depth)):
            layer, d_layer, d_total = stack.layers[n], d_stack.layers[n], self.sums[n]
            self.synthesis.analyse(phase, mixing.analysed(mixing.mixed), d_total)
            d_analysed = mixing.backward(self.program, layer, d_layer, self.spectra[n])
            phase = self.phase()
            v, d_v = (phase.scratch(phase.tile, self.width) for _ in range(2))
            if n or d_x is not None or self.few is None:
                self.analysis.synthesise(phase, d_v, d_analysed)
            if n:
                phase.product(d_v, d_total, self.by_rows(layer.weight), d_v)
                phase.gelu_back(v, self.sums[n - 1], d_v, self.sums[n - 1])
            self.learn(phase, d_total, v if n else x, d_layer.weight, d_layer.bias)
        if d_x is not None:
            phase.product(d_x, d_v, layer.lift)
            phase.product(d_x, d_total, self.by_rows(layer.weight), d_x)
        if self.few is None:
            self.learn(phase, d_v, x, d_layer.lift)
        else:
            self.learn(self.program.phase(*self.rows), d_analysed, self.few, d_layer.lift)


class Residual(Stages):
    """The layers' inputs are kept too. The gradient of the running v takes the place of the last."""

    def layers(self, x: View, stack: Any) -> tuple[Phase, View]:
        mixing, self.values = self.mixing, self.fields(self.depth + 1)
        self.sums = self.fields(self.depth) if self.keeps else []
        self.entry, *weights = self.transposed([stack.entry[0], *(layer.weight for layer in stack.layers)])
        phase = self.phase()
        phase.product(self.values[0], x, self.entry, self.by_rows(stack.entry[1]))
        phase.gelu(self.values[0], self.values[0])
        for n, layer in enumerate(stack.layers):
            self.analysis.analyse(phase, mixing.analysed(self.spectra[n]), self.values[n])
            coefficients = mixing.forward(self.program, layer, self.spectra[n])
            phase = self.phase(last=n + 1 == self.depth)
            change = phase.scratch(phase.tile, self.width)
            total = self.sums[n] if self.keeps else change
            phase.product(total, self.values[n], weights[n], self.by_rows(layer.bias))
            self.synthesis.synthesise(phase, total, coefficients, total)
            phase.gelu(change, total)
            phase.scaled(self.values[n + 1], self.layout.ones(1, 1), change, self.values[n])
        return phase, self.values[-1]

    def layers_back(self, phase: Phase, x: View, d_x: View | None, stack: Any, d_stack: Any) -> None:
        mixing, d_v = self.mixing, self.values[-1]
        for n in reversed(range(self.depth)):
            layer, d_layer = stack.layers[n], d_stack.layers[n]
            d_total = phase.scratch(phase.tile, self.width)
            phase.gelu_back(d_total, self.sums[n], d_v, d_total)
            self.synthesis.analyse(phase, mixing.analysed(mixing.mixed), d_total)
            self.learn(phase, d_total, self.values[n], d_layer.weight, d_layer.bias)
            phase.product(d_v, d_total, self.by_rows(layer.weight), d_v)
            d_analysed = mixing.backward(self.program, layer, d_layer, self.spectra[n])
            phase = self.phase()
            self.analysis.synthesise(phase, d_v, d_analysed, d_v)
        total = phase.scratch(phase.tile, self.width)
        phase.product(total, x, self.entry, self.by_rows(stack.entry[1]))
        phase.gelu_back(total, total, d_v, total)
        self.learn(phase, total, x, *d_stack.entry)
        if d_x is not None:
            phase.product(d_x, total, self.by_rows(stack.entry[0]))
