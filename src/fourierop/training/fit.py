"""The one way to train."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from fourierop.data.dataset import Dataset, Trajectories
from fourierop.data.scattered import for_model
from fourierop.errors import InputError
from fourierop.files import PathLike
from fourierop.kernels import runtime as kernels
from fourierop.models import network_class
from fourierop.models.fno import FNO
from fourierop.models.mesh import MeshFNO
from fourierop.models.network import Network
from fourierop.physics.residual import Physics
from fourierop.surrogate.surrogate import Surrogate
from fourierop.training import blend, defaults, finetuning, finishing, provenance, resuming, transforms
from fourierop.training import budget as budgets
from fourierop.training.equation import Equation
from fourierop.training.examples import Examples
from fourierop.training.footprint import require_room
from fourierop.training.formulation import schema_for
from fourierop.training.initialisation import initialise
from fourierop.training.job import Job
from fourierop.training.levels import judge_levels
from fourierop.training.recipe import Recipe, Stepping
from fourierop.training.team import Team
from fourierop.training.trainer import Trainer


@torch.inference_mode(False)
def fit(
    data: Dataset,
    model: str | Network | Surrogate = "fno",
    *,
    seconds: float | None = None,
    steps: int | None = None,
    seed: int = 0,
    recipe: Recipe | None = None,
    stepping: Stepping | None = None,
    physics: Physics | None = None,
    envelope: str | Mapping[str, str] | None = None,
    from_rest: bool = False,
    transform: Mapping[str, str] | None = None,
    focus: Sequence[int] = (),
    checkpoint: PathLike | None = None,
    resume: bool = False,
    overwrite: bool = False,
    device: str | torch.device | None = None,
    progress: bool = True,
) -> Surrogate:
    """Train a surrogate for `seconds` or `steps`, or with neither for at most five minutes.

    `model` is a kind of network, or one of your own, which is copied. The same seed and steps give the same weights.
    Given a `Surrogate`, it fine-tunes a copy, on new runs alone or with the old ones. The runs numbered in `focus` are
    then never held out, and weigh more.
    `Trajectories` give a time stepper, as `stepping` describes. `physics` is an equation to enforce. `envelope`, such
    as "x**2", multiplies every output, or those named in a dict. `from_rest` makes the outputs stand still at t = 0.
    `transform` gives variables "log", "positive" or "none" by name; the others' are chosen from the data.
    A `checkpoint` file is written as training goes, and `resume` goes on from it if it exists; `overwrite`
    replaces it instead, once there is a new one. Ctrl-C returns the
    best model so far, with `summary["interrupted"]` set. A CUDA device is used where there is one.
    """
    started = budgets.clock()
    budget, team = budgets.Budget(seconds, steps), Team(device)
    old, model = (model, finetuning.kind_of(model)) if isinstance(model, Surrogate) else (None, model)
    _require_sound(data, model, seed, stepping, checkpoint, resume)
    data = for_model(old.schema if old else model, data)
    if len(focus) and not (old and np.isin(focus, np.arange(len(data))).all()):
        raise InputError(
            f"`focus` is for fine-tuning a Surrogate, and holds numbers of runs from 0 to {len(data) - 1}."
        )
    if checkpoint and not (resume or overwrite) and Path(checkpoint).exists():
        raise InputError(f"{checkpoint} exists. Resume from it, overwrite it, or name another checkpoint.")
    if old:
        recipe, stepping, envelope, from_rest = finetuning.inherited(old, data, recipe, stepping, envelope, from_rest)
    else:
        recipe, stepping = recipe or Recipe(), (stepping or Stepping()) if isinstance(data, Trajectories) else None
    if not isinstance(model, str):  # its channels are already counted
        recipe = replace(recipe, filters=recipe.filters or ())
    begun = resuming.Checkpoint.read(checkpoint, team) if checkpoint and resume else None
    if begun:
        recipe, stepping = begun.filled(recipe, "recipe"), stepping and begun.filled(stepping, "stepping")
    stepping = stepping and defaults.completed_stepping(stepping)
    examples = Examples(
        data, old.schema if old else schema_for(data, stepping), team.device, stepping.strides if stepping else 1
    )
    model = MeshFNO.kind if model == FNO.kind and examples.schema.enclosure else model
    kind = network_class(model) if isinstance(model, str) else type(model)
    asked, recipe = recipe, defaults.completed(recipe, examples, budget, kind, physics is not None)
    if old:
        recipe = finetuning.gentler(asked, recipe, data.grid == old.grid, len(focus) > 0)
        train, valid = provenance.split(examples, old.summary, recipe.validation, seed, focus)
    else:
        train, valid = begun.split(examples, recipe, seed) if begun else examples.split(recipe.validation, seed)
    budget = budget.or_default(len(train) // (recipe.batch or 1))
    if not isinstance(envelope, Mapping):
        fields = [name for name, each in data.schema.outputs.items() if each.support.whole]
        envelope = {} if envelope is None else dict.fromkeys(fields, envelope)
    equation = None if physics is None else Equation(physics, examples, train)
    job = Job(examples, train, valid, recipe, stepping, equation, dict(envelope), from_rest, int(seed))
    transform = transforms.require_sound(transform, job)
    require_room(job, model, team)
    if old:
        transforms.require_kept(old.operator, transform, job)
        job = replace(
            job, focus=train[np.isin(examples.table[train, 0], focus)], rehearsal=finetuning.rehearsal_for(old, job)
        )
    described = resuming.described(job, model, budget, old) | {"transform": transform or None}

    if team.device.type == "cpu":  # now, so that every pass takes one path, and the budget does not pay for it
        before = budgets.clock()
        kernels.load()
        started += budgets.clock() - before

    with torch.enable_grad(), team.on_device():
        ending = None if old else finishing.share_of(budget, examples)
        first = budget.times(1 - (ending or 0))
        trainer: Trainer | None = None
        if begun:
            trainer = begun.trainer(described, job, first, team)
            surrogate, job = trainer.surrogate, trainer.job
            del begun  # its tensors need not outlast the training
        else:
            with torch.no_grad():
                if old:
                    surrogate = finetuning.start(old, job)
                else:
                    surrogate, job = initialise(job, copy.deepcopy(model), steps is None, transform)
            earlier = old.summary if old else None
            surrogate.summary |= described | {"runs": provenance.described(examples, train, valid, earlier)}
        with torch.no_grad():
            open_choice = surrogate.operator.network is not None and (not old or finetuning.chooses_anew(old, job))
            kriging = blend.kriging_for(surrogate, job) if open_choice else None
            if kriging and steps is None and trainer is None:
                finishing.skip_network_if_exact(surrogate, kriging, job)
        if surrogate.operator.network is None:
            _untrained(surrogate, budgets.clock() - started)
        else:
            (trainer or Trainer(surrogate, job, first, team, started)).run(checkpoint, progress)
        surrogate.to(team.device)
        if old and not kriging:
            finetuning.settle(surrogate, old, job)
        elif surrogate.operator.network is not None:
            finishing.finish(surrogate, kriging, job, budget.times(ending) if ending else None, team)
        return _finished(surrogate.to(team.device), job, old)


def _finished(surrogate: Surrogate, job: Job, old: Surrogate | None) -> Surrogate:
    surrogate.operator.requires_grad_(False)
    # An equation is enforced between the frames, and at the parameters of its own cases.
    cases = job.equation and job.equation.physics.cases
    enforced = ["time", *(cases.params if cases else ())] if job.equation else []
    enforced += ["time"] * bool(surrogate.schema.memory)  # a causal model answers at its frames only
    judge_levels(surrogate, job.examples, job.train, job.valid, enforced)
    if old and job.rehearsal:
        finetuning.add_old_intervals(surrogate, old, job)
    kernels.release()
    return surrogate.to("cpu")


def _require_sound(
    data: Dataset, model: str | Network, seed: int, stepping: Stepping | None, checkpoint: PathLike | None, resume: bool
) -> None:
    if not isinstance(data, Dataset):
        raise InputError("fit takes a Dataset: make one with fo.Dataset(grid, inputs, outputs) or fo.read(path).")
    if not isinstance(model, str | Network):
        raise InputError(
            f"The model is a kind such as 'fno', a network such as fo.FNO or a Surrogate, not a {type(model).__name__}."
        )
    if not isinstance(seed, int | np.integer) or not 0 <= seed < 1 << 63:
        raise InputError(f"The seed must be a whole number from 0, not {seed!r}.")
    if stepping is not None and not isinstance(data, Trajectories):
        raise InputError("Time stepping is learned from Trajectories: name the evolving field with --trajectory.")
    if resume and not checkpoint:
        raise InputError("To resume, name the checkpoint.")


def _untrained(surrogate: Surrogate, seconds: float) -> None:
    done = {"steps": 0, "seconds": seconds, "recoveries": 0, "interrupted": False, "symmetries_found": [], "curve": []}
    surrogate.summary |= done
