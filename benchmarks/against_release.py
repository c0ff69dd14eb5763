"""An earlier release against this tree, each with its defaults, in equal processor time on one thread.

    python benchmarks/against_release.py RELEASE/src 60 [--problems darcy composite] [--share 0.33]

Both train on the same runs, and are tested on fresh ones: on the training grid, and on one twice as fine.
"""

import argparse
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
from tasks import CACHE, ROOT, error, trained

import fourierop as fo

PROBLEMS = {"darcy": (500, 64), "composite": (500, 64), "burgers": (1000, 1024), "navier-stokes": (100, 64)}
TEST_RUNS, TRAINING_SEED, TEST_SEED = 40, 10, 11


def files(problem, points):
    """The training set and both test sets, as plain arrays, which any release can read."""
    runs, usual = PROBLEMS[problem]
    points = points or usual
    for samples, n, seed in (
        (runs, points, TRAINING_SEED),
        (TEST_RUNS, points, TEST_SEED),
        (TEST_RUNS, 2 * points, TEST_SEED),
    ):
        path = CACHE / f"arrays-{problem}-{samples}-{n}-{seed}.npz"
        if not path.exists():
            data = fo.generate(problem, samples, n, seed)
            about = {"grid": data.grid.to_json(), "inputs": list(data.inputs), "outputs": list(data.outputs)}
            arrays = {name: values[:] for name, values in (data.inputs | data.outputs).items()}
            if isinstance(data, fo.Trajectories):
                about["time"] = data.time[0].tolist()
            CACHE.mkdir(exist_ok=True)
            np.savez(path, about=json.dumps(about), **arrays)
        yield str(path)


def loaded(path):
    arrays = np.load(path)
    about = json.loads(str(arrays["about"]))
    grid, inputs, outputs = (
        fo.Grid.from_json(about["grid"]),
        *({name: arrays[name] for name in about[role]} for role in ("inputs", "outputs")),
    )
    if "time" in about:
        return fo.Trajectories(grid, outputs, time=np.array(about["time"]))
    return fo.Dataset(grid, inputs, outputs)


def one_side(seconds, train, *tests):
    """In a process of its own, whose `fourierop` is either side's."""
    data = loaded(train)
    (wanted,) = data.outputs
    (given,) = data.inputs or data.outputs
    fo.fit(data, steps=1, progress=False)  # imports and compilation are not to count as training
    surrogate = trained(data, float(seconds))
    errors = [
        error(loaded(path), lambda values: surrogate.predict({given: values}, check=False)[wanted]) for path in tests
    ]
    print(json.dumps([surrogate.summary["steps"], *errors]))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("release", type=Path, help="the folder that holds the release's fourierop package")
    parser.add_argument("seconds", type=float)
    parser.add_argument("--problems", nargs="+", choices=PROBLEMS, default=list(PROBLEMS))
    parser.add_argument("--share", type=float, nargs="+", default=[1.0], help="of the seconds that this tree gets")
    parser.add_argument("--points", type=int, help="on each axis, in training")
    asked = parser.parse_args()
    if not (asked.release / "fourierop").is_dir():
        parser.error(f"{asked.release} holds no folder fourierop. Give the release's src folder.")

    print("| Problem | Side | Seconds | Steps | Error | Ratio | Twice as fine | Ratio |\n" + "|---" * 8 + "|")
    sides = [("release", asked.release, 1.0), *(("this tree", ROOT / "src", share) for share in asked.share)]
    for problem in asked.problems:
        paths, first = list(files(problem, asked.points)), []
        for side, source, share in sides:
            seconds = share * asked.seconds
            environment = os.environ | {"PYTHONPATH": str(source.resolve()), "OMP_NUM_THREADS": "1"}
            command = [sys.executable, __file__, "--side", str(seconds), *paths]
            steps, *errors = json.loads(subprocess.check_output(command, env=environment).splitlines()[-1])
            first = first or errors
            cells = " | ".join(f"{own:.3g} | {own / old:.2f}" for own, old in zip(errors, first, strict=True))
            print(f"| {problem} | {side} | {seconds:.3g} | {steps} | {cells} |", flush=True)


if __name__ == "__main__":
    one_side(*sys.argv[2:]) if sys.argv[1:2] == ["--side"] else main()
