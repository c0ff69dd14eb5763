"""Error bands and design, against their targets: `python benchmarks/uses.py [PART ...]`.

`bands` runs on one thread and counts its processor time. `design` runs the labs as a user does.
"""

import argparse
import time
from contextlib import contextmanager
from unittest import mock

import numpy as np
import torch

import fourierop as fo
from fourierop.labs import rod
from fourierop.labs.lab import Lab

SHORT = fo.Grid(x=fo.Axis(32))


@contextmanager
def one_thread():
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    with mock.patch("fourierop.training.budget.clock", time.process_time):
        yield
    torch.set_num_threads(threads)


def noisy_rod(seed, even):
    """With white noise of 1% of each run's root mean square, or if `even`, of one level for all runs and seeds."""
    data = rod.runs(1600, seed)
    u = data.outputs["u"]
    square = np.mean(rod.runs(1600, 0).outputs["u"] ** 2) if even else np.mean(u**2, axis=1, keepdims=True)
    noise = 0.01 * np.sqrt(square) * np.random.default_rng([seed, 1]).standard_normal(u.shape)
    return fo.Dataset(data.grid, data.inputs, {"u": u + noise}, data.time)


BANDED = {  # how to make the runs of a seed, and the seconds of training
    "Burgers, 128 points": (lambda seed: fo.generate("burgers", 1000, 128, seed), 15),
    "Darcy, 33²": (lambda seed: fo.generate("darcy", 1000, 33, seed), 25),
    "Rod": (lambda seed: rod.runs(1600, seed), 10),
    "Rod, 1% noise on each run": (lambda seed: noisy_rod(seed, even=False), 10),
    "Rod, 1% even noise": (lambda seed: noisy_rod(seed, even=True), 10),
}


def finer(field, grid, times=3):
    """The same field, squeezed and repeated: by reflection where an axis is not periodic."""
    for dim, axis in enumerate(grid, 1):
        index, last = times * np.arange(axis.points), axis.points - 1
        field = field.take(index % axis.points if axis.periodic else last - abs(last - index % (2 * last)), dim)
    return field


def halves(model, data, change=lambda field: field, **asked):
    inputs = {name: change(field) for name, field in data.inputs.items()}
    found = model.predict(inputs, data.time, data.params, interval=0.9, check=False, **asked)
    (name,) = data.outputs
    truth = data.outputs[name]
    inside = (found[f"{name}_lower"] <= truth) & (truth <= found[f"{name}_upper"])
    return (found[f"{name}_upper"] - found[f"{name}_lower"]) / 2, inside, np.abs(found[name] - truth)


@one_thread()
def bands(seed):
    row("Problem", "Method", "Error", "Values held", "Half-width", "Against a constant band", "Whole fields held",
        "Wider on finer inputs", "Wider on larger inputs", heading=True)  # fmt: skip
    for problem, (make, seconds) in BANDED.items():
        train, test = make(seed), make(seed + 1)
        for method in ("laplace", "ensemble"):
            model = fo.fit_with_uncertainty(train, method=method, seconds=seconds, seed=seed, progress=False)
            half, inside, error = halves(model, test)
            whole = halves(model, test, whole_field=True)[1].reshape(len(test), -1).all(axis=1)
            changes = (lambda field, grid=test.grid: finer(field, grid), lambda field: 3 * field)
            wider = (f"{halves(model, test, change)[0].mean() / half.mean():.3g}×" for change in changes)
            constant = np.quantile(error, inside.mean())
            cells = (
                f"{inside.mean():.1%}",
                f"{half.mean():.2g}",
                f"{half.mean() / constant:.3f}×",
                f"{whole.mean():.1%}",
            )
            row(problem, method, f"{model.summary['validation_error']:.2g}", *cells, *wider)


def smooth_study(runs, seed):
    x, (a, b, c) = SHORT["x"].nodes, np.random.default_rng(seed).uniform([1, 1, 0], [12, 2, 3], (runs, 3)).T
    u = b[:, None] * np.expm1(np.outer(a, x)) / np.expm1(a)[:, None] + np.sin(np.outer(c * b, x))
    return fo.Dataset(SHORT, outputs={"u": u}, params={"a": a, "b": b, "c": c})


def field_study(runs, seed):
    k = np.arange(10)
    a = (
        np.random.default_rng(seed).normal(size=(runs, 10))
        / (1 + k) ** 0.7
        @ np.cos(np.pi * np.outer(k, SHORT["x"].nodes))
    )
    return fo.Dataset(SHORT, {"a": a}, {"u": np.tanh(2 * a) + 0.3 * a**2})


@one_thread()
@mock.patch("fourierop.training.finishing.LEAST_STEPS", 100)  # so that a short training ends on all the runs too
def few(seed):
    row("Study of 60 runs", "Values held", "By seed", "Whole fields held", heading=True)
    for make in (smooth_study, field_study):
        held = []
        for each in range(seed, seed + 10):
            recipe, test = fo.Recipe(width=12, depth=2, modes=6), make(400, 100 + each)
            model = fo.fit_with_uncertainty(make(60, each), steps=150, seed=each, recipe=recipe, progress=False)
            held.append([halves(model, test)[1].mean(), halves(model, test, whole_field=True)[1].all(axis=1).mean()])
        values, whole = np.transpose(held)
        row(make.__name__, f"{values.mean():.1%}", f"{values.min():.0%} to {values.max():.0%}", f"{whole.mean():.1%}")


def design(seed):
    row("Lab", "Surrogate's design", "Calls", "Seconds", "Direct design", "Calls", "Seconds", "Ratio", heading=True)
    for name in ("nozzle", "damper", "foundation"):
        lab = Lab(seed=seed, say=lambda text: None)
        lab.run(name)
        ours, direct = routes = lab.figures["surrogate"], lab.figures["direct"]
        cells = [(f"{r['objective']:.4g}", r["solver_calls"], f"{r['seconds']:.1f}") for r in routes]
        row(name, *cells[0], *cells[1], f"{ours['objective'] / direct['objective']:.4f}")


def row(*cells, heading=False):
    print("| " + " | ".join(map(str, cells)) + " |" + ("\n" + "|---" * len(cells) + "|") * heading, flush=True)


def main():
    parts = {"bands": bands, "few": few, "design": design}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts), help=", ".join(parts))
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    for part in options.parts:
        parts[part](options.seed)
        print()


if __name__ == "__main__":
    main()
