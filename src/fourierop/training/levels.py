"""The error between the levels of a time or a parameter, which validation at those same levels cannot see.

Validation vouches for the model's answers at the levels. Between two of them, its error is at most its distance from
the polynomial through those answers, plus that polynomial's own error.
"""

import math
from collections.abc import Callable, Collection
from dataclasses import replace
from functools import partial
from operator import itemgetter
from typing import Any

import numpy as np
import torch
from torch import Tensor

from fourierop.surrogate import rollout
from fourierop.surrogate.arguments import POINTS
from fourierop.surrogate.bands import centred
from fourierop.surrogate.coverage import NEGLIGIBLE
from fourierop.surrogate.interpolation import lagrange
from fourierop.surrogate.operator import Operator
from fourierop.surrogate.surrogate import Surrogate
from fourierop.training import loss, plan
from fourierop.training.examples import Examples

TOLERATED = 2.0  # times the usual error: an interval with more is marked
MOST_INTERVALS, MOST_NODES, MOST_RUNS = 64, 12, 8
USUAL_POINTS, MOST_POINTS = 1 << 20, 1 << 23  # predicted for each scalar: fewer runs above one, then shorter rollouts
SHARES = np.array([0.15, 0.5, 0.85])  # of an interval, where it is probed
SAFETY = 2.0  # on the last term of a series that may converge slowly


def distinct(values: np.ndarray) -> np.ndarray:
    """The levels in order. Values that differ only by rounding are one level, given by the lowest."""
    values = np.unique(values)
    gaps = np.diff(values)
    return values[np.append(True, gaps > 1e-4 * gaps.max(initial=0))]


def judge_levels(
    surrogate: Surrogate, examples: Examples, train: np.ndarray, valid: np.ndarray, skipped: Collection[str] = ()
) -> None:
    """Mark the intervals that are worse than the levels. The reported error rises to cover those that will not warn."""
    summary, operator = surrogate.summary, surrogate.operator
    usual, intervals = summary["validation_error"], {}
    seen, held_out = scalar_values(examples, train), scalar_values(examples, valid)
    for (name, values), span in zip(seen.items(), operator.encoder.spans, strict=True):
        if name in skipped or len(levels := distinct(values)) < 2:
            continue
        answers = partial(_answers, operator, examples, valid, name)
        gaps = np.diff(span.unit(torch.tensor(levels)).numpy())
        cases = np.unique([np.searchsorted(levels, values, "right"), examples.runs[train]], axis=1).shape[1]
        errors = np.full(len(gaps), np.nan)
        # Where each run has a value of its own, validation is between the levels already, and only wide gaps are new.
        if len(levels) <= max(3, 0.75 * cases) or np.isin(held_out[name], values).mean() > 0.5:
            chosen = _spread(len(gaps))
            errors = np.interp(np.arange(len(gaps)), chosen, _errors(answers, levels, chosen, span.logarithmic, usual))
        widest = np.argsort(gaps)[-MOST_INTERVALS // 4 :]
        if len(wide := widest[gaps[widest] > gaps.mean() * (math.log(len(gaps)) + 4)]):  # by chance, once in 50 times
            errors[wide] = _errors(answers, levels, wide, span.logarithmic, usual)
        if np.isnan(errors).all():
            continue
        if (silent := errors <= max(NEGLIGIBLE, TOLERATED * usual)).any():
            summary["validation_error"] = max(summary["validation_error"], float(errors[silent].mean()))
        if marked := np.column_stack([levels[:-1], levels[1:], errors])[errors > TOLERATED * usual].tolist():
            intervals[name] = marked
        _record(summary, name, len(levels), [each for each in marked if each[2] > NEGLIGIBLE], np.nanmax(errors))
    surrogate.coverage = replace(surrogate.coverage, intervals=intervals)
    low, high = summary["validation_range"]
    summary["validation_range"] = [low, max(high, summary["validation_error"])]


def error_across(
    operator: Operator, examples: Examples, valid: np.ndarray, name: str, levels: np.ndarray, low: float, usual: float
) -> float:
    """In the interval from `low` to the next of the `levels`."""
    return _errors(
        partial(_answers, operator, examples, valid, name), levels, levels.searchsorted([low]), False, usual
    )[0]


def _record(summary: dict[str, Any], name: str, levels: int, doubted: list[list[float]], worst: float) -> None:
    reason = f"Its {levels} levels put the error there at {worst:.2g} or less."
    if doubted:
        reason = (
            f"In {len(doubted)} of {levels - 1} intervals, from {doubted[0][0]:.4g} to {doubted[-1][1]:.4g}, the data "
            f"cannot tell: the error may be {worst:.2g}, and predict warns. Add data there."
        )
    plan.record(summary, f"between the levels of {name}", "unsure" if doubted else "checked", reason)


def _spread(count: int) -> np.ndarray:
    """The intervals to look at. Of very many, those near the ends and a few between them speak for the rest."""
    if count <= MOST_INTERVALS:
        return np.arange(count)
    ends = np.arange(MOST_INTERVALS // 8)
    return np.unique([*ends, *(count - 1 - ends), *np.linspace(0, count - 1, MOST_INTERVALS // 4, dtype=int)])


def _errors(
    answers: Callable[[np.ndarray], Tensor], levels: np.ndarray, chosen: np.ndarray, logarithmic: bool, usual: float
) -> list[float]:
    """In the `chosen` intervals between the `levels` of one scalar, on which the answers have the `usual` error."""
    near = np.argsort(np.abs(np.arange(len(levels)) - chosen[:, None] - 0.5), kind="stable")[:, :MOST_NODES]
    low, high = levels[chosen, None], levels[chosen + 1, None]
    at = low * (high / low) ** SHARES if logarithmic else low + SHARES * (high - low)
    found = answers(asked := np.unique(np.append(levels[near], at)))
    return [
        _error(nodes, found[asked.searchsorted(nodes)], inside, found[asked.searchsorted(inside)], usual)
        for nodes, inside in zip(levels[near], at, strict=True)
    ]


def _error(levels: np.ndarray, known: Tensor, at: np.ndarray, own: Tensor, usual: float) -> float:
    """The relative error of the model's `own` answers `at` points between the first two `levels`, nearest first."""
    known, own = known.double(), own.double()
    squares, sizes = known.square().mean(dim=-1), own.square().mean(dim=-1).sqrt().clamp(min=loss.FLOOR)

    def relative(differences: Tensor) -> Tensor:
        return (differences.square().mean(dim=-1).sqrt() / sizes).mean(dim=(1, 2))

    # Polynomials follow best in the coordinate that the levels were spaced in.
    scales: list[Callable[[np.ndarray], np.ndarray]] = [np.positive, np.sqrt, np.log]
    scales = scales[: 2 + int(np.sign(levels.min()))]
    scale = min(scales, key=lambda scale: np.log(np.diff(np.sort(scale(levels)))).std().round(3))
    nodes, guesses, estimates = np.tile(scale(levels), (len(at), 1)), [], []
    for n in range(2, len(levels) + 1):
        weights = torch.tensor(lagrange(nodes[:, :n], scale(at)))
        guesses.append(torch.tensordot(weights, known[:n], 1))
        if n == 3:  # any curve may pass through so few levels; from four on, the series shows how well it converges
            continue
        remainder = relative(known[1] - known[0]) if n == 2 else SAFETY * relative(guesses[-1] - guesses[-2])
        # A model that is itself a polynomial has no last term. Its small misses on the levels then tell, amplified.
        gain = (torch.tensordot(weights**2, squares[:n], 1).sqrt() / sizes).mean(dim=(1, 2))
        estimates.append(relative(own - guesses[-1]) + remainder + usual * (gain - 1).clamp(min=0))
    return float(torch.stack(estimates).nan_to_num(1.0, 1.0).amax(dim=1).min())


def scalar_values(examples: Examples, numbers: np.ndarray) -> dict[str, np.ndarray]:
    """Each example's time, which is a stepper's step, and its parameters."""
    data, (runs, frames, strides) = examples.data, examples.table[numbers].T
    found = {}
    if examples.schema.time:
        assert data.time is not None
        time = data.time[runs, frames] if data.frames else data.time[runs]
        time = time - data.time[runs, 0] if examples.schema.memory else time
        found["time"] = data.time[runs, frames + strides] - time if examples.schema.history else time
    for name in examples.schema.params:
        values = data.params[name].reshape(data.samples, -1)
        found[name] = values[runs, frames.clip(max=values.shape[1] - 1)]
    return {name: np.asarray(values, float) for name, values in found.items()}


@torch.no_grad()
def _answers(operator: Operator, examples: Examples, valid: np.ndarray, name: str, values: np.ndarray) -> Tensor:
    """(value, run, frame, point) in standard units: a few held-out runs, with one scalar set to each of the values."""
    points = len(values) * examples.grid.size
    passes = 1 if name == "time" else max(1, min(examples.most_passes(valid), MOST_POINTS // points))
    numbers = examples.on_grid(examples.starts(valid, passes))[
        : max(1, min(MOST_RUNS, USUAL_POINTS // (points * passes)))
    ]
    batch, answers = examples.take(numbers, passes)._replace(outputs={}), []
    for some in np.array_split(values, min(len(values), math.ceil(points * len(numbers) / POINTS))):
        asked = batch.map(itemgetter(torch.arange(len(numbers), device=examples.device).repeat(len(some))))
        column = examples.send(some.repeat(len(numbers)))[:, None]
        if name in batch.schema.params:
            asked = asked._replace(inputs=asked.inputs | {name: asked.spread(column).expand_as(asked.inputs[name])})
        else:
            assert asked.time is not None
            frames = torch.arange(asked.time.shape[1], device=column.device)
            asked = asked._replace(time=column * frames if batch.schema.history else column)
        channels = torch.stack([centred(operator, each).flatten(1) for each in rollout.passes(operator, asked)], dim=1)
        answers.append(channels.float().cpu().reshape(len(some), len(numbers), passes, -1))
    return torch.cat(answers)
