"""From a spread to bands: their shape and their size, from errors on runs that a model never saw."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from scipy.optimize import minimize
from torch import Tensor

from fourierop.data.dataset import Dataset
from fourierop.data.scattered import for_model
from fourierop.errors import InputError
from fourierop.surrogate.bands import (
    QUANTILES,
    TINY,
    Bands,
    Signs,
    coordinates,
    point_weights,
    required,
    runs_needed,
    width,
)
from fourierop.surrogate.loader import require_fit
from fourierop.surrogate.operator import Operator
from fourierop.surrogate.rollout import one_pass, passes
from fourierop.surrogate.spread import Spread
from fourierop.surrogate.surrogate import Surrogate
from fourierop.training.examples import Examples

SHAPING_VALUES, SCORED_VALUES = 1 << 14, 1 << 21  # drawn from all the points, where there are more
MESH_DRAWS = 2048  # the most from one mesh
SHAPING_LEVEL, USUAL_SHARE = 0.9, 0.95
FAINTEST = 1e-3  # of the inputs' size: a direction that varied less counts as if it varied this much
# The powers of the `Signs`, the log of the constant, and the power of the horizon. The limits keep a wide spread's
# band wide, and make a rollout's band grow.
USUAL_LAW, LIMITS = (0.6, 0.7, 0.2, -1.0, 0.6), ((0.0, 1.5), (0.5, 1.5), (0.0, 1.0), (-4.0, 6.0), (0.2, 3.0))
NOISY_LAW = (0.6, 0.7, 0.2, 4.0, 0.6)  # a second start, for errors that are mostly noise


class Check(NamedTuple):
    """A model with its spread, and examples that it was not fitted to."""

    operator: Operator
    spread: Spread
    numbers: np.ndarray


def calibrate(surrogate: Surrogate, data: Dataset, *, interval: float = 0.9) -> Surrogate:
    """The model with its bands sized on `data`: runs that it was not trained on, drawn as its future inputs will be.

    They must be enough for the `interval`, which is also the one that `evaluate` reports.
    """
    spread = required(surrogate.bands).spread
    require_fit(surrogate.schema, surrogate.grid, data := for_model(surrogate.schema, data))
    if surrogate.schema.mask != (data.mask is not None):
        raise InputError(f"These runs, {data}, must have a mask if and only if the training runs had one.")
    examples = Examples(data, surrogate.schema, surrogate.operator.anchor.device)
    return sized(surrogate, examples, [Check(surrogate.operator, spread, np.arange(len(examples.table)))], interval)


def sized(surrogate: Surrogate, examples: Examples, checks: Sequence[Check], interval: float) -> Surrogate:
    """The model with its bands sized on the errors in all these checks."""
    earlier, needed = required(surrogate.bands), runs_needed(interval)
    numbers = np.concatenate([each.numbers for each in checks])
    runs = np.unique(examples.runs[numbers]).searchsorted(examples.runs)
    if (count := int(runs[numbers].max()) + 1) < needed:
        raise InputError(
            f"A {interval:.4g} interval needs at least {needed} calibration runs, not {count}. Solve more."
        )
    bands = Bands(earlier.spread, surrogate.schema.out_channels, len(earlier.whitening), count)
    bands.law.copy_(earlier.law)
    bands.whitening.copy_(earlier.whitening)
    bands.to(examples.device)

    rng = np.random.default_rng(0)
    scores, owners, largest, whose = [], [], [], []
    for rows, signs, errors, kept in _errors(surrogate, examples, checks):
        ratios = torch.where(kept > 0, errors / width(signs, bands.law), 0).flatten(1, -2).cpu()
        largest.append(ratios.amax(dim=1))
        whose.append(runs[rows])
        picked = _picked(kept, SCORED_VALUES / len(numbers), rng)
        scores.append(ratios[picked])
        owners.append(runs[rows][picked[0].ravel()])
    pooled, owner = torch.cat(scores).numpy(), np.concatenate(owners)
    bands.pointwise.copy_(torch.tensor(np.column_stack([_thresholds(each, owner) for each in pooled.T])))
    parts = surrogate.operator.split(torch.cat(largest)).values()
    fields = torch.cat([part.amax((1, 2), True).expand_as(part) for part in parts], dim=-1).flatten(1)
    whole = np.zeros(bands.whole.shape)
    np.maximum.at(whole, np.concatenate(whose), fields.numpy())
    bands.whole.copy_(torch.tensor(np.sort(whole, axis=0)))
    said = {"method": bands.spread.settings()["kind"], "runs": count, "interval": float(interval)}
    return replace(surrogate, bands=bands, summary=surrogate.summary | {"uncertainty": said})


def _thresholds(scores: np.ndarray, owners: np.ndarray) -> np.ndarray:
    """For each level, the score below which a new run has that share of its values, on average.

    Quantiles of few runs cover a new one less than they claim. Leaving each run out in turn measures by how much.
    """
    owners, levels = np.unique(owners, return_inverse=True)[1], np.arange(1, QUANTILES + 1) / QUANTILES
    weights = 1 / np.bincount(owners)[owners]  # each run counts once, however many frames and cells it has
    quantiles = np.quantile(scores, levels, method="inverted_cdf", weights=weights)
    below = np.zeros((owners.max() + 1, QUANTILES))
    np.add.at(below, (owners, quantiles.searchsorted(scores).clip(max=QUANTILES - 1)), weights)
    below = below.cumsum(axis=1)  # each run's share at or below each quantile
    others = (below.sum(axis=0) - below) / max(1, len(below) - 1)
    picks = [each.searchsorted(levels - 1e-9).clip(max=QUANTILES - 1) for each in others]
    covered = np.take_along_axis(below, np.array(picks), axis=1).mean(axis=0)
    return quantiles[np.maximum(covered.searchsorted(levels), np.arange(QUANTILES)).clip(max=QUANTILES - 1)]


def shape(
    surrogate: Surrogate, examples: Examples, train: np.ndarray, valid: np.ndarray, checks: Sequence[Check]
) -> None:
    """Fit the law of the width, for the narrowest band that holds 90% of the values in these checks.

    The model's coverage was made from the `train` examples, and not from the `valid` ones.
    """
    bands, columns, rng = required(surrogate.bands), [], np.random.default_rng(0)

    def some(numbers: np.ndarray, parts: int = 1) -> np.ndarray:
        runs = examples.runs[numbers]
        return numbers[np.isin(runs, runs[: 32 // parts])] if surrogate.schema.history else numbers[: 1024 // parts]

    checks = [each._replace(numbers=some(each.numbers, len(checks))) for each in checks]
    valid, checked = some(valid), np.concatenate([each.numbers for each in checks])
    seen, fresh = (
        torch.cat([coordinates(surrogate.operator, surrogate.coverage, one_pass(e)) for e in examples.pieces(numbers)])
        for numbers in (train[: max(256, min(1024, (1 << 23) // examples.grid.size))], valid)
    )
    if variances := seen.square().mean(dim=0).tolist():
        whitening = (torch.tensor(variances) + FAINTEST**2 * sum(variances) + TINY).rsqrt()
        usual = max(float((each * whitening).norm(dim=1).quantile(USUAL_SHARE)) for each in (seen, fresh))
        bands.whitening.copy_(whitening / (usual + TINY))
    for _, signs, errors, kept in _errors(surrogate, examples, checks):
        picked = _picked(kept, SHAPING_VALUES / len(checked), rng)
        columns.append(torch.stack([each.expand_as(errors).flatten(1, -2)[picked] for each in (*signs, errors)]))
    for channel, (*signs, errors) in enumerate(torch.cat(columns, dim=1).movedim(-1, 0)):
        bands.law[:, channel] = _law(Signs(*signs), errors, len(np.unique(examples.runs[checked])))


def _law(signs: Signs, errors: Tensor, runs: int) -> Tensor:
    """With few runs, it stays near the usual law. Its scale is free, since calibration sets that."""
    centres = np.array([float(each.log().mean()) for each in signs[:3]])
    near = slice(*(int(len(errors) * (SHAPING_LEVEL + side)) + (side > 0) for side in (-0.03, 0.03)))

    def law(x: np.ndarray) -> Tensor:  # about the signs' centres, where the first term is 1
        return torch.tensor([-x[:3] @ centres, *x])

    def score(x: np.ndarray) -> float:
        half = width(signs, law(x)).numpy()
        factor = np.sort(errors.numpy() / half)[near].mean()  # a quantile, smoothed
        return np.log(factor * half.mean() + TINY**2) + np.square((x - USUAL_LAW) / np.ptp(LIMITS, axis=1)).sum() / runs

    starts, options = (USUAL_LAW, NOISY_LAW), {"xatol": 0.02, "fatol": 3e-4}
    found = [minimize(score, start, method="Nelder-Mead", bounds=LIMITS, options=options) for start in starts]
    return law(min(found, key=lambda each: each.fun).x)


@torch.no_grad()
def _errors(
    surrogate: Surrogate, examples: Examples, checks: Sequence[Check]
) -> Iterator[tuple[np.ndarray, Signs, Tensor, Tensor]]:
    """In pieces, for each pass: the examples' numbers, signs and errors in standard units, and the points' weights.

    A stepper rolls each run out from its first frames to its last.
    """
    whitening = required(surrogate.bands).whitening
    for operator, spread, numbers in checks:
        bands = Bands(spread, surrogate.schema.out_channels, len(whitening), 0)
        bands.whitening, done, count = whitening, 0, examples.most_passes(numbers)
        numbers = examples.starts(numbers, count)
        for batch in examples.pieces(numbers, count):
            rows = numbers[done : done + len(batch.like)]
            for number, answer in enumerate(passes(operator, batch)):
                misses = {k: batch.masked(v - answer.outputs[k]) for k, v in one_pass(batch, number).outputs.items()}
                errors = operator.standardised(misses, batch.grid).abs().double()
                yield rows, bands.signs(operator, surrogate.coverage, answer, number), errors, point_weights(batch)
            done += len(rows)


def _picked(kept: Tensor, count: float, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
    """An index into (example, point, channel) for up to about `count` points of each example, drawn by weight."""
    if kept.dtype == torch.bool:
        cells = kept.flatten(1).cpu().numpy()
        return np.nonzero(cells & (rng.random(cells.shape) < count / cells.shape[1]))
    draws, totals = math.ceil(min(count, MESH_DRAWS)), kept.mT.double().cumsum(-1).cpu().contiguous()
    marks = totals[..., -1:] * torch.tensor((np.arange(draws) + 1 - rng.random(draws)) / draws)
    points = torch.searchsorted(totals, marks).mT.flatten(0, 1).numpy()
    return np.arange(len(kept)).repeat(draws)[:, None], points, np.arange(kept.shape[-1])
