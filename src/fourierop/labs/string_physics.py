"""A string beyond its record: the equation carries the motion on where the data stops.

∂²u/∂t² = ∂²u/∂x² on [0, 1], with zero ends, released from rest. The data ends at t = 0.25, and the test at 0.5.
"""

from typing import Any

import numpy as np

import fourierop as fo
from fourierop.labs import textbook
from fourierop.labs.lab import Lab
from fourierop.labs.string import runs

RECORD = np.linspace(0, 0.25, 9)
TEST_TIMES = [0.05, 0.15, 0.25, 0.3, 0.4, 0.5]


def residual(f: Any) -> Any:
    return f.d("u", t=2) - f.d("u", x=2)


def run(lab: Lab) -> None:
    data = runs(40, seed=0, times=RECORD)
    if lab.textbook:
        common = {"modes": 16, "envelope": "x * (1 - x)", "cosines": 10, "halvings": 3, **lab.budget(steps=20_000)}
        physics = fo.Physics(
            residual, times=(0, 0.5), weight=10, scale=(5 * np.pi) ** 2, step=0.01, batch=256, blend=False
        )
        models = {
            "data alone": textbook.fit(data, **common),
            "data and physics": textbook.fit(data, physics=physics, **common),
        }
    else:
        physics = fo.Physics(residual, times=(0, 0.5))
        models = lab.fit_both(data, seconds=120, physics=physics, from_rest=True)
    film = runs(1, seed=1, times=np.linspace(0, 0.5, 41))
    lab.present(models, test=runs(10, seed=1, times=TEST_TIMES), film=film)
