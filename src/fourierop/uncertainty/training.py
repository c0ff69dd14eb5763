"""`fit`, with a spread beside the model, calibrated on runs that were set aside or on its folds."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from fourierop.data.dataset import Dataset
from fourierop.data.scattered import for_model
from fourierop.data.subsets import subset
from fourierop.errors import InputError, require_choice
from fourierop.models import NETWORKS
from fourierop.surrogate.bands import Bands, runs_needed
from fourierop.surrogate.loader import require_fit
from fourierop.surrogate.operator import Operator
from fourierop.surrogate.spread import Ensemble, Spread
from fourierop.surrogate.surrogate import Fold, Surrogate
from fourierop.training import finetuning, plan, provenance
from fourierop.training.budget import Budget
from fourierop.training.examples import Examples
from fourierop.training.fit import fit
from fourierop.training.formulation import is_implicit
from fourierop.training.kinship import Kinship
from fourierop.training.least_squares import Sample, sample
from fourierop.training.recipe import Recipe, Stepping
from fourierop.uncertainty.calibration import Check, calibrate, shape, sized
from fourierop.uncertainty.laplace import laplace

METHODS = ("laplace", "ensemble")
MEMBERS = 3  # beside the model that predicts; together they get half of the budget
SHARE, MOST_RUNS, LEAST_TRAINING = 0.2, 500, 4
FEW_RUNS = 150  # below which none is set aside
CPU = torch.device("cpu")


def fit_with_uncertainty(
    data: Dataset,
    model: Any = "fno",
    *,
    method: str = "laplace",
    interval: float = 0.9,
    calibration: int | None = None,
    **training: Any,
) -> Surrogate:
    """As `fit`, whose arguments it takes, for a model whose `predict` takes an `interval`.

    `calibration` runs are kept from training and validation: by default a fifth, up to 500, and enough for the
    `interval` that you mean to ask for. `method` is "laplace" or "ensemble". Of fewer than 150 runs, "laplace" by
    default sets none aside, and calibrates on the runs that validation holds out.
    """
    require_choice("method of uncertainty", method, METHODS)
    _require_sound(data)
    old = model if isinstance(model, Surrogate) else None
    data = for_model(old.schema if old else model, data)
    if len(training.get("focus", ())):
        raise InputError("Runs in `focus` are unlike those that bands are calibrated on. Leave it out, or use fit.")
    needed = runs_needed(interval)
    if method == "laplace" and calibration is None and not old and (share := _share_of_few(data, needed)):
        recipe = training.get("recipe") or Recipe()
        training |= {"recipe": replace(recipe, validation=max(share, recipe.validation or 0))}
        surrogate = sized(*_fitted(data, model, method, training), interval)
        reason = "Runs are few, so none is set aside: each counts with the error of a model that was fitted without it."
        plan.record(surrogate.summary, "bands", "calibrated in validation", reason)
        return surrogate
    rest, held = _split(data, needed, calibration, training.get("seed", 0), old)
    surrogate = calibrate(fit_with_spread(rest, model, method, **training), held, interval=interval)
    if old:
        reason = "They hold for inputs that are drawn as the runs new to this model were."
        plan.record(surrogate.summary, "bands", "calibrated anew", reason)
    return surrogate


def fit_with_spread(data: Dataset, model: Any = "fno", method: str = "laplace", **training: Any) -> Surrogate:
    """A model whose bands have a shape but no calibration, which is enough to rank candidates."""
    return _fitted(data, model, method, training)[0]


def _fitted(
    data: Dataset, model: Any, method: str, training: dict[str, Any]
) -> tuple[Surrogate, Examples, list[Check]]:
    Budget(training.get("seconds"), training.get("steps"))
    data = for_model(model.schema if isinstance(model, Surrogate) else model, data)
    surrogate = fit(data, model, **_share(training, 0.5 if method == "ensemble" else 1))
    summary, operator = surrogate.summary, surrogate.operator
    examples = Examples(data, surrogate.schema, CPU, summary["stepping"]["strides"] if summary["stepping"] else 1)
    share, seed = summary["recipe"]["validation"], summary["seed"]
    if isinstance(model, Surrogate):
        train, valid = provenance.split(examples, model.summary, share, seed, training.get("focus", ()))
        model, training = _afresh(surrogate, training)
    else:
        train, valid = examples.split(share, seed)
    folds = [each._replace(operator=each.operator.to(CPU)) for each in surrogate.folds] or [
        Fold(operator, train, valid)
    ]
    members = []
    if method == "ensemble":
        if training.get("seconds") is None and training.get("steps") is None:  # as long again as the model took
            training = training | {"seconds": 2 * surrogate.summary["seconds"]}
        # Without the validation runs, on which members would otherwise seem to know the error.
        members = _members(surrogate, subset(data, np.unique(examples.table[train, 0])), model, training)
    spread: Spread
    if members:
        spread = Ensemble(members)
        unseen = [each.held_out[np.isin(each.held_out, valid)] for each in folds]
        checks = [Check(each.operator, spread, own) for each, own in zip(folds, unseen, strict=True) if len(own)]
    else:
        left = _left(folds, examples)
        checks = [
            Check(each.operator, laplace(each.operator, examples, each.seen, left), each.held_out) for each in folds
        ]
        spread = (
            laplace(operator, examples, np.concatenate([train, valid]), left) if surrogate.folds else checks[0].spread
        )
    surrogate.bands = Bands(spread, surrogate.schema.out_channels, len(surrogate.coverage.shapes) - 1, 0)
    shape(surrogate, examples, train, valid, checks)
    return surrogate, examples, checks


@torch.no_grad()
def _left(folds: list[Fold], examples: Examples) -> Sample:
    parts = [sample(each.operator, examples, each.held_out, 256 // len(folds)) for each in folds]
    return Sample(*map(torch.cat, zip(*parts, strict=True)))


def _share_of_few(data: Dataset, needed: int) -> float | None:
    """The share for validation to hold out. None for many runs, and for too few, which `_split` refuses."""
    kinship = Kinship(data)
    count = len(np.unique(kinship.groups[~kinship.blank]))
    held = max(needed, round(SHARE * count))
    return held / count if held + max(held, LEAST_TRAINING) <= count < FEW_RUNS else None


def _afresh(tuned: Surrogate, training: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    """How to train a model like this one from nothing, as members that shared its start would share its errors."""
    summary, model = tuned.summary, finetuning.kind_of(tuned)
    own = {name: summary["constraints"][name] for name in ("envelope", "from_rest")} | {
        "recipe": Recipe(**summary["recipe"] | {"learning_rate": None}),
        "stepping": summary["stepping"] and Stepping(**summary["stepping"]),
        "focus": (),
    }
    return summary["model"] if summary["model"] in NETWORKS else model, training | own


def _members(surrogate: Surrogate, data: Dataset, model: Any, training: dict[str, Any]) -> list[Operator]:
    """Ctrl-C in any of them counts as an interruption of the `surrogate`."""
    members: list[Operator] = []
    data.schema = replace(data.schema, enclosure=surrogate.schema.enclosure)  # they read its batches, and so its box
    reads: dict[str, Any] = {"implicit": is_implicit(surrogate.schema), "clock": surrogate.schema.time}  # as it does
    training = training | {"recipe": replace(training.get("recipe") or Recipe(), **reads)}
    while len(members) < MEMBERS and not surrogate.summary["interrupted"]:
        own: dict[str, Any] = {"seed": training.get("seed", 0) + 1 + len(members), "checkpoint": None, "resume": False}
        member = fit(data, model, **_share(training, 0.5 / MEMBERS) | own)
        members.append(member.operator)
        surrogate.summary["interrupted"] = member.summary["interrupted"]
    return members


def _share(training: dict[str, Any], share: float) -> dict[str, Any]:
    seconds, steps = training.get("seconds"), training.get("steps")
    return training | {"seconds": seconds and share * seconds, "steps": steps and math.ceil(share * steps)}


def _require_sound(data: Dataset) -> None:
    if not isinstance(data, Dataset):
        raise InputError("Give a Dataset: make one with fo.Dataset(grid, inputs, outputs) or fo.read(path).")
    for name in data.outputs:
        if taken := {f"{name}_lower", f"{name}_upper"} & set(data.outputs):
            raise InputError(f"The output {taken.pop()!r} has the name of a band of {name!r}. Rename it.")


def _split(
    data: Dataset, needed: int, calibration: int | None, seed: int, old: Surrogate | None
) -> tuple[Dataset, Dataset]:
    """All times, copies and pieces of a run stay on one side. Runs that shaped the `old` model cannot calibrate."""
    runs = Kinship(data).groups
    runs = runs if runs.any() else np.arange(len(data))
    free = np.unique(runs)
    if old:
        require_fit(old.schema, old.grid, data)
        sums = provenance.checksums(data, old.schema)
        trained, validated = (provenance.seen(old.summary, sums, runs, how) for how in ("trained", "validated"))
        free = np.unique(runs[~(trained | validated)])
    count = len(free)
    held = max(needed, min(MOST_RUNS, round(SHARE * count))) if calibration is None else calibration
    if not isinstance(held, int | np.integer) or held < needed:
        raise InputError(f"This interval needs a whole number of calibration runs, at least {needed}, not {held!r}.")
    least = held + (max(held, LEAST_TRAINING) if calibration is None else LEAST_TRAINING)
    if count < runs.max() + 1:  # the old runs are there to train on
        least = held + 1
    if count < least:
        raise InputError(
            f"These bands need at least {least} runs{' new to the model' * bool(old)}, {held} of them for "
            f"calibration, and there are {count}{', as near copies count once' * bool(runs.max() + 1 < data.samples)}. "
            "Solve more runs, or ask for a lower interval."
        )
    out = np.isin(runs, np.random.default_rng([abs(int(seed)), 7]).permutation(free)[:held])
    rest, aside = (subset(data, np.flatnonzero(rows)) for rows in (~out, out))
    return rest, aside
