"""Each kind of network on the problem that it is for, in equal time: `python benchmarks/variants.py [STUDY ...]`.

Runs take one thread and are charged its processor time. None has a linear part, so the table shows what the networks
themselves do. Results are kept in benchmarks/cache; delete variant-*.json there to measure them again.
"""

import argparse
import json
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache, partial
from unittest import mock

import numpy as np
import torch
from tasks import CACHE, generated
from variant_tasks import conduction, l_shape, poisson, relaxation, undeclared

import fourierop as fo
from fourierop.labs import beam, rod
from fourierop.training.soap import Soap


@dataclass(frozen=True)
class Study:
    """`draw(samples, seed)` gives the data; `models` are kinds, each with any choices of the recipe."""

    draw: Callable
    samples: int
    seconds: float
    seeds: int
    models: list
    extras: dict = field(default_factory=dict)  # further figures, as functions of the surrogate and the test data


def error(surrogate, data, metric=lambda miss, truth: np.linalg.norm(miss, axis=1) / np.linalg.norm(truth, axis=1)):
    ((name, truth),) = data.outputs.items()
    guess = surrogate.predict(data, check=False)[name]
    return float(metric((guess - truth).reshape(data.examples, -1), truth.reshape(data.examples, -1)).mean())


def peak_error(surrogate, data):
    return error(surrogate, data, lambda miss, truth: np.abs((truth + miss).max(1) / truth.max(1) - 1))


def elsewhere(draw):
    return lambda surrogate, _: error(surrogate, draw())


def kernel_error(exact, surrogate, data):
    """How far the derivative of output by input, at a test input, is from `exact(x, y)` where that is not NaN."""
    ((name, values),), x = data.inputs.items(), data.grid.axes[0].nodes
    copies = torch.tensor(values[:1]).repeat(len(x), 1).requires_grad_()
    (answer,) = surrogate.predict({name: copies}, check=False).values()
    found = torch.autograd.grad(answer.diagonal().sum(), copies)[0].numpy() / (data.grid.weights() * np.ptp(x))
    truth = exact(x[:, None], x)
    return float(np.sqrt(np.nansum((found - truth) ** 2) / np.nansum(truth**2)))


def green(x, y):
    return np.minimum(x, y) * (1 - np.maximum(x, y))


def decay(t, s):
    return np.where(t == s, np.nan, np.exp(-5 * np.abs(t - s)) * (t > s))  # it jumps at t = s


def problem(name, points, **settings):
    return lambda samples, seed: generated(name, samples, points, seed, **settings)


def bases(*names):
    return [("fno", {"basis": name}) for name in names]


def kinds(*names):
    return [(name, {}) for name in names]


OTHER_MESHES = {
    "on 3201 nodes": elsewhere(partial(l_shape, 100, 1, refinements=5)),
    "on graded points": elsewhere(partial(l_shape, 100, 1, (1200, 1201), grading=1)),
}
STUDIES = {
    "l-mesh": Study(partial(l_shape, refinements=4), 600, 15, 2, kinds("kernel"), OTHER_MESHES),
    "l-points": Study(partial(l_shape, nodes=(700, 900)), 600, 20, 3, [("kernel", {"width": 24})]),
    "poisson": Study(poisson, 500, 12, 3, kinds("kernel"), {"kernel": partial(kernel_error, green)}),
    "relaxation": Study(relaxation, 200, 10, 3, kinds("laplace"), {"kernel": partial(kernel_error, decay)}),
    "duffing": Study(problem("duffing", 256, damping=0.0), 200, 15, 3, kinds("fno", "laplace")),
    "composite": Study(
        problem("composite", 64), 600, 40, 1, kinds("fno", "u-shaped"),
        {"peak": peak_error, "at 128²": elsewhere(partial(generated, "composite", 20, 128, 1))},
    ),
    "conduction-3d": Study(conduction, 300, 50, 1, kinds("fno", "factorized")),
    "beam": Study(
        lambda *given: undeclared(beam.runs(*given)), 200, 5, 3,
        [*bases("mixed", "cosine", "polynomial"), *kinds("learned-basis")],
    ),
    "rod": Study(
        lambda *given: undeclared(rod.runs(*given)), 1600, 12, 3, [*bases("mixed", "sine"), *kinds("learned-basis")]
    ),
    "darcy-128": Study(
        problem("darcy", 128), 200, 15, 1, [("fno", {"coarse": False, "batch": 16}), *kinds("fno", "transform-once")]
    ),
}  # fmt: skip


@cache
def data_of(name):
    study = STUDIES[name]
    return study.draw(study.samples, 0), study.draw(100, 1)


def measure(name, kind, choices, seed):
    study, (train, test), moments, step = STUDIES[name], data_of(name), [], Soap.step

    def timed_step(*given):
        moments.append(time.process_time())
        step(*given)

    recipe = fo.Recipe(linear=False, **choices)
    with mock.patch("fourierop.training.budget.clock", time.process_time), mock.patch.object(Soap, "step", timed_step):
        surrogate = fo.fit(train, kind, seconds=study.seconds, seed=seed, recipe=recipe, progress=False)
    return {
        "error": error(surrogate, test),
        "step": 1e3 * float(np.median(np.diff(moments))),
        "parameters": sum(weight.numel() for weight in surrogate.operator.parameters()),
        **{label: figure(surrogate, test) for label, figure in study.extras.items()},
    }


def kept(name, kind, choices, seed):
    path = CACHE / ("-".join(map(str, ["variant", name, kind, *choices.values(), seed])) + ".json")
    if not path.exists():
        CACHE.mkdir(exist_ok=True)
        path.write_text(json.dumps(measure(name, kind, choices, seed)))
    return json.loads(path.read_text())


def spread(values):
    return f"{np.mean(values):.3g}" + f" ({min(values):.3g} to {max(values):.3g})" * (len(values) > 1)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("studies", nargs="*", default=list(STUDIES), help=", ".join(STUDIES))
    torch.set_num_threads(1)
    warnings.simplefilter("ignore", fo.ExtrapolationWarning)
    print("| Study | Runs | Seconds | Model | Error | Step, ms | Parameters | Other errors |\n" + "|---" * 8 + "|")
    for name in parser.parse_args().studies:
        study = STUDIES[name]
        # The models take turns, so that a machine whose speed drifts favours none.
        turns = [[kept(name, *model, seed) for model in study.models] for seed in range(study.seeds)]
        for (kind, choices), runs in zip(study.models, zip(*turns, strict=True), strict=True):
            figures = {label: [run[label] for run in runs] for label in runs[0]}
            cells = [
                *(name, study.samples, study.seconds),
                ", ".join([f"`{kind}`", *(f"{key}={value}" for key, value in choices.items())]),
                spread(figures["error"]),
                f"{np.mean(figures['step']):.0f}",
                f"{figures['parameters'][0]:,}",
                "; ".join(f"{label} {spread(figures[label])}" for label in study.extras),
            ]
            print("|", " | ".join(map(str, cells)), "|", flush=True)


if __name__ == "__main__":
    main()
