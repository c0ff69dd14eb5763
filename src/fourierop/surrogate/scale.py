"""A field's normaliser."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from fourierop.layers.constants import constant

TINY, HUGE = 1e-30, 1e6  # of a field's greatest value in training
RESOLVED = 1e-6  # the same share, below which a logarithm with a shift is nearly linear
FAINTEST = 1e-9  # an output that falls further is a solver's rounding there, and not worth learning


@dataclass(frozen=True)
class Logarithm:
    """log(value / unit + shift). With a shift it is linear near zero, which it then takes and gives."""

    unit: float
    shift: float = 0.0

    @classmethod
    def spanning(cls, low: float, least_positive: float, high: float, output: bool) -> Self:
        if high <= 0:
            return cls(1.0, 1.0)
        plain = low > (FAINTEST if output else 1e10 * TINY) * high
        return cls(high, 0.0 if plain else max(RESOLVED, least_positive / high))

    def __call__(self, values: Tensor) -> Tensor:
        return ((values / self.unit).clamp(min=0) + (self.shift or TINY)).log()

    def inverse(self, logs: Tensor) -> Tensor:
        """It may fall below zero by as much as the shift."""
        return (logs.clamp(max=math.log(HUGE)).exp() - self.shift) * self.unit

    def refuses(self, values: Tensor) -> Tensor:
        return values < -0.01 * self.shift * self.unit if self.shift else values <= 0


@dataclass(frozen=True)
class Scale:
    """(value − offset) / size for each component, on the last axis, after any `logarithm`. It knows no grid.

    Offsets are float32 numbers where they can be, so that taking them from float32 values loses nothing.
    """

    offset: tuple[float, ...]
    size: tuple[float, ...]
    logarithm: Logarithm | None = None

    @classmethod
    def from_json(cls, said: Mapping[str, Any]) -> Self:
        return cls(**{**said, "logarithm": said.get("logarithm") and Logarithm(**said["logarithm"])})

    def __post_init__(self) -> None:
        vars(self).update(offset=tuple(map(float, self.offset)), size=tuple(map(float, self.size)))

    @property
    def needs_double(self) -> bool:
        """Whether float32 would drown the signal in its offset, or run out of exponents."""
        pairs = zip(self.offset, self.size, strict=True)
        return any(abs(offset) > 100 * size or not 1e-30 < size < 1e30 for offset, size in pairs)

    def offsets(self, like: Tensor) -> Tensor | float:
        return _numbers(self.offset, like)

    def sizes(self, like: Tensor) -> Tensor | float:
        return _numbers(self.size, like)

    def transformed(self, values: Tensor) -> Tensor:
        return values if self.logarithm is None else self.logarithm(values)

    def restored(self, standard: Tensor) -> Tensor:
        """The inverse of `standardised`."""
        values = standard * self.sizes(standard) + self.offsets(standard)
        return values if self.logarithm is None else self.logarithm.inverse(values)

    def standardised(self, values: Tensor) -> Tensor:
        values = self.transformed(values if values.dtype in (torch.float32, torch.float64) else values.double())
        return (values - self.offsets(values) if any(self.offset) else values) / self.sizes(values)


def _numbers(numbers: tuple[float, ...], like: Tensor) -> Tensor | float:
    return numbers[0] if len(numbers) == 1 else constant(like, np.array, numbers)
