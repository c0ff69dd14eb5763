"""Analysis and synthesis along one axis, as maps on the middle dimension of (lead, length, trail) tensors."""

import math
import operator
from abc import ABC, abstractmethod

import numpy as np
import torch
from torch import Tensor

from fourierop.bases import Basis, Fourier, Mixed
from fourierop.bases.basis import matrices
from fourierop.grid import Axis
from fourierop.layers.constants import constant

FFT_FROM_MODES = 96  # measured crossover; a fixed rule, so that runs repeat


class Map(ABC):
    """A linear map of the middle dimension."""

    lengths: tuple[int, int]  # of that dimension, before and after

    @abstractmethod
    def __call__(self, values: Tensor) -> Tensor: ...

    def along(self, values: Tensor, dim: int) -> Tensor:
        """Apply the map to any dimension after the first."""
        shape = values.shape
        trail = math.prod(shape[dim + 1 :])
        mapped = self(values.reshape(-1, shape[dim], trail))
        return mapped.reshape(*shape[:dim], mapped.shape[1], *shape[dim + 1 :])


class Matrix(Map):
    def __init__(self, matrix: Tensor) -> None:
        self.matrix, self.lengths = matrix, (matrix.shape[1], matrix.shape[0])

    def __call__(self, values: Tensor) -> Tensor:
        if values.shape[2] == 1:
            return torch.nn.functional.linear(values[..., 0], self.matrix)[..., None]
        if torch.compiler.is_compiling():
            return self.matrix @ values
        # Expanded, since `@` would copy the values into another order to make one large product.
        return torch.bmm(self.matrix.expand(values.shape[0], -1, -1), values)


class FFT(Map):
    """`gain` times the sums against cos 2πkx and sin 2πkx on the points i/n, or the adjoint of that."""

    def __init__(self, points: int, gain: Tensor, to_points: bool) -> None:
        self.points, self.gain, self.to_points = points, gain, to_points
        self.lengths = (2 * len(gain), points) if to_points else (points, 2 * len(gain))

    def __call__(self, values: Tensor) -> Tensor:
        modes = len(self.gain)
        if not self.to_points:
            sums = torch.fft.rfft(values, dim=1)[:, :modes]
            return torch.cat([sums.real * self.gain, sums.imag * -self.gain], dim=1)
        cosines, sines = self.gain * constant(values, _inverse_gains, self.points, modes)
        amplitudes = torch.complex(values[:, :modes] * cosines, values[:, modes:] * sines)
        return torch.fft.irfft(amplitudes, self.points, dim=1, norm="forward")


class InTurns(Map):
    """Two maps, stacked along their modes in `both`, that the channels take in turns of `turn` channels."""

    def __init__(self, both: Map, turn: int, to_points: bool) -> None:
        self.both, self.turn, self.to_points = both, turn, to_points
        before, after = both.lengths
        self.lengths = (before // 2, after) if to_points else (before, after // 2)

    def __call__(self, values: Tensor) -> Tensor:
        if self.to_points:
            return self.both(self._spread(values))
        first, second = self.both(values).chunk(2, dim=1)
        takes = self._takes(values)
        return torch.addcmul(first * takes[0], second, takes[1])

    def _takes(self, values: Tensor) -> Tensor:
        return constant(values, _turns, operator.index(values.shape[2]), self.turn)

    def _spread(self, values: Tensor) -> Tensor:
        return (values[:, None] * self._takes(values)).flatten(1, 2)


def _turns(channels: int, turn: int) -> np.ndarray:
    return np.arange(channels) // turn % 2 == np.arange(2)[:, None, None]


def transforms(basis: Basis, axis: Axis, modes: int, like: Tensor) -> tuple[Map, Map]:
    """Analysis and synthesis: matrices, or an FFT where so many modes are kept that it wins."""
    if (
        isinstance(basis, Fourier)
        and axis.even
        and axis.placement == "left"
        and FFT_FROM_MODES * (1 if _has_small_factors(axis.points) else 2) <= modes <= basis.limit(axis)
        and like.dtype in (torch.float32, torch.float64)
    ):
        analysis, synthesis = constant(like, _fft_gains, axis.points, modes)
        return FFT(axis.points, analysis, to_points=False), FFT(axis.points, synthesis, to_points=True)
    analysis, synthesis = (constant(like, matrix, basis, axis, modes, which) for which in (0, 1))
    return Matrix(analysis), Matrix(synthesis)


def _has_small_factors(points: int) -> bool:
    """A large prime factor makes an FFT about twice as slow."""
    return pow(2 * 3 * 5 * 7 * 11 * 13, points.bit_length(), points) == 0


def matrix(basis: Basis, axis: Axis, modes: int, which: int) -> np.ndarray:
    """The analysis (0) or the synthesis (1); for a mixed basis, those of its two halves stacked along the modes."""
    halves = [basis, Mixed(odd=True)] if isinstance(basis, Mixed) else [basis]
    return np.concatenate([matrices(half, axis, modes)[which] for half in halves], axis=which)


def _multiplicity(points: int, modes: int) -> np.ndarray:
    """How often an inverse real FFT counts each wavenumber: once for 0 and the Nyquist wave, else as ±k."""
    return np.where(2 * np.arange(modes) % points == 0, 1.0, 2.0)[:, None]


def _inverse_gains(points: int, modes: int) -> np.ndarray:
    """From cosines and sines to real and imaginary parts. Those that must be real are, as cuFFT may rely on it."""
    counted = _multiplicity(points, modes)
    return np.stack([1 / counted, (1 - counted) / counted])


def _fft_gains(points: int, modes: int) -> np.ndarray:
    height = Fourier().functions(np.zeros(1), modes)[0, :modes, None]
    return np.stack([_multiplicity(points, modes) / (points * height), height])
