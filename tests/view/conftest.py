"""Barely trained models of each kind, with their runs."""

from functools import cache

import numpy as np
import pytest
from scipy.spatial import Delaunay

import fourierop as fo

RUNS = 12
POWER, SOFTNESS = np.linspace(2, 10, RUNS), np.geomspace(0.01, 1, RUNS)[np.arange(RUNS) * 5 % RUNS]
LINE = fo.Grid(x=fo.Axis(16))


def plate(points=12, name="T"):
    grid = fo.Grid(x=fo.Axis(points, boundary="free"), y=fo.Axis(points, boundary="free"))
    x, y = grid.mesh()
    heat = np.array(
        [p * np.exp(-((x - 0.3) ** 2 + (y - 0.6) ** 2) / (0.05 + k)) for p, k in zip(POWER, SOFTNESS, strict=True)]
    )
    return fo.Dataset(
        grid,
        outputs={name: heat, "mean": heat.mean((1, 2))},
        params={"power": POWER, "k": SOFTNESS},
        labels=[f"<b>design {run}</b>" for run in range(RUNS)],
        units={name: "K", "power": "W", "x": "m", "y": "m"},
    )


def wave():
    time = np.linspace(0, 1, 11)
    u = POWER[:, None, None] * np.exp(2j * np.pi * (LINE["x"].nodes - time[:, None]))
    return fo.Dataset(LINE, outputs={"u": u}, time=time, params={"power": POWER})


def block():
    grid = fo.Grid(x=fo.Axis(8), y=fo.Axis(7), z=fo.Axis(6))
    flow = np.sin(2 * np.pi * np.stack(grid.mesh(), -1))
    return fo.Dataset(
        grid, outputs={"v": np.multiply.outer(POWER, flow)}, params={"power": POWER}, mask=grid.mesh()[0] > 0.1
    )


def _driven():
    time = 0.5 * np.arange(9)
    load = np.sin(time + POWER[:, None])
    return time, load, np.multiply.outer(np.cumsum(load, 1) - load + 3, 2 + np.sin(2 * np.pi * LINE["x"].nodes))


def stepper():
    time, load, u = _driven()
    return fo.Trajectories(LINE, {"u": u}, time, {"load": load}, outputs={"drag": u.mean(-1)}, units={"time": "s"})


def causal():
    time, load, u = _driven()
    return fo.Dataset(LINE, outputs={"u": u}, time=time, params={"load": load})


def shapes(dimension=2, points=4):
    lattice = np.stack(np.meshgrid(*[np.linspace(0, 1, points)] * dimension), -1).reshape(-1, dimension)
    lattice += 0.2 / points * np.random.default_rng(0).uniform(-1, 1, lattice.shape)
    cells = Delaunay(lattice).simplices
    meshes = [fo.Mesh(lattice * [1 + p / 10, 1, 1][:dimension], cells) for p in POWER]
    stress = [p * np.sin(2 * mesh.points.sum(1)) for p, mesh in zip(POWER, meshes, strict=True)]
    outputs = {"stress": stress, "strain": [each[cells].mean(1) for each in stress]}
    return fo.Dataset(meshes, outputs=outputs, params={"power": POWER}, axes={"strain": "sample,cell"})


KINDS = {each.__name__: each for each in (plate, wave, block, stepper, causal, shapes)}


@pytest.fixture(scope="session")
def trained(tiny_fit):
    """The model and the runs of a kind."""

    @cache
    def make(kind, **options):
        data = KINDS[kind](**options)
        return tiny_fit(data), data

    return make
