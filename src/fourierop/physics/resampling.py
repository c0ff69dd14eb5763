"""Fields on another grid, or at scattered points."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from fourierop.errors import InputError
from fourierop.grid import Axis, Grid
from fourierop.physics.stencils import evaluate

VALUES = 1 << 24  # of the largest temporary


def resample(values: Any, grid: Grid, at: Any) -> Any:
    """Interpolate (sample, *points[, component]) from `grid` to another `Grid`, or to points of shape (point, axis).

    Periodic axes use their Fourier series, which is exact for every wave that `grid` carries; others use cubics.
    NumPy arrays give NumPy arrays, and tensors give differentiable tensors.
    """
    field = values if isinstance(values, Tensor) else torch.tensor(np.ascontiguousarray(values))
    field = field if field.dtype in (torch.float32, torch.float64) else field.double()
    if field.shape[1 : 1 + grid.ndim] != grid.shape:
        raise InputError(f"The values have shape {tuple(field.shape)}, but the grid asks for (sample, *{grid.shape}).")
    lines = coordinates(grid, at)
    if not field.numel() and isinstance(at, Grid):
        field = field.new_zeros(len(field), *at.shape, *field.shape[1 + grid.ndim :])
    elif isinstance(at, Grid) or grid.ndim == 1:
        for dim, (axis, line) in enumerate(zip(grid, lines, strict=True), 1):
            if not np.array_equal(line, axis.nodes):
                field = evaluate(field, dim, axis, line)
    else:
        size = max(1, VALUES * grid.shape[0] // field.numel())
        starts = range(0, len(lines[0]), size)
        field = torch.cat([_scattered(field, grid, [x[i : i + size] for x in lines]) for i in starts], dim=1)
    return field if isinstance(values, Tensor) else field.numpy()


def coordinates(grid: Grid, at: Any) -> list[np.ndarray]:
    """Each axis's coordinates of a target grid or of target points, which must lie in the domain of `grid`."""
    if grid.scattered:
        raise InputError("Scattered points have no grid to interpolate on. Give the wanted points as the inputs.")
    if isinstance(at, Grid):
        lines = [axis.nodes for axis in at] if at.names == grid.names else []
    else:
        points = np.asarray(at, np.float64)
        points = points.reshape(-1, 1) if points.ndim < 2 and grid.ndim == 1 else np.atleast_2d(points)
        lines = list(points.T) if points.ndim == 2 and points.size else []
    if len(lines) != grid.ndim:
        raise InputError(f"Give a Grid with the axes {', '.join(grid.names)}, or points of shape (point, {grid.ndim}).")
    for (name, axis), line in zip(grid.items(), lines, strict=True):
        _require_inside(name, axis, line)
    return lines


def _require_inside(name: str, axis: Axis, line: np.ndarray) -> None:
    beyond = np.abs(line - (axis.start + axis.stop) / 2) > axis.length * (0.5 + 1e-6)
    if (outside := ~np.isfinite(line) | (beyond & (not axis.periodic))).any():
        raise InputError(
            f"{name} = {line[outside][0]:g} lies outside the domain, [{axis.start:g}, {axis.stop:g}]. "
            "Ask only for points inside it."
        )


def _scattered(field: Tensor, grid: Grid, lines: list[np.ndarray]) -> Tensor:
    field = evaluate(field, 1, grid.axes[0], lines[0])
    for axis, line in zip(grid.axes[1:], lines[1:], strict=True):
        weights = evaluate(torch.eye(axis.points, dtype=field.dtype, device=field.device), 0, axis, line)
        field = torch.einsum("spn...,pn->sp...", field, weights)
    return field
