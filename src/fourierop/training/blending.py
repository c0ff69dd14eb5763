"""New inputs like the given ones. An equation holds for any input, so a residual can teach what was never solved."""

import math
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from fourierop.batch import Batch


def blended(batch: Batch, rng: np.random.Generator, send: Callable[[np.ndarray], Tensor]) -> Batch:
    """Replace half of the cases by random combinations of all, with the same mean and covariance.

    Each is drawn in towards the mean until it keeps within the given values, so that what is positive stays so. Linear
    constraints, such as a zero divergence or a wall's value, carry over.
    """
    count = len(batch.like)
    given = list(batch.inputs.values())
    if not given or count < 2:
        return batch
    weights = send(rng.normal(size=(count // 2, count)) / math.sqrt(count))
    rows = [values.reshape(count, -1) for values in given]
    means = [each.mean(0) for each in rows]
    changes = [weights.to(each.dtype) @ (each - mean) for each, mean in zip(rows, means, strict=True)]
    shares = torch.stack([_room(*each).double() for each in zip(rows, means, changes, strict=True)]).amin(0)
    new = (
        torch.cat([(mean + shares.to(mean.dtype) * change).clamp(each.min(), each.max()), each[count // 2 :]])
        for each, mean, change in zip(rows, means, changes, strict=True)
    )
    return batch._replace(inputs={name: next(new).view(values.shape) for name, values in batch.inputs.items()})


def _room(rows: Tensor, mean: Tensor, change: Tensor) -> Tensor:
    """(case, 1): the share of each change that stays within the range of `rows`, rounding aside."""
    room = torch.where(change > 0, rows.max() - mean, mean - rows.min()) + 1e-6 * mean.abs()
    return torch.where(change.abs() > room, room / change.abs(), 1).amin(1, keepdim=True)
