"""How far predictions are from the truth."""

import math
from collections.abc import Mapping

import torch
from torch import Tensor

from fourierop.batch import Batch
from fourierop.physics import norms
from fourierop.surrogate.operator import Operator
from fourierop.surrogate.rollout import as_model

FLOOR = 0.01  # of a field's usual size: a sample that has decayed further weighs no more for it
NOTHING = 1e-6
LEAST_WAVENUMBER = math.pi  # slopes over size, of any field without a mean (Poincaré's inequality)


def predictions(operator: Operator, example: Batch) -> dict[str, Tensor]:
    """In the shape of the truth: a stepper runs on its own frames for as long as that does."""
    return as_model(operator)(example).outputs


def errors(operator: Operator, example: Batch, guess: Mapping[str, Tensor], loss: str | None = None) -> Tensor:
    """For each sample, the mean over outputs and frames of the relative L2 error.

    A training `loss` may be the mean squared error instead. It adds the error of each logarithm that the model gives,
    without which the small values would count for nothing.
    """
    total = frame_errors(operator, example, guess, loss or "relative").mean(dim=1)
    for name, truth in example.outputs.items():
        if loss and (logged := operator.decoders[name].logged):
            miss = norms.rms(logged.transformed(guess[name]) - logged.transformed(truth), example.on(name))
            total = total + (miss**2 if loss == "mse" else miss).mean(dim=1) / len(example.outputs)
    return total


def frame_errors(operator: Operator, example: Batch, guess: Mapping[str, Tensor], loss: str) -> Tensor:
    each = []
    for name, truth in example.outputs.items():
        miss = norms.rms(_standard(operator, name, guess[name] - truth), example.on(name))
        each.append(miss**2 if loss == "mse" else miss / reference(operator, example, name))
    return each[0] if len(each) == 1 else torch.stack(each).mean(dim=0)


def slope_errors(operator: Operator, example: Batch, guess: Mapping[str, Tensor]) -> Tensor:
    """For each sample, the error of the slopes relative to the H1 norm, with each axis taken as of length 1.

    An output that is mostly its own mean weighs less, and a uniform one nothing: its H1 norm is no measure of slopes,
    and a loss that is relative to it would ask for flatness before the right value.
    """
    each = []
    for name, truth in example.outputs.items():
        with torch.no_grad():
            size, slopes = reference(operator, example, name), _slopes(operator, example, name, truth)
            weight = (slopes / (LEAST_WAVENUMBER * size)).clamp(max=1).square() / size.hypot(slopes)
        each.append(_slopes(operator, example, name, guess[name] - truth) * weight)
    return torch.stack(each).mean(dim=(0, 2))


def _slopes(operator: Operator, example: Batch, name: str, values: Tensor) -> Tensor:
    return norms.gradient_rms(_standard(operator, name, values), example)


def reference(operator: Operator, example: Batch, name: str) -> Tensor:
    """(sample, frame): what an output's error is relative to, in its standard units.

    An all-zero sample counts as one of usual size, and so does every value of a number, which may pass through zero.
    """
    truth, scale = example.outputs[name], operator.decoders[name].scale
    size = norms.rms(scale.standardised(truth), example.on(name))
    if not example.schema.outputs[name].support.ndim:
        return torch.ones_like(size)
    return torch.where(size < NOTHING, 1, size.clamp(min=FLOOR))


def working_reference(operator: Operator, example: Batch, name: str) -> Tensor:
    """The same in the units of the model's parts. The error of a logarithm is a relative one already."""
    size, logged = reference(operator, example, name), operator.decoders[name].logged
    return size if logged is None else torch.full_like(size, len(logged.size) / sum(logged.size))


def _standard(operator: Operator, name: str, differences: Tensor) -> Tensor:
    return differences / operator.decoders[name].scale.sizes(differences)
