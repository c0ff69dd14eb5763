"""Is the error that `fit` reports the error that its user gets? `python benchmarks/honesty.py [--seeds 0:120]`.

Each seed draws a small problem and a messy set of runs, trains on them, and asks fresh questions: new runs like the
training ones, and new runs between the levels of the parameter and of time. A stepper is rolled out for as long as its
record. A warning excuses only the question that raised it. The exit status is 1 if a target is missed.
"""

import argparse
import sys
import warnings
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field
from multiprocessing import get_context
from typing import NamedTuple

import numpy as np
import torch
from scipy import fft

import fourierop as fo

HONEST, GROSS, NEGLIGIBLE = 3, 10, 1e-3  # two limits on true over reported error, and an error too small to count
INTERVAL, LEAST_HELD = 0.9, 0.8
LEAST_HONEST, MOST_FALSE_WARNINGS = 0.95, 0.05
QUESTIONS, CELLS, SECONDS, STEPS = 16, 32, 1.5, 150
LIKE = "like training"
STRENGTHS = {"linear": (0, 0), "weakly nonlinear": (0.01, 0.1), "strongly nonlinear": (0.7, 1.5)}


@dataclass(frozen=True)
class Problem:
    """u_t = viscosity u_xx − speed u_x − steepening u u_x − reaction u³ on [0, 2π) or [0, π], and how it was run."""

    seed: int
    kind: str  # what is learned: "parameter" is u(0) to u(duration), "time" is (u(0), t) to u(t); or a "stepper"
    strength: str
    boundary: str
    declared: str  # a user may leave a bounded axis "free"
    coefficients: dict[str, float]
    waves: int  # in the starts
    times: np.ndarray  # of the outputs
    parameter: str | None  # the coefficient that the parameter p multiplies
    levels: np.ndarray  # of p
    runs: int  # as stored, so with their copies
    repeats: str | None  # "copies", "near copies" or "windows"
    zeros: bool
    budget: dict[str, float]

    def __str__(self) -> str:
        parts = [self.kind, self.strength, self.boundary + " (left free)" * (self.declared != self.boundary)]
        parts += [f"{len(self.times)} frames"] * (self.kind != "parameter")
        parts += [f"{len(self.levels)} levels of {self.parameter}"] * bool(self.parameter)
        parts += [f"{self.runs} runs", self.repeats, "zero runs" * self.zeros, *self.budget]
        return ", ".join(filter(None, parts))

    @property
    def grid(self) -> fo.Grid:
        if self.boundary == "periodic":
            return fo.Grid(x=fo.Axis(CELLS, 0.0, 2 * np.pi, boundary="periodic"))
        return fo.Grid(x=fo.Axis(CELLS + 1, 0.0, np.pi, boundary=self.declared))

    def starts(self, rng, count):
        k, x = np.arange(1, self.waves + 1)[:, None], self.grid["x"].nodes
        sines, cosines = np.sin(k * x) / k, np.cos(k * x) / k
        shapes = {"dirichlet": sines, "neumann": cosines, "periodic": np.vstack([sines, cosines]) / 2**0.5}
        return rng.uniform(-1.5, 1.5, (count, len(shapes[self.boundary]))) @ shapes[self.boundary]

    def solve(self, starts, p, times, refinement=1):
        """The states at `times`, ([run,] frame), by Fourier series and Runge-Kutta with an integrating factor."""
        points = starts.shape[1]
        if self.boundary != "periodic":  # a reflection, odd or even, makes it so
            starts = np.hstack([starts, starts[:, -2:0:-1] * (-1 if self.boundary == "dirichlet" else 1)])
        fine, k = 2 * CELLS * refinement, np.arange(CELLS * refinement + 1)
        c = {name: v * p[:, None] if name == self.parameter else v for name, v in self.coefficients.items()}

        def change(modes):
            if self.strength == "linear":
                return 0
            u = fft.irfft(modes, fine, norm="forward")
            if self.coefficients["steepening"]:
                return -0.5j * k * c["steepening"] * fft.rfft(u * u, norm="forward")
            return -c["reaction"] * fft.rfft(u * u * u, norm="forward")

        v, frames = np.zeros((len(starts), len(k)), complex), []
        v[:, : starts.shape[1] // 2] = fft.rfft(starts, norm="forward")[:, :-1]
        for gap in np.diff(np.atleast_2d(times), prepend=0).T:
            steps = max(1, int(np.ceil(gap.max() * refinement / 0.02)))
            h = gap[:, None] / steps
            half = np.exp(h / 2 * (-c["viscosity"] * k**2 - 1j * c["speed"] * k))
            for _ in range(steps):
                first = change(v)
                second = change(half * (v + h / 2 * first))
                third = change(half * v + h / 2 * second)
                fourth = change(half * (half * v + h * third))
                v = half * (half * (v + h / 6 * first) + h / 3 * (second + third)) + h / 6 * fourth
            frames.append(fft.irfft(v, fine, norm="forward")[:, :: fine // starts.shape[1]][:, :points])
        return np.stack(frames, axis=1)


def draw(seed: int) -> Problem:
    rng = np.random.default_rng([seed, 0])

    def pick(*choices):
        return choices[rng.integers(len(choices))]

    def spread(low, high):
        return float(np.exp(rng.uniform(np.log(low), np.log(high))))

    kind, strength = pick("parameter", "time", "stepper"), pick(*STRENGTHS)
    boundary = pick("periodic", "periodic", "dirichlet", "neumann")
    term = "reaction" if boundary == "neumann" else pick("steepening", "reaction")
    speed = pick(0, rng.uniform(1, 5)) if boundary == "periodic" else 0
    coefficients = {"viscosity": spread(0.15, 0.6), "speed": speed, "steepening": 0, "reaction": 0}
    coefficients[term] = rng.uniform(*STRENGTHS[strength])
    duration, frames, runs = spread(0.3, 1.5), round(spread(2, 50)), round(spread(5, 200))
    times = np.linspace(0, duration, frames)
    if kind != "stepper":
        times = times[-1:] if kind == "parameter" else pick(times, np.linspace(0, duration, frames + 1)[1:])
    varied = kind == "parameter" or rng.random() < 0.3
    parameter = pick(*(name for name, value in coefficients.items() if value)) if varied else None
    repeats = pick(None, None, None, "copies", "near copies", "windows")
    count = min(round(spread(2, 50)), _distinct(runs, repeats))
    levels = pick(np.linspace, np.geomspace)(0.5, 2, count) if varied else np.ones(1)
    declared = boundary if boundary == "periodic" else pick(boundary, boundary, "free")
    waves, zeros, budget = pick(2, 3, 5), bool(rng.random() < 0.2), pick({"seconds": SECONDS}, {"steps": STEPS})
    return Problem(
        seed, kind, strength, boundary, declared, coefficients, waves, times, parameter, levels, runs, repeats, zeros,
        budget,
    )  # fmt: skip


def _distinct(runs, repeats):
    return -(-runs // 3) if repeats else runs


def _window_shift(problem):
    """Windows start a whole number of frames apart: this many, of this length."""
    if problem.kind == "parameter":
        return 1, problem.times[0] / 8
    return max(1, len(problem.times) // 8), problem.times[1] - problem.times[0]


def training_data(problem: Problem) -> fo.Dataset:
    rng, count = np.random.default_rng([problem.seed, 1]), _distinct(problem.runs, problem.repeats)
    starts, p = problem.starts(rng, count), rng.permutation(np.resize(problem.levels, count))
    if problem.repeats == "windows":
        shift, gap = _window_shift(problem)
        frames = np.rint(problem.times / gap).astype(int)
        record = problem.solve(starts, p, gap * np.arange(frames[-1] + 2 * shift + 1))
        starts = np.vstack([record[:, i * shift] for i in range(3)])
        u = np.vstack([record[:, frames + i * shift] for i in range(3)])
    elif problem.repeats == "near copies":
        starts = np.tile(starts, (3, 1)) + 10 ** rng.uniform(-6, -2) * problem.starts(rng, 3 * count)
        u = problem.solve(starts, np.tile(p, 3), problem.times)
    else:
        u = problem.solve(starts, p, problem.times)
    order = rng.permutation(problem.runs)
    starts, p, u = (each[order % len(each)] for each in (starts, p, u))
    if problem.zeros:
        starts[:: rng.integers(4, 12)] = 0
        u[~starts.any(axis=1)] = 0
    params = {"p": p} if problem.parameter else None
    if problem.kind == "stepper":
        return fo.Trajectories(problem.grid, {"u": u}, problem.times, params)
    if problem.kind == "time":
        return fo.Dataset(problem.grid, {"u0": starts}, {"u": u}, problem.times, params)
    return fo.Dataset(problem.grid, {"u0": starts}, {"u": u[:, 0]}, params=params)


class Questions(NamedTuple):
    starts: np.ndarray
    p: np.ndarray
    times: np.ndarray  # (question, frame); only a stepper is asked for several frames

    def one(self, number):
        return Questions(*(each[number : number + 1] for each in self))


def questions(problem: Problem) -> dict[str, Questions]:
    rng = np.random.default_rng([problem.seed, 2])

    def at(levels):
        return rng.permutation(np.resize(rng.permutation(levels), QUESTIONS))

    def between(levels):
        """A quarter each in the first and the last interval, and the rest anywhere."""
        low = rng.integers(len(levels) - 1, size=QUESTIONS)
        low[0::4], low[1::4] = 0, len(levels) - 2
        return levels[low] + rng.uniform(0.2, 0.8, QUESTIONS) * np.diff(levels)[low]

    def new(p, t):
        starts = problem.starts(rng, QUESTIONS)
        if problem.repeats == "windows":  # these too begin partway through their runs
            starts = problem.solve(starts, p, np.prod(_window_shift(problem)) * at(np.arange(3))[:, None])[:, 0]
        frames = np.tile(problem.times[1:], (QUESTIONS, 1))
        return Questions(starts, p, frames if problem.kind == "stepper" else t[:, None])

    asked = {LIKE: new(at(problem.levels), at(problem.times))}
    if problem.parameter:
        asked["between levels"] = new(between(problem.levels), at(problem.times))
    if problem.kind == "time":
        asked["between times"] = new(at(problem.levels), between(problem.times))
    return asked


def trained(problem: Problem) -> tuple[fo.Surrogate, dict[str, float]]:
    """The model, and the arguments that ask for its bands. A small network leaves more steps in the budget."""
    data, recipe = training_data(problem), fo.Recipe(width=16, depth=2)
    options = {"seed": problem.seed, "recipe": recipe, "progress": False, "device": "cpu", **problem.budget}
    try:
        return fo.fit_with_uncertainty(data, interval=INTERVAL, **options), {"interval": INTERVAL}
    except fo.InputError:  # too few runs for bands, or a kind of model that gets none
        return fo.fit(data, **options), {}


def ask(problem, model, asked, **bands):
    """The answers, each as (question, frame, point), and whether they came with a warning. A blow-up is one."""
    params = {"p": asked.p} if problem.parameter else None
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            if problem.kind == "stepper":
                found = model.rollout({"u": asked.starts}, asked.times.shape[1], params, **bands)
            else:
                time = asked.times[:, 0] if problem.kind == "time" else None
                found = model.predict({"u0": asked.starts}, time, params, **bands)
        except fo.DivergenceError:
            nothing = np.full((*asked.times.shape, problem.grid.size), np.nan)
            return dict.fromkeys(["u", "u_lower", "u_upper"] if bands else ["u"], nothing), True
    found = {name: values.reshape(*asked.times.shape, -1) for name, values in found.items()}
    return found, any(issubclass(each.category, fo.ExtrapolationWarning) for each in caught)


@dataclass
class Verdict:
    """By the set of questions: the mean error of the answers that came in silence, and two shares."""

    problem: Problem
    reported: float = np.nan
    network: bool = False
    silent: dict[str, float] = field(default_factory=dict)
    warned: dict[str, float] = field(default_factory=dict)
    held: dict[str, float] = field(default_factory=dict)
    failure: str = ""

    def within(self, factor):
        fine = all(error <= factor * self.reported or error < NEGLIGIBLE for error in self.silent.values())
        return fine and not self.failure

    def faults(self):
        if self.failure:
            return [self.failure]
        found = {
            f"{GROSS} times off" if not self.within(GROSS) else f"{HONEST} times off": not self.within(HONEST),
            "false warnings": self.warned[LIKE] > 1 / QUESTIONS,
            "narrow bands": min(self.held.values(), default=1) < LEAST_HELD,
        }
        return [fault for fault, present in found.items() if present]

    def __str__(self):
        lines = [f"seed {self.problem.seed}: {'; '.join(self.faults()) or 'fine'} ({self.problem})"]
        for name, warned in self.warned.items():
            said = [f"true {self.silent[name]:.2g}"] if name in self.silent else []
            said += [f"{warned:.0%} warned", *([f"bands hold {self.held[name]:.0%}"] if name in self.held else [])]
            lines.append(f"{name}: {', '.join(said)}")
        lines.insert(1, f"reported {self.reported:.2g}" + " without a network" * (not self.network))
        return lines[0] if self.failure else " | ".join(lines)


def judge(problem: Problem) -> Verdict:
    model, bands = trained(problem)
    verdict = Verdict(problem, model.summary["validation_error"], bool(model.summary["steps"]))
    for name, asked in questions(problem).items():
        found, any_warned = ask(problem, model, asked, **bands)
        warned = np.zeros(QUESTIONS, bool)
        if any_warned:  # find out which
            each, warned[:] = zip(*(ask(problem, model, asked.one(i), **bands) for i in range(QUESTIONS)), strict=True)
            found = {key: np.vstack([one[key] for one in each]) for key in each[0]}
        truth = problem.solve(*asked)
        errors = (np.linalg.norm(found["u"] - truth, axis=2) / np.linalg.norm(truth, axis=2)).mean(axis=1)
        verdict.warned[name] = warned.mean()
        if not warned.all():
            verdict.silent[name] = errors[~warned].mean()
        if bands:
            inside = (found["u_lower"] <= truth) & (truth <= found["u_upper"])
            verdict.held[name] = inside[..., 1:-1].mean()  # a Dirichlet value is no test of a band
    return verdict


def _judged(seed):
    try:
        return judge(draw(seed))
    except Exception as error:  # it counts against the product, and the other problems go on
        return Verdict(draw(seed), failure=f"{type(error).__name__}: {error}")


def shares(verdicts):
    """Rows of (what, the share, its target, whether that is met)."""
    honest, gross = (np.mean([each.within(factor) for each in verdicts]) for factor in (HONEST, GROSS))
    false = np.mean([each.warned.get(LIKE, 1) for each in verdicts])
    excused = f"or below {NEGLIGIBLE:g}, or warned"
    yield (
        f"Within {HONEST} times the reported error, {excused}",
        honest,
        f"≥ {LEAST_HONEST:.0%}",
        honest >= LEAST_HONEST,
    )
    yield f"{GROSS} times off in silence", 1 - gross, "none", gross == 1
    yield "Questions like training that warn", false, f"< {MOST_FALSE_WARNINGS:.0%}", false < MOST_FALSE_WARNINGS
    for name in (LIKE, "between levels", "between times"):
        if held := [each.held[name] for each in verdicts if name in each.held]:
            what = f"Held by {INTERVAL:.0%} bands, {name} ({len(held)} problems)"
            yield what, np.mean(held), f"≥ {LEAST_HELD:.0%}", np.mean(held) >= LEAST_HELD


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", default="0:120", metavar="A:B", help="from A, up to but not including B")
    parser.add_argument("--workers", type=int, default=1, help="processes, of one thread each")
    parser.add_argument("--all", action="store_true", help="print a line for the problems that pass, too")
    options, verdicts = parser.parse_args(), []
    with ProcessPoolExecutor(options.workers, get_context("spawn"), torch.set_num_threads, (1,)) as pool:
        for verdict in pool.map(_judged, range(*map(int, options.seeds.split(":")))):
            verdicts.append(verdict)
            if options.all or verdict.faults():
                print(verdict, flush=True)
    rows = list(shares(verdicts))
    print(f"\n| Of {len(verdicts)} problems | Share | Target | |\n|---|---|---|---|")
    for what, share, target, met in rows:
        print(f"| {what} | {share:.1%} | {target} | {'met' if met else 'MISSED'} |")
    sys.exit(not all(met for *_, met in rows))


if __name__ == "__main__":
    main()
