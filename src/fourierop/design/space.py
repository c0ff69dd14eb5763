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
from fourierop.design.meshes import Body
from fourierop.design.variables import Free, Number, Shape, Timeline
from fourierop.errors import InputError, require_choice, require_whole
from fourierop.grid import Grid
from fourierop.mesh.mesh import Mesh
from fourierop.schema import Schema
from fourierop.surrogate.arguments import Arguments
from fourierop.surrogate.surrogate import Surrogate

Values = dict[str, Tensor]
MESH, VOLUME = "mesh", "volume"


class Space:
    """A `place` is (design, coordinate). Each design meets every sample of what is given, such as each load case.

    `times` are those of all the frames of a stepper or of a model that reads schedules, and empty for any other.
    `body` is the mesh, if that varies: a design then has its nodes, its volume and its dimensions among its values.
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
        self.body, grid = None, data.grid if data is not None and set(vary) & set(schema.fields) else None
        if schema.enclosure is not None:
            self.body, grid = _domain(surrogate, vary, given, data)
            vary, given = ({k: v for k, v in each.items() if k != MESH} for each in (vary, given))
        brought = self.body.names if self.body else []  # a dimension may be one of the model's parameters too
        if both := set(brought) & {*vary, *given, *schema.fields, *schema.outputs, MESH, VOLUME}:
            raise InputError(f"{both.pop()!r} is a dimension of the mesh, and has another use too. Rename or drop one.")
        for name in (*vary, *given):
            require_choice("input, parameter or time", name, names + ["mask"] * (schema.mask and name not in vary))
        for name in names:
            if (name in vary) == (name in given) and name not in brought:
                raise InputError(f"Name {name!r} either in `vary` or in `given`.")
        self.variables = {name: self._variable(name, free, surrogate, data) for name, free in vary.items()}
        self._coordinates: dict[str, Number | Shape | Body] = {
            **self.variables,
            **({MESH: self.body} if self.body else {}),
        }
        self.box = torch.cat([variable.box for variable in self._coordinates.values()], dim=1)

        self.given = {k: as_tensor(np.array(as_field(k, v, real=False), ndmin=1)) for k, v in given.items()}
        clock = {"time": torch.tensor(self.times[None, schema.history :])} if self.times.size else {}
        arguments = Arguments(
            schema, self.trained, **self._keywords(self.given | clock | self.values(self.draw(1, 0))), grid=grid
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
        sizes = [variable.box.shape[1] for variable in self._coordinates.values()]
        return dict(zip(self._coordinates, place.split(sizes, dim=-1), strict=True))

    def values(self, place: Tensor) -> Values:
        parts = self.parts(place)
        values = {name: self._coordinates[name].value(part) for name, part in parts.items()}
        if self.body:
            values |= self.body.dimensions(parts[MESH])
            if VOLUME not in self.schema.inputs | self.schema.outputs:
                values[VOLUME] = self.body.volume(values[MESH])
        return values

    def excess(self, place: Tensor) -> Tensor:
        """(design, limit): above zero where a design leaves training's region."""
        return torch.cat([self._coordinates[name].excess(part) for name, part in self.parts(place).items()], dim=1)

    def draw(self, count: int, seed: int) -> Tensor:
        rng = np.random.default_rng(seed)
        return torch.cat([variable.draw(count, rng) for variable in self._coordinates.values()], dim=1)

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

    def domain(self, case: Mapping[str, Any]) -> Grid:
        """Where the mesh varies, a case holds the samples of one design."""
        return self.body.mesh.moved(case[MESH][0]) if self.body else self.grid

    def arguments(self, case: Mapping[str, Any]) -> Arguments:
        arguments = Arguments(self.schema, self.trained, **self._keywords(case), grid=self.domain(case))
        arguments.differentiable = True  # tensors are wanted, even where nothing asks for a gradient
        return arguments

    def for_solver(self, case: Mapping[str, np.ndarray], walls: Mapping[str, Any] | None) -> Dataset:
        """A stepper's solver starts from the first of the given frames."""
        schema, said = self.schema, self._keywords(case)
        inputs = said["inputs"] | {name: case[name][:, 0] for name in schema.states if schema.history > 1}
        time = np.tile(self.times, (self.samples, 1)) if self.times.size else said["time"]
        more = declared(schema.fields, self.grid)
        return Dataset(self.domain(case), inputs, None, time, said["params"], mask=said["mask"], walls=walls, **more)


def _domain(
    surrogate: Surrogate, vary: Mapping[str, Any], given: Mapping[str, Any], data: Dataset | None
) -> tuple[Body | None, Mesh]:
    """For a model on meshes: the one that varies or is given, or else the one that all its runs shared."""
    body = Body(vary[MESH], surrogate) if MESH in vary else None
    mesh = body.mesh if body else given.get(MESH, surrogate.mesh)
    if not isinstance(mesh, Mesh) or (body and MESH in given):
        raise InputError("Name 'mesh' either in `vary`, with fo.Morph or fo.Dimensions, or in `given`, with a fo.Mesh.")
    if data is not None and mesh != data.grid and (fields := set(vary) & set(surrogate.schema.fields)):
        raise InputError(f"The field {fields.pop()!r} can vary only on the commonest mesh of `data`. Give that mesh.")
    return body, mesh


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
