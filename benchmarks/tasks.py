"""The data sets of the accuracy benchmarks. Each holds its grid and arrays, and nothing else that could help."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

import numpy as np
import torch

import fourierop as fo

ROOT = Path(__file__).parents[1]
CACHE = ROOT / "benchmarks" / "cache"
PUBLIC = ROOT.parent / "shared" / "data" / "neuraloperator"
ROLLOUT, STARTS = 10, (0, 9)


@dataclass(frozen=True)
class Task:
    seconds: float
    load: Callable[[], tuple[fo.Dataset, dict[str, fo.Dataset]]]  # the training set, and test sets by name


def generated(problem, samples, points, seed, **settings):
    """Solved once and kept on disk; without the symmetries that the problem declares."""
    path = CACHE / ("-".join(map(str, [problem, samples, points, seed, *settings.values()])) + ".npz")
    if not path.exists():
        fo.write(fo.generate(problem, samples, points, seed, **settings), path)
    data = fo.read(path)
    data.symmetries = ()
    return data


def solved(problem, points, train, test):
    return lambda: (generated(problem, train, points, 0), {"": generated(problem, test, points, 1)})


def public(name, boundary, pick=...):
    arrays = torch.load(PUBLIC / f"{name}.pt", weights_only=True)
    x, y = arrays["x"].float().numpy(), arrays["y"][pick].float().numpy()
    axes = {axis: fo.Axis(n, boundary=boundary, placement="left") for axis, n in zip("xy", x.shape[1:], strict=False)}
    return fo.Dataset(fo.Grid(**axes), {"a": x}, {"u": y})


def public_darcy():
    return public("darcy_train_16", "free"), {f" at {n}²": public(f"darcy_test_{n}", "free") for n in (16, 32)}


def public_burgers():
    train, test = (public(f"burgers_{part}_16", "periodic", np.s_[:, -1]) for part in ("train", "test"))
    return train, {"": test}


TASKS = {
    "burgers": Task(60, solved("burgers", 1024, 1000, 200)),
    "public-burgers": Task(60, public_burgers),
    "public-darcy": Task(60, public_darcy),
    "darcy": Task(180, solved("darcy", 64, 1000, 200)),
    "navier-stokes": Task(600, solved("navier-stokes", 64, 200, 30)),
}


def trained(data, seconds):
    """With the defaults, for this much processor time."""
    with mock.patch("fourierop.training.budget.clock", time.process_time):
        return fo.fit(data, seconds=seconds, progress=False)


def predictor(surrogate):
    """The surrogate as a function from its one input field to its one output field."""
    (given,), (wanted,) = surrogate.schema.fields, surrogate.schema.outputs
    return lambda values: surrogate.predict({given: values}, check=False)[wanted]


def error(data, predict):
    """The mean relative L2 error of `predict`, which maps an input field to an output field, or a frame to the next."""
    (truth,) = data.outputs.values()
    if isinstance(data, fo.Trajectories):
        frames = [np.concatenate([truth[:, start] for start in STARTS])]
        for _ in range(ROLLOUT):
            frames.append(predict(frames[-1]))
        guess = np.stack(frames[1:], axis=1)
        truth = np.concatenate([truth[:, start + 1 : start + 1 + ROLLOUT] for start in STARTS])
    else:
        guess = predict(*data.inputs.values())
    miss, size = (np.linalg.norm(values.reshape(len(truth), -1), axis=1) for values in (guess - truth, truth))
    return float(np.mean(miss / size))
