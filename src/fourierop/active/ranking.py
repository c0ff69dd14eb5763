"""Which candidates would teach a model the most."""

from collections.abc import Sequence

import numpy as np
import torch
from scipy.spatial import KDTree
from torch import Tensor

from fourierop.active.cases import as_candidates, unsolved
from fourierop.active.runs import keys
from fourierop.batch import Batch
from fourierop.data.dataset import Dataset
from fourierop.data.scattered import for_model
from fourierop.data.subsets import by_grid
from fourierop.errors import InputError, require_whole
from fourierop.mesh.mesh import Mesh
from fourierop.surrogate.arguments import Arguments
from fourierop.surrogate.bands import required
from fourierop.surrogate.coverage import probed
from fourierop.surrogate.rollout import passes
from fourierop.surrogate.schedules import require_spacing
from fourierop.surrogate.spread import Ensemble
from fourierop.surrogate.surrogate import Surrogate
from fourierop.training.loss import FLOOR

SKETCH = 64  # numbers that stand for a candidate's inputs, when distances are measured
PERIODS = 4  # into which a candidate's frames are gathered for that


def rank(
    surrogate: Surrogate, candidates: Dataset | Sequence[Mesh], count: int, *, solved: Dataset | None = None
) -> np.ndarray:
    """The numbers of the `count` candidates to solve next, best first.

    The choices step down through equal shares of the candidates' total spread, as a batch of the hardest alone would
    neglect the many easy ones. At each step, likeness to earlier choices and to the cases in `solved` counts against a
    candidate. Those cases may also be under way or have failed, and neither they nor repeats are chosen.

    A time stepper's candidates have their first states as inputs, with schedules and the times of all their frames.
    """
    required(surrogate.bands)
    candidates = as_candidates(candidates)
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
    gaps = KDTree(some).query(some, k=2)[0][:, 1]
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


@torch.no_grad()
def _survey(surrogate: Surrogate, data: Dataset) -> tuple[np.ndarray, np.ndarray]:
    """Each candidate's spread over all its frames, and a place such that near ones pose like problems."""
    operator, order, doubts, places = surrogate.operator, [], [], []
    for runs, part in by_grid(for_model(surrogate.schema, data)):
        arguments, pieces = _arguments(surrogate, unsolved(part)), []
        mask = surrogate.mask_for(part.grid) if arguments.mask is None else None
        for _, batch in arguments.batches(operator.anchor.device, mask):
            found = [_described(surrogate, each, number) for number, each in enumerate(passes(operator, batch))]
            pieces.append(torch.stack(found, dim=1).cpu())
        frames = torch.cat(pieces).reshape(len(runs), -1, pieces[0].shape[-1])
        doubt = frames[..., 0].cumsum(1) if surrogate.schema.history else frames[..., 0]  # a step's error stays
        order.append(runs)
        doubts.append(doubt.mean(dim=1))
        places.append(torch.nn.functional.adaptive_avg_pool1d(frames[..., 1:].mT, PERIODS).flatten(1))
    doubt, place = (torch.cat(each)[np.concatenate(order).argsort()] for each in (doubts, places))
    worst = 2 * float(doubt.nan_to_num(0, 0).max()) or 1.0  # for a rollout that blew up
    return doubt.nan_to_num(worst, worst).numpy(), place.nan_to_num(0, 0, 0).numpy()


def _arguments(surrogate: Surrogate, cases: Dataset) -> Arguments:
    """A stepper that reads several frames takes the first state to have held before."""
    schema = surrogate.schema
    if not schema.history:
        return surrogate.arguments(cases)
    if cases.time is None or (cases.frames or 0) <= schema.history or not set(schema.states) <= set(cases.inputs):
        raise InputError(
            f"A time stepper's candidates need the first frames of {', '.join(schema.states)} as inputs, and a time "
            f"of shape (1, frame) with more than {schema.history} frame(s)."
        )
    if schema.forcing or not schema.time:
        require_spacing(cases.time, schema.step or 1.0)
    inputs, params = ({k: v for k, v in each.items() if k in schema.inputs} for each in (cases.inputs, cases.params))
    for name in schema.states if schema.history > 1 else ():
        inputs[name] = np.repeat(inputs[name][np.arange(len(cases))][:, None], schema.history, axis=1)
    step, mask = np.diff(cases.time).mean(axis=1) if schema.time else None, cases.mask if schema.mask else None
    return surrogate.arguments(inputs, step, params, mask, cases.grid, cases.time.shape[1] - schema.history)


def _described(surrogate: Surrogate, batch: Batch, number: int) -> Tensor:
    """Of a pass with its answer, (sample, 1 + place): its doubt, and then its place."""
    operator, bands = surrogate.operator, required(surrogate.bands)
    signs = bands.signs(operator, surrogate.coverage, batch, number)
    # An ensemble's spread foretells the relative error. The last layer's does not shrink with a weak field.
    size = signs.size.clamp(min=FLOOR) if isinstance(bands.spread, Ensemble) else 1
    parts = [(signs.overall / size + signs.strange).flatten(1).mean(dim=1, keepdim=True), operator.encoder.units(batch)]
    if batch.schema.fields or batch.nodes:
        shapes = probed(operator, batch)
        mix = torch.randn(shapes.shape[1], SKETCH, generator=torch.Generator().manual_seed(0))
        variance = (sum(surrogate.coverage.variances) or 1.0) if batch.nodes else len(mix)
        parts.append(shapes @ mix.to(shapes) / (12 * SKETCH * variance) ** 0.5)  # as varied as a scalar in its span
    return torch.cat([part.double() for part in parts if part is not None], dim=1)
