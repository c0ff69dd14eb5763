"""A data set's examples, and their split into training and validation."""

import copy
import math
from collections.abc import Iterator
from functools import cached_property
from typing import Self

import numpy as np
import torch

from fourierop.batch import Batch
from fourierop.data.dataset import Dataset
from fourierop.errors import InputError
from fourierop.schema import Schema
from fourierop.surrogate.arguments import POINTS
from fourierop.surrogate.loader import Loader
from fourierop.training.kinship import Kinship

TAIL = 0.2  # of a lone trajectory, for validation
KEPT_FRAMES = 64  # of a rollout take as much memory as one pass through the network


class Examples:
    """Example `i` is row `i` of `table`: a run, a frame of it and, in time stepping, the stride between frames."""

    def __init__(self, data: Dataset, schema: Schema, device: torch.device, strides: int = 1) -> None:
        self.data, self.device, self.grid, self.frames = data, device, data.grid, data.output_frames or 1
        self.schema, self.loader = schema, Loader(data, schema, device)
        self.send = self.loader.send
        starts = [(start, k) for k in range(1, strides + 1) for start in range(self.frames - k * self._reach(1))]
        runs = np.repeat(np.arange(data.samples), len(starts))
        self.table = np.column_stack([runs, np.tile(starts, (data.samples, 1))])
        self.bounds = np.tile([0, self.frames], (len(self.table), 1))  # of the frames that each one may read

    def reading(self, schema: Schema) -> Self:
        """The same examples, for a model that reads more or less of their schedules."""
        other = copy.copy(self)
        other.schema, other.loader = schema, Loader(self.data, schema, self.device)
        return other

    def grid_of(self, numbers: np.ndarray) -> np.ndarray:
        """Examples with the same number form a batch. All meshes do."""
        return self.data.grid_of[self.table[numbers, 0]] * (self.schema.enclosure is None)

    def on_grid(self, numbers: np.ndarray) -> np.ndarray:
        """Those of these examples that lie on the commonest grid among them, and so form a batch."""
        grids = self.grid_of(numbers)
        return numbers[grids == np.bincount(grids).argmax()]

    def _reach(self, passes: int) -> int:
        """The strides from the first frame read to the last one predicted."""
        return self.schema.history - 1 + passes * self.schema.ahead

    def most_passes(self, numbers: np.ndarray) -> int:
        frames = int(np.diff(self.bounds[numbers]).min())
        return (frames - self.schema.history) // self.schema.ahead if self.schema.history else 1

    @cached_property
    def kinship(self) -> Kinship:
        return Kinship(self.data)

    @cached_property
    def runs(self) -> np.ndarray:
        """Each example's run, where copies and pieces of a run count as that run."""
        groups = self.kinship.groups
        return groups[self.table[:, 0]] if groups.any() else self.table[:, 0]

    def split(self, share: float | None, seed: int, held: int | None = None) -> tuple[np.ndarray, np.ndarray]:
        """Training and validation examples, shuffled, with `held` runs or that `share` of them in validation."""
        if len(self.table) < 2:
            raise InputError("Training needs at least two examples, as one is held out for validation.")
        rng, kinship = np.random.default_rng([seed, 0]), self.kinship
        if held is not None or kinship.groups.any():
            count = self.runs.max() + 1
            order = rng.permutation(count)
            if held is None:
                telling = np.bincount(self.runs, ~kinship.blank[self.table[:, 0]])[order] > 0
                order = order[telling] if telling.sum() > 1 else order
                order, held = self._with_every_grid(order, share), held_out(len(order), share)
            train = ~(valid := np.isin(self.runs, order[:held]))
        else:
            train, valid = self._last_pieces(share) or self._last_frames(share)
        return rng.permutation(np.flatnonzero(train)), rng.permutation(np.flatnonzero(valid))

    def _with_every_grid(self, order: np.ndarray, share: float | None) -> np.ndarray:
        """The runs, after some from each of the rarer grids, which chance might leave unjudged."""
        first, grids = [], self.grid_of(np.arange(len(self.table)))
        for grid in range(1, grids.max() + 1):
            if len(theirs := order[np.isin(order, self.runs[grids == grid])]) > 2:
                first += theirs[: held_out(len(theirs), share)].tolist()
        return np.array(list(dict.fromkeys([*first, *order])))

    def _last_pieces(self, share: float | None) -> tuple[np.ndarray, np.ndarray] | None:
        """Of pieces of one run, the last are held out, and those that overlap them are left out."""
        if (count := self.data.samples) == 1:
            return None
        last = np.isin(np.arange(count), self.kinship.in_order()[-held_out(count, share) :])
        if not (apart := self.kinship.links @ last == 0).any():
            if self.frames > 1:
                return None
            apart = ~last  # one case at several times
        return apart[self.table[:, 0]], last[self.table[:, 0]]

    def _last_frames(self, share: float | None) -> tuple[np.ndarray, np.ndarray]:
        history, (_, starts, strides) = self.schema.history, self.table.T
        tail = held_out(self.frames - history, share or (TAIL if history else None))
        cut = self.frames - max(tail, self.schema.ahead)
        train, valid = starts + strides * self._reach(1) < cut, starts >= cut - history
        if not train.any():
            raise InputError("This lone run is too short to hold its last frames out. Give more frames or more runs.")
        self.bounds[train, 1], self.bounds[valid, 0] = cut, cut - history
        return train, valid

    def starts(self, numbers: np.ndarray, passes: int) -> np.ndarray:
        """Those of these examples that `take` turns into different rollouts, in the same order."""
        if not self.schema.history:
            return numbers
        windows = np.column_stack([self.table[numbers, 0], *self._windows(numbers, passes)])
        return numbers[np.sort(np.unique(windows, axis=0, return_index=True)[1])]

    def _windows(self, numbers: np.ndarray, passes: int) -> tuple[np.ndarray, np.ndarray]:
        """The first frames and the strides. A longer window must start earlier."""
        (_, frames, strides), (first, stop), reach = self.table[numbers].T, self.bounds[numbers].T, self._reach(passes)
        strides = np.minimum(strides, (stop - first - 1) // reach)
        return first + (frames - first) % (stop - first - reach * strides), strides

    def take(self, numbers: np.ndarray, passes: int = 1) -> Batch:
        """With their true outputs; a stepper's for so many passes. They must share a grid."""
        runs, frames, _ = self.table[numbers].T
        if not self.schema.history:
            return self.loader.take(runs, frames[:, None])
        frames, strides = self._windows(numbers, passes)
        return self.loader.take(runs, frames[:, None] + strides[:, None] * np.arange(self._reach(passes) + 1))

    def pieces(self, numbers: np.ndarray, passes: int = 1) -> Iterator[Batch]:
        """These examples in their order, in batches of bounded size."""
        frames = self.data.frames or 1 if self.schema.forcing and not self.schema.history else passes
        for alike in np.split(numbers, np.flatnonzero(np.diff(self.grid_of(numbers))) + 1):
            points = len(alike) * self.data.grids[self.grid_of(alike[:1])[0]].size * math.ceil(frames / KEPT_FRAMES)
            for piece in np.array_split(alike, min(len(alike), math.ceil(points / POINTS))):
                yield self.take(piece, passes)


def held_out(count: int, share: float | None) -> int:
    """A tenth; up to a quarter of few runs, as one says too little; and 32 or 3% of many."""
    usual = max(min(3, count // 4), min(round(0.1 * count), max(32, round(0.03 * count))))
    return min(max(1, round(share * count) if share else usual), count - 1)
