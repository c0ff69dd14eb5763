"""The training loop, and the state that lets it stop and go on."""

import copy
import math
import warnings
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import asdict, dataclass, field
from typing import Any

import torch
from torch import Tensor

from fourierop.errors import DivergenceError, InputError
from fourierop.files import PathLike
from fourierop.surrogate import storage
from fourierop.surrogate.surrogate import Surrogate
from fourierop.training import budget as budgets
from fourierop.training import plan
from fourierop.training.choices import Choice, Review
from fourierop.training.display import interruption, progress_bar
from fourierop.training.graphs import graphed
from fourierop.training.objective import Objective
from fourierop.training.preparation import Job
from fourierop.training.soap import Soap
from fourierop.training.team import Team
from fourierop.training.validation import BLOWN_UP

CHECKS = 25  # validations in a run, at most
VALIDATION_SHARE = 0.07  # validation examples for each training example, at most
FIRST_CHECKPOINT, CHECKPOINT_SECONDS = 2.0, 20.0  # the gaps double from the one to the other
CHECKPOINT_SHARE = 0.02  # of the time, at most
TRIAL_SHARE, FEWEST_TRIAL_STEPS = 0.01, 5  # of the budget's steps
RECOVERIES = 4
DIVERGED = 10.0  # times the best error so far, or times 1 if that is more


@dataclass
class State:
    step: int = 0
    seconds: float = 0.0
    preparing: float = 0.0
    best: float = math.inf  # the score of the best weights
    error: float = math.inf  # and their validation error
    recoveries: int = 0
    validated_step: int = 0
    validated_progress: float = 0.0
    early: list[tuple[int, float]] = field(default_factory=list)  # each validation's step, and error on early frames
    curve: list[dict[str, Any]] = field(default_factory=list)


class Trainer:
    """Trains a copy of the surrogate's operator; the surrogate itself always holds the best weights so far."""

    def __init__(self, surrogate: Surrogate, job: Job, budget: budgets.Budget, team: Team, started: float) -> None:
        self.surrogate, self.job, self.budget, self.team = surrogate, job, budget, team
        self.operator = copy.deepcopy(surrogate.operator).to(team.device).requires_grad_()
        self.objective = Objective(self.operator, job, team)
        self.optimiser = self._new_optimiser()
        self.state = State(preparing=budgets.clock() - started)
        self._started = started
        self._next_checkpoint = self.state.preparing + FIRST_CHECKPOINT
        self._warned = False
        self._losses = torch.zeros((), dtype=torch.float64, device=team.device)  # summed since the last validation

    def _new_optimiser(self) -> Soap:
        recipe = self.job.recipe
        return Soap(self.operator.parameters(), recipe.weight_decay or 0.0, rotate=recipe.optimiser == "soap")

    def run(self, checkpoint: PathLike | None, show_progress: bool) -> None:
        state, team = self.state, self.team
        loss = team.parallel(self.objective)
        if not state.curve:
            self._validate(0.0)
            self._review(loss, 0.0)
        with progress_bar(show_progress and team.leads) as show, interruption() as interrupted, self._graphs():
            while True:
                mine = [budgets.clock() - self._started, state.preparing] if team.leads else [0.0, 0.0]
                state.seconds, state.preparing, stop = team.total([*mine, interrupted.is_set()])
                progress = self.budget.progress(state.step, state.seconds, state.preparing)
                if progress >= 1 or self._validation_is_due(progress):
                    self._validate(progress)
                    self._review(loss, progress)
                show(progress, f"step {state.step}, validation error {state.error:.3g}")
                if checkpoint and team.leads and (progress >= 1 or stop or state.seconds >= self._next_checkpoint):
                    self.save(checkpoint, finished=progress >= 1)
                if progress >= 1 or stop:
                    break
                self._step(loss, progress)
        self._validate(progress)  # after the checkpoint, which must hold what an unbroken run would
        self.summarise(interrupted=progress < 1)

    def _step(self, loss: Callable[[int, float], Tensor], progress: float) -> None:
        value = loss(self.state.step, progress)
        value.backward()
        self.optimiser.step(self._rate(progress))
        self._losses += value.detach()
        self.state.step += 1

    def _rate(self, progress: float) -> float:
        state, recipe = self.state, self.job.recipe
        factor = budgets.rate_factor(recipe.schedule, state.step, progress) / 4**state.recoveries
        return (recipe.learning_rate or 0.0) * factor

    def _graphs(self) -> AbstractContextManager[None]:
        job, network = self.job, self.operator.network
        once_a_step = job.equation is None and (job.stepping is None or job.stepping.unroll == 1)
        plain = self.team.size == 1 and job.recipe.precision == "float32"
        if network is not None and self.team.device.type == "cuda" and once_a_step and plain:
            return graphed(network)
        return nullcontext()

    def _validation_is_due(self, progress: float) -> bool:
        state, objective = self.state, self.objective
        trained = (state.step - state.validated_step) * objective.batch
        affordable = trained * VALIDATION_SHARE >= len(objective.validation.numbers) * objective.validation.passes
        return affordable and progress >= state.validated_progress + 1 / CHECKS

    def _validate(self, progress: float) -> None:
        state = self.state
        steps = state.step - state.validated_step
        if state.curve and not steps:
            return
        error, early, score = self.objective.validate()
        training = float(self._losses) / steps if steps else None
        self._losses.zero_()
        state.validated_step, state.validated_progress = state.step, progress
        finite = math.isfinite(score) and math.isfinite(error)
        if not (finite or state.step):
            raise InputError(
                "The loss is NaN or infinite before any training. Check a residual or a network of your own for "
                "divisions by zero, and for roots or logarithms of values that may be negative."
            )
        if state.step and not (finite and error < DIVERGED * max(1.0, state.error)):
            return self._recover(progress)
        state.curve.append({"step": state.step, "seconds": state.seconds, "loss": training, "validation": error})
        state.early.append((state.step, early))
        if score < state.best:
            state.best, state.error = score, error
            self.surrogate.operator.load_state_dict(self.operator.state_dict())

    def _review(self, loss: Callable[[int, float], Tensor], progress: float) -> None:
        state, team = self.state, self.team
        errors = dict(state.early)
        if progress >= 1 or state.step not in errors:  # finished, or just recovered
            return
        review = Review(
            state.step,
            progress,
            errors,
            agreed=lambda value: team.total([value if team.leads else 0.0])[0],
            trial=lambda without: self._trial(loss, progress, without),
        )
        for choice in self.objective.choices:
            choice.review(review)

    @torch.enable_grad()
    def _trial(self, loss: Callable[[int, float], Tensor], progress: float, without: Sequence[Choice]) -> float | None:
        """See `Review.trial`."""
        objective, choices, first = self.objective, self.objective.choices, self.state.step
        steps = round(TRIAL_SHARE * first / progress)
        if steps < FEWEST_TRIAL_STEPS:
            return None
        weights, moments = copy.deepcopy((self.operator.state_dict(), self.optimiser.state()))
        objective.choices = [choice for choice in choices if choice not in without]
        for step in range(steps):
            loss(first + step, progress).backward()
            self.optimiser.step(self._rate(progress) * (1 - step / steps))
        _, error, _ = objective.validate()
        objective.choices = choices
        self.operator.load_state_dict(weights)
        self.optimiser.restore(moments)
        return error if error < BLOWN_UP else BLOWN_UP  # also for NaN, which no checkpoint holds

    def _recover(self, progress: float) -> None:
        """Go back to the best weights, and on at a quarter of the rate."""
        state = self.state
        if state.recoveries == RECOVERIES or (progress >= 1 and len(state.curve) == 1):
            rate = (self.job.recipe.learning_rate or 0.0) / 4**state.recoveries
            raise DivergenceError(
                f"Training diverged at step {state.step}, at a learning rate of {rate:.3g}. Set one well below that"
                + ", and check the residual for divisions by zero" * (self.job.equation is not None)
                + "."
            )
        state.recoveries += 1
        self.operator.load_state_dict(self.surrogate.operator.state_dict())
        self.optimiser = self._new_optimiser()

    def summarise(self, interrupted: bool) -> None:
        state = self.state
        self.surrogate.summary |= {
            "validation_error": state.error,
            "steps": state.step,
            "seconds": state.seconds,
            "recoveries": state.recoveries,
            "interrupted": interrupted,
            "symmetries_found": self.objective.found.state["choice"],
            "curve": state.curve,
        }
        for choice in self.objective.choices:
            plan.record(self.surrogate.summary, choice.name, choice.state["choice"], choice.state["reason"])

    def save(self, path: PathLike, finished: bool) -> None:
        """A model file with the best weights, and beside them what it takes to go on. A failure costs only that."""
        started = budgets.clock()
        self.summarise(interrupted=not finished)
        settings, tensors = self.surrogate.contents()
        tensors |= storage.prefixed("training.weights", self.operator)
        tensors |= storage.prefixed("training.optimiser", self.optimiser.state()) | {"training.losses": self._losses}
        choices = {choice.name: choice.state for choice in self.objective.choices}
        try:
            storage.write(path, settings | {"training": asdict(self.state) | {"choices": choices}}, tensors)
        except InputError as error:
            if not self._warned:
                warnings.warn(f"{error} Training goes on, and will try the checkpoint again.", stacklevel=2)
            self._warned = True
        seconds, cost = self.state.seconds, budgets.clock() - started
        self._next_checkpoint = seconds + max(min(seconds, CHECKPOINT_SECONDS), cost / CHECKPOINT_SHARE)

    def restore(self, settings: Mapping[str, Any], tensors: Mapping[str, Tensor]) -> None:
        saved = dict(settings["training"])
        choices, found = saved.pop("choices", {}), saved.pop("symmetries", None)
        self.state = State(**saved)
        for choice in self.objective.choices:
            choice.state |= choices.get(choice.name, {})
        if found is not None:  # release 0.1.0 kept only these
            self.objective.found.adopt(found, self.state.step)
        self._started = budgets.clock() - self.state.seconds
        self._next_checkpoint = self.state.seconds + FIRST_CHECKPOINT
        self._losses.copy_(tensors["training.losses"])
        self.operator.load_state_dict(storage.under("training.weights", tensors))
        self.optimiser.restore(storage.under("training.optimiser", tensors))
