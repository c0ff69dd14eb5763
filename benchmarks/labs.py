"""The labs' errors against their limits: `python benchmarks/labs.py [--recipe textbook] [LAB ...]`.

Everything runs on one thread, and a budget in seconds counts that thread's processor time, so a busy machine changes
nothing. Models and reports go to benchmarks/cache. The exit status is 1 if a limit is missed.
"""

import argparse
import sys
import time
from pathlib import Path
from unittest import mock

import numpy as np
import torch

import fourierop as fo
from fourierop.labs import beam, rod, string, string_physics
from fourierop.labs.lab import Lab

CACHE = Path(__file__).parent / "cache"
LIMITS = {
    "burgers": [0.03] * 6,
    "beam": [0.0016],
    "rod": [0.004] * 5 + [0.01],
    "string": [0.005] * 6,
    "string-physics": [0.01] * 6,
    "plate": [0.006] * 4 + [0.05],
}
# What an independent implementation of the textbook recipe gave at full length. Ours may have twice as much.
INDEPENDENT = {
    ("beam", "model"): [0.0163],
    ("rod", "model"): [0.043, 0.036, 0.039, 0.039, 0.32, 1.85],
    ("string", "plain time"): [0.068, 0.103, 0.188, 0.211, 0.112, 0.094],
    ("string", "cosines"): [0.030, 0.045, 0.066, 0.058, 0.044, 0.039],
}
SHORTENED = {"string-physics": 2000, "plate": 500}  # steps, of 20,000 and of 5000


def ran(name, **settings):
    lab = Lab(say=lambda text: None, **settings)
    lab.run(name, CACHE / f"{name}-{'textbook' if lab.textbook else 'default'}")
    return lab


def cost(training):
    return f"{training['steps']} steps, {training['seconds']:.1f} s"


def errors_of(surrogate, test):
    (figures,) = fo.evaluate(surrogate, test).figures["fields"].values()
    return figures["by_time"]["l2"] if "by_time" in figures else [figures["l2"]["mean"]]


def defaults(name, seed):
    """Rows of (case, cost, errors, limits)."""
    lab = ran(name, seed=seed)
    errors = lab.figures["errors"]["model"]
    yield name, cost(lab.figures["training"]["model"]), errors, LIMITS[name]
    if alone := lab.figures["training"].get("network alone"):
        yield f"{name}, network alone", cost(alone), lab.figures["errors"]["network alone"], [np.inf] * len(errors)
    else:
        yield f"{name}, linear part alone", "", lab.figures["linear_errors"], [np.inf] * len(errors)
    if name == "beam":
        yield "beam on 253 points", "", errors_of(lab.surrogate, beam.runs(100, seed=1, points=253)), [0.005]
    if name == "rod":
        finer = errors_of(lab.surrogate, rod.runs(400, seed=1, times=rod.TEST_TIMES, points=509))
        yield "rod on 509 points", "", finer, 2 * np.array(errors)
        surrogate = fo.fit(noisy(rod.runs(1600, seed=0)), seconds=60, seed=seed)
        clean = rod.runs(400, seed=1, times=rod.TEST_TIMES[:4])
        yield "rod with 1% noise", cost(surrogate.summary), errors_of(surrogate, clean), [0.01] * 4
    if name == "string-physics":
        alone = fo.fit(string.runs(40, seed=0, times=string_physics.RECORD), from_rest=True, seconds=120, seed=seed)
        without = errors_of(alone, string.runs(10, seed=1, times=string_physics.TEST_TIMES))
        yield "string-physics, data alone", cost(alone.summary), without, [np.inf] * 6
        yield "string-physics against data alone", "", errors, tenth_beyond_the_record(without)


def tenth_beyond_the_record(errors):
    return np.where(np.array(string_physics.TEST_TIMES) > string_physics.RECORD[-1], np.array(errors) / 10, np.inf)


def noisy(data):
    """White noise on the outputs, walls too, of 1% of the whole set's deviation: it swamps the late samples."""
    u = data.outputs["u"]
    shaken = u + 0.01 * u.std() * np.random.default_rng(2).standard_normal(u.shape)
    return fo.Dataset(data.grid, data.inputs, {"u": shaken}, data.time)


def textbook(name, seed):
    if name == "burgers":  # it has no such recipe
        return
    figures = ran(name, textbook=True, steps=SHORTENED.get(name), seed=seed).figures
    for label, errors in figures["errors"].items():
        limits = 2 * np.array(INDEPENDENT.get((name, label), np.full(len(errors), np.inf)))
        if label == "data and physics":
            limits = tenth_beyond_the_record(figures["errors"]["data alone"])
        yield f"{name}, {label}".removesuffix(", model"), cost(figures["training"][label]), errors, limits


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("labs", nargs="*", default=list(LIMITS))
    parser.add_argument("--recipe", choices=("default", "textbook"), default="default")
    parser.add_argument("--seed", type=int, default=0, help="of the training; the data stays the same")
    options = parser.parse_args()
    torch.set_num_threads(1)
    print("| Case | Training | Errors at the test times | Limits | |\n|---|---|---|---|---|")
    rows, missed = textbook if options.recipe == "textbook" else defaults, False
    with mock.patch("fourierop.training.budget.clock", time.process_time):
        for name in options.labs:
            for case, spent, errors, limits in rows(name, options.seed):
                met = all(np.less_equal(errors, limits))
                missed |= not met
                found, allowed = (" ".join(f"{v:.2g}".replace("inf", "-") for v in each) for each in (errors, limits))
                print(f"| {case} | {spent} | {found} | {allowed} | {'met' if met else 'MISSED'} |", flush=True)
    sys.exit(missed)


if __name__ == "__main__":
    main()
