"""Write the files that freeze a format version: `python tests/formats/freeze.py tests/formats/versionN`.

Run it once, for a new version. Its files are never written again, since they stand for what users have stored.
"""

import sys
from pathlib import Path
from signal import SIGINT, raise_signal
from unittest import mock

import numpy as np

import fourierop as fo
from fourierop.models import NETWORKS
from fourierop.training import budget

SMALL = {"width": 4, "depth": 2, "modes": 3, "gaussian_process": False}  # which would hide the networks


def line():
    """A bounded axis with a wall that a parameter sets, and a time."""
    grid, rng = fo.Grid(x=fo.Axis(12, 0.0, 2.0, ("dirichlet", "free"))), np.random.default_rng(0)
    x = grid["x"].unit
    a, wall, time = rng.normal(size=(60, 2)) @ [x, x**2], rng.uniform(1, 2, 60), rng.random(60)
    u = wall[:, None] + np.tanh(a) * time[:, None]
    return fo.Dataset(grid, {"a": a}, {"u": u}, time, {"wall": wall}, walls={"u": "wall"})


def models():
    """A name, the data, and a model trained on it."""

    def fit(data, kind="fno", by=fo.fit, recipe=(), **options):
        return data, by(data, kind, steps=20, recipe=fo.Recipe(**SMALL | dict(recipe)), progress=False, **options)

    for kind in NETWORKS:
        yield kind, *fit(line(), kind)
    yield "linear-part", *fit(line(), recipe={"linear": True})
    for method in ("laplace", "ensemble"):
        yield f"bands-{method}", *fit(line(), by=fo.fit_with_uncertainty, method=method)
    yield "walls-2d", *fit(fo.generate("darcy", 12, 8))
    flow = fo.generate("navier-stokes", 6, 8, frames=4, viscosity=(0.01, 0.1))
    yield "stepper-2d", *fit(flow, stepping=fo.Stepping(conserve="w"), recipe={"position": True, "modes": 2})


def study():
    """A logarithmic parameter, a profile on a face, and a field over decades, a complex one and a number as outputs."""
    grid, rng = fo.Grid(x=fo.Axis(8), y=fo.Axis(6)), np.random.default_rng(0)
    rate, inlet = np.geomspace(0.1, 10, 30), 1 + rng.random((30, 1)) * grid["y"].unit
    c = np.exp(-rate[:, None, None] * grid["x"].unit[:, None]) * inlet[:, None]
    outputs = {"c": c, "wave": np.exp(1j * c), "total": c.mean(axis=(1, 2))}
    return fo.Dataset(grid, {"inlet": inlet}, outputs, params={"rate": rate}, face={"inlet": "x:start"})


def jobs():
    """As `models`, for those that are asked about their own stored runs."""

    def fit(data, by=fo.fit, process=False, **options):
        recipe = fo.Recipe(**SMALL | {"gaussian_process": process})
        return data, by(data, steps=20, recipe=recipe, progress=False, **options)

    yield "study", *fit(study(), fo.fit_with_uncertainty, transform={"c": "log"})
    yield "process", *fit(study(), fo.fit_with_uncertainty, process=True)
    yield "forcing", *fit(fo.generate("heater", 20, 8, frames=4), fo.fit_with_uncertainty)
    yield "meshes", *fit(fo.generate("void", 6, 150))


def answer_runs(model, data):
    """For the first run."""
    options = {"check": False} | ({} if model.bands is None else {"interval": 0.9})
    found = model.rollout(data, 3, **options) if isinstance(data, fo.Trajectories) else model.predict(data, **options)
    return {name: np.asarray(values[0]) for name, values in found.items()}


def question(data):
    """The first two samples, under flat names that an .npz file can hold."""
    stepper = isinstance(data, fo.Trajectories)
    inputs = {name: values[:, 0] for name, values in data.outputs.items()} if stepper else data.inputs
    given = {f"inputs/{name}": values for name, values in inputs.items()}
    given |= {f"params/{name}": values for name, values in data.params.items()}
    given |= {} if stepper or data.time is None else {"time": data.time}
    return {name: np.array(values[:2]) for name, values in given.items()}


def answer(model, stored):
    inputs, params = ({k.split("/")[1]: v for k, v in stored.items() if k.startswith(p)} for p in ("inputs", "params"))
    banded = {} if model.bands is None else {"interval": 0.9}
    return model.predict(inputs, stored.get("time"), params, check=False, **banded)


def main(folder):
    folder.mkdir()
    for name, data, model in models():
        model.save(folder / f"{name}.safetensors")
        asked = question(data)
        np.savez(folder / f"{name}.npz", **asked, **{f"outputs/{k}": v for k, v in answer(model, asked).items()})
    (folder / "jobs").mkdir()
    for name, data, model in jobs():
        model.save(folder / "jobs" / f"{name}.safetensors")
        fo.write(data, folder / "jobs" / f"{name}.h5")
        np.savez(folder / "jobs" / f"{name}.npz", **answer_runs(model, data))
    data = fo.generate("burgers", 6, 8, trajectory=True, frames=3, viscosity=(0.05, 0.1))
    for suffix in ("npz", "h5"):
        fo.write(data, folder / f"generated.{suffix}")

    fo.write(line(), folder / "runs.npz")
    options = {"steps": 12, "recipe": fo.Recipe(**SMALL), "progress": False}
    runs, asked = fo.read(folder / "runs.npz"), question(line())
    ends = answer(fo.fit(runs, **options), asked)
    np.savez(folder / "resumed.npz", **asked, **{f"outputs/{k}": v for k, v in ends.items()})
    interrupted_at(6, lambda: fo.fit(runs, checkpoint=folder / "half.checkpoint", **options))


def interrupted_at(step, train):
    def factor(schedule, done, progress, plain=budget.rate_factor):
        if done + 1 == step:
            raise_signal(SIGINT)
        return plain(schedule, done, progress)

    with mock.patch.object(budget, "rate_factor", factor):
        assert train().summary["interrupted"]


if __name__ == "__main__":
    main(Path(sys.argv[1]))
