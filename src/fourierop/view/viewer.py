"""A model's answer to one run of a file, at other parameters and times. Nothing here knows of the page."""

import copy
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from fourierop.data.dataset import Dataset
from fourierop.data.scattered import for_model
from fourierop.data.subsets import subset
from fourierop.errors import ExtrapolationWarning, InputError
from fourierop.io.reading import read
from fourierop.io.writers.runs import Array, Runs
from fourierop.surrogate.bands import runs_needed
from fourierop.surrogate.surrogate import Surrogate
from fourierop.view import sliders
from fourierop.view.sliders import Slider

LEVELS = (0.5, 0.8, 0.9, 0.95, 0.99)
STEPS = 20  # of a rollout, where neither the file nor the training says


@dataclass(frozen=True)
class Case:
    """What is left out of `params`, and a `time` or `steps` of None, are the run's own."""

    run: int = 0
    params: Mapping[str, float] = field(default_factory=dict)
    time: float | None = None
    steps: int | None = None
    interval: float | None = None


class Answer(NamedTuple):
    """Each array is (frame, *points[, component]), and NaN where it is masked. `frame` is the one that was asked for.

    `values` holds the outputs, with NAME_lower and NAME_upper for a band. The `truth` is NaN in frames that it lacks.
    """

    run: Dataset
    times: np.ndarray | None
    values: dict[str, np.ndarray]
    truth: dict[str, np.ndarray]
    warnings: list[str]
    frame: int = 0


class Viewer:
    """`reading` holds keywords of `read`."""

    def __init__(self, surrogate: Surrogate, files: Sequence[Path] | Dataset = (), **reading: Any) -> None:
        self.surrogate, self.schema = surrogate, surrogate.schema
        self.spans = surrogate.operator.encoder.param_spans
        self.in_frames = bool(self.schema.history or self.schema.memory)  # all of which one call gives
        self.notes: list[str] = []
        self.data = files if isinstance(files, Dataset) else self._read(files, reading)
        self.schema.require_inputs(self.data.schema)
        self.solved = [name for name in self.schema.outputs if name in self.data.outputs and not self.notes]
        self.labels = [self.data.label(run) for run in range(len(self.data))] if files else []
        self.units = self.data.schema.units | self.schema.units
        self.levels = [each for each in LEVELS if surrogate.bands and runs_needed(each) <= surrogate.bands.runs]
        self.run = lru_cache(4)(self._run)
        self._predicted = lru_cache(1)(self._predict)

    def _read(self, files: Sequence[Path], reading: Mapping[str, Any]) -> Dataset:
        """The sliders stand in for a time or parameters that the files lack."""
        schema, like = self.schema, self.surrogate
        needed = [*map(repr, schema.fields), *["a mesh"] * bool(schema.enclosure and not like.mesh)]
        needed += ["a mask"] * (schema.mask and like.mask is None)
        if needed and not files:
            raise InputError(
                f"This model reads {' and '.join(needed)} from a file. Name one, as in `fourierop view MODEL FILE`."
            )
        time: dict[str, Any] = {}
        if schema.forcing and not schema.history:
            frames = round(schema.memory[-1]) if schema.memory else max(each.reads for each in schema.forcing.values())
            time = {"time": (like.reading or {}).get("frames") or (schema.step or 1.0) * np.arange(frames)}
        elif schema.time and not schema.history:
            time = {"time": sliders.middle(like.operator.encoder.spans[0])}
        params = {name: sliders.middle(span) for name, span in self.spans.items()}
        if not files:
            return read([], like=like, solved=False, values=time | params, **reading)
        try:
            return read(files, like=like, **reading)
        except InputError as error:
            for values in filter(None, (time, params, time | params) if time and params else (time | params,)):
                try:
                    data = read(files, like=like, solved=False, values=values, **reading)
                except InputError:
                    continue
                self.notes.append(f"The sliders set {', '.join(values)} in place of the file, so no truth is shown.")
                return data
            raise error

    def _run(self, number: int) -> Dataset:
        if not 0 <= number < len(self.data):
            raise InputError(f"There is no run {number}: choose from 0 to {len(self.data) - 1}.")
        run = subset(self.data, [number])
        run.labels = np.array([self.data.label(number)])
        return for_model(self.schema, run)

    def sliders(self, case: Case) -> list[Slider]:
        """One for each parameter."""
        own = self.run(case.run).params
        return [
            sliders.of_parameter(name, span, None if np.ptp(own[name]) else float(own[name].flat[0]))
            for name, span in self.spans.items()
        ]

    def clock(self, case: Case) -> Slider | None:
        """The slider of the time. A rollout's trained range is as long as those that its error was judged on."""
        run, schema = self.run(case.run), self.schema
        if run.time is None or not (self.in_frames or (schema.time and not schema.forcing)):
            return None
        if not self.in_frames:
            return sliders.of_time(self.surrogate.operator.encoder.spans[0], run.time.ravel())
        times = self._frames(run, self.steps(case))
        known = self.surrogate.summary.get("validation_steps") or (schema.memory or [len(times)])[-1]
        last = times[min(len(times), round(known)) - 1]
        return Slider("time", times, (float(times[0]), float(last)), float(times[0 if schema.history else -1]))

    def steps(self, case: Case) -> int:
        """Of a rollout: by default, as many as the run's frames or its schedules hold. It is 0 for other models."""
        run, schema = self.run(case.run), self.schema
        if not schema.history or case.steps is not None:
            return case.steps if schema.history and case.steps else 0
        given = run.inputs | run.params
        lengths = [given[name].shape[1] - each.reads + 1 for name, each in schema.forcing.items()]
        held = min(lengths, default=(run.frames or 0) - schema.history)
        return held if held > 0 else self.surrogate.summary.get("validation_steps") or STEPS

    def _step(self, run: Dataset) -> float:
        """The run's own step size, if the model takes any."""
        if self.schema.time and run.time is not None and run.time.shape[1] > 1:
            return float(run.time[0, 1] - run.time[0, 0])
        return self.schema.step or 1.0

    def _frames(self, run: Dataset, steps: int) -> np.ndarray:
        assert run.time is not None
        if not self.schema.history:
            return run.time[0]
        return run.time[0, self.schema.history - 1] + self._step(run) * np.arange(1, steps + 1)

    def answer(self, case: Case) -> Answer:
        """A rollout is computed once, and then serves for each of its frames."""
        own, clock = self.run(case.run).params, self.clock(case)
        if unknown := case.params.keys() - self.spans.keys():
            raise InputError(f"The model has no parameter {unknown.pop()!r}.")
        moved = tuple((k, v) for k, v in case.params.items() if not np.allclose(own[k], v, rtol=1e-6, atol=0))
        time = clock and (clock.value if case.time is None else case.time)
        answer = self._predicted(case.run, moved, None if self.in_frames else time, self.steps(case), case.interval)
        return answer if answer.times is None else answer._replace(frame=int(np.abs(answer.times - time).argmin()))

    def _predict(
        self, number: int, moved: tuple[tuple[str, float], ...], time: float | None, steps: int, interval: float | None
    ) -> Answer:
        own, schema = self.run(number), self.schema
        run = copy.copy(own)
        run.params = dict(own.params)
        for name, value in moved:
            run.params[name] = np.full(own.params[name].shape, value)
        for name in schema.forcing.keys() & run.params.keys() if steps else ():
            if not np.ptp(run.params[name]):  # a constant holds beyond the file's frames
                run.params[name] = np.full((1, schema.history + steps), run.params[name].flat[0])
        if time is not None:
            run.time = np.array([time])
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", ExtrapolationWarning)
            if schema.history:
                found = self.surrogate.rollout(run, steps, step=self._step(run), interval=interval)
            else:
                found = self.surrogate.predict(run, interval=interval)
        times = self._frames(run, steps) if self.in_frames else None if time is None else run.time
        values = {k: self._masked(run, k, v[0] if self.in_frames else np.asarray(v)) for k, v in found.items()}
        truth = {} if moved else {name: self._masked(run, name, _truth(own, name, times)) for name in self.solved}
        said = [str(each.message) for each in caught if each.category is ExtrapolationWarning]
        return Answer(run, times, values, {k: v for k, v in truth.items() if not np.isnan(v).all()}, said)

    def _output(self, name: str) -> str:
        """Whose value or bound it is."""
        return name if name in self.schema.outputs else name.rpartition("_")[0]

    def _masked(self, run: Dataset, name: str, values: np.ndarray) -> np.ndarray:
        variable, kept = self.schema.outputs[self._output(name)], run.mask_of(np.array([0]))
        if kept is None or not variable.support.whole:
            return values
        return np.where(kept[..., None] if variable.components else kept, values, np.nan)

    def runs(self, answer: Answer) -> Runs:
        """The frame that was asked for, as the writers take it. NAME_truth is there if the file holds it."""
        run, frame, arrays, units = answer.run, answer.frame, {}, dict(self.units)
        truth = {f"{name}_truth": each for name, each in answer.truth.items() if not np.isnan(each[frame]).all()}
        for name, values in (truth | answer.values).items():
            output = self._output(name)
            variable = replace(self.schema.outputs[output], timing=None)
            arrays[name] = Array(values[[frame]], run.axes_of(variable), face=variable.support.face_name(run.grid))
            units |= {name: units[output]} if output in units else {}
        arrays = {name: arrays[name] for name in (*answer.values, *truth)}
        time = None if answer.times is None else answer.times[[frame]]
        return Runs([run.grid], arrays, time, run.mask, [run.label(0)], units)


def _truth(run: Dataset, name: str, times: np.ndarray | None) -> np.ndarray:
    """The run's values at these times, and NaN at those that it lacks."""
    if times is None or run.time is None:
        return np.asarray(run.outputs[name][np.array([0])])
    own = run.time.ravel()
    nearest = np.abs(times[:, None] - own).argmin(axis=1)
    slack = 0.01 * np.abs(np.diff(own)).min() if len(own) > 1 else 1e-6 * abs(own[0])
    index = (np.zeros_like(nearest), nearest)[: 1 + bool(run.schema.outputs[name].timing)]
    values = np.asarray(run.outputs[name][index])
    held = np.abs(times - own[nearest]) <= slack
    return np.where(held.reshape(-1, *[1] * (values.ndim - 1)), values, np.nan)
