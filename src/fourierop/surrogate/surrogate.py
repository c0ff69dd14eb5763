"""A trained model as its user meets it."""

import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field, fields
from functools import partial
from typing import Any, NamedTuple, Self, cast

import numpy as np
import torch
from torch import Tensor, nn

from fourierop.batch import Batch, outward
from fourierop.data.dataset import Dataset
from fourierop.data.scattered import for_model
from fourierop.data.subsets import by_grid
from fourierop.errors import DivergenceError, ExtrapolationWarning, InputError
from fourierop.files import PathLike
from fourierop.grid import Grid
from fourierop.memory import require_memory
from fourierop.mesh.mesh import Mesh
from fourierop.schema import Schema
from fourierop.surrogate import storage
from fourierop.surrogate.arguments import POINTS, Arguments, as_clouds
from fourierop.surrogate.bands import Bands, required
from fourierop.surrogate.coverage import Coverage, Doubts, probed, worst
from fourierop.surrogate.operator import Operator
from fourierop.surrogate.probing import moved
from fourierop.surrogate.rollout import passes

Inputs = Mapping[str, Any] | Dataset | Mesh | Sequence[Mesh] | None
Grids = Grid | Sequence[Grid] | None
Reader = Callable[
    [Batch, int, Grid], dict[str, Tensor]
]  # from a pass, its number and its domain to (sample, frame, ...)
Question = tuple[np.ndarray | None, Arguments]

BLOWN_UP = 1e3  # times the size of the training fields
BEYOND = 4  # times the length of the rollouts that validation saw


class Fold(NamedTuple):
    """A model like the final one, the examples that it was fitted to, and those that it can be judged on."""

    operator: Operator
    seen: np.ndarray
    held_out: np.ndarray


@dataclass(eq=False, repr=False)
class Surrogate:
    """What `fit` returns and `load` reads.

    `operator` is the torch module behind `predict`. `baselines` are simpler ones fitted to the same data, "mean" and
    "linear". `summary` describes the training, and `reading` how its file was read. `mask` is the training mask, if
    all samples shared it, and `mesh` likewise. `bands` are there if it was trained with uncertainty.
    """

    operator: Operator
    coverage: Coverage
    baselines: dict[str, Operator] = field(default_factory=dict)
    summary: dict[str, Any] = field(default_factory=dict)
    reading: dict[str, Any] | None = None
    mask: Tensor | None = None
    bands: Bands | None = None
    mesh: Mesh | None = None
    folds: list[Fold] = field(default_factory=list)  # where `fit` ended on all the runs; they are not saved

    @property
    def grid(self) -> Grid:
        return self.mesh or self.operator.grid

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
        grid: Grids = None,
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
        stand for the inputs, time, parameters, mask and grid. A `Mesh` stands for a grid, or comes first if it is the
        only input. With a list of them, or of grids, each field is a list of the runs' arrays, and so is each result.
        """
        return self.answer(
            self._questions(inputs, time, params, mask, grid),
            self._reader(at, interval, whole_field),
            check,
            self.schema.ahead > 1,
        )

    def rollout(
        self,
        inputs: Inputs,
        steps: int,
        params: Mapping[str, Any] | None = None,
        *,
        step: Any = None,
        start: int = 0,
        mask: Any = None,
        grid: Grids = None,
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
        questions = self._questions(inputs, step, params, mask, grid, int(steps), start)
        values = sum(each.samples * each.grid.size for _, each in questions) * steps * self.schema.out_channels
        require_memory("The rollout", 8 * values / self.schema.ahead, "Take fewer steps at once.")
        return self.answer(questions, self._reader(at, interval, whole_field), check, True)

    def novelty(
        self,
        inputs: Inputs,
        time: Any = None,
        params: Mapping[str, Any] | None = None,
        *,
        mask: Any = None,
        grid: Grids = None,
    ) -> Any:
        """For each sample, the share of its input fields that lies outside the span of the training inputs.

        It takes the arguments of `predict`, which warns above `coverage.limit`.
        """

        def share(batch: Batch, number: int, domain: Grid) -> dict[str, Tensor]:
            return {"share": self.coverage.outside(probed(self.operator, batch))[:, None]}

        return self.answer(self._questions(inputs, time, params, mask, grid), share, False, False)["share"]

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
            if not (inputs is None or isinstance(inputs, Mapping)):
                raise InputError(
                    f"Give each input by name, as in {{{next(iter(self.schema.fields), 'name')!r}: values}}."
                )
            return Arguments(self.schema, self.grid, inputs, time, params, mask, grid, steps)
        if any(each is not None for each in (params, mask, grid, None if self.schema.history else time)):
            raise InputError("A Dataset holds its own times, parameters, mask and grid. Leave those out.")
        return Arguments.of(self.schema, self.grid, inputs, time, steps, start)

    def _questions(
        self, inputs: Inputs, time: Any, params: Mapping[str, Any] | None, mask: Any, grid: Grids, *rollout: int
    ) -> list[Question]:
        """The cases on each grid or mesh, with the numbers of their runs if the results are to be lists."""
        box, questions = self.schema.enclosure, list[Question]()
        if isinstance(inputs, Mesh | Sequence) and grid is None and box:
            inputs, grid = None, inputs
        if box and box.coordinates and grid is None and not isinstance(getattr(inputs, "grid", None), Mesh):
            return self._on_clouds(inputs, time, params, mask, *rollout)
        if isinstance(inputs, Dataset) and len(inputs.grids) > 1:
            for runs, part in by_grid(inputs):
                arguments = self.arguments(part, time, params, mask, cast(Grid | None, grid), *rollout)
                questions.append((runs, arguments))
                arguments.labels = runs if part.labels is None else part.labels
            return questions
        if not isinstance(grid, Sequence) or isinstance(grid, str):
            return [(None, self.arguments(inputs, time, params, mask, cast(Grid | None, grid), *rollout))]
        for run, own in enumerate(grid):
            pick = partial(_of_run, run=run, runs=len(grid))
            given: list[Any] = [
                each if not isinstance(each, Mapping) else {k: pick(v) for k, v in each.items()}
                for each in (inputs, params)
            ]
            arguments = self.arguments(given[0], pick(time), given[1], pick(mask), own, *rollout)
            arguments.labels = np.array([getattr(own, "name", None) or run])
            questions.append((np.array([run]), arguments))
        return questions

    def _on_clouds(
        self, inputs: Inputs, time: Any, params: Mapping[str, Any] | None, mask: Any, *rollout: int
    ) -> list[Question]:
        """Scattered points, with their coordinates among the inputs. The results are arrays again, and as long."""
        if isinstance(inputs, Dataset):
            questions = self._questions(for_model(self.schema, inputs), time, params, mask, None, *rollout)
            kept = [np.ones(inputs.grids[each].size, bool) for each in inputs.grid_of]
            kept = kept if inputs.mask is None else list(np.asarray(inputs.mask_of(np.arange(len(inputs)))))
        else:
            inputs, clouds, kept = as_clouds(self.schema, inputs, mask)
            questions = self._questions(inputs, time, params, None, clouds if len(clouds) > 1 else clouds[0], *rollout)
        for runs, arguments in questions:
            arguments.kept = kept[0 if runs is None else runs[0]]
        return questions

    def answer(self, questions: Sequence[Question], read: Reader, check: bool, framed: bool) -> dict[str, Any]:
        """Run the model on a caller's cases in pieces of bounded size, and gather what is `read` of each pass."""
        doubts: Doubts = {}
        answers = [self._answer(arguments, read, doubts if check else None, framed) for _, arguments in questions]
        for _, doubt in doubts.values():
            warnings.warn(doubt, ExtrapolationWarning, stacklevel=3)
        if len(questions) == 1 and questions[0][0] is None:
            return answers[0]
        order = np.concatenate([np.asarray(runs) for runs, _ in questions]).argsort()
        listed = {name: [run for answer in answers for run in answer[name]] for name in answers[0]}
        scattered = questions[0][1].kept is not None
        return {name: _stacked([runs[i] for i in order], scattered) for name, runs in listed.items()}

    def _answer(self, arguments: Arguments, read: Reader, doubts: Doubts | None, framed: bool) -> dict[str, Any]:
        if doubts is not None:
            doubts |= self.beyond_validation(arguments.frames or arguments.steps)
        results: dict[str, Any] = {}
        total, frames = arguments.samples * (arguments.frames or 1), arguments.frames
        with nullcontext() if arguments.differentiable else torch.no_grad():
            for rows, batch in self._batches(arguments):
                self.operator.encoder.require_logarithms(batch)
                found = []
                for number, answered in enumerate(passes(self.operator, batch)):
                    if doubts is not None:
                        doubts |= worst(doubts, self.coverage.doubts(self.operator, answered, number))
                    self._require_bounded(answered, number)
                    found.append(read(answered, number, arguments.grid))
                for name, values in found[0].items():
                    values = torch.cat([each[name] for each in found], dim=1) if len(found) > 1 else values
                    values = self._filled(name, values, arguments.kept)
                    values = values[:, : arguments.steps] if framed else values[:, 0]
                    if arguments.differentiable:
                        results.setdefault(name, []).append(values)
                    else:
                        _store(results, name, values.numpy(force=True), rows, total)
        if arguments.differentiable:
            results = {name: torch.cat(pieces) for name, pieces in results.items()}
        return {name: v.reshape(-1, frames, *v.shape[1:]) for name, v in results.items()} if frames else results

    def _filled(self, name: str, values: Tensor, kept: np.ndarray | None) -> Tensor:
        """With zeros where scattered points were masked."""
        if kept is None or kept.all() or values.ndim < 3:
            return values
        outputs = self.schema.outputs
        if not outputs[name if name in outputs else name.rpartition("_")[0]].support.ndim:
            return values
        filled = values.new_zeros(*values.shape[:2], len(kept), *values.shape[3:])
        return filled.index_copy(2, torch.as_tensor(np.flatnonzero(kept), device=values.device), values)

    def beyond_validation(self, steps: int) -> Doubts:
        """A warning, if a rollout or a schedule is far longer than those that the error was judged on."""
        if steps <= BEYOND * (judged := self.summary.get("validation_steps") or steps):
            return {}
        said = f"The error was judged on rollouts of {judged} steps. Over {steps} it may grow far beyond that."
        return {("steps", ""): (steps, said)}

    def _batches(self, arguments: Arguments) -> Iterator[tuple[slice, Batch]]:
        if arguments.grid.size > POINTS and self.operator.network is not None:
            size = 8 * arguments.grid.size * self.operator.network.settings.get("width", 1)
            require_memory(
                f"One field of shape {arguments.grid.shape}", size, "Give coarser inputs, and refine by `at`."
            )
        if self.operator.process is not None and self.mesh is not None and arguments.grid != self.mesh:
            raise InputError(
                "This model holds for its training mesh only. Leave the mesh out, and give points by `at`."
            )
        mask = self.mask_for(arguments.grid) if arguments.mask is None else None
        return arguments.batches(self.operator.anchor.device, mask)

    def mask_for(self, grid: Grid) -> Tensor | None:
        """(1, *points): what stands in where a model that takes a mask is given none."""
        if self.schema.mask and grid.scattered and self.mask is None:
            return torch.ones(1, *grid.shape, dtype=torch.bool, device="cpu")  # training's only marked the padding
        if self.schema.mask and (self.mask is None or grid != self.grid):
            raise InputError("This model was trained with a mask, so it needs the mask of these samples on this grid.")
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

    def _results(self, batch: Batch, number: int, domain: Grid, at: Any, factor: Tensor | None) -> dict[str, Tensor]:
        """A pass's outputs in the user's shapes, and with a `factor` for the bands, NAME_lower and NAME_upper."""
        halves = (
            {} if factor is None else required(self.bands).halves(self.operator, self.coverage, batch, number, factor)
        )
        results, bounds = {}, {}
        for name, variable in self.schema.outputs.items():
            values, half = batch.outputs[name], halves.get(name)
            half = None if half is None else moved(variable, half, batch, domain, at, ())[1].abs()
            variable, values = moved(variable, values, batch, domain, at, self.operator.decoders[name].walls)
            floor = 0 if self.operator.decoders[name].positive else -torch.inf  # interpolation may undershoot it
            results[name] = outward(variable, values := values if at is None else values.clamp(min=floor), True)
            if half is not None:
                for side, sign in (("lower", -1), ("upper", 1)):
                    bound = (values + sign * half).to(values.dtype).clamp(min=floor)
                    bounds[f"{name}_{side}"] = outward(variable, bound, True)
        return results | bounds

    def save(self, path: PathLike) -> None:
        """Write one safetensors file. An earlier file of that name stays whole until the new one is complete."""
        storage.write(path, *self.contents())

    def contents(self) -> tuple[dict[str, Any], dict[str, Tensor]]:
        """The settings and the tensors of its file."""
        coverage = {each.name: getattr(self.coverage, each.name) for each in fields(self.coverage)}
        tensors = {"coverage.shapes": coverage.pop("shapes")} | ({} if self.mask is None else {"mask": self.mask})
        if self.mesh is not None:
            tensors |= {f"mesh.{name}": torch.tensor(values) for name, values in self.mesh.arrays().items()}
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
        if arrays := storage.under("mesh", tensors):
            surrogate.mesh = Mesh.from_arrays({name: values.numpy() for name, values in arrays.items()})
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


def _of_run(values: Any, run: int, runs: int) -> Any:
    """One run's share, with its axis of samples, of what is given for each of the `runs` or for all."""
    if values is None or (not isinstance(values, list | tuple) and not np.ndim(values)):
        return values
    if len(values) not in (1, runs):
        raise InputError(f"There are {runs} grids or meshes, and an argument with {len(values)} samples.")
    own = values[run % len(values)]
    return own[None] if isinstance(own, Tensor) else np.asarray(own)[None]


def _stacked(runs: list[Any], fields_too: bool) -> Any:
    listed = runs[0].ndim and not (fields_too and len({each.shape for each in runs}) == 1)
    return runs if listed else torch.stack(runs) if isinstance(runs[0], Tensor) else np.array(runs)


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
