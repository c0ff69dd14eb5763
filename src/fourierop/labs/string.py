"""A plucked string: from the first shape u₀ and a time t to the shape u.

∂²u/∂t² = ∂²u/∂x² on [0, 1], with zero ends, released from rest. Training sees 40 shapes at 32 times up to 1.
"""

from typing import Any

import numpy as np

import fourierop as fo
from fourierop.labs import textbook
from fourierop.labs.lab import Lab

TEST_TIMES = [0.05, 0.2, 0.4, 0.6, 0.8, 0.99]


def runs(samples: int, seed: int, times: Any, points: int = 128) -> fo.Dataset:
    """Random first shapes, and their exact motion at these times."""
    grid = fo.Grid(x=fo.Axis(points, 0.0, 1.0, boundary="dirichlet"))
    k = np.arange(1, 11)
    sines = np.sin(np.pi * np.outer(k, grid["x"].nodes))
    start = np.random.default_rng(seed).standard_normal((samples, 10)) * k**-1.5
    later = start[:, None] * np.cos(np.pi * np.outer(times, k))
    return fo.Dataset(grid, inputs={"u0": start @ sines}, outputs={"u": later @ sines}, time=times)


def run(lab: Lab) -> None:
    data = runs(40, seed=0, times=np.arange(1, 33) / 32)
    if lab.textbook:
        common = {"modes": 16, "envelope": "x * (1 - x)", "halvings": 3, **lab.budget(steps=10_000)}
        models = {"plain time": textbook.fit(data, **common), "cosines": textbook.fit(data, cosines=10, **common)}
    else:
        models = lab.fit_both(data, seconds=60)
    film = runs(1, seed=1, times=np.linspace(0.025, 1, 40))
    lab.present(models, test=runs(10, seed=1, times=TEST_TIMES), film=film)
