"""A learned stencil over each point and its nearest neighbours."""

import itertools
import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from fourierop.grid import Grid


class Stencil(nn.Module):
    """On (batch, *points, channel), with one to three axes. It wraps round periodic ones, and sees zeros past walls."""

    def __init__(self, grid: Grid, in_channels: int, out_channels: int) -> None:
        super().__init__()
        self.periodic = [axis.periodic for axis in grid]
        taps = 3**grid.ndim
        # A stack of matrices, one for each neighbour, which is the form that the optimiser preconditions.
        self.weight = nn.Parameter(torch.randn(taps, out_channels, in_channels) * (2 / (taps * in_channels)) ** 0.5)
        self.bias = nn.Parameter(torch.zeros(out_channels))

    def forward(self, values: Tensor) -> Tensor:
        for dim, periodic in enumerate(self.periodic, 1):
            if periodic:
                values = torch.cat([values.narrow(dim, -1, 1), values, values.narrow(dim, 0, 1)], dim)
        if values.is_cuda and values.dtype == torch.float32:
            return self._by_products(values)
        convolve = (functional.conv1d, functional.conv2d, functional.conv3d)[len(self.periodic) - 1]
        weight = self.weight.to(values.dtype).movedim(0, -1).unflatten(-1, [3] * len(self.periodic))
        padding = [int(not periodic) for periodic in self.periodic]
        return convolve(values.movedim(-1, 1), weight, self.bias.to(values.dtype), padding=padding).movedim(1, -1)

    def _by_products(self, values: Tensor) -> Tensor:
        """One matrix product for each neighbour. cuDNN would round to TF32, and only a global switch prevents that."""
        margins = [int(not periodic) for periodic in reversed(self.periodic) for _ in range(2)]
        values = functional.pad(values, [0, 0, *margins])
        rows, shape = values.flatten(0, -2), values.shape[1:-1]
        # In the flat order each neighbour is a fixed number of rows away, so no shifted copies are needed.
        strides = [math.prod(shape[dim + 1 :]) for dim in range(len(shape))]
        offsets = [sum(steps) for steps in itertools.product(*((0, n, 2 * n) for n in strides))]
        total = self.bias.to(values.dtype)
        for offset, weight in zip(offsets, self.weight.to(values.dtype), strict=True):
            total = torch.addmm(total, rows.narrow(0, offset, rows.shape[0] - offsets[-1]), weight.T)
        total = functional.pad(total, (0, 0, 0, offsets[-1])).unflatten(0, values.shape[:-1])
        return total[(slice(None), *(slice(n - 2) for n in shape))]
