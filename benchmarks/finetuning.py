"""Fine-tuning against the old model and against training from nothing: `python benchmarks/finetuning.py`.

Every training has the same budget. The default rate was chosen with `--seed 100 --rates 0.25 0.5 1`.
"""

import argparse
from unittest import mock

import numpy as np
import torch
from tasks import generated

import fourierop as fo
from fourierop.data.subsets import joined, subset
from fourierop.training import finetuning

POINTS = {"burgers": 128, "darcy": 24}
RUNS, TESTS = 40, 50
VISCOSITIES = (0.04, 0.1), (0.01, 0.04)


def error(model, data):
    [(name, truth)] = data.outputs.items()
    misses = (model.predict(data, check=False)[name] - truth).reshape(len(data), -1)
    return np.mean(np.linalg.norm(misses, axis=1) / np.linalg.norm(truth.reshape(len(data), -1), axis=1))


def tuned(data, old, rates, budget):
    for rate in rates:
        with mock.patch.object(finetuning, "SLOWER", rate):
            yield f"Fine-tuned at {rate:g} of the rate", fo.fit(data, old, **budget)


def more_runs(problem, rates, budget):
    seed = budget["seed"]
    data, test = (generated(problem, n, POINTS[problem], 10 * seed + i) for i, n in enumerate((5 * RUNS, TESTS)))
    old = fo.fit(subset(data, np.arange(RUNS)), **budget)
    print(f"\n| {problem}, {RUNS} runs and then {5 * RUNS} | Test error |\n|---|---|")
    for name, model in [("Old", old), ("From nothing", fo.fit(data, **budget)), *tuned(data, old, rates, budget)]:
        print(f"| {name} | {error(model, test):.3g} |", flush=True)


def new_range(rates, budget):
    (first, second), tests = (
        [generated("burgers", n, 128, 10 * budget["seed"] + i + j, viscosity=nu) for j, nu in enumerate(VISCOSITIES)]
        for i, n in ((2, 2 * RUNS), (4, TESTS))
    )
    old = fo.fit(first, **budget)
    models = [("Old", old), *tuned(second, old, rates, budget)]
    with mock.patch.object(finetuning, "rehearsal_for", return_value=None):
        models.append(("Fine-tuned without rehearsal", fo.fit(second, old, **budget)))
    models.append(("Fine-tuned with the old runs", fo.fit(joined([first, second]), old, **budget)))
    print("\n| burgers, a new range of viscosity | Old range | New range | Reported |\n|---|---|---|---|")
    for name, model in models:
        errors = [*(error(model, test) for test in tests), model.summary["validation_error"]]
        print(f"| {name} |", *(f"{each:.3g} |" for each in errors), flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("studies", nargs="*", default=[*POINTS, "range"])
    parser.add_argument("--steps", type=int, default=150)
    parser.add_argument("--seconds", type=float, help="in place of the steps")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--rates", type=float, nargs="+", default=[finetuning.SLOWER])
    options = parser.parse_args()
    torch.set_num_threads(1)
    budget = {"seconds": options.seconds} if options.seconds else {"steps": options.steps}
    budget |= {"seed": options.seed, "progress": False}
    for study in options.studies:
        if study == "range":
            new_range(options.rates, budget)
        else:
            more_runs(study, options.rates, budget)


if __name__ == "__main__":
    main()
