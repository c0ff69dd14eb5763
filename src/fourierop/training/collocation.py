"""A linear part that obeys the equation too: one Gauss-Newton step on the data's misses and the residuals together.

The step is exact for a linear equation. For any other it leaves a residual, and the linear part is then not used.
"""

import math
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import torch
from torch import Tensor

from fourierop.batch import Batch
from fourierop.surrogate.linear import LinearPart
from fourierop.surrogate.operator import Operator
from fourierop.training import loss
from fourierop.training.equation import Equation
from fourierop.training.least_squares import Regression, solve

DEGREES = (16, 8, 4, 2, 0)  # the first that is affordable
CASES_AN_UNKNOWN = 4  # for the unknowns of one mode
MOST_WORK = 1 << 25  # weights times values: each column of the Jacobian costs a prediction
NUDGE, RIDGE = 1e-3, 1e-13


def collocated(
    bare: Operator, regression: Regression, equation: Equation, valid: np.ndarray, position: bool
) -> tuple[LinearPart, float] | None:
    """The linear part, and the sum of its validation error and its residual. None if it would take too long."""
    examples, rng = equation.examples.reading(bare.schema), np.random.default_rng(0)
    parts = (regression.diagonal(position, degree) for degree in DEGREES)
    part = next((p for p in parts if p.weight.numel() * _cases(p) * bare.grid.size <= MOST_WORK), None)
    if part is None:
        return None
    operator = Operator(bare.grid, bare.encoder, bare.decoders, part).to(examples.device, torch.float64)
    weights, cases = part.weight.view(-1), _cases(part)
    terms = [partial(_misses, operator, example) for example in examples.pieces(equation.train[:cases])]
    terms.append(partial(_residuals, operator, equation, equation.draw(cases, rng)))
    gram, moments = weights.new_zeros(len(weights), len(weights)), weights.new_zeros(len(weights), 1)
    for term in terms:
        start = term()
        jacobian = torch.stack(list(_columns(term, weights, start)))
        gram.addmm_(jacobian, jacobian.T)
        moments.addmm_(jacobian, -start[:, None])
    weights.copy_(solve(gram[None], moments[None], RIDGE).flatten())
    held_out = next(examples.pieces(valid))
    error = loss.errors(operator, held_out, loss.predictions(operator, held_out)).mean()
    error += equation.loss(operator, equation.draw(cases, rng), "relative")
    return part.to("cpu", torch.float32), float(error.nan_to_num(math.inf))


def _cases(part: LinearPart) -> int:
    return max(32, CASES_AN_UNKNOWN * part.weight.shape[1])


def _columns(term: Callable[[], Tensor], weights: Tensor, start: Tensor) -> Iterator[Tensor]:
    """The change of a term with each weight, from all weights at zero."""
    for weight in weights:
        weight.fill_(NUDGE)
        yield (term() - start) / NUDGE
        weight.zero_()


def _misses(operator: Operator, example: Batch) -> Tensor:
    guess = loss.predictions(operator, example)
    misses = operator.standardised(
        {name: example.masked(guess[name] - truth) for name, truth in example.outputs.items()}, example.grid
    ).flatten(1)
    return (misses / misses.shape[1] ** 0.5).flatten()


def _residuals(operator: Operator, equation: Equation, cases: Batch) -> Tensor:
    return equation.physics.weight * equation.residuals(operator, cases).flatten()
