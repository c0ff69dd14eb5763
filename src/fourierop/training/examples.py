"""A data set as batches of tensors, split into training and validation."""

import math
from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from fourierop.data.dataset import Dataset
from fourierop.data.fields import Field
from fourierop.errors import InputError
from fourierop.physics.query import Query
from fourierop.surrogate.arguments import POINTS, as_tensor
from fourierop.surrogate.signature import Signature
from fourierop.training.kinship import Kinship
from fourierop.training.recipe import Stepping

TAIL = 0.2  # of a lone trajectory, for validation
KEPT_FRAMES = 64  # of a rollout take as much memory as one pass through the network


class Example(NamedTuple):
    """A batch of questions and answers. A stepper's `truth` is (sample, frame, *points), and `steps` (sample, pass)."""

    query: Query
    truth: dict[str, Tensor]
    steps: Tensor | None = None


class Examples:
    """Example `i` is row `i` of `table`: a run, a frame of it and, in time stepping, the stride between frames.

    Arrays in memory move to the device once; those on disk are read batch by batch.
    """

    def __init__(self, data: Dataset, stepping: Stepping | None, device: torch.device) -> None:
        self.data, self.device, self.grid, self.frames = data, device, data.grid, data.frames or 1
        self.signature = _signature(data, stepping)
        self._inputs, self._outputs, self._params = (
            {name: self._placed(field) for name, field in each.items()}
            for each in (data.inputs, data.outputs, data.params)
        )
        self._time, self._mask = (None if v is None else self._placed(v) for v in (data.time, data.mask))
        strides = range(1, stepping.strides + 1) if stepping else [0]
        starts = [(start, k) for k in strides for start in range(self.frames - k * self._reach(1))]
        runs = np.repeat(np.arange(data.samples), len(starts))
        self.table = np.column_stack([runs, np.tile(starts, (data.samples, 1))])
        self.bounds = np.tile([0, self.frames], (len(self.table), 1))  # of the frames that each one may read

    def _placed(self, field: Field) -> Any:
        if self.device.type != "cuda" or not isinstance(field, np.ndarray):
            return field
        return as_tensor(field).to(self.device) if 4 * field.nbytes < torch.cuda.mem_get_info(self.device)[0] else field

    def _reach(self, passes: int) -> int:
        """The strides from the first frame read to the last one predicted."""
        return self.signature.history - 1 + passes * self.signature.ahead

    def most_passes(self, numbers: np.ndarray) -> int:
        frames = int(np.diff(self.bounds[numbers]).min())
        return (frames - self.signature.history) // self.signature.ahead if self.signature.history else 1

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
                held = _held_out(len(order), share)
            train = ~(valid := np.isin(self.runs, order[:held]))
        else:
            train, valid = self._last_pieces(share) or self._last_frames(share)
        return rng.permutation(np.flatnonzero(train)), rng.permutation(np.flatnonzero(valid))

    def _last_pieces(self, share: float | None) -> tuple[np.ndarray, np.ndarray] | None:
        """Of pieces of one run, the last are held out, and those that overlap them are left out."""
        if (count := self.data.samples) == 1:
            return None
        last = np.isin(np.arange(count), self.kinship.in_order()[-_held_out(count, share) :])
        if not (apart := self.kinship.links @ last == 0).any():
            if self.frames > 1:
                return None
            apart = ~last  # one case at several times
        return apart[self.table[:, 0]], last[self.table[:, 0]]

    def _last_frames(self, share: float | None) -> tuple[np.ndarray, np.ndarray]:
        history, (_, starts, strides) = self.signature.history, self.table.T
        tail = _held_out(self.frames - history, share or (TAIL if history else None))
        cut = self.frames - max(tail, self.signature.ahead)
        train, valid = starts + strides * self._reach(1) < cut, starts >= cut - history
        if not train.any():
            raise InputError("This lone run is too short to hold its last frames out. Give more frames or more runs.")
        self.bounds[train, 1], self.bounds[valid, 0] = cut, cut - history
        return train, valid

    def starts(self, numbers: np.ndarray, passes: int) -> np.ndarray:
        """Those of these examples that `take` turns into different rollouts, in the same order."""
        if not self.signature.history:
            return numbers
        windows = np.column_stack([self.table[numbers, 0], *self._windows(numbers, passes)])
        return numbers[np.sort(np.unique(windows, axis=0, return_index=True)[1])]

    def _windows(self, numbers: np.ndarray, passes: int) -> tuple[np.ndarray, np.ndarray]:
        """The first frames and the strides. A longer window must start earlier."""
        (_, frames, strides), (first, stop), reach = self.table[numbers].T, self.bounds[numbers].T, self._reach(passes)
        strides = np.minimum(strides, (stop - first - 1) // reach)
        return first + (frames - first) % (stop - first - reach * strides), strides

    def take(self, numbers: np.ndarray, passes: int = 1) -> Example:
        runs, frames, _ = self.table[numbers].T
        inputs, params = ({k: self._read(v, runs) for k, v in each.items()} for each in (self._inputs, self._params))
        mask = None if self._mask is None else self._read(self._mask, runs * (self._mask.shape[0] > 1)) != 0
        history = self.signature.history
        if not history:
            index = (runs, frames) if self.data.frames else (runs,)
            time = None if self._time is None else self._read(self._time, *index)
            truth = {name: self._read(field, *index) for name, field in self._outputs.items()}
            return Example(Query(self.grid, inputs, time, params, mask), truth)

        reach, (frames, strides) = self._reach(passes), self._windows(numbers, passes)
        window = (np.repeat(runs, reach + 1), (frames[:, None] + strides[:, None] * np.arange(reach + 1)).ravel())
        read = {name: self._read(field, *window).unflatten(0, (-1, reach + 1)) for name, field in self._outputs.items()}
        inputs = {name: values[:, :history] if history > 1 else values[:, 0] for name, values in read.items()} | inputs
        steps = None
        if self.signature.time:
            steps = self._read(self._time, *window).view(-1, reach + 1).diff()[:, history - 1 :: self.signature.ahead]
        query = Query(self.grid, inputs, None if steps is None else steps[:, 0], params, mask)
        return Example(query, {name: values[:, history:] for name, values in read.items()}, steps)

    def pieces(self, numbers: np.ndarray, passes: int = 1) -> Iterator[Example]:
        """These examples, in batches of bounded size."""
        points = len(numbers) * self.grid.size * math.ceil(passes / KEPT_FRAMES)
        for piece in np.array_split(numbers, min(len(numbers), math.ceil(points / POINTS))):
            yield self.take(piece, passes)

    def send(self, values: np.ndarray, floating: bool = True) -> Tensor:
        """To the device, without waiting for it."""
        tensor = as_tensor(values) if floating else torch.tensor(values)
        return tensor.pin_memory().to(self.device, non_blocking=True) if self.device.type == "cuda" else tensor

    def _read(self, field: Any, *index: np.ndarray) -> Tensor:
        if isinstance(field, Tensor):
            return field[tuple(self.send(each, floating=False) for each in index)]
        return self.send(field[index if len(index) > 1 else index[0]])


def _held_out(count: int, share: float | None) -> int:
    """A tenth; up to a quarter of few runs, as one says too little; and 32 or 3% of many."""
    usual = max(min(3, count // 4), min(round(0.1 * count), max(32, round(0.03 * count))))
    return min(max(1, round(share * count) if share else usual), count - 1)


def _signature(data: Dataset, stepping: Stepping | None) -> Signature:
    inputs, outputs = data.components(data.inputs), data.components(data.outputs)
    params, masked = list(data.params), data.mask is not None
    if not outputs or not (inputs or params or data.time is not None):
        raise InputError(
            "Training needs an output field, and an input field, a time or a parameter to predict it from."
        )
    if stepping is None:
        return Signature(inputs, outputs, params, data.time is not None, masked)
    assert data.time is not None
    needed = 1 + stepping.strides * (stepping.history + stepping.ahead - 1)
    if data.time.shape[1] < needed:
        raise InputError(f"This time stepping needs runs of {needed} frames or more, not {data.time.shape[1]}.")
    if both := set(inputs) & set(outputs):
        raise InputError(f"{both.pop()!r} names both an evolving field and a fixed input. Rename one.")
    steps = np.diff(data.time)
    if stepping.history + stepping.ahead > 2 and not np.allclose(steps, steps[:, :1], rtol=2e-3, atol=0):
        raise InputError("Reading or predicting several frames needs evenly spaced times. Set history and ahead to 1.")
    usual = float(np.median(steps))
    varies = stepping.strides > 1 or not np.allclose(steps, usual, rtol=2e-3, atol=0)
    return Signature(outputs | inputs, outputs, params, varies, masked, stepping.history, stepping.ahead, usual)
