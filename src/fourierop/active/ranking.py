"""Which candidates would teach a model the most."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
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
from fourierop.surrogate.process import KERNELS
from fourierop.surrogate.rollout import passes
from fourierop.surrogate.schedules import require_spacing
from fourierop.surrogate.spread import Ensemble
from fourierop.surrogate.surrogate import Surrogate
from fourierop.training.loss import FLOOR

SKETCH = 64  # numbers that stand for a candidate's inputs, when distances are measured
PERIODS = 4  # into which a candidate's frames are gathered for that
SHORTLIST = 1500  # of many candidates: the most doubtful third, and others at random that stand for the rest
NUGGET = 1e-6  # the share of a case's variance that solving it leaves


class Survey(NamedTuple):
    """Each case's expected relative error, and a place such that near ones pose like problems.

    `coordinates` are those in the model's Gaussian process. They have no columns unless one pass of it answers a case.
    """

    doubts: Tensor
    places: Tensor
    coordinates: Tensor


def rank(
    surrogate: Surrogate, candidates: Dataset | Sequence[Mesh], count: int, *, solved: Dataset | None = None
) -> np.ndarray:
    """The numbers of the `count` candidates to solve next, best first.

    Each choice is the one that most lowers the expected relative error over all the candidates, once the earlier
    choices and the cases in `solved` are known. Those may also be under way or have failed, and neither they nor
    repeats are chosen.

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
    survey = _survey(surrogate, candidates)
    listed, shares = _shortlist(survey.doubts.numpy(), np.flatnonzero(fresh), max(SHORTLIST, count))
    survey = Survey(*(each[listed] for each in survey))
    if solved is not None:
        known = _survey(surrogate, solved)
        if known.coordinates.shape[1] != survey.coordinates.shape[1]:  # only one of the two has several frames
            survey, known = (each._replace(coordinates=each.coordinates[:, :0]) for each in (survey, known))
        survey = Survey(*(torch.cat([each, more[-SHORTLIST:]]) for each, more in zip(survey, known, strict=True)))
    weights = survey.doubts[: len(listed)] * torch.as_tensor(shares, device="cpu")
    return listed[_greedy(_correlations(surrogate, survey), weights, count)]


def _shortlist(doubts: np.ndarray, numbers: np.ndarray, most: int) -> tuple[np.ndarray, np.ndarray]:
    """Up to `most` of these candidates, and how many each one stands for."""
    top, rest = np.split(numbers[np.argsort(-doubts[numbers], kind="stable")], [most // 3])
    drawn = np.random.default_rng(0).permutation(rest)[: most - len(top)]
    return np.concatenate([top, drawn]), np.repeat([1, len(rest) / max(1, len(drawn))], [len(top), len(drawn)])


def _correlations(surrogate: Surrogate, survey: Survey) -> Tensor:
    """Of the cases' errors: under the posterior of the model's Gaussian process, or else by their distances."""
    if (process := surrogate.operator.process) is not None and survey.coordinates.shape[1]:
        return process.correlations(survey.coordinates.to(process.centres.device)).cpu()
    distances = torch.cdist(survey.places, survey.places)
    return KERNELS["Matérn"]((distances / (distances.median() + 1e-12)) ** 2)


def _greedy(covariance: Tensor, weights: Tensor, count: int) -> list[int]:
    """The cases that in turn leave the least weighted sum of deviations. Those beyond the `weights` are known."""
    free, chosen = len(weights), list[int]()
    known = covariance[free:, free:] + NUGGET * torch.eye(len(covariance) - free, dtype=torch.float64, device="cpu")
    left = covariance[:free, :free] - covariance[:free, free:] @ torch.linalg.solve(known, covariance[free:, :free])
    for _ in range(count):
        variances = left.diagonal().clamp(min=0)
        totals = (variances - left.square() / (variances[:, None] + NUGGET)).clamp(min=0).sqrt() @ weights
        totals[chosen] = torch.inf
        chosen.append(best := int(totals.argmin()))
        left = left - torch.outer(left[best], left[best]) / (variances[best] + NUGGET)
    return chosen


@torch.no_grad()
def _survey(surrogate: Surrogate, data: Dataset) -> Survey:
    """Over all of each case's frames."""
    operator, order, doubts, places, coordinates = surrogate.operator, [], [], [], []
    own = 0 if operator.process is None else operator.process.centres.shape[1]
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
        coordinates.append(frames[:, 0, 1 : 1 + own])
        places.append(torch.nn.functional.adaptive_avg_pool1d(frames[..., 1 + own :].mT, PERIODS).flatten(1))
    doubt, place, z = (torch.cat(each)[np.concatenate(order).argsort()] for each in (doubts, places, coordinates))
    worst = 2 * float(doubt.nan_to_num(0, 0).max()) or 1.0  # for a rollout that blew up
    passes_once = not (surrogate.schema.history or surrogate.schema.forcing or (surrogate.schema.time and data.frames))
    return Survey(doubt.nan_to_num(worst, worst), place.nan_to_num(0, 0, 0), z if passes_once else z[:, :0])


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
    """Of a pass with its answer, as columns: its doubt, its coordinates in any Gaussian process, and its place."""
    operator, bands = surrogate.operator, required(surrogate.bands)
    signs = bands.signs(operator, surrogate.coverage, batch, number)
    # An ensemble's spread and a process's foretell the error. The last layer's does not shrink with a weak field.
    size = signs.size.clamp(min=FLOOR) if isinstance(bands.spread, Ensemble) or operator.process is not None else 1
    _, fields, units = operator.encode(batch)
    own = None if operator.process is None else operator.process.coordinates(fields, units, batch.grid)
    parts = [(signs.overall / size + signs.strange).flatten(1).mean(dim=1, keepdim=True), own, units]
    if batch.schema.fields or batch.nodes:
        shapes = probed(operator, batch)
        mix = torch.randn(shapes.shape[1], SKETCH, generator=torch.Generator().manual_seed(0))
        variance = (sum(surrogate.coverage.variances) or 1.0) if batch.nodes else len(mix)
        parts.append(shapes @ mix.to(shapes) / (12 * SKETCH * variance) ** 0.5)  # as varied as a scalar in its span
    return torch.cat([part.double() for part in parts if part is not None], dim=1)
