"""Find the best design on the surrogate, and have the solver confirm it."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from fourierop.active.runs import Runs
from fourierop.active.solver import Solver
from fourierop.data.dataset import Dataset
from fourierop.data.subsets import alike, joined, subset
from fourierop.design.goal import Goal, Measure
from fourierop.design.search import Search
from fourierop.design.space import MESH, Space, Values, widened
from fourierop.errors import InputError, require_whole
from fourierop.files import PathLike
from fourierop.mesh.mesh import Mesh
from fourierop.surrogate.surrogate import Surrogate
from fourierop.training.fit import fit

RATE, LOCAL_RATE = 0.2, 0.05  # in deviations of the training inputs
TUNING_STEPS, MOST_VALUES = 200, 1 << 24  # of the training runs that are tuned on; rehearsal stands in for the rest
TRIES = 4  # designs offered in one round, if the solver fails on them


@dataclass(frozen=True)
class Design:
    """`values` holds what varied. `outputs`, as (sample, ...), are the solver's if it ran, and else the surrogate's.

    `predicted` and `solved` are the objective by each, and `disagreement` their outputs' relative L2 distance.
    `at_edge` names what stopped at the edge of training's region, so that runs beyond it might allow a better design.
    `rounds` holds every design that the solver checked, and `surrogate` the model as refined on them.
    """

    values: dict[str, Any] = field(repr=False)
    outputs: dict[str, np.ndarray] = field(repr=False)
    surrogate: Surrogate = field(repr=False)
    predicted: float
    feasible: bool
    at_edge: list[str]
    solved: float | None = None
    disagreement: float | None = None
    solver_calls: int = 0
    rounds: tuple["Design", ...] = field(default=(), repr=False)


def optimise(
    surrogate: Surrogate,
    objective: Measure,
    vary: Mapping[str, Any],
    given: Mapping[str, Any] | None = None,
    *,
    rollout: int | None = None,
    constraints: Measure | Sequence[Measure] = (),
    data: Dataset | None = None,
    solver: Solver | None = None,
    folder: PathLike | None = None,
    starts: int = 8,
    steps: int = 150,
    rounds: int = 5,
    tolerance: float = 0.01,
    seed: int = 0,
) -> Design:
    """The design with the least `objective` at which no value of the `constraints` is above zero.

    Those are functions of one dict, which holds the inputs and outputs as tensors (sample, ...). `vary` maps fields,
    parameters or "time" to `(low, high)` or `Free`, and `given` holds the others as `predict` takes them; one design
    serves all their samples. `data` holds the training runs: a field varies within their shapes.

    On meshes, "mesh" is given, or varies as a `Morph` or by `Dimensions`, within the shapes of training. The functions
    then also see its nodes as "mesh", its "volume", and each dimension.

    A time stepper or a causal model gives `rollout` frames, which the functions see as (sample, frame, ...). Its
    schedules may vary, and a stepper's first state is named like any input.

    A `solver`, as in `explore`, checks the optimum. Where the outputs differ by more than `tolerance`, the surrogate
    is refined and the search goes on, for at most `rounds` checks. A `folder` keeps the solver's runs.
    """
    require_whole(starts=(starts, 1), steps=(steps, 1), rounds=(rounds, 1), seed=(seed, 0))
    if not isinstance(surrogate, Surrogate) or not tolerance >= 0:
        raise InputError("optimise takes a Surrogate, from fo.fit or fo.load, and a tolerance of zero or more.")
    goal = Goal(objective, [constraints] if callable(constraints) else list(constraints))
    space = Space(surrogate, vary, given or {}, data, rollout)
    runs = None if solver is None else Runs(solver, folder, surrogate.schema.outputs)
    search = Search(surrogate, space, goal, starts, seed)
    places = search.descend(search.starts, steps, RATE)
    with torch.no_grad():
        design = (
            _assessed(search, places[0])
            if runs is None
            else _confirmed(search, places, runs, data, steps, rounds, tolerance)
        )
        search.surrogate = surrogate  # whose warnings hold for what is given
        search.answered(space.cases(_batch(design.values)), check=True)
    if not design.feasible:
        warnings.warn(
            "No design met the constraints. This one comes nearest: loosen them, or add starts.", stacklevel=2
        )
    return design


def _confirmed(
    search: Search, places: Tensor, runs: Runs, data: Dataset | None, steps: int, rounds: int, tolerance: float
) -> Design:
    """Check, refine and search again, until the two agree. The best design by the solver is kept."""
    checked: list[tuple[tuple[float, float], Design]] = []
    solved: list[Dataset] = []
    while found := next(((p, run) for p in places[:TRIES] if (run := _solved(search.space, p, runs, data))), None):
        place, run = found
        solved.append(run)
        truth = _outputs(run, search.space.schema.history)
        checked.append(_compared(search, place, truth))
        latest = checked[-1][1]
        if len(checked) == rounds or (latest.feasible and (latest.disagreement or 0) <= tolerance):
            break
        if data is not None and search.surrogate.operator.network is not None and alike(data, run):
            search.surrogate = _refined(search.surrogate, data, joined(solved))
        # What refinement leaves of the error changes slowly with the design, so the next search takes it off.
        search.correction = {}
        guess = search.predicted(search.space.cases(search.space.values(place[None])))
        search.correction = {name: truth[name] - guess[name] for name in truth}
        step = search.descend(place[None], steps, LOCAL_RATE) - place
        places = place + step * 0.5 ** torch.arange(TRIES)[:, None]
    if not checked:
        raise InputError(
            f"The solver failed on the best designs. Constrain them to what it can solve. {runs.last_failure}"
        )
    best = min(checked, key=lambda pair: pair[0])[1]
    history = tuple(design for _, design in checked)
    return replace(best, surrogate=search.surrogate, solver_calls=runs.calls, rounds=history)


def _refined(surrogate: Surrogate, data: Dataset, new: Dataset) -> Surrogate:
    seed, device = surrogate.summary["seed"], surrogate.operator.anchor.device
    most = max(32, MOST_VALUES // (data.grid.size * (data.frames or 1)))
    runs = joined([subset(data, np.sort(np.random.default_rng(seed).permutation(len(data))[:most])), new])
    focus = range(len(runs) - len(new), len(runs))
    tuned = fit(runs, surrogate, steps=TUNING_STEPS, seed=seed, focus=focus, device=device, progress=False)
    if tuned.summary["interrupted"]:
        raise KeyboardInterrupt
    return tuned.to(device)


def _solved(space: Space, place: Tensor, runs: Runs, data: Dataset | None) -> Dataset | None:
    """The design with the solver's outputs for every sample, or None if one failed."""
    case = {name: values[0].numpy() for name, values in space.cases(space.values(place[None])).items()}
    cases, parts = space.for_solver(case, data.walls if data else None), []
    for number in range(space.samples):
        if (run := runs.solve(subset(cases, [number]))) is None:
            return None
        parts.append(run)
    return joined(parts)


def _outputs(run: Dataset, given_frames: int) -> Values:
    """As (1, sample, ...), without a stepper's given frames and zero on masked cells, as the surrogate's are."""
    samples, found = np.arange(len(run)), {}
    for name, variable in run.schema.outputs.items():
        values, mask = np.array(run.outputs[name][samples]), run.mask_of(samples)
        if mask is not None and variable.support.whole:
            (np.moveaxis(values, 1, -1) if variable.timing else values)[~mask] = 0
        found[name] = widened(torch.tensor(values[:, given_frames:] if given_frames else values))[None]
    return found


def _assessed(search: Search, place: Tensor) -> Design:
    space = search.space
    cases = space.cases(values := space.values(place[None]))
    outputs, novelty = search.answered(cases)
    objective, constraints = search.goal(cases | outputs)
    parts, design = space.parts(place), _first(values)
    edge = [name for name, variable in space.variables.items() if variable.at_edge(parts[name])]
    if space.body:
        design[MESH] = space.body.mesh.moved(design[MESH])
        edge += [MESH] * bool(novelty > 0.9)
    return Design(design, _first(outputs), search.surrogate, float(objective), bool((constraints <= 0).all()), edge)


def _compared(search: Search, place: Tensor, truth: Values) -> tuple[tuple[float, float], Design]:
    """How the design ranks by the solver's outputs, and the design with them."""
    design, values = _assessed(search, place), search.space.values(place[None])
    objective, constraints = search.goal(search.space.cases(values) | truth)
    gaps = []
    for name, decoder in search.surrogate.operator.decoders.items():
        variable = search.space.schema.outputs[name]
        channels = (torch.view_as_real(truth[name]) if variable.complex else truth[name]).reshape(-1, variable.channels)
        size = (channels - decoder.scale.offsets(channels)).norm().clamp(min=1e-300)
        if not variable.support.ndim:  # a number may pass through its mean
            size = size.maximum((torch.ones_like(channels) * decoder.scale.sizes(channels)).norm())
        gaps.append(float((truth[name] - torch.tensor(design.outputs[name])).norm() / size))
    fault = float(constraints.clamp(min=0).sum())
    design = replace(design, outputs=_first(truth), solved=float(objective), disagreement=max(gaps), feasible=not fault)
    return (fault, float(search.cost(values, objective))), design


def _first(batch: Values) -> dict[str, Any]:
    return {name: values[0].numpy() if values.ndim > 1 else float(values[0]) for name, values in batch.items()}


def _batch(values: Mapping[str, Any]) -> Values:
    return {name: torch.tensor(np.asarray(v.points if isinstance(v, Mesh) else v))[None] for name, v in values.items()}
