"""Heat in a plate: from the first temperature u₀ and a time t to the temperature u.

∂u/∂t = Δu on the unit square, with zero edges. Each training run is seen at one random time up to 0.25.
"""

from typing import Any

import numpy as np

import fourierop as fo
from fourierop.labs import textbook
from fourierop.labs.lab import Lab

TEST_TIMES = [0.002, 0.01, 0.03, 0.1, 0.25]


def runs(samples: int, seed: int, times: Any = None, points: int = 64) -> fo.Dataset:
    """Random starts and their exact solutions: at all the `times`, or else each at one time of its own."""
    side = fo.Axis(points, 0.0, 1.0, boundary="dirichlet")
    rng, k = np.random.default_rng(seed), np.arange(1, 9)
    sines, squares = np.sin(np.pi * np.outer(k, side.nodes)), k[:, None] ** 2 + k**2
    start = rng.standard_normal((samples, 8, 8)) * squares**-0.75
    t = 0.25 * rng.random(samples) ** 2 if times is None else np.array(times)
    later = (start if times is None else start[:, None]) * np.exp(-(np.pi**2) * squares * t[:, None, None])
    first, last = sines.T @ start @ sines, sines.T @ later @ sines
    return fo.Dataset(fo.Grid(x=side, y=side), inputs={"u0": first}, outputs={"u": last}, time=t)


def run(lab: Lab) -> None:
    data = runs(1000, seed=0)
    if lab.textbook:
        edges = "x * (1 - x) * y * (1 - y)"
        models = {"model": textbook.fit(data, modes=8, batch=32, envelope=edges, **lab.budget(steps=5000))}
    else:
        models = lab.fit_both(data, seconds=180)
    film = runs(1, seed=1, times=0.25 * np.linspace(0, 1, 30) ** 3)
    lab.present(models, test=runs(200, seed=1, times=TEST_TIMES), film=film)
