"""An operator without weights: its normalisers, its ranges and its constraints."""

import itertools
import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from fourierop.errors import InputError
from fourierop.models.network import Network
from fourierop.physics import norms
from fourierop.surrogate.decoder import Decoder, extreme
from fourierop.surrogate.encoder import Encoder, Span
from fourierop.surrogate.meshes import numbered
from fourierop.surrogate.operator import Operator
from fourierop.surrogate.scale import Scale
from fourierop.training.constraints import kept_walls
from fourierop.training.job import Job
from fourierop.training.levels import distinct, scalar_values
from fourierop.training.survey import Moments, survey

COSINES = 12
SAME = 1e-3  # of a number's scatter: the rounding of a table


def bare(job: Job, model: str | Network, forms: Mapping[str, str] = {}) -> tuple[Operator, dict[str, Any]]:
    """An operator with its normalisers and constraints but no weights, and the ranges that training covers.

    `forms` holds the variables' transforms.
    """
    examples, recipe = job.examples, job.recipe
    schema, grid = examples.schema, examples.grid
    conserved = job.stepping.conserve if job.stepping else ()
    held = kept_walls(examples, job.train, job.envelope, conserved)
    inputs, outputs = survey(examples, job.train)
    ranges = ranges_of(job, inputs)
    if (job.from_rest or recipe.cosines) and (not schema.time or schema.history or schema.memory):
        raise InputError("from_rest and cosines describe a time input, and this data set has none.")
    if job.from_rest and recipe.cosines == 0:
        raise InputError("from_rest works through cosine features, so cosines cannot be 0.")

    spans = [Span(0.0 if job.from_rest or 0 <= lo <= 0.2 * hi else lo, hi) for lo, hi in ranges["time"].values()]
    spans += [Span(lo, hi, forms.get(k) == "log" and 0 < lo < hi) for k, (lo, hi) in ranges["parameter"].items()]
    own = {}
    for name, variable in schema.outputs.items():
        zeros = name in job.envelope and not held[name]  # which an offset would move
        own[name] = outputs[name].scale(variable, math.inf if zeros else 2 if variable.support.ndim else 0)
    scales = {name: moments.scale(schema.inputs[name], 0.5) for name, moments in inputs.items()}
    if not recipe.normalise:
        own, scales = ({k: Scale([0] * len(s.size), [1] * len(s.size)) for k, s in d.items()} for d in (own, scales))  # type: ignore[arg-type]
    logged = _logged(job, [name for name in inputs | outputs if forms.get(name) == "log"], inputs, outputs)
    scales = {name: logged.get(name, scale) for name, scale in scales.items()}
    lifted = {name: own[name] for name in own if any(isinstance(wall.value, str) for wall in held[name])}
    gates = bool(model.scalars) if isinstance(model, Network) else recipe.scalars == "gates" or bool(schema.enclosure)
    cosines = recipe.cosines or COSINES * job.from_rest
    # A quarter period, since the cosines also stand still at half of it.
    period = recipe.period or (4 * (spans[0].high or 1.0) if cosines else 1.0)
    encoder = Encoder(schema, scales, spans, lifted, [False] * grid.ndim, gates, cosines, period)
    if schema.time and job.equation is None:  # time features finer than the frames would be free between them
        first = np.diff(spans[0].unit(torch.tensor(distinct(scalar_values(examples, job.train)["time"])[:2])).numpy())
        encoder = replace(encoder, early=min(0.2, float(first.max(initial=encoder.early))))
    decoders = {
        name: Decoder(own[name], held[name], job.envelope.get(name), conserved=name in conserved) for name in own
    }
    for name in (name for name in own if forms.get(name, "none") != "none"):
        decoders[name] = replace(decoders[name], positive=True, logged=logged.get(name))
    for name, found in _extremes(job).items():
        decoders[name] = replace(decoders[name], extreme=found)
    for name in schema.states:
        example, decoder = next(examples.pieces(job.train[:256])), decoders[name]
        after, before = (decoder.working.standardised(each[name][:, -1:]) for each in (example.outputs, example.inputs))
        change = norms.rms(after - before, example.on(name)).square().mean().sqrt()
        decoders[name] = replace(decoder, persistent=bool(change < 0.5) and name not in job.envelope)
    return Operator(numbered(grid.size) if schema.enclosure else grid, encoder, decoders).to(examples.device), ranges


def _logged(job: Job, names: list[str], inputs: dict[str, Moments], outputs: dict[str, Moments]) -> dict[str, Scale]:
    """The scales of these fields' logarithms. A state has one, as an input and as an output."""
    logarithms = {name: (inputs | outputs)[name].logarithm(name in outputs) for name in names}
    inputs, outputs = survey(job.examples, job.train, logarithms) if names else ({}, {})
    variables = job.examples.schema.inputs | job.examples.schema.outputs
    return {k: replace((inputs | outputs)[k].scale(variables[k], 0), logarithm=each) for k, each in logarithms.items()}


def ranges_of(job: Job, inputs: Mapping[str, Moments]) -> dict[str, Any]:
    data, schema = job.examples.data, job.examples.schema
    cases = job.equation and job.equation.physics.cases
    params = {name: np.append(values, cases.params[name] if cases else []) for name, values in data.params.items()}
    return {
        "input": {name: [moments.low, moments.high] for name, moments in inputs.items()},
        "parameter": {name: [float(values.min()), float(values.max())] for name, values in params.items()},
        "time": {"time": _time_range(job)} if schema.time else {},
    }


def _extremes(job: Job) -> dict[str, tuple[str, int]]:
    """The numbers that equal a field's greatest or least value in every run. Read from it, the two never disagree."""
    outputs, found = job.examples.schema.outputs, {}
    plain = {name: each for name, each in outputs.items() if each.channels == 1}
    numbers = [name for name, each in plain.items() if not each.support.ndim]
    pieces = list(job.examples.pieces(job.train[:128])) if numbers else []
    for name, field, sign in itertools.product(numbers, [k for k in plain if k not in numbers], (1, -1)):
        values = torch.cat([each.outputs[name].flatten() for each in pieces]).double()
        misses = torch.cat([extreme(each, field, sign).flatten() for each in pieces]) - values
        if len(values) > 3 and misses.abs().max() < SAME * values.std():
            found[name] = field, sign
    return found


def _time_range(job: Job) -> list[float]:
    times = job.examples.data.time
    assert times is not None
    if job.examples.schema.memory:
        return [0.0, float(np.ptp(times, axis=1).max())]
    if job.stepping:
        return [float(np.diff(times).min()), float(np.diff(times).max() * job.stepping.strides)]
    ends = [times.min(), times.max(), *(job.equation.times or () if job.equation else ())]
    return [float(min(ends)), float(max(ends))]
