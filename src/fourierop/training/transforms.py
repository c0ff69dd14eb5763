"""Which variables a model takes by their logarithm, and which outputs it keeps from falling below zero."""

import math
from collections.abc import Callable, Collection, Mapping
from functools import cache
from typing import Any

import numpy as np
import torch
from torch import Tensor

from fourierop.batch import Batch
from fourierop.errors import InputError, require_choice
from fourierop.surrogate import outlines
from fourierop.surrogate.encoder import Span
from fourierop.surrogate.operator import Operator
from fourierop.surrogate.rollout import one_pass
from fourierop.surrogate.scale import Logarithm
from fourierop.training import loss, plan
from fourierop.training.bare import ranges_of
from fourierop.training.job import Job
from fourierop.training.linear_choice import GOOD_ENOUGH, LINEAR_HELPS

Forms = Mapping[str, str]  # by name: "log", "positive" or "none"

DECADES = {"input": 1.5, "output": 2.0}  # between the 5th and the 99th percentile of the positive values
# A logarithm stays if the quick fit's error with it is at most this many times that without. An output's also buys
# its small values, which that error hardly sees, and that of a parameter which was sampled by it is right unless the
# fit clearly says otherwise. One sampled evenly from near zero spans decades by chance, and is judged as an input.
TOLERATED = {"input": 0.95, "output": 1.25, "parameter": 3.0}
NEAR, CROWD = 0.01, 0.25  # of the greatest value, and the share of the values that lie so near to zero
MOST_EXAMPLES, MOST_POINTS, QUANTILES = 256, 1024, 64
FOLDS, FEWEST_RUNS = 5, 5
LENGTHS, RIDGES = (0.25, 1.0, 4.0), (1e-1, 1e-3, 1e-7)  # a kernel's squared length is over the mean squared distance


def require_sound(asked: Forms | None, job: Job) -> Forms:
    """What the user asks for must suit each variable's role."""
    schema = job.examples.schema
    if not isinstance(asked, Mapping | None):
        raise InputError(f"Give each transform by name, as in {{'K': 'log'}}, not {asked!r}.")
    for name, form in (asked or {}).items():
        require_choice("variable to transform", name, variables := schema.inputs | schema.outputs)
        require_choice("transform", form, ("log", "positive", "none"))
        if form != "none" and variables[name].complex:
            raise InputError(f"{name!r} is complex, so it has no sign. Leave its transform out.")
        if form == "positive" and name not in schema.outputs:
            raise InputError(f"Only an output is kept positive, and {name!r} is not one. Choose log or none.")
        if form == "log" and name in job.envelope:
            raise InputError(f"The logarithm of {name!r} would break its envelope. Choose positive or none.")
    return dict(asked or {})


def forms_of(operator: Operator) -> dict[str, str]:
    encoder, schema = operator.encoder, operator.schema
    logs = [name for name, scale in encoder.scales.items() if scale.logarithm]
    logs += [name for name, span in encoder.param_spans.items() if span.logarithmic]
    outputs = {name: "log" if d.logged else "positive" for name, d in operator.decoders.items() if d.positive}
    return dict.fromkeys(schema.inputs | schema.outputs, "none") | dict.fromkeys(logs, "log") | outputs


def require_kept(operator: Operator, asked: Forms, job: Job) -> None:
    """Fine-tuning keeps the transforms, so the new runs must allow them."""
    forms = forms_of(operator)
    for name, form in asked.items():
        if form != forms[name]:
            raise InputError(
                f"Fine-tuning keeps the transform of {name!r}, {forms[name]}. Leave it out, or train anew."
            )
    for name, low in _lows(job).items() if set(forms.values()) != {"none"} else ():
        logarithm = name in operator.schema.fields and operator.encoder.scales[name].logarithm
        strict = name in operator.schema.params or (logarithm and not logarithm.shift)
        if forms[name] != "none" and (low <= 0 if strict else low < 0):
            raise InputError(
                f"{name!r} falls to {low:.3g} in these runs, which its transform, {forms[name]}, bars. Train anew."
            )


def choose(job: Job, asked: Forms, summary: dict[str, Any], linear_error: Callable[[], float]) -> Forms:
    """The data's range proposes each transform, and runs that a quick fit never saw may reject it.

    `linear_error` is that of a linear part on the data as it stands.
    """
    schema, forms = job.examples.schema, dict(asked)
    variables, lows = schema.inputs | schema.outputs, _lows(job)
    signless = [name for name, each in variables.items() if lows[name] >= 0 and not each.complex]
    for name, form in asked.items():
        if form != "none" and (lows[name] < 0 or (lows[name] == 0 and name in schema.params)):
            raise InputError(
                f"{name!r} falls to {lows[name]:.3g}, so it cannot take the transform {form}. Choose none."
            )
        plan.record(summary, f"transform of {name}", form, "As asked.")
    # A residual is taken of the outputs as they are, and an envelope may give them either sign.
    outputs = [name for name in schema.outputs if name not in job.envelope and job.equation is None]
    free = [name for name in (*schema.params, *schema.fields, *outputs) if name in signless and name not in asked]
    free = [name for name in dict.fromkeys(free) if job.recipe.normalise or name in schema.params]
    if not free:
        return forms
    trial, proposed, ranges = Trial(job), {}, ranges_of(job, {})["parameter"]
    for name in free:
        role, values = variables[name].role, trial.values[name]
        if role == "parameter":
            if name not in schema.forcing and (span := Span.of_parameter(*ranges[name])).logarithmic:
                proposed[name] = math.log10(span.high / span.low)
        elif name not in schema.states and (decades := _decades(values)) >= DECADES[role]:
            proposed[name] = decades  # but one step says little of a state's logarithm over a rollout

    fixed = frozenset(name for name, form in asked.items() if form == "log")
    logs = fixed | {name for name in proposed if name in schema.params}
    verdicts: dict[str, str] = {}
    if trial.runs >= FEWEST_RUNS:
        error, linear_error = cache(trial.error), cache(linear_error)
        logs = min(logs, fixed | set(proposed), key=error) if proposed else logs  # they may only help together
        for name in reversed(proposed):
            role, with_it, without = variables[name].role, error(logs | {name}), error(logs - {name})
            kept = (
                with_it <= TOLERATED["input" if role == "parameter" and _even(trial.values[name]) else role] * without
            )
            verdicts[name] = f"A quick fit misses by {with_it:.2g} with its logarithm, and by {without:.2g} without."
            if (
                kept
                and role != "parameter"
                and linear_error() < np.clip(with_it / TOLERATED[role], GOOD_ENOUGH, LINEAR_HELPS)
            ):
                kept = False
                verdicts[name] = f"A linear fit misses by only {linear_error():.2g} without its logarithm."
            logs = logs | {name} if kept else logs - {name}
    for name in free:
        values, said = trial.values[name], []
        forms[name] = "log" if name in logs else "none"
        if name in proposed:
            said += [f"It spans {proposed[name]:.1f} decades.", verdicts.get(name, "The runs are too few for a test.")]
        near = float((values < NEAR * values.max()).double().mean())
        if name in outputs and name not in logs and near >= CROWD:
            forms[name] = "positive"
            said.append(f"{near:.0%} of it is under {NEAR:.0%} of its peak, and no run, held out or not, is negative.")
        if said:
            plan.record(summary, f"transform of {name}", forms[name], " ".join(said))
    return forms


class Trial:
    """Kernel ridge regression between a few examples' values, judged by the relative error of the physical outputs."""

    def __init__(self, job: Job) -> None:
        examples, self.schema = job.examples, job.examples.schema
        numbers = np.concatenate([job.valid[: MOST_EXAMPLES // 4], job.train])[:MOST_EXAMPLES]
        numbers = numbers[np.argsort(examples.grid_of(numbers), kind="stable")]
        runs = np.unique(examples.runs[numbers], return_inverse=True)[1]
        self.runs, self.folds = runs.max() + 1, torch.as_tensor(runs % FOLDS)
        shared, rows = len(examples.data.grids) == 1, []
        for example in map(one_pass, examples.pieces(numbers)):
            given = {k: _row(v, example, shared) for k, v in example.inputs.items()}
            others = [] if example.time is None else [example.time.double().cpu()]
            others += [] if example.mask is None else [_row(example.mask.double(), example._replace(mask=None), shared)]
            if example.nodes and not shared:
                others.append(outlines.moments(example, example.nodes["places"][:, 0, :, :0]).flatten(1).double().cpu())
            wanted = {k: _row(v, example.on(k), shared) for k, v in example.outputs.items()}
            rows.append((given, wanted, dict(enumerate(others))))
        self.inputs, self.outputs, self.others = (
            {name: torch.cat([row[name] for row in part]) for name in part[0]} for part in zip(*rows, strict=True)
        )
        self.values = self.inputs | self.outputs

    def error(self, logs: Collection[str]) -> float:
        """The mean over the outputs, each with its best kernel, where each fold of the runs is held out in turn."""
        logarithms = {name: _logarithm(self.values[name], name in self.outputs) for name in logs}
        groups = [logarithms[k](v) if k in logs else v for k, v in self.inputs.items()] + list(self.others.values())
        z = torch.cat([(v - v.mean(0)) / ((v - v.mean(0)).norm() + 1e-9 * v.norm() + 1e-300) for v in groups], dim=1)
        products = z @ z.T * (len(z) / len(groups))
        squares = (products.diag() + products.diag()[:, None] - 2 * products).clamp(min=0) / 2
        kernels = [1 + products, *(1 + (1 + products) / (1 + squares / length) for length in LENGTHS)]
        smoothers, errors = [self._held_out(kernel, ridge) for kernel in kernels for ridge in RIDGES], []
        for name, truth in self.outputs.items():
            targets = logarithms[name](truth) if name in logs else truth
            offset = truth.mean() * (truth.mean().abs() > 2 * truth.std())
            sizes = (truth - offset).norm(dim=1) if truth.shape[1] > 1 else truth.std().expand(len(truth))
            sizes = sizes.clamp(min=loss.FLOOR * float(sizes.square().mean().sqrt()) + 1e-300)
            guesses = (targets.mean(0) + each @ (targets - targets.mean(0)) for each in smoothers)
            guesses = (logarithms[name].inverse(each) if name in logs else each for each in guesses)
            errors.append(min(float(((each - truth).norm(dim=1) / sizes).mean()) for each in guesses))
        return float(np.mean(errors))

    def _held_out(self, kernel: Tensor, ridge: float) -> Tensor:
        """The matrix from all the targets to each one's prediction from the other folds."""
        smoother = torch.eye(len(kernel), dtype=kernel.dtype, device="cpu")
        inverse = torch.linalg.inv(kernel + ridge * smoother)
        for rows in (self.folds == fold for fold in range(FOLDS)):
            smoother[rows] -= torch.linalg.solve(inverse[rows][:, rows], inverse[rows])
        return smoother


def _row(values: Tensor, example: Batch, shared: bool) -> Tensor:
    """(example, value): at some of the points that all runs share, or else each run's quantiles."""
    counted, values = example.counted(values), values.double()
    if counted is not None:
        values = torch.where(counted, values, torch.nan)
    values = values.expand(len(example.like), *values.shape[1:]).flatten(1).cpu()
    if values.shape[1] > MOST_POINTS:
        values = values[:, np.random.default_rng(0).choice(values.shape[1], MOST_POINTS, replace=False)]
    if not shared and values.shape[1] > 1:
        values = values.nanquantile(torch.linspace(0, 1, QUANTILES, dtype=values.dtype, device="cpu"), dim=1).T
    return torch.where(values.isnan(), values.nanmean(dim=1, keepdim=True).nan_to_num(), values)


def _lows(job: Job) -> dict[str, float]:
    """Each variable's least value, in the held-out runs too, or at least a negative one."""
    examples, lows = job.examples, dict[str, float]()
    for example in examples.pieces(np.sort(np.concatenate([job.train, job.valid]))):
        for name, values in (*example.inputs.items(), *example.outputs.items()):
            counted = (example.on(name) if name in example.outputs else example).counted(values)
            least = float((values if counted is None else torch.where(counted, values, math.inf)).min())
            lows[name] = min(least, lows.get(name, math.inf))
        if max(lows.values()) < 0:
            break
    return lows


def _even(values: Tensor) -> bool:
    """Whether they fill their range more evenly than their logarithms do."""
    off = [abs((each.mean() - each.min()) / (each.max() - each.min()) - 0.5) for each in (values, values.log())]
    return bool(off[0] < off[1])


def _decades(values: Tensor) -> float:
    if not len(positive := values[values > 0].numpy()):
        return 0.0
    return float(np.diff(np.log10(np.quantile(positive, [0.05, 0.99])))[0])


def _logarithm(values: Tensor, output: bool) -> Logarithm:
    least = float(torch.where(values > 0, values, math.inf).min())
    return Logarithm.spanning(float(values.min()), least, float(values.max()), output)
