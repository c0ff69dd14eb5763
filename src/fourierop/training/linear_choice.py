"""Whether the linear part works beside the network, alone, or not at all."""

import copy

import numpy as np
import torch

from fourierop.surrogate.linear import LinearPart
from fourierop.surrogate.operator import Operator
from fourierop.surrogate.surrogate import Surrogate
from fourierop.training import plan
from fourierop.training.job import Job
from fourierop.training.judgement import FEW_RUNS, report
from fourierop.training.least_squares import EXACT, Regression, Sample
from fourierop.training.position import depends_on_position
from fourierop.training.validation import Validation, Verdict

LINEAR_HELPS = 0.03  # the validation error below which a network gains from a linear part
MEMORISED = 0.03  # of that: a training error below it leaves a network nothing to learn from
GOOD_ENOUGH = 1e-4  # a linear part's error, below which minutes of training gain nothing that matters
FOLDS, CROSS_VALIDATE_BELOW = 5, 100  # runs


def best_linear(job: Job, regression: Regression, train: Sample) -> tuple[LinearPart, float, bool]:
    """The linear part, its error, and whether the problem depends on where a point is."""
    examples, grid = job.examples, job.examples.grid
    position = bool(job.recipe.position) or not examples.schema.fields
    linear, error = regression.best(position)
    if error > EXACT and regression.allow_for_noise(linear):
        linear, error = regression.best(position)
    if job.recipe.position is None and not position and error > EXACT and any(axis.periodic for axis in grid):
        few = train.rows(slice(1024))
        residuals = few.targets - linear(few.fields, few.units, grid)
        if position := depends_on_position(grid, residuals * few.kept, examples.runs[job.train[: len(residuals)]]):
            linear, error = regression.best(position)
    return linear, error, position


def linear_helps(job: Job, operator: Operator, error: float, train: Sample) -> tuple[bool, str]:
    """Whether the network should learn what the linear part leaves. One that is left out stays as a fallback."""
    alone = f"Alone, its error is {error:.2g}"
    if job.recipe.linear is not None:
        return job.recipe.linear, f"As asked. {alone}."
    if error >= LINEAR_HELPS:
        return False, f"{alone}, and above {LINEAR_HELPS:g} it hinders the network."
    assert operator.linear is not None
    few = train.rows(slice(256))
    seen = few.error(operator.linear(few.fields, few.units, operator.grid))
    if error > 10 * GOOD_ENOUGH and seen < MEMORISED * error:
        return False, f"{alone}, but {seen:.2g} on the training runs, which would leave the network nothing to learn."
    if job.stepping:
        rollouts, idle = (
            Validation(job.examples, job.valid, True),
            Operator(job.examples.grid, operator.encoder, operator.decoders),
        )
        rolled, still = (rollouts(copy.deepcopy(each).to(job.examples.device)).error for each in (operator, idle))
        if rolled > still:
            return False, f"{alone} in one step, but {rolled:.2g} in rollouts, which is worse than nothing."
        return True, f"{alone} in one step, and {rolled:.2g} in rollouts of {rollouts.passes}."
    return True, f"{alone}."


def cross_validated(job: Job, regression: Regression, linear: LinearPart) -> float | None:
    """With few runs, the linear part's error on each of the training runs when it is fitted to the others."""
    train, runs = regression.train, job.examples.runs[job.train[: len(regression.train.sizes)]]
    runs = np.unique(runs, return_inverse=True)[1]
    if job.equation is not None or not runs.any() or len(np.unique(job.examples.runs[job.valid])) >= FEW_RUNS:
        return None
    total, folds = 0.0, torch.as_tensor(runs % (2 * FOLDS if runs.max() < 2 * FOLDS else FOLDS))
    for fold in folds.unique():
        part, out = regression.refit(linear, train.rows(folds != fold)), train.rows(folds == fold)
        total += out.error(part(out.fields, out.units, regression.grid)) * len(out.sizes)
    return total / len(runs)


def skip_network_if_exact(surrogate: Surrogate, job: Job, regression: Regression) -> None:
    """The linear part must pass on the held-out runs, on the training runs, and in cross-validation."""
    examples, whole = job.examples, surrogate.operator
    operator = copy.deepcopy(surrogate.baselines["linear"]).to(examples.device)
    checks = [
        Validation(examples, job.valid, quick=True),
        Validation(examples, job.valid),
        Validation(examples, job.train),
    ]
    verdicts = []
    for check in checks:
        verdicts.append(check(operator))
        if verdicts[-1].error >= GOOD_ENOUGH:
            reason = f"The linear part fits single held-out examples, yet misses others by {verdicts[-1].error:.2g}."
            if job.stepping:
                reason = f"The linear part fits single steps, yet misses rollouts by {verdicts[-1].error:.2g}."
            return plan.record(surrogate.summary, "network", True, reason)
    verdict, runs = verdicts[1], np.unique(examples.runs[job.train], return_inverse=True)[1]
    if job.equation is None and FOLDS <= runs.max() < CROSS_VALIDATE_BELOW and verdict.runs < FEW_RUNS:
        assert whole.linear is not None
        folds, pooled = runs % FOLDS, [verdict]
        for fold in range(FOLDS):
            rest = regression.train.rows(torch.as_tensor(folds[: len(regression.train.sizes)] != fold))
            operator.linear = regression.refit(whole.linear, rest).to(examples.device)
            pooled.append(Validation(examples, job.train[folds == fold])(operator))
        if (verdict := Verdict.pooled(pooled)).error >= GOOD_ENOUGH:
            reason = f"The linear part fits the held-out runs, yet misses by {verdict.error:.2g} in cross-validation."
            return plan.record(surrogate.summary, "network", True, reason)
    whole.network = None
    report(surrogate, verdict, None)
    surrogate.summary["validation_error"] = error = max(verdict.error, surrogate.summary["linear_error"])
    reason = f"The linear part alone misses {verdict.runs} runs that it never saw by {error:.2g}."
    plan.record(surrogate.summary, "network", False, reason)
