"""How much of a model's error shows that a symmetry is broken.

A model that trains on runs and their images learns the mean of the two laws. If the laws differ, it misses the runs by
some function of their fields, and the images by minus that function, while its own faults are alike on both. So the
misses, with the images' negated, are regressed on the terms that break symmetries: drifts, tilts, sources, squares and
unequal diffusion. Each run is then explained by the regression on the other runs, where chance explains nothing.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from fourierop.batch import Batch
from fourierop.surrogate.bands import centred
from fourierop.surrogate.operator import Operator
from fourierop.surrogate.rollout import one_pass

MOST_POINTS, MOST_CHANNELS = 256, 8
RIDGE = 1e-3


class Misses(NamedTuple):
    """At a sample of the points, and zero on masked ones."""

    terms: np.ndarray  # (run, point, term)
    values: np.ndarray  # (run, point, output channel)


def asymmetry(runs: Misses, images: Misses) -> tuple[float, float]:
    """The part of the misses that changes sign, as a share of their norm, and in standard errors."""
    terms = np.concatenate([runs.terms, images.terms], axis=1)
    values = np.concatenate([runs.values, -images.values], axis=1)
    sizes = np.linalg.norm(values, axis=(1, 2), keepdims=True)
    weights = 1 / (sizes + 0.1 * np.median(sizes) + 1e-30)  # or a few runs would decide, and nothing be sure
    terms, values = terms * weights, values * weights
    terms /= np.sqrt((terms**2).sum(axis=(0, 1))) + 1e-30
    grams, moments = terms.swapaxes(1, 2) @ terms, terms.swapaxes(1, 2) @ values
    others = np.linalg.solve(grams.sum(axis=0) - grams + RIDGE * np.eye(terms.shape[2]), moments.sum(axis=0) - moments)
    explained = (others * moments).sum(axis=(1, 2))
    share = np.sqrt(max(0.0, explained.sum()) / ((values**2).sum() + 1e-30))
    cosines = explained / (np.linalg.norm(terms @ others, axis=(1, 2)) + 1e-30)
    return float(share), float(cosines.mean() * np.sqrt(len(cosines) - 1) / (cosines.std() + 1e-30))


def misses(operator: Operator, example: Batch) -> Misses:
    batch, grid = one_pass(example), example.grid
    guess, (_, inputs, units) = operator(batch).outputs, operator.encode(batch)
    values = operator.standardised({name: example.outputs[name] - each for name, each in guess.items()}, grid)
    answers = centred(operator, batch._replace(outputs=guess))
    fields = torch.cat([inputs[..., -MOST_CHANNELS:].double(), answers[..., :MOST_CHANNELS]], dim=-1)
    points = np.random.default_rng(0).permutation(grid.size)[:MOST_POINTS]

    def sampled(tensor: Tensor) -> np.ndarray:
        return tensor.flatten(1, -2).cpu().double().numpy()[:, points]

    plain = sampled(fields)
    ones = np.ones((*plain.shape[:2], 1))
    terms, factors = [ones, plain, plain**2], [] if units is None else list(units.cpu().numpy().T[..., None, None])
    axes = [] if batch.nodes else zip(grid, np.unravel_index(points, grid.shape), strict=True)
    if batch.nodes:  # their numbering is not mirrored with them, so only their places may count
        angles = np.pi * sampled(batch.nodes["places"][:, 0])
        factors += [np.cos(k * angles[..., [axis]]) for k in (1, 2) for axis in range(angles.shape[-1])]
    for dim, (axis, index) in enumerate(axes, 1):
        ahead, behind = (_neighbours(fields, dim, side, axis.distinct if axis.periodic else None) for side in (1, -1))
        terms += [sampled(ahead - behind), sampled(ahead + behind - 2 * fields)]
        angle = np.pi * axis.unit[index, None]
        factors += [np.cos(2 * angle), np.sin(2 * angle) if axis.periodic else np.cos(angle)]
    terms += [factor * each for factor in factors for each in (ones, plain)]
    counted = batch.nodes.get("volumes", batch.mask)  # padding repeats one node, and would pass for a flaw
    kept = True if counted is None else sampled(counted[:, 0]) > 0
    return Misses(np.where(kept, np.concatenate(terms, axis=-1), 0), np.where(kept, sampled(values), 0))


def _neighbours(fields: Tensor, dim: int, side: int, period: int | None) -> Tensor:
    index = torch.arange(fields.shape[dim], device=fields.device) + side
    return fields.index_select(dim, index % period if period else index.clamp(0, fields.shape[dim] - 1))
