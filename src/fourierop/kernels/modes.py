"""The mixing of one mode: pairing its cosines and sines, the gate, and the product with its matrices."""

from typing import Any

import numpy as np

from fourierop.kernels.program import Layout, Phase, View
from fourierop.layers.modes import Pairing, signs_from_products


class Mixer:
    """A spectrum is (*mode, component, sample × channel), with a component for each product of cosines and sines."""

    def __init__(self, layout: Layout, pairing: Pairing, batch: int, width: int) -> None:
        self.layout, self.pairing, self.batch, self.width = layout, pairing, batch, width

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

    def mix(self, phase: Phase, layer: Any, spectrum: View, mixed: View) -> None:
        pairing, amplitudes = self.pairing, self._amplitudes(phase, spectrum, layer.factors)[1]
        weights = [self._by_sign(weight) for weight in layer.mixing[: pairing.parts]]
        if not pairing.pairs:
            return phase.product(self._by_sample(mixed[..., 0, :]), amplitudes[0], weights[0][0])
        products = phase.scratch(2, *amplitudes.shape)
        for which, sign in np.ndindex(products.shape[:2]):
            phase.product(products[which, sign], amplitudes[sign], weights[which][sign])
        phase.product(mixed, self._recombinations(False)[1], products.reshape(4 * pairing.signs, -1))

    def mix_back(self, phase: Phase, layer: Any, d_layer: Any, spectrum: View, d_mixed: View) -> None:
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
