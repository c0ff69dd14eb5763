"""The one way to train."""

import copy
import math
import zlib
from collections.abc import Mapping
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from fourierop.data.dataset import Dataset, Trajectories
from fourierop.data.fields import chunks
from fourierop.errors import InputError
from fourierop.files import PathLike
from fourierop.models import network_class
from fourierop.models.network import Network
from fourierop.physics.residual import Physics
from fourierop.surrogate import storage
from fourierop.surrogate.operator import Operator
from fourierop.surrogate.surrogate import Surrogate
from fourierop.text import plain
from fourierop.training import budget as budgets
from fourierop.training import defaults
from fourierop.training.equation import Equation
from fourierop.training.examples import Examples
from fourierop.training.footprint import require_room
from fourierop.training.judgement import judge
from fourierop.training.levels import judge_levels
from fourierop.training.preparation import Job, bare, prepare
from fourierop.training.recipe import Recipe, Stepping
from fourierop.training.team import Team
from fourierop.training.trainer import Trainer


@torch.inference_mode(False)
def fit(
    data: Dataset,
    model: str | Network = "fno",
    *,
    seconds: float | None = None,
    steps: int | None = None,
    seed: int = 0,
    recipe: Recipe | None = None,
    stepping: Stepping | None = None,
    physics: Physics | None = None,
    envelope: str | Mapping[str, str] | None = None,
    from_rest: bool = False,
    checkpoint: PathLike | None = None,
    resume: bool = False,
    overwrite: bool = False,
    device: str | torch.device | None = None,
    progress: bool = True,
) -> Surrogate:
    """Train a surrogate for `seconds` or `steps`, or with neither for at most five minutes.

    `model` is a kind of network, or one of your own, which is copied. The same seed and steps give the same weights.
    `Trajectories` give a time stepper, as `stepping` describes. `physics` is an equation to enforce. `envelope`, such
    as "x**2", multiplies every output, or those named in a dict. `from_rest` makes the outputs stand still at t = 0.
    A `checkpoint` file is written as training goes, and `resume` goes on from it if it exists; `overwrite`
    replaces it instead, once there is a new one. Ctrl-C returns the
    best model so far, with `summary["interrupted"]` set. A CUDA device is used where there is one.
    """
    started = budgets.clock()
    budget, team = budgets.Budget(seconds, steps), Team(device)
    _require_sound(data, model, seed, stepping, checkpoint, resume)
    if checkpoint and not (resume or overwrite) and Path(checkpoint).exists():
        raise InputError(f"{checkpoint} exists. Resume from it, overwrite it, or name another checkpoint.")
    begun = storage.read(checkpoint) if checkpoint and resume and _exists_for_all(checkpoint, team) else None
    recipe, stepping = recipe or Recipe(), (stepping or Stepping()) if isinstance(data, Trajectories) else None
    if checkpoint and begun:
        with storage.understood(checkpoint):
            summary = begun[0]["summary"]
            recipe, stepping = _filled(recipe, summary["recipe"]), stepping and _filled(stepping, summary["stepping"])
    stepping = stepping and defaults.completed_stepping(stepping)
    examples = Examples(data, stepping, team.device)
    kind = network_class(model) if isinstance(model, str) else type(model)
    recipe = defaults.completed(recipe, examples, budget, kind, physics is not None)
    train, valid = (
        _as_in_version_1(examples, recipe, seed)
        if begun and _is_version_1(begun[0])
        else examples.split(recipe.validation, seed)
    )
    budget = budget.or_default(len(train) // (recipe.batch or 1))
    if not isinstance(envelope, Mapping):
        envelope = {} if envelope is None else dict.fromkeys(data.outputs, envelope)
    equation = None if physics is None else Equation(physics, examples, train)
    job = Job(examples, train, valid, recipe, stepping, equation, dict(envelope), from_rest, int(seed))
    require_room(job, model, team)
    described = _described(job, model, budget)

    with torch.enable_grad(), team.on_device():
        if checkpoint and begun:
            trainer = _resumed(checkpoint, *begun, described, job, budget, team)
            del begun  # its tensors need not outlast the training
        else:
            with torch.no_grad():
                surrogate = prepare(job, copy.deepcopy(model), may_skip=steps is None)
            surrogate.summary |= described
            if surrogate.operator.network is None:
                return _finished(_untrained(surrogate, budgets.clock() - started), job)
            trainer = Trainer(surrogate, job, budget, team, started)
        trainer.run(checkpoint, progress)
        judge(trainer.surrogate.to(team.device), examples, train, valid)
        return _finished(trainer.surrogate, job)


def _finished(surrogate: Surrogate, job: Job) -> Surrogate:
    surrogate.to(job.examples.device).operator.requires_grad_(False)
    # An equation is enforced between the frames, and at the parameters of its own cases.
    cases = job.equation and job.equation.physics.cases
    enforced = ["time", *(cases.params if cases else ())] if job.equation else []
    judge_levels(surrogate, job.examples, job.train, job.valid, enforced)
    return surrogate.to("cpu")


def _require_sound(
    data: Dataset, model: str | Network, seed: int, stepping: Stepping | None, checkpoint: PathLike | None, resume: bool
) -> None:
    if not isinstance(data, Dataset):
        raise InputError("fit takes a Dataset: make one with fo.Dataset(grid, inputs, outputs) or fo.read(path).")
    if not isinstance(model, str | Network):
        raise InputError(
            f"The model is a kind such as 'fno', or a network such as fo.FNO, not a {type(model).__name__}."
        )
    if not isinstance(seed, int | np.integer) or not 0 <= seed < 1 << 63:
        raise InputError(f"The seed must be a whole number from 0, not {seed!r}.")
    if stepping is not None and not isinstance(data, Trajectories):
        raise InputError("Time stepping is learned from Trajectories: name the evolving field with --trajectory.")
    if resume and not checkpoint:
        raise InputError("To resume, name the checkpoint.")


def _exists_for_all(checkpoint: PathLike, team: Team) -> bool:
    [found] = team.total([Path(checkpoint).exists()])
    if 0 < found < team.size:
        raise InputError(f"Only some of the processes see {checkpoint}. Copy it to every machine, or share its folder.")
    return bool(found)


def _filled(given: Any, begun: dict[str, Any] | None) -> Any:
    """What is left open keeps the checkpoint's choice, so that a run outlives a change of the defaults."""
    return replace(given, **{name: value for name, value in (begun or {}).items() if getattr(given, name) is None})


def _described(job: Job, model: str | Network, budget: budgets.Budget) -> dict[str, Any]:
    """What a resumed run must share with the first, as JSON gives it back."""
    examples = job.examples
    physics = job.equation and {k: v for k, v in vars(job.equation.physics).items() if k not in ("residual", "cases")}
    described = {
        "model": model if isinstance(model, str) else model.kind,
        "seed": job.seed,  # before the data, whose split it decides
        "data": {"training": len(job.train), "validation": len(job.valid), "checksum": _checksum(examples.data)},
        "budget": asdict(budget),
        "recipe": asdict(job.recipe),
        "stepping": job.stepping and asdict(job.stepping),
        "constraints": {"envelope": job.envelope, "from_rest": job.from_rest, "physics": physics},
    }
    return plain(described)


def _resumed(
    path: PathLike,
    settings: dict[str, Any],
    tensors: dict[str, torch.Tensor],
    described: dict[str, Any],
    job: Job,
    budget: budgets.Budget,
    team: Team,
) -> Trainer:
    if "training" not in settings:
        raise InputError(f"{path} is a finished model, not a checkpoint, so there is nothing to resume.")
    with storage.understood(path):
        if _is_version_1(settings):  # its digest covers few examples, and its normalisers all
            same = Operator.from_settings(settings["model"]).encoder.scales == bare(job, "fno")[0].encoder.scales
            settings["summary"]["data"] = described["data"] if same else "other runs"
        for name, value in described.items():
            if settings["summary"][name] != value:
                raise InputError(
                    f"{path} was made with another {name}: {settings['summary'][name]}. Resume with the same, or "
                    "delete it to start afresh."
                )
        trainer = Trainer(Surrogate.from_contents(settings, tensors), job, budget, team, budgets.clock())
        trainer.restore(settings, tensors)
    return trainer


def _is_version_1(settings: Mapping[str, Any]) -> bool:
    return "checksum" not in settings["summary"]["data"]


def _as_in_version_1(examples: Examples, recipe: Recipe, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """The runs that its weights have not seen."""
    if examples.data.samples == 1:
        return examples.split(recipe.validation or 0.1, seed)
    data = examples.data
    if data.time is None or data.frames or not (data.inputs or data.params):
        examples.runs = examples.table[:, 0]
    else:
        seen: dict[tuple[bytes, ...], int] = {}
        given = [*data.inputs.values(), *data.params.values()]
        runs = [seen.setdefault(tuple(v[np.array([i])].tobytes() for v in given), len(seen)) for i in range(len(data))]
        examples.runs = np.array(runs) if len(seen) > 1 else examples.table[:, 0]
    count, share = examples.runs.max() + 1, recipe.validation
    held = round(share * count) if share else min(round(0.1 * count), max(32, round(0.03 * count)))
    return examples.split(None, seed, min(max(1, held), count - 1))


def _checksum(data: Dataset) -> str:
    """Of every value. CRC-32 reads gigabytes a second, and no one is forging a data set."""
    crc = zlib.crc32(repr((data.grid, data.walls, data.symmetries, list(data.inputs), list(data.outputs))).encode())
    for field in (*data.inputs.values(), *data.outputs.values(), *data.params.values(), data.time, data.mask):
        for rows in () if field is None else chunks(np.arange(field.shape[0]), math.prod(field.shape[1:])):
            crc = zlib.crc32(np.ascontiguousarray(field[rows]).data, crc)
    return f"{crc:08x}"


def _untrained(surrogate: Surrogate, seconds: float) -> Surrogate:
    done = {"steps": 0, "seconds": seconds, "recoveries": 0, "interrupted": False, "symmetries_found": [], "curve": []}
    surrogate.summary |= done
    return surrogate
