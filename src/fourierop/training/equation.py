"""The physics' share of the loss."""

import math

import numpy as np
import torch
from torch import Tensor

from fourierop.batch import Batch, inward
from fourierop.data.fields import is_shared
from fourierop.errors import InputError
from fourierop.physics.residual import Physics, filled
from fourierop.surrogate.operator import Operator
from fourierop.surrogate.rollout import as_model
from fourierop.training.blending import blended
from fourierop.training.examples import Examples


class Equation:
    """Draws cases and times at which to enforce a residual, and makes it dimensionless."""

    def __init__(self, physics: Physics, examples: Examples, train: np.ndarray) -> None:
        self.physics, self.examples, self.train = physics, examples, examples.on_grid(train)
        data, cases = examples.data, physics.cases
        stepper = bool(examples.schema.history)
        if examples.schema.forcing and not stepper:
            raise InputError("Physics under a schedule needs a time stepper. Train on Trajectories, or leave it out.")
        if stepper and (cases is not None or physics.times is not None or physics.step is not None):
            raise InputError(
                "A time stepper's physics is enforced across its own steps, from the states of its training runs. "
                "Leave out `cases`, `times` and `step`."
            )
        if physics.times is not None and data.time is None:
            raise InputError("The physics has a range of times, but the data set has no time. Give it one.")
        if cases is not None and (cases.grid.shape, cases.schema.inputs) != (data.grid.shape, data.schema.inputs):
            raise InputError("The physics' cases need the same grid, inputs and parameters as the training data.")
        if cases is not None and (cases.mask is None) != (data.mask is None):
            raise InputError("The physics' cases need a mask if the training data has one, and none otherwise.")
        self.blend = physics.blend and cases is None and (data.mask is None or is_shared(data.mask))
        self.times = None
        if data.time is not None and not stepper:
            self.times = physics.times or (float(data.time.min()), float(data.time.max()))
        self.step = physics.step or (0.01 * (self.times[1] - self.times[0]) if self.times else 0.0) or 1e-3
        self.scales = self._sizes_of_terms()

    def draw(self, count: int, rng: np.random.Generator) -> Batch:
        cases = self.physics.cases
        extra = (
            0 if cases is None else rng.binomial(count, cases.samples / (cases.samples + self.examples.data.samples))
        )
        batch = self.examples.take(rng.choice(self.train, count))._replace(outputs={})
        if self.blend:
            batch = blended(filled(batch), rng, self.examples.send)
        if cases is not None and extra:
            picks = rng.integers(cases.samples, size=extra)
            for name, values in batch.inputs.items():
                theirs = self.examples.send((cases.inputs | cases.params)[name][picks])
                values[:extra] = inward(batch.schema.inputs[name], theirs, False)
            if batch.mask is not None and (mask := cases.mask_of(picks)) is not None:
                batch.mask[:extra] = self.examples.send(mask, floating=False)[:, None, ..., None]
        if self.times is None:
            return batch
        # One time in each of `count` equal parts, with room for the differences on both sides.
        first, last = self.times[0] + self.step, self.times[1] - self.step
        times = first + (last - first) * (np.arange(count) + rng.random(count)) / count
        return batch._replace(time=self.examples.send(rng.permutation(times)[:, None]))

    def residuals(self, operator: Operator, batch: Batch) -> Tensor:
        """(sample, values), scaled so that a sample's norm is the root mean square."""
        found = self.physics.evaluate(as_model(operator), batch._replace(schema=operator.schema), self.step)
        each = [r / (s * math.sqrt(r.shape[1] * len(found))) for r, s in zip(found, self.scales, strict=True)]
        return torch.cat(each, dim=1)

    def loss(self, operator: Operator, batch: Batch, kind: str) -> Tensor:
        sizes = self.residuals(operator, batch).norm(dim=1)
        return self.physics.weight * (sizes**2 if kind == "mse" else sizes).mean()

    def _sizes_of_terms(self) -> list[float]:
        """The residual of fields like the data's that are wrong: bent in space, and frozen in time."""
        example = filled(next(self.examples.pieces(self.train[:64])))
        waves = [np.cos(2 * np.pi * axis.unit + 1) for axis in example.grid]  # sloped at the ends, for fluxes
        bend = torch.as_tensor(1 + 0.5 * math.prod(np.ix_(*waves)), device=self.examples.device)[..., None]

        def frozen(batch: Batch) -> Batch:
            fields = {}
            for name, truth in example.outputs.items():
                whole = example.schema.outputs[name].support.whole
                bent = truth.mean() + (truth - truth.mean()) * (bend if whole else 1.5)
                fields[name] = torch.cat([bent] * (len(batch.like) // len(truth)))
            return batch._replace(outputs=fields)

        sizes = [float(r.square().mean().sqrt()) for r in self.physics.evaluate(frozen, example, self.step)]
        if not all(map(math.isfinite, sizes)):
            raise InputError("The residual is NaN or infinite on fields like the training data's. Check its formula.")
        if example.mask is not None and not all(sizes):
            raise InputError(
                "An equation of the residual is zero or depends on masked cells at every point, so it would enforce "
                "nothing. Leave it out, or use a grid with seven cells or more across the domain."
            )
        return [self.physics.scale or size or 1.0 for size in sizes]
