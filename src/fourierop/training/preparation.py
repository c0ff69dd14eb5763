"""Everything before the first step: normalisers, constraints, the linear part and an untrained network."""

import copy
import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import nn

from fourierop.errors import InputError
from fourierop.models import network_class
from fourierop.models.network import Network, Seen
from fourierop.surrogate.decoder import Decoder
from fourierop.surrogate.encoder import Encoder, Span
from fourierop.surrogate.linear import LinearPart
from fourierop.surrogate.operator import Operator
from fourierop.surrogate.scale import Scale
from fourierop.surrogate.surrogate import Surrogate
from fourierop.training import plan
from fourierop.training.collocation import collocated
from fourierop.training.covering import coverage
from fourierop.training.equation import Equation
from fourierop.training.examples import Examples
from fourierop.training.judgement import FEW_RUNS, report
from fourierop.training.least_squares import EXACT, Regression, Sample, sample
from fourierop.training.levels import distinct, scalar_values
from fourierop.training.position import depends_on_position
from fourierop.training.promises import kept_walls
from fourierop.training.recipe import Recipe, Stepping
from fourierop.training.survey import survey
from fourierop.training.validation import Validation, Verdict

LINEAR_HELPS = 0.03  # the validation error below which a network gains from a linear part
MEMORISED = 0.03  # of that: a training error below it leaves a network nothing to learn from
GOOD_ENOUGH = 1e-4  # a linear part's error, below which minutes of training gain nothing that matters
FOLDS, CROSS_VALIDATE_BELOW = 5, 100  # runs
COSINES = 12


@dataclass(frozen=True)
class Job:
    """What to learn, and how. The recipe and the stepping are complete."""

    examples: Examples
    train: np.ndarray
    valid: np.ndarray
    recipe: Recipe
    stepping: Stepping | None
    equation: Equation | None
    envelope: Mapping[str, str]
    from_rest: bool
    seed: int


def prepare(job: Job, model: str | Network, may_skip: bool) -> Surrogate:
    """The model before its first step. With `may_skip`, it has no network where the linear part is all but exact."""
    examples, recipe, grid = job.examples, job.recipe, job.examples.grid
    plain, ranges = bare(job, model)
    summary: dict[str, Any] = {}
    _record_split(summary, job)
    train, valid = sample(plain, examples, job.train, 4096), sample(plain, examples, job.valid, 128)
    starts_at_zero = examples.signature.time and plain.encoder.spans[0].low == 0
    regression = Regression(examples, train, valid, [2.0] if job.from_rest else [0.5, 1.0] if starts_at_zero else [1.0])
    linear, error, position = _best_linear(job, regression, train, summary)
    kind = network_class(model) if isinstance(model, str) else type(model)
    placed = [not grid.scattered and (position or (recipe.position is None and kind.wants_position(a))) for a in grid]
    encoder, network = _network(job, model, replace(plain.encoder, position=placed), train)

    def alone(part: LinearPart) -> Operator:
        return Operator(grid, encoder, plain.decoders, part)

    allowed = network.takes_linear_part and not job.envelope
    if allowed and job.equation is not None:
        worth = error < LINEAR_HELPS if recipe.linear is None else recipe.linear
        obeying = collocated(plain, regression, job.equation, job.valid, position) if worth else None
        if allowed := obeying is not None and (obeying[1] < LINEAR_HELPS or bool(recipe.linear)):
            assert obeying is not None
            linear, error = obeying
    if recipe.linear and not allowed:
        raise InputError("A linear part would break an envelope, the physics or this model's promises. Leave it out.")
    used, reason = (
        _linear_helps(job, alone(linear), error, train) if allowed else (False, "It would break a constraint.")
    )
    plan.record(summary, "linear part", used, reason)

    decoders = plain.decoders
    if used or any(decoder.persistent for decoder in decoders.values()):
        left = valid.targets - linear(valid.fields, valid.units, grid) if used else valid.targets
        gain = float((left * valid.kept).square().mean().sqrt()) + 1e-12
        gain = gain if job.equation is None else max(gain, error)
        decoders = {name: replace(decoder, gain=gain) for name, decoder in decoders.items()}
        if isinstance(model, str):
            nn.init.zeros_(network.output.weight)
            nn.init.zeros_(network.output.bias)
    baselines = {"mean": alone(regression.mean()), "linear": alone(linear)}
    rivals = [] if not allowed or recipe.linear is False else ["linear"] if job.equation else ["mean", "linear"]
    summary |= {"linear_error": error, "linear_used": used, "position": position, "model": network.kind}
    covered = coverage(plain, examples, job.train, job.valid, ranges)
    data = examples.data
    mask = torch.tensor(data.mask_of(np.zeros(1, int))) if data.mask is not None and data.mask.shape[0] == 1 else None
    operator = Operator(grid, encoder, decoders, linear if used else None, network)
    surrogate = Surrogate(operator, covered, baselines, summary | {"rivals": rivals}, data.reading, mask)
    if may_skip and used and error < GOOD_ENOUGH:
        _skip_network_if_exact(surrogate, job, regression)
    return surrogate


def _record_split(summary: dict[str, Any], job: Job) -> None:
    examples = job.examples
    runs, held = (len(np.unique(each)) for each in (examples.runs, examples.runs[job.valid]))
    if not examples.kinship.groups.any():
        plan.record(summary, "validation", "the end of the run", "The data is one run, or pieces of one.")
        return
    asked = "on whole rollouts" if examples.signature.history else "with all their times" * examples.signature.time
    reason = f"They are held out{asked and ', and judged ' + asked}."
    if runs < examples.data.samples:
        reason += f" The {examples.data.samples} samples are copies, pieces or variants of {runs} runs."
    plan.record(summary, "validation", f"{held} of {runs} runs", reason)


def _best_linear(
    job: Job, regression: Regression, train: Sample, summary: dict[str, Any]
) -> tuple[LinearPart, float, bool]:
    """The linear part, its error, and whether the problem depends on where a point is."""
    examples, grid = job.examples, job.examples.grid
    position = bool(job.recipe.position) or not examples.signature.inputs
    linear, error = regression.best(position)
    if error > EXACT and regression.allow_for_noise(linear):
        linear, error = regression.best(position)
    if job.recipe.position is None and not position and error > EXACT and any(axis.periodic for axis in grid):
        few = train.rows(slice(1024))
        residuals = few.targets - linear(few.fields, few.units, grid)
        if position := depends_on_position(grid, residuals * few.kept, examples.runs[job.train[: len(residuals)]]):
            linear, error = regression.best(position)
            plan.record(summary, "position", True, "A fit that commutes with shifts leaves a pattern that stays put.")
    return linear, error, position


def _linear_helps(job: Job, operator: Operator, error: float, train: Sample) -> tuple[bool, str]:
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


def _skip_network_if_exact(surrogate: Surrogate, job: Job, regression: Regression) -> None:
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


def bare(job: Job, model: str | Network) -> tuple[Operator, dict]:
    """An operator with its normalisers and constraints but no weights, and the ranges that training covers."""
    examples, recipe = job.examples, job.recipe
    data, signature, grid = examples.data, examples.signature, examples.grid
    conserved = job.stepping.conserve if job.stepping else ()
    held = kept_walls(examples, job.train, job.envelope, conserved)
    inputs, outputs = survey(examples, job.train)
    cases = job.equation and job.equation.physics.cases
    params = {name: np.append(values, cases.params[name] if cases else []) for name, values in data.params.items()}
    ranges = {
        "input": {name: [moments.low, moments.high] for name, moments in inputs.items()},
        "parameter": {name: [float(values.min()), float(values.max())] for name, values in params.items()},
        "time": {"time": _time_range(job)} if signature.time else {},
    }
    if (job.from_rest or recipe.cosines) and (not signature.time or signature.history):
        raise InputError("from_rest and cosines describe a time input, and this data set has none.")
    if job.from_rest and recipe.cosines == 0:
        raise InputError("from_rest works through cosine features, so cosines cannot be 0.")

    spans = [Span(0.0 if job.from_rest or 0 <= lo <= 0.2 * hi else lo, hi) for lo, hi in ranges["time"].values()]
    spans += [Span.of_parameter(low, high) for low, high in ranges["parameter"].values()]
    # An envelope promises zeros, which an offset would move.
    own = {k: m.scale(math.inf if k in job.envelope and not held[k] else 2) for k, m in outputs.items()}
    scales = {name: moments.scale(0.5) for name, moments in inputs.items()}
    if not recipe.normalise:
        own, scales = ({k: Scale([0] * len(s.size), [1] * len(s.size)) for k, s in d.items()} for d in (own, scales))  # type: ignore[arg-type]
    lifted = {name: own[name] for name in own if any(isinstance(wall.value, str) for wall in held[name])}
    gates = bool(model.scalars) if isinstance(model, Network) else recipe.scalars == "gates"
    cosines = recipe.cosines or COSINES * job.from_rest
    # A quarter period, since the cosines also stand still at half of it.
    period = recipe.period or (4 * (spans[0].high or 1.0) if cosines else 1.0)
    encoder = Encoder(signature, scales, spans, lifted, [False] * grid.ndim, gates, cosines, period)
    if signature.time and job.equation is None:  # time features finer than the frames would be free between them
        first = np.diff(spans[0].unit(torch.tensor(distinct(scalar_values(examples, job.train)["time"])[:2])).numpy())
        encoder = replace(encoder, early=min(0.2, float(first.max(initial=encoder.early))))
    decoders = {
        name: Decoder(own[name], held[name], job.envelope.get(name), conserved=name in conserved) for name in own
    }
    if signature.history:
        example = next(examples.pieces(job.train[:256]))
        for name, decoder in decoders.items():
            truth, latest = example.truth[name][:, -1], signature.latest(name, example.query.inputs[name])
            change = (truth - latest) / decoder.scale.sizes(truth)
            change = (change if example.query.mask is None else change[example.query.mask]).square().mean().sqrt()
            decoders[name] = replace(decoder, persistent=bool(change < 0.5) and name not in job.envelope)
    return Operator(grid, encoder, decoders).to(examples.device), ranges


def _time_range(job: Job) -> list[float]:
    times = job.examples.data.time
    assert times is not None
    if job.stepping:
        return [float(np.diff(times).min()), float(np.diff(times).max() * job.stepping.strides)]
    ends = [times.min(), times.max(), *(job.equation.times or () if job.equation else ())]
    return [float(min(ends)), float(max(ends))]


def _network(job: Job, model: str | Network, encoder: Encoder, train: Sample) -> tuple[Encoder, Network]:
    grid, recipe = job.examples.grid, job.recipe
    scalars, outputs = encoder.scalars * encoder.gates, encoder.signature.out_channels
    if isinstance(model, str):
        size = {"modes": recipe.modes, "width": recipe.width, "depth": recipe.depth, "basis": recipe.basis}
        signature = encoder.signature
        names = [name for name, n in signature.inputs.items() for _ in range(signature.frames(name) * max(1, n))]
        seen = Seen(names, signature.mask, train.fields, train.targets)
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(job.seed)
            model = network_class(model).sized(grid, encoder.channels(grid), outputs, scalars, seen, **size)
    unplaced = replace(encoder, position=[False] * grid.ndim)
    encoder = unplaced if model.in_channels == unplaced.channels(grid) else encoder
    wanted = (encoder.channels(grid), outputs, scalars, [(a.start, a.stop, a.boundary) for a in grid])
    if (
        model.in_channels,
        model.out_channels,
        model.scalars,
        [(a.start, a.stop, a.boundary) for a in model.grid],
    ) != wanted:
        raise InputError(
            f"This data needs a network on its grid with in_channels={wanted[0]} ({encoder.field_channels} of fields; "
            f"the rest of position, time and parameters), out_channels={outputs} and scalars={scalars}."
        )
    model.require_trainable(grid)
    return encoder, model
