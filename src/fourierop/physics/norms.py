"""The sizes of fields, for the loss, the bands and the evaluation alike.

Values are (sample, frame, *points, channel) on any support of a batch's domain, and each size is (sample, frame).
"""

import numpy as np
import torch
from torch import Tensor

from fourierop.batch import Batch
from fourierop.grid import Grid
from fourierop.layers.constants import constant
from fourierop.support import Support


def rms(values: Tensor, batch: Batch, where: Tensor | None = None) -> Tensor:
    """The root mean square over the channels and the cells that count, or over those of them `where` it is true."""
    weights = _weights(values, batch, where)
    if weights is None:
        return torch.linalg.vector_norm(values.flatten(2), dim=2) / values.shape[2:].numel() ** 0.5
    size = torch.linalg.vector_norm((torch.where(weights > 0, values, 0) * weights.sqrt()).flatten(2), dim=2)
    return size / (weights.flatten(2).sum(2) * values.shape[-1]).clamp(min=1e-30).sqrt()


def mean(values: Tensor, batch: Batch) -> Tensor:
    """Of each channel over the cells that count. The axes of points stay, with length 1."""
    points, weights = tuple(range(2, values.ndim - 1)), _weights(values, batch)
    if weights is None:
        return values.mean(points, keepdim=True)
    return (batch.masked(values) * weights).sum(points, True) / weights.sum(points, True)


def gradient_rms(values: Tensor, batch: Batch) -> Tensor:
    """Of the differences between neighbours that both count. Each axis has length 1, so that units cancel."""
    mask, sizes = batch.mask_of(values), [values.new_zeros(values.shape[:2])]
    for dim, axis in enumerate(batch.grid, 2):
        if values.shape[dim] > 1 and not batch.grid.scattered:  # scattered points have no neighbours
            rates = constant(values, _rates, batch.grid, dim - 2)
            where = (rates > 0).expand(1, 1, *values.shape[2:-1], 1)
            where = where if mask is None else where & mask.roll(-1, dim)
            if mask is None and all(each.even for each in batch.grid) and not axis.periodic:  # the same, but quicker
                sizes.append(rms(values.diff(dim=dim), batch) * rates.flatten()[0])
            else:
                sizes.append(rms((values.roll(-1, dim) - values) * rates, batch, where))
    return torch.linalg.vector_norm(torch.stack(sizes), dim=0)


def _rates(grid: Grid, dim: int) -> np.ndarray:
    """One over each point's distance to the next, and 0 where there is none."""
    axis = grid.axes[dim]
    gaps = np.diff(axis.unit, append=axis.unit[0] + axis.periodic)
    return np.divide(1, gaps, out=np.zeros_like(gaps), where=gaps > 0).reshape(-1, *[1] * (grid.ndim - dim))


def _weights(values: Tensor, batch: Batch, where: Tensor | None = None) -> Tensor | None:
    """(sample or 1, 1, *points, 1), or None where all are equal. A masked cell has none."""
    weights = None
    if batch.nodes and values.shape[2] > 1:
        weights = batch.nodes["weights:"].to(values.dtype)
    elif not all(axis.even for axis in batch.grid):
        weights = constant(values, Support.weights, Support(tuple(n > 1 for n in values.shape[2:-1])), batch.grid)
        weights = weights[None, None, ..., None]
    for kept in (batch.mask_of(values), where):
        if kept is not None:
            weights = kept.to(values.dtype) if weights is None else weights * kept
    return weights
