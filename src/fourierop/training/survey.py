"""One pass over the training data: its normalisers and its ranges."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from fourierop.batch import Batch
from fourierop.schema import Variable
from fourierop.surrogate.rollout import one_pass
from fourierop.surrogate.scale import Logarithm, Scale
from fourierop.training.examples import Examples

MOST_VALUES = 1 << 24  # of one field; more would not change the statistics


@dataclass
class Moments:
    """Each component's mean and deviation, summed in float64 about the first values, and the field's extremes."""

    origin: Tensor | None = None
    sums: Tensor | float = 0.0
    count: int = 0
    low: float = math.inf
    high: float = -math.inf
    least_positive: float = math.inf

    def add(self, values: Tensor, batch: Batch) -> None:
        if (kept := batch.counted(values)) is not None:
            values = values[kept[..., 0].expand(values.shape[:-1])]
        values = values.reshape(-1, values.shape[-1]).double().cpu()
        self.origin = values[0].clone() if self.origin is None else self.origin
        about = values - self.origin
        self.sums = self.sums + torch.stack([about.sum(0), about.square().sum(0)])
        self.count += len(values)
        self.low, self.high = min(self.low, float(values.min())), max(self.high, float(values.max()))
        self.least_positive = min(self.least_positive, float(torch.where(values > 0, values, math.inf).min()))

    def logarithm(self, output: bool) -> Logarithm:
        return Logarithm.spanning(self.low, self.least_positive, self.high, output)

    def scale(self, variable: Variable, centre_from: float) -> Scale:
        """The mean is taken off where it is over `centre_from` deviations; elsewhere zero keeps its meaning."""
        assert isinstance(self.sums, Tensor)
        shift, square = self.sums / self.count
        mean, deviation = shift + self.origin, (square - shift**2).clamp(min=0).sqrt()
        rounded = torch.where((mean.float() - mean).abs() <= 0.1 * deviation, mean.float(), mean)
        offset = torch.where(mean.abs() > centre_from * deviation, rounded, 0)
        size = torch.where(offset != 0, deviation, deviation.hypot(mean))
        size = torch.where(size > 1e-12 * mean.abs(), size, torch.where(mean != 0, mean.abs(), 1))
        if variable.complex:  # one size for both parts, so that errors do not depend on the phase
            square = (deviation**2 + (mean - offset) ** 2).view(-1, 2).mean(1).repeat_interleave(2)
            size = torch.where(square > 0, square.sqrt(), size)
        return Scale(tuple(offset.tolist()), tuple(size.tolist()))


def survey(
    examples: Examples, train: np.ndarray, logarithms: Mapping[str, Logarithm] = {}
) -> tuple[dict[str, Moments], dict[str, Moments]]:
    """The moments of each input field and of each output, or of their `logarithms`."""
    inputs, outputs = (
        {name: Moments() for name in names} for names in (examples.schema.fields, examples.schema.outputs)
    )
    for example in map(one_pass, examples.pieces(np.sort(train[: max(64, MOST_VALUES // examples.grid.size)]))):
        for moments, tensors in ((inputs, example.inputs), (outputs, example.outputs)):
            for name, each in moments.items():
                values = logarithms[name](tensors[name].double()) if name in logarithms else tensors[name]
                each.add(values, example.on(name) if moments is outputs else example)
    return inputs, outputs
