"""A cantilever: from the load q to the deflection y.

y'''' = −q on [0, 1], clamped at 0 and free at 1.
"""

import numpy as np

import fourierop as fo
from fourierop.labs import textbook
from fourierop.labs.lab import Lab

CLAMPED = ("dirichlet", "free")


def runs(samples: int, seed: int, points: int = 64, boundary: str | tuple[str, str] = CLAMPED) -> fo.Dataset:
    """Random loads of a constant and three waves, and their exact deflections."""
    grid = fo.Grid(x=fo.Axis(points, 0.0, 1.0, boundary=boundary))
    x, w = grid["x"].nodes, 1j * np.pi * np.arange(1, 4)[:, None]
    wave = np.exp(w * x)
    # Integrate a wave four times; the cubic meets y = y' = 0 at 0 and y'' = y''' = 0 at 1.
    bent = (1 + w * x + np.exp(w) * (w**2 * x**2 / 2 + w**3 * x**2 * (x - 3) / 6) - wave) / w**4
    loads = np.vstack([np.ones_like(x), wave.imag, wave.real])
    deflections = np.vstack([-(x**2) * (6 - 4 * x + x**2) / 24, bent.imag, bent.real])
    weights = np.random.default_rng(seed).uniform(-1, 1, (samples, 7))
    return fo.Dataset(grid, inputs={"q": weights @ loads}, outputs={"y": weights @ deflections})


def run(lab: Lab) -> None:
    boundary = "free" if lab.textbook else CLAMPED  # the classical network is told nothing of the clamp
    data = runs(200, seed=0, boundary=boundary)
    if lab.textbook:
        models = {"model": textbook.fit(data, modes=16, **lab.budget(steps=2000))}
    else:
        models = lab.fit_both(data, seconds=30)
    lab.present(models, test=runs(100, seed=1, boundary=boundary))
