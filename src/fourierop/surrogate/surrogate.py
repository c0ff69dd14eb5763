"""A trained model as its user meets it."""

import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import nullcontext
from dataclasses import dataclass, field, fields
from functools import partial
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from fourierop.batch import Batch, outward
from fourierop.data.dataset import Dataset
from fourierop.errors import DivergenceError, ExtrapolationWarning, InputError
from fourierop.files import PathLike
from fourierop.grid import Grid
from fourierop.memory import require_memory
from fourierop.schema import Schema
from fourierop.surrogate import storage
from fourierop.surrogate.arguments import POINTS, Arguments
from fourierop.surrogate.bands import Bands, required
from fourierop.surrogate.coverage import Coverage, Doubts, probed, worst
from fourierop.surrogate.operator import Operator
from fourierop.surrogate.probing import moved
from fourierop.surrogate.replay import Replay
from fourierop.surrogate.rollout import passes

Inputs = Mapping[str, Any] | Dataset | None
Reader = Callable[[Batch, int], dict[str, Tensor]]  # from a pass and its number to results as (sample, frame, ...)

BLOWN_UP = 1e3  # times the size of the training fields
BEYOND = 4  # times the length of the rollouts that validation saw


@dataclass(eq=False, repr=False)
class Surrogate:
    """What `fit` returns and `load` reads.

    `operator` is the torch module behind `predict`. `baselines` are simpler ones fitted to the same data, "mean" and
    "linear". `summary` describes the training, and `reading` how its file was read. `mask` is the training mask, if
    all samples shared it. `bands` are there if it was trained with uncertainty.
    """

    operator: Operator
    coverage: Coverage
    baselines: dict[str, Operator] = field(default_factory=dict)
    summary: dict[str, Any] = field(default_factory=dict)
    reading: dict[str, Any] | None = None
    mask: Tensor | None = None
    bands: Bands | None = None
    _replay: Replay = field(default_factory=Replay, init=False)

    @property
    def grid(self) -> Grid:
        return self.operator.grid

    @property
    def schema(self) -> Schema:
        return self.operator.schema

    def __repr__(self) -> str:
        given = [*self.schema.fields, *["time"] * self.schema.time, *self.schema.params]
        return f"Surrogate({given} -> {list(self.schema.outputs)}, trained on {self.grid.shape})"

    def to(self, device: str | torch.device) -> Self:
        for module in self._modules().values():
            module.to(device)
        return self

    def predict(
        self,
        inputs: Inputs = None,
        time: Any = None,
        params: Mapping[str, Any] | None = None,
        *,
        mask: Any = None,
        grid: Grid | None = None,
        at: Any = None,
        interval: float | None = None,
        whole_field: bool = False,
        check: bool = True,
    ) -> dict[str, Any]:
        """The outputs by name, in physical units: NumPy arrays, or differentiable tensors if any argument is a tensor.

        Fields are (sample, *points[, component]) at any resolution; pass their `grid` if their points are placed
        otherwise than in training. `time` and each parameter are one number, or one for each sample; a `time` of shape
        (sample or 1, frame) gives (sample, frame, *points). `at` is another `Grid` for the outputs, or points of shape
        (point, axis). `check` warns with `ExtrapolationWarning` of anything that training did not cover.
        An `interval` such as 0.9 adds NAME_lower and NAME_upper, which hold that share of the true values; with
        `whole_field`, that share of the fields at all their points.

        A schedule has a frame axis second, and a causal model gives an output for each of its frames. A `Dataset` may
        stand for the inputs, time, parameters, mask and grid.
        """
        arguments = self.arguments(inputs, time, params, mask, grid)
        return self.answer(arguments, self._reader(at, interval, whole_field), check, self.schema.ahead > 1)

    def rollout(
        self,
        inputs: Inputs,
        steps: int,
        params: Mapping[str, Any] | None = None,
        *,
        step: Any = None,
        start: int = 0,
        mask: Any = None,
        grid: Grid | None = None,
        at: Any = None,
        interval: float | None = None,
        whole_field: bool = False,
        check: bool = True,
    ) -> dict[str, Any]:
        """The `steps` frames that follow the given ones, as (sample, steps, *points[, component]).

        An evolving field is (sample, *points), or (sample, history, *points) for a model that reads several frames. A
        schedule is (sample, frame, ...), from the first given frame on. `Trajectories` may stand for all of those, from
        their frame `start`. `step` is the step size, for a model that was trained on several. The other keywords are
        those of `predict`. Raises `DivergenceError` if it blows up.
        """
        if not self.schema.history:
            raise InputError("This model does not step in time. Use predict, or train on trajectories.")
        if not isinstance(steps, int | np.integer) or steps < 1:
            raise InputError(f"The number of steps must be a whole number, at least 1, not {steps!r}.")
        if start and not isinstance(inputs, Dataset):
            raise InputError("`start` picks a frame of Trajectories. With arrays, give the frames to start from.")
        require_memory("The rollout", 8 * steps, "Take fewer steps at once.")
        arguments = self.arguments(inputs, step, params, mask, grid, int(steps), start)
        values = arguments.samples * steps * arguments.grid.size * self.schema.out_channels / self.schema.ahead
        require_memory("The rollout", 8 * values, "Take fewer steps at once.")
        return self.answer(arguments, self._reader(at, interval, whole_field), check, True)

    def novelty(
        self,
        inputs: Inputs,
        time: Any = None,
        params: Mapping[str, Any] | None = None,
        *,
        mask: Any = None,
        grid: Grid | None = None,
    ) -> Any:
        """For each sample, the share of its input fields that lies outside the span of the training inputs.

        It takes the arguments of `predict`, which warns above `coverage.limit`.
        """

        def share(batch: Batch, number: int) -> dict[str, Tensor]:
            return {"share": self.coverage.outside(probed(self.operator, batch))[:, None]}

        return self.answer(self.arguments(inputs, time, params, mask, grid), share, False, False)["share"]

    def arguments(
        self,
        inputs: Inputs,
        time: Any = None,
        params: Mapping[str, Any] | None = None,
        mask: Any = None,
        grid: Grid | None = None,
        steps: int | None = None,
        start: int = 0,
    ) -> Arguments:
        if not isinstance(inputs, Dataset):
            return Arguments(self.schema, self.grid, inputs, time, params, mask, grid, steps)
        if any(each is not None for each in (params, mask, grid, None if self.schema.history else time)):
            raise InputError("A Dataset holds its own times, parameters, mask and grid. Leave those out.")
        return Arguments.of(self.schema, self.grid, inputs, time, steps, start)

    def answer(self, arguments: Arguments, read: Reader, check: bool, framed: bool) -> dict[str, Any]:
        """Run the model on a caller's arguments in pieces of bounded size, and gather what is `read` of each pass."""
        doubts = self.beyond_validation(arguments.frames or arguments.steps) if check else {}
        results: dict[str, Any] = {}
        total, frames = arguments.samples * (arguments.frames or 1), arguments.frames
        with nullcontext() if arguments.differentiable else torch.no_grad():
            for rows, batch in self._batches(arguments):
                found = []
                for number, answered in enumerate(passes(self._one_pass, batch)):
                    if check:
                        doubts = worst(doubts, self.coverage.doubts(self.operator, answered, number))
                    self._require_bounded(answered, number)
                    found.append(read(answered, number))
                for name, values in found[0].items():
                    values = torch.cat([each[name] for each in found], dim=1) if len(found) > 1 else values
                    values = values[:, : arguments.steps] if framed else values[:, 0]
                    if arguments.differentiable:
                        results.setdefault(name, []).append(values)
                    else:
                        _store(results, name, values.numpy(force=True), rows, total)
        for _, doubt in doubts.values():
            warnings.warn(doubt, ExtrapolationWarning, stacklevel=3)
        if arguments.differentiable:
            results = {name: torch.cat(pieces) for name, pieces in results.items()}
        return {name: v.reshape(-1, frames, *v.shape[1:]) for name, v in results.items()} if frames else results

    def beyond_validation(self, steps: int) -> Doubts:
        """A warning, if a rollout or a schedule is far longer than those that the error was judged on."""
        if steps <= BEYOND * (judged := self.summary.get("validation_steps") or steps):
            return {}
        said = f"The error was judged on rollouts of {judged} steps. Over {steps} it may grow far beyond that."
        return {("steps", ""): (steps, said)}

    def _one_pass(self, batch: Batch) -> Batch:
        return batch._replace(outputs=self._replay(lambda batch: self.operator(batch).outputs, self.operator, batch))

    def _batches(self, arguments: Arguments) -> Iterator[tuple[slice, Batch]]:
        if arguments.grid.size > POINTS and self.operator.network is not None:
            size = 8 * arguments.grid.size * self.operator.network.settings.get("width", 1)
            require_memory(
                f"One field of shape {arguments.grid.shape}", size, "Give coarser inputs, and refine by `at`."
            )
        mask = self.mask_for(arguments.grid) if arguments.mask is None else None
        return arguments.batches(self.operator.anchor.device, mask)

    def mask_for(self, grid: Grid) -> Tensor | None:
        """(1, *points): what stands in where a model that takes a mask is given none."""
        if self.schema.mask and grid.scattered and self.mask is None:
            return torch.ones(1, *grid.shape, dtype=torch.bool, device="cpu")  # training's only marked the padding
        if self.schema.mask and (self.mask is None or grid != self.grid):
            raise InputError("This model was trained with a mask, and needs that of these samples on this grid.")
        return self.mask

    def _require_bounded(self, answered: Batch, number: int) -> None:
        for name in self.schema.states:
            scale = self.operator.decoders[name].scale
            if not answered.outputs[name].detach().abs().max() < max(map(abs, scale.offset)) + BLOWN_UP * max(
                scale.size
            ):
                raise DivergenceError(
                    f"The rollout blew up: {name!r} passed {BLOWN_UP:g} times its usual size at step "
                    f"{number * self.schema.ahead + 1}. Take fewer steps, or train with more unrolling or noise."
                )

    def _reader(self, at: Any, interval: float | None, whole_field: bool) -> Reader:
        if at is not None and self.schema.mask:
            raise InputError("`at` cannot interpolate across a mask. Give finer inputs instead.")
        factor = required(self.bands).factor(interval, whole_field) if interval is not None or whole_field else None
        return partial(self._results, at=at, factor=factor)

    def _results(self, batch: Batch, number: int, at: Any, factor: Tensor | None) -> dict[str, Tensor]:
        """A pass's outputs in the user's shapes, and with a `factor` for the bands, NAME_lower and NAME_upper."""
        halves = (
            {} if factor is None else required(self.bands).halves(self.operator, self.coverage, batch, number, factor)
        )
        results, bounds = {}, {}
        for name, variable in self.schema.outputs.items():
            values, half = batch.outputs[name], halves.get(name)
            if at is not None:
                half = None if half is None else moved(variable, half, batch, at, ())[1].abs()
                variable, values = moved(variable, values, batch, at, self.operator.decoders[name].walls)
            results[name] = outward(variable, values, True)
            for side, sign in () if half is None else (("lower", -1), ("upper", 1)):
                bounds[f"{name}_{side}"] = outward(variable, (values + sign * half).to(values.dtype), True)
        return results | bounds

    def save(self, path: PathLike) -> None:
        """Write one safetensors file. An earlier file of that name stays whole until the new one is complete."""
        storage.write(path, *self.contents())

    def contents(self) -> tuple[dict[str, Any], dict[str, Tensor]]:
        """The settings and the tensors of its file."""
        coverage = {each.name: getattr(self.coverage, each.name) for each in fields(self.coverage)}
        tensors = {"coverage.shapes": coverage.pop("shapes")} | ({} if self.mask is None else {"mask": self.mask})
        for name, module in self._modules().items():
            tensors |= storage.prefixed(name, module)
        settings = {
            "model": self.operator.settings(),
            "baselines": {name: operator.settings() for name, operator in self.baselines.items()},
            "bands": self.bands and self.bands.settings(),
            "coverage": coverage,
            "summary": self.summary,
            "reading": self.reading,
        }
        return settings, tensors

    @classmethod
    def from_contents(cls, settings: Mapping[str, Any], tensors: Mapping[str, Tensor]) -> Self:
        # Building a network draws numbers, which is not the caller's wish.
        with torch.random.fork_rng(devices=[]), storage.AllocationLimit(tensors):
            model = Operator.from_settings(settings["model"])
            baselines = {name: Operator.from_settings(each) for name, each in settings["baselines"].items()}
            bands = settings["bands"] and Bands.from_settings(model, settings["bands"])
        coverage = Coverage(shapes=tensors["coverage.shapes"], **settings["coverage"])
        surrogate = cls(
            model, coverage, baselines, settings["summary"], settings["reading"], tensors.get("mask"), bands
        )
        for name, module in surrogate._modules().items():
            module.load_state_dict(storage.under(name, tensors), assign=True)  # in the stored dtype
            module.requires_grad_(False)
        return surrogate

    def _modules(self) -> dict[str, nn.Module]:
        """Those with weights, by the prefix of their tensors' names."""
        named = {
            "model": self.operator,
            "bands": self.bands,
            **{f"baselines.{k}": v for k, v in self.baselines.items()},
        }
        return {name: module for name, module in named.items() if module is not None}


def _store(results: dict[str, np.ndarray], name: str, piece: np.ndarray, rows: slice, total: int) -> None:
    if len(piece) == total:
        results[name] = piece
        return
    if not rows.start:
        require_memory("The result", total * piece[0].nbytes, "Ask for fewer samples at once.")
        results[name] = np.empty((total, *piece.shape[1:]), piece.dtype)
    results[name][rows] = piece


def load(path: PathLike, device: str | torch.device = "cpu") -> Surrogate:
    """Read a model or a checkpoint. The file holds numbers and settings only, so no code in it can run."""
    settings, tensors = storage.read(path)
    with storage.understood(path):
        surrogate = Surrogate.from_contents(settings, tensors)
    return surrogate.to(device)
