"""A network's forward and backward programs.

Between two mixings of modes, a stage finishes one layer and starts the next on a tile of points: synthesis, activation,
analysis and the pointwise product. Only each layer's sum is kept. The backward pass recomputes the activations from it,
and overwrites it with its gradient.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from fourierop.kernels.mixing import Mixing
from fourierop.kernels.program import Layout, Phase, Program, View
from fourierop.layers.stack import Stack

TILE_VALUES = 3072  # in the widest array of a tile, so that a stage's few stay in the first-level cache
TILE_ROWS = 24  # every processor's tiles of registers divide this
FEW_OUTPUTS = 4  # up to here, a sum along each row is faster than a product


class Stages:
    """`forward` takes the input, the mixing's own tensors, the stack's, and the output.

    `backward` takes the output's gradient in its place, and then the gradients of the input and of the stack's
    tensors, each if it is wanted.
    """

    def __init__(
        self, mixing: Callable[[Layout], Mixing], shapes: Stack, chunks: int, for_input: bool, for_weights: bool
    ) -> None:
        self.layout = layout = Layout(chunks)
        self.mixing, self.shapes, self.keeps = mixing(layout), shapes, for_input or for_weights
        self.rows, self.points, depth = self.mixing.rows, self.mixing.points, len(shapes.layers)
        self.width, self.hidden, self.outputs = self.mixing.width, *(shapes.projection[n][0] for n in (0, 2))
        self.for_input, self.for_weights = for_input, for_weights
        self.inputs = shapes.layers[0].weight[-1]
        self.sums = _each(depth, self.keeps, lambda: layout.buffer(*self.rows, self.points, self.width))
        self.spectra = _each(depth, self.keeps, self.mixing.spectrum)
        self.forward, self.backward = Program(layout), Program(layout)
        self._write_forward(self.forward)
        if self.keeps:
            self._write_backward(self.backward, for_input, for_weights)
        layout.finish()
        del self.mixing, self.sums, self.spectra, self._hidden  # the stand-ins hold address space

    def _field(self, program: Program, channels: int) -> View:
        tensor = program.tensor(self.rows[0], math.prod(self.rows[1:]) * self.points, channels)
        return tensor.reshape(*self.rows, self.points, channels)

    def _stack(self, program: Program) -> Any:
        return self.shapes.holding([program.tensor(*shape) for shape in self.shapes.tensors()])

    def _by_rows(self, values: View) -> View:
        """Steered weights, with an axis for each loop over a sample's rows."""
        return values[(slice(None), *[None] * (len(self.rows) - 1))] if values.ndim == 3 else values

    def _phase(self, program: Program, widest: int) -> Phase:
        count = -(-self.points // (TILE_ROWS * max(2, TILE_VALUES // widest // TILE_ROWS)))
        return program.phase(*self.rows, points=self.points, tile=-(-self.points // (count * 12)) * 12)

    def _transposed(self, program: Program, weights: Sequence[View]) -> list[View]:
        copies = [self.layout.buffer(*weight.mT.shape) for weight in weights]
        for loops in sorted({weight.shape[:-2] for weight in weights}):
            phase = program.phase(*loops)
            for weight, copy in zip(weights, copies, strict=True):
                if weight.shape[:-2] == loops:
                    phase.transposed(copy, weight)
        return [self._by_rows(copy) for copy in copies]

    def _write_forward(self, program: Program) -> None:
        mixing, x = self.mixing, self._field(program, self.inputs)
        analysis, synthesis = mixing.functions(program)
        (layers, (hidden, hidden_bias, output, output_bias)), y = (
            self._stack(program),
            self._field(program, self.outputs),
        )
        lift, self._hidden, by_output, *weights = self._transposed(
            program, [layers[0].lift, hidden, output, *(layer.weight for layer in layers)]
        )
        phase = self._phase(program, self.width)
        v = phase.scratch(phase.tile, self.width)
        phase.product(v, x, lift)
        analysis.analyse(phase, mixing.analysed(self.spectra[0]), v)
        for n, layer in enumerate(layers):
            coefficients, last = mixing.forward(program, layer, self.spectra[n]), n + 1 == len(layers)
            phase = self._phase(program, max(self.width, self.hidden * last))
            v = phase.scratch(phase.tile, self.width)
            total = self.sums[n] if self.keeps else v
            if n == 0:
                phase.product(total, x, weights[0], self._by_rows(layer.bias))
            synthesis.synthesise(phase, total, coefficients, self.sums[n] if n else total)
            if not last:
                phase.gelu(v, total)
                analysis.analyse(phase, mixing.analysed(self.spectra[n + 1]), v)
                phase.product(self.sums[n + 1], v, weights[n + 1], self._by_rows(layers[n + 1].bias))
        wide = phase.scratch(phase.tile, self.hidden)
        phase.product(wide, total, self._hidden, hidden_bias)
        phase.gelu(wide, wide)
        if self.outputs > FEW_OUTPUTS:
            return phase.product(y, wide, by_output, output_bias)
        for n in range(self.outputs):
            phase.dots(y[..., n : n + 1], wide, output[n], output_bias[n : n + 1])

    def _write_backward(self, program: Program, for_input: bool, for_weights: bool) -> None:
        mixing, x = self.mixing, self._field(program, self.inputs)
        analysis, synthesis = mixing.functions(program)
        (layers, (hidden, hidden_bias, output, _)), d_y = self._stack(program), self._field(program, self.outputs)
        d_x = self._field(program, self.inputs) if for_input else None
        d_layers, d_projection = self._stack(program) if for_weights else ([None] * len(layers), None)
        totals = Totals(program)

        def learn(phase: Phase, gradient: View, values: View, d_weight: View, d_bias: View | None = None) -> None:
            """Add a tile's share to the gradients of a pointwise layer."""
            own = self._by_rows(totals.share(d_weight))
            phase.sum_over_points(own, gradient.mT, values, own)
            if d_bias is not None:
                own = self._by_rows(totals.share(np.atleast_2d(d_bias)))
                phase.sum_over_points(own, self.layout.ones(1, 1), gradient, own)

        phase, total = self._phase(program, max(self.width, self.hidden)), self.sums[-1]
        wide, d_wide = (phase.scratch(phase.tile, self.hidden) for _ in range(2))
        phase.product(wide, total, self._hidden, hidden_bias)
        phase.product(d_wide, d_y, output)
        phase.gelu_back(wide, wide, d_wide, d_wide)
        if d_projection:
            learn(phase, d_y, wide, *d_projection[2:])
            learn(phase, d_wide, total, *d_projection[:2])
        phase.product(total, d_wide, hidden)
        for n, layer, d_layer in reversed(list(zip(range(len(layers)), layers, d_layers, strict=True))):
            d_total, weight = self.sums[n], self._by_rows(layer.weight)
            synthesis.analyse(phase, mixing.analysed(mixing.mixed), d_total)
            d_analysed = mixing.backward(program, layer, d_layer, self.spectra[n], totals.share)
            phase = self._phase(program, self.width)
            v, d_v = (phase.scratch(phase.tile, self.width) for _ in range(2))
            analysis.synthesise(phase, d_v, d_analysed)
            if n:
                phase.product(d_v, d_total, weight, d_v)
                phase.gelu_back(v, self.sums[n - 1], d_v, self.sums[n - 1])
            elif d_x is not None:
                phase.product(d_x, d_v, layer.lift)
                phase.product(d_x, d_total, weight, d_x)
            if d_layer:
                learn(phase, d_total, v if n else x, d_layer.weight, d_layer.bias)
        if d_layer:
            learn(phase, d_v, x, d_layer.lift)
        totals.add_up()


class Totals:
    """Gradients to which every chunk adds. Each has a share of its own, so that the sums' order is fixed."""

    def __init__(self, program: Program) -> None:
        self.program = program
        self.shares: list[tuple[View, View, View]] = []

    def share(self, total: View) -> View:
        own, every = self.program.layout.for_each_chunk(*total.shape)
        self.shares.append((total, own, every))
        return own

    def add_up(self) -> None:
        """At the program's end. At its start, each chunk zeroes its shares."""
        program, layout = self.program, self.program.layout
        phase = program.phase()
        for total, _, every in self.shares:
            phase.product(total.reshape(1, -1), layout.ones(1, 1), every)
        with program.at_start():
            phase = program.phase(layout.chunks)
            for _, own, _ in self.shares:
                phase.product(own.reshape(1, -1), layout.ones(1, 1), own.reshape(1, -1)[:0])


def _each(depth: int, distinct: bool, make: Callable[[], View]) -> list[View]:
    return [make() for _ in range(depth)] if distinct else [make()] * depth
