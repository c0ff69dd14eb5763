"""After training: keep the best model in hand, and say what error to expect of it."""

from dataclasses import replace

import numpy as np
import torch
from torch import nn

from fourierop.surrogate.operator import Operator
from fourierop.surrogate.surrogate import Surrogate
from fourierop.training import plan
from fourierop.training.examples import Examples
from fourierop.training.validation import Validation, Verdict

FEW_RUNS = 8  # held out: they may all be easy ones


@torch.no_grad()
def judge(surrogate: Surrogate, examples: Examples, train: np.ndarray, valid: np.ndarray) -> None:
    """A baseline replaces the trained model where it is better, on short rollouts as on whole ones."""
    quick, full = Validation(examples, valid, quick=True), Validation(examples, valid)
    verdict, first = full(surrogate.operator), quick(surrogate.operator).errors[:, 0].mean()
    for name in surrogate.summary.get("rivals", ()):
        rival = surrogate.baselines[name].to(examples.device)
        if quick(rival).errors[:, 0].mean() < first and (theirs := full(rival)).error < verdict.error:
            reason = f"The trained network's error was {verdict.error:.3g}, and this one's is {theirs.error:.3g}."
            plan.record(surrogate.summary, "fallback", f"the {name} baseline", f"{reason} Train for longer.")
            surrogate.operator, verdict, first = (
                _fallback(surrogate.operator, rival),
                theirs,
                theirs.errors[:, 0].mean(),
            )
            surrogate.summary["linear_used"] = True
    report(surrogate, verdict, Validation(examples, train) if verdict.runs < FEW_RUNS else None)
    if len(grids := examples.data.grids) > 1 and not examples.schema.enclosure:
        owners = examples.grid_of(full.numbers)
        errors = {grids[each].shape: float(verdict.errors[owners == each].mean()) for each in np.unique(owners)}
        said = ", ".join(f"{error:.2g} on {' × '.join(map(str, shape))}" for shape, error in errors.items())
        plan.record(surrogate.summary, "resolutions", len(grids), f"The error is {said}; the largest is reported.")
        surrogate.summary["validation_error"] = max(surrogate.summary["validation_error"], *errors.values())


def report(surrogate: Surrogate, verdict: Verdict, seen: Validation | None) -> None:
    """A few held-out runs may all be easy ones.

    A model is no better on new runs than on those that it has `seen`. And where the linear part does worse in
    cross-validation than on the held-out runs, the model's error is scaled up alike.
    """
    schema, summary = surrogate.schema, surrogate.summary
    error = verdict.error if seen is None else max(verdict.error, seen(surrogate.operator).error)
    if (crossed := summary.get("linear_cross_validated")) and crossed > (held := summary["linear_error"]) > 0:
        share = min(1.0, verdict.error / held) ** 2  # a network that leaves it far behind has other weaknesses
        error = max(error, verdict.error * (1 + share * (crossed / held - 1)))
    surrogate.summary |= {
        "validation_error": error,
        "validation_range": [verdict.error / verdict.doubt, error * verdict.doubt],
        "validation_runs": verdict.runs,
        "validation_steps": verdict.errors.shape[1] if schema.history else round(max(schema.memory, default=0)) or None,
    }


def _fallback(trained: Operator, baseline: Operator) -> Operator:
    """The baseline, beside the network with its last layer at zero, from where more training can go on."""
    assert trained.network is not None
    nn.init.zeros_(trained.network.output.weight)
    nn.init.zeros_(trained.network.output.bias)
    decoders = {name: replace(baseline.decoders[name], gain=each.gain) for name, each in trained.decoders.items()}
    return Operator(trained.grid, trained.encoder, decoders, baseline.linear, trained.network)
