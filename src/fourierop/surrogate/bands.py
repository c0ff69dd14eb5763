"""Bands about a prediction that hold a stated share of the true values."""

import math
import numbers
from collections.abc import Mapping
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor, nn

from fourierop.batch import Batch
from fourierop.errors import InputError
from fourierop.surrogate import spread as spreads
from fourierop.surrogate.coverage import Coverage, probed, scalar
from fourierop.surrogate.decoder import head
from fourierop.surrogate.linear import MARGIN
from fourierop.surrogate.operator import Operator, channels_of

QUANTILES = 2000
TINY = 1e-12
REMOTE = 0.2  # the share of the output that a shape may change, if e times as far as familiar ones


class Signs(NamedTuple):
    """What foretells an error, in standard units. Each broadcasts against (sample, *points, channel)."""

    local: Tensor  # the spread at a point, relative to `overall`
    overall: Tensor  # the spread's root mean square over a sample
    size: Tensor  # the prediction's
    far: Tensor  # the input's Mahalanobis distance from the training inputs, over the usual one; at least 1
    strange: Tensor  # see `strangeness`
    horizon: Tensor  # the number of a rollout's pass, from 1


def width(signs: Signs, law: Tensor) -> Tensor:
    """(far · a · local^p · overall^q · size^r + b) · horizon^g, for `law` = (log a, p, q, r, log b, g)."""
    a, p, q, r, b, g = law
    spread = signs.far * (a + p * signs.local.log() + q * signs.overall.log() + r * signs.size.log()).exp()
    return (spread + b.exp()) * signs.horizon**g  # b covers noise


def runs_needed(level: Any) -> int:
    """Split conformal prediction reaches the level n / (n + 1) with n runs."""
    if not (isinstance(level, numbers.Real) and 0 < float(level) < 1):
        raise InputError(f"An interval is the share of true values that it holds, such as 0.9, not {level!r}.")
    return math.ceil(float(level) / (1 - float(level)) - 1e-6)


class Bands(nn.Module):
    """A width that follows the spread, times a factor from errors on `runs` runs that training never saw.

    A score is an error over its width. For each channel, `pointwise` holds the score that each level times
    `margin` takes, and `whole` each run's largest score over the channel's field, in order. So any level can be asked
    for later. `whitening` scales the input's coordinates along the `shapes` of its coverage, so that a usual input's
    have a norm below 1.
    """

    law: Tensor
    whitening: Tensor
    pointwise: Tensor
    whole: Tensor

    def __init__(self, spread: spreads.Spread, channels: int, shapes: int, runs: int, margin: float = 1.0) -> None:
        super().__init__()
        self.spread, self.runs, self.margin = spread, runs, margin
        self.register_buffer("whitening", torch.zeros(shapes, dtype=torch.float64))
        for name, rows in (("law", 6), ("pointwise", QUANTILES), ("whole", runs)):
            self.register_buffer(name, torch.zeros(rows, channels, dtype=torch.float64))

    def factor(self, level: Any, whole: bool) -> Tensor:
        if (needed := runs_needed(level)) > self.runs:
            raise InputError(
                f"A {level:.4g} interval needs at least {needed} calibration runs, and this model had {self.runs}, "
                f"which allow up to {math.floor(1e4 * self.runs / (self.runs + 1)) / 1e4:g}. "
                "Ask for less, or calibrate it on more runs."
            )
        scores, margin = (self.whole, (self.runs + 1) / self.runs) if whole else (self.pointwise, self.margin)
        return scores[math.ceil(len(scores) * level * margin - 1e-6) - 1]

    def halves(
        self, operator: Operator, coverage: Coverage, batch: Batch, number: int, factor: Tensor
    ) -> dict[str, Tensor]:
        """Half of each band's width about the answer of a pass of this `number`, in its output's units and shape."""
        signs = self.signs(operator, coverage, batch, number)
        # No calibration run speaks for an unfamiliar part of the input, which may change the output by as much.
        parts, halves = operator.split(factor * width(signs, self.law) + signs.strange * signs.size.clamp(min=1)), {}
        for name, decoder in operator.decoders.items():
            half = head(operator.schema.outputs[name].support, batch.masked(parts[name]), batch)
            halves[name] = half * decoder.scale.sizes(half)
        return halves

    def signs(self, operator: Operator, coverage: Coverage, batch: Batch, number: int = 0) -> Signs:
        """Of a pass with its answer. An output that lacks axes has one spread along them."""
        parts = operator.split(self.spread(operator, batch).double())
        parts = {name: head(variable.support, parts[name], batch) for name, variable in operator.schema.outputs.items()}
        if isinstance(self.spread, spreads.Laplace):  # it is that of the model's parts, before any logarithm is undone
            parts = {name: each * operator.decoders[name].rate(batch.outputs[name]) for name, each in parts.items()}
        spread = channels_of(list(parts.values()), batch.grid)
        overall, size = (_rms(each, point_weights(batch)) for each in (spread, centred(operator, batch)))
        numbers = [not each.support.ndim for each in operator.schema.outputs.values() for _ in range(each.channels)]
        numbers_at = torch.tensor(numbers * operator.schema.ahead, device=size.device)
        size = torch.where(numbers_at, 1, size)  # a number may pass through zero
        far = (coordinates(operator, coverage, batch) * self.whitening).square().sum(dim=1).clamp(min=1).sqrt()
        strange = strangeness(operator, coverage, batch, number)
        each = (batch.spread(values)[:, 0] for values in (far, strange, torch.full_like(far, number + 1)))
        return Signs(spread / overall + 0.01, overall, size, *each)

    def settings(self) -> dict[str, Any]:
        return {
            "spread": self.spread.settings(),
            "shapes": len(self.whitening),
            "runs": self.runs,
            "margin": self.margin,
        }

    @classmethod
    def from_settings(cls, operator: Operator, settings: Mapping[str, Any]) -> Self:
        return cls(
            spreads.from_settings(operator, settings["spread"]),
            operator.schema.out_channels,
            settings["shapes"],
            settings["runs"],
            settings["margin"],
        )


def required(bands: Bands | None) -> Bands:
    if bands is None:
        raise InputError("This model has no error bands. Train it with --uncertainty, or with fit_with_uncertainty.")
    return bands


def coordinates(operator: Operator, coverage: Coverage, batch: Batch) -> Tensor:
    """(sample, shape): the input fields along the training inputs' principal directions."""
    probes = probed(operator, batch).double()
    shapes = coverage.shapes.to(probes)
    return (probes - shapes[0]) @ shapes[1:].T


def strangeness(operator: Operator, coverage: Coverage, batch: Batch, number: int) -> Tensor:
    """(sample,): the share of the shape, and of each range, by which a batch passes the limits of what is familiar.

    Between the levels of a time or a parameter, it adds the estimated error, twice over to hold most of the points.
    """
    shares = []
    if (units := operator.encoder.units(batch)) is not None:
        shares += list(((units - 0.5).abs() - 0.5 - MARGIN).T)
    for name in coverage.intervals:
        intervals, depth = coverage.between(name, scalar(batch, name))
        shares.append(2 * intervals[:, 2].clamp(max=1) * depth.sqrt())
    if limits := coverage.shape_limits(batch, number):
        passed = [share - limits[kind] for kind, share in coverage.shares(operator, batch).items()]
        shares.append(torch.stack(passed).amax(dim=0))
    if batch.nodes:
        shares.append(REMOTE * coverage.remoteness(batch).clamp(min=1).log())
    for name, (low, high) in coverage.limits["input"].items():
        values = batch.masked(batch.inputs[name].double(), middle := (low + high) / 2)
        shares.append((values - middle).abs().flatten(1).amax(dim=1) / ((high - low) or 1.0) - 0.5)
    return torch.stack([share.double() for share in shares]).clamp(min=0).sum(dim=0)


def centred(operator: Operator, batch: Batch) -> Tensor:
    """A pass's outputs as channels in standard units, and zero on masked cells."""
    about = {
        k: batch.masked(batch.outputs[k] - d.scale.offsets(batch.outputs[k])) for k, d in operator.decoders.items()
    }
    return operator.standardised(about, batch.grid).double()


def point_weights(batch: Batch) -> Tensor:
    """(sample, *points, channel or 1): on a grid whether each cell counts, and on a mesh each output's own weights."""
    if not batch.nodes:
        return batch.masked(batch.like.new_ones(len(batch.like), 1, *batch.grid.shape, 1))[:, 0] > 0
    schema = batch.schema
    each = [batch.on(k).nodes["weights:"].expand(-1, schema.ahead, -1, v.channels) for k, v in schema.outputs.items()]
    weights = channels_of(each, batch.grid)
    return weights / weights.sum(1, True).clamp(min=1e-30)


def _rms(channels: Tensor, weights: Tensor) -> Tensor:
    """Of each sample and channel, weighted as in calibration, and never quite zero."""
    points = tuple(range(1, channels.ndim - 1))
    return ((weights * channels.square()).sum(points, True) / weights.sum(points, True) + TINY**2).sqrt()
