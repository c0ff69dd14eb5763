"""A shock forms: from the first velocity u₀ and a time t to the velocity u.

∂u/∂t + u ∂u/∂x = 0.005 ∂²u/∂x² on a ring. Fast fluid overtakes slow, which no linear map can describe, so the network
does the work. Training sees 300 runs at 21 times up to 1, and the test asks about new runs between those times.
"""

import numpy as np
from numpy.typing import ArrayLike

import fourierop as fo
from fourierop.errors import InputError
from fourierop.labs.lab import Lab
from fourierop.problems import Burgers

TEST_TIMES = [0.07, 0.18, 0.32, 0.53, 0.77, 0.98]


def runs(samples: int, seed: int, times: ArrayLike, points: int = 128) -> fo.Dataset:
    """Random starts, and the built-in solver's solutions at these times."""
    problem = Burgers(viscosity=0.005)
    grid = problem.grid(points)
    rng = np.random.default_rng(seed)
    starts = {"u0": np.stack([problem.draw(grid, rng).inputs["u0"] for _ in range(samples)])}
    return fo.Dataset(grid, starts, problem.solve(grid, starts, np.atleast_2d(times)), time=times)


def run(lab: Lab) -> None:
    if lab.textbook:
        raise InputError("The burgers lab has no textbook recipe. Leave --recipe out.")
    lab.say("Solving the training runs.")
    model = fo.fit(runs(300, seed=0, times=np.linspace(0, 1, 21)), **lab.budget(seconds=40))
    film = runs(1, seed=1, times=np.linspace(0, 1, 40))
    lab.present({"model": model}, test=runs(40, seed=1, times=TEST_TIMES), film=film)
