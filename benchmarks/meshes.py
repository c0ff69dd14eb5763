"""Accuracy and cost on meshes whose shape changes.

python benchmarks/meshes.py [void] [gino] [few] [files] [pina] [bracket] [scale] [--share 0.5] [--processor]

`files` needs --files FOLDER NAME: the output NAME of FOLDER/train/*.vtu and FOLDER/test/*.vtu. `--share` scales the
budgets. `--processor` counts processor time on one thread, for a busy machine, in place of time on the clock.
"""

import argparse
import math
import multiprocessing
import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import torch
from scipy import optimize
from tasks import PUBLIC, generated

import fourierop as fo
from fourierop.problems import PROBLEMS
from fourierop.training import budget

PINA = PUBLIC.parent / "pina" / "holed_poisson.pt"


def meshes_of(data):
    return [data.grids[each] for each in data.grid_of]


def errors(found, data, name):
    """The means over the runs of the relative L2 error, weighted by volume, and of the peak's relative error."""
    each = []
    for run, mesh in enumerate(meshes_of(data)):
        guess, truth = (np.reshape(values[run], (mesh.size, -1)) for values in (found, data.outputs[name]))
        miss, size = (mesh.weights() @ np.square(values).sum(1) for values in (guess - truth, truth))
        each.append([math.sqrt(miss / size), abs(np.abs(guess).max() / np.abs(truth).max() - 1)])
    return np.mean(each, axis=0)


def show(label, found, data, name):
    error, peak = errors(found, data, name)
    print(f"{label}: error {error:.4f}, of the peak {peak:.4f}", flush=True)


def scored(label, train, test, name, seconds):
    model = fo.fit(train, seconds=seconds, device="cpu", progress=False)
    label = f"{label}, {len(train)} runs, {seconds:g} s, {model.summary['steps']} steps"
    show(label, model.predict(test, check=False)[name], test, name)
    return model


def voids(runs):
    return generated("void", runs, 850, 0), generated("void", 100, 850, 1)


def void(options):
    model = scored("void", *voids(400), "stress", 60 * options.share)
    fine = generated("void", 30, 3400, 1)
    show("  on four times the nodes", model.predict(fine, check=False)["stress"], fine, "stress")


def few(options):
    scored("void", *voids(60), "stress", 60 * options.share)


def gino(options):
    """neuraloperator's, shrunk for a CPU: one mesh a step, as it takes no more, with AdamW and cosine decay."""
    from neuralop.models import GINO

    (train, test), seconds = voids(400), 60 * options.share
    torch.manual_seed(0)
    kernels = {f"{side}_gno_channel_mlp_hidden_layers": [32, 32] for side in ("in", "out")}
    kernels |= {"in_gno_radius": 0.06, "out_gno_radius": 0.06, "gno_use_open3d": False, "gno_use_torch_scatter": False}
    sizes = {"fno_in_channels": 2, "fno_n_modes": (12, 12), "fno_hidden_channels": 32, "gno_embed_channels": 8}
    network = GINO(2, 1, gno_coord_dim=2, **kernels, **sizes)
    latent = torch.cartesian_prod(*[torch.linspace(0, 1, 24)] * 2).reshape(1, 24, 24, 2)
    meshes, truths = meshes_of(train), [torch.tensor(train.outputs["stress"][i]).float() for i in range(len(train))]
    deviation, mean = torch.std_mean(torch.cat(truths))
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=1e-4)

    def forward(mesh):
        points = torch.tensor(mesh.points[None]).float()
        return network(points, latent, points, 4 * points - 2).flatten() * deviation + mean

    start, steps = budget.clock(), 0
    while (done := (budget.clock() - start) / seconds) < 1:
        run, steps = steps % len(meshes), steps + 1
        optimiser.param_groups[0]["lr"] = 3e-3 * (1 + math.cos(math.pi * done)) / 2
        roots = torch.tensor(meshes[run].weights()).float().sqrt()
        (((forward(meshes[run]) - truths[run]) * roots).norm() / (truths[run] * roots).norm()).backward()
        optimiser.step()
        optimiser.zero_grad()
    with torch.no_grad():
        found = [forward(mesh).numpy() for mesh in meshes_of(test)]
    show(f"void by GINO, {seconds:g} s, {steps} steps", found, test, "stress")


def files(options):
    if not options.files:
        return print("files: skipped, as --files is not given")
    folder, name = options.files
    train, test = (fo.read(str(Path(folder, part, "*.vtu")), outputs=[name]) for part in ("train", "test"))
    scored(Path(folder).name, train, test, name, 60 * options.share)


def pod_with_a_process(known, snapshots, asked):
    """A Gaussian process for each mode, with lengths and noise of greatest likelihood, and the likelier kernel."""
    mean, scale = snapshots.mean(0), np.ptp(known, axis=0)
    left, sizes, modes = np.linalg.svd(snapshots - mean, full_matrices=False)
    kernels = (lambda r: np.exp(-r * r / 2), lambda r: (1 + r + r * r / 3) * np.exp(-r))

    def matrix(kernel, logs, points):
        return kernel(np.linalg.norm((points[:, None] - known) / (scale * np.exp(logs[:-1])), axis=2))

    def own(kernel, logs):
        return matrix(kernel, logs, known) + np.exp(logs[-1]) * np.eye(len(known))

    def cost(logs, kernel, y):
        covariance = own(kernel, logs)
        return len(y) * np.log(y @ np.linalg.solve(covariance, y)) + np.linalg.slogdet(covariance)[1]

    found, bounds = mean, [(-4, 3)] * len(scale) + [(-20, 0)]
    for y, mode in zip((left * sizes).T[:20], modes, strict=False):
        fits = {k: optimize.minimize(cost, [-1] * len(scale) + [-8], (k, y), bounds=bounds) for k in kernels}
        kernel = min(fits, key=lambda k: fits[k].fun)
        found = found + np.outer(
            matrix(kernel, fits[kernel].x, asked) @ np.linalg.solve(own(kernel, fits[kernel].x), y), mode
        )
    return found


def pina(options):
    """The network sees the mesh alone. POD is also told where the hole is, and that the runs' nodes correspond."""
    if not PINA.exists():
        return print(f"pina: skipped, as {PINA} is absent")
    x, y, u, mu, cells = (np.asarray(torch.load(PINA, weights_only=True)[k]) for k in ("x", "y", "u", "mu", "triang"))
    held, kept = np.split(np.random.default_rng(0).permutation(len(mu)), [21])
    train, test = (
        fo.Dataset([fo.Mesh(np.c_[x[:, i], y[:, i]], cells) for i in runs], outputs={"u": list(u.T[runs])})
        for runs in (kept, held)
    )
    found = pod_with_a_process(mu[kept].astype(float), u.T[kept].astype(float), mu[held])
    show("pina by POD with a Gaussian process", found, test, "u")
    scored("pina", train, test, "u", 60 * options.share)


def timed(function, *arguments, **keywords):
    start = budget.clock()
    function(*arguments, **keywords)
    return budget.clock() - start


def bracket(options):
    train, test = generated("bracket", 200, 5500, 0), generated("bracket", 30, 5500, 1)
    model = scored("bracket", train, test, "stress", 600 * options.share)
    show("  displacement", model.predict(test, check=False)["displacement"], test, "displacement")
    against_the_solver(model)


def against_the_solver(model):
    """On meshes that neither has met."""
    problem, params, times = PROBLEMS["bracket"](), {"pitch": 5.0, "yaw": 10.0}, []
    for reach in np.linspace(50, 65, 5):
        one, other = (problem.template(reach=reach + more).mesh for more in (0, 0.01))
        times.append([timed(model.predict, one, params=params), timed(problem.solve, other, params=params)])
    ours, solver = np.median(times, axis=0)
    print(f"  a prediction takes {ours:.3f} s with its geometry, and the solver {solver:.2f} s: {solver / ours:.0f}×")


def shape(dimension, nodes, share):
    """A ring of triangles or a bracket of hexahedra, whose size follows `share`."""
    if dimension == 3:
        return PROBLEMS["bracket"]().template(nodes, reach=50 + 15 * share).mesh
    n = round(math.sqrt(nodes / 4))
    points = np.outer(np.linspace(0.4 + 0.2 * share, 1, n), np.exp(2j * np.pi * np.arange(4 * n) / (4 * n))).ravel()
    a = np.arange(len(points)).reshape(n, -1)
    b = np.roll(a, 1, axis=1)
    cells = np.stack([a[:-1], b[:-1], b[1:], a[:-1], b[1:], a[1:]], -1).reshape(-1, 3)
    return fo.Mesh(np.c_[points.real, points.imag], cells)


def trained_on(dimension, nodes, runs, steps):
    meshes = [shape(dimension, nodes, share) for share in np.linspace(0, 1, runs)]
    u = [np.sin(3 * mesh.points.sum(1) / np.ptp(mesh.points)) for mesh in meshes]
    return fo.fit(fo.Dataset(meshes, outputs={"u": u}), steps=steps, device="cpu", progress=False)


def peak_memory():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9


def predicting(options, dimension):
    set_clock(options)
    model = trained_on(dimension, 1000, 8, 2)
    for nodes in (10**4, 10**5, 10**6):
        start = budget.clock()
        mesh = shape(dimension, nodes, 0.5)
        made, used = budget.clock() - start, timed(model.predict, mesh, check=False)
        print(f"{dimension}D, {mesh.size:,} nodes: mesh {made:.2f} s, prediction {used:.2f} s, {peak_memory():.1f} GB")


def training(options, runs):
    set_clock(options)
    seconds = timed(trained_on, 3, 200_000, runs, 50)
    print(f"3D, {runs} meshes of 200,000 nodes, 50 steps: {seconds:.0f} s, {peak_memory():.1f} GB")


def scale(options):
    for job, argument in ((predicting, 2), (predicting, 3), (training, 30)):  # apart, for their own peak memory
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            pool.submit(job, options, argument).result()


def set_clock(options):
    if options.processor:
        torch.set_num_threads(1)
        budget.clock = time.process_time


if __name__ == "__main__":
    parts = {part.__name__: part for part in (void, gino, few, files, pina, bracket, scale)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="|".join(parts))
    parser.add_argument("--share", type=float, default=1.0)
    parser.add_argument("--processor", action="store_true")
    parser.add_argument("--files", nargs=2, metavar=("FOLDER", "NAME"))
    options = parser.parse_args()
    set_clock(options)
    for name in options.parts or parts:
        parts[name](options)
