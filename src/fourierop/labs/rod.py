"""Heat in a rod: from the first temperature u₀ and a time t to the temperature u.

∂u/∂t = ∂²u/∂x² on [0, 1], with zero ends. Each training run is seen at one random time up to 0.5.
"""

from typing import Any

import numpy as np

import fourierop as fo
from fourierop.labs import textbook
from fourierop.labs.lab import Lab

TEST_TIMES = [0.002, 0.01, 0.03, 0.1, 0.3, 0.5]


def runs(samples: int, seed: int, times: Any = None, points: int = 128) -> fo.Dataset:
    """Random starts and their exact solutions: at all the `times`, or else each at one time of its own."""
    grid = fo.Grid(x=fo.Axis(points, 0.0, 1.0, boundary="dirichlet"))
    rng, k = np.random.default_rng(seed), np.arange(1, 21)
    sines = np.sin(np.pi * np.outer(k, grid["x"].nodes))
    start = rng.standard_normal((samples, 20)) * k**-1.5
    t = 0.5 * rng.random(samples) ** 2 if times is None else np.array(times)
    later = (start if times is None else start[:, None]) * np.exp(-np.outer(t, (np.pi * k) ** 2))
    return fo.Dataset(grid, inputs={"u0": start @ sines}, outputs={"u": later @ sines}, time=t)


def run(lab: Lab) -> None:
    data = runs(1600, seed=0)
    if lab.textbook:
        models = {"model": textbook.fit(data, modes=8, envelope="x * (1 - x)", **lab.budget(steps=6000))}
    else:
        models = lab.fit_both(data, seconds=60)
    film = runs(1, seed=1, times=0.5 * np.linspace(0, 1, 40) ** 3)
    lab.present(models, test=runs(400, seed=1, times=TEST_TIMES), film=film)
