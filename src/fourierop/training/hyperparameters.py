"""A Gaussian process's kernel, lengths and noise, chosen by the error of each run when it is left out."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from scipy.optimize import minimize
from torch import Tensor

from fourierop.surrogate.process import KERNELS, Kernel

ITERATIONS = 30
PRIOR = 0.5  # the weight of the distance from the start, for one run
DOUBLED_GAP = 0.05  # the weight of a miss at a level that is left out, whose neighbours are twice as far
HOPELESS = 0.5  # an error at which no other kernel is tried


class Tuned(NamedTuple):
    kernel: Kernel
    noise: float  # a centre's variance, over its size squared
    error: float  # with each run left out


class Trial(NamedTuple):
    """Cases at coordinates `z`, whose answers have these `scores` and `sizes`, from the groups of `runs`.

    Each coordinate belongs to a scalar or a field, its `owner`. The first `scalars` are scalars.
    """

    z: Tensor
    scores: Tensor
    sizes: Tensor
    runs: np.ndarray
    owners: Tensor
    scalars: int


def tuned(trial: Trial) -> Tuned:
    """The Matérn kernel is tuned first, and the others start from it."""
    count, blocks = int(trial.owners.max()) + 1, _blocks(trial.runs)
    fields, gaps = count > trial.scalars, list(_inner_levels(trial))
    # Logarithms of each owner's rate and slope, each scalar's warp, and the noise's logarithm.
    start = np.array([0.0] * count + [-1.0] * count + [0.0] * trial.scalars + [-12.0])
    bounds = (
        [(-7.0, 4.0)] * count
        + [(-9.0, 9.0)] * count
        + [(-4.0, 4.0)] * trial.scalars
        + [(-23.0 if fields else -29.0, 0.0)]
    )
    widths = torch.tensor([4.0] * count + [6.0] * count + [2.0] * trial.scalars + [30.0], device="cpu")

    def read(kind: str, x: Tensor) -> tuple[Kernel, Tensor]:
        warps = torch.nn.functional.pad(x[2 * count : -1] + 1e-9, (0, len(trial.owners) - trial.scalars))
        return Kernel(kind, x[:count].exp()[trial.owners], x[count : 2 * count].exp()[trial.owners], warps), x[-1].exp()

    def missed(inverse: Tensor, blocks: Tensor) -> Tensor:
        return (left_out(inverse, trial.scores, blocks).square().sum(1) + 1e-16).sqrt() / trial.sizes

    def search(kind: str, first: np.ndarray) -> tuple[float, np.ndarray, Tuned]:
        best: list[tuple[float, np.ndarray, Tuned]] = []

        @torch.enable_grad()
        def cost(values: np.ndarray) -> tuple[float, np.ndarray]:
            x = torch.tensor(values, requires_grad=True, device="cpu")
            kernel, noise = read(kind, x)
            inverse = inverse_of(kernel(trial.z, trial.z) + noise_of(kernel, trial.z, trial.sizes, noise).diag())
            errors = missed(inverse, blocks)
            # Between the mean and the geometric mean, so that a few hard runs at the edges do not decide all.
            total = errors.sqrt().mean().square()
            total = total + sum(DOUBLED_GAP * missed(inverse, levels)[inner].mean() for levels, inner in gaps)
            total = total.log() + PRIOR * ((x - x.new_tensor(start)) / widths).square().sum() / len(blocks)
            if not total.isfinite() or not (gradient := torch.autograd.grad(total, x)[0]).isfinite().all():
                return 10.0, -np.eye(len(values))[-1]  # more noise mends a matrix that is not positive
            fixed = Kernel(kind, *(each.detach() for each in kernel[1:]))
            best.append((total.item(), values.copy(), Tuned(fixed, noise.item(), errors.mean().item())))
            return total.item(), gradient.numpy()

        minimize(cost, first, jac=True, method="L-BFGS-B", bounds=bounds, options={"maxfun": ITERATIONS, "ftol": 2e-4})
        nothing = Tuned(read(kind, torch.tensor(start, device="cpu"))[0], 1.0, math.inf)
        return min(best, key=lambda each: each[0], default=(math.inf, first, nothing))

    first, *others = KERNELS
    starts = [start]
    if fields:  # nearly linear in them
        linear = start.copy()
        linear[trial.scalars : count], linear[count + trial.scalars : 2 * count] = -3.0, 3.0
        starts.append(linear)
    found = [min((search(first, each) for each in starts), key=lambda each: each[0])]
    if found[0][2].error < HOPELESS:
        found += [search(kind, found[0][1]) for kind in others]
    return min(found, key=lambda each: each[0])[2]


def noise_of(kernel: Kernel, z: Tensor, sizes: Tensor, noise: Tensor | float) -> Tensor:
    """Errors are relative, so small answers are trusted more. The floor keeps the covariance positive."""
    return kernel.own(z).mean() * (noise * (sizes / sizes.mean()).square() + 2e-15 * len(z))


def inverse_of(covariance: Tensor) -> Tensor:
    factor, failed = torch.linalg.cholesky_ex(covariance)
    return covariance * math.nan if failed else torch.cholesky_inverse(factor)


def left_out(inverse: Tensor, scores: Tensor, blocks: Tensor) -> Tensor:
    """What each case is missed by when its block is left out. `blocks` lists each one's cases, padded with −1."""
    weights = inverse @ scores
    if blocks.shape[1] == 1:
        return weights / inverse.diagonal()[:, None]
    real = blocks >= 0
    own = torch.where(real[:, :, None] & real[:, None], inverse[blocks[:, :, None], blocks[:, None]], 0)
    solved = torch.linalg.solve_ex(own + torch.diag_embed(~real), weights[blocks] * real[..., None])[0]
    return solved[real][blocks[real].argsort()]


def _inner_levels(trial: Trial) -> Iterator[tuple[Tensor, Tensor]]:
    """For each scalar whose values repeat: its levels as blocks, and the cases that are not on its first or last.

    Other runs share those levels, so only leaving a level out shows what happens between them.
    """
    for column in trial.z[:, : trial.scalars].T:
        levels, owners = np.unique(column.numpy().round(6), return_inverse=True)
        if 3 <= len(levels) <= len(column) / 2:
            yield _blocks(owners), torch.from_numpy((owners > 0) & (owners < len(levels) - 1))


def _blocks(runs: np.ndarray) -> Tensor:
    members = [torch.from_numpy(np.flatnonzero(runs == run)) for run in np.unique(runs)]
    return torch.nn.utils.rnn.pad_sequence(members, batch_first=True, padding_value=-1)
