"""Fixed local filters, which tell each point what the fields do around it at scales finer than the kept modes."""

import itertools
import math

import numpy as np
from torch import Tensor

from fourierop.bases import BASES, Basis
from fourierop.bases.basis import matrices
from fourierop.grid import Axis, Grid
from fourierop.layers.constants import constant

CUTOFF = 4.0  # wavenumber times width, beyond which a Gaussian passes nothing


def orders(ndim: int) -> list[tuple[int, ...]]:
    """Each filter's order of difference along each axis, up to the second in all."""
    return [each for each in itertools.product(range(3), repeat=ndim) if sum(each) <= 2]


def filtered(fields: Tensor, grid: Grid, widths: tuple[float, ...]) -> Tensor:
    """Each channel of (sample, *points, channel), smoothed by a Gaussian of each width, and its differences.

    Widths are shares of each axis, and the differences are taken over a width, so a finer grid gives the same values.
    A field is mirrored at the ends of an axis that is not periodic.
    """
    values = fields
    for axis in grid:  # each turn takes the first of the axes, and puts it last
        values = values.movedim(1, -1) @ constant(fields, _analysis, axis, min(widths))
    values = values[None]
    for dim, axis in enumerate(grid):
        values = values.movedim(3, -1)
        synthesis = constant(fields, _synthesis, axis, widths, tuple([each[dim] for each in orders(grid.ndim)]))
        values = (values.flatten(1, -2) @ synthesis).unflatten(1, values.shape[1:-1])
    return values.movedim((2, 0), (-2, -1)).flatten(-2)


def _waves(axis: Axis, width: float) -> tuple[Basis, np.ndarray]:
    """The basis, and the wavenumbers that pass a filter of this width and fit on the axis."""
    basis, first = (BASES["fourier"], 2 * math.pi) if axis.periodic else (BASES["cosine"], math.pi)
    return basis, first * np.arange(min(basis.limit(axis), math.ceil(CUTOFF / width / first)))


def _analysis(axis: Axis, width: float) -> np.ndarray:
    basis, wavenumbers = _waves(axis, width)
    return matrices(basis, axis, len(wavenumbers))[0].T


def _synthesis(axis: Axis, widths: tuple[float, ...], along: tuple[int, ...]) -> np.ndarray:
    """(filter, function, point)."""
    basis, wavenumbers = _waves(axis, min(widths))
    filters = []
    for width in widths:
        before, here, after = (basis.functions(axis.unit + side * width, len(wavenumbers)) for side in (-1, 0, 1))
        gains = np.resize(np.exp(-((wavenumbers * width) ** 2) / 2), here.shape[1])
        differences = here, after - before, 2 * (after - 2 * here + before)
        filters += [(gains * differences[order]).T for order in along]
    return np.stack(filters)
