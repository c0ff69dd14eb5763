"""The loss of one training step."""

import numpy as np
import torch
from torch import Tensor, nn

from fourierop.physics.query import Query
from fourierop.surrogate.operator import Operator
from fourierop.training import coefficients, loss
from fourierop.training.choices import Choice
from fourierop.training.coarsening import CoarseGrid
from fourierop.training.discovery import FoundSymmetries
from fourierop.training.examples import Example
from fourierop.training.preparation import Job
from fourierop.training.slopes import Slopes
from fourierop.training.symmetries import Symmetries
from fourierop.training.team import Team
from fourierop.training.validation import Validation, Verdict

UNROLL_FROM = 0.8  # a model learns little from its own predictions until they are good
EARLY_FRAMES = 8  # later in a rollout, chaos can hide that a model still improves


class Objective(nn.Module):
    """A step's batch depends on the seed, the step and the progress alone, so that a resumed run repeats it."""

    def __init__(self, operator: Operator, job: Job, team: Team) -> None:
        super().__init__()
        self.operator, self.job, self.team = operator, job, team
        examples, recipe = job.examples, job.recipe
        self.batch = max(team.size, min(recipe.batch or 1, len(job.train)))
        self.symmetries = Symmetries(examples.data.symmetries, examples.grid, examples.signature)
        coarse = CoarseGrid(operator, job)
        self.found = FoundSymmetries(operator, job, self.batch, coarse)
        self.choices: list[Choice] = [coarse, self.found, Slopes(operator, job)]
        self.validation = Validation(examples, job.valid, quick=True)
        self.most_passes = examples.most_passes(job.train)
        self._epoch, self._order = -1, job.train

    def forward(self, step: int, progress: float) -> Tensor:
        job, recipe = self.job, self.job.recipe
        rng = np.random.default_rng([job.seed, 2, step])
        numbers = self.team.share(self._numbers(step))
        unroll = job.stepping.unroll or 1 if job.stepping and progress >= UNROLL_FROM else 1
        example = job.examples.take(numbers, min(unroll, self.most_passes))
        for choice in self.choices:
            example = choice.change(example, rng, progress)
        example = self.symmetries(example, rng)
        if job.stepping and job.stepping.noise:
            example = self._shaken(example, job.stepping.noise, rng)
        total = self._errors(example).sum() * (self.team.size / self.batch)
        if job.equation is not None:
            cases: Query = job.equation.draw(max(self.team.size, job.equation.physics.batch or recipe.batch or 1), rng)
            cases = cases.rows(slice(self.team.rank, None, self.team.size))
            total = total + job.equation.loss(self.operator, cases, recipe.loss)
        return total

    def _errors(self, example: Example) -> Tensor:
        recipe, terms = self.job.recipe, [term for choice in self.choices for term in choice.terms()]
        if not terms and coefficients.suffice(self.operator, example):
            return coefficients.errors(self.operator, example, recipe.loss)
        with torch.autocast(self.team.device.type, torch.bfloat16, enabled=recipe.precision == "bfloat16"):
            guess = loss.predictions(self.operator, example)
        return sum((term(example, guess) for term in terms), loss.errors(self.operator, example, guess, recipe.loss))

    def _numbers(self, step: int) -> np.ndarray:
        epoch, place = divmod(step, max(1, len(self.job.train) // self.batch))
        if epoch != self._epoch:
            self._epoch, self._order = (
                epoch,
                np.random.default_rng([self.job.seed, 1, epoch]).permutation(self.job.train),
            )
        return self._order.take(np.arange(place * self.batch, (place + 1) * self.batch), mode="wrap")

    def _shaken(self, example: Example, noise: float, rng: np.random.Generator) -> Example:
        generator = torch.Generator(self.team.device).manual_seed(int(rng.integers(1 << 62)) + self.team.rank)
        inputs = dict(example.query.inputs)
        for name, decoder in self.operator.decoders.items():
            values = inputs[name]
            shake = torch.randn(values.shape, generator=generator, dtype=values.dtype, device=values.device)
            inputs[name] = values + shake * (noise * decoder.scale.sizes(values))
        return example._replace(query=example.query._replace(inputs=inputs))

    @torch.no_grad()
    def validate(self) -> tuple[float, float, float]:
        """The held-out error, the same on early frames, and the score that picks the best weights, with physics."""
        job, validation = self.job, self.validation
        sums = np.zeros((2, validation.passes * job.examples.signature.ahead))  # by kind and frame
        if len(mine := self.team.share(validation.numbers)):
            sums = validation.errors(self.operator, mine, ("relative", job.recipe.loss)).sum(axis=1)
        residual = 0.0
        if job.equation is not None and self.team.leads:
            cases = job.equation.draw(4 * self.batch, np.random.default_rng([job.seed, 3]))
            residual = float(job.equation.loss(self.operator, cases, job.recipe.loss))
        *means, residual = self.team.total([*(sums / len(validation.numbers)).ravel(), residual])
        errors, losses = (Verdict(each, np.zeros(1)) for each in np.reshape(means, (2, 1, -1)))
        return errors.error, float(errors.errors[:, :EARLY_FRAMES].mean()), losses.score + residual
