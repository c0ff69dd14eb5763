"""Mixing the channels of each kept mode."""

import torch
from torch import Tensor, nn

from fourierop.layers.modes import Pairing, times_i


class SpectralWeights(nn.Module):
    """One matrix for each wavevector: `weight` is (wavevector, in, out), and `imaginary` too on a Fourier axis."""

    def __init__(self, pairing: Pairing, channels: int) -> None:
        super().__init__()
        shape = (pairing.wavevectors, channels, channels)
        deviation = 0.5 / (pairing.parts * channels) ** 0.5
        self.weight = nn.Parameter(deviation * torch.randn(shape))
        self.imaginary = nn.Parameter(deviation * torch.randn(shape)) if pairing.parts == 2 else None

    def tensors(self) -> tuple[Tensor, ...]:
        return (self.weight,) if (imaginary := self.imaginary) is None else (self.weight, imaginary)

    def forward(self, amplitudes: Tensor) -> Tensor:
        return mix(amplitudes, self.weight, self.imaginary)


def mix(amplitudes: Tensor, real: Tensor, imaginary: Tensor | None = None) -> Tensor:
    """Multiply (wavevector, part, batch, in) by each wavevector's complex matrix."""
    wavevectors, parts, _, channels = amplitudes.shape
    amplitudes = amplitudes.contiguous()
    mixed = torch.bmm(amplitudes.view(wavevectors, -1, channels), real.to(amplitudes.dtype))
    if imaginary is not None:
        turned = times_i(amplitudes).view(wavevectors, -1, channels)
        mixed = torch.baddbmm(mixed, turned, imaginary.to(amplitudes.dtype))
    return mixed.view(wavevectors, parts, -1, real.shape[-1])


def gate(amplitudes: Tensor, factors: Tensor | None) -> Tensor:
    """Scale each sample's wavevectors by factors (wavevector, part, batch, 1); a complex one shifts the wave too."""
    if factors is None:
        return amplitudes
    if factors.shape[1] == 1:
        return amplitudes * factors
    real, imaginary = factors.chunk(2, dim=1)
    amplitudes = amplitudes.contiguous()
    return torch.addcmul(amplitudes * real, times_i(amplitudes), imaginary)
