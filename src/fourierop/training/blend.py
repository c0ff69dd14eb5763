"""The Gaussian process, the network, or both, as validation decides."""

from dataclasses import replace

import numpy as np
import torch

from fourierop.surrogate.operator import Operator
from fourierop.surrogate.surrogate import Fold, Surrogate
from fourierop.training import plan
from fourierop.training.job import Job
from fourierop.training.judgement import report
from fourierop.training.kriging import Kriging, Shares
from fourierop.training.validation import Validation, Verdict

SHARES = [0.25, 0.5, 0.75, 1.0]  # of the network
CLEARLY = 0.93  # of the better one's error, which both together must beat
FOLDS, MANY_RUNS = 10, 300
NAME = "Gaussian process"
BY_DEFAULT = True  # whether one is tried where the recipe leaves it open


def kriging_for(surrogate: Surrogate, job: Job) -> Kriging | None:
    """None where a process would break a constraint, or has nothing to work with."""
    operator, recipe = surrogate.operator, job.recipe
    wanted = BY_DEFAULT and recipe.linear is not False if recipe.gaussian_process is None else recipe.gaussian_process
    free = not (job.envelope or job.equation or job.from_rest) and (
        operator.network is None or operator.network.takes_closed_form
    )
    if not (wanted and free and Kriging.suits(job.examples, job.train)):
        return None
    decoders = {name: replace(each, gain=1.0) for name, each in operator.decoders.items()}
    bare = Operator(operator.grid, operator.encoder, decoders).to(job.examples.device)
    return Kriging(bare, job.examples, job.train, job.valid)


def cross_validate(kriging: Kriging, job: Job) -> tuple[Verdict, list[Fold]]:
    """Each run is judged by a process that was fitted without it. Of many runs, the held-out ones suffice."""
    examples, every = job.examples, np.concatenate([job.valid, job.train])
    runs = np.unique(examples.runs[every], return_inverse=True)[1]
    parts = [every[runs % FOLDS == fold] for fold in range(min(FOLDS, runs.max() + 1))]
    parts = parts if runs.max() < MANY_RUNS and examples.kinship.groups.any() else [job.valid]
    folds = [
        Fold(each.to(examples.device), np.setdiff1d(every, part), part)
        for each, part in zip(kriging.without(parts), parts, strict=True)
    ]
    return Verdict.pooled([Validation(examples, each.held_out)(each.operator) for each in folds]), folds


def use_alone(surrogate: Surrogate, kriging: Kriging, job: Job, verdict: Verdict, folds: list[Fold]) -> None:
    """On all the runs. Its lengths were chosen on most of them, so the held-out ones keep a say in the error."""
    held = Validation(job.examples, job.valid)(kriging.alone(job.train).to(job.examples.device)).error
    surrogate.operator, surrogate.folds = kriging.alone(kriging.numbers), folds
    surrogate.summary |= {"linear_used": False, "linear_cross_validated": None}
    report(surrogate, verdict, None)
    surrogate.summary["validation_error"] = max(verdict.error, (held * verdict.error) ** 0.5)
    low, high = surrogate.summary["validation_range"]
    surrogate.summary["validation_range"] = [low, max(high, held)]


@torch.no_grad()
def best_shares(surrogate: Surrogate, kriging: Kriging, job: Job) -> Shares:
    """Each output's share of the network, judged on the held-out runs. A stepper's outputs all get the same.

    A share s gives s · network + the process on what that leaves: the network corrects the process between the runs.
    """
    examples, trained, names = job.examples, surrogate.operator, list(surrogate.schema.outputs)
    validation, quick = Validation(examples, job.valid), Validation(examples, job.valid, quick=True)
    surrogate.baselines[NAME] = alone = kriging.alone(job.train).to(examples.device)
    errors: dict[float | None, dict[str, float]] = {
        None: validation.by_output(trained),
        0.0: validation.by_output(alone),
    }
    if any(1 / 10 < errors[None][name] / (errors[0.0][name] + 1e-30) < 10 for name in names):
        both = kriging.beside(trained, job.train, [dict.fromkeys(names, share) for share in SHARES])
        errors |= {share: validation.by_output(each) for share, each in zip(SHARES, both, strict=True)}
    allowed = [share for share in errors if share is not None or not job.recipe.gaussian_process]
    # No model follows a chaotic run for long, so a process must not be far worse on single passes either.
    if examples.schema.history and quick(alone).errors[:, 0].mean() > 3 * quick(trained).errors[:, 0].mean():
        allowed = allowed[:1]

    def best(judged: list[str]) -> float | None:
        return min(allowed, key=lambda share: sum(errors[share][name] for name in judged) / (CLEARLY if share else 1))

    source = {name: (decoder.extreme or [name])[0] for name, decoder in trained.decoders.items()}
    shares = {k: best([each for each in names if examples.schema.history or source[each] == source[k]]) for k in names}
    said = [
        f"{name} is missed by {errors[0.0][name]:.2g} with it alone and {errors[None][name]:.2g} without it"
        + (f", and by {errors[share][name]:.2g} with {share:.0%} of the network" if share else "")
        for name, share in shares.items()
    ]
    chosen = set(shares.values())
    choice = False if chosen == {None} else "alone" if chosen == {0} else "with the network"
    plan.record(surrogate.summary, NAME, choice, f"On the held-out runs, {'; '.join(said)}.")
    return shares
