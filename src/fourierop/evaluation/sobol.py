"""How much each parameter matters: Sobol indices through the surrogate."""

import math
from typing import NamedTuple

import numpy as np
import torch

from fourierop.batch import Batch
from fourierop.evaluation.metrics import ROUNDING, extremes
from fourierop.evaluation.result import Evaluation
from fourierop.physics import norms
from fourierop.surrogate import arguments
from fourierop.surrogate.encoder import Span
from fourierop.surrogate.loader import Loader
from fourierop.surrogate.rollout import joined, passes

FEWEST_DRAWS, MOST_DRAWS = 32, 1024
POINTS = 4_000_000  # in all the predictions together, which sets the draws between those bounds
MOST_RUNS, MOST_STEPS = 8, 16


class Sensitivity(NamedTuple):
    """Shares of each output's variance, as [output][parameter], that a parameter causes `alone` and in `total`.

    A field's greatest value has its own, as "peak of NAME", unless it stands still.
    The parameters were varied over these `spans`, in so many `draws`.
    """

    alone: dict[str, dict[str, float]]
    total: dict[str, dict[str, float]]
    spans: dict[str, Span]
    draws: int


@torch.no_grad()
def sensitivity(evaluation: Evaluation, draws: int | None = None) -> Sensitivity | None:
    """Sobol indices by Jansen's estimators; None with under two parameters, or if a rollout blows up.

    The parameters vary independently over their training ranges. A field's variance is summed over its domain. Other
    inputs and the time are held at those of the evaluated runs. `draws` is rounded down to a power of two.
    """
    from scipy.stats import qmc  # slow to import

    comparison, schema, data = evaluation.comparison, evaluation.schema, evaluation.data
    if len(spans := _spans(evaluation)) < 2:
        return None
    operator, count = evaluation.surrogate.operator, len(spans)
    steps = min(MOST_STEPS, len(comparison.frames)) if schema.history else 1
    points = max(grid.size for grid in data.grids) * steps
    draws = draws or int(np.clip(POINTS // (points * (count + 2)), FEWEST_DRAWS, MOST_DRAWS))
    units = qmc.Sobol(2 * count, seed=0).random_base2(int(math.log2(draws))).reshape(-1, 2, count)
    values = np.stack([_within(span, units[..., i]) for i, span in enumerate(spans.values())], axis=-1)

    fields = [name for name, each in schema.outputs.items() if each.support.ndim]
    names = [*schema.outputs, *(f"peak of {name}" for name in fields)]

    def answer(batch: Batch, params: np.ndarray) -> dict[str, torch.Tensor]:
        columns = zip(spans, torch.tensor(params).T, strict=True)
        asked = batch._replace(
            inputs=batch.inputs | {name: batch.spread(each).to(batch.inputs[name]) for name, each in columns},
            outputs={},
            mask=batch.mask if schema.mask else None,
        )
        return joined(asked, list(passes(operator, asked))).outputs

    def apart(batch: Batch, one: dict[str, torch.Tensor], other: dict[str, torch.Tensor]) -> np.ndarray:
        """The summed squares of the differences in each output, and then in each field's peak."""
        sizes = [norms.rms((one[k] - other[k]).double(), batch.on(k)) for k in schema.outputs]
        for k in fields:
            ours, theirs = (extremes(schema.outputs[k], batch.masked(each[k]), batch.on(k)) for each in (one, other))
            sizes.append((ours["greatest"] - theirs["greatest"]).double())
        return np.array([float(each.square().sum()) for each in sizes])

    loader, rng = Loader(data, schema, operator.anchor.device), np.random.default_rng(0)
    runs = rng.permutation(data.samples)[:MOST_RUNS]
    whole, (kept, changed) = np.zeros(len(names)), np.zeros((2, count, len(names)))
    pieces = max(len(runs), math.ceil(len(values) * points / arguments.POINTS))
    for number, piece in enumerate(np.array_split(values, min(pieces, len(values)))):
        frames = rng.choice(comparison.frames, (len(piece), 1))
        frames = np.tile(np.arange(schema.history + steps), (len(piece), 1)) if schema.history else frames
        batch = comparison.truth(loader, np.full(len(piece), runs[number % len(runs)]), frames)
        first, second = answer(batch, piece[:, 0]), answer(batch, piece[:, 1])
        whole += apart(batch, first, second)
        for i in range(count):
            mixed = answer(batch, np.where(np.arange(count) == i, piece[:, 1], piece[:, 0]))
            changed[i] += apart(batch, first, mixed)
            kept[i] += apart(batch, second, mixed)

    if not np.isfinite([whole, *kept, *changed]).all():
        return None
    sizes = dict(zip(names, whole, strict=True))
    still = {f"peak of {name}" for name in fields if sizes[f"peak of {name}"] <= ROUNDING * sizes[name]}

    def shares(parts: np.ndarray) -> dict[str, dict[str, float]]:
        found = np.divide(parts, whole, out=np.zeros_like(parts), where=whole > 0).clip(0, 1)
        return {k: dict(zip(spans, found[:, i].tolist(), strict=True)) for i, k in enumerate(names) if k not in still}

    # No share alone exceeds the total, whose estimate is the steadier one.
    return Sensitivity(shares(np.minimum(whole - kept, changed)), shares(changed), spans, len(values))


def _spans(evaluation: Evaluation) -> dict[str, Span]:
    """Of the parameters that are numbers and varied in training. Logarithmic only where the runs are spread so too."""
    spans = {}
    for name, span in evaluation.surrogate.operator.encoder.param_spans.items():
        if span.high > span.low and not evaluation.schema.params[name].timing:
            median, (low, high) = np.median(evaluation.data.params[name]), (span.low, span.high)
            spans[name] = Span(
                low, high, span.logarithmic and bool(median < (low * high) ** 0.5 / 2 + (low + high) / 4)
            )
    return spans


def _within(span: Span, units: np.ndarray) -> np.ndarray:
    return span.low * (span.high / span.low) ** units if span.logarithmic else span.low + (span.high - span.low) * units
