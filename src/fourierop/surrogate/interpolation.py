"""Interpolation by the polynomial through the nearest few nodes."""

import numpy as np
from torch import Tensor

from fourierop.grid import Axis, Grid
from fourierop.layers.constants import constant

WIDTH = 6


def lagrange(nodes: np.ndarray, at: np.ndarray) -> np.ndarray:
    """The weights (point, node) of the polynomial through each point's own `nodes`, which are (point, node)."""
    own = np.eye(nodes.shape[1], dtype=bool)
    factors = (at[:, None] - nodes)[:, None] / (nodes[:, :, None] - nodes[:, None] + own)
    return np.where(own, 1, factors).prod(axis=-1)


def stencil(nodes: np.ndarray, at: np.ndarray, width: int) -> tuple[np.ndarray, np.ndarray]:
    """The indices of `width` ascending nodes about each point, and their weights, both as (point, width)."""
    width = min(width, len(nodes))
    index = (np.searchsorted(nodes, at) - width // 2).clip(0, len(nodes) - width)[:, None] + np.arange(width)
    return index, lagrange(nodes[index], at)


def regridded(fields: Tensor, source: Grid, target: Grid, width: int = WIDTH) -> Tensor:
    """Fields (sample, *points, channel) moved to the target's points along the axes that are not periodic."""
    for dim, (old, new) in enumerate(zip(source, target, strict=True), 1):
        if not old.periodic and old != new:
            index = constant(fields.new_empty(0).long(), _stencil_between, old, new, width, 0)
            weights = constant(fields, _stencil_between, old, new, width, 1)
            weights = weights.reshape(*weights.shape, *[1] * (fields.ndim - dim - 1))
            terms = (fields.index_select(dim, index[n]) * weights[n] for n in range(min(width, old.points)))
            fields = sum(terms, next(terms))
    return fields


def _stencil_between(old: Axis, new: Axis, width: int, which: int) -> np.ndarray:
    return np.ascontiguousarray(stencil(old.unit, new.unit, width)[which].T)
