"""Bands about a prediction that hold a stated share of the true values."""

import math
import numbers
from collections.abc import Mapping
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor, nn

from fourierop.errors import InputError
from fourierop.physics.query import Query
from fourierop.surrogate import spread as spreads
from fourierop.surrogate.coverage import Coverage, probed, scalar
from fourierop.surrogate.linear import MARGIN
from fourierop.surrogate.operator import Operator

QUANTILES = 2000
TINY = 1e-12


class Signs(NamedTuple):
    """What foretells an error, in standard units. Each broadcasts against (sample, *points, channel)."""

    local: Tensor  # the spread at a point, relative to `overall`
    overall: Tensor  # the spread's root mean square over a sample
    size: Tensor  # the prediction's
    far: Tensor  # the input's Mahalanobis distance from the training inputs, over the usual one; at least 1
    strange: Tensor  # see `strangeness`


def width(signs: Signs, law: Tensor) -> Tensor:
    """far · a · local^p · overall^q · size^r + b, for `law` = (log a, p, q, r, log b). b covers noise."""
    a, p, q, r, b = law
    return signs.far * (a + p * signs.local.log() + q * signs.overall.log() + r * signs.size.log()).exp() + b.exp()


def runs_needed(level: Any) -> int:
    """Split conformal prediction reaches the level n / (n + 1) with n runs."""
    if not (isinstance(level, numbers.Real) and 0 < float(level) < 1):
        raise InputError(f"An interval is the share of true values that it holds, such as 0.9, not {level!r}.")
    return math.ceil(float(level) / (1 - float(level)) - 1e-6)


class Bands(nn.Module):
    """A width that follows the spread, times a factor from errors on `runs` runs that training never saw.

    A score is an error over its width. For each channel, `pointwise` holds the scores' quantiles, and `whole` each
    run's largest score over the channel's field, in order. So any level can be asked for later. `whitening` scales
    the input's coordinates along the `shapes` of its coverage, so that a usual input's have a norm below 1.
    """

    law: Tensor
    whitening: Tensor
    pointwise: Tensor
    whole: Tensor

    def __init__(self, spread: spreads.Spread, channels: int, shapes: int, runs: int) -> None:
        super().__init__()
        self.spread, self.runs = spread, runs
        self.register_buffer("whitening", torch.zeros(shapes, dtype=torch.float64))
        for name, rows in (("law", 5), ("pointwise", QUANTILES), ("whole", runs)):
            self.register_buffer(name, torch.zeros(rows, channels, dtype=torch.float64))

    def factor(self, level: Any, whole: bool) -> Tensor:
        if (needed := runs_needed(level)) > self.runs:
            raise InputError(
                f"A {level:.4g} interval needs at least {needed} calibration runs, and this model had {self.runs}, "
                f"which allow up to {math.floor(1e4 * self.runs / (self.runs + 1)) / 1e4:g}. "
                "Ask for less, or calibrate it on more runs."
            )
        scores = self.whole if whole else self.pointwise
        return scores[math.ceil(len(scores) * level * (self.runs + 1) / self.runs - 1e-6) - 1]

    def halves(
        self, operator: Operator, coverage: Coverage, query: Query, outputs: dict[str, Tensor], factor: Tensor
    ) -> dict[str, Tensor]:
        """Half of each band's width, in its output's units and shape."""
        signs = self.signs(operator, coverage, query, outputs)
        # No calibration run speaks for an unfamiliar part of the input, which may change the output by as much.
        half = factor * width(signs, self.law) + signs.strange * signs.size.clamp(min=1)
        half = half if query.mask is None else half * query.mask[..., None]
        parts = half.split(operator.widths, dim=-1)
        return {
            name: (part * decoder.scale.sizes(part)).reshape(outputs[name].shape)
            for (name, decoder), part in zip(operator.decoders.items(), parts, strict=True)
        }

    def signs(self, operator: Operator, coverage: Coverage, query: Query, outputs: dict[str, Tensor]) -> Signs:
        spread = self.spread(operator, query, outputs).double()
        overall, size = rms(spread, query), rms(centred(operator, outputs), query)
        far = (coordinates(operator, coverage, query) * self.whitening).square().sum(dim=1).clamp(min=1).sqrt()
        each = (query.spread(values)[..., None] for values in (far, strangeness(operator, coverage, query)))
        return Signs(spread / overall + 0.01, overall, size, *each)

    def settings(self) -> dict[str, Any]:
        return {"spread": self.spread.settings(), "shapes": len(self.whitening), "runs": self.runs}

    @classmethod
    def from_settings(cls, operator: Operator, settings: Mapping[str, Any]) -> Self:
        return cls(
            spreads.from_settings(operator, settings["spread"]),
            operator.signature.out_channels,
            settings["shapes"],
            settings["runs"],
        )


def required(bands: Bands | None) -> Bands:
    if bands is None:
        raise InputError("This model has no error bands. Train it with --uncertainty, or with fit_with_uncertainty.")
    return bands


def bounded(outputs: dict[str, Tensor], halves: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """The outputs, and beside each NAME_lower and NAME_upper."""
    return outputs | {
        f"{name}_{side}": (outputs[name] + sign * half).to(outputs[name].dtype)
        for name, half in halves.items()
        for side, sign in (("lower", -1), ("upper", 1))
    }


def coordinates(operator: Operator, coverage: Coverage, query: Query) -> Tensor:
    """(sample, shape): the input fields along the training inputs' principal directions."""
    probes = probed(operator, query).double()
    shapes = coverage.shapes.to(probes)
    return (probes - shapes[0]) @ shapes[1:].T


def strangeness(operator: Operator, coverage: Coverage, query: Query) -> Tensor:
    """(sample,): the share of the shape, and of each range, by which a query passes the limits of what is familiar.

    Between the levels of a time or a parameter, it adds the estimated error, twice over to hold most of the points.
    """
    shares = []
    if (units := operator.encoder.units(query)) is not None:
        shares += list(((units - 0.5).abs() - 0.5 - MARGIN).T)
    for name in coverage.intervals:
        intervals, depth = coverage.between(name, scalar(query, name))
        shares.append(2 * intervals[:, 2].clamp(max=1) * depth.sqrt())
    if query.inputs:
        limits = {"span": coverage.limit, "spectrum": coverage.spectrum_limit}
        passed = [share - limits[kind] for kind, share in coverage.shares(operator, query).items()]
        shares.append(torch.stack(passed).amax(dim=0))
    for name, (low, high) in coverage.limits["input"].items():
        values, middle = query.inputs[name].double(), (low + high) / 2
        if query.mask is not None:
            values = torch.where(operator.signature.spread(name, query.mask), values, middle)
        shares.append((values - middle).abs().flatten(1).amax(dim=1) / ((high - low) or 1.0) - 0.5)
    return torch.stack([share.double() for share in shares]).clamp(min=0).sum(dim=0)


def centred(operator: Operator, outputs: Mapping[str, Tensor]) -> Tensor:
    """Outputs as channels in standard units."""
    about = {name: outputs[name] - d.scale.offsets(outputs[name]) for name, d in operator.decoders.items()}
    return operator.standardised(about).double()


def rms(channels: Tensor, query: Query) -> Tensor:
    """Of each sample and channel, over the cells that count, and never quite zero."""
    points = tuple(range(1, channels.ndim - 1))
    if query.mask is None:
        return (channels.square().mean(points, True) + TINY**2).sqrt()
    kept = query.mask[..., None]
    return (torch.where(kept, channels, 0).square().sum(points, True) / kept.sum(points, True) + TINY**2).sqrt()
