"""Going on from a trained model: what stands in for `initialise`, and what is settled after training."""

import copy
from collections.abc import Mapping
from dataclasses import asdict, replace
from typing import Any

import numpy as np
import torch
from torch import nn

from fourierop.data.dataset import Dataset
from fourierop.errors import InputError
from fourierop.models import NETWORKS, network_class
from fourierop.models.network import Network
from fourierop.surrogate.linear import LinearPart
from fourierop.surrogate.loader import require_fit
from fourierop.surrogate.operator import Operator
from fourierop.surrogate.surrogate import Fold, Surrogate
from fourierop.text import plain
from fourierop.training import blend, loss, plan, provenance
from fourierop.training.bare import ranges_of
from fourierop.training.constraints import require_kept
from fourierop.training.covering import coverage, united
from fourierop.training.initialisation import network_for
from fourierop.training.job import Job
from fourierop.training.judgement import judge
from fourierop.training.kriging import Kriging, with_process
from fourierop.training.least_squares import Regression, Sample, sample, sample_of
from fourierop.training.levels import TOLERATED, error_across, scalar_values
from fourierop.training.linear_choice import GOOD_ENOUGH, LINEAR_HELPS
from fourierop.training.recipe import Recipe, Stepping
from fourierop.training.rehearsal import Rehearsal, familiar
from fourierop.training.survey import survey
from fourierop.training.validation import Validation

SLOWER = 0.5  # the default learning rate, relative to a first training's: see benchmarks/finetuning.py
SLOWER_IN_FOCUS = 0.1  # a few runs ask for a local change
REGAIN = 3.0  # how far what is left to learn may exceed a decoder's gain
AS_GOOD = 1.5  # the factor by which a Gaussian process on more runs may seem worse, on the few that are held out
GAP = 0.05  # of a scalar's whole range, between the old values and the new
BUILT_IN = ["modes", "width", "depth", "basis", "normalise", "position", "linear", "scalars", "cosines", "period"]
BUILT_IN += ["filters", "implicit", "clock", "history", "ahead", "strides", "conserve", "gaussian_process"]


def kind_of(old: Surrogate) -> str | Network:
    """Its network, or the kind that it would get."""
    kind = old.summary.get("model")
    return old.operator.network or (kind if kind in NETWORKS else "fno")


def inherited(
    old: Surrogate,
    data: Dataset,
    recipe: Recipe | None,
    stepping: Stepping | None,
    envelope: str | Mapping[str, str] | None,
    from_rest: bool,
) -> tuple[Recipe, Stepping | None, dict[str, str], bool]:
    """These arguments of `fit`, with what is built into the model. Refuses data and wishes that do not fit it."""
    schema, summary = old.schema, old.summary
    require_fit(schema, old.grid, data)
    if schema.mask != (data.mask is not None):
        raise InputError(f"These runs, {data}, must have a mask if and only if the model's training runs had one.")
    if old.operator.process is not None and old.mesh is not None and data.grids != (old.mesh,):
        raise InputError("This model holds for its training mesh only, and these runs have others. Train anew.")
    timed = data.time is not None and not (schema.time or schema.history or schema.forcing) and np.ptp(data.time) > 0
    if unread := [name for name in data.schema.inputs if name not in schema.inputs] + ["time"] * bool(timed):
        raise InputError(f"The model has no input {unread[0]!r}, and cannot gain one. Leave it out, or train anew.")
    own = {name: each.envelope for name, each in old.operator.decoders.items() if each.envelope is not None}
    asked = dict.fromkeys(own or schema.outputs, envelope) if isinstance(envelope, str) else envelope or own
    if asked != own or from_rest > summary["constraints"]["from_rest"] or (stepping and not schema.history):
        raise InputError("Fine-tuning keeps a model's envelope, from_rest and time stepping. Leave those out.")
    manner = {name: summary["recipe"][name] for name in ("loss", "optimiser")}
    recipe = Recipe(**_kept(recipe or Recipe(**manner), summary["recipe"]))
    if schema.history:
        stepping = Stepping(**_kept(stepping or Stepping(**summary["stepping"]), summary["stepping"]))
    return recipe, stepping, own, summary["constraints"]["from_rest"]


def _kept(given: Recipe | Stepping, earlier: Mapping[str, Any]) -> dict[str, Any]:
    asked, usual = asdict(given), asdict(type(given)())
    built = {name: earlier.get(name, usual[name]) for name in BUILT_IN if name in asked}
    for name, value in built.items():
        if asked[name] != usual[name] and set(np.ravel(plain(asked[name]))) != set(np.ravel(plain(value))):
            raise InputError(f"Fine-tuning keeps the model's {name}, {value}. Leave that out, or train anew.")
    return asked | built


def gentler(asked: Recipe, completed: Recipe, same_grid: bool, focused: bool) -> Recipe:
    """A lower rate. A coarse grid would hide what another resolution, or a few runs in focus, are given for."""
    rate = asked.learning_rate or (SLOWER_IN_FOCUS if focused else SLOWER) * (completed.learning_rate or 0.0)
    return replace(
        completed, learning_rate=rate, coarse=same_grid and not focused if asked.coarse is None else asked.coarse
    )


def rehearsal_for(old: Surrogate, job: Job) -> Rehearsal | None:
    """None where the old runs, and any equation, are there to speak for themselves, or where none can be made up."""
    equation_lost = old.summary["constraints"]["physics"] and job.equation is None
    if provenance.holds_all(old.summary, job.examples) and not equation_lost:
        return None
    known = familiar(old, job.examples, job.train) if old.schema.enclosure else job.train
    return Rehearsal(old, job.examples, known, job.seed) if len(known) else None


def chooses_anew(old: Surrogate, job: Job) -> bool:
    """Whether a Gaussian process is weighed against the network as in a first training.

    That takes all the old runs, and held-out ones that the network never saw.
    """
    fair = not (np.isin(job.valid, job.train).any() or job.equation or old.summary["constraints"]["physics"])
    return fair and provenance.holds_all(old.summary, job.examples)


def start(old: Surrogate, job: Job) -> Surrogate:
    """A copy that answers as the old model does, or better where a new linear part does, and that can learn."""
    examples, summary = job.examples, _summary(old, job)
    operator = copy.deepcopy(old.operator).to(examples.device)
    require_kept(examples, job.train, operator.decoders)
    quick = Validation(examples, job.valid, quick=True)
    summary["fine_tuning"] = {"error_before": quick(operator).error}
    afresh = operator.process is not None and chooses_anew(old, job)
    if afresh:  # it comes back after the training, as it would leave the network nothing to learn from the old runs
        operator.process = None
        if not old.operator.uses_network:  # it has seen the runs that are held out now
            summary["fine_tuning"]["error_before"] = old.summary["validation_error"]

    bare = Operator(operator.grid, operator.encoder, operator.decoders).to(examples.device)
    covered = coverage(bare, examples, job.train, job.valid, ranges_of(job, survey(examples, job.train)[0]))
    if not _forgets(old, job):
        covered = united(old.coverage, covered, job.rehearsal is None)
    reading = examples.data.reading or old.reading
    if old.schema.enclosure:
        summary |= {"linear_error": None, "linear_used": False}
        if afresh and operator.network is None:
            seen = sample(bare, examples, job.train, 64)
            operator.network = _silenced(network_for(job, old.summary["model"], bare.encoder, seen)[1])
        mesh = old.mesh if examples.data.grids == (old.mesh,) else None
        return Surrogate(_regained(operator, job), covered, copy.deepcopy(old.baselines), summary, reading, mesh=mesh)
    regression, window = _regression(old, bare, job)
    part, error = regression.best(summary["position"])

    def beside(part: LinearPart, network: Network | None = None) -> Operator:
        own = part.settings | {"window": window, "regridded": part.settings["regridded"] and part.grid == old.grid}
        linear = LinearPart(old.grid, **own)  # type: ignore[arg-type]
        linear.weight.copy_(part.weight)
        return Operator(old.grid, operator.encoder, operator.decoders, linear, network).to(examples.device)

    baselines = {"mean": beside(regression.mean()), "linear": beside(part)}
    helps = operator.linear is not None or (afresh and not operator.uses_network)
    helps = helps and bool(error < LINEAR_HELPS or job.recipe.linear)  # a poor one hinders a network
    if helps and not (old.summary["constraints"]["physics"] or job.equation):
        choices = [operator, beside(part, operator.network and _silenced(operator.network))]
        if operator.network is not None:
            rest = _samples(Operator(old.grid, operator.encoder, operator.decoders, None, operator.network), job)
            choices.append(beside(regression.refit(part, _within(window, rest)), operator.network))
        scores = [_score(each, job, quick) for each in choices]
        operator = choices[best := int(np.argmin(scores))]
        reason = f"The error is {scores[0]:.2g} with the old one, and {min(scores[1:]):.2g} with a new one."
        plan.record(summary, "linear part", "fitted anew" if best else "kept", reason)
    if operator.network is None and operator.process is not None and not job.equation:
        left = Validation(examples, job.valid)(_refitted(operator, job)[0]).error
        enough = left < max(GOOD_ENOUGH, AS_GOOD * old.summary["validation_error"])
        operator.network = None if enough else _new_network(old, job)
        plan.record(summary, "network", not enough, f"The Gaussian process alone misses by {left:.2g}.")
    elif operator.network is None:
        left = max(_score(operator, job, Validation(examples, each)) for each in (job.valid, job.train))
        operator.network = _new_network(old, job) if left >= GOOD_ENOUGH or job.equation else None
        plan.record(summary, "network", operator.network is not None, f"The linear part alone misses by {left:.2g}.")
    operator = _regained(operator.to(examples.device), job)

    # A baseline may replace the network only where validation speaks for all that the model must do.
    rivals = [] if job.rehearsal or len(job.focus) or operator.network is None else old.summary.get("rivals", [])
    summary |= {"linear_error": error, "linear_used": operator.linear is not None, "rivals": rivals}
    return Surrogate(operator, covered, baselines, summary, reading, _mask(old, job))


def _forgets(old: Surrogate, job: Job) -> bool:
    return job.rehearsal is None and not provenance.holds_all(old.summary, job.examples)


def _summary(old: Surrogate, job: Job) -> dict[str, Any]:
    """Nothing that was measured on the old weights is carried over."""
    summary: dict[str, Any] = {"position": bool(old.summary.get("position"))}
    runs, held = (len(np.unique(each)) for each in (job.examples.runs, job.examples.runs[job.valid]))
    if np.isin(job.valid, job.train).any():
        reason = "No run is left that the model never saw, so the earlier error is reported unless theirs is larger."
    elif provenance.runs_of(old.summary)["traced"]:
        reason = "The old model was never trained on what is held out."
    else:
        reason = (
            "A version 1 model does not list its runs, so it cannot be known whether it was trained on these. If it "
            "was, the error is understated."
        )
    plan.record(summary, "validation", f"{held} of {runs} runs", reason)
    if old.summary["constraints"]["physics"] and job.equation is None:
        plan.record(
            summary, "physics", False, "A model holds no equation. Give it again to enforce it on the new runs."
        )
    if old.bands is not None:
        plan.record(
            summary, "bands", "removed", "They held for the old weights. Fine-tune with uncertainty for new ones."
        )
    return summary


def _mask(old: Surrogate, job: Job) -> torch.Tensor | None:
    """It stands in for a missing one only while all runs on the model's grid have shared it."""
    data = job.examples.data
    runs = np.flatnonzero([data.grids[each] == old.grid for each in data.grid_of])
    if old.mask is None or not len(runs):
        return old.mask
    shared = data.mask is not None and data.mask.shape[0] == 1
    return old.mask if shared and np.array_equal(np.asarray(data.mask_of(runs[:1])), old.mask.cpu()) else None


def _samples(operator: Operator, job: Job) -> Sample:
    """What the operator leaves of the training runs, and of as many rehearsed cases."""
    examples = job.examples
    parts = [sample(operator.to(examples.device), examples, job.train, 4096)]
    if job.rehearsal:
        rehearsed = sample_of(operator, job.rehearsal.cases, examples.grid)
        parts.append(rehearsed.rows(slice(max(256, len(parts[0].sizes)))))
    return Sample(*map(torch.cat, zip(*parts, strict=True)))


def _regression(old: Surrogate, bare: Operator, job: Job) -> tuple[Regression, list[list[float]]]:
    """With the window of the scalars that it covers, as the network must keep the old spans."""
    train, valid = _samples(bare, job), sample(bare, job.examples, job.valid, 128)
    if job.rehearsal:
        rehearsed = sample_of(bare, job.rehearsal.tests, job.examples.grid).rows(slice(len(valid.sizes)))
        valid = Sample(*map(torch.cat, zip(valid, rehearsed, strict=True)))
    units = torch.cat([train.units, valid.units])
    window = [[min(0.0, float(column.min())), max(1.0, float(column.max()))] for column in units.T]
    from_zero = old.schema.time and bare.encoder.spans[0].low == 0 == window[0][0]
    powers = [2.0] if job.from_rest else [0.5, 1.0] if from_zero else [1.0]
    return Regression(job.examples, _within(window, train), _within(window, valid), powers), window


def _within(window: list[list[float]], data: Sample) -> Sample:
    low, high = torch.tensor(window, dtype=torch.float64).reshape(-1, 2).T
    return data._replace(units=(data.units - low) / (high - low))


def _score(operator: Operator, job: Job, validation: Validation) -> float:
    focus = Validation(job.examples, job.focus, quick=True)(operator).error if len(job.focus) else 0.0
    return validation(operator).error + focus + (job.rehearsal.score(operator) if job.rehearsal else 0.0)


def _silenced(network: Network) -> Network:
    network = copy.deepcopy(network)
    nn.init.zeros_(network.output.weight)
    nn.init.zeros_(network.output.bias)
    return network


def _new_network(old: Surrogate, job: Job) -> Network:
    encoder, kind = old.operator.encoder, kind_of(old)
    assert isinstance(kind, str)
    channels = encoder.channels(old.grid), old.schema.out_channels, encoder.scalars * encoder.gates
    size = {name: getattr(job.recipe, name) for name in ("modes", "width", "depth", "basis")}
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(job.seed)
        return _silenced(network_class(kind).sized(old.grid, *channels, None, **size))


def _regained(operator: Operator, job: Job) -> Operator:
    """The same function, with gains that let the network reach what is left to learn."""
    if operator.network is None:
        return operator
    left = sample(operator, job.examples, np.concatenate([job.focus[:64], job.valid[:64], job.train[:64]]), 192)
    decoders = {}
    for name, misses in operator.split(left.targets).items():
        decoder, size = operator.decoders[name], min(1.0, float(misses.square().mean().sqrt()))
        decoders[name] = replace(decoder, gain=size) if size > REGAIN * decoder.gain else decoder
    ratios = np.repeat(
        [operator.decoders[k].gain / d.gain if d.gain else 1 for k, d in decoders.items()], operator.widths
    )
    network = copy.deepcopy(operator.network)
    factors = network.output.weight.new_tensor(np.tile(ratios, operator.schema.ahead))
    if (factors == 1).all() or len(factors) != network.output.out_features:
        return operator
    network.output.weight.mul_(factors[:, None])
    network.output.bias.mul_(factors)
    scaled = Operator(operator.grid, operator.encoder, decoders, operator.linear, network, operator.process).to(
        factors.device
    )
    example = job.examples.take(job.train[:1])
    example = example._replace(outputs=loss.predictions(operator, example))
    same = loss.errors(scaled, example, loss.predictions(scaled, example)).max() < 1e-5
    return scaled if same else operator  # a network of the user's own may go on after its `output`


def _refitted(operator: Operator, job: Job) -> list[Operator]:
    """With its process fitted to its old centres and to these runs: without the held-out ones, and then with them."""
    unseen, first = job.valid[~np.isin(job.valid, job.train)], np.argsort(~np.isin(job.train, job.focus), kind="stable")
    kriging = Kriging(with_process(operator, None), job.examples, job.train[first], unseen, operator.process)
    return list(kriging.without([unseen, unseen[:0]]))


def _refit_process(surrogate: Surrogate, old: Surrogate, job: Job, bases: list[Operator]) -> bool:
    """Beside whichever of the `bases` suits it best, unless that is clearly worse than they are.

    It holds the old runs themselves, so the old model's answers between them must not count against it.
    """
    examples, summary, full = job.examples, surrogate.summary, Validation(job.examples, job.valid)
    if job.equation or not (kriged := [each for each in bases if each.process is not None]):
        return False
    pairs, to_beat = [_refitted(each, job) for each in kriged], min(_score(each, job, full) for each in bases)
    scores = [
        full(judged).error + (job.rehearsal.score(base) if job.rehearsal else 0.0)  # what its network forgot
        for base, (judged, _) in zip(kriged, pairs, strict=True)
    ]
    if not min(scores) < AS_GOOD * to_beat:
        return False
    surrogate.operator, final = pairs[int(np.argmin(scores))]
    summary |= {"linear_used": final.linear is not None, "rivals": []}
    judge(surrogate, examples, job.train, job.valid)
    surrogate.operator, surrogate.folds = final, [Fold(surrogate.operator, job.train, job.valid)]
    summary["runs"] = provenance.described(examples, np.concatenate([job.train, job.valid]), job.valid, old.summary)
    reason = f"Fitted to its old runs and these together, it scores {min(scores):.2g} against {to_beat:.2g}."
    plan.record(summary, blend.NAME, "with the network" if final.uses_network else "alone", reason)
    return True


@torch.no_grad()
def settle(surrogate: Surrogate, old: Surrogate, job: Job) -> None:
    """Keep the better of the two models, and report an error that holds in the old region too."""
    examples, summary = job.examples, surrogate.summary
    full, earlier = Validation(examples, job.valid), copy.deepcopy(old.operator).to(examples.device)
    judge(surrogate, examples, job.train, job.valid)
    before, after = (_score(each, job, full) for each in (earlier, surrogate.operator))
    bases = [earlier, surrogate.operator][: 1 + (surrogate.operator.network is not None)]
    if not _refit_process(surrogate, old, job, bases) and before < after:
        surrogate.operator = earlier
        summary |= {"linear_used": earlier.linear is not None, "rivals": []}
        judge(surrogate, examples, job.train, job.valid)
        reason = f"Its error is {before:.3g}, and training ended at {after:.3g}. Train for longer, or add runs."
        plan.record(summary, "fallback", "the old model", reason)
    first, curve = summary["fine_tuning"]["error_before"], summary["curve"]
    if curve and not np.isclose(curve[0]["validation"], first, rtol=1e-3):  # a new linear part came before any step
        summary["curve"] = [curve[0] | {"validation": first}, *curve]
    floor = old.summary["validation_error"] * bool(np.isin(job.valid, job.train).any())
    if _forgets(old, job):
        reason = "A model holds no old meshes, so it may forget their shapes, and warns of them. Give the old runs too."
        plan.record(summary, "rehearsal", False, reason)
    elif job.rehearsal is None:
        plan.record(summary, "rehearsal", False, "All of the old model's training runs are among these.")
    else:
        drift, error = job.rehearsal.drift(surrogate.operator), old.summary["validation_error"]
        summary["fine_tuning"] |= {"drift": drift, "error_on_these_runs": summary["validation_error"]}
        floor = error + drift
        reason = (
            f"The old model's answers to made-up cases stand in for its runs. There its error was {error:.2g} and the "
            f"answers moved by {drift:.2g}; on the runs held out here it is {summary['validation_error']:.2g}. The "
            "larger of that and the sum is reported."
        )
        plan.record(summary, "rehearsal", True, reason)
    summary["validation_error"] = max(summary["validation_error"], floor)
    summary["validation_range"][1] = max(summary["validation_range"][1], floor)


def add_old_intervals(surrogate: Surrogate, old: Surrogate, job: Job) -> None:
    """Beyond the new runs' levels the old doubts remain, and a gap between the two ranges is judged as an interval."""
    intervals, usual = dict(surrogate.coverage.intervals), surrogate.summary["validation_error"]
    ranges = old.coverage.ranges["time"] | old.coverage.ranges["parameter"]
    for name, values in scalar_values(job.examples, job.train).items():
        (low, high), (first, last) = ranges[name], (float(values.min()), float(values.max()))
        found = [*intervals.get(name, [])]
        for start, stop, error in old.coverage.intervals.get(name, []):
            found += [[a, b, error] for a, b in ((start, min(stop, first)), (max(start, last), stop)) if a < b]
        start, stop = min(high, last), max(low, first)
        if stop - start > GAP * (max(high, last) - min(low, first)) and name not in old.schema.forcing:
            levels = np.unique([np.linspace(low, high, 5), np.linspace(first, last, 5)])
            error = error_across(surrogate.operator, job.examples, job.valid, name, levels, start, usual)
            if error > TOLERATED * usual:
                found.append([start, stop, error])
                reason = f"No run lies from {start:.4g} to {stop:.4g}, where the error may be {error:.2g}."
                plan.record(surrogate.summary, f"between the old and new {name}", "unsure", reason)
        intervals |= {name: sorted(found)} if found else {}
    surrogate.coverage = replace(surrogate.coverage, intervals=intervals)
