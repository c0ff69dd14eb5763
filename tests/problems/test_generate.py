import io

import numpy as np
import pytest

from fourierop.data.dataset import Dataset, Trajectories
from fourierop.errors import InputError
from fourierop.grid import Axis, Grid
from fourierop.problems import PROBLEMS, Burgers, Case, Problem, generate, named
from fourierop.problems.part import Part
from fourierop.problems.random_fields import random_field

ON_GRIDS = [name for name, kind in PROBLEMS.items() if not issubclass(kind, Part)]
QUICK = {"navier-stokes": {"frames": 2}, "kuramoto": {"frames": 3, "length": 22}, "composite": {"resolution": 8}}


class Decay(Problem):
    """u' = −rate · u, with a static field for the rate."""

    trajectory = True
    batch = 2

    def grid(self, points):
        return Grid(x=Axis(points))

    def draw(self, grid, rng):
        return Case({"u": 1e5 + rng.random() * grid["x"].nodes, "rate": grid["x"].nodes}, time=[0, 1, 2])

    def solve(self, grid, inputs, time=None, params=None):
        inputs["rate"] *= -1
        return {"u": inputs["u"][:, None] * np.exp(inputs["rate"][:, None] * time[..., None])}


@pytest.mark.parametrize("name", ON_GRIDS)
def test_a_sample_is_one_function_on_any_grid(name):
    problem = named(name, **QUICK.get(name, {}))
    axis = problem.grid(8).axes[0]
    points, first = {"ends": (22, 0), "left": (24, 0), "centres": (24, 1)}[axis.placement]
    coarse, fine = problem.sample(problem.grid(8), [2], seed=5), problem.sample(problem.grid(points), range(4), seed=5)
    for field, values in coarse.inputs.items():
        shared = (2, *[slice(first, None, 3)] * (values.ndim - 1))
        np.testing.assert_allclose(values[0], fine.inputs[field][shared], atol=1e-9)
    np.testing.assert_equal({k: v[0] for k, v in coarse.params.items()}, {k: v[2] for k, v in fine.params.items()})


@pytest.mark.parametrize("name", ON_GRIDS)
def test_stored_outputs_are_the_solvers_answer_to_stored_inputs(name, error):
    problem = named(name, **QUICK.get(name, {}))
    data = generate(problem, 5, points=12)
    assert (type(data), data.grid) == (Trajectories if problem.trajectory else Dataset, problem.grid(12))
    assert data.symmetries == problem.symmetries(data.grid)
    inputs = {k: v[:, 0] for k, v in data.outputs.items()} if problem.trajectory else data.inputs
    for field, values in problem.solve(data.grid, inputs, data.time, data.params).items():
        assert data.outputs[field].dtype == np.float32
        assert error(data.outputs[field], values) < 1e-6


@pytest.mark.parametrize("name", ON_GRIDS)
def test_two_points_are_enough_to_run(name):
    assert generate(name, 1, points=2, **QUICK.get(name, {})).grid.shape[0] == 2


def test_a_sample_depends_on_the_seed_and_its_number_alone():
    many = generate("burgers", 70, 32, seed=1, threads=2).outputs["u"]
    np.testing.assert_array_equal(many, generate("burgers", 70, 32, seed=1, threads=1).outputs["u"])
    np.testing.assert_allclose(many[:3], generate("burgers", 3, 32, seed=1).outputs["u"], atol=1e-6)
    other = generate("burgers", 3, 32, seed=2).outputs["u"]
    assert np.abs(other[:, None] - many).max(-1).min() > 1e-4


@pytest.mark.parametrize("boundary", ["periodic", "neumann"])
def test_random_fields_have_the_covariance_asked_for(boundary):
    grid, rng = Grid(x=Axis(32, 0, 2, boundary, "centres")), np.random.default_rng(0)
    fields = np.array([random_field(grid, rng, lambda k2: 1 / (1 + k2), modes=8) for _ in range(3000)])
    for k in np.pi * np.array([1, 3]):
        coefficients = fields @ np.cos(k * grid["x"].nodes) * np.sqrt(2) / 32
        assert coefficients.var() == pytest.approx(1 / (1 + k**2), rel=0.08)
    assert np.abs(fields.mean(1)).max() < 1e-12


def test_a_range_becomes_a_parameter():
    data = generate("burgers", 20, 16, viscosity=(0.02, 0.1), trajectory=True, frames=3)
    assert 0.02 <= data.params["viscosity"].min() < 0.03 < 0.07 < data.params["viscosity"].max() <= 0.1
    np.testing.assert_allclose(data.time[0], [0, 0.05, 0.1])
    assert generate("burgers", 1, 16).params == {}


def test_a_users_problem_keeps_its_static_fields_and_precision():
    data = generate(Decay(), 5, points=4)
    assert (list(data.inputs), data.outputs["u"].shape, data.outputs["u"].dtype) == (["rate"], (5, 3, 4), np.float64)
    np.testing.assert_allclose(data.outputs["u"][:, 2], data.outputs["u"][:, 0] * np.exp(-2 * data.inputs["rate"]))


@pytest.mark.parametrize(
    ("outputs", "message"),
    [
        (np.zeros((2, 3, 4)), "by name"),
        ({"u": np.zeros((3, 4))}, "given 2 samples"),
        ({"u": np.array([0, np.nan])[:, None, None] * np.ones((3, 4))}, "for sample 1"),
    ],
)
def test_a_solvers_slip_stops_the_first_batch(outputs, message):
    problem, calls = Decay(), []
    problem.solve = lambda *arguments: calls.append(1) or outputs
    with pytest.raises(InputError, match=message):
        generate(problem, 10, points=4)
    assert len(calls) == 1


@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        ("burger", {}, "Choose from: burgers"),
        ("burgers", {"samples": 0}, "'samples' must be"),
        ("burgers", {"points": 1}, "'points' must be"),
        ("burgers", {"seed": -1}, "'seed' must be"),
        ("burgers", {"nu": 1}, "Its settings are: .*viscosity"),
        ("burgers", {"viscosity": -1}, "must be positive"),
        ("burgers", {"viscosity": np.nan}, "NaN"),
        ("burgers", {"viscosity": (0.1, 0.01)}, "low to high"),
        ("burgers", {"frames": 2.5}, "whole number"),
        ("burgers", {"frames": 1}, "at least 2"),
        ("burgers", {"trajectory": "yes"}, "true or false"),
        ("foundation", {"stiffness": 5}, "a range"),
        ("composite", {"poisson": 0.7}, "at most 0.5"),
        ("darcy", {"points": 10**6}, "GB of memory"),
        ("composite", {"points": 10**4}, "GB of memory"),
        ("burgers", {"samples": 10**11}, "GB of memory"),
        ("navier-stokes", {"frames": 10**10}, "GB of memory"),
        ("navier-stokes", {"samples": 10**4, "frames": 10**5}, "GB of memory"),
    ],
)
def test_mistakes_are_refused_with_their_cause(name, arguments, message):
    with pytest.raises(InputError, match=message):
        generate(name, **{"samples": 1, **arguments})


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"grid": Grid(x=Axis(8, 0, 2, "periodic"))}, "use its `grid"),
        ({"inputs": {"a": np.ones((2, 8))}}, "by name: 'u0'"),
        ({"inputs": {"u0": np.ones(8)}}, "has shape"),
        ({"inputs": {"u0": np.full((2, 8), np.nan)}}, "NaN"),
        ({"time": -1}, "not negative"),
        ({"time": [1, 2, 3]}, "frame"),
        ({"params": {"nu": 1}}, "Choose from: viscosity"),
        ({"params": {"viscosity": [1, 2, 3]}}, "3 values for 2 samples"),
        ({"params": None}, "give its value"),
    ],
)
def test_solve_refuses_what_it_cannot_read(arguments, message):
    problem = Burgers(viscosity=(0.01, 0.1))
    fine = {"grid": problem.grid(8), "inputs": {"u0": np.ones((2, 8))}, "params": {"viscosity": 0.1}}
    with pytest.raises(InputError, match=message):
        problem.solve(**fine | arguments)


@pytest.mark.parametrize(("terminal", "progress"), [(True, True), (True, False), (False, True)])
def test_progress_shows_on_stderr_at_a_terminal_only(terminal, progress, capsys, monkeypatch):
    stderr = io.StringIO()
    stderr.isatty = lambda: terminal
    monkeypatch.setattr("sys.stderr", stderr)
    monkeypatch.setenv("TERM", "xterm")
    for name in "FORCE_COLOR", "TTY_COMPATIBLE", "TTY_INTERACTIVE":
        monkeypatch.delenv(name, raising=False)
    generate(Decay(), 4, progress=progress)
    assert "4/4" in stderr.getvalue() if terminal and progress else stderr.getvalue() == ""
    assert capsys.readouterr().out == ""
