"""Everything before the first step: what the model reads, its linear part, and an untrained network."""

import math
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import nn

from fourierop.errors import InputError
from fourierop.mesh.mesh import Mesh
from fourierop.models import network_class
from fourierop.models.fno import FNO
from fourierop.models.network import Network, Seen
from fourierop.schema import Schema
from fourierop.surrogate.encoder import Encoder
from fourierop.surrogate.linear import LinearPart
from fourierop.surrogate.meshes import numbered
from fourierop.surrogate.operator import Operator
from fourierop.surrogate.surrogate import Surrogate
from fourierop.training import formulation, plan, transforms
from fourierop.training.bare import bare
from fourierop.training.collocation import collocated
from fourierop.training.covering import coverage
from fourierop.training.job import Job
from fourierop.training.least_squares import EXACT, Regression, Sample, sample
from fourierop.training.linear_choice import (
    GOOD_ENOUGH,
    LINEAR_HELPS,
    best_linear,
    cross_validated,
    linear_helps,
    skip_network_if_exact,
)

LEAN_BELOW, LEAN_MARGIN = 0.15, 1.15  # a linear part that is good enough to tell, and how much a lean one may lose
QUIET_START = 0.1  # scales the first spectral weights, whose random waves would drown the filters' detail


class Start(NamedTuple):
    """A job with its operator without weights, the ranges that it covers, and the sums for its linear part."""

    job: Job
    plain: Operator
    ranges: dict[str, Any]
    regression: Regression


def initialise(job: Job, model: str | Network, may_skip: bool, asked: transforms.Forms) -> tuple[Surrogate, Job]:
    """The model before its first step, and the job as that model reads it.

    With `may_skip`, it has no network where the linear part is all but exact. `asked` are the user's transforms.
    """
    summary: dict[str, Any] = {}
    _record_split(summary, job)
    forms = transforms.choose(job, asked, summary, lambda: _linear_error(job, model))
    if job.examples.schema.enclosure:
        return _on_meshes(job, model, summary, forms), job
    job, plain, ranges, regression = _leanest(job, model, summary, forms)
    train, valid = regression.train, regression.valid
    linear, error, position = best_linear(job, regression, train)
    _record_extremes(summary, plain)
    examples, recipe, grid = job.examples, job.recipe, job.examples.grid
    if position and examples.schema.fields and recipe.position is None:
        plan.record(summary, "position", True, "A fit that commutes with shifts leaves a pattern that stays put.")
    kind = network_class(model) if isinstance(model, str) else type(model)
    placed = [not grid.scattered and (position or (recipe.position is None and kind.wants_position(a))) for a in grid]
    filters = [float(width) for width in recipe.filters or ()]
    encoder, network = network_for(job, model, replace(plain.encoder, position=placed, filters=filters), train)

    def alone(part: LinearPart) -> Operator:
        return Operator(grid, encoder, plain.decoders, part)

    allowed = network.takes_linear_part and not job.envelope
    if job.equation is not None and any(each.positive for each in plain.decoders.values()):
        allowed = False  # the equation is then not linear in its weights
    if allowed and job.equation is not None:
        worth = error < LINEAR_HELPS if recipe.linear is None else recipe.linear
        obeying = collocated(plain, regression, job.equation, job.valid, position) if worth else None
        if allowed := obeying is not None and (obeying[1] < LINEAR_HELPS or bool(recipe.linear)):
            assert obeying is not None
            linear, error = obeying
    if recipe.linear and not allowed:
        raise InputError("A linear part would break an envelope, the physics or this model's causality. Leave it out.")
    used, reason = (
        linear_helps(job, alone(linear), error, train) if allowed else (False, "It would break a constraint.")
    )
    plan.record(summary, "linear part", used, reason)

    decoders = plain.decoders
    if used or any(decoder.persistent for decoder in decoders.values()):
        left = valid.targets - linear(valid.fields, valid.units, grid) if used else valid.targets
        gains = {k: float(v.square().mean().sqrt()) + 1e-12 for k, v in plain.split(left * valid.kept).items()}
        least = 0.0 if job.equation is None else error
        decoders = {name: replace(decoder, gain=max(gains[name], least)) for name, decoder in decoders.items()}
        if isinstance(model, str):
            nn.init.zeros_(network.output.weight)
            nn.init.zeros_(network.output.bias)
    baselines = {"mean": alone(regression.mean()), "linear": alone(linear)}
    rivals = [] if not allowed or recipe.linear is False else ["linear"] if job.equation else ["mean", "linear"]
    summary |= {"linear_error": error, "linear_used": used, "position": position, "model": network.kind}
    summary["linear_cross_validated"] = cross_validated(job, regression, linear)
    covered = coverage(plain, examples, job.train, job.valid, ranges)
    data = examples.data
    mask = torch.tensor(data.mask_of(np.zeros(1, int))) if data.mask is not None and data.mask.shape[0] == 1 else None
    operator = Operator(grid, encoder, decoders, linear if used else None, network)
    surrogate = Surrogate(operator, covered, baselines, summary | {"rivals": rivals}, data.reading, mask)
    if may_skip and used and error < GOOD_ENOUGH:
        skip_network_if_exact(surrogate, job, regression)
    return surrogate, job


def _linear_error(job: Job, model: str | Network) -> float:
    """Of a quick linear fit without any transform, where there is one."""
    if not job.examples.schema.enclosure:
        with suppress(InputError):  # which `_leanest` meets again, and can mend or report
            return _start(job, job.examples.schema, model, {}).regression.rough_error()
    return math.inf


def _on_meshes(job: Job, model: str | Network, summary: dict[str, Any], forms: transforms.Forms) -> Surrogate:
    examples, data = job.examples, job.examples.data
    plain, ranges = bare(job, model, forms)
    _record_extremes(summary, plain)
    seen = sample(plain, examples, job.train, 64)
    encoder, network = network_for(job, model, plain.encoder, seen)
    decoders = dict(plain.decoders)
    for name, left in plain.split(seen.targets).items():
        if decoders[name].persistent:
            decoders[name] = replace(decoders[name], gain=float(left.square().mean().sqrt()) + 1e-12)
    summary |= {"linear_error": None, "linear_used": False, "position": True, "model": network.kind}
    covered = coverage(plain, examples, job.train, job.valid, ranges)
    shared = data.grid if len(data.grids) == 1 and isinstance(data.grid, Mesh) else None
    operator = Operator(plain.grid, encoder, decoders, None, network)
    return Surrogate(operator, covered, {"mean": plain}, summary, data.reading, mesh=shared)


def _start(job: Job, schema: Schema, model: str | Network, forms: transforms.Forms) -> Start:
    job = replace(job, examples=job.examples.reading(schema)) if schema != job.examples.schema else job
    plain, ranges = bare(job, model, forms)
    train, valid = sample(plain, job.examples, job.train, 4096), sample(plain, job.examples, job.valid, 128)
    powers = [2.0] if job.from_rest else [0.5, 1.0] if schema.time and plain.encoder.spans[0].low == 0 else [1.0]
    return Start(job, plain, ranges, Regression(job.examples, train, valid, powers))


def _leanest(job: Job, model: str | Network, summary: dict[str, Any], forms: transforms.Forms) -> Start:
    """A schedule's present value and a causal model's clock are each left out if a good linear fit can do without."""
    options = [
        ("implicit forcing", job.recipe.implicit, formulation.explicit, "a schedule's value at the predicted frame"),
        ("clock", job.recipe.clock, formulation.clockless, "the time"),
    ]
    schema = job.examples.schema
    for _, wanted, without, _ in options:
        schema = without(schema) if wanted is False else schema
    try:
        start = _start(job, schema, model, forms)
    except InputError:  # a wall may follow a schedule's earlier value
        if job.recipe.implicit or not formulation.is_implicit(schema):
            raise
        start = _start(job, formulation.explicit(schema), model, forms)
    for name, wanted, without, what in options:
        if wanted is None and (leaner := without(start.plain.schema)) != start.plain.schema:
            with suppress(InputError):
                lean = _start(job, leaner, model, forms)
                rich, poor = start.regression.rough_error(), lean.regression.rough_error()
                needed = poor > min(LEAN_BELOW, LEAN_MARGIN * rich + EXACT)
                reason = f"A linear fit misses by {rich:.2g} with {what}, and by {poor:.2g} without."
                reason += " That is too poor to tell, so it stays." * (min(rich, poor) > LEAN_BELOW)
                plan.record(summary, name, needed, reason)
                start = start if needed else lean
    return start


def _record_extremes(summary: dict[str, Any], plain: Operator) -> None:
    for name, decoder in plain.decoders.items():
        if decoder.extreme:
            which = f"the {'greatest' if decoder.extreme[1] > 0 else 'least'} value of {decoder.extreme[0]}"
            plan.record(summary, f"output {name}", which, "It equals that in the runs, and is read from the field.")


def _record_split(summary: dict[str, Any], job: Job) -> None:
    examples = job.examples
    runs, held = (len(np.unique(each)) for each in (examples.runs, examples.runs[job.valid]))
    if not examples.kinship.groups.any():
        plan.record(summary, "validation", "the end of the run", "The data is one run, or pieces of one.")
        return
    asked = "on whole rollouts" if examples.schema.history else "with all their times" * examples.schema.time
    reason = f"They are held out{asked and ', and judged ' + asked}."
    if runs < examples.data.samples:
        reason += f" The {examples.data.samples} samples are copies, pieces or variants of {runs} runs."
    plan.record(summary, "validation", f"{held} of {runs} runs", reason)


def network_for(job: Job, model: str | Network, encoder: Encoder, train: Sample) -> tuple[Encoder, Network]:
    recipe, box = job.recipe, encoder.schema.enclosure
    grid = numbered(job.examples.grid.size) if box else job.examples.grid
    scalars, outputs = encoder.scalars * encoder.gates, encoder.schema.out_channels
    if isinstance(model, str):
        size = {"modes": recipe.modes, "width": recipe.width, "depth": recipe.depth, "basis": recipe.basis}
        names = encoder.names
        if box:  # the places come before the two measures
            names += [""] * (encoder.field_channels - len(names) - len(box.low) - 2) + ["xyz"] * len(box.low)
            size["modes"] = (
                tuple(np.resize(recipe.modes or 1, len(box.low)).tolist()) if model == "mesh" else recipe.modes
            )
        seen = Seen(names, encoder.schema.mask or bool(box), train.fields, train.targets)
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(job.seed)
            model = network_class(model).sized(grid, encoder.channels(grid), outputs, scalars, seen, **size)
        if encoder.filters and isinstance(model, FNO):
            for weight in model.spectral.parameters():
                weight.detach().mul_(QUIET_START)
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
