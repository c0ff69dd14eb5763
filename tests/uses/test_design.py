"""Most of these use a linear problem, whose surrogate is exact and whose optima are known."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch

import fourierop as fo
from fourierop.design.variables import Shape
from fourierop.labs import direct
from fourierop.problems import Foundation

GRID = fo.Grid(x=fo.Axis(16, boundary="periodic"))
WAVE = np.cos(2 * np.pi * GRID["x"].nodes)


def solve(case):
    return {"u": 2 * case["a"] + case["b"] + (case["c"] - 0.3) ** 2}


@pytest.fixture(scope="module")
def data(smooth_fields):
    inputs = {"a": smooth_fields(GRID, 300, 0), "b": smooth_fields(GRID, 300, 1)}
    c = np.random.default_rng(2).random(300)
    return fo.Dataset(GRID, inputs, solve(inputs | {"c": c[:, None]}), params={"c": c})


@pytest.fixture(scope="module")
def model(data):
    model = fo.fit(data, progress=False)
    assert model.operator.network is None
    return model


@pytest.fixture(scope="module")
def shape(model, data):
    """Optimise the field a, with b = 0 and c = 0.3, so that u = 2a."""

    def optimise(objective, free=fo.Free(), **options):  # noqa: B008
        given = {"b": np.zeros((1, 16)), "c": 0.3} | options.pop("given", {})
        return fo.optimise(model, objective, {"a": free}, given, **{"data": data, "starts": 2, "steps": 80} | options)

    return optimise


@pytest.mark.parametrize(
    ("sign", "bounds", "best", "edge"), [(1, (0, 1), 0.3, []), (1, (0.5, 0.9), 0.5, []), (-1, (0.2, 5), 1, ["c"])]
)
def test_a_parameter_keeps_to_its_bounds_and_to_training(model, data, sign, bounds, best, edge):
    given = {"a": WAVE[None], "b": WAVE[None]}
    design = fo.optimise(model, lambda v: sign * v["u"].mean(), {"c": bounds}, given, starts=2, steps=40)
    assert design.values["c"] == pytest.approx(min(best, data.params["c"].max()), abs=0.005)
    assert (design.at_edge, design.solved) == (edge, None)
    assert design.predicted == pytest.approx(sign * (design.values["c"] - 0.3) ** 2, abs=1e-4)


def test_an_inverse_problem_from_a_few_sensors(shape):
    truth = 0.4 + 0.7 * np.roll(WAVE, 3)
    design = shape(fo.misfit({"u": np.where(np.arange(16) % 4, np.nan, 2 * truth)}))
    np.testing.assert_allclose(design.values["a"], truth, atol=2e-3)


def test_an_inverse_problem_through_a_network(squares, tiny):
    data, truth = squares(200, 0), 0.6 + 0.7 * np.roll(WAVE, 3)
    model, measured = fo.fit(data, **tiny | {"steps": 120}), fo.misfit({"u": truth + 0.45 * truth**2})
    field = fo.optimise(model, measured, {"a": fo.Free()}, {"nu": 0.45}, data=data, starts=2, steps=60)
    number = fo.optimise(model, measured, {"nu": (0.15, 0.5)}, {"a": truth[None]}, starts=2, steps=40)
    np.testing.assert_allclose(field.values["a"], truth, atol=0.03)
    assert number.values["nu"] == pytest.approx(0.45, abs=0.02)


def test_one_design_serves_all_the_given_samples(shape):
    design = shape(lambda v: v["u"].square().mean(), given={"b": np.stack([WAVE, 0 * WAVE])})
    np.testing.assert_allclose(design.values["a"], -WAVE / 4, atol=2e-3)
    assert design.outputs["u"].shape == (2, 16)


def test_a_constraint_gives_the_lagrange_point(shape):
    design = shape(
        lambda v: -(v["u"] * torch.tensor(WAVE)).mean(), constraints=lambda v: v["a"].square().mean() - 0.125
    )
    assert design.feasible
    assert np.mean(design.values["a"] ** 2) <= 0.125
    np.testing.assert_allclose(design.values["a"], 0.5 * WAVE, atol=0.015)


def test_impossible_constraints_are_reported(shape):
    with pytest.warns(UserWarning, match="No design met"):
        assert not shape(lambda v: v["u"].mean(), constraints=[lambda v: 1 + v["u"].square()], steps=5).feasible


def test_smoothness_is_tikhonov_regularisation(shape):
    symbol = (2 * 16 * np.sin(np.pi / 16)) ** 2  # of the squared difference, on this wave
    design = shape(lambda v: (v["a"] - torch.tensor(WAVE)).square().mean(), fo.Free(smoothness=0.02))
    np.testing.assert_allclose(design.values["a"], WAVE / (1 + 0.02 * symbol), atol=3e-3)


@pytest.mark.parametrize("seed", range(3))
def test_bounds_and_mean_hold_anywhere_and_the_gradient_is_right(model, data, seed):
    rng = np.random.default_rng(seed)
    low, mean = -rng.random(16), rng.uniform(-0.2, 0.4)
    field = Shape("a", fo.Free(low, 0.6, mean=mean), model, data)
    place = torch.tensor(rng.normal(size=(4, 3)), requires_grad=True)
    values = field.value(place).detach().numpy()
    assert ((low <= values) & (values <= 0.6)).all()
    np.testing.assert_allclose(values.mean(axis=1), mean, atol=1e-9)
    assert torch.autograd.gradcheck(field.value, place, fast_mode=True)


@pytest.mark.filterwarnings("error")
def test_an_unbounded_objective_stops_at_the_edge_of_training(shape, data):
    design = shape(lambda v: v["u"].mean())
    assert design.at_edge == ["a"]
    assert design.values["a"].min() >= data.inputs["a"].min()
    assert design.values["a"].mean() < np.quantile(data.inputs["a"].mean(axis=1), 0.01)


def test_an_agreeing_solver_is_called_once_and_its_run_is_kept(shape, tmp_path):
    first, again = (shape(fo.misfit({"u": WAVE}), solver=solve, folder=tmp_path, steps=20) for _ in range(2))
    assert (first.solver_calls, again.solver_calls, len(first.rounds)) == (1, 0, 1)
    assert first.solved == again.solved == pytest.approx(first.predicted, abs=1e-4)


def test_a_disagreeing_solver_has_the_last_word(shape):
    design = shape(fo.misfit({"u": WAVE}), solver=lambda case: {"u": 2.2 * case["a"] + 0.1}, tolerance=2e-3, steps=60)
    assert design.rounds[0].predicted < 0.01 < 0.1 < design.rounds[0].solved
    np.testing.assert_allclose(design.values["a"], (WAVE - 0.1) / 2.2, atol=3e-3)
    np.testing.assert_allclose(design.outputs["u"][0], 2.2 * design.values["a"] + 0.1)


def test_refinement_improves_a_copy_where_the_solver_disagreed(squares, tiny):
    data, a = squares(40, 0), WAVE[None]
    model = fo.fit(data, **tiny)
    before = model.predict({"a": a}, params={"nu": 0.3})["u"]
    options = {"data": data, "solver": lambda case: {"u": case["a"] + case["nu"] * case["a"] ** 2}, "rounds": 2}
    design = fo.optimise(model, fo.misfit({"u": a + 0.3 * a**2}), {"nu": (0.29, 0.31)}, {"a": a}, steps=5, **options)
    after = design.surrogate.predict({"a": a}, params={"nu": 0.3})["u"]
    assert np.abs(after - a - 0.3 * a**2).mean() < 0.5 * np.abs(before - a - 0.3 * a**2).mean()
    np.testing.assert_array_equal(model.predict({"a": a}, params={"nu": 0.3})["u"], before)


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({"vary": {"z": (0, 1)}}, "Choose from: a, b, c"),
        ({"vary": {"c": (0, 1), "b": (0, 1)}}, "'b' either in"),
        ({"vary": {"c": (2, 3)}}, "outside what training saw"),
        ({"vary": {"c": (0.6, 0.4)}}, "lower bound"),
        ({"vary": {"a": (0, 1)}, "given": {"b": WAVE[None], "c": 0.3}}, "pass the training runs"),
        ({"objective": lambda v: v["u"]}, "one number"),
        ({"objective": lambda v: v["w"].sum()}, "Unknown name 'w'"),
        ({"objective": lambda v: v["b"].sum()}, "does not depend"),
        ({"objective": lambda v: v["u"].sum() * np.nan}, "NaN"),
        ({"objective": fo.misfit({"u": np.ones(5)})}, "has shape"),
        ({"solver": lambda case: 1 / 0}, "solver failed.*ZeroDivisionError"),
        ({"starts": 0}, "at least 1"),
    ],
)
def test_refusals(model, change, said):
    sound = {"objective": lambda v: v["u"].sum(), "vary": {"c": (0, 1)}, "given": {"a": WAVE[None], "b": WAVE[None]}}
    with pytest.raises(fo.InputError, match=said):
        fo.optimise(model, **sound | {"steps": 2, "starts": 1} | change)


def test_the_direct_foundation_design_beats_an_even_one():
    grid = Foundation().grid(13)
    found = direct.foundation(grid, np.ones(grid.shape), 100, 5000, 1500, steps=10)
    k = found.values["k"]
    assert (k[1, 1], found.solver_calls) == (100, 20)
    even = Foundation().solve(grid, {"k": np.full((1, 13, 13), 1500), "q": np.ones((1, 13, 13))})["w"]
    assert found.objective < 0.7 * even.max()
    assert (k * grid.weights()).sum() == pytest.approx(1500)


@pytest.mark.parametrize("name", ["nozzle", "damper", "foundation"])
def test_labs_run_through(command, monkeypatch, tiny, name):
    """With a small job. benchmarks/uses.py checks the designs at full size."""
    generate, fit, optimise = fo.generate, fo.fit, fo.optimise
    monkeypatch.setattr(fo, "generate", lambda problem, samples: generate(problem, 30, problem.points // 2))
    monkeypatch.setattr(fo, "fit", lambda data, **budget: fit(data, **tiny))
    monkeypatch.setattr(fo, "optimise", lambda *a, **k: optimise(*a, **k | {"steps": 2, "starts": 2, "rounds": 1}))
    status, said = command(f"lab {name} --json --out lab")
    assert status == 0, said
    figures = json.JSONDecoder().raw_decode(said)[0]
    assert figures["surrogate"]["solver_calls"] > 30
    assert figures["direct"]["objective"] < min(
        [figures["surrogate"]["objective"] * 1.001, *figures["compared"].values()]
    )
    assert "Two routes" in Path("lab/report.html").read_text("utf-8")
    assert fo.load("lab/model.safetensors").summary["steps"] == 4
