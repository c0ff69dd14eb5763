"""Gradient descent on many designs at once, with an augmented Lagrangian for the constraints."""

import math
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.optim.adamw import adamw

from fourierop.batch import Batch, outward
from fourierop.design.goal import Goal
from fourierop.design.space import Space, Values, widened
from fourierop.errors import InputError
from fourierop.grid import Grid
from fourierop.surrogate.arguments import POINTS
from fourierop.surrogate.coverage import probed
from fourierop.surrogate.probing import moved
from fourierop.surrogate.surrogate import Surrogate

SCREENED = 16  # random designs for each start
STIFFNESS, STIFFENING, ASCENT = 10.0, 100.0, 0.1  # the penalty's start and growth, and its multipliers' rate
NOVELTY = ""  # the name under which it is read beside the outputs
SLACK = 2e-3  # of a constraint's spread: the search aims this far inside, so that it ends inside
ADAM: dict[str, Any] = {"beta1": 0.8, "beta2": 0.95, "eps": 1e-12, "weight_decay": 0.0}


class Scores(NamedTuple):
    """`cost` is the objective with the smoothness; `limits` holds the constraints, then those of training's region."""

    cost: Tensor
    limits: Tensor


class Search:
    """`correction` is added to the surrogate's outputs. Random designs set the scales, and the best are `starts`."""

    def __init__(self, surrogate: Surrogate, space: Space, goal: Goal, starts: int, seed: int) -> None:
        self.surrogate, self.space, self.goal = surrogate, space, goal
        self.correction: Values = {}
        self._piece = 1 if space.body else max(1, POINTS // (space.samples * (space.frames or 1) * space.grid.size))
        self._shapes = bool(space.body or set(space.variables) & set(space.schema.fields))
        drawn = space.draw(SCREENED * starts, seed)
        with torch.no_grad():
            cost, limits = map(torch.cat, zip(*map(self._scores, drawn.split(self._piece)), strict=True))
        fine = cost.isfinite() & limits.isfinite().all(dim=1)
        if fine.sum() < 2:
            raise InputError("The objective or a constraint is NaN or infinite for the designs tried. Check it.")
        self._allowed = torch.zeros(limits.shape[1], dtype=torch.float64)
        self._scale = float(_spread(cost[fine, None]))
        self._scales = _spread(limits[fine])
        if self._shapes:  # a given field may itself be unfamiliar, which no design can mend
            self._allowed[-1] = 1.1 * limits[fine, -1].quantile(0 if space.body else 0.25).clamp(min=0)
        region = self._shapes + space.excess(drawn).shape[1]
        self._scales[len(self._scales) - region :] = 1  # the region's limits are shares already
        merit = cost / self._scale + ((limits - self._allowed) / self._scales).clamp(min=0).sum(dim=1)
        self.starts = drawn[merit.nan_to_num(math.inf).argsort()[:starts]]

    def predicted(self, cases: Values) -> Values:
        """The corrected outputs, as (design, sample, ...)."""
        return self.answered(cases)[0]

    def answered(self, cases: Values, check: bool = False) -> tuple[Values, Tensor]:
        """The same, and each design's greatest novelty in any sample and pass, as a share of what is allowed."""
        schema, questions = self.space.schema, [(None, self.space.arguments(_flat(cases)))]
        found = self.surrogate.answer(questions, self._read, check, bool(schema.history) or schema.ahead > 1)
        found = {name: widened(values.cpu()).unflatten(0, (-1, self.space.samples)) for name, values in found.items()}
        novelty = found.pop(NOVELTY).flatten(1).amax(dim=1)
        return {name: values + self.correction.get(name, 0) for name, values in found.items()}, novelty

    def _read(self, batch: Batch, number: int, domain: Grid) -> Values:
        operator, coverage, body = self.surrogate.operator, self.surrogate.coverage, self.space.body
        novelty = torch.zeros(len(batch.like))
        if self._shapes and batch.schema.fields:
            novelty = coverage.outside(probed(operator, batch)).cpu() / coverage.limit
        if body:
            novelty = novelty.maximum(body.strangeness(batch))
        outputs = {
            name: outward(*moved(variable, batch.outputs[name], batch, domain, None, ()), True)
            for name, variable in batch.schema.outputs.items()
        }
        return outputs | {NOVELTY: novelty[:, None]}

    def cost(self, values: Values, objective: Tensor) -> Tensor:
        return objective + sum(each.penalty(values[name]) for name, each in self.space.variables.items())

    def _scores(self, place: Tensor) -> Scores:
        space = self.space
        cases = space.cases(values := space.values(place))
        outputs, novelty = self.answered(cases)
        objective, constraints = self.goal(cases | outputs)
        limits = [constraints, space.excess(place)]
        if self._shapes:
            limits.append(novelty[:, None] - 1)
        return Scores(self.cost(values, objective), torch.cat(limits, dim=1))

    def descend(self, starts: Tensor, steps: int, rate: float) -> Tensor:
        """The best place that each start reaches, best first: those within the limits by cost, then the others."""
        found = [self._descend(piece, steps, rate) for piece in starts.split(self._piece)]
        places, costs, faults = map(torch.cat, zip(*found, strict=True))
        return places[np.lexsort([costs.numpy(), faults.numpy()])]

    @torch.enable_grad()
    def _descend(self, starts: Tensor, steps: int, rate: float) -> tuple[Tensor, Tensor, Tensor]:
        place, best = starts.clone().requires_grad_(), starts.clone()
        least, least_fault = torch.full((2, len(starts)), math.inf, dtype=torch.float64)
        multipliers = torch.zeros(len(starts), len(self._scales))
        # Adam's function, as its class takes longer to load than a search.
        first, second, count = torch.zeros_like(starts), torch.zeros_like(starts), torch.zeros(())
        for step in range(steps + 1):
            cost, limits = self._scores(place)
            limits = (limits - self._allowed) / self._scales
            if not cost.requires_grad:
                raise InputError("The objective does not depend on what varies. Compute it with torch operations.")
            stiffness = STIFFNESS * STIFFENING ** (step / steps)
            pushed = (multipliers + stiffness * (limits + SLACK)).clamp(min=0)
            lagrangian = (cost / self._scale).sum() + pushed.square().sum() / (2 * stiffness)
            (gradient,) = torch.autograd.grad(lagrangian, place)
            with torch.no_grad():
                fault = limits.clamp(min=0).sum(dim=1)
                better = cost.isfinite() & ((fault < least_fault) | ((fault == least_fault) & (cost < least)))
                best[better], least[better], least_fault[better] = place[better], cost[better], fault[better]
                multipliers = multipliers + ASCENT * (pushed.nan_to_num(0, 0) - multipliers)
                gradient, now = gradient.nan_to_num(0, 0, 0), rate * (1 - step / steps) ** 2
                adamw(
                    [place], [gradient], [first], [second], [], [count], lr=now, amsgrad=False, maximize=False, **ADAM
                )
                place.clamp_(*self.space.box)
        return best, least, least_fault


def _flat(cases: Values) -> Values:
    return {name: values.flatten(0, 1) for name, values in cases.items()}


def _spread(values: Tensor) -> Tensor:
    spread = (values - values.mean(dim=0)).square().mean(dim=0).sqrt()
    return torch.where(spread > 0, spread, 1)
