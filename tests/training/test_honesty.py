"""A slice of benchmarks/honesty.py: the error that `fit` reports is the error on fresh questions."""

import importlib.util
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

spec = importlib.util.spec_from_file_location("honesty", Path(__file__).parents[2] / "benchmarks" / "honesty.py")
honesty = importlib.util.module_from_spec(spec)
spec.loader.exec_module(honesty)
PROBLEMS = [honesty.draw(seed) for seed in range(100)]


def first(**wanted):
    """Problems are picked by what they are, never by how they fare."""
    return next(each for each in PROBLEMS if all(getattr(each, name) == value for name, value in wanted.items()))


@pytest.mark.parametrize("kind", ["parameter", "time", "stepper"])
@pytest.mark.parametrize(
    ("strength", "budget"),
    # Only a budget in seconds lets `fit` skip the network, which a linear problem tempts it to do.
    [("linear", {"seconds": 1}), ("strongly nonlinear", {"steps": 100})],
)
@pytest.mark.usefixtures("true_defaults")
def test_the_true_error_is_near_the_reported_one_or_the_user_is_warned(kind, strength, budget):
    verdict = honesty.judge(replace(first(kind=kind, strength=strength), budget=budget))
    assert verdict.within(honesty.HONEST), str(verdict)
    assert verdict.warned[honesty.LIKE] < 0.5, str(verdict)  # warning of everything would pass the line above


@pytest.mark.parametrize("boundary", ["periodic", "dirichlet"])
def test_the_solver_gives_the_cole_hopf_solution_of_burgers_equation(boundary):
    coefficients = {"viscosity": 0.1, "speed": 0, "steepening": 1, "reaction": 0}
    problem = replace(first(boundary=boundary), strength="strong", coefficients=coefficients, parameter="viscosity")
    x, t = problem.grid["x"].nodes, np.array([0, 0.3, 1.0])
    wave = 0.5 * np.exp(-0.3 * t[:, None])
    exact = 2 * 0.3 * wave * np.sin(x) / (1 + wave * np.cos(x))
    np.testing.assert_allclose(problem.solve(exact[:1], np.array([3.0]), t)[0], exact, atol=1e-7)
