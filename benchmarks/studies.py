"""Design studies of few runs, against the classical reduced models.

python benchmarks/studies.py [STUDY ...] [--seconds 60] [--network] [--folder FOLDER] [--seed 0]

Each error is the mean over the test runs of the relative L2 error over the nodes. `--network` adds the network alone,
which costs a second budget. With `--folder`, the boards are read from FOLDER/doe_fixed and FOLDER/doe. Each of those
holds train/ and test/, with the parameters in doe.csv and the columns x, y and T in run_1.csv, run_2.csv and so on.
"""

import argparse
import time
import warnings
from functools import partial
from pathlib import Path
from typing import NamedTuple

import ezyrb
import numpy as np
import pandas as pd
from scipy import sparse, special
from scipy.sparse.linalg import spsolve
from scipy.spatial import Delaunay
from scipy.stats import qmc
from sklearn.exceptions import ConvergenceWarning
from sklearn.gaussian_process import GaussianProcessRegressor, kernels
from tasks import PUBLIC

import fourierop as fo

TESTS, AMBIENT = 40, 300.0
BOARD = fo.Grid(x=fo.Axis(40, 0, 0.2), y=fo.Axis(24, 0, 0.12))
COOLING = {"power": (2, 10), "k": (5, 60), "speed": (0.5, 4)}


class Study(NamedTuple):
    """The last `tests` runs are the test. Errors are relative to the field less `zero`."""

    domain: fo.Grid
    params: pd.DataFrame
    fields: np.ndarray
    zero: float = 0.0
    tests: int = TESTS

    def dataset(self, rows):
        params = {name: column.to_numpy()[rows] for name, column in self.params.items()}
        return fo.Dataset(self.domain, outputs={"u": self.fields[rows]}, params=params)

    def error(self, guess):
        truth = self.fields[-self.tests :].reshape(self.tests, -1)
        misses = np.reshape(guess, truth.shape) - truth
        return np.mean(np.linalg.norm(misses, axis=1) / np.linalg.norm(truth - self.zero, axis=1))


def solved(domain, solve, ranges, seed, runs=60, zero=0.0):
    """On two Latin hypercubes."""
    units = [qmc.LatinHypercube(len(ranges), seed=2 * seed + i).random(n) for i, n in enumerate((runs, TESTS))]
    params = pd.DataFrame(qmc.scale(np.concatenate(units), *zip(*ranges.values(), strict=True)), columns=list(ranges))
    return Study(domain, params, np.array([solve(**row) for row in params.to_dict("records")]), zero)


def board(power, k, speed, x0=0.08, y0=0.05, width=0.012, inlet=AMBIENT):
    """A 1.6 mm board with insulated edges. Air along x carries and draws off the heat of a chip."""

    def second_derivative(nodes):
        differences = np.diff(np.eye(len(nodes)), axis=0)
        volumes = np.r_[0.5, np.ones(len(nodes) - 2), 0.5]
        return -differences.T @ differences / volumes[:, None] / (nodes[1] - nodes[0]) ** 2

    x, y = (axis.nodes for axis in BOARD)
    upwind = np.diff(np.eye(len(x)), axis=0, prepend=np.eye(len(x))[:1]) / (x[1] - x[0])
    along, across = 0.6 * speed * upwind - 1.6e-3 * k * second_derivative(x), -1.6e-3 * k * second_derivative(y)
    system = sparse.kronsum(across, along) + (10 + 15 * speed**0.8) * sparse.eye(BOARD.size)
    heat = power / (2 * np.pi * width**2) * np.exp(-np.add.outer((x - x0) ** 2, (y - y0) ** 2) / (2 * width**2))
    return inlet + spsolve(system.tocsc(), heat.ravel()).reshape(BOARD.shape)


def boards(name, ranges, options):
    if options.folder is None:
        return solved(BOARD, board, COOLING | ranges, options.seed, zero=AMBIENT)
    folders = [options.folder / name / part for part in ("train", "test")]
    tables = [pd.read_csv(folder / "doe.csv", index_col="run") for folder in folders]
    fields = [
        pd.read_csv(folder / f"run_{run}.csv").to_numpy()[:, -1].reshape(BOARD.shape)
        for folder, table in zip(folders, tables, strict=True)
        for run in table.index
    ]
    return Study(BOARD, pd.concat(tables), np.array(fields), AMBIENT, len(tables[1]))


def aerofoil(options):
    """Public: the pressure along a transonic aerofoil's outline, with a moving shock."""
    if not (folder := PUBLIC.parent / "smithers").exists():
        return None
    params, pressure = np.load(folder / "params.npy"), np.load(folder / "snapshots_p_airfoil.npy")
    order = np.random.default_rng(options.seed).permutation(len(params))
    return Study(fo.Grid(s=fo.Axis(pressure.shape[1])), pd.DataFrame({"mu": params[order, 0]}), pressure[order])


def smooth(options):
    """A boundary layer, u'' = Pe u', from 40 runs."""
    grid = fo.Grid(x=fo.Axis(128))
    return solved(grid, lambda pe: np.expm1(pe * grid["x"].nodes) / np.expm1(pe), {"pe": (1, 30)}, options.seed, 40)


def front(options):
    """A solute that enters a column, after unit time: Ogata and Banks's solution, with retardation."""
    grid = fo.Grid(x=fo.Axis(256))

    def solve(speed, dispersion, retardation):
        x, v, d = grid["x"].nodes, speed / retardation, dispersion / retardation
        ahead, behind = (x - v) / (2 * d**0.5), (x + v) / (2 * d**0.5)
        return (special.erfc(ahead) + np.exp(-(ahead**2)) * special.erfcx(behind)) / 2

    return solved(grid, solve, {"speed": (0.3, 0.9), "dispersion": (1e-4, 1e-3), "retardation": (1, 2)}, options.seed)


def plate(options):
    """On one mesh: the von Mises stress about a hole in a plate under remote loads and a pressure, after Kirsch."""
    rings = [r * np.exp(2j * np.pi * (np.arange(40) + i / 2) / 40) for i, r in enumerate(np.geomspace(1, 4, 12))]
    z = np.concatenate(rings)
    points = np.c_[z.real, z.imag]
    triangles = Delaunay(points).simplices
    mesh = fo.Mesh(points, [("triangle", triangles[triangles.max(axis=1) >= len(rings[0])])])

    def solve(load, ratio, angle, pressure):
        q, twice = abs(z) ** -2, 2 * (np.angle(z) - angle)
        mean, half = load * (1 + ratio) / 2, load * (1 - ratio) / 2
        radial = mean * (1 - q) + half * (1 - 4 * q + 3 * q**2) * np.cos(twice) - pressure * q
        hoop = mean * (1 + q) - half * (1 + 3 * q**2) * np.cos(twice) + pressure * q
        shear = -half * (1 + 2 * q - 3 * q**2) * np.sin(twice)
        return np.sqrt(radial**2 - radial * hoop + hoop**2 + 3 * shear**2)

    ranges = {"load": (50, 150), "ratio": (-0.5, 0.8), "angle": (0, np.pi / 2), "pressure": (0, 60)}
    return solved(mesh, solve, ranges, options.seed)


def fin(options):
    """A fin that loses heat to the air and by radiation, by Newton's method."""
    grid = fo.Grid(x=fo.Axis(96, 0, 0.1))
    differences = np.diff(np.eye(96), axis=0) / grid["x"].nodes[1]
    conduction = 1e-3 * (differences.T @ differences)[1:]

    def solve(base, k, film, emissivity):
        u, radiation = np.full(96, base), 5.67e-8 * emissivity
        for _ in range(20):
            residual = k * conduction @ u + film * (u[1:] - AMBIENT) + radiation * (u[1:] ** 4 - AMBIENT**4)
            u[1:] -= np.linalg.solve(k * conduction[:, 1:] + np.diag(film + 4 * radiation * u[1:] ** 3), residual)
        return u

    ranges = {"base": (400, 1200), "k": (15, 200), "film": (5, 100), "emissivity": (0.1, 0.9)}
    return solved(grid, solve, ranges, options.seed, zero=AMBIENT)


STUDIES = {
    "board": partial(boards, "doe_fixed", {"width": (0.008, 0.02), "inlet": (290, 320)}),
    "moving": partial(boards, "doe", {"x0": (0.04, 0.14), "y0": (0.03, 0.09)}),
    **{each.__name__: each for each in (aerofoil, smooth, front, plate, fin)},
}


def with_ezyrb(known, snapshots, asked):
    model = ezyrb.ReducedOrderModel(ezyrb.Database(known, snapshots), ezyrb.POD(), ezyrb.RBF()).fit()
    return model.predict(asked)


def with_plain_process(known, snapshots, asked):
    """One kernel for all the POD's amplitudes, by the marginal likelihood, which also picks its kind."""
    mean = snapshots.mean(axis=0)
    _, sizes, patterns = np.linalg.svd(snapshots - mean, full_matrices=False)
    patterns = patterns[sizes > 1e-7 * sizes[0]]
    scores, lengths, fits = (snapshots - mean) @ patterns.T, np.ones(known.shape[1]), []
    for shape in (kernels.Matern(lengths, (1e-2, 1e3), nu=2.5), kernels.RBF(lengths, (1e-2, 1e3))):
        kernel = kernels.ConstantKernel() * shape + kernels.WhiteKernel(1e-6, (1e-12, 1))
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            regressor = GaussianProcessRegressor(kernel, n_restarts_optimizer=2, random_state=0)
            fits.append(regressor.fit(known, scores / scores.std()))
    best = max(fits, key=lambda each: each.log_marginal_likelihood_value_)
    return mean + best.predict(asked).reshape(len(asked), -1) * scores.std() @ patterns


def row(study, options):
    train, test = slice(-study.tests), slice(-study.tests, None)
    params, snapshots = study.params.to_numpy(), study.fields.reshape(len(study.fields), -1)
    units = (params - params[train].min(axis=0)) / np.ptp(params[train], axis=0)
    rbf, plain = (study.error(f(units[train], snapshots[train], units[test])) for f in (with_ezyrb, with_plain_process))

    def ours(recipe):
        started = time.perf_counter()
        model = fo.fit(study.dataset(train), seconds=options.seconds, seed=options.seed, recipe=recipe, progress=False)
        seconds = time.perf_counter() - started
        return study.error(model.predict(study.dataset(test), check=False)["u"]), seconds, model.summary["plan"]

    network = ours(fo.Recipe(linear=False))[0] if options.network else np.nan
    error, seconds, plan = ours(None)
    errors = ["-" if np.isnan(each) else f"{each:.2g}" for each in (rbf, plain, network, error)]
    ratios = [f"{error / each:.2g}" for each in (rbf, np.fmin(plain, network))]
    process = plan.get("Gaussian process", {}).get("choice") or "unused"
    return [str(len(params[train])), *errors, *ratios, process, f"{seconds:.1f}"]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("studies", nargs="*", metavar="STUDY", help=f"any of {', '.join(STUDIES)}; by default all")
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--network", action="store_true")
    parser.add_argument("--folder", type=Path)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    if unknown := set(options.studies) - set(STUDIES):
        parser.error(f"There is no study {unknown.pop()!r}. Choose from {', '.join(STUDIES)}.")
    print(
        "| Study | Runs | EZyRB | Plain process | Network alone | Defaults | Over EZyRB | Over the better of the other "
        "two | Process | Seconds |\n" + "|---" * 10 + "|"
    )
    for name in options.studies or STUDIES:
        study = STUDIES[name](options)
        print("|", " | ".join([name, *(row(study, options) if study else ["skipped: no data"])]), "|", flush=True)


if __name__ == "__main__":
    main()
