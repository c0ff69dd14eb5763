"""A field's values or derivatives anywhere along one axis: spectral where it is periodic, local elsewhere."""

import math
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

from fourierop.errors import InputError
from fourierop.grid import Axis
from fourierop.layers.constants import constant

PHASES = 1 << 22  # the most entries of a dense Fourier matrix that exist at once
KEPT = 1 << 18  # the most entries of a matrix that is kept for the next call


def evaluate(values: Tensor, dim: int, axis: Axis, at: np.ndarray, order: int = 0) -> Tensor:
    """The `order`-th derivative along `dim`, whose points are those of `axis`, at the coordinates `at`."""
    lines = values.movedim(dim, -1)[..., : axis.distinct]
    if axis.periodic and axis.even:
        return _spectral(lines, axis, at, order).movedim(-1, dim)
    near, weights = _stencils(axis, at, order)
    return (lines[..., torch.as_tensor(near)] * lines.new_tensor(weights)).sum(-1).movedim(-1, dim)


def local_derivative(values: Tensor, dim: int, axis: Axis, order: int) -> Tensor:
    """At the axis's own points, from their stencils alone even where it is periodic: a NaN spreads no further."""
    near, weights = _own_stencils(axis, order)
    lines = values.movedim(dim, -1)
    return (lines[..., torch.as_tensor(near)] * lines.new_tensor(weights)).sum(-1).movedim(-1, dim)


@lru_cache(maxsize=32)
def _own_stencils(axis: Axis, order: int) -> tuple[np.ndarray, np.ndarray]:
    return _stencils(axis, axis.nodes, order)


def evaluate_often(values: Tensor, dim: int, axis: Axis, at: tuple[float, ...] | None, order: int = 0) -> Tensor:
    """`evaluate` at fixed coordinates, or with None at the axis's own: one product with a matrix that is kept."""
    if axis.points * (axis.points if at is None else len(at)) > KEPT:
        return evaluate(values, dim, axis, axis.nodes if at is None else np.array(at), order)
    return (values.movedim(dim, -1) @ constant(values, _matrix, axis, at, order)).movedim(-1, dim)


def _matrix(axis: Axis, at: tuple[float, ...] | None, order: int) -> np.ndarray:
    """(axis's points, coordinates)."""
    places, count = axis.nodes if at is None else np.array(at), axis.distinct
    matrix = np.zeros((axis.points, len(places)))
    if axis.periodic and axis.even:
        waves = _symbol(axis, order)[:, None] * _phases(count, _from_first(axis, places))
        matrix[:count] = np.fft.fft(waves, count, axis=0).real / count
    else:
        near, weights = _stencils(axis, places, order)
        matrix[near, np.arange(len(places))[:, None]] = weights
    return matrix


def _stencils(axis: Axis, at: np.ndarray, order: int) -> tuple[np.ndarray, np.ndarray]:
    """The points nearest each coordinate, and the weights that differentiate the polynomial through them.

    They lie to one side at a wall, and are of fourth order everywhere.
    """
    count = axis.distinct
    if count <= order:
        raise InputError(f"A derivative of order {order} needs more than {count} points on its axis.")
    nodes, unit = axis.unit[:count], (np.asarray(at, np.float64) - axis.start) / axis.length
    width = min(count, 4 + order + (order == 2))
    if axis.periodic:
        nodes, unit = np.concatenate([nodes - 1, nodes, nodes + 1]), unit % 1
    first = np.clip(np.searchsorted(nodes, unit - 1e-12) - width // 2, 0, len(nodes) - width)
    near = first[:, None] + np.arange(width)
    reach = (nodes[near[:, -1]] - nodes[near[:, 0]])[:, None]
    offsets = (nodes[near] - unit[:, None]) / (reach if width > 1 else 1)
    moments = math.factorial(order) * (np.arange(width) == order)
    weights = np.linalg.solve(offsets[:, None, :] ** np.arange(width)[:, None], moments)
    if not order:  # on a stored point, exactly its value
        hit = np.abs(offsets) < 1e-10
        weights = np.where(hit.any(axis=1, keepdims=True), hit, weights)
    return near % count, weights / (reach * axis.length) ** order


def _spectral(lines: Tensor, axis: Axis, at: np.ndarray, order: int) -> Tensor:
    count, unit = axis.distinct, _from_first(axis, at)
    amplitudes = torch.fft.rfft(lines, norm="forward")
    amplitudes = amplitudes * amplitudes.new_tensor(_symbol(axis, order) * _phases(count, unit[:1])[:, 0])
    unit, points, waves = unit - unit[0], len(unit), amplitudes.shape[-1]
    if np.allclose(unit, np.arange(points) / points, rtol=0, atol=1e-12):
        finer = points * -(-waves // points)  # a multiple that holds every wave
        return torch.fft.ifft(amplitudes, finer, norm="forward").real[..., :: finer // points]
    pieces = np.array_split(unit, -(-points * waves // PHASES))
    return torch.cat([(amplitudes @ amplitudes.new_tensor(_phases(count, x))).real for x in pieces], -1)


def _from_first(axis: Axis, at: np.ndarray) -> np.ndarray:
    return (np.asarray(at, np.float64) - axis.start) / axis.length - axis.unit[0]


def _symbol(axis: Axis, order: int) -> np.ndarray:
    """The derivative's factor on each wave of a real FFT, doubled where that stands for ±k."""
    k = np.arange(axis.distinct // 2 + 1)
    return np.where(2 * k % axis.distinct, 2, 1) * (2j * np.pi * k / axis.length) ** order


def _phases(count: int, unit: np.ndarray) -> np.ndarray:
    return np.exp(2j * np.pi * np.outer(np.arange(count // 2 + 1), unit))
