"""Active learning against random and space-filling choice: `python benchmarks/active.py [PROBLEM ...]`.

Each way picks 40 of 600 candidates, and each set of runs is judged by the same plain `fit`. The rule was developed on
the first two problems, and fixed before the others were tried.
"""

import argparse
import sys
import tempfile
import warnings
from typing import NamedTuple

import numpy as np
import torch
from uses import row

import fourierop as fo
from fourierop.data.subsets import subset

RUNS, BATCH, CANDIDATES, TESTS, POINTS = 40, 10, 600, 400, 32
TRAINING = {"recipe": fo.Recipe(width=16, depth=3, modes=8, batch=16), "progress": False}
ROUND_STEPS, FINAL_STEPS = 60, 150
RING, LINE = fo.Grid(x=fo.Axis(POINTS, boundary="periodic")), fo.Grid(x=fo.Axis(2 * POINTS))


class Cases(NamedTuple):
    """With their solutions, and the coordinates that a space-filling plan works in."""

    runs: fo.Dataset
    places: np.ndarray


def evolved(rng, count, size, diffusion, change, end):
    """From random starts whose size is log-normal, by splitting on a finer grid. `change` gives the nonlinear rate."""
    fine, steps = 4 * POINTS, 400
    k = np.arange(fine // 2 + 1)
    waves = (rng.normal(size=(count, len(k))) + 1j * rng.normal(size=(count, len(k)))) * (k <= 6) / (1 + (k / 2) ** 2)
    start = u = np.fft.irfft(waves * fine / 2) * np.minimum(rng.lognormal(np.log(size), 0.8, (count, 1)), 6 * size)
    half, dt = np.exp(-diffusion * (2 * np.pi * k) ** 2 * end / steps / 2), end / steps
    for _ in range(steps):
        u = np.fft.irfft(half * np.fft.rfft(u))
        u = np.fft.irfft(half * np.fft.rfft(u + dt * change(u + dt / 2 * change(u))))
    return Cases(fo.Dataset(RING, {"u0": start[:, ::4]}, {"u": u[:, ::4]}), start[:, ::4])


def allen_cahn(rng, count):
    return evolved(rng, count, 0.15, 1e-3, lambda u: u - u**3, 2.0)


def burgers(rng, count):
    slope = 2j * np.pi * np.arange(2 * POINTS + 1)
    return evolved(rng, count, 0.15, 0.02, lambda u: -np.fft.irfft(slope * np.fft.rfft(u * u / 2)), 0.3)


def front(rng, count):
    """A reaction front, whose width spans a decade."""
    a, b, c = (places := rng.random((count, 3))).T[..., None]
    width, place, loss = 0.03 * 12**a, 0.35 + 0.3 * b, 2 * c
    x = LINE["x"].nodes
    u = np.exp(-loss * x) / (1 + np.exp((x - place) / width))
    params = {"width": width[:, 0], "place": place[:, 0], "loss": loss[:, 0]}
    return Cases(fo.Dataset(LINE, outputs={"u": u}, params=params), places)


def resonator(rng, count):
    """A damped string that is shaken at one end and elastically held at the other, through its first resonances."""
    a, b, c = (places := rng.random((count, 3))).T[..., None]
    frequency, damping, spring = 1 + 5 * a, 0.05 + 0.25 * b, 3 * c
    k, y = frequency * (1 - 1j * damping), 1 - LINE["x"].nodes
    u = (k * np.cos(k * y) + spring * np.sin(k * y)) / (k * np.cos(k) + spring * np.sin(k))
    params = {"frequency": frequency[:, 0], "damping": damping[:, 0], "spring": spring[:, 0]}
    return Cases(fo.Dataset(LINE, outputs={"u": u.real}, params=params), places)


PROBLEMS = {"Allen-Cahn": allen_cahn, "Front": front, "Burgers": burgers, "Resonator": resonator}


def space_filling(places):
    """Each next one is the farthest from those before it."""
    chosen, gaps = [0], np.full(len(places), np.inf)
    while len(chosen) < RUNS:
        gaps = np.minimum(gaps, np.linalg.norm(places - places[chosen[-1]], axis=1))
        chosen.append(gaps.argmax())
    return chosen


def explored(pool, seed):
    given = {**pool.inputs, **pool.params}

    def solver(case):
        distances = sum(np.abs(each - case[name]).reshape(len(pool), -1).sum(1) for name, each in given.items())
        return {"u": pool.outputs["u"][distances.argmin()]}

    with tempfile.TemporaryDirectory() as folder:
        candidates = subset(pool, range(len(pool)), outputs=False)
        fo.explore(
            candidates,
            solver,
            folder,
            runs=RUNS,
            batch=BATCH,
            steps=ROUND_STEPS,
            seed=seed,
            method="laplace",
            **TRAINING,
        )
        runs = fo.read(f"{folder}/data.npz")
        return subset(runs, np.random.default_rng(seed).permutation(RUNS))


def error(runs, test, seed):
    truth = test.outputs["u"]
    guess = fo.fit(runs, steps=FINAL_STEPS, seed=seed, **TRAINING).predict(test, check=False)["u"]
    return np.mean(np.linalg.norm(guess - truth, axis=1) / np.linalg.norm(truth, axis=1))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("problems", nargs="*", default=list(PROBLEMS), help=", ".join(PROBLEMS))
    parser.add_argument("--seeds", type=int, default=5)
    options = parser.parse_args()
    torch.set_num_threads(1)
    warnings.simplefilter("ignore", fo.ExtrapolationWarning)
    row(
        "Problem",
        "Active",
        "Random",
        "Space-filling",
        "Against random",
        "Against space-filling",
        "Active, by seed",
        heading=True,
    )
    ratios = []
    for name in options.problems:
        test, errors = PROBLEMS[name](np.random.default_rng(1000), TESTS).runs, []
        for seed in range(options.seeds):
            pool, places = PROBLEMS[name](np.random.default_rng(seed), CANDIDATES)
            sets = explored(pool, seed), subset(pool, range(RUNS)), subset(pool, space_filling(places))
            errors.append([error(each, test, seed) for each in sets])
            print(name, seed, np.round(errors[-1], 5), file=sys.stderr)
        means = np.mean(errors, axis=0)
        ratios.append(means[0] / means[1:])
        by_seed = ", ".join(f"{each[0]:.2g}" for each in errors)
        row(name, *(f"{each:.2g}" for each in means), *(f"{each:.2f}" for each in ratios[-1]), by_seed)
    row("Geometric mean", "", "", "", *(f"{each:.2f}" for each in np.exp(np.log(ratios).mean(axis=0))), "")


if __name__ == "__main__":
    main()
