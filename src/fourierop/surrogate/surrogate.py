"""A trained model as its user meets it."""

import math
import warnings
from collections.abc import Iterator, Mapping
from contextlib import nullcontext
from dataclasses import dataclass, field, fields
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from fourierop.data.fields import as_field
from fourierop.errors import DivergenceError, ExtrapolationWarning, InputError
from fourierop.files import PathLike
from fourierop.grid import Grid
from fourierop.memory import require_memory
from fourierop.physics.query import Answer, Query
from fourierop.physics.resampling import coordinates, resample
from fourierop.physics.walls import pin
from fourierop.surrogate import storage
from fourierop.surrogate.arguments import POINTS, Arguments
from fourierop.surrogate.bands import Bands, bounded, required
from fourierop.surrogate.coverage import Coverage, probed
from fourierop.surrogate.operator import Operator
from fourierop.surrogate.replay import Replay
from fourierop.surrogate.signature import Signature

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
    def signature(self) -> Signature:
        return self.operator.signature

    def __repr__(self) -> str:
        given = [*self.signature.inputs, *["time"] * self.signature.time, *self.signature.params]
        return f"Surrogate({given} -> {list(self.signature.outputs)}, trained on {self.grid.shape})"

    def to(self, device: str | torch.device) -> Self:
        for module in self._modules().values():
            module.to(device)
        return self

    def predict(
        self,
        inputs: Mapping[str, Any] | None = None,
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
        """
        if self.signature.history:
            time = self._step(time)
        arguments = Arguments(self.signature, self.grid, inputs, time, params, mask, grid)
        if at is not None and (self.signature.mask or self.signature.ahead > 1):
            raise InputError("`at` cannot interpolate across a mask or several frames. Give finer inputs instead.")
        if interval is not None or whole_field:
            factor = required(self.bands).factor(interval, whole_field)
            return self.answer(arguments, lambda query: self._banded(query, factor, at), check)
        if at is None:
            return self.answer(arguments, self._outputs, check)
        return self.answer(arguments, lambda query: self._moved(self._outputs(query), query, at), check)

    def rollout(
        self,
        inputs: Mapping[str, Any],
        steps: int,
        params: Mapping[str, Any] | None = None,
        *,
        step: Any = None,
        mask: Any = None,
        grid: Grid | None = None,
        check: bool = True,
    ) -> dict[str, Any]:
        """The `steps` frames that follow the given ones, as (sample, steps, *points[, component]).

        An evolving field is (sample, *points), or (sample, history, *points) for a model that reads several frames.
        `step` is the step size, for a model that was trained on several. Raises `DivergenceError` if it blows up.
        """
        if not self.signature.history:
            raise InputError("This model does not step in time. Use predict, or train on trajectories.")
        if not isinstance(steps, int | np.integer) or steps < 1:
            raise InputError(f"The number of steps must be a whole number, at least 1, not {steps!r}.")
        if step is not None and len(as_field("step", step).shape) > 1:
            raise InputError("Give the step size as one number, or one for each sample.")
        arguments = Arguments(self.signature, self.grid, inputs, self._step(step), params, mask, grid)
        values = arguments.samples * steps * arguments.grid.size * self.signature.out_channels / self.signature.ahead
        require_memory("The rollout", 8 * values, "Take fewer steps at once.")
        if check and steps > BEYOND * (judged := self.summary.get("validation_steps") or steps):
            said = f"The error was judged on rollouts of {judged} steps. Over {steps} it may grow far beyond that."
            warnings.warn(said, ExtrapolationWarning, stacklevel=2)
        return self.answer(arguments, lambda query: self._marched(query, steps), check)

    def novelty(
        self,
        inputs: Mapping[str, Any],
        time: Any = None,
        params: Mapping[str, Any] | None = None,
        *,
        mask: Any = None,
        grid: Grid | None = None,
    ) -> Any:
        """For each sample, the share of its input fields that lies outside the span of the training inputs.

        It takes the arguments of `predict`, which warns above `coverage.limit`.
        """
        time = self._step(time) if self.signature.history else time
        arguments = Arguments(self.signature, self.grid, inputs, time, params, mask, grid)

        def share(query: Query) -> dict[str, Tensor]:
            return {"share": self.coverage.outside(probed(self.operator, query))}

        return self.answer(arguments, share, check=False)["share"]

    def answer(self, arguments: Arguments, function: Answer, check: bool) -> dict[str, Any]:
        """Apply a function of queries to a caller's arguments, in pieces of bounded size."""
        doubts: dict[tuple[str, str], str] = {}
        results: dict[str, Any] = {}
        total, frames = arguments.samples * (arguments.frames or 1), arguments.frames
        with nullcontext() if arguments.differentiable else torch.no_grad():
            for rows, query in self._queries(arguments):
                if check:
                    doubts = self.coverage.doubts(self.operator, query, rows, frames or 1) | doubts
                for name, values in function(query).items():
                    if arguments.differentiable:
                        results.setdefault(name, []).append(values)
                    else:
                        _store(results, name, values.numpy(force=True), rows, total)
        for doubt in doubts.values():
            warnings.warn(doubt, ExtrapolationWarning, stacklevel=3)
        if arguments.differentiable:
            results = {name: torch.cat(pieces) for name, pieces in results.items()}
        return {name: v.reshape(-1, frames, *v.shape[1:]) for name, v in results.items()} if frames else results

    def _outputs(self, query: Query) -> dict[str, Tensor]:
        return self._replay(self.operator, self.operator, query)

    def _queries(self, arguments: Arguments) -> Iterator[tuple[slice, Query]]:
        if self.signature.mask and arguments.mask is None and self.grid.scattered and self.mask is None:
            arguments.mask = np.ones((1, *arguments.grid.shape), bool)  # training's only marked the filling
        if self.signature.mask and arguments.mask is None and (self.mask is None or arguments.grid != self.grid):
            raise InputError("This model needs the mask of these samples on this grid: pass mask=….")
        if arguments.grid.size > POINTS and self.operator.network is not None:
            size = 8 * arguments.grid.size * self.operator.network.settings.get("width", 1)
            require_memory(
                f"One field of shape {arguments.grid.shape}", size, "Give coarser inputs, and refine by `at`."
            )
        return arguments.queries(self.operator.anchor.device, self.mask)

    def _step(self, step: Any) -> Any:
        """A stepper's time input."""
        usual = self.signature.step or 1.0
        if self.signature.time:
            return usual if step is None else step
        if step is not None and not np.allclose(np.asarray(as_field("step", step)), usual, rtol=1e-3, atol=0):
            raise InputError(f"This model steps by {usual:g} only. For other steps, train it with `strides` above 1.")
        return None

    def _marched(self, query: Query, steps: int) -> dict[str, Tensor]:
        pieces, ahead = [], self.signature.ahead
        for number, frames in enumerate(self.operator.march(query, math.ceil(steps / ahead), forward=self._outputs)):
            for name, values in frames.items():
                scale = self.operator.decoders[name].scale
                if not values.detach().abs().max() < max(map(abs, scale.offset)) + BLOWN_UP * max(scale.size):
                    raise DivergenceError(
                        f"The rollout blew up: {name!r} passed {BLOWN_UP:g} times its usual size at step "
                        f"{number * ahead + 1}. Take fewer steps, or train with more unrolling or noise."
                    )
            pieces.append(frames)
        return {name: torch.cat([piece[name] for piece in pieces], dim=1)[:, :steps] for name in pieces[0]}

    def _banded(self, query: Query, factor: Tensor, at: Any) -> dict[str, Tensor]:
        outputs = self.operator(query)
        halves = required(self.bands).halves(self.operator, self.coverage, query, outputs, factor)
        if at is None:
            return bounded(outputs, halves)
        halves = {name: resample(half, query.grid, at).abs() for name, half in halves.items()}
        return bounded(self._moved(outputs, query, at), halves)

    def _moved(self, outputs: Mapping[str, Tensor], query: Query, at: Any) -> dict[str, Tensor]:
        places = at.mesh() if isinstance(at, Grid) else coordinates(query.grid, at)
        return {
            name: pin(self.operator.decoders[name].walls, resample(values, query.grid, at), query, places)
            for name, values in outputs.items()
        }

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
