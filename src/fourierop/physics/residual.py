"""An equation that training enforces where there is no data."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from fourierop.batch import Batch, Model
from fourierop.data.dataset import Dataset
from fourierop.errors import InputError, require_choice
from fourierop.physics import norms
from fourierop.physics.envelope import variables
from fourierop.physics.stencils import evaluate_often, local_derivative
from fourierop.schema import Variable


class Fields:
    """What a residual is given: a batch of predictions in physical units, with their derivatives.

    `f["u"]` is an output, an input, a parameter, a coordinate or the time "t"; all broadcast to (sample, *points).
    A time stepper has a sample for each step that it takes, with the values at that step's middle.
    """

    def __init__(self, model: Model, batch: Batch, step: float) -> None:
        if batch.grid.scattered:
            raise InputError("A residual needs a grid to differentiate on, which scattered points lack. Leave it out.")
        self.grid, self._model, self._batch, self._step = batch.grid, model, batch, step
        answer = model(batch)
        answer, self._rates = _middles(answer) if batch.schema.history else (answer, {})
        self._outputs = _plain(batch.schema.outputs, answer.outputs)
        known = {name: values[:, 0, ..., 0] for name, values in variables(answer).items()}
        self._values = known | _plain(batch.schema.fields, answer.inputs) | self._outputs

    def __getitem__(self, name: str) -> Tensor:
        require_choice("name in the residual", name, self._values)
        return self._values[name]

    def d(self, field: str | Tensor, /, **orders: int) -> Tensor:
        """A derivative: `f.d("u", x=2)`, `f.d("u", t=1)`, or in space of any expression, `f.d(f["u"] ** 2, x=1)`."""
        order = 0 if "t" in self.grid.names else orders.pop("t", 0)
        values = self._in_time(field, order) if order else self[field] if isinstance(field, str) else field
        values = values.expand(-1, *self.grid.shape, *values.shape[1 + self.grid.ndim :])
        for name, order in orders.items():
            if not isinstance(order, int) or order < 0:
                raise InputError(f"The order of a derivative is a whole number, as in {name}=2, not {order!r}.")
            dim = 1 + self.grid.index(name)
            if self._batch.mask is None:
                values = evaluate_often(values, dim, self.grid[name], None, order)
            elif order:
                values = local_derivative(values, dim, self.grid[name], order)
        return values

    def at(self, *, t: float) -> "Fields":
        """The same cases at one time, as an initial condition needs: `f.at(t=0)["u"] - f["u0"]`."""
        if self._batch.schema.history:
            raise InputError("A time stepper is given its first state, so its residual needs no `at`. Leave it out.")
        if self._batch.time is None:
            raise InputError("The residual asks for a time, but the data set has no time.")
        return Fields(self._model, self._batch._replace(time=torch.full_like(self._batch.time, t)), self._step)

    def _in_time(self, field: str | Tensor, order: int) -> Tensor:
        if self._batch.schema.history:
            if not isinstance(field, str) or field not in self._rates or order != 1:
                raise InputError(
                    "A time stepper's time derivatives are of order 1, and of an evolving field by its name: "
                    "f.d('u', t=1). For a second one, let the velocity evolve too."
                )
            return self._rates[field]
        if self._batch.time is None:
            raise InputError("The residual takes a derivative in time, but the data set has no time.")
        if not isinstance(field, str) or field not in self._outputs or order not in (1, 2):
            raise InputError("Time derivatives are of order 1 or 2, and of an output by its name: f.d('u', t=1).")
        before, after = self._neighbours[field].chunk(2)
        if order == 1:
            return (after - before) / (2 * self._step)
        return (after - 2 * self._outputs[field] + before) / self._step**2

    @cached_property
    def _neighbours(self) -> Mapping[str, Tensor]:
        time = self._batch.time
        assert time is not None
        twice = self._batch.map(lambda values: torch.cat([values, values]))
        answer = self._model(twice._replace(time=torch.cat([time - self._step, time + self._step])))
        return _plain(answer.schema.outputs, answer.outputs)


def _middles(answer: Batch) -> tuple[Batch, dict[str, Tensor]]:
    """Each step of a stepper's pass as a sample at its middle, and the states' rates of change across it."""
    schema, last = answer.schema, answer.schema.history - 1
    assert answer.time is not None
    times = answer.time[:, last:]

    def rows(values: Tensor) -> Tensor:
        return values.expand(-1, times.shape[1] - 1, *values.shape[2:]).flatten(0, 1)[:, None]

    def middle(values: Tensor) -> Tensor:
        return (values[:, 1:] + values[:, :-1]) / 2 if values.shape[1] > 1 else values

    paths = {name: torch.cat([answer.inputs[name][:, last:], answer.outputs[name]], 1) for name in schema.states}
    rates = {name: rows(path.diff(dim=1) / answer.spread(times.diff()).to(path.dtype)) for name, path in paths.items()}
    # A schedule acts from its frame to the next, unless the model reads it at both.
    loads = {name: answer.inputs[name][:, last : each.reads] for name, each in schema.forcing.items()}
    states = {name: middle(values) for name, values in paths.items()}
    inputs = answer.inputs | {name: middle(values) for name, values in loads.items()} | states
    middles = answer._replace(inputs=inputs, outputs=answer.outputs | states, time=middle(times)).map(rows)
    return middles, _plain({name: schema.outputs[name] for name in rates}, rates)


def filled(batch: Batch, fill: float | None = None) -> Batch:
    """With `fill` on the masked cells, or by default the mean of the others, at which a formula stays finite."""
    if batch.mask is None:
        return batch
    inputs, outputs = (
        {k: batch.masked(v, norms.mean(v.detach(), batch) if fill is None else fill) for k, v in each.items()}
        for each in (batch.inputs, batch.outputs)
    )
    return batch._replace(inputs=inputs, outputs=outputs)


def _plain(named: Mapping[str, Variable], tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Their latest frames as (sample, *points[, component]), with length 1 on the axes that they lack."""
    found = {}
    for name, variable in named.items():
        values = tensors[name][:, -1]
        values = torch.complex(values[..., 0::2], values[..., 1::2]) if variable.complex else values
        found[name] = values if variable.components else values[..., 0]
    return found


@dataclass(frozen=True)
class Physics:
    """`residual(f)` returns what is zero where the equation holds, or a list of equations and conditions: see `Fields`.

    It is enforced on the training inputs, and on those of `cases`, a `Dataset` without outputs; without such, `blend`
    makes new inputs from the training ones. `times` is the range over which it holds, by default the data's. The loss
    gains `weight` times the size of residual / `scale`, where `scale` defaults to the measured size of the equation's
    terms. `step` is that of the differences in time, by default a hundredth of the range, and `batch` the number of
    cases in each training step. A time stepper's cases are the states of its training runs, with their schedules.
    """

    residual: Callable[[Fields], Tensor | Sequence[Tensor]]
    times: tuple[float, float] | None = None
    _: KW_ONLY
    cases: Dataset | None = None
    blend: bool = True
    weight: float = 1.0
    scale: float | None = None
    step: float | None = None
    batch: int | None = None

    def __post_init__(self) -> None:
        if not callable(self.residual):
            raise InputError("The residual is a function, as in Physics(lambda f: f.d('u', t=1) - f.d('u', x=2)).")
        if self.times is not None and not (np.shape(self.times) == (2,) and 0 < np.diff(self.times)[0] < np.inf):
            raise InputError(f"Give the physics' times as (first, last), not {self.times}.")
        for name in ("weight", "scale", "step", "batch"):
            if (value := getattr(self, name)) is not None and not value > 0:
                raise InputError(f"The physics' {name} must be above zero, not {value}.")

    def evaluate(self, model: Model, batch: Batch, step: float) -> list[Tensor]:
        """Each equation's residual as (sample, values). A value that depends on a masked cell has no weight."""
        if batch.mask is None:
            return self._equations(model, batch, step)
        answers: list[Batch] = []

        def recorded(asked: Batch) -> Batch:
            answers.append(model(asked))
            return filled(answers[-1])

        found = self._equations(recorded, batch, step)
        with torch.no_grad():  # NaN on the masked cells spreads to just those values, whatever the formula
            marked = self._equations(lambda asked: filled(answers.pop(0), math.nan), batch, step)
        kept = [~(mark.isnan() & r.isfinite()) for r, mark in zip(found, marked, strict=True)]
        shares = [each.float().mean(dim=1, keepdim=True).clamp(min=1e-12) for each in kept]
        return [torch.where(k, r, 0) / share.sqrt() for r, k, share in zip(found, kept, shares, strict=True)]

    def _equations(self, model: Model, batch: Batch, step: float) -> list[Tensor]:
        """Away from dirichlet walls, where the wall's value rules. A complex value counts as its two parts."""
        found = self.residual(Fields(model, batch, step))
        equations: list[Any] = list(found) if isinstance(found, list | tuple) else [found]
        grid, samples = batch.grid, len(batch.like)
        rows = samples * batch.schema.ahead
        if not equations or not all(isinstance(r, Tensor) and r.shape[:1] == (rows,) for r in equations):
            raise InputError("The residual must return a tensor with the samples on its first axis, or a list of them.")
        held = [[kind == "dirichlet" and axis.stores(end) for end, kind in enumerate(axis.ends)] for axis in grid]
        inner = (slice(None), *(slice(int(first), -1 if last else None) for first, last in held))
        equations = [torch.stack([r.real, r.imag], dim=-1) if r.is_complex() else r for r in equations]
        return [(r[inner] if r.shape[1 : 1 + grid.ndim] == grid.shape else r).reshape(samples, -1) for r in equations]
