"""The posterior of the last layer and of the linear part, in one pass over the training runs."""

import numpy as np
import torch
from torch import Tensor

from fourierop.surrogate.bands import point_weights
from fourierop.surrogate.linear import LinearPart
from fourierop.surrogate.operator import Operator
from fourierop.surrogate.rollout import one_pass
from fourierop.surrogate.spread import DRAWS, Laplace, features, gains
from fourierop.training.examples import Examples
from fourierop.training.least_squares import Sample, normal_equations, sample

MOST_POINTS = 1 << 20  # of all the examples that the last layer's curvature is summed over
# The priors' precision, relative to the data's largest. They set the spread in directions that no run has tried.
NETWORK_PRIOR, LINEAR_PRIOR = 1e-6, 1e-10


@torch.no_grad()
def laplace(operator: Operator, examples: Examples, train: np.ndarray, left: Sample) -> Laplace:
    """A run counts as one observation, since its points are far from independent.

    What is `left` of runs that were held out sets the noise.
    """
    spread = Laplace(operator)
    if operator.network is not None and operator.uses_network:  # otherwise its noise stays zero
        spread.root.copy_(_root(_curvature(operator, examples, train), NETWORK_PRIOR))
        spread.noise.copy_(left.targets.flatten(0, -2).square().mean(dim=0).sqrt())
    if operator.linear is not None:
        _linear(spread, operator.linear, sample(operator, examples, train, 4096), left, examples)
    return spread


def _curvature(operator: Operator, examples: Examples, train: np.ndarray) -> Tensor:
    assert operator.network is not None
    identity = torch.eye(operator.network.output.in_features + 1)
    some, total = train[: max(32, MOST_POINTS // examples.grid.size)], torch.zeros_like(identity).double()
    for batch in map(one_pass, examples.pieces(some)):
        values = features(operator, batch, *operator.encode(batch)[1:], identity)
        values = values * gains(operator, batch).square().mean(dim=-1, keepdim=True).sqrt()
        if batch.nodes:
            values = values * (examples.grid.size * point_weights(batch).mean(dim=-1, keepdim=True)).sqrt()
        for piece in (values.flatten(0, -2) if batch.mask is None else values[batch.mask[:, 0, ..., 0]]).split(1 << 14):
            total += piece.double().T @ piece.double()
    return total * len(train) / (len(some) * examples.grid.size)


def _linear(spread: Laplace, part: LinearPart, train: Sample, left: Sample, examples: Examples) -> None:
    """Errors are relative to each sample's size, as in the fit."""
    gram = normal_equations(part, train, examples.grid)[0]
    plan, rng = part.modes.on(examples.grid, gram), torch.Generator().manual_seed(0)
    spread.probes.copy_(_root(gram, LINEAR_PRIOR) @ torch.randn(spread.probes.shape, generator=rng).double())
    misses = part.amplitudes(plan, left.targets.double()) / left.sizes[:, None]
    mixes = torch.randn(DRAWS, len(left.sizes), generator=rng).double() / len(left.sizes) ** 0.5
    spread.residuals.copy_(mixes @ misses)


def _root(precision: Tensor, prior: float) -> Tensor:
    """R with R Rᵀ = (precision + prior)⁻¹."""
    identity = torch.eye(precision.shape[-1], dtype=precision.dtype)
    largest = precision.diagonal(dim1=-2, dim2=-1).sum(dim=-1).max()
    factor = torch.linalg.cholesky(precision + (prior * largest + 1e-60) * identity)
    return torch.linalg.solve_triangular(factor.mT, identity, upper=True)
