"""Some runs of a data set, and several data sets as one."""

import copy
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from fourierop.data.dataset import Dataset, Trajectories
from fourierop.data.fields import Field, Ragged, Rows
from fourierop.errors import InputError

D = TypeVar("D", bound=Dataset)


def subset(data: D, samples: Any, outputs: bool = True) -> D:
    """These samples, in this order. Fields on disk stay there."""
    samples = np.asarray(samples, np.int64)
    counts = np.bincount(data.grid_of[samples], minlength=1)
    present = np.argsort(-counts, kind="stable")[: max(1, np.count_nonzero(counts))]
    places = np.zeros(len(data.grids), int)
    places[present] = np.arange(len(present))

    def rows(field: Any) -> Any:
        if isinstance(field, Ragged):
            return Ragged([field.parts[each] for each in present], places[field.owners[samples]], field.rows[samples])
        return field[samples] if isinstance(field, np.ndarray) else Rows(field, samples)

    part = copy.copy(data)  # the constructor would check every value again
    part.samples, part.grid_of = len(samples), places[data.grid_of[samples]]
    part.grids, part.grid = tuple(data.grids[each] for each in present), data.grids[present[0]]
    part.inputs, part.outputs, part.params = (
        {name: rows(field) for name, field in each.items()}
        for each in (data.inputs, data.outputs if outputs else {}, data.params)
    )
    part.schema = data.schema if outputs else replace(data.schema, outputs={})
    part.time, part.labels = (None if each is None else each[samples] for each in (data.time, data.labels))
    part.mask = data.mask if data.mask is None or data.mask.shape[0] == 1 else rows(data.mask)
    return part


def by_grid(data: D) -> Iterator[tuple[np.ndarray, D]]:
    """The runs on each grid: their numbers, and a data set of them."""
    for number in range(len(data.grids)):
        runs = np.flatnonzero(data.grid_of == number)
        yield runs, data if len(data.grids) == 1 else subset(data, runs)


def joined(parts: Sequence[Dataset]) -> Dataset:
    """All their runs, in memory, with the first part's walls and symmetries. Their resolutions may differ."""
    first = parts[0]
    for part in parts:
        if not alike(part, first):
            raise InputError(
                f"These runs differ in their names or shapes: {first} and {part}. Use runs of one problem."
            )
    grids = [part.grids[each] for part in parts for each in part.grid_of]

    def stacked(fields: Sequence[Field]) -> Any:
        if len(set(grids)) > 1:
            return [field[np.array([run])][0] for field in fields for run in range(field.shape[0])]
        return np.concatenate([field[np.arange(field.shape[0])] for field in fields])

    inputs, outputs, params = (
        {name: stacked([getattr(part, role)[name] for part in parts]) for name in getattr(first, role)}
        for role in ("inputs", "outputs", "params")
    )
    time = None if first.time is None else np.concatenate([np.asarray(part.time) for part in parts])
    more = first.declarations()
    if any(part.labels is not None for part in parts):
        more["labels"] = [part.label(run) for part in parts for run in range(len(part))]
    if first.mask is not None:
        masks = [np.asarray(part.mask_of(np.array([run])))[0] for part in parts for run in range(len(part))]
        more["mask"] = masks[0] if all(np.array_equal(each, masks[0]) for each in masks) else masks
    if isinstance(first, Trajectories) and outputs:
        states = {name: outputs.pop(name) for name in first.states}
        return Trajectories(grids, states, time, params, inputs=inputs, outputs=outputs, **more)
    return Dataset(grids, inputs, outputs, time, params, **more)


def alike(one: Dataset, other: Dataset) -> bool:
    """Whether they hold the same variables and frames, so that they can be joined."""
    return replace(one.schema, units={}) == replace(other.schema, units={}) and one.frames == other.frames
