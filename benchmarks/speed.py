"""Time fo.FNO against neuraloperator and a plain torch.fft network of the same size, and print Markdown tables.

python benchmarks/speed.py [--device cuda] [--bfloat16] [--cases reference hard 64x64] [--measures step memory]
"""

import argparse
import math
import multiprocessing
import random
import resource
import statistics
import sys
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ProcessPoolExecutor
from typing import NamedTuple

import torch
from peers import PlainFNO, neuraloperator_fno
from torch import nn

import fourierop as fo
from fourierop.kernels import runtime
from fourierop.layers.transforms import FFT_FROM_MODES

INPUTS, DEPTH, PROJECTION = 4, 4, 128
NETWORKS = ("fourierop", "neuraloperator", "torch.fft")
TITLES = {
    "step": "Training step with Adam, ms",
    "forward": "Forward pass of the batch, ms",
    "latency": "Forward pass of one sample, ms",
    "memory": "Peak memory of two training steps, MB",
}


class Case(NamedTuple):
    group: str
    shape: tuple[int, ...]
    batch: int
    width: int
    modes: int

    @property
    def name(self) -> str:
        return "x".join(map(str, self.shape))


CASES = [
    Case("reference", (128,), 64, 32, 16),
    Case("reference", (1024,), 20, 64, 16),
    Case("reference", (64, 64), 20, 32, 12),
    Case("reference", (85, 85), 20, 32, 12),
    Case("reference", (256, 256), 4, 32, 16),
    Case("reference", (32, 32, 32), 4, 20, 8),
    Case("hard", (512,), 20, 32, 256),
    Case("hard", (48, 48), 8, 32, 24),
    Case("large", (64, 64, 64), 2, 20, 8),
]
MEMORY_FROM = 1 << 17  # points in a batch; below this the allocator's slack hides the difference


def drawn(seed: int) -> list[Case]:
    """Shapes that nothing was tuned on. Each keeps at most half of the modes that its shortest axis carries."""
    rng = random.Random(seed)
    primes = [n for n in range(200, 2000) if all(n % d for d in range(2, n))]
    cases = []
    sides = {1: primes, 2: range(25, 100, 2), 3: range(12, 36), 4: range(8, 15)}
    widths = rng.sample([20, 24, 40, *rng.sample(range(16, 49, 4), 2)], 5)
    for dimensions, width in zip((1, 2, 2, 3, 4), widths, strict=True):
        shape = tuple(rng.sample(sides[dimensions], dimensions))
        batch = max(2, min(32, rng.randrange(30_000, 80_000) // math.prod(shape)))
        most = min(24, min(shape) // 4)
        cases.append(Case("random", shape, batch, width, rng.randint(max(2, most // 2), most)))
    return cases


def build(network: str, case: Case) -> nn.Module | None:
    if network == "fourierop":
        axes = {name: fo.Axis(n, boundary="periodic") for name, n in zip("xyzw", case.shape, strict=False)}
        return fo.FNO(fo.Grid(**axes), INPUTS, 1, case.modes, case.width, DEPTH)
    make = neuraloperator_fno if network == "neuraloperator" else PlainFNO
    return make(len(case.shape), INPUTS, case.modes, case.width)


def jobs(network: str, case: Case, options: argparse.Namespace) -> dict[str, Callable[[], None]]:
    """What each measure runs, on data in the network's own layout. Empty where the network is not installed."""
    torch.manual_seed(0)
    if (built := build(network, case)) is None:
        return {}
    ours, model = network == "fourierop", built.to(options.device)
    x, target = (
        torch.randn(case.batch, *((*case.shape, n) if ours else (n, *case.shape)), device=options.device)
        for n in (INPUTS, 1)
    )
    optimiser = torch.optim.Adam(model.parameters(), 1e-4)

    def predict(inputs: torch.Tensor) -> torch.Tensor:
        # The peers stay in float32: torch.fft has no bfloat16.
        with torch.autocast(options.device.type, torch.bfloat16, enabled=options.bfloat16 and ours):
            return model(inputs)

    def step() -> None:
        optimiser.zero_grad()
        nn.functional.mse_loss(predict(x).float(), target).backward()
        optimiser.step()

    @torch.no_grad()
    def forward(samples: int = case.batch) -> None:
        predict(x[:samples])

    return {"step": step, "forward": forward, "latency": lambda: forward(1)}


def seconds(job: Callable[[], object], device: torch.device) -> float:
    start = time.perf_counter()
    job()
    if device.type == "cuda":
        torch.cuda.synchronize(device)
    return time.perf_counter() - start


def race(runners: dict[str, Callable[[], None]], device: torch.device, budget: float) -> dict[str, float]:
    """Median milliseconds. The networks take turns, so that a machine's drift falls on all alike."""
    for job in runners.values():
        seconds(job, device)
    times: dict[str, list[float]] = {network: [] for network in runners}
    for _ in range(3):
        for network, job in runners.items():
            end = time.perf_counter() + budget / 3
            times[network].append(seconds(job, device))
            while time.perf_counter() < end:
                times[network].append(seconds(job, device))
    return {network: 1e3 * statistics.median(values) for network, values in times.items()}


def _peak_bytes(device: torch.device) -> int:
    if device.type == "cuda":
        return torch.cuda.max_memory_allocated(device)
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def _training_memory(network: str, case: Case, options: argparse.Namespace) -> float:
    torch.set_num_threads(options.threads)
    jobs(network, Case("", (8,), 2, 4, 2), options)["step"]()  # so that loading the libraries is not counted
    before = _peak_bytes(options.device)
    step = jobs(network, case, options)["step"]
    step()
    step()
    return (_peak_bytes(options.device) - before) / 1e6


def memory(network: str, case: Case, options: argparse.Namespace) -> float:
    """In a process of its own, forked from a small server: a child of this one would inherit its peak."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("forkserver")) as pool:
        return pool.submit(_training_memory, network, case, options).result()


def matrix_rate(device: torch.device, dtype: torch.dtype) -> float:
    """Operations a second in one large product."""
    n = 8192 if device.type == "cuda" else 1024
    matrix = torch.randn(n, n, device=device, dtype=dtype)
    times: list[float] = []
    while len(times) < 2 or sum(times) < 0.5:
        times.append(seconds(lambda: matrix @ matrix, device))
    return 2 * n**3 / min(times)


def operations(case: Case, measure: str) -> float:
    """Of the classical network with its transforms as truncated matrices; a step is three forward passes."""
    points, kept, width = math.prod(case.shape), 2 * case.modes, case.width
    transform = sum(math.prod(case.shape[: -i or None]) * kept ** (i + 1) for i in range(len(case.shape)))
    layer = points * width**2 + 2 * transform * width + 2 * kept ** len(case.shape) * width**2
    sample = 2 * (points * (INPUTS * width + (width + 1) * PROJECTION) + DEPTH * layer)
    return sample * {"step": 3 * case.batch, "forward": case.batch, "latency": 1}[measure]


def _row(cells: Iterable[object]) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def table(measure: str, cases: list[Case], networks: list[str], rate: float, options: argparse.Namespace) -> None:
    timed = measure != "memory"
    header = ["Grid, batch, width, modes", "Group", *networks, "Best peer ÷ ours", *["Share of matrix rate"] * timed]
    print(f"\n### {TITLES[measure]}\n")
    _row(header)
    _row(["---"] * len(header))
    ratios: dict[str, list[float]] = {}
    for case in cases:
        if timed:
            found = race({n: jobs(n, case, options)[measure] for n in networks}, options.device, options.seconds)
        else:
            found = {network: memory(network, case, options) for network in networks}
        ours, *peers = found.values()
        ratios.setdefault(case.group, []).append(min(peers) / ours)
        figures = [f"{value:.0f}" if value >= 100 else f"{value:.3g}" for value in found.values()]
        if timed:
            by_fft = case.modes >= FFT_FROM_MODES
            share = "–" if by_fft else f"{operations(case, measure) / rate / (ours / 1e3):.0%}"
        label = ", ".join(map(str, (case.name, *case[2:])))
        _row([label, case.group, *figures, f"{min(peers) / ours:.2f}", *([share] if timed else [])])
    print("\nGeometric means:", ", ".join(f"{g} {statistics.geometric_mean(r):.2f}" for g, r in ratios.items()) + ".")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--device", type=torch.device, default="cpu")
    parser.add_argument("--cases", nargs="+", help="groups (reference, random, hard, large) or grids, such as 64x64")
    parser.add_argument("--measures", nargs="+", choices=TITLES, default=list(TITLES))
    parser.add_argument("--bfloat16", action="store_true", help="run fourierop under autocast")
    parser.add_argument("--seed", type=int, default=0, help="of the random shapes")
    parser.add_argument("--seconds", type=float, default=0.3, help="the least time spent on each figure")
    parser.add_argument("--threads", type=int, default=torch.get_num_threads())
    options = parser.parse_args()

    cases = [*CASES[:6], *drawn(options.seed), *CASES[6:]]
    known = {label for case in cases for label in (case.group, case.name)}
    if unknown := set(options.cases or ()) - known:
        parser.error(f"no case {', '.join(sorted(unknown))}; choose from {', '.join(sorted(known))}")
    if options.device.type == "cuda" and not torch.cuda.is_available():
        parser.error("this torch sees no CUDA device")
    cases = [case for case in cases if not options.cases or {case.group, case.name} & set(options.cases)]
    networks = [network for network in NETWORKS if build(network, CASES[0]) is not None]
    multiprocessing.set_forkserver_preload(["torch", "torch._dynamo", "fourierop", "neuralop"])
    torch.set_num_threads(options.threads)
    runtime.load()  # which predictions alone would do only once they had added up

    dtype = torch.bfloat16 if options.bfloat16 else torch.float32
    rate = matrix_rate(options.device, dtype)
    cuda = options.device.type == "cuda"
    where = torch.cuda.get_device_name(options.device) if cuda else f"{options.threads} CPU threads"
    print(f"torch {torch.__version__}, {where}, {dtype}, matrix rate {rate / 1e9:.0f} GFLOP/s.")
    for measure in options.measures:
        if measure == "memory":
            chosen = [case for case in cases if case.batch * math.prod(case.shape) > MEMORY_FROM]
        else:
            chosen = [case for case in cases if case.group != "large"]
        table(measure, chosen or cases, networks, rate, options)


if __name__ == "__main__":
    main()
