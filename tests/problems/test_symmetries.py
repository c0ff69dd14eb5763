"""Every declared symmetry is checked against the solver."""

import numpy as np
import pytest

from fourierop.problems import PROBLEMS, named

QUICK = {"navier-stokes": {"frames": 3}, "kuramoto": {"frames": 5, "length": 22}, "composite": {"resolution": 16}}
VARIANTS = [(name, QUICK.get(name, {})) for name in PROBLEMS] + [
    ("burgers", {"trajectory": True, "viscosity": (0.02, 0.1)}),
    ("heater", {"moving": True, "frames": 12}),
    ("navier-stokes", {"frames": 3, "trajectory": False}),
]


def changed(symmetry, grid, name, values):
    """Changes apply from left to right. A periodic axis mirrors about its first point, and a shift moves forward."""
    for change in symmetry.split(", "):
        verb, subject, *rest = change.split()
        if verb == "negate":
            values = -values if subject == name else values
        elif values.ndim > 1:
            axis = grid.index(subject) - grid.ndim
            if verb == "mirror":
                values = np.roll(np.flip(values, axis), int(grid[subject].periodic), axis)
            elif verb == "swap":
                values = values.swapaxes(-1, -2)
            elif rest == ["-y"]:
                values = np.roll(values, (3, -3), (-2, -1))
            else:
                values = np.roll(values, round(float(rest[0]) * grid[subject].points) if rest else 3, axis)
    return values


@pytest.mark.parametrize(
    ("problem", "points", "symmetry"),
    [
        pytest.param(problem, points, symmetry, id=f"{name}-{points}-{symmetry}")
        for name, settings in VARIANTS
        for problem in [named(name, **settings)]
        for points in (16, 15)
        for symmetry in problem.symmetries(problem.grid(points))
    ],
)
def test_a_changed_run_is_a_run(problem, points, symmetry, error):
    grid = problem.grid(points)
    case = problem.sample(grid, range(2))

    def change(arrays):
        return {name: changed(symmetry, grid, name, values) for name, values in arrays.items()}

    outputs = problem.solve(grid, case.inputs, case.time, case.params)
    again = problem.solve(grid, change(case.inputs), case.time, change(case.params))
    for name, values in change(outputs).items():
        assert error(again[name], values) < 2e-5
        assert error(outputs[name], values) > 0.01


def test_symmetries_that_the_grid_or_the_parameters_cannot_carry_are_left_out():
    flow, drift = named("navier-stokes"), named("advection", speed=1)
    assert [len(flow.symmetries(flow.grid(points))) for points in (15, 18, 16)] == [1, 2, 3]
    assert not any("mirror" in symmetry for symmetry in drift.symmetries(drift.grid(16)))
