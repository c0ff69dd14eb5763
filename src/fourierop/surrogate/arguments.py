"""What a caller passes to `predict` or `rollout`, checked and turned into batches piece by piece."""

import math
from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from fourierop.batch import Batch, as_tensor, inward
from fourierop.data.dataset import Dataset
from fourierop.data.fields import as_field
from fourierop.errors import InputError, require_choice
from fourierop.grid import Grid
from fourierop.mesh.mesh import Mesh
from fourierop.schema import Schema
from fourierop.surrogate.loader import require_domain
from fourierop.surrogate.meshes import on_mesh
from fourierop.surrogate.schedules import remembered, require_length, require_spacing

POINTS = 1 << 17  # of all the samples in one pass through the network


class Arguments:
    """Anything given for one sample serves all. A time of shape (sample or 1, frame) asks for `frames` of each.

    A stepper is asked for `steps` frames, and its `time` is the step size. A causal model gives every frame.
    """

    def __init__(
        self,
        schema: Schema,
        trained: Grid,
        inputs: Mapping[str, Any] | None = None,
        time: Any = None,
        params: Mapping[str, Any] | None = None,
        mask: Any = None,
        grid: Grid | None = None,
        steps: int | None = None,
    ) -> None:
        inputs, params = _named("input", inputs, schema.fields), _named("parameter", params, schema.params)
        if mask is not None and not schema.mask:
            raise InputError("This model was trained without a mask: leave it out.")
        self.schema, self.steps = schema, steps or schema.ahead
        self.labels: np.ndarray | None = None
        self.kept: np.ndarray | None = None  # which of the scattered points that were given make up its cloud
        self.differentiable = any(isinstance(v, Tensor) for v in (*inputs.values(), time, *params.values()))
        self.inputs = {name: _array(name, values, schema.inputs[name].complex) for name, values in inputs.items()}
        self.inputs |= {name: _numbers(name, v, 1 + schema.has_frames(name)) for name, v in params.items()}
        self.mask = None if mask is None else _array("mask", mask)
        if self.mask is not None and len(self.mask.shape) == trained.ndim:
            self.mask = self.mask[None]
        self.grid = self._grid(trained, grid)
        self.differentiable |= isinstance(self.grid, Mesh) and self.grid.tensor is not None
        self.frames, self.time = self._times(time)
        self.inputs |= {name: self._schedule(name) for name in schema.forcing}

        named = [*self.inputs.items(), ("time", self.time), ("mask", self.mask)]
        counts = {name: values.shape[0] for name, values in named if values is not None}
        self.samples = max(counts.values(), default=1)
        if not set(counts.values()) <= {1, self.samples} or not self.samples or self.frames == 0:
            listed = ", ".join(f"{name!r} has {count}" for name, count in counts.items())
            raise InputError(
                f"The numbers of samples differ or are zero: {listed}. Give each the same number, or one for all."
                + " For several times of every sample, give time the shape (1, frames)." * schema.time
            )
        for name in schema.forcing:
            if len(getattr(params.get(name), "shape", ())) == 1 and 1 < self.samples == len(params[name]):
                raise InputError(
                    f"{name!r} follows a schedule, and has as many values as there are samples. Give it the shape "
                    "(1, frame) for one schedule, or (sample, frame)."
                )

    @classmethod
    def of(
        cls, schema: Schema, trained: Grid, data: Dataset, step: Any = None, steps: int | None = None, start: int = 0
    ) -> Self:
        """The cases of a data set on one grid. A stepper starts from their frame `start`, and so do its schedules."""
        schema.require_inputs(data.schema)
        runs, time = np.arange(data.samples), data.time if schema.time or schema.forcing else None
        given = {name: values for name, values in (data.inputs | data.params).items() if name in schema.inputs}
        if schema.history:
            if data.time is None or not 0 <= start <= (data.frames or 0) - schema.history:
                raise InputError(
                    f"The model reads {schema.history} frame(s) from frame {start} on, and the data has {data.frames}."
                )
            read, time = start + np.arange(schema.history), step
            spacing = (schema.step or 1.0) if step is None else float(np.mean(step))
            require_spacing(data.time[:, read], spacing)
            if schema.forcing:
                require_spacing(data.time[:, start:], spacing)
            for name in schema.states:
                frames = [data.outputs[name][runs, np.full_like(runs, frame)] for frame in read]
                given[name] = np.stack(frames, 1) if schema.history > 1 else frames[0]
            given |= {name: given[name][runs][:, start:] for name in schema.forcing if start}
        inputs, params = ({name: given[name] for name in names} for names in (schema.fields, schema.params))
        arguments = cls(schema, trained, inputs, time, params, data.mask if schema.mask else None, data.grid, steps)
        arguments.labels = data.labels
        return arguments

    def _grid(self, trained: Grid, grid: Grid | None) -> Grid:
        """The given one, or else the trained one with the numbers of points that the arrays have."""
        grid = grid or (trained if self.schema.enclosure else None)
        if grid is not None:
            require_domain(self.schema, trained, grid)
        points: dict[str, int] = {} if grid is None else dict(zip(grid.names, grid.shape, strict=True))
        for name, variable in self.schema.fields.items():
            shape, first = tuple(self.inputs[name].shape), 1 + self.schema.has_frames(name)
            if len(shape) == first + len(variable.shape(trained.shape)):
                points = dict(zip(variable.support.own(trained.names), shape[first:], strict=False)) | points
            frames = ["frame" if variable.timing else variable.reads][: first - 1]
            sizes = (
                [points.get(axis, axis) for axis in trained.names] if grid is None else variable.support.points(grid)
            )
            wanted = ("sample", *frames, *variable.shape(sizes))
            if len(shape) != len(wanted) or any(n != m for n, m in zip(shape, wanted) if m not in ("sample", "frame")):  # noqa: B905
                said = ", ".join(map(str, wanted))
                raise InputError(f"{name!r} has shape {shape}, not ({said}). A lone sample needs its axis too.")
        if self.mask is not None:
            points = dict(zip(trained.names, self.mask.shape[1:], strict=False)) | points
        grid = grid or trained.resized([points.get(name, axis.points) for name, axis in trained.items()])
        if self.mask is not None and tuple(self.mask.shape[1:]) != grid.shape:
            raise InputError(
                f"The mask has shape {tuple(self.mask.shape)}: give {grid.shape}, or that for each sample."
            )
        return grid

    def _times(self, time: Any) -> tuple[int | None, Any]:
        """The number of frames that are asked for apart, and the times as (sample or 1, frame)."""
        schema, usual = self.schema, self.schema.step or 1.0
        if schema.history:
            step = _numbers("step", usual if time is None else time, 1)
            if not schema.time and not np.allclose(np.asarray(as_field("step", step)), usual, rtol=1e-3, atol=0):
                raise InputError(
                    f"This model steps by {usual:g} only. For other steps, train it with `strides` above 1."
                )
            counts = np.arange(schema.history + self.steps, dtype=np.float64)
            return None, step[:, None] * (step.new_tensor(counts) if isinstance(step, Tensor) else counts)
        if schema.forcing:
            given = None if time is None else np.atleast_2d(np.asarray(as_field("time", _numbers("time", time, 2))))
            if given is not None:
                require_spacing(given, usual)
            if not schema.memory:
                return None, None
            lengths = [self._length(name) + (each.timing == "intervals") for name, each in schema.forcing.items()]
            frames = min(filter(math.isfinite, lengths), default=None) if given is None else given.shape[1]
            if frames is None:
                raise InputError("Give a schedule with a value for each frame, or the frames' times: pass time=….")
            return int(frames), usual * np.arange(frames)[None]
        if schema.time != (time is not None):
            said = "needs a time: pass time=…" if schema.time else "was trained without time: leave it out"
            raise InputError(f"This model {said}.")
        if time is None:
            return None, None
        time = _numbers("time", time, 2)
        return (time.shape[1], time) if time.ndim == 2 else (None, time[:, None])

    def _length(self, name: str) -> float:
        """Of a schedule. One number holds for ever."""
        shape = self.inputs[name].shape
        return shape[1] if len(shape) > 1 else math.inf if shape == (1,) else shape[0]

    def _schedule(self, name: str) -> Any:
        frames, values = 0 if self.time is None else self.time.shape[1], self.inputs[name]
        if math.isinf(length := self._length(name)):
            return values[np.zeros((1, self.schema.needs(name, frames)), int)]
        require_length(self.schema, name, int(length), frames)
        return values[None] if len(values.shape) == 1 else values

    def batches(self, device: torch.device, fixed_mask: Tensor | None = None) -> Iterator[tuple[slice, Batch]]:
        """Pieces of bounded size, with their rows. Row `i` is frame `i % frames` of sample `i // frames`."""
        schema, frames = self.schema, self.frames or 1
        longest = max((self.inputs[name].shape[1] for name in schema.forcing if name in schema.fields), default=1)
        size = max(1, POINTS // (self.grid.size * math.ceil(longest / 64)))
        total, mask = self.samples * frames, fixed_mask if self.mask is None else self.mask
        for start in range(0, total, size):
            rows = slice(start, min(start + size, total))
            numbers = np.arange(rows.start, rows.stop)
            samples, own = np.divmod(numbers, frames)
            take = partial(_take, samples=samples, rows=rows, total=total, device=device)
            time = None
            if self.time is not None and self.frames:
                time = take(self.time.reshape(-1, 1), samples=numbers % (len(self.time) * frames))
            elif self.time is not None:
                time = take(self.time)
            inputs = {k: inward(schema.inputs[k], take(v), schema.has_frames(k)) for k, v in self.inputs.items()}
            labels = samples if self.labels is None else self.labels[samples]
            if self.labels is None and isinstance(self.grid, Mesh) and self.grid.name:
                labels = np.array([f"{sample} ({self.grid.name})" for sample in samples])
            batch = Batch(schema, self.grid, inputs, {}, time, None, labels)
            if mask is not None:
                batch = batch._replace(mask=_checked_mask(take(mask), batch)[:, None, ..., None])
            require_finite(batch)
            batch = on_mesh(batch, self.grid, device, len(samples)) if isinstance(self.grid, Mesh) else batch
            yield rows, remembered(batch, own)


def as_clouds(schema: Schema, inputs: Any, mask: Any) -> tuple[dict[str, Any], list[Mesh], list[np.ndarray]]:
    """From inputs on scattered points: those without the masked points, the clouds, and which points each keeps."""
    assert schema.enclosure is not None
    inputs, names = _named("input", inputs, schema.fields), schema.enclosure.coordinates
    inputs = {name: _array(name, values, schema.inputs[name].complex) for name, values in inputs.items()}
    points = (*inputs[names[0]].shape, 0, 0)[1]
    for name, variable in schema.fields.items():
        lead, wanted = 1 + schema.has_frames(name), variable.shape([points])
        if tuple(inputs[name].shape[lead:]) != wanted or not len(inputs[name]):
            raise InputError(
                f"{name!r} has shape {tuple(inputs[name].shape)}: give {wanted} for each sample, on a first axis."
            )
    kept = np.ones((1, points), bool) if mask is None else np.atleast_2d(np.asarray(as_field("mask", mask))) != 0
    counts = {len(kept), *(len(inputs[name]) for name in names)}
    count = max(counts | {len(values) for values in inputs.values()}) if max(counts) > 1 else 1
    if kept.shape[1:] != (points,) or not counts <= {1, count}:
        raise InputError(
            f"The coordinates and the mask need {points} points for each sample, or for one that serves all."
        )
    rows = list(np.broadcast_to(kept, (count, points)))

    def own(name: str, run: int | slice) -> Any:
        values, row = inputs[name], rows[run if isinstance(run, int) else 0]
        values = values[run % len(values)][None] if isinstance(run, int) else values
        index = (*[slice(None)] * (1 + schema.has_frames(name)), np.flatnonzero(row))
        return values[index] if schema.inputs[name].support.ndim else values

    lines = [[own(name, run)[0] for name in names] for run in range(count)]
    clouds = [Mesh(torch.column_stack([torch.as_tensor(line).double() for line in each])) for each in lines]
    given = {k: [own(k, run)[0] for run in range(count)] if count > 1 else own(k, slice(None)) for k in inputs}
    return given, clouds, rows


def _named(what: str, given: Any, wanted: Mapping[str, object]) -> dict[str, Any]:
    given = {} if given is None else given
    if not isinstance(given, Mapping):
        raise InputError(f"Give each {what} by name, as in {{{next(iter(wanted), 'name')!r}: values}}.")
    for name in given:
        require_choice(what, name, wanted)
    if len(given) < len(wanted):
        raise InputError(f"The model also needs the {what} {next(n for n in wanted if n not in given)!r}.")
    return {name: given[name] for name in wanted}


def _array(name: str, values: Any, complex_allowed: bool = False) -> Any:
    if isinstance(values, Tensor) and (complex_allowed or not values.is_complex()):
        return values
    return as_field(name, values, real=not complex_allowed)


def _numbers(name: str, values: Any, most: int) -> Any:
    values = values.double() if isinstance(values, Tensor) else np.asarray(as_field(name, values), np.float64)
    if values.ndim > most:
        raise InputError(f"{name!r} has shape {tuple(values.shape)}: give one number, or one for each sample.")
    return values if values.ndim else values[None]


def _take(values: Any, samples: np.ndarray, rows: slice, total: int, device: torch.device) -> Tensor:
    count = values.shape[0]
    piece = values[rows if count == total else samples if count > 1 else np.zeros_like(samples)]
    if not isinstance(piece, Tensor):
        return as_tensor(piece).to(device)
    return piece.to(device, torch.promote_types(piece.dtype, torch.float32))


def _checked_mask(values: Tensor, batch: Batch) -> Tensor:
    mask = values == 1
    fine = (mask | (values == 0)).flatten(1).all(1) & mask.flatten(1).any(1)
    if not fine.all():
        raise InputError(
            f"The mask of sample {batch.label(int(fine.int().argmin()))} must hold 1 (or true) on the cells that "
            "count, of which there must be some, and 0 on the others."
        )
    return mask


def require_finite(batch: Batch) -> None:
    for name, values in [*batch.inputs.items(), ("time", batch.time)]:
        if values is not None and not math.isfinite(values.detach().sum()):
            fine = batch.masked(values).isfinite().flatten(1).all(dim=1)
            if not fine.all():
                sample = batch.label(int(fine.int().argmin()))
                raise InputError(f"{name!r} holds NaN or infinity in sample {sample}. Remove or mend that sample.")
