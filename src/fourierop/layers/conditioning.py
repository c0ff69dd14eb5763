"""How time and parameters steer a network."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from fourierop.layers.constants import constant
from fourierop.layers.modes import Pairing
from fourierop.layers.spectral import gate

HIDDEN = 64
DISPLACEMENT = 0.1  # the share of an axis for one unit of the head's output


class Steering(NamedTuple):
    """One layer's share: a factor for each mode, and a scale and a shift for each pointwise channel."""

    modes: Tensor | None = None  # (wavevector, part, batch, 1)
    scale: Tensor | None = None  # (batch, in)
    shift: Tensor | None = None  # (batch, out)

    def affine(self, weight: Tensor, bias: Tensor) -> tuple[Tensor, Tensor]:
        """The pointwise weight and bias for each sample: cheaper than scaling the fields themselves."""
        if self.scale is None or self.shift is None:
            return weight, bias
        return weight * self.scale.unsqueeze(1), (bias + self.shift).unsqueeze(1)


class Conditioner(nn.Module):
    """A small network from the scalars to every layer's `Steering`. It starts by changing nothing.

    Along a Fourier axis each layer also gets a displacement, as a phase for every wavevector. Free factors alone
    would have to learn cos 2πkct anew for each k.
    """

    def __init__(self, scalars: int, pairing: Pairing, channels: list[tuple[int, int]]) -> None:
        super().__init__()
        self.shape = (pairing.wavevectors, pairing.parts, -1, 1)
        self.trunk = nn.Sequential(nn.Linear(scalars, HIDDEN), nn.GELU(), nn.Linear(HIDDEN, HIDDEN), nn.GELU())
        self.sizes = [size for pair in channels for size in (pairing.wavevectors * pairing.parts, *pair)]
        self.axes, self.displacements = (pairing.counts, pairing.paired), len(channels) * pairing.pairs
        self.head = nn.Linear(HIDDEN, sum(self.sizes) + self.displacements)
        nn.init.zeros_(self.head.weight)
        nn.init.zeros_(self.head.bias)
        for modes, scale, _ in self._layers(self.head.bias.detach()):
            modes[:: pairing.parts] = 1
            scale.fill_(1)

    def _layers(self, values: Tensor) -> list[tuple[Tensor, ...]]:
        pieces = values[..., : sum(self.sizes)].split(self.sizes, dim=-1)
        return [tuple(pieces[i : i + 3]) for i in range(0, len(pieces), 3)]

    def forward(self, scalars: Tensor, like: Tensor) -> list[Steering]:
        values = self.head(self.trunk(scalars.to(self.head.weight.dtype)))
        layers = self._layers(values.to(like.dtype))
        factors: Sequence[Tensor] = [modes.T.reshape(self.shape) for modes, _, _ in layers]
        if self.displacements:
            moves = values[:, -self.displacements :].T.unflatten(0, (len(layers), -1))
            angles = (constant(values, _phase_rates, *self.axes) @ moves).flatten(0, 1)
            phases = torch.stack([angles.cos(), angles.sin()], dim=1)[..., None].to(like.dtype)
            factors = gate(torch.cat(list(factors)), phases).chunk(len(layers))
        return [Steering(modes, scale, shift) for modes, (_, scale, shift) in zip(factors, layers, strict=True)]


def _phase_rates(counts: tuple[int, ...], paired: tuple[bool, ...]) -> np.ndarray:
    """(wavevector, Fourier axis): the radians for a unit of displacement, in the order of `Pairing`."""
    wavenumbers = np.indices(counts).reshape(len(counts), -1).T[:, np.array(paired)]
    signs = np.array([(*each, 1) for each in itertools.product((1, -1), repeat=sum(paired) - 1)])
    return 2 * np.pi * DISPLACEMENT * (wavenumbers[:, None] * signs).reshape(-1, sum(paired))
