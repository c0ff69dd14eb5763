"""What counts as familiar: limits that a fresh sample like the training ones rarely passes."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from fourierop.grid import Grid
from fourierop.surrogate import outlines
from fourierop.surrogate.coverage import Coverage, amplitudes, excess, probed
from fourierop.surrogate.operator import Operator
from fourierop.surrogate.rollout import one_pass
from fourierop.training.examples import Examples
from fourierop.training.principal import principal

FALSE_ALARMS = 2e-4  # aimed at, for each limit and sample
FIELD_MARGIN, SCALAR_MARGIN = 0.05, 0.02  # the least, as shares of the range
SHAPE_MARGIN, SHAPE_FLOOR = 1.2, 0.02
MOST_NEW = 0.9  # a share beyond this warns, unless held-out runs came near it
SPECTRUM_MARGIN, SPECTRUM_FLOOR = 5.0, 0.05
MOST_SHAPES = 128
FEW_RUNS, FOLDS = 100, 8
OUTLINE_SHARE, OUTLINE_MARGIN, OUTLINE_FLOOR = 0.98, 1.3, 3.0
BOX_MARGIN = 0.03


def coverage(
    operator: Operator, examples: Examples, train: np.ndarray, valid: np.ndarray, ranges: Mapping[str, Any]
) -> Coverage:
    """`ranges` holds the lowest and highest value of each "input", "parameter" and "time"."""
    most = min(1024, max(64, (1 << 23) // examples.grid.size))
    numbers, seen = np.concatenate([train[:most], valid[: most // 4]]), min(most, len(train))
    runs = np.unique(examples.runs[numbers], return_inverse=True)[1]
    probes, extremes, extents = _measured(operator, examples, numbers)
    count = int(runs.max()) + 1

    limits: dict[str, dict[str, list[float]]] = {kind: {} for kind in ranges}
    for name, (low, high) in ranges["input"].items():
        least = FIELD_MARGIN * (high - low) + 1e-6 * abs(high)
        below, above = (max(least, _margin(each, count)) for each in extremes[name])
        limits["input"][name] = [min(low, extremes[name][0].min()) - below, max(high, extremes[name][1].max()) + above]
    for kind in ("parameter", "time"):
        for name, (low, high) in ranges[kind].items():
            margin = SCALAR_MARGIN * (high - low) + 1e-6 * abs(high)
            # A parameter that spans decades enters by its logarithm, so zero is far from a small value.
            decades = kind == "parameter" and operator.encoder.param_spans[name].logarithmic
            limits[kind][name] = [low * (low / high) ** SCALAR_MARGIN if decades else low - margin, high + margin]

    folds = [torch.arange(len(numbers)) >= seen]
    if 2 < count < FEW_RUNS:  # too few are held out to show what is usual, so all take their turn
        folds = [torch.as_tensor(runs % FOLDS == fold) for fold in range(min(FOLDS, count))]
    shapes = _span(probes[:seen])
    spans = [_span(probes[~fold][:256]) for fold in folds] if len(folds) > 1 else [shapes]
    shares = [Coverage({}, {}, span, 0.0, 0.0).outside(probes[fold]) for span, fold in zip(spans, folds, strict=True)]
    held_out = len(np.unique(runs[torch.stack(folds).any(dim=0)]))
    usual, limit = _span_limit(torch.cat(shares).double().numpy(), held_out, len(shapes) - 1)
    lax = limit > SPECTRUM_FLOOR and not operator.grid.scattered
    spectrum = _spectrum(probes, folds, count, operator.grid) if lax else ([], 1.0)
    found = Coverage(dict(ranges), limits, shapes, usual, limit, *spectrum, variances=_variances(probes[:seen], shapes))
    return _with_meshes(found, probes, torch.cat(extents), runs) if extents else found


def _with_meshes(found: Coverage, probes: Tensor, extents: Tensor, runs: np.ndarray) -> Coverage:
    """Each run is held out in turn, to see how far from the others a shape usually lies."""
    (lows, highs), count, far = extents[:, 1:].chunk(2, dim=1), runs.max() + 1, [torch.zeros(1).double()]
    for fold in (torch.as_tensor(runs % FOLDS == each) for each in range(min(FOLDS, count) * (count > 1))):
        span = _span(others := probes[~fold][:256])
        far.append(outlines.distances(probes[fold], span, torch.tensor(_variances(others, span)), lows.shape[1]))
    usual = float(torch.cat(far).quantile(OUTLINE_SHARE))
    # Fine-tuning keeps the model's box, which its meshes may leave.
    box = [(lows.amin(0) - BOX_MARGIN).clamp(max=0).tolist(), (highs.amax(0) + BOX_MARGIN).clamp(min=1).tolist()]
    farthest = max(OUTLINE_FLOOR, float(OUTLINE_MARGIN + 6 / count) * usual)
    return replace(found, farthest=farthest, fewest_nodes=int(extents[:, 0].min()), box=box)


def united(old: Coverage, new: Coverage, holds_old_runs: bool) -> Coverage:
    """What either covers, without intervals. The shapes are those of an even mixture of the two."""

    def hull(one: Mapping[str, Any], other: Mapping[str, Any]) -> dict[str, Any]:
        return {
            kind: {k: [min(low, other[kind][k][0]), max(high, other[kind][k][1])] for k, (low, high) in each.items()}
            for kind, each in one.items()
        }

    new = replace(new, ranges=hull(old.ranges, new.ranges), limits=hull(old.limits, new.limits))
    if holds_old_runs:
        return new
    ranks, rows = np.arange(len(old.shapes) - 1), []
    guessed = np.array(new.variances or [1.0]).take(ranks, mode="clip").tolist()
    count = max(len(old.shapes), len(new.shapes))
    for each, variances in ((old, old.variances or guessed), (new, new.variances)):
        shapes = each.shapes.to(new.shapes)  # as points with its mean and covariance
        spokes = shapes.new_zeros(count, shapes.shape[1])
        spokes[: len(variances)] = shapes[1:] * (count * shapes.new_tensor(variances)[:, None]).sqrt()
        rows += [shapes[0] + spokes, shapes[0] - spokes]
    shapes = _span(points := torch.cat(rows))
    return replace(
        new,
        shapes=shapes,
        variances=_variances(points, shapes),
        usual=max(old.usual, new.usual),
        limit=max(old.limit, new.limit),
        spectrum=np.maximum(old.spectrum, new.spectrum).tolist() if old.spectrum and new.spectrum else [],
        spectrum_limit=max(old.spectrum_limit, new.spectrum_limit),
        farthest=max(old.farthest, new.farthest),
        fewest_nodes=min(old.fewest_nodes, new.fewest_nodes),
    )


def _variances(probes: Tensor, shapes: Tensor) -> list[float]:
    return list(((probes - shapes[0]) @ shapes[1:].T).square().mean(dim=0).tolist())


def _span_limit(shares: np.ndarray, runs: int, directions: int) -> tuple[float, float]:
    """The largest share outside the span among held-out `runs`, and a limit that stays below 1."""
    usual = min(float(shares.max()), 1.0)
    limit = max(SHAPE_FLOOR, SHAPE_MARGIN * usual, usual + _margin(shares, runs))
    # Near 1, what is left inside the span tells more. With d directions it is r times less than usual once in r^d.
    inside = math.sqrt(1 - usual**2) / max(3, 100 ** (1 / max(1, directions)))
    return usual, min(limit, max(MOST_NEW, math.sqrt(1 - max(inside, 3e-3) ** 2)))


def _spectrum(probes: Tensor, folds: list[Tensor], runs: int, grid: Grid) -> tuple[list[float], float]:
    """A bound on the inputs' amplitudes, and a limit on the share above it that held-out inputs stay well below."""
    each, margin = amplitudes(probes, grid), SPECTRUM_MARGIN * (1 + 30 / runs**2)  # few may all be weak at a wavenumber
    usual = max(float(excess(each[fold], margin * each[~fold].amax(dim=0), grid).max()) for fold in folds)
    return (margin * each.amax(dim=0)).tolist(), min(MOST_NEW, SPECTRUM_FLOOR + 0.5 / runs + 2 * usual)


def _measured(
    operator: Operator, examples: Examples, numbers: np.ndarray
) -> tuple[Tensor, dict[str, np.ndarray], list[Tensor]]:
    """The probed inputs; each input's lowest and highest value in each example, as (2, example); any mesh's extents."""
    probes, extents = [], []
    extremes: dict[str, list[Tensor]] = {name: [] for name in operator.schema.fields}
    for batch in map(one_pass, examples.pieces(numbers)):
        probes.append(probed(operator, batch).cpu())
        extents += [outlines.extents(batch)] if batch.nodes else []
        for name, found in extremes.items():
            low, high = (batch.masked(sign * batch.inputs[name], math.inf).flatten(1).amin(1) for sign in (1, -1))
            found.append(torch.stack([low, -high]).cpu())
    return torch.cat(probes), {k: torch.cat(each, dim=1).double().numpy() for k, each in extremes.items()}, extents


def _margin(values: np.ndarray, runs: int) -> float:
    """How far past the most extreme of `runs` a fresh one may fall, if their tail is exponential, as Gumbel's is."""
    deviation = values.std() * (1 + 5 / runs)  # few runs may well understate it
    return float(deviation * math.sqrt(6) / math.pi * math.log(1 + 1 / (FALSE_ALARMS * runs)))


def _span(probes: Tensor) -> Tensor:
    """The mean, then the principal directions."""
    return torch.cat(principal(probes, MOST_SHAPES, 1e-4)[:2]).to(probes.dtype)
