"""The loss of one training step."""

import math

import numpy as np
import torch
from torch import Tensor, nn

from fourierop.batch import Batch
from fourierop.surrogate.operator import Operator
from fourierop.training import coefficients, loss
from fourierop.training.choices import Choice
from fourierop.training.coarsening import CoarseGrid
from fourierop.training.discovery import FoundSymmetries
from fourierop.training.job import Job
from fourierop.training.slopes import Slopes
from fourierop.training.symmetries import Symmetries
from fourierop.training.team import Team
from fourierop.training.thinning import Thinning
from fourierop.training.validation import Validation, Verdict

EARLY_FRAMES = 8  # later in a rollout, chaos can hide that a model still improves
UNROLL_FROM = 0.8  # a model learns little from its own predictions until they are good
FOCUS_SHARE = 0.25  # of the batches' examples, at least


class Objective(nn.Module):
    """A step's batch depends on the seed, the step and the progress alone, so that a resumed run repeats it."""

    def __init__(self, operator: Operator, job: Job, team: Team) -> None:
        super().__init__()
        self.operator, self.job, self.team = operator, job, team
        examples, recipe = job.examples, job.recipe
        self.batch = max(team.size, min(recipe.batch or 1, len(job.train)))
        self.symmetries = Symmetries(examples.data.symmetries, examples.grid, examples.schema)
        coarse = CoarseGrid(operator, job)
        self.found = FoundSymmetries(operator, job, self.batch, coarse)
        self.choices: list[Choice] = [coarse, self.found, Slopes(operator, job)]
        self.thinning = Thinning(examples, job.recipe)
        self.validation = Validation(examples, job.valid, quick=True)
        self.most_passes = examples.most_passes(job.train)
        self._epoch, self._batches = 0, self._shuffled(0)

    def forward(self, step: int, progress: float) -> Tensor:
        job, recipe = self.job, self.job.recipe
        rng = np.random.default_rng([job.seed, 2, step])
        numbers = self._numbers(step)
        unroll = job.stepping.unroll or 1 if job.stepping and progress >= UNROLL_FROM else 1
        example = self.thinning.take(self.team.share(numbers), min(unroll, self.most_passes), rng, progress)
        for choice in self.choices:
            example = choice.change(example, rng, progress)
        example = self.symmetries(example, rng)
        if job.stepping and job.stepping.noise:
            example = self._shaken(example, job.stepping.noise, rng)
        total = self._errors(example).sum() * (self.team.size / len(numbers))
        if job.equation is not None:
            cases: Batch = job.equation.draw(max(self.team.size, job.equation.physics.batch or recipe.batch or 1), rng)
            cases = cases.rows(slice(self.team.rank, None, self.team.size))
            total = total + job.equation.loss(self.operator, cases, recipe.loss)
        if job.rehearsal is not None:
            count = math.ceil(self.batch / 2 / self.team.size)
            total = total + job.rehearsal.loss(
                self.operator, count, np.random.default_rng([job.seed, 5, step, self.team.rank])
            )
        return total

    def _errors(self, example: Batch) -> Tensor:
        recipe, terms = self.job.recipe, [term for choice in self.choices for term in choice.terms()]
        if not terms and coefficients.suffice(self.operator, example):
            return coefficients.errors(self.operator, example, recipe.loss)
        with torch.autocast(self.team.device.type, torch.bfloat16, enabled=recipe.precision == "bfloat16"):
            guess = loss.predictions(self.operator, example)
        return sum((term(example, guess) for term in terms), loss.errors(self.operator, example, guess, recipe.loss))

    def _numbers(self, step: int) -> np.ndarray:
        epoch, place = divmod(step, len(self._batches))
        if epoch != self._epoch:
            self._epoch, self._batches = epoch, self._shuffled(epoch)
        return self._batches[place]

    def _shuffled(self, epoch: int) -> list[np.ndarray]:
        """An epoch's batches, each on one grid. Finer grids have smaller ones, which cost alike and weigh as much."""
        examples, rng, batches = self.job.examples, np.random.default_rng([self.job.seed, 1, epoch]), []
        train, focus = self.job.train, self.job.focus
        more = math.ceil((FOCUS_SHARE * len(train) - len(focus)) / (1 - FOCUS_SHARE)) if len(focus) else 0
        order = rng.permutation(np.append(train, np.resize(focus, max(0, more))))
        for number in (present := np.unique(owners := examples.grid_of(order))):
            own, grid = order[owners == number], examples.data.grids[number]
            size = max(self.team.size, min(self.batch, math.ceil(self.batch * examples.grid.size / grid.size)))
            batches += list(np.resize(own, (max(1, len(own) // size), size)))
        return batches if len(present) == 1 else [batches[i] for i in rng.permutation(len(batches))]

    def _shaken(self, example: Batch, noise: float, rng: np.random.Generator) -> Batch:
        generator = torch.Generator(self.team.device).manual_seed(int(rng.integers(1 << 62)) + self.team.rank)
        inputs = dict(example.inputs)
        for name in example.schema.states:
            values, decoder = inputs[name], self.operator.decoders[name]
            shake = torch.randn(values.shape, generator=generator, dtype=values.dtype, device=values.device)
            inputs[name] = values + shake * (noise * decoder.scale.sizes(values))
        return example._replace(inputs=inputs)

    @torch.no_grad()
    def validate(self) -> tuple[float, float, float]:
        """The held-out error, the same on early frames, and the score that picks the best weights, with physics."""
        job, validation = self.job, self.validation
        sums = np.zeros((2, validation.passes * job.examples.schema.ahead))  # by kind and frame
        if len(mine := self.team.share(validation.numbers)):
            sums = validation.errors(self.operator, mine, ("relative", job.recipe.loss)).sum(axis=1)
        residual = 0.0
        if job.equation is not None and self.team.leads:
            cases = job.equation.draw(4 * self.batch, np.random.default_rng([job.seed, 3]))
            residual = float(job.equation.loss(self.operator, cases, job.recipe.loss))
        if job.rehearsal is not None and self.team.leads:
            residual += job.rehearsal.score(self.operator)
        if len(job.focus) and self.team.leads:
            residual += Validation(job.examples, job.focus, quick=True)(self.operator).error
        *means, residual = self.team.total([*(sums / len(validation.numbers)).ravel(), residual])
        errors, losses = (Verdict(each, np.zeros(1)) for each in np.reshape(means, (2, 1, -1)))
        return errors.error, float(errors.errors[:, :EARLY_FRAMES].mean()), losses.score + residual
