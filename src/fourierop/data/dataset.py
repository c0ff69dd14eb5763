"""A solver's runs."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from fourierop.data.fields import Field, Ragged, as_field, chunks
from fourierop.data.shapes import Array
from fourierop.errors import InputError, require_choice
from fourierop.grid import Grid
from fourierop.mesh.mesh import Mesh
from fourierop.schema import Role, Schema, Variable
from fourierop.support import CELLS, Support


class Dataset:
    """Input fields, parameters and the outputs that a solver made of them.

    Fields are (sample, *points), real or complex, with a trailing axis only for a vector. `time` and each of `params`
    hold one number for each sample, and so may an output. With a `time` of (frame,) or (sample, frame), any of them may
    have a frame axis second: a value at each frame or, for inputs and parameters, for each interval. An *example* is
    one sample at one time. A list of grids or meshes gives each run its own; each field is then a list of arrays.

    `axes` names those of an array that lacks some, as in {"flux": "sample,x"}, and `face` puts it on a wall, as in
    {"flux": "y:start"}, or on a mesh's named boundary. `mask`, (*points) or (sample, *points), is true on the cells
    that count; the others may hold anything, NaN too. `walls` gives outputs' values at "dirichlet" ends where they are
    not zero. `symmetries` are changes that turn a run into another valid run, such as "mirror x, negate u". `labels`
    name the runs, by default as their meshes are named. `units` are by name. `schema` says how all was understood.
    """

    def __init__(
        self,
        grid: Grid | Sequence[Grid],
        inputs: Mapping[str, Any] | None = None,
        outputs: Mapping[str, Any] | None = None,
        time: Any = None,
        params: Mapping[str, Any] | None = None,
        *,
        axes: Mapping[str, str | Sequence[str]] | None = None,
        face: Mapping[str, str] | None = None,
        mask: Any = None,
        walls: Mapping[str, Any] | None = None,
        symmetries: Sequence[str] = (),
        labels: Sequence[object] | None = None,
        units: Mapping[str, str] | None = None,
    ) -> None:
        self.grids, owners = _distinct(grid)  # the commonest first
        self.grid = self.grids[0]
        self.inputs, self.outputs = (
            {name: _field(name, values, owners) for name, values in _named(what, each).items()}
            for what, each in (("inputs", inputs), ("outputs", outputs))
        )
        numbers = {name: np.asarray(as_field(name, v), np.float64) for name, v in _named("params", params).items()}
        if both := set(numbers) & set(self.inputs):
            raise InputError(f"{both.pop()!r} names both an input and a parameter. Rename one.")
        if walls is not None and not isinstance(walls, Mapping):
            raise InputError("Give walls by output, as in walls={'u': 300.0} or walls={'u': {'x': (0.0, 1.0)}}.")
        self.walls = dict(walls or {})
        self.symmetries = (symmetries,) if isinstance(symmetries, str) else tuple(symmetries)
        self.reading: dict[str, Any] | None = None  # set by `read`, so that a model can read later files alike
        times = None if time is None else np.asarray(as_field("time", time), np.float64)
        self.samples = self._count_samples(numbers, times, owners)
        self.grid_of = np.zeros(self.samples, int) if owners is None else owners  # each run's place in `grids`
        names = [] if isinstance(grid, Grid) else [getattr(each, "name", None) for each in grid]
        if labels is None and len(set(names) - {None}) == self.samples:
            labels = names
        self.labels = None if labels is None else self._labels(labels)
        self.params = {name: self._each_sample(values, times) for name, values in numbers.items()}
        self.mask = None if mask is None else self._mask(_field("mask", mask, owners))
        if self.mask is not None and isinstance(self.grid, Mesh):
            raise InputError("A mesh takes no mask: leave the cells that do not count out of it.")
        arrays = self._arrays(_named("axes", axes), _named("face", face))
        self.frames, timed_outputs = self._count_frames(arrays, times)
        self.time = None if times is None else self._times(times)
        variables = [(array, array.variable(self.grid, self.frames, timed_outputs)) for array in arrays]
        self.schema = Schema(
            {array.name: variable for array, variable in variables if array.role != "output"},
            {array.name: variable for array, variable in variables if array.role == "output"},
            self.time is not None,
            self.mask is not None,
            units=dict(_named("units", units)),
        )
        for array, variable in variables:
            self._check(array, variable)
        self.grids = tuple(self._with_stored_endpoints(number) for number in range(len(self.grids)))
        self.grid = self.grids[0]

    def __len__(self) -> int:
        return self.samples

    def __repr__(self) -> str:
        given = [*self.inputs, *(["time"] if self.time is not None else []), *self.params]
        many = isinstance(self.grid, Mesh) and len(self.grids) > 1
        shapes = f"{len(self.grids)} meshes" if many else " and ".join(str(grid.shape) for grid in self.grids)
        return f"{type(self).__name__}({self.samples} samples on {shapes}: {given} -> {list(self.outputs)})"

    @property
    def output_frames(self) -> int | None:
        """`frames`, unless only the inputs have them."""
        return self.frames if all(each.timing for each in self.schema.outputs.values()) else None

    @property
    def examples(self) -> int:
        return self.samples * (self.output_frames or 1)

    def label(self, sample: int) -> str:
        return str(sample if self.labels is None else self.labels[sample])

    def declarations(self) -> dict[str, Any]:
        """The keywords that give another data set the same axes, faces, walls, symmetries and units."""
        named = [*self.schema.fields.items(), *self.schema.outputs.items()]
        axes = {name: self.axes_of(each) for name, each in named if each.support != Support.everywhere(self.grid)}
        faces = {name: face for name, each in named if (face := each.support.face_name(self.grid))}
        return {
            "axes": axes,
            "face": faces,
            "walls": self.walls,
            "symmetries": self.symmetries,
            "units": self.schema.units,
        }

    def axes_of(self, variable: Variable) -> tuple[str, ...]:
        frames, channels = ["time"] * bool(variable.timing), ["channel"] * bool(variable.components)
        return (
            "sample",
            *frames,
            *variable.support.own(["cell"] if variable.support.part == CELLS else self.grid.names),
            *channels,
        )

    def mask_of(self, samples: np.ndarray) -> np.ndarray | None:
        """The mask as booleans of shape (len(samples), *points)."""
        if self.mask is None:
            return None
        return self.mask[samples if self.mask.shape[0] > 1 else np.zeros_like(samples)] != 0

    def some_outputs(self, count: int, grid: int = 0) -> list[np.ndarray]:
        """Up to `count` examples of each output that fills the domain, on one of the `grids`, for a look at the data.

        Each is (example, *points, channel) in float64, with NaN on masked cells.
        """
        runs, frames = np.flatnonzero(self.grid_of == grid), self.output_frames or 1
        fields = {
            name: each for name, each in self.schema.outputs.items() if each.support.whole and not each.support.part
        }
        drawn = np.sort(np.random.default_rng(0).permutation(len(runs) * frames)[:count])
        drawn = next(chunks(drawn, self.grids[grid].size * sum(each.channels for each in fields.values())))
        index = (runs[drawn // frames], drawn % frames)[: 1 + bool(self.output_frames)]
        kept, found = self.mask_of(index[0]), []
        for name in fields:
            values = self.outputs[name][index].reshape(len(drawn), *self.grids[grid].shape, -1)
            values = np.concatenate([values.real, values.imag], -1) if values.dtype.kind == "c" else values
            found.append(np.where(True if kept is None else kept[..., None], values.astype(np.float64), np.nan))
        return found

    def _count_samples(
        self, numbers: dict[str, np.ndarray], times: np.ndarray | None, owners: np.ndarray | None
    ) -> int:
        counts = [(name, (*field.shape, 0)[0]) for name, field in (*self.inputs.items(), *self.outputs.items())]
        if not counts:
            counts = [(name, len(v)) for name, v in numbers.items() if v.size > 1 and len(v) > 1]
            if not counts and owners is None:
                counts = [("time", 1 if times is None or not times.ndim else len(times))]
        if owners is not None:
            counts.append(("the list of grids", len(owners)))
        if len({n for _, n in counts}) > 1:
            listed = ", ".join(f"{name!r} has {n}" for name, n in counts)
            raise InputError(f"The numbers of samples differ: {listed}. Give each the same samples, on its first axis.")
        if counts[0][1] == 0:
            raise InputError(f"{counts[0][0]!r} holds no samples.")
        return counts[0][1]

    def _labels(self, labels: Sequence[object]) -> np.ndarray:
        if len(labels) != self.samples:
            raise InputError(f"There are {len(labels)} labels for {self.samples} samples. Give one for each.")
        return np.array([str(label) for label in labels])

    def _each_sample(self, values: np.ndarray, times: np.ndarray | None = None) -> np.ndarray:
        """(sample,), or (sample, frame) for a schedule. Any other shape is left for its variable to refuse."""
        frames = times.shape[-1] if times is not None and times.ndim else 0
        schedule = values.ndim == 2 and 1 < values.shape[1] in (frames, frames - 1) and len(values) in (1, self.samples)
        if schedule and not (
            values.shape == (1, self.samples) and times is not None and times.shape == (self.samples,)
        ):
            return np.array(np.broadcast_to(values, (self.samples, values.shape[1])))
        if values.size == 1 or np.squeeze(values).shape == (self.samples,):
            return np.array(np.broadcast_to(values.reshape(-1), (self.samples,)))
        return values

    def _arrays(self, axes: Mapping[str, str | Sequence[str]], face: Mapping[str, str]) -> list[Array]:
        named: dict[Role, Mapping[str, Field]] = {
            "input": self.inputs,
            "parameter": self.params,
            "output": self.outputs,
        }
        for name in (*axes, *face):
            require_choice("array", name, [name for each in named.values() for name in each])
        listed = {k: [w.strip() for w in v.split(",")] if isinstance(v, str) else list(v) for k, v in axes.items()}
        arrays = [
            Array(name, role, field, listed.get(name), face.get(name))
            for role, each in named.items()
            for name, field in each.items()
        ]
        for array in arrays:
            if array.role == "parameter" and array.field.shape[0] != self.samples:
                raise InputError(
                    f"{array.name!r} has shape {array.field.shape}, but there are {self.samples} samples: give one "
                    "number for each sample, or one for all. A schedule is (sample or 1, frame), beside a `time`."
                )
        return arrays

    def _count_frames(self, arrays: list[Array], times: np.ndarray | None) -> tuple[int | None, bool]:
        """The number of frames, if the times are those of frames, and whether the outputs have them."""
        if times is None or not times.ndim:
            return None, False
        count, per_sample = times.shape[-1], times.size == 1 or np.squeeze(times).shape == (self.samples,)
        readings = [(array.role, array.readings(self.grid, count)) for array in arrays]
        outputs = [found for role, found in readings if role == "output"]
        timed = [[each for each in found if each.timing] for found in outputs]
        # As many frames as points can make a number in time look like a field, or a field like that.
        sure = any(each and (each[0].support.ndim or each == found) for each, found in zip(timed, outputs, strict=True))
        forced = any(found and found[-1].timing and (found[0].timing or found[0].components) for _, found in readings)
        timed_outputs = sure or (bool(outputs) and all(timed) and not (per_sample or forced))
        return (count if timed_outputs or forced or (times.ndim == 2 and not outputs) else None), timed_outputs

    def _times(self, times: np.ndarray) -> np.ndarray:
        wanted = (self.samples, self.frames) if self.frames else (self.samples,)
        if self.frames and times.shape[:-1] not in ((), (1,), (self.samples,)):
            raise InputError(f"'time' has shape {times.shape}: give ({self.frames},) or {self.samples, self.frames}.")
        if not self.frames and (times := self._each_sample(times)).shape != wanted:
            raise InputError(
                f"'time' has shape {times.shape}, but there are {self.samples} samples: give one number for each "
                "sample, or one for all; or one for each frame of outputs that are (sample, frame, *points)."
            )
        times = np.array(np.broadcast_to(times, wanted))
        self._require_finite("time", np.isfinite(times), np.arange(self.samples))
        return times

    def _mask(self, mask: Field) -> Field:
        """Stored with a leading axis, of length 1 where all samples share it."""
        if mask.shape == self.grid.shape:
            mask = mask[np.arange(mask.shape[0])][None]
        if mask.shape not in ((1, *self.grid.shape), (self.samples, *self.grid.shape)):
            raise InputError(f"The mask has shape {mask.shape}: give {self.grid.shape}, or that for each sample.")
        for samples, _ in self._pieces(self.grid.size, mask.shape[0]):
            values = mask[samples].reshape(len(samples), -1)
            if not ((values == 0) | (values == 1)).all():
                raise InputError("The mask must hold 1 (or true) on the cells that count and 0 on the others.")
            if not (kept := values.any(axis=1)).all():
                sample = self.label(samples[kept.argmin()])
                raise InputError(f"The mask leaves no cell of sample {sample}: 1 marks those to keep.")
        return mask

    def _pieces(self, values_each: int, count: int | None = None) -> Iterator[tuple[np.ndarray, Grid]]:
        for number, grid in enumerate(self.grids):
            runs = np.flatnonzero(self.grid_of[:count] == number)
            yield from ((piece, grid) for piece in chunks(runs, values_each * grid.size // self.grid.size))

    def _check(self, array: Array, variable: Variable) -> None:
        field, lead = array.field, 1 + bool(variable.timing)
        alone = not self.params and all(
            len(each.shape) == 1 for each in (*self.inputs.values(), *self.outputs.values())
        )
        if alone and array.axes is None and field.shape == self.grid.shape:  # a lone field without its axis of samples
            raise array.error(self.grid, self.frames)
        frames, size = field.shape[1] if variable.timing else 1, math.prod(field.shape[lead:])
        for samples, grid in self._pieces(frames * size):
            kept = self.mask_of(samples) if variable.support.whole else None
            for part in chunks(np.arange(frames), len(samples) * size):  # a long run may not fit in memory
                index = (np.repeat(samples, len(part)), np.tile(part, len(samples)))
                values = field[samples] if len(part) == frames else field[index].reshape(len(samples), len(part), -1)
                if len(part) == frames and values.shape[lead:] != variable.shape(variable.support.points(grid)):
                    raise replace(array, name=f"{array.name} of sample {self.label(samples[0])}", field=values).error(
                        grid, self.frames
                    )
                fine = np.isfinite(values)
                if kept is not None:
                    fine = fine.reshape(len(samples), len(part), grid.size, -1) | ~kept.reshape(len(samples), 1, -1, 1)
                self._require_finite(array.name, fine, samples, variable.support.whole)

    def _require_finite(self, name: str, fine: np.ndarray, samples: np.ndarray, maskable: bool = False) -> None:
        if not fine.all():
            sample = self.label(samples[fine.reshape(len(samples), -1).all(axis=1).argmin()])
            other = ", or give a mask if those cells lie outside the domain" * maskable
            raise InputError(f"{name!r} holds NaN or infinity in sample {sample}. Remove or mend that sample{other}.")

    def _with_stored_endpoints(self, number: int) -> Grid:
        """Recognise a periodic axis whose last point repeats its first, which shifts where all its points sit."""
        if (grid := self.grids[number]).scattered:
            return grid
        axes = dict(grid.items())
        suspects = [name for name, axis in axes.items() if axis.periodic and axis.even and axis.placement == "left"]
        fields = self.some_outputs(32, number) if suspects and self.examples >= 4 else []
        for name in suspects if fields else ():
            if repeats_its_start(fields, 1 + grid.index(name)):
                axes[name] = replace(axes[name], placement="ends")
        return Grid(**axes)


class Trajectories(Dataset):
    """Runs to learn time stepping from: `fields` are (sample, frame, *points[, component]) and evolve together.

    `time` is (frame,) or (sample, frame) and defaults to 0, 1, 2, …. `inputs` and `params` are fixed, or follow a
    schedule. `outputs` are results at each frame that the next step does not need, such as a drag; they are kept
    beside the evolving fields, whose names are `states`. The other keywords are those of `Dataset`.
    """

    def __init__(
        self,
        grid: Grid | Sequence[Grid],
        fields: Mapping[str, Any],
        time: Any = None,
        params: Mapping[str, Any] | None = None,
        *,
        inputs: Mapping[str, Any] | None = None,
        outputs: Mapping[str, Any] | None = None,
        **declarations: Any,
    ) -> None:
        self.states = list(_named("fields", fields))
        if not self.states:
            raise InputError("Trajectories need at least one field of shape (sample, frame, *points).")
        name = self.states[0]
        first = _field(name, fields[name], _distinct(grid)[1])
        if time is None and len(first.shape) > 1:
            time = np.arange(first.shape[1])
        super().__init__(
            grid, inputs, {**fields, name: first, **_named("outputs", outputs)}, time, params, **declarations
        )
        if not self.output_frames or self.time is None:
            raise Array(name, "output", first).error(self.grid, None)
        if both := set(self.states) & {*self.inputs, *self.params}:
            raise InputError(f"{both.pop()!r} names both an evolving field and a given input. Rename one.")
        if not (np.diff(self.time) > 0).all():
            raise InputError("The frames' times must increase: sort them, and the frames with them.")


def repeats_its_start(fields: Sequence[np.ndarray], dim: int) -> bool:
    """Whether these arrays' last points along `dim` equal their first, far more closely than neighbours do."""
    lines = [np.moveaxis(values, dim, 0) for values in fields]
    seam = sum(np.nansum(np.abs(v[-1] - v[0])) for v in lines)
    beside = min(sum(np.nansum(np.abs(v[i] - v[i - 1])) for v in lines) for i in (1, -1))
    usual = sum(np.nansum(np.abs(np.diff(v, axis=0))) / len(v) for v in lines)  # ends where nothing happens say nothing
    return bool(seam < 1e-3 * beside and 1e-2 * usual < beside < math.inf)


def _distinct(grid: Grid | Sequence[Grid]) -> tuple[tuple[Grid, ...], np.ndarray | None]:
    """The different grids, the commonest first, and for a list each run's place among them."""
    if isinstance(grid, Grid):
        return (grid,), None
    if not (isinstance(grid, list | tuple) and grid and all(isinstance(each, Grid) for each in grid)):
        raise InputError("A Dataset starts with its grid, as in Dataset(fo.Grid(x=fo.Axis(64)), inputs, outputs).")
    counts = Counter(grid)
    grids = sorted(counts, key=lambda each: (-counts[each], -each.size))
    for each in grids:
        each.require_domain_of(grids[0])
        if isinstance(each, Mesh) != isinstance(grids[0], Mesh):
            raise InputError("Give every run a mesh, or every run a grid.")
    places = {each: number for number, each in enumerate(grids)}
    return tuple(grids), np.array([places[each] for each in grid])


def _field(name: str, values: Any, owners: np.ndarray | None) -> Field:
    if owners is None or not owners.any() or not isinstance(values, list | tuple) or len(values) != len(owners):
        return as_field(name, values, real=False)
    members = [np.flatnonzero(owners == number) for number in range(owners.max() + 1)]
    parts = [as_field(name, [as_field(name, values[i], real=False) for i in runs], real=False) for runs in members]
    rows = np.empty(len(owners), int)
    for runs in members:
        rows[runs] = np.arange(len(runs))
    return Ragged(parts, owners, rows)


def _named(what: str, given: Mapping[str, Any] | None) -> Mapping[str, Any]:
    if given is not None and not (isinstance(given, Mapping) and all(isinstance(name, str) for name in given)):
        raise InputError(f"Give {what} by name, as in {what}={{'u': …}}.")
    return given or {}
