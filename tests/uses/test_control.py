"""Design and active learning with schedules, and with variables that do not fill the domain."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch

import fourierop as fo
from fourierop.active.cases import unsolved
from fourierop.active.runs import Runs, keys
from fourierop.data.subsets import joined, subset

GRID, TIMES = fo.Grid(x=fo.Axis(12, boundary="periodic")), 0.5 * np.arange(7)
WAVE = np.cos(2 * np.pi * GRID["x"].nodes)
COLD = {"u": np.zeros((1, 12))}
SEARCH = {"starts": 2, "steps": 80}


def step(case):
    """u ← 0.8 u + the load, which is a number `p` or a field `q` for each interval."""
    frames = [case["u"]]
    for load in case.get("p", case.get("q"))[: len(case["time"]) - 1]:
        frames.append(0.8 * frames[-1] + load)
    return {"u": np.array(frames)}


def exact(data, **options):
    model = fo.fit(data, seconds=10, progress=False, **options)
    assert model.operator.network is None
    return model


def solved(cases, solver):
    runs = Runs(solver, None)
    return joined([runs.solve(subset(cases, [number])) for number in range(len(cases))])


@pytest.fixture(scope="module")
def cases(smooth_fields):
    p = np.random.default_rng(0).uniform(-1, 1, (40, 6))
    return fo.Dataset(GRID, {"u": smooth_fields(GRID, 40)}, time=TIMES, params={"p": p})


@pytest.fixture(scope="module")
def runs(cases):
    return solved(cases, step)


@pytest.fixture(scope="module")
def stepper(runs):
    return exact(runs)


def test_a_schedule_reaches_its_target_as_soon_as_its_bounds_allow(stepper, runs):
    options = {"rollout": 5, "data": runs, "solver": step, **SEARCH}
    design = fo.optimise(stepper, lambda v: (v["u"] - 1).square().mean(), {"p": (0, 0.5)}, COLD, **options)
    np.testing.assert_allclose(design.values["p"], [0.5, 0.5, 0.28, 0.2, 0.2], atol=0.01)
    np.testing.assert_allclose(design.outputs["u"][0, :, 0], [0.5, 0.9, 1, 1, 1], atol=0.01)
    assert (design.solver_calls, design.at_edge) == (1, [])
    assert design.disagreement < 1e-3


def test_a_constraint_holds_over_the_whole_rollout(stepper):
    options = {"rollout": 4, "constraints": lambda v: v["u"].amax(dim=2) - 0.7, **SEARCH}
    design = fo.optimise(stepper, lambda v: -v["u"].mean(), {"p": (0, 0.5)}, COLD, **options)
    assert design.feasible
    np.testing.assert_allclose(design.values["p"], [0.5, 0.3, 0.14, 0.14], atol=0.03)


def test_mean_and_smoothness_are_along_time(stepper):
    """The least of −u(end) + s · mean((Δp / Δt)²) at a given mean, from its Lagrange conditions."""
    free, rates = fo.Free(mean=0.1, smoothness=0.5), np.diff(np.eye(4), axis=0) / 0.5
    design = fo.optimise(stepper, lambda v: -v["u"][:, -1].mean(), {"p": free}, COLD, rollout=4, **SEARCH)
    system = np.block([[rates.T @ rates / 3, np.ones((4, 1))], [np.ones(4) / 4, 0]])
    np.testing.assert_allclose(design.values["p"], np.linalg.solve(system, [0.512, 0.64, 0.8, 1, 0.1])[:4], atol=0.01)
    assert design.values["p"].mean() == pytest.approx(0.1)


def test_a_first_state_is_found_under_a_given_schedule(stepper, runs):
    p = np.linspace(-0.3, 0.3, 6)
    measured = fo.misfit({"u": step({"u": 0.5 * WAVE, "p": p, "time": range(4)})["u"][1:]})
    options = {"rollout": 3, "data": runs, "solver": step, **SEARCH}
    design = fo.optimise(stepper, measured, {"u": fo.Free()}, {"p": p[None]}, **options)
    np.testing.assert_allclose(design.values["u"], 0.5 * WAVE, atol=0.01)


def test_a_stepper_that_reads_two_frames_within_a_mask(cases):
    def holed(case):
        return {"u": np.where(case["mask"], step(case)["u"], np.nan)}

    mask = np.arange(12) > 2
    data = solved(fo.Dataset(GRID, cases.inputs, time=TIMES, params=cases.params, mask=mask), holed)
    model = fo.fit(data, steps=1, stepping=fo.Stepping(history=2), recipe=fo.Recipe(width=4, depth=1), progress=False)
    vary = {"p": ([0, 0, 0, 0], [0, 0.5, 0.5, 0.5])}  # the first interval lies between the given frames
    options = {"rollout": 3, "data": data, "solver": holed, "rounds": 1, "starts": 1, "steps": 30}
    design = fo.optimise(model, lambda v: -v["u"].mean(), vary, {"u": np.zeros((1, 2, 12))}, **options)
    np.testing.assert_allclose(design.outputs["u"][0], np.outer([0.5, 0.9, 1.22], mask), atol=0.01)


def test_a_field_in_time_is_found(smooth_fields):
    inputs = {"u": smooth_fields(GRID, 30), "q": smooth_fields(GRID, 180, 1).reshape(30, 6, 12)}
    data, q = solved(fo.Dataset(GRID, inputs, time=TIMES), step), np.outer([0.5, -0.3, 0.2], WAVE)
    measured = fo.misfit({"u": step({"u": 0 * WAVE, "q": q, "time": range(4)})["u"][1:]})
    model, options = exact(data), {"rollout": 3, "data": data, "solver": step, **SEARCH}
    design = fo.optimise(model, measured, {"q": fo.Free()}, COLD, **options)
    np.testing.assert_allclose(design.values["q"], q, atol=0.02)


def from_rest(case):
    u = step(case | {"u": 0 * WAVE})["u"] * (2 + WAVE)
    return {"u": u, "peak": u[:, 0]}


def test_a_causal_model_with_a_scalar_output(cases):
    data = solved(fo.Dataset(GRID, time=TIMES, params=cases.params), from_rest)
    model, options = exact(data), {"rollout": 5, "solver": from_rest, **SEARCH}
    design = fo.optimise(model, lambda v: (v["peak"][:, 1:] - 3).square().mean(), {"p": (0, 0.5)}, **options)
    np.testing.assert_allclose(design.outputs["peak"][0], [0, 1.5, 2.7, 3, 3], atol=0.06)


@pytest.fixture(scope="module")
def walls(smooth_fields):
    grid, flux = fo.Grid(x=GRID["x"], y=fo.Axis(5)), smooth_fields(GRID, 40)
    return fo.Dataset(grid, {"flux": flux}, face={"flux": "y:start"})


def conduct(case):
    return {"u": np.outer(case["flux"], np.linspace(1, 0, 5)), "total": case["flux"].mean()}


def test_an_input_on_a_face_and_a_scalar_output(walls):
    data = solved(walls, conduct)

    def objective(v):
        return (v["u"][..., 0] - torch.tensor(0.5 * WAVE)).square().mean() + (v["total"] - 0.4).square().mean()

    model = exact(data)
    design = fo.optimise(model, objective, {"flux": fo.Free()}, data=data, solver=conduct, **SEARCH)
    np.testing.assert_allclose(design.values["flux"], 0.5 * WAVE + 0.2, atol=0.02)
    assert design.outputs["total"] == pytest.approx([0.2], abs=0.01)


def test_a_complex_field(smooth_fields):
    def turn(case):
        return {"u": (1 + 2j) * case["a"]}

    data = solved(fo.Dataset(GRID, {"a": smooth_fields(GRID, 60) + 1j * smooth_fields(GRID, 60, 1)}), turn)
    model, vary = exact(data), {"a": fo.Free()}
    design = fo.optimise(model, fo.misfit({"u": 1j * WAVE}), vary, data=data, solver=turn, **SEARCH)
    np.testing.assert_allclose(design.values["a"], 1j * WAVE / (1 + 2j), atol=0.01)
    with pytest.raises(fo.InputError, match="must be real"):
        fo.optimise(model, lambda v: v["u"].sum(), vary, data=data)


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({"rollout": None}, "rollout=30"),
        ({"vary": {"p": (np.zeros(2), 1)}}, r"of shape \(3,\)"),
        ({"vary": {"u": fo.Free()}, "given": {"p": np.zeros((1, 2))}}, "3 steps need 3"),
        ({"solver": lambda case: {"u": step(case)["u"][1:]}}, "the first too"),
    ],
)
def test_refusals(stepper, runs, change, said):
    sound = {"vary": {"p": (0, 1)}, "given": COLD, "rollout": 3, "data": runs, "steps": 1, "starts": 1}
    with pytest.raises(fo.InputError, match=said):
        fo.optimise(stepper, lambda v: v["u"].sum(), **sound | change)


def test_exploring_gives_a_stepper_and_resumes(cases, runs, tiny, tmp_path):
    calls = []
    for count, candidates in ((9, cases), (10, runs)):  # trajectories stand for their first frames
        options = {"runs": count, "method": "laplace", **tiny}
        model = fo.explore(candidates, lambda case: calls.append(1) or step(case), tmp_path, **options)
    data = fo.read(tmp_path / "data.npz")
    assert (model.schema.states, len(data), len(calls)) == (["u"], 10, 10)
    assert set(keys(data)) < set(keys(cases))


@pytest.mark.parametrize("causal", [False, True])
def test_ranking_sees_the_end_of_a_schedule(cases, runs, tiny, causal):
    data = solved(fo.Dataset(GRID, time=TIMES, params=cases.params), from_rest) if causal else runs
    model, pool = fo.fit_with_uncertainty(data, **tiny), unsolved(data)
    odd = subset(pool, [3])
    odd.params["p"][0, -1] = 9
    assert fo.rank(model, joined([pool, odd]), 3, solved=subset(data, range(5)))[0] == 40


def test_exploring_with_a_face_and_a_scalar(walls, tiny, tmp_path):
    model = fo.explore(walls, conduct, tmp_path, runs=10, method="laplace", **tiny)
    assert (model.schema.inputs["flux"].support.face, model.schema.outputs["total"].support.ndim) == ((1, 0), 0)
    assert len(fo.read(tmp_path / "data.npz")) == 10


def test_the_heater_lab_beats_a_constant_power(command, monkeypatch, tiny):
    generate, fit, optimise = fo.generate, fo.fit, fo.optimise
    monkeypatch.setattr(fo, "generate", lambda problem, samples: generate(problem, 10, 12))
    monkeypatch.setattr(fo, "fit", lambda data, **budget: fit(data, **tiny))
    monkeypatch.setattr(fo, "optimise", lambda *a, **k: optimise(*a, **k | {"steps": 15, "starts": 1, "rounds": 1}))
    status, said = command("lab heater --json --out lab")
    assert status == 0, said
    found = json.JSONDecoder().raw_decode(said)[0]["schedules"]
    assert found["design, by the solver"]["miss"] < found["best constant power"]["miss"]
    assert "The designed schedule" in Path("lab/report.html").read_text("utf-8")
