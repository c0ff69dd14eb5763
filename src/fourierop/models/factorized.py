"""Spectral weights axis by axis."""

import math

from torch import Tensor, nn

from fourierop.layers.modes import Pairing
from fourierop.layers.spectral import SpectralWeights
from fourierop.models.spectral import Spectral


class AxisWeights(nn.Module):
    """R(k) = (1 + A₁(k₁)) (1 + A₂(k₂)) … − 1, with one matrix for each wavenumber of each axis.

    To first order that is a sum over the axes. The products let one layer join them, as 1 / |k|² does.
    """

    def __init__(self, pairing: Pairing, channels: int) -> None:
        super().__init__()
        axes = len(pairing.counts)
        signed = [dim for dim, pair in enumerate(pairing.paired) if pair][:-1]
        self._shape = [*pairing.counts, *[2] * len(signed)]
        self._dims = [[dim, axes + signed.index(dim)] if dim in signed else [dim] for dim in range(axes)]
        counts = [math.prod(self._shape[dim] for dim in dims) for dims in self._dims]
        self.factors = nn.ModuleList(SpectralWeights(Pairing([n], [pairing.parts == 2]), channels) for n in counts)
        for weight in self.parameters():
            weight.detach().div_(axes)

    def forward(self, amplitudes: Tensor) -> Tensor:
        values = amplitudes.unflatten(0, self._shape)
        for factor, dims in zip(self.factors, self._dims, strict=True):
            own, front = [*dims, len(self._shape)], list(range(len(dims) + 1))  # the other axes count as samples
            lines = values.movedim(own, front).contiguous()
            mixed = factor(lines.flatten(len(own), -2).flatten(0, len(dims) - 1))
            values = (lines + mixed.view(lines.shape)).movedim(front, own)
        return values.reshape(amplitudes.shape) - amplitudes


class FactorizedFNO(Spectral):
    """An `FNO` whose spectral weights grow with the sum of the axes' modes, not with their product."""

    kind = "factorized"

    def assemble(self, width: int) -> None:
        self.build(self.pairing, lambda: AxisWeights(self.pairing, width))
