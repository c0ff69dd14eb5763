"""How far predictions are from the truth."""

import math
from collections.abc import Mapping

import torch
from torch import Tensor

from fourierop.grid import Grid
from fourierop.layers.constants import constant
from fourierop.surrogate.operator import Operator
from fourierop.training.examples import Example

FLOOR = 0.01  # of a field's usual size: a sample that has decayed further weighs no more for it
NOTHING = 1e-6
LEAST_WAVENUMBER = math.pi  # slopes over size, of any field without a mean (Poincaré's inequality)


def predictions(operator: Operator, example: Example) -> dict[str, Tensor]:
    """In the shape of the truth: a stepper runs on its own frames for as long as that does."""
    if not operator.signature.history:
        return operator(example.query)
    frames = next(iter(example.truth.values())).shape[1]
    passes = list(operator.march(example.query, frames // operator.signature.ahead, example.steps))
    return {name: torch.cat([each[name] for each in passes], dim=1) for name in example.truth}


def errors(operator: Operator, example: Example, guess: Mapping[str, Tensor], loss: str = "relative") -> Tensor:
    """For each sample, the mean over outputs and frames of the relative L2 error, or of the mean squared error."""
    return frame_errors(operator, example, guess, loss).mean(dim=1)


def frame_errors(operator: Operator, example: Example, guess: Mapping[str, Tensor], loss: str) -> Tensor:
    each = []
    for name, truth in example.truth.items():
        miss = _size(operator, example, name, guess[name] - truth)
        each.append(miss**2 if loss == "mse" else miss / reference(operator, example, name))
    return each[0] if len(each) == 1 else torch.stack(each).mean(dim=0)


def slope_errors(operator: Operator, example: Example, guess: Mapping[str, Tensor]) -> Tensor:
    """For each sample, the error of the slopes relative to the H1 norm, with each axis taken as of length 1.

    An output that is mostly its own mean weighs less, and a uniform one nothing: its H1 norm is no measure of slopes,
    and a loss that is relative to it would ask for flatness before the right value.
    """
    each = []
    for name, truth in example.truth.items():
        with torch.no_grad():
            size, slopes = reference(operator, example, name), _slopes(operator, example, name, truth)
            weight = (slopes / (LEAST_WAVENUMBER * size)).clamp(max=1).square() / size.hypot(slopes)
        each.append(_slopes(operator, example, name, guess[name] - truth) * weight)
    return torch.stack(each).mean(dim=(0, 2))


def _slopes(operator: Operator, example: Example, name: str, values: Tensor) -> Tensor:
    """(sample, frame): the root mean square of the differences between neighbours that both count."""
    grid, mask, scale = example.query.grid, example.query.mask, operator.decoders[name].scale
    values = values.reshape(len(values), -1, *grid.shape, len(scale.size))
    values = values / scale.sizes(values)
    norms = []
    for dim, points in enumerate(grid.shape, 1):
        steps = values.diff(dim=1 + dim)
        if mask is not None:
            both = mask.narrow(dim, 0, points - 1) & mask.narrow(dim, 1, points - 1)
            steps = torch.where(both[:, None, ..., None], steps, 0)
        norms.append(torch.linalg.vector_norm(steps.flatten(2), dim=2) * points)
    return torch.linalg.vector_norm(torch.stack(norms), dim=0) / (grid.size * len(scale.size)) ** 0.5


def reference(operator: Operator, example: Example, name: str) -> Tensor:
    """(sample, frame): what an output's error is relative to. An all-zero sample counts as one of usual size."""
    truth, scale = example.truth[name], operator.decoders[name].scale
    size = _size(operator, example, name, truth - scale.offsets(truth) if any(scale.offset) else truth)
    return torch.where(size < NOTHING, 1, size.clamp(min=FLOOR))


def _size(operator: Operator, example: Example, name: str, values: Tensor) -> Tensor:
    """(sample, frame): the root mean square over the cells that count, in the output's standard units."""
    grid, mask = example.query.grid, example.query.mask
    scale = operator.decoders[name].scale
    values = values.reshape(len(values), -1, grid.size, len(scale.size))
    values = values / scale.sizes(values)
    if not all(axis.even for axis in grid):
        values = values * constant(values, Grid.norm_weights, grid).sqrt().reshape(-1, 1)
    cells: Tensor | int = grid.size
    if mask is not None:
        values, cells = torch.where(mask.reshape(len(mask), 1, -1, 1), values, 0), mask.flatten(1).sum(1, keepdim=True)
    return torch.linalg.vector_norm(values, dim=(2, 3)) / (cells * len(scale.size)) ** 0.5
