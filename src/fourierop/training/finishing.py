"""The end of `fit`: choose among the models in hand, and where runs are few, waste none of them."""

import copy
from dataclasses import replace

import numpy as np
import torch

from fourierop.surrogate.surrogate import Fold, Surrogate
from fourierop.training import blend, plan, provenance
from fourierop.training import budget as budgets
from fourierop.training.examples import Examples
from fourierop.training.job import Job
from fourierop.training.judgement import judge, report
from fourierop.training.kriging import Kriging, scaled_by
from fourierop.training.linear_choice import GOOD_ENOUGH
from fourierop.training.team import Team
from fourierop.training.trainer import Trainer
from fourierop.training.validation import Validation

FEW_RUNS = 200
ENDING, SLOWER = 0.2, 0.15  # of the budget, and of the learning rate
LEAST_SECONDS, LEAST_STEPS = 10.0, 1000


def share_of(budget: budgets.Budget, examples: Examples) -> float | None:
    """Of the budget, for training on all the runs once the held-out ones have done their judging."""
    ample = (budget.seconds or LEAST_SECONDS) >= LEAST_SECONDS and (budget.steps or LEAST_STEPS) >= LEAST_STEPS
    return ENDING if ample and examples.runs.max() < FEW_RUNS else None


def skip_network_if_exact(surrogate: Surrogate, kriging: Kriging, job: Job) -> None:
    if kriging.error < 3 * GOOD_ENOUGH and (judged := blend.cross_validate(kriging, job))[0].error < GOOD_ENOUGH:
        blend.use_alone(surrogate, kriging, job, *judged)
        _note_all_runs(surrogate, job)
        reason = (
            f"It misses {judged[0].runs} runs that it never saw by {judged[0].error:.2g}, so no network is trained."
        )
        plan.record(surrogate.summary, blend.NAME, "alone", reason)


@torch.no_grad()
def finish(surrogate: Surrogate, kriging: Kriging | None, job: Job, budget: budgets.Budget | None, team: Team) -> None:
    """Judge the trained network. `budget` is what is left for training on all the runs."""
    summary = surrogate.summary
    judge(surrogate, job.examples, job.train, job.valid)
    shares = blend.best_shares(surrogate, kriging, job) if kriging else {}
    if kriging and set(shares.values()) == {0}:
        silent = scaled_by(surrogate.operator, shares)
        blend.use_alone(surrogate, kriging, job, *blend.cross_validate(kriging, job))
        if summary["budget"]["seconds"] is None:  # `steps` ask for a network, which stays as a start for more
            silent.linear, silent.process = None, surrogate.operator.process
            surrogate.operator = silent
        summary["plan"].pop("fallback", None)
        return _note_all_runs(surrogate, job)
    kriging = kriging if set(shares.values()) != {None} else None
    judged = next(kriging.beside(surrogate.operator, job.train, [shares])) if kriging else surrogate.operator
    if kriging:
        summary["linear_cross_validated"] = None
        report(surrogate, Validation(job.examples, job.valid)(judged), None)
    budget = None if summary["interrupted"] or "fallback" in summary["plan"] else budget
    if budget or kriging:
        surrogate.folds = [Fold(copy.deepcopy(judged), job.train, job.valid)]
        _note_all_runs(surrogate, job)
    if budget:
        _train_on_all(surrogate, job, budget, team)
    if kriging:
        surrogate.operator = next(kriging.beside(surrogate.operator, kriging.numbers, [shares]))


@torch.enable_grad()
def _train_on_all(surrogate: Surrogate, job: Job, budget: budgets.Budget, team: Team) -> None:
    """At a low rate and with the choices that held, so that the error already judged can hardly grow."""
    summary, every = surrogate.summary, np.concatenate([job.train, job.valid])
    coarse = job.recipe.coarse and bool(job.examples.schema.enclosure)  # on meshes it bounds a step's memory
    recipe = replace(
        job.recipe, learning_rate=SLOWER * (job.recipe.learning_rate or 0), coarse=coarse, schedule="decay"
    )
    recipe = replace(recipe, slopes=recipe.slopes if summary["plan"]["slopes"]["choice"] else 0, find_symmetries=False)
    last = replace(surrogate, summary={})
    trainer = Trainer(
        last, replace(job, train=every, valid=every[::-1][:64], recipe=recipe), budget, team, budgets.clock()
    )
    trainer.objective.found.adopt(summary["symmetries_found"], 0)
    trainer.run(None, False)
    summary |= {key: summary[key] + last.summary[key] for key in ("steps", "seconds")}
    summary["interrupted"] = last.summary["interrupted"]
    reason = f"The last {last.summary['steps']} steps use the held-out runs too. The error was judged before them."
    plan.record(summary, "all runs", True, reason)


def _note_all_runs(surrogate: Surrogate, job: Job) -> None:
    surrogate.summary["runs"] = provenance.described(
        job.examples, np.concatenate([job.train, job.valid]), job.valid, None
    )
