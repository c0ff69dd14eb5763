"""Predictions beside the truth, in pieces of bounded size."""

import math
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from fourierop.batch import Batch
from fourierop.data.dataset import Dataset
from fourierop.data.scattered import for_model
from fourierop.errors import InputError
from fourierop.surrogate import arguments
from fourierop.surrogate.coverage import worst
from fourierop.surrogate.loader import Loader, require_fit
from fourierop.surrogate.operator import Operator
from fourierop.surrogate.rollout import joined, passes
from fourierop.surrogate.surrogate import Surrogate

Outputs = dict[str, Tensor]


class Compared(NamedTuple):
    """Some frames of some runs, on the CPU. `place` indexes them in an array of all the (sample, scored frame)."""

    place: tuple[np.ndarray, np.ndarray]
    truth: Batch
    guesses: dict[str, Outputs]  # the "model"'s and each baseline's
    halves: Outputs  # of the bands' widths, if there are bands


class Comparison:
    """A surrogate put to solved runs. `frames` are those to score: never the ones that a stepper is given."""

    def __init__(self, surrogate: Surrogate, data: Dataset, steps: int | None = None) -> None:
        if not isinstance(surrogate, Surrogate) or not isinstance(data, Dataset):
            raise InputError("evaluate takes a Surrogate, from fo.fit or fo.load, and then a Dataset.")
        data = for_model(surrogate.schema, data)
        self.surrogate, self.data, self.schema = surrogate, data, surrogate.schema
        require_fit(self.schema, surrogate.grid, data)
        history, count = self.schema.history, data.output_frames or 1
        if steps is not None and not (history and isinstance(steps, int | np.integer) and 0 < steps <= count - history):
            most = f"from 1 to {count - history} on this data" if history else "for time steppers only"
            raise InputError(f"The number of steps to score is {most}, not {steps}.")
        self.frames = np.arange(history, history + steps if steps else count)
        self.doubts = surrogate.beyond_validation(len(self.frames))
        self.interval: float | None = surrogate.summary.get("uncertainty", {}).get("interval")
        # A model that takes no mask would read a cloud's padding as points.
        self._unpad = data.grid.scattered and data.mask is not None and not self.schema.mask

    @torch.no_grad()
    def pieces(self, samples: np.ndarray, baselines: bool = True) -> Iterator[Compared]:
        """All scored frames of these runs. A stepper's states also get the baseline "persistence", no change."""
        data, schema, surrogate = self.data, self.schema, self.surrogate
        operators = {"model": surrogate.operator} | (surrogate.baselines if baselines else {})
        loader = Loader(data, schema, surrogate.operator.anchor.device)
        whole_schedules = not schema.history and any(each.timing for each in schema.fields.values())
        reads = math.ceil((data.frames or 1) / 64) if whole_schedules else 1
        for run_group in self._groups(samples):
            room = max(1, arguments.POINTS // (data.grids[data.grid_of[run_group[0]]].size * reads))
            count = 1 if schema.history else len(self.frames)
            examples = (run_group[:, None] * count + np.arange(count)).ravel()
            for piece in np.array_split(examples, math.ceil(len(examples) / room)):
                runs, frames = np.divmod(piece, count)
                if schema.history:
                    yield from self._rollout(loader, operators, runs, max(1, room // len(runs)))
                else:
                    truth = self.truth(loader, runs, frames[:, None])
                    yield self._compared((runs[:, None], frames[:, None]), truth, operators, {}, 0)

    def _groups(self, samples: np.ndarray) -> list[np.ndarray]:
        """Runs that can share a batch."""
        keys = samples if self._unpad else self.data.grid_of[samples]
        return [samples[keys == key] for key in np.unique(keys)]

    def _rollout(
        self, loader: Loader, operators: Mapping[str, Operator], runs: np.ndarray, count: int
    ) -> Iterator[Compared]:
        """`count` passes at a time. Each operator goes on from its own states."""
        history, length = self.schema.history, count * self.schema.ahead
        states: dict[str, Outputs] = {}
        for start in range(0, len(self.frames), length):
            columns = np.arange(start, min(start + length, len(self.frames)))
            truth = self.truth(loader, runs, np.tile(np.arange(start, history + columns[-1] + 1), (len(runs), 1)))
            if not start:
                still = {name: truth.inputs[name][:, -1:].cpu() for name in self.schema.states}
            piece = self._compared((runs[:, None], columns[None]), truth, operators, states, start // self.schema.ahead)
            yield piece._replace(guesses=piece.guesses | {"persistence": still})

    def truth(self, loader: Loader, runs: np.ndarray, frames: np.ndarray) -> Batch:
        batch = loader.take(runs, frames)
        if batch.mask is None:
            if (own := self.surrogate.mask_for(batch.grid)) is not None:
                own = own.to(loader.device, torch.bool)[:, None, ..., None]
                batch = batch._replace(mask=own.expand(len(runs), *own.shape[1:]))
        elif self._unpad:
            kept = batch.mask[0].flatten()
            batch = batch.map_points(lambda values: values[:, :, kept] if values.shape[2] == len(kept) else values)
            batch = batch._replace(grid=batch.grid.resized([int(kept.sum())]), mask=None)
        return batch

    def _compared(
        self,
        place: tuple[np.ndarray, np.ndarray],
        truth: Batch,
        operators: Mapping[str, Operator],
        states: dict[str, Outputs],
        first: int,
    ) -> Compared:
        """The answers from pass `first` on. Each operator's `states` are brought up to date."""
        asked = truth._replace(outputs={}, mask=truth.mask if self.schema.mask else None)
        arguments.require_finite(asked)  # a mask that the model does not take hides nothing from it
        guesses, halves = {}, []
        for label, operator in operators.items():
            batch = asked._replace(inputs=asked.inputs | states.get(label, {}))
            answers = list(passes(operator, batch))
            if label == "model":
                halves = [self._judged(answer, number) for number, answer in enumerate(answers, first)]
            guesses[label] = _cpu(joined(batch, answers))
            last, history = answers[-1], self.schema.history
            states[label] = {
                k: torch.cat([last.inputs[k], last.outputs[k]], 1)[:, -history:] for k in self.schema.states
            }
        truth = truth.map(Tensor.cpu)._replace(labels=truth.labels)
        return Compared(place, truth, guesses, _cpu(joined(asked, halves)))

    def _judged(self, answer: Batch, number: int) -> Batch:
        """Note what is unlike training in a pass, and give its bands' half-widths in place of its outputs."""
        operator, coverage, bands = self.surrogate.operator, self.surrogate.coverage, self.surrogate.bands
        self.doubts = worst(self.doubts, coverage.doubts(operator, answer, number))
        if bands is None or self.interval is None:
            return answer._replace(outputs={})
        factor = bands.factor(self.interval, False)
        return answer._replace(outputs=bands.halves(operator, coverage, answer, number, factor))


def _cpu(batch: Batch) -> Outputs:
    return {name: values.cpu() for name, values in batch.outputs.items()}
