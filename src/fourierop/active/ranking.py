"""Which candidates would teach a model the most."""

from typing import Any

import numpy as np
import torch
from scipy.spatial import KDTree
from torch import Tensor

from fourierop.active.runs import keys
from fourierop.batch import Batch
from fourierop.data.dataset import Dataset
from fourierop.errors import InputError, require_whole
from fourierop.surrogate.arguments import Arguments
from fourierop.surrogate.bands import required
from fourierop.surrogate.coverage import probed
from fourierop.surrogate.spread import Ensemble
from fourierop.surrogate.surrogate import Surrogate
from fourierop.training.loss import FLOOR

SKETCH = 64  # numbers that stand for a candidate's inputs, when distances are measured


def rank(surrogate: Surrogate, candidates: Dataset, count: int, *, solved: Dataset | None = None) -> np.ndarray:
    """The numbers of the `count` candidates to solve next, best first.

    The choices step down through equal shares of the candidates' total spread, as a batch of the hardest alone would
    neglect the many easy ones. At each step, likeness to earlier choices and to the cases in `solved` counts against a
    candidate. Those cases may also be under way or have failed, and neither they nor repeats are chosen.
    """
    required(surrogate.bands)
    if surrogate.schema.history or not isinstance(candidates, Dataset):
        raise InputError("Give the candidates as a Dataset of inputs, times and parameters, not as trajectories.")
    require_whole(count=(count, 1))
    names = np.array(keys(candidates))
    fresh = np.isin(np.arange(len(names)), np.unique(names, return_index=True)[1]) & ~np.isin(names, keys(solved))
    if count > fresh.sum():
        raise InputError(
            f"Only {fresh.sum()} of these candidates are distinct and unsolved, not {count}. Ask for fewer."
        )
    doubt, places = _survey(surrogate, candidates)
    taken = places[:0] if solved is None else _survey(surrogate, solved)[1]
    # The scale of likeness: how far apart as many candidates drawn at random would be.
    some = places[np.random.default_rng(0).permutation(len(places))[: max(2, min(count + len(taken), 512))]]
    gaps = KDTree(some).batch(some, k=2)[0][:, 1]
    reach = np.median(gaps[(gaps > 0) & np.isfinite(gaps)].tolist() or [1.0])

    distances, chosen = np.full(len(places), np.inf), []
    for place in taken:
        distances = np.minimum(distances, np.linalg.norm(places - place, axis=1))
    order, above = np.argsort(-doubt, kind="stable"), np.empty(len(doubt))
    above[order] = np.cumsum(weights := (doubt * fresh)[order]) - weights  # the doubt of those that have more
    for share in np.arange(count) / count:
        allowed = fresh & (above >= share * weights.sum())
        scores = doubt * -np.expm1(-4 * (distances / reach) ** 2)
        chosen.append(int(np.where(allowed if allowed.any() else fresh, scores, -1).argmax()))
        distances = np.minimum(distances, np.linalg.norm(places - places[chosen[-1]], axis=1))
        fresh[chosen[-1]] = False
    return np.array(chosen)


def _survey(surrogate: Surrogate, data: Dataset) -> tuple[np.ndarray, np.ndarray]:
    """Each candidate's spread, and a place such that near ones pose like problems."""
    operator, bands = surrogate.operator, required(surrogate.bands)

    def describe(batch: Batch) -> dict[str, Tensor]:
        signs = bands.signs(operator, surrogate.coverage, batch, operator(batch))
        # An ensemble's spread foretells the relative error. The last layer's does not shrink with a weak field.
        size = signs.size.clamp(min=FLOOR) if isinstance(bands.spread, Ensemble) else 1
        doubt = (signs.overall / size + signs.strange).flatten(1).mean(dim=1)
        parts = [operator.encoder.units(batch)]
        if batch.inputs:
            shapes = probed(operator, batch)
            mix = torch.randn(shapes.shape[1], SKETCH, generator=torch.Generator().manual_seed(0))
            parts.append(shapes @ mix.to(shapes) / (12 * mix.numel()) ** 0.5)  # as varied as a scalar in its span
        return {"doubt": doubt, "place": torch.cat([part.double() for part in parts if part is not None], dim=1)}

    given: Any = (data.inputs, data.time, data.params, data.mask, data.grid)
    found = surrogate.answer(Arguments(surrogate.schema, surrogate.grid, *given), describe, check=False)
    doubt, place = (found[name].mean(axis=1) if data.frames else found[name] for name in ("doubt", "place"))
    return np.nan_to_num(doubt), place
