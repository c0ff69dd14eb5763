"""All that varies and all that is given, as one vector for each design."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from fourierop.active.cases import declared
from fourierop.batch import as_tensor
from fourierop.data.dataset import Dataset
from fourierop.data.fields import as_field
from fourierop.design.variables import Free, Number, Shape, Timeline
from fourierop.errors import InputError, require_choice, require_whole
from fourierop.schema import Schema
from fourierop.surrogate.arguments import Arguments
from fourierop.surrogate.surrogate import Surrogate

Values = dict[str, Tensor]


class Space:
    """A `place` is (design, coordinate). Each design meets every sample of what is given, such as each load case.

    `times` are those of all the frames of a stepper or of a model that reads schedules, and empty for any other.
    """

    def __init__(
        self,
        surrogate: Surrogate,
        vary: Mapping[str, Any],
        given: Mapping[str, Any],
        data: Dataset | None,
        rollout: int | None = None,
    ) -> None:
        self.schema, self.trained, self.rollout = (schema := surrogate.schema), surrogate.grid, rollout
        if not (isinstance(vary, Mapping) and vary and isinstance(given, Mapping)):
            raise InputError("Name what may vary and what is given, as in vary={'k': (0, 1)}, given={'q': load}.")
        start = data.time[0, 0] if isinstance(data, Dataset) and data.frames and data.time is not None else 0.0
        self.times = start + (schema.step or 1.0) * np.arange(_frames(schema, rollout))
        names = [*schema.fields, *schema.params, *["time"] * (schema.time and not self.times.size)]
        for name in (*vary, *given):
            require_choice("input, parameter or time", name, names + ["mask"] * (schema.mask and name not in vary))
        for name in names:
            if (name in vary) == (name in given):
                raise InputError(f"Name {name!r} either in `vary` or in `given`.")
        self.variables = {name: self._variable(name, free, surrogate, data) for name, free in vary.items()}
        self.box = torch.cat([variable.box for variable in self.variables.values()], dim=1)

        self.given = {k: as_tensor(np.array(as_field(k, v, real=False), ndmin=1)) for k, v in given.items()}
        clock = {"time": torch.tensor(self.times[None, schema.history :])} if self.times.size else {}
        grid = data.grid if data is not None and set(vary) & set(schema.fields) else None
        arguments = Arguments(
            schema, self.trained, **self._keywords(self.given | clock | self.values(self.box[:1])), grid=grid
        )
        self.grid, self.samples, self.frames = arguments.grid, arguments.samples, rollout or arguments.frames
        shaped: dict[str, Any] = {**arguments.inputs, "mask": arguments.mask}
        for name in schema.forcing:  # as long as the solver's, whose last value the model may not need
            shaped[name] = shaped[name][:, np.arange(self._timeline(name).length).clip(max=shaped[name].shape[1] - 1)]
        self.given = {name: shaped.get(name, values) for name, values in self.given.items()} | clock
        if schema.mask and "mask" not in given and surrogate.mask is not None:
            self.given["mask"] = surrogate.mask

    def _timeline(self, name: str) -> Timeline:
        length = len(self.times) - (self.schema.inputs[name].timing == "intervals")
        return Timeline(length, self.schema.needs(name, len(self.times)), self.schema.step or 1.0)

    def _variable(self, name: str, free: Any, surrogate: Surrogate, data: Dataset | None) -> Number | Shape:
        if isinstance(free, tuple | list) and len(free) == 2:
            free = Free(*free)
        if not isinstance(free, Free):
            raise InputError(f"Give the limits of {name!r} as (low, high), or as fo.Free(...); fo.Free() sets none.")
        if name in self.schema.forcing:
            return Shape(name, free, surrogate, data, self._timeline(name))
        if name in self.schema.states and self.schema.history > 1:
            raise InputError(f"This model reads several frames of {name!r}, which cannot vary apart. Give them.")
        if name in self.schema.fields:
            return Shape(name, free, surrogate, data)
        ranges = surrogate.coverage.ranges
        return Number(name, free, (ranges["parameter"] | ranges["time"])[name])

    def parts(self, place: Tensor) -> Values:
        sizes = [variable.box.shape[1] for variable in self.variables.values()]
        return dict(zip(self.variables, place.split(sizes, dim=-1), strict=True))

    def values(self, place: Tensor) -> Values:
        return {name: self.variables[name].value(part) for name, part in self.parts(place).items()}

    def excess(self, place: Tensor) -> Tensor:
        """(design, limit): above zero where a design leaves training's region."""
        return torch.cat([self.variables[name].excess(part) for name, part in self.parts(place).items()], dim=1)

    def draw(self, count: int, seed: int) -> Tensor:
        rng = np.random.default_rng(seed)
        return torch.cat([variable.draw(count, rng) for variable in self.variables.values()], dim=1)

    def cases(self, values: Values) -> Values:
        """Everything that the model takes, as (design, sample, ...)."""
        designs = len(next(iter(values.values())))
        cases = {name: each[:, None] for name, each in values.items()} | {k: v[None] for k, v in self.given.items()}
        return {name: each.expand(designs, self.samples, *each.shape[2:]) for name, each in cases.items()}

    def _keywords(self, case: Mapping[str, Any]) -> dict[str, Any]:
        """Values by name, as `predict` takes them, or for a stepper `rollout`."""
        inputs, params = ({k: case[k] for k in names} for names in (self.schema.fields, self.schema.params))
        when = {"steps": self.rollout} if self.schema.history else {"time": case.get("time")}
        return {"inputs": inputs, "params": params, "mask": case.get("mask"), **when}

    def arguments(self, case: Mapping[str, Any]) -> Arguments:
        return Arguments(self.schema, self.trained, **self._keywords(case), grid=self.grid)

    def predicted(self, surrogate: Surrogate, case: Mapping[str, Any], check: bool) -> dict[str, Any]:
        call: Any = surrogate.rollout if self.schema.history else surrogate.predict
        return call(**self._keywords(case), grid=self.grid, check=check)

    def for_solver(self, case: Mapping[str, np.ndarray], walls: Mapping[str, Any] | None) -> Dataset:
        """A stepper's solver starts from the first of the given frames."""
        schema, said = self.schema, self._keywords(case)
        inputs = said["inputs"] | {name: case[name][:, 0] for name in schema.states if schema.history > 1}
        time = np.tile(self.times, (self.samples, 1)) if self.times.size else said["time"]
        more = declared(schema.fields, self.grid)
        return Dataset(self.grid, inputs, None, time, said["params"], mask=said["mask"], walls=walls, **more)


def _frames(schema: Schema, rollout: int | None) -> int:
    if schema.history or schema.memory:
        if rollout is None:
            raise InputError("Say how many frames this model should give, as in rollout=30.")
        require_whole(rollout=(rollout, 1 if schema.history else 2))
        return schema.history + rollout
    if rollout is not None:
        raise InputError("Only a time stepper or a causal model takes `rollout`. Leave it out.")
    return max((each.reads + (each.timing == "intervals") for each in schema.forcing.values()), default=0)


def widened(values: Tensor) -> Tensor:
    """In double precision, real or complex."""
    return values.to(torch.promote_types(values.dtype, torch.float64))
